"""Writing lattices to files or directories, in any output format."""

import itertools
import logging
import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from pathlib import Path

from semlat.errors import ErrorHandler, InputError, SemlatError, raise_error
from semlat.files import STANDARD_STREAM, PathLike, open_output
from semlat.formats.formatting import FormattedLattice, Formatter
from semlat.formats.k2_files import build_fsa_entries, format_k2
from semlat.formats.names import OutputFormat
from semlat.formats.segments import Segment
from semlat.formats.subtitles import format_subtitles
from semlat.formats.symbol_tables import GrowingTable, SymbolTable, load_symbol_table
from semlat.lattice import Lattice, Result, best_path

_MAX_FILE_NAME_BYTES = 255

logger = logging.getLogger(__name__)


def write_lattices(
    lattices: Iterable[Lattice | Result],
    output: PathLike,
    format: str,
    *,
    words: PathLike | SymbolTable | None = None,
    n: int = 10,
    frame_shift: float | None = None,
    scp: PathLike | None = None,
    on_error: ErrorHandler = raise_error,
) -> int:
    """Write lattices, or their best paths, and return how many were written.

    If there is nothing to write, no file is created or changed.

    Args:
        output: A file or `-`. SLF and OpenFst get one file per utterance if it is a directory or
            has no suffix.
        format: A `--format` name.
        words: The word ids for Kaldi and k2. By default a new table is written beside `output`.
        n: The maximum length of an N-best list.
        frame_shift: Seconds per frame, for Kaldi and k2.
        scp: Where to write the index of a Kaldi archive.
        on_error: Called with the InputError of a lattice that cannot be written.

    Raises:
        SemlatError: If `output` cannot be written, or the arguments do not suit `format`.
    """
    formatter = Formatter(OutputFormat(format), load_symbol_table(words), n, frame_shift)
    entries = (entry.lattice if isinstance(entry, Result) else entry for entry in lattices)
    return write_formatted(entries, output, formatter, scp, on_error)


def write_formatted(
    lattices: Iterable[Lattice | FormattedLattice],
    output: PathLike,
    formatter: Formatter,
    scp: PathLike | None,
    on_error: ErrorHandler,
) -> int:
    """Like `write_lattices`, but also accept lattices that workers have already formatted."""
    format = formatter.format
    is_plain_file = output != STANDARD_STREAM and not os.fspath(output).endswith(".gz")
    if scp is not None and not (format.is_kaldi and is_plain_file):
        raise SemlatError("an scp file needs a Kaldi archive in a file that is not gzipped")
    if format.is_kaldi and output == STANDARD_STREAM and not formatter.is_stateless:
        raise SemlatError("Kaldi lattices hold word ids: pass --words, or -o for a new table")
    if format is OutputFormat.K2:
        return _write_k2(lattices, output, formatter, on_error)
    if format.is_subtitles:
        return _write_subtitles(lattices, output, formatter, on_error)
    entries = _format_lattices(lattices, formatter, on_error)
    if (suffix := format.utterance_file_suffix) and is_output_directory(output, format):
        return _write_directory(entries, Path(output), suffix, on_error)
    return _write_file(entries, output, formatter, scp)


def is_output_directory(output: PathLike, format: OutputFormat) -> bool:
    """Return whether `output` gets one file per utterance."""
    if output == STANDARD_STREAM or not format.utterance_file_suffix:
        return False
    if (path := Path(output)).exists():
        return path.is_dir()
    return not path.suffix or os.fspath(output).endswith(os.sep)


def _format_lattices(
    lattices: Iterable[Lattice | FormattedLattice], formatter: Formatter, on_error: ErrorHandler
) -> Iterator[FormattedLattice]:
    for entry in lattices:
        try:
            yield entry if isinstance(entry, FormattedLattice) else formatter(entry)
        except InputError as error:
            on_error(error)


def _write_file(
    entries: Iterator[FormattedLattice],
    output: PathLike,
    formatter: Formatter,
    scp: PathLike | None,
) -> int:
    first_entries = list(
        itertools.islice(entries, 2 if formatter.format is OutputFormat.OPENFST else 1)
    )
    if not first_entries:
        return 0
    count = position = 0
    with ExitStack() as stack:
        stream = stack.enter_context(open_output(output))
        index = None if scp is None else stack.enter_context(open_output(scp))
        for id, data, *_ in itertools.chain(first_entries, entries):
            key = f"{id} ".encode()
            if len(first_entries) > 1:  # several automata in one file need Kaldi's archive form
                data = b"%b\n%b\n" % (key, data)
            if index is not None:
                index.write(b"%b%b:%d\n" % (key, os.fsencode(output), position + len(key)))
            position += stream.write(data)
            count += 1
            if output == STANDARD_STREAM:  # its input may be live
                stream.flush()
        stream.flush()  # so that a full disk leaves no new index or table beside an old archive
        _write_new_table(formatter.table, output)
    return count


def _write_k2(
    lattices: Iterable[Lattice | FormattedLattice],
    output: PathLike,
    formatter: Formatter,
    on_error: ErrorHandler,
) -> int:
    """Write one FsaVec, which cannot be streamed and so is built in memory."""
    utterances = []
    table = formatter.table
    stored_frame_shift = formatter.frame_shift
    for lattice in lattices:
        assert table is not None
        assert isinstance(lattice, Lattice)
        try:
            formatter.check_lm_scores(lattice)
            utterances.append(
                (lattice.id, build_fsa_entries(lattice, table, formatter.frame_shift))
            )
        except InputError as error:
            on_error(error.add_location(lattice.file, utterance=lattice.id))
            continue
        if lattice.alignment and lattice.times is not None:  # its alignment defines the frames
            frames = lattice.alignment.length[best_path(lattice)].sum()
            stored_frame_shift = lattice.times[-1] / frames if frames else stored_frame_shift
    if utterances and table:
        with open_output(output) as stream:
            stream.write(format_k2(utterances, table, stored_frame_shift))
            stream.flush()
            _write_new_table(table, output)
    return len(utterances)


def _write_subtitles(
    lattices: Iterable[Lattice | FormattedLattice],
    output: PathLike,
    formatter: Formatter,
    on_error: ErrorHandler,
) -> int:
    """Write the cues of one recording. An utterance that overlaps another recording is an error."""
    segments: list[Segment] = []
    previous_recording = None
    end_time = 0.0
    for lattice in lattices:
        assert isinstance(lattice, Lattice)
        recording = lattice.recording or ("" if "start" in lattice.metadata else lattice.id)
        try:
            formatter.check_lm_scores(lattice)
            segment = Segment.from_result(Result.from_best_path(lattice))
            if segment.words:
                if segment.start is None or segment.end is None:
                    raise InputError("subtitles need times, which this input lacks")
                if recording != previous_recording and segment.start < end_time:
                    raise InputError("subtitles hold one recording; write a file for each")
                previous_recording, end_time = recording, segment.end
            segments.append(segment)
        except InputError as error:
            on_error(error.add_location(lattice.file, utterance=lattice.id))
    if segments:
        with open_output(output) as stream:
            pieces = format_subtitles(segments, formatter.format is OutputFormat.VTT)
            stream.writelines(piece.encode() for piece in pieces)
    return len(segments)


def _write_new_table(table: SymbolTable | None, output: PathLike) -> None:
    if isinstance(table, GrowingTable) and output != STANDARD_STREAM:
        path = f"{output}.words.txt"
        with open_output(path) as stream:
            table.write(stream)
        logger.info("the word ids are in %s", path)


def _write_directory(
    entries: Iterable[FormattedLattice], output_directory: Path, suffix: str, on_error: ErrorHandler
) -> int:
    written_names: set[str] = set()
    for id, data, _, file, _ in entries:
        name = id + suffix
        if name in written_names:
            cause = "an earlier utterance has the same id, so this one would overwrite it"
        elif Path(name).name != name or "\0" in name or len(name.encode()) > _MAX_FILE_NAME_BYTES:
            cause = "this id cannot be a file's name; write to one file instead"
        else:
            with open_output(output_directory / name) as stream:
                stream.write(data)
            written_names.add(name)
            continue
        on_error(InputError(cause).add_location(file, utterance=id))
    return len(written_names)
