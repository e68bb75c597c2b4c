"""A small convolutional CTC model, with the interface of icefall's zipformer export."""

import logging
import random
from collections.abc import Sequence

import sentencepiece
import soundfile
import torch
import torchaudio
from egs.an4.corpus import Utterance
from egs.an4.emissions import compute_log_probabilities
from torch import Tensor, nn

_WIDTH = 160
_BLOCK_COUNT = 6
_BATCH_SIZE = 12
_SPEEDS = (0.9, 1.0, 1.1)
_SAMPLE_RATE = 16_000


def compute_features(utterance: Utterance, speed: float = 1.0) -> Tensor:
    """Compute filter banks of shape (frames, 80), as icefall's models expect them."""
    samples = torch.from_numpy(soundfile.read(utterance.audio, dtype="float32")[0])[None]
    if speed != 1.0:
        samples = torchaudio.functional.resample(samples, round(_SAMPLE_RATE * speed), _SAMPLE_RATE)
    return torchaudio.compliance.kaldi.fbank(
        samples, num_mel_bins=80, snip_edges=False, high_freq=-400
    )


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.over_time = nn.Conv1d(_WIDTH, _WIDTH, 7, padding=3, groups=_WIDTH)
        self.over_channels = nn.Sequential(
            nn.LayerNorm(_WIDTH),
            nn.Linear(_WIDTH, 2 * _WIDTH),
            nn.ReLU(),
            nn.Linear(2 * _WIDTH, _WIDTH),
        )

    def forward(self, frames: Tensor, frame_mask: Tensor) -> Tensor:
        mixed = self.over_time((frames * frame_mask).transpose(1, 2)).transpose(1, 2)
        return frames + self.over_channels(mixed)


class Encoder(nn.Module):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__()
        self.subsample = nn.Sequential(
            nn.Conv1d(80, _WIDTH, 3, stride=2, padding=1),
            nn.ReLU(),
            nn.Conv1d(_WIDTH, _WIDTH, 3, stride=2, padding=1),
        )
        self.blocks = nn.ModuleList(Block() for _ in range(_BLOCK_COUNT))

    def forward(self, features: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        frame_mask = (torch.arange(features.size(1))[None] < lengths[:, None])[..., None]
        mean = (features * frame_mask).sum(1, keepdim=True) / lengths[:, None, None]
        frames = self.subsample(((features - mean) * frame_mask / 3).transpose(1, 2)).transpose(
            1, 2
        )
        for block in self.blocks:
            frames = block(frames, frame_mask[:, ::4])
        return frames, torch.div(lengths + 3, 4, rounding_mode="floor")


class CtcModel(nn.Module):  # type: ignore[misc]
    def __init__(self, token_count: int) -> None:
        super().__init__()
        self.encoder = Encoder()
        self.ctc_output = nn.Sequential(
            nn.LayerNorm(_WIDTH), nn.Dropout(0.1), nn.Linear(_WIDTH, token_count), nn.LogSoftmax(-1)
        )

    def forward(self, features: Tensor, lengths: Tensor) -> Tensor:
        return self.ctc_output(self.encoder(features, lengths)[0])


def train_model(
    utterances: Sequence[Utterance], pieces: sentencepiece.SentencePieceProcessor, epochs: int
) -> nn.Module:
    torch.manual_seed(0)
    random.seed(0)
    augmented_features = [
        [compute_features(utterance, speed) for speed in _SPEEDS] for utterance in utterances
    ]
    token_ids = [torch.tensor(pieces.encode(" ".join(utterance.words))) for utterance in utterances]
    model = CtcModel(pieces.get_piece_size())
    optimiser = torch.optim.AdamW(model.parameters(), weight_decay=0.1, foreach=True)
    starts = range(0, len(augmented_features), _BATCH_SIZE)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 4e-3, epochs * len(starts), pct_start=0.15
    )
    for epoch in range(epochs):
        order = sorted(
            range(len(augmented_features)),
            key=lambda index: len(augmented_features[index][1]) * random.uniform(1, 1.2),
        )
        total = 0.0
        for start in random.sample(starts, len(starts)):
            batch = order[start : start + _BATCH_SIZE]
            scores, lengths = compute_log_probabilities(
                model,
                [_apply_spec_augment(random.choice(augmented_features[index])) for index in batch],
            )
            targets = [token_ids[index] for index in batch]
            loss = nn.functional.ctc_loss(
                scores.transpose(0, 1),
                torch.cat(targets),
                lengths,
                torch.tensor([len(target) for target in targets]),
                zero_infinity=True,
            )
            optimiser.zero_grad()
            loss.backward()
            nn.utils.clip_grad_norm_(model.parameters(), 2.0)
            optimiser.step()
            schedule.step()
            total += loss.item()
        logging.info("epoch %d: loss %.3f", epoch + 1, total / len(starts))
    return model.eval()


def _apply_spec_augment(features: Tensor) -> Tensor:
    """Subtract the mean of `features`, and mask random bands of time and frequency."""
    bins = (features - features.mean(0)).T[None]
    for axis, max_width in ((1, 12), (1, 12), (2, 8), (2, 8)):
        bins = torchaudio.functional.mask_along_axis(bins, max_width, 0.0, axis)
    return bins[0].T
