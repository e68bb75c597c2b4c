import logging
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from semlat.cli.factories.speech import (
    ErrorRate,
    PhonemeOptions,
    PhoneSequence,
    Seed,
    create_rate_option,
)
from semlat.cli.options import Jobs, OutputOptions, ParallelOptions, create_file_option
from semlat.defaults import DEFAULT_DENSITY, DEFAULT_NBEST_SIZE, TOTALS_BEAM
from semlat.errors import InputError, SemlatError
from semlat.formats.names import OutputFormat

if TYPE_CHECKING:
    from semlat.lattice import Lattice
    from semlat.parallel.processor import DocumentProcessor
    from semlat.phonetics.channel import Channel


logger = logging.getLogger(__name__)


def simulate_recognition(
    text: Annotated[str, Argument(metavar="TEXT", help="A sentence a line, or - for a pipe.")],
    output: Annotated[Path, Option("-o", "--output", metavar="DIR", help="The output directory.")],
    speech: PhonemeOptions,
    seed: Seed = 0,
    format: OutputFormat = OutputFormat.SLF,
    phonemes_only: Annotated[bool, Option("--phonemes-only", help="Make no lattices.")] = False,
    error_rate: ErrorRate = None,
    word_error_rate: Annotated[
        float | None, create_rate_option("Or of words, as `rescore --no-semantic` would give them.")
    ] = None,
    density: Annotated[float, Option(help="Arcs for each word.")] = DEFAULT_DENSITY,
    frequency_weight: Annotated[
        float, Option(help="From 0, where competitors need only sound alike, to 1.")
    ] = 1.0,
    lm: Annotated[
        str | None, create_file_option("The decoder's words, and how common they are.")
    ] = None,
    nbest: Annotated[
        int, Option(min=1, max=100_000, help="For --format nbest.")
    ] = DEFAULT_NBEST_SIZE,
    jobs: Jobs = 1,
) -> None:
    """Turn text into noisy phonemes and lattices, as a recogniser might produce them.

    The directory also gets the references as `text`, the noisy `phonemes`, and `utt2doc`.

    \b
    semlat simulate story.txt --seed 1 -o sim && semlat rescore sim --documents sim/utt2doc
    """
    from semlat.cli.job import Job
    from semlat.evaluation.calibration import calibrate_simulator
    from semlat.files import STANDARD_STREAM, get_display_name, read_text
    from semlat.formats.formatting import Formatter
    from semlat.lm.ngram import load_lm
    from semlat.phonetics.channel import compute_phone_error_rate
    from semlat.pipeline import Rescorer
    from semlat.simulation.directory import SimulationDirectory

    if error_rate is not None and word_error_rate is not None:
        raise SemlatError("give --error-rate or --word-error-rate, since each sets the other")
    directory = SimulationDirectory(output, None if phonemes_only else format)
    job = Job(ParallelOptions(jobs), str(output))
    if Path(text).resolve() in {path.resolve() for path in directory.previous_files}:
        raise SemlatError(f"{text} is an input too, and would be lost")
    lines = read_text(text, speech.encoding).split("\n")
    name = "stdin" if text == STANDARD_STREAM else "_".join(Path(text).stem.split()).lstrip(".")
    model = load_lm(lm, speech.encoding) if lm else None
    settings: dict[str, Any] = {
        "density": density,
        "frequency_weight": frequency_weight,
        "seed": seed,
    }
    frequencies = model.compute_unigram_probabilities() if model else None
    simulator = speech.build_simulator(error_rate=error_rate, frequencies=frequencies, **settings)

    def record_failure(error: InputError) -> None:
        job.record_failure(error.add_location(get_display_name(text)))

    utterances = list(simulator.simulate(lines, name, record_failure))
    simulator.warn_of_oov_words(decoded=not phonemes_only)
    if not utterances:
        raise InputError("the text has no pronounceable words").add_location(get_display_name(text))
    if word_error_rate is not None:
        sentences = [utterance.words for utterance in utterances]
        baseline = Rescorer(model, semantic=False)
        simulator, measured = calibrate_simulator(simulator, word_error_rate, sentences, baseline)
        logger.info("the word error rate is about %.1f%%", 100 * measured)
        utterances = list(simulator.simulate(lines, name, lambda error: None))
    observed_error_rate = compute_phone_error_rate(
        (utterance.said, utterance.heard) for utterance in utterances
    )
    logger.info("the phoneme error rate is %.1f%%", 100 * observed_error_rate)

    directory.write_tables(
        utterances, name, settings | {"phone_error_rate": round(observed_error_rate, 4)}
    )
    if phonemes_only:
        return job.finish(len(utterances))
    create_processor = partial(
        _create_processor, speech, simulator.channel, settings, lm, format, nbest
    )
    with job:
        documents = [
            [PhoneSequence(utterance.id, utterance.heard, get_display_name(text))]
            for utterance in utterances
        ]
        formatter = Formatter(format, None, nbest, None)
        job.write_outcomes(
            job.map_documents(create_processor, documents),
            OutputOptions(str(directory.lattice_path)),
            formatter,
        )
    return None


def _create_processor(
    speech: PhonemeOptions,
    channel: "Channel",
    settings: dict[str, Any],
    lm: str | None,
    format: OutputFormat,
    nbest: int,
) -> "DocumentProcessor[Any, Any]":
    from semlat.formats.formatting import Formatter
    from semlat.lm.ngram import load_lm
    from semlat.parallel.processor import create_utterance_processor
    from semlat.pipeline import Rescorer

    model = load_lm(lm, speech.encoding) if lm else None
    simulator = speech.build_simulator(
        channel, frequencies=model.compute_unigram_probabilities() if model else None, **settings
    )
    rescorer = Rescorer(model, semantic=False, beam=TOTALS_BEAM)

    def decode_sequence(sequence: PhoneSequence) -> "Lattice":
        try:
            lattice = simulator.decode(sequence.phones, sequence.id)
        except InputError as error:
            raise error.add_location(sequence.file, utterance=sequence.id) from None
        return lattice if format.has_separate_scores else rescorer(lattice).lattice

    return create_utterance_processor(decode_sequence).with_step(
        Formatter(format, None, nbest, None).format_if_stateless
    )
