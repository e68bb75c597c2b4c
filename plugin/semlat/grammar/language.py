"""A grammar as a distribution over sentences."""

import bisect
import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from semlat.arrays import compute_row_splits
from semlat.errors import SemlatError
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import ANY_WORD
from semlat.grammar.network import END

_MAX_ITERATIONS = 20_000
_MAX_STEPS_PER_SENTENCE = 100_000


class Language:
    """A grammar's sentence distribution, renormalised over the derivations that terminate.

    Raises:
        SemlatError: If `grammar` accepts nothing, or its features take too many values.
    """

    def __init__(self, grammar: Grammar) -> None:
        self.grammar = grammar = _normalize_weights(grammar)
        """The grammar whose scores `log_mass` normalises."""
        if (expanded := grammar.feature_free) is None:
            raise SemlatError("this grammar's features take too many values to sum over")
        if not expanded.rules:
            raise SemlatError("the grammar accepts nothing; are its lists supplied?")
        self._words = grammar.network.words
        self._start = expanded.start
        self._rules = expanded.rules
        rules = [
            (lhs, *rule) for lhs, alternatives in expanded.rules.items() for rule in alternatives
        ]
        lhs = np.array([lhs for lhs, _, _ in rules])
        weight = np.array([weight for _, _, weight in rules])
        callees = [[~part for part in rhs if part < 0] for _, rhs, _ in rules]
        caller = np.repeat(np.arange(len(rules)), list(map(len, callees)))
        callee = np.array([symbol for symbols in callees for symbol in symbols], int)

        mass = np.zeros(lhs.max() + 1)
        with np.errstate(divide="ignore"):
            for _ in range(_MAX_ITERATIONS):
                rule_mass = np.exp(weight + np.bincount(caller, np.log(mass)[callee], len(rules)))
                previous_mass = mass
                mass = np.bincount(lhs, rule_mass).astype(float)
                if np.allclose(previous_mass, mass, rtol=1e-10, atol=0):
                    break
        if mass[expanded.start] == 0:
            raise SemlatError("every sentence of this grammar is too improbable to count")
        self.log_mass = math.log(mass[expanded.start])
        """The log of the summed weight of all sentences, which is the normalising constant."""
        bounds = itertools.pairwise(
            compute_row_splits(
                [len(alternatives) for alternatives in expanded.rules.values()]
            ).tolist()
        )
        self._cumulative = {
            symbol: np.cumsum(rule_mass[begin:end]).tolist()
            for symbol, (begin, end) in zip(expanded.rules, bounds, strict=True)
        }

    def sample_sentences(self, seed: int = 0) -> Iterator[list[str]]:
        """Yield random case-folded sentences indefinitely. Free text appears as `<any>`."""
        generator = random.Random(seed)
        while True:
            words: list[str] = []
            stack = [~self._start]
            for _ in range(_MAX_STEPS_PER_SENTENCE):
                if (part := stack.pop()) == END:
                    yield words
                    break
                if part >= 0:
                    words.append(self._words[part])
                    continue
                cumulative = self._cumulative[~part]
                choice = bisect.bisect_left(cumulative, generator.random() * cumulative[-1])
                stack += self._rules[~part][choice].rhs[::-1]


def _normalize_weights(grammar: Grammar) -> Grammar:
    """Scale down each symbol whose weights sum past 1, as they may when its features differ."""
    rules = grammar.list_weighted_rules()
    totals = defaultdict[str, float](float)
    for rule in rules:
        totals[rule.lhs.name] += rule.weight or 0
    free_text = {rule.lhs.name for rule in rules if ANY_WORD in rule.rhs}  # its weights are costs
    scales = {
        name: total for name, total in totals.items() if total > 1 + 1e-9 or name in free_text
    }
    if not scales:
        return grammar
    rules = [
        rule._replace(weight=(rule.weight or 0) / scales.get(rule.lhs.name, 1)) for rule in rules
    ]
    return Grammar(replace(grammar.definition, rules=rules))
