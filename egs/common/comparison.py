"""Tuning several systems on one set, and comparing them on another."""

import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from semlat.defaults import DEFAULT_THRESHOLD
from semlat.evaluation.markdown import format_markdown_table
from semlat.evaluation.normalisation import Spelling
from semlat.evaluation.tuning import tune
from semlat.evaluation.wer import ErrorCounts, Transcripts, count_errors, paired_gain
from semlat.formats.reading import read_lattices
from semlat.formats.tables import read_documents, read_transcripts
from semlat.formats.writing import write_lattices
from semlat.lattice import Lattice, oracle_path
from semlat.pipeline import Rescorer

TRANSCRIPTION_THRESHOLDS = (0.0, DEFAULT_THRESHOLD)
"""Candidates for `threshold` where a grammar serves to lower WER. 0 forces its best sentence."""


@dataclass(frozen=True)
class Dataset:
    lattices: list[Lattice]
    references: Transcripts
    documents: Mapping[str, str] | None
    spelling: Spelling

    @classmethod
    def read(cls, directory: Path, spelling: Spelling) -> "Dataset":
        """Read a directory of lattices that also has `text` and `utt2doc`."""
        references = read_transcripts(directory / "text")
        documents = read_documents(directory / "utt2doc")
        return cls(list(read_lattices(directory)), references, documents, spelling)

    def evaluate(self, rescorer: Rescorer) -> ErrorCounts:
        results = rescorer.rescore(self.lattices, self.documents)
        return self.score_hypotheses({result.id: result.text.split() for result in results})

    def score_hypotheses(self, hypotheses: Transcripts) -> ErrorCounts:
        return count_errors(self.references, hypotheses, self.spelling)

    def count_oracle_errors(self) -> ErrorCounts:
        oracle_words = {
            lattice.id: lattice.words(
                oracle_path(lattice, self.references[lattice.id], self.spelling)[0]
            )
            for lattice in self.lattices
        }
        return self.score_hypotheses(oracle_words)


def tune_and_test(
    name: str,
    build: Callable[[], Rescorer],
    development: Dataset,
    test: Dataset,
    work_directory: Path,
) -> ErrorCounts:
    """Tune on `development` and score `test`, with both results cached in `work_directory`."""
    stem = re.sub(r"\W+", "-", name.lower()).strip("-")
    if not (transcripts := work_directory / f"{stem}.txt").exists():
        rescorer = build()
        data = (development.lattices, development.references, development.documents)
        rescorer.weights = tune(rescorer, *data, spelling=development.spelling).weights
        rescorer.weights.save(work_directory / f"{stem}.json")
        write_lattices(rescorer.score(test.lattices, test.documents), transcripts, "text")
    return test.score_hypotheses(read_transcripts(transcripts))


def format_gain_table(systems: Mapping[str, ErrorCounts], pairs: Iterable[tuple[str, str]]) -> str:
    """Format the relative error reduction of each (system, baseline) pair."""
    rows = (
        (name, f"{systems[name].wer:.2f}", baseline, paired_gain(systems[baseline], systems[name]))
        for name, baseline in pairs
    )
    return format_markdown_table(
        ("System", "WER %", "Against", "Errors avoided [95% interval]"), rows
    )
