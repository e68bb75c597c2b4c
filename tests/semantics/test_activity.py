import itertools

import numpy as np
import pytest

from reference_implementations import build_confusion_network, build_random_lattice, enumerate_paths
from semlat import ActivityScorer, InputError, Rescorer, SemlatError, load_dictionary
from semlat.lattice import best_path, from_hypotheses
from semlat.semantics import activity

GLOSSARY = """doctor: heal sick person
nurse: tend sick person
ward: room sick bed
river: water flow land
bank: land water edge money
coin: money metal
verse: poem line
"""
WORDS = ["", "[noise]", "doctor", "nurse", "ward", "river", "bank", "coin", "verse", "unlisted"]
SEARCHES = ["mdsa", "mdlasa", "two-way"]


@pytest.fixture(scope="module")
def small_dictionary(tmp_path_factory):
    path = tmp_path_factory.mktemp("glossary") / "g.txt"
    path.write_text(GLOSSARY)
    return load_dictionary(path)


def compute_reference_activity(dictionary, words):
    meanings = [dictionary.primitives(word) for word in words if word != "[noise]"]
    pairs = [len(a & b) / max(len(a | b), 1) for a, b in itertools.combinations(meanings, 2)]
    return np.mean(pairs) if pairs else 0.0


def compute_objective(dictionary, lattice, path, weight=10.0):
    return lattice.totals[path].sum() + weight * compute_reference_activity(
        dictionary, lattice.words(path)
    )


def test_score_paths_matches_reference_formula(small_dictionary):
    random = np.random.default_rng(0)
    hypotheses = [random.choice(WORDS[1:], random.integers(6)).tolist() for _ in range(2100)]
    expected = [compute_reference_activity(small_dictionary, words) for words in hypotheses]
    assert ActivityScorer(small_dictionary).score_paths(hypotheses) == pytest.approx(expected)


@pytest.mark.parametrize("lm_weight", [0.0, 0.3])
def test_two_way_search_matches_brute_force(small_dictionary, lm_weight):
    scorer = ActivityScorer(small_dictionary, "two-way")
    miss_count = 0
    for seed in range(100):
        lattice = build_random_lattice(seed, WORDS, 9).with_weights(
            {"acoustic": 0, "lm": lm_weight}
        )
        best = max(
            compute_objective(small_dictionary, lattice, np.array(path))
            for path in enumerate_paths(lattice)
        )
        miss_count += (
            compute_objective(small_dictionary, lattice, scorer.find_paths(lattice, 1)[0])
            < best - 1e-9
        )
    assert miss_count <= 1


def test_two_way_search_is_at_least_as_good_as_mdlasa(small_dictionary):
    two_way_scorer, mdlasa_scorer = (
        ActivityScorer(small_dictionary, "two-way", width=1),
        ActivityScorer(small_dictionary, "mdlasa"),
    )
    margins = []
    for seed in range(40):
        lattice = build_random_lattice(seed, WORDS, 30).with_weights({"acoustic": 0, "lm": 0.1})
        a, b = (
            compute_objective(small_dictionary, lattice, scorer.find_paths(lattice, 1)[0])
            for scorer in (two_way_scorer, mdlasa_scorer)
        )
        margins.append(a - b)
    assert min(margins) > -1e-9
    assert max(margins) > 0.1


def test_lookahead_keeps_prefix_that_mdsa_prunes(small_dictionary):
    lattice = build_confusion_network(["river", "doctor"], ["bank", "nurse"], ["ward"], ["nurse"])
    lattice = lattice.with_scores({"s": (lattice.label == 1) * 0.01}, {"s": 1.0})
    best_sentences = [
        lattice.words(ActivityScorer(small_dictionary, search).find_paths(lattice, 1)[0])
        for search in SEARCHES
    ]
    assert [words[:2] for words in best_sentences] == [
        ["river", "bank"],
        *[["doctor", "nurse"]] * 2,
    ]


@pytest.mark.parametrize("search", SEARCHES)
def test_find_paths_returns_complete_distinct_sorted_paths(small_dictionary, search):
    for seed in range(20):
        lattice = build_random_lattice(seed, WORDS)
        paths = ActivityScorer(small_dictionary, search).find_paths(lattice, 4)
        assert {tuple(path) for path in paths} <= {tuple(path) for path in enumerate_paths(lattice)}
        assert 1 <= len({tuple(lattice.words(path)) for path in paths}) == len(paths) <= 4
        values = [compute_objective(small_dictionary, lattice, path) for path in paths]
        assert values == pytest.approx(sorted(values, reverse=True))
        unweighted_paths = ActivityScorer(small_dictionary, search).find_paths(
            lattice.with_weights({"activity": 0}), 1
        )
        assert lattice.totals[unweighted_paths[0]].sum() == pytest.approx(
            lattice.totals[best_path(lattice)].sum()
        )


def test_activity_search_finds_path_outside_nbest(small_dictionary):
    lattice = build_confusion_network(["verse", "doctor"], ["coin", "nurse"])
    lattice = lattice.with_scores({"lm": np.array([-1, -1.5, -1, -1.5])}, {"lm": 1.0})
    for search, text in (("nbest", "verse coin"), ("two-way", "doctor nurse")):
        assert (
            Rescorer(semantic=False, sources=[ActivityScorer(small_dictionary, search)], n=2)(
                lattice
            ).text
            == text
        )


def test_activity_scorer_rejects_unknown_search(small_dictionary):
    with pytest.raises(SemlatError, match="nbest, mdsa, mdlasa, two-way"):
        ActivityScorer(small_dictionary, "best")


def test_find_paths_handles_lattice_without_words(small_dictionary):
    empty_lattice = from_hypotheses("u", [[]], {})
    assert [
        empty_lattice.words(path)
        for path in ActivityScorer(small_dictionary, "two-way").find_paths(empty_lattice, 3)
    ] == [[]]


def test_find_paths_rejects_lattice_whose_best_path_is_oversized(small_dictionary, monkeypatch):
    monkeypatch.setattr(activity, "MAX_STATES_TIMES_WORDS", 10)
    with pytest.raises(InputError, match="too many arcs lie on the best paths"):
        ActivityScorer(small_dictionary, "mdsa").find_paths(
            build_confusion_network(["coin"], ["bank"]), 1
        )
