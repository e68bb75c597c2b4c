"""A simulation's output directory: lattices, `text`, `phonemes` and `utt2doc`."""

import json
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from semlat.errors import InputError, SemlatError, check_version
from semlat.files import open_output, open_text, read_all, track_inputs
from semlat.formats.json_text import parse_json
from semlat.formats.names import OutputFormat
from semlat.formats.reading import list_lattice_files
from semlat.simulation.simulator import Utterance

MANIFEST = "simulation.json"
FORMAT_VERSION = 1

_TABLES = ("text", "phonemes", "utt2doc")
_TRANSCRIPT_FILES = {"text": "hyp.txt", "ctm": "hyp.ctm", "jsonl": "hyp.json"}
"""These names are not mistaken for lattices when the directory is read."""
_SINGLE_FILE_NAMES = _TRANSCRIPT_FILES | {
    "nbest": "nbest.jsonl",
    "k2": "lat.pt",
    "kaldi": "lat.ark",
}
_FORMATS_WITH_WORD_IDS = ("k2", "kaldi")


class SimulationDirectory:
    """An output directory in which only the files of a previous simulation may be replaced."""

    def __init__(self, path: Path, format: OutputFormat | None) -> None:
        """With no `format`, there are no lattices."""
        if format:
            format.check_lattice_format()
            if format.is_subtitles:
                raise SemlatError(f"{format} is for one recording, and a simulation has several")
        self._suffix = format.utterance_file_suffix if format else None
        if path.exists() and not path.is_dir():
            raise SemlatError(f"{path} is a file; a simulation needs a directory")
        self.path = path
        self._family = format.value.partition("-")[0] if format else ""
        self.previous_files = self._read_previous_files()
        lattices = {Path(file) for file in list_lattice_files(path)} if format else set()
        existing_files = lattices | {
            path / name for name in self._list_file_names([]) if (path / name).exists()
        }
        if foreign_files := sorted(existing_files - self.previous_files):
            raise SemlatError(
                f"{foreign_files[0]} is not from an earlier simulation; use another directory"
            )

    @property
    def lattice_path(self) -> Path:
        """The path for `write_lattices`, and later for `rescore`."""
        return self.path / _SINGLE_FILE_NAMES.get(self._family, "")

    def write_tables(
        self, utterances: Sequence[Utterance], document: str, settings: object
    ) -> None:
        """Delete the previous simulation, and write the manifest and the tables.

        The manifest also lists the lattice files, so that those of an interrupted run are
        replaceable.
        """
        for file in self.previous_files:
            file.unlink(missing_ok=True)
        files = self._list_file_names(utterances)
        manifest = {"version": FORMAT_VERSION, "settings": settings, "files": files}
        with open_output(self.path / MANIFEST) as stream:
            stream.write(f"{json.dumps(manifest, indent=1, default=str)}\n".encode())
        rows = [(utterance.words, utterance.heard, [document]) for utterance in utterances]
        for name, column in zip(_TABLES, zip(*rows, strict=True), strict=True):
            write_table(
                self.path / name,
                dict(zip((utterance.id for utterance in utterances), column, strict=True)),
            )

    def _list_file_names(self, utterances: Iterable[Utterance]) -> list[str]:
        if file := _SINGLE_FILE_NAMES.get(self._family):
            return [
                *_TABLES,
                file,
                *[f"{file}.words.txt"] * (self._family in _FORMATS_WITH_WORD_IDS),
            ]
        return [
            *_TABLES,
            *(utterance.id + self._suffix for utterance in utterances if self._suffix),
        ]

    def _read_previous_files(self) -> set[Path]:
        if not (manifest := self.path / MANIFEST).exists():
            return set()
        with track_inputs(), open_text(manifest) as stream:  # not an input of the run
            try:
                stored = parse_json(read_all(stream))
                check_version(stored["version"], FORMAT_VERSION, "this simulation")
                return {self.path / Path(name).name for name in stored["files"]}
            except (LookupError, TypeError):
                raise InputError("this is not from `semlat simulate`") from None


def write_table(path: Path, rows: Mapping[str, Sequence[str]]) -> None:
    with open_output(path) as stream:
        stream.writelines(f"{' '.join([id, *row])}\n".encode() for id, row in rows.items())
