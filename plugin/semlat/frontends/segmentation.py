"""Segmentation of audio of any length into utterances."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
import pocketsphinx

from semlat.arrays import Floats
from semlat.defaults import DEFAULT_PAUSE_SECONDS
from semlat.frontends.sphinx import encode_pcm

MAX_UTTERANCE_SECONDS = 30.0

_LEAD_IN_SECONDS = 1.0
_MAX_NOISE_RATIO = 4.0
"""Of a frame's energy to the median, in steady noise."""
_MIN_ENERGY = 1e-7
_PRE_ROLL_SECONDS = 0.2
"""Retained before an utterance, since the voice activity detector may miss its onset."""
_QUIET_SECONDS = 0.4
_MIN_PEAK_AMPLITUDE = 0.002
_SILENCE_PEAK_FRACTION = 0.01
"""Silence is under -54 dBFS, or at an edge, 40 dB under the loudest of the part."""


class Utterance(NamedTuple):
    samples: Floats
    start: float | None
    """Seconds into the recording, or None if it is the whole of it."""


def segment_utterances(blocks: Iterable[Floats], rate: int) -> Iterator[Utterance]:
    """Yield a recording of up to MAX_UTTERANCE_SECONDS whole, and a longer one in parts."""
    blocks = iter(blocks)
    head = [np.zeros(0, np.float32)]
    while sum(map(len, head)) <= MAX_UTTERANCE_SECONDS * rate:
        if (block := next(blocks, None)) is None:
            yield Utterance(np.concatenate(head), None)
            return
        head.append(block)
    segmenter = Segmenter(rate)
    for block in itertools.chain(head, blocks):
        segmenter.add_samples(block)
        while segmenter.has_frame:
            yield from segmenter.read_frame()
    yield from segmenter.finish()


class Segmenter:
    """Splits audio after speech and a pause, or else at an energy minimum.

    It reads frames of `frame_length` samples, so the sizes of the blocks make no difference.
    Positions are in samples, from the start of the audio.

    Attributes:
        start: The position of `samples`.
        speech_end: The position after the last frame of speech.
    """

    def __init__(self, rate: int, pause_seconds: float = DEFAULT_PAUSE_SECONDS) -> None:
        self._detector = pocketsphinx.Vad(pocketsphinx.Vad.MEDIUM_STRICT, rate)
        self.frame_length: int = self._detector.frame_bytes // 2
        self.start = self.position = self.speech_end = 0
        self._rate = rate
        self._pause_seconds = pause_seconds
        self._buffer = np.empty(round(MAX_UTTERANCE_SECONDS * rate) + self.frame_length, np.float32)
        self._unread: Floats = np.zeros(0, np.float32)

    @property
    def samples(self) -> Floats:
        """A view of the part in progress, up to `position`. The next cut overwrites it."""
        return self._buffer[: self.position - self.start]

    @property
    def has_speech(self) -> bool:
        """Whether the voice activity detector found speech in `samples`."""
        return self.speech_end > self.start

    @property
    def has_frame(self) -> bool:
        return len(self._unread) >= self.frame_length

    def add_samples(self, block: Floats) -> None:
        self._unread = np.concatenate((self._unread, block))

    def read_frame(self) -> list[Utterance]:
        """Advance by one frame. Return the part that ends there, unless it is silent."""
        frame = self._read_samples(self.frame_length)
        if self._detector.is_speech(encode_pcm(frame)):
            if not self.has_speech:
                self._discard_background()
            self.speech_end = self.position
        if self.has_speech and self.position - self.speech_end >= self._pause_seconds * self._rate:
            return self.end_part()
        if len(self.samples) < MAX_UTTERANCE_SECONDS * self._rate:
            return []
        if not self.has_speech and self._discard_background():
            return []
        return self._cut(_find_energy_minimum(self.samples, round(_QUIET_SECONDS * self._rate)))

    def end_part(self) -> list[Utterance]:
        """End the part in progress, which the caller knows to be in a pause."""
        self.speech_end = min(self.speech_end, self.start)
        return self._cut(len(self.samples) - round(_PRE_ROLL_SECONDS * self._rate))

    def finish(self) -> list[Utterance]:
        """Return the last part, unless it is silent. Call it when `has_frame` is false."""
        self._read_samples(len(self._unread))
        return self._cut(len(self.samples))

    def _read_samples(self, count: int) -> Floats:
        samples = self._unread[:count]
        self._unread = self._unread[count:]
        self._buffer[self.position - self.start :][:count] = samples
        self.position += count
        return samples

    def _discard_background(self) -> bool:
        """Drop a long lead-in of steady noise. Anything louder may be speech that was missed."""
        lead_in_length = round(_LEAD_IN_SECONDS * self._rate)
        count = (len(self.samples) // lead_in_length - 1) * lead_in_length
        if count <= 0:
            return False
        frames = self.samples[: count - count % self.frame_length].reshape(-1, self.frame_length)
        energies = frames.var(axis=1)
        is_steady = energies.max() <= max(
            _MAX_NOISE_RATIO * float(np.median(energies)), _MIN_ENERGY
        )
        if is_steady:
            self._discard_samples(count)
        return bool(is_steady)

    def _cut(self, count: int) -> list[Utterance]:
        part = self.samples[:count]
        span = _find_nonsilent_span(part, self._rate) if count else None
        start = (self.start + span.start) / self._rate if span else 0.0
        utterances = [Utterance(part[span].copy(), start)] if span else []
        self._discard_samples(count)
        return utterances

    def _discard_samples(self, count: int) -> None:
        self._buffer[: len(self.samples) - count] = self.samples[count:]
        self.start += count


def _find_nonsilent_span(samples: Floats, rate: int) -> slice | None:
    """Return the span without leading and trailing silence, or None if all is silent.

    A model that normalizes its input would output words for the silence.
    """
    step = round(_QUIET_SECONDS * rate / 4)
    margin = round(_QUIET_SECONDS * rate)
    peaks = np.maximum.reduceat(np.abs(samples - samples.mean()), np.arange(0, len(samples), step))
    if peaks.max() < _MIN_PEAK_AMPLITUDE or len(samples) < step:
        return None
    nonsilent_offsets = np.flatnonzero(peaks > _SILENCE_PEAK_FRACTION * peaks.max()) * step
    return slice(
        max(int(nonsilent_offsets[0]) - margin, 0), int(nonsilent_offsets[-1]) + step + margin
    )


def _find_energy_minimum(samples: Floats, window: int) -> int:
    """Return the centre of the lowest-energy window after the first third of `samples`."""
    begin = len(samples) // 3
    energy = np.cumsum(np.square(samples[begin:], dtype=np.float64))
    return begin + int(np.argmin(energy[window:] - energy[:-window])) + window // 2
