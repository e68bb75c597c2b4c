from functools import partial
from typing import TYPE_CHECKING, Any

from semlat.cli.options import InputOptions, OutputOptions, ParallelOptions, ScaleOptions
from semlat.defaults import TOTALS_BEAM
from semlat.errors import SemlatError
from semlat.formats.names import OutputFormat, infer_output_format

if TYPE_CHECKING:
    from semlat.parallel.processor import DocumentProcessor


def convert_format(
    inputs: InputOptions, output: OutputOptions, scales: ScaleOptions, parallel: ParallelOptions
) -> None:
    """Write lattices in another format, or a language model as ARPA.

    A lattice with no LM scores gets the bundled trigram's if the new format holds only totals,
    and is then pruned to a beam of 12.

    \b
    semlat convert lattices/ -o lat.ark --scp lat.scp
    semlat convert lat.1.gz --words words.txt --format slf -o lattices/
    semlat convert pocketsphinx -o en-us.arpa.gz
    """
    format = output.format or infer_output_format(output.output)
    if format is None:
        raise SemlatError(f"name a --format: {', '.join(choice.value for choice in OutputFormat)}")
    if format is OutputFormat.ARPA:
        _convert_lm(inputs, output)
        return

    from semlat.cli.factories.lattices import build_formatter, build_lattice_finder
    from semlat.cli.job import Job

    with Job(parallel, output.output) as job:
        create_processor = partial(
            _create_processor, inputs.worker_options, output.worker_options, scales
        )
        outcomes = job.map_utterances(create_processor, inputs.inputs, build_lattice_finder(inputs))
        job.write_outcomes(outcomes, output, build_formatter(output, scales.nbest, inputs))


def _create_processor(
    inputs: InputOptions, output: OutputOptions, scales: ScaleOptions
) -> "DocumentProcessor[Any, Any]":
    from semlat.cli.factories.lattices import build_formatter, load_input_table
    from semlat.cli.factories.sources import parse_weights
    from semlat.formats.lazy_lattice import parse_entry
    from semlat.lattice import Lattice
    from semlat.parallel.processor import DocumentProcessor
    from semlat.pipeline import Rescorer

    formatter = build_formatter(output, scales.nbest, inputs)
    table = load_input_table(inputs)
    weights = parse_weights(scales)
    if formatter.format.has_separate_scores:
        reader: DocumentProcessor[Any, Lattice] = DocumentProcessor(
            lambda document: (parse_entry(item, table) for item in document)
        )
        processor = reader.with_step(lambda lattice: lattice.with_weights(weights.lattice))
    else:
        processor = Rescorer(semantic=False, weights=weights, beam=TOTALS_BEAM).build_processor(
            table
        )
    return processor.with_step(formatter.format_if_stateless)


def _convert_lm(inputs: InputOptions, output: OutputOptions) -> None:
    from semlat.files import open_output
    from semlat.formats.arpa import write_arpa
    from semlat.lm.ngram import read_ngrams

    if len(inputs.inputs) != 1:
        raise SemlatError("an ARPA file holds one model, so give one input")
    ngrams = read_ngrams(inputs.inputs[0], inputs.encoding)
    with open_output(output.output) as stream:
        write_arpa(ngrams, stream)
