"""OpenFst's text form, as `fstprint` writes it: one cost per arc, and words as output labels."""

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.errors import InputError
from semlat.formats.column_parser import Column, Text
from semlat.formats.column_writer import (
    Field,
    format_floats,
    format_integers,
    format_lines,
    format_words,
)
from semlat.formats.fst import decode_word_column, select_final_weight_arcs
from semlat.formats.symbol_tables import SymbolTable
from semlat.lattice import END, SCORE, Graph, Lattice, build_lattice


def parse_openfst(
    text: Text, id: str, table: SymbolTable | None, is_acceptor: bool | None = None
) -> Lattice:
    """Parse one automaton. With `is_acceptor` None, its kind is inferred from the fields.

    Raises:
        InputError: If `text` is empty, malformed or ambiguous, or has ids and `table` is None.
    """
    first, second, third, fourth, fifth, extra = text.split_columns(6)
    if len(first) == 0:
        raise InputError("the lattice is empty")
    extra.check_rows(~extra.is_present, "an arc has more than five fields")
    is_arc = third.is_present
    if is_acceptor is None:
        is_acceptor = not fifth.is_present.any() and _is_acceptor(third[is_arc], fourth[is_arc])
    word, cost = (third, fourth) if is_acceptor else (fourth, fifth)
    first.check_rows(word.is_present == is_arc, "truncated: an arc has too few fields")
    fifth.check_rows(~(fifth.is_present & is_acceptor), "an acceptor's arc has at most four fields")
    source = first.parse_indices("state")
    target = np.full(len(first), END)
    target[is_arc] = second[is_arc].parse_indices("state")
    is_defined = np.isin(target, source) | ~is_arc
    second.check_rows(is_defined, "truncated: state {} has no line of its own")
    label, vocabulary = decode_word_column(word, table)
    scores = {SCORE: 0.0 - cost.where(is_arc, second).parse_floats("cost")}
    return build_lattice(
        id, Graph(source[0], source, target, label, vocabulary, scores), {SCORE: 1.0}
    )


def _is_acceptor(third: Column, fourth: Column) -> bool:
    """Return whether the fourth field is a cost and not an output label, given no fifth."""
    if not fourth.is_present.all():
        return True
    third_index, thirds = third.intern_strings()
    fourth_index, fourths = fourth.intern_strings()
    if thirds == fourths and np.array_equal(third_index, fourth_index):
        return False
    try:
        fourth.parse_floats("cost")
    except InputError:
        return False
    if all(field.isdecimal() for field in (*thirds, *fourths)):
        raise InputError(
            "the fourth field could be a cost or an output label; "
            "pass --input-format openfst-acceptor or openfst-transducer"
        )
    return True


def format_openfst(lattice: Lattice, table: SymbolTable | None) -> bytes:
    """Return a transducer with equal input and output labels: ids from `table`, or else words.

    Zero costs are written too, since k2 1.23 requires them.
    """
    labels = table.get_ids(lattice.vocabulary) if table else ("<eps>", *lattice.vocabulary[1:])
    is_final = select_final_weight_arcs(lattice)
    label = format_words(labels, lattice.label)
    text = format_openfst_lines(
        lattice.source, np.where(is_final, END, lattice.target), label, label, lattice.totals
    )
    end = lattice.num_states - 1
    has_arc_to_end = (lattice.target[~is_final] == end).any()
    return text + b"%d\t0\n" % end if has_arc_to_end else text


def format_openfst_lines(
    source: Ints,
    target: Ints,
    label: Field,
    output: Field,
    score: Floats,
) -> bytes:
    """Return one line per row. A row whose target is END is its source's final weight."""
    arc = (format_integers(target), label, output)
    return format_lines(
        ("", format_integers(source)),
        *(("\t", field.mask_rows(target != END)) for field in arc),
        ("\t", format_floats(0.0 - score)),
    )
