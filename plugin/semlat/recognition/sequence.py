"""Applying a hard grammar to a transducer or Whisper."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import NamedTuple, Self

import numpy as np

from semlat.arrays import Floats
from semlat.frontends.sequence import Encoding, Hypothesis, SequenceModel
from semlat.grammar.carriers import find_carriers
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import ANY_WORD
from semlat.lattice import Result, Word
from semlat.lattice.symbols import PUNCTUATION, normalize_word
from semlat.lattice.token_notation import TokenKind
from semlat.recognition.acceptance import build_result, decide_acceptance
from semlat.recognition.base import BaseRecogniser
from semlat.recognition.calibration import Route
from semlat.recognition.comparison import COMPETITOR_BEAM, Comparison, Competitor
from semlat.recognition.options import GrammarOptions
from semlat.recognition.reranking import ApplySources, Ranking, rank_sentences
from semlat.recognition.spans import Span, find_spans
from semlat.search.parser import Parse
from semlat.stepwise.grammar import GrammarTokenScorer

_CONSTRAINED_BEAM = 15.0
"""In nats. It is wider than a free search's, since a sentence must outlast its misheard words."""
_MAX_FORCED_SPANS = 3
_DOUBT_SCALE = 20.0
_SPEECH_SLOPE = 2.0
_MIN_ODDS = 1e-6
_NEUTRAL_SPEECH_ODDS = 2.0
"""On development data, Whisper's probability of no speech was at most 0.26 for speech, and as low
as 0.51 for noise."""
_BASE_DOUBT = 1.0
_DOUBT_PER_LETTER = 0.4
"""On development data, a transducer's one-word replies cost it at most 1.5 nats when they were
right, and the "Okay." that it wrote for noise at least 3.5."""


class Reading(NamedTuple):
    """A hypothesis as words, without those that are only punctuation or a tag."""

    hypothesis: Hypothesis
    words: list[Word]
    starts: list[int]
    """The index of each word's first token, followed by the number of tokens."""
    parse: Parse | None

    @property
    def texts(self) -> list[str]:
        return [word.word for word in self.words]

    @property
    def model_score(self) -> float:
        return self.hypothesis.model_score

    @property
    def total(self) -> float:
        """The model's score plus the grammar's."""
        return self.model_score + (self.parse.score if self.parse else -math.inf)

    def get_token_slice(self, word_indices: range) -> slice:
        return slice(self.starts[word_indices.start], self.starts[word_indices.stop])


class Searches(NamedTuple):
    """One utterance's hypotheses, each best first."""

    encoding: Encoding
    free: Sequence[Hypothesis]
    constrained: Sequence[Hypothesis] = ()
    """Empty if the best free hypothesis is silence or a sentence already."""
    unrestricted: Sequence[Hypothesis] = ()
    """The same for the grammar without its targets, if it has any."""


class SequenceComparison(NamedTuple):
    comparison: Comparison
    score: float
    """The model's log probability of the sentence."""
    ranking: Ranking


class SequenceRecogniser(BaseRecogniser):
    """Finds a grammar's best sentence with a model's beam search, and accepts or rejects it.

    For a soft grammar it only provides each target's `scorer`.
    """

    def __init__(self, grammar: Grammar, model: SequenceModel, options: GrammarOptions) -> None:
        super().__init__(grammar, options)
        self.model = model
        self.route: Route = "sequence"
        self.scorer = GrammarTokenScorer(
            grammar, model.speller, soft=options.soft, bonus=options.bonus
        )

    def search(
        self,
        encodings: Sequence[Encoding],
        free: Sequence[Sequence[Hypothesis]],
        targets: Sequence[str | None],
    ) -> list[Searches]:
        """Search a batch under the grammar, wherever the `free` search gave no sentence."""
        scorers: dict[tuple[int, bool], GrammarTokenScorer] = {}
        for index, (hypotheses, target) in enumerate(zip(free, targets, strict=True)):
            recogniser = self.with_target(target)
            for variant in {recogniser, recogniser.unrestricted} if hypotheses else ():
                best = variant.read_sentence(hypotheses[0])
                if best.words and not best.parse:
                    scorers[index, variant is recogniser] = variant.scorer.with_written_forms(
                        best.texts
                    )
        options = replace(self.model.search_options, beam=_CONSTRAINED_BEAM)
        sources = [encodings[index] for index, _ in scorers]
        results = self.model.search(sources, list(scorers.values()), options) if scorers else []
        found = dict(zip(scorers, results, strict=True))
        return [
            Searches(x, free[index], found.get((index, True), []), found.get((index, False), []))
            for index, x in enumerate(encodings)
        ]

    def decide(
        self, searches: Searches, id: str, apply_sources: ApplySources | None = None
    ) -> Result:
        """Return the accepted sentence, or else the model's own transcript."""
        rejections = []
        for comparison, score, ranking in self.iterate_comparisons(searches, id, apply_sources):
            understanding = decide_acceptance(comparison, self.grammar, self.route, self.options)
            if understanding.in_grammar:
                result = build_result(id, comparison.sentence, score, understanding)
                return ranking.add_columns(result)
            rejections.append(understanding)
        words = searches.free[0].join_words(self.model.speller) if searches.free else []
        if not rejections:
            spoken = [word.word for word in words if self.parser.get_label(word.word)]
            rejections.append(self._reject_unmatched(spoken))
        return build_result(id, words, searches.free[0].model_score if words else 0, rejections[0])

    def iterate_comparisons(
        self, searches: Searches, id: str = "utterance", apply_sources: ApplySources | None = None
    ) -> Iterator[SequenceComparison]:
        """Yield the evidence for the best sentence, and then for the hypothesis if it is another.

        Silence has none, even if the grammar may be empty.
        """
        if not (searches.free and (hypothesis := self.read_words(searches.free[0])).words):
            return
        free = [self.read_sentence(x) for x in searches.free]
        sentences = _list_sentences([*free, *map(self.read_sentence, searches.constrained)])
        if not sentences:
            return
        parses = [sentence.parse for sentence in sentences if sentence.parse]
        texts = [parse.words for parse in parses]
        rankings = [rank_sentences(id, texts, [x.total for x in sentences], apply_sources)]
        if free[0].parse and rankings[0].order[0]:  # weights alone must not veto what was heard
            scores = [sentence.model_score for sentence in sentences]
            rankings.append(rank_sentences(id, texts, scores, None))
        alternatives = [
            Competitor(hypothesis.model_score - other.model_score, other.texts, None)
            for other in free[1:]
            if not other.parse and other.model_score > hypothesis.model_score - COMPETITOR_BEAM
        ]
        for ranking in rankings:
            sentence = sentences[ranking.order[0]]
            comparison = Comparison(
                hypothesis.words,
                sentence.words,
                parses[ranking.order[0]],
                self._measure_losses(searches.encoding, hypothesis, sentence).__getitem__,
                [*ranking.list_competitors(parses), *alternatives],
                target_loss=self._measure_target_loss(searches, sentence),
                language=self.grammar.language,
                noise=self._measure_noise(hypothesis),
                background_gap=self._measure_speech(searches.encoding, hypothesis),
            )
            yield SequenceComparison(comparison, sentence.model_score, ranking)

    def read_words(self, hypothesis: Hypothesis) -> Reading:
        """Parse `hypothesis` as the model wrote it, or else in the grammar's spelling."""
        speller = self.model.speller
        pairs = zip(hypothesis.join_words(speller), hypothesis.group_tokens(speller), strict=True)
        spoken = [(word, group[0]) for word, group in pairs if self.parser.get_label(word.word)]
        reading = self._parse_words(hypothesis, spoken)
        if reading.parse or not self.parser.find_oov_words(reading.texts):
            return reading
        spoken = []
        for text, begin, end in self.scorer.find_words(hypothesis.token_ids) or ():
            parts = (field[begin:end] for field in hypothesis[:3])
            words = Hypothesis._make((*parts, 0.0, 0.0)).join_words(speller)
            words = [word for word in words if self.parser.get_label(word.word)] or words
            written = words[-1].word if text == ANY_WORD else text
            confidence = min(word.confidence for word in words)
            spoken.append((Word(written, words[0].start, words[-1].end, confidence), begin))
        respelled = self._parse_words(hypothesis, spoken)
        return respelled if respelled.parse else reading

    def read_sentence(self, hypothesis: Hypothesis) -> Reading:
        """As `read_words`, but without fillers and carrier phrases if that gives a sentence."""
        reading = self.read_words(hypothesis)
        if (
            reading.parse
            or (carriers := find_carriers(reading.texts, self.grammar.language)).is_empty
        ):
            return reading
        candidates = (
            self._parse_words(
                hypothesis, [(reading.words[x], reading.starts[x]) for x in selection]
            )
            for selection in carriers.list_selections()
        )
        return next((candidate for candidate in candidates if candidate.parse), reading)

    def _get_factory(self) -> Callable[[Grammar], Self]:
        return partial(type(self), model=self.model, options=self.options)

    def _parse_words(self, hypothesis: Hypothesis, spoken: Sequence[tuple[Word, int]]) -> Reading:
        """`spoken` has each word and the index of its first token."""
        words = [word for word, _ in spoken]
        starts = [*(start for _, start in spoken), len(hypothesis.token_ids)]
        texts = [word.word for word in words]
        parse = self.parser.find_best_parse(texts) if words else None
        if parse and (free_indices := parse.free_text_indices):
            for index in free_indices:
                if index + 1 not in free_indices:  # a full stop is no part of a slot's value
                    texts[index] = texts[index].rstrip(PUNCTUATION)
            parse = self.parser.find_best_parse(texts)
        return Reading(hypothesis, words, starts, parse)

    def _measure_losses(
        self, encoding: Encoding, hypothesis: Reading, sentence: Reading
    ) -> dict[Span, float]:
        """A span's loss is that of the hypothesis with this change alone, at most the total."""
        spans = find_spans(hypothesis.texts, sentence.texts, self.grammar.language)
        losses = dict.fromkeys(spans, max(hypothesis.model_score - sentence.model_score, 0.0))
        score_tokens = cache(partial(self.model.score_tokens, encoding))
        old_ids, new_ids = hypothesis.hypothesis.token_ids, sentence.hypothesis.token_ids
        for span in spans if len(spans) <= _MAX_FORCED_SPANS else ():
            old = hypothesis.get_token_slice(span.hypothesis_range)
            new = sentence.get_token_slice(span.sentence_range)
            token_ids = old_ids[: old.start] + new_ids[new] + old_ids[old.stop :]
            if token_ids != new_ids:
                loss = score_tokens(old_ids) - score_tokens(token_ids)
                losses[span] = min(losses[span], max(loss, 0.0))
        return losses

    def _measure_target_loss(self, searches: Searches, sentence: Reading) -> float:
        if not self.grammar.targets:
            return 0.0
        hypotheses = (*searches.free, *searches.unrestricted)
        best_total = max(x.total for x in map(self.unrestricted.read_sentence, hypotheses))
        return max(best_total - self.unrestricted.read_sentence(sentence.hypothesis).total, 0.0)

    def _measure_speech(self, encoding: Encoding, reading: Reading) -> float:
        """Return the log odds that the words were speech, and not invented for noise."""
        if encoding.no_speech_probability:
            odds = max(1 / encoding.no_speech_probability - 1, _MIN_ODDS)
            return _SPEECH_SLOPE * math.log(odds / _NEUTRAL_SPEECH_ODDS)
        mark_logprobs = self._select_logprobs(reading, TokenKind.PUNCTUATION)
        doubt = float(mark_logprobs.sum()) - reading.model_score
        letter_count = sum(map(str.isalnum, "".join(reading.texts)))
        return _SPEECH_SLOPE * (_BASE_DOUBT + _DOUBT_PER_LETTER * letter_count - doubt)

    def _select_logprobs(self, reading: Reading, kind: TokenKind) -> Floats:
        entries = self.model.speller.entries
        is_selected = [entries[x].kind is kind for x in reading.hypothesis.token_ids]
        return reading.hypothesis.logprobs.compress(is_selected)

    def _measure_noise(self, reading: Reading) -> float:
        """From the model's doubt per letter, as for CTC. Doubt about punctuation is no noise."""
        doubt = float(-np.expm1(self._select_logprobs(reading, TokenKind.TEXT)).sum())
        return math.log1p(_DOUBT_SCALE * max(doubt, 0.0) / len("".join(reading.texts)))


def _list_sentences(readings: Sequence[Reading]) -> list[Reading]:
    """Return the first of the `readings` of each sentence, whatever its case and punctuation."""
    sentences: dict[tuple[str, ...], Reading] = {}
    for reading in readings:
        if reading.parse:
            sentences.setdefault(tuple(map(normalize_word, reading.parse.tokens)), reading)
    return list(sentences.values())
