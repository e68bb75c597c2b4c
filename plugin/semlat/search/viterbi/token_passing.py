"""Token passing over one frame, shared by the finite-state search and the chart's word matching.

A frame has one score per label. The score of NO_WORD is that of CTC's blank, or of a pause.
"""

from collections.abc import Callable
from typing import Any, NamedTuple, cast

import numpy as np

from semlat.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    compute_row_splits,
    make_readonly_array,
    pickle_read_only_flags,
)
from semlat.grammar.automaton import Automaton
from semlat.grammar.network import END, NO_WORD, OTHER
from semlat.grammar.regular import FINISHED, RegularLayer
from semlat.jit import inner_kernel
from semlat.search.observations import EPSILON_TRANSITION

NO_STATE = -1
NO_OUTPUT = 0
MIN_SCORE = -1e30
"""Lower than any path's score, but higher than the -inf of an impossible label."""

TOKEN = np.dtype(
    [("score", "f8"), ("state", "u4"), ("history", "i4"), ("output_label", "i4")], align=True
)
_ARC = np.dtype([("weight", "f4"), ("label", "u4"), ("target", "u4"), ("output_label", "i4")])
_STATE = np.dtype(
    [("first_arc", "u4"), ("end_arc", "u4"), ("repeat_label", "u4"), ("blank_target", "i4")]
)

to_signed, to_unsigned = cast(tuple[Callable[[Any], int], ...], (np.int64, np.uint32))
"""An unsigned index saves Numba's check for a negative one."""

Frontier = tuple[int, float, int]
"""The next frame's (token count, best score, best state)."""


@pickle_read_only_flags
class FrameGraph(NamedTuple):
    """A decoding graph in which every transition consumes one frame. State 0 is the start."""

    states: Array
    """NO_WORD leads to `blank_target`, unless that is NO_STATE. `repeat_label` is a self-loop."""
    arcs: Array


def build_frame_scores(scores: Floats) -> Floats:
    """Index frame scores by label, and append a frame that allows only END.

    Args:
        scores: Shape (frames, 1 + words): NO_WORD, then the grammar's words.

    Returns:
        Shape (frames + 1, labels).
    """
    frames = np.empty((len(scores) + 1, OTHER + scores.shape[1]))
    frames[:-1, NO_WORD] = scores[:, 0]
    frames[:-1, OTHER + 1 :] = scores[:, 1:]
    frames[-1] = frames[:, END : OTHER + 1] = -np.inf
    frames[-1, END] = 0.0
    return frames


def build_ctc_graph(automaton: Automaton) -> FrameGraph:
    """Apply the CTC topology: the automaton's states, then one per distinct (target, word) pair."""
    first_arc, word, target, weight = automaton
    state_count = len(first_arc) - 1
    _, first_indices, pair_ids = np.unique(
        target.astype(np.int64) << 32 | word, return_index=True, return_inverse=True
    )
    state = np.append(np.arange(state_count), target[first_indices])
    repeat_label = np.append(np.full(state_count, NO_WORD), word[first_indices])
    return FrameGraph(
        _build_records(_STATE, first_arc[state], first_arc[state + 1], repeat_label, state),
        _build_records(_ARC, weight, word, state_count + pair_ids, word),
    )


def build_layer_graph(layer: RegularLayer, output_labels: Ints, allows_pause: Bools) -> FrameGraph:
    """Build a graph with one state per symbol of `layer`, followed by the final state.

    Args:
        layer: A regular grammar whose terminals are frame labels.
        output_labels: Shape (rules,): the output label of each rule's arc, or NO_OUTPUT.
        allows_pause: Shape (symbols,): whether the state has a NO_WORD self-loop.
    """
    final_state = len(layer.owner)
    first_arc = compute_row_splits(np.bincount(layer.lhs, minlength=final_state + 1))
    repeat_label = np.full(final_state + 1, NO_WORD)
    blank_target = np.where(np.append(allows_pause, False), np.arange(final_state + 1), NO_STATE)
    target = np.where(layer.following == FINISHED, final_state, layer.following)
    order = np.argsort(layer.lhs, kind="stable")
    arc_columns = layer.weight, layer.terminal, target, output_labels
    return FrameGraph(
        _build_records(_STATE, first_arc[:-1], first_arc[1:], repeat_label, blank_target),
        _build_records(_ARC, *(column[order] for column in arc_columns)),
    )


def _build_records(dtype: np.dtype[np.void], *columns: Array) -> Array:
    records = np.empty(len(columns[0]), dtype)
    for name, column in zip(dtype.names or (), columns, strict=True):
        records[name] = column
    return make_readonly_array(records, dtype)


class FrameContext(NamedTuple):
    """The inputs and output buffers of token passing over one frame."""

    graph: FrameGraph
    frame: Floats
    beam: float
    next_tokens: Array
    token_index_by_state: Ints


@inner_kernel
def _add_or_update_token(
    context: FrameContext,
    group_start: int,
    frontier: Frontier,
    score: float,
    state: int,
    history: int,
    output_label: int,
) -> Frontier:
    token_count, best_score, best_state = frontier
    if score < best_score - context.beam:
        return frontier
    # The index table is never cleared: an entry is valid only if its token has this state.
    index = context.token_index_by_state[state]
    if not (group_start <= index < token_count and context.next_tokens[index]["state"] == state):
        index = context.token_index_by_state[state] = to_unsigned(token_count)
        token_count += 1
    elif score <= context.next_tokens[index]["score"]:
        return frontier
    token = context.next_tokens[index]
    token["score"], token["state"] = score, state
    token["history"], token["output_label"] = history, output_label
    if score > best_score:
        return token_count, score, to_signed(state)
    return token_count, best_score, best_state


@inner_kernel
def propagate_token(
    context: FrameContext,
    group_start: int,
    frontier: Frontier,
    score: float,
    state: int,
    history: int,
) -> Frontier:
    """Pass a token over every transition of `state`, and return the updated frontier.

    Successors recombine by state with the tokens in `context.next_tokens[group_start:]`.
    """
    record = context.graph.states[state]
    repeat_label = record["repeat_label"]
    blank_target = record["blank_target"]
    if blank_target != NO_STATE:
        output_label = NO_OUTPUT if blank_target == state else EPSILON_TRANSITION
        new_score = score + context.frame[NO_WORD]
        target = to_unsigned(blank_target)
        frontier = _add_or_update_token(
            context, group_start, frontier, new_score, target, history, output_label
        )
        if repeat_label != NO_WORD:
            new_score = score + context.frame[repeat_label]
            frontier = _add_or_update_token(
                context, group_start, frontier, new_score, state, history, NO_OUTPUT
            )
    for index in range(record["first_arc"], record["end_arc"]):
        arc = context.graph.arcs[index]
        if arc["label"] != repeat_label:
            new_score = score + float(arc["weight"]) + context.frame[arc["label"]]
            target = arc["target"]
            frontier = _add_or_update_token(
                context, group_start, frontier, new_score, target, history, arc["output_label"]
            )
    return frontier


@inner_kernel
def initialize_frontier(context: FrameContext, best_score: float, best_state: int) -> Frontier:
    """Return a frontier with no tokens, whose score the previous frame's best token will reach."""
    _, best_score, best_state = propagate_token(
        context, 0, (0, MIN_SCORE, 0), best_score, to_unsigned(best_state), 0
    )
    return 0, best_score, best_state
