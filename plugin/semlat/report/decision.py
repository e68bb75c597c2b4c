"""Each score column's contribution to the margin between two transcripts."""

import math
from collections.abc import Iterable, Sequence

from semlat.lattice import GRAMMAR, Lattice, Result
from semlat.lattice.paths import extract_path
from semlat.lattice.transcripts import find_best_transcripts, find_transcript_path
from semlat.recognition.lattice import Recogniser
from semlat.recognition.lattice_search import CORRECTION
from semlat.report.account import ColumnContribution, ComparisonKind, Decision

_SOFT_BEAM = 25.0
_SOFT_NBEST_SIZE = 8
"""More than two, because paths that differ only in silences are separate entries."""


def explain_ranking(
    chosen: Result,
    before: Sequence[str],
    scored: Lattice,
    listed: Lattice,
    soft_grammar: Recogniser | None,
) -> Decision | None:
    """Explain a transcript that was selected by score. Returns None if it has no competitor.

    `scored` has the arc scorers' columns, `listed` is the output of the path scorers, and
    `soft_grammar` is the soft grammar, if any, that then selected `chosen` from `listed`.
    """
    if before != chosen.spoken_words:
        if competitor := _find_result(listed, before):
            if soft_grammar:
                competitor = Result.from_best_path(
                    soft_grammar.bias(extract_path(listed, competitor.path))
                )
            return _compare_results("before", chosen, competitor)
        competitor = _find_result(scored, before)
        output = _find_result(scored, chosen.spoken_words)
        if competitor and output:
            return _compare_results("dropped", output, competitor)
    if soft_grammar:
        listed = soft_grammar.find_sentences(
            listed.with_weights({GRAMMAR: 0.0}), _SOFT_NBEST_SIZE, _SOFT_BEAM
        )
    return _compare_with_runner_up("runner-up", chosen, listed)


def explain_acceptance(sentence: Result, before: Result) -> Decision | None:
    """Explain a `sentence` that a hard grammar accepted, by the columns used in its search.

    As in acceptance, the grammar's rule probabilities are excluded.
    """
    if sentence.spoken_words == before.spoken_words:
        return _compare_with_runner_up("recogniser", before, before.lattice)
    if not sentence.scores.keys() - {GRAMMAR, CORRECTION} <= before.scores.keys():
        return None
    return _compare_results("forbidden", sentence, before, excluded_columns=[GRAMMAR])


def _find_result(lattice: Lattice, words: Sequence[str]) -> Result | None:
    return None if (path := find_transcript_path(lattice, words)) is None else Result(lattice, path)


def _compare_with_runner_up(
    kind: ComparisonKind, chosen: Result, lattice: Lattice
) -> Decision | None:
    for words, path in find_best_transcripts(lattice, 2).items():
        if list(words) != chosen.spoken_words:
            return _compare_results(kind, chosen, Result(lattice, path))
    return None


def _compare_results(
    kind: ComparisonKind, chosen: Result, competitor: Result, excluded_columns: Iterable[str] = ()
) -> Decision:
    contributions = []
    competitor_scores = competitor.scores
    for column, score in chosen.scores.items():
        if column not in excluded_columns:
            weight = float(chosen.lattice.weights.get(column, 0.0))
            difference = score - competitor_scores.get(column, 0.0)
            contributions.append(
                ColumnContribution(
                    column=column, weight=weight, difference=difference, share=weight * difference
                )
            )
    margin = math.fsum(contribution["share"] for contribution in contributions)
    return Decision(
        contest=kind, rival=competitor.spoken_words, margin=margin, shares=contributions
    )
