"""Control dictionaries, which separate the effect of meaning from that of word frequency."""

import copy
import functools
import math
from collections.abc import Callable, Sequence

import numpy as np

from semlat.arrays import Floats, compute_row_splits, make_readonly_array
from semlat.semantics.dictionary import Dictionary
from semlat.semantics.sparse import SparseMatrix

_WORDS_PER_BAND = 50
_DEFINING_VOCABULARY = 2000
_FILLED_LEMMA_COUNT = 150
_FILLED_LENGTH = 200


def shuffle_entries(dictionary: Dictionary, seed: int = 0) -> Dictionary:
    """Copy `dictionary`, permuting its entries among words of similar frequency."""
    by_frequency = 1 + np.argsort(-dictionary.frequency[1:], kind="stable")
    band = np.arange(len(by_frequency)) // _WORDS_PER_BAND
    within_bands = np.lexsort((np.random.default_rng(seed).random(len(band)), band))
    control, lexicon = copy.copy(dictionary), dictionary.lexicon
    spellings = [lexicon.words[word] for word in by_frequency.tolist()]
    entries = by_frequency[within_bands].tolist()
    control.lexicon = lexicon.with_ids(dict(zip(spellings, entries, strict=True)))
    return control


def build_entry_length_control(dictionary: Dictionary) -> Dictionary:
    """Build a dictionary whose activity is the mean log count of the words' primitives."""
    return _ContextFreeDictionary(
        dictionary, lambda word: math.log1p(len(dictionary.primitives(word)))
    )


def build_frequency_control(dictionary: Dictionary) -> Dictionary:
    """Build a dictionary whose activity is the mean log probability of the words."""
    return _ContextFreeDictionary(
        dictionary, lambda word: math.log(dictionary.frequency[dictionary.lexicon.find_id(word)])
    )


class _ContextFreeDictionary(Dictionary):
    """The association of two words is the mean of their individual scores."""

    def __init__(self, dictionary: Dictionary, score: Callable[[str], float]) -> None:
        vars(self).update(vars(dictionary))
        self._score = functools.cache(score)

    def compute_associations(self, words: Sequence[str]) -> Floats:
        scores = np.array([self._score(word) for word in words])
        return np.asarray(np.add.outer(scores, scores) / 2)


def with_filler_entries(dictionary: Dictionary, seed: int = 0) -> Dictionary:
    """Approximate the paper's LDOCE without adding meaning.

    Definitions are restricted to a small defining vocabulary. The most frequent words, which
    WordNet lacks, get long entries of random words.
    """
    row_splits, column, _ = dictionary.primitive_matrix
    size, use_counts = len(row_splits) - 1, np.bincount(column)
    defining = np.argsort(-use_counts, kind="stable")[:_DEFINING_VOCABULARY]
    row, is_defining = np.repeat(np.arange(size), np.diff(row_splits)), np.isin(column, defining)
    cells = [row[is_defining] * size + column[is_defining]]
    random = np.random.default_rng(seed)
    probabilities = use_counts[defining] / use_counts[defining].sum()
    lengths = np.bincount(row[is_defining], minlength=size)
    for lemma in (
        1 + np.argsort(-dictionary.lemma_frequency[1:], kind="stable")[:_FILLED_LEMMA_COUNT]
    ):
        missing = min(max(_FILLED_LENGTH - lengths[lemma], 0), np.count_nonzero(probabilities))
        cells.append(
            lemma * size + random.choice(defining, missing, replace=False, p=probabilities)
        )
    row, column = np.divmod(np.unique(np.concatenate(cells)), size)
    control = copy.copy(dictionary)
    control.primitive_matrix = SparseMatrix(
        make_readonly_array(compute_row_splits(np.bincount(row, minlength=size)), np.int64),
        make_readonly_array(column, np.int32),
        make_readonly_array(np.ones(len(row)), np.float32),
    )
    return control
