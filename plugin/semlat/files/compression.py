"""Decompression of gzip and zip, with a limit on the expansion ratio."""

import gzip
import io
import lzma
import zipfile
import zlib
from typing import IO, Any

from semlat.errors import InputError, check_size

GZIP_MAGIC = b"\x1f\x8b"
ZIP_MAGIC = b"PK\x03\x04"
MAX_EXPANSION = 200
"""Lattices and text expand up to about 20 times, and a run of one byte 1,000 times."""

_MAX_UNCHECKED_BYTES = 16 << 20
_GZIP_BLOCK_BYTES = 1 << 18
_ZIP_BLOCK_BYTES = 1 << 12
"""Small, because `zipfile` decompresses all the LZMA data of one read at once."""
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA)
_ZIP_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, lzma.LZMAError),
    *(EOFError, MemoryError, OverflowError, RuntimeError, ValueError),
)
"""Includes MemoryError, since an LZMA header can request a window of gigabytes."""


class GzipReader(io.RawIOBase):
    def __init__(self, compressed: IO[bytes]) -> None:
        self._compressed = _CountingReader(compressed)
        self._gzip = gzip.GzipFile(fileobj=self._compressed, mode="rb")
        self._expanded_size = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def tell(self) -> int:
        return self._gzip.tell()

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._gzip.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        data = self._gzip.read1(min(len(buffer), _GZIP_BLOCK_BYTES))
        buffer[: len(data)] = data
        self._expanded_size += len(data)
        _check_expansion(self._compressed.count, self._expanded_size)
        return len(data)


class _CountingReader:
    """Counts the bytes read, since a pipe does not support `tell`."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.count = 0

    def read(self, size: int) -> bytes:
        data = self._stream.read(size)
        self.count += len(data)
        return data

    def seek(self, offset: int) -> int:
        return self._stream.seek(offset)


def read_zip_members(data: bytes, max_bytes: int) -> dict[str, bytes]:
    """Return the members by name. Raise InputError if damaged or larger than `max_bytes`."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            expanded_size = sum(member.file_size for member in archive.infolist())
            _check_expansion(len(data), expanded_size)
            check_size(expanded_size, max_bytes)
            return {member.filename: _read_member(archive, member) for member in archive.infolist()}
    except _ZIP_ERRORS as error:
        raise InputError(f"truncated or damaged, or not a zip archive ({error!r:.80})") from None


def _read_member(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> bytes:
    """Read in blocks, since `zipfile` enforces the declared size only between reads."""
    if member.compress_type not in _ZIP_METHODS:
        raise ValueError(f"compression method {member.compress_type}")
    if member.compress_type == zipfile.ZIP_STORED and member.compress_size == member.file_size:
        return archive.read(member)
    with archive.open(member) as stream:
        return b"".join(iter(lambda: stream.read(_ZIP_BLOCK_BYTES), b""))


def _check_expansion(compressed_size: int, expanded_size: int) -> None:
    if expanded_size > max(_MAX_UNCHECKED_BYTES, MAX_EXPANSION * compressed_size):
        raise InputError(
            f"the data expands past the limit of {MAX_EXPANSION} times its compressed size"
        )
