"""Applying a grammar to audio with an `HmmModel`."""

import math
from collections.abc import Callable
from functools import cached_property, partial
from typing import NamedTuple, Self

import numpy as np

from semlat.arrays import Floats
from semlat.defaults import DEFAULT_BONUS
from semlat.errors import InputError, check_type
from semlat.files import PathLike
from semlat.frontends.hmm import MARGIN_FRAMES, HmmModel, build_word_loop
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.grammar.model import ANY_WORD, Category, Definition, Rule, stack_layers
from semlat.grammar.network import NO_WORD
from semlat.grammar.regular import RegularLayer
from semlat.lattice import Result, Word
from semlat.recognition.acceptance import build_result, decide_acceptance
from semlat.recognition.base import BaseRecogniser
from semlat.recognition.comparison import Comparison, FrameLosses
from semlat.recognition.options import GrammarOptions
from semlat.recognition.reranking import ApplySources, rank_sentences
from semlat.recognition.soft import build_biasing_grammar, interpret_matches
from semlat.search.parser import Parser
from semlat.search.selection import Method
from semlat.search.viterbi.frame_search import FrameSearch
from semlat.search.viterbi.token_passing import build_layer_graph
from semlat.tokens.oov_words import warn_of_oov_words

DEFAULT_HMM_BEAM = 25.0

_BEAM_FACTORS = (1, 3)
_MEDIAN_MISFIT = 7.0
"""The misfit at which a word's confidence is 0.5."""


class HmmAlignment(NamedTuple):
    words: list[Word]
    score: float
    """Of the model alone, without the grammar's weights."""
    misfit: float
    """How far its frames lie below their best vectors on average, in unscaled nats."""
    frame_scores: Floats
    """With the margins, and a last frame that only ends the utterance."""


class HmmRecogniser(BaseRecogniser):
    """Recognises audio with a model from `semlat learn`.

    A rejected result has the best string of the model's words.

    Args:
        model: The acoustic model.
        grammar: The sentences that may be said. By default, any string of the model's words.
        soft: Forbid nothing, and add `bonus` nats for each word in a sentence of the grammar.
        threshold: The least confidence that is accepted, by default 0.5.
        beam: Of the search, in nats.
        search: The search algorithm.

    Raises:
        InputError: If the model has none of the grammar's words.
    """

    def __init__(
        self,
        model: HmmModel,
        grammar: Grammar | PathLike | None = None,
        *,
        soft: bool = False,
        bonus: float = DEFAULT_BONUS,
        threshold: float | None = None,
        beam: float = DEFAULT_HMM_BEAM,
        search: Method = "auto",
    ) -> None:
        self._is_word_loop = grammar is None
        check_type(model, HmmModel, "model")
        grammar = build_word_loop(model.words) if grammar is None else resolve_grammar(grammar)
        super().__init__(grammar, GrammarOptions(soft, bonus, threshold, search=search))
        self.model = model
        self.beam = beam
        oov_words = [word for word in grammar.vocabulary if word not in model.word_ids]
        if oov_words and len(oov_words) == len(grammar.vocabulary):
            raise InputError(f"the model has none of the grammar's words, such as {oov_words[0]}")
        warn_of_oov_words(oov_words, "the model")
        word_probability = 1 / (len(model.words) + 1)
        self._search_parser = self.parser
        if soft:
            grammar = build_biasing_grammar(grammar, bonus + math.log(word_probability))
            self._search_parser = Parser(grammar)
        if grammar.network.has_free_text:
            layer = [Rule(Category(ANY_WORD), (word,), word_probability) for word in model.words]
            rules = stack_layers(grammar.list_weighted_rules(), layer, "vocabulary")
            grammar = Grammar(Definition(grammar.definition.start, rules, normalised=False))
        self._word_names = grammar.network.words
        self._search = model.build_search(grammar).select_search(search)

    def __call__(
        self, samples: Floats, id: str = "utterance", apply_sources: ApplySources | None = None
    ) -> Result:
        """`samples` are mono, at the sample rate of the model's features."""
        frames = self.model.compute_frame_scores(samples)
        sentence = self.find_sentence(frames)
        if self.options.soft and sentence:
            understanding = interpret_matches(self.parser, self._search_parser, sentence.words)
            return build_result(id, sentence.words, sentence.score, understanding)
        hypothesis = sentence if self._is_word_loop else self._word_loop.find_sentence(frames)
        if not hypothesis:
            return build_result(id, [], 0.0, self._reject_unmatched([]))
        if not (sentence and (comparison := self.compare(frames, sentence, hypothesis))):
            understanding = self._reject_unmatched([word.word for word in hypothesis.words])
        else:
            understanding = decide_acceptance(comparison, self.grammar, "hmm", self.options)
        alignment = sentence if sentence and understanding.in_grammar else hypothesis
        texts = [word.word for word in alignment.words]
        ranking = rank_sentences(id, [texts], [alignment.score], apply_sources)
        return ranking.add_columns(
            build_result(id, alignment.words, alignment.score, understanding)
        )

    def find_sentence(self, frames: Floats) -> HmmAlignment | None:
        """Find the best sentence, whether or not it is accepted. None if that has no words."""
        for factor in _BEAM_FACTORS:
            if derivation := self._search.search(frames, factor * self.beam):
                words = [self._word_names[word] for word in derivation.steps[:-1, 0]]
                return self.align(frames, words) if words else None
        return None

    def compare(
        self, frames: Floats, sentence: HmmAlignment, hypothesis: HmmAlignment
    ) -> Comparison | None:
        """Gather the evidence. There is none if the grammar finds the sentence implausible."""
        if not (parse := self.parser.find_best_parse([word.word for word in sentence.words])):
            return None
        unrestricted = self.grammar.targets and self.unrestricted.find_sentence(frames)
        losses = hypothesis.frame_scores[MARGIN_FRAMES:-1] - sentence.frame_scores[MARGIN_FRAMES:-1]
        return Comparison(
            hypothesis.words,
            sentence.words,
            parse,
            FrameLosses(hypothesis.words, sentence.words, losses, self.model.features.frame_shift),
            target_loss=unrestricted.score - sentence.score if unrestricted else 0.0,
            noise=sentence.misfit,
        )

    def align(self, frames: Floats, words: list[str]) -> HmmAlignment | None:
        """Of one or more words, or None if the frames are too few."""
        model = self.model
        symbols = np.array([*(model.word_ids[word] for word in words), model.end_symbol])
        substitution = model.word_layer.substitute_into(RegularLayer.from_sentence(symbols))
        is_between_words = np.arange(len(substitution.layer.owner)) < len(symbols)
        graph = build_layer_graph(
            substitution.layer, 1 + np.arange(len(substitution.layer)), is_between_words
        )
        if (path := FrameSearch(graph).search(frames, math.inf)) is None:
            return None
        rules, frame_indices = path.steps[:-1, 0] - 1, path.steps[:-1, 1]
        misfits = (
            frames.max(axis=1)[frame_indices]
            - frames[frame_indices, substitution.layer.terminal[rules]]
        ) / model.scale
        word_misfits = np.bincount(substitution.upper_rule[rules], misfits) / np.bincount(
            substitution.upper_rule[rules]
        )
        starts, ends = (
            frame_indices[substitution.opens[rules]],
            frame_indices[substitution.finishes[rules]] + 1,
        )
        boundaries = (np.column_stack((starts, ends)) - MARGIN_FRAMES).clip(
            0, len(frames) - 1 - 2 * MARGIN_FRAMES
        )
        times = (boundaries * model.features.frame_shift).tolist()
        timed_words = [
            Word(word, start, end, 0.5 ** ((misfit / _MEDIAN_MISFIT) ** 2))
            for word, (start, end), misfit in zip(words, times, word_misfits.tolist(), strict=True)
        ]
        frame_scores = frames[:, NO_WORD].copy()  # that of a pause
        frame_scores[frame_indices] = frames[frame_indices, substitution.layer.terminal[rules]]
        return HmmAlignment(timed_words, path.score, float(misfits.mean()), frame_scores)

    def _get_factory(self) -> Callable[[Grammar], Self]:
        return partial(
            type(self), self.model, beam=self.beam, **self.options.get_acoustic_keywords()
        )

    @cached_property
    def _word_loop(self) -> "HmmRecogniser":
        return HmmRecogniser(self.model, beam=self.beam)
