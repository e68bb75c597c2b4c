"""A step-wise scorer behind the interface of icefall's `ContextGraph`."""

from collections.abc import Hashable
from typing import Any

from semlat.stepwise.hotwords import HotwordTokenScorer
from semlat.stepwise.protocol import TokenScorer

FORBIDDEN_SCORE = -1e4
"""In place of minus infinity: icefall's searches subtract and normalise their scores."""


class ContextGraph:
    """Adapts `scorer` to the `context_graph=` argument of icefall's beam searches.

    Attributes:
        root: The state before the first token.
    """

    def __init__(self, scorer: TokenScorer[Any]) -> None:
        self.scorer = scorer
        self.root: Hashable = scorer.get_start_state()

    def forward_one_step(
        self, state: Hashable, token: int, strict_mode: bool = True
    ) -> tuple[float, Hashable, None]:
        """Return the token's score and the next state. No matched state is reported."""
        scorer: TokenScorer[Any] = self.scorer
        if isinstance(scorer, HotwordTokenScorer):  # these searches ask for few tokens of a state
            score = scorer.score_token(state, token)  # type: ignore[arg-type]
        else:
            score = max(float(scorer.score_next_tokens(state)[token]), FORBIDDEN_SCORE)
        return score, self.scorer.advance_state(state, token), None

    def finalize(self, state: Hashable) -> tuple[float, Hashable]:
        """Return the score of ending the utterance in `state`, and the root."""
        return max(self.scorer.score_end(state), FORBIDDEN_SCORE), self.root
