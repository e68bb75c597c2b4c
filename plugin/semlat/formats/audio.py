"""Audio files and streams, as blocks of mono samples at a model's sample rate."""

import io
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from pathlib import Path
from typing import cast

import numpy as np
import soxr
from numpy.typing import ArrayLike

from semlat.arrays import Array, Floats
from semlat.defaults import DEFAULT_SAMPLE_RATE
from semlat.errors import InputError
from semlat.files import STANDARD_STREAM, get_display_name, translate_read_errors
from semlat.formats.audio_decoding import Block, decode_file, decode_pipe

_MIN_SAMPLE_RATE, _MAX_SAMPLE_RATE = 1_000, 1_000_000
_MAX_SECONDS = 1e10
_INT16_SCALE = 1 << 15
_MAX_FLOAT_PEAK = 2.0


@dataclass(frozen=True)
class Recording:
    """An audio file, or the segment of one from `start` to `end` seconds."""

    id: str
    path: str
    document: str = ""
    """The id of the whole recording, if this is a segment."""
    start: float = 0.0
    end: float | None = None
    channels: Sequence[int] | None = None
    """The file's channels to mix, by default all."""
    offset: int | None = None
    """The byte position of the audio, if `path` is a Kaldi archive."""
    other_files: Sequence["Recording"] = ()
    """Further channels to mix, which are stored in files of their own."""

    @property
    def is_live(self) -> bool:
        return self.path == STANDARD_STREAM

    def cut_segment(self, id: str, start: float, end: float | None) -> "Recording":
        """Return the segment from `start` to `end` seconds, or to the end if `end` is None.

        Raises:
            ValueError: Unless 0 <= start < end.
        """
        if not (0 <= start < _MAX_SECONDS and (end is None or start < end < _MAX_SECONDS)):
            raise ValueError(f"expected 0 <= start < end, got start={start} and end={end}")
        return replace(self, id=id, document=self.id, start=start, end=end)

    def read_blocks(self, rate: int, raw_rate: int = DEFAULT_SAMPLE_RATE) -> Iterator[Floats]:
        """Yield blocks of mono samples at `rate` Hz. `raw_rate` is that of a pipe with no header.

        Raises:
            InputError: During iteration, if the audio is missing, damaged or empty.
        """
        if not self.other_files:
            return self._read_mono(rate, raw_rate)
        files = [
            replace(file, start=self.start, end=self.end) for file in (self, *self.other_files)
        ]
        channel_counts = [len(file.channels or [0]) for file in files]
        weights = [count / sum(channel_counts) for count in channel_counts]
        return _mix_files([file._read_mono(rate, raw_rate) for file in files], weights)

    def _read_mono(self, rate: int, raw_rate: int) -> Iterator[Floats]:
        with translate_read_errors(self.path):
            blocks = self._crop_blocks(self._decode_blocks(raw_rate))
            # The rate changes within a file that was joined from several.
            for file_rate, run in itertools.groupby(blocks, attrgetter("sample_rate")):
                yield from resample_blocks((block.samples for block in run), file_rate, rate)

    def _decode_blocks(self, raw_rate: int) -> Iterator[Block]:
        name = get_display_name(self.path)
        if self.is_live:
            yield from decode_pipe(cast(io.BufferedReader, sys.stdin.buffer), name, raw_rate)
            return
        with Path(self.path).open("rb") as file:
            if file.seekable():
                yield from decode_file(file, name, self.start, self.offset)
            else:
                yield from decode_pipe(file, name, raw_rate)

    def _crop_blocks(self, blocks: Iterable[Block]) -> Iterator[Block]:
        """Keep the segment's samples, of its channels."""
        is_empty = True
        for block in blocks:
            samples, rate, time = block
            if self.channels is not None:
                if not all(0 <= channel < samples.shape[1] for channel in self.channels):
                    raise InputError(
                        f"the file has {samples.shape[1]} channels, and not {self.channels}"
                    )
                samples = samples[:, self.channels]
            first = round(self.start * rate) - round(time * rate)
            stop = sys.maxsize if self.end is None else round(self.end * rate) - round(time * rate)
            if len(cropped := samples[max(first, 0) : max(stop, 0)]):
                is_empty = False
                yield block._replace(samples=cropped)
            if stop <= len(samples):
                break
        if is_empty and self.start:
            raise InputError(f"the segment starts at {self.start} s, after the audio's end")
        if is_empty:
            raise InputError("the audio has no samples")


def convert_samples(samples: ArrayLike) -> Floats:
    """Convert samples of any numeric type to float32, with full scale at 1.

    An integer array spans its type's range, and an unsigned one is centred on the middle of it.
    Whole numbers in a type that has no such convention (a list, int64, a float type), and int32
    values that all fit in 16 bits, are 16-bit samples. Other floats are kept, or divided by their
    peak if it is above 2.

    Args:
        samples: Of shape (frames,) or (frames, channels). It may be empty.

    Returns:
        An array of shape (frames, channels).

    Raises:
        InputError: If the shape or type is not that of samples, or their scale is ambiguous.
    """
    if isinstance(samples, bytes | bytearray) or (
        isinstance(samples, memoryview) and samples.itemsize == 1
    ):
        raise InputError("samples must be numbers, got bytes; use np.frombuffer(data, '<i2')")
    frames = np.asarray(samples)
    if frames.dtype.kind not in "iuf":
        raise InputError(f"samples must be integers or floats, got {frames.dtype}")
    if frames.ndim == 1:
        frames = frames[:, None]
    if frames.ndim != 2 or not 0 < frames.shape[1] <= max(len(frames), 1):
        raise InputError(f"expected samples, or frames by channels, got shape {frames.shape}")
    offset, scale = _infer_offset_and_scale(frames)
    return ((frames.astype(np.float64) - offset) / scale).astype(np.float32)


def _infer_offset_and_scale(frames: Array) -> tuple[float, float]:
    """Return the sample value of silence, and the amplitude of full scale."""
    half_range = 2.0 ** (8 * frames.itemsize - 1)
    peak = max(-float(frames.min(initial=0)), float(frames.max(initial=0)))
    if frames.dtype.kind == "u" and frames.itemsize <= 4:
        return half_range, half_range
    if frames.dtype.kind == "i" and frames.itemsize <= 4:
        return 0.0, half_range if peak > _INT16_SCALE else min(half_range, _INT16_SCALE)
    if frames.dtype.kind == "f":
        if not _MAX_FLOAT_PEAK < peak < np.inf:  # `resample_blocks` refuses NaN and infinity
            return 0.0, 1.0
        if peak > _INT16_SCALE or (frames % 1).any():
            return 0.0, peak
    if peak > _INT16_SCALE:
        raise InputError(
            f"integer samples must fit in 16 bits, got a peak of {peak:.0f}; "
            "pass 32-bit samples as an int32 array"
        )
    if 128 <= peak <= 255 and frames.min() >= 0:
        raise InputError(
            "all samples are in [0, 255], so their type is ambiguous; pass a uint8 or int16 array"
        )
    return 0.0, _INT16_SCALE


def resample_blocks(blocks: Iterable[Floats], input_rate: int, rate: int) -> Iterator[Floats]:
    """Mix blocks of shape (frames, channels) to mono, and resample them to `rate` Hz.

    Raises:
        InputError: If `input_rate` is out of range, or the audio is empty or not finite.
    """
    resampler = Resampler(input_rate, rate)
    is_empty = True
    for block in blocks:
        is_empty &= not len(block)
        yield resampler(block)
    if is_empty:
        raise InputError("the audio has no samples")
    yield resampler.flush()


class Resampler:
    """The state of `resample_blocks`, for a caller that receives one block at a time."""

    def __init__(self, input_rate: int, rate: int) -> None:
        if not _MIN_SAMPLE_RATE <= input_rate <= _MAX_SAMPLE_RATE:
            limits = f"[{_MIN_SAMPLE_RATE}, {_MAX_SAMPLE_RATE}]"
            raise InputError(f"the sample rate must be in {limits} Hz, got {input_rate}")
        self._stream = soxr.ResampleStream(input_rate, rate, 1) if input_rate != rate else None

    def __call__(self, block: Floats) -> Floats:
        with np.errstate(all="ignore"):
            mono = block.mean(axis=1, dtype=np.float32)
        if not np.isfinite(mono).all():
            raise InputError("the audio contains NaN or infinity")
        return np.asarray(self._stream.resample_chunk(mono) if self._stream else mono)

    def flush(self) -> Floats:
        """Return the samples that the filter still holds."""
        empty = np.zeros(0, np.float32)
        return self._stream.resample_chunk(empty, last=True) if self._stream else empty


def _mix_files(files: Sequence[Iterator[Floats]], weights: Sequence[float]) -> Iterator[Floats]:
    """Yield the weighted sum of streams of mono blocks. A shorter one is padded with zeros."""
    buffers = [np.zeros(0, np.float32) for _ in files]
    while True:
        for index, blocks in enumerate(files):
            if not len(buffers[index]):
                buffers[index] = next(filter(len, blocks), buffers[index])
        if not (count := min(filter(None, map(len, buffers)), default=0)):
            return
        mixed = np.zeros(count, np.float32)
        for buffer, weight in zip(buffers, weights, strict=True):
            mixed[: len(buffer)] += weight * buffer[:count]
        yield mixed
        buffers = [buffer[count:] for buffer in buffers]
