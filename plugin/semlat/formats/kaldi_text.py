"""Kaldi's text archives: a key on a line, then arcs and final weights, then a blank line."""

import re
from collections.abc import Iterator
from functools import partial
from typing import IO

import numpy as np

from semlat.errors import InputError
from semlat.formats.column_parser import Text, split_records
from semlat.formats.column_writer import (
    format_floats,
    format_integers,
    format_lines,
    format_words,
)
from semlat.formats.fst import KaldiArcs, convert_from_kaldi, convert_to_kaldi, decode_word_column
from semlat.formats.lazy_lattice import LazyLattice
from semlat.formats.openfst import parse_openfst
from semlat.formats.symbol_tables import SymbolTable
from semlat.lattice import END, Alignment, Lattice
from semlat.lattice.symbols import normalize_id

_BLANK_LINE = re.compile(rb"\n[ \t]*\n")
_KEY_LINE = re.compile(rb"\s*(.*)\n?")
_COST_PAIR = re.compile(rb",[-\dIiNn][^\s,]*(,[^\s,]*)?[ \t]*$", re.MULTILINE)


def read_text_archive(
    stream: IO[str], frame_shift: float, key: str | None = None
) -> Iterator[LazyLattice]:
    """Yield each entry of an archive, unparsed. `frame_shift` is in seconds.

    With `key`, the stream starts just after that key, where an scp offset points.
    """
    for text in split_records(stream, _find_record_end):
        if key is None:
            if text.data.isspace() or not (key_line := _KEY_LINE.match(text.data)):
                continue
            key = normalize_id(key_line[1].decode())
            text = text.slice_bytes(key_line.end())
        yield LazyLattice(key, partial(_parse_entry, text, key, frame_shift))
        key = None


def _parse_entry(text: Text, key: str, frame_shift: float, table: SymbolTable | None) -> Lattice:
    try:
        return _parse_lattice(text, key, table, frame_shift)
    except InputError as error:
        error.line = error.line or max(text.first_line - 1, 1)
        raise


def _find_record_end(data: bytes, begin: int) -> int:
    return match.end() if (match := _BLANK_LINE.search(data, begin)) else -1


def _parse_lattice(text: Text, key: str, table: SymbolTable | None, frame_shift: float) -> Lattice:
    if not _COST_PAIR.search(text.data):  # single costs, as `lattice-to-fst` writes them
        return parse_openfst(text, key, table)
    first, second, third, fourth, fifth, extra = text.split_columns(6)
    extra.check_rows(~extra.is_present, "too many fields, or a blank line is missing above")
    is_arc = third.is_present
    has_pair = fourth.partition(",")[1].is_present
    is_compact = not (fifth.is_present | (fourth.is_present & ~has_pair)).any()
    word, weight = (third, fourth) if is_compact else (fourth, fifth)
    first.check_rows(word.is_present == is_arc, "truncated: an arc has too few fields")
    weight = weight.where(is_arc, second)
    graph_cost, rest = weight.partition(",")
    acoustic_cost, transitions = rest.partition(",")
    weight.check_rows(
        acoustic_cost.is_present == weight.is_present, "truncated: {} is not a pair of costs"
    )

    source = first.parse_indices("state")
    target = np.full(len(first), END)
    target[is_arc] = second[is_arc].parse_indices("state")
    if not _BLANK_LINE.search(text.data) and not np.isin(target[is_arc], source).all():
        raise InputError("truncated: the archive ends inside this lattice")
    if is_compact:
        pieces, lengths = transitions.split("_")
        alignment = Alignment.from_lengths(pieces.parse_indices("transition-id"), lengths)
    else:
        ids = third.parse_indices("transition-id")
        alignment = Alignment(ids, np.arange(len(ids)), np.sign(ids))
    label, vocabulary = decode_word_column(word, table)
    costs = graph_cost.parse_floats("graph cost"), acoustic_cost.parse_floats("acoustic cost")
    arcs = KaldiArcs(source[0], source, target, label, *costs, alignment, is_compact)
    return convert_from_kaldi(key, arcs, vocabulary, frame_shift)


def format_text(
    lattice: Lattice, table: SymbolTable, frame_shift: float, is_compact: bool
) -> bytes:
    """Return one archive entry: a CompactLattice if `is_compact`, or else a Lattice."""
    arcs = convert_to_kaldi(lattice, frame_shift, is_compact)
    frames = arcs.alignment
    is_arc = arcs.target != END
    words = format_words(table.get_ids(lattice.vocabulary), arcs.label)
    fields = [
        ("", format_integers(arcs.source)),
        ("\t", format_integers(arcs.target).mask_rows(is_arc)),
        ("\t", words.mask_rows(is_arc)),
        ("\t", format_floats(arcs.graph_cost)),
        (",", format_floats(arcs.acoustic_cost)),
    ]
    if is_compact:
        # The comma is a field, since it is needed before an empty alignment too.
        fields.append(("", format_words([","], np.zeros_like(arcs.label))))
        fields.append(("", format_integers(frames.concatenate_ids()).join_rows("_", frames.length)))
    else:
        transition_ids = np.zeros_like(arcs.label)
        transition_ids[frames.length > 0] = frames.concatenate_ids()
        fields.insert(2, ("\t", format_integers(transition_ids).mask_rows(is_arc)))
    return b"%b \n%b\n" % (lattice.id.encode(), format_lines(*fields))
