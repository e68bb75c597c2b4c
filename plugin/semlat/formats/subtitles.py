"""SubRip (.srt) and WebVTT (.vtt) subtitles."""

import html
import itertools
import re
import textwrap
from collections.abc import Iterable, Iterator

import numpy as np

from semlat.errors import InputError
from semlat.formats.segments import LINE_PATTERN, Segment, TextRegion, TextTranscript, TimeRange

MAX_LINE_CHARACTERS = 42
MAX_CUE_LINES = 2
MAX_CUE_SECONDS = 7.0

_MAX_PAUSE_SECONDS = 1.5
_TIMESTAMP = r"(?:(\d{1,6}):)?([0-5]?\d):([0-5]?\d)(?:[.,](\d{1,3}))?"
_TIMING = re.compile(rf"\s*{_TIMESTAMP}\s*-->\s*{_TIMESTAMP}(?:\s.*)?")
_SRT_TAG = r"</?(?:[biusBIUS]|font|FONT)(?:\s[^<>\r\n]*)?>|\{\\[^{}\r\n]*\}"
_SRT_MARKUP = re.compile(rf"{_SRT_TAG}|(?P<entity>&(?:lt|gt|amp|#123);)")
_VTT_MARKUP = re.compile(r"<[^<>\r\n]*>|(?P<entity>&#?\w{1,8};)")
_VTT_VOICE = re.compile(r"<v(?:\.[^\s>]*)?\s+([^>]*)>")
_VTT_OTHER_BLOCK = re.compile(r"(?:WEBVTT|NOTE|STYLE|REGION)(?:\s|$)")
_SRT_SPECIAL = re.compile(r"<(?=[/\w])|(?<=--)>|\{(?=\\)|&(?=#?\w+;)")
_SRT_ENTITIES = {"<": "&lt;", ">": "&gt;", "{": "&#123;", "&": "&amp;"}


def parse_subtitles(source: str, stem: str, is_webvtt: bool) -> TextTranscript:
    """Parse one segment from each cue, with ids `stem-0`, `stem-1` and so on.

    Raises:
        InputError: If a cue has no valid timing line, or ends before it starts.
    """
    markup = _VTT_MARKUP if is_webvtt else _SRT_MARKUP
    segments: list[Segment] = []
    regions = []
    for line_number, timing, begin, end in _find_cues(source, is_webvtt):
        start_time = _parse_timestamp(*timing.groups()[:4])
        end_time = _parse_timestamp(*timing.groups()[4:])
        if end_time < start_time:
            cause = f"the cue ends before it starts: {timing[0].strip()!r}"
            raise InputError(cause, line=line_number)
        region = TextRegion(source, begin, end, markup, html.unescape)
        voice = _VTT_VOICE.search(source, begin, end) if is_webvtt else None
        speaker = html.unescape(voice[1].strip()) if voice else None
        segment_id = f"{stem}-{len(segments)}"
        segments.append(Segment(segment_id, region.words, start_time, end_time, speaker))
        regions.append(region)
    return TextTranscript(source, segments, regions, _escape_webvtt if is_webvtt else _escape_srt)


def _find_cues(source: str, is_webvtt: bool) -> Iterator[tuple[int, re.Match[str], int, int]]:
    """Yield each cue's timing line number, its timing, and its text's range in `source`."""
    lines = enumerate(LINE_PATTERN.finditer(source), 1)
    for is_blank, group in itertools.groupby(lines, lambda line: not line[1]["text"].strip()):
        numbers, matches = zip(*group, strict=True)
        texts = [match["text"] for match in matches]
        timing_indices = [index for index, text in enumerate(texts) if "-->" in text]
        is_other_block = is_webvtt and _VTT_OTHER_BLOCK.match(texts[0])
        if is_blank or (is_other_block and not timing_indices):
            continue
        if not timing_indices or (timing_indices[0] > 1 and not is_other_block):
            index = int(texts[0].strip().isdigit() and len(texts) > 1)
            raise _build_timing_error(texts[index], numbers[index])
        # The blank line between two cues may be missing.
        for index, next_index in zip(timing_indices, [*timing_indices[1:], None], strict=True):
            if not (timing := _TIMING.fullmatch(texts[index])):
                raise _build_timing_error(texts[index], numbers[index])
            last = len(texts) - 1 if next_index is None else next_index - 1
            last -= next_index is not None and texts[last].strip().isdigit()
            yield numbers[index], timing, matches[index].end(), matches[last].end()


def _build_timing_error(text: str, line_number: int) -> InputError:
    cause = f"expected a cue's times, such as 00:00:01,000 --> 00:00:03,500, got {text[:60]!r}"
    return InputError(cause, line=line_number)


def _parse_timestamp(hours: str | None, minutes: str, seconds: str, fraction: str | None) -> float:
    whole_seconds = 3600 * int(hours or 0) + 60 * int(minutes) + int(seconds)
    return float(f"{whole_seconds}.{fraction or 0}")


def _escape_webvtt(text: str) -> str:
    return html.escape(text, quote=False)


def _escape_srt(text: str) -> str:
    """SubRip defines no escapes, so only what a player would take as markup is escaped."""
    return _SRT_SPECIAL.sub(lambda match: _SRT_ENTITIES[match[0]], text)


def format_subtitles(segments: Iterable[Segment], is_webvtt: bool) -> Iterator[str]:
    """Yield the pieces of a subtitle file, splitting segments into readable cues.

    A cue has at most `MAX_CUE_LINES` lines of `MAX_LINE_CHARACTERS`, and at most `MAX_CUE_SECONDS`,
    unless a single word exceeds them. Only WebVTT can name the speaker.

    Raises:
        InputError: If a segment has words but no times.
    """
    if is_webvtt:
        yield "WEBVTT\n\n"
    escape = _escape_webvtt if is_webvtt else _escape_srt
    cue_numbers = itertools.count(1)
    for segment in segments:
        speaker = " ".join((segment.speaker or "").split()) if is_webvtt else ""
        voice = f"<v {escape(speaker)}>" if speaker else ""
        for times, words in _split_cues(segment):
            heading = "" if is_webvtt else f"{next(cue_numbers)}\n"
            timing = " --> ".join(_format_timestamp(time, is_webvtt) for time in times)
            text = "\n".join(map(escape, _wrap_lines(words)))
            yield f"{heading}{timing}\n{voice}{text}\n\n"


def _split_cues(segment: Segment) -> Iterator[tuple[TimeRange, list[str]]]:
    """Split recursively at the best boundary: punctuation or a pause, near the middle."""
    words = list(segment.words)
    if not words:
        return
    if segment.start is None or segment.end is None:
        raise InputError("subtitles need times, which this input lacks", utterance=segment.id)
    positions = np.cumsum([0, *(len(word) + 1 for word in words)])
    bounds = np.interp(positions, [0, positions[-1]], [segment.start, segment.end])
    starts, ends = (
        np.array(segment.word_times).T if segment.word_times else (bounds[:-1], bounds[1:])
    )
    pauses = np.append(0, starts[1:] - ends[:-1])
    punctuation = [0, *(2 * (word[-1] in ".?!") + (word[-1] in ",;:") for word in words[:-1])]
    ranges = [(0, len(words))]
    while ranges:
        begin, end = ranges.pop()
        length = positions[end] - positions[begin]
        is_readable = (
            length <= MAX_CUE_LINES * (MAX_LINE_CHARACTERS + 1)
            and len(_wrap_lines(words[begin:end])) <= MAX_CUE_LINES
            and ends[end - 1] - starts[begin] <= MAX_CUE_SECONDS
            and pauses[begin + 1 : end].max(initial=0) <= _MAX_PAUSE_SECONDS
        )
        if is_readable or end - begin == 1:
            yield (float(starts[begin]), float(ends[end - 1])), words[begin:end]
            continue
        imbalance = np.abs((positions[begin + 1 : end] - positions[begin]) / length - 0.5)
        scores = 2 * pauses[begin + 1 : end] + punctuation[begin + 1 : end] - 6 * imbalance
        middle = begin + 1 + int(scores.argmax())
        ranges += [(middle, end), (begin, middle)]


def _wrap_lines(words: list[str]) -> list[str]:
    """Wrap into the fewest lines, of about equal length."""
    text = " ".join(words)
    if len(text) <= MAX_LINE_CHARACTERS:
        return [text]
    for width in range(
        min(len(text) // MAX_CUE_LINES, MAX_LINE_CHARACTERS), MAX_LINE_CHARACTERS + 1
    ):
        lines = textwrap.wrap(text, width, break_long_words=False, break_on_hyphens=False)
        if len(lines) <= MAX_CUE_LINES:
            break
    return lines


def _format_timestamp(seconds: float, is_webvtt: bool) -> str:
    whole_seconds, milliseconds = divmod(round(1000 * max(seconds, 0)), 1000)
    minutes, whole_seconds = divmod(whole_seconds, 60)
    separator = "." if is_webvtt else ","
    return f"{minutes // 60:02}:{minutes % 60:02}:{whole_seconds:02}{separator}{milliseconds:03}"
