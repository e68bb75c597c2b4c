"""Results in icefall's `recogs-`, `errs-` and `wer-summary-` files."""

import itertools
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import kaldialign

from semlat.errors import SemlatError
from semlat.evaluation.normalisation import split_words
from semlat.files import PathLike, open_output

RecognisedUtterance = tuple[str, Sequence[str], Sequence[str]]
"""An utterance's id, its reference words and its hypothesis."""

_GAP = "*"
_SECTIONS = "PER-UTT DETAILS:, SUBSTITUTIONS:, DELETIONS:, INSERTIONS:, PER-WORD STATS:"


def save_results(
    folder: PathLike, test_set: str, results: Mapping[str, Iterable[RecognisedUtterance]]
) -> dict[str, float]:
    """Write the transcripts and errors of each setting, and a summary. Gives each one's WER."""
    rates, files = {}, {}
    for setting, entries in results.items():
        utterances = sorted(
            (id, list(split_words(reference)), list(split_words(hypothesis)))
            for id, reference, hypothesis in entries
        )
        rates[setting], errors = _format_error_report(utterances)
        files[f"errs-{test_set}-{setting}"] = errors
        files[f"recogs-{test_set}-{setting}"] = [
            f"{id}:\t{side}={words}"
            for id, reference, hypothesis in utterances
            for side, words in (("ref", reference), ("hyp", hypothesis))
        ]
    ranked = sorted(rates.items(), key=lambda pair: pair[1])
    files[f"wer-summary-{test_set}"] = [
        "settings\tWER",
        *(f"{name}\t{wer}" for name, wer in ranked),
    ]
    for name, lines in files.items():
        with open_output(Path(folder, f"{name}.txt")) as stream:
            stream.write("".join(f"{line}\n" for line in lines).encode())
    return rates


def _format_error_report(utterances: Sequence[RecognisedUtterance]) -> tuple[float, list[str]]:
    aligned = {
        id: kaldialign.align(reference, hypothesis, _GAP)
        for id, reference, hypothesis in utterances
    }
    pairs = Counter(pair for alignment in aligned.values() for pair in alignment)
    correct, in_reference, in_hypothesis = Counter[str](), Counter[str](), Counter[str]()
    for (reference, hypothesis), count in pairs.items():
        in_reference[reference] += count
        in_hypothesis[hypothesis] += count
        correct[reference] += count * (reference == hypothesis)
    insertions, deletions = in_reference.pop(_GAP, 0), in_hypothesis.pop(_GAP, 0)
    if not (words := in_reference.total()):
        raise SemlatError("the references have no words")
    substitutions = words - correct.total() - deletions
    wer = round(100 * (insertions + deletions + substitutions) / words, 2)

    error_pairs = sorted(
        ((count, *pair) for pair, count in pairs.items() if pair[0] != pair[1]), reverse=True
    )
    by_word = sorted(
        (
            (in_reference[word] + in_hypothesis[word] - 2 * correct[word], word)
            for word in in_reference | in_hypothesis
        ),
        reverse=True,
    )
    return wer, [
        f"%WER = {wer:.2f}",
        f"Errors: {insertions} insertions, {deletions} deletions, {substitutions} substitutions, "
        f"over {words} reference words ({correct.total()} correct)",
        f"Search below for sections starting with {_SECTIONS}",
        "\nPER-UTT DETAILS: corr or (ref->hyp)  ",
        *(
            f"{id}:\t{' '.join(_merge_adjacent_errors(alignment))}"
            for id, alignment in aligned.items()
        ),
        "\nSUBSTITUTIONS: count ref -> hyp",
        *(
            f"{count}   {reference} -> {hypothesis}"
            for count, reference, hypothesis in error_pairs
            if _GAP not in (reference, hypothesis)
        ),
        "\nDELETIONS: count ref",
        *(
            f"{count}   {reference}"
            for count, reference, hypothesis in error_pairs
            if hypothesis == _GAP
        ),
        "\nINSERTIONS: count hyp",
        *(
            f"{count}   {hypothesis}"
            for count, reference, hypothesis in error_pairs
            if reference == _GAP
        ),
        "\nPER-WORD STATS: word  corr tot_errs count_in_ref count_in_hyp",
        *(
            f"{word}   {correct[word]} {count} {in_reference[word]} {in_hypothesis[word]}"
            for count, word in by_word
        ),
    ]


def _merge_adjacent_errors(pairs: Iterable[tuple[str, str]]) -> Iterator[str]:
    for is_match, run in itertools.groupby(pairs, key=lambda pair: pair[0] == pair[1]):
        reference, hypothesis = (
            " ".join(word for word in side if word != _GAP) or _GAP
            for side in zip(*run, strict=True)
        )
        yield reference if is_match else f"({reference}->{hypothesis})"
