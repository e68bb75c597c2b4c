"""Association in running text: the paper's sections 2.2 and 2.3."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from egs.common.controls import shuffle_entries
from egs.masc.local.corpus import CorpusPassage
from egs.masc.local.measures import Estimate, WordCounter, estimate_ratio
from scipy import stats

from semlat.arrays import Array, Bools, Floats, Ints
from semlat.evaluation.markdown import format_markdown_table
from semlat.semantics.dictionary import Dictionary

DISTANCES = (1, 2, 3, 5, 10, 20, 50, 100, 200, 500)

_BIN_EDGES = np.array([1e-9, 0.01, 0.02, 0.03, 0.045, 0.065, 0.1, 0.15, 0.25, 0.5, 0.999])
_PAIRS_PER_BATCH = 100
_VOCABULARY_SAMPLE = 2500
_CONTEXTS_PER_BATCH = 1500


class Text(NamedTuple):
    """Running words, and the number of each one's passage."""

    words: Array
    passage: Ints
    has_content: Bools

    @classmethod
    def from_passages(cls, passages: Sequence[CorpusPassage], dictionary: Dictionary) -> "Text":
        passage_words = [
            [word for words in passage.sentences for word in words] for passage in passages
        ]
        words = np.array([*itertools.chain(*passage_words)], object)
        passage = np.repeat(np.arange(len(passage_words)), [*map(len, passage_words)])
        return cls(words, passage, np.array([*map(WordCounter(dictionary).has_content, words)]))

    def select_content_words(self) -> "Text":
        mask = self.has_content
        return Text(self.words[mask], self.passage[mask], mask[mask])

    def find_pairs(self, distance: int) -> Ints:
        """Find the positions whose word `distance` ahead is in the same passage."""
        return np.flatnonzero(self.passage[:-distance] == self.passage[distance:])

    def sample_other_passages(self, positions: Ints, random: np.random.Generator) -> Array:
        """Sample, for each position, a word of another passage."""
        indices = random.integers(len(self.words), size=len(positions))
        while (is_same_passage := self.passage[indices] == self.passage[positions]).any():
            indices[is_same_passage] = random.integers(
                len(self.words), size=np.count_nonzero(is_same_passage)
            )
        return np.asarray(self.words[indices])


def compute_pair_associations(dictionary: Dictionary, firsts: Array, seconds: Array) -> Floats:
    scores = []
    for begin in range(0, len(firsts), _PAIRS_PER_BATCH):
        left, right = (words[begin : begin + _PAIRS_PER_BATCH] for words in (firsts, seconds))
        scores.append(dictionary.compute_associations([*left, *right]).diagonal(len(left)).copy())
    return np.concatenate(scores)


def compute_uncertainty_reduction(first: Floats, second: Floats) -> float:
    """Compute the mutual information, in bits, between a pair's association and its set."""
    first_histogram, second_histogram = _compute_histogram(first), _compute_histogram(second)
    mixed = stats.entropy(first_histogram + second_histogram, base=2)
    return float(
        mixed
        - (stats.entropy(first_histogram, base=2) + stats.entropy(second_histogram, base=2)) / 2
    )


def format_association_table(text: Text, dictionary: Dictionary, vocabulary: Sequence[str]) -> str:
    """Compare adjacent words with the paper's random pairs, and with frequency-matched pairs."""
    random = np.random.default_rng(0)
    rows = []
    for name, part in (("All words", text), ("Content words", text.select_content_words())):
        positions = part.find_pairs(1)
        pool = (
            vocabulary
            if part is text
            else [*filter(WordCounter(dictionary).has_content, vocabulary)]
        )
        observed = compute_pair_associations(
            dictionary, part.words[positions], part.words[positions + 1]
        )
        controls: dict[str, Iterable[Array]] = {
            "random words of the lexicon": random.choice(
                np.array(pool, object), (2, len(positions))
            ),
            "words of other documents": (
                part.words[positions],
                part.sample_other_passages(positions, random),
            ),
        }
        for control_name, (firsts, seconds) in controls.items():
            control = compute_pair_associations(dictionary, firsts, seconds)
            excess = estimate_ratio(
                observed - control, np.ones(len(positions)), part.passage[positions]
            )
            p_value = stats.ttest_1samp(
                np.bincount(part.passage[positions], observed - control), 0
            ).pvalue
            means = (
                f"{observed.mean():.4f}",
                control_name,
                f"{control.mean():.4f}",
                f"{excess:+.4f}",
            )
            rows.append(
                (
                    name,
                    *means,
                    f"{p_value:.1g}",
                    f"{compute_uncertainty_reduction(observed, control):.3f}",
                )
            )
    heading = ("Neighbours", "Mean", "Against", "Mean", "Difference", "p", "Uncertainty reduction")
    return format_markdown_table(heading, rows)


def format_perplexity_table(
    development: Text, test: Text, dictionary: Dictionary, frequencies: Mapping[str, float]
) -> str:
    """Each model multiplies a prior by a factor for the word's association with the one before.
    The factors are estimated on `development`. Words outside the vocabulary are skipped."""
    words, unigram = np.array(list(frequencies), object), np.array(list(frequencies.values()))
    priors = {"uniform": np.full(len(words), 1 / len(words)), "frequency": unigram / unigram.sum()}
    rows = []
    for name, prior in priors.items():
        sample = np.random.default_rng(0).choice(words, _VOCABULARY_SAMPLE, p=prior)
        prior_by_word = dict(zip(words.tolist(), prior.tolist(), strict=True))
        for model, meanings in (
            ("", None),
            ("association", dictionary),
            ("shuffled association", shuffle_entries(dictionary)),
        ):
            positions = np.array(
                [index for index in test.find_pairs(1) if test.words[index + 1] in prior_by_word]
            )
            logprob = np.log([prior_by_word[word] for word in test.words[positions + 1]])
            if meanings:
                bins, expected = _bin_associations(
                    meanings, development, development.find_pairs(1), sample
                )
                factor = (np.bincount(bins, minlength=expected.shape[1]) + 1) / (
                    expected.sum(0) + 1
                )
                bins, expected = _bin_associations(meanings, test, positions, sample)
                logprob += np.log(factor[bins] / (expected @ factor))
            redundancy = 1 + logprob.mean() / np.log(len(words))
            label = f"{name} and {model}" if model else name
            rows.append(
                (label.capitalize(), f"{np.exp(-logprob.mean()):,.0f}", f"{redundancy:.1%}")
            )
    return format_markdown_table(("Model", "Perplexity", "Redundancy"), rows)


def measure_association_by_distance(
    text: Text, dictionary: Dictionary
) -> dict[str, list[Estimate]]:
    """Divide content words' association within documents by that across them, per distance."""
    content = text.select_content_words()
    random = np.random.default_rng(0)
    content_indices = np.cumsum(text.has_content) - 1
    curves: dict[str, list[Estimate]] = {}
    for distance in DISTANCES:
        positions = text.find_pairs(distance)
        positions = positions[text.has_content[positions] & text.has_content[positions + distance]]
        partners = (
            text.words[positions + distance],
            content.sample_other_passages(content_indices[positions], random),
        )
        within, across = (
            compute_pair_associations(dictionary, text.words[positions], words)
            for words in partners
        )
        control = shuffle_entries(dictionary)
        within_shuffled, across_shuffled = (
            compute_pair_associations(control, text.words[positions], words) for words in partners
        )
        for name, (numerators, denominators) in {
            "WordNet": (within, across),
            "WordNet, without repeated words": (within * (within < 1), across * (across < 1)),
            "Shuffled meanings": (within_shuffled, across_shuffled),
            "Shuffled, without repeated words": (
                within_shuffled * (within < 1),
                across_shuffled * (across < 1),
            ),
        }.items():
            curves.setdefault(name, []).append(
                estimate_ratio(numerators, denominators, text.passage[positions])
            )
    return curves


def _compute_histogram(scores: Floats) -> Floats:
    return np.bincount(np.digitize(scores, _BIN_EDGES), minlength=len(_BIN_EDGES) + 1) / len(scores)


def _bin_associations(
    dictionary: Dictionary, text: Text, positions: Ints, sample: Array
) -> tuple[Ints, Floats]:
    """Return each pair's bin, and the distribution over bins of its first word with `sample`."""
    contexts, context = np.unique(text.words[positions], return_inverse=True)
    histograms: list[Floats] = []
    for begin in range(0, len(contexts), _CONTEXTS_PER_BATCH):
        block = dictionary.compute_associations(
            [*sample, *contexts[begin : begin + _CONTEXTS_PER_BATCH]]
        )
        histograms += map(_compute_histogram, block[len(sample) :, : len(sample)])
    observed = compute_pair_associations(
        dictionary, text.words[positions], text.words[positions + 1]
    )
    return np.digitize(observed, _BIN_EDGES), np.array(histograms)[context]
