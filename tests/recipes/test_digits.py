import numpy as np
import pytest
from egs.digits.local import checksum, corpus, tables, tasks
from egs.digits.local.corpus import DIGITS

from semlat import Parser, load_grammar


@pytest.fixture(scope="module")
def checked(request):
    return load_grammar(request.config.rootpath / "egs/digits/checksum.fcfg")


def test_checksum_grammar_detects_up_to_two_wrong_digits(checked):
    parser, random = Parser(checked), np.random.default_rng(0)
    for _ in range(100):
        digits = np.array(corpus.draw_checked_digits(random))
        assert parser.find_best_parse([DIGITS[digit] for digit in digits])
        wrong = random.choice(12, random.integers(1, 3), replace=False)
        digits[wrong] = (digits[wrong] + random.integers(1, 10, len(wrong))) % 10
        assert not parser.find_best_parse([DIGITS[digit] for digit in digits])


@pytest.fixture(scope="module")
def recordings(data):
    return corpus.read_digits(data / "digits")


@pytest.fixture(scope="module")
def models(recordings, tmp_path_factory):
    subset = [recording for recording in recordings if int(recording.id.split("_")[2]) < 5]
    return tasks.train_held_out_models(subset, ["theo"], tmp_path_factory.mktemp("models"))


@pytest.fixture
def strings(recordings, monkeypatch):
    monkeypatch.setattr(tables, "_MIN_SECONDS", 1e-3)
    return corpus.join_digits(recordings, ["theo"], 25, has_checksum=True)


def test_checksum_reduces_string_errors(checked, models, strings):
    pair = [
        checksum.decode_with_hmms(models, grammar, strings, 0.0)
        for grammar in (tasks.build_fixed_length_grammar(), checked)
    ]
    before, after = (
        sum(hypotheses[string.id] != string.words for string in strings) for hypotheses in pair
    )
    assert after < before < 15
    assert f"| {before} to {after} |" in checksum.format_checksum_table(strings, {"HMMs": pair})


def test_compare_searches_counts_search_errors(checked, models, strings, monkeypatch):
    monkeypatch.setitem(tables.BEAMS, "CKCD", (3, 20))
    task = tasks.build_digit_task("CKCD", checked, strings[:4], models)
    narrow, wide = tables.compare_searches(task)
    assert narrow.search_errors[0] > 0
    assert wide.search_errors == (0, 0)
    assert "| CKCD | 20 | 0, 0 |" in tables.format_time_table([(task, [narrow, wide])], None)


def test_expansion_table_shows_feature_grammar_is_smaller(checked, models, strings):
    table = checksum.format_expansion_table(checked, strings[:1], models["theo"], 15)
    features, expanded = (
        row.replace(",", "").strip("| ").split(" | ") for row in table.splitlines()[2:]
    )
    assert (features[1], expanded[1]) == ("142", "21077")
    for column in (3, 5):  # kB of the compiled grammar, and of the chart for text
        assert 0 < float(features[column]) < float(expanded[column])


@pytest.mark.parametrize(
    ("correct_thresholds", "expected"), [({0.0}, 0.0), ({0.5}, 0.5), ({0.0, 0.5}, 0.0)]
)
def test_tune_threshold_minimizes_wrong_strings(checked, correct_thresholds, expected):
    development = [corpus.Utterance("u", "theo", ["one", "two"], np.zeros(0))]

    def decode(grammar, strings, threshold):
        return {"u": ["one", "two" if threshold in correct_thresholds else "six"]}

    assert checksum.tune_threshold(decode, checked, development) == expected
