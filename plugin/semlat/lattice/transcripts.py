"""A lattice's paths by the transcripts that they give, in which silences do not count."""

import difflib
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from semlat.arrays import Bools, Floats, Ints
from semlat.jit import kernel
from semlat.lattice.core import EPSILON, Lattice
from semlat.lattice.nbest import n_best
from semlat.lattice.symbols import is_silence

_NO_LABEL = -1


class Difference(NamedTuple):
    """A span of each of two word sequences in which they differ. One of the two may be empty."""

    first: slice
    second: slice


def find_differences(first: Sequence[str], second: Sequence[str]) -> list[Difference]:
    # Hypotheses mostly agree at both ends, and matching only the middle is several times faster.
    prefix_length = _count_common_prefix(first, second)
    first, second = first[prefix_length:], second[prefix_length:]
    suffix_length = _count_common_prefix(first[::-1], second[::-1])
    middles = first[: len(first) - suffix_length], second[: len(second) - suffix_length]
    return [
        Difference(
            slice(prefix_length + i, prefix_length + j), slice(prefix_length + k, prefix_length + m)
        )
        for kind, i, j, k, m in difflib.SequenceMatcher(None, *middles, False).get_opcodes()
        if kind != "equal"
    ]


def _count_common_prefix(first: Sequence[str], second: Sequence[str]) -> int:
    mismatches = (index for index, (a, b) in enumerate(zip(first, second, strict=False)) if a != b)
    return next(mismatches, min(len(first), len(second)))


def compute_spoken_mask(lattice: Lattice) -> Bools:
    """Return for each arc whether its word appears in a transcript."""
    by_label = np.array([bool(word) and not is_silence(word) for word in lattice.vocabulary])
    return by_label[lattice.label]


def find_best_transcripts(lattice: Lattice, n: int) -> dict[tuple[str, ...], Ints]:
    """Return the `n` best transcripts, best first, each with its best path."""
    label = np.where(compute_spoken_mask(lattice), lattice.label, EPSILON)
    word_lattice = replace(lattice, label=label)
    transcripts: dict[tuple[str, ...], Ints] = {}
    for path in n_best(word_lattice, n):
        transcripts.setdefault(tuple(word_lattice.words(path)), path)
    return transcripts


def find_transcript_path(lattice: Lattice, words: Sequence[str]) -> Ints | None:
    """Return the best path whose transcript is exactly `words`, or None if there is none.

    Only states that a prefix of the words reaches are visited.
    """
    labels = {word: label for label, word in enumerate(lattice.vocabulary)}
    expected = np.array([labels.get(word, _NO_LABEL) for word in words], np.int32)
    label = np.where(compute_spoken_mask(lattice), lattice.label, EPSILON).astype(np.int32)
    path = _search_labels(lattice.first_arc, lattice.target, label, lattice.totals, expected)
    return path if len(path) else None


@kernel
def _search_labels(
    first_arc: Ints, target: Ints, label: Ints, totals: Floats, expected: Ints
) -> Ints:
    """Return the best path whose labels other than epsilon are `expected`, or no arcs."""
    # An entry is a state and a position in `expected`. Those of a state form a linked list.
    positions = [0]
    scores = [0.0]
    back_pointers = [(-1, -1)]
    next_entries = [-1]
    first_entry = np.full(len(first_arc) - 1, -1, np.int64)
    first_entry[0] = 0
    for state in range(len(first_entry)):
        entry = first_entry[state]
        while entry >= 0:
            for arc in range(first_arc[state], first_arc[state + 1]):
                position = positions[entry]
                if label[arc] != EPSILON:
                    if position == len(expected) or expected[position] != label[arc]:
                        continue
                    position += 1
                other = first_entry[target[arc]]
                while other >= 0 and positions[other] != position:
                    other = next_entries[other]
                score = scores[entry] + totals[arc]
                if other < 0:
                    next_entries.append(first_entry[target[arc]])
                    first_entry[target[arc]] = len(positions)
                    positions.append(position)
                    scores.append(score)
                    back_pointers.append((entry, arc))
                elif score > scores[other]:
                    scores[other] = score
                    back_pointers[other] = (entry, arc)
            entry = next_entries[entry]
    entry = first_entry[-1]
    while entry >= 0 and positions[entry] != len(expected):
        entry = next_entries[entry]
    path = [0][:0]
    while entry > 0:
        entry, arc = back_pointers[entry]
        path.append(arc)
    return np.array(path[::-1], np.int64)
