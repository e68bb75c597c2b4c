"""NIST's CTM as input: lines of `recording channel start duration word [confidence ...]`."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from semlat.errors import InputError
from semlat.formats.segments import (
    LINE_PATTERN,
    Segment,
    Splice,
    TimeRange,
    WordEdit,
    apply_splices,
    divide_time,
    is_spoken,
)

_FIELDS = re.compile(
    r"(?P<head>\s*(?P<recording>\S+)\s+(?P<channel>\S+)\s+)"
    r"(?P<times>(?P<start>\S+)\s+(?P<duration>\S+)\s+)(?P<word>\S+)(?P<tail>.*)"
)
_LINE_BREAK = re.compile(r"\r\n|\r|\n|$")


class _Line(NamedTuple):
    fields: re.Match[str]
    times: TimeRange


class CtmTranscript:
    """One segment for each channel of each recording, named by the recording (and channel).

    Raises:
        InputError: If a line has too few fields, or times that are not non-negative numbers.
    """

    def __init__(self, source: str) -> None:
        self._source = source
        channels: dict[tuple[str, str], list[_Line]] = defaultdict(list)
        for number, match in enumerate(LINE_PATTERN.finditer(source), 1):
            if match["text"].strip() and not match["text"].lstrip().startswith((";;", "#")):
                line = _parse_line(match, number)
                if is_spoken(line.fields["word"]):
                    channels[line.fields["recording"], line.fields["channel"]].append(line)
        channel_counts = Counter(recording for recording, _ in channels)
        self._lines = [sorted(lines, key=lambda line: line.times[0]) for lines in channels.values()]
        self.segments = [
            Segment(
                recording if channel_counts[recording] == 1 else f"{recording}-{channel}",
                [line.fields["word"] for line in lines],
                lines[0].times[0],
                lines[-1].times[1],
                word_times=[line.times for line in lines],
            )
            for (recording, channel), lines in zip(channels, self._lines, strict=True)
        ]

    def apply_edits(self, edits: Mapping[int, Sequence[WordEdit]]) -> str:
        splices = [
            splice
            for index, segment_edits in edits.items()
            for begin, count, words in segment_edits
            for splice in self._replace_lines(self._lines[index][begin : begin + count], words)
        ]
        return apply_splices(self._source, splices)

    def _replace_lines(self, lines: list[_Line], words: Sequence[str]) -> Iterator[Splice]:
        if len(lines) == len(words):
            for line, word in zip(lines, words, strict=True):
                yield Splice(*line.fields.span("word"), word)
            return
        first = lines[0].fields
        times = divide_time([line.times for line in lines], len(words))
        new_lines = [
            f"{first['head']}{start:.3f} {end - start:.3f} {word}{first['tail']}"
            for word, (start, end) in zip(words, times, strict=True)
        ]
        yield Splice(*first.span(), ("\r\n" if "\r\n" in self._source else "\n").join(new_lines))
        for line in lines[1:]:
            line_break = _LINE_BREAK.match(self._source, line.fields.end())
            yield Splice(line.fields.start(), (line_break or line.fields).end(), "")


def _parse_line(match: re.Match[str], line_number: int) -> _Line:
    fields = _FIELDS.fullmatch(match.string, *match.span("text"))
    try:
        if fields:
            start, duration = float(fields["start"]), float(fields["duration"])
            if 0 <= start < math.inf and 0 <= duration < math.inf:
                return _Line(fields, (start, start + duration))
    except ValueError:
        pass
    cause = f"expected `recording channel start duration word`, got {match['text'][:60]!r}"
    raise InputError(cause, line=line_number)
