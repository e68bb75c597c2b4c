"""A built-in type with its parameters: the rules that it adds to a grammar, and its values."""

from __future__ import annotations

import datetime
import difflib
import functools
import heapq
import inspect
import itertools
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from semlat.errors import InputError
from semlat.grammar.builtins import VALUE, build_text_rules
from semlat.grammar.model import DEFAULT_LANGUAGE, Category, Rule, Spoken
from semlat.grammar.types.definitions import DEFINITIONS
from semlat.grammar.types.intervals import clip_intervals
from semlat.grammar.types.language_pack import (
    PATH_VARIABLE,
    find_language_pack,
    list_language_directories,
    load_english_pack,
    measure_value,
)
from semlat.grammar.types.restriction import Restrictor, build_rules
from semlat.grammar.types.written_forms import combine_readings, is_numeral
from semlat.lattice.segmentation import join_words
from semlat.lattice.symbols import normalize_word

TEXT_TYPE = "text"
SEQUENCE_TYPES = ("code", "digits", "phone")
"""Their values are strings, which are written character by character."""

_MAX_SENTENCES_PER_VALUE = 200
_MAX_DIGIT_STRING_WORDS = 100
_DECIMAL_OR_CLOCK = re.compile(r"\d\d?[.:]\d\d")


class BuiltinType:
    """A type such as `time`, with the `parameters` of its URI, which may include `language`.

    Raises:
        InputError: If the type, a parameter or the language is unknown, or a value is invalid.
    """

    def __init__(self, name: str, parameters: Mapping[str, str]) -> None:
        _check_name("built-in type", name, [*DEFINITIONS, TEXT_TYPE])
        _, *known = inspect.signature(DEFINITIONS[name]).parameters
        for key in parameters:
            _check_name(f"parameter of {name}", key, [*known, "language"])
        self.name = name
        self.parameters = dict(parameters)
        arguments = dict(parameters)
        language = arguments.pop("language", DEFAULT_LANGUAGE)
        if not (pack := find_language_pack(language)):
            raise InputError(
                f"there are no built-in types in the language {language}, only in "
                f"{', '.join(sorted(list_language_directories()))}; add it to a directory that "
                f"{PATH_VARIABLE} names, or give the parameter language={DEFAULT_LANGUAGE}"
            )
        self.pack = pack
        self._entries = [x for x in DEFINITIONS[name](pack, **arguments) if x.symbol in pack.rules]
        if not self._entries:
            raise InputError(f"the language {language} has no type {name} in {pack.directory}")

    @property
    def uri(self) -> str:
        query = ";".join(f"{key}={value}" for key, value in self.parameters.items())
        return f"{self.name}?{query}".removesuffix("?")

    @property
    def is_single_digit(self) -> bool:
        """Whether no value has more than one digit."""
        is_counted = self.name == "number" or self.name in SEQUENCE_TYPES
        limit = 9 if self.name == "number" else 1
        return is_counted and all(high <= limit for x in self._entries for _, high in x.allowed)

    def build_rules(self, symbol: str) -> list[Rule]:
        """Build rules for `symbol` that derive exactly the sentences with a value in the range."""
        restrictor = Restrictor(self.pack)
        alternatives = [
            (restricted, entry.weight)
            for entry in self._entries
            if (restricted := restrictor.restrict(entry.symbol, entry.allowed)).mass
        ]
        if not alternatives:
            raise InputError(f"no value of {self.name} is in the range of {self.uri}")
        return build_rules(Category(symbol, {VALUE: Spoken(type_uri=self.uri)}), alternatives)

    def compute_value(self, words: Sequence[str]) -> Any:
        """Return the normalised value of `words`, or None if they are no sentence of this type."""
        words = [normalize_word(word) for word in words]
        for entry in self._entries:
            for value in self.pack.parse_values(entry.symbol, words):
                if clip_intervals(entry.allowed, measure_value(value), measure_value(value)):
                    return entry.convert(value)
        return None

    def is_misreading(self, words: Sequence[str], tokens: Sequence[str]) -> bool:
        """Whether `tokens`, a reading of the written `words`, has a value that they do not have.

        "20 5" can be read as "twenty five", which is neither the number nor the digits "25".
        """
        if self.name in SEQUENCE_TYPES:
            pattern = "".join(f"(?>.*?{x})" for x in re.findall("[0-9]+", " ".join(words)))
            has_other_type = any(map(_DECIMAL_OR_CLOCK.fullmatch, words))
            return has_other_type or not re.match(pattern, self.compute_value(tokens) or "")
        if self.name == "date":
            return False
        # A time's hour and minutes may be two numerals, but "10-15" is no time.
        runs = words if self.name == "time" else ["-".join(words)]
        return any(
            is_numeral(first) and is_numeral(second)
            for run in runs
            for first, second in itertools.pairwise(run.split("-"))
        )

    def list_sentences(self, value: str) -> list[tuple[str, ...]]:
        """List the shortest sentences that may have `value`, which is written as `min` is.

        A string of characters is read one by one.
        """
        if self.name in SEQUENCE_TYPES:
            symbol = "Character" if self.name == "code" else "DigitText"
            words = sorted(self.pack.collect_words(symbol))
            names = [
                [(word,) for word in words if character in self.pack.parse_values(symbol, [word])]
                for character in value.upper()
            ]
            return combine_readings(names)
        bounds = {} if self.name == "boolean" else {"min": value, "max": value}
        today = {"today": datetime.date.today().isoformat()} if self.name == "date" else {}
        try:
            entries = BuiltinType(self.name, today | self.parameters | bounds)._entries
        except InputError:
            return []
        symbols = (Restrictor(self.pack).restrict(x.symbol, x.allowed) for x in entries)
        sentences = (words for symbol in symbols for words in symbol.iterate_sentences())
        return heapq.nsmallest(_MAX_SENTENCES_PER_VALUE, sentences, key=len)


@functools.lru_cache(256)
def load_type(uri: str) -> BuiltinType:
    """Return the type of a URI such as `digits?length=4`. Raises InputError if it is invalid."""
    return BuiltinType(*parse_type_uri(uri))


def parse_type_uri(uri: str) -> tuple[str, dict[str, str]]:
    """Split a URI into the type's name and its parameters. `builtin:grammar/` is optional."""
    name, _, query = uri.removeprefix("builtin:").removeprefix("grammar/").partition("?")
    parameters = {}
    for assignment in filter(None, re.split("[;&]", query)):
        key, _, value = assignment.partition("=")
        if not re.fullmatch(r"[^\s=<>]+", value):
            raise InputError(f"a parameter is written name=value, got {assignment!r}")
        if key in parameters:
            raise InputError(f"the parameter {key} is given twice")
        parameters[key] = value
    return name, parameters


def build_type_rules(
    symbol: str, uri: str, language: str = DEFAULT_LANGUAGE, today: datetime.date | None = None
) -> list[Rule]:
    """Build the rules of `symbol` for a type's `uri`, whose parameters override the arguments.

    Raises:
        InputError: If `uri` is invalid, or no value is in its range.
    """
    name, parameters = parse_type_uri(uri)
    if name == TEXT_TYPE:
        if parameters:
            raise InputError(f"text takes no parameters, got {', '.join(parameters)}")
        return build_text_rules(symbol)
    if language != DEFAULT_LANGUAGE:
        parameters.setdefault("language", language)
    if today and name == "date":
        parameters.setdefault("today", today.isoformat())
    return BuiltinType(name, parameters).build_rules(symbol)


def compute_spoken_value(spoken: Spoken, words: Sequence[str]) -> Any:
    """Return the value that `spoken` gives to `words`, or None if they have no such value."""
    if spoken.type_uri:
        return load_type(spoken.type_uri).compute_value(words)
    return parse_number_words(words) if spoken.as_number else join_words(words)


def parse_number_words(words: Sequence[str]) -> int | None:
    """Return the value of an English number or string of digits, or None for any other `words`."""
    pack = load_english_pack()
    words = [normalize_word(word) for word in words]
    if 1 < len(words) < _MAX_DIGIT_STRING_WORDS:
        digits = [pack.parse_values("Digit", [word]) for word in words]
        if all(digits):
            return int("".join(str(values[0]) for values in digits))
    # A rule may cover only the "a" of "a dozen", or only the "and five" of a larger number.
    symbols = ("Cardinal", "FirstUnit", "AfterHundred")
    return next((int(x) for symbol in symbols for x in pack.parse_values(symbol, words)), None)


def _check_name(kind: str, name: str, known: Collection[str]) -> None:
    if name not in known:
        (nearest,) = difflib.get_close_matches(name.lower(), known, 1, cutoff=0.0)
        raise InputError(f"{name!r} is not a {kind}; the nearest is {nearest}")
