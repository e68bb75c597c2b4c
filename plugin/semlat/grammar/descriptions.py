"""Parsing a target, validating it against a grammar, and matching its values."""

import difflib
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from semlat.errors import InputError
from semlat.grammar.builtins import SMALL_NUMBERS, VALUE
from semlat.grammar.model import (
    COPY_SEPARATOR,
    HIDDEN,
    Category,
    Definition,
    Features,
    Join,
    Rule,
    Shared,
    Spoken,
    Value,
    Variable,
    iterate_subvalues,
    qualify_name,
    strip_layer,
)
from semlat.grammar.readers.nltk import read_alternatives
from semlat.grammar.rule_index import RuleIndex
from semlat.grammar.types.builtin_type import load_type
from semlat.grammar.types.definitions import MAX_NUMBER
from semlat.lattice.symbols import normalize_word

_MAX_LEADING_ZEROS = 3


class Description(NamedTuple):
    """One alternative of a target. Its symbols are named as the grammar's rules name them."""

    symbols: frozenset[str]
    opposites: frozenset[str]
    features: Features


def parse_target(text: str, definition: Definition, index: RuleIndex) -> list[Description]:
    """Parse the alternatives of the target `text`. `index` has the rules of `definition`."""
    tree = definition.tree
    originals = {name: name.partition(COPY_SEPARATOR)[0] for name in index.rules}
    known = {name for name in {*originals.values(), *tree.categories} if name[0] != HIDDEN}

    def find_copies(names: Iterable[set[str]]) -> frozenset[str]:
        selected = set[str]().union(*names)
        return frozenset(name for name, original in originals.items() if original in selected)

    descriptions = []
    for category in read_alternatives(text):
        names = _resolve_name(category.name, known, definition.top_level)
        symbols = find_copies(map(tree.hyponyms, names))
        _check_features(category, symbols, index)
        descriptions.append(
            Description(symbols, find_copies(map(tree.opposites, names)), category.features)
        )
    return descriptions


def format_suggestion(name: str, choices: Iterable[str]) -> str:
    """Return an error message suffix with the choice nearest to `name`, or "" if there is none."""
    spellings = {normalize_word(choice): choice for choice in sorted(choices)}
    matches = difflib.get_close_matches(normalize_word(name), spellings, 1, cutoff=0.0)
    return "".join(f"; the nearest is {spellings[choice]}" for choice in matches)


def _resolve_name(name: str, known: Collection[str], top_level: str) -> list[str]:
    """List the categories that `name` denotes. Without a level it matches in every level."""
    base_name, _, level = name.partition(" @")
    levels = {category.partition(" @")[2] or top_level for category in known} - {""}
    if level and level not in levels:
        raise InputError(f"the grammar has no level {level}{format_suggestion(level, levels)}")
    if level:
        known = [
            category
            for category in known
            if category
            == (
                strip_layer(category)
                if level == top_level
                else qualify_name(level, strip_layer(category))
            )
        ]
    names = [category for category in known if strip_layer(category) == base_name]
    if not names:
        hint = format_suggestion(base_name, map(strip_layer, known))
        scope = f"the level {level}" if level else "the grammar"
        raise InputError(f"{scope} has no category {base_name}{hint}")
    return names


def _check_features(target: Category, symbols: Collection[str], index: RuleIndex) -> None:
    if any(isinstance(part, Spoken | Shared) for part in iterate_subvalues(target.features)):
        raise InputError("a target's values are atoms, structures, lists, or ?x for any value")
    if not target.features:
        return
    known = {key for name in symbols for rule in index.rules[name] for key in rule.lhs.features}
    known = known.union(*map(index.get_tag_names, index.find_descendants(symbols)))
    for feature in target.features:
        if feature not in known:
            cause = f"{strip_layer(target.name)} has no feature or tag {feature}"
            raise InputError(cause + format_suggestion(feature, known))


def format_atom(atom: object) -> str:
    """Format `atom` as case-folded text for comparison, so that `5` equals `'5'`."""
    return normalize_word(str(int(atom) if isinstance(atom, float) and atom.is_integer() else atom))


def matches_value(expected: Value, actual: Value) -> bool:
    """Whether `expected` subsumes `actual`. A list matches if any of its members does."""
    if isinstance(actual, Variable):
        return False
    if isinstance(expected, Variable):
        return True
    if isinstance(expected, Join) and expected.brackets == "<>":
        return matches_value("".join(map(str, expected.parts)), actual)
    if isinstance(expected, Join):
        return all(matches_value(part, actual) for part in expected.parts)
    if isinstance(actual, Join):
        return any(matches_value(expected, part) for part in actual.parts)
    if isinstance(expected, Mapping):
        return isinstance(actual, Mapping) and all(
            name in actual and matches_value(value, actual[name])
            for name, value in expected.items()
        )
    return not isinstance(actual, Mapping) and format_atom(expected) == format_atom(actual)


def iterate_verbalizations(text: str, rules: Mapping[str, list[Rule]]) -> Iterator[Sequence[str]]:
    """Yield the word sequences whose value is `text`: as words, a number or a type of `rules`."""
    yield text.split()
    values = (group[0].lhs.features.get(VALUE) for group in rules.values() if group)
    uris = {value.type_uri for value in values if isinstance(value, Spoken) and value.type_uri}
    for uri in {"number", *uris}:
        yield from load_type(uri).list_sentences(text)
    if text.isascii() and text.isdecimal() and len(text) <= len(str(MAX_NUMBER)):
        digits = "0" * _MAX_LEADING_ZEROS + text
        names = [("zero", "oh") if x == "0" else (SMALL_NUMBERS[int(x)],) for x in digits]
        yield from itertools.product(*names)
