"""The columns that depend on the rest of a document, and on the context text."""

import itertools
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import (
    Floats,
    Ints,
    Tensor,
    compute_row_splits,
    convert_like,
    convert_to_numpy,
    get_namespace,
    sum_by_index,
)
from semlat.files import make_natural_sort_key
from semlat.semantics.dictionary import Dictionary
from semlat.semantics.lexicon import KEY_BITS, UNLISTED
from semlat.semantics.utterance_batch import UtteranceBatch

_CACHE_PRIOR_WORDS = 15_000
"""The weight of the background unigram distribution, in words of the document."""
_MIN_CACHE_FREQUENCY = 1e-6
TOPIC_DECAY = 0.7
"""The factor on an utterance's weight in the topic, for each utterance of distance."""
TOPIC_WINDOW = 50
"""The distance in utterances at which the weight, by then below 1e-7, is cut to 0."""
TOPIC_PRIOR_WORDS = 50
TOPIC_SCALE = 30
"""Scales `topic` to the range of the other columns."""


class _LemmaCounts(NamedTuple):
    """The lemma keys of consecutive utterances, and their expected counts."""

    keys: Ints
    counts: Tensor
    sizes: Ints
    """The number of `keys` in each utterance."""
    topics: Tensor
    """For each utterance, the sum of its words' vectors, and last its number of content words."""


class DocumentHistory:
    """The lemma counts of a document's scored utterances by id, for scoring it in batches."""

    def __init__(self) -> None:
        self.utterances: dict[str, _LemmaCounts] = {}


class DocumentStatistics:
    """Posterior-weighted sums over each document, from which each utterance excludes itself.

    Without `histories`, the batches are one document, in order. Otherwise each utterance joins
    those of its history, in the order of their ids, or is alone if its history is None.
    """

    def __init__(
        self,
        batches: Sequence[UtteranceBatch],
        histories: Sequence[DocumentHistory | None] | None,
        context_keys: Ints,
        dictionary: Dictionary,
    ) -> None:
        self._dictionary = dictionary
        ids = [lattice.id for batch in batches for lattice in batch.lattices]
        self._first_utterance = _map_to_offsets(batches, (len(batch.lattices) for batch in batches))
        self._first_word = _map_to_offsets(batches, (len(batch.keys) for batch in batches))
        lemmas = _concatenate_counts([self._count_lemmas(batch) for batch in batches])
        document: Ints = np.zeros(len(ids), int)
        position: Ints = np.arange(len(ids))
        if histories is not None:
            lemmas, document, position = _merge_histories(lemmas, ids, histories)
        # The offset puts different documents outside each other's topic window.
        self._position = (document << KEY_BITS) + position
        self._topics = lemmas.topics

        keys, counts = lemmas.keys, lemmas.counts
        utterance = np.repeat(np.arange(len(document)), lemmas.sizes)
        document = document[utterance]
        in_document = _sum_within_groups((document << KEY_BITS) + keys, counts)
        in_utterance = _sum_within_groups((utterance << KEY_BITS) + keys, counts)
        context_keys = np.sort(context_keys)
        in_context = context_keys.searchsorted(keys, "right") - context_keys.searchsorted(keys)
        in_other_utterances = (in_document - in_utterance).clip(min=0.0)
        self._external_counts = in_other_utterances + convert_like(in_context, counts)
        self._length = sum_by_index(document, counts, len(ids))[document] + len(context_keys)

        word_counts = convert_to_numpy(counts)
        known_counts = word_counts * (keys > UNLISTED)
        self.word_count = float(word_counts.sum())
        self.known_word_count = float(known_counts.sum())
        self._is_foreign = np.bincount(document, known_counts - word_counts / 2)[document] < 0

        context_topic = self._get_topic_rows(context_keys).sum(axis=0)
        context_weight = compute_context_weight(float(context_topic[-1]))
        self._context_topic = convert_like(context_topic * context_weight, counts)

    def score_cache(self, batch: UtteranceBatch) -> Tensor:
        """Return the log ratio of each lemma's document frequency to its background frequency."""
        word = batch.expand_to_arcs(self._first_word[batch] + np.arange(len(batch.keys)))
        frequency = self._dictionary.lemma_frequency[np.maximum(batch.keys, UNLISTED)]
        frequency = batch.expand_to_arcs(np.maximum(frequency, _MIN_CACHE_FREQUENCY))
        counts = self._external_counts[word] + batch.count_repeats()
        lift = counts / convert_like(frequency, counts)
        ratio = (lift + _CACHE_PRIOR_WORDS) / (self._length[word] + _CACHE_PRIOR_WORDS)
        # In another language, unlisted does not mean rare.
        is_foreign = self._is_foreign[word] & batch.expand_to_arcs(batch.words == UNLISTED)
        is_scored = ~(is_foreign | batch.compute_stutter_mask())
        return get_namespace(ratio).log(ratio) * convert_like(is_scored, ratio)

    def score_topic(self, batch: UtteranceBatch) -> Tensor:
        """Return the inner product of each word's vector with the topic of nearby utterances."""
        positions = self._position[self._first_utterance[batch] :][: len(batch.lattices), None]
        neighbours = np.flatnonzero(
            (self._position > positions.min() - TOPIC_WINDOW)
            & (self._position < positions.max() + TOPIC_WINDOW)
        )
        distance = abs(self._position[neighbours] - positions).clip(max=TOPIC_WINDOW)
        weights = np.r_[0.0, TOPIC_DECAY ** np.arange(1, TOPIC_WINDOW), 0.0][distance]
        sums = convert_like(weights, self._topics) @ self._topics[neighbours] + self._context_topic
        topics = sums[:, :-1] * (TOPIC_SCALE / (sums[:, -1:] + TOPIC_PRIOR_WORDS))
        vectors = convert_like(self._dictionary.vectors[np.maximum(batch.keys, UNLISTED)], topics)
        return batch.expand_to_arcs((vectors * topics[batch.utterance]).sum(1))

    def _count_lemmas(self, batch: UtteranceBatch) -> _LemmaCounts:
        membership = batch.utterance == np.arange(len(batch.lattices))[:, None]
        word_counts = batch.counts * batch.is_counted
        counts = convert_like(membership, word_counts) * word_counts
        topics = counts @ convert_like(self._get_topic_rows(batch.keys), counts)
        return _LemmaCounts(batch.keys, word_counts, membership.sum(axis=1), topics)

    def _get_topic_rows(self, keys: Ints) -> Floats:
        lemma = np.maximum(keys, UNLISTED)
        columns = (self._dictionary.vectors[lemma], self._dictionary.content[lemma, None])
        return np.concatenate(columns, axis=1, dtype=np.float64)


def compute_context_weight(content_word_count: float) -> float:
    """Return the weight of a context word, which caps the text at TOPIC_PRIOR_WORDS words."""
    return min(1.0, TOPIC_PRIOR_WORDS / max(content_word_count, 1.0))


def _sum_within_groups(group: Ints, counts: Tensor) -> Tensor:
    """Return for each of `counts` the sum of the counts in its `group`."""
    groups, index = np.unique(group, return_inverse=True)
    return sum_by_index(index, counts, len(groups))[index]


def _map_to_offsets(
    batches: Sequence[UtteranceBatch], sizes: Iterable[int]
) -> dict[UtteranceBatch, int]:
    return dict(zip(batches, itertools.accumulate(sizes, initial=0), strict=False))


def _concatenate_counts(parts: Sequence[_LemmaCounts]) -> _LemmaCounts:
    fields = zip(*parts, strict=True)
    return _LemmaCounts(*(get_namespace(arrays[0]).concatenate(arrays) for arrays in fields))


def _merge_histories(
    lemmas: _LemmaCounts, ids: Sequence[str], histories: Sequence[DocumentHistory | None]
) -> tuple[_LemmaCounts, Ints, Ints]:
    """Store each utterance in its history, and append the histories' other utterances.

    Returns:
        The extended counts, and each utterance's document index and position in that document.
    """
    counts = convert_to_numpy(lemmas.counts)
    topics = convert_to_numpy(lemmas.topics)
    row_splits = compute_row_splits(lemmas.sizes).tolist()
    indices_by_history: dict[DocumentHistory, dict[str, int]] = {}
    for index, (id, history) in enumerate(zip(ids, histories, strict=True)):
        if history:
            words = slice(*row_splits[index : index + 2])
            row = slice(index, index + 1)
            history.utterances[id] = _LemmaCounts(
                lemmas.keys[words], counts[words], lemmas.sizes[row], topics[row]
            )
            indices_by_history.setdefault(history, {})[id] = index
    locations = [(index, 0) for index in range(len(ids))]
    stored_utterances = []
    for history, indices in indices_by_history.items():
        document = min(indices.values())
        for position, id in enumerate(sorted(history.utterances, key=make_natural_sort_key)):
            if id in indices:
                locations[indices[id]] = document, position
            else:
                locations.append((document, position))
                stored_utterances.append(history.utterances[id])
    if stored_utterances:
        stored = _concatenate_counts(stored_utterances)
        stored = stored._replace(
            counts=convert_like(stored.counts, lemmas.counts),
            topics=convert_like(stored.topics, lemmas.topics),
        )
        lemmas = _concatenate_counts((lemmas, stored))
    documents, positions = np.array(locations).T
    return lemmas, documents, positions
