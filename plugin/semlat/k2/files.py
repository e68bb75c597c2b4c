"""Saving a batch for the command line."""

import os
from collections.abc import Sequence

import k2
import torch

from semlat.errors import check_type
from semlat.files import PathLike, open_output
from semlat.formats.k2_files import build_metadata_entry
from semlat.k2.attributes import WORD_KEYS
from semlat.k2.from_fsa import (
    WordTable,
    check_length,
    convert_table,
    extract_arrays,
    get_frame_shift,
)


def save_lattices(
    path: PathLike,
    lattice: k2.Fsa,
    word_table: WordTable,
    ids: Sequence[str],
    frame_shift: float | None = None,
) -> None:
    """Write `lattice.as_dict()`, with the utterance ids and the words in use.

    `semlat rescore` needs no other file to read it, and `k2.Fsa.from_dict` reads it too.

    Args:
        path: The output file.
        lattice: An Fsa or FsaVec with `aux_labels`.
        word_table: The symbols of those labels.
        ids: One utterance id per lattice.
        frame_shift: Seconds per frame. By default that of the file that `lattice` was loaded
            from, or else 0.04.

    Raises:
        InputError: If `ids` has the wrong length.
    """
    check_type(path, str | os.PathLike, "path")
    arrays = extract_arrays(lattice)
    check_length(ids, len(arrays), "ids")
    table = convert_table(word_table)
    frame_shift = frame_shift or get_frame_shift(lattice)
    fields = lattice.detach().to("cpu").as_dict()
    fields.pop(WORD_KEYS, None)  # they are valid only in this process
    fields |= build_metadata_entry([str(id) for id in ids], arrays.outputs, table, frame_shift)
    with open_output(path) as stream:
        torch.save(fields, stream)
