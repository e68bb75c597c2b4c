"""The layer under the chart parser, which matches each predicted word against the frames.

A *hypothesis* is a word with a start frame. It is created once for all the items that *request*
the word, and its tokens start with the best request's score. When a token finishes the word, each
request's score is restored, which extends Hemphill and Picone's delayed commitment to this layer.

Hypotheses of one word are equivalent if their requests are equal up to a constant score. Their
tokens form a *group*, within which they recombine by state.
"""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Floats, Ints
from semlat.grammar.network import NO_WORD, GrammarTables
from semlat.grammar.unify import NO_DAUGHTER, UnificationStore
from semlat.jit import inner_kernel, kernel
from semlat.search.earley.kernels import (
    CHART_FULL,
    DONE,
    ENTRIES,
    HYPOTHESES,
    NODE_START,
    NONE,
    STATUS,
    WORD_REQUESTS,
    Chart,
    add_entry,
    add_scanned_item,
    advance_active_rules,
    can_scan,
    close_node,
    compute_lookahead_score,
    is_scan_only,
    open_node,
)
from semlat.search.observations import EPSILON_TRANSITION
from semlat.search.viterbi.token_passing import (
    MIN_SCORE,
    FrameContext,
    FrameGraph,
    Frontier,
    initialize_frontier,
    propagate_token,
    to_signed,
    to_unsigned,
)

TOKENS_FULL = -11

HYPOTHESIS = np.dtype(
    [
        ("outside_score", "f8"),
        ("word", "i4"),
        ("first_request", "u4"),
        ("end_request", "u4"),
        ("is_started", "?"),
    ],
    align=True,
)
WORD_REQUEST = np.dtype(
    [("score", "f8"), ("item", "i4"), ("state", "u4"), ("features", "i4"), ("goal", "i4")]
)
"""The requesting `item`, and the key and lookahead score of its successor if the word scores 0."""
GROUP = np.dtype([("word", "i4"), ("end_token", "i4"), ("final_token", "i4")])
"""`final_token` is the group's token in the final state, or NONE."""
_STATISTICS = ("peak_items", "peak_records", "total_tokens", "total_word_records")
PROGRESS = np.dtype(
    [(name, "i8") for name in ("token_count", "group_count", "best_state", *_STATISTICS)]
)

_SCORE_TOLERANCE = 1e-9


class WordModels(NamedTuple):
    """The frame-level models of a grammar's words."""

    graph: FrameGraph
    """Its last state is the final state of every word."""
    start_states: Ints
    """Shape (words,)."""
    transition_scores: Floats
    """For each transition of the grammar, its weight plus the best weight of its target."""
    is_flat: bool
    """Whether the grammar predicts no nonterminals, so a state has at most one item per frame."""


class Matcher(NamedTuple):
    """The input and arrays of word matching. `LayeredChart` allocates them."""

    models: WordModels
    frames: Floats
    hypotheses: Array
    requests: Array
    tokens: Array
    """Shape (2, capacity), indexed by the parity of the frame."""
    groups: Array
    """The same shape as `tokens`."""
    progress: Array
    """One PROGRESS record."""
    token_index_by_state: Ints
    hypothesis_by_word: Ints
    """The hypothesis that starts at the current frame, or NONE."""
    item_score_by_state: Floats
    """For a flat grammar, the score of each state's item at the current frame."""


@inner_kernel
def _get_node_slice(chart: Chart, pool: int) -> slice:
    return slice(chart.counts[NODE_START + pool], chart.counts[pool])


@inner_kernel
def _scan_finished_words(
    chart: Chart, grammar: GrammarTables, matcher: Matcher, node: int, threshold: float
) -> None:
    """Advance the requesting items over each word that ended at the previous frame."""
    requests = matcher.requests
    item_scores = matcher.item_score_by_state
    keeps_only_best = matcher.models.is_flat and len(chart.edges) == 0
    for item in chart.entries[_get_node_slice(chart, ENTRIES)]:
        item_scores[item["state"]] = item["inside_score"] if keeps_only_best else -np.inf
    for group in matcher.groups[node % 2, : matcher.progress[0]["group_count"]]:
        if group["final_token"] == NONE:
            continue
        token = matcher.tokens[node % 2, group["final_token"]]
        if token["score"] < threshold:
            continue
        hypothesis = matcher.hypotheses[token["history"]]
        word_score = token["score"] - hypothesis["outside_score"]
        for index in range(hypothesis["first_request"], hypothesis["end_request"]):
            request = requests[index]
            score = request["score"] + word_score
            if score > max(threshold, item_scores[request["state"]]):
                state, goal = to_signed(request["state"]), int(request["goal"])
                key = state, int(request["features"]), goal
                backpointer = int(request["item"]), NONE, node - 1, int(group["word"])
                inside_score = score - compute_lookahead_score(chart, grammar, goal, state, 0.0)
                add_entry(chart, key, backpointer, inside_score, True, is_scan_only(grammar, state))
                if keeps_only_best and chart.counts[STATUS] == DONE:
                    item_scores[state] = score
    for item in chart.entries[_get_node_slice(chart, ENTRIES)]:
        item_scores[item["state"]] = -np.inf


@inner_kernel
def _scan_pause(
    chart: Chart, grammar: GrammarTables, matcher: Matcher, node: int, beam: float
) -> None:
    # A flat grammar cannot predict or complete twice, so its items need no `follows_epsilon`.
    label = NO_WORD if matcher.models.is_flat else EPSILON_TRANSITION
    pause_score = matcher.frames[node, NO_WORD]
    for index in range(chart.counts[NODE_START + ENTRIES], chart.counts[ENTRIES]):
        item = chart.entries[index]
        if can_scan(grammar, item):
            state, goal = int(item["state"]), int(item["goal"])
            inside_score = item["inside_score"] + pause_score
            score = compute_lookahead_score(chart, grammar, goal, state, inside_score)
            if score >= chart.best_scores[node + 1] - beam:
                key = state, int(item["features"]), goal
                add_scanned_item(chart, node + 1, key, (index, node, label), inside_score)
                chart.best_scores[node + 1] = max(chart.best_scores[node + 1], score)


@inner_kernel
def _create_hypotheses(chart: Chart, grammar: GrammarTables, matcher: Matcher) -> None:
    """Create a hypothesis for each predicted word, and reserve a contiguous range of requests."""
    counts = chart.counts
    hypotheses = matcher.hypotheses
    hypothesis_count = int(counts[HYPOTHESES])
    if hypothesis_count + len(matcher.hypothesis_by_word) > len(hypotheses):
        counts[HYPOTHESES] += len(matcher.hypothesis_by_word)
        counts[STATUS] = CHART_FULL
        return
    # In this pass `end_request` counts the requests.
    for item in chart.entries[_get_node_slice(chart, ENTRIES)]:
        if can_scan(grammar, item):
            state = grammar.states[item["state"]]
            for word in grammar.on[state["first_scan"] : state["end_scan"]]:
                if matcher.hypothesis_by_word[word] == NONE:
                    matcher.hypothesis_by_word[word] = hypothesis_count
                    hypothesis = hypotheses[hypothesis_count]
                    hypothesis["word"], hypothesis["outside_score"] = word, -np.inf
                    hypothesis["end_request"] = 0
                    hypothesis["is_started"] = False
                    hypothesis_count += 1
                hypotheses[matcher.hypothesis_by_word[word]]["end_request"] += 1
    for hypothesis in hypotheses[counts[HYPOTHESES] : hypothesis_count]:
        request_count = hypothesis["end_request"]
        hypothesis["first_request"] = hypothesis["end_request"] = counts[WORD_REQUESTS]
        counts[WORD_REQUESTS] += request_count
    counts[HYPOTHESES] = hypothesis_count
    if counts[WORD_REQUESTS] > len(matcher.requests):
        counts[STATUS] = CHART_FULL


@inner_kernel
def _add_requests(
    chart: Chart, grammar: GrammarTables, store: UnificationStore, matcher: Matcher
) -> None:
    for index in range(chart.counts[NODE_START + ENTRIES], chart.counts[ENTRIES]):
        item = chart.entries[index]
        if not can_scan(grammar, item):
            continue
        state = grammar.states[item["state"]]
        features, goal = int(item["features"]), item["goal"]
        prefix_score = chart.goals[goal]["outside_score"] + item["inside_score"]
        for transition in range(to_unsigned(state["first_scan"]), to_unsigned(state["end_scan"])):
            next_state = int(grammar.to[transition])
            active_rules = advance_active_rules(
                chart, grammar, store, features, next_state, NO_DAUGHTER
            )
            if active_rules >= 0:
                word = to_unsigned(grammar.on[transition])
                hypothesis = matcher.hypotheses[to_unsigned(matcher.hypothesis_by_word[word])]
                score = prefix_score + matcher.models.transition_scores[transition]
                request = matcher.requests[hypothesis["end_request"]]
                request["score"], request["item"] = score, index
                request["state"], request["goal"] = next_state, goal
                request["features"] = active_rules
                hypothesis["outside_score"] = max(hypothesis["outside_score"], score)
                hypothesis["end_request"] += 1


@inner_kernel
def _has_equivalent_requests(requests: Array, first: Array, second: Array) -> bool:
    count = to_signed(first["end_request"]) - to_signed(first["first_request"])
    if count != to_signed(second["end_request"]) - to_signed(second["first_request"]):
        return False
    for offset in range(count):
        left = requests[first["first_request"] + offset]
        right = requests[second["first_request"] + offset]
        left_score = left["score"] - first["outside_score"]
        right_score = right["score"] - second["outside_score"]
        if abs(left_score - right_score) > _SCORE_TOLERANCE or left["state"] != right["state"]:
            return False
        if left["goal"] != right["goal"] or left["features"] != right["features"]:
            return False
    return True


@inner_kernel
def _start_hypothesis(
    context: FrameContext, matcher: Matcher, index: int, group_start: int, frontier: Frontier
) -> Frontier:
    hypothesis = matcher.hypotheses[index]
    hypothesis["is_started"] = True
    score = hypothesis["outside_score"]
    state = matcher.models.start_states[hypothesis["word"]]
    return propagate_token(context, group_start, frontier, score, state, index)


@inner_kernel
def _close_group(context: FrameContext, group: Array, word: int, start: int, end: int) -> bool:
    """Fill in `group` for `context.next_tokens[start:end]`, and return whether it has tokens."""
    final_state = len(context.token_index_by_state) - 1
    index = context.token_index_by_state[final_state]
    has_final_token = start <= index < end and context.next_tokens[index]["state"] == final_state
    group["word"], group["end_token"] = word, end
    group["final_token"] = to_signed(index) if has_final_token else NONE
    return start < end


@inner_kernel
def _propagate_groups(
    chart: Chart, matcher: Matcher, node: int, context: FrameContext, frontier: Frontier
) -> None:
    progress = matcher.progress[0]
    hypotheses = matcher.hypotheses
    active_tokens = matcher.tokens[node % 2]
    next_groups = matcher.groups[1 - node % 2]
    max_group_start = len(context.next_tokens) - len(matcher.token_index_by_state)
    threshold = chart.best_scores[node] - context.beam
    can_merge = len(chart.edges) == 0
    first_token = group_count = 0
    for group in matcher.groups[node % 2, : progress["group_count"]]:
        start = frontier[0]
        if start > max_group_start:
            chart.counts[STATUS] = TOKENS_FULL
            return
        for token in active_tokens[first_token : group["end_token"]]:
            if token["score"] >= threshold:
                frontier = propagate_token(
                    context, start, frontier, token["score"], token["state"], int(token["history"])
                )
        word = group["word"]
        index = int(matcher.hypothesis_by_word[word])
        if can_merge and index != NONE and not hypotheses[index]["is_started"]:
            representative = hypotheses[active_tokens[first_token]["history"]]
            if _has_equivalent_requests(matcher.requests, representative, hypotheses[index]):
                frontier = _start_hypothesis(context, matcher, index, start, frontier)
        group_count += _close_group(context, next_groups[group_count], word, start, frontier[0])
        first_token = int(group["end_token"])

    for index in range(chart.counts[NODE_START + HYPOTHESES], chart.counts[HYPOTHESES]):
        start = frontier[0]
        if start > max_group_start:
            chart.counts[STATUS] = TOKENS_FULL
            return
        if not hypotheses[index]["is_started"]:
            frontier = _start_hypothesis(context, matcher, index, start, frontier)
            word = hypotheses[index]["word"]
            group_count += _close_group(context, next_groups[group_count], word, start, frontier[0])
    _update_statistics(chart.counts, progress, frontier[0])
    progress["token_count"], chart.best_scores[node + 1], progress["best_state"] = frontier
    progress["group_count"] = group_count


@inner_kernel
def _update_statistics(counts: Ints, progress: Array, new_token_count: int) -> None:
    """Update the memory statistics, whose peaks include uncollected garbage."""
    item_count = counts[ENTRIES] + progress["token_count"] + new_token_count
    word_record_count = counts[HYPOTHESES] + counts[WORD_REQUESTS]
    old_word_record_count = counts[NODE_START + HYPOTHESES] + counts[NODE_START + WORD_REQUESTS]
    progress["peak_items"] = max(progress["peak_items"], item_count)
    progress["peak_records"] = max(progress["peak_records"], item_count + word_record_count)
    progress["total_tokens"] += new_token_count
    progress["total_word_records"] += word_record_count - old_word_record_count


@inner_kernel
def _scan_frame(
    chart: Chart,
    grammar: GrammarTables,
    store: UnificationStore,
    matcher: Matcher,
    node: int,
    beam: float,
) -> None:
    context = FrameContext(
        matcher.models.graph,
        matcher.frames[node],
        min(beam, -MIN_SCORE),
        matcher.tokens[1 - node % 2],
        matcher.token_index_by_state,
    )
    _, best_score, best_state = initialize_frontier(
        context, chart.best_scores[node], matcher.progress[0]["best_state"]
    )
    chart.best_scores[node + 1] = best_score
    _scan_pause(chart, grammar, matcher, node, context.beam)
    if chart.best_scores[node + 1] > best_score:
        # An item beats every token. The final state has no arcs, so it gives no bound.
        best_state = len(matcher.token_index_by_state) - 1
    _create_hypotheses(chart, grammar, matcher)
    if chart.counts[STATUS] == DONE:
        _add_requests(chart, grammar, store, matcher)
    if chart.counts[STATUS] == DONE:
        frontier = 0, chart.best_scores[node + 1], best_state
        _propagate_groups(chart, matcher, node, context, frontier)
    if chart.counts[STATUS] == DONE:
        for hypothesis in matcher.hypotheses[_get_node_slice(chart, HYPOTHESES)]:
            matcher.hypothesis_by_word[hypothesis["word"]] = NONE


@kernel
def parse_frames(
    chart: Chart,
    grammar: GrammarTables,
    store: UnificationStore,
    matcher: Matcher,
    node_range: tuple[int, int],
    beam: float,
) -> int:
    """As `kernels.parse_nodes`, with one node before each frame and one after the last."""
    chart.counts[STATUS] = DONE
    for node in range(node_range[0], node_range[1]):
        threshold = chart.best_scores[node] - beam
        open_node(chart, grammar, node, threshold)
        _scan_finished_words(chart, grammar, matcher, node, threshold)
        close_node(chart, grammar, store, threshold, False)
        if chart.counts[STATUS] == DONE and node < len(matcher.frames):
            _scan_frame(chart, grammar, store, matcher, node, beam)
        if chart.counts[STATUS] != DONE:
            return node
    return node_range[1]
