"""Letting the user's knowledge sources choose among the sentences that an acoustic search found."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from semlat.lattice import SCORE, WORDS, Lattice, Result, from_hypotheses
from semlat.lattice.transcripts import find_transcript_path
from semlat.recognition.comparison import Competitor
from semlat.search.parse import Parse

ApplySources = Callable[[Lattice], Lattice]


class Ranking(NamedTuple):
    order: list[int]
    """The indices of the sentences, best first. A source may have pruned some."""
    gaps: list[float]
    """For each of `order`, the nats by which it scores below the first."""
    best: Result | None = None
    """The best sentence with the sources' columns, if any source ran."""

    def list_competitors(self, parses: Sequence[Parse]) -> list[Competitor]:
        """All but the best, given the parse of each sentence."""
        ranked_parses = [parses[index] for index in self.order]
        pairs = zip(self.gaps[1:], ranked_parses[1:], strict=True)
        return [Competitor(gap, parse.words, parse) for gap, parse in pairs]

    def add_columns(self, result: Result) -> Result:
        """Copy the sources' scores onto the last arc of `result`, a lattice of one path."""
        if self.best is None:
            return result
        is_last = np.arange(len(result.path)) == len(result.path) - 1
        scores = self.best.scores.items()
        columns = {name: is_last * score for name, score in scores if name not in (SCORE, WORDS)}
        return Result(result.lattice.with_scores(columns, self.best.lattice.weights), result.path)


def rank_sentences(
    utterance_id: str,
    sentences: Sequence[Sequence[str]],
    scores: Sequence[float],
    apply_sources: ApplySources | None,
) -> Ranking:
    """Rank one or more distinct `sentences` by their `scores` plus those of the sources."""
    results: dict[int, Result] = {}
    totals = dict(enumerate(scores))
    if apply_sources:
        lattice = apply_sources(from_hypotheses(utterance_id, sentences, {SCORE: scores}))
        paths = {
            index: find_transcript_path(lattice, words) for index, words in enumerate(sentences)
        }
        results = {i: Result(lattice, path) for i, path in paths.items() if path is not None}
        totals = {index: result.total for index, result in results.items()} or totals
    order = sorted(totals, key=lambda index: -totals[index])
    return Ranking(order, [totals[order[0]] - totals[i] for i in order], results.get(order[0]))
