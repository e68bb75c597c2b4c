import json
import logging
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from semlat.cli.factories.normalisers import ComparisonOptions
from semlat.cli.options import (
    AcousticOptions,
    GrammarFileOptions,
    GrammarSearchOptions,
    InputOptions,
    ParallelOptions,
    ScaleOptions,
    SourceOptions,
    TargetsFile,
    Tolerance,
    create_file_option,
)
from semlat.defaults import DEFAULT_CTC_FRAME_SHIFT, DEFAULT_MODEL, DEFAULT_SAMPLE_RATE
from semlat.errors import SemlatError
from semlat.formats.names import check_output_suffix

if TYPE_CHECKING:
    from semlat.formats.formatting import FormattedLattice
    from semlat.parallel.processor import DocumentProcessor
    from semlat.report.account import Account

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class ReportAcousticOptions(AcousticOptions):
    """`model` is empty by default, because naming one declares that the inputs are recordings."""

    model: Annotated[
        str, Option(metavar="NAME", help="For audio: `pocketsphinx`, or any model of `decode`.")
    ] = ""
    sample_rate: Annotated[int, Option(hidden=True)] = DEFAULT_SAMPLE_RATE


def generate_report(
    inputs: InputOptions,
    scales: ScaleOptions,
    sources: SourceOptions,
    grammar_file: GrammarFileOptions,
    grammar_search: GrammarSearchOptions,
    acoustics: ReportAcousticOptions,
    parallel: ParallelOptions,
    comparison: ComparisonOptions,
    output: Annotated[str, Option("-o", "--output", metavar="FILE", help="The page to write.")],
    ref: Annotated[Path | None, create_file_option("Lines of `utterance word word ...`.")] = None,
    present: Annotated[
        bool, Option("--present", help="Skip references with no result. They count as deleted.")
    ] = False,
    targets: TargetsFile = None,
    tolerance: Tolerance = None,
) -> None:
    """Write a page that shows what a run changed, and why.

    It takes the inputs of `rescore`, or with --model or --tokens those of `decode`.

    \b
    semlat report lattices/ --documents utt2doc --ref text -o report.html
    semlat report orders/ --model pocketsphinx --grammar commands.gram -o report.html
    """
    from semlat.cli.factories.grammars import warn_unused_targets
    from semlat.cli.factories.lattices import build_lattice_finder, load_documents
    from semlat.cli.factories.recordings import find_input_recordings
    from semlat.cli.job import Job
    from semlat.formats.tables import read_transcripts
    from semlat.report.page import write_report

    check_output_suffix(output, (".html", ".htm"), "a report is HTML")
    is_audio = bool(acoustics.model or acoustics.tokens)
    encoding = inputs.encoding
    conflicts = {
        "--present and --spellings need --ref": (present or comparison.spellings) and not ref,
        "options that compare transcripts need --ref": comparison != ComparisonOptions()
        and not ref,
        "--lexicon and --blank-id need --model or --tokens": not is_audio
        and acoustics != ReportAcousticOptions(),
        "--words, --input-format and --tolerance are for lattices": is_audio
        and (inputs.words or inputs.input_format or tolerance is not None),
        "a report needs recordings in files, and not a pipe": is_audio and "-" in inputs.inputs,
    }
    if messages := [message for message, applies in conflicts.items() if applies]:
        raise SemlatError(messages[0])
    references = read_transcripts(ref, encoding) if ref else None
    documents = load_documents(sources, encoding)
    normaliser = comparison.build_normaliser(encoding)
    with Job(parallel, output) as job:
        if is_audio:
            acoustics = replace(acoustics, model=acoustics.model or DEFAULT_MODEL)
            outcomes = job.map_documents(
                partial(
                    _create_audio_processor,
                    inputs.worker_options,
                    acoustics,
                    scales,
                    sources,
                    grammar_file,
                    grammar_search,
                    targets,
                ),
                find_input_recordings(inputs.inputs, acoustics, documents, targets, encoding),
            )
        else:
            find_lattices = build_lattice_finder(inputs)
            outcomes = job.map_utterances(
                partial(
                    _create_processor,
                    inputs.worker_options,
                    scales,
                    sources,
                    grammar_file,
                    grammar_search,
                    targets,
                    tolerance,
                ),
                inputs.inputs,
                lambda: warn_unused_targets(targets, encoding, find_lattices()),
                documents,
            )
        done_count, summary = write_report(
            (json.loads(outcome.data) for outcome in outcomes),
            output,
            references,
            documents,
            title=_format_title(inputs.inputs),
            spelling=normaliser,
            present=present or bool(parallel.shard),
        )
        if summary:
            logger.info("before %s", summary.before)
            logger.info("after  %s", summary.after)
        logger.info("the report is in %s", output)
        job.finish(done_count)


def _create_processor(
    inputs: InputOptions, *options: Any
) -> "DocumentProcessor[Any, FormattedLattice]":
    from semlat.cli.factories.lattices import load_input_table
    from semlat.cli.factories.sources import build_grammar_rescorer
    from semlat.formats.lazy_lattice import parse_entry
    from semlat.parallel.processor import DocumentProcessor
    from semlat.report.explainer import Explainer

    explainer = Explainer(build_grammar_rescorer(inputs, *options))
    table = load_input_table(inputs)
    processor: DocumentProcessor[Any, Account] = DocumentProcessor(
        lambda document: explainer.explain(parse_entry(item, table) for item in document),
        explainer.finish,
    )
    return processor.with_step(_format_account)


def _create_audio_processor(
    inputs: InputOptions,
    acoustics: AcousticOptions,
    scales: ScaleOptions,
    sources: SourceOptions,
    grammar_file: GrammarFileOptions,
    grammar_search: GrammarSearchOptions,
    targets: Path | None,
) -> "DocumentProcessor[Any, FormattedLattice]":
    from semlat.cli.factories.recordings import build_decoder
    from semlat.parallel.processor import DocumentProcessor
    from semlat.report.explainer import AudioExplainer

    frame_shift = inputs.frame_shift or DEFAULT_CTC_FRAME_SHIFT
    decoder = build_decoder(
        acoustics,
        scales,
        sources,
        grammar_file,
        grammar_search,
        targets,
        frame_shift,
        inputs.encoding,
    )
    baseline = None
    if grammar_file.grammar:
        lm_options = SourceOptions(
            lm=sources.lm,
            lm_mode=sources.lm_mode,
            old_lm=sources.old_lm,
            no_semantic=True,
            weights=sources.weights,
            weight=sources.weight,
            beam=sources.beam,
        )
        baseline_options = (
            acoustics,
            scales,
            lm_options,
            GrammarFileOptions(),
            GrammarSearchOptions(),
        )
        try:
            baseline = build_decoder(*baseline_options, None, frame_shift, inputs.encoding)
        except SemlatError as error:
            logger.warning("%s, so the words before are the same as those after", error)
    explainer = AudioExplainer(decoder, baseline)
    processor: DocumentProcessor[Any, Account] = DocumentProcessor(
        explainer.explain, explainer.finish
    )
    return processor.with_step(_format_account)


def _format_account(account: "Account") -> "FormattedLattice":
    """Serialize `account`, so that --resume can store it."""
    from semlat.formats.formatting import FormattedLattice

    return FormattedLattice(account["id"], json.dumps(account, separators=(",", ":")).encode())


def _format_title(inputs: list[str]) -> str:
    first = Path(inputs[0]).absolute().name
    other_count = len(inputs) - 1
    return f"{first} and {other_count} more" if other_count else first
