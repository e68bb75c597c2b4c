"""Building a lattice from a beam search's timed hypotheses."""

import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from semlat.lattice.build import END, Graph, build_lattice
from semlat.lattice.core import EPSILON, Lattice
from semlat.lattice.timing import Word
from semlat.lattice.transcripts import find_differences


def merge_hypotheses(
    id: str, hypotheses: Sequence[Sequence[Word]], scores: Mapping[str, Sequence[float]]
) -> Lattice:
    """Return a lattice in which each hypothesis leaves the first one only where they differ.

    Every hypothesis is a path with its own scores. Further paths combine the differences of
    several hypotheses, and add their score differences. Repeats of earlier words are dropped.

    Args:
        id: The utterance id.
        hypotheses: At least one, best first. All words have times.
        scores: Columns of natural-log scores, one per hypothesis. Each column gets weight 1.
    """
    best = hypotheses[0]
    best_texts = [word.word for word in best]
    columns = np.array(list(scores.values()), float).T
    last_end = max((words[-1].end or 0.0 for words in hypotheses if words), default=0.0)
    # State 2i ends word i - 1, and state 2i + 1 starts word i.
    times = [0.0, *_list_times(best), last_end]
    no_scores = np.zeros(len(scores))
    arcs = [(x, x + 1, text, no_scores) for x, text in enumerate(_list_labels(best))]
    arcs.append((len(times) - 1, END, "", columns[0]))
    seen_texts = {tuple(best_texts)}
    for words, row in zip(hypotheses, columns, strict=True):
        texts = tuple(word.word for word in words)
        if texts in seen_texts:
            continue
        seen_texts.add(texts)
        differences = find_differences(best_texts, list(texts))
        source, target = 2 * differences[0].first.start, 2 * differences[-1].first.stop + 1
        middle = words[differences[0].second.start : differences[-1].second.stop]
        states = [source, *range(len(times), len(times) + 2 * len(middle)), target]
        times += np.clip(_list_times(middle), times[source], times[target]).tolist()
        for pair, text in zip(itertools.pairwise(states), _list_labels(middle), strict=True):
            arcs.append((*pair, text, row - columns[0] if pair[0] == source else no_scores))
    labels = {"": EPSILON}
    label = np.array([labels.setdefault(arc[2], len(labels)) for arc in arcs])
    sources, targets = np.array([arc[:2] for arc in arcs]).T
    arc_scores = dict(zip(scores, np.array([arc[3] for arc in arcs]).T.copy(), strict=True))
    start_times = np.array(times)[sources]
    end_times = np.where(targets == END, last_end, np.array(times)[targets])
    graph = Graph(0, sources, targets, label, list(labels), arc_scores, (start_times, end_times))
    return build_lattice(id, graph, dict.fromkeys(scores, 1.0))


def _list_times(words: Sequence[Word]) -> list[float]:
    return [time or 0.0 for word in words for time in (word.start, word.end)]


def _list_labels(words: Sequence[Word]) -> list[str]:
    """Put an epsilon before, between and after the words."""
    return ["", *(text for word in words for text in (word.word, ""))]
