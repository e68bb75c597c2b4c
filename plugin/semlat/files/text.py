"""Reading text, whole or by the line."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, cast

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, check_size
from semlat.files.inputs import open_input
from semlat.files.paths import PathLike

MAX_TEXT_CHARACTERS = 512 << 20
MAX_LINE_CHARACTERS = 64 << 20

_BLOCK_CHARACTERS = 1 << 20
_BYTE_ORDER_MARK = "\ufeff"
"""Joining files that each start with one leaves marks at the starts of lines."""
_JSON_START = re.compile(rb"""(\xef\xbb\xbf)?\s*(\{\s*["}]|\[\s*["{\[\]])""")


class _CheckedTextReader(io.TextIOWrapper):
    def __next__(self) -> str:  # type: ignore[override]
        if not (line := self.readline(MAX_LINE_CHARACTERS + 1)):
            raise StopIteration
        check_size(len(line), MAX_LINE_CHARACTERS, "one line")
        return _check_no_nul(line).removeprefix(_BYTE_ORDER_MARK)


def select_encoding(head: bytes, encoding: str) -> str:
    """Return `encoding`, or UTF-8 if `head` is the start of JSON (RFC 8259, section 8.1)."""
    return "utf-8" if _JSON_START.match(head) else encoding


def wrap_text_stream(stream: IO[bytes], encoding: str) -> IO[str]:
    """Decode `stream`. Iteration limits the line length and strips byte order marks."""
    if not isinstance(stream, io.BufferedReader):
        stream = io.BufferedReader(cast(io.RawIOBase, stream))
    return _CheckedTextReader(stream, select_encoding(stream.peek(), encoding))


@contextmanager
def open_text(path: PathLike, encoding: str = DEFAULT_ENCODING) -> Iterator[IO[str]]:
    with open_input(path) as stream:
        yield wrap_text_stream(stream, encoding)


def read_text(path: PathLike, encoding: str = DEFAULT_ENCODING) -> str:
    with open_text(path, encoding) as stream:
        return read_all(stream)


def read_all(stream: IO[str]) -> str:
    """Read to the end without byte order marks. Raise InputError for NUL or excessive size."""
    blocks = []
    size = 0
    while block := stream.read(_BLOCK_CHARACTERS):
        size += len(block)
        check_size(size, MAX_TEXT_CHARACTERS)
        blocks.append(_check_no_nul(block))
    return "".join(blocks).removeprefix(_BYTE_ORDER_MARK).replace(f"\n{_BYTE_ORDER_MARK}", "\n")


def _check_no_nul(text: str) -> str:
    if "\0" in text:
        raise InputError(
            "this is not plain text; if it is UTF-16, save it as UTF-8 or pass --encoding"
        )
    return text
