"""The paper's idea, that every word is evidence for every other, normalized by frequency.

Each word is scored against all the likely words of its utterance and of the document, weighted
by their posteriors. A word never counts as evidence for its own lemma, so this is not a cache.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import sparse

from semlat.arrays import Floats, Ints
from semlat.files import PathLike
from semlat.jit import kernel
from semlat.lattice import Lattice, posteriors
from semlat.lattice.timing import estimate_arc_spans
from semlat.semantics.dictionary import Dictionary, resolve_dictionary
from semlat.semantics.sparse import SparseMatrix

RELATEDNESS_WEIGHTS = {"affinity": 0.5, "theme": 0.3, "overlap": 0.1}

_MIN_POSTERIOR = 0.02
_PAIR_PRIOR = 0.3
"""Added to the observed and the expected cooccurrence count of two words."""
_DECAY_SECONDS = 0.4
_UTTERANCE_PRIOR_WORDS = 1.0
_PROFILE_PRIOR = 0.5
_DECAY_PER_UTTERANCE = 0.7
_DECAYING_FRACTION = 0.67
_MAX_UTTERANCE_DISTANCE = 50
_DOCUMENT_PRIOR_WORDS = 10.0
_MAX_FEATURES = 30_000
_SIMILARITY_SCALE = 90.0
"""Scales `theme` and `overlap` to the range of the other columns."""


class RelatednessScorer:
    """An arc scorer with three columns.

    `affinity` is the log ratio of observed to expected cooccurrence, in the dictionary's entries,
    of a word and the others of its utterance, weighted by proximity. The other two are its mean-
    centred similarity to the words of the other utterances: `theme` by cooccurrence profile, and
    `overlap` by IDF-weighted primitives.

    Args:
        dictionary: A dictionary or its path. The default is the bundled WordNet.
    """

    def __init__(self, dictionary: Dictionary | PathLike | None = None) -> None:
        self.dictionary = dictionary = resolve_dictionary(dictionary)
        marginal, content = dictionary.marginal, dictionary.content
        cooccurrence, primitives = dictionary.cooccurrence, dictionary.primitive_matrix
        expected_counts = (
            np.repeat(marginal, np.diff(cooccurrence.first)) * marginal[cooccurrence.column]
        )
        pmi = np.log((cooccurrence.value + _PROFILE_PRIOR) / (expected_counts + _PROFILE_PRIOR))
        pmi = pmi.clip(min=0) * content[cooccurrence.column]
        idf = np.log(len(content) / np.bincount(primitives.column)[primitives.column])
        background = dictionary.lemma_frequency * content
        self._profiles = {
            "theme": _Profiles(cooccurrence._replace(value=pmi), background),
            "overlap": _Profiles(primitives._replace(value=idf), background),
        }

    def score_arcs(self, document: Sequence[Lattice]) -> Iterator[Lattice]:
        """Yield each lattice of `document` with the three columns added."""
        lexicon = self.dictionary.lexicon
        content = self.dictionary.content
        lemmas = [
            lexicon.lemma[[*map(lexicon.find_id, lattice.vocabulary)]][lattice.label]
            for lattice in document
        ]
        arc_posteriors = [posteriors(lattice) for lattice in document]
        evidence = [
            posterior * content[lemma] * (posterior > _MIN_POSTERIOR)
            for lemma, posterior in zip(lemmas, arc_posteriors, strict=True)
        ]
        utterance = np.repeat(np.arange(len(document)), [*map(len, lemmas)])
        cells = np.concatenate(evidence), (utterance, np.concatenate(lemmas))
        counts = sparse.csr_matrix(cells, (len(document), len(content)), np.float32)
        counts.eliminate_zeros()
        similarities = {
            name: profiles.compute_similarities(lemmas, counts)
            for name, profiles in self._profiles.items()
        }
        for index, lattice in enumerate(document):
            lemma = lemmas[index]
            spans = estimate_arc_spans(lattice, arc_posteriors[index])
            columns = {name: next(scores) for name, scores in similarities.items()}
            columns["affinity"] = self._score_affinity(lemma, evidence[index], *spans)
            weighted = {name: column * content[lemma] for name, column in columns.items()}
            yield lattice.with_scores(weighted, RELATEDNESS_WEIGHTS)

    def _score_affinity(self, lemma: Ints, evidence: Floats, start: Floats, end: Floats) -> Floats:
        context_arcs = np.flatnonzero(evidence)
        unique_lemmas, row = np.unique(lemma, return_inverse=True)
        context_lemmas, column = np.unique(lemma[context_arcs], return_inverse=True)
        pairs = np.broadcast_arrays(unique_lemmas[:, None], context_lemmas)
        marginal = self.dictionary.marginal
        expected_counts = np.outer(marginal[unique_lemmas], marginal[context_lemmas])
        lift = (self.dictionary.cooccurrence.get_values(*pairs) + _PAIR_PRIOR) / (
            expected_counts + _PAIR_PRIOR
        ) - 1
        lift[unique_lemmas[:, None] == context_lemmas] = 0.0
        return np.log1p(_compute_mean_lift(lift, row, column, context_arcs, evidence, start, end))


class _Profiles:
    """A sparse unit vector for each lemma, for cosine similarity."""

    def __init__(self, rows: SparseMatrix, background: Floats) -> None:
        size = len(rows.first) - 1
        matrix = sparse.csr_matrix(rows[::-1], (size, size), np.float32, copy=True)
        matrix.eliminate_zeros()
        matrix = matrix[:, np.argsort(-matrix.getnnz(axis=0), kind="stable")[:_MAX_FEATURES]]
        length = np.sqrt(np.asarray(matrix.power(2).sum(axis=1)).ravel())
        self._matrix = (sparse.diags(1 / np.maximum(length, 1e-9)) @ matrix).tocsr()
        self._self_similarity = length > 0
        self._background_similarity = self._matrix @ (
            self._matrix.T @ (background / background.sum())
        )

    def compute_similarities(
        self, lemmas: Sequence[Ints], counts: sparse.csr_matrix
    ) -> Iterator[Floats]:
        """Yield the similarity of each utterance's `lemmas` to its neighbours' `counts`."""
        size = len(lemmas)
        max_distance = _MAX_UTTERANCE_DISTANCE
        word_counts = np.asarray(counts.sum(axis=1)).ravel()
        # A ring buffer of the profile sums of the utterances within `max_distance`.
        sums = np.zeros((min(size, 2 * max_distance + 1), self._matrix.shape[1]), np.float32)
        summed_count = 0
        for index, lemma in enumerate(lemmas):
            neighbours = np.arange(
                max(index - max_distance, 0), min(index + max_distance + 1, size)
            )
            for neighbour in range(summed_count, neighbours[-1] + 1):
                sums[neighbour % len(sums)] = (counts[neighbour] @ self._matrix).toarray()
            summed_count = neighbours[-1] + 1
            context_weight = _compute_context_weights(
                abs(neighbours - index), word_counts[neighbours]
            )
            ring_weights = np.bincount(neighbours % len(sums), context_weight, len(sums)).astype(
                np.float32
            )
            unique_lemmas, row = np.unique(lemma, return_inverse=True)
            self_weight = (context_weight @ counts[neighbours])[unique_lemmas]
            total = (
                self._matrix[unique_lemmas] @ (ring_weights @ sums)
                - self_weight * self._self_similarity[unique_lemmas]
            )
            yield (
                _SIMILARITY_SCALE
                * (
                    total
                    - (context_weight @ word_counts[neighbours] - self_weight)
                    * self._background_similarity[unique_lemmas]
                )[row]
            )


def _compute_context_weights(distance: Ints, word_counts: Floats) -> Floats:
    """Return the weight of a word in each utterance: a decaying part plus a uniform part."""
    is_other = distance > 0
    decay = _DECAY_PER_UTTERANCE**distance * is_other
    decaying_weights = _DECAYING_FRACTION * decay / (decay @ word_counts + _DOCUMENT_PRIOR_WORDS)
    return np.asarray(
        decaying_weights
        + (1 - _DECAYING_FRACTION) * is_other / (is_other @ word_counts + _DOCUMENT_PRIOR_WORDS)
    )


@kernel
def _compute_mean_lift(
    lift: Floats,
    row: Ints,
    column: Ints,
    context_arcs: Ints,
    evidence: Floats,
    start: Floats,
    end: Floats,
) -> Floats:
    """Return each arc's mean `lift` over the `context_arcs` that do not overlap it in time."""
    means = np.empty(len(row))
    for arc in range(len(row)):
        total = 0.0
        weight = _UTTERANCE_PRIOR_WORDS
        for index, context_arc in enumerate(context_arcs):
            gap = max(start[arc] - end[context_arc], start[context_arc] - end[arc])
            if gap > -1e-6:
                context_weight = evidence[context_arc] * np.exp(-gap / _DECAY_SECONDS)
                total += context_weight * lift[row[arc], column[index]]
                weight += context_weight
        means[arc] = total / weight
    return means
