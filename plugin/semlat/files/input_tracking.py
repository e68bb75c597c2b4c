"""Tracking of input files, so that no output overwrites one."""

import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path

from semlat.errors import SemlatError
from semlat.files.paths import STANDARD_STREAM, PathLike

_input_fingerprints: ContextVar[set[int] | None] = ContextVar("inputs", default=None)


def compute_file_fingerprint(path: PathLike) -> int | None:
    """Return a hash of the inode, size and modification time, or None if not a regular file."""
    try:
        status = Path(path).stat()
    except (OSError, ValueError):
        return None
    is_file = stat.S_ISREG(status.st_mode) and path != STANDARD_STREAM
    return hash((status.st_ino, status.st_size, status.st_mtime_ns)) if is_file else None


@contextmanager
def track_inputs() -> Iterator[set[int]]:
    """Record the fingerprint of each file read in this context, for `check_not_input`."""
    fingerprints: set[int] = set()
    token = _input_fingerprints.set(fingerprints)
    try:
        yield fingerprints
    finally:
        _input_fingerprints.reset(token)


def get_input_fingerprints() -> set[int]:
    return set() if (fingerprints := _input_fingerprints.get()) is None else fingerprints


def register_fingerprints(fingerprints: Iterable[int]) -> None:
    get_input_fingerprints().update(fingerprints)


def register_input(path: PathLike) -> None:
    fingerprint = compute_file_fingerprint("/dev/stdin" if path == STANDARD_STREAM else path)
    if fingerprint is not None:
        register_fingerprints([fingerprint])


def check_not_input(path: PathLike) -> None:
    if compute_file_fingerprint(path) in get_input_fingerprints():
        raise SemlatError(f"{path} is an input too, and would be lost")
