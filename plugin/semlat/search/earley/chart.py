"""The chart parser's driver: memory management, chunked input and traceback."""

import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Floats, Ints, concatenate_ranges
from semlat.errors import InputError
from semlat.grammar.network import SENTENCE, CompiledGrammar
from semlat.grammar.unify import (
    ALL_RULES,
    FEATURE_FREE,
    FULL,
    NO_DAUGHTER,
    TOO_LARGE,
    advance_batch,
    create_store,
    grow_store,
    make_term_size_error,
)
from semlat.jit import kernel
from semlat.search.earley.garbage_collection import collect_garbage
from semlat.search.earley.kernels import (
    CONSTITUENT,
    DONE,
    EDGE,
    EDGES,
    ENTRIES,
    ENTRY,
    GOAL,
    GOALS,
    NODE_START,
    NONE,
    POOL_COUNT,
    SCANNED_ITEMS,
    STATUS,
    WAITING_ITEM,
    Chart,
    parse_nodes,
    roll_back_chart,
)
from semlat.search.earley.lookahead import create_lookahead
from semlat.search.observations import EPSILON_TRANSITION, Observations

MAX_CHART_RECORDS = 1 << 24

_POOL_DTYPES = (ENTRY, ENTRY, GOAL, WAITING_ITEM, EDGE)
_INITIAL_CAPACITY = 1 << 10


class Derivation(NamedTuple):
    """One path through the grammar and the observations, with its score in nats."""

    score: float
    steps: Ints
    """Shape (steps, 2): (label, arc) in post-order. If `arc` is NONE, `label` is a completed rule.
    Otherwise it is the word matched on the arc, or EPSILON_TRANSITION."""

    @property
    def scans(self) -> Ints:
        """The steps that have an arc."""
        return self.steps.compress(self.steps[:, 1] != NONE, axis=0)


def build_record_limit_error() -> InputError:
    """Return the error for a search that needs more than MAX_CHART_RECORDS records."""
    return InputError(f"the search exceeded {MAX_CHART_RECORDS:,} records; narrow the beam")


class ChartSearch:
    """An Earley parser for `network`. It runs one search at a time, and reuses its memory.

    Attributes:
        peak_entry_count: The most entries that a garbage collection retained in this search.
    """

    def __init__(self, network: CompiledGrammar) -> None:
        self.network = network
        tables = network.tables
        self._store = create_store(network.terms, len(tables.rules))
        self._pools = [np.empty(_INITIAL_CAPACITY, dtype) for dtype in _POOL_DTYPES]
        self._counts = np.zeros(STATUS + 1, np.int64)
        self._goal_by_symbol = np.zeros(len(tables.symbols), np.int64)
        self._lookahead = create_lookahead(len(tables.symbols))
        self._entry_slots = np.zeros(4 * _INITIAL_CAPACITY, np.int32)
        self._agenda = np.empty(len(self._entry_slots), np.int64)
        self._matches = np.empty((_INITIAL_CAPACITY, 2), np.int64)
        self.reset()

    def reset(self, beam: float = math.inf, keeps_forest: bool = False) -> None:
        """Start a new search.

        Args:
            beam: The pruning beam, in nats.
            keeps_forest: Whether to record every derivation, which disables garbage collection.
        """
        self._beam = float(beam)
        self._keeps_forest = keeps_forest
        self._first_pending: Ints = np.zeros(1, np.int32)
        self._arc_offset = 0
        self.peak_entry_count = self._freed_entry_count = 0
        self._counts[:POOL_COUNT] = 0
        self._counts[SCANNED_ITEMS] = self._counts[GOALS] = 1
        tables = self.network.tables
        root = tables.symbols["root"][SENTENCE]
        active_rules = FEATURE_FREE
        if tables.symbols["has_features"][SENTENCE]:
            request = np.array([[ALL_RULES, root, NO_DAUGHTER]])
            self._store, (active_rules,) = advance_batch(
                self._store, tables.states, tables.rules, request
            )
        self._pools[GOALS][0] = (0.0, SENTENCE, NONE, NONE)
        self._pools[SCANNED_ITEMS][0] = (0.0, root, active_rules, 0, *[NONE] * 6, *[False] * 3)
        self._best_score = float(tables.states["best_weight"][root])

    @property
    def total_entry_count(self) -> int:
        """The number of entries created in this search, including those freed."""
        return self._freed_entry_count + int(self._counts[ENTRIES])

    @property
    def allocated_bytes(self) -> int:
        return sum(pool.nbytes for pool in self._pools)

    @property
    def entries(self) -> Array:
        return self._pools[ENTRIES][: self._counts[ENTRIES]]

    @property
    def edges(self) -> Array:
        return self._pools[EDGES][: self._counts[EDGES]]

    def feed(self, observations: Observations) -> None:
        """Parse a chunk, excluding its last row. Raises InputError past MAX_CHART_RECORDS."""
        end_node = observations.last_row_start
        chart = self._parse_chunk(observations, end_node)
        self._first_pending = chart.first_scanned[end_node:]
        self._best_score = float(chart.best_scores[-1])
        self._arc_offset += len(observations.label)

    def finish(self, observations: Observations) -> int | None:
        """Parse a chunk that ends with END. Return the sentence's entry index, or None."""
        chart = self._parse_chunk(observations, len(observations.row))
        return int(self._counts[ENTRIES]) - 1 if chart.first_scanned[-1] != NONE else None

    def get_derivation(self, entry_index: int) -> Derivation:
        """Return the best derivation of an entry."""
        score = float(self.entries["inside_score"][entry_index])
        return Derivation(score, trace_backpointers(self._pools[ENTRIES], entry_index))

    def predict_next_words(self, empty_chunk: Observations) -> Ints:
        """Return the sorted labels that can follow the input so far. The chart is unchanged."""
        return np.flatnonzero(self.score_next_words(empty_chunk) > -np.inf)

    def score_next_words(self, empty_chunk: Observations) -> Floats:
        """Return the best lookahead score of the input so far plus each label, or -inf.

        That of END is the sentence's exact score. The chart is unchanged.
        """
        keeps_forest = self._keeps_forest
        self._keeps_forest = True  # A garbage collection would invalidate `previous_counts`.
        previous_counts = self._counts[:POOL_COUNT].copy()
        chart = self._parse_chunk(empty_chunk, len(empty_chunk.row))
        items = self.entries[previous_counts[ENTRIES] :]
        items = items.compress(items["state"] != CONSTITUENT)
        item_scores = chart.goals["outside_score"][items["goal"]] + items["inside_score"]
        roll_back_chart(chart, previous_counts)
        self._keeps_forest = keeps_forest
        tables = self.network.tables
        first_scans = tables.states["first_scan"][items["state"]]
        scan_counts = tables.states["end_scan"][items["state"]] - first_scans
        transitions = concatenate_ranges(first_scans, scan_counts)
        weights = tables.states["best_weight"][tables.to[transitions]]
        scores = np.full(len(self.network.words), -np.inf)
        np.maximum.at(scores, tables.on[transitions], item_scores.repeat(scan_counts) + weights)
        return scores

    def trace_best_prefix(self) -> Ints:
        """Return the best partial hypothesis as (word, arc) rows; no rows if all were pruned."""
        entries, scanned_items, goals, waiting_items = self._pools[:EDGES]
        weights = self.network.tables.states["best_weight"]

        def compute_scores(items: Array, states: Ints) -> Floats:
            outside_scores = goals["outside_score"][items["goal"]]
            return np.asarray(outside_scores + items["inside_score"] + weights[states])

        heads = self._first_pending.tolist()
        pending = scanned_items[[i for head in heads for i in _iterate_list(scanned_items, head)]]
        if len(pending) == 0:
            return np.zeros((0, 2), np.int64)
        item = pending[np.argmax(compute_scores(pending, pending["state"]))]
        segments = [
            np.array([[item["label"], item["arc"]]]),
            trace_backpointers(entries, int(item["left"])),
        ]
        # Ascend to the start symbol through the best waiting item of each goal.
        visited: set[int] = set()
        while True:
            indices = _iterate_list(waiting_items, int(goals["first_waiting"][item["goal"]]))
            candidates = [index for index in indices if index not in visited]
            if not candidates:
                break
            waiting = waiting_items[candidates]
            best = int(np.argmax(compute_scores(entries[waiting["item"]], waiting["next_state"])))
            visited.add(candidates[best])
            segments.append(trace_backpointers(entries, int(waiting["item"][best])))
            item = entries[waiting["item"][best]]
        steps = np.concatenate(segments[::-1])
        return steps.compress((steps[:, 1] != NONE) & (steps[:, 0] != EPSILON_TRANSITION), axis=0)

    def _parse_chunk(self, observations: Observations, end_node: int) -> Chart:
        def resume_kernel(chart: Chart, node: int) -> int:
            tables = self.network.tables
            node_range = node, end_node
            return parse_nodes(
                chart, tables, self._store, observations, node_range, self._beam, self._arc_offset
            )

        return self._run_kernel(resume_kernel, len(observations.row), observations.row[-1] + 1)

    def _run_kernel(
        self, resume_kernel: Callable[[Chart, int], int], node_count: int, row_count: int
    ) -> Chart:
        """Run a kernel to completion. If an array is full, make space and redo the node."""
        first_scanned = np.full(node_count, NONE, np.int32)
        first_scanned[: len(self._first_pending)] = self._first_pending
        best_scores = np.full(row_count, -np.inf)
        best_scores[0] = self._best_score
        counts = self._counts
        node = 0
        while True:
            entries, scanned_items, goals, waiting_items, edges = self._pools[: EDGES + 1]
            chart = Chart(
                entries,
                scanned_items,
                goals,
                waiting_items,
                edges if self._keeps_forest else edges[:0],
                counts,
                first_scanned,
                best_scores,
                self._entry_slots,
                self._agenda,
                self._goal_by_symbol,
                self._lookahead,
                self._matches,
            )
            node = resume_kernel(chart, node)
            if counts[STATUS] == DONE:
                return chart
            if counts[STATUS] == TOO_LARGE:
                raise make_term_size_error()
            start_counts = counts[NODE_START : NODE_START + POOL_COUNT].copy()
            node_counts = counts[:POOL_COUNT] - start_counts
            has_full_pool = any(counts[i] >= len(pool) for i, pool in enumerate(self._pools))
            roll_back_chart(chart, start_counts)
            if counts[STATUS] == FULL:
                self._store = grow_store(self._store)
            elif has_full_pool:
                self._ensure_pool_capacity(chart, node, node_counts)
            else:
                self._grow_node_tables(node_counts)

    def _grow_node_tables(self, node_counts: Ints) -> None:
        if node_counts[ENTRIES] >= len(self._entry_slots) // 2 - 1:
            self._entry_slots = np.zeros(4 * len(self._entry_slots), np.int32)
            self._agenda = np.empty(len(self._entry_slots), np.int64)
        else:
            self._matches = np.empty((4 * len(self._matches), 2), np.int64)

    def _collect_garbage(self, chart: Chart, node: int) -> None:
        previous_count = len(self.entries)
        self._compact_pools(chart, node)
        self._freed_entry_count += previous_count - len(self.entries)
        self.peak_entry_count = max(self.peak_entry_count, len(self.entries))

    def _compact_pools(self, chart: Chart, node: int) -> None:
        collect_garbage(chart, node, np.zeros(0, np.int32))

    def _ensure_pool_capacity(self, chart: Chart, node: int, node_counts: Ints) -> None:
        counts = self._counts
        previous_demand = counts[:POOL_COUNT] + node_counts
        min_capacity = 0
        if not self._keeps_forest:
            self._collect_garbage(chart, node)
            # A collection is linear in all retained records, so a small pool must not trigger many.
            min_capacity = int(counts[:POOL_COUNT].sum()) // 2
        for index, pool in enumerate(self._pools):
            demand = counts[index] + node_counts[index]
            is_undersized = previous_demand[index] >= len(pool) and len(pool) < min_capacity
            if is_undersized or 2 * demand > len(pool):
                if demand >= MAX_CHART_RECORDS:
                    raise build_record_limit_error()
                self._pools[index] = np.empty(min(2 * len(pool), MAX_CHART_RECORDS), pool.dtype)
                self._pools[index][: counts[index]] = pool[: counts[index]]


def _iterate_list(pool: Array, index: int) -> Iterator[int]:
    """Yield the indices of the linked list that starts at `index`."""
    while index != NONE:
        yield index
        index = int(pool["next"][index])


@kernel
def trace_backpointers(entries: Array, root: int) -> Ints:
    """Return the `Derivation.steps` of `entries[root]`; no rows if `root` is NONE."""
    reversed_steps = [0][:0]
    stack = [root]
    while stack:
        index = stack.pop()
        if index != NONE:
            entry = entries[index]
            if entry["state"] == CONSTITUENT or entry["arc"] != NONE:
                reversed_steps.append(int(entry["arc"]))
                reversed_steps.append(int(entry["label"]))
            stack.append(int(entry["left"]))
            stack.append(int(entry["child"]))
    return np.array(reversed_steps[::-1], np.int64).reshape(-1, 2)
