"""The stack decoder's driver: heuristic selection, memory management and traceback."""

import itertools
import logging
import math
from collections.abc import Iterator
from functools import partial
from typing import Literal, get_args

import numpy as np

from semlat.arrays import Array, Floats, Ints
from semlat.errors import SemlatError
from semlat.grammar.grammar import Grammar
from semlat.grammar.network import CompiledGrammar
from semlat.grammar.unify import FULL, TOO_LARGE, create_store, grow_store, make_term_size_error
from semlat.search.earley.chart import Derivation, trace_backpointers
from semlat.search.earley.kernels import DONE, NONE
from semlat.search.forest.forest import Forest
from semlat.search.observations import Observations
from semlat.search.stack_decoder.expansion import (
    DESCENT,
    RETRIEVED,
    TAIL_CALL,
    SearchHeuristic,
    run_stack_decoder,
)
from semlat.search.stack_decoder.tables import build_tables, compute_suffix_bounds
from semlat.search.stack_decoder.workspace import (
    EDGES,
    ENTRIES,
    EXPANSIONS,
    SOLUTION,
    STACK_SIZE,
    STATUS,
    create_workspace,
)
from semlat.workspaces import WorkspacePool

Heuristic = Literal["admissible", "expected", "envelope"]

MAX_HYPOTHESES = 1 << 22
DEFAULT_TOKEN_COST = 1.5

_INITIAL_CAPACITY = 1 << 12
_BIAS_PER_REMAINING_ROW = 1e4
"""In nats: large enough that a shorter hypothesis always has the higher priority."""
_RETRY_BEAM_FACTOR = 0.6
_MAX_RETRY_BEAM = 20.0
_MIN_RETRY_BEAM = 1.0
_INITIAL_MARGIN = 4.0

logger = logging.getLogger(__name__)


class _SearchState:
    """The memory of one search at a time, and how the latest search terminated."""

    def __init__(self, network: CompiledGrammar, capacity: int) -> None:
        self.store = create_store(network.terms, len(network.tables.rules))
        self.workspace = create_workspace(capacity)
        self.reached_limit = False

    @property
    def entries(self) -> Array:
        return self.workspace.entries[: self.workspace.counts[ENTRIES]]

    @property
    def edges(self) -> Array:
        return self.workspace.edges[: self.workspace.counts[EDGES]]

    def get_derivation(self, solution: int) -> Derivation:
        steps = _convert_to_postorder(trace_backpointers(self.workspace.entries, solution))
        return Derivation(float(self.entries["inside_score"][solution]), steps)


class DelveForest(Forest):
    """The stack decoder's forest, whose derivations have the chart parser's format.

    Attributes:
        best_derivation: The derivation with the highest score.
        is_final: Whether a wider margin would add no derivation.
    """

    def __init__(self, state: _SearchState, solution: int) -> None:
        super().__init__(state, solution)
        self.best_derivation = state.get_derivation(solution)
        self.is_final = state.reached_limit or state.workspace.counts[STACK_SIZE] == 0

    def iterate_derivations(self) -> Iterator[Derivation]:
        for score, steps in super().iterate_derivations():
            yield Derivation(score, _convert_to_postorder(steps))

    def find_best_sentences(self, word_by_arc: Ints, n: int) -> list[tuple[float, Ints]]:
        # The special arc values are negative indices, which select this padding.
        padded_words = np.append(word_by_arc, np.zeros(-RETRIEVED, int))
        sentences = super().find_best_sentences(padded_words, n)
        return [(score, arcs[arcs >= 0]) for score, arcs in sentences]


class DelveSearch:
    """An A* stack decoder for one grammar. It pickles, and threads can share it.

    A hypothesis's estimate is its score, plus the best completion that the grammar allows, plus
    the best score of the remaining observations.

    Args:
        grammar: The grammar to search.
        heuristic: "admissible" ranks by the estimate, so the N best are exact. "expected"
            subtracts `token_cost` for each remaining token. "envelope" expands the shortest
            hypothesis first, as in Paul's decoder. Only the last two apply the beam.
        token_cost: In nats per token.
        limit: The maximum number of hypotheses. A search that reaches it is repeated with a
            smaller beam, and logs a warning.
        predicts: False disables top-down prediction, to measure its effect.
        shares_prefixes: False disables the prototype tries, to measure their effect.

    Attributes:
        expansion_count: The total over all searches. Concurrent searches may be undercounted.
        reached_limit: Whether the latest search reached `limit`, and so may be suboptimal.

    Raises:
        SemlatError: If `heuristic` is unknown.
    """

    def __init__(
        self,
        grammar: Grammar,
        heuristic: Heuristic = "envelope",
        *,
        token_cost: float = DEFAULT_TOKEN_COST,
        limit: int = MAX_HYPOTHESES,
        predicts: bool = True,
        shares_prefixes: bool = True,
    ) -> None:
        if heuristic not in get_args(Heuristic):
            choices = ", ".join(get_args(Heuristic))
            raise SemlatError(f"heuristic must be one of {choices}, got {heuristic!r}")
        self.heuristic = heuristic
        self.token_cost = token_cost
        self.limit = limit
        self._tables = build_tables(grammar, predicts, shares_prefixes)
        self._has_positive_weights = bool((self._tables.rules["weight"] > 0).any())
        capacity = min(_INITIAL_CAPACITY, 1 << max(limit.bit_length() - 1, 2))
        self.workspaces = WorkspacePool(partial(_SearchState, grammar.network, capacity))
        self.expansion_count = 0
        self.reached_limit = False

    def find_best_derivation(
        self, observations: Observations, beam: float = math.inf
    ) -> Derivation | None:
        """Return the best derivation within `beam` nats, or None if there is none."""
        with self.workspaces.acquire() as state:
            solution = self._find_solution(state, observations, beam, 0.0, keeps_forest=False)
            return None if solution == NONE else state.get_derivation(solution)

    def build_forest(
        self, observations: Observations, beam: float = math.inf, margin: float = math.inf
    ) -> DelveForest | None:
        """Return at least the derivations within `margin` nats of the best, or None if none."""
        with self.workspaces.acquire() as state:
            solution = self._find_solution(state, observations, beam, margin, keeps_forest=True)
            return None if solution == NONE else DelveForest(state, solution)

    def find_n_best(
        self, observations: Observations, n: int, beam: float = math.inf
    ) -> list[Derivation]:
        """Return up to `n` derivations, best first, widening the margin only as far as needed."""
        margin = _INITIAL_MARGIN
        while n > 0 and (forest := self.build_forest(observations, beam, margin)):
            derivations = list(itertools.islice(forest.iterate_derivations(), n))
            best_score, worst_score = derivations[0].score, derivations[-1].score
            is_full = len(derivations) == n
            if forest.is_final or (is_full and best_score - worst_score < margin):
                return derivations
            margin = 1e-6 + best_score - worst_score if is_full else 4 * margin
        return []

    def _find_solution(
        self,
        state: _SearchState,
        observations: Observations,
        beam: float,
        margin: float,
        keeps_forest: bool,
    ) -> int:
        """Return the solution's entry index or NONE, reducing the beam if `limit` is reached."""
        suffix_scores, token_counts = compute_suffix_bounds(observations)
        row_count = len(suffix_scores)
        shortest_first_bias = _BIAS_PER_REMAINING_ROW * np.arange(row_count)[::-1]
        biases = {
            "admissible": np.zeros(row_count),
            "expected": -self.token_cost * token_counts,
            "envelope": shortest_first_bias,
        }
        if self.heuristic == "envelope" or self._has_positive_weights:
            margin = math.inf  # The first solution need not be the best.
        heuristic = SearchHeuristic(
            suffix_scores=suffix_scores,
            priority_bias=biases[self.heuristic],
            envelope=np.empty(row_count),
            last_equivalent_row=_find_last_equivalent_rows(suffix_scores, token_counts),
            beam=math.inf if self.heuristic == "admissible" else float(beam),
            margin=float(margin),
            keeps_forest=keeps_forest,
        )
        state.reached_limit = False
        while True:
            is_complete = self._run_kernel(state, observations, heuristic)
            if is_complete or heuristic.beam < _MIN_RETRY_BEAM:
                break
            state.reached_limit = True
            heuristic = heuristic._replace(
                priority_bias=shortest_first_bias,
                beam=min(_RETRY_BEAM_FACTOR * heuristic.beam, _MAX_RETRY_BEAM),
                margin=math.inf,
            )
        self.reached_limit = state.reached_limit
        if state.reached_limit:
            logger.warning(
                "the search reached its limit of %s hypotheses, so this is only its best so far",
                f"{self.limit:,}",
            )
        return int(state.workspace.counts[SOLUTION]) if is_complete else NONE

    def _run_kernel(
        self, state: _SearchState, observations: Observations, heuristic: SearchHeuristic
    ) -> bool:
        """Search, enlarging the workspace as needed. Return False if `limit` is reached."""
        while True:
            heuristic.envelope[:] = -np.inf
            run_stack_decoder(self._tables, observations, heuristic, state.workspace, state.store)
            status = state.workspace.counts[STATUS]
            capacity = len(state.workspace.entries)
            if status == DONE:
                self.expansion_count += int(state.workspace.counts[EXPANSIONS])
                return True
            if status == TOO_LARGE:
                raise make_term_size_error()
            if status == FULL:
                state.store = grow_store(state.store)
            elif 2 * capacity > self.limit:
                return False
            else:
                growth_factor = 4 if 4 * capacity <= self.limit else 2
                state.workspace = create_workspace(growth_factor * capacity)


def _find_last_equivalent_rows(suffix_scores: Floats, token_counts: Floats) -> Ints:
    """Group the rows that differ only by deleted phonemes, so that they share one beam."""
    is_last = (suffix_scores[:-1] != suffix_scores[1:]) | (token_counts[:-1] != token_counts[1:])
    last_rows = np.flatnonzero(np.append(is_last, True))
    return np.repeat(last_rows, np.diff(last_rows, prepend=-1))


def _convert_to_postorder(steps: Ints) -> Ints:
    """Remove the special arc values. A rule that made a tail call completes with its goal."""
    ordered_steps: list[tuple[int, int]] = []
    tail_rules_by_goal: list[list[int]] = []
    for label, arc in steps.tolist():
        if arc == DESCENT:
            tail_rules_by_goal.append([])
        elif arc == TAIL_CALL:
            tail_rules_by_goal[-1].append(label)
        elif arc == NONE:
            ordered_steps += [(rule, NONE) for rule in (label, *tail_rules_by_goal.pop()[::-1])]
        else:
            ordered_steps.append((label, NONE if arc == RETRIEVED else arc))
    return np.array(ordered_steps, np.int64)
