"""Exact N-best lists of distinct word sequences."""

import heapq

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.errors import check_type
from semlat.jit import kernel
from semlat.lattice.core import EPSILON, Lattice
from semlat.lattice.paths import compute_backward_scores


def n_best(lattice: Lattice, n: int) -> list[Ints]:
    """Return the best path of each of the `n` best word sequences, best first.

    An A* search over pairs of a state and a word prefix, with the exact score to the end as
    its heuristic. Each pair is expanded once, so the alignments of one sequence, however
    many, are never listed. It expands at most about `n` times the lattice's states.

    Returns:
        Arrays of arc indices; fewer than `n` if the lattice has fewer word sequences.

    Raises:
        ValueError: If `n` is below 1.
    """
    check_type(lattice, Lattice, "lattice")
    if n < 1:
        raise ValueError(f"n must be at least 1, not {n}")
    totals = lattice.totals
    backward_scores = compute_backward_scores(lattice, totals)
    loss = backward_scores[lattice.source] - (totals + backward_scores[lattice.target])
    arcs, row_splits = _search_nbest(lattice.first_arc, lattice.target, lattice.label, loss, int(n))
    return [
        arcs[row_splits[rank] : row_splits[rank + 1]][::-1] for rank in range(len(row_splits) - 1)
    ]


@kernel
def _search_nbest(
    first_arc: Ints, target: Ints, label: Ints, loss: Floats, n: int
) -> tuple[Ints, Ints]:
    """Return the paths' arcs as a ragged array, with each path reversed."""
    final_state = len(first_arc) - 2
    prefix_ids = {-1: 0}
    expanded = {-1: 0}
    step_arc = [-1]
    previous_step = [-1]
    step_prefix = [0]
    # Ties go to the newest step, so paths of equal score are searched depth first.
    frontier = [(loss[arc], 0, arc) for arc in range(first_arc[0], first_arc[1])]
    heapq.heapify(frontier)
    path_arcs = [0][:0]
    row_splits = [0]
    while frontier and len(row_splits) <= n:
        path_loss, negated_step, arc = heapq.heappop(frontier)
        prefix = step_prefix[-negated_step]
        if label[arc] != EPSILON:
            extension = (prefix << 32) + int(label[arc])
            if extension not in prefix_ids:
                prefix_ids[extension] = len(prefix_ids)
            prefix = prefix_ids[extension]
        state = int(target[arc])
        if (prefix << 32) + state in expanded:
            continue
        step = len(step_arc)
        expanded[(prefix << 32) + state] = step
        step_arc.append(arc)
        previous_step.append(-negated_step)
        step_prefix.append(prefix)
        for next_arc in range(first_arc[state], first_arc[state + 1]):
            heapq.heappush(frontier, (path_loss + loss[next_arc], -step, next_arc))
        if state == final_state:
            while step > 0:
                path_arcs.append(step_arc[step])
                step = previous_step[step]
            row_splits.append(len(path_arcs))
    return np.array(path_arcs), np.array(row_splits)
