"""The word graph that the CTC beam search outputs, and its conversion to a lattice."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from semlat.arrays import Array, Bytes, Floats, Ints
from semlat.jit import kernel
from semlat.lattice import ACOUSTIC, EPSILON, LM, WORDS, Lattice
from semlat.lattice.paths import select_arcs_within_beam

NO_SPELLING = -1
_LINE_BREAK = 10


def make_record_dtype(floats: tuple[str, ...], integers: tuple[str, ...]) -> np.dtype[np.void]:
    return np.dtype([*((name, "f8") for name in floats), *((name, "i8") for name in integers)])


_ARC = make_record_dtype(
    ("total", "acoustic", "lm"), ("source", "target", "spelling", "first_frame", "last_frame")
)
"""A word, with the frames of its first and last tokens. `total` is its weighted search score."""
_STATE = make_record_dtype(("score",), ("history", "frame", "token"))


class WordGraph(NamedTuple):
    """State 0 is initial and the last state is final. Arcs are sorted by target."""

    arcs: Array
    states: Array
    spellings: Ints
    """Rows of a token, and the row of the token before it in its word, or NOTHING."""
    counts: Ints
    """How many arcs, states and spellings are in use."""


def create_word_graph(size: int) -> WordGraph:
    spellings = np.empty((8 * size, 2), np.int32)
    return WordGraph(np.empty(size, _ARC), np.empty(size, _STATE), spellings, np.zeros(3, np.int64))


def convert_to_lattice(
    id: str,
    graph: WordGraph,
    texts: tuple[Ints, Bytes],
    peaks: Floats,
    beam: float,
    frame_shift: float,
    weights: Mapping[str, float],
) -> Lattice:
    """Return the lattice of the paths of `graph` that lie within `beam` nats of the best.

    `texts` holds the row splits and the bytes of the tokens. Acoustic scores are relative to
    `peaks`, the maximum of each frame, so no softmax is needed.
    """
    arcs = graph.arcs[: graph.counts[0]]
    order = np.argsort(arcs["source"], kind="stable")
    ends = (arcs["source"][order], arcs["target"][order])
    retained_arcs, source, target, states = select_arcs_within_beam(
        *ends, arcs["total"][order], graph.counts[1], beam
    )
    retained_arcs = order[retained_arcs]
    frames = graph.states["frame"][states]
    words, vocabulary_bytes = _assign_word_labels(
        arcs["spelling"][retained_arcs], graph.spellings, *texts
    )
    source, target, label, scores, frames = _insert_pause_arcs(
        arcs, retained_arcs, source, target, words, frames, peaks
    )
    columns = {ACOUSTIC: scores[0], LM: scores[1], WORDS: label != EPSILON}
    return Lattice(
        id,
        tuple(vocabulary_bytes.tobytes().decode(errors="replace").split("\n")[:-1]),
        source,
        target,
        label,
        columns,
        weights,
        frames * frame_shift,
    )


@kernel
def _assign_word_labels(
    ends: Ints, spellings: Ints, first_byte: Ints, text: Bytes
) -> tuple[Ints, Bytes]:
    """Return each word's label, and the labels' texts as lines. Label 0 is epsilon."""
    labels = np.empty(len(ends), np.int32)
    label_by_hash = {0: EPSILON}
    output_bytes = [np.uint8(_LINE_BREAK)]
    for index in range(len(ends)):
        row = ends[index]
        reversed_bytes = output_bytes[:0]
        text_hash = 0
        while row != NO_SPELLING:
            token = spellings[row, 0]
            row = spellings[row, 1]
            for offset in range(first_byte[token + 1] - 1, first_byte[token] - 1, -1):
                reversed_bytes.append(text[offset])
                text_hash = (text_hash * 257 + int(text[offset])) % ((1 << 54) - 33)
        if text_hash not in label_by_hash:
            label_by_hash[text_hash] = len(label_by_hash)
            output_bytes.extend(reversed_bytes[::-1])
            output_bytes.append(np.uint8(_LINE_BREAK))
        labels[index] = label_by_hash[text_hash]
    return labels, np.array(output_bytes)


@kernel
def _insert_pause_arcs(
    arcs: Array,
    retained_arcs: Ints,
    source: Ints,
    target: Ints,
    words: Ints,
    frames: Ints,
    peaks: Floats,
) -> tuple[Ints, Ints, Ints, Floats, Floats]:
    """Put each word between two epsilon arcs, so that it spans only its own tokens.

    Each state is followed by two new states per outgoing arc. Returns the new arcs' sources,
    targets, labels and scores (acoustic and LM), and the new states' frames.
    """
    first_arc = np.searchsorted(source, np.arange(len(frames) + 1))
    new_state_ids = np.arange(len(frames)) + 2 * first_arc[:-1]
    ends = np.empty((2, 3 * len(retained_arcs)), np.int32)
    label = np.zeros(3 * len(retained_arcs), np.int32)
    scores = np.zeros((2, 3 * len(retained_arcs)))
    new_frames = np.empty(new_state_ids[-1] + 1)
    new_frames[new_state_ids] = frames
    cumulative_peaks = np.cumsum(np.append(0.0, peaks))
    for index in range(len(retained_arcs)):
        arc = arcs[retained_arcs[index]]
        state = source[index]
        next_state = target[index]
        rank = index - first_arc[state]
        out_degree = first_arc[state + 1] - first_arc[state]
        word_start_state = new_state_ids[state] + 1 + 2 * rank
        entry = 3 * first_arc[state] + rank
        word = 3 * first_arc[state] + out_degree + 2 * rank
        ends[0, entry] = new_state_ids[state]
        ends[0, word] = word_start_state
        ends[0, word + 1] = word_start_state + 1
        ends[1, entry] = word_start_state
        ends[1, word] = word_start_state + 1
        ends[1, word + 1] = new_state_ids[next_state]
        label[word] = words[index]
        scores[1, word] = arc["lm"]
        scores[0, word] = arc["acoustic"] - (
            cumulative_peaks[frames[next_state]] - cumulative_peaks[frames[state]]
        )
        new_frames[word_start_state + 1] = min(arc["last_frame"] + 1, frames[next_state])
        new_frames[word_start_state] = min(arc["first_frame"], new_frames[word_start_state + 1])
    return ends[0], ends[1], label, scores, new_frames
