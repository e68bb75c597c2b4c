"""Applying a grammar to a lattice or an N-best list."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import Self

import numpy as np

from semlat.arrays import Ints
from semlat.defaults import DEFAULT_BONUS
from semlat.errors import InputError
from semlat.files import PathLike
from semlat.grammar.automaton import Automaton
from semlat.grammar.carriers import find_carriers
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.grammar.model import Errors
from semlat.grammar.network import NO_WORD
from semlat.lattice import EPSILON, GRAMMAR, Lattice, Result, n_best
from semlat.lattice.editing import add_epsilon_copies, duplicate_segments
from semlat.lattice.paths import extract_path
from semlat.lattice.symbols import normalize_word
from semlat.lattice.transcripts import find_transcript_path
from semlat.recognition.acceptance import decide_acceptance
from semlat.recognition.base import BaseRecogniser
from semlat.recognition.comparison import COMPETITOR_BEAM, Comparison, Competitor
from semlat.recognition.lattice_search import CORRECTION, LatticeSearch, SentencePath
from semlat.recognition.options import GrammarOptions
from semlat.recognition.soft import (
    build_biasing_grammar,
    count_fixed_words,
    find_matches,
    interpret_matches,
)
from semlat.recognition.spans import Span, find_skipped_words, find_spans
from semlat.search.observations import INSERTED
from semlat.search.parser import Parse, Parser
from semlat.search.selection import Method
from semlat.tokens.oov_words import warn_of_oov_words

_DEFAULT_ERRORS = Errors(missing=0.02)
_INSERTABLE_WORDS = {"a", "an", "the", "of", "to", "and", "for", "at", "me", "is", "it", "please"}
"""Unlike "not" or "off", these cannot turn a command into its opposite."""
_MIN_WORDS_FOR_INSERTION = 3
_MINIMAL_INSERTIONS = Errors(missing=1e-30)
"""So that parses with the fewest inserted words come first, whatever the grammar's weights."""
_MAX_INSERTION_PARSES = 20
_MAX_COMPETITORS = 6
_MAX_STATES_FOR_FULL_BEAM = 200
_WIDENING_BEAMS = tuple(COMPETITOR_BEAM * sixths / 6 for sixths in range(2, 7))


class Recogniser(BaseRecogniser):
    """A grammar as a knowledge source for lattices.

    Args:
        grammar: The sentences that may be said.
        soft: Forbid nothing, and add `bonus` nats for each word in a sentence of the grammar.
        tolerance: The scale of the lattices' scores, by default 5. Each loss is multiplied by
            `5 / tolerance` before it is judged, so a higher value accepts more.
        threshold: The least confidence that is accepted, by default 0.5.
        errors: Corrections to allow, in place of the grammar's own.
        search: The search algorithm.

    Raises:
        SemlatError: If a setting is out of range.
    """

    def __init__(
        self,
        grammar: Grammar | PathLike,
        *,
        soft: bool = False,
        bonus: float = DEFAULT_BONUS,
        tolerance: float | None = None,
        threshold: float | None = None,
        errors: Errors | None = None,
        search: Method = "auto",
    ) -> None:
        grammar = resolve_grammar(grammar)
        super().__init__(grammar, GrammarOptions(soft, bonus, threshold, tolerance, errors, search))
        parser = Parser(build_biasing_grammar(grammar, bonus)) if soft else self.parser
        self.search = LatticeSearch(parser, search)
        self._requested_errors = errors or grammar.errors
        self._checked_vocabularies: set[str] = set()

    @property
    def is_soft(self) -> bool:
        return self.options.soft

    @property
    def needs_lm(self) -> bool:
        """Whether some words are left for a language model to choose."""
        return self.search.parser.grammar.network.has_free_text

    @property
    def automaton(self) -> Automaton | None:
        """The searched grammar, if it is finite-state. Its words are those of `get_labels`."""
        return self.search.automaton

    def get_labels(self, lattice: Lattice) -> Ints:
        return self.search.parser.get_labels(lattice)

    def find_sentences(self, lattice: Lattice, n: int, beam: float = math.inf) -> Lattice:
        """Find the `n` best word sequences that the grammar allows, as parallel paths."""
        if not (sentences := self.search.find_sentences(lattice, n, beam)):
            raise InputError("no path is a sentence of the grammar", utterance=lattice.id)
        return sentences

    def check_vocabulary(self, find_oov: Callable[[Sequence[str]], list[str]], name: str) -> None:
        """Warn, once for each `name`, of the grammar's words that a recogniser lacks."""
        checked_names = self.unrestricted._checked_vocabularies
        if name not in checked_names:
            checked_names.add(name)
            warn_of_oov_words(find_oov(self.grammar.vocabulary), name)

    def constrain(self, lattice: Lattice, transcript: Lattice | None = None) -> Lattice:
        """Return the best sentence in `lattice` as one path, or else `transcript`, rejected.

        The best path of `transcript`, by default `lattice`, is the unconstrained hypothesis.
        """
        transcript = transcript or lattice
        rejections = []
        for sentence, comparison in self.iterate_comparisons(lattice, transcript):
            understanding = decide_acceptance(comparison, self.grammar, "lattice", self.options)
            if understanding.in_grammar:
                confidences = [understanding.confidence] * len(comparison.sentence)
                understanding = replace(understanding, word_confidences=confidences)
                return replace(sentence, understanding=understanding)
            rejections.append(understanding)
        rejection = (
            rejections[0]
            if rejections
            else self._reject_unmatched(Result.from_best_path(transcript).spoken_words)
        )
        return replace(transcript, understanding=rejection)

    def has_skipped_words(self, lattice: Lattice, sentence: Lattice) -> bool:
        """Whether `sentence`, which `constrain` accepted, lacks carrier phrases of `lattice`."""
        hypothesis = Result.from_best_path(lattice).spoken_words
        if self.is_soft or find_carriers(hypothesis, self.grammar.language).is_empty:
            return False
        words = Result.from_best_path(sentence).spoken_words
        skipped = find_skipped_words(hypothesis, words, self.grammar.language)
        return bool(skipped) or find_transcript_path(lattice, words) is None

    def iterate_comparisons(
        self, lattice: Lattice, transcript: Lattice
    ) -> Iterator[tuple[Lattice, Comparison]]:
        """Yield as paths the best sentence, the hypothesis itself, and the best correction."""
        lattice = lattice.with_weights({GRAMMAR: 0.0})  # an earlier grammar's scores are replaced
        hypothesis = Result.from_best_path(transcript)
        if not find_carriers(hypothesis.spoken_words, self.grammar.language).is_empty:
            lattice = self._bypass_carriers(lattice)
        for sentence, errors in self._iterate_sentences(lattice, hypothesis):
            # Silence is no command, even if the grammar may be empty.
            parse = (
                sentence
                and sentence.result.text
                and self.parser.find_best_parse(sentence.result.spoken_words)
            )
            if not (sentence and parse):
                continue
            if errors == Errors() or self._is_safe_correction(lattice, sentence, parse):
                comparison = self._compare(lattice, hypothesis, sentence, parse)
                target_loss = self._measure_target_loss(lattice, errors, sentence.result)
                yield sentence.result.lattice, replace(comparison, target_loss=target_loss)

    def bias(self, lattice: Lattice) -> Lattice:
        """Add a copy of each match on the best path that has the bonus. No path is removed."""
        lattice = lattice.with_scores({GRAMMAR: np.zeros(lattice.num_arcs)}, {})
        lattice = lattice.with_weights({GRAMMAR: 1.0})
        sentence = self.search.find_best(lattice, Errors())
        assert sentence is not None  # a biasing grammar accepts every path
        arcs = sentence.input_arcs
        word_steps = np.flatnonzero(self.get_labels(lattice)[lattice.label[arcs]] != NO_WORD)
        parse = self.search.parser.find_best_parse(lattice.words(arcs[word_steps]))
        if parse and (matches := find_matches(parse)):
            spans = [parse.get_word_span(match.begin, match.end) for match in matches]
            segments = [arcs[word_steps[begin] : word_steps[end - 1] + 1] for begin, end in spans]
            lattice, last_arcs = duplicate_segments(lattice, segments)
            column = np.zeros(lattice.num_arcs)
            column[last_arcs] = [self.options.bonus * count_fixed_words(x) for x in matches]
            lattice = lattice.with_scores({GRAMMAR: column}, {})
        words = Result.from_best_path(replace(lattice, understanding=None)).words
        understanding = interpret_matches(self.parser, self.search.parser, words)
        return replace(lattice, understanding=understanding)

    def _get_factory(self) -> Callable[[Grammar], Self]:
        return partial(type(self), **vars(self.options))

    def _bypass_carriers(self, lattice: Lattice) -> Lattice:
        """Add a wordless copy of each filler and carrier phrase on the best few paths."""
        segments: dict[bytes, Ints] = {}
        for path in n_best(lattice, _MAX_COMPETITORS):
            steps = np.flatnonzero(self.get_labels(lattice)[lattice.label[path]] != NO_WORD)
            words = lattice.words(path[steps])
            carriers = find_carriers(words, self.grammar.language)
            spans = [(0, begin) for begin in carriers.begins[1:]]
            spans += [(end, len(words)) for end in carriers.ends[1:]]
            spans += [(index, index + 1) for index in carriers.fillers]
            parse = self.parser.find_best_parse(words) if spans else None
            tokens = parse.list_tokens_by_word() if parse else []
            for begin, end in spans:
                if not any(tokens[begin:end]):  # the grammar's own optional words may have tags
                    segment = path[steps[begin] : steps[end - 1] + 1]
                    segments[segment.tobytes()] = segment
        return add_epsilon_copies(lattice, list(segments.values())) if segments else lattice

    def _iterate_sentences(
        self, lattice: Lattice, hypothesis: Result
    ) -> Iterator[tuple[SentencePath | None, Errors]]:
        best = self.search.find_best(lattice, Errors())
        yield best, Errors()
        # The grammar's weights may have preferred another sentence to a valid hypothesis.
        if best and best.result.spoken_words != hypothesis.spoken_words:
            path = find_transcript_path(lattice, hypothesis.spoken_words)
            if path is not None and (
                sentence := self.search.find_best(extract_path(lattice, path), Errors())
            ):
                yield SentencePath(sentence.result, path[sentence.input_arcs]), Errors()
        errors = self._requested_errors or _DEFAULT_ERRORS
        yield self.search.find_best(lattice, errors), errors

    def _compare(
        self, lattice: Lattice, hypothesis: Result, sentence: SentencePath, parse: Parse
    ) -> Comparison:
        hypothesis_score = _weigh_scores(hypothesis, lattice)
        sentence_score = _weigh_scores(sentence.result, lattice)
        uncorrected = lattice.words(sentence.input_arcs[sentence.input_arcs != INSERTED])
        corrections = {span[1::2]: span for span in find_spans(uncorrected, parse.words)}
        correction_cost = -sentence.result.scores.get(CORRECTION, 0.0)

        def is_requested_correction(span: Span) -> bool:
            correction = corrections.get(span[1::2])
            return correction is not None and correction.hypothesis_units == span.hypothesis_units

        def measure_loss(span: Span) -> float:
            if is_requested_correction(span):
                edit_count = sum(map(_count_edits, corrections.values()))
                return correction_cost * _count_edits(span) / edit_count
            loss = hypothesis_score - sentence_score + correction_cost
            if len(comparison.spans) > 1:  # the lattice may have a path with this change alone
                words = hypothesis.spoken_words
                replacement = sentence.result.spoken_words[span.sentence_range.start :]
                begin, end = span.hypothesis_range.start, span.hypothesis_range.stop
                words[begin:end] = replacement[: len(span.sentence_range)]
                if (path := find_transcript_path(lattice, words)) is not None:
                    loss = min(loss, hypothesis_score - Result(lattice, path).total)
            return max(loss, 0.0)

        comparison = Comparison(
            hypothesis.words,
            sentence.result.words,
            parse,
            measure_loss,
            [*self._find_competitors(lattice, sentence.result), *_list_alternatives(hypothesis)],
            is_requested_correction=is_requested_correction,
            language=self.grammar.language,
        )
        return comparison

    def _find_competitors(self, lattice: Lattice, sentence: Result) -> Iterator[Competitor]:
        for result in self._find_close_sentences(lattice):
            if result.spoken_words != sentence.spoken_words and (
                parse := self.parser.find_best_parse(result.spoken_words)
            ):
                gap = sentence.total - result.total
                if gap < 0:  # the grammar's weights alone must not veto what the scores favour
                    gap = _weigh_scores(sentence, lattice) - _weigh_scores(result, lattice)
                yield Competitor(gap, parse.words, parse)

    def _find_close_sentences(self, lattice: Lattice) -> list[Result]:
        """Widen the beam in steps on a large lattice, whose forest can grow cubically."""
        max_word_starts = min(lattice.num_states, int(np.count_nonzero(lattice.label)))
        is_large = max_word_starts > _MAX_STATES_FOR_FULL_BEAM
        results: list[Result] = []
        for beam in _WIDENING_BEAMS if is_large else (COMPETITOR_BEAM,):
            if union := self.search.find_sentences(lattice, _MAX_COMPETITORS, beam):
                results = [Result(union, path) for path in n_best(union, _MAX_COMPETITORS)]
            if len(results) == _MAX_COMPETITORS:
                break
        return results

    def _measure_target_loss(self, lattice: Lattice, errors: Errors, sentence: Result) -> float:
        other = self.grammar.targets and self.unrestricted.search.find_best(lattice, errors)
        if not other or normalize_word(other.result.text) == normalize_word(sentence.text):
            return 0.0
        if sentence.scores.get(CORRECTION):
            return math.inf  # the target alone would have put these words there
        return other.result.total - sentence.total

    def _is_safe_correction(self, lattice: Lattice, sentence: SentencePath, parse: Parse) -> bool:
        """Unless errors were requested, allow one inner function word that could be no other."""
        if not sentence.result.scores[CORRECTION]:
            return False  # it is the sentence that was found without corrections
        if self._requested_errors:
            return True
        is_inserted = (sentence.input_arcs == INSERTED)[sentence.result.lattice.label != EPSILON]
        index = int(is_inserted.argmax())
        others = parse.words[:index] + parse.words[index + 1 :]
        if (
            is_inserted.sum() > 1
            or index in (0, len(others))
            or parse.words[index] not in _INSERTABLE_WORDS
            or len(others) - len(self.parser.find_oov_words(others)) < _MIN_WORDS_FOR_INSERTION
            or any((slot.begin, slot.end) == (index, index + 1) for slot in parse.slots)
        ):
            return False
        return all(
            other.words == parse.words or (other.meaning and other.meaning == parse.meaning)
            for other in self.parser.parse(others, _MINIMAL_INSERTIONS).n_best(
                _MAX_INSERTION_PARSES
            )
            if len(other.words) <= len(parse.words)
        )


def _weigh_scores(result: Result, lattice: Lattice) -> float:
    """The total of `result` in only those columns that `lattice` has, under its weights."""
    scores = result.scores
    return sum(lattice.weights.get(name, 0.0) * scores.get(name, 0.0) for name in lattice.scores)


def _list_alternatives(hypothesis: Result) -> Iterator[Competitor]:
    """The next best unconstrained hypotheses, any of which may contradict the sentence."""
    for path in n_best(hypothesis.lattice, _MAX_COMPETITORS)[1:]:
        result = Result(hypothesis.lattice, path)
        if (gap := hypothesis.total - result.total) < COMPETITOR_BEAM:
            yield Competitor(gap, result.spoken_words, None)


def _count_edits(span: Span) -> int:
    return max(len(span.hypothesis_units), len(span.sentence_units))
