from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from semlat.cli.factories.speech import ErrorRate, PhonemeOptions, PhoneSequence
from semlat.cli.options import (
    GrammarFileOptions,
    OutputOptions,
    ParallelOptions,
    Search,
    SearchMethod,
    TargetsFile,
)
from semlat.defaults import DEFAULT_NBEST_SIZE
from semlat.errors import InputError, SemlatError

if TYPE_CHECKING:
    from semlat.lattice import Lattice
    from semlat.parallel.processor import DocumentProcessor


def recognise_phonemes(
    phonemes: Annotated[
        str, Argument(metavar="PHONEMES", help="Lines of `utterance phone phone ...`, or -.")
    ],
    grammar_file: GrammarFileOptions,
    speech: PhonemeOptions,
    output: OutputOptions,
    parallel: ParallelOptions,
    targets: TargetsFile = None,
    error_rate: ErrorRate = None,
    tolerance: Annotated[
        float | None, Option(metavar="X", help="Raise it to accept more. `inf` accepts all.")
    ] = None,
    beam: Annotated[
        float | None, Option(min=1, metavar="X", help="In nats: by default 25, or 13 to delve.")
    ] = None,
    search: Search = SearchMethod.AUTO,
) -> None:
    """Find the sentence of a grammar that each noisy phoneme string stands for.

    \b
    semlat recognise sim/phonemes --grammar commands.gram --format jsonl
    """
    from semlat.cli.factories.grammars import warn_unused_targets
    from semlat.cli.factories.lattices import build_formatter
    from semlat.cli.job import Job
    from semlat.files import get_display_name
    from semlat.formats.tables import read_transcripts

    if grammar_file.errors:
        raise SemlatError("--errors is for words; for phonemes, pass --error-rate or --channel")
    transcripts = read_transcripts(phonemes, speech.encoding)
    name = get_display_name(phonemes)
    phones = speech.load_channel().phone_ids
    if transcripts and all(id in phones for id in transcripts):
        cause = "each line must start with its utterance's id, and these start with a phone"
        raise InputError(cause).add_location(name)
    sequences = warn_unused_targets(
        targets, speech.encoding, (PhoneSequence(*entry, name) for entry in transcripts.items())
    )
    create_processor = partial(
        _create_processor,
        grammar_file,
        speech,
        output.worker_options,
        targets,
        error_rate,
        tolerance,
        beam,
        search,
    )
    with Job(parallel, output.output) as job:
        outcomes = job.map_documents(create_processor, [[sequence] for sequence in sequences])
        job.write_outcomes(outcomes, output, build_formatter(output, DEFAULT_NBEST_SIZE))


def _create_processor(
    grammar_file: GrammarFileOptions,
    speech: PhonemeOptions,
    output: OutputOptions,
    targets: Path | None,
    error_rate: float | None,
    tolerance: float | None,
    beam: float | None,
    search: SearchMethod,
) -> "DocumentProcessor[Any, Any]":
    from semlat.cli.factories.grammars import build_grammar, load_targets
    from semlat.cli.factories.lattices import build_formatter
    from semlat.parallel.processor import create_utterance_processor
    from semlat.recognition.phonemes import PhonemeRecogniser

    grammar = build_grammar(grammar_file, speech.encoding)
    simulator = speech.build_simulator(error_rate=error_rate)
    target_by_id = load_targets(targets, grammar, speech.encoding)
    recogniser = PhonemeRecogniser(
        grammar,
        simulator.channel,
        simulator.pronunciations,
        tolerance=tolerance,
        beam=beam,
        search=search.value,
    )

    def recognise_sequence(sequence: PhoneSequence) -> "Lattice":
        try:
            return recogniser.with_target(target_by_id.get(sequence.id))(
                sequence.phones, sequence.id
            ).lattice
        except InputError as error:
            raise error.add_location(sequence.file, utterance=sequence.id) from None

    return create_utterance_processor(recognise_sequence).with_step(
        build_formatter(output, DEFAULT_NBEST_SIZE).format_if_stateless
    )
