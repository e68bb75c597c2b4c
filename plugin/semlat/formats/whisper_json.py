"""Whisper's JSON: `segments` with `text`, and optionally times, `speaker` and `words`."""

import copy
import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

from semlat.errors import InputError
from semlat.formats.json_text import parse_json
from semlat.formats.segments import (
    Segment,
    TextRegion,
    TimeRange,
    WordEdit,
    apply_splices,
    divide_time,
)

_Entry = dict[str, Any]
_DOCUMENT_WORD_LISTS = ("words", "word_segments")


class WhisperTranscript:
    """The output of Whisper, faster-whisper, WhisperX or OpenAI's `verbose_json`.

    Edits reach a segment's `text` and `words`, and the document's `text` and word list if they
    repeat the segments. All other fields, `tokens` among them, stay as they were.

    Raises:
        InputError: If `source` is not JSON of that form.
    """

    def __init__(self, source: str, stem: str) -> None:
        self._source = source
        self._document = parse_json(source.removeprefix("\ufeff"))
        entries = self._document.get("segments") if isinstance(self._document, dict) else None
        if not isinstance(entries, list):
            raise InputError('expected {"segments": [{"start": ..., "end": ..., "text": ...}]}')
        self.segments = [_parse_segment(entry, index, stem) for index, entry in enumerate(entries)]

    def apply_edits(self, edits: Mapping[int, Sequence[WordEdit]]) -> str:
        if not any(edits.values()):
            return self._source
        document = copy.deepcopy(self._document)
        document_edits = []
        word_count = 0
        for index, segment in enumerate(self.segments):
            if segment_edits := edits.get(index):
                _edit_entry(document["segments"][index], segment_edits, segment.words, ("words",))
                document_edits += [
                    edit._replace(word_index=word_count + edit.word_index) for edit in segment_edits
                ]
            word_count += len(segment.words)
        all_words = [word for segment in self.segments for word in segment.words]
        _edit_entry(document, document_edits, all_words, _DOCUMENT_WORD_LISTS)
        indent = 2 if "\n" in self._source.strip() else None
        return json.dumps(document, ensure_ascii=False, indent=indent) + "\n"


def _parse_segment(entry: Any, index: int, stem: str) -> Segment:
    if not isinstance(entry, dict) or not isinstance(entry.get("text"), str):
        raise InputError(f'segment {index} must be an object whose "text" is a string')
    start, end = entry.get("start"), entry.get("end")
    if not all(time is None or _is_time(time) for time in (start, end)):
        raise InputError(f"the times of segment {index} must be seconds, got {start!r} and {end!r}")
    words = TextRegion(entry["text"], 0, len(entry["text"])).words
    groups = _group_word_entries(entry.get("words"))
    word_times = _get_times(groups) if len(groups) == len(words) else None
    speaker = None if entry.get("speaker") is None else str(entry["speaker"])
    return Segment(f"{stem}-{index}", words, start, end, speaker, word_times)


def _is_time(value: object) -> bool:
    return isinstance(value, int | float) and 0 <= value < math.inf


def _group_word_entries(entries: Any) -> list[list[_Entry]]:
    """Group the entries of one word: Whisper gives " well-known" as " well" and "-known"."""
    if not isinstance(entries, list):
        return []
    if not all(isinstance(entry, dict) and isinstance(entry.get("word"), str) for entry in entries):
        return []
    has_spaces = any(entry["word"].startswith(" ") for entry in entries)
    groups: list[list[_Entry]] = []
    for entry in entries:
        if groups and has_spaces and not entry["word"].startswith(" "):
            groups[-1].append(entry)
        else:
            groups.append([entry])
    return groups


def _get_times(groups: list[list[_Entry]]) -> list[TimeRange] | None:
    times: list[Any] = [(group[0].get("start"), group[-1].get("end")) for group in groups]
    return times if times and all(_is_time(time) for pair in times for time in pair) else None


def _edit_entry(
    entry: _Entry, edits: Sequence[WordEdit], words: Sequence[str], list_names: Sequence[str]
) -> None:
    """Edit the `text` and word lists of `entry` in place, where they correspond to `words`."""
    if isinstance(text := entry.get("text"), str):
        region = TextRegion(text, 0, len(text))
        if region.words == words:
            entry["text"] = apply_splices(text, map(region.locate_edit, edits))
    for name in list_names:
        groups = _group_word_entries(entry.get(name))
        if len(groups) != len(words):
            continue
        for begin, word_count, new_words in sorted(edits, reverse=True):
            old_groups = groups[begin : begin + word_count]
            space = " " * old_groups[0][0]["word"].startswith(" ")
            new_entries = [
                old_groups[min(index, word_count - 1)][0] | {"word": space + word}
                for index, word in enumerate(new_words)
            ]
            if old_times := _get_times(old_groups):
                new_times = divide_time(old_times, len(new_words))
                for new_entry, (start, end) in zip(new_entries, new_times, strict=True):
                    new_entry.update(start=start, end=end)
            groups[begin : begin + word_count] = [new_entries]
        entry[name] = [word_entry for group in groups for word_entry in group]
