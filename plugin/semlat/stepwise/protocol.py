"""The interface between a beam search and the knowledge that steers it."""

from collections.abc import Hashable
from typing import Protocol, TypeVar

from semlat.arrays import Floats

State = TypeVar("State", bound=Hashable)


class TokenScorer(Protocol[State]):
    """Scores in nats, to add to a model's log probabilities. Higher is better.

    States are immutable, hashable and never None, so hypotheses and threads can share them. A
    hypothesis's total is the sum of its tokens' scores and `score_end` of its last state. A token
    that spells nothing, such as a blank or a timestamp, scores 0 and leaves the state unchanged.
    """

    def get_start_state(self) -> State:
        """Return the state before the first token of an utterance."""

    def score_next_tokens(self, state: State) -> Floats:
        """Return a read-only float32 array, indexed by token id; -inf for a forbidden token."""

    def advance_state(self, state: State, token_id: int) -> State:
        """Return the state after `token_id`. After a forbidden token, every score is -inf."""

    def score_end(self, state: State) -> float:
        """Score the end of the utterance.

        This takes back the bonus of a partial match. It is -inf if a hard grammar's sentence is
        incomplete.
        """
