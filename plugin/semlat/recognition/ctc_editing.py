"""Editing CTC emissions so that a grammar's words fit carrier phrases and written forms."""

import itertools
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Bools, Floats, Ints
from semlat.grammar.carriers import find_carriers
from semlat.lattice import Word
from semlat.recognition.comparison import Competitor
from semlat.recognition.ctc_search import CtcSearch
from semlat.search.parser import Parser
from semlat.tokens.folding import MIN_LOG_PROBABILITY

_SKIP_COST = 0.3
"""In nats per frame of a token, so that a grammar that has a carrier's words uses them."""
_MAX_READING_CHOICES = 32
_MAX_DIGIT_COMPETITORS = 3


class EditedFrames(NamedTuple):
    """Emissions in which some written words are replaced by frames that spell a reading."""

    logprobs: Floats
    origin: Ints
    """For each frame, the index of the input's frame, or the complement of a word's index."""

    def restore_alignment(self, alignment: Ints, best_tokens: Ints) -> Ints:
        """Map `alignment` to the input's frames. A written word keeps its `best_tokens`."""
        is_kept = self.origin >= 0
        restored = best_tokens.copy()
        restored[self.origin[is_kept]] = alignment[: len(is_kept)][is_kept]
        return restored

    def restore_words(
        self, words: Sequence[Word], hypothesis: Sequence[Word], frame_shift: float
    ) -> list[Word]:
        """Give `words` the input's times, and put each written word in place of its reading."""
        restored: list[Word] = []
        for word in words:
            first, last = self.origin[_get_frame_range(word, frame_shift)][[0, -1]].tolist()
            if min(first, last) >= 0:
                start, end = first * frame_shift, (last + 1) * frame_shift
                restored.append(Word(word.word, start, end, word.confidence))
            elif (written := hypothesis[~min(first, last)]) not in restored[-1:]:
                restored.append(written)
        return restored


def select_frames(
    hypothesis: Sequence[Word], indices: Iterable[int], frame_shift: float, frame_count: int
) -> Bools:
    """Mark the frames from the start of each word in `indices` up to that of the next word."""
    starts = [*(_get_frame_range(word, frame_shift).start for word in hypothesis), frame_count]
    is_selected = np.zeros(frame_count, bool)
    for index in indices:
        is_selected[starts[index] : starts[index + 1]] = True
    return is_selected


def iterate_edited_frames(
    search: CtcSearch, parser: Parser, folded: Floats, hypothesis: Sequence[Word]
) -> Iterator[EditedFrames]:
    """Yield `folded` once for each choice of readings, with its carrier phrases made optional."""
    texts = [word.word for word in hypothesis]
    carriers = find_carriers(texts, parser.grammar.language)
    readings = {
        index: parser.tokenizer.get_readings(text)
        for index, text in enumerate(texts)
        if re.search(r"\d", text)
    }
    parse = parser.find_best_parse(texts) if readings or not carriers.is_empty else None
    skipped = [index for index in range(len(texts)) if carriers.is_skippable(index)]
    if parse and len(parse.words) == len(texts):
        tokens = parse.list_tokens_by_word()
        skipped = [index for index in skipped if not tokens[index]]
        readings = {index: [tuple(tokens[index])] for index in readings if tokens[index]}
    is_skipped = select_frames(hypothesis, skipped, search.frame_shift, len(folded))
    masked = _mask_frames(search, folded, is_skipped) if skipped else folded
    for choice in itertools.islice(itertools.product(*readings.values()), _MAX_READING_CHOICES):
        spellings = {
            index: _spell_reading(search, reading)
            for index, reading in zip(readings, choice, strict=True)
            if reading != (texts[index],)
            and not is_skipped[_get_frame_range(hypothesis[index], search.frame_shift).start]
        }
        yield _splice_frames(search, masked, hypothesis, spellings)


def iterate_digit_competitors(
    search: CtcSearch, folded: Floats, sentence: Sequence[Word]
) -> Iterator[Competitor]:
    """Yield the hypotheses that have the second best token in a doubtful frame of a numeral."""
    numerals = [word for word in sentence if re.search(r"\d", word.word)]
    frames = [x for word in numerals for x in _get_frame_range(word, search.frame_shift)]
    changes = []
    for frame in frames:
        second, best = np.argsort(folded[frame])[-2:]
        changes.append((float(folded[frame, best] - folded[frame, second]), frame, second))
    for gap, frame, token in sorted(changes)[:_MAX_DIGIT_COMPETITORS]:
        alignment = folded.argmax(axis=1)
        alignment[frame] = token
        yield Competitor(gap, [word.word for word in search.spell_words(alignment, folded)], None)


def _get_frame_range(word: Word, frame_shift: float) -> range:
    return range(round((word.start or 0.0) / frame_shift), round((word.end or 0.0) / frame_shift))


def _mask_frames(search: CtcSearch, folded: Floats, is_skipped: Bools) -> Floats:
    """Let the blank score nearly as well as the best token, after the search's blank penalty."""
    blank = search.speller.blank
    frames = folded[is_skipped]
    scores = frames.max(axis=1) - _SKIP_COST * (frames.argmax(axis=1) != blank)
    masked = folded.copy()
    masked[is_skipped, blank] = scores + search.blank_penalty
    return masked


def _spell_reading(search: CtcSearch, reading: Sequence[str]) -> list[int]:
    """The input keeps the separator that follows the last word. Empty if a word has no spelling."""
    spellings = [search.speller.spell(word) for word in reading]
    tokens = [token for choices in spellings for token in choices[0]] if all(spellings) else []
    return tokens[:-1] if search.speller.separator in tokens[-1:] else tokens


def _splice_frames(
    search: CtcSearch,
    logprobs: Floats,
    hypothesis: Sequence[Word],
    spellings: Mapping[int, list[int]],
) -> EditedFrames:
    """Replace the frames of each word in `spellings` by frames that allow only those tokens."""
    pieces = []
    origins = []
    position = 0
    for index, tokens in spellings.items():
        if not tokens:
            continue
        frames = _get_frame_range(hypothesis[index], search.frame_shift)
        spliced = np.full((2 * len(tokens), logprobs.shape[1]), MIN_LOG_PROBABILITY, logprobs.dtype)
        spliced[np.arange(0, len(spliced), 2), tokens] = 0.0
        spliced[1::2, search.speller.blank] = search.blank_penalty
        pieces += [logprobs[position : frames.start], spliced]
        origins += [np.arange(position, frames.start), np.full(len(spliced), ~index)]
        position = frames.stop
        last_token = logprobs[position - 1].argmax()
        while position < len(logprobs) and logprobs[position].argmax() == last_token:
            position += 1
    origin = np.concatenate([*origins, np.arange(position, len(logprobs))])
    return EditedFrames(
        np.concatenate([*pieces, logprobs[position:]]) if pieces else logprobs, origin
    )
