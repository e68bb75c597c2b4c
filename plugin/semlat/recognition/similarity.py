"""How alike two word sequences sound, and how common their words are."""

import functools
import itertools
import re
from collections.abc import Callable, Iterable, Sequence

from rapidfuzz.distance import Levenshtein

from semlat.lm.ngram import NgramModel, load_lm
from semlat.phonetics.pronunciations import Pronunciation, Pronunciations, load_pronunciations

MIN_LOG_FREQUENCY = -18.0
"""The natural log probability of a word that the unigrams lack."""

_MAX_PRONUNCIATIONS = 8
_PHONE_CLASSES = (
    "AA AO AH AE AW AY, EH EY IH IY Y, OW OY UH UW W, ER R, L, M N NG, P B, T D, K G, "
    "F V TH DH HH, S Z, SH ZH CH JH"
)
_CLASS_BY_PHONE = {phone: group for group in _PHONE_CLASSES.split(",") for phone in group.split()}
_LETTER_CLASSES = str.maketrans("ckqgszdbvyieouaw", "kkkksstpfiiiaaaa", "h'")
_REPEATED_LETTER = re.compile(r"(.)\1+")


class SoundLexicon:
    """Compares case-folded words by the pronunciations that `look_up` gives, if it has any."""

    def __init__(self, look_up: Callable[[str], Iterable[Pronunciation]]) -> None:
        self._look_up = look_up

    def is_word(self, unit: str) -> bool:
        return any(self._look_up(unit))

    def is_homophone(self, first: Sequence[str], second: Sequence[str]) -> bool:
        """Whether two word sequences have the same letters or share a pronunciation."""
        if "".join(first).replace("'", "") == "".join(second).replace("'", ""):
            return True
        return not set(self.pronounce(first)).isdisjoint(self.pronounce(second))

    def measure_distance(self, first: Sequence[str], second: Sequence[str]) -> tuple[float, float]:
        """Measure the edit distance in sound, in which similar sounds count as half an edit.

        Letters stand in for phones if either side has an unlisted word.

        Returns:
            The number of edits, and that as a fraction of the longer side.
        """
        if self.is_homophone(first, second):
            return 0.0, 0.0
        pairs = list(itertools.product(self.pronounce(first), self.pronounce(second)))
        if pairs:
            return min(_average_distances(*pair, *map(_get_phone_classes, pair)) for pair in pairs)
        letters = [_REPEATED_LETTER.sub(r"\1", "".join(units)) for units in (first, second)]
        return _average_distances(*letters, *(text.translate(_LETTER_CLASSES) for text in letters))

    def pronounce(self, units: Sequence[str]) -> list[Pronunciation]:
        """The first few pronunciations of a word sequence; none if one of `units` is unlisted."""
        combinations = itertools.product(*map(self._look_up, units))
        return [sum(parts, ()) for parts in itertools.islice(combinations, _MAX_PRONUNCIATIONS)]


@functools.cache
def _load_english_pronunciations() -> Pronunciations:
    return load_pronunciations()


@functools.cache
def _load_unigrams() -> NgramModel:
    return load_lm()


ENGLISH_LEXICON = SoundLexicon(lambda unit: _load_english_pronunciations().listed.get(unit, ()))


def get_log_frequency(units: Sequence[str]) -> float:
    """The English unigram log probability of the rarest of one or more `units`."""
    model = _load_unigrams()
    if model.find_oov_words(units):
        return MIN_LOG_FREQUENCY
    return max(float(model.trie.logprob[model.get_word_ids(units) + 1].min()), MIN_LOG_FREQUENCY)


def _get_phone_classes(phones: Pronunciation) -> list[str]:
    return [_CLASS_BY_PHONE.get(phone, phone) for phone in phones]


def _average_distances(*sequences: Sequence[str]) -> tuple[float, float]:
    """`sequences` are both sides, and then both sides as classes of similar sounds."""
    first, second, first_classes, second_classes = sequences
    exact_edits = Levenshtein.distance(first, second)
    edits = (exact_edits + Levenshtein.distance(first_classes, second_classes)) / 2
    return edits, edits / max(len(first), len(second), 1)
