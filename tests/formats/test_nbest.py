import json
import math
import random

import pytest

import semlat
from semlat import InputError, Rescorer, Result, Weights
from semlat.lattice import n_best


@pytest.fixture
def read_list(write_file):
    def read(*hypotheses, **fields):
        line = json.dumps({"id": "u", **fields, "hypotheses": hypotheses})
        (lattice,) = semlat.read_lattices(write_file("lists.jsonl", line))
        return lattice

    return read


def get_totals(lattice):
    results = (Result(lattice, path) for path in n_best(lattice, 10))
    return {result.text: result.total for result in results}


@pytest.mark.parametrize(
    "field",
    ["avg_logprob", "avgLogprob", "logprob", "log_likelihood", "sequences_scores", "am_score"],
)
def test_read_nbest_ranks_by_log_score_field(read_list, field):
    lattice = read_list({"text": "a", field: -40}, {"text": "b", field: -0.5})
    assert get_totals(lattice) == {"a": -40, "b": -0.5}


def test_read_nbest_negates_costs(read_list):
    lattice = read_list({"text": "a", "cost": 30}, {"text": "b", "cost": 2})
    assert get_totals(lattice) == {"a": -30, "b": -2}


@pytest.mark.parametrize("field", ["score", "confidence", "probability"])
def test_read_nbest_drops_hypothesis_with_probability_zero(read_list, field):
    lattice = read_list({"text": "a", field: 0}, {"text": "b", field: 0.9})
    assert get_totals(lattice) == {"b": math.log(0.9)}


def test_read_nbest_keeps_order_when_all_scores_are_zero(read_list):
    totals = get_totals(read_list({"text": "a", "score": 0}, {"text": "b", "score": 0}))
    assert totals == {"a": 0, "b": pytest.approx(-3 * math.log(2))}


def test_read_nbest_keeps_acoustic_and_lm_columns(read_list):
    lattice = read_list(
        {"text": "a", "am_score": -10, "lm_score": -20},
        {"text": "b", "am_score": -40, "lm_score": -5},
    )
    assert get_totals(lattice) == {"a": -30, "b": -45}
    result = Rescorer(semantic=False, weights=Weights.of(lm_weight=10))(lattice)
    assert (result.text, result.total) == ("b", -9)


@pytest.mark.parametrize("parts", [{"am_score": -90, "lm_score": -7}, {"scores": {"lm": -7}}])
def test_read_nbest_ranks_by_total_given_beside_parts(read_list, parts):
    other = json.loads(json.dumps(parts).replace("-7", "-1"))
    lattice = read_list({"text": "a", "score": -16, **parts}, {"text": "b", "score": -25, **other})
    assert get_totals(lattice) == {"a": -16, "b": -25}
    assert Result.from_best_path(lattice).scores["lm"] == -7


def test_read_nbest_orders_unscored_list_by_rank_field(read_list):
    assert (
        Result.from_best_path(read_list({"text": "a", "rank": 1}, {"text": "b", "rank": 0})).text
        == "b"
    )


def test_read_nbest_rejects_unknown_field_that_may_be_the_score(read_list):
    with pytest.raises(InputError, match='"merit" may be one'):
        read_list({"text": "a", "merit": -9}, {"text": "b", "merit": -1})


def test_read_nbest_warns_of_unknown_fields_and_keeps_them(read_list, caplog):
    hypotheses = {"text": "a", "score": -1, "merit": 0}, {"text": "b", "score": -9, "merit": 50}
    lattice = read_list(*hypotheses, snr=12)
    assert '"merit"' in caplog.text
    assert '"snr"' in caplog.text
    assert Result.from_best_path(lattice).text == "a"
    assert Result.from_best_path(lattice.with_weights({"merit": 1})).text == "b"


@pytest.mark.parametrize("options", [[], ["--grammar"]])
def test_rescore_keeps_times_and_speaker(cli, write_file, options):
    words = [{"word": " Red", "start": 4.0, "end": 4.5}, {"word": "wine", "start": 5, "end": 6}]
    hypotheses = [
        {"text": "Red wine.", "score": -30, "words": words},
        {"text": "red why not", "score": -1},
    ]
    metadata = {"start": 3.5, "end": 7, "speaker": "Ann"}
    path = write_file("lists.jsonl", json.dumps({"id": "u", **metadata, "hypotheses": hypotheses}))
    if options:
        options = [*options, write_file("phrases.txt", "red why not\n")]
    result = json.loads(cli("rescore", path, "--no-semantic", "--format", "jsonl", *options).out)
    assert metadata.items() <= result.items()
    assert [(x["start"], x["end"]) for x in result["words"]] == [(4, 4.5), (5, 5.5), (5.5, 6)]


def test_read_nbest_rejects_word_that_ends_before_it_starts(read_list):
    with pytest.raises(InputError, match="start <= end"):
        read_list({"text": "a", "words": [{"word": "a", "start": 2, "end": 1}]})


def test_rank_penalty_widens_only_small_gaps(read_list):
    scores = {"c": -0.32, "a": -0.3, "d": -20, "b": -0.31}
    lattice = read_list(*({"text": text, "score": score} for text, score in scores.items()))
    expected = {"a": -0.3, "b": -0.3 - 3 * math.log(2), "c": -0.3 - 3 * math.log(3), "d": -20}
    assert get_totals(lattice) == pytest.approx(expected)
    assert get_totals(lattice.with_weights(Weights.of(score=1).lattice)) == scores


def test_rank_penalty_leaves_word_confidence_unchanged(read_list):
    lattice = read_list({"text": "a", "score": 0.6}, {"text": "b", "score": 0.4})
    assert Result.from_best_path(lattice).words[0].confidence == pytest.approx(0.6)


@pytest.mark.parametrize("scale", [0.001, 0.1])
def test_default_weights_add_no_errors_on_close_scores(data, write_file, scale):
    directory = data / "librispeech/nbest-test-other"
    entries = [json.loads(x) for x in (directory / "nbest.jsonl").read_text().splitlines()[::6]]
    generator = random.Random(0)
    for entry in entries:
        score = -0.2
        for hypothesis in entry["hypotheses"]:
            hypothesis["score"] = score
            score -= scale * generator.expovariate(1)
    path = write_file("lists.jsonl", "\n".join(map(json.dumps, entries)))
    rows = (line.split() for line in (directory / "text").read_text().splitlines())
    references = {id: words for id, *words in rows}

    def compute_wer(rescorer):
        results = {x.id: x.spoken_words for x in rescorer.rescore(semlat.read_lattices(path))}
        return semlat.count_errors({id: references[id] for id in results}, results).wer

    baseline = compute_wer(Rescorer(semantic=False))
    assert compute_wer(Rescorer()) <= baseline + 0.02
    assert compute_wer(Rescorer(weights=Weights.of(rank=0))) > baseline + 0.3
