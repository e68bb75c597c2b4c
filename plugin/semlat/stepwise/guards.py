"""Keeping a scorer's bonuses from making an attention model invent or repeat text.

Nothing ties such a model to the audio. After the last word, any term costs it only about ten nats,
and a second copy of a term far less, so a bonus for each copy would make an endless loop the best.
"""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from semlat.arrays import Floats
from semlat.stepwise.protocol import TokenScorer

_SUPPORT_MARGIN = 2.0
"""The model supports a token that is within this many nats of its best allowed one."""
_REPEAT_BEAM = 12.0
"""A token that is this many nats below that, even with its bonus, is not checked."""
_HISTORY_TOKENS = 12


class GuardedState(NamedTuple):
    state: Hashable
    rewarded_states: tuple[Hashable, ...] = ()
    """For each of the latest tokens, the state after it if it earned a bonus, or else None."""

    def advance(self, next_state: Hashable, bonus: float) -> "GuardedState":
        history = (*self.rewarded_states, next_state if bonus > 0 else None)
        return GuardedState(next_state, history[-_HISTORY_TOKENS:])


def forbid_unsupported_tokens(
    scorer: TokenScorer[Any] | None,
    state: GuardedState,
    logits: Floats,
    bonuses: Floats,
    end_ids: list[int],
) -> None:
    """Set `bonuses` to -inf where only a bonus would postpone the end, or repeat a match.

    Args:
        logits, bonuses: The model's and the scorer's scores for the next token, by token id.
        end_ids: The tokens that end the text or a segment of it.
    """
    best_id = int(logits.argmax())
    if bonuses[best_id] == -np.inf:
        best_id = int(np.where(bonuses > -np.inf, logits, -np.inf).argmax())
    floor = logits[best_id] - _SUPPORT_MARGIN
    if best_id in end_ids:
        is_unsupported = logits < floor
        is_unsupported[end_ids] = False
        bonuses[is_unsupported] = -np.inf
    elif scorer and any(rewarded is not None for rewarded in state.rewarded_states):
        token_ids = np.flatnonzero(
            logits + bonuses > logits[best_id] + bonuses[best_id] - _REPEAT_BEAM
        )
        for token_id in token_ids[(bonuses[token_ids] > 0) & (logits[token_ids] < floor)].tolist():
            if scorer.advance_state(state.state, token_id) in state.rewarded_states:
                bonuses[token_id] = -np.inf


def find_period(token_ids: Sequence[int], repeat_count: int) -> int:
    """Return the length of the shortest unit that ends `token_ids` `repeat_count` times, or 0."""
    for period in range(1, len(token_ids) // repeat_count + 1):
        if token_ids[-1] == token_ids[-1 - period]:
            tail = token_ids[-repeat_count * period :]
            if tail[period:] == tail[:-period]:
                return period
    return 0
