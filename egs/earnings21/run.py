"""Correct finished Earnings-21 transcripts, and count the terms recovered and the false ones."""

import argparse
import time
from pathlib import Path

import numpy as np
from egs.common.hotword_training import compute_interval, print_row
from egs.earnings21.corpus import (
    RECOGNISERS,
    Corpus,
    normalize_segments,
    split_chunks,
    split_reference,
)

from semlat.arrays import Ints
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.scorer import HotwordScorer
from semlat.evaluation.hotword_metrics import count_hotword_errors
from semlat.formats.segments import Segment
from semlat.lattice import Result

HEADINGS = (
    "Terms from",
    "Recogniser",
    "Missed terms",
    "Recovered %",
    "False per 100 recovered",
    "Change in B-errors",
    "Change in U-errors",
    "CPU s per 10,000 words",
)


def count_outcomes(
    segments: list[list[str]], references: list[list[str]], terms: list[str]
) -> Ints:
    """Return the numbers of missed terms, false terms, B-errors and U-errors."""
    hypotheses = map(normalize_segments, split_chunks(segments))
    counts = count_hotword_errors(
        {str(index): words for index, words in enumerate(references)},
        {str(index): words for index, words in enumerate(hypotheses)},
        terms,
        spelling=str,
    )
    missed = counts.reference_terms - counts.correct_terms
    false = counts.hypothesis_terms - counts.correct_terms
    return np.array([missed, false, counts.biased.errors, counts.unbiased.errors]).sum(axis=1)


def evaluate_call(
    corpus: Corpus, call: str, recogniser: str, scorers: list[HotwordScorer]
) -> list[list[float]]:
    """Return for each scorer: missed terms before, the change in each outcome, seconds, words."""
    terms = [" ".join(normalize_segments([[term]])) for term in corpus.terms]
    segments = corpus.read_segments(recogniser, call)
    chunks = list(map(normalize_segments, split_chunks(segments)))
    references = split_reference(corpus.read_reference(call), chunks)
    before = count_outcomes(segments, references, terms)
    rows = []
    for scorer in scorers:
        start_time = time.process_time()
        lattices = [Segment(str(index), words).to_lattice() for index, words in enumerate(segments)]
        corrected = [
            Result.from_best_path(lattice).text.split() for lattice in scorer.score_arcs(lattices)
        ]
        seconds = time.process_time() - start_time
        changes = count_outcomes(corrected, references, terms) - before
        rows.append([before[0], *changes, seconds, sum(map(len, segments))])
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, required=True)
    parser.add_argument("--training-calls", action="store_true", help="report on those instead")
    arguments = parser.parse_args()
    corpus = Corpus(arguments.data, arguments.work)
    calls = corpus.training_calls if arguments.training_calls else corpus.test_calls
    list_scorer = HotwordScorer(Hotwords(corpus.terms))
    results = []
    for call in calls:
        scorers = [list_scorer, HotwordScorer(context=corpus.read_context(call))]
        results.append([evaluate_call(corpus, call, name, scorers) for name in RECOGNISERS])
    by_source = np.transpose(results, (2, 1, 3, 0))  # source, recogniser, quantity, call
    print_row(*HEADINGS)
    print_row(*["---"] * len(HEADINGS))
    for source, rows in zip(("list", "context"), by_source, strict=True):
        for name, row in zip((*RECOGNISERS, "all"), (*rows, rows.sum(axis=0)), strict=True):
            missed, missed_change, false_change, b_change, u_change, seconds, word_count = row
            print_row(
                source,
                name,
                int(missed.sum()),
                compute_interval(-missed_change, missed),
                compute_interval(false_change, -missed_change),
                f"{b_change.sum():+.0f}",
                f"{u_change.sum():+.0f}",
                f"{10_000 * seconds.sum() / word_count.sum():.2f}",
            )


if __name__ == "__main__":
    main()
