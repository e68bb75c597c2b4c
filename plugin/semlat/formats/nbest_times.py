"""The word times of an N-best list."""

import difflib
import itertools
import reprlib
from typing import Any

import numpy as np

from semlat.errors import InputError
from semlat.formats.nbest_scores import Hypotheses, is_number
from semlat.lattice.symbols import normalize_word, strip_punctuation

Spans = list[tuple[float, float]]

_MAX_SECONDS = 1e12


def read_word_times(hypotheses: Hypotheses) -> list[Spans] | None:
    """Return each word's start and end in seconds, or None if no hypothesis has timed `words`.

    Recognisers often time only the first hypothesis, so the others are aligned with it.
    """
    timed = [_read_timed_words(hypothesis.get("words")) for hypothesis in hypotheses]
    if not (reference := next(filter(None, timed), None)):
        return None
    return [
        _align_times(hypothesis["text"].split(), timed_words or reference)
        for hypothesis, timed_words in zip(hypotheses, timed, strict=True)
    ]


def _read_timed_words(words: Any) -> list[tuple[str, float, float]]:
    timed = []
    for entry in words if isinstance(words, list) else ():
        if not isinstance(entry, dict) or entry.get("start") is None:
            continue
        start = entry["start"]
        end = entry.get("end", -1)
        if not (is_number(start) and is_number(end) and 0 <= start <= end < _MAX_SECONDS):
            raise InputError(
                f"a word needs 0 <= start <= end in seconds, got {reprlib.repr(entry)}"
            )
        timed.append((str(entry.get("word", entry.get("text"))).strip(), start, end))
    return timed


def _align_times(words: list[str], timed: list[tuple[str, float, float]]) -> Spans:
    """Copy the times of matching words. A run of other words shares the span that it replaces."""
    timed_words, starts, ends = zip(*timed, strict=True)
    old = [strip_punctuation(normalize_word(word)) for word in timed_words]
    new = [strip_punctuation(normalize_word(word)) for word in words]
    spans: Spans = []
    opcodes = difflib.SequenceMatcher(None, old, new, autojunk=False).get_opcodes()
    for _, begin, end, new_begin, new_end in opcodes:
        count = new_end - new_begin
        if count == end - begin:
            spans += zip(starts[begin:end], ends[begin:end], strict=True)
            continue
        # An insertion has begin == end, and so takes the gap between its neighbours.
        bounds = sorted(
            (starts[begin] if begin < len(old) else ends[-1], ends[end - 1] if end else starts[0])
        )
        spans += itertools.pairwise(np.linspace(bounds[0], bounds[1], count + 1).tolist())
    return spans
