"""The contribution of each context word to an arc's `SemanticScorer` columns."""

from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, sum_by_index
from semlat.lattice import Lattice, posteriors
from semlat.semantics.dictionary import Dictionary
from semlat.semantics.document import (
    TOPIC_DECAY,
    TOPIC_PRIOR_WORDS,
    TOPIC_SCALE,
    TOPIC_WINDOW,
    compute_context_weight,
)
from semlat.semantics.lexicon import UNLISTED
from semlat.semantics.neighbours import NO_ARC, find_nearest_words, follow_links
from semlat.semantics.scorer import SemanticScorer
from semlat.semantics.utterance_batch import (
    ASSOCIATION_DECAY,
    ASSOCIATION_WINDOW,
    MIN_CONTENT,
    UtteranceBatch,
    compute_pmi,
)

CONTEXT = -1
"""The utterance position that denotes the scorer's context text."""


class Contributions(NamedTuple):
    """A score as a sum of `scores` over distinct `lemmas`."""

    lemmas: Ints
    scores: Floats

    @classmethod
    def from_terms(cls, lemmas: Ints, scores: Floats) -> "Contributions":
        """Sum the `scores` of equal `lemmas`."""
        unique_lemmas, index = np.unique(lemmas, return_inverse=True)
        return cls(unique_lemmas, sum_by_index(index, scores, len(unique_lemmas)))


class _Mentions(NamedTuple):
    """Lemma keys, each with its utterance's position and its expected count there."""

    keys: Ints
    positions: Ints
    counts: Floats


class DocumentAttribution:
    """The `Attribution` of each utterance of the `document` that `scorer` scored, by position."""

    def __init__(self, scorer: SemanticScorer, document: Sequence[Lattice]) -> None:
        self._dictionary = dictionary = scorer.dictionary
        self._utterances = [
            UtteranceBatch([lattice], dictionary, posteriors(lattice)) for lattice in document
        ]
        _, context_keys = dictionary.lexicon.encode_words(scorer.context)
        keys = [context_keys, *(utterance.keys for utterance in self._utterances)]
        counts = [np.ones(len(context_keys)), *(utterance.counts for utterance in self._utterances)]
        positions = np.repeat(np.arange(CONTEXT, len(document)), [*map(len, keys)])
        self._mentions = _Mentions(np.concatenate(keys), positions, np.concatenate(counts))

    def __getitem__(self, position: int) -> "Attribution":
        return Attribution(self._dictionary, self._utterances[position], position, self._mentions)


class Attribution:
    """Score contributions for the arcs of one utterance that have a lexical word."""

    def __init__(
        self, dictionary: Dictionary, utterance: UtteranceBatch, position: int, mentions: _Mentions
    ) -> None:
        self._dictionary = dictionary
        self._position = position
        self._mentions = mentions
        self._lattice = lattice = utterance.lattices[0]
        self._key = np.full(lattice.num_arcs, UNLISTED)
        self._key[utterance.arcs] = utterance.expand_to_arcs(utterance.keys)
        self._repeats = np.zeros(lattice.num_arcs)
        self._repeats[utterance.arcs] = utterance.count_repeats()
        self._lemma = np.maximum(self._key, UNLISTED)
        self._has_content = dictionary.content[self._lemma] > MIN_CONTENT
        posterior = posteriors(lattice)
        graph = lattice.source, lattice.target
        self._content_links = find_nearest_words(*graph, self._has_content, posterior)
        self._previous_word, _ = find_nearest_words(*graph, self._key != UNLISTED, posterior)

    def count_mentions(self, arc: int) -> dict[int, float]:
        """Return the expected counts of the arc's lemma that `cache` uses, by position."""
        keys, positions, counts = self._mentions
        is_match = keys == self._key[arc]
        totals = defaultdict[int, float](float)
        matches = zip(positions[is_match].tolist(), counts[is_match].tolist(), strict=True)
        for position, count in matches:
            totals[position] += count
        return {**totals, self._position: float(self._repeats[arc])}

    def attribute_topic(self, arc: int) -> Contributions:
        """Split `topic` among the lemmas of the other utterances and the context."""
        lemmas, vectors = self._topic_terms
        return Contributions(lemmas, vectors @ self._dictionary.vectors[self._lemma[arc]])

    def attribute_association(self, arc: int) -> Contributions:
        """Split `association` among the content words on the likeliest path through `arc`."""
        content = self._dictionary.content
        lemma = self._lemma[arc]
        start = np.array([arc])
        arcs = np.stack(
            [follow_links(links, start, ASSOCIATION_WINDOW)[:, 0] for links in self._content_links]
        )
        is_counted = (arcs != NO_ARC) & (self._lemma[arcs] != lemma) & self._has_content[arc]
        context_lemmas = self._lemma[arcs[is_counted]]
        _, distance = np.nonzero(is_counted)
        weights = ASSOCIATION_DECAY**distance * content[lemma] * content[context_lemmas]
        pmi = compute_pmi(self._dictionary, lemma, context_lemmas)
        return Contributions.from_terms(context_lemmas, weights * pmi)

    def get_preceding_words(self, arc: int, max_count: int) -> list[str]:
        """Return the words before `arc`, on which `selection` and `usage` depend."""
        arcs = follow_links(self._previous_word, np.array([arc]), max_count)[::-1, 0]
        return self._lattice.words(arcs[arcs != NO_ARC])

    @cached_property
    def _topic_terms(self) -> tuple[Ints, Floats]:
        """Lemmas, and their vectors weighted so that they sum to the topic vector."""
        content = self._dictionary.content
        keys, positions, counts = self._mentions
        distance = abs(positions - self._position)
        is_context = positions == CONTEXT
        is_counted = (keys > UNLISTED) & (is_context | ((distance > 0) & (distance < TOPIC_WINDOW)))
        context_weight = compute_context_weight(content[keys[is_counted & is_context]].sum())
        decay = np.where(is_context, context_weight, TOPIC_DECAY**distance)
        lemmas, weights = Contributions.from_terms(keys[is_counted], (counts * decay)[is_counted])
        weights = weights * TOPIC_SCALE / (weights @ content[lemmas] + TOPIC_PRIOR_WORDS)
        return lemmas, self._dictionary.vectors[lemmas] * weights[:, None].astype(np.float32)
