"""Synthetic speech with a tone for each letter, and a CTC model that is a function of the audio."""

import numpy as np

from ctc_frames import LETTERS

_BASE_HZ, _STEP_HZ = 300, 100
_LETTER_SECONDS, _BLANK_SECONDS = 0.04, 0.04


def synthesize_speech(*items, rate=16_000):
    """A string is spoken, and a number is a pause of that many seconds."""
    pieces = []
    for item in items:
        if not isinstance(item, str):
            pieces.append(np.zeros(round(item * rate)))
            continue
        for letter in f"{item} ".upper().replace(" ", "|"):
            for token, seconds in ((LETTERS.index(letter), _LETTER_SECONDS), (0, _BLANK_SECONDS)):
                times = np.arange(round(seconds * rate)) / rate
                pieces.append(0.3 * np.sin(2 * np.pi * (_BASE_HZ + _STEP_HZ * token) * times))
    return np.concatenate(pieces).astype(np.float32)


class ToneModel:
    tokens, sample_rate, frame_shift = LETTERS, 16_000, 0.02

    def __call__(self, samples):
        frames = samples[: len(samples) // 320 * 320].reshape(-1, 320)
        bins = (_BASE_HZ + _STEP_HZ * np.arange(len(LETTERS))) // 50
        amplitudes = np.abs(np.fft.rfft(frames))[:, bins] / 160
        tokens = np.where(amplitudes.max(axis=1, initial=0) > 0.2, amplitudes.argmax(axis=1), 0)
        return 12 * np.eye(len(LETTERS), dtype=np.float32)[tokens]
