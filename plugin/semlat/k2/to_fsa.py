"""Conversion from derived lattices to k2, with the attributes of their original arcs."""

from collections.abc import Sequence

import k2
import numpy as np
import torch

from semlat.arrays import Array, Floats, Ints, compute_row_splits, concatenate_ranges
from semlat.formats.k2_arrays import (
    FINAL_LABEL,
    FRAMES,
    SCORE_ATTRIBUTES,
    build_arc_rows,
    flatten_fsa_vec,
)
from semlat.formats.symbol_tables import SymbolTable
from semlat.k2.arc_operations import copy_attributes, index_attribute
from semlat.k2.attributes import (
    PRUNING_BEAMS,
    WORD_KEYS,
    get_score_parts,
    set_member_values,
    set_score_parts,
    word_interner,
)
from semlat.k2.from_fsa import Batch
from semlat.lattice import ACOUSTIC, EPSILON, SCORE, SEMANTIC, Lattice
from semlat.lattice.core import NO_ORIGIN
from semlat.recognition.lattice_search import CORRECTION
from semlat.semantics.scorer import SEMANTIC_COLUMNS
from semlat.tokens.outputs import build_speller

_NO_ARCS = np.zeros((0, 4), np.int32)


def build_fsa_vec(automata: Sequence[Ints], device: torch.device) -> k2.Fsa:
    return k2.Fsa(torch.from_numpy(flatten_fsa_vec(automata))).to(device)


def convert_to_fsa(
    batch: Batch,
    lattices: Sequence[Lattice | None],
    *,
    columns: Sequence[str] = (),
    as_vector: bool = False,
) -> k2.Fsa:
    """Convert `lattices` to k2. Each keeps its arc order, and may gain one final arc.

    `scores` are the weighted totals, whose gradients reach those of `batch`. Each of `columns`
    becomes an attribute. With `as_vector`, a single Fsa gives an FsaVec too.
    """
    source = batch.fsa
    nonempty = [lattice for lattice in lattices if lattice]
    automata = [_build_fsa_arcs(batch, lattice) if lattice else _NO_ARCS for lattice in lattices]
    sizes = [len(rows) for rows in automata if len(rows)]

    def concatenate_values(
        values: Sequence[Array], dtype: type, fill_value: int = 0
    ) -> torch.Tensor:
        joined: Array = np.full(sum(sizes), fill_value, dtype)
        for begin, lattice_values in zip(compute_row_splits(sizes).tolist(), values, strict=False):
            joined[begin : begin + len(lattice_values)] = lattice_values
        return torch.from_numpy(joined).to(source.device)

    is_single = len(source.shape) == 2 and not as_vector
    result = (
        k2.Fsa(torch.from_numpy(automata[0])).to(source.device)
        if is_single
        else build_fsa_vec(automata, source.device)
    )
    origin = concatenate_values(
        [np.asarray(lattice.origin) for lattice in nonempty], np.int32, NO_ORIGIN
    )
    copy_attributes(source, result, origin)

    acoustic_weight = next(
        (
            lattice.weights.get(ACOUSTIC if ACOUSTIC in lattice.scores else SCORE, 0.0)
            for lattice in nonempty
        ),
        1.0,
    )
    result.scores = _attach_gradient(
        result.scores, acoustic_weight * index_attribute(source.scores, origin)
    )
    parts = {x: index_attribute(part, origin) for x, part in get_score_parts(source).items()}
    for column in SCORE_ATTRIBUTES:
        names = (SEMANTIC, *SEMANTIC_COLUMNS) if column == SEMANTIC else (column,)
        if any(lattice.scores.keys() & names for lattice in nonempty):
            part = concatenate_values(
                [_sum_weighted_columns(lattice, names) for lattice in nonempty], np.float32
            )
            parts[column] = _attach_gradient(part, parts.get(column, part))
    set_score_parts(result, parts)
    for name in columns:
        setattr(
            result,
            name,
            concatenate_values([lattice.scores[name] for lattice in nonempty], np.float32),
        )

    is_final = result.labels == FINAL_LABEL
    if not hasattr(source, FRAMES) and ((origin == NO_ORIGIN) & ~is_final).any():
        frames = [
            (lattice.origin != NO_ORIGIN)
            & (batch.arrays.arcs[lattice.origin, 2] >= 0)
            & (lattice.times is not None)
            for lattice in nonempty
        ]
        setattr(result, FRAMES, concatenate_values(frames, np.int32))
    if any(
        CORRECTION in lattice.scores or lattice.label[lattice.origin == NO_ORIGIN].any()
        for lattice in nonempty
    ):
        result.aux_labels = _encode_aux_labels(batch.table, nonempty, sizes).to(source.device)
    elif isinstance(result.aux_labels, torch.Tensor):
        result.aux_labels = result.aux_labels.clamp(min=0).masked_fill(is_final, FINAL_LABEL)
    if batch.table.has_pieces:
        keys = [np.array(word_interner.encode_words(x.vocabulary))[x.label] for x in nonempty]
        setattr(result, WORD_KEYS, concatenate_values(keys, np.int32))
    set_member_values(result, PRUNING_BEAMS, [x.pruned_to if x else None for x in lattices])
    return result


def encode_word(word: str, table: SymbolTable) -> Sequence[int]:
    """Return the `aux_labels` of `word`, which are empty if `table` cannot encode it."""
    if table.has_pieces:
        return next(iter(build_speller(table).list_encodings(word)), ())
    return () if table.find_oov_words([word]) else table.get_ids([word])


def _build_fsa_arcs(batch: Batch, lattice: Lattice) -> Ints:
    label = np.where(lattice.origin == NO_ORIGIN, 0, batch.arrays.arcs[lattice.origin, 2])
    return build_arc_rows(lattice, label.clip(min=0), can_be_final=label == FINAL_LABEL)


def _attach_gradient(values: torch.Tensor, source: torch.Tensor) -> torch.Tensor:
    return values + (source - source.detach()) if source.requires_grad else values


def _sum_weighted_columns(lattice: Lattice, names: Sequence[str]) -> Floats:
    weighted = (
        lattice.weights.get(name, 0.0) * lattice.scores[name]
        for name in names
        if name in lattice.scores
    )
    return sum(weighted, np.zeros(lattice.num_arcs))


def _encode_aux_labels(
    table: SymbolTable, lattices: Sequence[Lattice], sizes: Sequence[int]
) -> k2.RaggedTensor:
    """Rebuild `aux_labels`, for lattices whose words have moved or changed."""
    counts = []
    values = []
    for lattice, size in zip(lattices, sizes, strict=True):
        encodings = [encode_word(word, table) if word else () for word in lattice.vocabulary]
        lengths = np.array([len(encoding) for encoding in encodings])
        label = np.pad(lattice.label, (0, size - lattice.num_arcs), constant_values=EPSILON)
        flat = np.array([output for encoding in encodings for output in encoding], np.int32)
        counts.append(lengths[label])
        values.append(flat[concatenate_ranges(compute_row_splits(lengths)[label], lengths[label])])
    return build_ragged_tensor(np.concatenate(counts), np.concatenate(values))


def build_ragged_tensor(counts: Ints, values: Ints) -> k2.RaggedTensor:
    splits = torch.from_numpy(compute_row_splits(counts).astype(np.int32))
    shape = k2.ragged.create_ragged_shape2(splits, None, len(values))
    return k2.RaggedTensor(shape, torch.from_numpy(values.astype(np.int32)))
