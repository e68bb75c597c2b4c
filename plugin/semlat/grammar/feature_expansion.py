"""Expansion of features into atomic symbols, if they take few enough values."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from semlat.grammar.model import Category, Definition, Rule
from semlat.grammar.network import END, SENTENCE, CompiledGrammar, find_derivable
from semlat.grammar.unify import (
    ALL_RULES,
    FAILED,
    FEATURE_FREE,
    NO_DAUGHTER,
    advance_batch,
    create_store,
)

MAX_EXPANDED_RULES = 400_000
_MAX_UNIFICATIONS_PER_RULE = 50
_MAX_UNIFICATIONS = 20_000_000


class FeatureFreeRule(NamedTuple):
    rhs: tuple[int, ...]
    """The network's words, and complemented symbols."""
    weight: float


@dataclass(frozen=True)
class FeatureFreeGrammar:
    """The same weighted sentences, each ended by END, with no features and no useless rules."""

    rules: dict[int, list[FeatureFreeRule]]
    """Empty if the grammar accepts nothing."""
    start: int

    def build_definition(self, words: Sequence[str]) -> Definition:
        """Convert to a `Definition`, given the compiled grammar's `words`."""

        def decode_part(part: int) -> Category | str:
            return Category(str(~part)) if part < 0 else words[part]

        rules = [
            Rule(
                Category(str(lhs)),
                tuple(decode_part(part) for part in rhs if part != END),
                math.exp(weight),
            )
            for lhs, alternatives in self.rules.items()
            for rhs, weight in alternatives
        ]
        return Definition(Category(str(self.start)), rules, normalised=False)


def expand_features(
    network: CompiledGrammar, limit: int = MAX_EXPANDED_RULES
) -> FeatureFreeGrammar | None:
    """Expand the features of `network`, or return None if that needs more than `limit` rules."""
    expander = _FeatureExpander(network)
    if not expander.expand_all(limit):
        return None
    rules = expander.rules
    productive = find_derivable(
        (lhs, rule.rhs) for lhs, alternatives in rules.items() for rule in alternatives
    )
    useful_rules: dict[int, list[FeatureFreeRule]] = {}
    start = expander.get_symbol(SENTENCE, FEATURE_FREE)
    unvisited = [start] if start in productive else []
    while unvisited:
        if (lhs := unvisited.pop()) not in useful_rules:
            useful_rules[lhs] = [
                rule
                for rule in rules[lhs]
                if all(part >= 0 or ~part in productive for part in rule.rhs)
            ]
            unvisited += {~part for rule in useful_rules[lhs] for part in rule.rhs if part < 0}
    return FeatureFreeGrammar(useful_rules, start)


class _Item(NamedTuple):
    lhs: int
    state: int
    active_rules: int
    prefix: tuple[int, ...]
    """What derives the daughters so far."""


class _FeatureExpander:
    """Bottom-up closure that unifies every item with every category of each symbol it calls."""

    def __init__(self, network: CompiledGrammar) -> None:
        self._tables = tables = network.tables
        self._store = create_store(network.terms, len(tables.rules))
        self._states = tables.states.tolist()
        self._on = tables.on.tolist()
        self._to = tables.to.tolist()
        self._has_features = network.has_features
        self._weights = tables.rules["weight"].tolist()
        self._ids: dict[tuple[int, ...], int] = {}
        self._categories: dict[int, list[int]] = defaultdict(list)
        self._callers: dict[int, list[tuple[_Item, int]]] = defaultdict(list)
        self._steps: list[tuple[_Item, int, list[int], int | None]] = []
        self.rules: dict[int, list[FeatureFreeRule]] = defaultdict(list)
        self._size = self._largest_cell_count = 0
        # A category far larger than any rule means that a feature grows without bound.
        self._max_cell_count = 100 + 4 * int(network.terms[tables.rules["term"]].max(initial=0))

    def get_symbol(self, *key: int) -> int:
        return self._ids.setdefault(key, len(self._ids))

    def expand_all(self, limit: int) -> bool:
        symbols = self._tables.symbols
        for lhs, (root, has_features, _) in enumerate(symbols.tolist()):
            start = _Item(lhs, root, ALL_RULES if has_features else FEATURE_FREE, ())
            self._steps.append((start, root, [NO_DAUGHTER], None))
        limit += 2 * len(self._states)
        unification_count = 0
        while steps := self._steps:
            self._steps = []
            unification_count += sum(len(categories) for _, _, categories, _ in steps)
            if (
                unification_count > min(_MAX_UNIFICATIONS_PER_RULE * limit, _MAX_UNIFICATIONS)
                or self._largest_cell_count > self._max_cell_count
            ):
                return False
            step_indices, states, daughters, results = self._advance_steps(steps)
            for step_index, state, daughter, active_rules in zip(
                step_indices, states, daughters, results, strict=True
            ):
                previous, _, _, on = steps[step_index]
                part = (
                    () if on is None else (on,) if on >= 0 else (~self.get_symbol(~on, daughter),)
                )
                self._add_item(_Item(previous.lhs, state, active_rules, previous.prefix + part))
                if self._size > limit:
                    return False
        return True

    def _advance_steps(
        self, steps: list[tuple[_Item, int, list[int], int | None]]
    ) -> list[list[int]]:
        """Return the step index, state, category and active rules of each pair that unifies."""
        step = np.repeat(np.arange(len(steps)), [len(categories) for _, _, categories, _ in steps])
        requests = np.empty((len(step), 3), np.int64)
        requests[:, :2] = np.array([(item.active_rules, target) for item, target, _, _ in steps])[
            step
        ]
        requests[:, 2] = [category for _, _, categories, _ in steps for category in categories]
        results = np.full(len(step), FEATURE_FREE)
        has_features = requests[:, 0] != FEATURE_FREE
        if has_features.any():
            tables = self._tables
            self._store, results[has_features] = advance_batch(
                self._store, tables.states, tables.rules, requests[has_features]
            )
        is_unified = results != FAILED
        return [
            column[is_unified].tolist()
            for column in (step, requests[:, 1], requests[:, 2], results)
        ]

    def _add_item(self, item: _Item) -> None:
        self._size += 1
        first_call, first_scan, end_scan, first_rule, end_complete, _, _ = self._states[item.state]
        if self._has_features and first_call < end_scan and item.prefix and item.prefix[-1] < 0:
            # Several categories may lead here. A symbol for the prefix shares the continuation.
            key = item.lhs, item.state, item.active_rules
            is_new = key not in self._ids
            self.rules[self.get_symbol(*key)].append(FeatureFreeRule(item.prefix, 0.0))
            if not is_new:
                return
            item = item._replace(prefix=(~self.get_symbol(*key),))
        for rule, category in self._list_completions(item, first_rule, end_complete):
            mother = self.get_symbol(item.lhs, category)
            if mother not in self.rules:
                self._categories[item.lhs].append(category)
                self._largest_cell_count = max(self._largest_cell_count, self._store.pool[category])
                self._steps += [
                    (caller, to, [category], ~item.lhs) for caller, to in self._callers[item.lhs]
                ]
            self.rules[mother].append(FeatureFreeRule(item.prefix, self._weights[rule]))
        for transition in range(first_call, end_scan):
            on, to = self._on[transition], self._to[transition]
            if transition >= first_scan:
                self._steps.append((item, to, [NO_DAUGHTER], on))
                continue
            self._callers[on].append((item, to))
            if self._categories[on]:
                self._steps.append((item, to, self._categories[on][:], ~on))

    def _list_completions(
        self, item: _Item, first_rule: int, end_complete: int
    ) -> list[tuple[int, int]]:
        if item.active_rules == FEATURE_FREE or first_rule == end_complete:
            return [(rule, FEATURE_FREE) for rule in range(first_rule, end_complete)]
        pool = self._store.pool
        pairs = pool[
            item.active_rules + 1 : item.active_rules + 1 + pool[item.active_rules]
        ].tolist()
        return [
            pair for pair in zip(pairs[::2], pairs[1::2], strict=True) if pair[0] < end_complete
        ]
