"""The accuracy gain of a checksum, and its cost as a feature grammar and as expanded rules."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np
import soxr
from egs.common.comparison import TRANSCRIPTION_THRESHOLDS
from egs.digits.local.corpus import SAMPLE_RATE, Utterance
from egs.digits.local.tables import time_searches

from semlat.evaluation.markdown import format_markdown_table
from semlat.evaluation.wer import ErrorCounts, count_errors, paired_gain
from semlat.frontends.hmm import HmmModel
from semlat.grammar.grammar import Grammar
from semlat.grammar.model import Definition
from semlat.recognition.ctc import CtcRecogniser
from semlat.recognition.hmm import HmmRecogniser
from semlat.search.parser import Parser
from semlat.tokens.lexicon import Speller

Hypotheses = Mapping[str, Sequence[str]]
Decode = Callable[[Grammar, Sequence[Utterance], float], Hypotheses]
"""Decodes digit strings under a grammar, with an acceptance threshold."""

logger = logging.getLogger(__name__)


def decode_with_hmms(
    models: Mapping[str, HmmModel],
    grammar: Grammar | None,
    strings: Sequence[Utterance],
    threshold: float,
) -> Hypotheses:
    recognisers = {
        speaker: HmmRecogniser(model, grammar, threshold=threshold)
        for speaker, model in models.items()
    }
    return {
        string.id: recognisers[string.speaker](string.samples).text.split() for string in strings
    }


def decode_with_ctc(
    model_name: str,
    work_directory: Path,
    grammar: Grammar,
    strings: Sequence[Utterance],
    threshold: float,
) -> Hypotheses:
    """Decode with a transformers model, whose emissions are cached in `work_directory`."""
    directory = work_directory / Path(model_name).name
    if missing := [string for string in strings if not (directory / f"{string.id}.npy").exists()]:
        from semlat.frontends.transformer import TransformersModel

        logger.info("running %s", model_name)
        model = TransformersModel(model_name)
        directory.mkdir(exist_ok=True)
        (directory / "tokens.txt").write_text("\n".join(model.tokens), "utf-8")
        for string in missing:
            np.save(
                directory / f"{string.id}.npy",
                model(soxr.resample(string.samples, SAMPLE_RATE, model.sample_rate)),
            )
    recogniser = CtcRecogniser(grammar, Speller.read(directory / "tokens.txt"), threshold=threshold)
    return {
        string.id: recogniser(np.load(directory / f"{string.id}.npy")).text.split()
        for string in strings
    }


def tune_threshold(decode: Decode, grammar: Grammar, development: Sequence[Utterance]) -> float:
    """Return the threshold with the fewest wrong strings in `development`, or 0 on a tie."""

    def count_wrong_strings(threshold: float) -> int:
        hypotheses = decode(grammar, development, threshold)
        return int(_count_string_errors(development, hypotheses).errors.sum())

    threshold = min(TRANSCRIPTION_THRESHOLDS, key=count_wrong_strings)
    logger.info("threshold %s is best on the development speakers", threshold)
    return threshold


def _count_string_errors(strings: Sequence[Utterance], hypotheses: Hypotheses) -> ErrorCounts:
    """Count each string as one word, so that it has at most one error."""
    references = {string.id: ["-".join(string.words)] for string in strings}
    return count_errors(references, {id: ["-".join(words)] for id, words in hypotheses.items()})


def format_checksum_table(
    strings: Sequence[Utterance], systems: Mapping[str, Sequence[Hypotheses]]
) -> str:
    """Compare each system's hypotheses without the checksum and with it."""
    rows = []
    speakers = sorted({string.speaker for string in strings})
    for name, pair in systems.items():
        unchecked, checked = (_count_string_errors(strings, hypotheses) for hypotheses in pair)
        by_speaker = [
            " to ".join(
                str(counts.errors[[string.speaker == speaker for string in strings]].sum())
                for counts in (unchecked, checked)
            )
            for speaker in speakers
        ]
        digits = count_errors({string.id: string.words for string in strings}, pair[0])
        gain = paired_gain(unchecked, checked) if unchecked.errors.any() else ""
        rows.append(
            (
                name,
                f"{digits.wer:.1f}",
                f"{unchecked.errors.sum()} to {checked.errors.sum()}",
                gain,
                *by_speaker,
            )
        )
    heading = ("Model", "Digit WER %", f"Wrong of {len(strings)}", "Errors removed", *speakers)
    return format_markdown_table(heading, rows)


def format_expansion_table(
    grammar: Grammar, strings: Sequence[Utterance], model: HmmModel, beam: float
) -> str:
    """Compare a feature grammar with its expansion, both parsed without determinization."""
    assert grammar.feature_free is not None
    forms = {
        "features": grammar.definition,
        "expanded": grammar.feature_free.build_definition(grammar.network.words),
    }
    rows = [
        (name, *_measure_costs(definition, strings, model, beam))
        for name, definition in forms.items()
    ]
    heading = ("Grammar", "Rules", "Compiling, ms", "Compiled, kB", "Text, ms", "Its chart, kB")
    return format_markdown_table((*heading, "Speech, ms", "Its chart, kB"), rows)


def _measure_costs(
    definition: Definition, strings: Sequence[Utterance], model: HmmModel, beam: float
) -> Iterator[str]:
    start_time = time.process_time()
    grammar = Grammar(definition)
    yield f"{len(definition.rules):,}"
    yield f"{1000 * (time.process_time() - start_time):,.0f}"
    yield f"{sum(array.nbytes for array in grammar.network.to_arrays().values()) / 1000:,.0f}"
    parser = Parser(grammar)
    chart = model.build_search(grammar).create_chart(skips_determinization=True)
    frames = [model.compute_frame_scores(string.samples) for string in strings]
    chart.search(frames[0], beam)
    with parser.charts.acquire() as text_chart:  # the one that sequential calls reuse
        pass
    for run, search in (
        (
            time_searches(strings, lambda string: parser.find_best_parse(string.words))[0],
            text_chart,
        ),
        (time_searches(frames, lambda scores: chart.search(scores, beam))[0], chart),
    ):
        yield f"{1000 * run.seconds.mean():,.2f}"
        yield f"{search.allocated_bytes / 1000:,.0f}"
