"""The spans of a document's transcripts that a hotword could replace."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from semlat.arrays import Ints, compute_row_splits, make_readonly_array
from semlat.biasing.phrases import build_phrases
from semlat.biasing.spoken_forms import UNIT_PATTERN, normalize_unit
from semlat.biasing.vocabulary import WordTable, load_vocabulary
from semlat.lattice.symbols import is_special_symbol

_MAX_UNKNOWN_FRACTION = 0.3
_FOREIGN_LOGPROB = -10.0
_SENTENCE_END = re.compile(r"[.?!:;\u2026\u3002]")
_JOINERS = ("", "-", "\u2010", "\u2011")
_INITIAL = re.compile(r"(?:\w\.)*[A-Z]|St|Dr|Mr|Ms|Mrs|Mt")
_SUFFIX = re.compile(r"(?:(?<=[sxz])|(?<=[cs]h))(?P<syllable>'s|es)$|'s$|(?<=..[^s])s$")
_NON_SPEECH = re.compile(r"\S*://\S*|\S+@\S+|\W*")


class _Unit(NamedTuple):
    """A match of `UNIT_PATTERN` in a transcript word."""

    begin: int
    end: int
    spoken_words: tuple[str, ...]
    suffix_letter_count: int
    suffix_phone_count: int
    is_capitalized: bool
    has_digit: bool
    separator: int
    """What follows: 0 for a space or hyphen, 1 for other punctuation, 2 for a sentence end."""


class Units(NamedTuple):
    """One row for each unit (a word, or a part of a hyphenated word) of a document."""

    utterance_ids: Ints
    word_indices: Ints
    """The index of the unit's word in its utterance."""
    sentence_ids: Ints
    begins: Ints
    """The unit's character range in its word."""
    ends: Ints
    suffix_letter_counts: Ints
    suffix_phone_counts: Ints
    is_capitalized: Ints
    has_digit: Ints
    separators: Ints


class Spans:
    """Every run of units, within a sentence, that has at most `max_word_count` spoken words.

    A run that ends in a plural or possessive suffix also occurs a second time, as its stem.

    Attributes:
        spoken_words: The normalised words of all units.
        word_splits: Unit u has `spoken_words[word_splits[u] : word_splits[u + 1]]`.
        first_units, last_units, is_stem, phrases: One entry for each span.
    """

    def __init__(self, utterances: Sequence[Sequence[str]], max_word_count: int) -> None:
        self.utterances = utterances
        self.spoken_words: list[str] = []
        rows = []
        word_counts = []
        sentence_id = 0
        for utterance_id, words in enumerate(utterances):
            sentence_id += 1
            for word_index, word in enumerate(words):
                units = _split_word(word)
                sentence_id += not units
                for unit in units:
                    rows.append((utterance_id, word_index, sentence_id, *unit[:2], *unit[3:]))
                    word_counts.append(len(unit.spoken_words))
                    self.spoken_words += unit.spoken_words
                    sentence_id += unit.separator == 2
        self.units = Units(*np.array(rows, np.int64).reshape(-1, len(Units._fields)).T.copy())
        self.word_splits = compute_row_splits(word_counts).astype(np.int64)
        self.words = _discount_unknown_words(load_vocabulary().encode_words(self.spoken_words))

        first, extra_count = np.divmod(np.arange(len(rows) * max_word_count), max_word_count)
        is_inside = first + extra_count < len(rows)
        first, last = first[is_inside], (first + extra_count)[is_inside]
        is_valid = self.units.sentence_ids[first] == self.units.sentence_ids[last]
        is_valid &= self.word_splits[last + 1] - self.word_splits[first] <= max_word_count
        first, last = first[is_valid], last[is_valid]
        has_suffix = self.units.suffix_letter_counts[last] > 0
        self.first_units = np.concatenate((first, first[has_suffix]))
        self.last_units = np.concatenate((last, last[has_suffix]))
        self.is_stem = np.arange(len(self.first_units)) >= len(first)
        self.phrases = build_phrases(
            self.words,
            self.word_splits[self.first_units],
            self.word_splits[self.last_units + 1],
            self.units.suffix_letter_counts[self.last_units] * self.is_stem,
            self.units.suffix_phone_counts[self.last_units] * self.is_stem,
        )


def _discount_unknown_words(words: WordTable) -> WordTable:
    """In a text that is not English, a word's absence from the lexicons suggests no error."""
    is_unknown = words.lm_ids < 0
    if np.count_nonzero(is_unknown) < _MAX_UNKNOWN_FRACTION * len(is_unknown) + 2:
        return words
    return words._replace(
        logprobs=make_readonly_array(
            np.where(is_unknown, _FOREIGN_LOGPROB, words.logprobs), np.float64
        ),
        is_in_dictionary=make_readonly_array(np.ones(len(is_unknown)), np.bool_),
    )


@lru_cache(1 << 16)
def _split_word(word: str) -> tuple[_Unit, ...]:
    """Split a transcript word. Noise labels, addresses and bare punctuation have no units."""
    if word not in ("&", "+") and (is_special_symbol(word) or _NON_SPEECH.fullmatch(word)):
        return ()
    matches = [match for match in UNIT_PATTERN.finditer(word) if normalize_unit(match[0])]
    units = []
    for index, match in enumerate(matches):
        text = match[0]
        gap_end = matches[index + 1].start() if index + 1 < len(matches) else len(word)
        gap = word[match.end() : gap_end]
        if gap == "." and _INITIAL.fullmatch(text):
            gap = ""
        separator = 0 if gap in _JOINERS else 2 if _SENTENCE_END.search(gap) else 1
        spoken_words = normalize_unit(text)
        suffix = _SUFFIX.search(spoken_words[-1]) if text[-1] in "sS" else None
        units.append(
            _Unit(
                *match.span(),
                spoken_words,
                len(suffix[0]) if suffix else 0,
                1 + bool(suffix["syllable"]) if suffix else 0,
                text.lower() != text and spoken_words[0][:2] not in ("i", "i'"),
                any(map(str.isdigit, text)),
                separator,
            )
        )
    return tuple(units)
