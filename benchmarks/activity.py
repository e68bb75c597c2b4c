"""Time the simulator and the activity searches on one thread, and measure their search errors."""

import argparse
import itertools
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TypeVar

import numpy as np
from egs.masc.local.corpus import read_masc
from egs.masc.local.lattices import (
    SimulatedSpeech,
    build_paper_simulator,
    compute_log10_path_count,
    sample_paths,
)

from semlat import ActivityScorer, Lattice, Simulator, load_dictionary
from semlat.evaluation.markdown import format_markdown_table

T = TypeVar("T")

HYPOTHESIS_COUNT = 640_000
SMALL_LATTICES = 1000
SMALL_WORDS = 4
MAX_PATHS_LOG10 = 5.0
MAX_WIDTH = 100


def time_job(name: str, job: Callable[[], T]) -> T:
    start_time = time.process_time()
    result = job()
    print(f"{name}: {time.process_time() - start_time:.1f} s", flush=True)
    return result


def list_sentences(lattice: Lattice) -> list[tuple[str, ...]]:
    prefixes: list[set[tuple[str, ...]]] = [set() for _ in range(lattice.num_states)]
    prefixes[0].add(())
    for arc, (source, target) in enumerate(zip(lattice.source, lattice.target, strict=True)):
        word = tuple(lattice.words(np.array([arc])))
        prefixes[target] |= {words + word for words in prefixes[source]}
    return list(prefixes[-1])


def simulate_small_lattices(simulator: Simulator, sentences: list[list[str]]) -> Iterator[Lattice]:
    """Yield lattices of a few words, whose paths can be enumerated."""
    pieces = (
        sentence[start : start + SMALL_WORDS]
        for sentence in sentences
        for start in range(0, len(sentence), SMALL_WORDS)
    )
    for index, words in enumerate(pieces):
        lattice = simulator(words, index=index).lattice.with_weights({"acoustic": 0.0})
        if len(words) == SMALL_WORDS and compute_log10_path_count(lattice) <= MAX_PATHS_LOG10:
            yield lattice


def compute_best_activities(scorer: ActivityScorer, lattices: list[Lattice]) -> np.ndarray:
    hypotheses = [lattice.words(scorer.find_paths(lattice, 1)[0]) for lattice in lattices]
    return np.array([scorer.score_paths([words])[0] for words in hypotheses])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the directory of masc_tagged.zip")
    passages = read_masc(parser.parse_args().data).test
    dictionary = load_dictionary()
    scorers = {
        "MDSA": ActivityScorer(dictionary, "mdsa"),
        "MDLASA": ActivityScorer(dictionary, "mdlasa"),
        "Two-way": ActivityScorer(dictionary, "two-way"),
    }
    compute_best_activities(scorers["Two-way"], [Simulator()("compile this semlat").lattice])

    time_job("Simulating, defaults", lambda: SimulatedSpeech.simulate(passages, Simulator()))
    speech = time_job(
        "Simulating, as the paper",
        lambda: SimulatedSpeech.simulate(passages, build_paper_simulator()),
    )
    large = speech.without_scores().lattices
    random = np.random.default_rng(0)
    large_activities = {
        name: time_job(name, partial(compute_best_activities, scorer, large))
        for name, scorer in scorers.items()
    }
    lists = [sample_paths(lattice, -(-HYPOTHESIS_COUNT // len(large)), random) for lattice in large]
    ranking = f"Ranking {sum(map(len, lists)):,} hypotheses"
    time_job(ranking, lambda: [*map(ActivityScorer(dictionary).score_paths, lists)])

    small = [
        *itertools.islice(
            simulate_small_lattices(build_paper_simulator(), speech.references), SMALL_LATTICES
        )
    ]
    optimum = np.array(
        [max(dictionary.compute_activities(list_sentences(lattice))) for lattice in small]
    )
    widest = compute_best_activities(ActivityScorer(dictionary, "two-way", width=MAX_WIDTH), large)
    log10_path_count = np.mean([*map(compute_log10_path_count, small)])
    print(f"{len(small)} small lattices, 10^{log10_path_count:.1f} paths each")
    rows = (
        (
            name,
            f"{np.mean(compute_best_activities(scorer, small) >= optimum - 1e-9):.1%}",
            f"{np.mean(large_activities[name] >= large_activities['MDLASA'] - 1e-9):.1%}",
            f"{np.mean(large_activities[name] >= widest - 1e-9):.1%}",
        )
        for name, scorer in scorers.items()
    )
    print(
        format_markdown_table(
            ("Search", "Small: optimal", "Large: as MDLASA", f"As width {MAX_WIDTH}"), rows
        )
    )


if __name__ == "__main__":
    main()
