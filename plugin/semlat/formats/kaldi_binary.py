"""Kaldi's binary archives of Lattice and CompactLattice: a key, a space and an OpenFst file."""

import re
import struct
from collections.abc import Iterator
from functools import partial
from typing import IO, NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, compute_row_splits, concatenate_ranges
from semlat.errors import InputError
from semlat.formats.column_parser import extend_buffer
from semlat.formats.fst import KaldiArcs, convert_from_kaldi, convert_to_kaldi, decode_word_ids
from semlat.formats.lazy_lattice import LazyLattice
from semlat.formats.symbol_tables import SymbolTable
from semlat.jit import kernel
from semlat.lattice import END, Alignment, Lattice

FST_MAGIC = struct.pack("<i", 2125659606)

_ARC_TYPES = {
    b"lattice4": (False, np.float32),
    b"lattice8": (False, np.float64),
    b"compactlattice44": (True, np.float32),
    b"compactlattice84": (True, np.float64),
}
_TYPE_NAMES = re.compile(
    re.escape(FST_MAGIC) + rb"\x06\0\0\0vector.\0\0\0(compactlattice[48]4|lattice[48])", re.DOTALL
)
_KEY = re.compile(rb"\s*(\S+) ")
_HEADER = struct.Struct("<iiQqqq")  # version, flags, properties, start, states, arcs
_FILE_VERSION = 2
_EXPANDED_AND_MUTABLE = 3
_MAX_KEY_AND_HEADER_BYTES = 4096
_BLOCK_BYTES = 1 << 18
_INCOMPLETE, _DAMAGED = -1, -2


class _Body(NamedTuple):
    start: int
    cells: Ints
    rows: Ints
    arc_type: bytes


class _Buffer:
    """The unread part of a stream, which grows until it holds a whole lattice."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream
        self.data = b""
        self.offset = 0

    def grow(self) -> bool:
        """Read more of the stream, and return whether there was any."""
        rest = self.data[self.offset :]
        self.data = extend_buffer(rest, partial(self._stream.read, _BLOCK_BYTES), "one lattice")
        self.offset = 0
        return len(self.data) > len(rest)

    def peek(self, size: int) -> bytes:
        if len(self.data) - self.offset < size:
            self.grow()
        return self.data[self.offset : self.offset + size]


def read_binary_archive(
    stream: IO[bytes], frame_shift: float, key: str | None = None
) -> Iterator[LazyLattice]:
    """Yield each entry of an archive, unparsed. `frame_shift` is in seconds.

    With `key`, the stream starts just after that key, where an scp offset points.

    Raises:
        InputError: If damage makes the start of the next entry unknown.
    """
    buffer = _Buffer(stream)
    while (head := buffer.peek(_MAX_KEY_AND_HEADER_BYTES)).strip():
        if key is None:
            if not (match := _KEY.match(head)):
                raise InputError("truncated or damaged: expected an utterance's key")
            key = match[1].decode()
            buffer.offset += match.end()
        try:
            body = _read_body(buffer)
        except InputError as error:
            raise error.add_location(utterance=key) from None
        yield LazyLattice(key, partial(_parse_body, body, key, frame_shift))
        key = None


def _read_body(buffer: _Buffer) -> _Body:
    head = buffer.peek(_MAX_KEY_AND_HEADER_BYTES)
    names = _TYPE_NAMES.match(head)
    if names is None or len(head) < names.end() + _HEADER.size:
        raise InputError("truncated, or not a Kaldi Lattice or CompactLattice")
    _, flags, _, start, num_states, _ = _HEADER.unpack_from(head, names.end())
    if flags & 3:
        raise InputError("the lattice has symbol tables inside it, which Kaldi does not write")
    if not -1 <= start < num_states:
        raise InputError(f"damaged: it starts at state {start} of {num_states}")
    buffer.offset += names.end() + _HEADER.size
    is_compact, cost_type = _ARC_TYPES[names[1]]
    cost_cells = np.dtype(cost_type).itemsize // 4
    while True:
        cells = np.frombuffer(
            buffer.data, np.int32, (len(buffer.data) - buffer.offset) // 4, buffer.offset
        )
        rows, cell_count = _locate_rows(cells, num_states, 2 * cost_cells, is_compact)
        if cell_count == _DAMAGED:
            raise InputError("damaged: a count or a state number is out of range")
        if cell_count != _INCOMPLETE:
            break
        if not buffer.grow():
            raise InputError("truncated: the archive ends inside this lattice")
    buffer.offset += 4 * cell_count
    return _Body(max(start, 0), cells[:cell_count], rows.astype(np.int32), names[1])


def _parse_body(body: _Body, key: str, frame_shift: float, table: SymbolTable | None) -> Lattice:
    cells = body.cells
    is_compact, cost_type = _ARC_TYPES[body.arc_type]
    cost_cells = np.dtype(cost_type).itemsize // 4
    source, target, weight_offset = body.rows.T.astype(np.int64)
    is_arc = target != END

    def read_costs(first_cell: Ints) -> Floats:
        cost = cells[first_cell[:, None] + np.arange(cost_cells)].view(cost_type).ravel()
        with np.errstate(invalid="ignore"):  # `build_lattice` reports NaN
            return np.asarray(cost, np.float64)

    if is_compact:
        count_offset = weight_offset + 2 * cost_cells
        frames = Alignment(cells, count_offset + 1, cells[count_offset])
    else:
        frames = Alignment(cells, weight_offset - 2, (is_arc & (cells[weight_offset - 2] != 0)) * 1)
    alignment = Alignment.from_lengths(frames.concatenate_ids(), frames.length)
    graph_cost, acoustic_cost = read_costs(weight_offset), read_costs(weight_offset + cost_cells)
    label, vocabulary = decode_word_ids(cells[weight_offset - 1] * is_arc, table)
    arcs = KaldiArcs(
        body.start, source, target, label, graph_cost, acoustic_cost, alignment, is_compact
    )
    return convert_from_kaldi(key, arcs, vocabulary, frame_shift)


def format_binary(
    lattice: Lattice, table: SymbolTable, frame_shift: float, is_compact: bool
) -> bytes:
    """Return one archive entry: a CompactLattice if `is_compact`, or else a Lattice."""
    arcs = convert_to_kaldi(lattice, frame_shift, is_compact)
    word_id = np.array(table.get_ids(lattice.vocabulary))[arcs.label]
    num_states = int(arcs.source[-1]) + 1
    is_arc = arcs.target != END
    frames = arcs.alignment
    final_rows = np.flatnonzero(~is_arc)
    arc_rows = np.flatnonzero(is_arc)

    # A state is its final weight and a two-cell arc count; an arc is two labels, a weight and
    # a target. A weight is two costs and, if compact, a count and that many transition-ids.
    min_weight_cells = 3 if is_compact else 2
    weight_cells = min_weight_cells + frames.length * is_compact
    state_cells = np.full(num_states, min_weight_cells + 2)
    state_cells[arcs.source[final_rows]] = weight_cells[final_rows] + 2
    arc_counts = np.bincount(arcs.source[arc_rows], minlength=num_states)
    arcs_before = compute_row_splits(weight_cells[arc_rows] + 3)
    states_before = compute_row_splits(state_cells)
    state_offset = states_before[:-1] + arcs_before[compute_row_splits(arc_counts)[:-1]]
    weight_offset = state_offset[arcs.source]
    weight_offset[arc_rows] = arcs_before[:-1] + states_before[arcs.source[arc_rows] + 1] + 2

    cells = np.zeros(arcs_before[-1] + states_before[-1], "<i4")
    costs = cells.view("<f4")
    costs[state_offset] = costs[state_offset + 1] = np.inf
    costs[weight_offset], costs[weight_offset + 1] = arcs.graph_cost, arcs.acoustic_cost
    cells[state_offset + state_cells - 2] = arc_counts
    cells[weight_offset[arc_rows] - 1] = word_id[arc_rows]
    cells[(weight_offset + weight_cells)[arc_rows]] = arcs.target[arc_rows]
    if is_compact:
        cells[weight_offset[arc_rows] - 2] = word_id[arc_rows]
        cells[weight_offset + 2] = frames.length
        cells[concatenate_ranges(weight_offset + 3, frames.length)] = frames.concatenate_ids()
    else:
        cells[weight_offset[frames.length > 0] - 2] = frames.concatenate_ids()

    names = (b"vector", b"compactlattice44" if is_compact else b"lattice4")
    header = FST_MAGIC + b"".join(struct.pack("<i", len(name)) + name for name in names)
    header += _HEADER.pack(_FILE_VERSION, 0, _EXPANDED_AND_MUTABLE, 0, num_states, 0)
    return f"{lattice.id} ".encode() + header + cells.tobytes()


@kernel
def _locate_rows(
    cells: Ints, num_states: int, cost_cells: int, is_compact: bool
) -> tuple[Ints, int]:
    """Return rows of (source, target, weight offset), and the cell count or an error code."""
    rows = np.empty((len(cells) // 4 + 1, 3), np.int64)
    row_count = offset = 0
    for state in range(num_states):
        remaining_arcs = -1  # the final weight comes first, and then the number of arcs
        while remaining_arcs != 0:
            is_final = remaining_arcs < 0
            weight_offset = offset if is_final else offset + 2
            offset = weight_offset + cost_cells
            if is_compact and offset < len(cells):
                if cells[offset] < 0:
                    return rows, _DAMAGED
                offset += 1 + int(cells[offset])
            if offset + int(is_final) >= len(cells):
                return rows, _INCOMPLETE
            value = int(cells[offset])
            if value < 0 or (cells[offset + 1] != 0 if is_final else value >= num_states):
                return rows, _DAMAGED
            rows[row_count, 0], rows[row_count, 2] = state, weight_offset
            rows[row_count, 1] = END if is_final else value
            remaining_arcs = value if is_final else remaining_arcs - 1
            offset += 2 if is_final else 1
            row_count += 1
    return rows[:row_count], offset
