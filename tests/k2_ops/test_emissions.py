"""The AN4 recipe on stand-ins for icefall's TorchScript exports."""

import pytest
import torch
from egs.an4 import emissions


class Subsampler(torch.nn.Module):
    def forward(self, features, lengths):
        return features[:, ::2], torch.div(lengths + 1, 2, rounding_mode="floor")


class Zipformer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.encoder = Subsampler()
        self.ctc_output = torch.nn.LogSoftmax(-1)


class Conformer(torch.nn.Module):
    def forward(self, features):
        return features[:, ::2].log_softmax(-1), features, features


@pytest.mark.parametrize("model_class", [Zipformer, Conformer])
def test_save_emissions_runs_torchscript_export(model_class, tmp_path):
    features = [torch.randn(7, 80), torch.randn(12, 80)]
    torch.save({"test": features}, tmp_path / "features.pt")
    emissions.save_emissions(torch.jit.script(model_class()), tmp_path)
    scores, frames = torch.load(tmp_path / "test-scores.pt")
    assert frames.tolist() == [4, 6]
    assert torch.allclose(scores[0, :4], features[0][::2].log_softmax(-1))
