"""Time grammar search on CTC scores beside k2, with the same graph and beam, on one core.

    .venv-k2/bin/python -m benchmarks.ctc SCORES --tokens tokens.txt --grammar GRAMMAR

Each side's time runs from an utterance's log probabilities to its best path.
"""

import argparse
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import k2
import numpy as np
import torch

import semlat
from semlat.arrays import Floats, Ints
from semlat.ctc.emissions import compute_log_probabilities
from semlat.formats.scores import read_scores
from semlat.grammar.network import END, OTHER

REPEATS = 3


def build_decoding_graph(recogniser: semlat.CtcRecogniser) -> k2.Fsa:
    """CTC's topology composed with semlat's token automaton. Labels are the search's columns."""
    search = recogniser.search.token_grammar.selector.finite_state
    if search is None:
        raise SystemExit("k2 needs a finite-state grammar")
    first_arc, word, target, weight = search.automaton
    final = len(first_arc) - 1
    source = np.repeat(np.arange(final), np.diff(first_arc))
    arcs = zip(
        source,
        np.where(word == END, final, target),
        np.where(word == END, -1, word - OTHER),
        weight,
        strict=True,
    )
    grammar = k2.Fsa.from_str(
        "".join(f"{a} {b} {label} {w}\n" for a, b, label, w in arcs) + f"{final}\n"
    )
    topology = k2.ctc_topo(len(recogniser.search.columns) - 1)
    return k2.create_fsa_vec(
        [k2.arc_sort(k2.connect(k2.compose(k2.arc_sort(topology), k2.arc_sort(grammar))))]
    )


def time_search(
    name: str, run: Callable[[Floats], Any], utterances: list[Floats]
) -> tuple[float, list[Any]]:
    run(utterances[0])
    seconds = []
    for _ in range(REPEATS):
        start_time = time.perf_counter()
        results = [run(utterance) for utterance in utterances]
        seconds.append((time.perf_counter() - start_time) / len(utterances))
    print(f"| {name} | {1e3 * min(seconds):.2f} |", flush=True)
    return min(seconds), results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scores", type=Path, nargs="+", help=".npy files")
    parser.add_argument("--tokens", required=True)
    parser.add_argument("--grammar", required=True)
    args = parser.parse_args()
    os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    torch.set_num_threads(1)
    grammar = semlat.load_grammar(args.grammar)
    speller = semlat.Speller.read(args.tokens)
    graph_recogniser, chart_recogniser = (
        semlat.CtcRecogniser(grammar, speller, search=method)
        for method in ("finite-state", "chart")
    )
    utterances = [
        compute_log_probabilities(read_scores(path), len(speller.tokens)) for path in args.scores
    ]
    graph = build_decoding_graph(graph_recogniser)
    beam = graph_recogniser.search.beam

    def search_with_k2(logprobs: Floats) -> Ints:
        scores = (
            graph_recogniser.search.observe(logprobs, ends=True)
            .score[:-1]
            .reshape(1, -1, len(graph_recogniser.search.columns))
        )
        segments = torch.tensor([[0, 0, scores.shape[1]]], dtype=torch.int32)
        dense = k2.DenseFsaVec(torch.tensor(scores, dtype=torch.float32), segments)
        # The narrowest output beam and no floor on active states are k2's fastest settings.
        lattice = k2.intersect_dense_pruned(graph, dense, beam, 0.1, 1, 10_000)
        tokens = k2.shortest_path(lattice, use_double_scores=True).aux_labels
        return np.asarray(graph_recogniser.search.columns[tokens[tokens > 0].numpy()])

    def bind_search(recogniser: semlat.CtcRecogniser) -> Callable[[Floats], Ints]:
        def search(logprobs: Floats) -> Ints:
            derivation = recogniser.search.token_grammar.selector(
                recogniser.search.observe(logprobs, ends=True), beam
            )
            return (
                np.zeros(0, int)
                if derivation is None
                else recogniser.search.collapse(
                    recogniser.search.get_tokens(derivation.scans[:-1, 1])
                ).tokens
            )

        return search

    frames = np.mean([len(utterance) for utterance in utterances])
    print(f"{len(utterances)} utterances of {frames:.0f} frames on average\n")
    print("| Search | ms an utterance |\n|---|---|")
    k2_seconds, k2_paths = time_search("k2", search_with_k2, utterances)
    seconds, paths = time_search("finite-state", bind_search(graph_recogniser), utterances)
    _, chart_paths = time_search("chart", bind_search(chart_recogniser), utterances)
    time_search("finite-state, with words, meaning and confidence", graph_recogniser, utterances)
    equal_counts = [
        sum(np.array_equal(a, b) for a, b in zip(paths, other, strict=True))
        for other in (k2_paths, chart_paths)
    ]
    print(
        f"\n{k2_seconds / seconds:.1f} times k2. "
        f"Same best path: k2 {equal_counts[0]}, chart {equal_counts[1]}"
    )


if __name__ == "__main__":
    main()
