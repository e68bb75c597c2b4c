"""A model's frame scores in NumPy's `.npy` form."""

import mmap
from pathlib import Path

from semlat.arrays import Floats
from semlat.errors import InputError
from semlat.files import translate_read_errors
from semlat.formats.npy import parse_npy


def read_scores(path: Path) -> Floats:
    """Memory-map the array in `path`. Raise InputError if the file is missing, empty or damaged."""
    with translate_read_errors(path), path.open("rb") as stream:
        if not path.stat().st_size:
            raise InputError("the file is empty")
        return parse_npy(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ))
