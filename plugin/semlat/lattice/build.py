"""Building a validated, topologically sorted Lattice from a graph or an N-best list."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from semlat.arrays import Bools, Floats, Ints
from semlat.errors import InputError
from semlat.jit import kernel
from semlat.lattice.core import EPSILON, SCORE, WORDS, Alignment, Lattice
from semlat.lattice.symbols import EPSILON_SYMBOLS

END = -1
"""The target of an arc that ends the utterance. Such an arc carries a state's final weight."""

MAX_WEIGHT = 1e9
_MAX_SCORE = 1e30


class NoPathError(InputError):
    """The lattice is well formed, but accepts nothing."""


@dataclass(frozen=True)
class Graph:
    """Arcs in any order, between states with any non-negative numbers, or to END."""

    start: int
    source: Ints
    target: Ints
    label: Ints
    vocabulary: Sequence[str]
    scores: Mapping[str, Floats]
    arc_times: tuple[Floats, Floats] | None = None
    """The start and end time of each arc, in seconds."""
    alignment: Alignment | None = None


def build_lattice(id: str, graph: Graph, weights: Mapping[str, float]) -> Lattice:
    """Sort a graph, dropping arcs that score minus infinity or lie on no complete path.

    Args:
        id: The utterance id.
        graph: The arcs. All its arrays have one element per arc.
        weights: The weight of each score column. The `words` column is added, with default 0.

    Raises:
        InputError: If `graph` has a cycle, no complete path, or a NaN or infinitely high score.
    """
    return build_with_arc_map(id, graph, weights)[0]


def build_with_arc_map(id: str, graph: Graph, weights: Mapping[str, float]) -> tuple[Lattice, Ints]:
    """Return the result of `build_lattice`, and the index in `graph` of each of its arcs."""
    try:
        arcs, source, target = _sort_arcs(graph)
        vocabulary, label = _compact_vocabulary(graph.vocabulary, graph.label[arcs])
    except InputError as error:
        raise error.add_location(utterance=id) from None
    scores = {name: column[arcs] for name, column in graph.scores.items()}
    scores[WORDS] = (label != EPSILON).astype(np.float64)
    times = None
    if graph.arc_times is not None:
        starts, ends = graph.arc_times
        times = np.zeros(target[-1] + 1)
        times[source] = starts[arcs]
        times[-1] = ends[arcs[target == target[-1]]].max()
    alignment = None if graph.alignment is None else graph.alignment.take(arcs)
    weights = {WORDS: 0.0, **weights}
    return Lattice(id, vocabulary, source, target, label, scores, weights, times, alignment), arcs


def from_hypotheses(
    id: str,
    hypotheses: Sequence[str | Sequence[str]],
    scores: Mapping[str, Sequence[float] | Floats],
    word_times: Sequence[Sequence[tuple[float, float]]] | None = None,
) -> Lattice:
    """Build a lattice with one path for each hypothesis of an N-best list.

    Args:
        id: The utterance id.
        hypotheses: Each is a sequence of words, or a string that is split at whitespace.
        scores: Columns of natural-log scores, one per hypothesis. Each column gets weight 1.
        word_times: For each hypothesis, each word's start and end in seconds.

    Raises:
        InputError: If `hypotheses` is empty or a single string, or a column has another length.
    """
    if isinstance(hypotheses, str):
        raise InputError(f"hypotheses must be a list, got the string {hypotheses!r}", utterance=id)
    for name, values in scores.items():
        if len(values) != len(hypotheses):
            cause = f"column {name} has {len(values)} scores for {len(hypotheses)} hypotheses"
            raise InputError(cause, utterance=id)
    hypotheses = [
        hypothesis.split() if isinstance(hypothesis, str) else hypothesis
        for hypothesis in hypotheses
    ]
    arc_times = None
    if word_times is not None:  # an epsilon arc spans the gap before each word
        hypotheses = [[arc for word in words for arc in ("", word)] for words in hypotheses]
        starts = [np.append(0.0, spans) for spans in word_times]
        ends = [np.append(times[1:], times[-1]) for times in starts]
        arc_times = np.concatenate(starts), np.concatenate(ends)
    labels = {"": EPSILON}
    label = np.array(
        [labels.setdefault(word, len(labels)) for words in hypotheses for word in (*words, "")], int
    )
    last_arcs = np.cumsum([len(words) + 1 for words in hypotheses], dtype=int) - 1
    source = np.arange(len(label))
    target = source + 1
    source[last_arcs[:-1] + 1] = 0
    target[last_arcs] = END
    columns = {name: np.zeros(len(label)) for name in scores}
    for name, values in scores.items():
        columns[name][last_arcs] = values
    graph = Graph(0, source, target, label, list(labels), columns, arc_times)
    return build_lattice(id, graph, dict.fromkeys(scores, 1.0))


def build_empty_lattice(id: str) -> Lattice:
    """Build a lattice whose only path has no words."""
    return from_hypotheses(id, [[]], {SCORE: [0.0]})


def _sort_arcs(graph: Graph) -> tuple[Ints, Ints, Ints]:
    if len(graph.source) == 0:
        raise NoPathError("the lattice is empty")
    is_finite = _compute_finite_mask(graph)
    source, target = graph.source.astype(np.int64), graph.target.astype(np.int64)
    start = int(graph.start)
    end = max(start, int(source.max()), int(target.max())) + 1
    target[target == END] = end
    if end > 4 * len(source):  # bound memory by the arc count, not by the state numbers
        states, dense_states = np.unique(np.r_[source, target, start, end], return_inverse=True)
        source, target = np.split(dense_states[:-2].astype(np.int64), 2)
        start = int(dense_states[-2])
        end = len(states) - 1
    arcs, new_state, is_acyclic = _sort_topologically(source, target, is_finite, start, end)
    if not is_acyclic:
        raise InputError("the lattice has a cycle")
    if len(arcs) == 0:
        raise NoPathError("no path leads from the start to a final state")
    return arcs, new_state[source[arcs]], new_state[target[arcs]]


def _compute_finite_mask(graph: Graph) -> Bools:
    is_finite = np.ones(len(graph.source), bool)
    for name, column in graph.scores.items():
        is_valid = column < _MAX_SCORE
        if not is_valid.all():
            arc = int(np.argmin(is_valid))
            value = "NaN" if np.isnan(column[arc]) else column[arc]
            raise InputError(
                f"the {name} score of an arc from state {graph.source[arc]} is {value}"
            )
        is_finite &= column > -_MAX_SCORE
    return is_finite


def _compact_vocabulary(vocabulary: Sequence[str], label: Ints) -> tuple[tuple[str, ...], Ints]:
    """Drop unused and duplicate words, and map sentence boundary symbols to epsilon."""
    labels = {"": EPSILON}
    used_labels = np.flatnonzero(np.bincount(label))
    new_label = np.zeros(len(vocabulary), np.int32)
    words = (vocabulary[old_label] for old_label in used_labels.tolist())
    new_label[used_labels] = [
        EPSILON if word in EPSILON_SYMBOLS else labels.setdefault(word, len(labels))
        for word in words
    ]
    if "\n" in "".join(labels):  # every output format is line-based
        raise InputError("a word has a line break in it")
    return tuple(labels), new_label[label]


@kernel
def _sort_topologically(
    source: Ints, target: Ints, is_finite: Bools, start: int, end: int
) -> tuple[Ints, Ints, bool]:
    """Return the sorted arcs on complete paths, each state's new number, and acyclicity.

    One depth-first search: states finish in reverse topological order, and by then it is
    known whether they reach the end.
    """
    first_arc = np.full(end + 1, -1, np.int64)
    next_arc = np.empty(len(source), np.int64)
    for arc in range(len(source) - 1, -1, -1):
        if is_finite[arc]:
            next_arc[arc] = first_arc[source[arc]]
            first_arc[source[arc]] = arc

    unvisited, on_stack, dead_end, coaccessible = 0, 1, 2, 3
    status = np.zeros(end + 1, np.int64)
    status[start] = on_stack
    status[end] = coaccessible
    cursor = first_arc.copy()
    stack = np.empty(end + 1, np.int64)
    stack[0] = start
    depth = 1
    new_state = np.zeros(end + 1, np.int64)
    coaccessible_count = 1
    arcs = np.empty(len(source), np.int64)
    output_start = len(arcs)
    while depth > 0:
        state = stack[depth - 1]
        arc = cursor[state]
        if arc >= 0:
            cursor[state] = next_arc[arc]
            if status[target[arc]] == on_stack:
                return arcs[:0], new_state, False
            if status[target[arc]] == unvisited:
                status[target[arc]] = on_stack
                stack[depth] = target[arc]
                depth += 1
            continue
        depth -= 1
        block_end = output_start
        arc = first_arc[state]
        while arc >= 0:
            if status[target[arc]] == coaccessible:
                output_start -= 1
                arcs[output_start] = arc
            arc = next_arc[arc]
        for offset in range((block_end - output_start) // 2):  # restore the input order
            low = output_start + offset
            high = block_end - 1 - offset
            arcs[low], arcs[high] = arcs[high], arcs[low]
        status[state] = coaccessible if output_start < block_end else dead_end
        if status[state] == coaccessible:
            new_state[state] = coaccessible_count
            coaccessible_count += 1
    for state in range(end + 1):
        new_state[state] = coaccessible_count - 1 - new_state[state]
    return arcs[output_start:], new_state, True
