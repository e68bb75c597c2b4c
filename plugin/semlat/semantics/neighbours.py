"""The words around each arc, taken from the likeliest path through it.

A word's competitors are on other paths, so they never count as its context. This needs no times and
no expansion, and for an N-best list it is exact.
"""

import numpy as np

from semlat.arrays import Bools, Floats, Ints
from semlat.jit import kernel

NO_ARC = -1


def find_nearest_words(
    source: Ints, target: Ints, is_word: Bools, posterior: Floats
) -> tuple[Ints, Ints]:
    """Return for each arc the nearest preceding and following arc with `is_word`, or NO_ARC.

    Arcs are in a Lattice's order. Both arrays have one more entry, so that NO_ARC links
    to itself.
    """
    num_states = int(target[-1]) + 1
    before = _link_nearest_words(source, target, is_word, posterior, num_states, 1)
    after = _link_nearest_words(target, source, is_word, posterior, num_states, -1)
    return before, after


@kernel
def _link_nearest_words(
    source: Ints, target: Ints, is_word: Bools, posterior: Floats, num_states: int, direction: int
) -> Ints:
    state_word_arc = np.full(num_states, NO_ARC, np.int64)
    max_posterior = np.full(num_states, -1.0)
    nearest = np.full(len(source) + 1, NO_ARC, np.int64)
    for index in range(len(source)):
        arc = index if direction > 0 else len(source) - 1 - index
        nearest[arc] = state_word_arc[source[arc]]
        if posterior[arc] > max_posterior[target[arc]]:
            max_posterior[target[arc]] = posterior[arc]
            state_word_arc[target[arc]] = arc if is_word[arc] else nearest[arc]
    return nearest


@kernel
def follow_links(nearest: Ints, arcs: Ints, step_count: int) -> Ints:
    """Return an array whose row k has the arc k + 1 links away from each of `arcs`."""
    linked_arcs = np.empty((step_count, len(arcs)), np.int64)
    for index in range(len(arcs)):
        arc = arcs[index]
        for step in range(step_count):
            arc = linked_arcs[step, index] = nearest[arc]
    return linked_arcs


@kernel
def find_repeats(nearest: Ints, key: Ints, arcs: Ints, skip_count: int, step_count: int) -> Ints:
    """Return rows of (index into `arcs`, arc with the same key over `skip_count` links away)."""
    pairs = [0][:0]
    for index in range(len(arcs)):
        arc = nearest[arcs[index]]
        for step in range(step_count):
            if arc == NO_ARC:
                break
            if step >= skip_count and key[arc] == key[arcs[index]]:
                pairs.append(index)
                pairs.append(arc)
            arc = nearest[arc]
    return np.array(pairs, np.int64).reshape(-1, 2)
