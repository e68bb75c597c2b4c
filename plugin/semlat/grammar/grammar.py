"""The public `Grammar` class, and loading it through the compilation cache."""

from __future__ import annotations

import datetime
import difflib
import functools
import gc
import hashlib
import itertools
import logging
import math
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from semlat.arrays import Array, concatenate_ranges, pack_words, unpack_words
from semlat.cache import load_or_build_arrays
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError, SemlatError, check_type
from semlat.files import PathLike, open_output
from semlat.grammar.builtins import VALUE, ListRules, Phrases, build_list_rules
from semlat.grammar.checks import check_grammar, list_undefined_symbols
from semlat.grammar.feature_expansion import FeatureFreeGrammar, expand_features
from semlat.grammar.floor import Floor
from semlat.grammar.model import Category, Definition, Errors, Rule, Spoken
from semlat.grammar.network import OTHER, SENTENCE, CompiledGrammar
from semlat.grammar.readers.nltk import read_nltk, read_rule
from semlat.grammar.readers.phrases import read_phrases
from semlat.grammar.reading import DOCUMENT_SUFFIXES, Source
from semlat.grammar.rule_index import RuleIndex
from semlat.grammar.targets import Overlay, build_target_overlay, restrict_to_target
from semlat.grammar.writing import format_definition, format_rule
from semlat.lattice.symbols import normalize_unicode

_CACHE_VERSION = 3
_MAX_CACHED_TARGETS = 16
_MAX_SHARED_PLANS = 64

logger = logging.getLogger(__name__)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the collector: scanning many small, long-lived rules doubles the load time."""
    was_enabled = gc.isenabled()
    if was_enabled:  # otherwise another thread may be about to enable it
        gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@dataclass(frozen=True)
class _PhraseList:
    name: str
    rules: Sequence[Rule]
    previous_network: CompiledGrammar


class Grammar:
    """An immutable grammar. It pickles, and threads can share it.

    Create one with `load_grammar`, `from_string` or `from_phrases`. `with_list` gives another that
    shares all but that list.
    """

    def __init__(
        self,
        definition: Definition,
        network: CompiledGrammar | None = None,
        lists: Sequence[_PhraseList] = (),
    ) -> None:
        self._base = definition
        self._lists = lists
        self._rules_by_source: dict[int, tuple[Rule, int]] = {}
        self.network = network or CompiledGrammar.compile(definition)
        self.unrestricted = self
        """The grammar before any target was applied."""
        self.targets: tuple[str, ...] = ()
        self._get_restricted = functools.lru_cache(_MAX_CACHED_TARGETS)(self._build_restricted)
        self._get_overlay = functools.lru_cache(_MAX_CACHED_TARGETS)(self._build_overlay)
        self._shared_plans: dict[object, Overlay] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"unrestricted": self.unrestricted, "targets": self.targets}
        return Grammar, (self._base, self.network, self._lists), state

    @staticmethod
    def from_string(
        text: str,
        *,
        lists: Mapping[str, Phrases | PathLike] | None = None,
        start: str | None = None,
        today: datetime.date | None = None,
    ) -> Grammar:
        """Compile `text`, which is in any notation that `load_grammar` reads.

        References to other files are relative to the working directory. `lists`, `start` and
        `today` are as in `load_grammar`.

        Raises:
            InputError: If `text` is not a valid grammar.
            TypeError: If an argument has the wrong type.
        """
        check_type(text, str, "text")
        # The byte order mark overrides any encoding that the text declares.
        source = Source(Path("<string>"), text.lstrip("\ufeff").encode("utf-8-sig"))
        return _compile_source(source, lists, start, "utf-8", today, use_cache=False)

    @staticmethod
    def from_phrases(phrases: Phrases) -> Grammar:
        """A grammar whose sentences are `phrases`, each with its value if that is a mapping.

        The meaning is `{"value": ...}`, and the rule is named `phrase`.

        Raises:
            InputError: If no phrase has a word.
            TypeError: If `phrases` is not a collection of strings.
        """
        if not (rules := build_list_rules("phrase", phrases)):
            raise InputError("phrases must have at least one phrase with a word")
        return Grammar(Definition(Category("phrase"), rules))

    @cached_property
    def definition(self) -> Definition:
        """The effective rules, in which each supplied list replaces the rules of its name."""
        list_names = {phrase_list.name for phrase_list in self._lists}
        rules = [rule for rule in self._base.rules if rule.lhs.name not in list_names]
        for phrase_list in self._lists:
            rules += phrase_list.rules
        return replace(self._base, rules=rules)

    @cached_property
    def feature_free(self) -> FeatureFreeGrammar | None:
        """The grammar without features; None if they take too many values."""
        return expand_features(self.network)

    @property
    def errors(self) -> Errors | None:
        return self._base.errors

    @property
    def floor(self) -> Floor | None:
        return self._base.floor

    @property
    def language(self) -> str:
        """The language tag that the grammar declares, by default `en`."""
        return self._base.language

    @cached_property
    def has_builtin_types(self) -> bool:
        values = (rule.lhs.features.get(VALUE) for rule in self._base.rules)
        return any(isinstance(value, Spoken) and value.type_uri for value in values)

    @property
    def has_opposites(self) -> bool:
        return bool(self._base.tree.opposed)

    @property
    def vocabulary(self) -> list[str]:
        """The grammar's words, case-folded."""
        return self.network.words[OTHER + 1 :]

    @property
    def start(self) -> Category:
        return self._base.start

    @property
    def lists(self) -> dict[str, ListRules]:
        """The rules of each list that was supplied, without weights."""
        return {x.name: x.rules for x in self._lists if isinstance(x.rules, ListRules)}

    @cached_property
    def without_lists(self) -> Grammar:
        """The grammar before any list was supplied. It is shared by the results of `with_list`."""
        return Grammar(self._base, self._lists[0].previous_network) if self._lists else self

    @cached_property
    def _rule_index(self) -> RuleIndex:
        return RuleIndex(self.list_weighted_rules())

    def index_rules(self) -> RuleIndex:
        """Return the index of the rules without lists, which the first call builds."""
        return self.unrestricted.without_lists._rule_index

    def list_weighted_rules(self) -> list[Rule]:
        """List the effective rules, without duplicates, each with its compiled probability."""
        return self._list_rules(slice(SENTENCE + 1, None))

    def list_symbol_rules(self, name: str) -> list[Rule]:
        """As `list_weighted_rules`, for the one symbol `name`."""
        return self._list_rules([self.network.symbol_ids[name]])

    def _list_rules(self, symbols: slice | list[int]) -> list[Rule]:
        tables = self.network.tables
        roots = tables.states[tables.symbols["root"][symbols]]
        rules = np.sort(
            tables.rules[
                concatenate_ranges(roots["first_rule"], roots["end_rule"] - roots["first_rule"])
            ],
            order="source",
        )
        return [
            self.get_rule(source)[0]._replace(weight=math.exp(weight))
            for source, _, weight in rules.tolist()
        ]

    def get_rule(self, source: int) -> tuple[Rule, int]:
        """Return the rule that the compiled grammar numbers `source`, and its daughter count."""
        if source not in self._rules_by_source:
            index = source
            for rules in (self._base.rules, *(phrase_list.rules for phrase_list in self._lists)):
                if index < len(rules):
                    break
                index -= len(rules)
            self._rules_by_source[source] = rules[index], len(rules[index].daughters)
        return self._rules_by_source[source]

    @_pause_garbage_collection()
    def with_list(self, name: str, phrases: Phrases | PathLike) -> Grammar:
        """Return a copy in which `phrases` replace the rules of `name`. Only they are compiled.

        Args:
            name: A rule of the grammar.
            phrases: Phrases, a mapping from phrase to value, or the path of a phrase list. If there
                are none, `name` matches nothing.

        Raises:
            InputError: If the grammar has no rule `name`, or the file cannot be read.
            TypeError: If an argument has the wrong type.
        """
        check_type(name, str, "name")
        if self.targets:
            grammar = self.unrestricted.with_list(name, phrases)
            return functools.reduce(Grammar.with_target, self.targets, grammar)
        if name not in self.network.symbol_ids:
            matches = difflib.get_close_matches(name, self.network.symbol_ids, 1)
            hint = f"; did you mean {matches[0]}?" if matches else ""
            raise InputError(f"the grammar has no rule {name}{hint}")
        new_rules = ListRules(name, _resolve_phrases(name, phrases, DEFAULT_ENCODING))
        # The list moves to the end, so that replacing it again recompiles no other list.
        lists = list(itertools.takewhile(lambda entry: entry.name != name, self._lists))
        later_lists = self._lists[len(lists) :]
        network = later_lists[0].previous_network if later_lists else self.network
        for rules in (*(self.lists[entry.name] for entry in later_lists[1:]), new_rules):
            first_source = len(self._base.rules) + sum(len(entry.rules) for entry in lists)
            lists.append(_PhraseList(rules.name, rules, network))
            network = network.with_list(rules, first_source)
        grammar = Grammar(self._base, network, lists)
        grammar.without_lists = self.without_lists
        return grammar

    def with_target(self, target: str) -> Grammar:
        """Return the grammar of the derivations that satisfy `target`, with unchanged scores.

        A derivation satisfies `Order[size=large]` if it has a constituent of that category or of a
        hyponym with those values, and no constituent of an opposite category.

        Raises:
            InputError: If `target` is malformed, or no sentence satisfies it.
            TypeError: If `target` is not a string.
        """
        check_type(target, str, "target")
        return self._get_restricted(target)

    @_pause_garbage_collection()
    def _build_restricted(self, target: str) -> Grammar:
        try:
            restricted = restrict_to_target(
                replace(self.definition, rules=self.list_weighted_rules()), target
            )
        except InputError as error:
            raise InputError(f"the target `{target}`: {error.cause}") from None
        grammar = Grammar(restricted)
        grammar.unrestricted = self.unrestricted
        grammar.targets = (*self.targets, target)
        return grammar

    def overlay_target(self, target: str) -> Grammar:
        """As `unrestricted.with_target`, but compile only the rules that `target` changes.

        The result keeps the whole grammar's tables and `vocabulary`, so it suits the chart parser.
        """
        check_type(target, str, "target")
        return self.unrestricted._get_overlay(target)

    def check_target(self, target: str) -> None:
        """Raise what `overlay_target` would, without compiling anything."""
        check_type(target, str, "target")
        self.unrestricted._plan_overlay(target)

    @_pause_garbage_collection()
    def _plan_overlay(self, target: str) -> Overlay:
        """A plan that reads no list's phrases holds for all other phrases, so it is shared."""
        is_filled = {name: bool(rules) for name, rules in self.lists.items()}
        key = target, frozenset(is_filled.items())
        shared_plans = self.without_lists._shared_plans
        if plan := shared_plans.get(key):
            return plan
        read_lists = []

        def read_list(name: str) -> list[Rule]:
            read_lists.append(name)
            return self.list_symbol_rules(name)

        try:
            plan = build_target_overlay(
                self._base, self.index_rules(), is_filled, read_list, target
            )
        except InputError:
            self.with_target(target)  # its error can suggest any of the grammar's values
            raise
        if not read_lists:
            if len(shared_plans) >= _MAX_SHARED_PLANS:
                shared_plans.clear()
            shared_plans[key] = plan
        return plan

    @_pause_garbage_collection()
    def _build_overlay(self, target: str) -> Grammar:
        grammar = OverlayGrammar(self, *self._plan_overlay(target))
        grammar.unrestricted = self
        grammar.targets = (target,)
        return grammar

    def save(self, path: PathLike) -> None:
        """Write the grammar to `path` in the `.fcfg` notation.

        Raises:
            SemlatError: If the suffix of `path` belongs to another notation.
        """
        write_grammar(path, format_definition(self.definition))


class OverlayGrammar(Grammar):
    """A grammar with another start, and more rules. See `CompiledGrammar.with_overlay`."""

    def __init__(
        self,
        grammar: Grammar,
        start: Category,
        rules: Sequence[Rule],
        used_symbols: Collection[str] | None = None,
    ) -> None:
        first_source = len(grammar._base.rules) + sum(len(entry.rules) for entry in grammar._lists)
        super().__init__(
            replace(grammar._base, start=start),
            grammar.network.with_overlay(start, rules, first_source, used_symbols),
            [*grammar._lists, _PhraseList("", rules, grammar.network)],
        )
        self.overlay_rules = rules

    def __reduce__(self) -> tuple[Any, ...]:
        return Grammar.overlay_target, (self.unrestricted, *self.targets)

    @cached_property
    def definition(self) -> Definition:
        return replace(self._base, rules=self.list_weighted_rules(), normalised=False)


def _resolve_phrases(name: str, phrases: Phrases | PathLike, encoding: str) -> Phrases:
    """Read the list `name` from a file if `phrases` is a path."""
    if not isinstance(phrases, str | os.PathLike):
        return phrases
    if isinstance(phrases, str) and not os.path.exists(phrases):  # noqa: PTH110
        raise InputError(
            f"the list {name} names the file {phrases!r}, which does not exist; "
            f"for a single phrase, pass [{phrases!r}]"
        )
    return read_phrases(phrases, encoding, name)


def resolve_grammar(grammar: Grammar | PathLike, encoding: str = DEFAULT_ENCODING) -> Grammar:
    """Load `grammar` if it is a path. Raises a TypeError if it is neither that nor a Grammar."""
    check_type(grammar, Grammar | str | os.PathLike, "grammar")
    return grammar if isinstance(grammar, Grammar) else load_grammar(grammar, encoding=encoding)


def write_grammar(path: PathLike, text: str) -> None:
    """Write `text`, which is in the `.fcfg` notation, to `path`."""
    check_type(path, str | os.PathLike, "path")
    if Path(path).suffix.lower() in (".cfg", ".pcfg", *DOCUMENT_SUFFIXES):
        raise SemlatError(f"grammars are written in the .fcfg notation, so {path} is misnamed")
    with open_output(path) as stream:
        stream.write(text.encode())


def load_grammar(
    path: PathLike,
    *,
    lists: Mapping[str, Phrases | PathLike] | None = None,
    start: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    today: datetime.date | None = None,
) -> Grammar:
    """Load a grammar in JSGF, SRGS or NLTK's notation, or a list of phrases.

    A large grammar is compiled once, and then memory-mapped from the cache.

    Args:
        path: The grammar file.
        lists: Supplies or replaces rules by name. Each value is as in `Grammar.with_list`.
        start: The start category or rule, if not the file's own.
        encoding: The encoding of grammar and list files that do not declare one.
        today: The date that `builtin:date` resolves "tomorrow" or "May first" against. By default
            it is the system's date at the time of each parse.

    Raises:
        InputError: If a file cannot be read, or the grammar is invalid or accepts nothing.
        TypeError: If an argument has the wrong type.
    """
    check_type(path, str | os.PathLike, "path")
    check_type(encoding, str, "encoding")
    source = Source.read(Path(path))
    return _compile_source(source, lists, start, encoding, today, source.is_worth_caching)


@_pause_garbage_collection()
def _compile_source(
    source: Source,
    lists: Mapping[str, Phrases | PathLike] | None,
    start: str | None,
    encoding: str,
    today: datetime.date | None,
    use_cache: bool,
) -> Grammar:
    check_type(lists, Mapping | None, "lists")
    check_type(start, str | None, "start")
    check_type(today, datetime.date | None, "today")
    today = today.date() if isinstance(today, datetime.datetime) else today
    start = start and normalize_unicode(start)
    phrase_lists = {}
    for name, phrases in (lists or {}).items():
        check_type(name, str, "each key of lists")
        phrase_lists[normalize_unicode(name)] = _resolve_phrases(name, phrases, encoding)

    def compile_grammar() -> Grammar:
        grammar = Grammar(source.parse_definition(encoding, phrase_lists, start, today))
        check_grammar(grammar.definition, grammar.network, phrase_lists)
        return grammar

    try:
        if use_cache:
            cache_key = (
                f"grammar {_CACHE_VERSION} {encoding} {start} {today} {sorted(phrase_lists)}"
            )
            digest = hashlib.sha256(source.data).hexdigest()  # the file may have changed since
            arrays = load_or_build_arrays(
                source.path, cache_key, lambda: _serialize_grammar(compile_grammar()), digest
            )
            grammar = _deserialize_grammar(arrays)
        else:
            grammar = compile_grammar()
        for name, phrases in phrase_lists.items():
            grammar = grammar.with_list(name, phrases)
    except InputError as error:
        raise error.add_location(source.path) from None
    undefined = [
        name for name in list_undefined_symbols(grammar.network) if name not in phrase_lists
    ]
    if undefined:
        logger.warning("%s: no rules yet for %s", source.path, ", ".join(undefined))
    return grammar


def _serialize_grammar(grammar: Grammar) -> dict[str, Array]:
    definition = grammar.definition
    header = format_definition(replace(definition, rules=definition.rules[:1]))
    lines = pack_words(map(format_rule, definition.rules))
    return {**grammar.network.to_arrays(), "header": pack_words([header]), "lines": lines}


def _deserialize_grammar(arrays: Mapping[str, Array]) -> Grammar:
    header = read_nltk(arrays["header"].tobytes().decode(), Path(), DEFAULT_ENCODING)
    rules = _LazyRules(unpack_words(arrays["lines"]))
    return Grammar(replace(header, rules=rules), CompiledGrammar.from_arrays(arrays))


class _LazyRules(Sequence[Rule]):
    """Rules that are parsed on first access, since a parse tree uses only a few."""

    def __init__(self, lines: list[str]) -> None:
        self._lines = lines
        self._parse_rule = functools.cache(lambda index: read_rule(lines[index]))

    def __reduce__(self) -> tuple[Any, ...]:
        return _LazyRules, (self._lines,)

    def __len__(self) -> int:
        return len(self._lines)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self._parse_rule(position) for position in range(len(self))[index]]
        return self._parse_rule(index)
