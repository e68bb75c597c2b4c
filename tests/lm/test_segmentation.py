import itertools

import pytest

from semlat import NgramRescorer, Result, load_lm
from semlat.lattice import from_hypotheses

ARPA = """\\data\\
ngram 1=9
ngram 2=1

\\1-grams:
-99 <s> -0.1
-1 </s>
-0.5 <unk>
-1 打开 -0.2
-3 厨房 -0.1
-2 灯 -0.1
-2 打 -0.1
-2 开 -0.1
-2 等 -0.1

\\2-grams:
-0.3 厨房 灯

\\end\\
"""
EXPECTED_SCORE = (-0.1 - 1 - 0.2 - 3 - 0.3 - 0.1 - 1) * 2.302585


@pytest.fixture
def model(write_file):
    return load_lm(write_file("lm.arpa", ARPA))


def test_ngram_score_is_independent_of_unlisted_segmentation(model):
    for separators in itertools.product(("", " "), repeat=4):
        words = "打{}开{}厨{}房{}灯".format(*separators).split()
        assert model.find_oov_words(words) == []
        if words != ["打", "开", "厨房", "灯"]:
            assert model.score_sentence(words) == pytest.approx(EXPECTED_SCORE, rel=1e-5)


def test_ngram_score_keeps_segmentation_in_listed_words(model):
    expected = (-0.1 - 2 - 0.1 - 2 - 0.1 - 3 - 0.3 - 0.1 - 1) * 2.302585
    assert model.score_sentence(["打", "开", "厨房", "灯"]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("separator", ["", " "])
def test_ngram_rescorer_ranks_unsegmented_hypotheses(model, separator):
    texts = [separator.join(text) for text in ("打开厨房等", "打开厨房灯")]
    lattice = from_hypotheses("u", [text.split() for text in texts], {"acoustic": [0.0, -0.5]})
    result = Result.from_best_path(NgramRescorer(model).expand(lattice, 10.0))
    assert result.text == texts[1]
    assert result.scores["lm"] == pytest.approx(EXPECTED_SCORE, rel=1e-5)
    assert result.scores["words"] == len(texts[1].split())
