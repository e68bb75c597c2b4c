"""Tuning a whole pipeline on development data."""

import logging
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass

from semlat.errors import InputError, SemlatError, check_type, raise_error
from semlat.evaluation.fitting import TuningExample, fit_weights
from semlat.evaluation.normalisation import DEFAULT_NORMALISER, Spelling
from semlat.evaluation.wer import ErrorCounts, Transcripts, count_errors
from semlat.files import PathLike
from semlat.formats.reading import Lattices, resolve_lattices
from semlat.formats.tables import read_transcripts
from semlat.lattice import ACOUSTIC, LM, SCORE, Lattice, Result
from semlat.pipeline import PathScorer, Rescorer, Weights

_ROUND_COUNT = 2
"""Pruning and document context depend on the weights, so the second round starts afresh."""
_EXTRA_BEAM = 2.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Tuning:
    weights: Weights
    before: ErrorCounts
    after: ErrorCounts
    """On the development data, so lower than other data will give."""


def tune(
    rescorer: Rescorer,
    lattices: Lattices,
    references: Transcripts | PathLike,
    documents: Mapping[str, str] | None = None,
    *,
    fixed: Collection[str] = (),
    spelling: Spelling = DEFAULT_NORMALISER,
    on_error: Callable[[InputError], None] = raise_error,
) -> Tuning:
    """Tune every weight but those in `fixed`, starting from the rescorer's own.

    Path scorers run once, on the N best under the tuned lattice weights. All the lattices are
    held in memory. Errors are counted as by `count_errors` with `spelling`.
    """
    check_type(rescorer, Rescorer, "rescorer")
    if isinstance(references, str | os.PathLike):
        references = read_transcripts(references)
    inputs = list(resolve_lattices(lattices, on_error))
    if len({lattice.id for lattice in inputs}) < len(inputs):
        raise SemlatError("two utterances have the same id, so one reference cannot serve")
    if unreferenced := [lattice.id for lattice in inputs if lattice.id not in references]:
        logger.warning(
            "no reference for %d of the utterances, such as %s", len(unreferenced), unreferenced[0]
        )

    def score_lattices(
        weights: Weights, extra_beam: float = 0.0, paths: bool = False
    ) -> list[Lattice]:
        sources = [x for x in rescorer.user_sources if paths or not isinstance(x, PathScorer)]
        beam = rescorer.beam + extra_beam
        stage = rescorer.with_settings(
            sources=sources, weights=weights, beam=beam, targets=rescorer.targets
        )
        scored = {lattice.id: lattice for lattice in stage.score(inputs, documents, on_error)}
        inputs[:] = [lattice for lattice in inputs if lattice.id in scored]  # report a failure once
        if not (usable := [lattice for lattice in scored.values() if lattice.id in references]):
            raise SemlatError("no usable utterance has a reference; do the ids match?")
        return usable

    def measure_errors(scored: Iterable[Lattice]) -> ErrorCounts:
        hypotheses = {lattice.id: Result.from_best_path(lattice).text.split() for lattice in scored}
        return count_errors({id: references[id] for id in hypotheses}, hypotheses, spelling)

    def fit_columns(scored: list[Lattice], anchors: tuple[str, ...]) -> dict[str, float]:
        start = _collect_weights(scored)
        anchor = next((name for name in anchors if start.get(name)), next(iter(start)))
        examples = [TuningExample(lattice, references[lattice.id], spelling) for lattice in scored]
        weights = fit_weights(examples, start, anchor, fixed)
        return {name: float(f"{weight:.4g}") for name, weight in weights.items()}

    untuned = score_lattices(Weights(rescorer.weights.lattice))
    trials = [(measure_errors(untuned), weights := Weights(_collect_weights(untuned)))]
    del untuned
    for _ in range(_ROUND_COUNT):
        weights = Weights(fit_columns(score_lattices(weights, _EXTRA_BEAM), (LM, SCORE)))
        trials.append((measure_errors(score_lattices(weights)), weights))
    before = trials[0][0]
    # Between the rounds a few errors are noise, and the last has seen the truest columns.
    after, weights = (
        trials[-1]
        if trials[-1][0].wer <= before.wer
        else min(trials, key=lambda trial: trial[0].wer)
    )
    if rescorer.path_scorers:
        untuned_weights = {
            name: weight
            for name, weight in rescorer.weights.lattice.items()
            if name not in weights.lattice
        }
        listed = score_lattices(
            Weights(weights.lattice, {**untuned_weights, **rescorer.weights.paths}), paths=True
        )
        # A neural LM may take the n-gram's place, so that weight cannot be the anchor.
        weights = Weights(weights.lattice, fit_columns(listed, (ACOUSTIC, SCORE)))
        after = measure_errors(lattice.with_weights(weights.paths) for lattice in listed)
    return Tuning(weights, before, after)


def _collect_weights(scored: list[Lattice]) -> dict[str, float]:
    return {name: lattice.weights.get(name, 0.0) for lattice in scored for name in lattice.scores}
