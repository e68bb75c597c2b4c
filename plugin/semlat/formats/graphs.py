"""Decoding graphs, which unlike lattices may have cycles, in k2's and OpenFst's forms."""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints
from semlat.formats.column_writer import format_integers
from semlat.formats.k2_arrays import FINAL_LABEL, stack_arc_columns
from semlat.formats.openfst import format_openfst_lines
from semlat.formats.torch_files import format_torch_file
from semlat.lattice import END

_ARCS_PER_BLOCK = 1 << 18


class Transducer(NamedTuple):
    """Arc columns, with start state 0. An arc to END is a final weight, and has labels 0."""

    source: Ints
    target: Ints
    label: Ints
    output: Ints
    score: Floats

    @property
    def num_states(self) -> int:
        return int(self.source.max()) + 1

    def take(self, arcs: Ints | slice) -> "Transducer":
        return Transducer._make(column[arcs] for column in self)

    def sort_arcs(self) -> "Transducer":
        """Return a copy sorted by source and label, as k2 and OpenFst require for intersection."""
        return self.take(np.lexsort((self.target, self.label, self.target == END, self.source)))


def format_k2_graph(graph: Transducer, has_ctc_topology: bool = False) -> bytes:
    """Return the file that `k2.Fsa.from_dict(torch.load(...))` loads.

    With `has_ctc_topology` it has icefall's `tokens`: the labels, with 0 for a repeated frame.
    """
    source, target, label, output, score = graph.sort_arcs()
    label, output = (np.where(target == END, FINAL_LABEL, labels) for labels in (label, output))
    arcs = stack_arc_columns(
        source, np.where(target == END, graph.num_states, target), label, score
    )
    fields = {"arcs": arcs, "aux_labels": output.astype(np.int32)}
    if has_ctc_topology:  # in which only blanks and repeats are self-loops
        fields["tokens"] = np.where(source == target, 0, label).astype(np.int32)
    return format_torch_file(fields)


def format_openfst_graph(graph: Transducer) -> bytes:
    """Return the text that `fstcompile` reads."""
    graph = graph.sort_arcs()
    blocks = (
        graph.take(slice(begin, begin + _ARCS_PER_BLOCK))
        for begin in range(0, len(graph.source), _ARCS_PER_BLOCK)
    )
    return b"".join(
        format_openfst_lines(source, target, format_integers(label), format_integers(output), score)
        for source, target, label, output, score in blocks
    )
