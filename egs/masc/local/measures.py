"""Words correct, as the paper counts them, and intervals."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Ints
from semlat.evaluation.wer import GAP, align_words
from semlat.semantics.dictionary import Dictionary

WORDS, CORRECT, CONTENT_WORDS, CONTENT_CORRECT, ERRORS = range(5)
"""The columns of `WordCounter.count_words`."""

_MAX_CONTENT_WORD_FREQUENCY = 1e-3
_RESAMPLES = 10_000


class Estimate(NamedTuple):
    value: float
    low: float
    high: float

    def __format__(self, spec: str) -> str:
        return f"{self.value:{spec}} [{self.low:{spec}}, {self.high:{spec}}]"


def estimate_ratio(numerators: Array, denominators: Array, units: Array) -> Estimate:
    """Estimate the ratio of the sums, with a 95% interval from resampling whole `units`."""
    _, unit = np.unique(units, return_inverse=True)
    sums = np.stack([np.bincount(unit, values) for values in (numerators, denominators)], axis=1)
    size = len(sums)
    draws = np.random.default_rng(0).multinomial(size, np.full(size, 1 / size), _RESAMPLES)
    numerator_sums, denominator_sums = (np.vstack((np.ones(size), draws)) @ sums).T
    value, *resampled = numerator_sums / np.maximum(denominator_sums, 1e-300)
    return Estimate(float(value), *np.percentile(resampled, (2.5, 97.5)).tolist())


def estimate_gain(system: Array, baseline: Array, units: Array, content: bool = False) -> Estimate:
    """Estimate the gain in percentage points of words correct, from per-utterance counts."""
    correct, words = (CONTENT_CORRECT, CONTENT_WORDS) if content else (CORRECT, WORDS)
    return estimate_ratio(
        100 * (system[:, correct] - baseline[:, correct]), baseline[:, words], units
    )


def compute_percentage(counts: Array, column: int = CORRECT) -> float:
    words = CONTENT_WORDS if column == CONTENT_CORRECT else WORDS
    return float(100 * counts[..., column].sum() / max(counts[..., words].sum(), 1))


class WordCounter:
    def __init__(self, dictionary: Dictionary) -> None:
        self._dictionary = dictionary
        self._has_content: dict[str, bool] = {}

    def has_content(self, word: str) -> bool:
        """Whether it has a definition, and its lemma is under a thousandth of the language."""
        if word not in self._has_content:
            dictionary = self._dictionary
            lemma = dictionary.lexicon.lemma[dictionary.lexicon.find_id(word)]
            is_rare = dictionary.lemma_frequency[lemma] < _MAX_CONTENT_WORD_FREQUENCY
            self._has_content[word] = bool(is_rare and dictionary.primitives(word))
        return self._has_content[word]

    def count_words(self, reference: Sequence[str], hypothesis: Sequence[str]) -> Ints:
        pairs = align_words(list(reference), list(hypothesis), sclite=False)
        correct = [expected for expected, actual in pairs if expected == actual != GAP]
        content = (sum(map(self.has_content, words)) for words in (reference, correct))
        return np.array([len(reference), len(correct), *content, len(pairs) - len(correct)])
