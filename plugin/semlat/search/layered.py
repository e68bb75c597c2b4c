"""Chart and finite-state searches for a grammar whose words are regular grammars over frames."""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from semlat.arrays import Floats, Ints, make_readonly_array
from semlat.errors import SemlatError
from semlat.grammar.automaton import Automaton, build_automaton, compile_automaton
from semlat.grammar.determinization import determinize_automaton
from semlat.grammar.network import END, NO_WORD, CompiledGrammar
from semlat.grammar.regular import FINISHED, RegularLayer
from semlat.search.earley.chart import (
    MAX_CHART_RECORDS,
    ChartSearch,
    Derivation,
    build_record_limit_error,
)
from semlat.search.earley.garbage_collection import collect_hypotheses
from semlat.search.earley.kernels import (
    DONE,
    ENTRIES,
    HYPOTHESES,
    NODE_START,
    NONE,
    STATUS,
    WORD_REQUESTS,
    Chart,
)
from semlat.search.earley.word_matching import (
    GROUP,
    HYPOTHESIS,
    PROGRESS,
    TOKENS_FULL,
    WORD_REQUEST,
    Matcher,
    WordModels,
    parse_frames,
)
from semlat.search.selection import Method
from semlat.search.viterbi.frame_search import FrameSearch
from semlat.search.viterbi.token_passing import NO_OUTPUT, TOKEN, build_layer_graph
from semlat.workspaces import WorkspacePool

_INITIAL_CAPACITY = 1 << 12
_MAX_WORD_ARCS = 500_000
_MAX_FRAME_ARCS = 10_000_000
_MAX_AUTO_FRAME_ARCS = 200_000
"""A graph of this size is quick to expand, and leaves the chart parser little work to share."""


class LayeredChart(ChartSearch):
    """A chart parser that matches the words of `network` against frames.

    Args:
        network: The upper layers.
        word_layer: The word models, whose terminals are frame labels.
        symbol_by_word: Shape (words,): each word's start symbol in `word_layer`, or NONE.
        weights: The weight of each transition, if `network` was compiled from an automaton.

    Attributes:
        collects_every_frame: Minimizes memory. It is incompatible with keeping a forest.
    """

    def __init__(
        self,
        network: CompiledGrammar,
        word_layer: RegularLayer,
        symbol_by_word: Ints,
        weights: Floats | None = None,
    ) -> None:
        super().__init__(network)
        self.collects_every_frame = False
        output_labels = np.full(len(word_layer), NO_OUTPUT)
        graph = build_layer_graph(word_layer, output_labels, np.zeros(len(word_layer.owner), bool))
        state_count = len(graph.states)
        start_states = np.where(symbol_by_word == NONE, state_count - 1, symbol_by_word)
        tables = network.tables
        scores = tables.states["best_weight"][tables.to] if weights is None else weights
        self._models = WordModels(
            graph,
            make_readonly_array(start_states, np.uint32),
            make_readonly_array(scores, np.float64),
            weights is not None,
        )
        self._pools += [np.empty(_INITIAL_CAPACITY, dtype) for dtype in (HYPOTHESIS, WORD_REQUEST)]
        self._tokens = np.empty((2, 2 * state_count), TOKEN)
        self._groups = np.empty(self._tokens.shape, GROUP)
        self._progress = np.zeros(1, PROGRESS)
        self._token_index_by_state = np.zeros(state_count, np.uint32)
        self._hypothesis_by_word = np.empty(len(symbol_by_word), np.int32)
        self._item_score_by_state = np.full(len(tables.states), -np.inf)

    @property
    def item_counts(self) -> tuple[int, int]:
        """The latest search's peak and total numbers of entries and tokens."""
        progress = self._progress[0]
        return int(progress["peak_items"]), int(progress["total_tokens"]) + self.total_entry_count

    @property
    def record_counts(self) -> tuple[int, int]:
        """As `item_counts`, including word hypotheses and word requests."""
        progress = self._progress[0]
        total_count = self.item_counts[1] + int(progress["total_word_records"])
        return int(progress["peak_records"]), total_count

    @property
    def allocated_bytes(self) -> int:
        return super().allocated_bytes + self._tokens.nbytes + self._groups.nbytes

    def parse(self, frames: Floats, beam: float, keeps_forest: bool = False) -> int | None:
        """Parse `frames`, of shape (frames, labels). A word's `arc` is the index of its last frame.

        Returns:
            The sentence's entry index, or None if no sentence is within `beam` nats.

        Raises:
            InputError: If the search exceeds MAX_CHART_RECORDS.
        """
        self.reset(beam, keeps_forest)
        self._progress[0] = 0
        self._progress["best_state"] = len(self._token_index_by_state) - 1
        frames = make_readonly_array(frames, np.float64)
        node_count = len(frames) + 1

        def resume_kernel(chart: Chart, node: int) -> int:
            self._hypothesis_by_word[:] = NONE
            matcher = Matcher(
                self._models,
                frames,
                self._pools[HYPOTHESES],
                self._pools[WORD_REQUESTS],
                self._tokens,
                self._groups,
                self._progress,
                self._token_index_by_state,
                self._hypothesis_by_word,
                self._item_score_by_state,
            )
            tables = self.network.tables
            while True:
                node_range = node, (node + 1 if self.collects_every_frame else node_count)
                node = parse_frames(chart, tables, self._store, matcher, node_range, self._beam)
                if node == node_count or self._counts[STATUS] != DONE:
                    return node
                self._collect_garbage(chart, node)

        self._run_kernel(resume_kernel, node_count, node_count)
        last_entry = int(self._counts[ENTRIES]) - 1
        return last_entry if last_entry >= self._counts[NODE_START + ENTRIES] else None

    def search(self, frames: Floats, beam: float) -> Derivation | None:
        """As `parse`, but return the best path, whose steps are (word, last frame)."""
        if (sentence := self.parse(frames, beam)) is None:
            return None
        derivation = self.get_derivation(sentence)
        scans = derivation.scans
        return Derivation(derivation.score, scans[scans[:, 0] > NO_WORD])

    def _compact_pools(self, chart: Chart, node: int) -> None:
        tokens = self._tokens[node % 2, : self._progress[0]["token_count"]]
        collect_hypotheses(chart, node, tokens, self._pools[HYPOTHESES], self._pools[WORD_REQUESTS])

    def _grow_node_tables(self, node_counts: Ints) -> None:
        if self._counts[STATUS] != TOKENS_FULL:
            super()._grow_node_tables(node_counts)
        elif self._tokens.size > MAX_CHART_RECORDS:
            raise build_record_limit_error()
        else:
            self._tokens = np.tile(self._tokens, 2)
            self._groups = np.tile(self._groups, 2)


class PooledLayeredChart:
    """Runs each concurrent search in a separate `LayeredChart`, so that threads can share it."""

    def __init__(self, create_chart: Callable[[], LayeredChart]) -> None:
        self._charts = WorkspacePool(create_chart)

    def search(self, frames: Floats, beam: float) -> Derivation | None:
        """As `LayeredChart.search`."""
        with self._charts.acquire() as chart:
            return chart.search(frames, beam)


class LayeredSearch:
    """Builds the searches for a layered grammar on demand. The arguments are `LayeredChart`'s.

    A pause, which is any number of NO_WORD frames, may precede each word and END.
    """

    def __init__(
        self, network: CompiledGrammar, word_layer: RegularLayer, symbol_by_word: Ints
    ) -> None:
        self._network = network
        self._word_layer = word_layer
        self._symbol_by_word = symbol_by_word

    @cached_property
    def automaton(self) -> Automaton | None:
        """The upper layers, determinized, or None if they are not regular or are too large."""
        automaton = build_automaton(self._network, _MAX_WORD_ARCS)
        return automaton and determinize_automaton(automaton)

    @cached_property
    def chart(self) -> PooledLayeredChart:
        return PooledLayeredChart(self.create_chart)

    def create_chart(self, skips_determinization: bool = False) -> LayeredChart:
        """Create a parser of `automaton` if there is one, or else of the original rules."""
        if skips_determinization or self.automaton is None:
            return LayeredChart(self._network, self._word_layer, self._symbol_by_word)
        network = compile_automaton(self.automaton, self._network)
        return LayeredChart(network, self._word_layer, self._symbol_by_word, self.automaton.weight)

    @cached_property
    def finite_state(self) -> FrameSearch:
        """The search of the fully expanded graph. Raises SemlatError if that is too large."""
        if self._frame_arc_count > _MAX_FRAME_ARCS:
            raise SemlatError(f"this grammar is not finite-state within {_MAX_FRAME_ARCS:,} arcs")
        upper_layer = self.sentence_layer
        word_by_symbol = np.zeros(len(self._word_layer.owner) + 1, int)  # The last serves NONE.
        word_by_symbol[self._symbol_by_word] = np.arange(len(self._symbol_by_word))
        expanded = self._word_layer.substitute_into(upper_layer)
        words = word_by_symbol[upper_layer.terminal][expanded.upper_rule]
        output_labels = np.where(expanded.finishes, words, NO_OUTPUT)
        is_word_boundary = np.arange(len(expanded.layer.owner)) < len(upper_layer.owner)
        return FrameSearch(build_layer_graph(expanded.layer, output_labels, is_word_boundary))

    def select_search(self, method: Method) -> PooledLayeredChart | FrameSearch:
        """Return the search for `method`. Raises SemlatError if it does not apply."""
        if method == "auto":
            is_small = self._frame_arc_count <= _MAX_AUTO_FRAME_ARCS
            return self.finite_state if is_small else self.chart
        if method not in ("chart", "finite-state"):
            raise SemlatError(
                f"with HMMs, search must be one of auto, chart, finite-state, got {method!r}"
            )
        return self.chart if method == "chart" else self.finite_state

    @cached_property
    def _frame_arc_count(self) -> float:
        if self.automaton is None:
            return math.inf
        return self._word_layer.count_substituted_rules(self.sentence_layer.terminal)

    @cached_property
    def sentence_layer(self) -> RegularLayer:
        """`automaton` as a layer over the word models, omitting the words that have no model."""
        assert self.automaton is not None
        first_arc, word, target, weight = self.automaton
        symbol = self._symbol_by_word[word]
        target = np.where(word == END, FINISHED, target)
        source, symbol, target, weight = (
            column[symbol != NONE] for column in (self.automaton.source, symbol, target, weight)
        )
        return RegularLayer(source, symbol, target, weight, np.zeros(len(first_arc) - 1, int))
