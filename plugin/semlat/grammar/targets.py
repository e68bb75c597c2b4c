"""Restriction of a grammar to the derivations that satisfy a target.

Everything about a constituent that matters to the target is summarized in one of finitely many
*signs*, computed from its rule and its daughters' signs. Each symbol is split into one copy per
sign, and copies that lead to no satisfying sentence are dropped. Each satisfying derivation
remains exactly once, with its weight, so the searches need no special handling of targets.
"""

import itertools
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from semlat.errors import InputError
from semlat.grammar.builtins import VALUE
from semlat.grammar.descriptions import (
    Description,
    format_atom,
    format_suggestion,
    iterate_verbalizations,
    matches_value,
    parse_target,
)
from semlat.grammar.hierarchy import find_reachable
from semlat.grammar.meaning import Tree, compute_mother_features, is_assignment_tag, parse_tag_slots
from semlat.grammar.model import (
    ANY_WORD,
    COPY_SEPARATOR,
    Category,
    Definition,
    Expansion,
    Features,
    Join,
    Rule,
    Spoken,
    Value,
    Variable,
    iterate_subvalues,
)
from semlat.grammar.rule_index import RuleIndex
from semlat.grammar.tags.encoding import COMPUTED
from semlat.grammar.terms import list_variables
from semlat.lattice.symbols import normalize_word

MAX_RESTRICTED_RULES = 1_000_000

_OTHER = "\0"
"""Stands for every value, and every word sequence, that the target does not mention."""
_MAX_VALUE_DEPTH = 6


@dataclass(frozen=True)
class _Sign:
    satisfied: frozenset[int] = frozenset()
    """The target's alternatives that the constituent, or one inside it, satisfies."""
    excluded: frozenset[int] = frozenset()
    words: tuple[str, ...] = (_OTHER,)
    tags: frozenset[tuple[str, str]] = frozenset()
    overridden: frozenset[str] = frozenset()
    sole_value: str | None = None
    """What a tag on the constituent would take in place of its words."""
    features_text: str = "{}"
    """Stands for `features` in comparisons, since a dictionary has no hash."""
    features: Features = field(default_factory=dict, compare=False)


_EMPTY_SIGN = _Sign()
_Application = tuple[Rule, tuple[_Sign, ...]]
"""A rule, and the sign of each of its daughters."""


class Overlay(NamedTuple):
    """What to add to a compiled grammar to restrict it to a target."""

    start: Category
    rules: list[Rule]
    """They have absolute weights, and replace any rules of their symbols."""
    symbols: set[str]
    """All the symbols that `start` can reach."""


def restrict_to_target(definition: Definition, target: str) -> Definition:
    """Restrict `definition`, whose rules must all have their compiled weights, to `target`.

    Raises:
        InputError: If `target` is invalid or unsatisfiable, or needs too many rules.
    """
    index = RuleIndex(definition.rules)
    builder = _SignBuilder(parse_target(target, definition, index), index)
    start = definition.start
    reachable = index.find_descendants([start.name])
    rules = [rule for name, group in index.rules.items() if name in reachable for rule in group]
    top, restricted_rules = _split_symbols(builder, start, rules)
    return replace(definition, start=top, rules=restricted_rules, normalised=False)


def build_target_overlay(
    definition: Definition,
    index: RuleIndex,
    is_list_filled: Mapping[str, bool],
    get_list_rules: Callable[[str], list[Rule]],
    target: str,
) -> Overlay:
    """As `restrict_to_target`, but without the symbols that `target` leaves unchanged.

    All rules of such a symbol have the same sign, so one placeholder rule stands for them.

    Args:
        definition: Gives the start category and the meaning tree. Its rules are not read.
        index: The weighted rules, before any list replaced some.
        is_list_filled: For each supplied list, whether it has a phrase.
        get_list_rules: Returns a list's weighted rules. It is called only if their values matter.
        target: The target.

    Raises:
        InputError: As `restrict_to_target` does, but its suggestion may be another.
    """

    def build_placeholder(name: str) -> Rule:
        return Rule(Category(name, {VALUE: _OTHER} if name in is_list_filled else {}), (_OTHER,))

    index = index.with_lists(
        {
            name: [build_placeholder(name)] if is_filled else []
            for name, is_filled in is_list_filled.items()
        }
    )
    builder = _SignBuilder(parse_target(target, definition, index), index)
    start = definition.start
    reachable = index.find_descendants([start.name]) & index.find_productive_symbols()
    affected = builder.find_affected_symbols(is_list_filled.keys()) | {start.name}
    rules = [
        rule
        for name, group in index.rules.items()
        if name in affected and name in reachable
        for rule in (get_list_rules(name) if name in is_list_filled else group)
    ]
    unchanged = {part.name for rule in rules for part in rule.daughters} & reachable - affected
    placeholders = map(build_placeholder, sorted(unchanged))
    top, rules = _split_symbols(builder, start, [*rules, *placeholders])
    new_rules = [rule for rule in rules if rule.lhs.name not in unchanged]
    used = {rule.lhs.name for rule in rules}
    return Overlay(top, new_rules, used | index.find_descendants(used & unchanged))


def _split_symbols(
    builder: "_SignBuilder", start: Category, rules: Iterable[Rule]
) -> tuple[Category, list[Rule]]:
    """Return the new start category, and the useful copies of `rules`."""
    applications = _group_applications(builder, rules)
    top_applications = [
        application
        for sign, group in applications[start.name].items()
        if sign.satisfied - sign.excluded
        for application in group
    ]
    if not top_applications:
        raise InputError(f"no sentence of the grammar satisfies it{builder.format_hint()}")

    def iterate_daughters(group: Iterable[_Application]) -> Iterator[tuple[str, _Sign]]:
        for rule, signs in group:
            yield from zip((part.name for part in rule.daughters), signs, strict=True)

    copy_ids_by_name = {
        name: {sign: index for index, sign in enumerate(group, 1)}
        for name, group in applications.items()
    }

    def copy_category(category: Category, sign: _Sign) -> Category:
        copy_ids = copy_ids_by_name[category.name]
        return (
            category._replace(name=f"{category.name}{COPY_SEPARATOR}{copy_ids[sign]}")
            if len(copy_ids) > 1
            else category
        )

    def copy_rule(lhs: Category, rule: Rule, signs: Sequence[_Sign]) -> Rule:
        remaining_signs = iter(signs)
        rhs = tuple(
            part if isinstance(part, str) else copy_category(part, next(remaining_signs))
            for part in rule.rhs
        )
        return Rule(lhs, rhs, rule.weight, rule.tag)

    top = f"{start.name}{COPY_SEPARATOR}top"
    restricted_rules = [
        copy_rule(Category(top, rule.lhs.features), rule, signs) for rule, signs in top_applications
    ]
    useful = find_reachable(
        iterate_daughters(top_applications),
        lambda key: iterate_daughters(applications[key[0]][key[1]]),
    )
    for name, by_sign in applications.items():
        for sign, group in by_sign.items():
            if (name, sign) in useful:
                restricted_rules += [
                    copy_rule(copy_category(rule.lhs, sign), rule, signs) for rule, signs in group
                ]
    return start._replace(name=top), restricted_rules


def _group_applications(
    builder: "_SignBuilder", rules: Iterable[Rule]
) -> dict[str, dict[_Sign, list[_Application]]]:
    """Bottom-up closure that applies each rule once to each combination of daughter signs."""
    applications: dict[str, dict[_Sign, list[_Application]]] = defaultdict(dict)
    agenda: list[tuple[str, _Sign]] = []
    rule_count = 0

    def apply_rule(rule: Rule, signs: tuple[_Sign, ...]) -> None:
        nonlocal rule_count
        for variant in builder.iterate_variants(rule):
            sign = builder.compute_sign(variant, signs)
            if sign not in applications[rule.lhs.name]:
                agenda.append((rule.lhs.name, sign))
            applications[rule.lhs.name].setdefault(sign, []).append((variant, signs))
            rule_count += 1
            if rule_count > MAX_RESTRICTED_RULES:
                raise InputError(
                    f"it would take over {MAX_RESTRICTED_RULES:,} rules; "
                    "use fewer alternatives or features"
                )

    callers: dict[str, list[tuple[Rule, list[str], int]]] = defaultdict(list)
    for rule in rules:
        names = [part.name for part in rule.daughters]
        for index, name in enumerate(names):
            callers[name].append((rule, names, index))
        if not names:
            apply_rule(rule, ())
    known_signs: dict[str, list[_Sign]] = defaultdict(list)
    for name, sign in agenda:
        known_signs[name].append(sign)
        for rule, names, index in callers[name]:
            earlier = [
                known_signs[other][:-1] if other == name else known_signs[other]
                for other in names[:index]
            ]
            for signs in itertools.product(
                *earlier, [sign], *(known_signs[other] for other in names[index + 1 :])
            ):
                apply_rule(rule, signs)
    return applications


class _SignBuilder:
    """Computes signs, keeping only what can affect the target so that symbols have few copies."""

    def __init__(self, target: list[Description], index: RuleIndex) -> None:
        self._target = target
        self._index = index
        self._rules = rules = index.rules
        self._names = {name for description in target for name in description.features}
        self._atoms = {
            format_atom(part)
            for description in target
            for part in iterate_subvalues(description.features)
            if not isinstance(part, Mapping | Join | Variable)
        }
        self._ngrams = {
            tuple(words[begin:end])
            for atom in self._atoms
            for words in iterate_verbalizations(atom, rules)
            for begin, end in itertools.combinations(range(len(words) + 1), 2)
        } | {()}
        slots = [
            (symbol, name)
            for description in target
            for symbol in description.symbols
            for name in description.features
        ]
        self._target_descendants = index.find_descendants(symbol for symbol, _ in slots)
        self._tagged = {
            name for name in self._target_descendants if index.get_tag_names(name) & self._names
        }
        self._tag_descendants = index.find_descendants(self._tagged)
        self._slots = find_reachable(
            [*slots, *((symbol, VALUE) for symbol in self._tag_descendants)],
            self._iterate_dependencies,
        )
        parts = [
            (name, part)
            for name, feature in self._slots
            for rule in rules.get(name, ())
            for part in iterate_subvalues(rule.lhs.features.get(feature))
        ]
        spoken = (name for name, part in parts if isinstance(part, Spoken))
        self._word_tracking_symbols = self._tag_descendants | index.find_descendants(spoken)
        self._joins_text = any(
            isinstance(part, Join) and part.brackets == "<>" for _, part in parts
        )
        self._observed_values: set[str] = set()

    def find_affected_symbols(self, lists: Collection[str]) -> set[str]:
        """Return the symbols whose rules may have several signs, or call a symbol that has."""
        featured = {
            name
            for name, feature in self._slots
            if any(feature in rule.lhs.features for rule in self._rules.get(name, ()))
        }
        if self._atoms:
            seeds = featured | self._word_tracking_symbols
        else:  # all words and all values of a list are then alike, but having no words is not
            seeds = featured.difference(lists) | {
                name
                for name in self._word_tracking_symbols
                if not all(rule.rhs for rule in self._rules.get(name, ()))
            }
        for symbols, opposites, _ in self._target:
            seeds = seeds.union(*map(self._index.list_parents, symbols | opposites))
        return find_reachable(seeds | self._tagged, self._index.list_parents)

    def iterate_variants(self, rule: Rule) -> Iterable[Rule]:
        """Yield `rule` with each free-text terminal also specialized to each word of the target."""
        if rule.lhs.name not in self._word_tracking_symbols or ANY_WORD not in rule.rhs:
            return (rule,)
        words = [ANY_WORD, *sorted(ngram[0] for ngram in self._ngrams if len(ngram) == 1)]
        choices: list[Expansion] = [
            tuple(words) if part == ANY_WORD else (part,) for part in rule.rhs
        ]
        return (rule._replace(rhs=rhs) for rhs in itertools.product(*choices))

    def compute_sign(self, rule: Rule, daughters: Sequence[_Sign]) -> _Sign:
        name = rule.lhs.name
        sign = (
            self._compute_meaning(rule, daughters)
            if name in self._target_descendants
            else _EMPTY_SIGN
        )
        satisfied = {index for daughter in daughters for index in daughter.satisfied}
        excluded = {index for daughter in daughters for index in daughter.excluded}
        for index, (symbols, opposites, expected) in enumerate(self._target):
            if name in opposites:
                excluded.add(index)
            elif name in symbols and matches_value(expected, _merge_tags(sign)):
                satisfied.add(index)
        return (
            replace(sign, satisfied=frozenset(satisfied), excluded=frozenset(excluded))
            if satisfied or excluded
            else sign
        )

    def format_hint(self) -> str:
        unseen = sorted(self._atoms - self._observed_values)
        return format_suggestion(unseen[0], self._observed_values) if unseen else ""

    def _compute_meaning(self, rule: Rule, daughters: Sequence[_Sign]) -> _Sign:
        name = rule.lhs.name
        remaining_daughters = iter(daughters)
        covered_words: tuple[str, ...] = (_OTHER,)
        if name in self._word_tracking_symbols:
            pieces = (
                (normalize_word(part),)
                if isinstance(part, str)
                else next(remaining_daughters).words
                for part in rule.rhs
            )
            covered_words = tuple(itertools.chain(*pieces))
        features = {}
        tracked_names = [key for key in rule.lhs.features if (name, key) in self._slots]
        if tracked_names:
            concrete = compute_mother_features(
                rule, [daughter.features for daughter in daughters], covered_words, tracked_names
            )
            features = {key: self._abstract_value(value, 0) for key, value in concrete.items()}

        sole_value = None
        if name in self._tag_descendants and list(rule.lhs.features) == [VALUE]:
            value = features.get(VALUE)
            sole_value = value if isinstance(value, str) else None
        elif name in self._tag_descendants and len(daughters) == len(rule.rhs):
            non_empty = [daughter for daughter in daughters if daughter.words] or daughters[:1]
            sole_value = non_empty[0].sole_value if len(non_empty) == 1 else None

        tags: set[tuple[str, str]] = set()
        overridden: set[str] = set()
        steps = [(daughter.tags, daughter.overridden) for daughter in daughters]
        if rule.tag is not None:
            slots = parse_tag_slots(
                Tree(rule, [], 0, len(covered_words)), covered_words, sole_value
            )
            rule_tags = frozenset(
                (slot.name, self._abstract_atom(slot.value))
                for slot in slots
                if slot.name in self._names
            )
            literal_names = self._names & {slot.name for slot in slots if slot.value != COMPUTED}
            steps.append((rule_tags, frozenset(literal_names if is_assignment_tag(rule) else ())))
        for added, replaced in steps:
            tags = {tag for tag in tags if tag[0] not in replaced} | added
            overridden |= replaced
        words = covered_words if covered_words in self._ngrams else (_OTHER,)
        return _Sign(
            words=words,
            tags=frozenset(tags),
            overridden=frozenset(overridden),
            sole_value=sole_value,
            features_text=repr(features),
            features=features,
        )

    def _abstract_value(self, value: Value, depth: int) -> Value:
        if isinstance(value, Variable):
            return value
        if depth == _MAX_VALUE_DEPTH:
            return _OTHER
        if isinstance(value, Mapping):
            return {name: self._abstract_value(value[name], depth + 1) for name in sorted(value)}
        if isinstance(value, Join):
            parts = {
                repr(member): member
                for member in (self._abstract_value(part, depth + 1) for part in value.parts)
            }
            return Join(value.brackets, tuple(parts[key] for key in sorted(parts)))
        return self._abstract_atom(value)

    def _abstract_atom(self, value: object) -> str:
        text = format_atom(value)
        if _OTHER not in text:
            self._observed_values.add(text)
        is_piece = self._joins_text and any(text in atom for atom in self._atoms)
        return text if is_piece or text in self._atoms else _OTHER

    def _iterate_dependencies(self, slot: tuple[str, str]) -> Iterator[tuple[str, str]]:
        """Yield the features of the daughters or the mother that share a variable with `slot`."""
        for rule in self._rules.get(slot[0], ()):
            if variables := set(list_variables(rule.lhs.features.get(slot[1]))):
                occurrences = [
                    ((category.name, name), set(list_variables(value)))
                    for category in (rule.lhs, *rule.daughters)
                    for name, value in category.features.items()
                ]
                for _ in occurrences:  # a variable may lead to another, by way of a structure
                    variables = variables.union(
                        *(names for _, names in occurrences if names & variables)
                    )
                yield from (other_slot for other_slot, names in occurrences if names & variables)


def _merge_tags(sign: _Sign) -> Features:
    names = {name for name, _ in sign.tags}
    tags = {
        name: Join("()", tuple(value for key, value in sign.tags if key == name)) for name in names
    }
    return {**sign.features, **tags}
