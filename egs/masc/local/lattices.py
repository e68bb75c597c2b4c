"""Searching simulated lattices: the paper's table 1."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from egs.common.controls import build_entry_length_control, shuffle_entries, with_filler_entries
from egs.masc.local.corpus import CorpusPassage
from egs.masc.local.measures import (
    CONTENT_CORRECT,
    CORRECT,
    ERRORS,
    WordCounter,
    compute_percentage,
    estimate_gain,
)

from semlat.arrays import Array, Ints
from semlat.evaluation.markdown import format_markdown_table
from semlat.lattice import ACOUSTIC, Lattice, oracle_path
from semlat.semantics.activity import ActivityScorer, compute_transition_probabilities
from semlat.semantics.dictionary import Dictionary
from semlat.simulation.simulator import Simulator

_PAPER = {"Unguided": "15.3", "MDSA": "42.7", "MDLASA": "53.8"}
_UNGUIDED_DRAWS = 20


def build_paper_simulator(seed: int = 0) -> Simulator:
    """Build a simulator that gives about 15% of words correct unguided, and 10^20 paths.

    It was tuned on the development passages. As in the paper, competitors come from a
    pronunciation lexicon and phone confusions, and not from an LM.
    """
    return Simulator(error_rate=0.05, density=32, frequency_weight=0, seed=seed)


@dataclass(frozen=True)
class SimulatedSpeech:
    """Simulated sentences in order."""

    lattices: list[Lattice]
    references: list[list[str]]
    passage: Array
    genre: Array

    @classmethod
    def simulate(cls, passages: Sequence[CorpusPassage], simulator: Simulator) -> "SimulatedSpeech":
        sentences = [(passage, words) for passage in passages for words in passage.sentences]
        simulated = [
            (passage, simulator(words, str(index), index))
            for index, (passage, words) in enumerate(sentences)
        ]
        simulated = [(passage, utterance) for passage, utterance in simulated if utterance.words]
        return cls(
            [utterance.lattice for _, utterance in simulated],
            [utterance.words for _, utterance in simulated],
            np.array([passage.document for passage, _ in simulated]),
            np.array([passage.genre for passage, _ in simulated]),
        )

    def without_scores(self) -> "SimulatedSpeech":
        """Drop the acoustic scores, since the paper's searches use meaning alone."""
        lattices = [
            replace(
                lattice,
                scores={
                    name: scores for name, scores in lattice.scores.items() if name != ACOUSTIC
                },
            )
            for lattice in self.lattices
        ]
        return replace(self, lattices=lattices)

    def count_words(self, paths: Iterable[Ints], counter: WordCounter) -> Ints:
        triples = zip(self.lattices, self.references, paths, strict=True)
        return np.array(
            [
                counter.count_words(reference, lattice.words(path))
                for lattice, reference, path in triples
            ]
        )


def sample_paths(lattice: Lattice, count: int, random: np.random.Generator) -> list[list[str]]:
    """Sample the words of `count` paths by their scores, or uniformly if there are none."""
    # A state's arc probabilities sum to 1, so those of state s partition the interval [s, s + 1).
    bounds = np.cumsum(compute_transition_probabilities(lattice))
    final_state = lattice.num_states - 1
    first_arc = lattice.first_arc
    steps = []
    state: Ints = np.zeros(count, np.int32)
    while (is_active := state < final_state).any():
        arc = np.searchsorted(bounds, state + random.random(count))
        arc = np.minimum(np.maximum(arc, first_arc[state]), first_arc[state + 1] - 1)
        steps.append(lattice.label[arc] * is_active)
        state = lattice.target[arc]
    words = np.array(lattice.vocabulary, object)[np.transpose(steps)]
    return [[*filter(None, row)] for row in words.tolist()]


def compute_log10_path_count(lattice: Lattice) -> float:
    path_counts = [1] + [0] * (lattice.num_states - 1)
    for source, target in zip(lattice.source.tolist(), lattice.target.tolist(), strict=True):
        path_counts[target] += path_counts[source]
    return float(np.log10(float(path_counts[-1])))


def search_by_meaning(speech: SimulatedSpeech, dictionary: Dictionary) -> dict[str, Array]:
    """Return per-sentence counts: unguided, under each search, and under MDLASA's controls."""
    counter = WordCounter(dictionary)
    random = np.random.default_rng(0)
    unguided = [
        np.mean(
            [
                counter.count_words(reference, words)
                for words in sample_paths(lattice, _UNGUIDED_DRAWS, random)
            ],
            axis=0,
        )
        for lattice, reference in zip(speech.lattices, speech.references, strict=True)
    ]
    filled = with_filler_entries(dictionary)
    scorers = {
        "MDSA": ActivityScorer(dictionary, "mdsa"),
        "MDLASA": ActivityScorer(dictionary, "mdlasa"),
        "Two-way": ActivityScorer(dictionary, "two-way"),
        "Longest entry": ActivityScorer(build_entry_length_control(dictionary), "mdlasa"),
        "Shuffled": ActivityScorer(shuffle_entries(dictionary), "mdlasa"),
        "Filled MDSA": ActivityScorer(filled, "mdsa"),
        "Filled MDLASA": ActivityScorer(filled, "mdlasa"),
        "Filled, shuffled": ActivityScorer(shuffle_entries(filled), "mdlasa"),
        "Filled, longest entry": ActivityScorer(build_entry_length_control(filled), "mdlasa"),
    }
    return {"Unguided": np.array(unguided)} | {
        name: speech.count_words(
            (scorer.find_paths(lattice, 1)[0] for lattice in speech.lattices), counter
        )
        for name, scorer in scorers.items()
    }


def describe_lattices(speech: SimulatedSpeech, counter: WordCounter) -> str:
    oracle_paths = (
        oracle_path(*pair)[0] for pair in zip(speech.lattices, speech.references, strict=True)
    )
    oracle = speech.count_words(oracle_paths, counter)
    paths = [*map(compute_log10_path_count, speech.lattices)]
    return (
        f"{len(oracle)} sentences, {sum(map(len, speech.references)):,} words. The geometric mean "
        f"of the number of paths is 10^{np.mean(paths):.1f}. "
        f"The best path of all has {compute_percentage(oracle):.1f}% of the words right.\n"
    )


def format_genre_table(speech: SimulatedSpeech, systems: Mapping[str, Array]) -> str:
    def format_row(
        name: str, column: int = CORRECT, selection: Array | slice = slice(None)
    ) -> list[str]:
        return [
            name,
            *(
                f"{compute_percentage(counts[selection], column):.1f}"
                for counts in systems.values()
            ),
        ]

    rows = [
        format_row(genre, selection=speech.genre == genre) for genre in dict.fromkeys(speech.genre)
    ]
    rows += [format_row("**All**"), ["The paper", *(_PAPER.get(name, "") for name in systems)]]
    rows += [format_row("Content words", CONTENT_CORRECT), format_row("Word error rate", ERRORS)]
    return format_markdown_table(("% of words right", *systems), rows)


def format_gain_table(
    speech: SimulatedSpeech, systems: Mapping[str, Array], pairs: Iterable[tuple[str, str]]
) -> str:
    """Format the percentage of words correct and the gain of each (system, baseline) pair."""
    rows = (
        (
            name,
            baseline,
            *(
                f"{compute_percentage(systems[name], column):.1f}"
                for column in (CORRECT, CONTENT_CORRECT, ERRORS)
            ),
            *(
                f"{estimate_gain(systems[name], systems[baseline], speech.passage, content):+.1f}"
                for content in (False, True)
            ),
        )
        for name, baseline in pairs
    )
    heading = ("System", "Against", "All", "Content", "WER", "Gain, all", "Gain, content")
    return format_markdown_table(heading, rows)
