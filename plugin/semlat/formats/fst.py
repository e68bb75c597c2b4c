"""Conversions shared by Kaldi's and OpenFst's formats: costs, final weights and word ids."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from semlat.arrays import Bools, Floats, Ints, compute_row_splits
from semlat.errors import InputError
from semlat.formats.column_parser import Column
from semlat.formats.conventions import (
    DEFAULT_LM_WEIGHT,
    drop_zero_lm_column,
    is_acoustic_only,
    split_acoustic_scores,
)
from semlat.formats.symbol_tables import SymbolTable
from semlat.lattice import (
    ACOUSTIC,
    END,
    EPSILON,
    LM,
    WORDS,
    Alignment,
    Graph,
    Lattice,
    build_lattice,
)
from semlat.lattice.paths import compute_backward_scores

MAX_FRAMES_PER_ARC, MAX_FRAMES = 1 << 20, 1 << 27
"""Limits on converting times to alignments, which take memory for every frame."""
_PLACEHOLDER_TRANSITION = 1


class MissingTableError(InputError):
    """The lattices have word ids and no symbol table was given. Reported once per file."""


@dataclass(frozen=True)
class KaldiArcs:
    """A Kaldi lattice as rows. A row whose target is END is its source's final weight."""

    start: int
    source: Ints
    target: Ints
    label: Ints
    graph_cost: Floats
    acoustic_cost: Floats
    alignment: Alignment
    is_compact: bool


def decode_word_ids(ids: Ints, table: SymbolTable | None) -> tuple[Ints, list[str]]:
    """Return each id's index in the list of distinct words, and that list.

    Raises:
        InputError: If an id is not in `table`, or `table` is None and an id is not epsilon.
    """
    # Sorting dominates the time, so runs of equal ids are collapsed first.
    used_ids = np.unique(np.concatenate((ids[:1], ids[1:][ids[1:] != ids[:-1]])))
    label = used_ids.searchsorted(ids)
    if table is None and used_ids.any():
        raise MissingTableError("the lattice has word ids; pass its words.txt with --words")
    return label, (table or SymbolTable({})).get_words(used_ids.tolist())


def decode_word_column(column: Column, table: SymbolTable | None) -> tuple[Ints, list[str]]:
    """Apply `decode_word_ids` to a text column, unless it contains words and not ids."""
    label, fields = column.intern_strings()
    if all(field.isdecimal() for field in fields if field):
        return decode_word_ids(column.parse_indices("word id"), table)
    return label, fields


def select_final_weight_arcs(lattice: Lattice) -> Bools:
    """Return a mask of the epsilon arcs into the final state, at most one per source state."""
    candidates = np.flatnonzero((lattice.target == lattice.target[-1]) & (lattice.label == EPSILON))
    is_selected = np.zeros(lattice.num_arcs, bool)
    is_selected[candidates[np.unique(lattice.source[candidates], return_index=True)[1]]] = True
    return is_selected


def expand_arc_chains(source: Ints, target: Ints, lengths: Ints) -> tuple[Ints, Ints, Ints, Ints]:
    """Expand each arc into a chain of `max(length, 1)` links, with new intermediate states.

    Returns:
        For each link: its arc index, its position in the chain, its source and its target.
    """
    links = np.maximum(lengths, 1)
    arc = np.repeat(np.arange(len(links)), links)
    position = np.arange(len(arc)) - compute_row_splits(links)[arc]
    max_state = max(source.max(initial=0), target.max(initial=0))
    link_source = np.where(position == 0, source[arc], max_state + np.cumsum(position > 0))
    link_target = np.where(position == links[arc] - 1, target[arc], np.roll(link_source, -1))
    return arc, position, link_source, link_target


def convert_from_kaldi(
    id: str, arcs: KaldiArcs, vocabulary: Sequence[str], frame_shift: float
) -> Lattice:
    """Build a lattice, with times from its alignment at `frame_shift` seconds per frame."""
    scores = {ACOUSTIC: 0.0 - arcs.acoustic_cost, LM: 0.0 - arcs.graph_cost}
    alignment = arcs.alignment if arcs.alignment.length.any() else None
    graph = Graph(
        arcs.start, arcs.source, arcs.target, arcs.label, vocabulary, scores, None, alignment
    )
    lattice = drop_zero_lm_column(
        build_lattice(id, graph, {ACOUSTIC: 1 / DEFAULT_LM_WEIGHT, LM: 1.0})
    )
    if lattice.alignment is None:
        return lattice
    remaining_frames = compute_backward_scores(lattice, lattice.alignment.length.astype(np.float64))
    times = (remaining_frames[0] - remaining_frames) * frame_shift
    return replace(lattice, times=times, frame_arcs=not arcs.is_compact)


def convert_to_kaldi(lattice: Lattice, frame_shift: float, is_compact: bool) -> KaldiArcs:
    """Return rows sorted by source. The graph cost sums all weighted non-acoustic scores."""
    acoustic, graph = split_acoustic_scores(lattice)
    if not is_acoustic_only(lattice):  # otherwise a zero graph cost marks the missing LM
        graph = graph + lattice.weights[WORDS] * lattice.scores[WORDS]
    alignment = lattice.alignment or _build_placeholder_alignment(lattice, frame_shift)
    is_final = select_final_weight_arcs(lattice) & (is_compact | (alignment.length == 0))
    source = lattice.source
    target = np.where(is_final, END, lattice.target)
    arcs = KaldiArcs(
        0, source, target, lattice.label, 0.0 - graph, 0.0 - acoustic, alignment, is_compact
    )
    end = lattice.num_states - 1
    if (target == end).any():
        arcs = _with_final_state(arcs, end)
    return arcs if is_compact else _split_into_frame_arcs(arcs)


def count_arc_frames(lattice: Lattice, frame_shift: float) -> Ints:
    """Return each arc's duration in frames, or zeros if the lattice has no times.

    Raises:
        InputError: If the counts exceed `MAX_FRAMES_PER_ARC` or `MAX_FRAMES`.
    """
    if lattice.times is None:
        return np.zeros(lattice.num_arcs, np.int64)
    frames = np.rint(lattice.times / frame_shift).astype(np.int64)
    counts: Ints = np.maximum(frames[lattice.target] - frames[lattice.source], 0)
    if counts.max() > MAX_FRAMES_PER_ARC or counts.sum() > MAX_FRAMES:
        raise InputError("the lattice's times are past the limit on frames; are they in seconds?")
    return counts


def _build_placeholder_alignment(lattice: Lattice, frame_shift: float) -> Alignment:
    """Encode times as repeats of one transition-id, since Kaldi stores no other timing."""
    lengths = count_arc_frames(lattice, frame_shift)
    ids = np.broadcast_to(_PLACEHOLDER_TRANSITION, int(lengths.max()))
    return Alignment(ids, np.zeros_like(lengths), lengths)


def _with_final_state(arcs: KaldiArcs, state: int) -> KaldiArcs:
    frames = arcs.alignment
    return replace(
        arcs,
        source=np.append(arcs.source, state),
        target=np.append(arcs.target, END),
        label=np.append(arcs.label, EPSILON),
        graph_cost=np.append(arcs.graph_cost, 0.0),
        acoustic_cost=np.append(arcs.acoustic_cost, 0.0),
        alignment=Alignment(frames.ids, np.append(frames.begin, 0), np.append(frames.length, 0)),
    )


def _split_into_frame_arcs(arcs: KaldiArcs) -> KaldiArcs:
    """Expand arcs to one link per transition-id, with the word and costs on the first."""
    chains = expand_arc_chains(arcs.source, arcs.target, arcs.alignment.length)
    order = np.argsort(chains[2], kind="stable")
    arc, position, source, target = (column[order] for column in chains)
    is_first = position == 0
    frames = arcs.alignment.take(arc)
    return replace(
        arcs,
        source=source,
        target=target,
        label=np.where(is_first, arcs.label[arc], EPSILON),
        graph_cost=np.where(is_first, arcs.graph_cost[arc], 0.0),
        acoustic_cost=np.where(is_first, arcs.acoustic_cost[arc], 0.0),
        alignment=Alignment(frames.ids, frames.begin + position, np.minimum(frames.length, 1)),
    )
