"""English words' pronunciations, probabilities and dictionary status, looked up in bulk."""

import itertools
import re
from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from semlat.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    compute_prefix_sums,
    compute_row_splits,
    make_readonly_array,
    pack_words,
    unpack_words,
)
from semlat.biasing.letter_to_sound import SPACE, predict_phones, train_letter_to_sound
from semlat.biasing.prefix_tree import PrefixTree
from semlat.biasing.spoken_forms import NUMBER_WORDS
from semlat.cache import load_or_build_arrays
from semlat.jit import kernel
from semlat.lm.ngram import BUNDLED_LM, load_lm, locate_model
from semlat.lm.trie import UNKNOWN
from semlat.phonetics.pronunciations import load_pronunciations
from semlat.semantics.dictionary import load_dictionary

PHONE_CLASSES = (
    "AA AE AH AO AW AY OW OY UH UW",
    "EH EY IH IY Y",
    "ER R",
    "L W",
    "M N NG",
    "B P",
    "D T DH",
    "G K HH",
    "F V TH",
    "S Z CH JH SH ZH",
)
PHONE_IDS = {phone: index for index, phone in enumerate(" ".join(PHONE_CLASSES).split(), 1)}
UNKNOWN_LOGPROB = -17.0
"""The unigram log probability of a word that the bundled trigram lacks."""
COMMON_LOGPROB = -11.5
"""Words above this unigram log probability, about 5,000, are common; the others are rare."""

_UNLISTED = 0
_LETTER_COUNT = 28
"""The space, any other character, and a to z."""
_MAX_PHONES_PER_LETTER = 7
_NO_VOWEL = re.compile(r"[b-df-hj-np-tv-xz]{2,6}")


class WordTable(NamedTuple):
    """A sequence of normalised words in flat arrays."""

    text: Ints
    """The code points of the words, with one space before each word and after the last."""
    text_splits: Ints
    """The index in `text` of each space."""
    phones: Ints
    phone_splits: Ints
    lm_ids: Ints
    logprobs: Floats
    is_in_dictionary: Bools
    is_number: Bools


class Vocabulary:
    """The bundled trigram, pronouncing lexicon and WordNet, keyed by normalised word."""

    def __init__(self, arrays: Mapping[str, Array]) -> None:
        self.lm = load_lm()
        self._arrays = {
            name: make_readonly_array(array, array.dtype) for name, array in arrays.items()
        }
        self._word_ids = {word: index for index, word in enumerate(unpack_words(arrays["words"]))}
        self._letter_to_sound = PrefixTree(*(self._arrays[name] for name in PrefixTree._fields))
        is_common = (arrays["logprobs"] > COMMON_LOGPROB).tolist()
        self._common_words = frozenset(itertools.compress(self._word_ids, is_common))
        self._is_number = np.zeros(len(self._word_ids), bool)
        self._is_number[[self._word_ids[word] for word in NUMBER_WORDS]] = True

    def get_logprob(self, word: str) -> float:
        """Return the unigram log probability of `word`, or `UNKNOWN_LOGPROB`."""
        return float(self._arrays["logprobs"][self._word_ids.get(word, _UNLISTED)])

    def get_lm_logprobs(self) -> dict[str, float]:
        """Return the unigram log probability of each word of the trigram."""
        pairs = zip(self._word_ids, self._arrays["logprobs"].tolist(), strict=True)
        return dict(itertools.compress(pairs, (self._arrays["lm_ids"] >= 0).tolist()))

    def is_common_word(self, word: str) -> bool:
        return word in self._common_words

    def is_dictionary_word(self, word: str) -> bool:
        return bool(self._arrays["is_in_dictionary"][self._word_ids.get(word, _UNLISTED)])

    def score_spellings(self, words: WordTable) -> Floats:
        """Return the summed log probability of each word's letters and end, by a letter trigram."""
        logprobs = self._arrays["letter_logprobs"][_index_letter_trigrams(words.text)]
        return np.diff(compute_prefix_sums(logprobs)[words.text_splits])

    def encode_words(self, words: Sequence[str]) -> WordTable:
        """Look up `words`. A word outside the lexicon is pronounced by rule."""
        arrays = self._arrays
        ids = np.fromiter(map(self._word_ids.get, words, itertools.repeat(_UNLISTED)), np.int64)
        text = encode_text(" ".join(["", *words, ""]))
        text_splits = make_readonly_array(np.flatnonzero(text == SPACE), np.int64)
        is_spelt_out = np.zeros(len(words), bool)
        for index in np.flatnonzero(ids == _UNLISTED).tolist():
            is_spelt_out[index] = _NO_VOWEL.fullmatch(words[index]) is not None
        phones, phone_splits = _pronounce_words(
            text,
            text_splits,
            ids,
            is_spelt_out,
            arrays["phones"],
            arrays["phone_splits"],
            self._letter_to_sound,
        )
        return WordTable(
            text,
            text_splits,
            make_readonly_array(phones, np.int32),
            make_readonly_array(phone_splits, np.int64),
            make_readonly_array(arrays["lm_ids"][ids], np.int64),
            make_readonly_array(arrays["logprobs"][ids], np.float64),
            make_readonly_array(arrays["is_in_dictionary"][ids], np.bool_),
            make_readonly_array(self._is_number[ids], np.bool_),
        )


def encode_text(text: str) -> Ints:
    """Return the code points of `text` as a read-only array."""
    return np.frombuffer(text.encode("utf-32-le", "replace"), np.int32)


@cache
def load_vocabulary() -> Vocabulary:
    """Return the process's shared `Vocabulary`. The first call on a machine fills the cache."""
    return Vocabulary(
        load_or_build_arrays(locate_model(BUNDLED_LM), "biasing 2", _compile_vocabulary)
    )


def _compile_vocabulary() -> dict[str, Array]:
    lexicon = load_pronunciations().listed
    dictionary = load_dictionary().lexicon
    lm = load_lm()
    all_words = {*lexicon, *lm.vocabulary, *dictionary.words}
    long_words = sorted(word for word in all_words if re.fullmatch(r"[a-z][a-z']+", word))
    words = ["", *"abcdefghijklmnopqrstuvwxyz", *long_words]  # a letter's id is its rank
    pronunciations = [lexicon[word][0] if word in lexicon else () for word in words]
    entries = [entry for entry in zip(words, pronunciations, strict=True) if entry[1]]
    lm_ids = lm.get_word_ids(words)
    lm_ids[_UNLISTED] = UNKNOWN
    logprobs = np.where(lm_ids >= 0, lm.trie.logprob[lm_ids + 1], UNKNOWN_LOGPROB)
    return {
        "words": pack_words(words),
        "phones": np.array([PHONE_IDS[phone] for _, phones in entries for phone in phones], "i4"),
        "phone_splits": compute_row_splits([len(phones) for phones in pronunciations]),
        "lm_ids": lm_ids,
        "logprobs": np.maximum(logprobs, UNKNOWN_LOGPROB),
        "is_in_dictionary": np.array([bool(word and dictionary.find_id(word)) for word in words]),
        "letter_logprobs": _estimate_letter_trigram(words),
        **train_letter_to_sound(entries, PHONE_IDS)._asdict(),
    }


def _index_letter_trigrams(text: Ints) -> Ints:
    """Return an index for each character of `text` after its leading space, with its history."""
    letters = np.where((text >= ord("a")) & (text <= ord("z")), text - ord("a") + 2, text != SPACE)
    previous = letters[:-1]
    before_previous = np.append(0, previous[:-1]) * (previous > 0)
    return np.asarray((before_previous * _LETTER_COUNT + previous) * _LETTER_COUNT + letters[1:])


def _estimate_letter_trigram(words: Sequence[str]) -> Floats:
    indices = _index_letter_trigrams(encode_text(" ".join([*words, ""])))
    counts = np.bincount(indices, minlength=_LETTER_COUNT**3).reshape(-1, _LETTER_COUNT) + 0.5
    return np.asarray(np.log(counts / counts.sum(axis=1, keepdims=True)).ravel())


@kernel
def _pronounce_words(
    text: Ints,
    text_splits: Ints,
    word_ids: Ints,
    is_spelt_out: Bools,
    lexicon_phones: Ints,
    lexicon_splits: Ints,
    letter_to_sound: PrefixTree,
) -> tuple[Ints, Ints]:
    phones = np.empty(_MAX_PHONES_PER_LETTER * len(text), np.int32)
    phone_splits = np.zeros(len(word_ids) + 1, np.int64)
    count = 0
    for index in range(len(word_ids)):
        word = text[text_splits[index] + 1 : text_splits[index + 1]]
        for position in range(len(word) if is_spelt_out[index] else 1):
            entry = word[position] - ord("a") + 1 if is_spelt_out[index] else word_ids[index]
            for offset in range(lexicon_splits[entry], lexicon_splits[entry + 1]):
                phones[count] = lexicon_phones[offset]
                count += 1
        if count == phone_splits[index]:
            count = predict_phones(letter_to_sound, word, phones, count)
        phone_splits[index + 1] = count
    return phones[:count].copy(), phone_splits
