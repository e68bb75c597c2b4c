"""The files in `format_1` were written by commit 812b0bf. Never regenerate them."""

import math
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

import semlat
from semlat.lattice import n_best

DIRECTORY = Path(__file__).with_name("format_1")


def test_weights_load_from_format_1():
    expected = semlat.Weights({"lm": 2.0, "words": -0.5}, {"neural": 0.25})
    assert semlat.Weights.load(DIRECTORY / "weights.json") == expected


def test_dictionary_loads_from_format_1():
    dictionary = semlat.load_dictionary(DIRECTORY / "dictionary.npz")
    assert "ship" in dictionary.primitives("schooner") & dictionary.primitives("reef")


def test_channel_loads_from_format_1():
    channel = semlat.load_channel(DIRECTORY / "channel.tsv")
    assert list(channel.phones) == ["A", "B"]
    assert channel.table[2] == pytest.approx([0.1, 0.2, 0.7])


def test_grammars_load_from_format_1():
    learned = semlat.Parser(DIRECTORY / "learned.fcfg").parse("fly to paris today").best
    assert learned.meaning["city"] == "paris"
    trained = semlat.Parser(DIRECTORY / "trained.fcfg").parse("off").best
    assert (trained.meaning, math.exp(trained.score)) == ({"state": "off"}, pytest.approx(0.34375))


def test_k2_lattices_load_from_format_1():
    (lattice,) = semlat.read_lattices(DIRECTORY / "lattices.pt")
    results = [semlat.Result(lattice, path) for path in n_best(lattice, 3)]
    assert [(x.id, x.text, x.total) for x in results] == [("u1", "a b", -1.0), ("u1", "a c", -2.5)]


@pytest.mark.parametrize(
    ("word", "pitches"), [("up", (300, 900, 2400)), ("down", (2400, 900, 300))]
)
def test_hmm_loads_from_format_1(word, pitches):
    tones = [0.3 * np.sin(2 * np.pi * pitch * np.arange(960) / 8000) for pitch in pitches]
    samples = np.pad(np.concatenate(tones), 1600)
    samples += 1e-3 * np.random.default_rng(0).normal(size=len(samples))
    (result,) = semlat.Decoder(DIRECTORY / "model.npz").decode_samples(samples, 8000)
    assert result.text == word


def test_simulate_replaces_simulation_of_format_1(cli, write_file, tmp_path):
    directory = shutil.copytree(DIRECTORY / "simulation", tmp_path / "simulation")
    assert (
        cli("simulate", write_file("story.txt", "a reef\n"), "--seed", 1, "-o", directory).status
        == 0
    )
    assert "reef" in (directory / "text").read_text()


def test_resume_keeps_checkpoint_of_format_1(cli, write_file, tmp_path):
    checkpoint = shutil.copy(DIRECTORY / "run.resume", tmp_path / "hyp.txt.resume")
    lists = write_file("n.jsonl", '{"id": "u2", "hypotheses": [{"text": "b"}]}\nbroken\n')
    run = cli("rescore", lists, "--no-semantic", "--resume", "-o", tmp_path / "hyp.txt")
    assert (run.status, (tmp_path / "hyp.txt").read_text()) == (1, "u2 b\n")
    with closing(sqlite3.connect(checkpoint)) as database:
        assert database.execute("SELECT id FROM entries").fetchall() == [("u1",), ("u2",)]
