"""Ranking whole hypotheses by the semantic activity of Demetriou, Atwell and Souter."""

import math
from collections.abc import Sequence
from typing import Literal, get_args

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.errors import SemlatError
from semlat.files import PathLike
from semlat.lattice import Lattice, n_best, posteriors
from semlat.lattice.limits import retry_with_smaller_beam
from semlat.lattice.paths import prune
from semlat.lattice.symbols import is_special_symbol
from semlat.semantics.dictionary import MAX_WORDS_COMPARED, Dictionary, resolve_dictionary
from semlat.semantics.pair_search import (
    NO_WORD,
    PairSearchGraph,
    search_mdlasa,
    search_mdsa,
    search_two_way,
)

Search = Literal["nbest", "mdsa", "mdlasa", "two-way"]

MAX_STATES_TIMES_WORDS = 30_000_000

_MIN_WIDTH = 6
_MAX_WIDTH = 128
_WIDTH_TIMES_ARCS_SQUARED = 1_500_000
"""Time also grows with path length, so this gives each lattice about the same time."""


class ActivityScorer:
    """A path scorer: the paper's semantic activity of each hypothesis, exactly as defined.

    Args:
        dictionary: A dictionary or its path. The default is the bundled WordNet.
        search: The source of hypotheses. "nbest" takes the lattice's best without regard to
            meaning. The others maximise the lattice's weighted scores plus the weighted activity:
            "mdsa" and "mdlasa" are the paper's, and "two-way" is a bidirectional beam search.
        weight: The default weight of the `activity` column.
        width: Histories per state for "two-way". The default is higher for smaller lattices.

    Raises:
        SemlatError: If `search` is unknown or `width` is out of range.
    """

    column = "activity"

    def __init__(
        self,
        dictionary: Dictionary | PathLike | None = None,
        search: Search = "nbest",
        *,
        weight: float = 10.0,
        width: int | None = None,
    ) -> None:
        if search not in get_args(Search):
            raise SemlatError(f"the search is one of {', '.join(get_args(Search))}, not {search!r}")
        if width is not None and not 1 <= width <= 10_000:
            raise SemlatError(f"the width must be from 1 to 10,000, not {width}")
        self.dictionary = resolve_dictionary(dictionary)
        self.search = search
        self.weight = weight
        self.width = width

    def score_paths(self, hypotheses: Sequence[Sequence[str]], history: str = "") -> list[float]:
        """Return the activity of each hypothesis. Special symbols and `history` are ignored."""
        if special_symbols := set(filter(is_special_symbol, set[str]().union(*hypotheses))):
            hypotheses = [
                [word for word in words if word not in special_symbols] for words in hypotheses
            ]
        return self.dictionary.compute_activities(hypotheses)

    def find_paths(self, lattice: Lattice, n: int) -> list[Ints]:
        """Return up to `n` paths with distinct words, best first by the search's objective.

        If the lattice has a weight for `activity`, that overrides `weight`. A lattice that is too
        large to search is pruned to fit, with a warning.
        """
        if self.search == "nbest" or n < 1:
            return n_best(lattice, n)
        if not self._is_searchable(lattice):
            return self._find_paths_after_pruning(lattice, n)
        graph = self._build_graph(lattice)
        n = int(n)
        if self.search == "mdsa":
            scored_paths = search_mdsa(graph, n)
        elif self.search == "mdlasa":
            scored_paths = search_mdlasa(graph, compute_transition_probabilities(lattice), n)
        else:
            scored_paths = search_two_way(
                graph, compute_transition_probabilities(lattice), n, self._select_width(lattice)
            )
        distinct: dict[tuple[str, ...], Ints] = {}
        for _, path in scored_paths:
            distinct.setdefault(
                tuple(word for word in lattice.words(path) if not is_special_symbol(word)), path
            )
        return list(distinct.values())[:n]

    def _select_width(self, lattice: Lattice) -> int:
        budgeted_width = _WIDTH_TIMES_ARCS_SQUARED // lattice.num_arcs**2
        return self.width or min(max(budgeted_width, _MIN_WIDTH), _MAX_WIDTH)

    def _is_searchable(self, lattice: Lattice) -> bool:
        word_count = len(_list_word_labels(lattice))
        size = lattice.num_states * max(word_count, 6 * self._select_width(lattice))
        return size <= MAX_STATES_TIMES_WORDS and word_count <= MAX_WORDS_COMPARED

    def _find_paths_after_pruning(self, lattice: Lattice, n: int) -> list[Ints]:
        numbered = lattice.with_fields(origin=np.arange(lattice.num_arcs))

        def try_beam(beam: float) -> Lattice | None:
            pruned = prune(numbered, beam)
            return pruned if self._is_searchable(pruned) else None

        pruned, _ = retry_with_smaller_beam(try_beam, math.inf, lattice.id)
        return [np.asarray(pruned.origin)[path] for path in self.find_paths(pruned, n)]

    def _build_graph(self, lattice: Lattice) -> PairSearchGraph:
        labels = _list_word_labels(lattice)
        word = np.full(len(lattice.vocabulary), NO_WORD)
        word[labels] = np.arange(len(labels))
        association = self.dictionary.compute_associations(
            [lattice.vocabulary[label] for label in labels]
        )
        association *= lattice.weights.get(self.column, self.weight)
        base_scores = lattice.with_weights({self.column: 0.0}).totals
        return PairSearchGraph(
            lattice.first_arc, lattice.target, word[lattice.label], base_scores, association
        )


def _list_word_labels(lattice: Lattice) -> list[int]:
    used_labels = np.flatnonzero(np.bincount(lattice.label)).tolist()
    return [label for label in used_labels if not is_special_symbol(lattice.vocabulary[label])]


def compute_transition_probabilities(lattice: Lattice) -> Floats:
    """Return the probability of each arc, given its source state."""
    posterior = posteriors(lattice) + 1e-300  # avoids 0 / 0 where a state underflows
    return np.asarray(posterior / np.bincount(lattice.source, posterior)[lattice.source])
