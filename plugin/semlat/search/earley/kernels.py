"""The chart parser's kernels: Earley's algorithm, one input node at a time.

A *goal* is a symbol predicted at a node. It is created once, and all items that need it wait on
it. An *entry* is an item (a state of the goal's rule trie) or a constituent (a completed goal).
Entries store only their inside score. A goal's outside score, the best over its waiting items, is
added for pruning only, and completion restores each waiting item's score. This is Hemphill and
Picone's delayed commitment: a low-scoring item is not pruned while a better one shares its goal.
"""

from typing import Any, NamedTuple

import numpy as np

from semlat.arrays import Array, Floats, Ints
from semlat.grammar.network import GrammarTables
from semlat.grammar.unify import (
    ALL_RULES,
    FAILED,
    FEATURE_FREE,
    NO_DAUGHTER,
    UnificationStore,
    advance_rules,
)
from semlat.jit import inner_kernel, kernel
from semlat.search.earley.lookahead import Lookahead, mark_viable_symbols
from semlat.search.heap import pop_heap, push_heap
from semlat.search.observations import BUFFER_FULL, EPSILON_TRANSITION, Observations, match_arcs

NONE = -1
CONSTITUENT = -1
"""The `state` of a constituent. Its `features` are a category; an item's are its active rules."""
DONE = 0
CHART_FULL = -10

BACKPOINTER_FIELDS = [(name, "i4") for name in ("left", "child", "arc", "label")]
"""An entry extends the item `left` over the constituent `child` or over `arc`. `label` is the
word matched on the arc, or EPSILON_TRANSITION; for a constituent it is the completed rule."""
ENTRY = np.dtype(
    [
        ("inside_score", "f8"),
        *((name, "i4") for name in ("state", "features", "goal")),
        *BACKPOINTER_FIELDS,
        *((name, "i4") for name in ("next", "slot")),
        *((name, "?") for name in ("follows_epsilon", "is_queued", "is_processed")),
    ],
    align=True,
)
EDGE = np.dtype([("weight", "f8"), ("head", "i4"), *BACKPOINTER_FIELDS], align=True)
GOAL = np.dtype(
    [("outside_score", "f8"), ("symbol", "i4"), ("first_waiting", "i4"), ("first_empty", "i4")],
    align=True,
)
WAITING_ITEM = np.dtype([(name, "i4") for name in ("item", "next_state", "goal", "next")])

POOL_COUNT = 7
ENTRIES, SCANNED_ITEMS, GOALS, WAITING_ITEMS, EDGES, HYPOTHESES, WORD_REQUESTS = range(POOL_COUNT)
"""Indices of the record pools. The last two are used only by `word_matching`."""
NODE_START = POOL_COUNT
"""`counts[NODE_START + pool]` is the index of the current node's first record in `pool`."""
AGENDA_SIZE, STATUS = range(2 * POOL_COUNT, 2 * POOL_COUNT + 2)

EntryKey = tuple[int, int, int]
"""(state, features, goal)."""
Backpointer = tuple[int, int, int, int]
"""The values of BACKPOINTER_FIELDS."""

_ENTRY_MASK = (1 << 31) - 1


class Chart(NamedTuple):
    """The arrays that the kernels work on. `ChartSearch` allocates them."""

    entries: Array
    scanned_items: Array
    """Items scanned to a later node, in one linked list per node."""
    goals: Array
    waiting_items: Array
    edges: Array
    """Every backpointer of every entry. It has length 0 unless a forest is requested."""
    counts: Ints
    first_scanned: Ints
    """Shape (nodes,): the head of each node's list in `scanned_items`, or NONE."""
    best_scores: Floats
    """Shape (rows,): the best lookahead score that has reached each row."""
    entry_slots: Ints
    """An open-addressing hash table of the current node's entries."""
    agenda: Ints
    goal_by_symbol: Ints
    lookahead: Lookahead
    matches: Ints


@inner_kernel
def _allocate_record(chart: Chart, pool: int, capacity: int) -> int:
    if chart.counts[pool] == capacity:
        chart.counts[STATUS] = CHART_FULL
        return NONE
    chart.counts[pool] += 1
    return int(chart.counts[pool]) - 1


@inner_kernel
def _enqueue_entry(chart: Chart, index: int, goal: int) -> None:
    """Later goals have priority, so a constituent's score is final before it is used."""
    key = int(goal) << 32 | (_ENTRY_MASK - index)
    push_heap(chart.agenda, chart.agenda, chart.counts[AGENDA_SIZE], key, key)
    chart.counts[AGENDA_SIZE] += 1


@inner_kernel
def _dequeue_entry(chart: Chart) -> int:
    chart.counts[AGENDA_SIZE] -= 1
    key = pop_heap(chart.agenda, chart.agenda, chart.counts[AGENDA_SIZE])
    return _ENTRY_MASK - (key & _ENTRY_MASK)


@inner_kernel
def add_entry(
    chart: Chart,
    key: EntryKey,
    backpointer: Backpointer,
    inside_score: float,
    is_new_edge: bool,
    skips_agenda: bool,
) -> None:
    """Create the current node's entry for `key`, or raise its score to `inside_score`.

    Args:
        is_new_edge: Whether the forest does not yet have `backpointer`.
        skips_agenda: Whether the entry is within the beam and can only scan.
    """
    state, features, goal = key
    left, child, arc, label = backpointer
    follows_epsilon = arc != NONE and label == EPSILON_TRANSITION
    entries = chart.entries
    first_entry = chart.counts[NODE_START + ENTRIES]
    mask = len(chart.entry_slots) - 1
    slot = (state * 40503 + features * 7919 + goal * 2654435) & mask
    while True:  # The table is never cleared: a slot is occupied only if its entry points back.
        index = int(chart.entry_slots[slot])
        if not first_entry <= index < chart.counts[ENTRIES] or entries[index]["slot"] != slot:
            index = _allocate_record(chart, ENTRIES, min(len(entries), first_entry + mask // 2))
            if index == NONE:
                return
            chart.entry_slots[slot] = index
            entry = entries[index]
            entry["state"], entry["features"], entry["goal"] = key
            entry["slot"] = slot
            entry["inside_score"] = -np.inf
            entry["follows_epsilon"] = follows_epsilon
            entry["is_queued"] = entry["is_processed"] = False
            break
        entry = entries[index]
        if (
            entry["state"] == state
            and entry["goal"] == goal
            and entry["features"] == features
            and entry["follows_epsilon"] == follows_epsilon
        ):
            break
        slot = (slot + 1) & mask

    if is_new_edge and len(chart.edges) > 0:
        edge_index = _allocate_record(chart, EDGES, len(chart.edges))
        if edge_index != NONE:
            edge = chart.edges[edge_index]
            edge["head"] = index
            edge["left"], edge["child"], edge["arc"], edge["label"] = backpointer
            edge["weight"] = inside_score
            edge["weight"] -= entries[left]["inside_score"] if left != NONE else 0.0
            edge["weight"] -= entries[child]["inside_score"] if child != NONE else 0.0
    if inside_score > entry["inside_score"]:
        entry["inside_score"] = inside_score
        entry["left"], entry["child"], entry["arc"], entry["label"] = backpointer
        if skips_agenda:
            entry["is_processed"] = True
        elif not entry["is_queued"] and not follows_epsilon:
            entry["is_queued"] = True
            _enqueue_entry(chart, index, goal)


@inner_kernel
def add_scanned_item(
    chart: Chart, node: int, key: EntryKey, backpointer: tuple[int, int, int], inside_score: float
) -> None:
    """Queue an item for the later `node`. `backpointer` is (left, arc, label)."""
    index = _allocate_record(chart, SCANNED_ITEMS, len(chart.scanned_items))
    if index != NONE:
        item = chart.scanned_items[index]
        item["state"], item["features"], item["goal"] = key
        item["left"], item["arc"], item["label"] = backpointer
        item["inside_score"] = inside_score
        item["next"] = chart.first_scanned[node]
        chart.first_scanned[node] = index


@inner_kernel
def advance_active_rules(
    chart: Chart,
    grammar: GrammarTables,
    store: UnificationStore,
    active_rules: int,
    state: int,
    category: int,
) -> int:
    """Unify `active_rules` with a daughter on entering `state`. A negative result is a failure."""
    if active_rules == FEATURE_FREE:
        return FEATURE_FREE
    active_rules = advance_rules(
        store, grammar.states, grammar.rules, active_rules, state, category
    )
    if active_rules < FAILED:
        chart.counts[STATUS] = active_rules
    return active_rules


@inner_kernel
def _attach_constituent(
    chart: Chart,
    grammar: GrammarTables,
    store: UnificationStore,
    item_index: int,
    next_state: int,
    constituent_index: int,
    is_new_edge: bool,
) -> None:
    item = chart.entries[item_index]
    constituent = chart.entries[constituent_index]
    active_rules = advance_active_rules(
        chart, grammar, store, int(item["features"]), next_state, int(constituent["features"])
    )
    if active_rules >= 0:
        key = next_state, active_rules, int(item["goal"])
        backpointer = item_index, constituent_index, NONE, NONE
        inside_score = item["inside_score"] + constituent["inside_score"]
        add_entry(chart, key, backpointer, inside_score, is_new_edge, False)


@inner_kernel
def _predict_goal(
    chart: Chart, grammar: GrammarTables, store: UnificationStore, symbol: int
) -> int:
    """Return the current node's goal for `symbol`, creating it and its first item if necessary."""
    index = int(chart.goal_by_symbol[symbol])
    if (
        chart.counts[NODE_START + GOALS] <= index < chart.counts[GOALS]
        and chart.goals[index]["symbol"] == symbol
    ):
        return index
    index = _allocate_record(chart, GOALS, len(chart.goals))
    if index != NONE:
        chart.goal_by_symbol[symbol] = index
        goal = chart.goals[index]
        goal["symbol"] = symbol
        goal["outside_score"] = -np.inf
        goal["first_waiting"] = goal["first_empty"] = NONE
        root = int(grammar.symbols[symbol]["root"])
        active_rules = ALL_RULES if grammar.symbols[symbol]["has_features"] else FEATURE_FREE
        active_rules = advance_active_rules(chart, grammar, store, active_rules, root, NO_DAUGHTER)
        if active_rules >= 0:
            key = root, active_rules, index
            add_entry(chart, key, (NONE, NONE, NONE, NONE), 0.0, True, False)
    return index


@inner_kernel
def _process_item(
    chart: Chart, grammar: GrammarTables, store: UnificationStore, index: int, uses_lookahead: bool
) -> None:
    """Complete the rules that end at the item's state, and predict its nonterminals."""
    item = chart.entries[index]
    state = grammar.states[item["state"]]
    is_new = not item["is_processed"]
    active_rules = int(item["features"])
    rule_count = state["end_complete"] - state["first_rule"]
    if active_rules != FEATURE_FREE:
        rule_count = min(rule_count, store.pool[active_rules] // 2)
    for offset in range(rule_count):
        rule = int(state["first_rule"]) + offset
        category = FEATURE_FREE
        if active_rules != FEATURE_FREE:
            rule = int(store.pool[active_rules + 1 + 2 * offset])
            category = int(store.pool[active_rules + 2 + 2 * offset])
        if rule < state["end_complete"]:
            key = CONSTITUENT, category, int(item["goal"])
            inside_score = item["inside_score"] + grammar.rules[rule]["weight"]
            add_entry(chart, key, (index, NONE, NONE, rule), inside_score, is_new, False)

    for transition in range(state["first_call"], state["first_scan"]):
        symbol, next_state = int(grammar.on[transition]), int(grammar.to[transition])
        is_viable = chart.lookahead.is_viable[symbol] or grammar.symbols[symbol]["is_nullable"]
        if uses_lookahead and not is_viable:
            continue
        goal = _predict_goal(chart, grammar, store, symbol)
        capacity = len(chart.waiting_items)
        waiting_index = _allocate_record(chart, WAITING_ITEMS, capacity) if is_new else NONE
        if chart.counts[STATUS] != DONE:
            return
        if is_new:
            waiting = chart.waiting_items[waiting_index]
            waiting["item"], waiting["next_state"], waiting["goal"] = index, next_state, goal
            waiting["next"] = chart.goals[goal]["first_waiting"]
            chart.goals[goal]["first_waiting"] = waiting_index
        empty_index = int(chart.goals[goal]["first_empty"])
        while empty_index != NONE:
            _attach_constituent(chart, grammar, store, index, next_state, empty_index, is_new)
            empty_index = int(chart.entries[empty_index]["next"])


@inner_kernel
def _process_constituent(
    chart: Chart, grammar: GrammarTables, store: UnificationStore, index: int
) -> None:
    """Advance every item that waits on the constituent's goal."""
    constituent = chart.entries[index]
    goal = chart.goals[constituent["goal"]]
    is_new = not constituent["is_processed"]
    if is_new and constituent["goal"] >= chart.counts[NODE_START + GOALS]:
        # The constituent is empty, so items that predict its goal later must also attach it.
        constituent["next"] = goal["first_empty"]
        goal["first_empty"] = index
    waiting_index = goal["first_waiting"]
    while waiting_index != NONE:
        waiting = chart.waiting_items[waiting_index]
        _attach_constituent(
            chart, grammar, store, int(waiting["item"]), int(waiting["next_state"]), index, is_new
        )
        waiting_index = waiting["next"]


@inner_kernel
def compute_lookahead_score(
    chart: Chart, grammar: GrammarTables, goal: int, state: int, inside_score: float
) -> float:
    """Return the pruning score: outside + inside + the best weight of a rule through `state`."""
    weight = 0.0 if state == CONSTITUENT else grammar.states[state]["best_weight"]
    return float(chart.goals[goal]["outside_score"] + inside_score + weight)


@inner_kernel
def _score_entry(chart: Chart, grammar: GrammarTables, entry: Any) -> float:
    return compute_lookahead_score(
        chart, grammar, entry["goal"], entry["state"], entry["inside_score"]
    )


@inner_kernel
def is_scan_only(grammar: GrammarTables, state: int) -> bool:
    """Return whether `state` neither predicts a symbol nor completes a rule."""
    record = grammar.states[state]
    return bool(
        record["first_call"] == record["first_scan"]
        and record["first_rule"] == record["end_complete"]
    )


@inner_kernel
def can_scan(grammar: GrammarTables, entry: Array) -> bool:
    """Return whether `entry` is an unpruned item whose state has word transitions."""
    if entry["state"] == CONSTITUENT or not (entry["is_processed"] or entry["follows_epsilon"]):
        return False
    state = grammar.states[entry["state"]]
    return bool(state["first_scan"] < state["end_scan"])


@inner_kernel
def open_node(chart: Chart, grammar: GrammarTables, node: int, threshold: float) -> None:
    """Create the first entries of `node` from its scanned items that reach `threshold`."""
    for pool in range(POOL_COUNT):
        chart.counts[NODE_START + pool] = chart.counts[pool]
    index = chart.first_scanned[node]
    while index != NONE:
        item = chart.scanned_items[index]
        if _score_entry(chart, grammar, item) >= threshold:
            key = int(item["state"]), int(item["features"]), int(item["goal"])
            backpointer = int(item["left"]), NONE, int(item["arc"]), int(item["label"])
            skips_agenda = is_scan_only(grammar, item["state"])
            add_entry(chart, key, backpointer, item["inside_score"], True, skips_agenda)
        index = item["next"]


@inner_kernel
def close_node(
    chart: Chart,
    grammar: GrammarTables,
    store: UnificationStore,
    threshold: float,
    uses_lookahead: bool,
) -> None:
    """Complete and predict to a fixed point, then compute the new goals' outside scores.

    Cycles terminate because no rule has a probability above 1.
    """
    while chart.counts[AGENDA_SIZE] > 0 and chart.counts[STATUS] == DONE:
        index = _dequeue_entry(chart)
        entry = chart.entries[index]
        entry["is_queued"] = False
        has_outside_score = entry["goal"] < chart.counts[NODE_START + GOALS]
        if has_outside_score and _score_entry(chart, grammar, entry) < threshold:
            continue
        if entry["state"] == CONSTITUENT:
            _process_constituent(chart, grammar, store, index)
        else:
            _process_item(chart, grammar, store, index, uses_lookahead)
        entry["is_processed"] = True

    has_changed = chart.counts[STATUS] == DONE
    while has_changed:
        has_changed = False
        for index in range(chart.counts[NODE_START + WAITING_ITEMS], chart.counts[WAITING_ITEMS]):
            waiting = chart.waiting_items[index]
            item = chart.entries[waiting["item"]]
            goal = chart.goals[waiting["goal"]]
            outside_score = compute_lookahead_score(
                chart, grammar, item["goal"], waiting["next_state"], item["inside_score"]
            )
            if outside_score > goal["outside_score"]:
                goal["outside_score"] = outside_score
                has_changed = True


@inner_kernel
def _scan_node(
    chart: Chart,
    grammar: GrammarTables,
    store: UnificationStore,
    observations: Observations,
    node: int,
    beam: float,
    arc_offset: int,
) -> None:
    is_frame = observations.repeat[node] >= 0  # All arcs of a frame lead to the next row.
    for index in range(chart.counts[NODE_START + ENTRIES], chart.counts[ENTRIES]):
        item = chart.entries[index]
        if not can_scan(grammar, item):
            continue
        state = grammar.states[item["state"]]
        goal = item["goal"]
        threshold = chart.best_scores[observations.row[node] + 1] - beam if is_frame else -np.inf
        threshold -= _score_entry(chart, grammar, item)
        begin, end = int(state["first_scan"]), int(state["end_scan"])
        count = match_arcs(observations, node, grammar.on, begin, end, threshold, chart.matches)
        if count == BUFFER_FULL:
            chart.counts[STATUS] = CHART_FULL
        for pair in range(count):
            arc, transition = chart.matches[pair, 0], chart.matches[pair, 1]
            is_epsilon = transition == EPSILON_TRANSITION
            next_state = int(item["state"] if is_epsilon else grammar.to[transition])
            next_node = observations.target[arc]
            next_row = observations.row[next_node]
            inside_score = item["inside_score"] + observations.score[arc]
            score = compute_lookahead_score(chart, grammar, goal, next_state, inside_score)
            if score < chart.best_scores[next_row] - beam or score == -np.inf:
                continue
            active_rules = int(item["features"])
            if not is_epsilon:
                active_rules = advance_active_rules(
                    chart, grammar, store, active_rules, next_state, NO_DAUGHTER
                )
            if active_rules >= 0:
                label = EPSILON_TRANSITION if is_epsilon else int(grammar.on[transition])
                key = next_state, active_rules, goal
                backpointer = index, arc_offset + arc, label
                add_scanned_item(chart, next_node, key, backpointer, inside_score)
                chart.best_scores[next_row] = max(chart.best_scores[next_row], score)


@kernel
def roll_back_chart(chart: Chart, counts: Ints) -> None:
    """Discard every record that was created since the pools had the sizes `counts`."""
    for node in range(len(chart.first_scanned)):
        while chart.first_scanned[node] >= counts[SCANNED_ITEMS]:
            chart.first_scanned[node] = chart.scanned_items[chart.first_scanned[node]]["next"]
    for pool in range(POOL_COUNT):
        chart.counts[pool] = counts[pool]
    chart.counts[AGENDA_SIZE] = 0


@kernel
def parse_nodes(
    chart: Chart,
    grammar: GrammarTables,
    store: UnificationStore,
    observations: Observations,
    node_range: tuple[int, int],
    beam: float,
    arc_offset: int,
) -> int:
    """Parse the half-open `node_range`. `arc_offset` is the number of arcs in earlier chunks.

    Returns:
        The node at which parsing stopped. Unless `chart.counts[STATUS]` is DONE, the caller must
        roll back that node, enlarge the full array and resume from the node.
    """
    chart.counts[STATUS] = DONE
    for node in range(node_range[0], node_range[1]):
        if chart.first_scanned[node] == NONE:
            continue
        threshold = chart.best_scores[observations.row[node]] - beam
        open_node(chart, grammar, node, threshold)
        uses_lookahead = chart.counts[AGENDA_SIZE] > 0 and mark_viable_symbols(
            chart.lookahead, grammar, observations, node
        )
        close_node(chart, grammar, store, threshold, uses_lookahead)
        if chart.counts[STATUS] == DONE and observations.row[node] < observations.row[-1]:
            _scan_node(chart, grammar, store, observations, node, beam, arc_offset)
        if chart.counts[STATUS] != DONE:
            return node
    return node_range[1]
