"""Earnings-21: references, four recognisers' finished transcripts, term lists and contexts."""

import itertools
import json
import tarfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
from egs.common.hotword_training import align_boundaries

from semlat.biasing.spoken_forms import normalize_text

RECOGNISERS = ("amazon", "speechmatics", "rev-kaldi", "whisper")
MAX_SEGMENT_WORDS = 40
SEGMENTS_PER_CHUNK = 10


class Corpus:
    """The calls in id order: every second one is for fitting, and the others for testing."""

    def __init__(self, data_directory: Path, work_directory: Path) -> None:
        self.directory = work_directory / "earnings21"
        if not self.directory.exists():
            with tarfile.open(data_directory / "earnings21" / "calls.tar.xz") as archive:
                archive.extractall(self.directory, filter="data")
        calls = sorted(path.stem for path in self.directory.glob("references/*.nlp"))
        self.training_calls = calls[1::2]
        self.test_calls = calls[::2]
        list_path = data_directory / "earnings21" / "bias_lists" / "distractor_list.txt"
        self.terms = [term for term in list_path.read_text().splitlines() if term.strip()]

    def read_segments(self, source: str, call: str) -> list[list[str]]:
        """Return the punctuated words of each segment. `source` may also be "references"."""
        if source == "whisper":
            transcript = json.loads((self.directory / source / f"{call}.json").read_text())
            return [segment["text"].split() for segment in transcript["segments"]]
        segments: list[list[str]] = [[]]
        for line in (self.directory / source / f"{call}.nlp").read_text().splitlines()[1:]:
            word, _, _, _, punctuation, *_ = line.split("|")
            if not word.startswith("<"):
                segments[-1] += (word + punctuation).split()
            if len(segments[-1]) >= MAX_SEGMENT_WORDS:
                segments.append([])
        return segments

    def read_reference(self, call: str) -> list[str]:
        """Return the call's normalised words."""
        return normalize_segments(self.read_segments("references", call))

    def read_context(self, call: str) -> str:
        """Return the words of the call's slides, and its participants, as one text."""
        paths = [self.directory / name / f"{call}.txt" for name in ("contexts", "participants")]
        slides, participants = (path.read_text() if path.exists() else "" for path in paths)
        slide_words = [line.rsplit(maxsplit=1)[0] for line in slides.splitlines() if line.strip()]
        return "\n".join([*slide_words, participants])


def split_chunks(segments: list[list[str]]) -> list[list[list[str]]]:
    size = SEGMENTS_PER_CHUNK
    return [segments[index : index + size] for index in range(0, len(segments), size)]


def normalize_segments(segments: Iterable[Iterable[str]]) -> list[str]:
    """Remove case and punctuation, split at hyphens, and spell out numbers."""
    return [word for words in segments for word in normalize_text(" ".join(words))]


def split_reference(reference: list[str], chunks: list[list[str]]) -> list[list[str]]:
    """Cut a call's `reference` where it aligns with the boundaries of the hypothesis's `chunks`."""
    boundaries = align_boundaries([word for chunk in chunks for word in chunk], reference)
    cuts = boundaries[np.cumsum([0, *map(len, chunks)])].tolist()
    return [reference[begin:end] for begin, end in itertools.pairwise(cuts)]
