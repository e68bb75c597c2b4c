"""Layers of stochastic regular grammars as arrays, and substitution of one into another.

An HMM is such a grammar: each state is a symbol, and each transition a rule that reads a vector.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Bools, Floats, Ints, compute_row_splits, concatenate_ranges
from semlat.grammar.model import HIDDEN, Category, Rule

FINISHED = -1
"""The value of `following` for a rule that has no symbol after its terminal."""


@dataclass(frozen=True, eq=False)
class RegularLayer:
    """Rule i is `lhs[i] -> terminal[i] following[i]`, and its `weight` is a log probability.

    Terminal n of the layer above stands for symbol n, which is then a start symbol.
    """

    lhs: Ints
    terminal: Ints
    following: Ints
    weight: Floats
    owner: Ints
    """For each symbol, the one start symbol that leads to it."""

    @classmethod
    def from_rules(
        cls, rules: Iterable[tuple[int, int, int]], owner: Sequence[int]
    ) -> RegularLayer:
        """Build from (lhs, terminal, following) triples. Each symbol's rules are equally likely."""
        lhs, terminal, following = np.array(list(rules), int).reshape(-1, 3).T
        return cls(lhs, terminal, following, -np.log(np.bincount(lhs)[lhs]), np.array(owner, int))

    @classmethod
    def from_sentence(cls, terminals: Ints) -> RegularLayer:
        """Symbol i reads terminal i, and leads to the next. The last symbol has no rules."""
        symbols = np.arange(len(terminals) + 1)
        return cls(symbols[:-1], terminals, symbols[1:], np.zeros(len(terminals)), 0 * symbols)

    def __len__(self) -> int:
        return len(self.lhs)

    @cached_property
    def is_start(self) -> Bools:
        return np.asarray(self.owner == np.arange(len(self.owner)))

    def with_estimated_weights(self, counts: Floats) -> RegularLayer:
        """Return a copy with the maximum-likelihood weights for the rule `counts`."""
        return replace(self, weight=np.log(counts / np.bincount(self.lhs, counts)[self.lhs]))

    def with_rules(
        self, lhs: Ints, terminal: Ints, following: Ints, weight: Floats
    ) -> RegularLayer:
        """Return a copy with these rules appended. Each new symbol is a start symbol."""
        new_symbols = np.arange(len(self.owner), lhs.max() + 1)
        old: tuple[Array, ...] = self.lhs, self.terminal, self.following, self.weight, self.owner
        new = lhs, terminal, following, weight, new_symbols
        return RegularLayer(*(np.append(*pair) for pair in zip(old, new, strict=True)))

    def compute_min_lengths(self) -> Floats:
        """Return the length of the shortest terminal string that each symbol derives."""
        min_lengths = np.append(np.full(len(self.owner), np.inf), 0.0)  # the last is for FINISHED
        while (min_lengths[self.following] + 1 < min_lengths[self.lhs]).any():
            np.minimum.at(min_lengths, self.lhs, min_lengths[self.following] + 1)
        return min_lengths[:-1]

    def build_rules(self, starts: Sequence[str], terminals: Sequence[str]) -> list[Rule]:
        """Convert to `Rule` objects, given the names of the start symbols and of the terminals."""
        names = [*starts, *(f"{HIDDEN}{index}" for index in range(len(starts), len(self.owner)))]
        columns = (self.lhs, self.terminal, self.following, np.exp(self.weight))
        return [
            Rule(
                Category(names[lhs]),
                (terminals[terminal], Category(names[following]))[: 1 + (following != FINISHED)],
                probability,
            )
            for lhs, terminal, following, probability in zip(
                *(column.tolist() for column in columns), strict=True
            )
        ]

    @cached_property
    def _opening_rules(self) -> _Groups:
        return _Groups(self.owner[self.lhs], self.is_start[self.lhs], len(self.owner))

    @cached_property
    def _inner_rules(self) -> _Groups:
        return _Groups(self.owner[self.lhs], ~self.is_start[self.lhs], len(self.owner))

    @cached_property
    def _inner_symbols(self) -> _Groups:
        return _Groups(self.owner, ~self.is_start, len(self.owner))

    def substitute_into(self, upper: RegularLayer) -> Substitution:
        """Replace each terminal of `upper` by this layer's rules for that start symbol.

        No rule of this layer may lead back to a start symbol. Rules of `upper` with the same
        terminal and continuation share one copy.
        """
        owner = upper.owner[upper.lhs]
        continuation = np.where(
            upper.following == FINISHED, len(upper.owner) + owner, upper.following
        )
        _, representative_rules, copy_index = np.unique(
            continuation.astype(np.int64) * len(self.owner) + upper.terminal, True, True
        )
        sizes = self._inner_symbols.sizes[upper.terminal[representative_rules]]
        rank = self._inner_symbols.rank
        first_symbol = len(upper.owner) + compute_row_splits(sizes)

        opening_upper_rules, openings = self._opening_rules.gather_members(upper.terminal)
        copies, inner = self._inner_rules.gather_members(upper.terminal[representative_rules])
        upper_rule = np.append(opening_upper_rules, representative_rules[copies])
        lower_rule = np.append(openings, inner)
        base = first_symbol[copy_index[upper_rule]]
        following = self.following[lower_rule]
        opens = np.arange(len(lower_rule)) < len(openings)
        finishes = following == FINISHED
        layer = RegularLayer(
            np.where(opens, upper.lhs[upper_rule], base + rank[self.lhs[lower_rule]]),
            self.terminal[lower_rule],
            np.where(finishes, upper.following[upper_rule], base + rank[following]),
            self.weight[lower_rule] + np.where(opens, upper.weight[upper_rule], 0.0),
            np.append(upper.owner, np.repeat(owner[representative_rules], sizes)),
        )
        return Substitution(layer, upper_rule, lower_rule, opens, finishes)

    def count_substituted_rules(self, terminals: Ints) -> int:
        """Return an upper bound on the rules that substitution creates for `terminals`."""
        return int((self._opening_rules.sizes + self._inner_rules.sizes)[terminals].sum())


class Substitution(NamedTuple):
    """A substituted layer, with the upper and the lower rule that each of its rules came from."""

    layer: RegularLayer
    upper_rule: Ints
    lower_rule: Ints
    opens: Bools
    """Whether the rule is the first in the expansion of the upper rule's terminal."""
    finishes: Bools

    def split_counts(
        self, counts: Floats, upper_rule_count: int, lower_rule_count: int
    ) -> tuple[Floats, Floats]:
        """Convert this layer's rule `counts` into rule counts for the upper and the lower layer."""
        upper = np.bincount(self.upper_rule, counts * self.opens, upper_rule_count)
        return upper.astype(float), np.bincount(self.lower_rule, counts, lower_rule_count).astype(
            float
        )


class _Groups:
    """The indices at which `is_member` is true, grouped by key."""

    def __init__(self, keys: Ints, is_member: Bools, group_count: int) -> None:
        self._members = np.flatnonzero(is_member)[np.argsort(keys[is_member], kind="stable")]
        self.sizes = np.bincount(keys[is_member], minlength=group_count)
        self._first = compute_row_splits(self.sizes)
        self.rank = np.zeros(len(keys), int)
        """The index of each member within its group."""
        self.rank[self._members] = concatenate_ranges(np.zeros(group_count, int), self.sizes)

    def gather_members(self, keys: Ints) -> tuple[Ints, Ints]:
        """For every member of each key's group, the index of that key, and the member."""
        sizes = self.sizes[keys]
        key_indices = np.repeat(np.arange(len(keys)), sizes)
        return key_indices, self._members[concatenate_ranges(self._first[keys], sizes)]
