"""A lexicon as a prefix tree of phones, and the search that matches it against observed phones."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, compute_row_splits
from semlat.jit import kernel
from semlat.phonetics.alignment import GAP, Strings

UNEXPLAINED = -1
"""The word id of a skipped phone, which keeps the end of the input reachable."""

_UNEXPLAINED_SCORE = -30.0
_MAX_INSERTIONS_PER_WORD = 4


class Tree(NamedTuple):
    """Nodes in depth-first order, without the root."""

    phone: Ints
    depth: Ints
    next_branch: Ints
    """The first node that is not below this one."""
    best_prior: Floats
    """Of the words at or below the node."""
    first_word: Ints
    word: Ints
    """Node n ends the words `word[first_word[n] : first_word[n + 1]]`."""
    prior: Floats


class Matches(NamedTuple):
    """Word hypotheses over spans of the observed phones, sorted by `begin`."""

    begin: Ints
    end: Ints
    word: Ints
    acoustic: Floats
    prior: Floats


def build_tree(sorted_pronunciations: Strings, words: Sequence[int], prior: Floats) -> Tree:
    """Build the tree. The three arguments are parallel, and sorted by pronunciation."""
    phone, depth, next_branch, best_prior, last_node = _build_nodes(sorted_pronunciations, prior)
    first_word = compute_row_splits(np.bincount(last_node, minlength=len(phone)))
    return Tree(phone, depth, next_branch, best_prior, first_word, np.array(words, np.int64), prior)


def match_words(tree: Tree, edit_logprobs: Floats, observed_phones: Ints, beam: float) -> Matches:
    """Return the words that align with a span of `observed_phones`, within `beam` nats.

    `edit_logprobs` is `Channel.logprob`. Phones inserted between words belong to the earlier word.
    """
    score = np.ascontiguousarray(edit_logprobs[:, observed_phones])
    best = np.full(len(observed_phones) + 1, -np.inf)
    # The tree is walked depth first, so a cheap pass first finds the scores to prune against.
    for width in (beam / 3, beam):
        spans, scores = _search_tree(tree, score, edit_logprobs[:, GAP].copy(), float(width), best)

    return Matches(*np.ascontiguousarray(spans.T), *np.ascontiguousarray(scores.T))


@kernel
def _build_nodes(pronunciations: Strings, prior: Floats) -> tuple[Ints, Ints, Ints, Floats, Ints]:
    phone = np.empty(len(pronunciations.symbols), np.int32)
    depth = np.empty(len(pronunciations.symbols), np.int32)
    next_branch = np.empty(len(phone), np.int32)
    best_prior = np.full(len(phone), -np.inf)
    last_node = np.empty(len(prior), np.int64)
    path_nodes = np.empty(len(phone) + 1, np.int64)
    size = path_length = 0
    for entry in range(len(prior)):
        pronunciation = pronunciations.symbols[
            pronunciations.first[entry] : pronunciations.first[entry + 1]
        ]
        prefix_length = 0
        while (
            prefix_length < min(path_length, len(pronunciation))
            and phone[path_nodes[prefix_length]] == pronunciation[prefix_length]
        ):
            prefix_length += 1
        for level in range(prefix_length, len(pronunciation)):
            phone[size] = pronunciation[level]
            depth[size] = level + 1
            path_nodes[level] = size
            size += 1
        path_length = len(pronunciation)
        last_node[entry] = path_nodes[len(pronunciation) - 1]
        for node in path_nodes[:path_length]:
            next_branch[node] = size
            best_prior[node] = max(best_prior[node], prior[entry])
    return phone[:size], depth[:size], next_branch[:size], best_prior[:size], last_node


@kernel
def _search_tree(
    tree: Tree, score: Floats, deletion: Floats, beam: float, best: Floats
) -> tuple[Ints, Floats]:
    """Match from every position. `score[p, i]` is the log probability of phone p at position i.

    `best` is updated in place: the best score up to each position, including the lookahead prior.
    """
    length = score.shape[1]
    max_depth = tree.depth.max()
    # Row d aligns the first d phones of the current branch, and is active from low[d] to high[d].
    rows = np.empty((max_depth + 1, length + 1))
    low, high = np.empty(max_depth + 1, np.int64), np.empty(max_depth + 1, np.int64)
    word_end = np.full(length + 1, -np.inf)
    word_end[0] = 0.0
    spans = [(0, 0, 0)][:0]
    scores = [(0.0, 0.0)][:0]
    for begin in range(length):
        start_score = word_end[begin]
        spans.append((begin, begin + 1, UNEXPLAINED))
        scores.append((_UNEXPLAINED_SCORE, 0.0))
        word_end[begin + 1] = max(word_end[begin + 1], start_score + _UNEXPLAINED_SCORE)
        best[begin] = max(best[begin], start_score)
        rows[0, begin] = 0.0
        low[0] = begin
        high[0] = min(_MAX_INSERTIONS_PER_WORD, length) if begin == 0 else begin
        for end in range(begin, high[0]):
            rows[0, end + 1] = rows[0, end] + score[GAP, end]

        node = 0
        while node < len(tree.phone):
            depth = tree.depth[node]
            phone = tree.phone[node]
            bonus = start_score + tree.best_prior[node]
            first, last = low[depth - 1], high[depth - 1]
            first_active = length + 1
            last_active = -1
            left_score = -np.inf
            for end in range(first, min(begin + depth + _MAX_INSERTIONS_PER_WORD, length) + 1):
                cell_score = rows[depth - 1, end] + deletion[phone] if end <= last else -np.inf
                if end > first:
                    cell_score = max(cell_score, left_score + score[GAP, end - 1])
                    if end - 1 <= last:
                        cell_score = max(
                            cell_score, rows[depth - 1, end - 1] + score[phone, end - 1]
                        )
                rows[depth, end] = left_score = cell_score
                if cell_score + bonus >= best[end] - beam:
                    best[end] = max(best[end], cell_score + bonus)
                    first_active = min(first_active, end)
                    last_active = end
                elif end > last:
                    break
            if last_active < 0:
                node = tree.next_branch[node]
                continue
            low[depth] = first_active
            high[depth] = last_active
            for entry in range(tree.first_word[node], tree.first_word[node + 1]):
                for end in range(max(first_active, begin + 1), last_active + 1):
                    total = start_score + rows[depth, end] + tree.prior[entry]
                    if total >= best[end] - beam:
                        spans.append((begin, end, tree.word[entry]))
                        scores.append((rows[depth, end], tree.prior[entry]))
                        word_end[end] = max(word_end[end], total)
            node += 1
    return np.array(spans), np.array(scores)
