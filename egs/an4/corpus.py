"""AN4's utterances, with some of the training speakers set aside for development."""

from dataclasses import dataclass
from pathlib import Path

_DEVELOPMENT_SPEAKER_STRIDE = 6


@dataclass(frozen=True)
class Utterance:
    id: str
    words: list[str]
    audio: Path


def read_an4(directory: Path) -> dict[str, list[Utterance]]:
    def read_part(part: str) -> list[Utterance]:
        names = (directory / f"etc/an4_{part}.fileids").read_text().split()
        lines = (directory / f"etc/an4_{part}.transcription").read_text().splitlines()
        return [
            Utterance(
                Path(name).name,
                [word for word in line.split() if word[0] not in "<("],
                next((directory / "wav").glob(f"{name}.*")),
            )
            for name, line in zip(names, lines, strict=True)
        ]

    training = read_part("train")
    held_out = sorted({utterance.audio.parent for utterance in training})[
        ::_DEVELOPMENT_SPEAKER_STRIDE
    ]
    return {
        "train": [utterance for utterance in training if utterance.audio.parent not in held_out],
        "dev": [utterance for utterance in training if utterance.audio.parent in held_out],
        "test": read_part("test"),
    }
