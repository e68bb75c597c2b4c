"""Deciding which features constrain a parse, and writing those as integers for the kernels.

A term is a sequence of values. Each starts with a cell whose low bits give its kind:

    ATOM            the rest is the atom's number
    VARIABLE        a variable, at its first occurrence
    STRUCTURE       the rest is a count; that many (feature, value) pairs follow, sorted
    BACK_REFERENCE  the rest is the index of an earlier variable or structure

Equal terms are equal sequences, so they can be interned.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import TypeAlias

from semlat.errors import InputError
from semlat.grammar.hierarchy import find_reachable
from semlat.grammar.model import (
    ANY_WORD,
    SLASH,
    TYPE,
    Atom,
    Category,
    Features,
    Join,
    Rule,
    Shared,
    Spoken,
    Value,
    Variable,
    iterate_subvalues,
)
from semlat.grammar.types.builtin_type import parse_number_words

ATOM, VARIABLE, STRUCTURE, BACK_REFERENCE = range(4)
KIND_BITS = 2

Slot: TypeAlias = tuple[str, str]
"""A symbol and one of its features."""

MAX_TERM_DEPTH = 200
MAX_DUPLICATE_PAIRS = 250_000


def find_tested_features(rules: Sequence[Rule], start: Category) -> set[Slot]:
    """Return the features that can make a parse fail.

    The others only build the meaning, and can wait until a derivation is chosen. That keeps
    values such as `(?a + ?b)` from making every phrase a category of its own.
    """
    patterns = (part for rule in rules for part in rule.rhs if not isinstance(part, str))
    has_gaps = any(SLASH in rule.lhs.features for rule in rules)
    if not (start.features or has_gaps or any(part.features for part in patterns)):
        return set()
    featured = [
        rule
        for rule in rules
        if rule.lhs.features or any(daughter.features for daughter in rule.daughters)
    ]
    tested = {(start.name, name) for name in start.features}
    may_be_atoms = _find_atomic_features(featured)
    dependencies: dict[Slot, set[Slot]] = defaultdict(set)
    for rule in featured:
        slots_by_variable: dict[str, list[Slot]] = defaultdict(list)
        for daughter in rule.daughters:
            for name, value in daughter.features.items():
                if isinstance(value, Mapping | Shared) and not _always_unifies(
                    value, name in may_be_atoms
                ):
                    tested.add((daughter.name, name))
                for part in iterate_subvalues(value):
                    if isinstance(part, Variable):
                        slots_by_variable[part.name].append((daughter.name, name))
                    elif not isinstance(part, Mapping | Shared):
                        tested.add((daughter.name, name))
        tested.update(
            slot for slots in slots_by_variable.values() if len(slots) > 1 for slot in slots
        )
        for name, value in rule.lhs.features.items() if slots_by_variable else ():
            for variable in list_variables(value):
                dependencies[rule.lhs.name, name].update(slots_by_variable.get(variable, ()))
        # A missing slash means "no gap", so it is tested wherever it is left out.
        tested.update(
            (category.name, SLASH)
            for category in (rule.lhs, *rule.daughters)
            if SLASH in category.features
        )
    for _, differences in find_duplicate_candidates(featured):
        tested.update(differences)
    return find_reachable(tested, dependencies.__getitem__)


def _find_atomic_features(rules: Sequence[Rule]) -> set[str]:
    """Return all features but those that mothers only set to a structure or pass up unchanged."""
    names = set()
    for rule in rules:
        for name, value in rule.lhs.features.items():
            if isinstance(value, Variable):
                assignments = (
                    pair for daughter in rule.daughters for pair in daughter.features.items()
                )
                if all(
                    pair == (name, value) or value.name not in list_variables(pair[1])
                    for pair in assignments
                ):
                    continue
            if not isinstance(value, Mapping):
                names.add(name)
    return names


def _always_unifies(pattern: Value, may_be_atom: bool) -> bool:
    """Whether `pattern`, such as `[CORE=?c, STORE=?s]`, unifies with every possible value."""
    is_flat = isinstance(pattern, Mapping) and all(
        isinstance(value, Variable) for value in pattern.values()
    )
    return is_flat and not may_be_atom


def find_duplicate_candidates(rules: Iterable[Rule]) -> Iterable[tuple[Rule, list[Slot]]]:
    """Yield unweighted rules that variable bindings could make identical to another rule.

    Each comes with the features that decide it. As in NLTK, such a pair counts as one parse.
    """
    by_shape: dict[object, list[Rule]] = defaultdict(list)
    for rule in rules:
        if rule.weight is None:
            parts = (rule.lhs, *rule.rhs)
            shape = tuple(
                part if isinstance(part, str) else (part.name, *sorted(part.features))
                for part in parts
            )
            by_shape[shape].append(rule)
    same_shapes = (rules for rules in by_shape.values() if len(rules) > 1)
    for group in itertools.chain.from_iterable(map(_group_by_atoms, same_shapes)):
        non_ground = [
            member for member in group if any(isinstance(value, Variable) for _, value in member[1])
        ]
        if len(non_ground) * len(group) > MAX_DUPLICATE_PAIRS:
            raise InputError(
                f"rules of {group[0][0].lhs.name} that variables could make identical are past "
                f"the limit of {MAX_DUPLICATE_PAIRS:,} pairs; give them weights"
            )
        for rule, values in non_ground:
            for other, other_values in group:
                pairs = zip(values, other_values, strict=True)
                differences = [
                    (slot, first, second) for (slot, first), (_, second) in pairs if first != second
                ]
                if other is not rule and all(
                    _may_be_equal(first, second) for _, first, second in differences
                ):
                    yield from (
                        (member, [slot for slot, _, _ in differences]) for member in (rule, other)
                    )


def _group_by_atoms(rules: Sequence[Rule]) -> Iterable[list[tuple[Rule, list[tuple[Slot, Value]]]]]:
    """Group rules of one shape, with their values, by the features in which all have an atom."""
    values = [_list_top_values(rule) for rule in rules]
    columns = zip(*values, strict=True)
    atomic_indices = [
        index
        for index, column in enumerate(columns)
        if all(isinstance(value, Atom) for _, value in column)
    ]
    groups = defaultdict(list)
    for rule, rule_values in zip(rules, values, strict=True):
        groups[tuple(rule_values[index][1] for index in atomic_indices)].append((rule, rule_values))
    return groups.values()


def _list_top_values(rule: Rule) -> list[tuple[Slot, Value]]:
    """List a rule's feature values. A variable that no daughter binds is treated as an atom."""
    bound = {name for daughter in rule.daughters for name in list_variables(daughter.features)}
    return [
        (
            (category.name, name),
            repr(value) if isinstance(value, Variable) and value.name not in bound else value,
        )
        for category in (rule.lhs, *rule.daughters)
        for name, value in sorted(category.features.items(), key=lambda pair: pair[0])
    ]


def _may_be_equal(first: Value, second: Value) -> bool:
    is_open = isinstance(first, Variable) or isinstance(second, Variable)
    is_built = isinstance(first, Join | Spoken) or isinstance(second, Join | Spoken)
    return (is_open and not is_built) or (
        isinstance(first, Mapping) and isinstance(second, Mapping)
    )


def list_variables(value: Value) -> list[str]:
    """List the names of the variables and shared structures in `value`."""
    return [part.name for part in iterate_subvalues(value) if isinstance(part, Variable)]


class TermWriter:
    """Encodes terms, adding atoms and features to `ids`. `tested=None` keeps all features."""

    def __init__(self, tested: Collection[Slot] | None, ids: dict[str, int]) -> None:
        self._tested = tested
        self._ids = ids

    def select_features(self, category: Category) -> Features:
        tested = self._tested
        name = category.name
        if tested is None:
            return category.features
        features = {key: value for key, value in category.features.items() if (name, key) in tested}
        return {SLASH: False, **features} if (name, SLASH) in tested else features

    def encode_rule(self, rule: Rule, may_be_duplicate: bool = False) -> list[int]:
        """Encode the daughters, the mother and, if `may_be_duplicate`, all features again."""
        categories = (*rule.daughters, rule.lhs)
        values: list[Value] = [self.select_features(category) for category in categories]
        if may_be_duplicate:
            values.append(
                {str(index): category.features for index, category in enumerate(categories)}
            )
        words = [part for part in rule.rhs if isinstance(part, str) and part != ANY_WORD]
        is_spoken = any(
            isinstance(part, Spoken) for part in iterate_subvalues(values[len(categories) - 1])
        )
        if is_spoken and len(words) < len(rule.rhs) and self._tested is not None:
            raise InputError(
                f"what {rule.lhs.name} covers is known only after parsing, "
                "so its value can be passed up but not compared"
            )
        return self.encode_values(values, [category.features for category in categories], words)

    def encode_values(
        self, values: Sequence[Value], scope: Sequence[Features] = (), words: Sequence[str] = ()
    ) -> list[int]:
        shared = {
            part.name: part.features
            for features in scope
            for part in iterate_subvalues(features)
            if isinstance(part, Shared)
        }
        cells: list[int] = []
        node_ids: dict[str, int] = {}
        node_count = 0

        def write_value(value: Value, depth: int = 0) -> None:
            nonlocal node_count
            if depth > MAX_TERM_DEPTH:  # which shared structures can reach with few brackets
                raise InputError(f"features are nested past the limit of {MAX_TERM_DEPTH}")
            if isinstance(value, Variable | Shared):
                if value.name in node_ids:
                    cells.append(node_ids[value.name] << KIND_BITS | BACK_REFERENCE)
                    return
                node_ids[value.name] = node_count
                if value.name not in shared:
                    node_count += 1
                    cells.append(VARIABLE)
                    return
                value = shared[value.name]
            if isinstance(value, Join):
                parts = sorted(value.parts, key=repr) if value.brackets == "{}" else value.parts
                value = {
                    TYPE: f"{value.brackets}{len(value.parts)}",
                    **{str(index): part for index, part in enumerate(parts)},
                }
            if not isinstance(value, Mapping):
                if isinstance(value, Spoken):
                    value = parse_number_words(words) if value.as_number else " ".join(words)
                atom = int(value) if isinstance(value, bool) else value  # as in Python, and NLTK
                cells.append(self._get_id(repr(atom)) << KIND_BITS | ATOM)
                return
            if isinstance(name := value.get(TYPE), str) and (name, SLASH) in (self._tested or ()):
                value = {SLASH: False, **value}
            node_count += 1
            cells.append(len(value) << KIND_BITS | STRUCTURE)
            for number, name in sorted((self._get_id(name), name) for name in value):
                cells.append(number)
                write_value(value[name], depth + 1)

        for value in values:
            write_value(value)
        return cells

    def _get_id(self, text: str) -> int:
        return self._ids.setdefault(text, len(self._ids))
