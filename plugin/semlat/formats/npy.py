"""NumPy's `.npy` and `.npz`, read without pickle and without allocating what a header declares."""

import io
import math
import mmap
import warnings
import zipfile
from collections.abc import Mapping
from typing import IO

import numpy as np
from numpy.lib import format

from semlat.arrays import Array
from semlat.errors import InputError
from semlat.files import read_bytes, read_zip_members

_MAX_HEADER_BYTES = 4096


def parse_npy(data: bytes | mmap.mmap) -> Array:
    """Return a view of `data`, since `np.load` would allocate the declared size before reading.

    Raises:
        InputError: If `data` is not a complete `.npy` array of numbers.
    """
    head = io.BytesIO(data[:_MAX_HEADER_BYTES])
    try:
        is_version_1 = format.read_magic(head) == (1, 0)
        read_header = format.read_array_header_1_0 if is_version_1 else format.read_array_header_2_0
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about the syntax of a damaged header
            shape, is_fortran, dtype = read_header(head)
        if dtype.kind in "biuf" and all(0 <= size < 1 << 31 for size in shape):
            values = np.frombuffer(data, dtype, math.prod(shape), head.tell())
            return values.reshape(shape, order="F" if is_fortran else "C")
    except Exception:  # the header is a Python literal, so damage can raise almost any type
        pass
    raise InputError("truncated or damaged, or not a .npy array of numbers")


def read_npz(stream: IO[bytes], max_bytes: int) -> dict[str, Array]:
    """Return the arrays by name. Raise InputError if damaged or larger than `max_bytes`."""
    members = read_zip_members(read_bytes(stream, max_bytes), max_bytes)
    return {name.removesuffix(".npy"): parse_npy(data) for name, data in members.items()}


def write_npz(stream: IO[bytes], arrays: Mapping[str, Array]) -> None:
    """Write an LZMA-compressed `.npz` with fixed timestamps, so that its bytes are reproducible."""
    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            buffer = io.BytesIO()
            np.save(buffer, array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(f"{name}.npy"), buffer.getvalue(), zipfile.ZIP_LZMA)
