"""Error rates on listed and unlisted words (Le and others, 2021), and term precision and recall."""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from semlat.arrays import Ints
from semlat.evaluation.normalisation import DEFAULT_NORMALISER, Spelling, tokenise_transcript
from semlat.evaluation.wer import GAP, ErrorCounts, Transcripts, align_words

_WORDS, _INSERTIONS, _DELETIONS, _SUBSTITUTIONS = range(4)


@dataclass(frozen=True)
class HotwordCounts:
    """Counts for each utterance of the references, in their order.

    Attributes:
        biased: Errors on the reference words inside a term, and insertions inside a term.
        unbiased: All other errors.
        reference_terms, hypothesis_terms: Occurrences of terms.
        correct_terms: Occurrences in the reference whose words are all recognised, contiguously.
    """

    biased: ErrorCounts
    unbiased: ErrorCounts
    reference_terms: Ints
    hypothesis_terms: Ints
    correct_terms: Ints

    @property
    def precision(self) -> float:
        """In percent; NaN if the hypotheses have no term."""
        return _compute_percentage(self.correct_terms, self.hypothesis_terms)

    @property
    def recall(self) -> float:
        """In percent; NaN if the references have no term."""
        return _compute_percentage(self.correct_terms, self.reference_terms)

    def __str__(self) -> str:
        rows = (
            ("B-WER", self.biased.errors, self.biased.words),
            ("U-WER", self.unbiased.errors, self.unbiased.words),
            ("PRECISION", self.correct_terms, self.hypothesis_terms),
            ("RECALL", self.correct_terms, self.reference_terms),
        )
        return "\n".join(
            f"%{name} {_compute_percentage(part, total):.2f} [ {part.sum()} / {total.sum()} ]"
            for name, part, total in rows
        )


class _TermMatcher:
    def __init__(self, terms: Collection[str], spelling: Spelling) -> None:
        self._terms = {tuple(tokenise_transcript(term, spelling)) for term in terms} - {()}
        self._lengths: dict[str, set[int]] = defaultdict(set)
        for term in self._terms:
            self._lengths[term[0]].add(len(term))

    def find_terms(self, words: Sequence[str]) -> list[range]:
        """Return the word ranges of all occurrences, nested and overlapping ones included."""
        normalized = tuple(words)
        return [
            range(begin, begin + length)
            for begin, word in enumerate(normalized)
            for length in self._lengths.get(word, ())
            if begin + length <= len(words) and normalized[begin : begin + length] in self._terms
        ]


def count_hotword_errors(
    references: Transcripts,
    hypotheses: Transcripts,
    terms: Collection[str] | Mapping[str, Collection[str]],
    spelling: Spelling = DEFAULT_NORMALISER,
) -> HotwordCounts:
    """Align each utterance as `count_errors` does, and split its errors by the list.

    Args:
        references, hypotheses: Words by utterance id. A missing hypothesis counts as empty.
        terms: One list for all utterances, or a list for each id.
        spelling: Maps a word to the form in which it is compared.
    """
    shared_matcher = None if isinstance(terms, Mapping) else _TermMatcher(terms, spelling)
    word_counts = np.zeros((2, 4, len(references)), np.int64)
    term_counts = np.zeros((3, len(references)), np.int64)
    for index, utterance_id in enumerate(references):
        utterance_terms = terms.get(utterance_id, ()) if isinstance(terms, Mapping) else ()
        matcher = shared_matcher or _TermMatcher(utterance_terms, spelling)
        reference = tokenise_transcript(references[utterance_id], spelling)
        hypothesis = tokenise_transcript(hypotheses.get(utterance_id, ()), spelling)
        pairs = align_words(reference, hypothesis)
        reference_terms = _locate_terms(matcher.find_terms(reference), pairs, side=0)
        hypothesis_terms = _locate_terms(matcher.find_terms(hypothesis), pairs, side=1)
        in_reference_term = {column for term in reference_terms for column in term}
        in_hypothesis_term = {column for term in hypothesis_terms for column in term}
        for column, (expected, actual) in enumerate(pairs):
            if expected == GAP:
                word_counts[int(column in in_hypothesis_term), _INSERTIONS, index] += 1
                continue
            counts = word_counts[int(column in in_reference_term), :, index]
            counts[_WORDS] += 1
            counts[_DELETIONS if actual == GAP else _SUBSTITUTIONS] += expected != actual
        correct_count = sum(
            all(pairs[column][0] == pairs[column][1] for column in term)
            for term in reference_terms & hypothesis_terms
        )
        term_counts[:, index] = len(reference_terms), len(hypothesis_terms), correct_count
    unbiased, biased = (ErrorCounts(list(references), *counts) for counts in word_counts)
    return HotwordCounts(biased, unbiased, *term_counts)


def _locate_terms(
    terms: list[range], pairs: list[tuple[str, str]], side: int
) -> set[tuple[int, ...]]:
    """Convert word ranges on one side of an alignment to the alignment's columns."""
    columns = [column for column, pair in enumerate(pairs) if pair[side] != GAP]
    return {tuple(columns[term.start : term.stop]) for term in terms}


def _compute_percentage(part: Ints, total: Ints) -> float:
    return float(100 * part.sum() / total.sum()) if total.any() else math.nan
