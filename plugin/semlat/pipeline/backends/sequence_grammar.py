"""From samples to commands, with a transducer or Whisper under a grammar."""

from collections.abc import Sequence

from semlat.frontends.sequence import Encoding, Hypothesis, SequenceModel
from semlat.lattice import Lattice
from semlat.pipeline.backends.base import Utterance
from semlat.pipeline.backends.sequence import SequenceBackend
from semlat.pipeline.rescorer import Rescorer
from semlat.recognition.sequence import Searches, SequenceRecogniser
from semlat.stepwise.combination import SumScorer
from semlat.stepwise.grammar import GrammarTokenScorer


def create_sequence_backend(model: SequenceModel, rescorer: Rescorer) -> SequenceBackend:
    """Choose the backend for the grammar of `rescorer`, if it has one."""
    if not (grammar := rescorer.grammar):
        return SequenceBackend(model, rescorer)
    recogniser = SequenceRecogniser(grammar.grammar, model, grammar.options)
    return (_SoftBackend if grammar.is_soft else _HardBackend)(recogniser, rescorer)


class _GrammarBackend(SequenceBackend):
    def __init__(self, recogniser: SequenceRecogniser, rescorer: Rescorer) -> None:
        super().__init__(recogniser.model, rescorer)
        self._recogniser = recogniser
        self._apply_sources = rescorer.apply_user_sources if rescorer.user_sources else None

    def prepare_target(self, target: str | None) -> None:
        scorer = self._recogniser.with_target(target).scorer
        scorer.score_next_tokens(scorer.get_start_state())


class _HardBackend(_GrammarBackend):
    """Each utterance, or part of a long recording, is one command or is rejected."""

    applies_grammar = True

    def decode_encodings(
        self, encodings: Sequence[Encoding], utterances: Sequence[Utterance]
    ) -> list[list[Lattice]]:
        free = self._model.search(encodings)
        results = self._recogniser.search(encodings, free, [x.target for x in utterances])
        return [
            [self._recogniser.with_target(target).decide(searches, id, self._apply_sources).lattice]
            for (_, id, target, _), searches in zip(utterances, results, strict=True)
        ]

    def build_lattice(self, id: str, hypotheses: Sequence[Hypothesis]) -> Lattice:
        return self._recogniser.decide(Searches(Encoding(None, 0.0), hypotheses), id).lattice


class _SoftBackend(_GrammarBackend):
    """The bonus keeps the grammar's sentences in the lattice, where rescoring gives it again."""

    def decode_encodings(
        self, encodings: Sequence[Encoding], utterances: Sequence[Utterance]
    ) -> list[list[Lattice]]:
        grammars = [self._recogniser.with_target(x.target).scorer for x in utterances]
        terms = [self._terms.get_scorer(x.id) if self._terms else None for x in utterances]
        scorers = [SumScorer(filter(None, pair)) for pair in zip(grammars, terms, strict=True)]
        results = self._model.search(encodings, scorers)
        return [
            [self.build_lattice(utterance.id, [_remove_bonus(x, grammar) for x in hypotheses])]
            for utterance, hypotheses, grammar in zip(utterances, results, grammars, strict=True)
        ]


def _remove_bonus(hypothesis: Hypothesis, scorer: GrammarTokenScorer) -> Hypothesis:
    state, bonus = scorer.get_start_state(), 0.0
    for token_id in hypothesis.token_ids:
        bonus += float(scorer.score_next_tokens(state)[token_id])
        state = scorer.advance_state(state, token_id)
    bonus += scorer.score_end(state)
    return hypothesis._replace(scorer_score=hypothesis.scorer_score - bonus)
