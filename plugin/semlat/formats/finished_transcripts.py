"""Reading a finished transcript in any of its formats."""

import re
from pathlib import Path

from semlat.defaults import DEFAULT_ENCODING
from semlat.errors import InputError
from semlat.files import PathLike, open_input, select_encoding
from semlat.formats.ctm import CtmTranscript
from semlat.formats.segments import LINE_PATTERN, Segment, TextRegion, TextTranscript, Transcript
from semlat.formats.subtitles import parse_subtitles
from semlat.formats.whisper_json import WhisperTranscript
from semlat.lattice.symbols import normalize_id

FORMATS_BY_SUFFIX = {
    ".json": "whisper",
    ".srt": "srt",
    ".vtt": "vtt",
    ".ctm": "ctm",
    ".txt": "plain",
}
TRANSCRIPT_FORMATS = (*FORMATS_BY_SUFFIX.values(), "kaldi")

_UTTERANCE_ID = re.compile(r"\s*(\S+)")


def detect_transcript_format(path: PathLike) -> str | None:
    """Return the format that the file's name implies, if any. Kaldi's file is named `text`."""
    name = Path(Path(path).name.lower().removesuffix(".gz"))
    return "kaldi" if name.name == "text" else FORMATS_BY_SUFFIX.get(name.suffix)


def derive_recording_id(path: PathLike) -> str:
    """Return the file's name without its suffixes, which also starts the ids of its segments."""
    return normalize_id(Path(Path(path).name.removesuffix(".gz")).stem)


def read_finished_transcript(
    path: PathLike, format: str | None = None, encoding: str = DEFAULT_ENCODING
) -> Transcript:
    """Read a transcript, keeping its line breaks and byte order mark for `apply_edits`.

    Args:
        format: One of `TRANSCRIPT_FORMATS`. By default the file's name decides.

    Raises:
        InputError: If the format is unknown or the file is malformed. It names the file.
    """
    format = format or detect_transcript_format(path)
    stem = derive_recording_id(path)
    with open_input(path) as stream:
        if format not in TRANSCRIPT_FORMATS:
            raise InputError(f"format must be one of {TRANSCRIPT_FORMATS}, got {format!r}")
        data = stream.read()
        source = data.decode(select_encoding(data, encoding).removesuffix("-sig"))
        if "\0" in source:
            raise InputError("the text has NUL characters; if it is UTF-16, pass --encoding")
        if format == "whisper":
            return WhisperTranscript(source, stem)
        if format == "ctm":
            return CtmTranscript(source)
        if format in ("srt", "vtt"):
            return parse_subtitles(source, stem, is_webvtt=format == "vtt")
        return _parse_lines(source, stem, has_ids=format == "kaldi")


def _parse_lines(source: str, stem: str, has_ids: bool) -> TextTranscript:
    """Parse one segment from each line that is not blank."""
    segments: list[Segment] = []
    regions = []
    for line in LINE_PATTERN.finditer(source):
        if first_word := _UTTERANCE_ID.match(source, *line.span("text")):
            region = TextRegion(
                source, first_word.end() if has_ids else first_word.start(), line.end()
            )
            segment_id = normalize_id(first_word[1]) if has_ids else f"{stem}-{len(segments)}"
            segments.append(Segment(segment_id, region.words))
            regions.append(region)
    return TextTranscript(source, segments, regions)
