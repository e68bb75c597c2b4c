"""Paths and directory listings."""

import logging
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TypeAlias

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD_STREAM = "-"


def get_cache_directory() -> Path:
    import platformdirs  # imported here to keep `--help` fast

    return Path(os.environ.get("SEMLAT_CACHE") or platformdirs.user_cache_dir("semlat"))


logger = logging.getLogger(__name__)


def get_display_name(path: PathLike) -> str:
    return "standard input" if path == STANDARD_STREAM else os.fspath(path)


def iterate_paths(paths: PathLike | Iterable[PathLike]) -> Iterable[PathLike]:
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def walk_files(directory: PathLike) -> Iterator[str]:
    """Yield the non-hidden files under `directory`, following links to each directory once."""

    def log_error(error: OSError) -> None:
        logger.warning("%s is skipped: %s", error.filename, error.strerror)

    visited = {os.path.realpath(directory)}
    for parent, subdirectories, names in os.walk(directory, onerror=log_error, followlinks=True):
        names_by_real_path = {
            os.path.realpath(Path(parent, name)): name
            for name in sorted(subdirectories)
            if name[0] != "."
        }
        subdirectories[:] = [
            name for path, name in names_by_real_path.items() if path not in visited
        ]
        visited.update(names_by_real_path)
        # Strings, since creating a million Path objects is slow.
        yield from (os.path.join(parent, name) for name in names if name[0] != ".")  # noqa: PTH118


def make_natural_sort_key(name: str) -> str:
    """Return a sort key under which 10 follows 9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name)


def find_existing_file(path: Path) -> Path | None:
    """Return `path` or its NFD form, as macOS stores names, if either is a file; or else None."""
    decomposed = path.parent / unicodedata.normalize("NFD", path.name)
    return next(filter(os.path.isfile, (path, decomposed)), None)
