"""Column-wise parsing of text, with the compiled scanners that the text formats share."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO

import numpy as np

from semlat.arrays import Array, Bools, Bytes, Floats, Ints
from semlat.errors import InputError, check_size
from semlat.jit import kernel

MAX_RECORD_BYTES = 1 << 29
_BLOCK_CHARACTERS = 1 << 20
_NEWLINE, _SPACE, _MINUS, _DOT, _ZERO, _NINE = b"\n -.09"
_EXACT_DIGITS = 15
_POWERS_OF_TEN = np.array([float(10**exponent) for exponent in range(_EXACT_DIGITS + 1)])


@dataclass(frozen=True)
class Text:
    """Complete lines as UTF-8. `first_line` is the line number of the first one in its file."""

    data: bytes
    first_line: int = 1

    @property
    def array(self) -> Bytes:
        return np.frombuffer(self.data, np.uint8)

    @property
    def max_lines(self) -> int:
        return int(np.count_nonzero(self.array == _NEWLINE)) + 1

    def make_error(self, offset: int, cause: str) -> InputError:
        """Return an InputError for the line that contains byte `offset`."""
        return InputError(cause, line=self.first_line + self.data.count(b"\n", 0, offset))

    def slice_bytes(self, begin: int, end: int | None = None) -> Text:
        return Text(self.data[begin:end], self.first_line + self.data.count(b"\n", 0, begin))

    def split_columns(self, width: int) -> list[Column]:
        """Return the first `width` whitespace-separated fields of each non-blank line."""
        spans = _split_lines(self.array, self.max_lines, width)
        return [Column(self, begin, end) for begin, end in spans]


def extend_buffer(buffer: bytes, read_block: Callable[[], bytes], description: str) -> bytes:
    """Append blocks until `buffer` has doubled, which keeps repeated parsing linear in time.

    Raises:
        InputError: If it would exceed `MAX_RECORD_BYTES`. `description` names the record.
    """
    blocks = [buffer]
    size = len(buffer)
    while block := read_block():
        check_size(len(buffer) + len(block), MAX_RECORD_BYTES, description)
        blocks.append(block)
        size += len(block)
        if size >= min(2 * len(buffer), MAX_RECORD_BYTES):
            break
    return b"".join(blocks)


def split_records(stream: IO[str], find_end: Callable[[bytes, int], int]) -> Iterator[Text]:
    """Yield the records of `stream` without reading all of it. Trailing whitespace is dropped.

    `find_end(data, begin)` returns the end offset of the record that starts at `begin`, or -1 if
    `data` does not contain it yet.
    """

    def read_block() -> bytes:
        return stream.read(_BLOCK_CHARACTERS).encode()

    data = b""
    line = 1
    while len(buffer := extend_buffer(data, read_block, f"the record at line {line}")) > len(data):
        begin = 0
        while (end := find_end(buffer, begin)) > begin:
            text = Text(buffer[begin:end], line)
            yield text
            line += text.max_lines - 1
            begin = end
        data = buffer[begin:]
    if data and not data.isspace():
        yield Text(data, line)


@dataclass(frozen=True)
class Column:
    """One field of many lines, as spans of a text. A missing field is an empty span."""

    text: Text
    begin: Ints
    end: Ints

    def __len__(self) -> int:
        return len(self.begin)

    def __getitem__(self, rows: Array | slice) -> Column:
        return Column(self.text, self.begin[rows], self.end[rows])

    @property
    def is_present(self) -> Bools:
        return self.end > self.begin

    def where(self, condition: Bools, other: Column) -> Column:
        begin = np.where(condition, self.begin, other.begin)
        return Column(self.text, begin, np.where(condition, self.end, other.end))

    def get_value(self, row: int) -> str:
        return self.text.data[self.begin[row] : self.end[row]].decode()

    def check_rows(self, is_valid: Bools, cause: str) -> None:
        """Raise InputError for the first invalid row. `{}` in `cause` is replaced by its value."""
        if not is_valid.all():
            row = int(np.argmin(is_valid))
            raise self.text.make_error(
                self.begin[row], cause.replace("{}", repr(self.get_value(row)[:40]))
            )

    def parse_floats(self, description: str) -> Floats:
        """Return the fields as floats, 0 if missing. `description` names them in an InputError."""
        values = _parse_decimals(self.text.array, self.begin, self.end)
        for row in np.flatnonzero(np.isnan(values)).tolist():
            try:
                values[row] = float(self.get_value(row))
            except ValueError:
                cause = f"the {description} {{}} is not a number"
                self[row:].check_rows(np.array([False]), cause)
            if values[row] != values[row]:
                raise self.text.make_error(self.begin[row], f"the {description} is NaN")
        return values

    def parse_indices(self, description: str) -> Ints:
        """Return the fields as non-negative 32-bit integers, 0 if missing, or raise InputError."""
        values = self.parse_floats(description)
        indices = values.clip(0, np.iinfo(np.int32).max).astype(np.int64)
        cause = f"the {description} {{}} is not a whole number from 0 to 2^31"
        self.check_rows(indices == values, cause)
        return indices

    def intern_strings(self) -> tuple[Ints, list[str]]:
        """Return each row's index in the list of distinct fields, and that list."""
        index, first_rows = _intern_fields(self.text.array, self.begin, self.end)
        spans = zip(self.begin[first_rows].tolist(), self.end[first_rows].tolist(), strict=True)
        data = self.text.data
        return index, [data[begin:end].decode() for begin, end in spans]

    def partition(self, separator: str) -> tuple[Column, Column]:
        """Return the parts before and after the first `separator` of each field."""
        separator_offsets = _find_separator(self.text.array, self.begin, self.end, ord(separator))
        suffix_begin = np.minimum(separator_offsets + 1, self.end)
        return Column(self.text, self.begin, separator_offsets), Column(
            self.text, suffix_begin, self.end
        )

    def split(self, separator: str) -> tuple[Column, Ints]:
        """Return the subfields between separators, and their count in each row."""
        spans, counts = _split_fields(self.text.array, self.begin, self.end, ord(separator))
        return Column(self.text, spans[0], spans[1]), counts


@kernel
def _split_lines(data: Bytes, max_lines: int, width: int) -> Ints:
    spans = np.empty((width, 2, max_lines), np.int32)
    row = offset = 0
    while offset < len(data):
        column = 0
        while offset < len(data) and data[offset] != _NEWLINE:
            begin = offset
            while offset < len(data) and data[offset] > _SPACE:
                offset += 1
            if offset == begin:
                offset += 1
            elif column < width:
                spans[column, 0, row], spans[column, 1, row] = begin, offset
                column += 1
        if column > 0:
            for empty_column in range(column, width):
                spans[empty_column, 0, row] = spans[empty_column, 1, row] = offset
            row += 1
        offset += 1
    return spans[:, :, :row]


@kernel
def _parse_decimals(data: Bytes, begin: Ints, end: Ints) -> Floats:
    """Return correctly rounded values, or NaN for a field that needs Python's `float`."""
    values = np.zeros(len(begin))
    for row in range(len(begin)):
        offset, stop = int(begin[row]), int(end[row])
        if offset == stop:
            continue
        is_negative = data[offset] == _MINUS
        offset += int(is_negative)
        mantissa = digit_count = 0
        point_position = -1
        while offset < stop and digit_count <= _EXACT_DIGITS:
            if _ZERO <= data[offset] <= _NINE:
                mantissa = mantissa * 10 + (int(data[offset]) - _ZERO)
                digit_count += 1
            elif data[offset] == _DOT and point_position < 0:
                point_position = digit_count
            else:
                break
            offset += 1
        if offset < stop or not 0 < digit_count <= _EXACT_DIGITS:
            values[row] = np.nan
        else:
            get_value = (
                mantissa / _POWERS_OF_TEN[digit_count - point_position]
                if point_position >= 0
                else float(mantissa)
            )
            values[row] = -get_value if is_negative else get_value
    return values


@kernel
def _intern_fields(data: Bytes, begin: Ints, end: Ints) -> tuple[Ints, Ints]:
    capacity = 16
    while capacity < 2 * len(begin):
        capacity *= 2
    slots = np.full(capacity, -1, np.int32)
    index = np.empty(len(begin), np.int64)
    first_rows = np.empty(len(begin), np.int64)
    distinct_count = 0
    for row in range(len(begin)):
        length = end[row] - begin[row]
        digest = 0x811C9DC5  # FNV-1a
        for offset in range(begin[row], end[row]):
            digest = ((digest ^ int(data[offset])) * 0x01000193) & 0xFFFFFFFF
        slot = digest & (capacity - 1)
        while slots[slot] >= 0:
            first_row = first_rows[slots[slot]]
            matched_length = 0
            if end[first_row] - begin[first_row] == length:
                while (
                    matched_length < length
                    and data[begin[first_row] + matched_length] == data[begin[row] + matched_length]
                ):
                    matched_length += 1
                if matched_length == length:
                    break
            slot = (slot + 1) & (capacity - 1)
        if slots[slot] < 0:
            slots[slot], first_rows[distinct_count] = distinct_count, row
            distinct_count += 1
        index[row] = slots[slot]
    return index, first_rows[:distinct_count]


@kernel
def _find_separator(data: Bytes, begin: Ints, end: Ints, separator: int) -> Ints:
    offsets = begin.copy()
    for row in range(len(begin)):
        while offsets[row] < end[row] and data[offsets[row]] != separator:
            offsets[row] += 1
    return offsets


@kernel
def _split_fields(data: Bytes, begin: Ints, end: Ints, separator: int) -> tuple[Ints, Ints]:
    counts = np.zeros(len(begin), np.int64)
    spans = np.empty((2, len(data) + 1), np.int32)
    subfield_count = 0
    for row in range(len(begin)):
        offset = begin[row]
        while offset < end[row]:
            spans[0, subfield_count] = offset
            while offset < end[row] and data[offset] != separator:
                offset += 1
            spans[1, subfield_count] = offset
            subfield_count += 1
            counts[row] += 1
            offset += 1
    return spans[:, :subfield_count].copy(), counts
