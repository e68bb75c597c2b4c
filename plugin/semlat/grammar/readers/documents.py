"""The model shared by JSGF and SRGS: rules with groups and repeats, in linked files."""

from __future__ import annotations

import datetime
import difflib
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from semlat.errors import InputError
from semlat.files import find_existing_file
from semlat.grammar.builtins import check_rule_count
from semlat.grammar.model import (
    DEFAULT_LANGUAGE,
    HIDDEN,
    Category,
    Definition,
    Expansion,
    Rule,
    qualify_name,
)
from semlat.grammar.types.builtin_type import build_type_rules, parse_type_uri

MAX_REPEATS = 1000
MAX_REPEATS_PER_FILE = 100_000

Choices: TypeAlias = Sequence[tuple[Expansion, float | None]]
Location: TypeAlias = tuple[int, int]


def make_error(location: Location, cause: str) -> InputError:
    return InputError(cause, line=location[0], column=location[1])


@dataclass(frozen=True)
class Reference:
    location: Location
    rule: str | None
    """None for the root rule."""
    files: Sequence[Path] = ()
    """Other files that may define it. Exactly one must, unless `local` and this file does."""
    local: bool = True
    notation: str | None = None


class Document:
    """One file's rules, flattened to `Rule` objects. `link_documents` resolves its references."""

    def __init__(
        self, path: Path, notation: str, number: int, today: datetime.date | None = None
    ) -> None:
        self._today = today
        self.language = DEFAULT_LANGUAGE
        self.path = path
        self.notation = notation
        self.number = number
        self.rules: list[Rule] = []
        self.is_public: dict[str, bool] = {}
        self.root: tuple[str, Location] | None = None
        self.mode = "voice"
        self.references: dict[str, Reference] = {}
        self._helper_count = self._repeat_count = 0
        self._builtins: set[str] = set()

    def get_symbol(self, rule: str) -> Category:
        return Category(qualify_name(f"file{self.number}", rule) if self.number else rule)

    def define_rule(self, name: str, choices: Choices, is_public: bool, location: Location) -> None:
        if name in self.is_public:
            raise make_error(location, f"the rule {name} is defined twice")
        self.is_public[name] = is_public
        self._add_rules(self.get_symbol(name), choices)

    def add_reference(self, key: str, reference: Reference) -> Expansion:
        """Return a placeholder symbol for `reference`, which the file spells as `key`."""
        name = f"{HIDDEN}{self.number}>{key}"
        self.references.setdefault(name, reference)
        return (Category(name),)

    def add_builtin(self, uri: str, location: Location) -> Expansion:
        """Return a symbol for the built-in type that `uri` names, in the file's language."""
        try:
            symbol = Category(qualify_name(f"{self.number}{uri}", parse_type_uri(uri)[0]))
            if uri not in self._builtins:
                self._builtins.add(uri)
                self.rules += build_type_rules(symbol.name, uri, self.language, self._today)
                check_rule_count(self.rules)
        except InputError as error:
            raise make_error(location, str(error)) from None
        return (symbol,)

    def add_group(self, choices: Choices) -> Expansion:
        """Return an expansion for the alternatives `choices`. With none, it matches nothing."""
        if len(choices) == 1 and choices[0][1] != 0:
            return choices[0][0]
        helper = self._create_helper()
        self._add_rules(helper, choices)
        return (helper,)

    def add_tag(self, expansion: Expansion, tag: str) -> Expansion:
        helper = self._create_helper()
        self.rules.append(Rule(helper, expansion, 1.0, tag))
        return (helper,)

    def add_repeat(
        self,
        item: Expansion,
        min_count: int,
        max_count: int | None,
        location: Location,
        repeat_probability: float = 0.5,
    ) -> Expansion:
        """Repeat `item`; each repetition past `min_count` has `repeat_probability`."""
        if max_count is not None and max_count < min_count:
            raise make_error(
                location, f"a repeat from {min_count} down to {max_count} is impossible"
            )
        copies = max(min_count, max_count or 0)
        if copies > MAX_REPEATS:
            raise make_error(
                location, f"a repeat is past the limit of {MAX_REPEATS}; leave it open"
            )
        self._repeat_count += max(copies - 1, 0)
        if self._repeat_count > MAX_REPEATS_PER_FILE:
            raise make_error(
                location, f"the repeats add up past the limit of {MAX_REPEATS_PER_FILE:,}"
            )
        if not 0 <= repeat_probability <= 1:
            raise make_error(location, f"{repeat_probability} is not a probability")
        # Clamped, so that a weight never changes the language.
        repeat_probability = min(max(repeat_probability, 1e-6), 1 - 1e-6)
        is_copied = copies + (max_count is None) > 1
        if len(item) > 1 and is_copied:  # so that nested repeats do not multiply
            helper = self._create_helper()
            self._add_rules(helper, [(item, None)])
            item = (helper,)
        rest: Expansion = ()
        if max_count is None:
            helper = self._create_helper()
            rest = (helper,)
            self._add_rules(
                helper, [((), 1 - repeat_probability), (rest + item, repeat_probability)]
            )
        for _ in range((max_count or min_count) - min_count):
            rest = self.add_group([((), 1 - repeat_probability), (item + rest, repeat_probability)])
        return item * min_count + rest

    def _create_helper(self) -> Category:
        self._helper_count += 1
        return Category(f"{HIDDEN}{self.number}.{self._helper_count}")

    def _add_rules(self, lhs: Category, choices: Choices) -> None:
        """Weights are relative, and 1 where missing."""
        weights = [1.0 if weight is None else weight for _, weight in choices]
        total = sum(weights)
        if not total:  # a rule that derives only itself matches nothing
            self.rules.append(Rule(lhs, (lhs,)))
            return
        is_weighted = any(weight is not None for _, weight in choices)
        for (rhs, _), weight in zip(choices, weights, strict=True):
            self.rules.append(Rule(lhs, rhs, weight / total if is_weighted else None))


def link_documents(
    path: Path,
    read_document: Callable[[Path, int], Document],
    lists: Collection[str],
    start: str | None,
) -> Definition:
    """Combine the rules of `path` and of all files it refers to. `lists` may be undefined."""
    main = read_document(path, 0)
    documents = [main]
    by_path = {path.resolve(): main}

    def open_document(file: Path) -> Document:
        if file.resolve() not in by_path:
            documents.append(
                by_path.setdefault(file.resolve(), read_document(file, len(documents)))
            )
        return by_path[file.resolve()]

    rules: list[Rule] = []
    for document in documents:  # `open_document` appends to the list
        try:
            if document.root and document.root[0] not in document.is_public:
                raise make_error(
                    document.root[1], f"the root rule {document.root[0]} is not defined"
                )
            resolved = {
                name: _resolve_reference(reference, document, open_document, lists)
                for name, reference in document.references.items()
            }
        except InputError as error:
            raise error.add_location(document.path) from None
        for rule in document.rules:
            if Category in map(type, rule.rhs):
                rhs = (
                    part if isinstance(part, str) else resolved.get(part.name, part)
                    for part in rule.rhs
                )
                rule = Rule(rule.lhs, tuple(rhs), rule.weight, rule.tag)
            rules.append(rule)

    start_names = [name for name, is_public in main.is_public.items() if is_public]
    start_names = [start] if start else [main.root[0]] if main.root else start_names
    if not start_names:
        raise InputError("the grammar has no root rule and no public rule").add_location(path)
    if len(start_names) == 1:
        return Definition(Category(start_names[0]), rules, language=main.language)
    union = Category(f"{HIDDEN}public")
    start_rules = [Rule(union, (Category(name),)) for name in start_names]
    return Definition(union, start_rules + rules, language=main.language)


def _resolve_reference(
    reference: Reference,
    document: Document,
    open_document: Callable[[Path], Document],
    lists: Collection[str],
) -> Category:
    location = reference.location
    rule = reference.rule
    if reference.local and rule is not None:
        if rule in lists:
            return Category(rule)
        if rule in document.is_public:
            return document.get_symbol(rule)
    files = {path: find_existing_file(path) for path in reference.files}
    if missing := [path for path, file in files.items() if file is None]:
        raise make_error(location, f"there is no grammar file {missing[0]}")
    others = list(dict.fromkeys(map(open_document, filter(None, files.values()))))
    if rule is None:
        if others[0].root is None:
            raise make_error(location, f"{others[0].path.name} has no root rule to refer to")
        rule = others[0].root[0]
    else:
        others = [other for other in others if rule in other.is_public]
    if not others:
        matches = difflib.get_close_matches(rule, [*document.is_public, *lists], 1, cutoff=0.7)
        hint = (
            f"the nearest rule or list is {matches[0]}"
            if matches
            else f"to supply it, pass --list {rule}=FILE"
        )
        raise make_error(location, f"the rule {rule} is not defined; {hint}")
    if reference.rule is not None:  # a root rule is always visible
        others = [other for other in others if other.is_public[rule] or other is document]
    if not others:
        raise make_error(location, f"the rule {rule} is private to its file")
    if len(others) > 1:
        raise make_error(
            location, f"{rule} is in both {others[0].path.name} and {others[1].path.name}"
        )
    (other,) = others
    if other.mode != document.mode:
        raise make_error(
            location, f"a {document.mode} grammar cannot use {other.path.name}, a {other.mode} one"
        )
    if reference.notation not in (None, other.notation):
        raise make_error(
            location, f"{other.path.name} is {other.notation}, not the type that is declared"
        )
    return other.get_symbol(rule)
