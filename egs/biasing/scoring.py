"""B-WER and U-WER of a benchmark's transcripts, as rows of a Markdown table."""

from collections.abc import Mapping

from egs.biasing.corpus import Benchmark
from egs.common.hotword_training import print_row

from semlat.biasing.spoken_forms import normalize_text
from semlat.evaluation.hotword_metrics import HotwordCounts, count_hotword_errors
from semlat.evaluation.wer import paired_gain

_HEADINGS = ("B-WER", "B-errors avoided", "U-WER", "U-errors avoided", "CPU ms per utterance")


def count_errors(benchmark: Benchmark, texts: Mapping[str, str]) -> HotwordCounts:
    """Each utterance's own rare words are its biased words, so a false hotword is a U-error."""
    return count_hotword_errors(
        {x.id: x.reference for x in benchmark.utterances},
        {id: normalize_text(text) for id, text in texts.items()},
        {x.id: x.rare_words for x in benchmark.utterances},
        spelling=str,
    )


def print_headings(first_heading: str) -> None:
    print_row(first_heading, *_HEADINGS)
    print_row(*["---"] * (len(_HEADINGS) + 1))


def print_comparison(
    name: str, baseline: HotwordCounts, system: HotwordCounts, seconds: float
) -> None:
    cells = []
    for before, after in ((baseline.biased, system.biased), (baseline.unbiased, system.unbiased)):
        cells.append(f"{after.wer:.2f} ({after.errors.sum()}/{after.words.sum()})")
        cells.append(str(paired_gain(before, after)) if system is not baseline else "")
    print_row(
        name, *cells, f"{1000 * seconds / len(system.reference_terms):.1f}" if seconds else ""
    )
