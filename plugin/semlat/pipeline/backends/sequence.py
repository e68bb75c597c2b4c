"""From samples to lattices, with a transducer or Whisper."""

from collections.abc import Sequence

import numpy as np

from semlat.arrays import Floats
from semlat.biasing.arcs import BIAS
from semlat.frontends.sequence import Encoding, Hypothesis, SequenceModel
from semlat.lattice import SCORE, Lattice
from semlat.lattice.alternatives import merge_hypotheses
from semlat.pipeline.backends.base import Backend, Outcome, Utterance, decode_with_retries
from semlat.pipeline.backends.search_terms import SearchTerms
from semlat.pipeline.rescorer import Rescorer, RescoringTrace

_EMPTY_HYPOTHESIS = Hypothesis((), np.zeros((0, 2)), np.zeros(0), 0.0, 0.0)


class SequenceBackend(Backend):
    """Hotwords steer the model's beam search, whose hypotheses become a lattice of words."""

    applies_grammar = applies_lm = False

    def __init__(self, model: SequenceModel, rescorer: Rescorer) -> None:
        self._model = model
        self.sample_rate = model.sample_rate
        self.batch_size = model.batch_size
        self._terms = SearchTerms(rescorer.hotwords, model) if rescorer.hotwords else None

    def decode_samples(
        self, samples: Floats, id: str, target: str | None, is_part: bool
    ) -> list[Lattice]:
        return self._decode_utterances([Utterance(samples, id, target, is_part)])[0]

    def decode_batch(self, utterances: Sequence[Utterance]) -> list[Outcome]:
        return decode_with_retries(self._decode_utterances, utterances)

    def decode_encodings(
        self, encodings: Sequence[Encoding], utterances: Sequence[Utterance]
    ) -> list[list[Lattice]]:
        """Search each of `utterances`, given its encoding."""
        scorers = [self._terms.get_scorer(x.id) if self._terms else None for x in utterances]
        results = self._model.search(encodings, scorers)
        return [
            [self.build_lattice(utterance.id, hypotheses)]
            for utterance, hypotheses in zip(utterances, results, strict=True)
        ]

    def build_lattice(self, id: str, hypotheses: Sequence[Hypothesis]) -> Lattice:
        """The model's score is the `score` column, and that of hotwords is `bias`."""
        hypotheses = hypotheses or [_EMPTY_HYPOTHESIS]
        scores = {SCORE: [hypothesis.model_score for hypothesis in hypotheses]}
        if self._terms:
            scores[BIAS] = [hypothesis.scorer_score for hypothesis in hypotheses]
        return merge_hypotheses(id, [x.join_words(self._model.speller) for x in hypotheses], scores)

    def annotate_result(self, trace: RescoringTrace) -> Lattice:
        return self._terms.add_replacements(trace) if self._terms else trace.result

    def _decode_utterances(self, utterances: Sequence[Utterance]) -> list[list[Lattice]]:
        is_audible = [self.is_audible(utterance.samples) for utterance in utterances]
        audible = [x for x, is_selected in zip(utterances, is_audible, strict=True) if is_selected]
        encodings = self._model.encode([utterance.samples for utterance in audible])
        results = iter(self.decode_encodings(encodings, audible))
        return [
            next(results) if is_selected else [self.build_lattice(utterance.id, [])]
            for utterance, is_selected in zip(utterances, is_audible, strict=True)
        ]
