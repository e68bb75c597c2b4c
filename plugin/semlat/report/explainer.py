"""Running the pipeline on one document, and explaining the result of each utterance."""

import itertools
from collections.abc import Iterable, Sequence

from semlat.errors import InputError
from semlat.formats.audio import Recording
from semlat.lattice import GRAMMAR, SEMANTIC, Lattice, Result
from semlat.lattice.core import REPLACEMENTS
from semlat.lattice.drawing import draw_lattice
from semlat.pipeline import Rescorer
from semlat.pipeline.decoder import Decoder
from semlat.pipeline.rescorer import RescoringTrace
from semlat.pipeline.sources import Expander
from semlat.report.account import Account, Decision
from semlat.report.commands import explain_command
from semlat.report.decision import explain_acceptance, explain_ranking
from semlat.report.pairing import pair_baseline_lattices
from semlat.report.reasons import ChangeExplainer, explain_replacements
from semlat.semantics.activity import ActivityScorer
from semlat.semantics.scorer import SemanticScorer


class Explainer:
    """Explains how a rescorer's transcripts differ from a baseline's.

    The baseline uses the same weights, but only the language model and other expanders.

    Args:
        rescorer: The pipeline to explain. By default, `Rescorer()`.
    """

    def __init__(self, rescorer: Rescorer | None = None) -> None:
        self._rescorer = rescorer or Rescorer()
        expanders = [
            source for source in self._rescorer.user_sources if isinstance(source, Expander)
        ]
        self._baseline = self._rescorer.with_settings(
            semantic=False, sources=expanders, hotwords=None, grammar=None
        )

    def explain(self, document: Iterable[Lattice | InputError]) -> list[Account | InputError]:
        """Return an account for each lattice of one document, or an `InputError` if it failed.

        An empty document gives an empty list. Call `finish` after the last document.
        """
        document = list(document)
        traces = list(self._rescorer.trace_document(document))
        baselines: Sequence[Lattice | InputError | None] = [None] * len(traces)
        # In all other cases, the expanded lattice in the trace is the baseline's.
        has_semantic_column = any(
            isinstance(item, Lattice) and SEMANTIC in item.scores for item in document
        )
        if self._rescorer.grammar or has_semantic_column:
            baselines = list(self._baseline.score_document(document))
        return _explain_document(self._rescorer, baselines, traces)

    def finish(self) -> None:
        """Log the warnings that concern the whole run."""
        self._rescorer.finish()


class AudioExplainer:
    """As `Explainer`, for recordings.

    Args:
        decoder: The pipeline to explain.
        baseline: The same decoder without a grammar or semantic scoring. Needed only if `decoder`
            has a grammar, which changes the first pass.
    """

    def __init__(self, decoder: Decoder, baseline: Decoder | None = None) -> None:
        self._decoder = decoder
        self._baseline = baseline

    def explain(self, recordings: Sequence[Recording | InputError]) -> list[Account | InputError]:
        """Return an account or `InputError` for each utterance in one document's recordings."""
        traces = list(self._decoder.trace_document(recordings))
        baselines: Sequence[Lattice | InputError | None] = [None] * len(traces)
        if self._baseline:
            results = [trace if isinstance(trace, InputError) else trace.result for trace in traces]
            baselines = pair_baseline_lattices(self._baseline.decode_document(recordings), results)
        return _explain_document(self._decoder.rescorer, baselines, traces)

    def finish(self) -> None:
        """Log the warnings that concern the whole run."""
        self._decoder.finish()


def _explain_document(
    rescorer: Rescorer,
    baselines: Sequence[Lattice | InputError | None],
    traces: Sequence[RescoringTrace | InputError],
) -> list[Account | InputError]:
    semantic = next(
        (source for source in rescorer.sources if isinstance(source, SemanticScorer)), None
    )
    activity = next(
        (source for source in rescorer.sources if isinstance(source, ActivityScorer)), None
    )
    change_explainer = ChangeExplainer(
        [trace.expanded for trace in traces if isinstance(trace, RescoringTrace)],
        semantic,
        activity,
    )
    positions = itertools.count()
    accounts: list[Account | InputError] = []
    for baseline, trace in zip(baselines, traces, strict=True):
        if isinstance(trace, InputError):
            accounts.append(trace)
            continue
        position = next(positions)
        try:
            if isinstance(baseline, InputError):
                raise baseline
            before = Result.from_best_path(baseline or trace.expanded)
            accounts.append(_explain_utterance(before, trace, change_explainer, position))
        except InputError as error:
            accounts.append(error.add_location(trace.result.file, utterance=trace.result.id))
    return accounts


def _explain_utterance(
    before: Result, trace: RescoringTrace, change_explainer: ChangeExplainer, position: int
) -> Account:
    after = Result.from_best_path(trace.result)
    old_words = before.spoken_words
    new_words = after.spoken_words
    recogniser = trace.recogniser
    soft_grammar = recogniser if recogniser and recogniser.is_soft else None
    decision = None
    changes = []
    drawn_lattice = before.lattice
    if trace.is_rescored and after.understanding.in_grammar and not soft_grammar:
        decision = explain_acceptance(after, before)
    elif trace.is_rescored:
        drawn_lattice = trace.listed
        decision = explain_ranking(after, old_words, trace.corrected, drawn_lattice, soft_grammar)
        replacements = after.lattice.metadata.get(REPLACEMENTS, ())
        uncorrected = (
            Result.from_best_path(trace.scored).spoken_words if replacements else new_words
        )
        if old_words != uncorrected:
            added = [
                name
                for name, column in trace.scored.scores.items()
                if name not in trace.expanded.scores
                or (column != trace.expanded.scores[name]).any()
            ]
            changes = change_explainer.explain_changes(
                position, trace.scored, added, after.lattice.weights, old_words, uncorrected
            )
        changes += explain_replacements(replacements, after.lattice.weights)
    return Account(
        id=after.id,
        before=old_words,
        after=new_words,
        decision=decision,
        leader=None if old_words == new_words else _find_dominant_column(before, after, decision),
        changes=changes,
        command=explain_command(after, recogniser) if recogniser else None,
        lattice=draw_lattice(
            drawn_lattice, new_words, decision["rival"] if decision else old_words
        ),
    )


def _find_dominant_column(before: Result, after: Result, decision: Decision | None) -> str | None:
    if decision is None or decision["contest"] not in ("before", "dropped"):
        return GRAMMAR if after.understanding.in_grammar else None
    added = [
        contribution
        for contribution in decision["shares"]
        if contribution["column"] not in before.lattice.scores
    ]
    return max(added or decision["shares"], key=lambda contribution: contribution["share"])[
        "column"
    ]
