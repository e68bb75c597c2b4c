"""The unconstrained hypothesis of a recogniser that outputs phones, as words."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

from semlat.grammar.contradictions import list_contradicting_words
from semlat.lattice import Word
from semlat.lattice.symbols import normalize_word
from semlat.phonetics.pronunciations import Pronunciation
from semlat.recognition.similarity import SoundLexicon

_MAX_WORDS_PER_SEGMENT = 2
_AUXILIARIES = ("do", "does", "can", "will", "is")
"""So that "do not" is a sequence of known words."""


class PhoneLexicon(SoundLexicon):
    """Also knows each string of phones that is no word, which it spells as in `/hh_ay/`.

    Args:
        look_up: Gives a case-folded word's pronunciations.
        vocabulary: The grammar's words.
    """

    def __init__(
        self, look_up: Callable[[str], Iterable[Pronunciation]], vocabulary: Sequence[str]
    ) -> None:
        super().__init__(self._look_up_unit)
        self._look_up_word = look_up
        self._vocabulary = vocabulary

    def is_word(self, unit: str) -> bool:
        return not unit.startswith("/")

    def group_phones(self, phones: Sequence[Word], sentence: Sequence[Word]) -> list[Word]:
        """Cut timed `phones` at the word boundaries of `sentence`, and name each segment."""

        def locate_phone(phone: Word) -> tuple[int, bool]:
            middle = ((phone.start or 0.0) + (phone.end or 0.0)) / 2
            index = sum((word.end or 0.0) < middle for word in sentence)
            return index, index < len(sentence) and (sentence[index].start or 0.0) <= middle

        segments: list[tuple[list[Word], str]] = []
        for (index, is_inside), group in itertools.groupby(phones, locate_phone):
            segment = list(group)
            expected = sentence[index].word if is_inside else ""
            if segments and not (expected and segments[-1][1]):
                merged = segments[-1][0] + segment  # as "fifteen" is "fifty" and one more phone
                if _get_names(merged) in self._word_by_pronunciation:
                    segments[-1] = merged, expected or segments[-1][1]
                    continue
            segments.append((segment, expected))
        return [word for segment in segments for word in self._name_segment(*segment)]

    def _name_segment(self, phones: Sequence[Word], expected: str) -> list[Word]:
        names = _get_names(phones)
        if expected and names in self._look_up_unit(normalize_word(expected)):
            texts = [expected]
        else:
            texts = next(self._segment_phones(names), [f"/{'_'.join(names)}/"])
        confidence = min(phone.confidence for phone in phones)
        return [Word(text, phones[0].start, phones[-1].end, confidence) for text in texts]

    def _look_up_unit(self, unit: str) -> list[Pronunciation]:
        if self.is_word(unit):
            return list(self._look_up_word(unit))
        return [tuple(unit.strip("/").upper().split("_"))]

    def _segment_phones(
        self, phones: Pronunciation, max_words: int = _MAX_WORDS_PER_SEGMENT
    ) -> Iterator[list[str]]:
        """Yield the word sequences that are pronounced exactly so, longest first word first."""
        for length in range(len(phones), 0, -1) if max_words else ():
            if word := self._word_by_pronunciation.get(phones[:length]):
                rests = self._segment_phones(phones[length:], max_words - 1)
                yield from ([word, *rest] for rest in (rests if phones[length:] else [[]]))

    @cached_property
    def _word_by_pronunciation(self) -> dict[Pronunciation, str]:
        """Of homophones, a word of the grammar wins."""
        words = [*_AUXILIARIES, *list_contradicting_words(self._vocabulary), *self._vocabulary]
        return {phones: word for word in words for phones in self._look_up_word(word)}


def _get_names(phones: Sequence[Word]) -> Pronunciation:
    return tuple(phone.word for phone in phones)
