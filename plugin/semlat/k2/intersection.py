"""k2's intersection of lattices with a word automaton, on the lattices' device."""

import math
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import NamedTuple

import k2
import numpy as np
import torch

from semlat.arrays import Ints
from semlat.errors import InputError, check_type
from semlat.formats.k2_arrays import FINAL_LABEL, FRAMES, NO_OUTPUT_LABELS, check_table_kind
from semlat.formats.symbol_tables import SymbolTable
from semlat.grammar import network
from semlat.grammar.automaton import Automaton
from semlat.jit import kernel
from semlat.k2.acceptors import (
    UNLISTED_WORD,
    build_lexicon,
    build_word_acceptor,
    is_epsilon,
    parse_table,
)
from semlat.k2.arc_operations import (
    compute_losses,
    copy_arcs,
    get_ragged_outputs,
    index_attribute,
    prune_to_arc_limit,
    relabel_arcs,
    select_arcs,
    select_members,
    sum_by_member,
)
from semlat.k2.attributes import (
    get_joined_words,
    get_score_parts,
    index_labels,
    replace_score_part,
    scale_score_parts,
)
from semlat.k2.from_fsa import AnyWeights, Batch, convert_to_numpy, get_column_weights
from semlat.k2.to_fsa import convert_to_fsa
from semlat.lattice import WORDS
from semlat.lattice.token_notation import Token
from semlat.pipeline import Weights

_MAX_BOUND_RATIO = 32
"""A product whose upper bound exceeds `max_arcs` by more than this factor is counted first."""


class Product(NamedTuple):
    fsa: k2.Fsa
    """Top-sorted, with each arc's input arc as `origin` and its weight as `added_scores`."""
    losses: torch.Tensor
    """As from `compute_losses`."""
    members: list[int]
    """The index of each automaton in the input."""


def prepare_lattice(
    lattice: k2.Fsa, table: SymbolTable, max_arcs: int, weights: AnyWeights = None
) -> k2.Fsa:
    """Return a weighted copy of `lattice` as a top-sorted FsaVec, within `max_arcs` per member."""
    check_type(lattice, k2.Fsa, "lattice")
    if not hasattr(lattice, "aux_labels"):
        raise InputError(NO_OUTPUT_LABELS)
    weights = Weights({x: float(y) for x, y in get_column_weights(weights).items()}).lattice
    is_valid = lattice.properties & k2.fsa_properties.TOPSORTED_AND_ACYCLIC and bool(
        (lattice.scores < math.inf).all()
    )
    if not is_valid or weights.get(WORDS):  # the core sorts, counts words, and reports errors
        batch = Batch(lattice, table, weights=weights, max_arcs=max_arcs)
        return convert_to_fsa(batch, batch.lattices, as_vector=True)
    vector = lattice if len(lattice.shape) == 3 else k2.create_fsa_vec([lattice])
    result = prune_to_arc_limit(vector, max_arcs)
    if weights:
        scale_score_parts(result, weights)
    return result


class LatticeIntersector:
    """Intersects the members of a prepared FsaVec with automata, whose weights replace `column`.

    Args:
        fsa: The result of `prepare_lattice`.
        table: The symbols of its `aux_labels`.
        column: The score column of the automata's weights.
        vocabulary: The normalized words of all the automata.
        has_free_text: Whether an automaton has arcs on any word.

    Attributes:
        tokens: The tokens in use if the lattice has tokens that are not joined, or else None.
        words: The words that the automata must label.
    """

    def __init__(
        self,
        fsa: k2.Fsa,
        table: SymbolTable,
        column: str,
        vocabulary: tuple[str, ...],
        has_free_text: bool,
    ) -> None:
        self.fsa = fsa
        self._column = column
        self._lexicon_arguments = table, vocabulary, has_free_text
        self._topology = fsa
        self._origin = torch.arange(fsa.num_arcs, dtype=torch.int32, device=fsa.device)
        self.tokens: list[Token] | None = None
        if table.has_pieces and (joined := get_joined_words(fsa)):
            self._symbols, self.words = joined
            return
        self._symbols, self._ids = index_labels(self._expand_outputs(table))
        self.words = table.get_words(self._ids)
        if table.has_pieces:
            self.tokens = [parse_table(table)[id] for id in self._ids]
            self.words = ["", UNLISTED_WORD, *vocabulary]

    def intersect(
        self,
        automaton: Automaton,
        get_label: Callable[[str], int],
        members: Sequence[int],
        max_arcs: int | None = None,
    ) -> Product | None:
        """Intersect `members` with `automaton`, in which a word has the label `get_label(word)`.

        A member whose product would exceed `max_arcs` is omitted. Returns None if all are.
        """
        words = select_members(self._word_graph, members)
        labels = np.array([*map(get_label, self.words)])
        used_labels = np.unique(labels[labels >= network.OTHER])
        # The lexicon has a path with UNLISTED_WORD for each word, which would match twice.
        any_labels = used_labels if self.tokens is None else labels[1:2]
        graph = build_word_acceptor(automaton, used_labels, any_labels, words.device)
        labels_by_word = torch.from_numpy(labels).to(words.device)
        lattices = relabel_arcs(words, labels_by_word[words.word_indices.long()])
        lattices.origin = words.origin
        members = list(members)
        if max_arcs is not None:
            rows = _find_bounded_products(graph, lattices, max_arcs)
            if not rows:
                return None
            lattices = select_members(lattices, rows)
            members = [members[row] for row in rows]
        product = _intersect_with_graph(graph, lattices)
        return Product(product, compute_losses(product), members)

    def find_members(self, predicate: Callable[[str], bool]) -> list[int]:
        """Return the members that have a word for which `predicate` holds."""
        graph = self._word_graph
        flags = torch.tensor([int(predicate(word)) for word in self.words], device=graph.device)
        counts = sum_by_member(graph, flags[graph.word_indices.long()])
        return list(counts.nonzero().flatten().tolist())

    def build_lattices(self, product: Product) -> k2.Fsa:
        """Return the complete paths of `product`, with the input's labels and attributes."""
        connected = select_arcs(product.fsa, product.losses < math.inf)
        result = copy_arcs(self.fsa, connected, connected.origin)
        replace_score_part(result, self._column, connected.added_scores)
        return result

    def _expand_outputs(self, table: SymbolTable) -> torch.Tensor:
        """Return one output label per arc, after expanding any arc with several into a chain."""
        fsa = self.fsa
        outputs = fsa.aux_labels
        is_ragged = isinstance(outputs, k2.RaggedTensor)
        if is_ragged:
            chains = k2.Fsa(fsa.arcs, properties=fsa.properties)
            chains.outputs = get_ragged_outputs(fsa)
            self._topology, self._origin = k2.expand_ragged_attributes(chains, ret_arc_map=True)
            outputs = self._topology.outputs
        labels = self._topology.labels
        if not (is_ragged and hasattr(fsa, FRAMES)):
            outputs_are_tokens = bool(((outputs <= 0) | (outputs == labels)).all())
            has_frames = bool((labels == 0).any()) and bool((outputs > 0).any())
            check_table_kind(table, outputs_are_tokens, has_frames)
        return outputs

    @cached_property
    def _word_graph(self) -> k2.Fsa:
        """The lattices without their old `column`, and with `origin` and `word_indices`."""
        symbols = self._symbols
        if self.tokens is not None:
            ids = [0 if is_epsilon(x) else id for id, x in zip(self._ids, self.tokens, strict=True)]
            symbols = symbols.new_tensor(ids)[symbols]
        graph = relabel_arcs(self._topology, symbols)
        graph.origin = self._origin
        if (old_scores := get_score_parts(self.fsa).get(self._column)) is not None:
            graph.scores = graph.scores - index_attribute(old_scores.detach(), self._origin)
        if self.tokens is not None:
            lexicon = build_lexicon(*self._lexicon_arguments, graph.device)
            words = _intersect_with_graph(lexicon, graph)
            return select_arcs(words, compute_losses(words) < math.inf)
        graph.word_indices = symbols.int()
        return graph


def _intersect_with_graph(graph: k2.Fsa, lattices: k2.Fsa) -> k2.Fsa:
    graph_indices = torch.zeros(lattices.shape[0], dtype=torch.int32, device=lattices.device)
    product = k2.intersect_device(graph, lattices, graph_indices, sorted_match_a=True)
    is_sorted = product.properties & k2.fsa_properties.TOPSORTED_AND_ACYCLIC
    return product if is_sorted else k2.top_sort(product)


def _find_bounded_products(graph: k2.Fsa, lattices: k2.Fsa, max_arcs: int) -> list[int]:
    """Return the members that are safe to intersect, since k2's intersection has no arc limit."""
    labels = lattices.labels.long() - FINAL_LABEL
    label_count = int(labels.max()) + 1 if len(labels) else 0
    match_counts = torch.bincount(graph.labels.long() - FINAL_LABEL, minlength=label_count)
    bounds = sum_by_member(lattices, match_counts[labels]).tolist()
    rows = []
    for row, bound in enumerate(bounds):
        if bound > _MAX_BOUND_RATIO * max_arcs:
            arcs, graph_arcs = (convert_to_numpy(x.arcs.values()) for x in (lattices[row], graph))
            if not _is_product_within_limit(arcs, graph_arcs, max_arcs):
                continue
        rows.append(row)
    return rows


@kernel
def _is_product_within_limit(arcs: Ints, graph_arcs: Ints, max_arcs: int) -> bool:
    """Count the arcs of the product of two arrays of k2's arc rows. `graph_arcs` is arc-sorted."""
    first_arc = np.searchsorted(arcs[:, 0], np.arange(arcs[:, 1].max() + 2))
    keys = graph_arcs[:, 0].astype(np.int64) << 32 | graph_arcs[:, 2].astype(np.int64) & 0xFFFFFFFF
    visited = {(0, 0)}
    stack = [(0, 0)]
    arc_count = 0
    while stack and arc_count <= max_arcs:
        state, graph_state = stack.pop()
        for arc in range(first_arc[state], first_arc[state + 1]):
            key = graph_state << 32 | int(arcs[arc, 2]) & 0xFFFFFFFF
            row = np.searchsorted(keys, key)
            while row < len(keys) and keys[row] == key:
                pair = (int(arcs[arc, 1]), int(graph_arcs[row, 1]))
                if pair not in visited:
                    visited.add(pair)
                    stack.append(pair)
                row += 1
                arc_count += 1
    return arc_count <= max_arcs
