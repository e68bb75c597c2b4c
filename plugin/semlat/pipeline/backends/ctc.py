"""From samples, or a CTC model's emissions, to lattices or commands."""

import copy
from collections.abc import Sequence
from functools import partial
from typing import Protocol, runtime_checkable

from semlat.arrays import Floats
from semlat.ctc.decoder import Transcriber
from semlat.ctc.emissions import validate_logits
from semlat.errors import InputError
from semlat.lattice import Lattice, Result
from semlat.lattice.core import Emissions
from semlat.lattice.coverage import VocabularyCoverage
from semlat.pipeline.backends.base import Backend, Outcome, Utterance, decode_with_retries
from semlat.pipeline.rescorer import Rescorer
from semlat.recognition.ctc import CtcRecogniser
from semlat.recognition.streaming import recognise_commands
from semlat.tokens.language import load_default_lm
from semlat.tokens.lexicon import Speller


class CtcModel(Protocol):
    """Any object with these members can be a Decoder's model."""

    sample_rate: int
    frame_shift: float

    @property
    def tokens(self) -> Sequence[str]:
        """In the order of its outputs, with `<blk>` as the blank."""

    def __call__(self, samples: Floats) -> Floats:
        """Logits or log probabilities, by frame and token."""


@runtime_checkable
class BatchedCtcModel(Protocol):
    """A `CtcModel` that also has these members gets several utterances at once."""

    batch_size: int

    def compute_logits(self, batch: Sequence[Floats]) -> list[Floats]: ...


class CtcBackend(Backend):
    """A hard grammar is searched for in the frames. Otherwise they become a lattice of words."""

    applies_lm = True

    def __init__(
        self,
        model: CtcModel | None,
        speller: Speller,
        frame_shift: float,
        rescorer: Rescorer,
        use_lm: bool,
    ) -> None:
        self._model = model
        self.sample_rate = model.sample_rate if model else 0
        self.batch_size = model.batch_size if isinstance(model, BatchedCtcModel) else 1
        self._lm = (rescorer.lm.model or load_default_lm(speller)) if use_lm else None
        advice = "for another language, pass --lm FILE or none"
        self._coverage = VocabularyCoverage("the language model", advice)
        self._create_transcriber = partial(
            Transcriber,
            speller,
            self._lm,
            frame_shift=frame_shift,
            weights=rescorer.weights.lattice,
            checks_language=use_lm and rescorer.lm.model is None,
        )
        self._speller = speller
        self._frame_shift = frame_shift
        self._transcriber: Transcriber | None = None
        self._bonuses: dict[str, float] = {}
        self._set_rescorer(rescorer)

    def with_rescorer(self, rescorer: Rescorer) -> "CtcBackend":
        """Return a backend for `rescorer`, which has the same language model and weights."""
        backend = copy.copy(self)
        backend._set_rescorer(rescorer)
        return backend

    def _set_rescorer(self, rescorer: Rescorer) -> None:
        speller = self._speller
        self._apply_sources = rescorer.apply_user_sources if rescorer.user_sources else None
        grammar = rescorer.grammar
        if not (grammar and speller.has_lexicon):
            bonuses = {}
            if grammar and grammar.is_soft:
                bonuses = dict.fromkeys(grammar.grammar.vocabulary, grammar.options.bonus)
            if self._transcriber is None or bonuses != self._bonuses:
                self._transcriber = self._create_transcriber(favoured=bonuses)
                self._bonuses = bonuses
        self._recogniser = None
        if grammar and (speller.has_lexicon or not grammar.is_soft):
            self._recogniser = CtcRecogniser(
                grammar.grammar,
                speller,
                frame_shift=self._frame_shift,
                transcriber=self._transcriber,
                **grammar.options.get_acoustic_keywords(),
            )
        self.applies_grammar = self._recogniser is not None
        self.speller = speller if rescorer.hotwords and not self.applies_grammar else None

    def prepare_target(self, target: str | None) -> None:
        if self._recogniser:
            recogniser = self._recogniser.with_target(target)
            for search in (recogniser.search, recogniser.unrestricted.search):
                _ = search.token_grammar.selector.finite_state

    def decode_samples(
        self, samples: Floats, id: str, target: str | None, is_part: bool
    ) -> list[Lattice]:
        if self._model is None:
            raise InputError("audio needs a --model; --tokens is for its .npy scores")
        return self._decode_scores(self._model(samples), Utterance(samples, id, target, is_part))

    def decode_batch(self, utterances: Sequence[Utterance]) -> list[Outcome]:
        if not isinstance(model := self._model, BatchedCtcModel):
            return super().decode_batch(utterances)

        def decode(batch: Sequence[Utterance]) -> list[list[Lattice]]:
            logits = model.compute_logits([utterance.samples for utterance in batch])
            return list(map(self._decode_scores, logits, batch))

        return decode_with_retries(decode, utterances)

    def _decode_scores(self, scores: Floats, utterance: Utterance) -> list[Lattice]:
        samples, id, target, is_part = utterance
        if not self.is_audible(samples):
            scores = scores[:0]  # a model that normalises its input outputs a letter for silence
        if not (is_part and self._recogniser):
            return [self.decode_emissions(scores, id, target)]
        recogniser = self._recogniser.with_target(target)
        return [x.lattice for x in recognise_commands(recogniser, scores, self._apply_sources)]

    def decode_emissions(self, scores: Floats, id: str, target: str | None) -> Lattice:
        if self._recogniser:
            recogniser = self._recogniser.with_target(target)
            return recogniser(scores, id, apply_sources=self._apply_sources).lattice
        assert self._transcriber is not None
        lattice = self._transcriber(scores, id)
        if self._lm:
            words = Result.from_best_path(lattice).spoken_words
            self._coverage.add_counts(len(words) - len(self._lm.find_oov_words(words)), len(words))
        if self.speller is None:
            return lattice
        logits, _ = validate_logits(scores, len(self.speller.tokens))
        return lattice.with_fields(emissions=Emissions(logits, self._transcriber.frame_shift))

    def finish(self) -> None:
        self._coverage.warn_if_low()
