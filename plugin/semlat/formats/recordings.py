"""From file names to recordings, and from their segments back to whole recordings."""

import itertools
import logging
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from semlat.errors import InputError
from semlat.files import STANDARD_STREAM, PathLike, iterate_paths, walk_files
from semlat.formats.audio import Recording
from semlat.formats.kaldi_data import read_wav_scp
from semlat.formats.lhotse import MANIFEST_SUFFIXES, read_manifest
from semlat.lattice import Lattice
from semlat.lattice.symbols import normalize_id

Entries = Iterator[Recording | InputError]

SCORES_SUFFIX = ".npy"
_AUDIO_SUFFIXES = (
    *(".wav", ".flac", ".ogg", ".mp3", ".m4a", ".mp4", ".webm"),
    *(".3gp", ".aac", ".ac3", ".aif", ".aifc", ".aiff", ".amr", ".ape", ".au", ".avi", ".bwf"),
    *(".caf", ".flv", ".m4b", ".m4v", ".mka", ".mkv", ".mov", ".mp2", ".mpeg", ".mpg", ".mpga"),
    *(".nist", ".oga", ".ogv", ".opus", ".rf64", ".snd", ".sph", ".spx", ".w64", ".wave"),
    *(".weba", ".wma", ".wmv", ".wv"),
)
_TEXT_FILE = re.compile(
    r"(^(text|targets|segments|utt2\w+|spk2\w+|readme|license)"
    r"|\.(txt|md|[ct]sv|jsonl?|ya?ml|xml|srt|vtt|ctm|stm|lab|textgrid|gram|fcfg))$",
    re.IGNORECASE,
)
"""Transcripts and other files that are usually stored beside audio."""
_MAX_LISTED_FILES = 10

logger = logging.getLogger(__name__)


def find_recordings(path: PathLike, encoding: str, expects_scores: bool = False) -> Entries:
    """Yield the recordings of a file, a manifest, a directory or `-`, and any errors.

    A directory gives its `wav.scp`, or else its audio files (`.npy` files with `expects_scores`).
    """
    if path == STANDARD_STREAM:
        yield Recording("stdin", STANDARD_STREAM)
        return
    path = Path(path)
    try:
        is_directory = os.path.isdir(path)  # noqa: PTH112, since this one never raises
        if (is_directory and (path / "wav.scp").is_file()) or path.suffix == ".scp":
            yield from read_wav_scp(path / "wav.scp" if is_directory else path, encoding)
        elif is_directory:
            suffixes = (SCORES_SUFFIX,) if expects_scores else _AUDIO_SUFFIXES
            yield from map(_create_file_recording, _list_directory(path, suffixes))
        elif path.name.endswith(MANIFEST_SUFFIXES):
            yield from read_manifest(path, encoding)
        else:
            yield _create_file_recording(path)
    except InputError as error:
        yield error


def find_documents(
    inputs: PathLike | Iterable[PathLike],
    documents: Mapping[str, str] | None,
    encoding: str,
    expects_scores: bool,
) -> list[Sequence[Recording | InputError]]:
    """Group recordings that share context, by `documents` (id to name) or by whole recording.

    Each group is in chronological order. An error forms a group by itself.
    """
    documents = documents or {}
    position = {id: index for index, id in enumerate(documents)}
    entries = itertools.chain.from_iterable(
        find_recordings(path, encoding, expects_scores) for path in iterate_paths(inputs)
    )
    groups: dict[object, list[Any]] = {}
    for index, entry in enumerate(entries):
        name = None if isinstance(entry, InputError) else documents.get(entry.id) or entry.document
        groups.setdefault(name or index, []).append(entry)
    for group in groups.values():
        if len(group) > 1:
            group.sort(key=lambda recording: (position.get(recording.id, 0), recording.start))
    return list(groups.values())


def _create_file_recording(path: Path) -> Recording:
    return Recording(normalize_id(path.stem), os.fspath(path))


def _list_directory(directory: Path, suffixes: tuple[str, ...]) -> list[Path]:
    """Return the files with these suffixes, and warn of the others that may hold audio."""
    files = []
    skipped_by_suffix: dict[str, list[str]] = defaultdict(list)
    for file in map(Path, walk_files(directory)):
        if (suffix := file.suffix.lower()) in suffixes:
            files.append(file)
        elif not _TEXT_FILE.search(file.name):
            skipped_by_suffix[suffix].append(str(file))
    for names in map(sorted, skipped_by_suffix.values()):
        listed = ", ".join(names[:_MAX_LISTED_FILES])
        if len(names) > _MAX_LISTED_FILES:
            listed += f" and {len(names) - _MAX_LISTED_FILES:,} more"
        logger.warning("skipped for the suffix, unless named as an input: %s", listed)
    if not files:
        raise InputError(f"the directory has no {', '.join(suffixes[:7])} files").add_location(
            directory
        )
    return sorted(files)


def shift_to_recording_time(
    outcomes: Iterable[Lattice | InputError], recordings: Iterable[Recording | InputError]
) -> Iterator[Lattice | InputError]:
    """Make the times of each segment's lattices count from the start of the whole recording.

    `outcomes` are the decoder's results for `recordings`. A segment's lattices get the whole
    recording's id as `recording`; errors and other lattices are unchanged.
    """
    segments = {
        entry.id: entry for entry in recordings if isinstance(entry, Recording) and entry.document
    }
    for outcome in outcomes:
        if isinstance(outcome, Lattice) and (
            segment := segments.get(outcome.recording or outcome.id)
        ):
            yield replace(outcome.shift_times(segment.start), recording=segment.document)
        else:
            yield outcome
