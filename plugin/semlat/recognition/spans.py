"""Aligning a grammar's sentence with the unconstrained hypothesis."""

import itertools
import re
from collections.abc import Sequence
from typing import NamedTuple

import kaldialign
from rapidfuzz.distance import Levenshtein

from semlat.grammar.carriers import find_carriers
from semlat.grammar.model import DEFAULT_LANGUAGE
from semlat.grammar.types.written_forms import verbalize_word
from semlat.lattice.segmentation import has_unspaced_script, split_units
from semlat.lattice.symbols import is_filler, normalize_word, strip_punctuation

_GAP = ""
_NUMBER_SIGN = re.compile(r"#[1-9]\d*\W?")
"""As in "room #2". Only `#0` is a disambiguation symbol that occurs among words."""


class Span(NamedTuple):
    """A maximal run in which the two word sequences differ. One side may be empty."""

    hypothesis_range: range
    sentence_range: range
    hypothesis_units: tuple[str, ...]
    """The words of `hypothesis_range` that differ, as `normalize_words` spells them."""
    sentence_units: tuple[str, ...]


def normalize_words(words: Sequence[str]) -> list[tuple[int, str]]:
    """Split `words` into comparable units, each with the index of its word.

    Case, punctuation and fillers are dropped. Numerals are spelled out, and hyphenated words and
    unspaced scripts are split.
    """
    return [(index, unit) for index, word in enumerate(words) for unit in _normalize_word(word)]


def _normalize_word(word: str) -> Sequence[str]:
    if word.isascii() and word.isalpha():
        return (word.lower(),)
    if _NUMBER_SIGN.fullmatch(word):
        word = word[1:]
    if is_filler(word):
        return ()
    if has_unspaced_script(word):
        return [normalize_word(unit) for unit in split_units(word)]
    bare = strip_punctuation(normalize_word(word))
    if readings := verbalize_word(bare):
        return readings[0]
    parts = filter(None, bare.split("-"))
    return [unit for part in parts for unit in (verbalize_word(part) or [(part,)])[0]]


def find_skipped_words(
    hypothesis: Sequence[str], sentence: Sequence[str], language: str = DEFAULT_LANGUAGE
) -> set[int]:
    """Index the fillers and carrier phrases of `hypothesis` for which `sentence` has no words."""
    if hypothesis == sentence or (carriers := find_carriers(hypothesis, language)).is_empty:
        return set()
    indexed_hypothesis = normalize_words(hypothesis)
    sentence_units = [unit for _, unit in normalize_words(sentence)]

    def measure_distance(selection: Sequence[int]) -> int:
        units = [unit for index, unit in indexed_hypothesis if index in selection]
        return Levenshtein.distance(units, sentence_units)

    return set(range(len(hypothesis))) - set(min(carriers.list_selections(), key=measure_distance))


def find_spans(
    hypothesis: Sequence[str], sentence: Sequence[str], language: str = DEFAULT_LANGUAGE
) -> list[Span]:
    """Find where `sentence` differs from `hypothesis`, under a minimum edit distance alignment.

    The words that `find_skipped_words` gives are no difference.
    """
    skipped = find_skipped_words(hypothesis, sentence, language)
    indexed_hypothesis = [pair for pair in normalize_words(hypothesis) if pair[0] not in skipped]
    indexed_sentence = normalize_words(sentence)
    hypothesis_units = [unit for _, unit in indexed_hypothesis]
    sentence_units = [unit for _, unit in indexed_sentence]
    if hypothesis_units == sentence_units:
        return []
    spans = []
    hypothesis_begin = sentence_begin = 0
    pairs = kaldialign.align(hypothesis_units, sentence_units, _GAP, sclite_mode=True)
    for is_equal, run in itertools.groupby(pairs, lambda pair: pair[0] == pair[1]):
        hypothesis_run, sentence_run = (
            tuple(filter(None, side)) for side in zip(*run, strict=True)
        )
        if not is_equal:
            hypothesis_range = _get_range(indexed_hypothesis, hypothesis_begin, len(hypothesis_run))
            sentence_range = _get_range(indexed_sentence, sentence_begin, len(sentence_run))
            spans.append(Span(hypothesis_range, sentence_range, hypothesis_run, sentence_run))
        hypothesis_begin += len(hypothesis_run)
        sentence_begin += len(sentence_run)
    return spans


def _get_range(indexed_units: Sequence[tuple[int, str]], begin: int, count: int) -> range:
    """The words of `count` units from `begin` on; for none, the empty range at that position."""
    if count:
        return range(indexed_units[begin][0], indexed_units[begin + count - 1][0] + 1)
    position = indexed_units[begin - 1][0] + 1 if begin else 0
    return range(position, position)
