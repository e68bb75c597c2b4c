"""Transcribed recordings from six domains, split by speaker into `dev` and `test` parts."""

import json
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache, partial
from pathlib import Path

import numpy as np
from egs.common.emissions import SAMPLE_RATE, read_audio
from egs.common.noise import add_noise

from semlat.arrays import Floats

DIGITS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine")
SNRS = (6, 9, 12, 15, 18, 21, 24)

_MAX_WORDS = 16
_PADDING_SAMPLES = SAMPLE_RATE // 10
_MAX_TURNS_PER_CALLER = 12
_PLAIN_WORDS = re.compile(r"[a-z' ]+")
_VOICES = {"dev": ("ljspeech",), "test": ("john", "cori")}


@dataclass(frozen=True)
class Utterance:
    id: str
    domain: str
    speaker: str
    words: tuple[str, ...]
    load_samples: Callable[[], Floats]
    snr: int | None = None
    """Of added kitchen noise in decibels, or None for the recording as it is."""


def read_utterances(data_directory: Path, work_directory: Path, part: str) -> list[Utterance]:
    """Read a part's recordings, then every second short one again in kitchen noise."""
    clean = [
        *_read_synthetic(work_directory / "synthetic", part),
        *_read_bank(data_directory / "bank", part),
        *_read_an4(data_directory / "an4", part),
        *_read_digits(data_directory / "digits", part),
    ]
    noisy = [
        _with_noise(utterance, SNRS[index % len(SNRS)], data_directory)
        for index, utterance in enumerate(clean[::2])
        if utterance.domain != "digits"
    ]
    return [*clean, *noisy, *_read_librispeech(data_directory / "librispeech", part)]


@cache
def read_kitchen_noise(data_directory: Path) -> Floats:
    return read_audio(data_directory / "coffee/noise/kitchen.flac")


def _with_noise(utterance: Utterance, snr: int, data_directory: Path) -> Utterance:
    def load_samples() -> Floats:
        noise = read_kitchen_noise(data_directory)
        return add_noise(utterance.load_samples(), noise, snr, f"{utterance.id} {snr}")

    return replace(utterance, id=f"{utterance.id}-{snr}", load_samples=load_samples, snr=snr)


def _select_speakers(speakers: set[str], part: str) -> list[str]:
    return sorted(speakers)[part == "test" :: 2]


def _read_synthetic(directory: Path, part: str) -> Iterator[Utterance]:
    commands = Path(__file__).with_name("commands.txt").read_text().splitlines()
    for voice in _VOICES[part]:
        for index, command in enumerate(commands):
            path = directory / f"{voice}-{index:02}.flac"
            load_samples = partial(read_audio, path, _PADDING_SAMPLES)
            yield Utterance(path.stem, "synthetic", voice, tuple(command.split()), load_samples)


def _read_bank(directory: Path, part: str) -> Iterator[Utterance]:
    """Each caller's first distinct turns that have no markers such as `[noise]`."""
    turns_by_caller: dict[str, dict[str, Utterance]] = {}
    for metadata_path in sorted((directory / "metadata").glob("*.json")):
        caller = str(json.loads(metadata_path.read_text())["caller"]["speaker_id"])
        audio_path = next((directory / "audio/caller").glob(f"{metadata_path.stem}.*"))
        turns = turns_by_caller.setdefault(caller, {})
        for turn in json.loads((directory / "transcript" / metadata_path.name).read_text()):
            text = turn["human_transcript"]
            words = tuple(text.split())
            is_usable = _PLAIN_WORDS.fullmatch(text) and 0 < len(words) <= _MAX_WORDS
            if turn["speaker_role"] == "caller" and is_usable:
                load_samples = partial(
                    _read_turn, audio_path, turn["offset_ms"], turn["duration_ms"]
                )
                turn_id = f"{metadata_path.stem}-{turn['index']}"
                turns.setdefault(text, Utterance(turn_id, "bank", caller, words, load_samples))
    for caller in _select_speakers(set(turns_by_caller), part):
        yield from list(turns_by_caller[caller].values())[:_MAX_TURNS_PER_CALLER]


def _read_turn(path: Path, offset_ms: int, duration_ms: int) -> Floats:
    begin = offset_ms * SAMPLE_RATE // 1000
    end = begin + duration_ms * SAMPLE_RATE // 1000
    samples = read_audio(path)[max(begin - _PADDING_SAMPLES, 0) : end + 2 * _PADDING_SAMPLES]
    return np.pad(samples, _PADDING_SAMPLES)


def _read_an4(directory: Path, part: str) -> Iterator[Utterance]:
    """Answers that are not spelled out, since models write letter names in many ways."""
    split, step = ("train", 6) if part == "dev" else ("test", 1)
    file_ids = (directory / f"etc/an4_{split}.fileids").read_text().split()
    lines = (directory / f"etc/an4_{split}.transcription").read_text().splitlines()
    for file_id, line in list(zip(file_ids, lines, strict=True))[::step]:
        words = tuple(word.lower() for word in line.split() if word[0] not in "<(")
        if all(len(word) > 1 for word in words):
            path = next((directory / "wav").glob(f"{file_id}.*"))
            yield Utterance(path.stem, "an4", path.parent.name, words, partial(read_audio, path))


def _read_digits(directory: Path, part: str) -> Iterator[Utterance]:
    paths = sorted(directory.rglob("*.flac"))[::10]
    speakers = _select_speakers({path.stem.split("_")[1] for path in paths}, part)
    for path in paths:
        digit, speaker, _ = path.stem.split("_")
        if speaker in speakers:
            load_samples = partial(read_audio, path, _PADDING_SAMPLES)
            yield Utterance(path.stem, "digits", speaker, (DIGITS[int(digit)],), load_samples)


def _read_librispeech(directory: Path, part: str) -> Iterator[Utterance]:
    split = "dev-other" if part == "dev" else "test-clean"
    for transcript_path in sorted((directory / split).rglob("*.trans.txt")):
        for utterance_id, *words in map(str.split, transcript_path.read_text().splitlines()):
            path = next(transcript_path.parent.glob(f"{utterance_id}.*"), None)
            if path and len(words) <= _MAX_WORDS:
                speaker = utterance_id.partition("-")[0]
                transcript = tuple(word.lower() for word in words)
                load_samples = partial(read_audio, path)
                yield Utterance(utterance_id, "librispeech", speaker, transcript, load_samples)
