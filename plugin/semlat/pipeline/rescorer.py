"""The pipeline: expand lattices, score arcs by document, score the N best, apply the grammar."""

import logging
import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from semlat.biasing.scorer import HotwordSource, resolve_hotword_scorer
from semlat.defaults import DEFAULT_BEAM, DEFAULT_NBEST_SIZE
from semlat.errors import (
    ErrorHandler,
    InputError,
    SemlatError,
    check_type,
    filter_errors,
    raise_error,
)
from semlat.files import PathLike
from semlat.formats.conventions import is_acoustic_only
from semlat.formats.lazy_lattice import LatticeEntry, parse_entry
from semlat.formats.reading import Lattices, resolve_lattices
from semlat.formats.symbol_tables import SymbolTable
from semlat.formats.tables import read_documents
from semlat.grammar.grammar import Grammar
from semlat.lattice import ACOUSTIC, GRAMMAR, LM, SCORE, SEMANTIC, Lattice, Result, n_best
from semlat.lattice.core import REPLACEMENTS, Emissions
from semlat.lattice.paths import build_path_union
from semlat.lm.ngram import NgramModel, load_lm
from semlat.lm.rescoring import NgramRescorer
from semlat.parallel.documents import map_documents
from semlat.parallel.processor import DocumentProcessor
from semlat.pipeline.sources import (
    ArcScorer,
    Expander,
    Finisher,
    PathScorer,
    PathSearcher,
    Source,
)
from semlat.pipeline.weights import Weights
from semlat.recognition.lattice import Recogniser
from semlat.search.targets import Targets
from semlat.semantics.scorer import BUNDLED_LM_WEIGHTS, SemanticScorer

_HISTORY_UTTERANCES = 16
_EXTRA_BEAM_FOR_FREE_TEXT = 4.0
_COMMAND_BEAM = 25.0

logger = logging.getLogger(__name__)


@dataclass
class RescoringTrace:
    """One utterance's lattice after each stage."""

    recogniser: Recogniser | None
    """With the utterance's target."""
    commands: Lattice | None
    """What a hard grammar with no free text searches. It has the user's sources but no general
    language model, which would prune the very commands that the grammar is there to find."""
    expanded: Lattice
    scored: Lattice
    """After arc scorers."""
    corrected: Lattice
    """After hotwords, which add arcs."""
    listed: Lattice
    """After path scorers."""
    result: Lattice
    """After the grammar."""
    is_rescored: bool = True
    """False if a grammar was applied to the audio itself, so that every stage is the result."""
    emissions: Emissions | None = None


class Rescorer:
    """Applies a language model, dictionary meaning and any further sources to lattices.

    It pickles, and threads can share it if they can share its sources.

    Args:
        lm: A model or its file. Without one, lattices keep their own LM scores, or get the bundled
            trigram's if they have none.
        semantic: Whether to score meaning, or the scorer to use.
        sources: Further expanders, arc scorers and path scorers.
        hotwords: Terms to get right: a list's path, its terms, `Hotwords`, or `Hotwords` by
            utterance id or recording. They are applied after all other arc scorers.
        grammar: A grammar, its file, or a `Recogniser` with settings.
        targets: Each utterance's own target in the grammar, by id.
        weights: Or their file.
        beam: Bounds expansion, in nats of the total score.
        n: The number of hypotheses that path scorers see.

    Raises:
        TypeError: If one of `sources` is no knowledge source.
        SemlatError: If `beam` is negative, there are `targets` and no grammar, or there are
            `hotwords` and a hard grammar.
    """

    def __init__(
        self,
        lm: PathLike | NgramModel | NgramRescorer | None = None,
        *,
        semantic: bool | SemanticScorer = True,
        sources: Sequence[Source] = (),
        hotwords: HotwordSource | None = None,
        grammar: PathLike | Grammar | Recogniser | None = None,
        targets: Targets | None = None,
        weights: Weights | PathLike | None = None,
        beam: float = DEFAULT_BEAM,
        n: int = DEFAULT_NBEST_SIZE,
    ) -> None:
        if not beam >= 0:
            raise SemlatError(f"the beam must be zero or more, not {beam}")
        if invalid_sources := [source for source in sources if not isinstance(source, Source)]:
            raise TypeError(f"{invalid_sources[0]!r} is no Expander, ArcScorer or PathScorer")
        if targets and not grammar:
            raise SemlatError("targets need a grammar")
        if isinstance(lm, str | os.PathLike):
            lm = load_lm(lm)
        if isinstance(weights, str | os.PathLike):
            weights = Weights.load(weights)
        check_type(lm, NgramModel | NgramRescorer | None, "lm")
        check_type(semantic, bool | SemanticScorer | None, "semantic")
        check_type(weights, Weights | None, "weights")
        check_type(targets, Mapping | None, "targets")
        self.lm = lm if isinstance(lm, NgramRescorer) else NgramRescorer(lm)
        self.semantic = SemanticScorer() if semantic is True else semantic or None
        self.user_sources = tuple(sources)
        self.grammar = grammar if isinstance(grammar, Recogniser | None) else Recogniser(grammar)
        if hotwords is not None and self.grammar and not self.grammar.is_soft:
            raise SemlatError(
                "hotwords cannot be combined with a hard grammar; add the terms to the grammar "
                "with --list, or pass --soft"
            )
        self.hotwords = None if hotwords is None else resolve_hotword_scorer(hotwords)
        self.targets = targets or {}
        self.weights = weights or Weights()
        self.beam = beam
        self.n = n
        self._expanders = [source for source in sources if isinstance(source, Expander)]
        self._arc_scorers = [source for source in sources if isinstance(source, ArcScorer)]
        self.path_scorers = [source for source in sources if isinstance(source, PathScorer)]
        self._column_names: set[str] = set()

    @property
    def sources(self) -> list[Source]:
        """All the knowledge sources, in the order in which they run."""
        sources = (self.lm, self.semantic, *self.user_sources, self.hotwords)
        return [source for source in sources if source is not None]

    def with_settings(self, **changes: Any) -> "Rescorer":
        """Return a rescorer with some of the constructor's arguments replaced, and no targets."""
        settings: dict[str, Any] = {
            "lm": self.lm,
            "semantic": self.semantic or False,
            "sources": self.user_sources,
            "hotwords": self.hotwords,
            "grammar": self.grammar,
            "weights": self.weights,
            "beam": self.beam,
            "n": self.n,
        }
        return Rescorer(**settings | changes)

    def __call__(self, lattice: Lattice | PathLike) -> Result:
        """Rescore one utterance on its own: a lattice, or a file that has exactly one."""
        check_type(lattice, Lattice | str | os.PathLike, "lattice")
        results = list(self.rescore([lattice]))
        if len(results) != 1:
            raise InputError(f"{lattice} has {len(results)} lattices; pass it to `rescore`")
        return results[0]

    def rescore(
        self,
        lattices: Lattices,
        documents: Mapping[str, str] | PathLike | None = None,
        on_error: ErrorHandler = raise_error,
    ) -> Iterator[Result]:
        """Yield a result for each lattice, in order.

        Args:
            lattices: Lattices, or the paths of their files or directories.
            documents: Each utterance's document, or the file that lists them. The utterances of a
                document share context.
            on_error: Called with the `InputError` of each utterance that fails.
        """
        return map(Result.from_best_path, self.score(lattices, documents, on_error))

    def score(
        self,
        lattices: Lattices,
        documents: Mapping[str, str] | PathLike | None = None,
        on_error: ErrorHandler = raise_error,
    ) -> Iterator[Lattice]:
        """As `rescore`, but giving the scored lattices."""
        if isinstance(documents, str | os.PathLike):
            documents = read_documents(documents)
        lattices = resolve_lattices(lattices, on_error)
        return filter_errors(
            map_documents(self.build_processor().map, lattices, documents), on_error
        )

    def build_processor(
        self, table: SymbolTable | None = None
    ) -> DocumentProcessor[LatticeEntry, Lattice]:
        """On documents whose lattices may be a `LazyLattice`, and have the word ids of `table`."""
        return DocumentProcessor(
            lambda x: self.score_document(parse_entry(entry, table) for entry in x), self.finish
        )

    def score_document(
        self, document: Iterable[Lattice | InputError], targets: Targets | None = None
    ) -> Iterator[Lattice | InputError]:
        """Yield each utterance's scored lattice, or its error. Call `finish` after the last."""
        for trace in self.trace_document(document, targets):
            yield trace if isinstance(trace, InputError) else trace.result

    def trace_document(
        self, document: Iterable[Lattice | InputError], targets: Targets | None = None
    ) -> Iterator[RescoringTrace | InputError]:
        """As `score_document`, with every stage. `targets` replaces the rescorer's own."""
        targets = self.targets if targets is None else targets
        outcomes = [self._expand_utterance(lattice, targets) for lattice in document]
        self._score_arcs([trace for trace in outcomes if isinstance(trace, RescoringTrace)])
        history: deque[str] = deque(maxlen=_HISTORY_UTTERANCES)
        for outcome in outcomes:
            if isinstance(outcome, InputError):
                yield outcome
                continue
            try:
                self._rank_paths(outcome, "\n".join(history))
                has_replacements = self.hotwords and REPLACEMENTS in outcome.corrected.metadata
                if has_replacements and outcome.result is not outcome.corrected:
                    outcome.result = _copy_applied_replacements(outcome.corrected, outcome.result)
                self._column_names.update(outcome.listed.scores, outcome.result.scores)
                yield outcome
            except InputError as error:
                yield error.add_location(outcome.scored.file, utterance=outcome.scored.id)
            if self.path_scorers:
                history.append(Result.from_best_path(outcome.corrected).text)

    def get_recogniser(self, lattice: Lattice, targets: Targets) -> Recogniser | None:
        """Return the grammar's recogniser under the target of `lattice`, if there is a grammar."""
        return self.grammar and self.grammar.with_target(
            targets.get(lattice.recording or lattice.id)
        )

    def apply_user_sources(self, lattice: Lattice) -> Lattice:
        """Apply only the sources that were passed as `sources`, to one utterance."""
        lattice = self._expand(lattice.with_weights(self.weights.lattice), _COMMAND_BEAM)
        (lattice,) = self._apply_arc_scorers([lattice])
        return self._score_paths(lattice, "")

    def finish(self) -> None:
        """Report what went unused or unknown since the last call."""
        for source in self.sources:
            if isinstance(source, Finisher):
                source.finish()
        columns, self._column_names = set(self._column_names), set()
        if columns & {ACOUSTIC, SCORE}:  # the LM weight sets all three
            columns |= {ACOUSTIC, SCORE, LM}
        unused = [name for name, weight in self.weights.lattice.items() if weight]
        if columns and (unused := [name for name in unused if name not in columns]):
            message = "no lattice had a score called %s, so that weight did nothing"
            logger.warning(message, ", ".join(unused))

    def _expand_utterance(
        self, lattice: Lattice | InputError, targets: Targets
    ) -> RescoringTrace | InputError:
        if isinstance(lattice, InputError):
            return lattice
        weights = dict(BUNDLED_LM_WEIGHTS) if self.lm.has_only_bundled_lm(lattice) else {}
        if any(isinstance(source, SemanticScorer) for source in self.sources):
            weights[SEMANTIC] = 0.0  # so that a stored sum does not count twice
        emissions = lattice.emissions
        lattice = lattice.with_weights({**weights, **self.weights.lattice})
        lattice = lattice.with_fields(emissions=None)
        try:
            recogniser = self.get_recogniser(lattice, targets)
            needs_lm = recogniser is not None and recogniser.needs_lm
            beam = self.beam + _EXTRA_BEAM_FOR_FREE_TEXT * needs_lm
            expanded = self._expand(self.lm.expand(lattice, beam), beam)
            commands = self._expand(lattice, _COMMAND_BEAM) if recogniser and not needs_lm else None
            if recogniser and not recogniser.is_soft and is_acoustic_only(lattice):
                recogniser.check_vocabulary(
                    self.lm.active_model.find_oov_words, self.lm.active_model.name
                )
        except InputError as error:
            return error.add_location(lattice.file, utterance=lattice.id)
        stages = (expanded,) * 5
        return RescoringTrace(recogniser, commands, *stages, emissions=emissions)

    def _expand(self, lattice: Lattice, beam: float) -> Lattice:
        for expander in self._expanders:
            lattice = expander.expand(lattice, beam)
        return lattice

    def _score_arcs(self, traces: Sequence[RescoringTrace]) -> None:
        lattices = [trace.expanded for trace in traces]
        if self.semantic and lattices:
            lattices = list(self.semantic.score_arcs(lattices))
        for trace, lattice in zip(traces, self._apply_arc_scorers(lattices), strict=True):
            trace.scored = trace.corrected = lattice
        if self.hotwords:
            emissions = {trace.scored.id: trace.emissions for trace in traces if trace.emissions}
            corrections = self.hotwords.correct_document([x.scored for x in traces], emissions)
            for trace, correction in zip(traces, corrections, strict=True):
                trace.corrected = correction.lattice
        commands = iter(self._apply_arc_scorers([x.commands for x in traces if x.commands]))
        for trace in traces:
            trace.commands = trace.commands and next(commands)

    def _apply_arc_scorers(self, lattices: list[Lattice]) -> list[Lattice]:
        for scorer in self._arc_scorers if lattices else ():
            lattices = list(scorer.score_arcs(lattices))
        return lattices

    def _rank_paths(self, trace: RescoringTrace, history: str) -> None:
        trace.listed = trace.result = self._score_paths(trace.corrected, history)
        if not (recogniser := trace.recogniser):
            return
        if recogniser.is_soft:
            trace.result = recogniser.bias(trace.listed)
            return
        commands = (trace.commands or trace.scored).with_weights({GRAMMAR: 0.0})
        if self.path_scorers and (sentences := recogniser.search.find_sentences(commands, self.n)):
            commands = self._score_paths(sentences, history)
        trace.result = recogniser.constrain(commands, transcript=trace.listed)

    def _score_paths(self, lattice: Lattice, history: str) -> Lattice:
        if not self.path_scorers:
            return lattice
        searchers = [scorer for scorer in self.path_scorers if isinstance(scorer, PathSearcher)]
        paths = (searchers[0].find_paths if searchers else n_best)(lattice, self.n)
        hypotheses = [lattice.words(path) for path in paths]
        listed, last_arcs = build_path_union(lattice, paths)
        for scorer in self.path_scorers:
            column = np.zeros(listed.num_arcs)
            column[last_arcs] = scorer.score_paths(hypotheses, history)
            if not (column < np.inf).all():
                raise InputError(f"the path scorer {scorer.column!r} returned NaN or +inf")
            listed = listed.with_scores({scorer.column: column}, {scorer.column: scorer.weight})
        return listed.with_weights(self.weights.paths)


def _copy_applied_replacements(corrected: Lattice, result: Lattice) -> Lattice:
    """Return `result` with those replacements of `corrected` that its best path still has."""
    text = f" {Result.from_best_path(result).text} "
    applied = [entry for entry in corrected.metadata[REPLACEMENTS] if f" {entry['new']} " in text]
    return result.with_fields(metadata={**result.metadata, REPLACEMENTS: applied})
