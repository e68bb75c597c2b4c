"""One language's type grammars, in which each rule has a linear function for its value."""

from __future__ import annotations

import functools
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeAlias

from semlat.errors import InputError
from semlat.grammar.hierarchy import find_reachable
from semlat.grammar.model import DEFAULT_LANGUAGE, Rule, normalize_weights
from semlat.grammar.types.intervals import UNBOUNDED, Interval, Term, compute_sum_bounds
from semlat.lattice.symbols import normalize_word

PATH_VARIABLE = "SEMLAT_TYPES_PATH"
"""The environment variable that lists further directories of languages."""

RawValue: TypeAlias = int | str

_PACKAGE_DIRECTORY = Path(__file__).parents[2] / "data/types"
_OPERAND = re.compile(r'\s*(?:(?:(-?\d+)\s*\*\s*)?\$(\d+)|(-?\d+)|"([^"]*)")\s*')


class Reference(NamedTuple):
    """A category in a rule, with the bounds that its features `min` and `max` give."""

    symbol: str
    low: int = -UNBOUNDED
    high: int = UNBOUNDED


class Operand(NamedTuple):
    """`factor` times the value of the rule's reference at `index`."""

    factor: int
    index: int  # type: ignore[assignment]


class ValueRule(NamedTuple):
    rhs: tuple[Reference | str, ...]
    references: tuple[Reference, ...]
    operands: tuple[Operand | RawValue, ...]
    """The rule's value is their sum, or their concatenation if one is text."""
    weight: float

    @property
    def constant(self) -> int:
        return sum(measure_value(x) for x in self.operands if not isinstance(x, Operand))

    def compute_value(self, values: Sequence[RawValue]) -> RawValue:
        """`values` has one value for each of `references`."""
        parts = [x.factor * values[x.index] if isinstance(x, Operand) else x for x in self.operands]
        texts = [part for part in parts if isinstance(part, str)]
        return "".join(texts) if texts else sum(map(int, parts))


def measure_value(value: RawValue) -> int:
    """Return what a range constrains: a number itself, or the length of a text."""
    return len(value) if isinstance(value, str) else value


class LanguagePack:
    """The rules of all `.fcfg` files in `directory`, which share their categories.

    Raises:
        InputError: If a file is malformed, or a category is undefined or left-recursive.
    """

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.rules: dict[str, list[ValueRule]] = {}
        self._bounds: dict[str, Interval] = {}
        for path in sorted(directory.glob("*.fcfg")):
            try:
                self._add_rules(_read_rules(path))
            except InputError as error:
                raise error.add_location(path) from None
        for symbol in self.rules:
            self._check_symbol(symbol, ())

    def get_bounds(self, symbol: str) -> Interval:
        """Return bounds on the measure of the values of `symbol`."""
        if symbol not in self._bounds:
            self._bounds[symbol] = 0, UNBOUNDED  # for recursive references, which build text
            sums = [
                [rule.constant + bound for bound in compute_sum_bounds(self.list_terms(rule))]
                for rule in self.rules[symbol]
            ]
            high = min(max(high for _, high in sums), UNBOUNDED)
            self._bounds[symbol] = min(low for low, _ in sums), high
        return self._bounds[symbol]

    def list_terms(self, rule: ValueRule) -> list[Term]:
        """List each reference's term in the measure of the rule's value."""
        terms = []
        for index, reference in enumerate(rule.references):
            factors = (
                x.factor for x in rule.operands if isinstance(x, Operand) and x.index == index
            )
            low, high = self.get_bounds(reference.symbol)
            terms.append(Term(sum(factors), max(low, reference.low), min(high, reference.high)))
        return terms

    def collect_words(self, symbol: str) -> set[str]:
        """Return the words that `symbol` derives; none if it has no rules."""
        rules = self.rules
        names = find_reachable(
            [symbol],
            lambda name: (x.symbol for rule in rules.get(name, ()) for x in rule.references),
        )
        parts = (part for name in names for rule in rules.get(name, ()) for part in rule.rhs)
        return {part for part in parts if isinstance(part, str)}

    def parse_values(self, symbol: str, words: Sequence[str]) -> list[RawValue]:
        """List the value of each derivation of case-folded `words` from `symbol`, in rule order."""
        if symbol not in self.rules:
            return []

        @functools.cache
        def match_symbol(name: str, begin: int, is_last: bool) -> list[tuple[int, RawValue]]:
            return [
                (end, rule.compute_value(values))
                for rule in self.rules[name]
                for end, values in match_rule(rule, begin, is_last)
                if not is_last or end == len(words)
            ]

        def match_rule(
            rule: ValueRule, begin: int, is_last: bool
        ) -> list[tuple[int, list[RawValue]]]:
            prefixes: list[tuple[int, list[RawValue]]] = [(begin, [])]
            for count, part in enumerate(rule.rhs, 1):
                if isinstance(part, str):
                    prefixes = [(i + 1, x) for i, x in prefixes if part in words[i : i + 1]]
                    continue
                ends_input = is_last and count == len(rule.rhs)
                prefixes = [
                    (end, [*values, value])
                    for index, values in prefixes
                    for end, value in match_symbol(part.symbol, index, ends_input)
                    if part.low <= measure_value(value) <= part.high
                ]
            return prefixes

        if self.get_bounds(symbol)[1] == UNBOUNDED:  # fill the cache, so that recursion is shallow
            for begin in reversed(range(len(words))):
                match_symbol(symbol, begin, True)
        return [value for _, value in match_symbol(symbol, 0, True)]

    def _add_rules(self, rules: Iterable[Rule]) -> None:
        rules_by_symbol: dict[str, list[Rule]] = defaultdict(list)
        for rule in rules:
            rules_by_symbol[rule.lhs.name].append(rule)
        for symbol, group in rules_by_symbol.items():
            if symbol in self.rules:
                raise InputError(f"{symbol} is also defined in another file")
            weights = normalize_weights([rule.weight for rule in group])
            self.rules[symbol] = list(map(_convert_rule, group, weights))

    def _check_symbol(self, symbol: str, ancestors: tuple[str, ...]) -> None:
        """`symbol` is the first part of a rule of the last of `ancestors`."""
        if symbol in ancestors:
            raise InputError(f"{symbol} is left-recursive").add_location(self.directory)
        for rule in self.rules[symbol]:
            if undefined := [x.symbol for x in rule.references if x.symbol not in self.rules]:
                cause = f"{symbol} refers to {undefined[0]}, which has no rules"
                raise InputError(cause).add_location(self.directory)
        first_parts = {rule.rhs[0] for rule in self.rules[symbol] if rule.rhs}
        for name in {part.symbol for part in first_parts if isinstance(part, Reference)}:
            self._check_symbol(name, (*ancestors, symbol))


def _read_rules(path: Path) -> Sequence[Rule]:
    from semlat.grammar.reading import Source  # the readers import this package

    return Source.read(path).parse_definition("utf-8", (), None).rules


def _convert_rule(rule: Rule, weight: float) -> ValueRule:
    rhs: list[Reference | str] = []
    for part in rule.rhs:
        if isinstance(part, str):
            rhs.append(normalize_word(part))
            continue
        bounds = {"min": -UNBOUNDED, "max": UNBOUNDED, **part.features}
        if len(bounds) > 2 or not all(isinstance(bound, int) for bound in bounds.values()):
            raise InputError(f"the features of {part.name} must be integers named min and max")
        rhs.append(Reference(part.name, *bounds.values()))
    references = tuple(part for part in rhs if isinstance(part, Reference))
    operands: list[Operand | RawValue] = [Operand(1, index) for index in range(len(references))]
    if rule.tag is not None:
        operands = [_parse_operand(text, rule) for text in rule.tag.split("+")]
    return ValueRule(tuple(rhs), references, tuple(operands), weight)


def _parse_operand(text: str, rule: Rule) -> Operand | RawValue:
    match = _OPERAND.fullmatch(text)
    if not match or (match[2] and not 1 <= int(match[2]) <= len(rule.daughters)):
        raise InputError(
            f"the tag {{{rule.tag}}} of {rule.lhs.name} must be a sum of integers, quoted texts "
            f"and products such as 10*$1, with at most ${len(rule.daughters)}"
        )
    factor, position, number, literal = match.groups()
    if position:
        return Operand(int(factor or 1), int(position) - 1)
    return int(number) if number else literal


def list_language_directories() -> dict[str, Path]:
    """Map each language to its directory. Those of `PATH_VARIABLE` replace the package's."""
    roots = [*filter(None, os.environ.get(PATH_VARIABLE, "").split(os.pathsep))]
    paths = (
        path
        for root in (_PACKAGE_DIRECTORY, *map(Path, roots[::-1]))
        for path in root.glob("*/*.fcfg")
    )
    return {path.parent.name.lower(): path.parent for path in paths}


def find_language_pack(language: str) -> LanguagePack | None:
    """Load the pack for a tag such as `en-GB`, or else that of its primary language."""
    return _find_language_pack(language, os.environ.get(PATH_VARIABLE))


def load_english_pack() -> LanguagePack:
    return _load_language_pack(_PACKAGE_DIRECTORY / DEFAULT_LANGUAGE)


@functools.lru_cache(64)
def _find_language_pack(language: str, _search_path: str | None) -> LanguagePack | None:
    directories = list_language_directories()
    tag = language.lower().replace("_", "-")
    directory = directories.get(tag) or directories.get(tag.partition("-")[0])
    return _load_language_pack(directory) if directory else None


_load_language_pack = functools.cache(LanguagePack)
