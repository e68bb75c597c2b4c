"""Models compiled once into plain arrays, then memory-mapped."""

import hashlib
import json
import logging
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from semlat.arrays import Array
from semlat.files import compute_file_fingerprint, get_cache_directory, register_input

_MANIFEST_NAME = "manifest.json"
_SAMPLE_COUNT = 16
_SAMPLE_BYTES = 4096

logger = logging.getLogger(__name__)


def load_or_build_arrays(
    source: Path, cache_key: str, build: Callable[[], Mapping[str, Array]], variant: str = ""
) -> Mapping[str, Array]:
    """Return the arrays that `build` computes from `source`, cached until that file changes.

    Of several processes that need the same arrays, one builds them and the others wait.

    Args:
        source: The input file. A pipe is never cached.
        build: Computes the arrays on a cache miss.
        cache_key: Identifies everything else that affects the arrays, such as their layout.
        variant: Only the latest non-empty variant of a key is stored, beside the empty one.
    """
    if compute_file_fingerprint(source) is None:  # a pipe has no identity to key on
        return build()
    register_input(source)
    status = source.stat()
    entry_directory = get_cache_directory() / _compute_digest(
        source.resolve(), cache_key, bool(variant)
    )
    directory = entry_directory / _compute_digest(
        status.st_size, status.st_mtime_ns, status.st_ctime_ns, variant
    )
    if arrays := _map_arrays(directory):
        return arrays
    with _acquire_lock(entry_directory, source.name):
        if arrays := _map_arrays(directory):
            return arrays
        logger.warning("preparing %s; later runs will load it from the cache", source.name)
        built_arrays = build()
        try:
            shutil.rmtree(
                entry_directory, ignore_errors=True
            )  # outdated, damaged, or left by a killed run
            _store_arrays(directory, built_arrays)
        except OSError as error:
            logger.warning("%s is not cached: %s", source.name, error)
        return _map_arrays(directory) or built_arrays


def _compute_digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:20]


@contextmanager
def _acquire_lock(entry_directory: Path, name: str) -> Iterator[None]:
    """Lock `entry_directory`, or continue unlocked if that fails: a race only duplicates work."""
    import filelock  # slow to import

    lock = filelock.FileLock(entry_directory.with_suffix(".lock"))
    with ExitStack() as stack:
        with suppress(OSError, NotImplementedError):
            entry_directory.parent.mkdir(parents=True, exist_ok=True)
            try:
                stack.enter_context(lock.acquire(blocking=False))
            except filelock.Timeout:
                logger.info("waiting for another process to prepare %s", name)
                stack.enter_context(lock)
        yield


def _map_arrays(directory: Path) -> dict[str, Array] | None:
    """Memory-map the arrays in `directory`, or return None if it is missing or damaged."""
    try:
        manifest = (directory / _MANIFEST_NAME).read_bytes()
        names = [path.stem for path in directory.glob("*.npy")]
        if manifest != _build_manifest(directory, names):
            return None
        return {
            name: np.asarray(np.load(directory / f"{name}.npy", mmap_mode="r")) for name in names
        }
    except OSError:
        return None


def _build_manifest(directory: Path, names: list[str]) -> bytes:
    """Record each file's size, modification time and a checksum of samples of its content."""
    entries = {}
    for name in sorted(names):
        with (directory / f"{name}.npy").open("rb", buffering=0) as stream:
            status = os.fstat(stream.fileno())
            checksum = 0
            for offset in range(
                0, status.st_size, max(status.st_size // _SAMPLE_COUNT, _SAMPLE_BYTES)
            ):
                stream.seek(offset)
                checksum = zlib.crc32(stream.read(_SAMPLE_BYTES), checksum)
        entries[name] = [status.st_size, status.st_mtime_ns, checksum]
    return json.dumps(entries).encode()


def _store_arrays(directory: Path, arrays: Mapping[str, Array]) -> None:
    directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=directory.parent) as temporary_directory:
        staging_directory = Path(temporary_directory, directory.name)
        staging_directory.mkdir()
        for name, array in arrays.items():
            with (staging_directory / f"{name}.npy").open("wb") as stream:
                # Given a file object, NumPy ignores ENOSPC on the last block.
                np.save(SimpleNamespace(write=stream.write), array, allow_pickle=False)
                stream.flush()
                os.fsync(stream.fileno())  # the data must be durable before the rename
        (staging_directory / _MANIFEST_NAME).write_bytes(
            _build_manifest(staging_directory, list(arrays))
        )
        staging_directory.rename(directory)
