"""Adding paths to a lattice."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from semlat.arrays import Ints
from semlat.lattice.build import END, Graph, build_with_arc_map
from semlat.lattice.core import EPSILON, Lattice


def duplicate_segments(lattice: Lattice, segments: Sequence[Ints]) -> tuple[Lattice, Ints]:
    """Add a parallel copy of each segment, a non-empty run of consecutive arcs.

    A copy shares only its first and last state with the rest of the lattice.

    Returns:
        The new lattice, and the index in it of each copy's last arc.
    """
    sources, targets = [lattice.source], [lattice.target]
    state_count = lattice.num_states
    for segment in segments:
        inner_states = state_count + np.arange(len(segment) - 1)
        state_count += len(inner_states)
        sources.append(np.append(lattice.source[segment[0]], inner_states))
        targets.append(np.append(inner_states, lattice.target[segment[-1]]))
    original_arcs = np.concatenate([np.arange(lattice.num_arcs), *segments])
    target = np.concatenate(targets)
    target[target == lattice.num_states - 1] = END
    label = lattice.label[original_arcs]
    graph = Graph(0, np.concatenate(sources), target, label, lattice.vocabulary, {})
    shape, arc_map = build_with_arc_map(lattice.id, graph, {})
    original_states = np.zeros(shape.num_states, int)
    original_states[shape.target] = lattice.target[original_arcs[arc_map]]
    last_arcs = lattice.num_arcs - 1 + np.cumsum([len(segment) for segment in segments], dtype=int)
    copy = lattice.derive(original_arcs[arc_map], shape.source, shape.target, original_states)
    return copy, np.argsort(arc_map)[last_arcs]


def add_epsilon_copies(lattice: Lattice, segments: Sequence[Ints]) -> Lattice:
    """Apply `duplicate_segments`, and remove the words from the copies. They keep their scores."""
    lattice, last_arcs = duplicate_segments(lattice, segments)
    incoming_arcs = np.zeros(lattice.num_states, int)
    incoming_arcs[lattice.target] = np.arange(lattice.num_arcs)
    label = lattice.label.copy()
    for segment, arc in zip(segments, last_arcs.tolist(), strict=True):
        for _ in segment:
            label[arc] = EPSILON
            arc = incoming_arcs[lattice.source[arc]]
    return replace(lattice, label=label)
