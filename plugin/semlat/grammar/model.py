"""The grammar model: weighted rules with features and tags. Every reader produces these."""

from __future__ import annotations

import functools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from semlat.errors import InputError
from semlat.grammar.floor import Floor
from semlat.grammar.hierarchy import MeaningTree
from semlat.lattice.symbols import normalize_word

HIDDEN = "@"
"""Starts the name of a helper symbol, which trees leave out."""
COPY_SEPARATOR = " @#"
"""Starts the suffix that tells a symbol's copies apart in a restricted grammar."""
ANY_WORD = "<any>"
"""The terminal that matches every word."""
DEFAULT_LANGUAGE = "en"
TYPE, SLASH = "*type*", "*slash*"
"""NLTK's features for the name of a nested category, and for what follows its `/`."""

_ROUNDING_TOLERANCE = 0.011
"""By how much probabilities written to two places may sum past 1."""


@dataclass(frozen=True, slots=True)
class Variable:
    name: str


@dataclass(frozen=True, slots=True)
class Shared:
    """A re-entrant structure, which the rest of the rule refers to as `Variable(name)`."""

    name: str
    features: Features


@dataclass(frozen=True, slots=True)
class Join:
    """A value built from parts once a derivation is chosen."""

    brackets: str
    """`()` for a sequence and `{}` for a set, into which nested ones are spliced; `<>` for text."""
    parts: tuple[Value, ...]


@dataclass(frozen=True, slots=True)
class Spoken:
    """The words that the rule covers, as text, as a number or as the value of a built-in type."""

    as_number: bool = False
    type_uri: str = ""
    """Names a built-in type and its parameters, as in `digits?length=4`."""


Atom: TypeAlias = str | int | float | bool | None
Value: TypeAlias = "Atom | Variable | Shared | Join | Spoken | Features"
Features: TypeAlias = Mapping[str, Any]
"""Each feature's `Value`."""

NO_FEATURES: Features = {}
"""Shared and never modified. A `MappingProxyType` would not pickle."""


class Category(NamedTuple):
    name: str
    features: Features = NO_FEATURES


Expansion: TypeAlias = tuple[Category | str, ...]
"""A string is a terminal."""


class Rule(NamedTuple):
    lhs: Category
    rhs: Expansion
    weight: float | None = None
    """A probability. Unweighted rules divide the remaining probability equally."""
    tag: str | None = None

    @property
    def daughters(self) -> list[Category]:
        return [part for part in self.rhs if not isinstance(part, str)]


@dataclass(frozen=True)
class Errors:
    """The probability of each kind of word error between the input and the grammar's sentence.

    Raises:
        InputError: If a value is outside [0, 1).
    """

    missing: float = 0.0
    wrong: float = 0.0
    extra: float = 0.0
    most: float = 0.0
    """The maximum fraction of a sentence's words that may be errors; 0 for no limit. With a
    limit, only input that has no parse is corrected, and never inside a slot."""

    def __post_init__(self) -> None:
        for name, probability in vars(self).items():
            if not 0 <= probability < 1:
                raise InputError(f"{name} must be at least 0 and below 1, got {probability}")

    @classmethod
    def parse(cls, text: str) -> Errors:
        """Parse assignments such as `missing=0.1, wrong=0.05`."""
        assignments = (item.split("=") for item in text.replace(",", " ").split())
        try:
            return cls(**{kind: float(probability) for kind, probability in assignments})
        except (TypeError, ValueError):
            raise InputError(
                f"expected `missing=P wrong=P extra=P`, or some of them, not {text!r}"
            ) from None


@dataclass(frozen=True)
class Definition:
    start: Category
    rules: Sequence[Rule]
    errors: Errors | None = None
    normalised: bool = True
    """If false, weights are absolute. Only a rule with a terminal may have a weight above 1."""
    tree: MeaningTree = field(default_factory=MeaningTree)
    top_level: str = ""
    """The name of the top layer, whose symbols are unqualified."""
    floor: Floor | None = None
    """If set, a sentence whose best parse is too improbable is rejected."""
    language: str = DEFAULT_LANGUAGE
    """A tag such as `en-GB`, which selects the built-in types and how written forms are read."""


def normalize_weights(weights: list[float | None]) -> list[float]:
    """Divide the remaining probability among unweighted rules; if none remains, renormalise."""
    given = [weight for weight in weights if weight is not None]
    missing_count = len(weights) - len(given)
    remainder = 1 - sum(given)
    if remainder > -_ROUNDING_TOLERANCE and (remainder > 1e-9 or not missing_count):
        return [
            remainder / missing_count if weight is None else min(weight, 1) for weight in weights
        ]
    return [
        (1.0 if weight is None else weight) / (sum(given) + missing_count) for weight in weights
    ]


def iterate_subvalues(value: Value) -> Iterator[Value]:
    """Yield `value` and every value nested in it."""
    yield value
    if isinstance(value, Shared):
        yield Variable(value.name)
        yield from iterate_subvalues(value.features)
    elif isinstance(value, Join | Mapping):
        for part in value.parts if isinstance(value, Join) else value.values():
            yield from iterate_subvalues(part)


def qualify_name(layer: str, name: str) -> str:
    """Qualify a symbol's `name` with its `layer`, so that layers have separate namespaces."""
    return f"{name} @{layer}"


def ensure_qualified(layer: str, name: str) -> str:
    """Apply `qualify_name`, unless `name` already has a layer, as in a jump to a named level."""
    return name if strip_layer(name) != name else qualify_name(layer, name)


def strip_layer(name: str) -> str:
    """Return a symbol's name without its layer."""
    return name.partition(" @")[0]


def stack_layers(upper: Iterable[Rule], lower: Sequence[Rule], layer: str) -> list[Rule]:
    """Merge two layers: a terminal of `upper` that `lower` defines becomes that symbol."""
    lower_names = {normalize_word(rule.lhs.name): rule.lhs.name for rule in lower}

    def qualify_part(part: Category | str) -> Category | str:
        return (
            part
            if isinstance(part, str)
            else Category(ensure_qualified(layer, part.name), part.features)
        )

    def link_terminal(part: Category | str) -> Category | str:
        if isinstance(part, str) and normalize_word(part) in lower_names:
            return Category(ensure_qualified(layer, lower_names[normalize_word(part)]))
        return part

    rules = [rule._replace(rhs=tuple(map(link_terminal, rule.rhs))) for rule in upper]
    for (name, features), rhs, weight, tag in lower:
        rules.append(
            Rule(
                Category(ensure_qualified(layer, name), features),
                tuple(map(qualify_part, rhs)),
                weight,
                tag,
            )
        )
    return rules


def build_subsumption_rules(
    rules: Sequence[Rule], hyponyms: Mapping[str, Sequence[str]]
) -> list[Rule]:
    """Build a unary rule from each category to each of its `hyponyms`, passing all features up."""
    feature_names: dict[str, set[str]] = {}
    for rule in rules if hyponyms else ():
        feature_names.setdefault(rule.lhs.name, set()).update(rule.lhs.features)

    @functools.cache  # the number of paths to a category can be exponential
    def collect_features(name: str) -> set[str]:
        return feature_names.get(name, set()).union(*map(collect_features, hyponyms.get(name, ())))

    unary_rules = []
    for parent, children in hyponyms.items():
        for child in children:
            features = {
                name: Variable(f"v{index}")
                for index, name in enumerate(sorted(collect_features(child)))
            }
            unary_rules.append(Rule(Category(parent, features), (Category(child, features),)))
    return unary_rules
