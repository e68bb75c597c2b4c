"""Restricting a type grammar to the sentences whose values lie in a set."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from semlat.grammar.model import HIDDEN, Category, Rule
from semlat.grammar.types.intervals import (
    ALL_INTEGERS,
    Intervals,
    clip_intervals,
    shift_intervals,
    solve_sum,
)
from semlat.grammar.types.language_pack import LanguagePack, Reference, ValueRule


@dataclass(eq=False)
class RestrictedSymbol:
    """A copy of a category that derives only some of its values."""

    name: str
    expansions: list[tuple[list[RestrictedSymbol | str], float]] = field(default_factory=list)
    """Each with its probability under the unrestricted category."""
    mass: float = 1.0
    """The sum of those probabilities. It is 0 if nothing is derived."""

    def iterate_sentences(self) -> Iterator[tuple[str, ...]]:
        """Yield the words of each derivation, in rule order. There must be finitely many."""
        for rhs, _ in self.expansions:
            choices = [[(x,)] if isinstance(x, str) else x.iterate_sentences() for x in rhs]
            yield from (sum(parts, ()) for parts in itertools.product(*choices))


class Restrictor:
    """Builds restricted symbols, and shares each among the rules that need it."""

    def __init__(self, pack: LanguagePack) -> None:
        self._pack = pack
        self._symbols: dict[tuple[str, Intervals], RestrictedSymbol] = {}

    def restrict(self, name: str, allowed: Intervals) -> RestrictedSymbol:
        """Keep the derivations of the category `name` whose value has its measure in `allowed`."""
        allowed = clip_intervals(allowed, *self._pack.get_bounds(name))
        if (name, allowed) not in self._symbols:
            symbol = self._symbols[name, allowed] = RestrictedSymbol(name)
            for rule in self._pack.rules[name] if allowed else ():
                symbol.expansions += self._restrict_rule(rule, allowed)
            symbol.mass = sum(weight for _, weight in symbol.expansions)
        return self._symbols[name, allowed]

    def _restrict_rule(
        self, rule: ValueRule, allowed: Intervals
    ) -> list[tuple[list[RestrictedSymbol | str], float]]:
        terms = self._pack.list_terms(rule)
        order = [index for index, term in enumerate(terms) if term.coefficient]
        order.sort(key=lambda index: (-abs(terms[index].coefficient), terms[index].high))
        expansions = []
        for solution in solve_sum(
            [terms[index] for index in order], shift_intervals(allowed, -rule.constant)
        ):
            sets = dict(zip(order, solution, strict=True))
            daughters = [
                self.restrict(reference.symbol, sets.get(index, (reference[1:],)))
                for index, reference in enumerate(rule.references)
            ]
            if mass := math.prod(daughter.mass for daughter in daughters):
                mass /= math.prod(_measure_mass(self._pack, x) for x in rule.references)
                remaining = iter(daughters)
                rhs = [part if isinstance(part, str) else next(remaining) for part in rule.rhs]
                expansions.append((rhs, rule.weight * mass))
        return expansions


@functools.cache
def _measure_mass(pack: LanguagePack, reference: Reference) -> float:
    """The probability that a value is within the reference's own bounds, which cost nothing."""
    bounds = (reference[1:],)
    return (
        1.0 if bounds == ALL_INTEGERS else Restrictor(pack).restrict(reference.symbol, bounds).mass
    )


@functools.lru_cache(4096)
def list_sentences(pack: LanguagePack, name: str, value: int = 0) -> Sequence[tuple[str, ...]]:
    """List the sentences of the category `name` that have `value`; none if `pack` lacks it."""
    if name not in pack.rules:
        return []
    return list(Restrictor(pack).restrict(name, ((value, value),)).iterate_sentences())


def build_rules(
    lhs: Category, alternatives: Sequence[tuple[RestrictedSymbol, float]]
) -> list[Rule]:
    """Build the rules by which `lhs` derives `alternatives`, each with its relative weight."""
    categories: dict[RestrictedSymbol, Category] = {}

    def get_category(symbol: RestrictedSymbol) -> Category:
        name = f"{HIDDEN}{lhs.name} {symbol.name}.{len(categories)}"
        if symbol not in categories:
            symbols.append(symbol)
        return categories.setdefault(symbol, Category(name))

    symbols: list[RestrictedSymbol] = []
    total = sum(weight for _, weight in alternatives)
    rules = [Rule(lhs, (get_category(x),), weight / total) for x, weight in alternatives]
    for symbol in symbols:  # `get_category` appends to the list
        for parts, weight in symbol.expansions:
            rhs = tuple(part if isinstance(part, str) else get_category(part) for part in parts)
            rules.append(Rule(categories[symbol], rhs, weight / symbol.mass))
    return rules
