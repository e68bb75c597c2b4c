"""The evidence that each kind of recogniser supplies for the acceptance decision."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from semlat.arrays import Floats
from semlat.grammar.model import DEFAULT_LANGUAGE
from semlat.lattice import Word
from semlat.recognition.similarity import ENGLISH_LEXICON, SoundLexicon
from semlat.recognition.spans import Span, find_skipped_words, find_spans
from semlat.search.parse import Parse

COMPETITOR_BEAM = 12.0
"""In nats. A sentence further below the best does not lower the confidence."""


class Competitor(NamedTuple):
    """Another word sequence that scores `gap` nats below the sentence."""

    gap: float
    words: Sequence[str]
    parse: Parse | None
    """None if it is outside the grammar."""


@dataclass(frozen=True)
class Comparison:
    """A grammar's best sentence beside the best hypothesis that no grammar constrains."""

    hypothesis: Sequence[Word]
    """Each word has the recogniser's own confidence."""
    sentence: Sequence[Word]
    """One for each of `parse.words`."""
    parse: Parse
    measure_loss: Callable[[Span], float]
    """The nats by which the sentence scores below the hypothesis in a span."""
    competitors: Sequence[Competitor] = ()
    target_loss: float = 0.0
    """The nats by which the sentence scores below the best one of the grammar without targets."""
    noise: float = 0.0
    """How poorly the signal fits the recogniser's model, on a scale of the recogniser's own."""
    background_gap: float = math.inf
    """The nats by which the sentence scores above a model of arbitrary sound, if there is one."""
    lexicon: SoundLexicon = ENGLISH_LEXICON
    is_requested_correction: Callable[[Span], bool] = lambda span: False
    """Whether the span is an error correction that the user asked for."""
    language: str = DEFAULT_LANGUAGE
    """Selects the carrier phrases."""

    @cached_property
    def skipped_indices(self) -> set[int]:
        """Of the hypothesis's fillers and carrier phrases, which are evidence of nothing."""
        return find_skipped_words(*self._texts, self.language)

    @property
    def _texts(self) -> tuple[list[str], list[str]]:
        return [word.word for word in self.hypothesis], [word.word for word in self.sentence]

    @cached_property
    def spans(self) -> list[Span]:
        """The differences, except those inside free text, which matches any words."""
        spans = find_spans(*self._texts, self.language)
        free_indices = self.parse.free_text_indices if spans else set()
        return [
            span
            for span in spans
            if not (span.sentence_range and free_indices.issuperset(span.sentence_range))
        ]


@dataclass(frozen=True)
class FrameLosses:
    """`Comparison.measure_loss` for recognisers that score each frame."""

    hypothesis: Sequence[Word]
    sentence: Sequence[Word]
    losses: Floats
    """For each frame, the hypothesis's score less the sentence's."""
    frame_shift: float

    def __call__(self, span: Span) -> float:
        return float(self.select_frames(span).sum())

    def select_frames(self, span: Span) -> Floats:
        """The losses between the matching words on either side of `span`."""
        sides = ((self.hypothesis, span.hypothesis_range), (self.sentence, span.sentence_range))
        start = min((words[x.start - 1].end or 0.0) if x.start else 0.0 for words, x in sides)
        end = max(
            (words[x.stop].start or 0.0) if x.stop < len(words) else math.inf for words, x in sides
        )
        end_frame = round(min(end / self.frame_shift, len(self.losses)))
        return self.losses[round(start / self.frame_shift) : end_frame]
