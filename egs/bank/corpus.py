"""The callers' replies in Harper Valley Bank, split by caller into `dev` and `test` parts."""

import json
import random
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
from egs.common.emissions import SAMPLE_RATE, read_audio
from num2words import num2words

from semlat.arrays import Floats

Turn = dict[str, Any]

QUESTION_PATTERNS = {
    "amount": r"amount|how much",
    "time": r"\btime\b",
    "day": r"\b(day|date)\b",
    "phone": r"\bnumber\b",
}
_PADDING_SAMPLES = SAMPLE_RATE // 10
_MAX_AGENT_TURNS_IN_REPLY = 3
_MAX_OTHER_REPLY_MS = 6000
_IGNORED_WORDS = re.compile(r"\[\w+\]|<unk>|\b(and|uh|um|uhm|o'clock)\b")


@dataclass(frozen=True)
class Reply:
    """Consecutive turns of one caller, with the pauses between them.

    `slot` names what the agent asked for, and `value` is the task's value in normalised form.
    Both are None for a reply to any other question.
    """

    id: str
    caller: str
    slot: str | None
    value: object = field(compare=False)
    transcript: str
    audio_path: Path
    start_ms: int
    end_ms: int

    def is_answered_by(self, meaning: Mapping[str, Any]) -> bool:
        """Whether `meaning` has the task's value, or is empty for a reply that holds none."""
        return meaning.get(self.slot) == self.value if self.slot else not meaning

    def load_samples(self) -> Floats:
        start, end = (time * SAMPLE_RATE // 1000 for time in (self.start_ms, self.end_ms))
        samples = read_audio(self.audio_path)
        samples = samples[max(start - _PADDING_SAMPLES, 0) : end + 2 * _PADDING_SAMPLES]
        return np.pad(samples, _PADDING_SAMPLES)


def read_replies(data_directory: Path, part: str) -> list[Reply]:
    """Read the replies that hold a task's value, and for each call one reply that holds none."""
    paths = sorted((data_directory / "bank/metadata").glob("*.json"))
    calls = {path: json.loads(path.read_text()) for path in paths}
    callers = sorted({str(call["caller"]["speaker_id"]) for call in calls.values()})
    selected = callers[part == "test" :: 2]
    return [
        reply
        for path, call in calls.items()
        if str(call["caller"]["speaker_id"]) in selected
        for reply in _read_call(path, call)
    ]


def _read_call(metadata_path: Path, call: dict[str, Any]) -> Iterator[Reply]:
    directory = metadata_path.parent.parent
    turns = json.loads((directory / "transcript" / metadata_path.name).read_text())
    turns = [turn for turn in turns if _normalize_words(turn["human_transcript"])]
    audio_path = next((directory / "audio/caller").glob(f"{metadata_path.stem}.*"))

    def make_reply(run: list[Turn], slot: str | None, value: object) -> Reply:
        return Reply(
            id=f"reply-{metadata_path.stem}-{run[0]['index']}-{run[-1]['index']}",
            caller=str(call["caller"]["speaker_id"]),
            slot=slot,
            value=value,
            transcript=_join_transcripts(run),
            audio_path=audio_path,
            start_ms=run[0]["offset_ms"],
            end_ms=run[-1]["offset_ms"] + run[-1]["duration_ms"],
        )

    runs = [list(run) for _, run in groupby(turns, lambda turn: turn["speaker_role"])]
    task_values = list(_get_task_values(call["tasks"][0]))
    for slot, value, pattern in task_values:
        for run in _find_answers(runs, QUESTION_PATTERNS[slot], pattern):
            yield make_reply(run, slot, value)
    questions = "|".join(QUESTION_PATTERNS.values())
    others = [
        make_reply(run, None, None)
        for question, run in pairwise(runs)
        if run[0]["speaker_role"] == "caller"
        and not re.search(f"{questions}|repeat", _join_transcripts(question))
        and not any(_holds_value(run, pattern) for *_, pattern in task_values)
    ]
    others = [reply for reply in others if reply.end_ms - reply.start_ms <= _MAX_OTHER_REPLY_MS]
    yield from random.Random(metadata_path.stem).sample(others, min(len(others), 1))


def _find_answers(runs: list[list[Turn]], question: str, pattern: str) -> Iterator[list[Turn]]:
    """Yield each of the caller's replies that holds `pattern`, from the first `question` on.

    The agent may speak within a reply, as when reading digits back.
    """
    is_asked = False
    pending: list[list[Turn]] = []
    for run in runs:
        if run[0]["speaker_role"] == "agent":
            is_asked = is_asked or bool(re.search(question, _join_transcripts(run)))
        elif is_asked:
            pending = [*pending[-_MAX_AGENT_TURNS_IN_REPLY:], run]
            for count in range(1, len(pending) + 1):
                reply = [turn for part in pending[-count:] for turn in part]
                if _holds_value(reply, pattern):
                    pending = []
                    yield reply
                    break


def _get_task_values(task: dict[str, Any]) -> Iterator[tuple[str, object, str]]:
    """Yield each slot, its normalised value, and a regular expression for the value's words."""
    if amount := task.get("money amount") or task.get("transfer amount"):
        words = _normalize_words(num2words(amount)).replace("one hundred", "(one|a) hundred")
        yield "amount", {"amount": amount, "currency": "USD"}, words
    if "time" in task:
        time = datetime.strptime(task["time"], "%I:%M %p")
        minutes = num2words(time.minute) if time.minute else ""
        words = _normalize_words(f"{num2words(time.hour % 12 or 12)} {minutes}")
        yield "time", f"{time:%H:%M}", f"{words} {task['time'][-2].lower()} ?m"
    if "day" in task:
        yield "day", task["day"].lower(), task["day"].lower()
    if "phone" in task:
        digits = task["phone"].replace("-", "")
        words = " ".join(num2words(digit) for digit in digits)
        yield "phone", digits, words.replace("zero", "(zero|oh|o)")


def _holds_value(turns: list[Turn], pattern: str) -> bool:
    return bool(re.search(rf"\b{pattern}\b", _normalize_words(_join_transcripts(turns))))


def _join_transcripts(turns: list[Turn]) -> str:
    return " ".join(turn["human_transcript"] for turn in turns)


def _normalize_words(text: str) -> str:
    return " ".join(_IGNORED_WORDS.sub("", text.replace("-", " ")).split())
