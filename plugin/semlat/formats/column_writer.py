"""Column-wise formatting of text, with the compiled kernels that the text formats share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Bools, Bytes, Floats, Ints, compute_row_splits, make_readonly_array
from semlat.jit import kernel

_MINUS, _DOT, _ZERO = b"-.0"
_MAX_NUMBER_BYTES = 24
_MIN_FIXED_POINT, _MAX_FIXED_POINT = 1e-4, 1e9
"""Outside this range a number may need an exponent, and Python formats it."""
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(20)])


class Field(NamedTuple):
    """One column of text. Row i is `data[begin[i] : end[i]]`."""

    data: Bytes
    begin: Ints
    end: Ints

    def take(self, rows: Ints) -> Field:
        return Field(self.data, self.begin[rows], self.end[rows])

    def mask_rows(self, is_retained: Bools) -> Field:
        """Return a copy that is empty where `is_retained` is false."""
        return Field(self.data, self.begin, np.where(is_retained, self.end, self.begin))

    def join_rows(self, separator: str, counts: Ints) -> Field:
        """Join consecutive rows with `separator`: `counts[i]` of them form output row i."""
        data, starts = _concatenate_fields([(separator, self)])
        bounds = starts[compute_row_splits(counts)]
        return Field(data, np.minimum(bounds[:-1] + len(separator), bounds[1:]), bounds[1:])


def format_words(vocabulary: Sequence[object], indices: Ints) -> Field:
    """Return the field whose row i is `str(vocabulary[indices[i]])`."""
    encoded = [str(word).encode() for word in vocabulary]
    splits = compute_row_splits([len(word) for word in encoded])
    return Field(np.frombuffer(b"".join(encoded), np.uint8), splits[:-1], splits[1:]).take(indices)


def format_integers(values: Ints) -> Field:
    return format_floats(values.astype(np.float64), digits=12)


def format_floats(values: Floats, digits: int = 9) -> Field:
    """Format as `%g` with 9 to 12 significant `digits`. A near tie may round differently."""
    data, begin = _format_decimals(make_readonly_array(values, np.float64), digits)
    end = np.arange(1, len(values) + 1) * _MAX_NUMBER_BYTES
    for row in np.flatnonzero(begin == end).tolist():
        text = f"{values[row]:.{digits}g}".encode()
        begin[row] -= len(text)
        data[begin[row] : end[row]] = list(text)
    return Field(data, begin, end)


def format_lines(*fields: tuple[str, Field]) -> bytes:
    """Return one line per row. A non-empty field follows its prefix; an empty one omits both."""
    newlines = format_words(["\n"], np.zeros(len(fields[0][1].begin), int))
    return _concatenate_fields([*fields, ("", newlines)])[0].tobytes()


def _concatenate_fields(fields: Sequence[tuple[str, Field]]) -> tuple[Bytes, Ints]:
    sizes = ((len(prefix), field.end - field.begin) for prefix, field in fields)
    starts = compute_row_splits(sum(size + (size > 0) * prefix_size for prefix_size, size in sizes))
    text, cursor = np.empty(starts[-1], np.uint8), starts[:-1].copy()
    for prefix, (data, begin, end) in fields:
        prefix_bytes = np.frombuffer(prefix.encode(), np.uint8)
        _append_field(text, cursor, prefix_bytes, make_readonly_array(data, np.uint8), begin, end)
    return text, starts


@kernel
def _append_field(
    text: Bytes, cursor: Ints, prefix: Bytes, data: Bytes, begin: Ints, end: Ints
) -> None:
    for row in range(len(cursor)):
        offset = cursor[row]
        for index in range(len(prefix) if end[row] > begin[row] else 0):
            text[offset] = prefix[index]
            offset += 1
        for index in range(begin[row], end[row]):
            text[offset] = data[index]
            offset += 1
        cursor[row] = offset


@kernel
def _format_decimals(values: Floats, digits: int) -> tuple[Bytes, Ints]:
    """Right-align each value in its cell, and return the start offsets. Skip exponent forms."""
    text = np.empty(len(values) * _MAX_NUMBER_BYTES, np.uint8)
    begin = np.empty(len(values), np.int64)
    for row in range(len(values)):
        magnitude = abs(values[row])
        offset = (row + 1) * _MAX_NUMBER_BYTES
        if magnitude < _MAX_FIXED_POINT and (magnitude == 0 or magnitude >= _MIN_FIXED_POINT):
            decimals = (
                0
                if magnitude == math.floor(magnitude)
                else digits - 1 - math.floor(math.log10(magnitude))
            )
            scaled = int(magnitude * _POWERS_OF_TEN[decimals] + 0.5)
            while decimals and scaled % 10 == 0:
                scaled //= 10
                decimals -= 1
            while scaled or decimals >= 0:
                offset -= 1
                text[offset] = _ZERO + scaled % 10
                scaled //= 10
                decimals -= 1
                if decimals == 0:
                    offset -= 1
                    text[offset] = _DOT
            if values[row] < 0:
                offset -= 1
                text[offset] = _MINUS
        begin[row] = offset
    return text, begin
