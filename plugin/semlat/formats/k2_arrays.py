"""k2's automata as plain arrays, so that reading and writing them needs neither k2 nor torch."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from semlat.arrays import (
    Array,
    Bools,
    Floats,
    Ints,
    Tensor,
    compute_row_splits,
    make_readonly_array,
)
from semlat.defaults import DEFAULT_K2_FRAME_SHIFT, DEFAULT_MAX_ARCS
from semlat.errors import InputError
from semlat.formats.fst import decode_word_ids, expand_arc_chains
from semlat.formats.symbol_tables import SymbolTable
from semlat.lattice import ACOUSTIC, END, GRAMMAR, LM, SCORE, SEMANTIC, Alignment, Graph, Lattice
from semlat.lattice.build import NoPathError, build_with_arc_map
from semlat.lattice.core import HOTWORD, NO_ORIGIN
from semlat.lattice.limits import prune_to_arc_limit
from semlat.lattice.paths import compute_backward_scores
from semlat.lattice.pieces import join_pieces

FINAL_LABEL = -1
SCORE_ATTRIBUTES = {
    LM: "lm_scores",
    SEMANTIC: "semantic_scores",
    GRAMMAR: "grammar_scores",
    HOTWORD: "hotword_scores",
}
"""For each score column, the Fsa attribute that stores its part of `scores`."""
DECODER_LM_SCORES = "decoder_lm_scores"
"""The attribute with the language model's own part, once `lm_scores` includes the other parts."""
FRAMES = "frames"
"""The attribute with each arc's duration in frames. Without it an arc lasts one frame."""
NO_OUTPUT_LABELS = (
    "the lattice has no output labels (aux_labels); if its labels are the words, "
    "set `lattice.aux_labels = lattice.labels.clone()`"
)

_SUM_TOLERANCE = 1e-3


def split_score_parts(attributes: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """Return the disjoint non-acoustic parts of `scores` by column, from an Fsa's attributes.

    `lm_scores` is either the sum of all the parts, or the language model's part alone.
    """
    parts = {x: attributes[name] for x, name in SCORE_ATTRIBUTES.items() if name in attributes}
    lm_part = {LM: parts.pop(LM)} if LM in parts else {}
    decoder_part = {LM: attributes[DECODER_LM_SCORES]} if DECODER_LM_SCORES in attributes else {}
    if lm_part and parts:
        error = abs(lm_part[LM] - sum((decoder_part | parts).values()))
        if not (error > _SUM_TOLERANCE * (1 + abs(lm_part[LM]))).any():
            return decoder_part | parts
    # Where icefall has replaced the sum by a new language model, the other parts went with it.
    return lm_part if decoder_part else lm_part | parts


def check_table_kind(table: SymbolTable, outputs_are_tokens: bool, has_frames: bool) -> None:
    """Raise InputError if word ids would be decoded as tokens, or token ids as words."""
    if table.has_pieces and not outputs_are_tokens:
        raise InputError(f"{table.name} lists tokens, but the lattice's outputs are word ids")
    if table.is_words_txt and has_frames and outputs_are_tokens:
        raise InputError(
            f"{table.name} lists words, but the lattice's outputs are its tokens; "
            "pass tokens.txt or the sentencepiece model"
        )


@dataclass(frozen=True)
class K2Batch:
    """An FsaVec. Automaton i has the arcs from `first_arc[i]` up to `first_arc[i + 1]`."""

    arcs: Ints
    """Rows of source, destination, label, and the bits of a float32 score."""
    first_arc: Ints
    outputs: Ints
    first_output: Ints | None
    """Arc i has the outputs from `first_output[i]` up to the next; or just output i, if None."""
    parts: Mapping[str, Floats]
    """The components of each arc's score, by column name."""
    frames: Ints | None = None

    def __len__(self) -> int:
        return len(self.first_arc) - 1

    def extract_lattice(
        self,
        index: int,
        id: str,
        table: SymbolTable,
        frame_shift: float = DEFAULT_K2_FRAME_SHIFT,
        max_arcs: int = DEFAULT_MAX_ARCS,
    ) -> Lattice | None:
        """Convert automaton `index` to a word lattice, whose `origin` indexes the batch's arcs.

        Returns:
            None if it has no complete path, which pruning can cause.

        Raises:
            InputError: If it is malformed, or `table` does not match its output labels.
        """
        try:
            graph, origin = self._build_graph(slice(*self.first_arc[index : index + 2]), table)
            lattice, arc_map = build_with_arc_map(id, graph, dict.fromkeys(graph.scores, 1.0))
            lattice = self._add_times(lattice, origin[arc_map], frame_shift)
            if self.frames is None or self.first_output is None:  # else words may be re-encoded
                check_table_kind(table, self._outputs_are_tokens, lattice.frame_arcs)
        except NoPathError:
            return None
        except InputError as error:
            raise error.add_location(utterance=id) from None
        lattice = prune_to_arc_limit(lattice, max_arcs)
        return join_pieces(lattice, max_arcs, table.notation) if table.has_pieces else lattice

    @cached_property
    def _single_outputs(self) -> Ints | None:
        """One output label per arc, or None if any arc has several."""
        if self.first_output is None:
            return self.outputs.clip(min=0)
        if (counts := np.diff(self.first_output)).max(initial=0) > 1:
            return None
        outputs = np.zeros(len(self.arcs), np.int32)
        outputs[counts > 0] = self.outputs.clip(min=0)
        return outputs

    @cached_property
    def _outputs_are_tokens(self) -> bool:
        outputs = self._single_outputs
        return outputs is not None and bool(((outputs == 0) | (outputs == self.arcs[:, 2])).all())

    @cached_property
    def has_tokens(self) -> bool:
        """Whether the labels are more than a copy of the outputs, or include blanks."""
        labels = self.arcs[:, 2]
        return not (labels.all() and (labels.clip(min=0) == self._single_outputs).all())

    @cached_property
    def _targets(self) -> Ints:
        return np.where(self.arcs[:, 2] == FINAL_LABEL, END, self.arcs[:, 1])

    @cached_property
    def _is_negative(self) -> Bools:
        source, target, token, _ = self.arcs.T
        return np.asarray((source < 0) | ((target < 0) & (token != FINAL_LABEL)))

    @cached_property
    def _columns(self) -> dict[str, Floats]:
        with np.errstate(invalid="ignore"):  # `build_with_arc_map` reports NaN
            parts = {name: part.astype(float) for name, part in self.parts.items()}
            remainder = self.arcs[:, 3].view(np.float32).astype(float) - sum(parts.values())
        return {ACOUSTIC if LM in parts else SCORE: remainder, **parts}

    @cached_property
    def _frames(self) -> Ints:
        """The duration of each arc in frames, followed by a 0 for NO_ORIGIN."""
        is_frame = (self.arcs[:, 2] != FINAL_LABEL) & self.has_tokens
        return np.append(is_frame if self.frames is None else self.frames, 0)

    def _build_graph(self, span: slice, table: SymbolTable) -> tuple[Graph, Ints]:
        source = self.arcs[span, 0]
        target = self._targets[span]
        origin = np.arange(span.start, span.stop)
        if self._is_negative[span].any():
            raise InputError("a state has a negative number")
        scores = {name: column[span] for name, column in self._columns.items()}
        if self.first_output is None or self._single_outputs is not None:
            outputs = np.asarray(self._single_outputs)[span]
        else:
            bounds = self.first_output[span.start : span.stop + 1]
            counts = np.diff(bounds)
            arc, position, source, target = expand_arc_chains(source, target, counts)
            outputs = np.zeros(len(arc), np.int64)
            outputs[counts[arc] > 0] = self.outputs[bounds[0] : bounds[-1]].clip(min=0)
            scores = {
                name: np.where(position == 0, column[arc], 0.0) for name, column in scores.items()
            }
            origin = np.where(position == 0, origin[arc], NO_ORIGIN)
        label, vocabulary = decode_word_ids(outputs, table)
        return Graph(0, source, target, label, vocabulary, scores), origin

    def _add_times(self, lattice: Lattice, origin: Ints, frame_shift: float) -> Lattice:
        """Set `origin`, and `times` if all paths to a state have the same frame count."""
        frames = self._frames[origin]
        remaining_frames = compute_backward_scores(lattice, frames.astype(np.float64))
        if (
            not remaining_frames[0]
            or (remaining_frames[lattice.source] - remaining_frames[lattice.target] != frames).any()
        ):
            return lattice.with_fields(origin=origin)
        times = make_readonly_array(
            (remaining_frames[0] - remaining_frames) * frame_shift, np.float64
        )
        if frames.max() > 1:
            return lattice.with_fields(origin=origin, times=times)
        # Kaldi's ids start at 1, so token ids are offset by 1.
        alignment = Alignment(self.arcs[origin, 2] + 1, np.arange(len(origin)), frames)
        return lattice.with_fields(origin=origin, times=times, alignment=alignment, frame_arcs=True)


def build_arc_rows(lattice: Lattice, label: Ints, can_be_final: Bools) -> Ints:
    """Return k2's arc rows, of shape (arcs, 4).

    Arcs into the final state get `FINAL_LABEL` if all of them `can_be_final`. Otherwise a final
    arc is appended.
    """
    end = lattice.num_states - 1
    rows = stack_arc_columns(lattice.source, lattice.target, label, lattice.totals)
    is_last = lattice.target == end
    if can_be_final[is_last].all():
        rows[is_last, 2] = FINAL_LABEL
        return rows
    return np.vstack((rows, np.array([end, end + 1, FINAL_LABEL, 0], np.int32)))


def stack_arc_columns(source: Ints, target: Ints, label: Ints, scores: Floats) -> Ints:
    """Return int32 rows of source, target, label, and the bits of a float32 score."""
    bits = np.asarray(scores, np.float32).view(np.int32)
    return np.stack((source, target, label, bits), axis=1, dtype=np.int32)


def flatten_fsa_vec(automata: Sequence[Ints]) -> Array:
    """Serialize the arc rows of each automaton as k2's one-dimensional FsaVec array."""
    state_splits = compute_row_splits([rows[:, 1].max(initial=-1) + 1 for rows in automata])
    arc_splits = compute_row_splits([len(rows) for rows in automata])
    header = ([len(automata), 0], state_splits, arc_splits)
    return np.concatenate([*header, *(rows.ravel() for rows in automata)]).astype(np.int32)


def unflatten_fsa_vec(array: Ints) -> tuple[Ints, Ints]:
    """Return the arc rows of an Fsa or FsaVec and their row splits, or raise InputError."""
    if array.ndim == 2 and array.shape[1] == 4:
        return np.ascontiguousarray(array), np.array([0, len(array)])
    count = int(array[0]) if array.ndim == 1 and len(array) else -1
    first_arc = array[count + 3 : 2 * count + 4]
    rows = array[2 * count + 4 :]
    if count < 0 or len(first_arc) != count + 1 or not is_row_splits(first_arc, len(rows) / 4):
        raise InputError("the arcs are not those of an Fsa or FsaVec")
    return np.ascontiguousarray(rows).reshape(-1, 4), first_arc


def is_row_splits(values: Ints, total: float) -> bool:
    return bool(values[0] == 0 and values[-1] == total and (values[1:] >= values[:-1]).all())
