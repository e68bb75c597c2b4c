"""String alignment by dynamic time warping, and estimation of its edit probabilities.

A table has a row per reference symbol and a column per observed symbol, and each row is a
distribution. Column GAP holds deletions. Row GAP holds insertions, of which any number may occur at
each position; cell (GAP, GAP) ends them.
"""

import itertools
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, compute_row_splits
from semlat.jit import kernel

GAP = 0
INSERTED = -1

_SUBSTITUTION = 0
_DELETION = 1
_INSERTION = 2


class Strings(NamedTuple):
    """String i is `symbols[first[i] : first[i + 1]]`."""

    symbols: Ints
    first: Ints

    @classmethod
    def from_sequences(
        cls, strings: Sequence[Sequence[str]], symbol_ids: Mapping[str, int]
    ) -> "Strings":
        symbols = map(symbol_ids.__getitem__, itertools.chain.from_iterable(strings))
        return cls(
            np.fromiter(symbols, np.int64), compute_row_splits([len(string) for string in strings])
        )


def align_strings(reference: Strings, observed: Strings, table: Floats) -> Ints:
    """Return each observed symbol's index in `reference.symbols`, or INSERTED.

    The alignment is the most probable under `table`. Time and memory are proportional to the
    product of a pair's lengths.
    """
    return _align_pairs(reference, observed, np.log(np.maximum(table, 1e-300)))


def count_edits(
    reference: Strings, observed: Strings, origin: Ints, shape: tuple[int, ...]
) -> Floats:
    """Return how often the alignment `origin` uses each cell of a table of `shape`."""
    counts = np.zeros(shape)
    np.add.at(counts, (np.append(reference.symbols, GAP)[origin], observed.symbols), 1)
    reference_counts = np.bincount(reference.symbols, minlength=shape[0])
    counts[:, GAP] = reference_counts - counts.sum(axis=1)
    counts[GAP, GAP] = len(reference.symbols) + len(reference.first) - 1
    return counts


def fit_table(
    reference: Strings, observed: Strings, initial_table: Floats, max_iterations: int
) -> Floats:
    """Estimate a table by Viterbi EM, until convergence or `max_iterations`.

    `initial_table` is also a prior of one observation per row, so its nonzero cells stay nonzero.
    """
    table = initial_table
    origin = None
    for _ in range(max_iterations):
        previous_origin = origin
        origin = align_strings(reference, observed, table)
        if previous_origin is not None and np.array_equal(previous_origin, origin):
            break
        counts = count_edits(reference, observed, origin, initial_table.shape) + initial_table
        table = counts / counts.sum(axis=1, keepdims=True)
    return table


@kernel
def _align_pairs(reference: Strings, observed: Strings, logprob: Floats) -> Ints:
    origin = np.full(len(observed.symbols), INSERTED, np.int64)
    for pair in range(len(reference.first) - 1):
        rows = reference.symbols[reference.first[pair] : reference.first[pair + 1]]
        columns = observed.symbols[observed.first[pair] : observed.first[pair + 1]]
        backpointers = np.full((len(rows) + 1, len(columns) + 1), _INSERTION, np.int8)
        best = np.zeros(len(columns) + 1)
        for column in range(len(columns)):
            best[column + 1] = best[column] + logprob[GAP, columns[column]]
        for row in range(len(rows)):
            deletion = logprob[rows[row], GAP]
            diagonal = best[0]
            best[0] = diagonal + deletion
            backpointers[row + 1, 0] = _DELETION
            for column in range(len(columns)):
                score = diagonal + logprob[rows[row], columns[column]]
                operation = _SUBSTITUTION
                diagonal = best[column + 1]
                if diagonal + deletion > score:
                    score = diagonal + deletion
                    operation = _DELETION
                insertion_score = best[column] + logprob[GAP, columns[column]]
                if insertion_score > score:
                    score = insertion_score
                    operation = _INSERTION
                best[column + 1] = score
                backpointers[row + 1, column + 1] = operation

        row, column = len(rows), len(columns)
        while column > 0:
            operation = int(backpointers[row, column])
            if operation == _SUBSTITUTION:
                origin[observed.first[pair] + column - 1] = reference.first[pair] + row - 1
            row -= int(operation != _INSERTION)
            column -= int(operation != _DELETION)
    return origin
