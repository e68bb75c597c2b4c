"""Finding fillers and carrier phrases, such as those of "uh, the amount is ... please"."""

import functools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from rapidfuzz import process
from rapidfuzz.distance import Levenshtein

from semlat.grammar.contradictions import count_negations
from semlat.grammar.types.intervals import ALL_INTEGERS
from semlat.grammar.types.language_pack import LanguagePack, find_language_pack
from semlat.grammar.types.restriction import Restrictor
from semlat.grammar.types.written_forms import verbalize_word
from semlat.lattice.symbols import is_filler, normalize_word, strip_punctuation

_MAX_WORDS = 100
_MAX_PHRASE_WORDS = 7
_MAX_CARRIERS = 6
"""At each end."""
_MAX_MISHEARD_WORDS = 2
"""At the start of a value that has an introduction."""
_MIN_FUZZY_LETTERS = 11
_MAX_FUZZY_DISTANCE = 0.3

_Phrases = frozenset[tuple[str, ...]]


class Carriers(NamedTuple):
    """The words of an utterance that a grammar may skip. All numbers index those words."""

    begins: list[int]
    """Where the sentence may begin, in ascending order from 0."""
    ends: list[int]
    """Where it may end, in descending order from the word count."""
    fillers: frozenset[int]

    @property
    def is_empty(self) -> bool:
        return len(self.begins) == len(self.ends) == 1 and not self.fillers

    def is_skippable(self, index: int) -> bool:
        return index in self.fillers or not self.begins[-1] <= index < self.ends[-1]

    def list_selections(self) -> list[tuple[int, ...]]:
        """List the non-empty selections of words that may remain, the longest first."""
        ranges = [range(begin, end) for begin in self.begins for end in self.ends]
        selections = [
            tuple(index for index in indices if index not in skipped)
            for skipped in (frozenset[int](), self.fillers)
            for indices in ranges
        ]
        return sorted(filter(None, dict.fromkeys(selections)), key=len, reverse=True)


def find_carriers(words: Sequence[str], language: str) -> Carriers:
    """Find what the `carriers.fcfg` of `language` lists. Case and punctuation are ignored."""
    pack = find_language_pack(language)
    if not pack or len(words) > _MAX_WORDS:
        return Carriers([0], [len(words)], frozenset())
    bare = ["" if is_filler(word) else strip_punctuation(normalize_word(word)) for word in words]
    fillers = frozenset(
        i for i, word in enumerate(bare) if (word,) in _list_phrases(pack, "Filler")
    )
    indices = [index for index, word in enumerate(bare) if word and index not in fillers]
    spoken = tuple(
        next(iter(verbalize_word(word, language)), (word,))[0] if re.search(r"\d", word) else word
        for word in map(bare.__getitem__, indices)
    )
    begins = [indices[count - 1] + 1 for count in _find_begins(pack, spoken)]
    ends = [indices[count] for count in _find_ends(pack, spoken)]
    return Carriers([0, *begins], [len(words), *ends], fillers)


@functools.cache
def _list_phrases(pack: LanguagePack, symbol: str) -> _Phrases:
    if symbol not in pack.rules:
        return frozenset()
    return frozenset(Restrictor(pack).restrict(symbol, ALL_INTEGERS).iterate_sentences())


def _match_phrases(
    pack: LanguagePack, symbol: str, words: tuple[str, ...], begin: int
) -> list[int]:
    """List the ends of the phrases of `symbol` that start at `begin`."""
    ends = range(begin + 1, min(begin + _MAX_PHRASE_WORDS, len(words)) + 1)
    return [end for end in ends if words[begin:end] in _list_phrases(pack, symbol)]


def _find_begins(pack: LanguagePack, words: tuple[str, ...]) -> list[int]:
    """List the lengths of the prefixes that are carriers."""
    value_starts = {i for i in range(len(words)) if _match_phrases(pack, "ValueStart", words, i)}
    introductions = [
        end
        for end in _iterate_introduction_ends(pack, words)
        if not value_starts.isdisjoint(range(end, end + _MAX_MISHEARD_WORDS + 1))
    ]
    is_valid = dict.fromkeys([0, *introductions], True)
    for begin in range(len(words)):
        if begin not in is_valid:
            continue
        is_digit = bool(_match_phrases(pack, "MisheardDigit", words, begin))
        for symbol in ("Opening", "ValueOpening"):
            for end in _match_phrases(pack, symbol, words, begin):
                is_allowed = symbol == "Opening" or (
                    end in value_starts and _is_value(pack, words[end:])
                )
                is_allowed &= words[end - 1] not in words[end : end + 1]  # a grammar may count it
                is_valid[end] = is_valid.get(end, False) or (is_allowed and not is_digit)
    return sorted(end for end in is_valid if end and is_valid[end])[-_MAX_CARRIERS:]


def _is_value(pack: LanguagePack, words: tuple[str, ...]) -> bool:
    """Whether at least half of `words`, before any closing, are words of values."""
    words = words[: min(_find_ends(pack, words), default=len(words)) or 1]
    return 2 * sum(word in _list_value_words(pack) for word in words) >= len(words)


@functools.cache
def _list_value_words(pack: LanguagePack) -> set[str]:
    return pack.collect_words("ValueStart") | pack.collect_words("ValueUnit")


def _iterate_introduction_ends(pack: LanguagePack, words: tuple[str, ...]) -> Iterator[int]:
    """A long introduction may be misspelled. It then ends where its spelling fits best."""
    endings, spellings = _index_introductions(pack)
    # A last word that is far from any introduction's could be a misspelled digit.
    possible_ends = [
        end
        for end, word in enumerate(words, 1)
        if any(Levenshtein.distance(word, ending) <= 1 for ending in endings)
    ]
    for begin in range(possible_ends[-1] if possible_ends else 0):
        ends = _match_phrases(pack, "Introduction", words, begin)
        distances = {
            end: _measure_distance(words[begin:end], spellings)
            for end in possible_ends
            if begin < end <= begin + _MAX_PHRASE_WORDS and not ends
        }
        if distances and min(distances.values()) <= _MAX_FUZZY_DISTANCE:
            ends = [min(distances, key=distances.__getitem__)]
        yield from (end for end in ends if not _has_caveat(pack, words[:end]))


def _measure_distance(words: Sequence[str], spellings: Sequence[str]) -> float:
    match = process.extractOne("".join(words), spellings, scorer=Levenshtein.normalized_distance)
    return match[1] if match else 1.0


@functools.cache
def _index_introductions(pack: LanguagePack) -> tuple[set[str], list[str]]:
    """Return the introductions' last words, and the long ones without their spaces."""
    phrases = _list_phrases(pack, "Introduction")
    spellings = [text for text in map("".join, phrases) if len(text) >= _MIN_FUZZY_LETTERS]
    return {phrase[-1] for phrase in phrases}, spellings


def _has_caveat(pack: LanguagePack, words: Sequence[str]) -> bool:
    caveats = _list_phrases(pack, "Caveat")
    return bool(count_negations(words)) or any((word,) in caveats for word in words)


def _find_ends(pack: LanguagePack, words: tuple[str, ...]) -> list[int]:
    """List where the suffixes that are carriers start, the last first."""
    ends = [len(words)]
    for begin in reversed(range(len(words))):
        if not set(ends).isdisjoint(_match_phrases(pack, "Closing", words, begin)):
            ends.append(begin)
    return ends[1 : _MAX_CARRIERS + 1]
