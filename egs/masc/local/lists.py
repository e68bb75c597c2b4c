"""Ranking lists of hypotheses: the paper's figures 1 and 2, and its sections 3.1 and 3.2.

The paper's lists have no scores, and run up to 92% of words right. Here they are random paths of
each lattice, with a bonus for correct words that sets their accuracy. Each ranker sees one
hypothesis at a time, so it cannot learn the answer from what a list has in common.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from egs.masc.local.lattices import SimulatedSpeech, sample_paths
from egs.masc.local.measures import (
    CORRECT,
    WORDS,
    Estimate,
    WordCounter,
    compute_percentage,
    estimate_gain,
    estimate_ratio,
)
from scipy import stats

from semlat.arrays import Array, Floats, Ints
from semlat.evaluation.markdown import format_markdown_table
from semlat.lattice import oracle_path
from semlat.semantics.dictionary import Dictionary

BONUSES = (0.0, 1.6, 2.3, 2.9, 3.5, 4.3, 5.8)
HYPOTHESES_PER_LIST = 140
LENGTHS = (1, 5, 7, 9, 11, 13, 15, 17, 19, 22, 25, 28, 32, 37, 45)
"""Where each of the paper's 15 groups by length begins."""

_SCORED_PER_LIST = 20
_MIN_GROUP_SIZE = 30


@dataclass(frozen=True)
class Rankings:
    """Arrays have an axis for the bonus, and then one for the sentence."""

    passage: Array
    sample: Ints
    """The counts of a few hypotheses of each list. Their mean is the unguided baseline."""
    sample_scores: Mapping[str, Floats]
    best_counts: Mapping[str, Ints]
    """The counts of each ranker's choice."""
    fraction_above: Mapping[str, Floats]
    """The fraction of wrong hypotheses that outrank the reference. A tie counts half."""

    @property
    def baseline(self) -> Floats:
        return np.asarray(self.sample.mean(axis=2))

    def compute_gains(self, ranker: str, content: bool = False) -> list[Estimate]:
        levels = zip(self.best_counts[ranker], self.baseline, strict=True)
        return [
            estimate_gain(best_counts, baseline, self.passage, content)
            for best_counts, baseline in levels
        ]

    def compute_reduction_by_length(self, ranker: str) -> tuple[Floats, Floats]:
        """Return each group's mean length, and the percentage of its missed words recovered."""
        baseline, best_counts = self.baseline.sum(axis=0), self.best_counts[ranker].sum(axis=0)
        length = self.sample[0, :, 0, WORDS]
        _, group = np.unique(np.digitize(length, LENGTHS), return_inverse=True)
        recovered = np.bincount(group, best_counts[:, CORRECT] - baseline[:, CORRECT])
        missed = np.bincount(group, baseline[:, WORDS] - baseline[:, CORRECT])
        return np.bincount(group, length) / np.bincount(group), 100 * recovered / np.maximum(
            missed, 1
        )

    def compute_score_by_accuracy(self, ranker: str) -> tuple[Floats, Floats]:
        """Return each frequent integer percentage of words correct, and its mean score."""
        accuracy = np.rint(self._accuracy).astype(int).ravel()
        sizes = np.bincount(accuracy)
        groups = np.flatnonzero(sizes >= _MIN_GROUP_SIZE)
        sums = np.bincount(accuracy, self.sample_scores[ranker].ravel())
        return groups.astype(float), sums[groups] / sizes[groups]

    def correlate_within_sentences(self, ranker: str) -> Estimate:
        """Correlate score with accuracy among the hypotheses of each sentence."""
        accuracy, score = (
            values - values.mean(axis=(0, 2), keepdims=True)
            for values in (self._accuracy, self.sample_scores[ranker])
        )
        norm = np.sqrt((accuracy**2).sum(axis=(0, 2)) * (score**2).sum(axis=(0, 2)))
        pearson = (accuracy * score).sum(axis=(0, 2)) / np.maximum(norm, 1e-12)
        return estimate_ratio(pearson, np.ones(len(pearson)), self.passage)

    @property
    def _accuracy(self) -> Floats:
        return np.asarray(100 * self.sample[..., CORRECT] / self.sample[..., WORDS])


def rank_lists(
    speech: SimulatedSpeech, rankers: Mapping[str, Dictionary], counter: WordCounter
) -> Rankings:
    random = np.random.default_rng(0)
    shape = (len(BONUSES), len(speech.lattices))
    sample = np.zeros((*shape, _SCORED_PER_LIST, 5), np.int64)
    sample_scores = {name: np.zeros(sample.shape[:3]) for name in rankers}
    best_counts = {name: np.zeros((*shape, 5), np.int64) for name in rankers}
    fraction_above = {name: np.zeros(shape) for name in rankers}
    for index, (lattice, reference) in enumerate(
        zip(speech.lattices, speech.references, strict=True)
    ):
        is_right = np.zeros(lattice.num_arcs)
        is_right[oracle_path(lattice, reference)[0]] = 1.0
        lattice = lattice.with_scores({"right": is_right}, {})
        lists = [
            sample_paths(lattice.with_weights({"right": bonus}), HYPOTHESES_PER_LIST, random)
            for bonus in BONUSES
        ]
        sample[:, index] = [
            [counter.count_words(reference, words) for words in hypotheses[:_SCORED_PER_LIST]]
            for hypotheses in lists
        ]
        is_wrong = np.array([[words != reference for words in hypotheses] for hypotheses in lists])
        for name, ranker in rankers.items():
            reference_score, *hypothesis_scores = ranker.compute_activities(
                [reference, *(words for hypotheses in lists for words in hypotheses)]
            )
            scores = np.reshape(hypothesis_scores, is_wrong.shape)
            sample_scores[name][:, index] = scores[:, :_SCORED_PER_LIST]
            best = zip(lists, scores.argmax(axis=1), strict=True)
            best_counts[name][:, index] = [
                counter.count_words(reference, hypotheses[best_index])
                for hypotheses, best_index in best
            ]
            above = (
                np.where(
                    np.isclose(scores, reference_score, rtol=1e-9), 0.5, scores > reference_score
                )
                * is_wrong
            )
            fraction_above[name][:, index] = above.sum(axis=1) / np.maximum(is_wrong.sum(axis=1), 1)
    return Rankings(speech.passage, sample, sample_scores, best_counts, fraction_above)


def format_error_reduction_table(rankings: Rankings, content: bool) -> str:
    columns = [rankings.compute_gains(name, content) for name in rankings.best_counts]
    correct_column = CORRECT + 2 * content
    rows = (
        (
            f"{compute_percentage(baseline, correct_column):.1f}",
            *(f"{estimate:+.1f}" for estimate in gains),
        )
        for baseline, *gains in zip(rankings.baseline, *columns, strict=True)
    )
    return format_markdown_table(
        (f"Unguided, % of {'content' if content else 'all'} words", *rankings.best_counts), rows
    )


def format_summary_table(rankings: Rankings) -> str:
    def format_column(name: str) -> Sequence[str]:
        grouped = stats.pearsonr(*rankings.compute_score_by_accuracy(name))
        lengths, reduction = rankings.compute_reduction_by_length(name)
        by_length = stats.pearsonr(lengths, reduction)
        above = rankings.fraction_above[name]
        in_top = estimate_ratio(
            100 * (above <= 0.25).mean(axis=0), np.ones(above.shape[1]), rankings.passage
        )
        return (
            f"{grouped.statistic:+.2f} (p = {grouped.pvalue:.1g})",
            f"{rankings.correlate_within_sentences(name):+.2f}",
            f"{by_length.statistic:+.2f} (p = {by_length.pvalue:.1g})",
            f"{reduction[0]:+.0f}%",
            f"{reduction[1:].min():+.0f} to {reduction[1:].max():+.0f}%",
            f"{in_top:.0f}",
            " and ".join(f"{100 * fraction:.1f}" for fraction in np.quantile(above, (0.9, 0.95))),
        )

    paper = {
        "Score with accuracy, grouped (3.1)": "+0.34",
        "The same, within a sentence": "",
        "Error reduction with length, grouped (3.2)": "+0.83",
        "Error reduction, under five words": "below 0",
        "Error reduction, longer": "+5 to +30%",
        "% with the right one in the top 25% (3.3)": "over 80",
        "Top % that has it 90% and 95% of the time": "42.5 and 53.2",
    }
    rows = zip(paper, paper.values(), *map(format_column, rankings.best_counts), strict=True)
    return format_markdown_table(("", "Paper", *rankings.best_counts), rows)
