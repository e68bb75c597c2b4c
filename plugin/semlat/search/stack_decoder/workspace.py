"""The stack decoder's memory: entries, goals and the priority queue."""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Floats, Ints
from semlat.jit import inner_kernel
from semlat.search.earley.kernels import BACKPOINTER_FIELDS, DONE, EDGE, NONE

ENTRIES, GOALS, WAITING_ITEMS, EDGES, STACK_SIZE, PROPOSALS, EXPANSIONS, STATUS, SOLUTION = range(9)
"""Indices of `SearchWorkspace.counts`."""
WORKSPACE_FULL = -10

_KEY_FIELDS = [(name, "i4") for name in ("state", "features", "goal", "node", "follows_epsilon")]
_ENTRY = np.dtype(
    [
        ("inside_score", "f8"),
        *_KEY_FIELDS,
        *BACKPOINTER_FIELDS,
        *((name, "i4") for name in ("next", "slot")),
        *((name, "?") for name in ("is_pending", "was_expanded")),
    ],
    align=True,
)
"""An incomplete sign at a state of the tables, or a complete one with the state CONSTITUENT."""
_PROPOSAL = np.dtype(
    [
        ("weight", "f8"),
        ("inside_score", "f8"),
        *_KEY_FIELDS,
        *BACKPOINTER_FIELDS,
        ("daughter", "i4"),
    ]
)
_GOAL = np.dtype(
    [
        ("outside_score", "f8"),
        *((name, "i4") for name in ("symbol", "node", "first_waiting", "first_solution", "slot")),
        ("is_predicted", "?"),
    ],
    align=True,
)
"""One call of the paradigmatic phase. `is_predicted` can be false only if prediction is off."""
_WAITING_ITEM = np.dtype([(name, "i4") for name in ("entry", "next_state", "next")])


class SearchWorkspace(NamedTuple):
    """The arrays of one search. `*_slots` are open-addressing hash tables of record indices."""

    entries: Array
    entry_slots: Ints
    goals: Array
    goal_slots: Ints
    waiting_items: Array
    edges: Array
    proposals: Array
    stack_priorities: Floats
    stack_entries: Ints
    matches: Ints
    counts: Ints


def create_workspace(capacity: int) -> SearchWorkspace:
    """Allocate space for `capacity` entries, which must be a power of two."""
    return SearchWorkspace(
        entries=np.empty(capacity, _ENTRY),
        entry_slots=np.full(2 * capacity, NONE, np.int32),
        goals=np.empty(capacity // 2, _GOAL),
        goal_slots=np.full(capacity, NONE, np.int32),
        waiting_items=np.empty(capacity, _WAITING_ITEM),
        edges=np.empty(4 * capacity, EDGE),
        proposals=np.empty(capacity, _PROPOSAL),
        stack_priorities=np.empty(2 * capacity),
        stack_entries=np.empty(2 * capacity, np.int32),
        matches=np.empty((capacity, 2), np.int64),
        counts=np.zeros(SOLUTION + 1, np.int64),
    )


@inner_kernel
def clear_workspace(workspace: SearchWorkspace) -> None:
    """Reset `workspace`, in time proportional to the size of the previous search."""
    for index in range(workspace.counts[ENTRIES]):
        workspace.entry_slots[workspace.entries[index]["slot"]] = NONE
    for index in range(workspace.counts[GOALS]):
        workspace.goal_slots[workspace.goals[index]["slot"]] = NONE
    for index in range(len(workspace.counts)):
        workspace.counts[index] = 0
    workspace.counts[SOLUTION] = NONE


@inner_kernel
def allocate_record(counts: Ints, pool: int, capacity: int) -> int:
    """Return a free index in `pool`. Once the search has failed, return the last index in use."""
    if counts[pool] == capacity:
        counts[STATUS] = WORKSPACE_FULL
    elif counts[STATUS] == DONE:  # Else `clear_workspace` would read an uninitialized `slot`.
        counts[pool] += 1
    return max(int(counts[pool]) - 1, 0)


@inner_kernel
def _mix_hash(digest: int, value: int | Array) -> int:
    digest = ((digest + int(value)) * 0x5BD1E995) & 0xFFFFFFFF
    return digest ^ (digest >> 15)


@inner_kernel
def find_or_add_entry(workspace: SearchWorkspace, proposal: Array) -> int:
    """Return the index of the entry with `proposal`'s key. A new entry's inside score is -inf."""
    entries, slots = workspace.entries, workspace.entry_slots
    digest = _mix_hash(_mix_hash(0, proposal["state"]), proposal["goal"])
    slot = _mix_hash(_mix_hash(digest, proposal["node"]), proposal["features"]) & (len(slots) - 1)
    while slots[slot] != NONE:
        entry = entries[slots[slot]]
        if (
            entry["state"] == proposal["state"]
            and entry["node"] == proposal["node"]
            and entry["goal"] == proposal["goal"]
            and entry["features"] == proposal["features"]
            and entry["follows_epsilon"] == proposal["follows_epsilon"]
        ):
            return int(slots[slot])
        slot = (slot + 1) & (len(slots) - 1)
    index = allocate_record(workspace.counts, ENTRIES, len(entries))
    if workspace.counts[STATUS] == DONE:
        slots[slot] = index
        entry = entries[index]
        entry["state"], entry["features"] = proposal["state"], proposal["features"]
        entry["goal"], entry["node"] = proposal["goal"], proposal["node"]
        entry["follows_epsilon"] = proposal["follows_epsilon"]
        entry["slot"] = slot
        entry["inside_score"] = -np.inf
        entry["was_expanded"] = False
    return index


@inner_kernel
def find_or_add_goal(workspace: SearchWorkspace, symbol: int, node: int) -> int:
    """Return the index of the goal for `symbol` at `node`. A new goal's outside score is -inf."""
    goals, slots = workspace.goals, workspace.goal_slots
    slot = _mix_hash(_mix_hash(0, symbol), node) & (len(slots) - 1)
    while slots[slot] != NONE:
        if goals[slots[slot]]["symbol"] == symbol and goals[slots[slot]]["node"] == node:
            return int(slots[slot])
        slot = (slot + 1) & (len(slots) - 1)
    index = allocate_record(workspace.counts, GOALS, len(goals))
    if workspace.counts[STATUS] == DONE:
        slots[slot] = index
        goal = goals[index]
        goal["symbol"], goal["node"], goal["slot"] = symbol, node, slot
        goal["first_waiting"] = goal["first_solution"] = NONE
        goal["outside_score"] = -np.inf
        goal["is_predicted"] = False
    return index
