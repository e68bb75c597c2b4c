"""Left-corner filtering: predict only the symbols that can start with a next input word."""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Bools, Ints
from semlat.grammar.network import ANY, NO_WORD, OTHER, GrammarTables
from semlat.jit import inner_kernel
from semlat.search.observations import Observations

_MAX_CACHE_BYTES = 1 << 23
_MAX_CACHED_WORDS = 2048
_MAX_CLOSURE_NODES = 64
"""For a larger epsilon closure of a node, the filter costs more time than it saves."""


class Lookahead(NamedTuple):
    """The filter's result, cache and scratch arrays."""

    is_viable: Bools
    """Shape (symbols,): the result for the current node."""
    cached_symbols: Bools
    """Shape (cache rows, symbols): the symbols that can start with the row's word."""
    cached_words: Ints
    corner_stack: Ints
    closure_nodes: Ints


def create_lookahead(symbol_count: int) -> Lookahead:
    """Allocate an empty filter for a grammar of `symbol_count` nonterminals."""
    row_count = min(_MAX_CACHED_WORDS, _MAX_CACHE_BYTES // symbol_count + 1)
    return Lookahead(
        is_viable=np.zeros(symbol_count, bool),
        cached_symbols=np.empty((row_count, symbol_count), bool),
        cached_words=np.full(row_count, NO_WORD),
        corner_stack=np.empty(symbol_count + 2, np.int64),
        closure_nodes=np.empty(_MAX_CLOSURE_NODES, np.int64),
    )


@inner_kernel
def _mark_word_ancestors(lookahead: Lookahead, grammar: GrammarTables, word: int) -> None:
    """Add to `is_viable` every symbol that has `word` as a left corner."""
    row = word % len(lookahead.cached_words)
    is_ancestor = lookahead.cached_symbols[row]
    if lookahead.cached_words[row] != word:
        lookahead.cached_words[row] = word
        for symbol in range(len(is_ancestor)):
            is_ancestor[symbol] = False
        # A corner is encoded as 2 * word or 2 * symbol + 1.
        stack = lookahead.corner_stack
        stack[0], stack[1] = 2 * word, 2 * ANY
        depth = 1 + int(word >= OTHER)
        while depth > 0:
            depth -= 1
            corner = stack[depth]
            for index in range(grammar.first_parent[corner], grammar.first_parent[corner + 1]):
                parent = grammar.parents[index]
                if not is_ancestor[parent]:
                    is_ancestor[parent] = True
                    stack[depth] = 2 * parent + 1
                    depth += 1
    for symbol in range(len(is_ancestor)):
        lookahead.is_viable[symbol] |= is_ancestor[symbol]


@inner_kernel
def mark_viable_symbols(
    lookahead: Lookahead, grammar: GrammarTables, observations: Observations, node: int
) -> bool:
    """Fill `lookahead.is_viable` for `node`. Return False if the next word is unconstrained."""
    for symbol in range(len(lookahead.is_viable)):
        lookahead.is_viable[symbol] = False
    closure = lookahead.closure_nodes
    closure[0] = node
    closure_size = 1
    visited_count = 0
    while visited_count < closure_size:
        node = int(closure[visited_count])
        visited_count += 1
        row = observations.row[node]
        if row == observations.row[-1] or observations.repeat[node] >= 0:
            return False
        previous_word = NO_WORD
        for arc in range(observations.first_arc[row], observations.first_arc[row + 1]):
            label = observations.label[arc]
            if label == ANY or closure_size == len(closure):
                return False
            if label == NO_WORD:
                closure[closure_size] = observations.target[arc]  # the linear search's sentinel
                index = 0
                while closure[index] != observations.target[arc]:
                    index += 1
                closure_size += int(index == closure_size)
            elif label != previous_word:
                previous_word = int(label)
                _mark_word_ancestors(lookahead, grammar, previous_word)
    return True
