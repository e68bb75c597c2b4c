"""Numba kernels that unify interned terms (see `terms`), memoized for each distinct pair.

The parser sees only integers. A *category* is the offset of a term in the pool. `active_rules` is
the offset of a list of (rule, term) pairs: the rules that unify with the daughters consumed so
far, each with its remaining term under the current bindings.
"""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Ints, compute_row_splits
from semlat.errors import InputError
from semlat.grammar.terms import ATOM, BACK_REFERENCE, KIND_BITS, STRUCTURE, VARIABLE
from semlat.jit import inner_kernel, kernel

FEATURE_FREE = 0
"""The category with no features, and the `active_rules` of a symbol whose rules have none."""
ALL_RULES, NO_DAUGHTER = -1, -1
FAILED, FULL, TOO_LARGE = -1, -2, -3

MAX_TERM_CELLS = 8192
MAX_POOL_CELLS = 1 << 26

_KIND_MASK = (1 << KIND_BITS) - 1
_NONE = -1
_GROWTH_TEST_ITERATIONS = 20
_MEMO_SLOTS = 1 << 18
"""The memo is a direct-mapped cache: a collision evicts the previous entry."""
_USED, _INTERNED, _NODES, _LINKS = range(4)
_NODE = np.dtype([(name, "i4") for name in ("kind", "value", "forward", "number")])
_LINK = np.dtype([(name, "i4") for name in ("feature", "node", "next")])
_MEMO = np.dtype([(name, "i4") for name in ("active_rules", "state", "category", "result")])


class UnificationStore(NamedTuple):
    pool: Ints
    """Length-prefixed sequences. The compiled grammar's terms come first."""
    interned: Ints
    memo: Array
    counts: Ints
    nodes: Array
    """The graph being unified. A structure's value is its first link."""
    links: Array
    numbered: Ints
    stack: Ints
    term: Ints
    rule_buffer: Ints


def create_store(terms: Ints, rule_count: int, slot_count: int = 1 << 10) -> UnificationStore:
    """Create a store whose pool starts with `terms`, for a grammar of `rule_count` rules."""
    capacity = 4 * MAX_TERM_CELLS
    store = UnificationStore(
        np.concatenate((terms, np.zeros(16 * slot_count, np.int32))),
        np.full(slot_count, _NONE, np.int32),
        np.zeros(_MEMO_SLOTS, _MEMO),
        np.array([len(terms), 0, 0, 0]),
        np.empty(capacity, _NODE),
        np.empty(capacity, _LINK),
        np.empty(capacity, np.int32),
        np.empty(4 * capacity, np.int32),
        np.empty(capacity, np.int32),
        np.empty(3 * rule_count + 2, np.int32),
    )
    _insert(store, FEATURE_FREE)
    return store


def grow_store(store: UnificationStore) -> UnificationStore:
    """Return a copy of `store` with more capacity, after a kernel has returned FULL."""
    used_count, interned_count = store.counts[:_NODES].tolist()
    if used_count > MAX_POOL_CELLS:
        raise InputError("the grammar's features take too many values; do they grow without bound?")
    free_capacity = max(used_count, 2 * MAX_TERM_CELLS + len(store.rule_buffer))
    store = store._replace(
        pool=np.concatenate((store.pool[:used_count], np.zeros(free_capacity, np.int32)))
    )
    if 4 * interned_count > len(store.interned):
        term_offsets = store.interned[store.interned != _NONE]
        store = store._replace(interned=np.full(4 * len(store.interned), _NONE, np.int32))
        store.counts[_INTERNED] = 0
        _insert_all(store, term_offsets)
    return store


def make_term_size_error() -> InputError:
    return InputError(
        f"a feature structure passed {MAX_TERM_CELLS} cells; features grow without bound"
    )


@inner_kernel
def _find_slot(store: UnificationStore, cells: Ints, begin: int, length: int) -> int:
    digest = length
    for position in range(begin, begin + length):
        digest = ((digest ^ int(cells[position])) * 0x01000193) & 0xFFFFFFFF
    slot = (digest ^ (digest >> 15)) & (len(store.interned) - 1)
    while store.interned[slot] != _NONE:
        offset = int(store.interned[slot])
        match_length = 0
        if store.pool[offset] == length:
            while (
                match_length < length
                and store.pool[offset + 1 + match_length] == cells[begin + match_length]
            ):
                match_length += 1
            if match_length == length:
                break
        slot = (slot + 1) & (len(store.interned) - 1)
    return slot


@kernel
def _insert(store: UnificationStore, offset: int) -> None:
    store.interned[_find_slot(store, store.pool, offset + 1, int(store.pool[offset]))] = offset
    store.counts[_INTERNED] += 1


@kernel
def _insert_all(store: UnificationStore, node_offsets: Ints) -> None:
    for offset in node_offsets:
        _insert(store, offset)


@inner_kernel
def _intern(store: UnificationStore, cells: Ints, length: int) -> int:
    slot = _find_slot(store, cells, 0, length)
    if store.interned[slot] == _NONE:
        offset = int(store.counts[_USED])
        if offset + length >= len(store.pool) or 2 * store.counts[_INTERNED] > len(store.interned):
            return FULL
        store.pool[offset] = length
        for position in range(length):
            store.pool[offset + 1 + position] = cells[position]
        store.interned[slot] = offset
        store.counts[_USED] += length + 1
        store.counts[_INTERNED] += 1
    return int(store.interned[slot])


@inner_kernel
def _read_value(
    store: UnificationStore, position: int, numbered: int, first_number: int
) -> tuple[int, int, int]:
    """Build the graph of the value at `position`; the term's numbering starts at `first_number`.

    Returns the root node, the end position, and the new count of numbered nodes.
    """
    pool, nodes, links, stack = store.pool, store.nodes, store.links, store.stack
    root = link = _NONE
    depth = 0
    while True:
        kind = pool[position] & _KIND_MASK
        payload = int(pool[position]) >> KIND_BITS
        position += 1
        if kind == BACK_REFERENCE:
            node = int(store.numbered[first_number + payload])
        else:
            node = int(store.counts[_NODES])
            store.counts[_NODES] += 1
            new_node = nodes[node]
            new_node["kind"] = kind
            new_node["value"] = payload
            new_node["forward"] = new_node["number"] = _NONE
            if kind != ATOM:
                store.numbered[numbered] = node
                numbered += 1
            if kind == STRUCTURE:
                first = int(store.counts[_LINKS])
                store.counts[_LINKS] += payload
                new_node["value"] = first if payload else _NONE
                for link_index in range(first, first + payload):
                    links[link_index]["next"] = (
                        link_index + 1 if link_index + 1 < first + payload else _NONE
                    )
                stack[depth] = new_node["value"]
                depth += 1
        if link == _NONE:
            root = node
        else:
            links[link]["node"] = node
        while depth > 0 and stack[depth - 1] == _NONE:
            depth -= 1
        if depth == 0:
            return root, position, numbered
        link = int(stack[depth - 1])
        stack[depth - 1] = links[link]["next"]
        links[link]["feature"] = pool[position]
        position += 1


@inner_kernel
def _dereference(nodes: Array, node: int) -> int:
    while nodes[node]["forward"] != _NONE:
        node = nodes[node]["forward"]
    return node


@inner_kernel
def _unify(store: UnificationStore, first: int, second: int) -> bool:
    nodes, links, stack = store.nodes, store.links, store.stack
    stack[0], stack[1] = first, second
    depth = 2
    while depth > 0:
        depth -= 2
        first, second = _dereference(nodes, stack[depth]), _dereference(nodes, stack[depth + 1])
        survivor, merged = nodes[first], nodes[second]
        if first == second:
            continue
        if survivor["kind"] == VARIABLE:
            survivor["forward"] = second
            continue
        merged["forward"] = first
        if merged["kind"] == VARIABLE:
            continue
        if survivor["kind"] != merged["kind"] or (
            survivor["kind"] == ATOM and survivor["value"] != merged["value"]
        ):
            return False
        previous = _NONE
        survivor_link = int(survivor["value"])
        merged_link = int(merged["value"]) if survivor["kind"] == STRUCTURE else _NONE
        while merged_link != _NONE:  # both lists are sorted by feature
            if (
                survivor_link != _NONE
                and links[survivor_link]["feature"] < links[merged_link]["feature"]
            ):
                previous = survivor_link
                survivor_link = int(links[survivor_link]["next"])
                continue
            next_link = int(links[merged_link]["next"])
            if (
                survivor_link != _NONE
                and links[survivor_link]["feature"] == links[merged_link]["feature"]
            ):
                stack[depth], stack[depth + 1] = (
                    links[survivor_link]["node"],
                    links[merged_link]["node"],
                )
                depth += 2
            else:
                links[merged_link]["next"] = survivor_link
                if previous == _NONE:
                    survivor["value"] = merged_link
                else:
                    links[previous]["next"] = merged_link
                previous = merged_link
            merged_link = next_link
    return True


@inner_kernel
def _write_value(store: UnificationStore, node: int, length: int, numbered: int) -> tuple[int, int]:
    """Append a value to `store.term`. Returns the new length and count of numbered nodes."""
    nodes, links, stack, term = store.nodes, store.links, store.stack, store.term
    depth = 0
    while length < MAX_TERM_CELLS:
        value = nodes[_dereference(nodes, node)]
        if value["kind"] == ATOM:
            term[length] = value["value"] << KIND_BITS | ATOM
        elif value["number"] != _NONE:
            term[length] = value["number"] << KIND_BITS | BACK_REFERENCE
        else:
            value["number"] = numbered
            term[length] = value["kind"]
            numbered += 1
            if value["kind"] == STRUCTURE:
                stack[depth], stack[depth + 1] = length, value["value"]
                depth += 2
        length += 1
        while depth > 0 and stack[depth - 1] == _NONE:
            depth -= 2
        if depth == 0:
            break
        link = links[stack[depth - 1]]
        term[stack[depth - 2]] += 1 << KIND_BITS
        term[length] = link["feature"]
        node = link["node"]
        stack[depth - 1] = link["next"]
        length += 1
    return length, numbered


@inner_kernel
def _consume_daughter(store: UnificationStore, term: int, category: int) -> tuple[int, int]:
    """Unify the term's first value with `category`, and write the remainder to `store.term`.

    Returns the remainder's length, or FAILED, and the length of its first value.
    """
    store.counts[_NODES] = store.counts[_LINKS] = 0
    position = term + 1
    end = position + int(store.pool[term])
    numbered = 0
    if category != NO_DAUGHTER:
        pattern, position, numbered = _read_value(store, position, 0, 0)
        daughter, _, _ = _read_value(store, category + 1, numbered, numbered)
        if not _unify(store, pattern, daughter):
            return FAILED, 0
    length = first_length = written_count = 0
    while position < end and length < MAX_TERM_CELLS:
        node, position, numbered = _read_value(store, position, numbered, 0)
        length, written_count = _write_value(store, node, length, written_count)
        first_length = first_length or length
    return length, first_length


@inner_kernel
def _advance_uncached(
    store: UnificationStore, rules: Array, state: Array, active_rules: int, category: int
) -> int:
    pool, pairs = store.pool, store.rule_buffer
    count = 0
    candidate_count = (
        state["end_rule"] - state["first_rule"]
        if active_rules == ALL_RULES
        else pool[active_rules] // 2
    )
    for index in range(candidate_count):
        rule = (
            state["first_rule"] + index
            if active_rules == ALL_RULES
            else pool[active_rules + 1 + 2 * index]
        )
        if not state["first_rule"] <= rule < state["end_rule"]:
            continue
        term = int(
            rules[rule]["term"] if active_rules == ALL_RULES else pool[active_rules + 2 + 2 * index]
        )
        is_complete = rule < state["end_complete"]
        if category != NO_DAUGHTER or is_complete:
            length, mother_length = _consume_daughter(store, term, category)
            if length == FAILED:
                continue
            if length >= MAX_TERM_CELLS:
                return TOO_LARGE
            term = _intern(store, store.term, length)
            if term != FULL and is_complete and mother_length < length:
                # Deduplicate: each complete pair stores its full term at the end of `pairs`.
                is_new = True
                for earlier in range(0, count, 2):
                    is_new = is_new and pairs[len(pairs) - 1 - earlier // 2] != term
                if not is_new:
                    continue
                pairs[len(pairs) - 1 - count // 2] = term
                term = _intern(store, store.term, mother_length)
            elif is_complete:
                pairs[len(pairs) - 1 - count // 2] = _NONE
            if term == FULL:
                return FULL
        pairs[count], pairs[count + 1] = rule, term
        count += 2
    return _intern(store, pairs, count) if count else FAILED


@inner_kernel
def advance_rules(
    store: UnificationStore,
    states: Array,
    rules: Array,
    active_rules: int,
    state: int,
    category: int,
) -> int:
    """Return the active rules after entering `state` over a daughter's `category`.

    The result may also be FAILED, FULL or TOO_LARGE. Pairs whose rule is complete at `state` come
    first, and have the mother's category as their term.
    """
    digest = int(active_rules) * 40503 + int(state) * 2654435 + int(category) * 7919
    entry = store.memo[(digest ^ (digest >> 13)) & (_MEMO_SLOTS - 1)]
    if (
        entry["state"] != state
        or entry["active_rules"] != active_rules
        or entry["category"] != category
    ):
        result = _advance_uncached(store, rules, states[state], active_rules, category)
        if result < FAILED:
            return result
        entry["active_rules"], entry["state"], entry["category"] = active_rules, state, category
        entry["result"] = result
    return int(entry["result"])


@kernel
def _advance_batch(store: UnificationStore, states: Array, rules: Array, requests: Ints) -> Ints:
    results = np.empty(len(requests), np.int64)
    for index in range(len(requests)):
        active_rules, state, category = requests[index, 0], requests[index, 1], requests[index, 2]
        results[index] = _advance_uncached(store, rules, states[state], active_rules, category)
    return results


def advance_batch(
    store: UnificationStore, states: Array, rules: Array, requests: Ints
) -> tuple[UnificationStore, Ints]:
    """Run `advance_rules`, without the memo, for rows of (active_rules, state, category)."""
    while ((results := _advance_batch(store, states, rules, requests)) == FULL).any():
        store = grow_store(store)
    if (results == TOO_LARGE).any():
        raise make_term_size_error()
    return store, results


def has_unbounded_growth(cycle: list[list[int]]) -> bool:
    """Whether repeatedly applying the unary rules with the terms `cycle` enlarges the category."""
    cells = [1, STRUCTURE, *(cell for term in cycle for cell in (len(term), *term))]
    terms = 2 + compute_row_splits([len(term) + 1 for term in cycle])[:-1]
    return bool(_is_growing(create_store(np.array(cells, np.int32), 0, 4 * MAX_TERM_CELLS), terms))


@kernel
def _is_growing(store: UnificationStore, terms: Ints) -> bool:
    category = size = FEATURE_FREE
    for iteration in range(_GROWTH_TEST_ITERATIONS):
        for term in terms:
            length, _ = _consume_daughter(store, term, category)
            if length == FAILED or length >= MAX_TERM_CELLS:
                return length != FAILED
            category = _intern(store, store.term, length)
        if iteration > _GROWTH_TEST_ITERATIONS // 2 and store.pool[category] <= size:
            return False
        size = int(store.pool[category])
    return True
