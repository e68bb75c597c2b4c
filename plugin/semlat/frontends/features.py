"""From samples to a vector for each frame: mel cepstra, each with its neighbours."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

import kaldi_native_fbank
import numpy as np
import scipy.fft

from semlat.arrays import Floats
from semlat.errors import InputError

_WINDOWS_PER_FRAME = 2
_MIN_FREQUENCY_HZ = 100
_LIMITS = {
    "sample_rate": (8000, 48_000),
    "frame_shift": (0.01, 0.04),
    "mel_bins": (10, 40),
    "cepstra": (4, 40),
    "context": (0, 8),
    "decibels": (20, 100),
    "elements": (2, 64),
}


@dataclass(frozen=True)
class FeatureSettings:
    """The parameters of feature extraction, which are stored with a model."""

    sample_rate: int = 8000
    frame_shift: float = 0.02
    mel_bins: int = 20
    cepstra: int = 10
    context: int = 3
    """Windows are half a frame apart. A frame has its own two, and this many on each side."""
    decibels: float = 40.0
    """The dynamic range: energies are floored this far below the utterance's peak."""
    elements: int = 18
    """The dimension of a reference vector, and of a projected frame."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            minimum, maximum = _LIMITS[field.name]
            if type(value) not in (int, type(field.default)) or not minimum <= value <= maximum:
                raise InputError(f"{field.name} must be from {minimum} to {maximum}, not {value!r}")
        if self.cepstra > self.mel_bins or self.elements > self.width:
            raise InputError(
                f"cepstra must be at most mel_bins ({self.mel_bins}) and elements at most "
                f"{self.width}, got {self.cepstra} and {self.elements}"
            )

    @property
    def width(self) -> int:
        """The dimension of a frame before projection."""
        return self.cepstra * (_WINDOWS_PER_FRAME + 2 * self.context)

    def with_settings(self, settings: Mapping[str, Any]) -> "FeatureSettings":
        if unknown := sorted(settings.keys() - _LIMITS.keys()):
            raise InputError(f"{unknown[0]} is none of the settings {', '.join(_LIMITS)}")
        return replace(self, **settings)

    def describe_differences(self, other: "FeatureSettings") -> Iterator[str]:
        for name, value in vars(self).items():
            if value != getattr(other, name):
                yield f"{name} {value}, not {getattr(other, name)}"

    def pad_samples(self, samples: Floats, frames: int) -> Floats:
        return np.pad(samples, round(frames * self.frame_shift * self.sample_rate))

    def compute_energies(self, samples: Floats) -> Floats:
        """Return filterbank energies of shape (windows, mel_bins), for a whole number of frames."""
        options = kaldi_native_fbank.FbankOptions()
        options.use_log_fbank, windows = False, options.frame_opts
        options.mel_opts.num_bins = self.mel_bins
        options.mel_opts.low_freq = _MIN_FREQUENCY_HZ
        windows.samp_freq = self.sample_rate
        windows.dither = 0.0
        windows.snip_edges = False
        windows.frame_shift_ms = 1000 * self.frame_shift / _WINDOWS_PER_FRAME
        bank = kaldi_native_fbank.OnlineFbank(options)
        bank.accept_waveform(self.sample_rate, samples.tolist())
        bank.input_finished()
        count = bank.num_frames_ready // _WINDOWS_PER_FRAME * _WINDOWS_PER_FRAME
        return np.array([bank.get_frame(index) for index in range(count)], float).reshape(
            -1, self.mel_bins
        )

    def compute_features(self, energies: Floats, min_peak_energy: float = 0.0) -> Floats:
        """Return stacked cepstra of shape (frames, width), normalized by the peak energy."""
        peak_energy = energies.mean(axis=1).max(initial=min_peak_energy or 1e-30)
        levels = np.log(energies / peak_energy + 10 ** (-self.decibels / 10))
        cepstra = scipy.fft.dct(levels, norm="ortho")[:, : self.cepstra]
        neighbours = np.arange(-self.context, _WINDOWS_PER_FRAME + self.context)
        windows = np.arange(0, len(cepstra), _WINDOWS_PER_FRAME)[:, None] + neighbours
        return np.asarray(cepstra[windows.clip(0, len(cepstra) - 1)]).reshape(-1, self.width)


def compute_loudness(energies: Floats) -> Floats:
    """Return each frame's power, in decibels relative to the maximum."""
    power = energies.reshape(-1, _WINDOWS_PER_FRAME * energies.shape[1]).sum(axis=1) + 1e-30
    return np.asarray(10 * np.log10(power / power.max(initial=1e-30)))
