"""Time-synchronous Viterbi beam search over a `FrameGraph`."""

from functools import partial

import numpy as np

from semlat.arrays import Array, Floats, Ints, make_readonly_array
from semlat.jit import inner_kernel, kernel
from semlat.search.earley.chart import MAX_CHART_RECORDS, Derivation, build_record_limit_error
from semlat.search.earley.kernels import NONE
from semlat.search.viterbi.token_passing import (
    MIN_SCORE,
    NO_OUTPUT,
    TOKEN,
    FrameContext,
    FrameGraph,
    Frontier,
    initialize_frontier,
    propagate_token,
)
from semlat.workspaces import WorkspacePool

_HISTORY_RECORD = np.dtype(
    [(name, "i4") for name in ("previous", "label", "position", "new_index")]
)
_INITIAL_CAPACITY = 1 << 12
_MIN_CAPACITY_PER_RECORD = 4
"""The history grows if a garbage collection leaves less capacity than this."""
_HISTORY_FULL = -2


class _Workspace:
    def __init__(self, state_count: int) -> None:
        self.tokens = np.empty((2, state_count), TOKEN)
        self.token_index_by_state = np.zeros(state_count, np.uint32)
        self.history = np.empty(_INITIAL_CAPACITY, _HISTORY_RECORD)


class FrameSearch:
    """A Viterbi decoder for `graph`. It pickles, and threads can share it.

    Only arcs with an output label add a history record, and unreachable records are collected.
    """

    def __init__(self, graph: FrameGraph) -> None:
        self.graph = graph
        self._workspaces = WorkspacePool(partial(_Workspace, len(graph.states)))

    def search(self, frames: Floats, beam: float) -> Derivation | None:
        """Find the best path from state 0.

        Args:
            frames: Shape (frames, labels), from `build_frame_scores`.
            beam: The pruning beam, in nats.

        Returns:
            A derivation whose steps are (output label, frame), or None if no path survives.

        Raises:
            InputError: If the history exceeds MAX_CHART_RECORDS.
        """
        frames = make_readonly_array(frames, np.float64)
        beam = float(min(beam, -MIN_SCORE))
        with self._workspaces.acquire() as workspace:
            workspace.history, last, score = _search_frames(
                self.graph,
                frames,
                beam,
                workspace.tokens,
                workspace.token_index_by_state,
                workspace.history,
            )
            if last == _HISTORY_FULL:
                raise build_record_limit_error()
            return None if last == NONE else Derivation(score, trace_path(workspace.history, last))


@kernel
def _search_frames(
    graph: FrameGraph,
    frames: Floats,
    beam: float,
    tokens: Array,
    token_index_by_state: Ints,
    history: Array,
) -> tuple[Array, int, float]:
    """Return the history, which may be reallocated, and the best path's last record and score."""
    start = tokens[0, 0]
    start["score"], start["state"] = 0.0, 0
    start["history"], start["output_label"] = NONE, NO_OUTPUT
    frontier = 1, 0.0, 0
    history_size = 0
    for time in range(len(frames) + 1):
        active_tokens = tokens[time % 2, : frontier[0]]
        if len(active_tokens) == 0:
            return history, NONE, 0.0
        if history_size + len(active_tokens) > len(history):
            history_size = _compact_history(history[:history_size], active_tokens)
            demand = history_size + len(active_tokens)
            if demand > MAX_CHART_RECORDS:
                return history, _HISTORY_FULL, 0.0
            if _MIN_CAPACITY_PER_RECORD * demand > len(history):
                old_history = history
                capacity = min(2 * _MIN_CAPACITY_PER_RECORD * demand, MAX_CHART_RECORDS)
                history = np.empty(capacity, _HISTORY_RECORD)
                for index in range(history_size):
                    history[index] = old_history[index]
        if time < len(frames):
            next_tokens = tokens[1 - time % 2]
            context = FrameContext(graph, frames[time], beam, next_tokens, token_index_by_state)
            frontier, history_size = _propagate_tokens(
                context, active_tokens, frontier, history, history_size, time
            )
    _, best_score, best_state = frontier
    best_token = active_tokens[token_index_by_state[best_state]]
    _write_record(history[history_size], best_token, len(frames) - 1)
    return history, history_size, best_score


@inner_kernel
def _write_record(record: Array, token: Array, time: int) -> None:
    record["previous"] = token["history"]
    record["label"], record["position"] = token["output_label"], time


@inner_kernel
def _propagate_tokens(
    context: FrameContext,
    active_tokens: Array,
    frontier: Frontier,
    history: Array,
    history_size: int,
    time: int,
) -> tuple[Frontier, int]:
    _, best_score, best_state = frontier
    threshold = best_score - context.beam
    frontier = initialize_frontier(context, best_score, best_state)
    for index in range(len(active_tokens)):
        token = active_tokens[index]
        if token["score"] >= threshold:
            last = int(token["history"])
            if token["output_label"] != NO_OUTPUT:
                _write_record(history[history_size], token, time - 1)
                last = history_size
                history_size += 1
            frontier = propagate_token(context, 0, frontier, token["score"], token["state"], last)
    return frontier, history_size


@inner_kernel
def _compact_history(history: Array, active_tokens: Array) -> int:
    """Move the records that `active_tokens` can reach to the front, and return their count."""
    for index in range(len(history)):
        history[index]["new_index"] = NONE
    for token in active_tokens:
        index = token["history"]
        while index != NONE and history[index]["new_index"] == NONE:
            history[index]["new_index"] = 0  # Marks the record as reachable.
            index = history[index]["previous"]
    count = 0
    for index in range(len(history)):
        record = history[index]
        if record["new_index"] != NONE:
            previous = record["previous"]
            destination = history[count]
            destination["previous"] = NONE if previous == NONE else history[previous]["new_index"]
            destination["label"], destination["position"] = record["label"], record["position"]
            record["new_index"] = count
            count += 1
    for token in active_tokens:
        if token["history"] != NONE:
            token["history"] = history[token["history"]]["new_index"]
    return count


@kernel
def trace_path(records: Array, last: int) -> Ints:
    """Follow `previous` from `records[last]`, and return (label, position) rows in path order."""
    length = 0
    index = last
    while index != NONE:
        length += 1
        index = records[index]["previous"]
    steps = np.empty((length, 2), np.int64)
    for step in range(length - 1, -1, -1):
        steps[step, 0], steps[step, 1] = records[last]["label"], records[last]["position"]
        last = records[last]["previous"]
    return steps
