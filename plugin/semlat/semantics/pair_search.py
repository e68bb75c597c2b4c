"""Searching a lattice for the path with the best mean score over all its pairs of words.

The objective is a path's own score plus that mean. It does not split into a sum over arcs, so no
search here is sure to be exact. All three visit the states in order and keep the best few
histories at each. They differ in how many they keep, and in how they rank a history before its
suffix is known.
"""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Floats, Ints, compute_row_splits, make_readonly_array
from semlat.jit import inner_kernel, kernel

NO_WORD = -1

_RANK_BY_LOOKAHEAD, _RANK_BY_COMPLETE_PATH = 0, 1
_HASH_MODULUS, _HASH_FACTOR = (1 << 46) - 21, 65_599
_HISTORY = np.dtype(
    [
        *((name, "f8") for name in ("rank", "score", "pair_sum")),
        ("hash", "i8"),
        *((name, "i4") for name in ("word_count", "word", "arc", "previous")),
    ],
    align=True,
)


class PairSearchGraph(NamedTuple):
    """A lattice as plain arrays. `word` indexes `pair_score`, which is symmetric."""

    first_arc: Ints
    target: Ints
    word: Ints
    score: Floats
    pair_score: Floats

    @property
    def source(self) -> Ints:
        return np.repeat(np.arange(len(self.first_arc) - 1), np.diff(self.first_arc))


class SuffixEstimate(NamedTuple):
    """For each state, an estimate of the path from it to the final state."""

    word_count: Floats
    pair_sum: Floats
    """The sum of the scores of the suffix's word pairs."""
    cross_scores: Floats
    """Shape (states, words): the sum of the scores of the suffix's words with each word."""


class ScoredPath(NamedTuple):
    value: float
    path: Ints


def search_mdsa(graph: PairSearchGraph, n: int) -> list[ScoredPath]:
    """Run the Meaning-Driven Search Algorithm, and return up to `n` paths, best first.

    Each state keeps only its best history, as in uniform-cost search.
    """
    return _SearchPass(
        graph, _build_empty_suffixes(graph), _RANK_BY_COMPLETE_PATH, 1, n
    ).get_paths()


def search_mdlasa(
    graph: PairSearchGraph, transition_probability: Floats, n: int
) -> list[ScoredPath]:
    """Run the Meaning-Driven Look-Ahead Search Algorithm, and return up to `n` paths.

    A history's look-ahead score is its mean score with the words that may follow, weighted by the
    fraction of the utterance that remains. `transition_probability` is conditional on the source.
    """
    return _SearchPass(
        graph,
        SuffixEstimate(*_compute_expected_suffixes(graph, transition_probability)),
        _RANK_BY_LOOKAHEAD,
        1,
        n,
    ).get_paths()


def search_two_way(
    graph: PairSearchGraph, transition_probability: Floats, n: int, width: int
) -> list[ScoredPath]:
    """Run beam searches in alternating directions, ranking by a complete path's objective.

    Each completes a history with the best that the search before had for that state, coming from
    the other end, and so it cannot do worse than that one. There are three series. They start from
    MDLASA, from a beam search with expected suffixes, and from one with optimistic suffixes.
    """
    reversed_graph, original_arc = _reverse_graph(graph)
    expected = SuffixEstimate(*_compute_expected_suffixes(graph, transition_probability))
    paths = []
    for initial_pass in (
        _SearchPass(graph, expected, _RANK_BY_LOOKAHEAD, 1, 1),
        _SearchPass(graph, expected, _RANK_BY_COMPLETE_PATH, width, 1),
        _SearchPass(
            graph,
            SuffixEstimate(*_compute_optimistic_suffixes(graph)),
            _RANK_BY_COMPLETE_PATH,
            width,
            1,
        ),
    ):
        backward = _SearchPass(
            reversed_graph, initial_pass.build_suffix_estimate(), _RANK_BY_COMPLETE_PATH, width, n
        )
        paths += [
            ScoredPath(value, original_arc[path[::-1]]) for value, path in backward.get_paths()
        ]
        paths += _SearchPass(
            graph, backward.build_suffix_estimate(), _RANK_BY_COMPLETE_PATH, width, n
        ).get_paths()
    return sorted(paths, key=lambda scored_path: -scored_path.value)


class _SearchPass:
    """State s keeps its histories from `s * width` on. The last state keeps `n` of them."""

    def __init__(
        self, graph: PairSearchGraph, suffix: SuffixEstimate, ranking: int, width: int, n: int
    ) -> None:
        self._graph = graph
        self._width = width
        self._final_offset = (len(graph.first_arc) - 2) * width
        self._histories = np.zeros(self._final_offset + n, _HISTORY)
        self._histories["rank"] = -np.inf
        _extend_histories(graph, suffix, ranking, width, self._histories)

    def get_paths(self) -> list[ScoredPath]:
        values = self._histories["rank"][self._final_offset :]
        order = np.argsort(-values, kind="stable")[: np.count_nonzero(values > -np.inf)]
        return [
            ScoredPath(
                values[history_index],
                _trace_path(self._histories, self._final_offset + history_index),
            )
            for history_index in order
        ]

    def build_suffix_estimate(self) -> SuffixEstimate:
        """Return each state's best history, for a search in the other direction."""
        ranks = self._histories["rank"][: self._final_offset].reshape(-1, self._width)
        best = np.append(np.arange(0, self._final_offset, self._width) + ranks.argmax(axis=1), 0)[
            ::-1
        ]
        best_histories = self._histories[best]
        cross_scores = _sum_rows(self._graph.pair_score, self._histories, best.copy())
        return SuffixEstimate(
            best_histories["word_count"].astype(np.float64),
            best_histories["pair_sum"].copy(),
            cross_scores,
        )


def _build_empty_suffixes(graph: PairSearchGraph) -> SuffixEstimate:
    state_count = len(graph.first_arc) - 1
    return SuffixEstimate(
        np.zeros(state_count), np.zeros(state_count), np.zeros((state_count, len(graph.pair_score)))
    )


def _reverse_graph(graph: PairSearchGraph) -> tuple[PairSearchGraph, Ints]:
    """Return the reversed graph, and the original index of each of its arcs."""
    final_state = len(graph.first_arc) - 2
    arcs = np.argsort(final_state - graph.target, kind="stable")
    first_arc = compute_row_splits(
        np.bincount(final_state - graph.target, minlength=final_state + 1)
    )
    target = make_readonly_array(final_state - graph.source[arcs], np.int32)
    reversed_graph = PairSearchGraph(
        first_arc, target, graph.word[arcs], graph.score[arcs], graph.pair_score
    )
    return reversed_graph, arcs


@kernel
def _compute_expected_suffixes(
    graph: PairSearchGraph, transition_probability: Floats
) -> tuple[Floats, Floats, Floats]:
    state_count = len(graph.first_arc) - 1
    word_count = np.zeros(state_count)
    pair_sum = np.zeros(state_count)
    cross_scores = np.zeros((state_count, len(graph.pair_score)))
    for state in range(state_count - 2, -1, -1):
        for arc in range(graph.first_arc[state], graph.first_arc[state + 1]):
            word, target = graph.word[arc], graph.target[arc]
            word_count[state] += transition_probability[arc] * (
                word_count[target] + (word != NO_WORD)
            )
            pair_sum[state] += transition_probability[arc] * pair_sum[target]
            _add_scaled(cross_scores[state], cross_scores[target], transition_probability[arc])
            if word != NO_WORD:
                pair_sum[state] += transition_probability[arc] * cross_scores[target, word]
                _add_scaled(
                    cross_scores[state], graph.pair_score[word], transition_probability[arc]
                )
    return word_count, pair_sum, cross_scores


@kernel
def _compute_optimistic_suffixes(graph: PairSearchGraph) -> tuple[Floats, Floats, Floats]:
    """Return the minimum word count and the maximum sums, each over all suffixes separately.

    This retains a word that has one strong partner, which a mean over suffixes would dilute.
    """
    state_count = len(graph.first_arc) - 1
    word_count = np.full(state_count, np.inf)
    pair_sum = np.zeros(state_count)
    cross_scores = np.zeros((state_count, len(graph.pair_score)))
    word_count[-1] = 0.0
    for state in range(state_count - 2, -1, -1):
        for arc in range(graph.first_arc[state], graph.first_arc[state + 1]):
            word, target = graph.word[arc], graph.target[arc]
            source_scores = cross_scores[state]
            target_scores = cross_scores[target]
            is_word = word != NO_WORD
            word_count[state] = min(word_count[state], word_count[target] + is_word)
            pair_sum[state] = max(
                pair_sum[state], pair_sum[target] + (target_scores[word] if is_word else 0.0)
            )
            for other_word in range(len(source_scores)):
                gain = graph.pair_score[word, other_word] if is_word else 0.0
                source_scores[other_word] = max(
                    source_scores[other_word], target_scores[other_word] + gain
                )
    return word_count, pair_sum, cross_scores


@inner_kernel
def _add_scaled(total: Floats, row: Floats, factor: float) -> None:
    for column in range(len(row)):
        total[column] += factor * row[column]


@kernel
def _sum_rows(pair_score: Floats, histories: Array, best_histories: Ints) -> Floats:
    sums = np.zeros((len(best_histories), len(pair_score)))
    for row in range(len(best_histories)):
        history_index = best_histories[row]
        while history_index > 0:
            if histories[history_index]["word"] != NO_WORD:
                _add_scaled(sums[row], pair_score[histories[history_index]["word"]], 1.0)
            history_index = histories[history_index]["previous"]
    return sums


@kernel
def _extend_histories(
    graph: PairSearchGraph, suffix: SuffixEstimate, ranking: int, width: int, histories: Array
) -> None:
    """Extend each history along each arc. Time is arcs times `width` times a path's words.

    History 0 is the empty one. A hash of its words keeps one sentence from filling a state's slots.
    """
    final_state = len(graph.first_arc) - 2
    history_words = np.empty(final_state + 1, np.int64)
    min_rank = np.full(final_state + 1, -np.inf)
    histories[0]["rank"] = 0.0
    for history_index in range(final_state * width):
        history = histories[history_index]
        state = history_index // width
        if history["rank"] == -np.inf:
            continue
        history_length = 0
        ancestor = history_index
        while ancestor > 0:
            history_words[history_length] = histories[ancestor]["word"]
            history_length += int(history_words[history_length] != NO_WORD)
            ancestor = histories[ancestor]["previous"]

        for arc in range(graph.first_arc[state], graph.first_arc[state + 1]):
            word, target = graph.word[arc], graph.target[arc]
            word_count = history_length
            pair_sum = history["pair_sum"]
            word_hash = history["hash"]
            cross_sum = 0.0
            for index in range(history_length):
                cross_sum += suffix.cross_scores[target, history_words[index]]
            if word != NO_WORD:
                for index in range(history_length):
                    pair_sum += graph.pair_score[word, history_words[index]]
                word_count += 1
                cross_sum += suffix.cross_scores[target, word]
                word_hash = (word_hash * _HASH_FACTOR + word + 1) % _HASH_MODULUS
            score = history["score"] + graph.score[arc]
            suffix_word_count = suffix.word_count[target]
            suffix_pair_sum = suffix.pair_sum[target]
            rank = score + _estimate_pair_mean(
                ranking, word_count, pair_sum, cross_sum, suffix_word_count, suffix_pair_sum
            )
            if rank > min_rank[target]:
                end = len(histories) if target == final_state else (target + 1) * width
                slots = histories[target * width : end]
                slot = slots[_find_slot(slots, word_hash)]
                if rank > slot["rank"]:
                    slot["rank"] = rank
                    slot["score"] = score
                    slot["pair_sum"] = pair_sum
                    slot["word_count"] = word_count
                    slot["word"] = word
                    slot["hash"] = word_hash
                    slot["arc"] = arc
                    slot["previous"] = history_index
                    min_rank[target] = slots[_find_slot(slots, -1)]["rank"]


@inner_kernel
def _estimate_pair_mean(
    ranking: int,
    word_count: int,
    pair_sum: float,
    cross_sum: float,
    suffix_word_count: float,
    suffix_pair_sum: float,
) -> float:
    """Estimate the mean pair score. `cross_sum` sums the scores between prefix and suffix."""
    total = word_count + suffix_word_count
    if ranking == _RANK_BY_COMPLETE_PATH:
        return (pair_sum + cross_sum + suffix_pair_sum) / max(total * (total - 1) / 2, 1.0)
    if word_count == 0:
        return 0.0
    prefix_mean = pair_sum / max(word_count * (word_count - 1) / 2, 1.0)
    lookahead_mean = cross_sum / max(word_count * suffix_word_count, 1e-9)
    return (word_count * prefix_mean + suffix_word_count * lookahead_mean) / total


@inner_kernel
def _find_slot(slots: Array, word_hash: int) -> int:
    """Return the slot with `word_hash`, else the first empty one, else the lowest ranked."""
    lowest = 0
    for index in range(len(slots)):
        if slots[index]["hash"] == word_hash or slots[index]["rank"] == -np.inf:
            return index
        if slots[index]["rank"] < slots[lowest]["rank"]:
            lowest = index
    return lowest


@kernel
def _trace_path(histories: Array, history_index: int) -> Ints:
    arcs = [0][:0]
    while history_index > 0:
        arcs.append(int(histories[history_index]["arc"]))
        history_index = histories[history_index]["previous"]
    return np.array(arcs[::-1], np.int64)
