"""Adding noise to speech, by the rules of Picovoice's speech-to-intent benchmark."""

import zlib

import numpy as np

from semlat.arrays import Floats

_FRAME_SAMPLES = 2048
_PEAK_AMPLITUDE = 0.5


def select_excerpt(noise: Floats, sample_count: int, seed: str) -> Floats:
    """Return a random excerpt of `noise`, which depends only on `seed`."""
    begin = np.random.default_rng(zlib.crc32(seed.encode())).integers(len(noise) - sample_count)
    return noise[begin : begin + sample_count]


def add_noise(speech: Floats, noise: Floats, snr: float, seed: str) -> Floats:
    """Mix in an excerpt of `noise`. `snr` compares the loudest frame of each, in decibels."""
    excerpt = select_excerpt(noise, len(speech), seed)
    gain = np.sqrt(_compute_peak_energy(speech) / _compute_peak_energy(excerpt) / 10 ** (snr / 10))
    mixture = speech + gain * excerpt
    return np.asarray(mixture * (_PEAK_AMPLITUDE / np.abs(mixture).max()))


def _compute_peak_energy(samples: Floats) -> float:
    frames = samples[: len(samples) // _FRAME_SAMPLES * _FRAME_SAMPLES].reshape(-1, _FRAME_SAMPLES)
    return float(np.square(frames, dtype=np.float64).sum(axis=1).max())
