"""A `TokenScorer` as a logits processor for transformers' `generate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from semlat.errors import SemlatError
from semlat.stepwise.guards import GuardedState, find_period, forbid_unsupported_tokens
from semlat.stepwise.protocol import TokenScorer

_States = dict[tuple[int, tuple[int, ...]], GuardedState]
"""By the index of a scorer and a sequence of generated tokens."""


class ScorerLogitsProcessor:
    """Adds a scorer's scores to those of Whisper, or of another model with an end token.

    Pass it to `generate` as `logits_processor=[processor]`. The prompt is not scored. Timestamps
    score 0, and the end token gets `score_end`. A bonus cannot add text where the model would end,
    or repeat a term against the model's scores, and a phrase's third copy in a row earns none.
    A processor can be reused, but by one thread at a time.

    Args:
        scorer: Built with the model's tokens, as from `Speller.from_tokenizer(tokenizer)`. Or a
            list with one scorer for each input of a batch, if each is decoded in one window: it
            has at most 30 s, and either no timestamps or `force_unique_generate_call=True`.
        tokenizer: The model's tokenizer.

    Raises:
        SemlatError: If a scorer has another number of tokens than `tokenizer`.
    """

    def __init__(
        self, scorer: TokenScorer[Any] | Sequence[TokenScorer[Any]], tokenizer: Any
    ) -> None:
        self._scorers = list(scorer) if isinstance(scorer, Sequence) else [scorer]
        self._end_id: int = tokenizer.eos_token_id
        self._text_token_count: int = tokenizer.vocab_size
        for member in self._scorers:
            token_count = len(member.score_next_tokens(member.get_start_state()))
            # A table may lack the added tokens, and may have a blank that the tokenizer lacks.
            if not tokenizer.vocab_size <= token_count <= len(tokenizer) + 1:
                raise SemlatError(
                    f"the scorer has {token_count} tokens and the tokenizer has {len(tokenizer)}; "
                    "build the scorer with Speller.from_tokenizer(tokenizer)"
                )
        self._begin_index = 0
        self._previous_rows: set[tuple[int, ...]] = set()
        self._states: _States = {}

    def set_begin_index(self, begin_index: int) -> None:
        """Start a new sequence. Whisper calls this for each window, with the prompt's length."""
        self._previous_rows = set()

    def __call__(self, input_ids: Any, scores: Any) -> Any:
        """Return `scores`, by row and token, plus the scores that follow each row's `input_ids`."""
        rows = list(map(tuple, input_ids.tolist()))
        if len(rows) % len(self._scorers):
            raise SemlatError(f"there are {len(self._scorers)} scorers for {len(rows)} sequences")
        if not all(row[:-1] in self._previous_rows for row in rows):  # another call of `generate`
            self._begin_index = len(rows[0])
        self._previous_rows = set(rows)
        states: _States = {}
        logits = scores.detach().float().cpu().numpy()
        bonuses = np.zeros_like(logits)
        end_ids = [self._end_id, *range(self._text_token_count, logits.shape[1])]
        for index, (row, bonus_row) in enumerate(zip(rows, bonuses, strict=True)):
            token_ids = row[self._begin_index :]
            if self._end_id in token_ids:  # a finished sequence is only padded
                continue
            scorer_index = index * len(self._scorers) // len(rows)
            scorer = self._scorers[scorer_index]
            state = states[scorer_index, token_ids] = self._get_state(scorer_index, token_ids)
            token_scores = scorer.score_next_tokens(state.state)[: len(bonus_row)]
            bonus_row[: len(token_scores)] = token_scores
            bonus_row[self._end_id] = scorer.score_end(state.state)
            if period := find_period(token_ids, 2):
                bonus_row[token_ids[-period]] = min(bonus_row[token_ids[-period]], 0)
            allowed_end_ids = end_ids if bonus_row[self._end_id] > -np.inf else []
            forbid_unsupported_tokens(scorer, state, logits[index], bonus_row, allowed_end_ids)
        self._states = states
        return scores + scores.new_tensor(bonuses)

    def _get_state(self, scorer_index: int, token_ids: tuple[int, ...]) -> GuardedState:
        scorer = self._scorers[scorer_index]
        if not token_ids:
            return GuardedState(scorer.get_start_state())
        previous = self._states[scorer_index, token_ids[:-1]]
        scores = scorer.score_next_tokens(previous.state)
        if (token_id := token_ids[-1]) >= len(scores):
            return previous
        return previous.advance(scorer.advance_state(previous.state, token_id), scores[token_id])
