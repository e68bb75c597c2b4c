"""Matching a recogniser's spelling and segmentation to the words of a grammar."""

import re
from collections.abc import Sequence
from functools import cached_property

from semlat.grammar.network import NO_WORD, OTHER, CompiledGrammar
from semlat.grammar.types.written_forms import combine_readings, is_numeral, verbalize_word
from semlat.lattice import Lattice
from semlat.lattice.retokenization import Reading, Retokenization, retokenize_lattice
from semlat.lattice.segmentation import SegmentationIndex, split_units
from semlat.lattice.symbols import is_filler, normalize_word, strip_punctuation

_UNSPELLED_WORDS = ("OK", "NO", "NOT")
_REWRITABLE = re.compile(r"[-\d]|\w\.\w")
_MAX_CACHED_LABELS = 100_000


class GrammarTokenizer:
    """Rewrites written forms, hyphenated words and unspaced scripts into the words of `network`."""

    def __init__(self, network: CompiledGrammar, language: str) -> None:
        self._language = language
        self._network = network
        self._label_cache: dict[str, int] = {}

    def get_label(self, word: str) -> int:
        """The id of `word`, ignoring case and surrounding punctuation; else NO_WORD or OTHER."""
        if (label := self._label_cache.get(word)) is None:
            if len(self._label_cache) >= _MAX_CACHED_LABELS:
                self._label_cache.clear()
            label = self._label_cache[word] = self._find_label(word)
        return label

    def _find_label(self, word: str) -> int:
        word_ids = self._network.word_ids
        folded = normalize_word(word)
        if (label := word_ids.get(folded, OTHER)) > OTHER:
            return label
        if is_filler(word) or not (bare := strip_punctuation(folded)):
            return NO_WORD
        return max(word_ids.get(bare, OTHER), OTHER)

    def is_known(self, word: str) -> bool:
        """Whether some reading of `word` has only words, or parts of words, of the grammar."""
        return self.get_label(word) != OTHER or any(
            all(map(self._is_known_unit, units)) for units in self.get_readings(word)
        )

    def needs_retokenization(self, words: Sequence[str]) -> bool:
        """Whether any of `words` has a reading other than itself."""
        text = "".join(words)
        if not text.isascii() and self._index:
            return True
        return bool(self._list_spelled_words(words)) or (
            _REWRITABLE.search(text) is not None
            and any(
                self.get_readings(word) != [(word,)] for word in filter(_REWRITABLE.search, words)
            )
        )

    def retokenize(self, lattice: Lattice) -> Retokenization:
        """The identity, if no word of `lattice` needs rewriting."""
        if not self.needs_retokenization(lattice.vocabulary):
            return retokenize_lattice(lattice, None)
        spelled_words = self._list_spelled_words(lattice.vocabulary)

        def get_readings(word: str) -> list[Reading]:
            if word not in spelled_words:
                return self.get_readings(word)
            return [tuple(strip_punctuation(word)), (word,)]

        return retokenize_lattice(lattice, get_readings, self._index or None)

    def _list_spelled_words(self, words: Sequence[str]) -> list[str]:
        """Find capitals that stand for letters, as in "ABC 123". Some models write all words so."""
        candidates = [
            word
            for word in filter(str.isupper, words)
            if self.get_label(word) == OTHER
            and all(x.isalpha() and self.get_label(x) > OTHER for x in strip_punctuation(word))
            and strip_punctuation(word) not in _UNSPELLED_WORDS
        ]
        return candidates if candidates and re.search(r"[a-z\d]", "".join(words)) else []

    @cached_property
    def _index(self) -> SegmentationIndex:
        return SegmentationIndex(self._network.words[OTHER + 1 :])

    def _is_known_unit(self, unit: str) -> bool:
        return self.get_label(unit) != OTHER or self._index.has_unit(unit)

    def get_readings(self, word: str) -> list[Reading]:
        """List the sequences of the grammar's words that `word` can stand for, or else itself."""
        if self._index and not word.isascii():
            return combine_readings([*map(self._get_unit_readings, split_units(word))]) or [("",)]
        return self._get_unit_readings(word)

    def _get_unit_readings(self, unit: str) -> list[Reading]:
        if not _REWRITABLE.search(unit):
            return [(unit,)]
        bare = strip_punctuation(unit)
        parts = bare.split("-")
        is_known = self._is_known_unit(unit)
        if is_known and not is_numeral(bare):
            return [(unit,)]
        candidates = list(verbalize_word(bare, self._language))
        if len(parts) > 1 and all(parts):
            candidates += combine_readings([*map(self._get_unit_readings, parts)])
        candidates += map(self._join_hyphenated, tuple(candidates))
        readings = [
            reading
            for reading in dict.fromkeys(candidates)
            if all(self.get_label(word) > OTHER for word in reading)
        ]
        # Free text can take a one-word reading in place of a word. Both would be two parses.
        is_replaceable = not self._index and any(len(reading) == 1 for reading in readings)
        is_free_text = self._network.has_free_text and not is_replaceable
        return [*readings, (unit,)] if is_known or is_free_text or not readings else readings

    def _join_hyphenated(self, reading: Reading) -> Reading:
        """Join each pair of words that the grammar has as one, such as "twenty-one"."""
        words: list[str] = []
        for word in reading:
            if words and f"{words[-1]}-{word}" in self._network.word_ids:
                words[-1] += f"-{word}"
            else:
                words.append(word)
        return tuple(words)
