"""One iteration of maximum-likelihood training of all the layers of an HmmModel."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np
import scipy.linalg

from semlat.arrays import Floats, Ints
from semlat.frontends.hmm import PAUSE_UNITS, HmmModel
from semlat.grammar.regular import RegularLayer
from semlat.learning.hmm.augmentation import AugmentedCopy
from semlat.learning.hmm.occupancy import Trellis

Corpus = Mapping[tuple[int, ...], Sequence[AugmentedCopy]]
"""Augmented recordings, by the word ids of their transcript."""
Scorer = Callable[[AugmentedCopy, Ints], Floats]
"""Returns log scores of shape (frames, vector ids)."""

_SMOOTHING = 1.0
"""Added to each rule's count, so that an unused rule keeps some probability."""
_PRIOR_FRAMES = 0.1
_ADAPTATION_PRIOR_FRAMES = 10.0
_RIDGE = 0.3


class Counts:
    """The E-step: expected rule counts, and each vector's expected frame count and frame sum."""

    def __init__(self, model: HmmModel, corpus: Corpus, scorer: Scorer | None = None) -> None:
        self._model = model
        self._scorer = scorer or self._score_frames
        self._word_hmm_counts = np.zeros(len(model.word_hmms.layer))
        self.pause = np.zeros(len(model.pause))
        self.frames = np.zeros(len(model.vectors))
        self.sums = np.zeros((len(model.vectors), len(model.centre)))
        self.inside = 0.0
        for words, copies in corpus.items():
            self._accumulate_counts(words, copies)
        self.lexicon, self.hmms = model.word_hmms.split_counts(
            self._word_hmm_counts, len(model.lexicon), len(model.hmms)
        )

    def _score_frames(self, copy: AugmentedCopy, vectors: Ints) -> Floats:
        return self._model.compute_vector_scores(self._model.project_frames(copy.frames), vectors)

    def _accumulate_counts(self, words: Sequence[int], copies: Sequence[AugmentedCopy]) -> None:
        model = self._model
        pause_count = len(PAUSE_UNITS)
        sentence_hmm = model.word_hmms.layer.substitute_into(
            RegularLayer.from_sentence(np.array(words, int))
        )
        gap, vector = np.divmod(np.arange((len(words) + 1) * pause_count), pause_count)
        layer = sentence_hmm.layer.with_rules(gap, vector, gap, model.pause[vector])
        vector_ids, terminal = np.unique(layer.terminal, return_inverse=True)
        trellis = Trellis(replace(layer, terminal=terminal), len(words))
        counts = np.zeros(len(layer))
        for copy in copies:
            occupancy = trellis(self._scorer(copy, vector_ids))
            counts += occupancy.rule_counts
            self.frames[vector_ids] += occupancy.terminals.sum(axis=0)
            self.sums[vector_ids] += occupancy.terminals.T @ copy.frames
            self.inside += occupancy.inside + (len(words) + 1) * model.pause[-1]
        self._word_hmm_counts += sentence_hmm.split_counts(
            counts[: len(sentence_hmm.layer)], len(words), len(self._word_hmm_counts)
        )[1]
        self.pause[:-1] += np.bincount(vector, counts[len(sentence_hmm.layer) :])
        self.pause[-1] += (len(words) + 1) * len(copies)


def compute_mean_and_covariance(corpus: Corpus) -> tuple[Floats, Floats]:
    frames = [copy.frames for copies in corpus.values() for copy in copies]
    count = sum(map(len, frames))
    centre = sum(block.sum(axis=0, dtype=float) for block in frames) / count
    return np.asarray(centre), np.asarray(
        sum((block - centre).T @ (block - centre) for block in frames) / count
    )


def reestimate_model(model: HmmModel, counts: Counts, covariance: Floats) -> HmmModel:
    """The M-step for rules, vectors and the pooled covariance. `covariance` is of all frames.

    The vectors lie in a subspace, whose maximum-likelihood estimate is given by linear discriminant
    analysis.
    """
    frames = counts.frames[:, None]
    elements = model.features.elements
    means = (counts.sums - frames * model.centre) / (frames + _PRIOR_FRAMES)
    between_covariance = (frames * means).T @ means / frames.sum()
    within_covariance = covariance - between_covariance + _RIDGE * np.eye(len(between_covariance))
    projection = scipy.linalg.eigh(between_covariance, within_covariance)[1][
        :, : -elements - 1 : -1
    ]
    return replace(
        _reestimate_rules(model, counts, 0.0), projection=projection, vectors=means @ projection
    )


def adapt_model(initial_model: HmmModel, counts: Counts) -> HmmModel:
    """The MAP counterpart of `reestimate_model`, which keeps the prior model's projection."""
    frames = counts.frames[:, None]
    sums = (counts.sums - frames * initial_model.centre) @ initial_model.projection
    vectors = (sums + _ADAPTATION_PRIOR_FRAMES * initial_model.vectors) / (
        frames + _ADAPTATION_PRIOR_FRAMES
    )
    return replace(
        _reestimate_rules(initial_model, counts, _ADAPTATION_PRIOR_FRAMES), vectors=vectors
    )


def _reestimate_rules(model: HmmModel, counts: Counts, prior: float) -> HmmModel:
    def smooth_counts(expected_counts: Floats, old_weight: Floats) -> Floats:
        return expected_counts + (prior * np.exp(old_weight) if prior else _SMOOTHING)

    pause = smooth_counts(counts.pause, model.pause)
    return replace(
        model,
        lexicon=model.lexicon.with_estimated_weights(
            smooth_counts(counts.lexicon, model.lexicon.weight)
        ),
        hmms=model.hmms.with_estimated_weights(smooth_counts(counts.hmms, model.hmms.weight)),
        pause=np.log(pause / pause.sum()),
    )
