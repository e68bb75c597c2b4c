"""`semlat rescore` on finished transcripts."""

from dataclasses import replace

from semlat.cli.factories.lattices import build_formatter
from semlat.cli.factories.sources import build_hotword_scorer
from semlat.cli.job import Job
from semlat.cli.options import InputOptions, OutputOptions, ParallelOptions, SourceOptions
from semlat.defaults import DEFAULT_NBEST_SIZE
from semlat.errors import SemlatError
from semlat.files import open_output
from semlat.formats.finished_transcripts import (
    derive_recording_id,
    detect_transcript_format,
    read_finished_transcript,
)
from semlat.formats.reading import is_transcript_file
from semlat.formats.segments import Transcript
from semlat.lattice import Lattice


def has_transcripts(inputs: InputOptions) -> bool:
    """Whether the inputs are finished transcripts. Raises SemlatError if only some are."""
    if inputs.input_format or inputs.words:
        return False
    paths_by_kind = {is_transcript_file(path, inputs.encoding): path for path in inputs.inputs}
    if len(paths_by_kind) > 1:
        raise SemlatError(
            f"{paths_by_kind[True]} is a finished transcript and {paths_by_kind[False]} is not; "
            "rescore them separately"
        )
    return True in paths_by_kind


def correct_transcripts(
    inputs: InputOptions, output: OutputOptions, sources: SourceOptions, has_lattice_options: bool
) -> None:
    """Apply hotwords to each input file as one document, and write the results.

    Raises:
        SemlatError: If an option needs lattices, or several inputs have no output format.
    """
    other_sources = replace(sources, hotwords=None, glossary=None, context=None, no_semantic=False)
    if has_lattice_options or other_sources != SourceOptions():
        raise SemlatError(
            f"{inputs.inputs[0]} is a finished transcript, to which only --hotwords, --glossary "
            "and --context apply"
        )
    is_edited = _keeps_format(inputs.inputs, output)
    transcripts = [read_finished_transcript(x, encoding=inputs.encoding) for x in inputs.inputs]
    scorer = build_hotword_scorer(sources, inputs.encoding)
    corrections = [
        correction
        for path, transcript in zip(inputs.inputs, transcripts, strict=True)
        for correction in scorer.correct_document(_build_lattices(transcript, path))
    ]
    scorer.finish()
    with Job(ParallelOptions(), output.output) as job:
        job.replacement_count = sum(len(correction.replacements) for correction in corrections)
        if not is_edited:
            lattices = [correction.lattice for correction in corrections]
            job.write_outcomes(lattices, output, build_formatter(output, DEFAULT_NBEST_SIZE))
            return
        edits = {
            index: [replacement.edit for replacement in correction.replacements]
            for index, correction in enumerate(corrections)
        }
        with open_output(output.output) as stream:
            stream.write(transcripts[0].apply_edits(edits).encode())
        job.finish(len(corrections))


def _keeps_format(paths: list[str], output: OutputOptions) -> bool:
    """Whether the output is the only input's own text, with the replaced words edited."""
    input_format = detect_transcript_format(paths[0])
    if output.format:
        return len(paths) == 1 and output.format == input_format
    output_format = detect_transcript_format(output.output)
    if not (output_format or output.worker_options.format) or output_format == input_format:
        if len(paths) > 1:
            raise SemlatError("several transcripts need a --format, such as text or jsonl")
        return True
    return False


def _build_lattices(transcript: Transcript, path: str) -> list[Lattice]:
    """CTM's segments are whole recordings. Those of the other formats share the file's."""
    is_ctm = detect_transcript_format(path) == "ctm"
    recording = "" if is_ctm else derive_recording_id(path)
    return [segment.to_lattice(recording).with_fields(file=path) for segment in transcript.segments]
