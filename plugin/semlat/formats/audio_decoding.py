"""Decoding audio files and pipes to samples, through PyAV."""

import io
import itertools
import logging
import re
import shutil
import tempfile
import wave
from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from semlat.arrays import Floats
from semlat.errors import InputError
from semlat.formats.byte_streams import FileRange, PrefixedStream

if TYPE_CHECKING:  # importing PyAV takes longer than rescoring a short lattice
    import av

# Playlist formats such as HLS and concat are left out, since they open other files and URLs.
_DEMUXERS = (
    "aac,ac3,aiff,amr,ape,asf,au,avi,caf,flac,flv,matroska,mov,mp3,mpeg,mpegts,nistsphere,ogg,"
    "w64,wav,wv"
)
_SIGNATURE = re.compile(
    rb"RIF[FX]|RF64|BW64|riff|FORM|NIST_1A|fLaC|OggS|ID3|\.snd|dns\.|\x1aE\xdf\xa3|#!AMR|wvpk"
    rb"|MAC |FLV\x01|0&\xb2u|(?P<needs_seek>caff|....ftyp)",
    re.DOTALL,
)
_FRAME_SYNC = re.compile(rb"\xff[\xe2-\xe5\xf0-\xf5\xf8-\xfd]")
"""The start of MP3 or ADTS without a tag. A raw sample can have the same two bytes."""
_PCM16_WAV = re.compile(rb"RIFF....WAVEfmt ....\x01\0.{12}\x10\0", re.DOTALL)
_OGG_HEADER = re.compile(rb"OggS.{23}", re.DOTALL)
_HEAD_BYTES = 36
_PIPE_BLOCK_BYTES = 1 << 13
_FRAMES_PER_BLOCK = 32
_OGG_HEADER_BYTES, _MAX_OGG_PAGE_BYTES = 27, 1 << 16
_SEEK_PREROLL_SECONDS = 0.5
"""A lossy decoder needs earlier packets to reproduce a sample."""
_STREAMED_WAV_BYTES = 0x7FF00000
"""A program that writes WAV to a pipe declares about the largest size that the header can hold."""

logger = logging.getLogger(__name__)


class Block(NamedTuple):
    samples: Floats
    """Of shape (frames, channels), with full scale at 1."""
    sample_rate: int
    start: float
    """Seconds from the start of the audio."""


def decode_file(
    file: io.BufferedIOBase, name: str, start: float = 0.0, offset: int | None = None
) -> Iterator[Block]:
    """Decode a seekable file.

    Args:
        name: The file's name in warnings.
        start: Seconds. The first block starts at or before this time.
        offset: The byte position of a WAV entry, if the file is a Kaldi archive.

    Raises:
        InputError: If the file is empty, damaged or not audio.
    """
    size = file.seek(0, io.SEEK_END)
    if not size:
        raise InputError("the file is empty")
    file.seek(min(offset or 0, size))
    head = file.read(8)
    declared_size = int.from_bytes(head[4:], "little") + 8 if head.startswith(b"RIFF") else 0
    if offset is not None and not declared_size:
        raise InputError(f"there is no WAV entry at offset {offset}")
    size -= offset or 0
    if size + 1 < declared_size < _STREAMED_WAV_BYTES:  # some writers omit the last padding byte
        logger.warning("%s is shorter than its header says, and may be truncated", name)
    if head.startswith(b"OggS") and _is_chained_ogg(file, size):
        return _decode_ogg_links(file, size, name)
    if offset is not None:
        size = min(size, declared_size)
    return _decode_container(FileRange(file, offset or 0, size), name, start)


def decode_pipe(pipe: io.BufferedIOBase, name: str, raw_rate: int) -> Iterator[Block]:
    """Decode a pipe as it arrives. Data with no header is 16-bit mono samples at `raw_rate` Hz."""
    head = pipe.read(_HEAD_BYTES)
    if _FRAME_SYNC.match(head):
        head += pipe.read(_PIPE_BLOCK_BYTES)
    signature = _SIGNATURE.match(head)
    stream = PrefixedStream(head, pipe)
    if _PCM16_WAV.match(head):  # FFmpeg would buffer seconds of this, to look for S/PDIF in it
        yield from _decode_pcm16_wav(io.BufferedReader(stream))
    elif signature and signature["needs_seek"]:
        with tempfile.TemporaryFile() as file:
            shutil.copyfileobj(stream, file)
            yield from decode_file(file, name)
    elif signature or (_FRAME_SYNC.match(head) and _is_decodable(head)):
        yield from _decode_container(stream, name)
    else:
        yield from _decode_pcm16(io.BufferedReader(stream), raw_rate, channel_count=1)


def _is_chained_ogg(file: io.BufferedIOBase, size: int) -> bool:
    """Return whether the first and the last page have different serial numbers."""
    file.seek(14)
    first_serial = file.read(4)
    file.seek(max(size - _MAX_OGG_PAGE_BYTES, 0))
    last_page = file.read().rpartition(b"OggS")[2]
    return last_page[10:14] != first_serial


def _decode_ogg_links(file: io.BufferedIOBase, size: int, name: str) -> Iterator[Block]:
    """Decode each link of a chained Ogg file, which has its own sample rate and timestamps."""
    boundaries = [0]
    follows_first_page = True
    file.seek(0)
    while _OGG_HEADER.fullmatch(header := file.read(_OGG_HEADER_BYTES)):
        is_first_page = bool(header[5] & 2)
        if is_first_page and not follows_first_page:  # a link has one first page for each track
            boundaries.append(file.tell() - _OGG_HEADER_BYTES)
        follows_first_page = is_first_page
        file.seek(sum(file.read(header[-1])), io.SEEK_CUR)
    time = 0.0
    for begin, end in itertools.pairwise([*boundaries, size]):
        for block in _decode_container(FileRange(file, begin, end - begin), name):
            yield block._replace(start=time)
            time += len(block.samples) / block.sample_rate


def _is_decodable(head: bytes) -> bool:
    try:
        return any(_decode_container(io.BytesIO(head), name=None))
    except InputError:
        return False


def _decode_pcm16_wav(stream: io.BufferedReader) -> Iterator[Block]:
    try:
        header = wave.open(stream).getparams()  # noqa: SIM115
    except (wave.Error, EOFError, RuntimeError):
        raise InputError("the WAV header is truncated or damaged") from None
    return _decode_pcm16(stream, header.framerate, header.nchannels)


def _decode_pcm16(stream: io.BufferedReader, rate: int, channel_count: int) -> Iterator[Block]:
    pending = b""
    frame_count = 0
    while data := stream.read1(_PIPE_BLOCK_BYTES):
        pending += data
        sample_count = len(pending) // (2 * channel_count) * channel_count
        frames = np.frombuffer(pending, "<i2", sample_count).reshape(-1, channel_count)
        yield Block(frames / np.float32(32768), rate, frame_count / max(rate, 1))
        pending = pending[2 * sample_count :]
        frame_count += len(frames)


def _decode_container(
    source: io.RawIOBase | io.BytesIO, name: str | None, start: float = 0.0
) -> Iterator[Block]:
    import av

    options = {"format_whitelist": _DEMUXERS, "protocol_whitelist": "none"}
    if not source.seekable():
        options["analyzeduration"] = "100000"  # microseconds; the default delays a pipe by 5 s
    try:
        container = av.open(source, "r", container_options=options)
    except av.FFmpegError:
        raise InputError(
            "damaged, or not WAV, FLAC, Ogg, MP3, M4A, WebM or another known audio format"
        ) from None
    with container:
        stream = container.streams.best("audio")
        if not isinstance(stream, av.AudioStream):
            raise InputError("damaged, or has no audio track")
        try:
            frames = _decode_frames(container, stream, name)
            first = next(frames, None)
            origin = (first and first.time) or 0.0
            if start > _SEEK_PREROLL_SECONDS:
                container.seek(round((origin + start - _SEEK_PREROLL_SECONDS) * av.time_base))
                frames = _decode_frames(container, stream, name)
                first = next(frames, None)
            if first is None:
                return
            time = (first.time or 0.0) - origin
            batch_size = _FRAMES_PER_BLOCK if source.seekable() else 1
            yield from _join_frames(itertools.chain([first], frames), time, batch_size)
        except av.FFmpegError as error:
            raise InputError(f"the audio is truncated or damaged ({error.strerror})") from None


def _decode_frames(
    container: "av.container.InputContainer", stream: "av.AudioStream", name: str | None
) -> Iterator["av.AudioFrame"]:
    """Invalid MP3 and ADTS packets are skipped, since joined files have tags between frames."""
    import av

    skipped_bytes = 0
    for packet in container.demux(stream):
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            if container.format.name not in ("mp3", "aac"):
                raise
            skipped_bytes += packet.size
    if skipped_bytes and name:
        logger.warning("%s: skipped %d bytes of tags or damaged audio", name, skipped_bytes)


def _join_frames(
    frames: Iterator["av.AudioFrame"], time: float, batch_size: int
) -> Iterator[Block]:
    """Join up to `batch_size` frames of one format into each block. The first starts at `time`."""
    for (rate, channel_count, format), run in itertools.groupby(frames, _get_frame_format):
        if format.startswith("s64"):
            raise InputError("64-bit integer samples are not supported")
        while batch := list(itertools.islice(run, batch_size)):
            values = np.concatenate([frame.to_ndarray() for frame in batch], axis=1)
            values = values.T if batch[0].format.is_planar else values.reshape(-1, channel_count)
            with np.errstate(over="ignore"):  # infinity is refused when the channels are mixed
                samples = values.astype(np.float32)
            if values.dtype.kind != "f":
                samples /= 2.0 ** (8 * values.itemsize - 1)
                samples -= values.dtype.kind == "u"
            yield Block(samples, rate, time)
            time += len(samples) / rate


def _get_frame_format(frame: "av.AudioFrame") -> tuple[int, int, str]:
    return frame.sample_rate, frame.layout.nb_channels, frame.format.name
