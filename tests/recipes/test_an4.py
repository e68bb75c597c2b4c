"""egs/an4, on a few utterances. Its results come from a whole run."""

import importlib.util
import io
import os
import subprocess
import sys
from pathlib import Path

import sentencepiece
from egs.an4.corpus import read_an4

import semlat

ROOT = Path(__file__).parents[2]


def test_read_an4_separates_speakers(data):
    parts = read_an4(data / "an4")
    speakers = [{utterance.audio.parent.name for utterance in part} for part in parts.values()]
    assert [len(names) for names in speakers] == [61, 13, 10]
    assert len(set.union(*speakers)) == 84


def test_train_learns_that_most_frames_are_blank(data, require_dependency):
    require_dependency(
        importlib.util.find_spec("torchaudio"), "the `recipes` extra is not installed"
    )
    from egs.an4 import emissions, model

    utterances = read_an4(data / "an4")["train"][:12]
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(" ".join(utterance.words) for utterance in utterances),
        model_writer=proto,
        model_type="char",
        hard_vocab_limit=False,
        minloglevel=2,
    )
    pieces = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    trained = model.train_model(utterances, pieces, 12)
    features = [model.compute_features(utterance) for utterance in utterances[:2]]
    scores, frames = emissions.score_utterances(trained, features)
    assert frames.tolist() == [(len(matrix) + 3) // 4 for matrix in features]
    assert scores[0, :, 0].exp()[: frames[0]].mean() > 0.5


def write_an4_subset(source, destination):
    """Keep 2 development, 60 training and 2 test utterances, and return the test ids."""
    (destination / "etc").mkdir(parents=True)
    (destination / "wav").symlink_to(source / "wav")
    for part, indices in (("train", [0, 1, *range(13, 73)]), ("test", [0, 1])):
        for suffix in ("transcription", "fileids"):
            lines = (source / f"etc/an4_{part}.{suffix}").read_text().splitlines()
            selected = [lines[index] for index in indices]
            (destination / f"etc/an4_{part}.{suffix}").write_text("\n".join(selected))
    return [Path(name).name for name in selected]


def test_k2_stages_decode_emissions_saved_without_k2(data, require_dependency, tmp_path):
    require_dependency(
        importlib.util.find_spec("torchaudio"), "the `recipes` extra is not installed"
    )
    k2_python = os.environ.get("SEMLAT_K2_PYTHON")
    require_dependency(
        k2_python, "set SEMLAT_K2_PYTHON to the interpreter that scripts/make-k2-env creates"
    )
    test_ids = write_an4_subset(data / "an4", tmp_path / "an4")
    options = ["--data", tmp_path, "--work", tmp_path / "exp"]
    subprocess.run(
        [sys.executable, "-m", "egs.an4.train", *options, "--epochs", "8"], cwd=ROOT, check=True
    )
    table = subprocess.check_output([k2_python, "-m", "egs.an4.run", *options], cwd=ROOT, text=True)
    assert all(system in table for system in ("k2-trigram", "grammar", "oracle"))
    summary = (tmp_path / "exp/grammar/wer-summary-dev.txt").read_text()
    assert "threshold_0.0_" in summary
    assert "threshold_0.5_" in summary
    assert [lattice.id for lattice in semlat.read_lattices(tmp_path / "exp/test.pt")] == test_ids
