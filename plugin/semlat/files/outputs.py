"""Atomic writing of files."""

import gzip
import os
import re
import secrets
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, cast

from semlat.errors import SemlatError
from semlat.files.input_tracking import check_not_input
from semlat.files.paths import STANDARD_STREAM, PathLike

_DESCRIPTOR = re.compile(r"/dev/(std(out|err)|fd/\d+)|/proc/self/fd/\d+")


@contextmanager
def open_output(path: PathLike) -> Iterator[IO[bytes]]:
    """Open `-`, or a file that is replaced atomically on success and gzipped if named `.gz`.

    Raises:
        SemlatError: If `path` is a directory or a tracked input, or cannot be written.
    """
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
        sys.stdout.buffer.flush()
        return
    if os.fspath(path).endswith(("/", os.sep)) or os.path.isdir(path):  # noqa: PTH112
        raise SemlatError(f"{path} is a directory; name a file in it, such as hyp.txt or lat.1.gz")
    check_not_input(path)
    try:
        with _open_atomically(Path(path)) as stream:
            if os.fspath(path).endswith(".gz"):
                with gzip.GzipFile(
                    "", "wb", compresslevel=4, fileobj=stream, mtime=0
                ) as compressed:
                    yield cast(IO[bytes], compressed)
            else:
                yield stream
            check_not_input(path)  # inputs are read lazily, so it may have become one
    except BrokenPipeError:
        raise
    except OSError as error:
        raise SemlatError(f"cannot write {path}: {error.strerror or error}") from None


@contextmanager
def _open_atomically(path: Path) -> Iterator[IO[bytes]]:
    if _DESCRIPTOR.fullmatch(str(path)) or (path.exists() and not path.is_file()):
        with path.open("ab") as stream:  # a pipe, a device or a redirection cannot be replaced
            yield stream
        return
    path = Path(os.path.realpath(path))
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{secrets.token_hex(6)}.partial")
    try:
        with temporary_path.open("xb") as stream:
            if path.exists():
                shutil.copymode(path, temporary_path)
            yield stream
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
