import math
import pickle
import random
import weakref
from functools import cache

import numpy as np
import pytest

from semlat import Hotwords, Speller, Term
from semlat.biasing.bonuses import MAX_BONUS, compute_form_bonuses
from semlat.stepwise.combination import SumScorer
from semlat.stepwise.context_graph import ContextGraph
from semlat.stepwise.hotwords import HotwordTokenScorer

LETTERS = "qzx"
BODIES = [*LETTERS, *(a + b for a in LETTERS for b in LETTERS), "Q", "QZ"]
TOKEN_TABLES = {
    "sentencepiece": ["<blk>", "▁", ",", "-", "q-z", *BODIES, *(f"▁{x}" for x in BODIES)],
    "characters": ["<blk>", "|", *LETTERS],
    "subword-nmt": ["<blk>", *BODIES, *(f"{x}@@" for x in BODIES)],
}


def score_tokens(scorer, token_ids):
    state = scorer.get_start_state()
    total = 0.0
    for token_id in token_ids:
        total += scorer.score_next_tokens(state)[token_id]
        state = scorer.advance_state(state, token_id)
    return total + scorer.score_end(state)


def score_pieces(terms, pieces):
    speller = Speller(["<blk>", "▁the", *dict.fromkeys(pieces)])
    return score_tokens(HotwordTokenScorer(terms, speller), map(speller.tokens.index, pieces))


def compute_best_cover(words, bonuses):
    @cache
    def score_suffix(begin):
        return max(
            (
                bonuses.get(" ".join(words[begin:end]), 0) + score_suffix(end)
                for end in range(begin + 1, len(words) + 1)
            ),
            default=0.0,
        )

    return score_suffix(0)


@pytest.mark.parametrize("notation", TOKEN_TABLES)
@pytest.mark.parametrize("seed", range(5))
def test_hotword_scorer_matches_brute_force(notation, seed):
    generator = random.Random(seed)
    words = ["".join(generator.choices(LETTERS, k=generator.randint(1, 3))) for _ in range(6)]
    hotwords = Hotwords(" ".join(generator.sample(words, k)) for k in (1, 1, 1, 2, 2, 2, 3))
    bonuses = compute_form_bonuses(hotwords)
    speller = Speller(TOKEN_TABLES[notation])
    scorer = HotwordTokenScorer(hotwords, speller)
    positive_count = 0
    for _ in range(300):
        token_ids = generator.choices(range(len(speller.tokens)), k=generator.randint(0, 12))
        entries = [speller.entries[x] for x in token_ids]
        text = "".join(" " * x.starts_word + x.text.decode() + " " * x.ends_word for x in entries)
        text = text.lower().replace(",", "").replace("-", " ")
        expected = compute_best_cover(text.split(), bonuses)
        assert score_tokens(scorer, token_ids) == pytest.approx(expected, abs=1e-3), text
        positive_count += expected > 0
    assert positive_count > 5


@pytest.mark.parametrize(
    ("term", "pieces"),
    [
        ("Quorvex", ["▁QU", "OR", "VEX"]),
        ("Quorvex", ["▁Quor", "vex", "'s", ","]),
        ("GPT-4", ["▁G", "PT", "-", "4"]),
        ("GPT-4", ["▁g", "▁p", "▁t", "▁four"]),
        ("Muñoz", ["▁Mu", "<0xC3>", "<0xB1>", "oz"]),
        ("Muñoz", ["▁MUN", "OZ"]),
        ("周杰伦", ["是", "周", "杰伦", "的"]),
    ],
)
def test_hotword_scorer_rewards_each_form(term, pieces):
    assert score_pieces([term], pieces) > 3


@pytest.mark.parametrize(
    "pieces", [["▁quor", "ve"], ["▁quor", "vex", "ing"], ["▁a", "quor", "vex"], ["▁quor", "▁vex"]]
)
def test_hotword_scorer_takes_back_partial_match(pieces):
    assert score_pieces(["Quorvex"], pieces) == pytest.approx(0, abs=1e-4)


def test_bonus_depends_on_rarity_list_size_and_boost():
    bonuses = compute_form_bonuses(Hotwords(["the", "schooner", "people"]))
    assert bonuses["the"] < bonuses["people"] < bonuses["schooner"]
    distractors = [f"zz{x}" for x in range(999)]
    long_list = Hotwords(["schooner", *distractors])
    expected = bonuses["schooner"] - math.log(1000 / 50)
    assert compute_form_bonuses(long_list)["schooner"] == pytest.approx(expected)
    boosted = compute_form_bonuses(Hotwords([Term("zzqqxxzzqqxxzzqq", boost=1e300)]))
    assert boosted["zzqqxxzzqqxxzzqq"] == MAX_BONUS


def test_hotword_scorer_scores_zero_without_terms():
    scorer = HotwordTokenScorer([], Speller(TOKEN_TABLES["sentencepiece"]))
    assert not scorer.score_next_tokens(scorer.get_start_state()).any()


def test_hotword_scorer_pickles():
    scorer = HotwordTokenScorer(["qzx"], Speller(TOKEN_TABLES["characters"]), scale=2)
    assert score_tokens(pickle.loads(pickle.dumps(scorer)), [2, 3, 4]) == pytest.approx(
        2 * compute_form_bonuses(Hotwords(["qzx"]))["qzx"]
    )


@pytest.mark.parametrize("scale", [-1, math.nan, math.inf])
def test_hotword_scorer_refuses_invalid_scale(scale):
    with pytest.raises(ValueError, match="scale must be"):
        HotwordTokenScorer([], Speller(["<blk>", "a"]), scale=scale)


@pytest.mark.parametrize("scorer_count", [1, 2])
def test_context_graph_totals_equal_scorer(scorer_count):
    scorer = HotwordTokenScorer(["qzx"], Speller(TOKEN_TABLES["characters"]))
    graph = ContextGraph(SumScorer([scorer, scorer]) if scorer_count == 2 else scorer)
    token_ids = [2, 3, 4, 1, 2, 3]
    state = graph.root
    scores = []
    for token_id in token_ids:
        score, state, _ = graph.forward_one_step(state, token_id)
        scores.append(score)
    end_score, state = graph.finalize(state)
    assert state == graph.root
    assert end_score < 0 < np.sum(scores) + end_score
    assert np.sum(scores) + end_score == pytest.approx(
        scorer_count * score_tokens(scorer, token_ids)
    )


def test_hotword_scorer_is_freed_without_garbage_collection():
    scorer = HotwordTokenScorer(["qzx"], Speller(TOKEN_TABLES["characters"]))
    score_tokens(scorer, [2, 3, 4])
    reference = weakref.ref(scorer)
    del scorer
    assert reference() is None
