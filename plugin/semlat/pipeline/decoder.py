"""From recordings to transcripts and meanings."""

import copy
import itertools
import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import NamedTuple

from numpy.typing import ArrayLike

from semlat.arrays import Floats
from semlat.biasing.scorer import HotwordScorer, HotwordSource
from semlat.defaults import (
    DEFAULT_BONUS,
    DEFAULT_CTC_FRAME_SHIFT,
    DEFAULT_ENCODING,
    DEFAULT_MODEL,
    DEFAULT_PAUSE_SECONDS,
    DEFAULT_SAMPLE_RATE,
)
from semlat.errors import (
    ErrorHandler,
    InputError,
    SemlatError,
    check_type,
    filter_errors,
    raise_error,
)
from semlat.files import PathLike
from semlat.formats.audio import Recording, convert_samples, resample_blocks
from semlat.formats.recordings import find_documents, shift_to_recording_time
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import Errors
from semlat.lattice import Lattice, Result
from semlat.parallel.processor import DocumentProcessor
from semlat.pipeline.backends.base import Backend
from semlat.pipeline.backends.factory import Model, create_backend, is_ctc_model, load_model
from semlat.pipeline.batching import BatchDecoder
from semlat.pipeline.rescorer import Rescorer, RescoringTrace
from semlat.pipeline.stream import AudioStream, PartialHandler, decode_pipe
from semlat.recognition.acceptance import reject_after_negation
from semlat.recognition.lattice import Recogniser
from semlat.recognition.options import GrammarOptions
from semlat.search.selection import Method
from semlat.search.targets import Targets
from semlat.tokens.lexicon import Speller

_MAX_DOCUMENT_UTTERANCES = 1000
"""Some hours of speech. A document is held in memory, so a longer one is taken as several."""

logger = logging.getLogger(__name__)


class Decoder:
    """Decodes audio, or stored CTC emissions. It pickles, and threads can share it.

    Args:
        model: "pocketsphinx", the name or directory of a transformers model (CTC, a transducer
            or Whisper), a model from `semlat learn`, a `CtcModel` or `SequenceModel` of your own,
            or for `.npy` files their token table.
        grammar: A grammar or its file.
        hotwords: As for `Rescorer`. With a CTC model they are scored on its emissions, and with
            a transducer or Whisper they also steer the search.
        soft: Forbid nothing, and add `bonus` nats for each word in a sentence of the grammar.
        threshold: The least confidence that is accepted, by default 0.5.
        errors: Corrections to allow in PocketSphinx's lattices.
        search: The search algorithm for the grammar.
        rescorer: Supplies the language model, the other knowledge sources and the weights.
        use_lm: If false, a CTC model's words are spelt freely.
        frame_shift: Seconds per frame of stored emissions.
        device: Where a transformers model runs, such as "cpu". By default a GPU if there is one.
        language: For Whisper, a code such as "de" or a name. By default it is detected.

    Attributes:
        targets: By the id of a recording or segment. Each replaces the grammar's own.
    """

    def __init__(
        self,
        model: Model = DEFAULT_MODEL,
        grammar: PathLike | Grammar | None = None,
        *,
        hotwords: HotwordSource | None = None,
        soft: bool = False,
        bonus: float = DEFAULT_BONUS,
        threshold: float | None = None,
        errors: Errors | None = None,
        search: Method = "auto",
        rescorer: Rescorer | None = None,
        use_lm: bool = True,
        frame_shift: float = DEFAULT_CTC_FRAME_SHIFT,
        device: str | None = None,
        language: str | None = None,
    ) -> None:
        check_type(rescorer, Rescorer | None, "rescorer")
        if rescorer and rescorer.grammar:
            raise SemlatError("pass the grammar to the Decoder, and not to its Rescorer")
        if hotwords is not None:
            if rescorer and rescorer.hotwords:
                raise SemlatError("pass hotwords to the Decoder or to its Rescorer, not to both")
            rescorer = (rescorer or Rescorer()).with_settings(hotwords=hotwords)
        self._options = GrammarOptions(soft, bonus, threshold, errors=errors, search=search)
        self._model = load_model(model, device, language)
        self._base_rescorer = rescorer
        self._use_lm = use_lm
        self._frame_shift = frame_shift
        self.targets: Targets = {}
        self.grammar = grammar

    @property
    def grammar(self) -> Grammar | None:
        """It may be replaced, as when a list changes. The acoustic model stays loaded."""
        recogniser = self._stages.rescorer.grammar
        return recogniser.grammar if recogniser else None

    @grammar.setter
    def grammar(self, grammar: PathLike | Grammar | None) -> None:
        recogniser = None if grammar is None else Recogniser(grammar, **vars(self._options))
        base = self._base_rescorer or Rescorer(semantic=grammar is None or self._options.soft)
        rescorer = base.with_settings(grammar=recogniser)
        if is_ctc_model(self._model) and rescorer.semantic and not (recogniser or base.hotwords):
            rescorer = rescorer.with_settings(hotwords=HotwordScorer())  # a document's own terms
        previous = self.backend if hasattr(self, "_stages") else None
        backend = create_backend(self._model, rescorer, self._use_lm, self._frame_shift, previous)
        if backend.applies_lm:
            rescorer = rescorer.with_settings(lm=None)
        if rescorer.hotwords and backend.applies_grammar:
            logger.warning("hotwords have no effect: this model outputs only a grammar's words")
        if rescorer.hotwords and backend.speller:
            hotwords = rescorer.hotwords.with_speller(backend.speller)
            rescorer = rescorer.with_settings(hotwords=hotwords)
        self._stages = _Stages(backend, rescorer)  # one assignment, since a call may be running

    @property
    def rescorer(self) -> Rescorer:
        """What rescores the acoustic model's lattices."""
        return self._stages.rescorer

    @property
    def backend(self) -> Backend:
        """What runs the acoustic model, and any search of its output. It is not public API."""
        return self._stages.backend

    def with_hotwords(self, hotwords: HotwordSource | None) -> "Decoder":
        """Return a decoder that shares this one's model, with `hotwords` in place of its own."""
        base = self._base_rescorer or Rescorer()
        return self._copy(base.with_settings(hotwords=hotwords), self.grammar)

    @cached_property
    def plain(self) -> "Decoder":
        """A decoder with only this one's acoustic and language models, for interim transcripts."""
        base = self._base_rescorer or Rescorer(semantic=False)
        return self._copy(base.with_settings(semantic=False, sources=(), hotwords=None), None)

    def _copy(self, base_rescorer: Rescorer, grammar: Grammar | None) -> "Decoder":
        decoder = copy.copy(self)
        decoder._base_rescorer = base_rescorer
        decoder.grammar = grammar
        return decoder

    def stream(
        self,
        sample_rate: int = DEFAULT_SAMPLE_RATE,
        *,
        target: str | None = None,
        always: str | None = None,
        pause_seconds: float = DEFAULT_PAUSE_SECONDS,
        id: str = "stream",
    ) -> AudioStream:
        """Start decoding live audio. All compilation and loading happens in this call.

        Args:
            sample_rate: Of the chunks, in hertz.
            target: What is expected of the first turn.
            always: A target for the commands that stay active under every target. One is
                reported as soon as it is complete, even if other speech follows.
            pause_seconds: The silence that ends a turn, from 0.3 to 10.
            id: The `recording` of the results, and the prefix of their ids.

        Raises:
            InputError: If `sample_rate` or a target is invalid, or the model takes no audio.
            SemlatError: If there is a target and no grammar, or `pause_seconds` is out of range.
        """
        return AudioStream(self, sample_rate, id, target, always, pause_seconds)

    def decode_part(
        self, samples: Floats, id: str, target: str | None, may_split: bool = False
    ) -> list[Result]:
        """Decode mono `samples` at the model's rate, without cutting them first.

        With `may_split`, a CTC model gives a result for each command between long pauses.
        """
        request = _Request(*self._stages, {id: target} if target else {})
        lattices = request.backend.decode_samples(samples, id, target, may_split)
        traces = filter_errors(request.rescore(iter(lattices), 1), raise_error)
        return [Result.from_best_path(trace.result) for trace in traces]

    def decode(
        self,
        inputs: PathLike | Iterable[PathLike],
        documents: Mapping[str, str] | None = None,
        on_error: ErrorHandler = raise_error,
        *,
        encoding: str = DEFAULT_ENCODING,
        sample_rate: int = DEFAULT_SAMPLE_RATE,
    ) -> Iterator[Result]:
        """Results for audio files, folders, `wav.scp`, lhotse manifests or `.npy` scores; or as it
        arrives, for `-`, which has 16-bit samples at `sample_rate` or a WAV header.

        The parts of one recording share context, as do those that `documents` groups. Results come
        in the order of the input, except that a document's are together.
        """
        groups = find_documents(inputs, documents, encoding, isinstance(self._model, Speller))
        outcomes = itertools.chain.from_iterable(self.build_processor(sample_rate).map(groups))
        return map(Result.from_best_path, filter_errors(outcomes, on_error))

    def build_processor(
        self,
        sample_rate: int = DEFAULT_SAMPLE_RATE,
        always: str | None = None,
        on_partial: PartialHandler | None = None,
    ) -> DocumentProcessor[Recording | InputError, Lattice]:
        """On the documents of `find_documents`. `always` and `on_partial` are for a pipe."""

        def decode_documents(
            documents: Iterable[Sequence[Recording | InputError]],
        ) -> Iterator[Iterator[Lattice | InputError]]:
            for is_live, run in itertools.groupby(documents, _has_pipe):
                decode_run = partial(map, decode_one) if is_live else decode_together
                yield from decode_run(run)

        def decode_together(
            documents: Iterable[Sequence[Recording | InputError]],
        ) -> Iterator[Iterator[Lattice | InputError]]:
            for recordings, traces in self._trace_documents(documents, sample_rate):
                outcomes = shift_to_recording_time(map(_get_outcome, traces), recordings)
                unread: list[Lattice | InputError] = []
                yield itertools.chain(outcomes, unread)
                unread.extend(outcomes)  # the next document shares their batch

        def decode_one(
            recordings: Sequence[Recording | InputError],
        ) -> Iterator[Lattice | InputError]:
            if not _has_pipe(recordings):
                outcomes = self.decode_document(recordings, sample_rate)
                yield from shift_to_recording_time(outcomes, recordings)
                return
            for item in recordings:
                if isinstance(item, Recording) and item.is_live:
                    yield from decode_pipe(self, item, sample_rate, always, on_partial)
                else:
                    yield from decode_one([item])

        is_batched = self._stages.backend.batch_size > 1
        return DocumentProcessor(decode_one, self.finish, decode_documents if is_batched else None)

    def decode_document(
        self, recordings: Sequence[Recording | InputError], sample_rate: int = DEFAULT_SAMPLE_RATE
    ) -> Iterator[Lattice | InputError]:
        """Yield the scored lattice of each utterance. Call `finish` after the last document."""
        return map(_get_outcome, self.trace_document(recordings, sample_rate))

    def trace_document(
        self, recordings: Sequence[Recording | InputError], sample_rate: int = DEFAULT_SAMPLE_RATE
    ) -> Iterator[RescoringTrace | InputError]:
        """As `decode_document`, with every stage of rescoring."""
        return next(self._trace_documents([recordings], sample_rate))[1]

    def finish(self) -> None:
        """Report what went unused or unknown since the last call."""
        self._stages.rescorer.finish()
        self._stages.backend.finish()

    def decode_samples(
        self,
        samples: ArrayLike,
        sample_rate: int,
        id: str = "utterance",
        *,
        target: str | None = None,
    ) -> list[Result]:
        """Decode one recording.

        Args:
            samples: By frame, then channel: floats in [-1, 1], an integer array of 8 to 32 bits,
                or a list of 16-bit integers.
            sample_rate: In hertz.
            id: The result's id.
            target: What is expected of this utterance.

        Returns:
            One result, or one for each part of a long recording.
        """
        if target is not None and self.grammar is None:
            raise SemlatError("a target needs a grammar")
        request = _Request(*self._stages, self.targets if target is None else {id: target})
        model_rate = request.backend.sample_rate or sample_rate
        blocks = resample_blocks([convert_samples(samples)], sample_rate, model_rate)
        lattices = BatchDecoder(request.backend, request.targets).decode_blocks(blocks, id)
        traces = list(request.rescore(lattices, _MAX_DOCUMENT_UTTERANCES))
        self.finish()
        return [Result.from_best_path(trace.result) for trace in filter_errors(traces, raise_error)]

    def _trace_documents(
        self, documents: Iterable[Sequence[Recording | InputError]], sample_rate: int
    ) -> Iterator[tuple[Sequence[Recording | InputError], Iterator[RescoringTrace | InputError]]]:
        """Yield each document with its traces, which must be read before the next document."""
        request = _Request(*self._stages, self.targets)
        documents, unread_documents = itertools.tee(documents)
        groups = BatchDecoder(request.backend, request.targets).decode_recordings(
            itertools.chain.from_iterable(unread_documents), sample_rate
        )
        for recordings in documents:
            lattices = itertools.chain.from_iterable(itertools.islice(groups, len(recordings)))
            yield recordings, request.rescore(lattices, _MAX_DOCUMENT_UTTERANCES)


def _has_pipe(recordings: Sequence[Recording | InputError]) -> bool:
    return any(isinstance(item, Recording) and item.is_live for item in recordings)


def _get_outcome(trace: RescoringTrace | InputError) -> Lattice | InputError:
    return trace if isinstance(trace, InputError) else trace.result


class _Stages(NamedTuple):
    backend: Backend
    rescorer: Rescorer


@dataclass(frozen=True)
class _Request:
    """The state of one call, which later changes to its `Decoder` do not affect."""

    backend: Backend
    rescorer: Rescorer
    targets: Targets

    def __post_init__(self) -> None:
        if not isinstance(self.targets, Mapping):
            raise TypeError("`targets` maps ids to targets; for one, pass decode_samples a target=")

    def rescore(
        self, lattices: Iterator[Lattice | InputError], batch_size: int
    ) -> Iterator[RescoringTrace | InputError]:
        previous = None
        for trace in self._trace_batches(lattices, batch_size):
            if isinstance(trace, RescoringTrace) and trace.is_rescored:
                trace.result = self.backend.annotate_result(trace)
            if isinstance(trace, RescoringTrace) and trace.recogniser and trace.result.recording:
                result = Result.from_best_path(trace.result)
                if previous and previous.lattice.recording == result.lattice.recording:
                    result = reject_after_negation(result, previous, trace.recogniser.options)
                trace.result = result.lattice
                previous = result
            yield trace

    def _trace_batches(
        self, lattices: Iterator[Lattice | InputError], batch_size: int
    ) -> Iterator[RescoringTrace | InputError]:
        for first in lattices:
            if not self.backend.applies_grammar:
                batch = itertools.chain([first], itertools.islice(lattices, batch_size - 1))
                yield from self.rescorer.trace_document(batch, self.targets)
            elif isinstance(first, InputError):
                yield first
            else:
                stages = (first,) * 5
                yield RescoringTrace(self.rescorer.grammar, None, *stages, is_rescored=False)
