"""What guidance saves, and how the search grows with the lexicon. Times are process CPU time."""

import random
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from egs.snips.local.accuracy import SimulatedSpeech
from egs.snips.local.corpus import Setting
from egs.snips.local.models import learn_grammar

from semlat.evaluation.markdown import format_markdown_table
from semlat.files import open_output
from semlat.lattice import Result
from semlat.recognition.phonemes import PhonemeRecogniser
from semlat.search.stack_decoder.decoder import DelveSearch, Heuristic

LEXICON_SIZES = (1_000, 3_000, 10_000, 30_000, 100_000)

_MAX_LEXICON_WITHOUT_TREES = 10_000
_TIMED_WITHOUT_TREES = 10
_MIN_NAME_LIST_SIZE = 50
"""A slot with so many values is one of names, whose list would grow."""
_SPEEDS: tuple[tuple[str, Heuristic, float], ...] = (
    ("`delve`", "envelope", 13),
    ("`delve`", "envelope", 15),
    ("`delve-expected`", "expected", 16),
)
_SEARCHES: dict[str, tuple[dict[str, Any], bool]] = {
    "unguided": ({"predicts": False}, False),
    "prediction": ({"shares_prefixes": False}, False),
    "prediction and target": ({"shares_prefixes": False}, True),
    "prediction and prefix trees (`delve`)": ({}, False),
    "the same and target": ({}, True),
    "`delve-expected`": ({"heuristic": "expected"}, False),
}
"""Each one's options, and whether it has the right intent as its target."""


def measure_milliseconds(function: Callable[[Any], object], inputs: Sequence[Any]) -> float:
    function(inputs[0])  # loads the kernels, and sizes their memory
    start_time = time.process_time()
    for item in inputs:
        function(item)
    return 1000 * (time.process_time() - start_time) / len(inputs)


def format_speed_table(recogniser: PhonemeRecogniser, speech: SimulatedSpeech) -> str:
    """Time recognition from phones to meaning, for each heuristic and beam."""
    rows = []
    search = recogniser.token_grammar.selector.delve
    assert search is not None
    original_settings = search.heuristic, recogniser.beam
    for name, search.heuristic, recogniser.beam in _SPEEDS:
        results: list[Result] = []
        milliseconds = measure_milliseconds(
            partial(_append_result, recogniser, results), speech.observed_phones
        )
        hypotheses = [
            result.text.split() if result.understanding.in_grammar else [] for result in results[1:]
        ]
        errors = speech.score_hypotheses(hypotheses)
        rows.append((name, f"{recogniser.beam:g}", f"{milliseconds:.1f}", f"{errors.wer:.2f}"))
    search.heuristic, recogniser.beam = original_settings
    return format_markdown_table(("Search", "Beam", "ms", "WER %"), rows)


def _append_result(recogniser: PhonemeRecogniser, results: list[Result], phones: list[str]) -> None:
    results.append(recogniser(phones))


def format_guidance_table(recogniser: PhonemeRecogniser, speech: SimulatedSpeech) -> str:
    """Compare the searches. An answer is the same if its score equals the first search's."""
    rows = []
    first_scores: list[float | None] = []
    first_expansions = 0
    for name, (options, has_target) in _SEARCHES.items():
        searches: dict[PhonemeRecogniser, DelveSearch] = {}
        scores = []
        seconds = 0.0
        for example, phones in zip(speech.examples, speech.observed_phones, strict=True):
            targeted = recogniser.with_target(example.tag if has_target else None)
            if targeted not in searches:
                searches[targeted] = DelveSearch(targeted.token_grammar.parser.grammar, **options)
            observations = targeted.observe(targeted.channel.encode(phones))
            start_time = time.process_time()
            derivation = searches[targeted].find_best_derivation(observations, targeted.beam)
            seconds += time.process_time() - start_time
            scores.append(derivation and round(derivation.score, 6))
        expansions = sum(search.expansion_count for search in searches.values())
        first_scores = first_scores or [*scores]
        first_expansions = first_expansions or expansions
        equal_count = sum(a == b for a, b in zip(scores, first_scores, strict=True))
        rows.append(
            (
                name,
                f"{expansions // len(scores):,}",
                f"{first_expansions / expansions:.1f}",
                f"{1000 * seconds / len(scores):.0f}",
                f"{equal_count} of {len(scores)}",
            )
        )
    return format_markdown_table(("Search", "Expansions", "Times fewer", "ms", "Same answer"), rows)


def measure_growth(setting: Setting, speech: SimulatedSpeech) -> dict[str, dict[int, float]]:
    """Measure milliseconds per utterance as dictionary words join the vocabulary and name lists."""
    extra_words = sorted(speech.simulator.pronunciations.listed.keys() - set(setting.vocabulary))
    extra_words = [word for word in extra_words if word.isalpha()]
    random.Random(0).shuffle(extra_words)
    names = [tag for tag, values in setting.lists.items() if len(values) >= _MIN_NAME_LIST_SIZE]
    with_trees, without_trees = {}, {}
    for size in LEXICON_SIZES:
        added = extra_words[: size - len(setting.vocabulary)]
        lists = {
            tag: {*setting.lists[tag], *added[index :: len(names)]}
            for index, tag in enumerate(names)
        }
        extended = replace(
            setting, vocabulary=setting.vocabulary + added, lists=setting.lists | lists
        )
        recogniser = speech.build_recogniser(learn_grammar(extended))
        with_trees[size] = measure_milliseconds(recogniser.find_sentence, speech.observed_phones)
        if size <= _MAX_LEXICON_WITHOUT_TREES:
            token_grammar = recogniser.token_grammar
            token_grammar.selector.delve = DelveSearch(
                token_grammar.parser.grammar, shares_prefixes=False
            )
            without_trees[size] = measure_milliseconds(
                recogniser.find_sentence, speech.observed_phones[:_TIMED_WITHOUT_TREES]
            )
    return {
        "retrieve-and-delve": with_trees,
        "the same, each prototype matched alone": without_trees,
    }


def plot_growth(curves: Mapping[str, Mapping[int, float]], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(5.5, 3.4), layout="constrained")
    axes = figure.subplots()
    for name, times in curves.items():
        axes.loglog(list(times), list(times.values()), marker="o", label=name)
    axes.set(xlabel="Words in the lexicon", ylabel="Milliseconds an utterance")
    axes.set_xticks(LEXICON_SIZES, [f"{size:,}" for size in LEXICON_SIZES])
    axes.set_yticks(ticks := [10, 30, 100, 300, 1000], map(str, ticks))
    axes.minorticks_off()
    axes.grid(alpha=0.3)
    axes.legend()
    with open_output(path) as stream:
        figure.savefig(stream, format="png", dpi=80)
