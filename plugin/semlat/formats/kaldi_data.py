"""Kaldi's data and model directories: `wav.scp`, `segments` and the frame shift."""

import os
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path, PurePath

from semlat.defaults import DEFAULT_FRAME_SHIFT
from semlat.errors import InputError
from semlat.files import STANDARD_STREAM, PathLike, open_text, read_text
from semlat.formats.audio import Recording
from semlat.formats.tables import read_keyed_lines
from semlat.lattice.symbols import normalize_id

_ARCHIVE_ENTRY = re.compile(r"(.+):(\d{1,18})")
_FLAC_OPTION = re.compile(r"-[cdsf]+|--(decode|stdout|silent|totally-silent|force)")
_FRAME_SHIFT_UNITS = {"frame_shift": 1.0, "frame_subsampling_factor": DEFAULT_FRAME_SHIFT}
_MIN_FRAME_SHIFT, _MAX_FRAME_SHIFT = 1e-4, 10.0


def read_wav_scp(path: Path, encoding: str) -> Iterator[Recording | InputError]:
    """Yield each recording, or each line of the `segments` file beside `path` if there is one.

    Audio paths are relative to the working directory, as in Kaldi. A bad line yields its error.

    Raises:
        InputError: If either file cannot be read, or is empty.
    """
    recordings: dict[str, Recording | InputError] = {}
    with open_text(path, encoding) as stream:
        for line, id, fields in read_keyed_lines(stream, max_splits=1):
            try:
                recordings[id] = _parse_scp_entry(id, fields[0] if fields else "")
            except InputError as error:
                error.line = line
                recordings[id] = error.add_location(path, utterance=id)
        if not recordings:
            raise InputError("the file is empty")
    if not (segments_path := path.with_name("segments")).exists():
        yield from recordings.values()
        return
    with open_text(segments_path, encoding) as stream:
        if not (lines := list(read_keyed_lines(stream))):
            raise InputError("the file is empty")
    for line, id, fields in lines:
        try:
            yield _parse_segment(id, fields, recordings, path.name)
        except InputError as error:
            error.line = line
            yield error.add_location(segments_path)


def parse_flac_command(command: str, id: str) -> str:
    """Return FILE of the command `flac -c -d -s FILE`, which need not be run to read it.

    Raises:
        InputError: For any other command. It names the utterance `id`.
    """
    try:
        program, *arguments = shlex.split(command)
    except ValueError:
        program, arguments = "", []
    files = [argument for argument in arguments if not _FLAC_OPTION.fullmatch(argument)]
    if PurePath(program).name != "flac" or len(files) != 1 or files[0].startswith("-"):
        cause = "this is a command, and semlat runs none; name the audio file itself"
        raise InputError(cause, utterance=id)
    return files[0]


def find_frame_shift(path: PathLike) -> float | None:
    """Return the seconds per frame of the lattices at `path`, or None if no file gives it.

    `path` is a decode directory or a file in one. Kaldi keeps `frame_shift` or
    `frame_subsampling_factor` in the model's directory, which is the decode directory's parent.

    Raises:
        InputError: If that file does not hold a usable number.
    """
    if path == STANDARD_STREAM:
        return None
    absolute_path = Path(os.path.abspath(path))  # noqa: PTH100, since links must not be followed
    directory = absolute_path if os.path.isdir(path) else absolute_path.parent  # noqa: PTH112
    for candidate in (directory, directory.parent):
        for name, unit in _FRAME_SHIFT_UNITS.items():
            if os.path.isfile(file := candidate / name):  # noqa: PTH113, since it never raises
                return _read_frame_shift(file, unit)
    return None


def _read_frame_shift(file: Path, unit: float) -> float:
    text = read_text(file).strip()
    try:
        if _MIN_FRAME_SHIFT <= (frame_shift := float(text) * unit) <= _MAX_FRAME_SHIFT:
            return frame_shift
    except ValueError:
        pass
    limits = f"[{_MIN_FRAME_SHIFT / unit:g}, {_MAX_FRAME_SHIFT / unit:g}]"
    raise InputError(f"expected a number in {limits}, got {text[:20]!r}").add_location(file)


def _parse_scp_entry(id: str, entry: str) -> Recording:
    if not entry or entry == STANDARD_STREAM:
        raise InputError("expected `recording file`")
    if entry.endswith("|"):
        return Recording(id, parse_flac_command(entry[:-1], id))
    if (match := _ARCHIVE_ENTRY.fullmatch(entry)) and not os.path.isfile(entry):  # noqa: PTH113
        return Recording(id, match[1], offset=int(match[2]))
    return Recording(id, entry)


def _parse_segment(
    id: str, fields: Sequence[str], recordings: Mapping[str, Recording | InputError], scp_name: str
) -> Recording | InputError:
    """A segment of a bad recording returns that recording's error. An end of -1 is the file's."""
    try:
        name, start, end, *channels = fields
        if (recording := recordings.get(normalize_id(name))) is None:
            raise InputError(f"{name} is not in {scp_name}")
        if isinstance(recording, InputError):
            return recording
        segment = recording.cut_segment(id, float(start), None if float(end) == -1 else float(end))
        return replace(segment, channels=[int(channel) for channel in channels] or None)
    except ValueError:
        cause = "expected `utterance recording start end`, with the end after the start"
        raise InputError(cause) from None
