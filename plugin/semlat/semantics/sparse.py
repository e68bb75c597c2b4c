"""Sparse matrices as plain arrays, which can be memory-mapped and need no SciPy to read."""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, pickle_read_only_flags
from semlat.jit import kernel

_MEMO_SIZE = 1 << 13


@pickle_read_only_flags
class SparseMatrix(NamedTuple):
    """Row r has the sorted columns `column[first[r] : first[r + 1]]`."""

    first: Ints
    column: Ints
    value: Floats

    def get_columns(self, row: int) -> Ints:
        return self.column[self.first[row] : self.first[row + 1]]

    def get_values(self, rows: Ints, columns: Ints) -> Floats:
        """Return the value at each (row, column), and 0 where there is none."""
        rows = np.asarray(rows, np.int64)
        columns = np.asarray(columns, np.int64)
        return _look_up_values(*self, rows.ravel(), columns.ravel()).reshape(rows.shape)


@kernel
def _look_up_values(first: Ints, column: Ints, value: Floats, rows: Ints, columns: Ints) -> Floats:
    # Queries repeat a few cells, and each binary search misses the CPU cache.
    memo_key = np.full(_MEMO_SIZE, -1, np.int64)
    memo_value = np.empty(_MEMO_SIZE)
    values = np.empty(len(rows))
    for query in range(len(rows)):
        row, query_column = rows[query], columns[query]
        slot = (row * 40503 + query_column) & (_MEMO_SIZE - 1)
        if memo_key[slot] != (row << 32) + query_column:
            low, high = first[row], first[row + 1]
            while high - low > 1:
                middle = (low + high) >> 1
                if column[middle] <= query_column:
                    low = middle
                else:
                    high = middle
            memo_key[slot] = (row << 32) + query_column
            memo_value[slot] = value[low] if low < high and column[low] == query_column else 0.0
        values[query] = memo_value[slot]
    return values
