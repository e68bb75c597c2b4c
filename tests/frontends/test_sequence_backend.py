import json
import pickle

import numpy as np
import pytest
import soundfile
import torch

import semlat
from semlat.biasing.scorer import HotwordScorer
from semlat.errors import SemlatError
from semlat.frontends.sequence import Encoding, Hypothesis, SequenceModel
from semlat.frontends.transformer import TransformersModel
from semlat.lattice import n_best
from semlat.lattice.alternatives import merge_hypotheses
from semlat.lattice.timing import Word
from sequence_models import create_noise, save_parakeet, save_whisper, score_sequence

TOKENS = ("▁Call", "▁new", "▁when", "▁Ng", "▁ng", "uyen", "▁now", ".", "<blk>")
CANDIDATES = {(0, 1, 2, 6, 7): -1.0, (0, 3, 5, 6, 7): -4.0, (0, 1, 6, 7): -3.0}


class ListModel(SequenceModel):
    """Ranks `CANDIDATES` under the scorer, and has memory for `max_seconds` of audio."""

    sample_rate = 16_000
    speller = semlat.Speller(TOKENS)
    batch_size = 4
    hotword_scale = 1.0

    def __init__(self, max_seconds=np.inf):
        self.max_seconds = max_seconds
        self.batch_sizes = []

    def encode(self, batch):
        if sum(map(len, batch)) > self.max_seconds * self.sample_rate:
            raise MemoryError
        self.batch_sizes.append(len(batch))
        return [Encoding(None, len(samples) / self.sample_rate) for samples in batch]

    def search(self, encodings, scorers=None, options=None):
        return list(map(self.rank_candidates, encodings, scorers))

    def rank_candidates(self, encoding, scorer):
        hypotheses = []
        for token_ids, score in CANDIDATES.items():
            bounds = np.linspace(0, encoding.duration, len(token_ids) + 1)
            times = np.column_stack((bounds[:-1], bounds[1:]))
            bonus = score_sequence(scorer, token_ids) if scorer else 0.0
            hypotheses.append(Hypothesis(token_ids, times, np.zeros(len(times)), score, bonus))
        return sorted(hypotheses, key=lambda hypothesis: -hypothesis.total)

    def score_tokens(self, encoding, token_ids):
        return CANDIDATES[tuple(token_ids)]


@pytest.fixture
def write_audio(tmp_path):
    def write_files(*durations):
        paths = [tmp_path / f"u{index}.wav" for index in range(len(durations))]
        for seed, (path, seconds) in enumerate(zip(paths, durations, strict=True)):
            soundfile.write(path, create_noise(seconds, seed), 16_000)
        return paths

    return write_files


def create_decoder(model, hotwords=None, **weights):
    weights = semlat.Weights(weights)
    rescorer = semlat.Rescorer(semantic=False, hotwords=hotwords, weights=weights)
    return semlat.Decoder(model, rescorer=rescorer)


def decode_noise(decoder):
    (result,) = decoder.decode_samples(create_noise(1), 16_000)
    return result


def test_decode_keeps_case_and_punctuation_and_times_words():
    result = decode_noise(create_decoder(ListModel()))
    assert result.text == "Call new when now."
    assert [word.end for word in result.words] == pytest.approx([0.2, 0.4, 0.6, 0.8])
    assert result.scores["score"] == -1


@pytest.mark.parametrize("term", ["Nguyen", "NGuyen"])
def test_decode_reports_term_from_search_as_listed(term):
    result = decode_noise(create_decoder(ListModel(), [term]))
    assert result.text == f"Call {term} now."
    (entry,) = result.to_dict()["replacements"]
    assert (entry["old"], entry["new"], entry["term"]) == ("new when", term, term)
    assert (entry["start"], entry["end"]) == pytest.approx((0.2, 0.6))
    assert result.scores["score"] == -4
    assert result.scores["bias"] > 3


def test_bias_weight_zero_restores_unbiased_result():
    result = decode_noise(create_decoder(ListModel(), ["Nguyen"], bias=0, hotword=0))
    assert result.text == "Call new when now."
    assert result.to_dict()["replacements"] == []


def test_context_terms_steer_search():
    scorer = HotwordScorer(semlat.Hotwords(["Okonkwo"]), context="Our speaker is Nguyen today.")
    (entry,) = decode_noise(create_decoder(ListModel(), scorer)).to_dict()["replacements"]
    assert (entry["new"], entry["source"]) == ("Nguyen", "context")


def test_each_utterance_is_steered_by_its_own_list(write_audio):
    decoder = create_decoder(ListModel(), {"u1": ["Nguyen"], "u2": ["Okonkwo"]})
    results = pickle.loads(pickle.dumps(decoder)).decode(write_audio(1, 1, 1))
    assert [result.scores["bias"] > 0 for result in results] == [False, True, False]


def test_decode_gives_digital_silence_no_words():
    (result,) = create_decoder(ListModel(), ["Nguyen"]).decode_samples(np.zeros(16_000), 16_000)
    assert result.text == ""


def test_decode_batches_across_files_around_bad_file(write_audio):
    paths = write_audio(*[1] * 7)
    paths[2].write_bytes(b"not audio")
    model = ListModel()
    errors = []
    results = list(create_decoder(model).decode(paths, on_error=errors.append))
    assert [result.id for result in results] == ["u0", "u1", "u3", "u4", "u5", "u6"]
    assert [error.file for error in errors] == [str(paths[2])]
    assert model.batch_sizes == [4, 2]


def test_processor_keeps_outcomes_of_documents_that_are_read_late(write_audio):
    documents = [[semlat.formats.audio.Recording(x.stem, str(x))] for x in write_audio(1, 1, 1)]
    groups = list(create_decoder(ListModel()).build_processor().map(documents))
    assert [[lattice.id for lattice in group] for group in groups] == [["u0"], ["u1"], ["u2"]]


def test_decode_retries_smaller_batches_when_out_of_memory(write_audio):
    errors = []
    decoder = create_decoder(ListModel(max_seconds=2))
    results = list(decoder.decode(write_audio(1, 1, 3, 1, 2), on_error=errors.append))
    assert [result.id for result in results] == ["u0", "u1", "u3", "u4"]
    (error,) = errors
    assert "u2.wav: out of memory" in str(error)


def test_decode_times_parts_of_long_recording(write_audio):
    results = list(create_decoder(ListModel()).decode(write_audio(70)))
    assert len(results) >= 3
    starts = [result.words[0].start for result in results]
    assert [result.id for result in results] == [f"u0-{100 * x:07.0f}" for x in starts]
    assert starts[-1] >= 40


@pytest.mark.parametrize("kind", ["CTC", "TDT"])
def test_decode_retries_after_allocator_error(tmp_path, write_audio, device, kind):
    decoder = semlat.Decoder(save_parakeet(tmp_path / "model", kind), device=device, use_lm=False)
    paths = write_audio(1, 2, 1)
    expected = [result.text for result in decoder.decode(paths)]
    failures = []

    def allocate_too_much(module, inputs, output):
        if len(output) > 1:
            failures.append(len(output))
            torch.empty(1 << 50, device=device)

    decoder._model._model.encoder.subsampling.register_forward_hook(allocate_too_much)
    assert [result.text for result in decoder.decode(paths)] == expected
    assert failures == [3, 2]


def test_ctc_logits_are_independent_of_batch(tmp_path, device):
    model = TransformersModel(save_parakeet(tmp_path, "CTC"), device)
    batch = [create_noise(seconds, seed) for seed, seconds in enumerate([0.64, 1.51, 0.2, 1.0])]
    assert model.batch_size > 1
    for samples, logits in zip(batch, model.compute_logits(batch), strict=True):
        assert logits == pytest.approx(model(samples), abs=1e-3)


@pytest.mark.parametrize("save", [save_parakeet, save_whisper])
def test_decode_command_takes_sequence_model(cli, tmp_path, write_audio, device, save):
    options = ("--model", save(tmp_path / "model"), "--device", device, "--format", "jsonl")
    language = ("--language", "de") if save is save_whisper else ()
    output = cli("decode", *write_audio(1, 2), *options, *language, "--no-semantic")
    assert output.status == 0, output.err
    results = [json.loads(line) for line in output.out.splitlines()]
    assert [result["id"] for result in results] == ["u0", "u1"]
    times = [word[key] for word in results[1]["words"] for key in ("start", "end")]
    assert 0 <= times[0] <= times[-1] <= 2
    assert times == sorted(times)


def test_language_needs_whisper(tmp_path):
    with pytest.raises(SemlatError, match=r"--language is for a Whisper .* is a Parakeet"):
        semlat.Decoder(save_parakeet(tmp_path), language="de")
    with pytest.raises(SemlatError, match="--language is for a Whisper"):
        semlat.Decoder(language="de")


def test_merge_hypotheses_keeps_scores_and_combines_differences():
    scores = {"a b c d": -1.0, "x b c d": -2.0, "a b c": -4.0, "a b y c d": -8.5, "": -20.0}
    hypotheses = [
        [Word(word, index, index + 0.5, 1.0) for index, word in enumerate(text.split())]
        for text in scores
    ]
    lattice = merge_hypotheses("u", hypotheses, {"score": list(scores.values())})
    totals = {" ".join(lattice.words(x)): lattice.totals[x].sum() for x in n_best(lattice, 20)}
    assert totals.items() >= (scores | {"x b c": -5.0, "x b y c d": -9.5}).items()
    assert (lattice.times[lattice.source] <= lattice.times[lattice.target]).all()
