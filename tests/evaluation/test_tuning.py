import json
import tarfile

import numpy as np
import pytest
from egs.common.comparison import Dataset

from semlat import Rescorer, Weights, paired_gain, tune
from semlat.cli.demo import DEMO_FOLDER
from semlat.evaluation.normalisation import Normaliser
from semlat.lattice import from_hypotheses


def test_tune_weights_useful_column_and_not_noise():
    random = np.random.default_rng(0)
    is_right = np.array([1.0, 0, 0, 0])

    def noisy(id):
        scores = {
            name: (size * is_right + random.normal(size=4)) * unit
            for name, size, unit in (("score", 1, 1), ("useful", 2, 100), ("noise", 0, 1))
        }
        return from_hypotheses(id, [[word] for word in "abcd"], scores)

    lattices = [noisy(str(index)) for index in range(400)]
    rescorer = Rescorer(semantic=False, weights=Weights({"useful": 0, "noise": 0.5}))
    tuned = tune(rescorer, lattices, {each.id: ["a"] for each in lattices})
    assert tuned.weights.lattice["useful"] == pytest.approx(0.02, rel=0.4)  # the Bayes weight
    assert abs(tuned.weights.lattice["noise"]) < 0.3
    assert tuned.after.wer < tuned.before.wer / 2


def test_tune_reproduces_reported_errors_and_keeps_fixed_weights(
    cli, write_file, tmp_path, demo_references
):
    common = [
        DEMO_FOLDER,
        "--documents",
        write_file("docs", "".join(f"{id} talk\n" for id in demo_references)),
        "--activity",
    ]
    tuned = cli(
        "tune",
        *common,
        "--ref",
        DEMO_FOLDER / "text",
        "--weight",
        "cache=1.25",
        "-o",
        tmp_path / "w.json",
    )
    stored = json.loads((tmp_path / "w.json").read_text())
    assert stored["lattice"]["cache"] == stored["paths"]["cache"] == 1.25
    rescored = cli("rescore", *common, "--weights", tmp_path / "w.json")
    scored = cli("score", DEMO_FOLDER / "text", write_file("hyp", rescored.out))
    assert f"after tuning  {scored.out.splitlines()[0]}" in tuned.err


def test_tune_matches_kaldi_sweep(data, cli):
    folder = data / "formats/kaldi-digits/mono"
    tuned = cli(
        "tune",
        folder / "decode",
        "--words",
        folder / "graph/words.txt",
        "--ref",
        folder / "decode/scoring/test_filt.txt",
        "--no-semantic",
    )
    assert float(tuned.err.partition("after tuning  %WER ")[2].split()[0]) <= 23.33


def test_default_weights_gain_on_held_out_speakers(data, tmp_path):
    with tarfile.open(data / "librispeech/lattices-test.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    test = Dataset.read(tmp_path / "test", Normaliser())
    gain = paired_gain(test.evaluate(Rescorer(semantic=False)), test.evaluate(Rescorer()))
    assert gain.estimate > 6
    assert gain.low > 0
