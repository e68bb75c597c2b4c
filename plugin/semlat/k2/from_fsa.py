"""Conversion from k2's objects to semlat's. Arcs are converted as whole arrays."""

import os
from collections.abc import Mapping, Sequence, Sized
from dataclasses import replace
from typing import Any, TypeAlias

import k2
import numpy as np
import torch
from sentencepiece import SentencePieceProcessor

from semlat.arrays import Array, Ints
from semlat.defaults import DEFAULT_K2_FRAME_SHIFT, DEFAULT_MAX_ARCS
from semlat.errors import InputError, check_type
from semlat.formats import symbol_tables
from semlat.formats.k2_arrays import FRAMES, NO_OUTPUT_LABELS, K2Batch
from semlat.formats.k2_files import METADATA_KEY
from semlat.formats.symbol_tables import SymbolTable, list_pieces
from semlat.k2.attributes import get_joined_words, get_score_parts
from semlat.lattice import Lattice
from semlat.pipeline import Weights

WordTable: TypeAlias = Any
"""A `k2.SymbolTable`, a `SentencePieceProcessor`, or the path of either."""
AnyWeights: TypeAlias = Weights | Mapping[str, Any] | None

_MAX_CACHED_TABLES = 4
_table_cache: dict[tuple[int, int], tuple[WordTable, SymbolTable]] = {}


def convert_to_numpy(tensor: torch.Tensor) -> Array:
    return np.asarray(tensor.detach().cpu().numpy())


def convert_table(table: WordTable) -> SymbolTable:
    """Convert `table`, with a cache, since copying a large one costs more than rescoring."""
    if isinstance(table, str | os.PathLike):
        table = symbol_tables.load_symbol_table(table)
    if isinstance(table, SymbolTable):
        return table
    check_type(table, k2.SymbolTable | SentencePieceProcessor | os.PathLike, "word_table")
    key = (id(table), len(table))
    if key not in _table_cache:
        if len(_table_cache) == _MAX_CACHED_TABLES:
            del _table_cache[next(iter(_table_cache))]
        if isinstance(table, SentencePieceProcessor):
            symbols = dict(enumerate(list_pieces(table)))
        else:
            symbols = {label: table[label] for label in table.ids}
        _table_cache[key] = table, SymbolTable(symbols)  # the reference prevents reuse of its id
    return _table_cache[key][1]


def get_column_weights(weights: AnyWeights) -> Mapping[str, Any]:
    check_type(weights, Weights | Mapping | None, "weights")
    return weights.lattice if isinstance(weights, Weights) else weights or {}


def extract_arcs(fsa: k2.Fsa) -> tuple[Ints, Ints]:
    """Return the arcs of an Fsa or FsaVec, of shape (arcs, 4), and each automaton's row split."""
    arcs = convert_to_numpy(fsa.arcs.values()).reshape(-1, 4)
    if len(fsa.shape) == 2:
        return arcs, np.array([0, len(arcs)])
    return arcs, convert_to_numpy(fsa.arcs.row_splits(2))[convert_to_numpy(fsa.arcs.row_splits(1))]


def extract_arrays(fsa: k2.Fsa) -> K2Batch:
    check_type(fsa, k2.Fsa, "lattice")
    outputs = getattr(fsa, "aux_labels", None)
    if outputs is None:
        raise InputError(NO_OUTPUT_LABELS)
    output_splits = None
    if isinstance(outputs, k2.RaggedTensor):
        output_splits = convert_to_numpy(outputs.shape.row_splits(1))
        outputs = outputs.values
    score_columns = {x: convert_to_numpy(part) for x, part in get_score_parts(fsa).items()}
    frames = convert_to_numpy(getattr(fsa, FRAMES)) if hasattr(fsa, FRAMES) else None
    return K2Batch(
        *extract_arcs(fsa), convert_to_numpy(outputs), output_splits, score_columns, frames
    )


def get_frame_shift(fsa: k2.Fsa) -> float:
    """Return the frame shift in seconds of the file that `fsa` came from, or icefall's default."""
    return float(getattr(fsa, METADATA_KEY, {}).get("frame_shift", DEFAULT_K2_FRAME_SHIFT))


def check_length(values: Sized, lattice_count: int, parameter: str) -> None:
    """Raise an error that names `parameter` unless it has one item per lattice."""
    if not isinstance(values, Sized):
        raise TypeError(f"{parameter} must be a sequence, got {type(values).__name__}")
    if len(values) != lattice_count:
        raise InputError(f"{parameter} has {len(values)} items for {lattice_count} lattices")


class Batch:
    """An Fsa or FsaVec, with each automaton as a word lattice, or None if it has no path."""

    def __init__(
        self,
        fsa: k2.Fsa,
        word_table: WordTable,
        *,
        ids: Sequence[str] | None = None,
        weights: AnyWeights = None,
        frame_shift: float | None = None,
        max_arcs: int = DEFAULT_MAX_ARCS,
    ) -> None:
        self.fsa = fsa
        self.arrays = extract_arrays(fsa)
        self.table = convert_table(word_table)
        count = len(self.arrays)
        frame_shift = frame_shift or get_frame_shift(fsa)
        if ids is not None:
            check_length(ids, count, "ids")
        self.ids = [str(id) for id in (range(count) if ids is None else ids)]
        column_weights = Weights(
            {name: float(weight) for name, weight in get_column_weights(weights).items()}
        ).lattice
        pruning_beams = getattr(fsa, "pruned_to", ())
        arrays, table = self.arrays, self.table
        if table.has_pieces and (joined := get_joined_words(fsa)):
            arrays = replace(arrays, outputs=convert_to_numpy(joined[0]), first_output=None)
            table = SymbolTable(dict(enumerate(joined[1])))
            table.has_pieces = False
        self.lattices: list[Lattice | None] = []
        for index, id in enumerate(self.ids):
            lattice = arrays.extract_lattice(index, id, table, frame_shift, max_arcs)
            beam = pruning_beams[index] if len(pruning_beams) == count else None
            if lattice:
                lattice = lattice.with_fields(has_open_vocabulary=self.table.has_pieces)
                lattice = lattice.with_weights(column_weights).with_pruning_beam(beam)
            self.lattices.append(lattice)
