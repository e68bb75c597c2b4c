"""Viterbi beam search over a grammar that has been expanded into a finite-state automaton."""

from functools import cached_property, partial

import numpy as np

from semlat.arrays import Array, Floats, Ints
from semlat.grammar.automaton import Automaton
from semlat.grammar.network import OTHER
from semlat.jit import inner_kernel, kernel
from semlat.search.earley.chart import MAX_CHART_RECORDS, Derivation, build_record_limit_error
from semlat.search.earley.kernels import NONE
from semlat.search.observations import (
    BUFFER_FULL,
    EPSILON_TRANSITION,
    NO_REPEAT,
    Observations,
    match_arcs,
)
from semlat.search.viterbi.frame_search import FrameSearch, trace_path
from semlat.search.viterbi.token_passing import build_ctc_graph, build_frame_scores
from semlat.workspaces import WorkspacePool

_MAX_TOKENS = 2 * MAX_CHART_RECORDS
_TOKENS_FULL = -2
_MATCHES_FULL = -3
_TOKEN = np.dtype(
    [
        ("score", "f8"),
        *((name, "i4") for name in ("state", "previous", "position", "label", "node", "next")),
    ],
    align=True,
)
"""`position` is the arc that led to `node`, and `next` links the tokens of one node."""


class _Workspace:
    def __init__(self, state_count: int) -> None:
        self.tokens = np.empty(1 << 14, _TOKEN)
        self.token_index_by_state = np.zeros(state_count, np.int32)
        self.matches = np.empty((1 << 10, 2), np.int64)


class FiniteStateSearch:
    """A Viterbi decoder for `automaton`. It pickles, and threads can share it."""

    def __init__(self, automaton: Automaton) -> None:
        self.automaton = automaton
        self._workspaces = WorkspacePool(partial(_Workspace, len(automaton.first_arc)))

    def search(self, observations: Observations, beam: float) -> Derivation | None:
        """Return the best path within `beam` nats, or None. Its steps include no rules.

        Raises:
            InputError: If the search exceeds its record limit.
        """
        if observations.repeat[0] != NO_REPEAT:
            return self._search_frames(observations, beam)
        with self._workspaces.acquire() as workspace:
            return self._search_graph(observations, float(beam), workspace)

    def _search_graph(
        self, observations: Observations, beam: float, workspace: _Workspace
    ) -> Derivation | None:
        while True:
            tokens, matches = workspace.tokens, workspace.matches
            last = _search_nodes(
                self.automaton, observations, beam, tokens, workspace.token_index_by_state, matches
            )
            if last == NONE:
                return None
            if last == _MATCHES_FULL:
                workspace.matches = np.empty((4 * len(matches), 2), np.int64)
            elif last != _TOKENS_FULL:
                steps = trace_path(tokens, last)[1:]  # The start token has no arc.
                return Derivation(float(tokens["score"][last]), steps)
            elif len(tokens) < _MAX_TOKENS:
                workspace.tokens = np.empty(min(4 * len(tokens), _MAX_TOKENS), _TOKEN)
            else:
                raise build_record_limit_error()

    @cached_property
    def _ctc_search(self) -> FrameSearch:
        return FrameSearch(build_ctc_graph(self.automaton))

    def _search_frames(self, observations: Observations, beam: float) -> Derivation | None:
        frame_count = int(observations.row[-1])  # including the END frame
        width = (len(observations.row) - 1) // frame_count
        frames = build_frame_scores(observations.score[:-1].reshape(-1, width))
        path = self._ctc_search.search(frames, beam)
        return path and Derivation(path.score, _expand_onsets(path.steps, width))


@kernel
def _expand_onsets(onsets: Ints, width: int) -> Ints:
    """Convert the (label, first frame) of each word or blank to a (label, arc) for every frame."""
    steps = np.empty((onsets[-1, 1] + 1, 2), np.int64)
    index = column = 0
    for frame in range(len(steps)):
        label = EPSILON_TRANSITION
        if onsets[index, 1] == frame:
            label = onsets[index, 0]
            column = max(label - OTHER, 0)
            index += 1
        steps[frame, 0], steps[frame, 1] = label, frame * width + column
    return steps


@kernel
def _search_nodes(
    automaton: Automaton,
    observations: Observations,
    beam: float,
    tokens: Array,
    token_index_by_state: Ints,
    matches: Ints,
) -> int:
    """Return the best final token's index, NONE, _TOKENS_FULL or _MATCHES_FULL."""
    first_tokens = np.full(len(observations.row), NONE, np.int32)
    best_scores = np.full(observations.row[-1] + 1, -np.inf)
    buffers = tokens, token_index_by_state, matches, first_tokens, best_scores
    return _propagate_tokens(automaton, observations, beam, buffers)


@inner_kernel
def _propagate_tokens(
    automaton: Automaton,
    observations: Observations,
    beam: float,
    buffers: tuple[Array, Ints, Ints, Ints, Floats],
) -> int:
    tokens, token_index_by_state, matches, first_tokens, best_scores = buffers
    start = tokens[0]
    start["score"] = best_scores[0] = 0.0
    start["state"] = start["node"] = first_tokens[0] = 0
    start["previous"] = start["next"] = NONE
    token_count = 1
    for node in range(len(first_tokens) - 1):
        if first_tokens[node] == NONE:
            continue
        threshold = best_scores[observations.row[node]] - beam

        # Recombine the node's tokens by state.
        index = first_tokens[node]
        while index != NONE:
            token = tokens[index]
            competitor = token_index_by_state[token["state"]]
            has_competitor = (
                competitor < token_count
                and tokens[competitor]["node"] == node
                and tokens[competitor]["state"] == token["state"]
            )
            if not has_competitor or token["score"] > tokens[competitor]["score"]:
                token_index_by_state[token["state"]] = index
            index = token["next"]

        next_index = first_tokens[node]
        while next_index != NONE:
            index = next_index
            token = tokens[index]
            next_index = token["next"]
            state = token["state"]
            if token_index_by_state[state] != index or token["score"] < threshold:
                continue
            begin, end = automaton.first_arc[state], automaton.first_arc[state + 1]
            count = match_arcs(observations, node, automaton.word, begin, end, -np.inf, matches)
            if count == BUFFER_FULL:
                return _MATCHES_FULL
            if token_count + count > len(tokens):
                return _TOKENS_FULL
            for pair in range(count):
                arc, transition = matches[pair, 0], matches[pair, 1]
                is_epsilon = transition == EPSILON_TRANSITION
                next_node = observations.target[arc]
                next_row = observations.row[next_node]
                weight = 0.0 if is_epsilon else automaton.weight[transition]
                score = token["score"] + observations.score[arc] + weight
                if score < best_scores[next_row] - beam or score == -np.inf:
                    continue
                best_scores[next_row] = max(best_scores[next_row], score)
                successor = tokens[token_count]
                successor["score"], successor["node"] = score, next_node
                successor["previous"], successor["position"] = index, arc
                successor["state"] = state if is_epsilon else automaton.target[transition]
                successor["label"] = (
                    EPSILON_TRANSITION if is_epsilon else automaton.word[transition]
                )
                successor["next"] = first_tokens[next_node]
                first_tokens[next_node] = token_count
                token_count += 1

    best_index = index = first_tokens[-1]
    while index != NONE:
        if tokens[index]["score"] > tokens[best_index]["score"]:
            best_index = index
        index = tokens[index]["next"]
    return int(best_index)
