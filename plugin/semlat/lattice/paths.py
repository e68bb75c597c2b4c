"""Best path, posteriors and pruning, under a lattice's own weights. All are linear in its arcs."""

import math

import numpy as np

from semlat.arrays import Bools, Floats, Ints, compute_row_splits, make_readonly_array
from semlat.errors import check_type
from semlat.jit import kernel
from semlat.lattice.core import Lattice


def best_path(lattice: Lattice) -> Ints:
    """Return the arc indices of the highest-scoring path. A tie goes to the earlier arc."""
    check_type(lattice, Lattice, "lattice")
    totals = lattice.totals
    return trace_best_path(lattice, totals, compute_backward_scores(lattice, totals))


def trace_best_path(lattice: Lattice, totals: Floats, backward_scores: Floats) -> Ints:
    """Return the best path under `totals`, given their `compute_backward_scores`."""
    return _trace_best_path(lattice.first_arc, lattice.target, totals, backward_scores)


def compute_backward_scores(lattice: Lattice, totals: Floats) -> Floats:
    """Return each state's highest sum of `totals` over paths from it to the final state."""
    return _compute_backward_scores(lattice.source, lattice.target, totals, lattice.num_states)


def posteriors(lattice: Lattice) -> Floats:
    """Return the posterior probability of each arc, as an array of shape (num_arcs,)."""
    check_type(lattice, Lattice, "lattice")
    return _compute_posteriors(lattice.first_arc, lattice.target, lattice.totals)


def prune(lattice: Lattice, beam: float) -> Lattice:
    """Return a lattice of the arcs that lie on a path within `beam` of the best path's total.

    Raises:
        ValueError: If `beam` is negative or NaN.
    """
    check_type(lattice, Lattice, "lattice")
    if not beam >= 0:
        raise ValueError(f"the beam must be zero or more, not {beam}")
    graph = (lattice.source, lattice.target, lattice.totals, lattice.num_states)
    return lattice.derive(*select_arcs_within_beam(*graph, beam))


def select_arcs_within_beam(
    source: Ints, target: Ints, totals: Floats, num_states: int, beam: float
) -> tuple[Ints, Ints, Ints, Ints]:
    """Prune a sorted graph, which may have dead ends, into the arguments of `Lattice.derive`."""
    source = make_readonly_array(source, np.int32)
    target = make_readonly_array(target, np.int32)
    backward_scores = _compute_backward_scores(source, target, totals, num_states)
    arcs = np.flatnonzero(_compute_beam_mask(source, target, totals, backward_scores, float(beam)))
    is_retained = np.zeros(num_states, bool)
    is_retained[0] = is_retained[target[arcs]] = True
    new_state = np.cumsum(is_retained) - 1
    return arcs, new_state[source[arcs]], new_state[target[arcs]], np.flatnonzero(is_retained)


def compute_expected_prefix_sums(lattice: Lattice, values: Floats, posterior: Floats) -> Floats:
    """Return each state's expected sum of the arcs' `values` over the paths that reach it."""
    return _compute_expected_sums(
        lattice.source, lattice.target, values.astype(np.float64), posterior
    )


def extract_path(lattice: Lattice, path: Ints) -> Lattice:
    """Return the lattice whose only path is `path`."""
    positions = np.arange(len(path) + 1)
    states = np.append(lattice.source[path], lattice.num_states - 1)
    return lattice.derive(path, positions[:-1], positions[1:], states)


def build_path_union(lattice: Lattice, paths: list[Ints]) -> tuple[Lattice, Ints]:
    """Return a lattice of `paths` in which they share no arc, and the last arc of each path."""
    arcs = np.concatenate(paths)
    row_splits = compute_row_splits([len(path) for path in paths])
    last_arcs = row_splits[1:] - 1
    is_inner = np.ones(len(arcs), bool)
    is_inner[row_splits[:-1]] = False
    source = np.cumsum(is_inner) * is_inner
    target = np.roll(source, -1)
    target[last_arcs] = np.count_nonzero(is_inner) + 1
    states = np.r_[0, lattice.source[arcs[is_inner]], lattice.num_states - 1]
    order = np.argsort(source, kind="stable")
    union = lattice.derive(arcs[order], source[order], target[order], states)
    return union, np.argsort(order)[last_arcs]


@kernel
def _compute_backward_scores(source: Ints, target: Ints, totals: Floats, num_states: int) -> Floats:
    best = np.full(num_states, -np.inf)
    best[-1] = 0.0
    for arc in range(len(source) - 1, -1, -1):
        best[source[arc]] = max(best[source[arc]], totals[arc] + best[target[arc]])
    return best


@kernel
def _trace_best_path(
    first_arc: Ints, target: Ints, totals: Floats, backward_scores: Floats
) -> Ints:
    path = np.empty(len(backward_scores), np.int64)
    length = state = 0
    while state < len(backward_scores) - 1:
        arc = first_arc[state]
        while totals[arc] + backward_scores[target[arc]] < backward_scores[state]:
            arc += 1
        path[length] = arc
        length += 1
        state = target[arc]
    return path[:length].copy()


@kernel
def _compute_beam_mask(
    source: Ints, target: Ints, totals: Floats, backward_scores: Floats, beam: float
) -> Bools:
    # An arc's loss is relative to the best arc of its source, for which it is exactly zero.
    # So rounding can never keep a state and drop every arc that leaves it.
    prefix_loss = np.full(len(backward_scores), np.inf)
    prefix_loss[0] = 0.0
    is_retained = np.zeros(len(source), np.bool_)
    for arc in range(len(source)):
        if backward_scores[target[arc]] == -np.inf:
            continue
        loss = (
            backward_scores[source[arc]]
            - (totals[arc] + backward_scores[target[arc]])
            + prefix_loss[source[arc]]
        )
        is_retained[arc] = loss <= beam
        prefix_loss[target[arc]] = min(prefix_loss[target[arc]], loss)
    return is_retained


@kernel
def _compute_posteriors(first_arc: Ints, target: Ints, totals: Floats) -> Floats:
    # The backward pass turns scores into the probability of each arc given its source, so
    # the forward pass needs no logarithms.
    num_states = len(first_arc) - 1
    backward_scores = np.zeros(num_states)
    probability = np.empty(len(target))
    for state in range(num_states - 2, -1, -1):
        max_score = -np.inf
        mass = 0.0
        for arc in range(first_arc[state], first_arc[state + 1]):
            max_score = max(max_score, totals[arc] + backward_scores[target[arc]])
        if max_score == -np.inf:  # every path from this state has probability 0
            probability[first_arc[state] : first_arc[state + 1]] = 0.0
            backward_scores[state] = max_score
            continue
        for arc in range(first_arc[state], first_arc[state + 1]):
            probability[arc] = math.exp(totals[arc] + backward_scores[target[arc]] - max_score)
            mass += probability[arc]
        for arc in range(first_arc[state], first_arc[state + 1]):
            probability[arc] /= mass
        backward_scores[state] = max_score + math.log(mass)
    state_posterior = np.zeros(num_states)
    state_posterior[0] = 1.0
    for state in range(num_states - 1):
        for arc in range(first_arc[state], first_arc[state + 1]):
            probability[arc] *= state_posterior[state]
            state_posterior[target[arc]] += probability[arc]
    return probability


@kernel
def _compute_expected_sums(source: Ints, target: Ints, values: Floats, posterior: Floats) -> Floats:
    expected = np.zeros(target[-1] + 1)
    mass = np.zeros(target[-1] + 1)
    for arc in range(len(source)):
        weight = posterior[arc] + 1e-300  # a state that underflows still gets an unweighted mean
        mass[target[arc]] += weight
        prefix_sum = expected[source[arc]] + values[arc]
        expected[target[arc]] += (prefix_sum - expected[target[arc]]) * (weight / mass[target[arc]])
    return expected
