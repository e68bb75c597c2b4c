"""A packed parse forest: derivation counts, inside scores, expected rule counts and N-best."""

import heapq
import inspect
import itertools
import math
from collections.abc import Iterator
from typing import Any, Protocol

import numpy as np

from semlat.arrays import Array, Floats, Ints, compute_row_splits
from semlat.jit import kernel
from semlat.search.earley.chart import Derivation
from semlat.search.earley.kernels import CONSTITUENT, NONE
from semlat.search.forest.nbest import find_best_yields

_MAX_EXACT_FLOAT = 2**53
_MAX_ITERATIONS = 2_000
_CONVERGENCE_TOLERANCE = 1e-13
_UNVISITED, _ON_STACK, _VISITED = range(3)


class Hypergraph(Protocol):
    """The result of a search: its entries, and every backpointer of each as an EDGE record."""

    @property
    def entries(self) -> Array: ...

    @property
    def edges(self) -> Array: ...


class Forest:
    """All derivations of the entry `root`. It copies what it needs from `hypergraph`."""

    def __init__(self, hypergraph: Hypergraph, root: int) -> None:
        entries = hypergraph.entries
        self._root = root
        self._entry_count = len(entries)
        self._edges, self._is_cyclic = _sort_edges(hypergraph.edges, len(entries), root)
        self._viterbi_scores = entries["inside_score"].copy()
        self._is_constituent = entries["state"] == CONSTITUENT

    def count_derivations(self) -> int | float:
        """Return the exact number of derivations, which is infinite if the forest has a cycle."""
        if self._is_cyclic:
            return math.inf
        counts = _fill_counts(self._edges, np.zeros(self._entry_count + 1))
        if counts[self._root] >= _MAX_EXACT_FLOAT:  # Repeat uncompiled, with Python integers.
            counts = inspect.unwrap(_fill_counts)(self._edges, np.zeros(len(counts), object))
        return int(counts[self._root])

    def compute_inside_score(self) -> float:
        """Return the log of the total probability of all derivations."""
        edge_ratios = np.exp(self._compute_relative_scores(self._edges))
        inside = _compute_inside(self._edges, edge_ratios, self._entry_count, self._is_cyclic)
        return float(self._viterbi_scores[self._root] + np.log(inside[self._root]))

    def compute_rule_counts(self, rule_count: int) -> Floats:
        """Return the expected number of uses of each compiled rule, with shape (rule_count,)."""
        edges = self._edges
        edge_ratios = np.exp(self._compute_relative_scores(edges))
        inside = _compute_inside(edges, edge_ratios, self._entry_count, self._is_cyclic)
        edge_counts = _compute_edge_counts(edges, edge_ratios, inside, self._root, self._is_cyclic)
        is_completion = self._is_constituent[edges["head"]]
        rules = edges["label"][is_completion]
        return np.bincount(rules, edge_counts[is_completion], rule_count).astype(float)

    def iterate_derivations(self) -> Iterator[Derivation]:
        """Yield all derivations, best first, by top-down A* with the exact Viterbi heuristic."""
        edges = self._edges[np.argsort(self._edges["head"], kind="stable")]
        first_edge = compute_row_splits(np.bincount(edges["head"], minlength=self._entry_count))
        edge_losses = np.maximum(-self._compute_relative_scores(edges), 0.0).round(12)
        tie_breakers = itertools.count(0, -1)
        # (loss, tie breaker, unexpanded entries, steps); both lists are linked (head, tail) pairs.
        frontier: list[tuple[float, int, Any, Any]] = [(0.0, 0, (self._root, None), None)]
        while frontier:
            loss, _, open_entries, steps = heapq.heappop(frontier)
            if open_entries is None:
                rows = []
                while steps:
                    row, steps = steps
                    rows.append(row)
                yield Derivation(float(self._viterbi_scores[self._root] - loss), np.array(rows))
                continue
            head, other_entries = open_entries
            for index in range(first_edge[head + 1] - 1, first_edge[head] - 1, -1):
                _, _, left, child, arc, label = edges[index].item()
                next_entries = other_entries
                for tail in (left, child):
                    if tail != NONE:
                        next_entries = tail, next_entries
                has_step = arc != NONE or self._is_constituent[head]
                next_steps = ((label, arc), steps) if has_step else steps
                next_loss = loss + edge_losses[index]
                heapq.heappush(frontier, (next_loss, next(tie_breakers), next_entries, next_steps))

    def find_best_sentences(self, word_by_arc: Ints, n: int) -> list[tuple[float, Ints]]:
        """Return the score and the arcs of up to `n` distinct word sequences, best first.

        `word_by_arc` has shape (arcs,), and is 0 for an arc with no word.
        """
        with np.errstate(over="ignore"):  # The hashes are modulo 2**64.
            return find_best_yields(self._edges, self._root, self._is_cyclic, word_by_arc, n)

    def _compute_relative_scores(self, edges: Array) -> Floats:
        """Subtract the head's Viterbi score from each edge's, so that sums cannot underflow."""
        scores = np.append(self._viterbi_scores, 0.0)  # The last element serves the index NONE.
        edge_scores = edges["weight"] + scores[edges["left"]] + scores[edges["child"]]
        return np.asarray(edge_scores - scores[edges["head"]])


@kernel
def _sort_edges(edges: Array, entry_count: int, root: int) -> tuple[Array, bool]:
    """Return the edges reachable from `root` in bottom-up order, and whether they have a cycle."""
    first_edge = np.full(entry_count, NONE)
    next_edge = np.empty(len(edges), np.int64)
    for index in range(len(edges)):
        next_edge[index] = first_edge[edges[index]["head"]]
        first_edge[edges[index]["head"]] = index
    status = np.full(entry_count, _UNVISITED)
    status[root] = _ON_STACK
    stack = np.empty(entry_count, np.int64)
    stack[0] = root
    depth = 1
    sorted_edges = np.empty_like(edges)
    count = 0
    is_cyclic = False
    while depth > 0:
        head = stack[depth - 1]
        if first_edge[head] == NONE:
            status[head] = _VISITED
            depth -= 1
            continue
        edge = edges[first_edge[head]]
        is_ready = True
        for tail in (edge["left"], edge["child"]):
            if tail != NONE and is_ready:
                is_cyclic = is_cyclic or status[tail] == _ON_STACK
                if status[tail] == _UNVISITED:
                    status[tail] = _ON_STACK
                    stack[depth] = tail
                    depth += 1
                    is_ready = False
        if is_ready:
            sorted_edges[count] = edge
            count += 1
            first_edge[head] = next_edge[first_edge[head]]
    return sorted_edges[:count].copy(), is_cyclic


@kernel
def _fill_counts(edges: Array, counts: Array) -> Array:
    counts[NONE] = 1
    for edge in edges:
        counts[edge["head"]] += counts[edge["left"]] * counts[edge["child"]]
    return counts


@kernel
def _compute_inside(edges: Array, edge_ratios: Floats, entry_count: int, is_cyclic: bool) -> Floats:
    """Return each entry's inside-to-Viterbi ratio, iterating to convergence if `is_cyclic`."""
    inside = np.zeros(entry_count + 1)
    inside[NONE] = 1.0
    contributions = np.zeros(len(edges))
    for _ in range(_MAX_ITERATIONS if is_cyclic else 1):
        has_converged = True
        for index in range(len(edges)):
            edge = edges[index]
            contribution = edge_ratios[index] * inside[edge["left"]] * inside[edge["child"]]
            delta = contribution - contributions[index]
            inside[edge["head"]] += delta
            contributions[index] += delta
            has_converged = has_converged and delta <= _CONVERGENCE_TOLERANCE * inside[edge["head"]]
        if has_converged:
            break
    return inside


@kernel
def _compute_edge_counts(
    edges: Array, edge_ratios: Floats, inside: Floats, root: int, is_cyclic: bool
) -> Floats:
    """Return the expected number of uses of each edge."""
    entry_counts = np.zeros(len(inside))
    entry_counts[root] = 1.0
    edge_counts = np.zeros(len(edges))
    for _ in range(_MAX_ITERATIONS if is_cyclic else 1):
        has_converged = True
        for index in range(len(edges) - 1, -1, -1):
            edge = edges[index]
            contribution = edge_ratios[index] * inside[edge["left"]] * inside[edge["child"]]
            posterior = contribution / inside[edge["head"]]
            delta = entry_counts[edge["head"]] * posterior - edge_counts[index]
            edge_counts[index] += delta
            entry_counts[edge["left"]] += delta
            entry_counts[edge["child"]] += delta
            has_converged = has_converged and delta <= _CONVERGENCE_TOLERANCE
        if has_converged:
            break
    return edge_counts
