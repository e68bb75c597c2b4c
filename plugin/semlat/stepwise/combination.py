"""Several step-wise scorers as one."""

from collections.abc import Hashable, Iterable
from functools import reduce
from typing import Any

import numpy as np

from semlat.arrays import Floats
from semlat.stepwise.protocol import TokenScorer

_States = tuple[Hashable, ...]


class SumScorer:
    """A `TokenScorer` that adds the scores of `scorers`, which must have the same tokens.

    Raises:
        ValueError: If `scorers` is empty.
    """

    def __init__(self, scorers: Iterable[TokenScorer[Any]]) -> None:
        self.scorers = tuple(scorers)
        if not self.scorers:
            raise ValueError("scorers must have at least one entry")

    def get_start_state(self) -> _States:
        return tuple(scorer.get_start_state() for scorer in self.scorers)

    def score_next_tokens(self, state: _States) -> Floats:
        return reduce(np.add, (x.score_next_tokens(part) for x, part in self._pair_states(state)))

    def advance_state(self, state: _States, token_id: int) -> _States:
        return tuple(x.advance_state(part, token_id) for x, part in self._pair_states(state))

    def score_end(self, state: _States) -> float:
        return sum(scorer.score_end(part) for scorer, part in self._pair_states(state))

    def _pair_states(self, state: _States) -> Iterable[tuple[TokenScorer[Any], Hashable]]:
        return zip(self.scorers, state, strict=True)
