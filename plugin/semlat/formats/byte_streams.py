"""Adapters of binary streams."""

import io
from typing import Any


class PrefixedStream(io.RawIOBase):
    """A stream with the bytes that were read from it put back, since a pipe cannot seek."""

    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self._head, self._rest = io.BytesIO(head), rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if count := self._head.readinto(buffer):
            return count
        # `readinto1` can block on a pipe although it has buffered bytes to return.
        data = self._rest.read1(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class FileRange(io.RawIOBase):
    """The `size` bytes of a seekable file from `offset`, as a file of their own."""

    def __init__(self, file: io.BufferedIOBase, offset: int, size: int) -> None:
        self._file, self._offset, self._size = file, offset, size
        file.seek(offset)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, position: int, whence: int = io.SEEK_SET) -> int:
        origin = (0, self._file.tell() - self._offset, self._size)[whence]
        position = min(max(origin + position, 0), self._size)
        return self._file.seek(self._offset + position) - self._offset

    def readinto(self, buffer: Any) -> int:
        remaining = self._offset + self._size - self._file.tell()
        return self._file.readinto(memoryview(buffer)[:remaining])
