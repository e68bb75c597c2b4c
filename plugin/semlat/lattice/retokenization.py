"""Rewriting a lattice into the words of another vocabulary, and mapping its paths back."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from semlat.arrays import Bools, Ints
from semlat.errors import InputError
from semlat.lattice.build import END, Graph, build_with_arc_map
from semlat.lattice.core import EPSILON, NO_ORIGIN, Lattice
from semlat.lattice.segmentation import SegmentationIndex
from semlat.lattice.symbols import is_filler

MAX_RETOKENIZED_ARCS = 2_000_000

Reading = tuple[str, ...]
"""The one or more units that replace an input word."""


@dataclass(frozen=True)
class Retokenization:
    """A lattice with the paths of `input_lattice`, each in every possible tokenization.

    An input arc becomes a chain of arcs. The first has its scores, duration, alignment and origin,
    and the others are continuations. A word that joins several arcs is the label of the last.
    All arrays have one element for each arc of `lattice`.
    """

    input_lattice: Lattice
    lattice: Lattice
    input_arc: Ints
    is_continuation: Bools
    is_rewritten: Bools
    """False where the arc has the word of its input arc."""
    ends_at_boundary: Bools
    """Whether both an input word and an output word end at the arc's target."""

    @property
    def is_identity(self) -> bool:
        return self.lattice is self.input_lattice

    @property
    def input_label(self) -> Ints:
        """Each arc's label in `input_lattice`, or EPSILON for a continuation."""
        return np.where(self.is_continuation, EPSILON, self.input_lattice.label[self.input_arc])

    def get_input_path(self, arcs: Ints) -> Ints:
        """Map a path of `lattice` to the same path of `input_lattice`."""
        return self.input_arc[arcs[~self.is_continuation[arcs]]]

    def restore_words(self, arcs: Ints, words: Sequence[str]) -> list[str | None]:
        """Give a path the input's spelling, except in spans where a word was corrected.

        Args:
            arcs: The path's arcs in `lattice`. A negative one stands for an inserted word.
            words: The word that each arc was read as, or "" for none.

        Returns:
            For each arc a word, "" for none, or None if it continues the previous word.
        """
        restored: list[str | None] = list(words)
        if self.is_identity:
            return restored
        input_label = self.input_label
        pending: list[tuple[int, int]] = []
        is_corrected = False
        for step, arc in enumerate(arcs.tolist()):
            if arc < 0:
                is_corrected = bool(pending)
                continue
            if self.is_rewritten[arc]:
                pending.append((step, arc))
                is_corrected |= words[step] != self.lattice.vocabulary[self.lattice.label[arc]]
            if self.ends_at_boundary[arc]:
                for pending_step, pending_arc in () if is_corrected else pending:
                    word = self.input_lattice.vocabulary[input_label[pending_arc]]
                    restored[pending_step] = None if self.is_continuation[pending_arc] else word
                pending.clear()
                is_corrected = False
        return restored


class _Node(NamedTuple):
    """A state of the output. Inside an input word, `arc` has the `units` that are still unread."""

    state: int
    prefix: str = ""
    arc: int = -1
    units: Reading = ()


def retokenize_lattice(
    lattice: Lattice,
    get_readings: Callable[[str], Sequence[Reading]] | None,
    index: SegmentationIndex | None = None,
) -> Retokenization:
    """Replace each word by its readings, then join their units into the words of `index`.

    Without `get_readings` the result is the identity.

    Raises:
        InputError: If the result would have more than `MAX_RETOKENIZED_ARCS` arcs.
    """
    if get_readings is None:
        unset = np.zeros(lattice.num_arcs, bool)
        return Retokenization(lattice, lattice, np.arange(len(unset)), unset, unset, ~unset)
    readings = [[(word,)] if is_filler(word) else get_readings(word) for word in lattice.vocabulary]
    labels = {"": EPSILON}
    rows = []
    for source, target, word, *details in _generate_arcs(lattice, readings, index):
        rows.append((source, target, labels.setdefault(word, len(labels)), *details))
        if len(rows) > MAX_RETOKENIZED_ARCS:
            cause = f"retokenization exceeds the limit of {MAX_RETOKENIZED_ARCS:,} arcs"
            raise InputError(cause, utterance=lattice.id)
    table = np.array(rows)
    graph = Graph(0, table[:, 0], table[:, 1], table[:, 2], list(labels), {})
    output, kept_rows = build_with_arc_map(lattice.id, graph, {})
    input_arc = table[kept_rows, 3]
    is_continuation, is_rewritten, ends_at_boundary = table[kept_rows, 4:].T.astype(bool)

    input_state = np.zeros(output.num_states, int)
    input_state[output.target] = lattice.target[input_arc]
    copy = lattice.derive(input_arc, output.source, output.target, input_state)
    alignment = copy.alignment
    copy = replace(
        copy,
        vocabulary=output.vocabulary,
        label=output.label,
        scores={name: np.where(is_continuation, 0.0, x) for name, x in copy.scores.items()},
        alignment=alignment and replace(alignment, length=alignment.length * ~is_continuation),
        origin=None if copy.origin is None else np.where(is_continuation, NO_ORIGIN, copy.origin),
    )
    return Retokenization(lattice, copy, input_arc, is_continuation, is_rewritten, ends_at_boundary)


def _generate_arcs(
    lattice: Lattice, readings: Sequence[Sequence[Reading]], index: SegmentationIndex | None
) -> Iterator[tuple[int, int, str, int, bool, bool, bool]]:
    """Yield (source, target, word), then the arc's elements of a `Retokenization`'s arrays."""
    first_arc = lattice.first_arc.tolist()
    targets = lattice.target.tolist()
    labels = lattice.label.tolist()
    nodes = [_Node(0)]
    node_ids = {nodes[0]: 0, _Node(lattice.num_states - 1): END}
    for source, node in enumerate(nodes):  # the list grows during the loop
        is_continuation = bool(node.units)
        if is_continuation:
            choices = [(node.arc, node.units)]
        else:
            arcs = range(first_arc[node.state], first_arc[node.state + 1])
            choices = [(arc, units) for arc in arcs for units in readings[labels[arc]]]
        for arc, units in choices:
            unit = units[0]
            remaining = units[1:]
            if index is None or is_filler(unit):
                transitions = [(unit, node.prefix)]
            else:
                transitions = index.get_transitions(node.prefix, unit)
            for word, prefix in transitions:
                successor = _Node(targets[arc], prefix, arc if remaining else -1, remaining)
                if (target := node_ids.setdefault(successor, len(nodes))) == len(nodes):
                    nodes.append(successor)
                is_split = is_continuation or bool(remaining)
                is_rewritten = is_split or word != lattice.vocabulary[labels[arc]]
                ends_at_boundary = not (remaining or prefix)
                yield source, target, word, arc, is_continuation, is_rewritten, ends_at_boundary
