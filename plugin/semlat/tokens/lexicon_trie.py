"""A vocabulary as a trie of UTF-8 bytes, which the tokens of any model can traverse."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Bytes, Floats, Ints, compute_row_splits
from semlat.jit import inner_kernel

ROOT_NODE = 0
NO_NODE = -1
"""The result of following bytes that are a prefix of no word."""
NO_ENTRY = -1


class LexiconTrie(NamedTuple):
    """A node's children are the nodes from `first_child[node]` up to the next node's first."""

    first_child: Ints
    byte: Bytes
    entry: Ints
    """The index of the word that ends at each node, or NO_ENTRY."""
    lookahead_score: Floats
    """The best score of any word at or below each node."""


def build_lexicon_trie(words: Sequence[str], scores: Floats) -> LexiconTrie:
    """Build the trie of distinct `words`, whose `scores` have shape (len(words),)."""
    encoded = [word.encode() for word in words]
    flat = np.frombuffer(b"".join(encoded), np.uint8)
    starts = compute_row_splits([len(word) for word in encoded])
    node_by_word = np.zeros(len(words), np.int64)
    unfinished = np.arange(len(words))
    keys = [np.zeros(1, np.int64)]
    lookahead_scores = [np.zeros(1)]
    size = 1
    while len(unfinished := unfinished[starts[unfinished] + len(keys) <= starts[unfinished + 1]]):
        level, rank = np.unique(
            node_by_word[unfinished] << 8 | flat[starts[unfinished] + len(keys) - 1],
            return_inverse=True,
        )
        lookahead_score = np.full(len(level), -np.inf)
        np.maximum.at(lookahead_score, rank, scores[unfinished])
        node_by_word[unfinished] = size + rank
        size = size + len(level)
        keys.append(level)
        lookahead_scores.append(lookahead_score)
    key = np.concatenate(keys)
    entry = np.full(size, NO_ENTRY, np.int32)
    entry[node_by_word] = np.arange(len(words))
    first_child = 1 + compute_row_splits(np.bincount(key[1:] >> 8, minlength=size))
    return LexiconTrie(
        first_child.astype(np.int32), key.astype(np.uint8), entry, np.concatenate(lookahead_scores)
    )


@inner_kernel
def follow_bytes(tree: LexiconTrie, node: int, letters: Bytes, begin: int, end: int) -> int:
    """Return the node reached from `node` by `letters[begin:end]`, or NO_NODE."""
    for offset in range(begin, end):
        if node == NO_NODE:
            break
        child = int(tree.first_child[node])
        last = tree.first_child[node + 1]
        while child < last and tree.byte[child] < letters[offset]:
            child += 1
        node = child if child < last and tree.byte[child] == letters[offset] else NO_NODE
    return node
