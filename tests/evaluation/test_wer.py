import re
import shutil
import subprocess

import numpy as np
import pytest

from semlat import count_errors, paired_gain


@pytest.fixture
def sets():
    random = np.random.default_rng(0)
    return [
        {
            f"s-{index:03}": random.choice(list("abcd"), random.integers(shortest, 12)).tolist()
            for index in range(300)
        }
        for shortest in (1, 0)
    ]


@pytest.fixture
def files(sets, write_file):
    return [
        write_file(name, "".join(f"{id} {' '.join(words)}\n" for id, words in each.items()))
        for name, each in zip(("ref", "hyp"), sets, strict=True)
    ]


def test_score_agrees_with_compute_wer(kaldi, cli, files):
    command = ["compute-wer", "--text", *(f"ark:{file}" for file in files)]
    assert (
        cli("score", *files).out == subprocess.run(command, capture_output=True, text=True).stdout
    )


def test_score_agrees_with_sclite(require_dependency, cli, sets, files, write_file):
    require_dependency(shutil.which("sctk"), "install Debian's sctk")
    ref, hyp = (
        write_file(
            f"{index}.trn", "".join(f"{' '.join(words)} ({id})\n" for id, words in each.items())
        )
        for index, each in enumerate(sets)
    )
    command = [
        "sctk",
        "sclite",
        "-r",
        ref,
        "trn",
        "-h",
        hyp,
        "trn",
        "-i",
        "rm",
        "-o",
        "rsum",
        "stdout",
    ]
    report = subprocess.run(command, capture_output=True, text=True).stdout
    _, words, _, subs, dels, ins, errors, _ = re.findall(r"\d+", re.search(r"\| Sum .*", report)[0])
    assert (
        f"[ {errors} / {words}, {ins} ins, {dels} del, {subs} sub ]"
        in cli("score", *files, "--sclite").out
    )


def test_score_handles_case_spellings_and_missing_utterances(cli, write_file):
    files = (
        write_file("ref", "a MISTER SMITH\nb HELLO\nc\n"),
        write_file("hyp", "a mr smith\nc oh\n"),
    )
    assert "[ 3 / 3, 1 ins, 1 del, 1 sub ]" in cli("score", *files).out
    assert "[ 3 / 2," in cli("score", *files, "--present", "--case-sensitive").out
    shown = cli(
        "score", *files, "--spellings", write_file("same", "Mr mister\n"), "--alignments"
    ).out
    assert shown.splitlines()[2:] == [
        "Scored 3 sentences, 1 not present in hyp.",
        "a mister smith",
        "b (hello->*)",
        "c (*->oh)",
    ]


def test_paired_gain_interval_equals_plain_bootstrap(sets):
    references, noisy = sets
    better = {id: references[id] if id.endswith("0") else words for id, words in noisy.items()}
    before, after = count_errors(references, noisy), count_errors(references, better)
    picks = np.random.default_rng(1).integers(300, size=(5000, 300))
    gains = 100 * (1 - after.errors[picks].sum(1) / before.errors[picks].sum(1))
    gain = paired_gain(before, after)
    assert gain.estimate == pytest.approx(100 * (1 - after.wer / before.wer))
    assert [gain.low, gain.high] == pytest.approx(np.percentile(gains, (2.5, 97.5)), abs=0.3)
    assert str(paired_gain(before, before)) == "+0.0% [+0.0, +0.0]"
    assert paired_gain(before, after, {id: id[-1] for id in references}).low == 0
