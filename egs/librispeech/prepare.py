"""From LibriSpeech's public layout to PocketSphinx lattices of twelve chapters."""

import math
import tarfile
from pathlib import Path

import soundfile

from semlat import read_transcripts
from semlat.files import open_output
from semlat.frontends.sphinx import SphinxRecogniser

CHAPTERS = {
    "tune": "19/198 2136/5147 3664/178355 4680/16042 6272/70171 6848/252323",
    "test": "226/122538 669/129074 1970/28415 4640/19188 5789/70653 7312/92432",
}


def decode_chapters(
    data: Path, chapters: list[str], output_directory: Path, max_seconds: float = math.inf
) -> None:
    """Decode each chapter's utterances until their duration reaches `max_seconds`."""
    tables = dict.fromkeys(("decoder.hyp", "utt2doc", "text"), "")
    for chapter in chapters:
        transcript_paths = sorted(data.glob(f"*/{chapter}/*.trans.txt"))
        if not transcript_paths:
            raise SystemExit(f"{data} lacks chapter {chapter}, which is in train-clean-5")
        recogniser = SphinxRecogniser()
        seconds = 0.0
        for id, words in read_transcripts(transcript_paths[0]).items():
            if seconds >= max_seconds:
                break
            samples, sample_rate = soundfile.read(next(transcript_paths[0].parent.glob(f"{id}.*")))
            seconds += len(samples) / sample_rate
            transcript, lattice = recogniser.decode(samples)
            with open_output(output_directory / f"{id}.slf") as stream:
                stream.write(lattice)
            for name, value in zip(tables, (transcript, chapter, " ".join(words)), strict=True):
                tables[name] += f"{id} {value}\n"
    for name, lines in tables.items():
        with open_output(output_directory / name) as stream:
            stream.write(lines.encode())


def prepare_lattices(data: Path, work_directory: Path) -> None:
    """Decode each part, or extract it if `data` has `lattices-PART.tar.xz`."""
    for part, chapters in CHAPTERS.items():
        if (work_directory / part / "text").exists():
            continue
        if (archive := data / f"lattices-{part}.tar.xz").exists():
            with tarfile.open(archive) as members:
                members.extractall(work_directory, filter="data")
        else:
            decode_chapters(data, chapters.split(), work_directory / part)
