"""The names and suffixes of formats. Imports little, since `--help` loads it."""

import re
from collections.abc import Collection
from enum import StrEnum
from pathlib import PurePath

from semlat.errors import SemlatError


class InputFormat(StrEnum):
    SLF = "slf"
    POCKETSPHINX = "pocketsphinx"
    KALDI = "kaldi"
    KALDI_TEXT = "kaldi-text"
    SCP = "scp"
    OPENFST = "openfst"
    OPENFST_ACCEPTOR = "openfst-acceptor"
    OPENFST_TRANSDUCER = "openfst-transducer"
    NBEST = "nbest"
    K2 = "k2"


class OutputFormat(StrEnum):
    TEXT = "text"
    JSONL = "jsonl"
    CTM = "ctm"
    SRT = "srt"
    VTT = "vtt"
    NBEST = "nbest"
    SLF = "slf"
    SLF_NODES = "slf-nodes"
    POCKETSPHINX = "pocketsphinx"
    KALDI = "kaldi"
    KALDI_TEXT = "kaldi-text"
    KALDI_LATTICE = "kaldi-lattice"
    KALDI_LATTICE_TEXT = "kaldi-lattice-text"
    OPENFST = "openfst"
    K2 = "k2"
    ARPA = "arpa"

    @property
    def is_kaldi(self) -> bool:
        return self.value.startswith("kaldi")

    @property
    def is_subtitles(self) -> bool:
        return self in (OutputFormat.SRT, OutputFormat.VTT)

    @property
    def is_slf(self) -> bool:
        return self in (OutputFormat.SLF, OutputFormat.SLF_NODES, OutputFormat.POCKETSPHINX)

    @property
    def utterance_file_suffix(self) -> str | None:
        """The suffix of per-utterance files, or None if the format has no directory output."""
        return ".slf" if self.is_slf else ".fst.txt" if self is OutputFormat.OPENFST else None

    def check_lattice_format(self) -> None:
        if self is OutputFormat.ARPA:
            raise SemlatError("arpa is a format for language models, not lattices")

    @property
    def has_separate_scores(self) -> bool:
        """Whether acoustic and LM scores are stored separately, so that an LM can be replaced."""
        return self.is_kaldi or self.is_slf


HMM_SUFFIX = ".npz"
_FORMAT_BY_SUFFIX = {
    ".slf": OutputFormat.SLF,
    ".ark": OutputFormat.KALDI,
    ".fst.txt": OutputFormat.OPENFST,
    ".pt": OutputFormat.K2,
    ".jsonl": OutputFormat.JSONL,
    ".json": OutputFormat.JSONL,
    ".ctm": OutputFormat.CTM,
    ".srt": OutputFormat.SRT,
    ".vtt": OutputFormat.VTT,
    ".arpa": OutputFormat.ARPA,
}
_UNSUPPORTED_SUFFIXES = {
    "subtitles": (".srt", ".vtt", ".ass", ".ssa", ".sbv", ".ttml", ".lrc"),
    "a table": (".csv", ".tsv", ".xlsx", ".xls", ".ods", ".parquet"),
    "a document": (".doc", ".docx", ".odt", ".rtf", ".pdf", ".html", ".htm"),
    "annotations": (".textgrid", ".eaf", ".stm", ".trn", ".rttm", ".mlf", ".nlp"),
    "structured data": (".xml", ".yaml", ".yml", ".npy", ".npz", ".pkl"),
    "a binary automaton": (".fst", ".far"),
    "a drawing": (".dot", ".svg", ".png"),
    "audio": (".wav", ".flac", ".mp3"),
    "an archive": (".zip", ".tar", ".tgz", ".xz", ".bz2", ".zst"),
}
"""Suffixes that are refused unless they are in `_FORMAT_BY_SUFFIX`."""


def check_output_suffix(name: str, allowed: Collection[str], advice: str) -> None:
    """Raise SemlatError if `name` has the suffix of a known format that is not in `allowed`."""
    suffix = PurePath(name.lower().removesuffix(".gz")).suffix
    for description, suffixes in _UNSUPPORTED_SUFFIXES.items():
        if suffix in suffixes and suffix not in allowed:
            cause = f"{suffix} implies {description}, which this command does not write"
            raise SemlatError(f"{name}: {cause}; {advice}")


def infer_output_format(name: str) -> OutputFormat | None:
    """Return the format that the file name implies, or None.

    Raises:
        SemlatError: If the suffix is ambiguous, or names a format that semlat does not write.
    """
    advice = f"use .txt, {', '.join(_FORMAT_BY_SUFFIX)}, or name the --format"
    check_output_suffix(name, _FORMAT_BY_SUFFIX, advice)
    name = name.lower().removesuffix(".gz")
    if re.search(r"(^|/)lat\.\d+$", name):
        return OutputFormat.KALDI
    if name.endswith(".lat"):
        raise SemlatError("a .lat file may be SLF or Kaldi; name the --format")
    return next(
        (format for suffix, format in _FORMAT_BY_SUFFIX.items() if name.endswith(suffix)), None
    )
