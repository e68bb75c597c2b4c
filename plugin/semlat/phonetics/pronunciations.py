"""A pronunciation lexicon, with grapheme-to-phoneme conversion for out-of-vocabulary words."""

import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property, lru_cache, partial
from pathlib import Path

import numpy as np

from semlat.arrays import Array, pack_words, unpack_words
from semlat.cache import load_or_build_arrays
from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import PathLike
from semlat.formats.tables import read_lexicon
from semlat.lattice.symbols import is_special_symbol, normalize_unicode, normalize_word
from semlat.lm.ngram import BUNDLED_LM, locate_model
from semlat.phonetics.letters import LetterToSound, align_letters

Pronunciation = tuple[str, ...]
Lexicon = Mapping[str, Iterable[Sequence[str]]]

MAX_WORD_LETTERS = 60

_PROBABILITY = re.compile(r"[01]\.\d+(e-\d+)?|1")
_STRESSED_VOWEL = re.compile(r"(A[AEHOWY]|E[HRY]|I[HY]|O[WY]|U[HW])[012]")
_NO_VOWEL = re.compile(r"[b-df-hj-np-tv-xz]+")
_SAMPLE_WORDS = 3000
_WORDS_PER_STRING = 15


class _PackedLexicon(Mapping[str, list[Pronunciation]]):
    """Stores pronunciations as text and splits them on lookup, which makes loading fast."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        words = unpack_words(arrays["words"])
        pronunciations = unpack_words(arrays["sounds"])
        self._pronunciations_by_word = dict(zip(words, pronunciations, strict=True))

    def __getitem__(self, word: str) -> list[Pronunciation]:
        return [tuple(text.split(" ")) for text in self._pronunciations_by_word[word].split("\t")]

    def __contains__(self, word: object) -> bool:
        return word in self._pronunciations_by_word

    def __iter__(self) -> Iterator[str]:
        return iter(self._pronunciations_by_word)

    def __len__(self) -> int:
        return len(self._pronunciations_by_word)


def _pack_lexicon(listed: Lexicon) -> dict[str, Array]:
    pronunciations = {
        normalize_word(word): joined
        for word, alternatives in listed.items()
        if (joined := "\t".join(dict.fromkeys(filter(None, map(" ".join, alternatives)))))
    }
    if not pronunciations:
        raise InputError("the lexicon has no lines of `word phone phone ...`")
    phones = sorted(set(" ".join(pronunciations.values()).split()))
    columns = {"words": pronunciations, "sounds": pronunciations.values(), "phones": phones}
    return {name: pack_words(column) for name, column in columns.items()}


class Pronunciations:
    """A lexicon. `listed` maps each normalized word to its pronunciations, the default first."""

    def __init__(
        self,
        listed: Lexicon | Callable[[], Lexicon],
        source: Path | None = None,
        cache_key: str = "",
    ) -> None:
        """A callable `listed` is called only if the cache lacks `source` under `cache_key`."""

        def build_arrays() -> dict[str, Array]:
            return _pack_lexicon(listed() if callable(listed) else listed)

        arrays = (
            load_or_build_arrays(source, f"lexicon 1 {cache_key}", build_arrays)
            if source
            else build_arrays()
        )
        self.listed = _PackedLexicon(arrays)
        self.phones = frozenset(unpack_words(arrays["phones"]))
        self._source = source
        self._cache_key = cache_key
        self._predictions: dict[str, list[Pronunciation]] = {}

    def __call__(self, word: str) -> list[Pronunciation]:
        """Return the listed pronunciations, or else a predicted one; empty if prediction fails."""
        if (word := normalize_word(word)) in self.listed:
            return self.listed[word]
        if word not in self._predictions:
            self._predictions[word] = (
                [phones] if (phones := self._predict_pronunciation(word)) else []
            )
        return self._predictions[word]

    def sample_speech(self, frequencies: Mapping[str, float]) -> list[Pronunciation]:
        """Return phone strings of words drawn by `frequencies`, with a fixed seed."""
        words = [word for word in frequencies if word in self.listed] or list(self.listed)
        weights = np.array([frequencies.get(word, 1.0) for word in words])
        shape = (_SAMPLE_WORDS // _WORDS_PER_STRING, _WORDS_PER_STRING)
        word_indices = np.random.default_rng(0).choice(len(words), shape, p=weights / weights.sum())
        return [
            sum((self.listed[words[index]][0] for index in row), ())
            for row in word_indices.tolist()
        ]

    def _predict_pronunciation(self, word: str) -> Pronunciation:
        if len(word) > MAX_WORD_LETTERS or is_special_symbol(word):
            return ()
        unaccented = "".join(
            character
            for character in unicodedata.normalize("NFKD", word)
            if not unicodedata.combining(character)
        )
        if unaccented in self.listed:
            return self.listed[unaccented][0]
        letter_names = [self.listed.get(f"{letter}.") or self.listed.get(letter) for letter in word]
        if _NO_VOWEL.fullmatch(word) and all(letter_names):  # initials, such as NHS
            return tuple(
                phone for alternatives in letter_names if alternatives for phone in alternatives[0]
            )
        return self._letter_to_sound(word) or self._letter_to_sound(unaccented)

    @cached_property
    def _letter_to_sound(self) -> LetterToSound:
        entries = [
            (word, alternatives[0])
            for word, alternatives in self.listed.items()
            if word.replace("'", "").isalpha()
        ] or [(word, alternatives[0]) for word, alternatives in self.listed.items()]
        if self._source is None:
            return LetterToSound(align_letters(entries))
        cache_key = f"letters 1 {self._cache_key}"
        return LetterToSound(
            load_or_build_arrays(self._source, cache_key, lambda: align_letters(entries))
        )


def load_pronunciations(
    path: PathLike | None = None, encoding: str = DEFAULT_ENCODING
) -> Pronunciations:
    """Read lines of `word phone phone ...`, as in CMUdict and Kaldi; by default PocketSphinx's.

    Variant numbers, Kaldi's probabilities and ARPAbet's stress digits are dropped.

    Raises:
        InputError: If the file has no entries, or a word has no phones.
    """
    if not path:
        source = locate_model(BUNDLED_LM).with_name("cmudict-en-us.dict")
        return Pronunciations(partial(read_lexicon, source), source)

    def read_entries() -> Lexicon:
        return {
            word: map(_strip_annotations, alternatives)
            for word, alternatives in read_lexicon(path, encoding).items()
        }

    try:
        return Pronunciations(read_entries, Path(path), f"bare {encoding}")
    except InputError as error:
        raise error.add_location(path) from None


def _strip_annotations(phones: list[str]) -> list[str]:
    has_probability = len(phones) > 1 and bool(_PROBABILITY.fullmatch(phones[0]))
    return [*map(_strip_stress, phones[has_probability:])]


@lru_cache(maxsize=1024)
def _strip_stress(phone: str) -> str:
    return _STRESSED_VOWEL.sub(r"\1", normalize_unicode(phone))
