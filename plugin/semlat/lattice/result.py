"""The recognition result for one utterance."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from semlat.arrays import Ints
from semlat.lattice.core import EPSILON, SCORE, WORDS, Lattice, Understanding
from semlat.lattice.paths import best_path
from semlat.lattice.symbols import is_silence
from semlat.lattice.timing import Word, timed_words

_DECIMALS = 4


@dataclass(frozen=True, eq=False)
class Result:
    """One `path` (arc indices) of a scored `lattice`. Its properties are computed on demand."""

    lattice: Lattice
    path: Ints

    @classmethod
    def from_best_path(cls, lattice: Lattice) -> "Result":
        """Return the result for the highest-scoring path of `lattice`."""
        return cls(lattice, best_path(lattice))

    @classmethod
    def from_words(
        cls, id: str, words: Sequence[Word], score: float, understanding: Understanding
    ) -> "Result":
        """Build a single-path result, with an epsilon arc around each of the timed `words`."""
        labels = {"": EPSILON}
        label = np.zeros(2 * len(words) + 1, np.int32)
        label[1::2] = [labels.setdefault(word.word, len(labels)) for word in words]
        times = [0.0, *(time for word in words for time in (word.start, word.end))]
        states = np.arange(len(label) + 1)
        scores = {SCORE: (states[1:] == len(label)) * score, WORDS: (label != EPSILON) * 1.0}
        lattice = Lattice(
            id,
            tuple(labels),
            states[:-1],
            states[1:],
            label,
            scores,
            {SCORE: 1.0, WORDS: 0.0},
            np.array(times + times[-1:]),
            understanding=understanding,
        )
        return cls(lattice, states[:-1])

    def shift_times(self, seconds: float) -> "Result":
        """Return a copy with `seconds` added to all times."""
        return Result(self.lattice.shift_times(seconds), self.path)

    def __repr__(self) -> str:
        return f"<Result {self.id}: {self.text!r}>"

    def _repr_svg_(self) -> str:
        from semlat.lattice.drawing import draw_lattice
        from semlat.lattice.figures import format_svg

        return format_svg(draw_lattice(self.lattice, self.spoken_words))

    @property
    def id(self) -> str:
        return self.lattice.id

    @property
    def spoken_words(self) -> list[str]:
        """The words of `text`."""
        return [word for word in self.lattice.words(self.path) if not is_silence(word)]

    @property
    def text(self) -> str:
        return " ".join(self.spoken_words)

    @cached_property
    def words(self) -> list[Word]:
        """The words of `text`, with times and confidences."""
        words = timed_words(self.lattice, self.path)
        confidences = self.understanding.word_confidences
        if confidences is None:
            return words
        pairs = zip(words, confidences, strict=True)
        return [replace(word, confidence=confidence) for word, confidence in pairs]

    @property
    def understanding(self) -> Understanding:
        """The grammar's interpretation. Without a grammar it is empty, with confidence 0."""
        return self.lattice.understanding or Understanding(in_grammar=False)

    @property
    def in_grammar(self) -> bool:
        """Whether a grammar accepted the utterance."""
        return self.understanding.in_grammar

    @property
    def confidence(self) -> float:
        """The probability that the grammar's best sentence is correct; 0 without a grammar."""
        return self.understanding.confidence

    @property
    def meaning(self) -> Mapping[str, Any]:
        """The meaning of the accepted sentence; empty if there is none."""
        return self.understanding.meaning

    @property
    def slots(self) -> Sequence[Mapping[str, Any]]:
        """The parts of `meaning`: `name`, `value`, `confidence`, `text`, `start` and `end`."""
        return self.understanding.slots

    @property
    def scores(self) -> dict[str, float]:
        """The unweighted sum of each column along the path."""
        return {
            name: float(column[self.path].sum()) for name, column in self.lattice.scores.items()
        }

    @property
    def total(self) -> float:
        """The weighted score by which the path was ranked."""
        weights = self.lattice.weights
        scores = self.scores.items()
        return sum(weights[name] * score for name, score in scores if weights.get(name))

    def to_dict(self) -> dict[str, Any]:
        """Return the fields of the `jsonl` format, with numbers rounded to four decimals."""
        lattice = self.lattice
        fields = {
            "id": self.id,
            "text": self.text,
            "words": [_round_floats(vars(word)) for word in self.words],
            "scores": _round_floats(self.scores),
            **lattice.metadata,
        }
        if lattice.recording:
            fields["recording"] = lattice.recording
        if lattice.pruned_to is not None:
            fields["pruned_to"] = round(lattice.pruned_to, _DECIMALS)
        if understanding := lattice.understanding:
            fields |= {
                "in_grammar": self.in_grammar,
                "confidence": round(self.confidence, _DECIMALS),
                "meaning": dict(self.meaning),
                "slots": list(self.slots),
                "tree": understanding.tree,
                "differences": list(understanding.differences),
            }
            if lattice.is_rejected:
                fields["reason"] = understanding.reason
                fields["closest"] = list(understanding.suggestions)
        return fields


def _round_floats(fields: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: round(value, _DECIMALS) if isinstance(value, float) else value
        for name, value in fields.items()
    }
