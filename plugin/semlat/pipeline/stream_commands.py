"""Finding an always-active command in the transcript of a turn that is still in progress."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from semlat.grammar.contradictions import has_trailing_negation
from semlat.grammar.grammar import Grammar
from semlat.grammar.network import ANY, OTHER
from semlat.lattice import Result, Understanding, Word
from semlat.recognition.acceptance import MAX_NEGATION_PAUSE, build_result, describe_slot
from semlat.recognition.similarity import ENGLISH_LEXICON
from semlat.recognition.spans import normalize_words
from semlat.search.observations import build_word_observations
from semlat.search.parser import Parser

_LEAD_IN_WORDS = frozenset(
    "uh um er ah oh hmm hey ok okay please just wait now actually sorry".split()  # noqa: SIM905
)
"""These may come between a pause and a command."""
_MIN_COMPOUND_LETTERS = 3
_MIN_PAUSE_SECONDS = 0.35
_ONSET_TOLERANCE_SECONDS = 0.45
"""A CTC model emits a word's first token up to this long after the word starts."""
_SETTLING_SECONDS = 0.45
"""After this much audio with no other word, the last word is complete."""


class Detection(NamedTuple):
    command: Result | None = None
    pending_start: float | None = None
    """The start of words that more audio may complete to a command."""


class CommandDetector:
    """Detects the sentences of `grammar` that satisfy `target`, word for word.

    A command must start a phrase, follow no negation, and not be the start of a compound word or
    of a longer sentence of the grammar.
    """

    def __init__(self, grammar: Grammar, target: str, min_confidence: float) -> None:
        self._commands = Parser(grammar.overlay_target(target))
        self._sentences = Parser(grammar.unrestricted)
        self._min_confidence = min_confidence

    def detect(self, words: Sequence[Word], onsets: Sequence[float], end_time: float) -> Detection:
        """Return the first command that starts at one of `onsets`. All times are in seconds.

        Args:
            words: The transcript of the audio up to `end_time`, with times.
            onsets: The times at which the signal's energy rose after a pause.
            end_time: The end of the audio so far.
        """
        is_phrase_start = False
        for index, word in enumerate(words):
            previous = words[index - 1 : index]
            follows_lead_in = is_phrase_start and _LEAD_IN_WORDS.issuperset(_list_units(previous))
            is_phrase_start = follows_lead_in or _follows_pause(word, previous, onsets)
            if is_phrase_start and not _is_negated(word, words[:index]):
                detection = self._match_command(words[index:], end_time)
                if detection != Detection():
                    return detection
        return Detection()

    def _match_command(self, words: Sequence[Word], end_time: float) -> Detection:
        texts = [word.word for word in words]
        prefix_length = 0
        while prefix_length < len(texts) and _continues(self._commands, texts, prefix_length):
            prefix_length += 1
        pending = Detection(pending_start=words[0].start)
        is_settled = end_time - (words[-1].end or 0.0) >= _SETTLING_SECONDS
        if len(words) <= prefix_length + 1 and not is_settled:
            return pending
        parses = (self._commands.find_best_parse(texts[:n]) for n in range(prefix_length, 0, -1))
        if not (parse := next(filter(None, parses), None)):
            return Detection()
        length = len(parse.words)
        if length == len(words):
            longer = _predict_words(self._sentences, texts) - _predict_words(self._commands, texts)
            if longer:  # the next onset or the end of the turn decides
                return Detection()
        elif _is_compound(*words[length - 1 : length + 1]) or _continues(
            self._sentences, texts, length
        ):
            return Detection()
        confidence = min(word.confidence for word in words[:length])
        if confidence < self._min_confidence:
            return Detection()
        slots = [
            describe_slot(slot, words) | {"confidence": round(confidence, 4)}
            for slot in parse.slots
        ]
        understanding = Understanding(True, confidence, parse.meaning, slots, parse.tree)
        spelled = [replace(word, word=text) for word, text in zip(words, parse.words, strict=False)]
        return Detection(build_result("", spelled, parse.score, understanding))


def _list_units(words: Sequence[Word]) -> list[str]:
    return [unit for _, unit in normalize_words([word.word for word in words])]


def _measure_gap(first: Word, second: Word) -> float:
    return (second.start or 0.0) - (first.end or 0.0)


def _follows_pause(word: Word, previous: Sequence[Word], onsets: Sequence[float]) -> bool:
    """Both the words' times and the signal must show it, since either alone is inexact."""
    has_onset = any(abs((word.start or 0.0) - x) <= _ONSET_TOLERANCE_SECONDS for x in onsets)
    return has_onset and all(_measure_gap(x, word) >= _MIN_PAUSE_SECONDS for x in previous)


def _is_negated(word: Word, preceding: Sequence[Word]) -> bool:
    recent = [x for x in preceding if not _LEAD_IN_WORDS.issuperset(_list_units([x]))]
    is_near = bool(recent) and _measure_gap(recent[-1], word) <= MAX_NEGATION_PAUSE
    return is_near and has_trailing_negation(_list_units(recent))


def _is_compound(first: Word, second: Word) -> bool:
    """Whether the model may have split one word, as in "stop watch"."""
    is_adjacent = _measure_gap(first, second) < _SETTLING_SECONDS
    is_long = len(second.word) >= _MIN_COMPOUND_LETTERS
    return (
        is_adjacent and is_long and ENGLISH_LEXICON.is_word("".join(_list_units([first, second])))
    )


def _continues(parser: Parser, texts: Sequence[str], index: int) -> bool:
    """Whether the grammar has `texts[index]` as a fixed word after the words before it."""
    word_id = parser.get_label(texts[index])
    return word_id > OTHER and word_id in _predict_labels(parser, texts[:index])


def _predict_words(parser: Parser, texts: Sequence[str]) -> set[str]:
    """The words that may follow `texts`, with one that stands for free text."""
    words = parser.grammar.network.words
    return {words[x] for x in _predict_labels(parser, texts) if x > OTHER or x == ANY}


def _predict_labels(parser: Parser, texts: Sequence[str]) -> list[int]:
    with parser.charts.acquire() as chart:
        chart.reset()
        chart.feed(build_word_observations([parser.get_label(text) for text in texts]))
        return list(chart.predict_next_words(build_word_observations([])).tolist())
