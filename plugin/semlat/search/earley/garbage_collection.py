"""Mark-and-compact garbage collection for the chart (Hemphill and Picone's time stamps).

The roots are the pending scanned items. An entry that is reachable only through backpointers
does not retain its goal, so the pruned alternatives under that goal are freed.

Each `*_map` array maps a pool's old indices to new ones, and has NONE for garbage.
"""

import numpy as np

from semlat.arrays import Array, Ints
from semlat.jit import inner_kernel, kernel
from semlat.search.earley.kernels import (
    ENTRIES,
    GOALS,
    HYPOTHESES,
    NONE,
    SCANNED_ITEMS,
    WAITING_ITEMS,
    WORD_REQUESTS,
    Chart,
)

_REACHABLE = 0


@inner_kernel
def _mark_reachable(index_map: Ints, index: int) -> None:
    if index != NONE:
        index_map[index] = _REACHABLE


@inner_kernel
def _map_index(index_map: Ints, index: int) -> int:
    return NONE if index == NONE else int(index_map[index])


@inner_kernel
def _assign_indices(index_map: Ints) -> int:
    """Number the reachable records consecutively, and return their count."""
    count = 0
    for index in range(len(index_map)):
        if index_map[index] != NONE:
            index_map[index] = count
            count += 1
    return count


@kernel
def collect_garbage(chart: Chart, first_node: int, requesting_items: Ints) -> None:
    """Compact the pools, in order, to the records that nodes from `first_node` on can reach.

    `requesting_items` are additional roots: entry indices, which are updated in place.
    """
    counts = chart.counts
    entry_map = np.full(counts[ENTRIES], NONE)
    scanned_map = np.full(counts[SCANNED_ITEMS], NONE)
    goal_map = np.full(counts[GOALS], NONE)
    waiting_map = np.full(counts[WAITING_ITEMS], NONE)
    chart.first_scanned[:first_node] = NONE
    for scanned_index in chart.first_scanned:
        while scanned_index != NONE:
            item = chart.scanned_items[scanned_index]
            scanned_map[scanned_index] = goal_map[item["goal"]] = _REACHABLE
            _mark_reachable(entry_map, item["left"])
            scanned_index = item["next"]
    for item_index in requesting_items:
        entry_map[item_index] = goal_map[chart.entries[item_index]["goal"]] = _REACHABLE

    # Nearly all pointers lead to lower indices, so these backward passes are rarely repeated.
    has_changed = True
    while has_changed:
        has_changed = False
        for index in range(len(waiting_map) - 1, -1, -1):
            waiting = chart.waiting_items[index]
            if waiting_map[index] == NONE and goal_map[waiting["goal"]] != NONE:
                waiting_map[index] = entry_map[waiting["item"]] = _REACHABLE
                goal_map[chart.entries[waiting["item"]]["goal"]] = _REACHABLE
                has_changed = True
    has_changed = True
    while has_changed:
        has_changed = False
        for index in range(len(entry_map) - 1, -1, -1):
            if entry_map[index] != NONE:
                for tail in (chart.entries[index]["left"], chart.entries[index]["child"]):
                    has_changed = has_changed or (tail > index and entry_map[tail] == NONE)
                    _mark_reachable(entry_map, tail)

    counts[ENTRIES] = _assign_indices(entry_map)
    counts[SCANNED_ITEMS] = _assign_indices(scanned_map)
    counts[GOALS] = _assign_indices(goal_map)
    counts[WAITING_ITEMS] = _assign_indices(waiting_map)
    for old_index in np.flatnonzero(entry_map != NONE):
        entry = chart.entries[old_index]
        entry["left"] = _map_index(entry_map, entry["left"])
        entry["child"] = _map_index(entry_map, entry["child"])
        entry["goal"] = _map_index(goal_map, entry["goal"])
        chart.entries[entry_map[old_index]] = entry
    for old_index in np.flatnonzero(scanned_map != NONE):
        item = chart.scanned_items[old_index]
        item["left"] = _map_index(entry_map, item["left"])
        item["next"] = _map_index(scanned_map, item["next"])
        item["goal"] = goal_map[item["goal"]]
        chart.scanned_items[scanned_map[old_index]] = item
    for old_index in np.flatnonzero(goal_map != NONE):
        goal = chart.goals[old_index]
        goal["first_waiting"] = _map_index(waiting_map, goal["first_waiting"])
        chart.goals[goal_map[old_index]] = goal
    for old_index in np.flatnonzero(waiting_map != NONE):
        waiting = chart.waiting_items[old_index]
        waiting["item"] = entry_map[waiting["item"]]
        waiting["goal"] = goal_map[waiting["goal"]]
        waiting["next"] = _map_index(waiting_map, waiting["next"])
        chart.waiting_items[waiting_map[old_index]] = waiting
    for node in range(len(chart.first_scanned)):
        chart.first_scanned[node] = _map_index(scanned_map, chart.first_scanned[node])
    for index in range(len(requesting_items)):
        requesting_items[index] = entry_map[requesting_items[index]]


@kernel
def collect_hypotheses(
    chart: Chart, node: int, tokens: Array, hypotheses: Array, requests: Array
) -> None:
    """Retain the word hypotheses of `tokens`, their requests, and the chart records under those."""
    hypothesis_map = np.full(chart.counts[HYPOTHESES], NONE)
    for token in tokens:
        hypothesis_map[token["history"]] = _REACHABLE
    chart.counts[HYPOTHESES] = _assign_indices(hypothesis_map)
    for token in tokens:
        token["history"] = hypothesis_map[token["history"]]
    item_indices = np.empty(chart.counts[WORD_REQUESTS], np.int32)
    request_count = 0
    for old_index in np.flatnonzero(hypothesis_map != NONE):
        hypothesis = hypotheses[old_index]
        first_request = request_count
        for request in requests[hypothesis["first_request"] : hypothesis["end_request"]]:
            item_indices[request_count] = request["item"]
            requests[request_count] = request
            request_count += 1
        hypothesis["first_request"], hypothesis["end_request"] = first_request, request_count
        hypotheses[hypothesis_map[old_index]] = hypothesis
    chart.counts[WORD_REQUESTS] = request_count
    collect_garbage(chart, node, item_indices[:request_count])
    for index in range(request_count):
        requests[index]["item"] = item_indices[index]
        requests[index]["goal"] = chart.entries[item_indices[index]]["goal"]
