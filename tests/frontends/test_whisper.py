import itertools
from dataclasses import replace

import numpy as np
import pytest
import torch

from semlat.errors import InputError, SemlatError
from semlat.frontends import whisper
from semlat.frontends.sequence import SearchOptions
from semlat.frontends.whisper import WhisperModel
from semlat.frontends.whisper_timing import align_tokens
from semlat.stepwise import guards
from semlat.stepwise.guards import find_period
from sequence_models import (
    WHISPER_TEXT_TOKENS,
    FixedSequenceScorer,
    TableScorer,
    create_noise,
    save_whisper,
    score_sequence,
)

END = len(WHISPER_TEXT_TOKENS)
GREEDY = SearchOptions(beam_size=1)


@pytest.fixture(scope="module")
def model(tmp_path_factory, device):
    return WhisperModel(save_whisper(tmp_path_factory.mktemp("model")), device)


@pytest.fixture(scope="module")
def batch():
    return [create_noise(20 + seed, seed) for seed in range(4)]


@pytest.fixture(scope="module")
def encodings(model, batch):
    return [replace(encoding, no_speech_probability=0.0) for encoding in model.encode(batch)]


def get_shape(model):
    token_count = len(model.speller.tokens)
    return token_count, list(range(END, token_count))


def extract_features(model, batch):
    features = model._features(batch, sampling_rate=16_000, return_tensors="pt").input_features
    return features.to(model.device)


def test_greedy_search_matches_generate(model, batch, encodings):
    compared_count = 0
    for samples, encoding in zip(batch, encodings, strict=True):
        (expected,) = model._model.generate(
            extract_features(model, samples),
            suppress_tokens=get_shape(model)[1][1:],
            task="transcribe",
        ).tolist()
        if len(expected) < 40:  # it ended before the length limit
            ((hypothesis,),) = model.search([encoding], options=GREEDY)
            assert list(hypothesis.token_ids) == expected
            compared_count += len(expected)
    assert compared_count > 5


def test_search_matches_brute_force_with_scorer(model, batch, encodings, monkeypatch):
    monkeypatch.setattr(whisper, "_END_BEAM", np.inf)
    monkeypatch.setattr(guards, "_SUPPORT_MARGIN", np.inf)
    scorer = TableScorer(*get_shape(model), scale=3.0)
    scorer.table[:, :, 4:END] = -np.inf
    scorer.table[:, :, 0] = -np.inf
    scorer.table[1:, :, :END] = -np.inf  # at most two tokens
    totals = {}
    with torch.inference_mode():
        states = model._model.get_encoder()(extract_features(model, batch[0]))
        for token_ids in [(1,), (2,), (3,), *itertools.product((1, 2, 3), repeat=2)]:
            inputs = torch.tensor([[*encodings[0].prompt, *token_ids]], device=model.device)
            logits = model._model(encoder_outputs=states, decoder_input_ids=inputs).logits[0, 3:]
            score = float(logits.log_softmax(-1)[range(len(logits)), [*token_ids, END]].sum())
            assert model.score_tokens(encodings[0], token_ids) == pytest.approx(score, abs=1e-3)
            totals[token_ids] = score + score_sequence(scorer, token_ids)
    options = SearchOptions(beam_size=100, beam=1e3)
    (hypotheses,) = model.search(encodings[:1], [scorer], options)
    assert {x.token_ids: x.total for x in hypotheses} == pytest.approx(totals, abs=1e-3)
    assert hypotheses[0].token_ids == max(totals, key=totals.get)


def test_search_is_independent_of_batch(model, encodings):
    scorers = [TableScorer(*get_shape(model)), None, None, TableScorer(*get_shape(model), 1)]
    results = model.search(encodings, scorers)
    for encoding, scorer, hypotheses in zip(encodings, scorers, results, strict=True):
        expected = model.search([encoding], [scorer])[0][0]
        assert hypotheses[0].token_ids == expected.token_ids
        assert hypotheses[0].total == pytest.approx(expected.total, abs=1e-2)


def test_search_does_not_loop_under_large_bonus(model, encodings, monkeypatch):
    scorer = TableScorer(*get_shape(model), scale=0.0)
    scorer.table[:, :, 7] = 30
    monkeypatch.setattr(guards, "_SUPPORT_MARGIN", np.inf)
    (hypotheses,) = model.search([replace(encodings[0], duration=1.0)], [scorer])
    assert 7 in hypotheses[0].token_ids
    assert find_period(hypotheses[0].token_ids, 5) == 0
    assert "7, " * 5 not in str(hypotheses[0].token_ids)


def test_search_keeps_repeats_at_rate_of_speech(model, encodings):
    token_ids = [30, 4, 5] * 6
    scorer = FixedSequenceScorer(*get_shape(model), token_ids)
    (hypotheses,) = model.search([replace(encodings[0], duration=5.0)], [scorer])
    assert list(hypotheses[0].token_ids) == token_ids


def test_search_gives_no_words_without_speech(model, encodings):
    scorer = TableScorer(*get_shape(model), scale=0.0)
    scorer.table[0, 0, 7] = 30
    ((hypothesis,),) = model.search([replace(encodings[0], no_speech_probability=0.9)], [scorer])
    assert hypothesis.token_ids == ()


@pytest.mark.parametrize("language", ["de", "German", "de-AT"])
def test_language_sets_prompt(model, batch, language):
    (encoding,) = WhisperModel(model.name, model.device, language).encode(batch[:1])
    assert model.speller.tokens[encoding.prompt[1]] == "<|de|>"


def test_language_must_be_in_model(model):
    with pytest.raises(SemlatError, match="has no language 'fr'; it has de, en"):
        WhisperModel(model.name, model.device, "fr")


def test_encode_rejects_audio_longer_than_window(model):
    with pytest.raises(InputError, match=r"up to 30 s at once, got 31\.0 s"):
        model.encode([create_noise(31)])


def test_align_tokens_follows_attention():
    attention = np.full((4, 2, 100), 1e-4)
    for row, (begin, end) in enumerate([(0, 10), (10, 45), (45, 60), (60, 100)]):
        attention[row, :, begin:end] = 1
    assert align_tokens(attention) == pytest.approx(np.array([[0, 0.2], [0.2, 0.9], [0.9, 1.2]]))


def test_align_tokens_excludes_silence():
    attention = np.full((3, 1, 400), 1e-4)
    for row, (begin, end) in enumerate([(0, 150), (150, 350), (350, 400)]):
        attention[row, :, begin:end] = 1
    assert align_tokens(attention) == pytest.approx(np.array([[2.7, 3.0], [3.0, 3.8]]))
