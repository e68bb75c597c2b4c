"""Compilation of hot loops. With NUMBA_DISABLE_JIT=1 the same functions run as plain Python.

Numba's cache notices a change only in a kernel's own file, though kernels call those of other
files. So it is kept in a directory that is named after the sources of all kernels.
"""

import functools
import hashlib
import logging
import os
import pickle
import shutil
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

from semlat.files import get_cache_directory

Function = TypeVar("Function", bound=Callable[..., Any])

_PACKAGE_DIRECTORY = Path(__file__).parent
_MIN_FREE_BYTES = 1 << 26

logger = logging.getLogger(__name__)


def kernel(function: Function) -> Function:
    """Compile on first use, and cache on disk if there is a writable directory."""
    directory = None if numba.config.DISABLE_JIT else _prepare_cache_directory()
    user_directory = numba.config.CACHE_DIR
    numba.config.CACHE_DIR = str(directory)  # Numba reads it while it decorates
    try:
        decorate = numba.njit(nogil=True, error_model="numpy", cache=directory is not None)
        return cast(Function, decorate(function))
    finally:
        numba.config.CACHE_DIR = user_directory


def inner_kernel(function: Function) -> Function:
    """Compile a step that only kernels call, and that allocates nothing.

    It needs no wrapper for Python, which is most of the time to compile it, and need not count
    references to the dozen arrays that it is passed, which is most of the time to run it.
    """
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return cast(Function, numba.njit(error_model="numpy", forceinline=True, **options)(function))


@functools.cache
def _prepare_cache_directory() -> Path | None:
    """The first of NUMBA_CACHE_DIR, the package and the user's cache that can be written."""
    digest = hashlib.sha256()
    for path in sorted(_PACKAGE_DIRECTORY.rglob("*.py")):
        if b"semlat.jit" in (source := path.read_bytes()):
            digest.update(source)
    first_choice = Path(numba.config.CACHE_DIR or _PACKAGE_DIRECTORY / "__pycache__")
    for parent in (first_choice, get_cache_directory()):
        directory = parent / f"kernels-{digest.hexdigest():.16}"
        with suppress(OSError):
            directory.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=directory).close()
            if shutil.disk_usage(directory).free >= _MIN_FREE_BYTES:
                _remove_truncated_files(directory)
                return directory
    logger.warning(
        "compiled code cannot be cached; set SEMLAT_CACHE to a directory with free space"
    )
    return None


def _remove_truncated_files(directory: Path) -> None:
    """A power cut can leave one. Numba would fail on it, but compiles again if it is missing."""
    for path in directory.glob("*/*.nb[ic]"):
        with suppress(FileNotFoundError), path.open("rb") as stream:
            stream.seek(max(stream.seek(0, os.SEEK_END) - 1, 0))
            if stream.read() != pickle.STOP:
                path.unlink()


class _CompilationNotice(event.Listener):  # type: ignore[misc]
    """Explains the pause on first use, once. Loading from the cache raises no event."""

    is_shown = False

    def on_start(self, compilation: Any) -> None:
        module = compilation.data["dispatcher"].py_func.__module__ or ""
        if module.startswith("semlat.") and not self.is_shown:
            self.is_shown = True
            logger.warning("compiling what this job needs, once; it takes under a minute")

    def on_end(self, compilation: Any) -> None:
        pass


event.register("numba:compile", _CompilationNotice())
