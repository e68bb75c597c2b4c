"""Weighted determinization of an automaton, abandoned if the result would be much larger."""

import math
from collections import defaultdict

import numpy as np

from semlat.arrays import compute_row_splits, make_readonly_array
from semlat.grammar.automaton import Automaton

_MAX_GROWTH_FACTOR = 3
_DECIMALS = 9

_Subset = tuple[tuple[int, float], ...]
"""States, each with its residual weight relative to the best of them."""


def determinize_automaton(automaton: Automaton, extra_arcs: int = 0) -> Automaton:
    """Apply Mohri's subset construction, which preserves each sentence's best path weight.

    Returns `automaton` itself after visiting `_MAX_GROWTH_FACTOR` times as many arcs as it has,
    plus `extra_arcs`.
    """
    first_arc, word, target, weight = (array.tolist() for array in automaton)
    state_ids: dict[_Subset, int] = {((0, 0.0),): 0}
    subsets = list(state_ids)
    arc_counts = []
    arcs = []
    visited_arc_count = 0
    for subset in subsets:  # the loop appends to `subsets`
        targets_by_word: dict[int, dict[int, float]] = defaultdict(dict)
        for state, residual in subset:
            visited_arc_count += first_arc[state + 1] - first_arc[state]
            for arc in range(first_arc[state], first_arc[state + 1]):
                best = targets_by_word[word[arc]]
                best[target[arc]] = max(best.get(target[arc], -math.inf), residual + weight[arc])
        if visited_arc_count > _MAX_GROWTH_FACTOR * len(word) + extra_arcs:
            return automaton
        for label, best in sorted(targets_by_word.items()):
            arc_weight = max(best.values())
            next_subset = tuple(
                (next_state, round(best[next_state] - arc_weight, _DECIMALS))
                for next_state in sorted(best)
            )
            if state_ids.setdefault(next_subset, len(subsets)) == len(subsets):
                subsets.append(next_subset)
            arcs.append((label, state_ids[next_subset], arc_weight))
        arc_counts.append(len(targets_by_word))
    words, targets, weights = zip(*arcs, strict=True)
    return Automaton(
        make_readonly_array(compute_row_splits(arc_counts), np.int64),
        make_readonly_array(words, np.int32),
        make_readonly_array(targets, np.int32),
        make_readonly_array(weights, np.float64),
    )
