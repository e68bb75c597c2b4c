"""The paper's four tables, with its figures. Times are process CPU time of the search alone."""

import math
import operator
import time
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from egs.digits.local.tasks import Case, Task

from semlat.arrays import Floats
from semlat.evaluation.markdown import format_markdown_table
from semlat.search.earley.chart import Derivation
from semlat.search.viterbi.token_passing import FrameGraph

Peer = Callable[[FrameGraph], Callable[[Floats, float], list[int]]]
"""Another toolkit's search of a graph: from frames and a beam to its best path's output labels."""

BEAMS = {"ULCD": (5, 10, 15), "RM": (10, 15, 20, 25), "CKCD": (5, 10, 15, 20, 25, 30)}

_REFERENCE_BEAMS = {"ULCD": math.inf, "RM": 35, "CKCD": 60}
"""For telling which paths a beam has lost."""
_UNPRUNED_CASE_COUNT = 8
_PEER_CASE_COUNT = 8
_MEMORY_CASE_COUNT = 35
_MIN_SECONDS = 2.0
_CASES_PER_ROUND = 5
_RESAMPLES = 2000
_PAPER_SIZES = {
    "ULCD": ("14, 1, 13", "1,994, 1,172, 517"),
    "RM": ("21,025, 4,744, 578", "1,017, 578, 1,017", "26,111, 13,017, 12,001"),
    "CKCD": ("83,688, 8,781, 21", "4,026, 1,919, 711"),
}
_PAPER_TIMES = {"ULCD": "1.9", "RM": "1.1", "CKCD": "1.2 tight; 0.7, 0.6 wide"}
_PAPER_ACCURACY = ("90, 94 at 0.20", "98, 98 at 0.30", "96, 98 at 0.35")
_PAPER_MEMORY = {
    "ULCD": "2,023 of 39,074: 19",
    "RM": "8,461 of 120,227: 14",
    "CKCD": "22,241 of 668,659: 30",
}


class Run(NamedTuple):
    paths: list[Any]
    seconds: Floats

    def count_equal_paths(self, other: "Run") -> int:
        """Count the paths that have the same score in both runs."""
        return sum(map(_has_equal_score, self.paths, other.paths))


class Comparison(NamedTuple):
    beam: float
    finite_state: Run
    chart: Run
    search_errors: tuple[int, int]
    """For each search, the utterances whose best path it missed."""


def time_searches(cases: Sequence[Any], *searches: Callable[[Any], Any]) -> list[Run]:
    """Time the searches in alternation, repeating fast ones and keeping each case's minimum."""
    runs = [Run([None] * len(cases), np.full(len(cases), np.inf)) for _ in searches]
    end = time.process_time() + _MIN_SECONDS
    while time.process_time() < end:
        for first in range(0, len(cases), _CASES_PER_ROUND):
            for run, search in zip(runs, searches, strict=True):
                for index, case in enumerate(cases[first : first + _CASES_PER_ROUND], first):
                    start_time = time.process_time()
                    run.paths[index] = search(case)
                    run.seconds[index] = min(run.seconds[index], time.process_time() - start_time)
    return runs


def bind_finite_state_search(beam: float) -> Callable[[Case], Derivation | None]:
    return lambda case: case.search.finite_state.search(case.frames, beam)


def bind_chart_search(beam: float) -> Callable[[Case], Derivation | None]:
    return lambda case: case.search.chart.search(case.frames, beam)


def compare_searches(task: Task) -> list[Comparison]:
    for case in {case.search: case for case in task.cases}.values():  # builds graphs, loads kernels
        for search in (case.search.finite_state, case.search.chart):
            search.search(case.frames, BEAMS[task.name][-1])
    (reference_run,) = time_searches(task.cases, bind_chart_search(_REFERENCE_BEAMS[task.name]))
    rows = []
    for beam in BEAMS[task.name]:
        graph_run, chart_run = time_searches(
            task.cases, bind_finite_state_search(beam), bind_chart_search(beam)
        )
        search_errors = (
            len(task.cases) - reference_run.count_equal_paths(graph_run),
            len(task.cases) - reference_run.count_equal_paths(chart_run),
        )
        rows.append(Comparison(beam, graph_run, chart_run, search_errors))
    return rows


def format_size_table(tasks: Sequence[Task]) -> str:
    rows = (
        (task.name, level, *(f"{count:,}" for count in size), _PAPER_SIZES[task.name][level])
        for task in tasks
        for level, size in enumerate(task.sizes)
    )
    return format_markdown_table(
        ("Task", "Level", "Rules", "Symbols", "Terminals", "The paper's"), rows
    )


def format_time_table(results: Sequence[tuple[Task, list[Comparison]]], peer: Peer | None) -> str:
    heading = ("Task", "Beam", "Paths lost: FSA, chart", "FSA ms", "Chart ms", "Chart / FSA")
    rows = [
        (
            task.name,
            row.beam,
            "{}, {}".format(*row.search_errors),
            *(f"{1000 * run.seconds.mean():.2f}" for run in (row.finite_state, row.chart)),
            format_ratio(row.chart.seconds, row.finite_state.seconds),
            peer_ratio,
            _PAPER_TIMES[task.name] * (row is comparisons[0]),
        )
        for task, comparisons in results
        for row, peer_ratio in zip(
            comparisons, _compare_with_peer(peer, task, comparisons), strict=True
        )
    ]
    return format_markdown_table((*heading, "k2 / FSA (same words)", "The paper's"), rows)


def format_accuracy_table(task: Task, comparisons: Sequence[Comparison]) -> str:
    rows = []
    for row, paper_figures in zip(
        comparisons, (*_PAPER_ACCURACY, *[""] * len(comparisons)), strict=False
    ):
        graph_correct, chart_correct = (
            mark_correct_paths(task, run) for run in (row.finite_state, row.chart)
        )
        percentages = (f"{100 * correct.mean():.1f}" for correct in (graph_correct, chart_correct))
        rows.append(
            (
                row.beam,
                *percentages,
                f"{(graph_correct > chart_correct).sum()}, {(chart_correct > graph_correct).sum()}",
                paper_figures,
            )
        )
    heading = ("Beam", "FSA % right", "Chart % right", "Right in only the FSA, only the chart")
    return format_markdown_table((*heading, "The paper's"), rows)


def format_memory_table(runs: Sequence[tuple[Task, float]]) -> str:
    """Measure each utterance in a new chart, since a chart never reduces its capacity."""
    rows = []
    for task, beam in runs:
        counts = []
        for case in subsample_cases(task.cases, _MEMORY_CASE_COUNT):
            eager, lazy = case.search.create_chart(), case.search.create_chart()
            eager.collects_every_frame = True
            for parser in (eager, lazy):
                parser.search(case.frames, beam)
            counts.append((eager.item_counts, lazy.item_counts, eager.record_counts))
        means = np.mean(counts, axis=0)
        cells = (f"{peak:,.0f} of {total:,.0f}: {total / peak:.0f}" for peak, total in means)
        rows.append((task.name, beam, *cells, _PAPER_MEMORY[task.name]))
    heading = ("Task", "Beam", "Items: peak of total", "Collecting only when full", "With wants")
    return format_markdown_table((*heading, "The paper's"), rows)


def format_identity_table(tasks: Sequence[Task]) -> str:
    """Compare unpruned searches, which are feasible only on the shortest utterances."""
    rows = []
    for task in tasks:
        cases = sorted(task.cases, key=lambda case: len(case.frames))[:_UNPRUNED_CASE_COUNT]
        searches = (
            bind_finite_state_search(math.inf),
            bind_chart_search(math.inf),
            bind_chart_search(_REFERENCE_BEAMS[task.name]),
        )
        graph_run, chart_run, reference_run = time_searches(cases, *searches)
        rows.append(
            (
                task.name,
                len(cases),
                graph_run.count_equal_paths(chart_run),
                graph_run.count_equal_paths(reference_run),
            )
        )
    return format_markdown_table(
        ("Task", "Unpruned", "Same path in both", "Same at the reference beam"), rows
    )


def mark_correct_paths(task: Task, run: Run) -> Floats:
    names = task.grammar.network.words
    hypotheses = [path and [names[word] for word in path.steps[:-1, 0]] for path in run.paths]
    return np.array(
        [words == case.words for words, case in zip(hypotheses, task.cases, strict=True)], float
    )


def format_ratio(numerators: Floats, denominators: Floats) -> str:
    """Format the ratio of the sums, with a 95% bootstrap interval over utterances."""
    samples = np.random.default_rng(0).integers(len(numerators), size=(_RESAMPLES, len(numerators)))
    low, high = np.percentile(
        numerators[samples].sum(axis=1) / denominators[samples].sum(axis=1), (2.5, 97.5)
    )
    return f"{numerators.sum() / denominators.sum():.2f} [{low:.2f}, {high:.2f}]"


def subsample_cases(cases: Sequence[Case], count: int) -> Sequence[Case]:
    return cases[:: max(len(cases) // count, 1)][:count]


def _compare_with_peer(
    peer: Peer | None, task: Task, comparisons: Sequence[Comparison]
) -> Iterator[str]:
    """Time the peer on a few utterances that have the same graph, since it is slow."""
    cases = [case for case in task.cases if case.search is task.cases[0].search][:_PEER_CASE_COUNT]
    search = peer and peer(cases[0].search.finite_state.graph)
    for row in comparisons:
        if search is None:
            yield "no k2"
            continue
        semlat_run, peer_run = time_searches(
            cases, bind_finite_state_search(row.beam), partial(_search_case, search, row.beam)
        )
        time_ratio = peer_run.seconds.sum() / semlat_run.seconds.sum()
        semlat_labels: list[list[int]] = [
            path.steps[:, 0].tolist() if path else [] for path in semlat_run.paths
        ]
        equal_count = sum(map(operator.eq, semlat_labels, peer_run.paths))
        yield f"{time_ratio:.0f} ({equal_count} of {len(cases)})"


def _search_case(
    search: Callable[[Floats, float], list[int]], beam: float, case: Case
) -> list[int]:
    return search(case.frames, beam)


def _has_equal_score(first: Derivation | None, second: Derivation | None) -> bool:
    """Compare scores to the precision of an arc weight. Homophones may tie."""
    if first is None or second is None:
        return first is second
    return math.isclose(first.score, second.score, abs_tol=1e-4)
