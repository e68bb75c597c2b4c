"""Training a recogniser from recordings, and using it. The words are tunes of three notes."""

import itertools
import json

import numpy as np
import pytest
import soundfile

from semlat import Decoder, InputError, SemlatError
from semlat.arrays import pack_words
from semlat.frontends.features import FeatureSettings
from semlat.frontends.hmm import PAUSE_UNITS
from semlat.frontends.hmm_file import load_hmm, save_hmm
from semlat.grammar.network import OTHER
from semlat.learning.hmm.augmentation import augment_recording
from semlat.learning.hmm.labelled import Labelled
from semlat.learning.hmm.reestimation import Counts
from semlat.learning.hmm.training import learn_hmm
from semlat.recognition.hmm import HmmRecogniser

RATE = 8000
PITCH = {"L": 300, "M": 900, "H": 2400}
TUNES = {"up": "LMH", "down": "HML", "dip": "HLH", "hill": "LHL"}
COMMANDS = "S[way=?w] -> 'dip' Way[w=?w]\nWay[w=1] -> 'up'\nWay[w=2] -> 'down'"


def synthesize_tunes(text, seed=0, tunes=TUNES, pitch=1.0):
    """Each note lasts about 0.12 s, and there is 0.2 s round each word."""
    rng = np.random.default_rng(seed)
    parts = [np.zeros(1600)]
    for word in text.split():
        for note in tunes[word]:
            times = np.arange(rng.integers(880, 1040)) / RATE
            parts.append(
                0.3 * np.sin(2 * np.pi * pitch * PITCH[note] * rng.uniform(0.97, 1.03) * times)
            )
        parts.append(np.zeros(1600))
    return np.concatenate(parts) + 1e-3 * rng.normal(size=sum(map(len, parts)))


def make_recordings(texts, **options):
    return [
        Labelled(f"u{index}", text.split(), (synthesize_tunes(text, index, **options), RATE))
        for index, text in enumerate(texts)
    ]


@pytest.fixture(scope="module")
def model():
    return learn_hmm(make_recordings([*TUNES] * 6))


@pytest.fixture
def data_directory(tmp_path):
    (data_directory := tmp_path / "data").mkdir()
    for id, _, (samples, rate) in (recordings := make_recordings([*TUNES] * 3)):
        soundfile.write(data_directory / f"{id}.wav", samples, rate)
    (data_directory / "text").write_text(
        "".join(f"{x.id} {x.words[0].upper()}\n" for x in recordings)
    )
    return data_directory


def test_learn_command_writes_model_that_decodes(cli, data_directory, tmp_path, write_file):
    path = tmp_path / "tunes.npz"
    assert cli("learn", data_directory, "-o", path).status == 0
    soundfile.write(
        audio := tmp_path / "a.flac", 0.1 * np.repeat(synthesize_tunes("dip down", 99), 2), 2 * RATE
    )
    assert cli("decode", audio, "--model", path).out == "a dip down\n"
    run = cli(
        "decode",
        audio,
        "--model",
        path,
        "--grammar",
        write_file("g.fcfg", COMMANDS),
        "--threshold",
        0.25,  # three examples per word fit a quieter, resampled recording poorly
        "--format",
        "jsonl",
    )
    result = json.loads(run.out)
    assert (result["in_grammar"], result["meaning"]) == (True, {"way": 2})
    times = [word[edge] for word in result["words"] for edge in ("start", "end")]
    assert times == pytest.approx([0.2, 0.56, 0.76, 1.12], abs=0.08)


def test_learn_command_reads_kaldi_segments(cli, tmp_path, write_file):
    soundfile.write(
        audio := tmp_path / "long.wav",
        np.concatenate([synthesize_tunes(x)[:5600] for x in ("up", "down")]),
        RATE,
    )
    write_file("wav.scp", f"long {audio}\n")
    write_file("segments", "a long 0 0.7\nb long 0.7 1.4\n")
    write_file("text", "a up\nb <sil> down\n")
    assert cli("learn", tmp_path, "-o", tmp_path / "m.npz").status == 0
    assert cli("decode", tmp_path, "--model", tmp_path / "m.npz").out == "a up\nb down\n"


@pytest.mark.parametrize("search", ["chart", "finite-state"])
def test_hmm_decoder_rejects_speech_outside_grammar(model, grammar, search):
    decoder = Decoder(model, grammar(COMMANDS), search=search)
    for text, is_command in (("dip up", True), ("hill hill", False), ("up", False)):
        (result,) = decoder.decode_samples(synthesize_tunes(text, 50), RATE)
        assert (result.text, result.understanding.in_grammar) == (text, is_command)


def test_hmm_recogniser_applies_target(model, grammar):
    for target, is_accepted in (("S[way=1]", True), ("S[way=2]", False)):
        result = HmmRecogniser(model, grammar(COMMANDS).with_target(target))(
            synthesize_tunes("dip up", 50)
        )
        assert (result.text, result.understanding.in_grammar) == ("dip up", is_accepted)


def test_hmm_recogniser_supports_free_text_soft_grammar_and_recursion(model, grammar):
    free = HmmRecogniser(model, grammar("S[x=?t] -> 'dip' T[value=?t]\n%text T"))
    assert free(synthesize_tunes("dip hill up")).understanding.meaning == {"x": "hill up"}
    soft = HmmRecogniser(model, grammar(COMMANDS), soft=True)(synthesize_tunes("hill dip up hill"))
    assert (soft.text, soft.understanding.meaning) == (
        "hill dip up hill",
        {"matches": [{"way": 1}]},
    )
    nested = HmmRecogniser(model, grammar("S -> 'up' S 'down' | 'dip'"))
    assert nested(synthesize_tunes("up up dip down down")).understanding.in_grammar


@pytest.mark.parametrize(
    "samples",
    [np.zeros(0), np.zeros(50), np.zeros(9000), np.random.default_rng(0).normal(size=9000)],
    ids=len,
)
def test_hmm_recogniser_outputs_no_words_for_silence_or_noise(model, samples):
    result = HmmRecogniser(model)(samples)
    assert (result.text, result.understanding.in_grammar) == ("", False)


def test_learn_hmm_builds_unrecorded_word_from_phones():
    texts = [" ".join(words) for words in itertools.permutations(["up", "down", "dip"])] * 2
    lexicon = {word: [list(notes)] for word, notes in TUNES.items()} | {
        "up": [list("LMH"), list("MM")]
    }
    model = learn_hmm(make_recordings(texts), vocabulary=["hill"], lexicon=lexicon.get)
    assert sorted(model.units) == sorted(PITCH)
    assert HmmRecogniser(model)(synthesize_tunes("hill up", 77)).text == "hill up"
    observed_weight, unobserved_weight = np.exp(
        model.lexicon.weight[model.lexicon.lhs == model.word_ids["up"]]
    )
    assert observed_weight > 0.8 > 0.2 > unobserved_weight


def compute_likelihood(model, recordings):
    rng = np.random.default_rng(0)
    corpus = {}
    for recording in recordings:
        corpus.setdefault(tuple(map(model.word_ids.get, recording.words)), []).extend(
            augment_recording(recording.read_samples(RATE), model.features, rng)
        )
    return Counts(model, corpus).inside


def test_learn_hmm_iterations_increase_likelihood(model):
    recordings = make_recordings([*TUNES] * 2, pitch=1.3)
    scores = [
        compute_likelihood(learn_hmm(recordings, start=model, iterations=n), recordings)
        for n in (0, 1, 4)
    ]
    assert scores[0] < scores[1] < scores[2]


def test_learn_hmm_adaptation_keeps_unobserved_words(model):
    adapted = learn_hmm(make_recordings(["up"] * 4, pitch=1.1), start=model)
    assert HmmRecogniser(adapted)(synthesize_tunes("hill down")).text == "hill down"
    with pytest.raises(SemlatError, match="lacks other"):
        learn_hmm(make_recordings(["other"], tunes={"other": "MM"}), start=model)


def test_learn_command_names_word_without_recordings(
    cli, data_directory, tmp_path, write_file, model, caplog
):
    run = cli(
        "learn",
        data_directory,
        "--vocabulary",
        write_file("words", "up\nsideways\n"),
        "-o",
        tmp_path / "m.npz",
    )
    assert (run.status != 0, "no usable recordings of sideways" in run.err) == (True, True)
    with (data_directory / "text").open("a") as text:
        text.write("lost backwards\n")
    run = cli("learn", data_directory, "-o", tmp_path / "m.npz")
    assert "no usable recordings of backwards" in run.err
    assert not (tmp_path / "m.npz").exists()
    save_hmm(model, tmp_path / "m.npz")
    run = cli(
        "decode",
        data_directory / "u0.wav",
        "--model",
        tmp_path / "m.npz",
        "--grammar",
        write_file("g.txt", "up\nsideways"),
    )
    assert (run.out, "cannot give 1 of the grammar's words: sideways" in run.err) == (
        "u0 up\n",
        True,
    )


def test_learn_command_names_recording_shorter_than_transcript(cli, data_directory, tmp_path):
    soundfile.write(data_directory / "clipped.wav", synthesize_tunes("up")[1600:2400], RATE)
    with (data_directory / "text").open("a") as text:
        text.write("clipped up down dip\n")
    run = cli("learn", data_directory, "-o", tmp_path / "m.npz")
    assert run.status == 1
    assert "clipped.wav, utterance clipped: 0.10 s is too short for its transcript" in run.err
    assert load_hmm(tmp_path / "m.npz").words == sorted(TUNES)


def rewrite_model(path, features=None, **changes):
    arrays = dict(np.load(path))
    settings = json.loads(arrays["features"].tobytes()) | (features or {})
    arrays |= {"features": pack_words([json.dumps(settings)]), **changes}
    np.savez(other := path.with_name("other.npz"), **arrays)
    return other


def test_load_hmm_names_mismatched_feature_setting(cli, data_directory, tmp_path, model):
    save_hmm(model, path := tmp_path / "m.npz")
    run = cli(
        "learn",
        data_directory,
        "--model",
        path,
        "--feature",
        "sample_rate=16000",
        "-o",
        tmp_path / "n.npz",
    )
    assert "other feature settings: sample_rate 8000, not 16000" in run.err
    for settings, name in (
        ({"dither": 1}, "dither"),
        ({"frame_shift": 0.5}, "frame_shift"),
        ({"cepstra": 12}, "cepstra"),
    ):
        run = cli(
            "decode", data_directory / "u0.wav", "--model", rewrite_model(path, features=settings)
        )
        assert run.status != 0
        assert all(part in run.err for part in ("other.npz", "other feature settings", name))


def test_load_hmm_round_trips_and_rejects_damaged_file(model, tmp_path, write_file):
    save_hmm(model, path := tmp_path / "m.npz")
    assert np.array_equal(
        load_hmm(path).compute_frame_scores(synthesize_tunes("up")),
        model.compute_frame_scores(synthesize_tunes("up")),
    )
    with pytest.raises(InputError, match="has format 2"):
        load_hmm(rewrite_model(path, version=2))
    changes = [
        {"hmms.terminal": model.hmms.terminal + 1000},
        {"hmms.following": model.hmms.following[::-1]},
        {"lexicon.lhs": model.lexicon.lhs * 0.5},
        {"vectors": model.vectors * np.nan},
        {"words": np.array([{}])},
    ]
    for change in changes:
        with pytest.raises(InputError, match="damaged"):
            load_hmm(rewrite_model(path, **change))
    for content in (b"", b"words", path.read_bytes()[:500]):
        with pytest.raises(InputError, match=r"bad\.npz: .*damaged"):
            load_hmm(write_file("bad.npz", content))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ([], "-o NAME.npz"),
        (["--strict", "-o", "m.npz"], "for grammars"),
        (["--feature", "pitch=1", "-o", "m.npz"], "pitch is none"),
    ],
)
def test_learn_command_rejects_incompatible_options(
    cli, data_directory, options, cause, monkeypatch
):
    monkeypatch.chdir(data_directory)
    run = cli("learn", data_directory, *options)
    assert (run.status != 0, cause in run.err) == (True, True)


def test_compute_features_is_invariant_to_gain():
    settings = FeatureSettings()
    samples = synthesize_tunes("up down").astype(np.float32)
    loud, faint = (
        settings.compute_features(settings.compute_energies(x)) for x in (samples, samples / 1000)
    )
    assert faint == pytest.approx(loud, abs=1e-2)
    assert len(loud) == pytest.approx(len(samples) / RATE / 0.02, abs=1)


def test_learn_hmm_separates_silence_from_null_speech(model):
    breath = np.random.default_rng(0).normal(0, 0.01, 4000)
    samples = np.concatenate(
        (synthesize_tunes("up"), breath, np.zeros(4000), synthesize_tunes("down"))
    )
    assert HmmRecogniser(model)(samples).text == "up down"
    best = model.compute_frame_scores(samples)[:-1, OTHER + 1 :].argmax(axis=1)
    in_breath = best[44:60]
    in_silence = best[70:85]
    units = [
        PAUSE_UNITS[np.bincount(vector_ids).argmax()] for vector_ids in (in_breath, in_silence)
    ]
    assert units == ["<null speech>", "<silence>"]
