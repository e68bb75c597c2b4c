"""Reading lattices: listing input files, detecting their formats, and resolving scp entries."""

import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import IO, cast

from semlat.defaults import DEFAULT_ENCODING, DEFAULT_FRAME_SHIFT
from semlat.errors import ErrorHandler, InputError, filter_errors, raise_error
from semlat.files import (
    STANDARD_STREAM,
    ZIP_MAGIC,
    PathLike,
    get_display_name,
    iterate_paths,
    make_natural_sort_key,
    open_input,
    register_input,
    select_encoding,
    walk_files,
    wrap_text_stream,
)
from semlat.formats.byte_streams import PrefixedStream
from semlat.formats.column_parser import split_records
from semlat.formats.finished_transcripts import detect_transcript_format
from semlat.formats.fst import MissingTableError
from semlat.formats.k2_files import read_k2
from semlat.formats.kaldi_binary import FST_MAGIC, read_binary_archive
from semlat.formats.kaldi_data import find_frame_shift
from semlat.formats.kaldi_text import read_text_archive
from semlat.formats.lazy_lattice import LatticeEntry, LazyLattice, parse_entry
from semlat.formats.names import InputFormat
from semlat.formats.nbest import read_nbest
from semlat.formats.openfst import parse_openfst
from semlat.formats.slf import read_slf
from semlat.formats.symbol_tables import SymbolTable, load_symbol_table
from semlat.lattice import Lattice
from semlat.lattice.symbols import normalize_id

Entries = Iterator[LatticeEntry]

_SUFFIX = re.compile(r"(\.(slf|lat|htk|ark|jsonl|pt|fst\.txt))(\.gz)?$", re.IGNORECASE)
_KALDI_JOB = re.compile(r"[/\\]lat\.\d+(\.gz)?$")
_HEAD_BYTES = 8192
_BINARY_KEY = re.compile(rb"\s*\S+ " + re.escape(FST_MAGIC))
_COMMENTS = re.compile(r"(?:\s|#.*)*")
_SIGNATURES = {
    InputFormat.NBEST: re.compile(r"\{"),
    InputFormat.SLF: re.compile(r"[A-Za-z]+[=~]"),
    InputFormat.OPENFST: re.compile(r"\d+[ \t]+\d+[ \t]+\S|\d+([ \t]+\S+)?\s*\Z"),
    InputFormat.SCP: re.compile(r"\S+[ \t].*(:\d+|\||\.(slf|lat|htk|gz))[ \t]*(\n|\Z)"),
    InputFormat.KALDI_TEXT: re.compile(r".*\n([ \t]*\n|[ \t]*\d+(\s+[-\d]|[ \t]*\n))"),
}
_PARAGRAPH = re.compile(rb"\s*\S+[ \t]+\S.*\n\s*\n")
"""Several words and a blank line. In a Kaldi archive, the first line is only an id."""
_SCP_LINE = re.compile(r"(\S+)\s+(\S.*?)(?::(\d{1,18}))?")


Lattices = PathLike | Lattice | Iterable[PathLike | Lattice]


def resolve_lattices(lattices: Lattices, on_error: ErrorHandler = raise_error) -> Iterator[Lattice]:
    """Yield each lattice, and those of each path. Raises a TypeError for anything else."""
    is_single = isinstance(lattices, str) or not isinstance(lattices, Iterable)
    for item in [lattices] if is_single else cast(Iterable[object], lattices):
        if isinstance(item, Lattice):
            yield item
        elif isinstance(item, str | os.PathLike):
            yield from read_lattices(item, on_error=on_error)
        else:
            raise TypeError(f"lattices must be lattices or paths, got {type(item).__name__}")


def read_lattices(
    inputs: PathLike | Iterable[PathLike],
    *,
    words: PathLike | SymbolTable | None = None,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    frame_shift: float | None = None,
    on_error: ErrorHandler = raise_error,
) -> Iterator[Lattice]:
    """Yield the lattices of files, directories or `-`, in any format that semlat reads.

    Args:
        inputs: One path or several. Files may be gzipped.
        words: The `words.txt` for lattices with word ids, or the tokens for k2 lattices of tokens.
        format: An `--input-format` name. By default each file's format is detected.
        encoding: Of text files other than JSON.
        frame_shift: Seconds per frame. By default the value stored in a k2 file, or in the Kaldi
            model directory above the file, or else the default of Kaldi or icefall.
        on_error: Called with each InputError. If it returns, reading continues with the next
            utterance, or with the next file if the next utterance cannot be located.

    Raises:
        InputError: By default, during iteration, for a missing, empty or malformed input.
    """
    table = load_symbol_table(words, encoding)
    entries = find_lattices(inputs, table, format, encoding, frame_shift)
    return filter_errors((parse_entry(entry, table) for entry in entries), on_error)


def find_lattices(
    inputs: PathLike | Iterable[PathLike],
    table: SymbolTable | None = None,
    format: str | None = None,
    encoding: str = DEFAULT_ENCODING,
    frame_shift: float | None = None,
) -> Entries:
    """Like `read_lattices`, but yield errors too, and leave parsing to `parse_entry`."""
    reader = _Reader(table, InputFormat(format) if format else None, encoding, frame_shift)
    files_by_input = [(path, _list_input_files(path)) for path in iterate_paths(inputs)]
    for _, files in files_by_input:  # before any output, which could overwrite a later input
        for file in files:
            register_input(file)
    for path, files in files_by_input:
        if not files:
            names = "*.slf, *.lat, *.htk, *.ark, *.jsonl, *.pt, *.fst.txt or lat.N, gzipped or not"
            yield InputError(f"the directory has no lattice files ({names})").add_location(path)
        for file in files:
            yield from reader.read_file(file)


def is_transcript_file(path: PathLike, encoding: str = DEFAULT_ENCODING) -> bool:
    """Whether `path` is a regular file whose name and content imply a finished transcript.

    Lattices and N-best lists may be named `.json` or `.txt` too, and take precedence.
    """
    format = detect_transcript_format(path)
    if format is None or not os.path.isfile(path):  # noqa: PTH113
        return False
    if format not in ("whisper", "plain", "kaldi"):
        return True
    try:
        with open_input(path) as stream:
            head = stream.read(_HEAD_BYTES)
        lattice_format = _Reader(None, None, encoding, None).detect_format(head)
    except InputError as error:
        return isinstance(error, _UnknownFormatError) and format != "whisper"
    if format == "whisper":
        return lattice_format is InputFormat.NBEST and b'"hypotheses"' not in head
    return lattice_format is InputFormat.KALDI_TEXT and bool(_PARAGRAPH.match(head))


class _UnknownFormatError(InputError):
    """The input is text that matches the signature of no lattice format."""


def _list_input_files(path: PathLike) -> Sequence[PathLike]:
    is_directory = path != STANDARD_STREAM and os.path.isdir(path)  # noqa: PTH112
    return list_lattice_files(Path(path)) if is_directory else [path]


@dataclass(frozen=True)
class _Reader:
    table: SymbolTable | None
    format: InputFormat | None
    encoding: str
    frame_shift: float | None

    def _get_kaldi_frame_shift(self, path: PathLike) -> float:
        return self.frame_shift or find_frame_shift(path) or DEFAULT_FRAME_SHIFT

    def read_file(self, path: PathLike) -> Entries:
        name = get_display_name(path)
        try:
            with open_input(path) as stream:
                head = stream.read(_HEAD_BYTES)
                full_stream = io.BufferedReader(PrefixedStream(head, stream))
                has_entries = False
                for entry in self._read_stream(head, full_stream, path):
                    has_entries = True
                    if isinstance(entry, InputError):
                        yield entry.add_location(name)
                    else:
                        yield replace(entry, id=normalize_id(entry.id), file=entry.file or name)
                if not has_entries:
                    raise InputError("the file is empty")
        except InputError as error:
            yield error

    def _read_stream(self, head: bytes, stream: IO[bytes], path: PathLike) -> Entries:
        format = self.format or self.detect_format(head)
        if format is InputFormat.KALDI and _BINARY_KEY.match(head):
            frame_shift = self._get_kaldi_frame_shift(path)
            yield from self._check_has_table(read_binary_archive(stream, frame_shift))
            return
        if format is InputFormat.K2:
            yield from read_k2(stream, _get_stem(path), self.table, self.frame_shift)
            return
        text = wrap_text_stream(stream, self.encoding)
        stem = _get_stem(path)
        if format in (InputFormat.KALDI, InputFormat.KALDI_TEXT):
            yield from self._check_has_table(
                read_text_archive(text, self._get_kaldi_frame_shift(path))
            )
        elif format in (InputFormat.SLF, InputFormat.POCKETSPHINX):
            yield from read_slf(text, stem, format is InputFormat.POCKETSPHINX)
        elif format is InputFormat.NBEST:
            yield from read_nbest(text, stem)
        elif format is InputFormat.SCP:
            yield from self._check_has_table(self._read_scp(text))
        else:
            is_acceptor = (
                None if format is InputFormat.OPENFST else format is InputFormat.OPENFST_ACCEPTOR
            )
            for record in split_records(text, lambda data, begin: -1):
                yield LazyLattice(
                    stem, partial(parse_openfst, record, stem, is_acceptor=is_acceptor)
                )

    def _check_has_table(self, entries: Entries) -> Entries:
        """Yield `entries`, but raise once for the whole file if they need a missing table."""
        if self.table is None and (first := next(entries, None)):
            if isinstance(outcome := parse_entry(first), MissingTableError):
                raise outcome
            yield first
        yield from entries

    def detect_format(self, head: bytes) -> InputFormat:
        if _BINARY_KEY.match(head):
            return InputFormat.KALDI
        if head.startswith(ZIP_MAGIC):
            return InputFormat.K2
        if head.startswith((b"RIFF", b"fLaC", b"OggS", b"ID3")):
            raise InputError("this is audio, which `semlat decode` takes")
        if head.startswith(FST_MAGIC):
            raise InputError("this is a binary OpenFst file; turn it into text with fstprint")
        encoding = select_encoding(head, self.encoding)
        text = io.TextIOWrapper(io.BytesIO(head), encoding, errors="ignore").read()
        text = text.removeprefix("\ufeff")
        if "\0" in text:
            raise InputError("not a lattice; if it is UTF-16 text, pass --encoding")
        if not (text := _COMMENTS.sub("", text, count=1)):
            raise InputError("the file is empty, or has only comments")
        if "\\data\\" in text:
            raise InputError("this is a language model; pass it as --lm")
        for format, signature in _SIGNATURES.items():
            if signature.match(text):
                return format
        raise _UnknownFormatError(
            "truncated, or not SLF, Kaldi, k2, OpenFst text or N-best JSON Lines"
        )

    def _read_scp(self, stream: IO[str]) -> Entries:
        for line_number, line in enumerate(stream, 1):
            if not line.strip():
                continue
            if not (fields := _SCP_LINE.fullmatch(line.strip())):
                yield InputError("expected `utterance file:offset`", line=line_number)
            elif fields[2].endswith("|") or fields[2] == STANDARD_STREAM:
                cause = "this is a command, and semlat runs none; pipe its output to `-` instead"
                yield InputError(cause, line=line_number, utterance=fields[1])
            else:
                try:
                    yield self._read_scp_entry(fields[1], fields[2], fields[3])
                except InputError as error:
                    yield error.add_location(utterance=fields[1])

    def _read_scp_entry(self, key: str, file: str, offset: str | None) -> LazyLattice | Lattice:
        with open_input(file) as stream:
            stream.seek(int(offset or 0))
            head = stream.read(_HEAD_BYTES)
            full_stream = io.BufferedReader(PrefixedStream(head, stream))
            entries: Entries
            if head.startswith(FST_MAGIC):
                entries = read_binary_archive(full_stream, self._get_kaldi_frame_shift(file), key)
            elif offset or head.startswith(b"\n"):
                text = wrap_text_stream(full_stream, self.encoding)
                entries = read_text_archive(text, self._get_kaldi_frame_shift(file), key)
            elif (format := self.detect_format(head)) is InputFormat.SCP:
                raise InputError("an scp file cannot name another")
            else:
                entries = replace(self, format=format)._read_stream(head, full_stream, file)
            entry = next(entries, InputError(f"there is no lattice at offset {offset or 0}"))
            if isinstance(entry, InputError):
                raise entry
        if offset and isinstance(entry, LazyLattice):
            entry = replace(entry, parse=partial(_parse_without_line_numbers, entry.parse))
        return replace(entry, id=key, file=file)


def _parse_without_line_numbers(
    parse: Callable[[SymbolTable | None], Lattice], table: SymbolTable | None
) -> Lattice:
    """Parse, and omit from errors the line number, which would count from an scp offset."""
    try:
        return parse(table)
    except InputError as error:
        error.line = None
        raise


def list_lattice_files(directory: Path) -> list[str]:
    """Return the lattice files under `directory`, recursively, in natural order."""
    files = [
        file for file in walk_files(directory) if _SUFFIX.search(file) or _KALDI_JOB.search(file)
    ]
    return sorted(files, key=make_natural_sort_key)


def _get_stem(path: PathLike) -> str:
    if path == STANDARD_STREAM:
        return "stdin"
    name = Path(path).name
    return _SUFFIX.sub("", name) if _SUFFIX.search(name) else Path(name.removesuffix(".gz")).stem
