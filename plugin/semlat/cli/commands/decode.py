import json
import sys
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from semlat.cli.options import (
    AcousticOptions,
    Encoding,
    GrammarFileOptions,
    GrammarSearchOptions,
    OutputOptions,
    ParallelOptions,
    ScaleOptions,
    SourceOptions,
    TargetsFile,
)
from semlat.defaults import DEFAULT_CTC_FRAME_SHIFT, DEFAULT_SAMPLE_RATE
from semlat.errors import SemlatError
from semlat.formats.names import OutputFormat

if TYPE_CHECKING:
    from semlat.parallel.processor import DocumentProcessor


def decode_recordings(
    inputs: Annotated[
        list[str],
        Argument(
            metavar="INPUT...",
            help="Audio, directories, wav.scp, lhotse manifests, .npy scores, or -.",
        ),
    ],
    output: OutputOptions,
    grammar_file: GrammarFileOptions,
    grammar_search: GrammarSearchOptions,
    scales: ScaleOptions,
    sources: SourceOptions,
    acoustics: AcousticOptions,
    parallel: ParallelOptions,
    targets: TargetsFile = None,
    frame_shift: Annotated[
        float, Option(min=1e-4, max=10, help="Seconds per frame of .npy scores.")
    ] = DEFAULT_CTC_FRAME_SHIFT,
    always: Annotated[
        str | None,
        Option(metavar="TARGET", help="In a pipe, commands to report as soon as they are said."),
    ] = None,
    partials: Annotated[
        bool,
        Option(
            "--partials",
            help='In a pipe, also write each turn so far, as {"partial": ...} among JSON Lines '
            "on standard output, or else on standard error.",
        ),
    ] = False,
    encoding: Encoding = "utf-8",
) -> None:
    """Decode audio or a CTC model's scores, to transcripts or to a grammar's meanings.

    `--lm none` leaves a CTC model without a language model.

    \b
    semlat decode talk.mp3 --hotwords names.txt -o talk.srt
    semlat decode call.wav --model openai/whisper-base --language en --hotwords names.txt
    semlat decode orders/ --model nvidia/parakeet-ctc-0.6b --grammar coffee.fcfg --format jsonl
    semlat decode scores/ --tokens tokens.txt --lm 3gram.arpa
    arecord -f S16_LE -r 16000 | semlat decode - --grammar commands.gram --format jsonl
    """
    from semlat.cli.factories.lattices import build_formatter, load_documents
    from semlat.cli.factories.recordings import find_input_recordings
    from semlat.cli.job import Job

    if "-" in inputs and parallel != ParallelOptions():
        raise SemlatError("a pipe is decoded as it arrives, by one process and only once")
    if "-" not in inputs and acoustics.sample_rate != DEFAULT_SAMPLE_RATE:
        raise SemlatError("--sample-rate is for a pipe")
    if "-" not in inputs and (always or partials):
        raise SemlatError("--always and --partials are for a pipe")
    options = (sources, grammar_file, grammar_search, targets, frame_shift, encoding)
    with Job(parallel, output.output) as job:
        documents = find_input_recordings(
            inputs, acoustics, load_documents(sources, encoding), targets, encoding
        )
        outcomes = job.map_documents(
            partial(
                _create_processor,
                output.worker_options,
                acoustics,
                scales,
                *options,
                always=always,
                on_partial=partial(_write_partial, output) if partials else None,
            ),
            documents,
        )
        job.write_outcomes(outcomes, output, build_formatter(output, scales.nbest))


def _write_partial(output: OutputOptions, text: str, seconds: float) -> None:
    """The line has none of a final result's fields, and never goes into another format."""
    is_inline = output.output == "-" and output.worker_options.format is OutputFormat.JSONL
    line = json.dumps({"partial": text, "seconds": round(seconds, 2)})
    print(line, file=sys.stdout if is_inline else sys.stderr, flush=True)


def _create_processor(
    output: OutputOptions,
    acoustics: AcousticOptions,
    scales: ScaleOptions,
    *options: Any,
    **pipe_options: Any,
) -> "DocumentProcessor[Any, Any]":
    from semlat.cli.factories.lattices import build_formatter
    from semlat.cli.factories.recordings import build_decoder

    decoder = build_decoder(acoustics, scales, *options)
    processor = decoder.build_processor(acoustics.sample_rate, **pipe_options)
    return processor.with_step(build_formatter(output, scales.nbest).format_if_stateless)
