"""The Free Spoken Digit Dataset, and strings that are joined from its single digits."""

import itertools
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats
from semlat.errors import SemlatError
from semlat.formats.audio import Recording

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SAMPLE_RATE = 8000
LENGTH = 12
MODULUS = 11
DEVELOPMENT_SPEAKERS = ("george", "theo")
TEST_SPEAKERS = ("jackson", "lucas", "nicolas", "yweweler")

_MAX_GAP_SECONDS = 0.2
_NOISE_AMPLITUDE = 10 ** (-60 / 20)
"""Relative to the string's peak. It fills the gaps, which would otherwise be digital silence."""


class Utterance(NamedTuple):
    id: str
    speaker: str
    words: list[str]
    samples: Floats


def read_digits(directory: Path) -> list[Utterance]:
    """Read the recordings, whose files are named `digit_speaker_take`."""
    if not (paths := sorted(directory.glob("recordings/*_*_*.*"))):
        raise SemlatError(f"{directory} has no recordings of digits")
    recordings = []
    for path in paths:
        digit, speaker, _ = path.stem.split("_")
        samples = np.concatenate(list(Recording(path.stem, str(path)).read_blocks(SAMPLE_RATE)))
        recordings.append(Utterance(path.stem, speaker, [DIGITS[int(digit)]], samples))
    return recordings


def draw_digits(random: np.random.Generator) -> list[int]:
    return [int(digit) for digit in random.integers(10, size=random.integers(1, LENGTH + 1))]


def draw_checked_digits(random: np.random.Generator) -> list[int]:
    """Ten digits, their sum, and the sum of their running sums. No check digit may be ten."""
    while True:
        digits = random.integers(10, size=LENGTH - 2).tolist()
        digits += [sum(digits) % MODULUS, sum(itertools.accumulate(digits)) % MODULUS]
        if max(digits) < 10:
            return list(digits)


def join_digits(
    recordings: Sequence[Utterance], speakers: Sequence[str], count: int, *, has_checksum: bool
) -> list[Utterance]:
    """Join random takes into `count` strings per speaker. A larger count only adds strings."""
    return [
        string
        for speaker in speakers
        for string in _join_speaker_digits(recordings, speaker, count, has_checksum)
    ]


def _join_speaker_digits(
    recordings: Sequence[Utterance], speaker: str, count: int, has_checksum: bool
) -> list[Utterance]:
    draw = draw_checked_digits if has_checksum else draw_digits
    seed_text = f"{speaker} {'checked_digits' if has_checksum else 'any_digits'}"
    random = np.random.default_rng(zlib.crc32(seed_text.encode()))
    takes = [
        [
            recording.samples
            for recording in recordings
            if (recording.speaker, recording.words) == (speaker, [word])
        ]
        for word in DIGITS
    ]
    strings = []
    for index in range(count):
        digits = draw(random)
        silence = np.zeros(round(_MAX_GAP_SECONDS * SAMPLE_RATE))
        parts: list[Floats] = [silence]
        for digit in digits:
            parts += (
                takes[digit][random.integers(len(takes[digit]))],
                silence[: random.integers(len(silence))],
            )
        samples = np.concatenate([*parts[:-1], silence])
        samples += _NOISE_AMPLITUDE * np.abs(samples).max() * random.standard_normal(len(samples))
        id = f"{speaker}-{index:03}-{''.join(map(str, digits))}"
        strings.append(
            Utterance(id, speaker, [DIGITS[digit] for digit in digits], samples.astype(np.float32))
        )
    return strings
