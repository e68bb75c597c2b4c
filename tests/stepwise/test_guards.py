import numpy as np
import pytest

from semlat import HotwordTokenScorer, Speller
from semlat.stepwise.guards import GuardedState, find_period, forbid_unsupported_tokens

TOKENS = ["▁the", "▁Okonkwo", "▁okonkwo", "▁Nguyen", "<blk>"]
END = 4


@pytest.fixture(scope="module")
def scorer():
    return HotwordTokenScorer(["Okonkwo", "Nguyen"], Speller(TOKENS))


def list_allowed_ids(scorer, token_ids, logits, forbidden_ids=()):
    state = GuardedState(scorer.get_start_state())
    for token_id in token_ids:
        bonus = scorer.score_next_tokens(state.state)[token_id]
        state = state.advance(scorer.advance_state(state.state, token_id), bonus)
    bonuses = scorer.score_next_tokens(state.state).copy()
    bonuses[list(forbidden_ids)] = -np.inf
    forbid_unsupported_tokens(scorer, state, np.array(logits, np.float32), bonuses, [END])
    return np.flatnonzero(bonuses > -np.inf).tolist()


def test_forbid_unsupported_tokens_keeps_end(scorer):
    assert list_allowed_ids(scorer, [0], [-1, -9, -9, -9, 0]) == [0, END]


def test_forbid_unsupported_tokens_ignores_forbidden_end(scorer):
    assert list_allowed_ids(scorer, [0], [-5, -9, -9, -9, 0], [END]) == [0, 1, 2, 3]


def test_forbid_unsupported_tokens_forbids_repeat_in_any_case(scorer):
    assert list_allowed_ids(scorer, [1, 0], [0, -6, -6, -6, -9]) == [0, 3, END]


def test_forbid_unsupported_tokens_allows_repeat_that_model_supports(scorer):
    assert list_allowed_ids(scorer, [1], [0, -1, -6, -6, -9]) == [0, 1, 3, END]


def test_forbid_unsupported_tokens_allows_distant_repeat(scorer):
    assert list_allowed_ids(scorer, [1, *[0] * 13], [0, -6, -6, -6, -9]) == [0, 1, 2, 3, END]


@pytest.mark.parametrize(
    ("token_ids", "expected"),
    [((), 0), ((1, 2, 1, 2), 0), ((5, 1, 2, 1, 2, 1, 2), 2), ((7,) * 4, 1)],
)
def test_find_period_needs_whole_repeats(token_ids, expected):
    assert find_period(token_ids, 3) == expected
