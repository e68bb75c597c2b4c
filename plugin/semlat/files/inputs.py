"""Reading a file or standard input, as bytes."""

import errno
import gzip
import io
import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from semlat.errors import InputError, check_size
from semlat.files.compression import GZIP_MAGIC, GzipReader
from semlat.files.input_tracking import register_input
from semlat.files.paths import STANDARD_STREAM, PathLike, get_display_name

_BUFFER_BYTES = 1 << 16
_BLOCK_BYTES = 1 << 20
_WRITE_ERRNOS = (errno.EPIPE, errno.ENOSPC, errno.EDQUOT, errno.EFBIG)


@contextmanager
def translate_read_errors(path: PathLike) -> Iterator[None]:
    """Register `path` as an input, and convert read errors to an InputError that names it."""
    name = get_display_name(path)
    try:
        if "\0" in name:
            raise InputError("a file's name cannot hold a NUL")
        register_input(path)
        yield
    except InputError as error:
        raise error.add_location(name) from None
    except UnicodeError as error:
        advice = "Save it as UTF-8, or give the encoding of all text files but JSON as --encoding"
        raise InputError(f"{error}. {advice}").add_location(name) from None
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"the gzip data is truncated or damaged ({error})").add_location(
            name
        ) from None
    except OSError as error:
        if error.errno in _WRITE_ERRNOS:  # results are often written while their input is open
            raise
        raise InputError(error.strerror or str(error)).add_location(name) from None


@contextmanager
def open_input(path: PathLike) -> Iterator[io.BufferedReader]:
    """Open a file or `-`, decompressing gzip. Read errors become an InputError that names it."""
    with translate_read_errors(path), ExitStack() as stack:
        stream: Any
        if path == STANDARD_STREAM:
            stream = sys.stdin.buffer
        else:
            stream = stack.enter_context(Path(path).open("rb", _BUFFER_BYTES))
        if stream.peek(2).startswith(GZIP_MAGIC):
            stream = stack.enter_context(io.BufferedReader(GzipReader(stream), _BUFFER_BYTES))
        yield stream


def read_bytes(stream: IO[bytes], max_bytes: int) -> bytes:
    """Read to the end in blocks, or raise InputError after more than `max_bytes`."""
    with suppress(OSError):  # a regular file's size is known before reading
        check_size(os.fstat(stream.fileno()).st_size, max_bytes)
    data = io.BytesIO()
    while data.write(stream.read(_BLOCK_BYTES)):
        check_size(data.tell(), max_bytes)
    return data.getvalue()
