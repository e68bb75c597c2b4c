"""The columns that depend only on an arc's own utterance, computed for several at once."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from semlat.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    Tensor,
    compute_row_splits,
    convert_like,
    convert_to_numpy,
    sum_by_index,
)
from semlat.lattice import LM, Lattice
from semlat.lattice.symbols import is_special_symbol
from semlat.semantics.dictionary import Dictionary
from semlat.semantics.lexicon import UNLISTED
from semlat.semantics.neighbours import NO_ARC, find_nearest_words, find_repeats, follow_links

_MAX_ARCS_PER_BATCH = 30_000
"""Enough to amortize the cost of each NumPy call, while the arrays stay in the CPU cache."""
_MAX_UTTERANCES_PER_BATCH = 64
_MIN_PROSE_WORDS = 4.5
"""Shorter utterances are answers, names and numbers, unlike the dictionary's sentences."""
_MIN_OPEN_VOCABULARY_COUNT = 0.5
"""In a lattice of tokens, a frequent word's misspellings recur with small posteriors. They are so
rare in the language that their sum would outscore the word in the cache."""
ASSOCIATION_WINDOW = 5
ASSOCIATION_DECAY = 0.7
MIN_CONTENT = 0.3
_REPEAT_WINDOW = 60
_STUTTER_WINDOW = 2
_CLASS_PRIOR_COUNT = 5.0
_PAIR_DISCOUNT = 0.8
_UNSEEN_PAIR_COUNT = 3.0
_USAGE_INTERPOLATION_WEIGHT = 0.2
_MAX_USAGE_LOG_RATIO = 6.0


def split_into_batches(lattices: Sequence[Lattice]) -> Iterator[Sequence[Lattice]]:
    begin = arc_count = 0
    for end, lattice in enumerate(lattices, 1):
        arc_count += lattice.num_arcs
        is_full = arc_count >= _MAX_ARCS_PER_BATCH or end - begin == _MAX_UTTERANCES_PER_BATCH
        if is_full or end == len(lattices):
            yield lattices[begin:end]
            begin = end
            arc_count = 0


class UtteranceBatch:
    """Lattices as one disconnected graph, with their words encoded by the dictionary.

    Each score array has one element for each of `arcs`. If `posterior` is a torch tensor, so are
    `counts` and the result of `count_repeats`.
    """

    def __init__(
        self, lattices: Sequence[Lattice], dictionary: Dictionary, posterior: Tensor
    ) -> None:
        self.lattices = lattices
        self._dictionary = dictionary
        self._posterior_tensor = posterior
        self._posterior = convert_to_numpy(posterior)
        first_state = compute_row_splits([lattice.num_states for lattice in lattices])
        first_label = compute_row_splits([len(lattice.vocabulary) for lattice in lattices])
        self._graph = (
            _concatenate_with_offsets([lattice.source for lattice in lattices], first_state),
            _concatenate_with_offsets([lattice.target for lattice in lattices], first_state),
        )
        arc_labels = _concatenate_with_offsets([lattice.label for lattice in lattices], first_label)
        vocabulary = [word for lattice in lattices for word in lattice.vocabulary]
        used_labels = np.flatnonzero(np.bincount(arc_labels)).tolist()
        labels = [label for label in used_labels if not is_special_symbol(vocabulary[label])]
        spellings = [vocabulary[label] for label in labels]
        self.words, self.keys = dictionary.lexicon.encode_words(spellings)
        """The word id and lemma key of each distinct word of each lattice."""
        self.utterance = np.searchsorted(first_label, labels, "right") - 1
        """For each of `words`, an index into `lattices`."""

        word_index = np.full(len(vocabulary), NO_ARC)
        word_index[labels] = np.arange(len(labels))
        word_index = np.append(word_index[arc_labels], NO_ARC)
        is_word = word_index[:-1] != NO_ARC
        self.arcs = np.flatnonzero(is_word)
        """The arcs that have words, as indices into the concatenated arcs of `lattices`."""
        self._word_index = word_index[self.arcs]
        self.counts = sum_by_index(self._word_index, posterior[self.arcs], len(labels))
        """The expected count of each of `words`."""
        is_open = np.array([lattice.has_open_vocabulary for lattice in lattices])[self.utterance]
        is_recognised = convert_to_numpy(self.counts) > _MIN_OPEN_VOCABULARY_COUNT
        self.is_counted = convert_like(is_recognised | ~is_open, posterior)
        """For each of `words`, 1 if it is evidence for other arcs, and otherwise 0."""
        self._word = np.append(self.words, UNLISTED)[word_index]
        self._key = np.append(self.keys, UNLISTED)[word_index]
        self._previous, self._next = find_nearest_words(*self._graph, is_word, self._posterior)

    def expand_to_arcs(self, word_values: Array) -> Array:
        """Map a value for each of `words` to a value for each of `arcs`."""
        arc_values: Array = word_values[self._word_index]
        return arc_values

    @cached_property
    def is_prose(self) -> Bools:
        lengths = np.bincount(self.utterance, convert_to_numpy(self.counts))
        return self.expand_to_arcs(lengths[self.utterance] >= _MIN_PROSE_WORDS)

    def count_repeats(self) -> Tensor:
        """Return the expected count of each arc's lemma elsewhere in its utterance.

        Repeats count by their posterior, so that an unlikely repetition cannot support itself.
        """
        repeats = [
            find_repeats(links, self._key, self.arcs, _STUTTER_WINDOW, _REPEAT_WINDOW)
            for links in (self._previous, self._next)
        ]
        index, arc = np.vstack(repeats).T
        is_counted = self.is_counted[self._word_index[self.arcs.searchsorted(arc)]]
        return sum_by_index(index, self._posterior_tensor[arc] * is_counted, len(self.arcs))

    def compute_stutter_mask(self) -> Bools:
        """Return whether each arc's lemma is among the `_STUTTER_WINDOW` words before it."""
        previous_keys = self._key[follow_links(self._previous, self.arcs, _STUTTER_WINDOW)]
        return np.asarray((previous_keys == self._key[self.arcs]).any(axis=0))

    def score_association(self) -> Floats:
        """Return each word's weighted PMI with the content words around it."""
        content = self._dictionary.content
        lemma = self._dictionary.lexicon.lemma[self._word]
        has_content = content[lemma[:-1]] > MIN_CONTENT
        arcs = np.flatnonzero(has_content)
        sides = find_nearest_words(*self._graph, has_content, self._posterior)
        context_arcs = [follow_links(links, arcs, ASSOCIATION_WINDOW) for links in sides]
        context_lemmas = lemma[np.concatenate(context_arcs)]
        pmi = compute_pmi(self._dictionary, lemma[arcs], context_lemmas)
        decay = np.tile(ASSOCIATION_DECAY ** np.arange(ASSOCIATION_WINDOW), 2)
        scores = np.zeros(len(has_content))
        scores[arcs] = decay @ (pmi * content[context_lemmas] * (lemma[arcs] != context_lemmas))
        return np.asarray(scores * content[lemma[:-1]])[self.arcs]

    def score_selection(self) -> Floats:
        """Return how well each word's class follows the classes of the two words before it."""
        dictionary = self._dictionary
        previous_arcs = follow_links(self._previous, self.arcs, 2)
        second, first = dictionary.word_class[self._word[previous_arcs]]
        third = dictionary.word_class[self._word[self.arcs]]
        pairs = dictionary.class_pairs
        left_totals, right_totals = dictionary.class_totals
        prior = _CLASS_PRIOR_COUNT
        expected = left_totals[second] * right_totals[third] / (left_totals.sum() + 1)
        pair_score = np.log((pairs[second, third] + prior) / (expected + prior))
        expected = pairs[first, second] * pairs[second, third] / (left_totals[second] + 1)
        triples = dictionary.class_triples.get_values(first * len(pairs) + second, third)
        triple_score = np.log((triples + prior) / (expected + prior))
        has_pair, has_triple = previous_arcs != NO_ARC
        return np.asarray(pair_score / 2 * has_pair + triple_score * has_triple)

    def score_usage(self) -> Floats:
        """Return the change in LM score from interpolating the dictionary's own bigrams."""
        lm_scores = [
            lattice.scores[LM] if LM in lattice.scores else np.full(lattice.num_arcs, np.nan)
            for lattice in self.lattices
        ]
        dictionary = self._dictionary
        pairs = dictionary.word_pairs
        previous = self._word[self._previous[self.arcs]]
        word = self._word[self.arcs]
        discounted = np.maximum(pairs.get_values(previous, word) - _PAIR_DISCOUNT, 0)
        successor_count = pairs.first[previous + 1] - pairs.first[previous]
        backoff_mass = _PAIR_DISCOUNT * successor_count + _UNSEEN_PAIR_COUNT
        smoothed = discounted + backoff_mass * dictionary.text_frequency[word]
        probability = smoothed / (dictionary.pair_totals[previous] + _UNSEEN_PAIR_COUNT)
        log_ratio = np.log(probability) - np.concatenate(lm_scores)[self.arcs]
        log_ratio[np.isnan(log_ratio)] = 0.0  # lattices without an LM column
        log_ratio = log_ratio.clip(max=_MAX_USAGE_LOG_RATIO)
        return np.asarray(np.log1p(_USAGE_INTERPOLATION_WEIGHT * np.expm1(log_ratio)))


def compute_pmi(dictionary: Dictionary, lemmas: Ints, context_lemmas: Ints) -> Floats:
    """Return the smoothed pointwise mutual information of `lemmas`, which broadcast."""
    rows = np.broadcast_to(lemmas, context_lemmas.shape)
    observed = dictionary.cooccurrence.get_values(rows, context_lemmas)
    expected = dictionary.marginal[lemmas] * dictionary.marginal[context_lemmas]
    return np.asarray(np.log((observed + 1) / (expected + 1)))


def _concatenate_with_offsets(arrays: Sequence[Ints], offsets: Ints) -> Ints:
    pairs = zip(arrays, offsets.tolist(), strict=False)
    return np.concatenate([array + offset for array, offset in pairs])
