import pickle

import numpy as np
import pytest

import semlat
from ctc_frames import LETTERS, build_token_frames
from semlat.lattice import from_hypotheses

SAMPLE_RATE = 16_000
FRAMES = build_token_frames(LETTERS, *"ASK|QUORV", ("I", "E"), *"X|NOW")


class FixedModel:
    sample_rate = SAMPLE_RATE
    frame_shift = 0.02
    tokens = LETTERS

    def __call__(self, samples):
        return FRAMES


class WordPenaltyScorer:
    column = "penalty"
    weight = 1.0

    def score_paths(self, hypotheses, history):
        return [-100.0 * ("Quorvex" in words) for words in hypotheses]


def build_lattice():
    return from_hypotheses("u", ["ask quorvix now"], {"score": [0.0]})


def test_rescorer_accepts_each_form_of_hotwords(write_file):
    compiled = semlat.Hotwords(["Quorvex"])
    forms = [write_file("a.txt", "Quorvex"), [semlat.Term("Quorvex")], compiled, {"u": compiled}]
    for hotwords in forms:
        rescorer = pickle.loads(pickle.dumps(semlat.Rescorer(semantic=False, hotwords=hotwords)))
        assert rescorer(build_lattice()).text == "ask Quorvex now"


@pytest.mark.parametrize("hotwords", [3, [3], {"Quorvex": 2.0}])
def test_rescorer_rejects_hotwords_of_other_types(hotwords):
    with pytest.raises(TypeError, match="must be"):
        semlat.Rescorer(semantic=False, hotwords=hotwords)


def test_rescorer_omits_replacement_that_path_scorer_rejects():
    rescorer = semlat.Rescorer(semantic=False, hotwords=["Quorvex"], sources=[WordPenaltyScorer()])
    result = rescorer(build_lattice())
    assert (result.text, result.to_dict()["replacements"]) == ("ask quorvix now", [])


def test_decoder_scores_hotwords_on_emissions_of_each_part():
    noise = np.random.default_rng(0).normal(0, 0.1, 20 * SAMPLE_RATE)
    samples = np.concatenate([noise, np.zeros(3 * SAMPLE_RATE)] * 3)
    decoder = semlat.Decoder(FixedModel(), hotwords=["Quorvex"])
    results = decoder.decode_samples(samples, SAMPLE_RATE)
    assert len(results) > 1
    for result in results:
        (replacement,) = result.to_dict()["replacements"]
        assert result.spoken_words[1] == "Quorvex"
        assert "acoustic score -" in replacement["reason"]
        assert replacement["start"] == pytest.approx(result.words[1].start, abs=1e-3)
        assert result.lattice.emissions is None
    assert len({x.to_dict()["replacements"][0]["reason"] for x in results}) == 1


def test_shift_times_moves_replacements():
    decoder = semlat.Decoder(FixedModel(), hotwords=["Quorvex"])
    noise = np.random.default_rng(0).normal(0, 0.1, SAMPLE_RATE)
    (result,) = decoder.decode_samples(noise, SAMPLE_RATE)
    (before,) = result.to_dict()["replacements"]
    (after,) = result.shift_times(60).to_dict()["replacements"]
    assert after["end"] == pytest.approx(before["end"] + 60)


def test_explainer_gives_reason_for_replacement(demo_lattices):
    hotwords = [semlat.Term("Key Purr", ("keeper",))]
    accounts = semlat.Explainer(semlat.Rescorer(hotwords=hotwords)).explain(demo_lattices)
    changes = [change for account in accounts for change in account["changes"]]
    replacements = [x for x in changes if x["after"] and x["after"][0]["word"] == "Key Purr"]
    assert 0 < len(replacements) < len(changes)
    assert replacements[0]["before"][0]["word"] == "keeper"
    assert "from the list" in replacements[0]["after"][0]["reasons"][0]["replacement"]
