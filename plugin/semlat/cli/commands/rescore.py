from functools import partial
from typing import TYPE_CHECKING, Any

from semlat.cli.options import (
    GrammarFileOptions,
    GrammarSearchOptions,
    InputOptions,
    OutputOptions,
    ParallelOptions,
    ScaleOptions,
    SourceOptions,
    TargetsFile,
    Tolerance,
)

if TYPE_CHECKING:
    from semlat.parallel.processor import DocumentProcessor


def rescore_lattices(
    inputs: InputOptions,
    output: OutputOptions,
    scales: ScaleOptions,
    sources: SourceOptions,
    grammar_file: GrammarFileOptions,
    grammar_search: GrammarSearchOptions,
    parallel: ParallelOptions,
    targets: TargetsFile = None,
    tolerance: Tolerance = None,
) -> None:
    """Rescore lattices or N-best lists, or correct the names in finished transcripts.

    A finished transcript is Whisper's JSON, SRT, WebVTT, CTM, Kaldi's `text` or a plain .txt.

    \b
    semlat rescore talk.srt --hotwords names.txt -o fixed.srt
    semlat rescore lattices/ --documents utt2doc -o hyp.txt --jobs 8
    semlat rescore exp/tri3/decode --words graph/words.txt --lm-weight 12 --format ctm
    semlat rescore lattices/ --grammar commands.gram --format jsonl
    """
    from semlat.cli.factories.grammars import warn_unused_targets
    from semlat.cli.factories.lattices import build_formatter, build_lattice_finder, load_documents
    from semlat.cli.job import Job
    from semlat.cli.transcripts import correct_transcripts, has_transcripts

    if has_transcripts(inputs):
        groups = (scales, grammar_file, grammar_search, parallel)
        lattice_options = [group != type(group)() for group in groups]
        has_lattice_options = any([*lattice_options, targets, output.scp, tolerance is not None])
        correct_transcripts(inputs, output, sources, has_lattice_options)
        return
    create_processor = partial(
        _create_processor,
        output.worker_options,
        inputs.worker_options,
        scales,
        sources,
        grammar_file,
        grammar_search,
        targets,
        tolerance,
    )
    find_lattices = build_lattice_finder(inputs)
    documents = load_documents(sources, inputs.encoding)
    with Job(parallel, output.output) as job:
        outcomes = job.map_utterances(
            create_processor,
            inputs.inputs,
            lambda: warn_unused_targets(targets, inputs.encoding, find_lattices()),
            documents,
        )
        job.write_outcomes(outcomes, output, build_formatter(output, scales.nbest, inputs))


def _create_processor(
    output: OutputOptions, inputs: InputOptions, scales: ScaleOptions, *options: Any
) -> "DocumentProcessor[Any, Any]":
    from semlat.cli.factories.lattices import build_formatter, load_input_table
    from semlat.cli.factories.sources import build_grammar_rescorer

    formatter = build_formatter(output, scales.nbest, inputs)
    writes_word_ids = formatter.format.is_kaldi or formatter.format in ("openfst", "k2")
    rescorer = build_grammar_rescorer(inputs, scales, *options, writes_word_ids=writes_word_ids)
    processor = rescorer.build_processor(load_input_table(inputs))
    return processor.with_step(formatter.format_if_stateless)
