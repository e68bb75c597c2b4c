"""Error-correcting grammatical inference (Rulot and Vidal).

Each string is aligned with the closest path of the automaton so far, and only the substrings that
differ are added. The automaton stays acyclic, and accepts every string that it was given.
It takes time in proportion to the strings' total length times the number of arcs.
"""

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import Generic, NamedTuple, TypeVar

import numpy as np

from semlat.arrays import Ints, compute_row_splits
from semlat.jit import kernel

START = 0
FINAL = 1

_MISSING, _WRONG, _EXTRA = range(3)
_NONE = -1
_EDIT_COST = 1 << 12
"""An edit outweighs any number of matches, which only break ties."""

Token = TypeVar("Token", bound=Hashable)


class Edits(NamedTuple):
    """The token and edit counts of the second half of the strings, which estimate error rates."""

    tokens: int = 0
    missing: int = 0
    wrong: int = 0
    extra: int = 0


class Automaton(Generic[Token]):
    """Every state but START and FINAL has a token, which is read on entering it."""

    def __init__(self, strings: Sequence[Sequence[Token]]) -> None:
        ids: dict[Token, int] = {}
        token_ids = [ids.setdefault(token, len(ids)) for string in strings for token in string]
        row_splits = compute_row_splits([len(string) for string in strings]).astype(np.int64)
        labels, paths, edits = _infer_automaton(np.array(token_ids, np.int64), row_splits)
        tokens = list(ids)
        midpoint = len(strings) // 2
        self.token = {
            state: tokens[label_id]
            for state, label_id in enumerate(labels.tolist())
            if state > FINAL
        }
        self.edits = Edits(
            int(row_splits[-1] - row_splits[midpoint]), *edits[midpoint:].sum(axis=0).tolist()
        )
        self.arcs: dict[int, Counter[int]] = {state: Counter() for state in (START, *self.token)}
        """The number of strings that use each arc, by source and target."""
        for path in np.split(paths, row_splits[1:-1]):
            states = [START, *path.tolist(), FINAL]
            for source, target in itertools.pairwise(states):
                self.arcs[source][target] += 1


class _Graph(NamedTuple):
    label: Ints
    next_state: Ints
    """The states as a linked list, in topological order."""
    first_arc_in: Ints
    next_arc_in: Ints
    source: Ints


@kernel
def _infer_automaton(tokens: Ints, row_splits: Ints) -> tuple[Ints, Ints, Ints]:
    """Return each state's label, each token's state, and each string's three edit counts."""
    max_states = len(tokens) + 2
    max_arcs = len(tokens) + len(row_splits)
    graph = _Graph(
        np.full(max_states, _NONE),
        np.full(max_states, _NONE),
        np.full(max_states, _NONE),
        np.full(max_arcs, _NONE),
        np.full(max_arcs, _NONE),
    )
    paths = np.full(len(tokens), _NONE)
    edits = np.zeros((len(row_splits) - 1, 3), np.int64)
    state_count = FINAL + 1
    arc_count = 0
    for string_index in range(len(row_splits) - 1):
        begin, end = row_splits[string_index], row_splits[string_index + 1]
        string = tokens[begin:end]
        path = paths[begin:end]
        if string_index > 0:
            costs = _compute_costs(graph, state_count, string)
            _trace_alignment(graph, string, costs, path, edits[string_index])
        previous = START
        for index in range(len(string) + 1):
            if index < len(string) and path[index] == _NONE:
                path[index] = state_count
                graph.label[state_count] = string[index]
                graph.next_state[state_count] = graph.next_state[previous]
                graph.next_state[previous] = state_count
                state_count += 1
            state = path[index] if index < len(string) else FINAL
            arc = graph.first_arc_in[state]
            while arc != _NONE and graph.source[arc] != previous:
                arc = graph.next_arc_in[arc]
            if arc == _NONE:
                graph.source[arc_count] = previous
                graph.next_arc_in[arc_count] = graph.first_arc_in[state]
                graph.first_arc_in[state] = arc_count
                arc_count += 1
            previous = state
    return graph.label[:state_count], paths, edits


@kernel
def _compute_costs(graph: _Graph, state_count: int, string: Ints) -> Ints:
    """Return the minimum edit cost for each state and each prefix length of `string`."""
    label, next_state, first_arc_in, next_arc_in, source = graph
    costs = np.empty((state_count, len(string) + 1), np.int64)
    source_costs = np.empty(len(string) + 1, np.int64)
    for length in range(len(source_costs)):
        costs[START, length] = length * _EDIT_COST
    state = next_state[START]
    while state != _NONE:
        arc = first_arc_in[state]
        for length in range(len(source_costs)):
            source_costs[length] = costs[source[arc], length]
        while next_arc_in[arc] != _NONE:
            arc = next_arc_in[arc]
            for length in range(len(source_costs)):
                source_costs[length] = min(source_costs[length], costs[source[arc], length])
        costs[state, 0] = source_costs[0] + _EDIT_COST
        for length in range(1, len(source_costs)):
            diagonal_cost = source_costs[length - 1] + (
                -1 if label[state] == string[length - 1] else _EDIT_COST
            )
            costs[state, length] = min(
                diagonal_cost, min(source_costs[length], costs[state, length - 1]) + _EDIT_COST
            )
        state = next_state[state]
    return costs


@kernel
def _find_best_source(graph: _Graph, costs: Ints, state: int, length: int) -> int:
    """Return the cheapest predecessor. The oldest wins a tie, so that strings share paths."""
    arc = graph.first_arc_in[state]
    best = graph.source[arc]
    while arc != _NONE:
        if costs[graph.source[arc], length] <= costs[best, length]:
            best = graph.source[arc]
        arc = graph.next_arc_in[arc]
    return int(best)


@kernel
def _trace_alignment(graph: _Graph, string: Ints, costs: Ints, path: Ints, edits: Ints) -> None:
    """Put in `path` the state of each token that matched, and count the `edits`."""
    length = len(string)
    state = _find_best_source(graph, costs, FINAL, length)
    while state != START:
        cost = costs[state, length]
        if length > 0:
            source = _find_best_source(graph, costs, state, length - 1)
            matches = graph.label[state] == string[length - 1]
            if cost == costs[source, length - 1] + (-1 if matches else _EDIT_COST):
                path[length - 1] = state if matches else _NONE
                edits[_WRONG] += not matches
                state = source
                length = length - 1
                continue
        if length > 0 and cost == costs[state, length - 1] + _EDIT_COST:
            edits[_EXTRA] += 1
            length -= 1
        else:
            edits[_MISSING] += 1
            state = _find_best_source(graph, costs, state, length)
    edits[_EXTRA] += length
