from dataclasses import replace

import numpy as np
import pytest

from reference_implementations import build_confusion_network
from semlat import RelatednessScorer


def score_words(scorer, name, document, index=0):
    lattice = list(scorer.score_arcs(document))[index]
    return dict(zip(lattice.words(np.arange(lattice.num_arcs)), lattice.scores[name], strict=True))


@pytest.fixture(scope="module")
def scorer(wordnet):
    return RelatednessScorer(wordnet)


def add_times(lattice):
    return replace(lattice, times=0.3 * np.arange(lattice.num_states))


def test_affinity_uses_neighbours_but_not_competitors_or_repeats(scorer):
    scores = score_words(
        scorer, "affinity", [add_times(build_confusion_network(["hospital"], ["nurse", "verse"]))]
    )
    assert scores["nurse"] > 0.3 > scores["verse"]
    assert not any(
        score_words(
            scorer, "affinity", [add_times(build_confusion_network(["hospital", "nurse"]))]
        ).values()
    )
    assert (
        score_words(
            scorer, "affinity", [add_times(build_confusion_network(["nurse"], ["nurses"]))]
        )["nurse"]
        == 0
    )


@pytest.mark.parametrize("name", ["theme", "overlap"])
def test_similarity_uses_related_words_but_not_repeats(scorer, name):
    choice = build_confusion_network(["nurse", "verse"])
    for context, expected, competitor in (
        ("doctor physician patient", "nurse", "verse"),
        ("poem poetry rhyme", "verse", "nurse"),
    ):
        scores = score_words(scorer, name, [choice, build_confusion_network(*zip(context.split()))])
        assert scores[expected] > scores[competitor] + 0.1
    assert score_words(scorer, name, [choice, build_confusion_network(["nurses"])])[
        "nurse"
    ] == pytest.approx(0, abs=1e-4)
    assert not any(score_words(scorer, name, [choice]).values())


def test_theme_depends_only_on_window(scorer):
    words = (
        np.random.default_rng(0)
        .choice(["doctor", "nurse", "river", "bank", "coin"], (130, 1, 2))
        .tolist()
    )
    document = [build_confusion_network(*alternatives) for alternatives in words]
    full_scores = score_words(scorer, "theme", document, 70)
    assert full_scores == pytest.approx(
        score_words(scorer, "theme", document[20:121], 50), abs=1e-4
    )
