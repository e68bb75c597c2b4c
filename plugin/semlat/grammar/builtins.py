"""Built-in rules: phrase lists and free text."""

import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np

from semlat.errors import InputError
from semlat.grammar.model import ANY_WORD, HIDDEN, Atom, Category, Rule, Spoken
from semlat.lattice.symbols import normalize_word

Phrases: TypeAlias = Iterable[str] | Mapping[str, Atom]
"""Phrases, or each phrase with its value."""

VALUE = "value"
"""The feature in which a list, free text or a built-in type stores its value."""
MAX_RULES = 2_000_000
PHRASE_START = "\0"

_FREE_WORD_PROBABILITY = 0.01
SMALL_NUMBERS = (  # noqa: SIM905
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen "
    "fifteen sixteen seventeen eighteen nineteen"
).split()
TENS = ["twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
_PUNCTUATION_MARKS = """,;:!?"“”()"""
_PUNCTUATION = re.compile(rf"""[{_PUNCTUATION_MARKS}]|(?<=\w\w)\.(?=\s|$)""")


def split_spoken_words(text: str) -> tuple[str, ...]:
    """Split `text` into words without punctuation. A single letter keeps its full stop."""
    is_plain = text.replace(" ", "").isalpha()  # fast path that avoids the regex
    return tuple((text if is_plain else _PUNCTUATION.sub(" ", text)).split())


def check_rule_count(rules: Sequence[Rule]) -> None:
    """Raise InputError past `MAX_RULES`. One list or type can add many rules."""
    if len(rules) > MAX_RULES:
        raise InputError(f"the grammar is past the limit of {MAX_RULES:,} rules")


class ListRules(Sequence[Rule]):
    """One unweighted rule of `name` per phrase that has a word.

    The phrases are processed as one string, and a `Rule` is built only when it is read.

    Attributes:
        text: All phrases without punctuation, with the word `PHRASE_START` before each.
        words: The words of `text`, normalized.
        splits: The row splits of `words`, by phrase.

    Raises:
        TypeError: If `phrases` is not a collection of strings.
    """

    def __init__(self, name: str, phrases: Phrases) -> None:
        if isinstance(phrases, str | bytes) or not isinstance(phrases, Iterable):
            raise TypeError(
                f"phrases for the list {name} must be a collection of strings, "
                f"got {type(phrases).__name__}"
            )
        texts = list(phrases)
        if not all(issubclass(kind, str) for kind in set(map(type, texts))):
            invalid = next(text for text in texts if not isinstance(text, str))
            raise TypeError(f"phrases for the list {name} must be strings, got {invalid!r}")
        self.name = name
        self._values = list(phrases.values()) if isinstance(phrases, Mapping) else None
        self._phrases = texts if self._values else list(dict.fromkeys(texts))
        self._split_phrases()
        if not (has_words := np.diff(self.splits) > 1).all():
            self._phrases = list(itertools.compress(self._phrases, has_words))
            self._values = self._values and list(itertools.compress(self._values, has_words))
            self._split_phrases()

    def _split_phrases(self) -> None:
        phrases = self._phrases
        if PHRASE_START in "".join(phrases):
            phrases = [phrase.replace(PHRASE_START, " ") for phrase in phrases]
        text = f" {PHRASE_START} ".join(["", *phrases])
        has_punctuation = any(mark in text for mark in _PUNCTUATION_MARKS + ".")
        self.text = _PUNCTUATION.sub(" ", text) if has_punctuation else text
        if self.text.isascii():
            self.words = self.text.lower().split()
        else:
            self.words = list(map(normalize_word, self.text.split()))
        is_start = np.fromiter(self.words, object) == np.array([PHRASE_START], object)
        self.splits = np.append(np.flatnonzero(is_start), len(self.words))

    @cached_property
    def spellings(self) -> list[str]:
        """The normalized letters of each phrase, without spaces."""
        return "".join(self.words).split(PHRASE_START)[1:]

    @cached_property
    def _phrase_texts(self) -> list[str]:
        return self.text.split(PHRASE_START)[1:]

    def __len__(self) -> int:
        return len(self._phrases)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index := range(len(self))[index], range):
            return [self[x] for x in index]
        value = self._values[index] if self._values else self._phrases[index].strip()
        return Rule(Category(self.name, {VALUE: value}), tuple(self._phrase_texts[index].split()))


def build_list_rules(name: str, phrases: Phrases) -> list[Rule]:
    """Build all the rules of `ListRules`."""
    return list(ListRules(name, phrases))


def build_text_rules(name: str) -> list[Rule]:
    """Build rules for one or more arbitrary words. A cost per word favours the grammar's words."""
    words = Category(f"{HIDDEN}{name} words")
    return [
        Rule(Category(name, {VALUE: Spoken()}), (words,), 1.0),
        Rule(words, (ANY_WORD,), _FREE_WORD_PROBABILITY),
        Rule(words, (words, ANY_WORD), _FREE_WORD_PROBABILITY),
    ]
