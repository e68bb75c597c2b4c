"""A trie of a model's case-folded tokens, and its intersection with a `SpellingGraph`."""

from collections.abc import Sequence
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from semlat.arrays import Floats, Ints, make_readonly_array
from semlat.jit import inner_kernel, kernel
from semlat.lattice.symbols import normalize_word
from semlat.stepwise.grammar_spellings import BYTE_COUNT, Node, SpellingGraph
from semlat.tokens.folding import mark_boundaries
from semlat.tokens.lexicon import Speller

_AFTER_WORD = int(Node.AFTER_WORD)


class TokenTrie(NamedTuple):
    """Nodes are in breadth-first order, so the children of one are a range, sorted by byte."""

    first_child: Ints
    symbol: Ints
    first_token: Ints
    """Row splits of `tokens`, by the node at which they end."""
    tokens: Ints
    precedes_separator: Ints
    """For each node, 1 if it has a child that is no ASCII letter or digit."""


class FoldedTokens:
    """Each token's case-folded bytes, with a space for each word boundary that it marks."""

    def __init__(self, speller: Speller) -> None:
        texts = (mark_boundaries(entry, entry.text) for entry in speller.entries)
        self.texts = [
            normalize_word(text.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            for text in texts
        ]
        self.silent_ids = np.flatnonzero([not text for text in self.texts])
        self.single_bytes = {text[0] for text in self.texts if len(text) == 1}
        self.trie = _build_trie(self.texts)


_TOKENS_BY_SPELLER: WeakKeyDictionary[Speller, FoldedTokens] = WeakKeyDictionary()


def get_folded_tokens(speller: Speller) -> FoldedTokens:
    """Return the tokens of `speller`, which all its scorers share."""
    if speller not in _TOKENS_BY_SPELLER:
        _TOKENS_BY_SPELLER[speller] = FoldedTokens(speller)
    return _TOKENS_BY_SPELLER[speller]


def _build_trie(texts: Sequence[bytes]) -> TokenTrie:
    prefixes = sorted({text[:end] for text in set(texts) for end in range(len(text) + 1)})
    prefixes.sort(key=len)
    node_ids = {prefix: node for node, prefix in enumerate(prefixes)}
    parents = np.array([-1, *(node_ids[prefix[:-1]] for prefix in prefixes[1:])])
    symbols = np.array([0, *(prefix[-1] for prefix in prefixes[1:])], np.uint8)
    token_nodes = np.array([node_ids[text] for text in texts])
    tokens = np.argsort(token_nodes, kind="stable")
    row_ids = np.arange(len(prefixes) + 1)
    is_separator = np.array([not bytes([symbol]).isalnum() for symbol in range(BYTE_COUNT)])
    arrays = (
        np.searchsorted(parents, row_ids),
        symbols,
        np.searchsorted(token_nodes[tokens], row_ids),
        tokens,
        np.isin(row_ids, parents[is_separator[symbols]]),
    )
    return TokenTrie._make(make_readonly_array(array, np.int32) for array in arrays)


@inner_kernel
def _skip_below(symbols: Ints, begin: int, end: int, symbol: int) -> int:
    return begin + int(np.searchsorted(symbols[begin:end], symbol))


@inner_kernel
def _find_maximum(values: Floats, begin: int, end: int) -> float:
    maximum = -np.inf
    for index in range(begin, end):
        maximum = max(maximum, values[index])
    return maximum


@kernel
def score_tokens(
    trie: TokenTrie,
    graph: SpellingGraph,
    spelling_targets: Ints,
    spelling_scores: Floats,
    is_per_character: bool,
    start_node: int,
    weight: float,
    trie_starts: Ints,
    scores: Floats,
) -> Ints:
    """Raise `scores` for the tokens below `trie_starts` whose rest leads on from `start_node`.

    A token scores `weight`, plus the best of `spelling_scores` through the node where it ends.
    With `is_per_character` that is multiplied by the node's number of characters.

    Returns:
        A row (spelling, trie node) wherever a token may continue past the end of a spelling.
    """
    nodes = graph.nodes
    exits = [0][:0]
    start_best = _find_maximum(spelling_scores, nodes[start_node, 0], nodes[start_node, 2])
    stack = [(int(trie_node), start_node, start_best) for trie_node in trie_starts]
    while stack and start_best > -np.inf:
        trie_node, node, parent_best = stack.pop()
        child, child_end = int(trie.first_child[trie_node]), int(trie.first_child[trie_node + 1])
        arc, arc_end = int(graph.first_arc[node]), int(graph.first_arc[node + 1])
        while child < child_end and arc < arc_end:
            if trie.symbol[child] < graph.symbol[arc]:
                child = _skip_below(trie.symbol, child + 1, child_end, graph.symbol[arc])
                continue
            if trie.symbol[child] > graph.symbol[arc]:
                arc = _skip_below(graph.symbol, arc + 1, arc_end, trie.symbol[child])
                continue
            target = int(graph.target[arc])
            arc += 1
            begin, final_end, end = nodes[target, 0], nodes[target, 1], nodes[target, 2]
            best = parent_best
            if begin != nodes[node, 0] or end != nodes[node, 2]:
                best = _find_maximum(spelling_scores, begin, end)
            if best == -np.inf:
                continue
            score = weight + (best * nodes[target, 3] if is_per_character else best)
            for index in range(trie.first_token[child], trie.first_token[child + 1]):
                scores[trie.tokens[index]] = max(scores[trie.tokens[index]], score)
            if trie.first_child[child] == trie.first_child[child + 1]:
                continue
            stack.append((child, target, best))
            for spelling in range(begin, final_end):
                needs_separator = spelling_targets[spelling] == _AFTER_WORD
                may_continue = trie.precedes_separator[child] or not needs_separator
                if may_continue and spelling_scores[spelling] > -np.inf:
                    exits.append(int(spelling))
                    exits.append(child)
    return np.array(exits, np.int64).reshape(-1, 2)
