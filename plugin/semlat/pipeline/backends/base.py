"""What a `Decoder` needs of an acoustic model."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from semlat.arrays import Floats
from semlat.errors import InputError
from semlat.lattice import Lattice
from semlat.pipeline.rescorer import RescoringTrace
from semlat.tokens.lexicon import Speller

Outcome = list[Lattice] | InputError

_MIN_SECONDS = 0.05


class Utterance(NamedTuple):
    """The arguments of `Backend.decode_samples`."""

    samples: Floats
    id: str
    target: str | None
    is_part: bool


class Backend(ABC):
    sample_rate: int
    """0 if the backend takes only stored emissions."""
    applies_grammar: bool
    """Whether its lattices are final, and need no rescoring."""
    applies_lm: bool
    """Whether rescoring must leave their language model as it is."""
    speller: Speller | None = None
    """The tokens of the emissions that its lattices carry, if they do."""
    batch_size = 1
    """The number of utterances that `decode_batch` should get."""

    @abstractmethod
    def decode_samples(
        self, samples: Floats, id: str, target: str | None, is_part: bool
    ) -> list[Lattice]:
        """Decode one utterance, or a part of a long recording, which may hold several commands."""

    def decode_batch(self, utterances: Sequence[Utterance]) -> list[Outcome]:
        """Return what `decode_samples` returns or raises for each utterance."""
        outcomes: list[Outcome] = []
        for utterance in utterances:
            try:
                outcomes.append(self.decode_samples(*utterance))
            except InputError as error:
                outcomes.append(error)
        return outcomes

    def decode_emissions(self, scores: Floats, id: str, target: str | None) -> Lattice:
        raise InputError("scores need their model's --tokens")

    def is_audible(self, samples: Floats) -> bool:
        """Whether `samples` is long enough for a word, and not constant."""
        return len(samples) >= _MIN_SECONDS * self.sample_rate and bool(np.ptp(samples))

    def prepare_target(self, target: str | None) -> None:  # noqa: B027
        """Compile now what an utterance with `target` would otherwise compile."""

    def annotate_result(self, trace: RescoringTrace) -> Lattice:
        """Return `trace.result` with whatever the backend reports about its own search."""
        return trace.result

    def finish(self) -> None:  # noqa: B027
        """Report on the utterances since the last call."""


def decode_with_retries(
    decode: Callable[[Sequence[Utterance]], Sequence[list[Lattice]]],
    utterances: Sequence[Utterance],
) -> list[Outcome]:
    """Call `decode` on a batch, or if it fails, on each half. Only a single utterance can fail."""
    try:
        return list(decode(utterances)) if utterances else []
    except InputError as error:
        failure = error
    except MemoryError:
        failure = InputError("out of memory; try another --device, or fewer --jobs")
    # The retry follows the handlers, because a traceback holds the failed call's tensors.
    if not (middle := len(utterances) // 2):
        return [failure]
    halves = (utterances[:middle], utterances[middle:])
    return [outcome for half in halves for outcome in decode_with_retries(decode, half)]
