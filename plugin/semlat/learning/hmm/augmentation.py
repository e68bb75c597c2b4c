"""Data augmentation: speed perturbation, random filtering and additive noise."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import soxr

from semlat.arrays import Floats
from semlat.frontends.features import FeatureSettings, compute_loudness

_SPEEDS = (0.88, 1.0, 1.12)
_PAUSE_FRAMES = 5
_FILTER_DECIBELS = 8.0
_NOISE_DECIBELS = (-55.0, -20.0)
_NOISE_SHAPE = 4.0
"""Of the gamma distribution that the energy of steady noise has in a mel bin."""
_LEVEL_DECIBELS = 8.0


class AugmentedCopy(NamedTuple):
    frames: Floats
    loudness: Floats
    """Decibels below the peak, for each frame, before noise is added."""


def augment_recording(
    samples: Floats, settings: FeatureSettings, rng: np.random.Generator
) -> Iterator[AugmentedCopy]:
    """Yield one copy per speed, padded at both ends so that the pause model gets frames."""
    rate = settings.sample_rate
    for speed in _SPEEDS:
        padded = settings.pad_samples(soxr.resample(samples, rate * speed, rate), _PAUSE_FRAMES)
        speech = settings.compute_energies(padded) * _sample_filter(settings.mel_bins, rng)
        peak_energy = speech.mean(axis=1).max()
        noise = rng.gamma(_NOISE_SHAPE, 1 / _NOISE_SHAPE, speech.shape) * _sample_filter(
            settings.mel_bins, rng
        )
        noise *= peak_energy * 10 ** (rng.uniform(*_NOISE_DECIBELS) / 10)
        # In a longer utterance, the peak energy may belong to another word.
        reference_energy = peak_energy * 10 ** (rng.uniform(0, _LEVEL_DECIBELS) / 10)
        frames = settings.compute_features(speech + noise, reference_energy)
        yield AugmentedCopy(frames.astype(np.float32), compute_loudness(speech))


def _sample_filter(bin_count: int, rng: np.random.Generator) -> Floats:
    """Return a random gain for each mel bin, which varies smoothly with frequency."""
    harmonics = np.arange(1, 5)
    basis = np.cos(np.pi * np.outer(harmonics, np.arange(bin_count) + 0.5) / bin_count)
    return np.asarray(10 ** (rng.normal(0, _FILTER_DECIBELS / harmonics) @ basis / 10))
