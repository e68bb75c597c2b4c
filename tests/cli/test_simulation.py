import json

import numpy as np
import pytest
import soundfile

import semlat
from phonemes import LEXICON, build_toy_channel
from semlat.formats.names import OutputFormat

STORY = "The doctor called the nurse in 1984.\n\n\u201cWe paid $5 for the train,\u201d she said.\n"
REFERENCES = {
    "story-0001": "the doctor called the nurse in nineteen eighty four",
    "story-0002": "we paid five dollars for the train she said",
}


def read_texts(path):
    return {id: " ".join(words) for id, words in semlat.read_transcripts(path).items()}


@pytest.fixture
def toy_options(write_file, tmp_path):
    """Options for a small lexicon and channel, which load faster than the English ones."""
    semlat.save_channel(build_toy_channel(), tmp_path / "toy.tsv")
    lines = "".join(
        f"{word} {phones}\n"
        for word, pronunciations in LEXICON.items()
        for phones in pronunciations
    )
    return "--lexicon", write_file("toy.dict", lines), "--channel", tmp_path / "toy.tsv"


def test_simulate_produces_rescorable_lattices_from_raw_text(cli, write_file, tmp_path):
    story = write_file("story.txt", STORY + "東京\n")
    output_directory = tmp_path / "sim"
    run = cli("simulate", story, "--seed", 3, "--error-rate", "3%", "-o", output_directory)
    assert run.status == 0
    assert "1 of the words could not be pronounced, and were left out: 東京" in run.err
    assert read_texts(output_directory / "text") == REFERENCES
    for options in ((), ("--activity-search", "two-way", "--related")):
        assert (
            cli(
                "rescore",
                output_directory,
                "--documents",
                output_directory / "utt2doc",
                *options,
                "-o",
                output_directory / "h",
            ).status
            == 0
        )
        assert semlat.count_errors(REFERENCES, read_texts(output_directory / "h")).wer < 20


@pytest.mark.parametrize(
    "format", [choice.value for choice in OutputFormat if choice not in ("arpa", "srt", "vtt")]
)
def test_simulate_writes_every_format(cli, write_file, tmp_path, toy_options, format):
    text = write_file("t.txt", "Attack a task!\nstock a sock\n")
    output_directory = tmp_path / "sim.v1"
    assert (
        cli(
            "simulate",
            text,
            *toy_options,
            "--error-rate",
            0,
            "--format",
            format,
            "-o",
            output_directory,
        ).status
        == 0
    )
    files = json.loads((output_directory / "simulation.json").read_text())["files"]
    assert {path.name for path in output_directory.iterdir()} == {"simulation.json", *files}
    if format in ("text", "jsonl", "ctm"):
        assert "attack" in (output_directory / files[-1]).read_text()
    else:
        words = (
            ("--words", output_directory / files[-1]) if format.startswith(("kaldi", "k2")) else ()
        )
        assert (
            cli("rescore", output_directory, *words, "--no-semantic").out
            == (output_directory / "text").read_text()
        )


def test_simulate_replaces_only_its_previous_files(cli, write_file, tmp_path, toy_options):
    output_directory = tmp_path / "sim"
    cli("simulate", write_file("a.txt", "cat\nsock\n"), *toy_options, "-o", output_directory)
    (output_directory / "notes").write_text("mine")
    assert (
        cli("simulate", write_file("b.txt", "task\n"), *toy_options, "-o", output_directory).status
        == 0
    )
    assert [path.name for path in output_directory.glob("*.slf")] == ["b-0001.slf"]
    assert (output_directory / "notes").read_text() == "mine"
    assert (
        "would be lost"
        in cli("simulate", output_directory / "text", *toy_options, "-o", output_directory).err
    )
    assert (
        "no pronounceable words"
        in cli("simulate", write_file("c.txt", "\n?!\n"), *toy_options, "-o", output_directory).err
    )
    assert read_texts(output_directory / "text") == {"b-0001": "task"}

    user_file = write_file("text", "u1 my own words\n")
    run = cli("simulate", tmp_path / "a.txt", *toy_options, "-o", tmp_path)
    assert run.status == 1
    assert "is not from an earlier simulation" in run.err
    assert user_file.read_text() == "u1 my own words\n"


def test_simulate_reaches_requested_word_error_rate(cli, write_file, tmp_path, toy_options):
    lines = np.random.default_rng(0).choice(["stock", "attack", "task", "toss", "cats"], (30, 8))
    text = write_file("t.txt", "\n".join(map(" ".join, lines)))
    output_directory = tmp_path / "sim"
    assert (
        cli("simulate", text, *toy_options, "--word-error-rate", 0.4, "-o", output_directory).status
        == 0
    )
    cli("rescore", output_directory, "--no-semantic", "-o", output_directory / "hyp")
    assert semlat.count_errors(
        read_texts(output_directory / "text"), read_texts(output_directory / "hyp")
    ).wer == pytest.approx(40, abs=3)
    assert "0.25 or 25%" in cli("simulate", text, "--error-rate", 25, "-o", output_directory).err


def test_recognise_uses_channel_learned_from_simulated_phonemes(
    cli, write_file, tmp_path, toy_options
):
    grammar = write_file("g.txt", "attack a cat\nstock a task\ntoss a sock\n")
    output_directory = tmp_path / "sim"
    text = write_file("t.txt", grammar.read_text() * 30)
    assert (
        cli(
            "simulate",
            text,
            *toy_options,
            "--error-rate",
            0.1,
            "--phonemes-only",
            "-o",
            output_directory,
        ).status
        == 0
    )
    learned = cli(
        "channel",
        output_directory / "text",
        output_directory / "phonemes",
        *toy_options[:2],
        "-o",
        tmp_path / "new.tsv",
    )
    assert learned.status == 0
    assert semlat.load_channel(tmp_path / "new.tsv").table.diagonal().mean() == pytest.approx(
        0.92, abs=0.04
    )
    options = (*toy_options[:3], tmp_path / "new.tsv", "--grammar", grammar)
    run = cli("recognise", output_directory / "phonemes", *options, "--tolerance", "inf")
    assert (
        semlat.count_errors(
            read_texts(output_directory / "text"), read_texts(write_file("hyp", run.out))
        ).wer
        < 4
    )
    run = cli(
        "recognise", write_file("bad", "u1 t o s a s o k\nu2 zh\n"), *options, "--format", "jsonl"
    )
    assert json.loads(run.out)["in_grammar"]
    assert (run.status, "utterance u2: the channel has no phone 'zh'" in run.err) == (1, True)


def test_assess_reports_errors_and_confusions(cli, write_file, toy_options):
    options = (
        "--grammar",
        write_file("g.txt", "toss a cat\ntoss a cot\nattack\n"),
        *toy_options,
        "-n",
        40,
    )
    assessment = json.loads(cli("assess", *options, "--error-rates", "0,30%", "--json").out)
    assert [trial["word_errors"] > 0 for trial in assessment["trials"]] == [False, True]
    assert {assessment["confusions"][0][side] for side in ("said", "heard")} == {"cat", "cot"}
    assert "No phrase was confused" in cli("assess", *options, "--error-rates", 0).out


def test_channel_learns_from_audio_directory(cli, write_file, tmp_path, data):
    directory = data / "librispeech/train-clean-5/19/198"
    samples, rate = soundfile.read(directory / "19-198-0000.opus")
    soundfile.write(tmp_path / "u.wav", np.repeat(samples, 2)[:, None] * [1, 1], 2 * rate)
    write_file("v.wav", "not audio")
    run = cli(
        "channel", write_file("text", "u Northanger Abbey\nv a\n"), tmp_path, "-o", tmp_path / "c"
    )
    assert (run.status, "v.wav" in run.err, "too few" in run.err) == (1, True, True)
    channel = semlat.load_channel(tmp_path / "c")
    assert channel.table[channel.phone_ids["B"]].argmax() == channel.phone_ids["B"]
