"""A CTC model's log probabilities for saved features. Both environments can import this module."""

from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence


def compute_log_probabilities(
    model: nn.Module, features: Sequence[Tensor]
) -> tuple[Tensor, Tensor]:
    """Return log probabilities and frame counts, from a zipformer or conformer_ctc export."""
    padded = pad_sequence(list(features), batch_first=True)
    if not hasattr(model, "ctc_output"):
        scores = model(padded)[0]
        return scores, torch.full((len(scores),), scores.size(1))
    frames, lengths = model.encoder(padded, torch.tensor([len(matrix) for matrix in features]))
    return model.ctc_output(frames), lengths


def score_utterances(model: nn.Module, features: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Score one utterance at a time, so that padding cannot change a result."""
    with torch.no_grad():
        scores = [compute_log_probabilities(model, [matrix])[0][0] for matrix in features]
    return pad_sequence(scores, batch_first=True), torch.tensor([len(matrix) for matrix in scores])


def save_emissions(model: nn.Module, work_directory: Path) -> None:
    """Score each part in features.pt, and save the result beside it as PART-scores.pt."""
    for part, features in torch.load(work_directory / "features.pt", weights_only=True).items():
        torch.save(score_utterances(model, features), work_directory / f"{part}-scores.pt")
