"""An n-gram model as a trie with failure links, and the kernels that traverse it."""

from typing import NamedTuple

import numpy as np

from semlat.arrays import (
    Bools,
    Floats,
    Ints,
    compute_row_splits,
    make_readonly_array,
    pickle_read_only_flags,
)
from semlat.errors import InputError
from semlat.formats.ngrams import Ngrams, Order
from semlat.jit import kernel

ROOT = 0
SKIP = -1
"""The word id of an arc without a word, which leaves the history unchanged."""
UNKNOWN = -2
"""The word id of an out-of-vocabulary word, in a model without `<unk>`."""


@pickle_read_only_flags
class Trie(NamedTuple):
    """Nodes are n-grams, sorted by length, parent and word. Word w's unigram is node w + 1."""

    word: Ints
    logprob: Floats
    backoff: Floats
    first_child: Ints
    suffix: Ints
    """The node to back off to: the longest proper suffix that the model lists."""


class TrieContext(NamedTuple):
    """The model parameters that scoring needs besides the trie."""

    start: int
    """The history at the start of an utterance."""
    end_word: int
    unknown_logprob: float


class Arcs(NamedTuple):
    """A lattice as arrays for the kernels."""

    first_arc: Ints
    target: Ints
    word: Ints
    """The model's id for each arc's word, or SKIP or UNKNOWN."""
    base: Floats
    """Each arc's total without this model."""


def build_trie(ngrams: Ngrams) -> Trie:
    """Compile `ngrams`. Raises InputError if an n-gram is listed twice."""
    orders = list(ngrams.orders)
    vocabulary_size = len(ngrams.vocabulary)
    keys: list[Ints] = [np.arange(vocabulary_size)]  # parent's rank within its order, then word
    while len(keys) < len(orders):
        length = len(keys)
        order = orders[length]
        parent, is_listed = _find_rows(keys, order.words[:, :-1], vocabulary_size)
        if not is_listed.all():
            # Pruning can remove an n-gram's prefix. Put it back, to be scored by back-off.
            orders[length - 1] = _append_unscored(orders[length - 1], order.words[~is_listed, :-1])
            keys.pop()
            continue
        key = parent * vocabulary_size + order.words[:, -1]
        by_key = np.argsort(key)
        orders[length] = Order(order.words[by_key], order.logprob[by_key], order.backoff[by_key])
        keys.append(key[by_key])
        duplicates = np.flatnonzero(np.diff(keys[-1]) == 0)
        if duplicates.size:
            words = " ".join(
                ngrams.vocabulary[word] for word in orders[length].words[duplicates[0]]
            )
            raise InputError(f"the n-gram {words!r} is listed twice")

    first_node = 1 + compute_row_splits([len(key) for key in keys])
    parents = [np.full(vocabulary_size, ROOT)]
    parents += [
        first + key // vocabulary_size for first, key in zip(first_node, keys[1:], strict=False)
    ]
    children = np.bincount(np.concatenate(parents), minlength=first_node[-1])
    backoffs = [*(order.backoff for order in orders[:-1]), np.zeros(len(keys[-1]))]
    trie = Trie(
        word=np.concatenate([[0], *(key % vocabulary_size for key in keys)]).astype(np.int32),
        logprob=np.concatenate([[0], *(order.logprob for order in orders)]).astype(np.float32),
        backoff=np.concatenate([[0], *backoffs]).astype(np.float32),
        first_child=(1 + compute_row_splits(children)).astype(np.int32),
        suffix=np.zeros(first_node[-1], np.int32),
    )
    readonly_trie = Trie(*(make_readonly_array(array, array.dtype) for array in trie))
    _link_suffixes(readonly_trie, trie.suffix, trie.logprob)
    return readonly_trie


def _find_rows(keys: list[Ints], words: Ints, vocabulary_size: int) -> tuple[Ints, Ints]:
    """Return the rank of each n-gram within its order, and whether it is listed."""
    rank = words[:, 0].astype(np.int64)
    is_listed = np.ones(len(words), bool)
    for position in range(1, words.shape[1]):
        key = rank * vocabulary_size + words[:, position]
        rank = np.searchsorted(keys[position], key)
        is_listed &= np.append(keys[position], -1)[rank] == key
    return rank, is_listed


def _append_unscored(order: Order, words: Ints) -> Order:
    words = np.unique(words, axis=0)
    return Order(
        np.concatenate((order.words, words)),
        np.append(order.logprob, np.full(len(words), np.nan)),
        np.append(order.backoff, np.zeros(len(words))),
    )


@kernel
def _find_longest_match(trie: Trie, history: int, word: int) -> tuple[int, float]:
    """Return the longest listed suffix of `history` + `word`, and the log probability."""
    backoff_sum = 0.0
    while history != ROOT:
        low, high = int(trie.first_child[history]), int(trie.first_child[history + 1])
        while high - low > 1:
            middle = (low + high) >> 1
            if trie.word[middle] <= word:
                low = middle
            else:
                high = middle
        if low < high and trie.word[low] == word:
            return low, backoff_sum + float(trie.logprob[low])
        backoff_sum += float(trie.backoff[history])
        history = int(trie.suffix[history])
    return word + 1, backoff_sum + float(trie.logprob[word + 1])


@kernel
def _link_suffixes(trie: Trie, suffix: Ints, logprob: Floats) -> None:
    """Fill in `suffix`, and the NaNs of `logprob`: writable views of the trie's arrays."""
    for parent in range(1, len(suffix)):
        for node in range(trie.first_child[parent], trie.first_child[parent + 1]):
            suffix[node], suffix_logprob = _find_longest_match(
                trie, suffix[parent], trie.word[node]
            )
            if np.isnan(logprob[node]):
                logprob[node] = trie.backoff[parent] + suffix_logprob


@kernel
def advance_history(trie: Trie, context: TrieContext, history: int, word: int) -> tuple[int, float]:
    """Return the shortest equivalent history after `word`, and the word's log probability."""
    if word == SKIP:
        return history, 0.0
    if word == UNKNOWN:
        return ROOT, context.unknown_logprob
    node, logprob = _find_longest_match(trie, history, word)
    while (
        node != ROOT
        and trie.first_child[node] == trie.first_child[node + 1]
        and trie.backoff[node] == 0
    ):
        node = int(trie.suffix[node])
    return node, logprob


@kernel
def estimate_arc_totals(trie: Trie, context: TrieContext, arcs: Arcs, weight: float) -> Floats:
    """Return each arc's total, scoring its word after only the best history of its source."""
    first_arc, target, word, base = arcs
    final_state = len(first_arc) - 2
    forward_scores = np.full(final_state + 1, -np.inf)
    history = np.full(final_state + 1, context.start, np.int64)
    forward_scores[0] = 0.0
    totals = np.empty(len(target))
    for state in range(final_state):
        next_history = history[state]
        logprob = 0.0
        for arc in range(first_arc[state], first_arc[state + 1]):
            if arc == first_arc[state] or word[arc] != word[arc - 1]:
                next_history, logprob = advance_history(trie, context, history[state], word[arc])
            totals[arc] = base[arc] + weight * logprob
            if target[arc] == final_state:
                totals[arc] += (
                    weight * advance_history(trie, context, next_history, context.end_word)[1]
                )
            if forward_scores[state] + totals[arc] > forward_scores[target[arc]]:
                forward_scores[target[arc]] = forward_scores[state] + totals[arc]
                history[target[arc]] = next_history
    return totals


@kernel
def compose_with_lattice(
    trie: Trie,
    context: TrieContext,
    arcs: Arcs,
    weight: float,
    backward_scores: Floats,
    is_protected: Bools,
    beam: float,
    max_arcs: int,
) -> tuple[Ints, Floats, Ints]:
    """Split each state by n-gram history, with beam pruning.

    An arc is followed if the exact score so far plus `backward_scores` is within `beam`
    of the best such sum yet seen. The sums rise as exact scores replace the estimate, so a
    fixed threshold would let ever more through.

    Returns the new arcs as rows of (old arc, source, target), their log probabilities, and
    the old state of each new one. All are empty if there would be more than `max_arcs`.
    New states are in topological order, but some may not reach the end.
    """
    first_arc, target, word, base = arcs
    final_state = len(first_arc) - 2
    new_arcs = np.empty((max_arcs, 3), np.int32)
    logprobs = np.empty(max_arcs)
    # A copy is one (state, history) pair. The copies of a state form a linked list.
    # They are indexed by an open-addressing hash table, several times faster than a dict.
    slots = np.zeros(1 << int(np.log2(max_arcs) + 1.5), np.int32)
    copy_key = np.empty(max_arcs + 1, np.int64)
    latest_copy = np.full(final_state + 1, -1, np.int64)
    previous_copy = np.empty(max_arcs + 1, np.int32)
    history = np.empty(max_arcs + 1, np.int64)
    score = np.empty(max_arcs + 1)
    new_state = np.empty(max_arcs + 1, np.int32)
    old_state = np.empty(max_arcs + 1, np.int32)
    latest_copy[0] = 0
    previous_copy[0] = -1
    history[0] = context.start
    score[0] = 0.0
    num_arcs = num_states = 0
    num_copies = 1
    best_estimate = backward_scores[0]
    for state in range(final_state + 1):
        copy = latest_copy[state]
        while copy >= 0:
            new_state[copy] = num_states
            old_state[num_states] = state
            scored_word = SKIP
            next_history = history[copy]
            word_logprob = 0.0
            for arc in range(first_arc[state], first_arc[state + 1]):
                min_score = (
                    -np.inf
                    if is_protected[arc]
                    else best_estimate - beam - backward_scores[target[arc]]
                )
                if weight >= 0 and score[copy] + base[arc] < min_score:
                    continue  # out of the beam even if the word were certain
                if word[arc] != scored_word:
                    scored_word = word[arc]
                    next_history, word_logprob = advance_history(
                        trie, context, history[copy], scored_word
                    )
                logprob = word_logprob
                key = (int(target[arc]) << 32) + next_history
                if target[arc] == final_state:
                    logprob += advance_history(trie, context, next_history, context.end_word)[1]
                    key = final_state << 32
                path_score = score[copy] + base[arc] + weight * logprob
                if path_score < min_score:
                    continue
                if num_arcs == max_arcs:
                    return new_arcs[:0], logprobs[:0], old_state[:0]
                best_estimate = max(best_estimate, path_score + backward_scores[target[arc]])
                slot = ((key >> 32) * 40503 + key * 7) & (len(slots) - 1)
                while slots[slot] != 0 and copy_key[slots[slot]] != key:
                    slot = (slot + 1) & (len(slots) - 1)
                next_copy = slots[slot]
                if next_copy == 0:
                    next_copy = slots[slot] = num_copies
                    num_copies += 1
                    copy_key[next_copy] = key
                    previous_copy[next_copy] = latest_copy[target[arc]]
                    latest_copy[target[arc]] = next_copy
                    history[next_copy] = next_history
                    score[next_copy] = path_score
                score[next_copy] = max(score[next_copy], path_score)
                new_arcs[num_arcs, 0] = arc
                new_arcs[num_arcs, 1] = num_states
                new_arcs[num_arcs, 2] = next_copy
                logprobs[num_arcs] = logprob
                num_arcs += 1
            num_states += 1
            copy = previous_copy[copy]
    for arc in range(num_arcs):
        new_arcs[arc, 2] = new_state[new_arcs[arc, 2]]
    return new_arcs[:num_arcs], logprobs[:num_arcs], old_state[:num_states]
