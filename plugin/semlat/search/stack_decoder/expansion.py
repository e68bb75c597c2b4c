"""The two phases of retrieve-and-delve, as the expansion steps of an A* stack decoder.

See Valverde-Albacete and Pardo (1996), sections 3 and 4. Their mutual recursion is unrolled onto
one stack. A call of the paradigmatic phase is a *goal*, memoized by symbol and input node, so
jumps to any level terminate, including left recursion.

An expansion only appends proposals. `_merge_proposals` unifies, recombines and pushes them.
"""

from typing import Any, NamedTuple

import numpy as np

from semlat.arrays import Array, Floats, Ints
from semlat.grammar.network import SENTENCE
from semlat.grammar.unify import (
    ALL_RULES,
    FAILED,
    FEATURE_FREE,
    NO_DAUGHTER,
    UnificationStore,
    advance_rules,
)
from semlat.jit import inner_kernel, kernel
from semlat.search.earley.kernels import CONSTITUENT, DONE, NONE, Backpointer
from semlat.search.heap import pop_heap, push_heap
from semlat.search.observations import BUFFER_FULL, EPSILON_TRANSITION, Observations, match_arcs
from semlat.search.stack_decoder.tables import StackDecoderTables
from semlat.search.stack_decoder.workspace import (
    EDGES,
    EXPANSIONS,
    PROPOSALS,
    SOLUTION,
    STACK_SIZE,
    STATUS,
    WAITING_ITEMS,
    WORKSPACE_FULL,
    SearchWorkspace,
    allocate_record,
    clear_workspace,
    find_or_add_entry,
    find_or_add_goal,
)

# Special values of a backpointer's `arc`.
DESCENT = -2
"""The entry is the first of a goal."""
TAIL_CALL = -3
"""The rule `label` ends with a tail call of its last daughter."""
RETRIEVED = -4
"""The prototype of the rule `label` was matched."""

_SKIP_UNIFICATION = -2
"""A special value of a proposal's `daughter`."""


class SearchHeuristic(NamedTuple):
    """How hypotheses at different rows are ranked and pruned. Each array has shape (rows,)."""

    suffix_scores: Floats
    """An upper bound on the score of the remaining observations."""
    priority_bias: Floats
    """Added to a hypothesis's estimate to give its priority."""
    envelope: Floats
    """The best estimate of any hypothesis at the row's input position or later."""
    last_equivalent_row: Ints
    """The last row with the same input position."""
    beam: float
    margin: float
    """The search continues while priorities are within this many nats of the solution's."""
    keeps_forest: bool


class _Search(NamedTuple):
    tables: StackDecoderTables
    observations: Observations
    heuristic: SearchHeuristic
    workspace: SearchWorkspace


@kernel
def run_stack_decoder(
    tables: StackDecoderTables,
    observations: Observations,
    heuristic: SearchHeuristic,
    workspace: SearchWorkspace,
    store: UnificationStore,
) -> None:
    """Search, and set `workspace.counts` at STATUS and at SOLUTION (an entry index, or NONE)."""
    _expand_hypotheses(_Search(tables, observations, heuristic, workspace), store)


@inner_kernel
def _expand_hypotheses(search: _Search, store: UnificationStore) -> None:
    tables, observations, heuristic, workspace = search
    counts = workspace.counts
    min_priority = -np.inf
    is_first_expansion = True
    clear_workspace(workspace)
    _descend_to_goal(search, SENTENCE, 0, 0.0, True)
    while True:
        _merge_proposals(search, store, is_first_expansion)
        priority = workspace.stack_priorities[0]
        if counts[STATUS] != DONE or counts[STACK_SIZE] == 0 or priority <= min_priority:
            return
        counts[STACK_SIZE] -= 1
        index = pop_heap(workspace.stack_priorities, workspace.stack_entries, counts[STACK_SIZE])
        entry = workspace.entries[index]
        threshold = heuristic.envelope[observations.row[entry["node"]]] - heuristic.beam
        if not entry["is_pending"] or _estimate_entry(search, entry) < threshold:
            continue
        # With an inadmissible heuristic an entry can improve after it has been expanded.
        is_first_expansion = not entry["was_expanded"]
        entry["is_pending"] = False
        entry["was_expanded"] = True
        counts[EXPANSIONS] += 1
        if entry["state"] != CONSTITUENT:
            _scan_arcs(search, index)
            if not (entry["follows_epsilon"] or tables.is_scan_only[entry["state"]]):
                _complete_rules(search, store, index)
                _predict_signs(search, index, is_first_expansion)
        elif entry["goal"] == 0:
            if heuristic.margin == 0:
                counts[STACK_SIZE] = 0
            counts[SOLUTION] = index
            min_priority = priority - heuristic.margin
        else:
            _return_solution(search, index, is_first_expansion)


@inner_kernel
def _estimate_score(
    search: _Search, state: int, goal: int, node: int, inside_score: float
) -> float:
    """Return an upper bound on the score of any solution that extends the hypothesis."""
    outside_score = search.workspace.goals[goal]["outside_score"]
    completion_score = 0.0 if state == CONSTITUENT else search.tables.completion_scores[state]
    suffix_score = search.heuristic.suffix_scores[search.observations.row[node]]
    return float(outside_score + inside_score + completion_score + suffix_score)


@inner_kernel
def _estimate_entry(search: _Search, entry: Any) -> float:
    return _estimate_score(
        search, entry["state"], entry["goal"], entry["node"], entry["inside_score"]
    )


@inner_kernel
def _add_proposal(
    search: _Search,
    key: tuple[int, int, int, int],
    backpointer: Backpointer,
    weight: float,
    daughter: int,
) -> None:
    """Append a proposal for `key`, which is (state, features, goal, node), unless it is pruned."""
    tables, observations, heuristic, workspace = search
    state, _, goal, node = key
    left, child, arc, label = backpointer
    inside_score = weight
    inside_score += 0.0 if left == NONE else workspace.entries[left]["inside_score"]
    inside_score += 0.0 if child == NONE else workspace.entries[child]["inside_score"]
    threshold = heuristic.envelope[observations.row[node]] - heuristic.beam
    estimate = _estimate_score(search, state, goal, node, inside_score)
    if estimate >= threshold and estimate > -np.inf:
        index = allocate_record(workspace.counts, PROPOSALS, len(workspace.proposals))
        proposal = workspace.proposals[index]
        proposal["state"], proposal["features"], proposal["goal"], proposal["node"] = key
        proposal["left"], proposal["child"], proposal["arc"], proposal["label"] = backpointer
        proposal["weight"], proposal["inside_score"] = weight, inside_score
        proposal["daughter"] = daughter
        # After an epsilon arc an entry may only scan, or its derivations would be counted twice.
        is_epsilon = arc >= 0 and label == EPSILON_TRANSITION
        proposal["follows_epsilon"] = is_epsilon and not tables.is_scan_only[state]


@inner_kernel
def _merge_proposals(search: _Search, store: UnificationStore, is_first_expansion: bool) -> None:
    """Unify each proposal, recombine it with the entry of the same key, and push improvements."""
    tables, observations, heuristic, workspace = search
    counts = workspace.counts
    for proposal_index in range(counts[PROPOSALS]):
        proposal = workspace.proposals[proposal_index]
        features, daughter = proposal["features"], proposal["daughter"]
        if features != FEATURE_FREE and daughter != _SKIP_UNIFICATION:
            active_rules = advance_rules(
                store, tables.states, tables.rules, features, proposal["state"], daughter
            )
            if active_rules < FAILED:
                counts[STATUS] = active_rules
            if active_rules <= FAILED:
                continue
            proposal["features"] = active_rules
        index = find_or_add_entry(workspace, proposal)
        if counts[STATUS] != DONE:
            return
        entry = workspace.entries[index]
        if heuristic.keeps_forest and (is_first_expansion or entry["inside_score"] == -np.inf):
            edge = workspace.edges[allocate_record(counts, EDGES, len(workspace.edges))]
            edge["head"], edge["weight"] = index, proposal["weight"]
            _copy_backpointer(proposal, edge)
        if proposal["inside_score"] > entry["inside_score"]:
            entry["inside_score"] = proposal["inside_score"]
            entry["is_pending"] = True
            _copy_backpointer(proposal, entry)
            row = observations.row[proposal["node"]]
            estimate = _estimate_entry(search, proposal)
            priority = estimate + heuristic.priority_bias[row]
            size = allocate_record(counts, STACK_SIZE, len(workspace.stack_entries))
            push_heap(workspace.stack_priorities, workspace.stack_entries, size, priority, index)
            if workspace.goals[proposal["goal"]]["is_predicted"]:
                row = heuristic.last_equivalent_row[row]
                while row >= 0 and heuristic.envelope[row] < estimate:
                    heuristic.envelope[row] = estimate
                    row -= 1
    counts[PROPOSALS] = 0


@inner_kernel
def _copy_backpointer(source: Array, destination: Array) -> None:
    destination["left"], destination["child"] = source["left"], source["child"]
    destination["arc"], destination["label"] = source["arc"], source["label"]


@inner_kernel
def _scan_arcs(search: _Search, index: int) -> None:
    """Advance an entry over each matching arc. For a phoneme string these are DTW's moves."""
    tables, observations, heuristic, workspace = search
    entry = workspace.entries[index]
    state = tables.states[entry["state"]]
    begin, end = state["first_scan"], state["end_scan"]
    node = int(entry["node"])
    row = observations.row[node]
    if begin == end or row == observations.row[-1]:
        return
    threshold = -np.inf
    if observations.repeat[node] >= 0:  # All arcs of a frame lead to the next row.
        grammar_score = _estimate_entry(search, entry) - heuristic.suffix_scores[row]
        threshold = heuristic.envelope[row + 1] - heuristic.beam - grammar_score
        threshold -= heuristic.suffix_scores[row + 1]
    labels = tables.transition_labels
    count = match_arcs(observations, node, labels, begin, end, threshold, workspace.matches)
    if count == BUFFER_FULL:
        workspace.counts[STATUS] = WORKSPACE_FULL
    for pair in range(count):
        arc, transition = workspace.matches[pair, 0], workspace.matches[pair, 1]
        next_state = int(entry["state"])
        label = EPSILON_TRANSITION
        daughter = _SKIP_UNIFICATION
        if transition != EPSILON_TRANSITION:
            next_state = int(tables.transition_targets[transition])
            label = int(labels[transition])
            daughter = NO_DAUGHTER if next_state < tables.first_lexicon_state else _SKIP_UNIFICATION
        key = next_state, int(entry["features"]), int(entry["goal"]), int(observations.target[arc])
        _add_proposal(
            search, key, (index, NONE, int(arc), label), observations.score[arc], daughter
        )


@inner_kernel
def _complete_rules(search: _Search, store: UnificationStore, index: int) -> None:
    """Return from a matched prototype to its caller, or turn a complete item into a sign."""
    tables = search.tables
    entry = search.workspace.entries[index]
    state = tables.states[entry["state"]]
    features, goal, node = int(entry["features"]), int(entry["goal"]), int(entry["node"])
    is_prototype = entry["state"] >= tables.first_lexicon_state
    has_active_rules = features != FEATURE_FREE and not is_prototype
    rule_count = state["end_complete"] - state["first_rule"]
    for offset in range(store.pool[features] // 2 if has_active_rules else rule_count):
        rule = int(state["first_rule"]) + offset
        category = FEATURE_FREE
        if has_active_rules:
            rule = int(store.pool[features + 1 + 2 * offset])
            category = int(store.pool[features + 2 + 2 * offset])
        if rule >= state["end_complete"]:
            break
        key = CONSTITUENT, category, goal, node
        backpointer = index, NONE, NONE, rule
        if is_prototype:
            key = int(tables.retrievals[rule]["next_state"]), features, goal, node
            backpointer = index, NONE, RETRIEVED, int(tables.retrievals[rule]["rule"])
        daughter = FEATURE_FREE if is_prototype else _SKIP_UNIFICATION
        _add_proposal(search, key, backpointer, tables.rules[rule]["weight"], daughter)


@inner_kernel
def _predict_signs(search: _Search, index: int, is_first_expansion: bool) -> None:
    """Retrieve the prototypes that can advance an item, and descend to its other daughters."""
    tables, _, _, workspace = search
    entry = workspace.entries[index]
    state, features = int(entry["state"]), int(entry["features"])
    goal, node = int(entry["goal"]), int(entry["node"])
    prefix_score = workspace.goals[goal]["outside_score"] + entry["inside_score"]
    is_predicted = workspace.goals[goal]["is_predicted"]
    if tables.lexicon_roots[state] != NONE:
        key = int(tables.lexicon_roots[state]), features, goal, node
        _add_proposal(search, key, (index, NONE, NONE, NONE), 0.0, _SKIP_UNIFICATION)
    for row in range(tables.first_descent[state], tables.first_descent[state + 1]):
        descent = tables.descents[row]
        symbol, next_state = int(descent["symbol"]), int(descent["next_state"])
        rule = int(descent["tail_rule"])
        if rule != NONE and features == FEATURE_FREE:
            key = int(tables.symbols[symbol]["root"]), FEATURE_FREE, goal, node
            backpointer = index, NONE, TAIL_CALL, rule
            _add_proposal(search, key, backpointer, tables.rules[rule]["weight"], _SKIP_UNIFICATION)
            continue
        outside_score = prefix_score + tables.completion_scores[next_state]
        subgoal = _descend_to_goal(search, symbol, node, outside_score, is_predicted)
        if subgoal == NONE:
            continue
        if is_first_expansion:
            capacity = len(workspace.waiting_items)
            waiting_index = allocate_record(workspace.counts, WAITING_ITEMS, capacity)
            waiting = workspace.waiting_items[waiting_index]
            waiting["entry"], waiting["next_state"] = index, next_state
            waiting["next"] = workspace.goals[subgoal]["first_waiting"]
            workspace.goals[subgoal]["first_waiting"] = waiting_index
        solution = int(workspace.goals[subgoal]["first_solution"])
        while solution != NONE:
            _attach_sign(search, index, next_state, solution)
            solution = int(workspace.entries[solution]["next"])
    if is_predicted and tables.first_descent[state] < tables.first_descent[state + 1]:
        outside_score = prefix_score + tables.completion_scores[state]
        for row in range(len(tables.unpredicted_symbols)):
            symbol = int(tables.unpredicted_symbols[row])
            _descend_to_goal(search, symbol, node, outside_score, False)


@inner_kernel
def _descend_to_goal(
    search: _Search, symbol: int, node: int, outside_score: float, is_predicted: bool
) -> int:
    """Return the goal for `symbol` at `node`, starting it if it is new, or NONE if it is pruned."""
    tables, observations, heuristic, workspace = search
    root = int(tables.symbols[symbol]["root"])
    row = observations.row[node]
    estimate = outside_score + tables.completion_scores[root] + heuristic.suffix_scores[row]
    if estimate < heuristic.envelope[row] - heuristic.beam or estimate == -np.inf:
        return NONE
    index = find_or_add_goal(workspace, symbol, node)
    goal = workspace.goals[index]
    is_new = goal["outside_score"] == -np.inf
    if is_predicted > goal["is_predicted"] or (
        is_predicted == goal["is_predicted"] and outside_score > goal["outside_score"]
    ):
        goal["outside_score"] = outside_score
        goal["is_predicted"] = is_predicted
    if is_new:
        features = ALL_RULES if tables.symbols[symbol]["has_features"] else FEATURE_FREE
        backpointer = NONE, NONE, DESCENT, EPSILON_TRANSITION
        _add_proposal(search, (root, features, index, node), backpointer, 0.0, NO_DAUGHTER)
    return index


@inner_kernel
def _return_solution(search: _Search, solution: int, is_first_expansion: bool) -> None:
    """Attach a complete sign to every item that waits on its goal (the paper's shift up)."""
    workspace = search.workspace
    goal = workspace.goals[workspace.entries[solution]["goal"]]
    if is_first_expansion:
        workspace.entries[solution]["next"] = goal["first_solution"]
        goal["first_solution"] = solution
    waiting_index = int(goal["first_waiting"])
    while waiting_index != NONE:
        waiting = workspace.waiting_items[waiting_index]
        _attach_sign(search, int(waiting["entry"]), int(waiting["next_state"]), solution)
        waiting_index = int(waiting["next"])


@inner_kernel
def _attach_sign(search: _Search, index: int, next_state: int, solution: int) -> None:
    item = search.workspace.entries[index]
    sign = search.workspace.entries[solution]
    key = next_state, int(item["features"]), int(item["goal"]), int(sign["node"])
    _add_proposal(search, key, (index, solution, NONE, NONE), 0.0, int(sign["features"]))
