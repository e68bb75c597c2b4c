"""Adding alternatives to a lattice's best path."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semlat.arrays import Ints
from semlat.lattice.core import EPSILON, HOTWORD, NO_ORIGIN, Lattice

BIAS = "bias"
"""The score column of the bonuses that hotwords earned during a beam search."""


class Bypass(NamedTuple):
    """Words that can be taken instead of consecutive `arcs`, for a gain of `score`."""

    arcs: Ints
    words: Sequence[str]
    score: float


def add_bypasses(lattice: Lattice, bypasses: Sequence[Bypass]) -> Lattice:
    """Return `lattice` with a `HOTWORD` column, and a chain of new arcs for each bypass.

    A chain copies every other score of the arcs that it bypasses, so it wins by exactly its
    `score` times the column's weight, and loses the tie at weight 0. Its words share the
    bypassed time equally. Bypasses must start at different states.
    """
    if not bypasses:
        return lattice.with_scores({HOTWORD: np.zeros(lattice.num_arcs)}, {HOTWORD: 1.0})
    labels_by_word = {word: label for label, word in enumerate(lattice.vocabulary)}
    state_keys = [np.arange(lattice.num_states, dtype=float)]  # sorting them is topological
    state_times = [] if lattice.times is None else [lattice.times]
    sources, targets, labels = [lattice.source], [lattice.target], [lattice.label]
    copied_arcs = [np.arange(lattice.num_arcs)]
    hotword_scores = [np.zeros(lattice.num_arcs)]
    state_count = lattice.num_states
    for bypass in bypasses:
        length = max(len(bypass.arcs), len(bypass.words))
        first_state, last_state = lattice.source[bypass.arcs[0]], lattice.target[bypass.arcs[-1]]
        steps = np.arange(1, length)
        inner_states = state_count + steps - 1
        state_count += length - 1
        state_keys.append(first_state + steps / length)
        sources.append(np.append(first_state, inner_states))
        targets.append(np.append(inner_states, last_state))
        word_labels = [labels_by_word.setdefault(x, len(labels_by_word)) for x in bypass.words]
        labels.append(np.array(word_labels + [EPSILON] * (length - len(word_labels))))
        copied_arcs.append(np.append(bypass.arcs, np.full(length - len(bypass.arcs), -1)))
        hotword_scores.append(np.append(bypass.score, np.zeros(length - 1)))
        if lattice.times is not None:
            bounds = lattice.times[[first_state, last_state]]
            state_times.append(np.interp(steps, [0, len(bypass.words)], bounds))

    state_order = np.argsort(np.concatenate(state_keys), kind="stable")
    state_ids = np.argsort(state_order)
    source = state_ids[np.concatenate(sources)]
    order = np.argsort(source, kind="stable")
    arcs = np.concatenate(copied_arcs)[order]
    scores = {name: np.append(column, 0.0)[arcs] for name, column in lattice.scores.items()}
    scores[HOTWORD] = np.concatenate(hotword_scores)[order]
    alignment = lattice.alignment and lattice.alignment.take(arcs)
    origin = lattice.origin
    return replace(
        lattice,
        vocabulary=tuple(labels_by_word),
        source=source[order],
        target=state_ids[np.concatenate(targets)][order],
        label=np.concatenate(labels)[order],
        scores=scores,
        weights={HOTWORD: 1.0, **lattice.weights},
        times=np.concatenate(state_times)[state_order] if state_times else None,
        alignment=alignment and replace(alignment, length=alignment.length * (arcs >= 0)),
        origin=origin if origin is None else np.where(order < len(origin), origin[arcs], NO_ORIGIN),
    )
