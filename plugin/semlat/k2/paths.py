"""Exact N-best lists, word times and word confidence for k2 lattices."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import k2
import numpy as np

from semlat import lattice as core
from semlat.defaults import DEFAULT_MAX_ARCS
from semlat.errors import check_type
from semlat.k2.from_fsa import Batch, WordTable
from semlat.k2.to_fsa import build_ragged_tensor, convert_to_fsa
from semlat.lattice import Lattice, Result, Understanding
from semlat.lattice.build import build_empty_lattice
from semlat.lattice.paths import extract_path
from semlat.lattice.symbols import is_silence
from semlat.pipeline import Rescorer

_WORD_FIELDS = {"word_start": "start", "word_end": "end", "word_confidence": "confidence"}


class Nbest(NamedTuple):
    """The arguments of icefall's `Nbest`."""

    fsa: k2.Fsa
    """A linear automaton for each path."""
    shape: k2.RaggedShape
    """Indexed by utterance, then path."""


def n_best(
    lattice: k2.Fsa, word_table: WordTable, n: int, *, max_arcs: int = DEFAULT_MAX_ARCS
) -> Nbest:
    """Return the best path of each of the `n` best word sequences, best first, with its scores.

    A lattice with fewer word sequences gives fewer paths, and an empty one gives none. A lattice
    with more than `max_arcs` arcs is pruned first.
    """
    batch = Batch(lattice, word_table, max_arcs=max_arcs)
    return build_nbest(batch, find_distinct_paths(batch, n))


def find_distinct_paths(batch: Batch, n: int) -> list[list[Lattice]]:
    return [
        [extract_path(lattice, path) for path in core.n_best(lattice, n)] if lattice else []
        for lattice in batch.lattices
    ]


def build_nbest(batch: Batch, path_lists: Sequence[Sequence[Lattice]]) -> Nbest:
    paths = [path for lattice_paths in path_lists for path in lattice_paths]
    shape = build_ragged_tensor(
        np.array([len(lattice_paths) for lattice_paths in path_lists]), np.zeros(len(paths), int)
    ).shape
    fsa = convert_to_fsa(batch, paths, as_vector=True)
    return Nbest(fsa, shape.to(batch.fsa.device))


def one_best_with_confidence(
    lattice: k2.Fsa,
    word_table: WordTable,
    frame_shift: float | None = None,
    *,
    max_arcs: int = DEFAULT_MAX_ARCS,
) -> k2.Fsa:
    """Return the best paths, with `word_start`, `word_end` and `word_confidence` on word arcs.

    Times are in seconds, at `frame_shift` seconds per frame, and confidence is a posterior
    probability. Arcs without a word have NaN, as do the times if arcs are not frames.
    """
    batch = Batch(lattice, word_table, frame_shift=frame_shift, max_arcs=max_arcs)
    paths = [
        word_lattice and _add_word_columns(Result.from_best_path(word_lattice))
        for word_lattice in batch.lattices
    ]
    return convert_to_fsa(batch, paths, columns=list(_WORD_FIELDS))


def get_results(
    lattice: k2.Fsa, word_table: WordTable, rescorer: Rescorer | None = None, **options: Any
) -> list[Result]:
    """Return a `Result` for each automaton, which has no words if it has no path.

    Args:
        lattice: An Fsa or FsaVec.
        word_table: The symbols of its `aux_labels`.
        rescorer: Is applied first. If it has a grammar, the results have meanings and slots.
        **options: `ids`, `frame_shift` in seconds, and `max_arcs`.
    """
    check_type(rescorer, Rescorer | None, "rescorer")
    batch = Batch(lattice, word_table, **options)
    lattices = [
        word_lattice or build_empty_lattice(id)
        for id, word_lattice in zip(batch.ids, batch.lattices, strict=True)
    ]
    if rescorer is None and (accepted := getattr(lattice, "in_grammar", None)):
        pairs = zip(lattices, accepted, strict=True)
        lattices = [
            replace(word_lattice, understanding=Understanding(is_accepted))
            for word_lattice, is_accepted in pairs
        ]
    return list(rescorer.rescore(lattices) if rescorer else map(Result.from_best_path, lattices))


def _add_word_columns(result: Result) -> Lattice:
    path = extract_path(result.lattice, result.path)
    is_word = np.array([bool(word) and not is_silence(word) for word in path.vocabulary])
    columns = {name: np.full(path.num_arcs, np.nan) for name in _WORD_FIELDS}
    for name, field in _WORD_FIELDS.items():
        columns[name][is_word[path.label]] = [getattr(word, field) for word in result.words]
    return path.with_scores(columns, {})
