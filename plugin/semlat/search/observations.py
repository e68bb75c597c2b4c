"""The common input of all searches: text, lattices and CTC frames as one kind of graph."""

import functools
import math
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, compute_row_splits, make_readonly_array
from semlat.grammar.model import Errors
from semlat.grammar.network import ANY, END, NO_WORD, OTHER
from semlat.jit import inner_kernel
from semlat.lattice import Lattice

EPSILON_TRANSITION = -1
"""A transition or label value: the arc consumes no word, so the grammar state does not change."""
INSERTED = -1
"""A lattice arc index: the word is absent from the lattice."""
BUFFER_FULL = -1
NO_REPEAT = -1

_MAX_CONSECUTIVE_INSERTIONS = 2


class Observations(NamedTuple):
    """A topologically sorted graph in which the nodes of one row share their arcs.

    In a lattice each node is a row. With CTC a row is a frame, with one node for each possible
    token of the previous frame, since repeating that token consumes no word. A search does not
    scan the last row, whose nodes continue in the next chunk or follow END.
    """

    row: Ints
    """Shape (nodes,): the row of each node."""
    repeat: Ints
    """Shape (nodes,): the previous frame's CTC label, or NO_REPEAT outside CTC."""
    first_arc: Ints
    """Row splits of the arc arrays."""
    label: Ints
    """Shape (arcs,), sorted within a row. ANY matches every word of the grammar."""
    target: Ints
    """Shape (arcs,): the destination node."""
    score: Floats
    """Shape (arcs,), in nats."""

    @property
    def last_row_start(self) -> int:
        """The first node of the last row."""
        return int(np.searchsorted(self.row, self.row[-1]))


def build_observations(
    row: Ints, repeat: Ints, first_arc: Ints, label: Ints, target: Ints, score: Floats
) -> Observations:
    """Convert the fields of `Observations` to the array types that the kernels are compiled for."""
    integers = (
        make_readonly_array(array, np.int32) for array in (row, repeat, first_arc, label, target)
    )
    return Observations._make((*integers, make_readonly_array(score, np.float64)))


def build_word_observations(labels: list[int]) -> Observations:
    """Build a linear graph with one arc of score 0 per label. No labels give an empty chunk."""
    nodes = np.arange(len(labels) + 1, dtype=np.int32)
    repeat = np.full(len(nodes), NO_REPEAT, np.int32)
    scores = np.zeros(len(labels))
    return build_observations(nodes, repeat, nodes, np.array(labels), nodes[1:], scores)


def build_frame_observations(scores: Floats, ends: bool) -> Observations:
    """Build the graph of CTC frames.

    Args:
        scores: Log probabilities, shape (frames, 1 + words): the blank, then the grammar's words.
        ends: Whether this is the last chunk, to which an END arc is appended.
    """
    frame_count, width = scores.shape
    row, repeat, first_arc, label, target = _build_layout(1 << frame_count.bit_length(), width)
    node_count = (frame_count + 1) * width + ends
    arc_count = scores.size + ends
    label = label[:arc_count]
    first_arc = first_arc[: frame_count + 1 + ends]
    score = np.zeros(arc_count)
    score[: scores.size] = scores.ravel()
    if ends:
        label = np.append(label[:-1], np.int32(END))
        first_arc = np.append(first_arc[:-1], np.int32(arc_count))
    return build_observations(
        row[:node_count], repeat[:node_count], first_arc, label, target[:arc_count], score
    )


@functools.lru_cache(maxsize=16)
def _build_layout(max_frames: int, width: int) -> tuple[Ints, Ints, Ints, Ints, Ints]:
    """Build the index arrays of a CTC graph; a shorter utterance uses their prefixes."""
    nodes = np.arange((max_frames + 2) * width, dtype=np.int32)
    row, column = np.divmod(nodes, width)
    label = np.where(column == 0, NO_WORD, OTHER + column)
    return row, label, nodes[::width].copy(), label, nodes + width


def build_lattice_observations(
    lattice: Lattice, labels: Ints, errors: Errors, has_free_text: bool
) -> tuple[Observations, Ints]:
    """Build the graph of `lattice`, with an additional arc for each edit that `errors` allows.

    Args:
        labels: The grammar's label for each word of `lattice.vocabulary`.
        has_free_text: Whether to retain the arcs of out-of-vocabulary words.

    Returns:
        The observations, and for each of their arcs the lattice's arc index or INSERTED.
    """
    label = labels[lattice.label]
    word_arcs = np.flatnonzero(label != NO_WORD)
    usable_arcs = np.flatnonzero((label != OTHER) | has_free_text)
    groups = [(usable_arcs, label[usable_arcs], 0.0)]
    for probability, edit_label in ((errors.wrong, ANY), (errors.extra, NO_WORD)):
        if probability:
            groups.append((word_arcs, np.full(len(word_arcs), edit_label), math.log(probability)))
    origin = np.concatenate([arcs for arcs, _, _ in groups])
    final_state = lattice.num_states - 1
    source = np.append(lattice.source[origin], final_state)
    target = np.append(lattice.target[origin], final_state + 1)
    label = np.concatenate([*(group_labels for _, group_labels, _ in groups), [END]])
    totals = lattice.totals
    score = np.concatenate([*(totals[arcs] + edit_score for arcs, _, edit_score in groups), [0.0]])
    origin = np.append(origin, INSERTED)

    # A state has one node for each number of words that have just been inserted there.
    copy_count = 1 + _MAX_CONSECUTIVE_INSERTIONS * bool(errors.missing)
    nodes = np.arange(lattice.num_states * copy_count + 1)
    insertion_sources = np.flatnonzero(nodes[:-1] % copy_count < copy_count - 1)
    insertion_count = len(insertion_sources)
    insertion_score = math.log(errors.missing or 1)
    source = np.append(source * copy_count + np.arange(copy_count)[:, None], insertion_sources)
    target = np.append(np.tile(target * copy_count, copy_count), insertion_sources + 1)
    label = np.append(np.tile(label, copy_count), np.full(insertion_count, ANY))
    score = np.append(np.tile(score, copy_count), np.full(insertion_count, insertion_score))
    origin = np.append(np.tile(origin, copy_count), np.full(insertion_count, INSERTED))

    order = np.argsort(source << 32 | label, kind="stable")
    first_arc = compute_row_splits(np.bincount(source, minlength=len(nodes) - 1))
    repeat = np.full(len(nodes), NO_REPEAT)
    observations = build_observations(
        nodes, repeat, first_arc, label[order], target[order], score[order]
    )
    return observations, origin[order]


@inner_kernel
def _find_lower_bound(values: Ints, begin: int, end: int, target: int) -> int:
    """Return the first index in [begin, end) whose value is at least `target`, or `end`."""
    while begin < end:
        middle = (begin + end) >> 1
        if values[middle] < target:
            begin = middle + 1
        else:
            end = middle
    return begin


@inner_kernel
def _match_frame_arcs(
    observations: Observations,
    node: int,
    words: Ints,
    begin: int,
    end: int,
    threshold: float,
    matches: Ints,
) -> int:
    """Match a CTC frame, which has every label once, so that an arc's index is computed."""
    if end - begin + 2 > len(matches):
        return BUFFER_FULL
    blank_arc = int(observations.first_arc[observations.row[node]])
    repeat = observations.repeat[node]
    # Each pair is written whether or not it is counted, which is faster than a branch.
    matches[0, 0], matches[0, 1] = blank_arc, EPSILON_TRANSITION
    count = int(observations.score[blank_arc] >= threshold)
    if repeat != NO_WORD:
        arc = blank_arc + repeat - OTHER
        matches[count, 0], matches[count, 1] = arc, EPSILON_TRANSITION
        count += int(observations.score[arc] >= threshold)
    for transition in range(begin, end):
        word = words[transition]
        if word > OTHER:
            arc = blank_arc + word - OTHER
            matches[count, 0], matches[count, 1] = arc, transition
            count += int(word != repeat) & int(observations.score[arc] >= threshold)
    return count


@inner_kernel
def match_arcs(
    observations: Observations,
    node: int,
    words: Ints,
    begin: int,
    end: int,
    threshold: float,
    matches: Ints,
) -> int:
    """Intersect the arcs that leave `node` with the transitions of one grammar state.

    Args:
        words: The label of each transition. The state's are `words[begin:end]`, sorted.
        threshold: Arcs with a lower score are skipped.
        matches: The output buffer, shape (capacity, 2), for (arc, transition) pairs.

    Returns:
        The number of pairs written, or BUFFER_FULL.
    """
    labels = observations.label
    row = observations.row[node]
    arc, end_arc = int(observations.first_arc[row]), int(observations.first_arc[row + 1])
    if observations.repeat[node] != NO_REPEAT and labels[arc] == NO_WORD:
        return _match_frame_arcs(observations, node, words, begin, end, threshold, matches)
    first_wildcard = _find_lower_bound(words, begin, end, ANY)
    if first_wildcard < end and words[first_wildcard] != ANY:
        first_wildcard = end
    first_word = _find_lower_bound(words, begin, end, OTHER)
    count = 0
    cursor = begin
    while arc < end_arc:
        label = labels[arc]
        cursor = _find_lower_bound(words, cursor, end, label)
        if observations.score[arc] >= threshold:
            start = stop = cursor
            if label == NO_WORD:
                start, stop = EPSILON_TRANSITION, EPSILON_TRANSITION + 1
            elif label == ANY:
                start, stop = first_word, end
            else:
                while stop < end and words[stop] == label:
                    stop += 1
            if count + stop - start + first_word - begin > len(matches):
                return BUFFER_FULL
            for transition in range(start, stop):
                matches[count, 0], matches[count, 1] = arc, transition
                count += 1
            end_wildcard = first_word if label >= OTHER else first_wildcard
            for transition in range(first_wildcard, end_wildcard):
                matches[count, 0], matches[count, 1] = arc, transition
                count += 1
        arc += 1
        if first_wildcard == end and arc < end_arc and labels[arc] > max(label, ANY):
            # Skip the arcs whose labels precede the state's next word.
            cursor = _find_lower_bound(words, cursor, end, label + 1)
            next_label = words[cursor] if cursor < end else labels[end_arc - 1] + 1
            arc = _find_lower_bound(labels, arc, end_arc, next_label)
    return count
