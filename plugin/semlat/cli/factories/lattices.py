"""Building lattice readers and formatters from options."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from semlat.cli.options import InputOptions, OutputOptions, SourceOptions
from semlat.errors import ErrorHandler
from semlat.formats.formatting import Formatter
from semlat.formats.kaldi_data import find_frame_shift
from semlat.formats.lazy_lattice import LatticeEntry
from semlat.formats.names import OutputFormat
from semlat.formats.reading import find_lattices, read_lattices
from semlat.formats.symbol_tables import SymbolTable, load_symbol_table
from semlat.formats.tables import read_documents
from semlat.lattice import Lattice


def load_input_table(inputs: InputOptions) -> SymbolTable | None:
    return load_symbol_table(inputs.words, inputs.encoding)


def build_lattice_finder(inputs: InputOptions) -> Callable[[], Iterator[LatticeEntry]]:
    settings = (load_input_table(inputs), inputs.input_format, inputs.encoding, inputs.frame_shift)
    return partial(find_lattices, inputs.inputs, *settings)


def read_input_lattices(inputs: InputOptions, on_error: ErrorHandler) -> Iterator[Lattice]:
    return read_lattices(
        inputs.inputs,
        words=inputs.words,
        format=inputs.input_format,
        encoding=inputs.encoding,
        frame_shift=inputs.frame_shift,
        on_error=on_error,
    )


def load_documents(sources: SourceOptions, encoding: str) -> Mapping[str, str] | None:
    return read_documents(sources.documents, encoding) if sources.documents else None


def build_formatter(
    output: OutputOptions, nbest_size: int, inputs: InputOptions | None = None
) -> Formatter:
    format = output.worker_options.format or OutputFormat.TEXT
    if inputs is None:
        return Formatter(format, None, nbest_size, None)
    frame_shift = inputs.frame_shift
    if frame_shift is None and format is OutputFormat.K2 and inputs.inputs:
        frame_shift = find_frame_shift(inputs.inputs[0])  # a k2 file stores its frame shift
    return Formatter(format, load_input_table(inputs), nbest_size, frame_shift)
