"""Candidates: pairs of a span and a spoken form that is close enough to replace it."""

from dataclasses import dataclass, fields
from typing import NamedTuple

import numpy as np

from semlat.arrays import Bools, Floats, Ints, compute_row_splits
from semlat.biasing.distances import compute_distances, load_edit_costs
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.index import compute_fingerprints, retrieve_similar
from semlat.biasing.letter_to_sound import SPACE
from semlat.biasing.phrases import Phrases
from semlat.biasing.spans import Spans
from semlat.jit import kernel

_HASH_MODULUS = (1 << 31) - 1
_LONG_LIST_SIZE = 30_000
"""With so many terms, the decision seldom joins frequent words, so those are not looked up."""
_FREQUENT_LOGPROB = -10.0


class RetrievalOptions(NamedTuple):
    max_count: int
    """Of forms for each span."""
    min_similarity: float
    """The Dice coefficient of their fingerprints."""
    max_error_rate: float
    """The edit distance per letter or per phone."""


@dataclass(frozen=True)
class Candidates:
    """Parallel arrays, with one entry for each candidate."""

    span_ids: Ints
    form_ids: Ints
    letter_distances: Floats
    phone_distances: Floats
    channel_distances: Floats
    prefix_word_counts: Ints
    """How many words the span and the form share at their start."""
    suffix_word_counts: Ints
    """How many of the remaining words they share at their end."""
    prefix_letter_counts: Ints
    """How many characters they share at their start."""
    old_keys: Ints
    """A hash of the span's words, less the shared ones."""
    new_keys: Ints
    """A hash of the form's words, less the shared ones."""

    @property
    def is_exact(self) -> Bools:
        return np.asarray(self.letter_distances == 0)

    @property
    def pair_keys(self) -> Ints:
        """Equal for candidates that replace the same old words by the same new words."""
        return np.asarray(self.old_keys * _HASH_MODULUS + self.new_keys)

    def select(self, selection: Bools | Ints) -> "Candidates":
        return Candidates(*(getattr(self, field.name)[selection] for field in fields(self)))


def find_candidates(spans: Spans, hotwords: Hotwords, options: RetrievalOptions) -> Candidates:
    """Retrieve each span's nearest forms, exact matches included. The result is sorted by span."""
    queries = compute_fingerprints(spans.phrases)
    # Long phrases share many bigrams by chance.
    thresholds = np.clip(0.3 + 0.015 * queries.letter_counts, options.min_similarity, 0.72)
    if len(hotwords) >= _LONG_LIST_SIZE:
        thresholds[_find_frequent_phrases(spans.phrases, hotwords.max_word_count + 1)] = 1.0
    span_ids, form_ids = retrieve_similar(hotwords.index, queries, options.max_count, thresholds)
    distances = compute_distances(
        spans.phrases, hotwords.forms, span_ids, form_ids, load_edit_costs(), options.max_error_rate
    )
    is_similar = np.isfinite(distances[0])
    span_ids, form_ids = span_ids[is_similar], form_ids[is_similar]
    comparison = _compare_words(spans.phrases, hotwords.forms, span_ids, form_ids)
    return Candidates(span_ids, form_ids, *distances[:, is_similar], *comparison)


def _find_frequent_phrases(phrases: Phrases, min_word_count: int) -> Bools:
    """Mark the phrases of at least `min_word_count` words that are all frequent."""
    totals = compute_row_splits(phrases.words.logprobs < _FREQUENT_LOGPROB)
    is_frequent = totals[phrases.word_ends] == totals[phrases.word_begins]
    return np.asarray(is_frequent & (phrases.word_ends - phrases.word_begins >= min_word_count))


@kernel
def _compare_words(spans: Phrases, forms: Phrases, span_ids: Ints, form_ids: Ints) -> Ints:
    """Return the last five fields of `Candidates` as rows."""
    counts = np.zeros((5, len(span_ids)), np.int64)
    for pair in range(len(span_ids)):
        span = span_ids[pair]
        form = form_ids[pair]
        old = spans.words.text[spans.text_begins[span] : spans.text_ends[span]]
        new = forms.words.text[forms.text_begins[form] : forms.text_ends[form]]
        limit = min(len(old), len(new))
        longer = old if len(old) > limit else new
        length = 0
        prefix_end = 0
        while length < limit and old[length] == new[length]:
            length += 1
            if length == len(longer) or (
                longer[length] == SPACE and (length == limit or old[length] == new[length])
            ):
                counts[0, pair] += 1
                prefix_end = length + 1
        counts[2, pair] = length
        length = 0
        suffix_length = 0
        while length < limit - prefix_end and old[-1 - length] == new[-1 - length]:
            length += 1
            is_old_boundary = length == len(old) or old[-1 - length] == SPACE
            if is_old_boundary and (length == len(new) or new[-1 - length] == SPACE):
                counts[1, pair] += 1
                suffix_length = length + 1
        for index in range(prefix_end, len(old) - suffix_length):
            counts[3, pair] = (counts[3, pair] * 131 + int(old[index])) % _HASH_MODULUS
        for index in range(prefix_end, len(new) - suffix_length):
            counts[4, pair] = (counts[4, pair] * 131 + int(new[index])) % _HASH_MODULUS
    return counts
