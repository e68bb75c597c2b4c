"""Segments of a finished transcript, and edits that leave the rest of its file as it was."""

import itertools
import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Protocol

import numpy as np

from semlat.formats.nbest_scores import is_number
from semlat.lattice import SCORE, Lattice, Result, from_hypotheses
from semlat.lattice.symbols import EPSILON_SYMBOLS, is_silence

TimeRange = tuple[float, float]

LINE_PATTERN = re.compile(r"(?:^\ufeff|(?<=[\r\n])\ufeff?|^)(?!(?<=\r)\n)(?P<text>[^\r\n]*)")
"""Matches each line, empty ones too, without its line break or byte order mark."""
_LINE_BREAK = re.compile(r"\r\n?|\n")


class WordEdit(NamedTuple):
    """Replace `word_count` words of a segment from `word_index`. Neither side is empty."""

    word_index: int
    word_count: int
    new_words: Sequence[str]


@dataclass(frozen=True)
class Segment:
    """A cue, a line or an utterance. Times are seconds from the start of the recording."""

    id: str
    words: Sequence[str]
    start: float | None = None
    end: float | None = None
    speaker: str | None = None
    word_times: Sequence[TimeRange] | None = None

    @classmethod
    def from_result(cls, result: Result) -> "Segment":
        """Take a result's words, its word times if it has them, and its input's metadata."""
        times = [
            (x.start, x.end) for x in result.words if x.start is not None and x.end is not None
        ]
        metadata = result.lattice.metadata
        start, end = metadata.get("start"), metadata.get("end")
        if not (is_number(start) and is_number(end)):
            start, end = (times[0][0], times[-1][1]) if times else (None, None)
        speaker = None if metadata.get("speaker") is None else str(metadata["speaker"])
        words = [word.word for word in result.words]
        return cls(result.id, words, start, end, speaker, times or None)

    def to_lattice(self, recording: str = "") -> Lattice:
        """Build the lattice of one path, whose metadata has the start, end and speaker."""
        word_times = [self.word_times] if self.word_times else None
        lattice = from_hypotheses(self.id, [self.words], {SCORE: [0.0]}, word_times)
        fields: dict[str, Any] = {"start": self.start, "end": self.end, "speaker": self.speaker}
        metadata = {name: value for name, value in fields.items() if value is not None}
        return replace(lattice, metadata=metadata, recording=recording)


class Transcript(Protocol):
    """A finished transcript that remembers its file."""

    @property
    def segments(self) -> Sequence[Segment]: ...

    def apply_edits(self, edits: Mapping[int, Sequence[WordEdit]]) -> str:
        """Return the file's text with the edits of each segment index, which must not overlap."""


class Splice(NamedTuple):
    begin: int
    end: int
    text: str


class TextRegion:
    """The words of `source[begin:end]`, with the position of each visible character.

    Args:
        markup: Matches invisible tags, and in its group "entity" escaped characters.
        unescape: Decodes an entity.
    """

    def __init__(
        self,
        source: str,
        begin: int,
        end: int,
        markup: re.Pattern[str] | None = None,
        unescape: Callable[[str], str] = str,
    ) -> None:
        self._source = source
        self._markup = markup
        self._begins: list[int] = []
        self._ends: list[int] = []
        self._text = ""
        for match in markup.finditer(source, begin, end) if markup else ():
            self._append_text(begin, match.start())
            decoded = unescape(match["entity"] or "")
            self._text += decoded
            self._begins += [match.start()] * len(decoded)
            self._ends += [match.end()] * len(decoded)
            begin = match.end()
        self._append_text(begin, end)
        matches = [match for match in re.finditer(r"\S+", self._text) if is_spoken(match[0])]
        self._word_ranges = [match.span() for match in matches]
        self.words = [match[0] for match in matches]

    def _append_text(self, begin: int, end: int) -> None:
        self._text += self._source[begin:end]
        self._begins += range(begin, end)
        self._ends += range(begin + 1, end + 1)

    def locate_edit(self, edit: WordEdit, escape: Callable[[str], str] = str) -> Splice:
        """Convert `edit` to a change of the source that keeps tags and outer punctuation."""
        begin = self._word_ranges[edit.word_index][0]
        end = self._word_ranges[edit.word_index + edit.word_count - 1][1]
        old_text, new_text = self._text[begin:end], " ".join(edit.new_words)
        prefix_length = _count_shared_punctuation(old_text, new_text)
        old_text, new_text = old_text[prefix_length:], new_text[prefix_length:]
        suffix_length = _count_shared_punctuation(old_text[::-1], new_text[::-1])
        new_text = new_text[: len(new_text) - suffix_length]
        line_break = _LINE_BREAK.search(old_text)
        if line_break and self._text[end : end + 1] == " ":  # the break replaces that space
            new_text += old_text[len(old_text) - suffix_length :] + line_break[0]
            suffix_length = -1
        begin, end = self._begins[begin + prefix_length], self._ends[end - suffix_length - 1]
        matches = self._markup.finditer(self._source, begin, end) if self._markup else ()
        tags = "".join(match[0] for match in matches if not match["entity"])
        return Splice(begin, end, escape(new_text) + tags)


@dataclass(frozen=True)
class TextTranscript:
    """A transcript whose segments are regions of a text file."""

    source: str
    segments: Sequence[Segment]
    regions: Sequence[TextRegion]
    escape: Callable[[str], str] = str

    def apply_edits(self, edits: Mapping[int, Sequence[WordEdit]]) -> str:
        splices = [
            self.regions[index].locate_edit(edit, self.escape)
            for index, segment_edits in edits.items()
            for edit in segment_edits
        ]
        return apply_splices(self.source, splices)


def is_spoken(word: str) -> bool:
    """Whether a lattice's transcript would have `word`: it is no sentence mark or silence."""
    return word not in EPSILON_SYMBOLS and not is_silence(word)


def apply_splices(source: str, splices: Iterable[Splice]) -> str:
    pieces = []
    position = 0
    for splice in sorted(splices):
        pieces += [source[position : splice.begin], splice.text]
        position = splice.end
    return "".join([*pieces, source[position:]])


def divide_time(word_times: Sequence[TimeRange], word_count: int) -> Sequence[TimeRange]:
    """Return times for `word_count` new words: the old ones if as many, else equal shares."""
    if len(word_times) == word_count:
        return word_times
    bounds = np.linspace(word_times[0][0], word_times[-1][1], word_count + 1).round(3).tolist()
    return list(itertools.pairwise(bounds))


def _count_shared_punctuation(old_text: str, new_text: str) -> int:
    """Count the shared leading non-word characters. At least one of `old_text` is left."""
    for index, (old, new) in enumerate(zip(old_text[:-1], new_text, strict=False)):
        if old != new or old.isalnum():
            return index
    return min(len(old_text) - 1, len(new_text))
