"""Applying a grammar to the emissions of a CTC model."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from semlat.arrays import Floats
from semlat.ctc.decoder import Transcriber
from semlat.ctc.emissions import compute_log_probabilities
from semlat.defaults import DEFAULT_BONUS, DEFAULT_CTC_FRAME_SHIFT
from semlat.files import PathLike
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.lattice import ACOUSTIC, SCORE, Result, Understanding, Word
from semlat.recognition.acceptance import build_result, decide_acceptance, replace_parse
from semlat.recognition.base import BaseRecogniser
from semlat.recognition.calibration import Route
from semlat.recognition.comparison import Comparison, Competitor, FrameLosses
from semlat.recognition.ctc_editing import (
    EditedFrames,
    iterate_digit_competitors,
    iterate_edited_frames,
    select_frames,
)
from semlat.recognition.ctc_search import CtcSearch, TokenPath
from semlat.recognition.options import GrammarOptions
from semlat.recognition.phone_words import PhoneLexicon
from semlat.recognition.reranking import ApplySources, Ranking, rank_sentences
from semlat.recognition.similarity import ENGLISH_LEXICON
from semlat.recognition.soft import build_biasing_grammar, interpret_matches
from semlat.recognition.spans import find_skipped_words
from semlat.search.parser import Parse, Parser
from semlat.search.selection import Method
from semlat.tokens.lexicon import Speller, resolve_speller

DEFAULT_CTC_BEAM = 25.0

_BLANK_PENALTIES = {"pieces": 4.0, "characters": 2.5}
"""In noise a model swallows words, and a grammar with optional parts would let it."""
_TYPED_BLANK_PENALTIES = _BLANK_PENALTIES | {"characters": 1.5}
"""A built-in type has longer words for any sound, which a penalty on each letter's gap favours."""
_DOUBT_SCALE = 20.0


class _Candidate(NamedTuple):
    path: TokenPath
    """Its alignment is on the input's frames."""
    words: list[Word]
    parse: Parse


class CtcComparison(NamedTuple):
    comparison: Comparison
    score: float
    """The model's log probability of the sentence's best alignment."""
    ranking: Ranking


class CtcRecogniser(BaseRecogniser):
    """Finds a grammar's best sentence in CTC emissions, and accepts or rejects it.

    Args:
        grammar: The sentences that may be said.
        speller: The model's tokens.
        frame_shift: Seconds per frame.
        soft: Forbid nothing, and add `bonus` nats for each word in a sentence of the grammar.
        threshold: The least confidence that is accepted, by default 0.5.
        beam: Of the search, in nats.
        search: The search algorithm.
        transcriber: Gives the words of a rejected utterance and of free text. Without one they
            come from the best token of each frame.

    Raises:
        InputError: If the tokens spell none of the grammar's words.
    """

    def __init__(
        self,
        grammar: Grammar | PathLike,
        speller: Speller | PathLike,
        *,
        frame_shift: float = DEFAULT_CTC_FRAME_SHIFT,
        soft: bool = False,
        bonus: float = DEFAULT_BONUS,
        threshold: float | None = None,
        beam: float = DEFAULT_CTC_BEAM,
        search: Method = "auto",
        transcriber: Transcriber | None = None,
    ) -> None:
        grammar = resolve_grammar(grammar)
        speller = resolve_speller(speller)
        super().__init__(grammar, GrammarOptions(soft, bonus, threshold, search=search))
        self.speller = speller
        self.frame_shift = frame_shift
        self.route: Route = "pieces" if speller.has_pieces else "characters"
        self._transcriber = transcriber
        self._search_parser = Parser(build_biasing_grammar(grammar, bonus)) if soft else self.parser
        # Scores with and without a target are compared, so the penalty must not depend on it.
        is_typed = grammar.unrestricted.without_lists.has_builtin_types
        penalties = _TYPED_BLANK_PENALTIES if is_typed else _BLANK_PENALTIES
        blank_penalty = 0.0 if soft else penalties[self.route]
        # Free text must not win frames from the blank merely because that is penalised.
        free_token_cost = 0.0 if soft else 1.0 + blank_penalty / 2
        self.search = CtcSearch(
            self._search_parser.grammar,
            speller,
            frame_shift,
            blank_penalty,
            free_token_cost,
            beam,
            search,
        )
        self.search.prunes_tokens &= self.options.min_confidence > 0
        self._phone_lexicon = None
        if speller.has_lexicon:
            self._phone_lexicon = PhoneLexicon(speller.get_pronunciations, grammar.vocabulary)

    def __call__(
        self,
        scores: Floats,
        id: str = "utterance",
        offset: float = 0.0,
        apply_sources: ApplySources | None = None,
    ) -> Result:
        """Recognise one utterance.

        Args:
            scores: Logits, log probabilities or probabilities, by frame and token.
            id: The result's id.
            offset: The time of the first frame, in seconds.
            apply_sources: Rescores the grammar's best sentences, or a rejected transcript.

        Raises:
            InputError: If `scores` has the wrong shape, or values that are not finite.
        """
        logprobs = compute_log_probabilities(scores, len(self.speller.tokens))
        if self.options.soft:
            return self._recognise_softly(logprobs, id).shift_times(offset)
        understanding = None
        if compared := self.compare(logprobs, id, apply_sources):
            comparison, score, ranking = compared
            understanding = decide_acceptance(comparison, self.grammar, self.route, self.options)
            if understanding.in_grammar:
                words, understanding = self._transcribe_free_text(
                    comparison, understanding, logprobs
                )
                return ranking.add_columns(
                    build_result(id, words, score, understanding)
                ).shift_times(offset)
        words, score = self._transcribe(logprobs, id, apply_sources)
        return build_result(
            id, words, score, understanding or self._reject_unmatched([word.word for word in words])
        ).shift_times(offset)

    def find_sentence(self, logprobs: Floats) -> list[Word]:
        """Find the grammar's best sentence, whether or not it would be accepted."""
        folded = self.speller.fold_emissions(logprobs)
        path = self.search.find_best(folded)
        return self.search.read_words(path.alignment, folded) if path else []

    def compare(
        self, logprobs: Floats, id: str = "utterance", apply_sources: ApplySources | None = None
    ) -> CtcComparison | None:
        """Gather the evidence. Silence has none, even if the grammar may be empty."""
        folded = self.speller.fold_emissions(logprobs)
        hypothesis = self.search.spell_words(folded.argmax(axis=1), folded)
        candidates = list(self._iterate_candidates(folded, hypothesis)) if hypothesis else []
        if not candidates:
            return None
        sentences = [candidate.parse.words for candidate in candidates]
        ranking = rank_sentences(id, sentences, [x.path.score for x in candidates], apply_sources)
        best = candidates[ranking.order[0]]
        frame_scores = folded[np.arange(len(folded)), best.path.alignment]
        peaks = folded.max(axis=1)
        texts = [word.word for word in hypothesis]
        skipped = find_skipped_words(texts, best.parse.words, self.grammar.language)
        is_skipped = select_frames(hypothesis, skipped, self.frame_shift, len(folded))
        is_skipped &= best.path.alignment == self.speller.blank
        frame_scores[is_skipped] = peaks[is_skipped]
        unrestricted = self.grammar.targets and self.unrestricted._find_best(folded, hypothesis)
        competitors = ranking.list_competitors([candidate.parse for candidate in candidates])
        if self._phone_lexicon:
            hypothesis = self._phone_lexicon.group_phones(hypothesis, best.words)
        else:
            competitors.append(self._find_faint_words(folded))
            competitors += iterate_digit_competitors(self.search, folded, best.words)
        doubt_per_letter = float(-np.expm1(peaks).sum()) / sum(len(x.word) for x in hypothesis)
        comparison = Comparison(
            hypothesis,
            best.words,
            best.parse,
            FrameLosses(hypothesis, best.words, peaks - frame_scores, self.frame_shift),
            competitors,
            target_loss=unrestricted[0].score - candidates[0].path.score if unrestricted else 0.0,
            noise=math.log1p(_DOUBT_SCALE * max(doubt_per_letter, 0.0)),
            lexicon=self._phone_lexicon or ENGLISH_LEXICON,
            language=self.grammar.language,
        )
        return CtcComparison(comparison, float(frame_scores.sum()), ranking)

    def _get_factory(self) -> Callable[[Grammar], Self]:
        return partial(
            type(self),
            speller=self.speller,
            frame_shift=self.frame_shift,
            beam=self.search.beam,
            transcriber=self._transcriber,
            **self.options.get_acoustic_keywords(),
        )

    def _restrict_grammar(self, target: str) -> Grammar:
        if self.options.search == "auto" and self.options.min_confidence > 0:
            return self.grammar.overlay_target(target)
        return super()._restrict_grammar(target)

    def _find_best(
        self, folded: Floats, hypothesis: Sequence[Word]
    ) -> tuple[TokenPath, EditedFrames] | None:
        """Find the best path in any edit of `folded`, which has `hypothesis` as its best tokens."""
        edits = iterate_edited_frames(self.search, self.parser, folded, hypothesis)
        found = ((path, x) for x in edits if (path := self.search.find_best(x.logprobs)))
        return max(found, key=lambda pair: pair[0].score, default=None)

    def _iterate_candidates(
        self, folded: Floats, hypothesis: Sequence[Word]
    ) -> Iterator[_Candidate]:
        """Yield the best sentence and its competitors, each with its best alignment."""
        if not (found := self._find_best(folded, hypothesis)):
            return
        best, edited = found
        best_tokens = folded.argmax(axis=1)
        # Under free text the competitors only respell the sentence, and are very many.
        has_free_text = self.grammar.network.has_free_text
        competitors = () if has_free_text else self.search.find_competitors(edited.logprobs, best)
        token_sequences, sentences = set(), set()
        for path in itertools.chain([best], competitors):
            tokens = self.search.collapse(path.alignment).tokens.tobytes()
            if tokens in token_sequences:
                continue
            token_sequences.add(tokens)
            words = self.search.read_words(path.alignment, edited.logprobs)
            words = edited.restore_words(words, hypothesis, self.frame_shift)
            texts = tuple(word.word for word in words)
            if texts and texts not in sentences and (parse := self.parser.find_best_parse(texts)):
                alignment = edited.restore_alignment(path.alignment, best_tokens)
                yield _Candidate(TokenPath(path.score, alignment), words, parse)
            elif path is best:
                return
            sentences.add(texts)

    def _find_faint_words(self, folded: Floats) -> Competitor:
        """The best tokens under the blank penalty, which may have a negation that the blank hid."""
        penalised = folded.copy()
        penalised[:, self.speller.blank] -= _BLANK_PENALTIES[self.route]
        alignment = penalised.argmax(axis=1)
        gap = float(folded.max(axis=1).sum() - folded[np.arange(len(folded)), alignment].sum())
        return Competitor(gap, [x.word for x in self.search.spell_words(alignment, folded)], None)

    def _recognise_softly(self, logprobs: Floats, id: str) -> Result:
        folded = self.speller.fold_emissions(logprobs)
        if path := self.search.find_best(folded):
            words = self.search.read_words(path.alignment, folded)
            score = float(folded[np.arange(len(folded)), path.alignment[: len(folded)]].sum())
        else:
            words, score = self._transcribe(logprobs, id, None)
        understanding = interpret_matches(self.parser, self._search_parser, words)
        return build_result(id, words, score, understanding)

    def _transcribe(
        self, logprobs: Floats, id: str, apply_sources: ApplySources | None
    ) -> tuple[list[Word], float]:
        """The open-vocabulary transcript, and its log probability."""
        best_score = float(logprobs.max(axis=1).sum())
        if not self._transcriber:
            return self.search.spell_words(logprobs.argmax(axis=1), logprobs), best_score
        lattice = self._transcriber(logprobs, id)
        result = Result.from_best_path(apply_sources(lattice) if apply_sources else lattice)
        return result.words, best_score + sum(result.scores.get(x, 0.0) for x in (ACOUSTIC, SCORE))

    def _transcribe_free_text(
        self, comparison: Comparison, understanding: Understanding, logprobs: Floats
    ) -> tuple[list[Word], Understanding]:
        """Decode each run of free text again with the transcriber, in the model's own case."""
        sentence = list(comparison.sentence)
        if not (self._transcriber and (free_indices := comparison.parse.free_text_indices)):
            return sentence, understanding
        starts = [round((word.start or 0.0) / self.frame_shift) for word in sentence]
        starts.append(len(logprobs))
        words = []
        for is_free, run in itertools.groupby(range(len(sentence)), free_indices.__contains__):
            indices = list(run)
            run_words = sentence[indices[0] : indices[-1] + 1]
            if is_free:
                begin, end = starts[indices[0]], starts[indices[-1] + 1]
                result = Result.from_best_path(self._transcriber(logprobs[begin:end]))
                run_words = result.shift_times(begin * self.frame_shift).words or run_words
            words += run_words
        if not (parse := self.parser.find_best_parse([word.word for word in words])):
            return sentence, understanding
        return words, replace_parse(understanding, parse, words)
