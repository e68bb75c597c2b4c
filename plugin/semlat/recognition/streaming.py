"""Parsing input as it arrives."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from semlat.arrays import Floats
from semlat.ctc.emissions import compute_log_probabilities
from semlat.errors import check_type
from semlat.files import PathLike
from semlat.grammar.contradictions import is_number_word
from semlat.grammar.grammar import Grammar, resolve_grammar
from semlat.grammar.network import ANY, OTHER
from semlat.lattice import Result
from semlat.recognition.acceptance import reject_after_negation
from semlat.recognition.ctc import CtcRecogniser
from semlat.recognition.ctc_search import CtcSearch
from semlat.recognition.reranking import ApplySources
from semlat.search.earley.chart import ChartSearch
from semlat.search.observations import build_word_observations
from semlat.search.parser import Parse, Parser

_PAUSE_SECONDS = 0.8
_MAX_INNER_PAUSE_SECONDS = 1.5
"""Up to this long, a pause may be inside a sentence that the segmenter left in one part."""
_LONG_PAUSE_FACTOR = 3
"""This many pauses end an utterance even if it is no sentence."""
_MAX_UTTERANCE_SECONDS = 30.0
_NUMBER_CONTINUATIONS = ("one", "thirty", "hundred", "thousand", "dollars", "pm")


class WordStream:
    """One sentence, a few words at a time."""

    def __init__(self, grammar: Grammar | PathLike) -> None:
        grammar = resolve_grammar(grammar)
        self._parser = Parser(grammar)
        # Prediction ignores features, so it is exact only once they are multiplied out.
        feature_free = grammar.feature_free
        self._predictor = Parser(
            Grammar(feature_free.build_definition(grammar.network.words))
            if feature_free
            else grammar
        )
        self._chart = ChartSearch(self._predictor.grammar.network)
        self.reset()

    def reset(self) -> None:
        self.words: list[str] = []
        self._chart.reset()

    def feed(self, words: str | Sequence[str]) -> None:
        words = words.split() if isinstance(words, str) else words
        self._chart.feed(
            build_word_observations([self._predictor.get_label(word) for word in words])
        )
        self.words += words

    @property
    def next_words(self) -> list[str]:
        """In lower case and sorted, with `<any>` where free text may come."""
        names = self._predictor.grammar.network.words
        predicted = self._chart.predict_next_words(build_word_observations([])).tolist()
        return sorted(names[word] for word in predicted if word > OTHER or word == ANY)

    @property
    def parse(self) -> Parse | None:
        """The best parse, if the words so far are a sentence."""
        return self._parser.find_best_parse(self.words)


class FrameStream:
    """Commands one after another, from CTC scores. One ends at a pause, and frees its chart."""

    _frames: Floats
    _parsed_frame_count: int
    _silent_frame_count: int
    _has_speech: bool
    _pause_ends: list[int]

    def __init__(
        self,
        recogniser: CtcRecogniser,
        pause_seconds: float = _PAUSE_SECONDS,
        apply_sources: ApplySources | None = None,
    ) -> None:
        check_type(recogniser, CtcRecogniser, "recogniser")
        self._apply_sources = apply_sources
        self._recogniser = recogniser
        self._pause_frame_count = max(round(pause_seconds / recogniser.frame_shift), 1)
        self._max_frame_count = round(_MAX_UTTERANCE_SECONDS / recogniser.frame_shift)
        self._word_stream: WordStream | None = None
        self._first_frame = self._utterance_count = 0
        self._reset_utterance()

    def feed(self, scores: Floats) -> list[Result]:
        """Take more frames, and give the utterances that ended in them. How the frames are cut
        into chunks makes no difference."""
        speller = self._recogniser.speller
        results, logprobs, begin = [], compute_log_probabilities(scores, len(speller.tokens)), 0
        for end, token in enumerate(speller.fold_emissions(logprobs).argmax(axis=1).tolist(), 1):
            is_silent = token in (speller.blank, speller.separator)
            self._silent_frame_count = self._silent_frame_count + 1 if is_silent else 0
            self._has_speech |= not is_silent
            must_end = (
                self._silent_frame_count == _LONG_PAUSE_FACTOR * self._pause_frame_count
                or len(self._frames) + end - begin >= self._max_frame_count
            )
            if must_end or (
                self._has_speech and self._silent_frame_count == self._pause_frame_count
            ):
                self._append_frames(logprobs[begin:end])
                begin = end
                results += self._end_utterance(requires_command=not must_end)
        self._append_frames(logprobs[begin:])
        return results

    def finish(self) -> list[Result]:
        """The utterance in progress, if there is one."""
        return self._end_utterance(requires_command=False)

    @property
    def partial(self) -> list[str]:
        """The words of the best hypothesis so far. The last may be only begun."""
        search = self._token_search
        tokens = search.get_tokens(self.search.trace_best_prefix()[:, 1])
        return [text for text, _ in search.split_words(tokens.tolist())]

    @property
    def next_words(self) -> list[str]:
        """What may follow the partial result, or complete its last word."""
        self._word_stream = self._word_stream or WordStream(self._recogniser.parser.grammar)
        partial, next_words = self.partial, set()
        for complete_words, prefix in (
            (partial, ""),
            (partial[:-1], "".join(partial[-1:]).lower()),
        ):
            self._word_stream.reset()
            self._word_stream.feed(complete_words)
            next_words |= {
                word
                for word in self._word_stream.next_words
                if word.startswith(prefix) and word != prefix
            }
        return sorted(next_words)

    @property
    def search(self) -> ChartSearch:
        """The chart of the utterance so far. Frames are parsed only when someone asks."""
        if not self._parsed_frame_count:
            self._search.reset(self._recogniser.search.beam)
        self._search.feed(
            self._token_search.observe(self._fold_frames()[self._parsed_frame_count :], ends=False)
        )
        self._parsed_frame_count = len(self._frames)
        return self._search

    @cached_property
    def _token_search(self) -> CtcSearch:
        return self._recogniser.search.with_whole_lists()

    @cached_property
    def _search(self) -> ChartSearch:
        return ChartSearch(self._token_search.token_grammar.parser.grammar.network)

    def _fold_frames(self) -> Floats:
        return self._recogniser.speller.fold_emissions(self._frames)

    def _append_frames(self, logprobs: Floats) -> None:
        self._frames = np.concatenate((self._frames, logprobs))

    def _end_utterance(self, requires_command: bool) -> list[Result]:
        """A command may have pauses in it, or follow other speech after one."""
        results = []
        for begin in (0, *self._pause_ends) if self._has_speech else ():
            if (command := self._recognise_frames(begin, None, begin > 0)).understanding.in_grammar:
                if requires_command and self._may_continue(command):
                    break
                results = [self._recognise_frames(0, begin, 0), command] if begin else [command]
                if begin:
                    results[1] = reject_after_negation(
                        command, results[0], self._recogniser.options
                    )
                break
        if self._has_speech and not results:
            if requires_command:
                self._pause_ends.append(len(self._frames))
                return []
            results = [self._recognise_frames(0, None, 0)]
        self._first_frame += len(self._frames)
        self._utterance_count += len(results)
        self._reset_utterance()
        return results

    def _may_continue(self, command: Result) -> bool:
        """Whether the pause may be inside a number, as after "one hundred"."""
        parser = self._recogniser.parser
        words = command.spoken_words
        if not (parser.grammar.has_builtin_types and is_number_word(words[-1].lower())):
            return False
        return any(parser.find_best_parse([*words, word]) for word in _NUMBER_CONTINUATIONS)

    def _recognise_frames(self, begin: int, end: int | None, index: int) -> Result:
        offset = (self._first_frame + begin) * self._recogniser.frame_shift
        return self._recogniser(
            self._frames[begin:end],
            f"stream-{self._utterance_count + index}",
            offset,
            self._apply_sources,
        )

    def _reset_utterance(self) -> None:
        self._frames = np.zeros((0, len(self._recogniser.speller.tokens)), np.float32)
        self._silent_frame_count, self._has_speech, self._pause_ends = 0, False, []
        self._parsed_frame_count = 0


def recognise_commands(
    recogniser: CtcRecogniser, scores: Floats, apply_sources: ApplySources | None = None
) -> list[Result]:
    """Recognise a part of a recording as one sentence if possible, or else split it at pauses."""
    speller = recogniser.speller
    logprobs = compute_log_probabilities(scores, len(speller.tokens))
    best_tokens = speller.fold_emissions(logprobs).argmax(axis=1)
    is_speech = (best_tokens != speller.blank) & (best_tokens != speller.separator)
    pause_seconds = (np.diff(np.flatnonzero(is_speech)).max(initial=1) - 1) * recogniser.frame_shift
    if pause_seconds < _MAX_INNER_PAUSE_SECONDS:
        result = recogniser(scores, apply_sources=apply_sources)
        if result.in_grammar or pause_seconds < _PAUSE_SECONDS:
            return [result]
    stream = FrameStream(recogniser, apply_sources=apply_sources)
    return stream.feed(scores) + stream.finish()
