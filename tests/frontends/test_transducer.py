import itertools
import math
import pickle
from collections import defaultdict
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch

from semlat.errors import SemlatError
from semlat.frontends.sequence import SearchOptions
from semlat.frontends.transducer import TransducerModel
from sequence_models import (
    FixedSequenceScorer,
    TableScorer,
    create_noise,
    save_parakeet,
    score_sequence,
)

BLANK = 3
EXHAUSTIVE = SearchOptions(beam_size=10_000, beam=1e3, merge_context=100)
GREEDY = SearchOptions(beam_size=1)


@pytest.fixture(scope="module", params=["TDT", "RNNT"])
def model(request, tmp_path_factory, device):
    return TransducerModel(save_parakeet(tmp_path_factory.mktemp("model"), request.param), device)


def encode_frames(model, frame_count, seed=0):
    (encoding,) = model.encode([create_noise(1, seed)])
    return replace(encoding, states=encoding.states[:frame_count])


def enumerate_alignments(model, encoding, max_symbols, max_length=math.inf):
    """Return each sequence's probability, from every alignment under transformers' modules."""
    network = model._model
    durations = getattr(network.config, "durations", [0])
    probabilities = defaultdict(float)

    @cache
    def get_distributions(frame, token_ids):
        with torch.inference_mode():
            inputs = torch.tensor([[BLANK, *token_ids]], device=model.device)
            logits = network.joint(network.decoder(inputs)[0, -1], encoding.states[frame])
        return logits[:4].softmax(0).tolist(), logits[4:].softmax(0).tolist() or [1.0]

    def extend(frame, symbol_count, token_ids, probability):
        if frame >= len(encoding.states):
            probabilities[token_ids] += probability
            return
        tokens, steps = get_distributions(frame, token_ids)
        for token_id, index in itertools.product(range(4), range(len(durations))):
            product = probability * tokens[token_id] * steps[index]
            duration = durations[index]
            if token_id == BLANK:
                extend(frame + max(duration, 1), 0, token_ids, product)
            elif len(token_ids) >= max_length:
                continue
            elif duration or symbol_count + 1 == max_symbols:
                extend(frame + max(duration, 1), 0, (*token_ids, token_id), product)
            else:
                extend(frame, symbol_count + 1, (*token_ids, token_id), product)

    extend(0, 0, (), 1.0)
    return probabilities


@pytest.mark.parametrize("seed", range(3))
def test_search_matches_brute_force_with_scorer(model, monkeypatch, seed):
    monkeypatch.setattr(model._model.config, "max_symbols_per_step", 2)
    encoding = encode_frames(model, 2, seed)
    scorer = TableScorer(4, [BLANK], seed, scale=2.0)
    probabilities = enumerate_alignments(model, encoding, max_symbols=2)
    totals = {x: math.log(p) + score_sequence(scorer, x) for x, p in probabilities.items()}
    (hypotheses,) = model.search([encoding], [scorer], EXHAUSTIVE)
    assert [x.token_ids for x in hypotheses[:10]] == sorted(totals, key=totals.get)[:-11:-1]
    for hypothesis in hypotheses:
        assert hypothesis.total == pytest.approx(totals[hypothesis.token_ids], abs=1e-3)
        expected_score = score_sequence(scorer, hypothesis.token_ids)
        assert hypothesis.scorer_score == pytest.approx(expected_score, abs=1e-4)


def test_score_tokens_sums_all_alignments(model):
    encoding = encode_frames(model, 3)
    probabilities = enumerate_alignments(model, encoding, max_symbols=10, max_length=2)
    assert len(probabilities) == 13
    for token_ids, probability in probabilities.items():
        expected = math.log(probability)
        assert model.score_tokens(encoding, token_ids) == pytest.approx(expected, abs=1e-3)


def test_greedy_search_matches_generate(model):
    token_count = 0
    for seed in range(8):
        samples = create_noise(1.23, seed)
        inputs = model._features(samples, sampling_rate=16_000, return_tensors="pt")
        output = model._model.generate(**inputs.to(model.device), max_new_tokens=400)
        token_ids = output.sequences[0].cpu().numpy()
        durations = output.durations[0].cpu().numpy()
        frames = (durations.cumsum() - durations)[token_ids != BLANK]
        if np.bincount(frames, minlength=1).max() > 10:  # generate has no such limit for TDT
            continue
        ((hypothesis,),) = model.search(model.encode([samples]), options=GREEDY)
        assert hypothesis.token_ids == tuple(token_ids[token_ids != BLANK])
        assert hypothesis.times[:, 0] == pytest.approx(0.08 * frames)
        token_count += len(frames)
    assert token_count >= 3


def test_search_is_independent_of_batch(model):
    batch = [create_noise(seconds, seed) for seed, seconds in enumerate([0.7, 1.5, 0.2])]
    scorers = [TableScorer(4, [BLANK]), None, TableScorer(4, [BLANK], 1)]
    results = model.search(model.encode(batch), scorers)
    for samples, scorer, hypotheses in zip(batch, scorers, results, strict=True):
        expected = model.search(model.encode([samples]), [scorer])[0][0]
        assert hypotheses[0].token_ids == expected.token_ids
        assert hypotheses[0].total == pytest.approx(expected.total, abs=1e-2)


def test_search_adds_scorer_before_top_k(model):
    encoding = encode_frames(model, 4)
    for token_id in range(3):
        scorer = FixedSequenceScorer(4, [BLANK], [token_id])
        scorer.table[0, token_id] = 50
        ((hypothesis,),) = model.search([encoding], [scorer], GREEDY)
        assert hypothesis.token_ids == (token_id,)


def test_search_returns_nothing_if_scorer_forbids_every_end(model):
    scorer = FixedSequenceScorer(4, [BLANK], [0] * 50)
    assert model.search([encode_frames(model, 2)], [scorer]) == [[]]


def test_search_gives_recombined_hypotheses_their_scorer_totals(model):
    scorer = TableScorer(4, [BLANK])
    options = SearchOptions(beam_size=4, merge_context=1)
    (hypotheses,) = model.search([encode_frames(model, 10)], [scorer], options)
    assert len(hypotheses) > 4
    for hypothesis in hypotheses:
        expected = score_sequence(scorer, hypothesis.token_ids)
        assert hypothesis.scorer_score == pytest.approx(expected, abs=1e-4)


def test_search_rejects_scorer_for_other_tokens(model):
    with pytest.raises(SemlatError, match="scorer has 6 tokens and the model has 4"):
        model.search([encode_frames(model, 2)], [TableScorer(6, [5])])


def test_model_pickles(model):
    batch = [create_noise(0.6)]
    copy = pickle.loads(pickle.dumps(model))
    assert copy.search(copy.encode(batch))[0][0].total == pytest.approx(
        model.search(model.encode(batch))[0][0].total
    )


def test_model_rejects_tokenizer_of_other_size(tmp_path):
    with pytest.raises(SemlatError, match="has 4 tokens, and the model has 9 outputs"):
        TransducerModel(save_parakeet(tmp_path, vocab_size=9))


@pytest.mark.parametrize("name", ["gpu", "cuda:99", "meta"])
def test_model_rejects_unavailable_device(model, name):
    with pytest.raises(SemlatError, match=f"cannot use the device '{name}'"):
        TransducerModel(model.name, name)
