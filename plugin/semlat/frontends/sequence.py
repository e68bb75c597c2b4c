"""The interface of models that emit one token after another: transducers and Whisper."""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from semlat.arrays import Floats
from semlat.lattice.timing import Word
from semlat.lattice.token_notation import TokenKind
from semlat.stepwise.protocol import TokenScorer
from semlat.tokens.lexicon import Speller

Scorers = Sequence[TokenScorer[Any] | None]


@dataclass(frozen=True)
class SearchOptions:
    """The limits of a beam search.

    Raises:
        ValueError: If `beam_size` or `merge_context` is below 1, or `beam` is negative.
    """

    beam_size: int = 5
    """The number of hypotheses that are extended at each position. 1 is greedy search."""
    beam: float = 10.0
    """Hypotheses more than this many nats below the best are pruned."""
    merge_context: int = 4
    """Of hypotheses that share their scorer state and this many last tokens, only the best is
    extended. The others are returned with its continuation, and so with approximate scores."""

    def __post_init__(self) -> None:
        for name, minimum in (("beam_size", 1), ("beam", 0), ("merge_context", 1)):
            if not getattr(self, name) >= minimum:
                raise ValueError(f"{name} must be at least {minimum}, got {getattr(self, name)}")


@dataclass(frozen=True)
class Encoding:
    """One utterance's encoder output, on the model's device. Searches can share it."""

    states: Any
    duration: float
    """In seconds."""
    no_speech_probability: float = 0.0
    """The model's own estimate, if it makes one."""


class Hypothesis(NamedTuple):
    """A finished token sequence, without blanks, prompt or end token. Scores are in nats."""

    token_ids: tuple[int, ...]
    times: Floats
    """Each token's start and end in seconds, with shape (token count, 2)."""
    logprobs: Floats
    """The model's log probability of each token."""
    model_score: float
    """The log probability of the sequence, with its blanks and durations or its end token."""
    scorer_score: float
    """The scorer's total, with `score_end`; 0 without a scorer."""

    @property
    def total(self) -> float:
        return self.model_score + self.scorer_score

    def group_tokens(self, speller: Speller) -> list[list[int]]:
        """Return, for each word, the indices in `token_ids` of its text."""
        groups: list[list[int]] = []
        previous = None
        for index, token_id in enumerate(self.token_ids):
            entry = speller.entries[token_id]
            if entry.text or entry.kind is TokenKind.SEPARATOR:
                if previous is None or speller.starts_word(token_id, previous):
                    groups.append([])
                groups[-1] += [index] * bool(entry.text)
                previous = token_id
        return list(filter(None, groups))

    def join_words(self, speller: Speller) -> list[Word]:
        """Return the words as written. A confidence is that of the word's least likely token.

        Times and confidences ignore punctuation, which a model may emit long after its word.
        """
        words = []
        for group in self.group_tokens(speller):
            kinds = {index: speller.entries[self.token_ids[index]].kind for index in group}
            spoken = [x for x in group if kinds[x] is not TokenKind.PUNCTUATION] or group
            text = speller.join(self.token_ids[index] for index in group)
            start, end = self.times[spoken].ravel()[[0, -1]].tolist()
            words.append(Word(text, start, end, math.exp(self.logprobs[spoken].min())))
        return words


class SequenceModel(ABC):
    """Threads can share a model. Its methods raise MemoryError if the device has too little."""

    sample_rate: int
    speller: Speller
    """The tokens, for which scorers must be built."""
    batch_size: int
    """The number of utterances that a `Decoder` encodes and searches at once."""
    hotword_scale: float
    """The `scale` of a `HotwordTokenScorer` that suits this kind of model."""
    search_options = SearchOptions()
    """The default of `search`."""

    @abstractmethod
    def encode(self, batch: Sequence[Floats]) -> list[Encoding]:
        """Run the encoder on each utterance's mono samples at `sample_rate`."""

    @abstractmethod
    def search(
        self,
        encodings: Sequence[Encoding],
        scorers: Scorers | None = None,
        options: SearchOptions | None = None,
    ) -> list[list[Hypothesis]]:
        """Run a beam search on each utterance. The results do not depend on the batch.

        Args:
            scorers: One for each utterance. Their scores are added before any pruning.

        Returns:
            Each utterance's distinct hypotheses by descending `total`. There are none if its
            scorer forbids the end of every hypothesis within the beam.

        Raises:
            SemlatError: If a scorer was built for other tokens.
        """

    @abstractmethod
    def score_tokens(self, encoding: Encoding, token_ids: Sequence[int]) -> float:
        """Return the exact log probability of a whole sequence, which may be empty.

        It is on the scale of `Hypothesis.model_score`, and a transducer's sums all alignments.
        """
