import math

import pytest

from semlat import InputError, Rescorer, Result, SemlatError, Weights
from semlat.lattice import from_hypotheses


def get_confidences(result):
    return [word.confidence for word in result.words]


def test_from_hypotheses_splits_strings_into_words():
    lattice = from_hypotheses("u", ["open the gate", ["open", "it"]], {"score": [0, -1]})
    assert Result.from_best_path(lattice).spoken_words == ["open", "the", "gate"]


def test_from_hypotheses_rejects_one_string_as_the_list():
    with pytest.raises(InputError, match="must be a list"):
        from_hypotheses("u", "open", {})


def test_from_hypotheses_rejects_short_column():
    with pytest.raises(InputError, match="1 scores for 2 hypotheses"):
        from_hypotheses("u", ["a", "b"], {"score": [0]})


def test_from_hypotheses_keeps_word_times():
    times = [[(1, 3)], [], [(1, 1.5), (2, 2.5)]]
    lattice = from_hypotheses("u", ["a", "", "b c"], {"score": [-1, -2, 0]}, times)
    assert [(word.start, word.end) for word in Result.from_best_path(lattice).words] == times[2]


@pytest.mark.parametrize(
    ("path_scores", "expected"),
    [([0, 0, -math.inf], [1, 0.5 / 0.8]), ([-math.inf] * 3, [0, 0])],
)
def test_word_confidence_excludes_paths_scored_minus_infinity(path_scores, expected):
    class Scorer:
        column = "veto"
        weight = 1.0

        def score_paths(self, hypotheses, history):
            return path_scores

    scores = {"score": [math.log(p) for p in (0.5, 0.3, 0.2)]}
    lattice = from_hypotheses("u", ["red wine", "red vine", "bed time"], scores)
    result = Rescorer(semantic=False, sources=[Scorer()])(lattice)
    assert get_confidences(result) == pytest.approx(expected)


@pytest.mark.parametrize(
    "texts",
    [
        ["yes i know it", "yes i no it", "yes i know it"],
        ["Yes, I know it.", "yes I no it", "YES i Know, it?"],
        ["Yes, I know it.", "yes I no it", '" - Yes , I , know it . "'],
    ],
)
def test_word_confidence_ignores_case_and_punctuation(texts):
    lattice = from_hypotheses("u", texts, {"score": [math.log(p) for p in (0.5, 0.3, 0.2)]})
    result = Result.from_best_path(lattice)
    assert [word.word for word in result.words] == texts[0].split()
    assert get_confidences(result) == pytest.approx([1, 1, 0.7, 1])


def test_weights_of_keeps_columns_beside_lm_weight():
    weights = Weights.of(lm_weight=10, lm=0.5, score=2).lattice
    assert (weights["acoustic"], weights["lm"], weights["score"]) == (0.1, 0.5, 2)


def test_weights_of_rejects_contradictory_word_weights():
    with pytest.raises(SemlatError, match="same weight"):
        Weights.of(word_penalty=1, words=2)
