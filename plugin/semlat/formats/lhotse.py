"""Reading lhotse's manifests of recordings, supervisions and cuts."""

import functools
import itertools
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from semlat.errors import InputError
from semlat.files import open_text, read_all
from semlat.formats.audio import Recording
from semlat.formats.json_text import parse_json
from semlat.formats.kaldi_data import parse_flac_command
from semlat.lattice.symbols import normalize_id

MANIFEST_SUFFIXES = (".jsonl", ".jsonl.gz", ".json", ".json.gz")

_Item = Mapping[str, Any]
_OVERLAP_TOLERANCE_SECONDS = 1e-3
_SAVE_AUDIO_ADVICE = "write the audio with lhotse's save_audios"


def read_manifest(path: Path, encoding: str) -> Iterator[Recording | InputError]:
    """Yield a recording or segment for each item, or the error that the item has.

    Raises:
        InputError: If the file cannot be read, or is empty.
    """
    load_recordings = functools.cache(lambda: _load_paired_recordings(path, encoding))
    for line, item in _read_items(path, encoding):
        try:
            yield from _convert_item(_parse_item(item), load_recordings)
        except InputError as error:
            if error.file:  # the paired manifest is unreadable, so every later item would fail too
                raise
            error.line = line
            yield error.add_location(path)
        except (AttributeError, LookupError, OverflowError, TypeError, ValueError) as error:
            detail = f"no field {error}" if isinstance(error, KeyError) else f"{error!s:.80}"
            cause = f"expected a lhotse recording, supervision or cut ({detail})"
            yield InputError(cause, line=line).add_location(path)


def _read_items(path: Path, encoding: str) -> list[tuple[int, Any]]:
    """Return each item with its 1-based position. Those of JSON Lines are still strings."""
    with open_text(path, encoding) as stream:
        if not (text := read_all(stream).strip()):
            raise InputError("the file is empty")
        items = parse_json(text) if text[0] == "[" else text.split("\n")
    return [pair for pair in enumerate(items, 1) if not isinstance(pair[1], str) or pair[1].strip()]


def _parse_item(item: Any) -> Any:
    return parse_json(item) if isinstance(item, str) else item


def _load_paired_recordings(path: Path, encoding: str) -> dict[str, _Item]:
    """Load the manifest of recordings that lhotse's recipes write beside one of supervisions."""
    paired_path = path.with_name(path.name.replace("supervisions", "recordings"))
    if paired_path == path or not paired_path.is_file():
        raise InputError(
            "a supervision manifest names no audio; put the recordings' manifest beside it, with "
            "`recordings` for `supervisions` in its name, or pass a manifest of cuts"
        ).add_location(path)
    try:
        items = [_parse_item(item) for _, item in _read_items(paired_path, encoding)]
        return {item["id"]: item for item in items}
    except (InputError, LookupError, TypeError):
        raise InputError("expected a manifest of lhotse recordings").add_location(
            paired_path
        ) from None


def _convert_item(item: _Item, load_recordings: Callable[[], dict[str, _Item]]) -> list[Recording]:
    if "sources" in item:
        return [_select_channels(item, item.get("channel_ids"))]
    if "recording_id" not in item:
        return _convert_cut(item)
    if (recording := load_recordings().get(item["recording_id"])) is None:
        cause = f"recording {item['recording_id']} is not in the recordings' manifest"
        raise InputError(cause, utterance=item["id"])
    return [_select_span(recording, item, item["start"], item.get("channel", 0))]


def _convert_cut(cut: _Item) -> list[Recording]:
    """A cut with several supervisions gives each of them."""
    if "tracks" in cut:
        return _convert_mixed_cut(cut)
    if "recording" not in cut:
        cause = "expected a lhotse recording, supervision, or cut that has a recording"
        raise InputError(cause, utterance=cut["id"])
    supervisions = cut.get("supervisions", ())
    channel = cut.get("channel")
    return [
        _select_span(
            cut["recording"], span, cut["start"] + span["start"], span.get("channel", channel)
        )
        for span in (supervisions if len(supervisions) > 1 else [{**cut, "start": 0.0}])
    ]


def _convert_mixed_cut(cut: _Item) -> list[Recording]:
    """Padding is dropped. Tracks that follow one another are decoded separately."""
    _check_transforms(cut)
    tracks = [
        track for track in cut["tracks"] if track["type"] != "PaddingCut" and not track.get("mute")
    ]
    if len(tracks) == 1:
        return _convert_cut({**tracks[0]["cut"], "id": cut["id"]})
    if not tracks:
        raise InputError("the cut has only padding", utterance=cut["id"])
    tracks.sort(key=lambda track: track["offset"])
    for track, next_track in itertools.pairwise(tracks):
        end = track["offset"] + track["cut"]["duration"]
        if next_track["offset"] < end - _OVERLAP_TOLERANCE_SECONDS:
            cause = f"overlapping tracks are not mixed; {_SAVE_AUDIO_ADVICE}"
            raise InputError(cause, utterance=cut["id"])
    return [segment for track in tracks for segment in _convert_cut(track["cut"])]


def _check_transforms(item: _Item) -> None:
    """`Resample` changes neither times nor content, and all audio is resampled for the model."""
    names = [
        transform["name"]
        for transform in item.get("transforms") or ()
        if transform["name"] != "Resample"
    ]
    if names:
        cause = f"the transform {names[0]} is not applied; {_SAVE_AUDIO_ADVICE}"
        raise InputError(cause, utterance=item["id"])


def _select_span(
    recording: _Item, span: _Item, start: float, channel: int | list[int] | None
) -> Recording:
    source = _select_channels(recording, channel)
    return source.cut_segment(normalize_id(span["id"]), max(start, 0.0), start + span["duration"])


def _select_channels(recording: _Item, channel: int | list[int] | None) -> Recording:
    """`channel` is None for all channels. They may be in different files."""
    _check_transforms(recording)
    id = normalize_id(recording["id"])
    available = [channel_id for source in recording["sources"] for channel_id in source["channels"]]
    selected = [channel] if isinstance(channel, int) else channel or available
    if not selected or not set(selected) <= set(available):
        raise InputError(f"the recording has channels {available}, got {selected}", utterance=id)
    files = []
    for source in recording["sources"]:
        if indices := [
            index for index, channel_id in enumerate(source["channels"]) if channel_id in selected
        ]:
            files.append(Recording(id, _get_source_path(source, id), channels=indices))
    return replace(files[0], other_files=tuple(files[1:]))


def _get_source_path(source: _Item, id: str) -> str:
    if source["type"] == "command":
        return parse_flac_command(source["source"], id)
    if source["type"] != "file":
        cause = f"only audio in local files is read, got a source of type {source['type']}"
        raise InputError(cause, utterance=id)
    return str(os.fspath(source["source"]))
