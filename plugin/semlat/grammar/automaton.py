"""Expansion of a grammar into a finite-state acceptor, if it has one within a size limit."""

import heapq
import math
from collections import defaultdict
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semlat.arrays import (
    Floats,
    Ints,
    compute_row_splits,
    make_readonly_array,
    pickle_read_only_flags,
)
from semlat.grammar.feature_expansion import FeatureFreeGrammar, expand_features
from semlat.grammar.network import END, CompiledGrammar

MAX_EXPANDED_ARCS = 2_000_000

_START = -1
_Arc = tuple[int, int, float]
"""A word, a target and a weight."""


@pickle_read_only_flags
class Automaton(NamedTuple):
    """No epsilons. State 0 starts, arcs are sorted by word, and those on END finish."""

    first_arc: Ints
    word: Ints
    target: Ints
    weight: Floats

    @property
    def source(self) -> Ints:
        return np.repeat(np.arange(len(self.first_arc) - 1), np.diff(self.first_arc))


def expand_grammar(grammar: FeatureFreeGrammar, limit: int = MAX_EXPANDED_ARCS) -> Automaton | None:
    """Build an acceptor in which each sentence's best path has the weight of its best derivation.

    Returns None if the grammar is empty or self-embedding, or needs more than `limit` arcs.
    """
    expander = _Expander(grammar)
    return _compact_automaton(expander) if grammar.rules and expander.expand_all(limit) else None


def build_automaton(network: CompiledGrammar, limit: int) -> Automaton | None:
    """Expand the features of `network`, then apply `expand_grammar`."""
    grammar = expand_features(network, limit) if len(network.tables.on) <= limit else None
    return expand_grammar(grammar, limit) if grammar else None


def compile_automaton(automaton: Automaton, original: CompiledGrammar) -> CompiledGrammar:
    """Compile `automaton` as one symbol with cyclic states, using the words of `original`.

    Transition i corresponds to arc i, which holds its weight.
    """
    first_arc, word, target, _ = automaton
    old = original.tables
    root = 1  # state 0 is for symbols that have no rules
    states = np.zeros(root + len(first_arc) - 1, old.states.dtype)
    states["first_call"][root:] = states["first_scan"][root:] = first_arc[:-1]
    states["end_scan"][root:] = first_arc[1:]
    states["end_complete"][root + target[word == END]] = 1
    tables = old._replace(
        symbols=make_readonly_array(
            np.array([(root, False, False)], old.symbols.dtype), old.symbols.dtype
        ),
        states=make_readonly_array(states, states.dtype),
        on=word,
        to=make_readonly_array(root + target, np.int32),
        rules=make_readonly_array(np.zeros(1, old.rules.dtype), old.rules.dtype),
    )
    return replace(original, tables=tables)


class _Expander:
    """Expands symbols between states. Memoized states share copies and close recursion.

    A forward state is the one that a symbol leads to from a given state, which closes left
    recursion and shares prefixes. A backward state is the one from which a symbol leads to a given
    state, which closes right recursion.
    """

    def __init__(self, grammar: FeatureFreeGrammar) -> None:
        self._rules = grammar.rules
        self._is_lexical = {
            lhs: all(min(rule.rhs, default=0) >= 0 for rule in rules)
            for lhs, rules in self._rules.items()
        }
        self.scans: dict[int, list[tuple[int, int]]] = defaultdict(list)
        self.epsilons: dict[int, list[tuple[int, float]]] = defaultdict(list)
        self._memo: dict[tuple[int, int, bool], int] = {}
        self._tasks: list[tuple[int, int, int, bool, int]] = []
        self._size = 0
        self._final = self._get_state(0, ~grammar.start, is_forward=True, depth=0)

    def expand_all(self, limit: int) -> bool:
        while self._tasks:
            symbol, begin, end, is_forward, depth = self._tasks.pop()
            if depth > 2 * len(self._rules) or self._size + len(self._memo) > limit:
                return False
            for rhs, weight in self._rules[symbol]:
                source, target = begin, end
                if (
                    rhs
                    and rhs[-1] < 0
                    and not self._is_lexical[~rhs[-1]]
                    and (len(rhs) > 1 or not is_forward)
                ):
                    target = self._get_state(end, rhs[-1], False, depth)
                    rhs = rhs[:-1]
                for part in rhs:
                    source = self._get_state(source, part, True, depth)
                self.epsilons[source].append((target, weight))
                self._size += 1
        return True

    def _get_state(self, anchor_state: int, part: int, is_forward: bool, depth: int) -> int:
        key = anchor_state, part, is_forward
        if key not in self._memo:
            state = self._memo[key] = len(self._memo) + 1
            if part >= 0:
                self.scans[anchor_state].append((part, state))
            else:
                begin, end = (anchor_state, state) if is_forward else (state, anchor_state)
                self._tasks.append((~part, begin, end, is_forward, depth + 1))
        return self._memo[key]

    def compute_closure(self, state: int) -> list[tuple[int, float]]:
        """List the final or scanning states in the epsilon closure, each with its best weight."""
        if state not in self.epsilons:
            return [(state, 0.0)]
        best: dict[int, float] = {}
        frontier = [(0.0, state)]
        while frontier:
            cost, state = heapq.heappop(frontier)
            if state not in best:
                best[state] = -cost
                for target, weight in self.epsilons.get(state, ()):
                    heapq.heappush(frontier, (cost - weight, target))
        return [pair for pair in best.items() if pair[0] in self.scans or pair[0] == self._final]


def _compact_automaton(expander: _Expander) -> Automaton:
    """Remove epsilons, and merge states with identical arcs in depth-first postorder."""

    def list_arcs(state: int) -> list[_Arc]:
        scans = expander.scans.get(state, ())
        return [
            (word, target, weight)
            for word, middle in scans
            for target, weight in expander.compute_closure(middle)
        ]

    start = [
        (word, target, initial_weight + weight)
        for state, initial_weight in expander.compute_closure(0)
        for word, target, weight in list_arcs(state)
    ]
    arcs: dict[int, list[_Arc]] = {_START: start}
    merged: dict[int, int] = {}
    state_by_signature: dict[tuple[_Arc, ...], int] = {}
    stack = [(_START, iter(start))]
    while stack:
        state, unvisited = stack[-1]
        target = next((arc[1] for arc in unvisited if arc[1] not in arcs), None)
        if target is not None:
            arcs[target] = list_arcs(target)
            stack.append((target, iter(arcs[target])))
            continue
        stack.pop()
        best: dict[tuple[int, int], float] = {}
        for word, target, weight in arcs[state]:
            key = word, merged.get(target, target)
            best[key] = max(weight, best.get(key, -math.inf))
        signature = tuple(sorted((*key, weight) for key, weight in best.items()))
        merged[state] = state_by_signature.setdefault(signature, state)

    signatures = list(state_by_signature)[::-1]
    signatures.sort(key=lambda signature: state_by_signature[signature] != merged[_START])
    state_ids = {state_by_signature[signature]: index for index, signature in enumerate(signatures)}
    rows = [
        (word, state_ids[merged[target]], weight)
        for signature in signatures
        for word, target, weight in signature
    ]
    words, targets, weights = zip(*rows, strict=True)
    first_arc = compute_row_splits([len(signature) for signature in signatures])
    return Automaton(
        make_readonly_array(first_arc, np.int64),
        make_readonly_array(words, np.int32),
        make_readonly_array(targets, np.int32),
        make_readonly_array(weights, np.float64),
    )
