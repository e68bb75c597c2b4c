"""The lattice type, its score column names, and the records that it carries."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from semlat.arrays import Floats, Ints, compute_row_splits, concatenate_ranges, make_readonly_array
from semlat.errors import check_type

EPSILON = 0
NO_ORIGIN = -1

ACOUSTIC = "acoustic"
LM = "lm"
GRAMMAR = "grammar"
HOTWORD = "hotword"
"""A match's bonus, or on a replacement's first arc its log odds less the threshold."""
SEMANTIC = "semantic"
"""The weighted sum of the semantic columns, in a file that stores only the sum."""
SCORE = "score"
"""A recogniser's total, where the file does not split it into acoustic and LM parts."""
WORDS = "words"
"""1 on each arc that has a word. Its weight is minus the word penalty."""

REPLACEMENTS = "replacements"
"""The key in `Lattice.metadata` of the hotword replacements, as JSON objects."""


class Emissions(NamedTuple):
    """One utterance's CTC output."""

    scores: Floats
    """Logits or log probabilities, by frame and token."""
    frame_shift: float
    """Seconds per frame."""
    start_time: float = 0.0
    """The lattice's time, in seconds, at frame 0."""


def _shift_spans(spans: Sequence[Mapping[str, Any]], seconds: float) -> list[dict[str, Any]]:
    """Return copies of `spans` with `seconds` added to each `start` and `end` that is not None."""
    return [
        {
            **span,
            **{x: round(span[x] + seconds, 4) for x in ("start", "end") if span[x] is not None},
        }
        for span in spans
    ]


@dataclass(frozen=True, eq=False)
class Alignment:
    """Kaldi's transition-ids, one per frame: arc i has `ids[begin[i] : begin[i] + length[i]]`."""

    ids: Ints
    begin: Ints
    length: Ints

    @classmethod
    def from_lengths(cls, ids: Ints, length: Ints) -> Alignment:
        return cls(ids, compute_row_splits(length)[:-1], length)

    def take(self, arcs: Ints) -> Alignment:
        return Alignment(self.ids, self.begin[arcs], self.length[arcs])

    def concatenate_ids(self) -> Ints:
        return self.ids[concatenate_ranges(self.begin, self.length)]


@dataclass(frozen=True)
class Understanding:
    """A grammar's interpretation of an utterance, and whether it was accepted."""

    in_grammar: bool
    confidence: float = 0.0
    """The probability that the grammar's best sentence, or one with its meaning, is correct."""
    meaning: Mapping[str, Any] = field(default_factory=dict)
    slots: Sequence[Mapping[str, Any]] = ()
    """Each part of the meaning: its `name`, `value`, `confidence`, `text`, `start` and `end`."""
    tree: str | None = None
    word_confidences: Sequence[float] | None = None
    """Word confidences for a single-path lattice, whose posteriors would all be 1."""
    closest: str | None = None
    """If it was rejected, the grammar's best sentence, to which `confidence` belongs."""
    threshold: float | None = None
    """If it was rejected, the confidence threshold that applied."""
    differences: Sequence[Mapping[str, Any]] = ()
    """Each span in which that sentence differs from the unconstrained hypothesis: the words of the
    `hypothesis` and of the `sentence`, and the span's `kind`, `confidence`, `start` and `end`."""
    reason: str | None = None
    """If it was rejected, the cause."""
    suggestions: Sequence[str] = ()
    """If it was rejected, the closest sentences of the grammar, best first."""

    def shift_times(self, seconds: float) -> Understanding:
        """Return a copy with `seconds` added to the times of slots and differences."""
        slots = _shift_spans(self.slots, seconds)
        return replace(self, slots=slots, differences=_shift_spans(self.differences, seconds))


@dataclass(frozen=True, eq=False, repr=False)
class Lattice:
    """An immutable acyclic word graph with named, unscaled score columns.

    State 0 is the start and the highest state is the only end. Every arc goes to a higher
    state, lies on a complete path, and arcs are sorted by source. `build_lattice` brings any
    graph into this form.

    Scores are natural logarithms and higher is better. Paths rank by the sum of each column
    times its entry in `weights`; a column with no entry does not count.
    """

    id: str
    vocabulary: tuple[str, ...]
    """The word of each label. Label 0 is epsilon, the empty string."""
    source: Ints
    target: Ints
    label: Ints
    scores: Mapping[str, Floats]
    weights: Mapping[str, float]
    times: Floats | None = None
    """The time of each state, in seconds."""
    alignment: Alignment | None = None
    frame_arcs: bool = False
    """Arcs are single frames, so a word lasts until the next one and not just for its arc."""
    understanding: Understanding | None = None
    file: str = ""
    """The input file, for error messages."""
    recording: str = ""
    """The id of the recording, if `times` count from its start."""
    origin: Ints | None = None
    """The arc of a k2 lattice that each arc copies, or NO_ORIGIN."""
    pruned_to: float | None = None
    """The beam to which the lattice was pruned, if it exceeded an arc limit."""
    metadata: Mapping[str, Any] = field(default_factory=dict)
    """Fields of the input that a result repeats, such as `start`, `end` and `speaker`."""
    emissions: Emissions | None = None
    """The CTC output that it was decoded from. A `Rescorer` uses it for hotwords, and drops it."""
    has_open_vocabulary: bool = False
    """Its words were joined from tokens with no lexicon, so most of them are misspellings."""

    def __post_init__(self) -> None:
        for name in ("source", "target", "label"):
            object.__setattr__(self, name, make_readonly_array(getattr(self, name), np.int32))
        columns = {
            name: make_readonly_array(column, np.float64) for name, column in self.scores.items()
        }
        object.__setattr__(self, "scores", columns)
        if self.times is not None:
            object.__setattr__(self, "times", make_readonly_array(self.times, np.float64))

    def __repr__(self) -> str:
        size = f"{self.num_states} states, {self.num_arcs} arcs"
        return f"<Lattice {self.id}: {size}, scores {', '.join(self.scores)}>"

    def _repr_svg_(self) -> str:
        from semlat.lattice.drawing import draw_lattice
        from semlat.lattice.figures import format_svg

        return format_svg(draw_lattice(self))

    @property
    def num_arcs(self) -> int:
        return len(self.source)

    @property
    def num_states(self) -> int:
        return int(self.target[-1]) + 1

    @property
    def is_list(self) -> bool:
        """Whether paths branch only at the start, as in an N-best list."""
        return bool(self.num_arcs - self.first_arc[1] == self.num_states - 2)

    @property
    def is_rejected(self) -> bool:
        """Whether a hard grammar found no sentence that it could accept."""
        return self.understanding is not None and self.understanding.threshold is not None

    @cached_property
    def first_arc(self) -> Ints:
        """State s has the arcs from `first_arc[s]` up to `first_arc[s + 1]`."""
        return compute_row_splits(np.bincount(self.source, minlength=self.num_states))

    @property
    def totals(self) -> Floats:
        """The weighted score of each arc."""
        totals = np.zeros(self.num_arcs)
        for name, column in self.scores.items():
            if weight := self.weights.get(name):
                totals += weight * column
        return totals

    def words(self, path: Ints) -> list[str]:
        """Return the words on `path`, which is an array of arc indices."""
        return [self.vocabulary[label] for label in self.label[path].tolist() if label != EPSILON]

    def with_weights(self, weights: Mapping[str, float]) -> Lattice:
        """Return a copy in which `weights` replace the weights of the same name."""
        check_type(weights, Mapping, "weights")
        return self.with_fields(weights={**self.weights, **weights})

    def with_fields(self, **fields: Any) -> Lattice:
        """A fast `dataclasses.replace` for the same graph. New arrays must be read-only."""
        lattice = object.__new__(Lattice)
        vars(lattice).update(vars(self), **fields)
        return lattice

    def with_scores(self, columns: Mapping[str, Floats], defaults: Mapping[str, float]) -> Lattice:
        """Return a copy with `columns` added or replaced.

        Args:
            columns: Natural-log scores by column name, each of shape (num_arcs,).
            defaults: Weights for the columns that have none yet.

        Raises:
            ValueError: If a column has another shape.
        """
        for name, column in columns.items():
            if np.shape(column) != (self.num_arcs,):
                raise ValueError(
                    f"column {name} needs {self.num_arcs} scores, one for each arc, "
                    f"got shape {np.shape(column)}"
                )
        new_columns = {
            name: make_readonly_array(column, np.float64) for name, column in columns.items()
        }
        return self.with_fields(
            scores={**self.scores, **new_columns}, weights={**defaults, **self.weights}
        )

    def shift_times(self, seconds: float) -> Lattice:
        """Return a copy with `seconds` added to all times."""
        if not seconds or self.times is None:
            return self
        understanding = self.understanding and self.understanding.shift_times(seconds)
        metadata = dict(self.metadata)
        if REPLACEMENTS in metadata:
            metadata[REPLACEMENTS] = _shift_spans(metadata[REPLACEMENTS], seconds)
        emissions = self.emissions
        return replace(
            self,
            times=self.times + seconds,
            understanding=understanding,
            metadata=metadata,
            emissions=emissions and emissions._replace(start_time=emissions.start_time + seconds),
        )

    def with_pruning_beam(self, beam: float | None) -> Lattice:
        """Return a copy whose `pruned_to` is at most `beam`. None changes nothing."""
        if beam is None:
            return self
        return replace(self, pruned_to=min(beam, self.pruned_to or beam))

    def derive(self, arcs: Ints, source: Ints, target: Ints, states: Ints) -> Lattice:
        """Return a lattice whose arc i copies `arcs[i]` and whose state s copies `states[s]`."""
        return replace(
            self,
            source=source,
            target=target,
            label=self.label[arcs],
            scores={name: column[arcs] for name, column in self.scores.items()},
            times=None if self.times is None else self.times[states],
            alignment=None if self.alignment is None else self.alignment.take(arcs),
            origin=None if self.origin is None else self.origin[arcs],
        )
