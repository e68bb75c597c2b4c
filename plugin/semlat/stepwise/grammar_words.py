"""The words that a grammar allows after a prefix, from its automaton or from the chart parser."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Hashable
from functools import partial
from typing import Any, Protocol

import numpy as np

from semlat.arrays import Floats
from semlat.errors import InputError
from semlat.grammar.automaton import Automaton, expand_grammar
from semlat.grammar.feature_expansion import FeatureFreeGrammar
from semlat.grammar.grammar import Grammar
from semlat.grammar.network import ANY, END, OTHER, CompiledGrammar, find_derivable
from semlat.search.earley.chart import ChartSearch
from semlat.search.observations import build_word_observations
from semlat.workspaces import WorkspacePool

WEIGHT_DECIMALS = 9
"""Weights in a state are rounded, so that rounding errors do not multiply equivalent states."""

_MAX_AUTOMATON_ARCS = 300_000
_NO_WORDS = build_word_observations([])


class WordAcceptor(Protocol):
    """A weighted acceptor of word labels, whose states are hashable values."""

    words: list[str]
    """By label."""
    start_state: Hashable

    def score_next_words(self, state: Any) -> Floats:
        """Return each label's score, or -inf. That of END completes the sentence's exact score."""

    def advance_state(self, state: Any, label: int) -> list[tuple[Hashable, float]]:
        """List the states after an allowed `label`, each with the weight of the transition."""


def build_word_acceptor(grammar: Grammar, oov_labels: Collection[int]) -> WordAcceptor:
    """Accept the sentences of `grammar` that have none of `oov_labels`.

    Every accepted prefix can be completed, unless the features take too many values to expand:
    the chart parser unifies a constituent's features only when the constituent ends.

    Raises:
        InputError: If no sentence remains.
    """
    words = grammar.network.words
    if grammar.feature_free is None:
        return _ChartAcceptor(grammar.network)
    feature_free = _remove_words(grammar.feature_free, oov_labels)
    if feature_free.start not in feature_free.rules:
        example = f", for lack of words such as {words[min(oov_labels)]}" if oov_labels else ""
        raise InputError(f"the tokens spell no sentence of the grammar{example}")
    if automaton := expand_grammar(feature_free, _MAX_AUTOMATON_ARCS):
        return _AutomatonAcceptor(automaton, words)
    return _ChartAcceptor(CompiledGrammar.compile(feature_free.build_definition(words)))


def _remove_words(grammar: FeatureFreeGrammar, labels: Collection[int]) -> FeatureFreeGrammar:
    if not labels:
        return grammar
    productive = find_derivable(
        (lhs, rule.rhs)
        for lhs, rules in grammar.rules.items()
        for rule in rules
        if not any(part in labels for part in rule.rhs)
    )

    def is_usable(part: int) -> bool:
        return ~part in productive if part < 0 else part not in labels

    rules = {
        lhs: [rule for rule in grammar.rules[lhs] if all(map(is_usable, rule.rhs))]
        for lhs in productive
    }
    return FeatureFreeGrammar(rules, grammar.start)


_Subset = tuple[tuple[int, float], ...]


class _AutomatonAcceptor:
    """Determinizes on demand: a state is a set of the automaton's states with residual weights."""

    def __init__(self, automaton: Automaton, words: list[str]) -> None:
        self.words = words
        self.start_state: Hashable = ((0, 0.0),)
        self._automaton = automaton
        self._first_arc, self._labels, self._targets, self._weights = (
            array.tolist() for array in automaton
        )

    def score_next_words(self, state: _Subset) -> Floats:
        scores = np.full(len(self.words), -np.inf)
        for source, residual in state:
            arcs = slice(self._first_arc[source], self._first_arc[source + 1])
            weights = self._automaton.weight[arcs] + residual
            np.maximum.at(scores, self._automaton.word[arcs], weights)
        return scores

    def advance_state(self, state: _Subset, label: int) -> list[tuple[Hashable, float]]:
        weights: dict[int, float] = {}
        for source, residual in state:
            bounds = self._first_arc[source : source + 2]
            first_arc = bisect_left(self._labels, label, *bounds)
            for arc in range(first_arc, bisect_right(self._labels, label, *bounds)):
                target = self._targets[arc]
                weights[target] = max(weights.get(target, -math.inf), residual + self._weights[arc])
        best = max(weights.values())
        subset = [(target, round(x - best, WEIGHT_DECIMALS)) for target, x in weights.items()]
        return [(tuple(sorted(subset)), best)]


class _ChartAcceptor:
    """A state is the prefix itself, which is parsed again. Scores include the whole prefix."""

    def __init__(self, network: CompiledGrammar) -> None:
        self.words = network.words
        self.start_state: Hashable = ()
        self._charts = WorkspacePool(partial(ChartSearch, network))

    def score_next_words(self, state: tuple[int, ...]) -> Floats:
        with self._charts.acquire() as chart:
            chart.reset()
            chart.feed(build_word_observations(list(state)))
            return chart.score_next_words(_NO_WORDS)

    def advance_state(self, state: tuple[int, ...], label: int) -> list[tuple[Hashable, float]]:
        return [((*state, OTHER if label == ANY else label), 0.0)]


class SoftAcceptor:
    """Accepts any words, with `bonus` for each fixed word in a sentence of `acceptor`.

    The state None is outside a sentence. A path whose match fails ends, and its bonus with it.
    """

    def __init__(self, acceptor: WordAcceptor, bonus: float) -> None:
        self.words = acceptor.words
        self.start_state: Hashable = None
        self._acceptor = acceptor
        self._bonuses = np.where(np.arange(len(self.words)) > OTHER, bonus, 0.0)
        self._first_scores = acceptor.score_next_words(acceptor.start_state)

    def score_next_words(self, state: Hashable) -> Floats:
        is_outside = state is None
        inner_scores = self._first_scores if is_outside else self._acceptor.score_next_words(state)
        scores = np.where(inner_scores > -np.inf, self._bonuses, -np.inf)
        scores[END] = -np.inf
        if is_outside:
            scores[[END, ANY]] = 0.0
        return scores

    def advance_state(self, state: Hashable, label: int) -> list[tuple[Hashable, float]]:
        successors: list[tuple[Hashable, float]] = []
        if state is None:
            successors += [(None, 0.0)] * (label == ANY)
            if self._first_scores[label] == -np.inf:
                return successors
            state = self._acceptor.start_state
        bonus = float(self._bonuses[label])
        for next_state, _ in self._acceptor.advance_state(state, label):
            successors.append((next_state, bonus))
            if self._acceptor.score_next_words(next_state)[END] > -np.inf:
                successors.append((None, bonus))
        return successors
