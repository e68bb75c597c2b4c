import json

import numpy as np
import pytest

from ctc_frames import LETTERS, build_text_frames

CUES = (
    "1\r\n00:00:01,000 --> 00:00:03,500\r\nIt runs on <i>{}</i>, mostly.\r\n\r\n"
    "2\r\n00:00:04,000 --> 00:00:05,000\r\nGood  night.\r\n"
)
TRANSCRIPTS = {
    "a.srt": CUES,
    "a.vtt": "WEBVTT\n\n00:01.000 --> 00:03.500\n<v Ann>It runs on {}, mostly.\n",
    "a.txt": "The first part\n\nIt runs on {}, mostly.\n",
    "text": "u1 It runs on {}, mostly.\nu2 Good night.\n",
    "a.json": '{{"segments": [{{"start": 1, "end": 3, "text": " It runs on {}, mostly."}}]}}\n',
}


@pytest.fixture
def names(write_file):
    return write_file("names.txt", "Kwikstream\nQuorvex\n?!\n")


@pytest.fixture
def write_lists(write_file):
    def write_nbest(name="lists.jsonl", count=1):
        hypotheses = [{"text": "It runs on quick stream, mostly.", "score": -1}]
        entries = [{"id": f"u{index}", "hypotheses": hypotheses} for index in range(count)]
        return write_file(name, "".join(f"{json.dumps(entry)}\n" for entry in entries))

    return write_nbest


@pytest.fixture
def decode_arguments(write_file, tmp_path):
    np.save(tmp_path / "u.npy", build_text_frames("ask quorvix now"))
    return ["decode", tmp_path / "u.npy", "--tokens", write_file("tokens.txt", "\n".join(LETTERS))]


@pytest.mark.parametrize("name", ["lists.jsonl", "lists.json", "lists.txt"])
def test_rescore_lists_replacements_and_unmatchable_terms(cli, names, write_lists, name):
    run = cli("rescore", write_lists(name), "--hotwords", names, "--format", "jsonl")
    result = json.loads(run.out)
    (replacement,) = result["replacements"]
    assert result["text"] == "It runs on Kwikstream, mostly."
    assert (replacement["old"], replacement["new"]) == ("quick stream,", "Kwikstream,")
    assert "same pronunciation" in replacement["reason"]
    assert "hotword replacements: 1\n" in run.err
    assert "never match: 1 ('?!')" in run.err


def test_rescore_counts_replacements_of_all_workers(cli, names, write_lists):
    run = cli("rescore", write_lists(count=9), "--hotwords", names, "--no-semantic", "--jobs", 2)
    assert "hotword replacements: 9\n" in run.err


def test_rescore_adds_nothing_without_hotwords(cli, write_lists):
    run = cli("rescore", write_lists(), "--format", "jsonl")
    result = json.loads(run.out)
    assert result["text"] == "It runs on quick stream, mostly."
    assert "replacements" not in result
    assert "hotword" not in run.out + run.err


def test_rescore_takes_glossary_terms_as_hotwords(cli, write_file, write_lists):
    glossary = write_file("g.txt", "Kwikstream: a message queue\n")
    run = cli("rescore", write_lists(), "--glossary", glossary, "--no-semantic")
    assert run.out == "u0 It runs on Kwikstream, mostly.\n"


def test_rescore_refuses_hotwords_under_hard_grammar(cli, names, write_file, write_lists):
    arguments = ["rescore", write_lists(), "--grammar", write_file("g.txt", "it runs\n")]
    hard = cli(*arguments, "--hotwords", names)
    soft = cli(*arguments, "--hotwords", names, "--soft", "--format", "jsonl")
    assert (hard.status, hard.out) == (1, "")
    assert "hard grammar" in hard.err
    assert [entry["new"] for entry in json.loads(soft.out)["replacements"]] == ["Kwikstream,"]


@pytest.mark.parametrize("name", TRANSCRIPTS)
def test_rescore_edits_only_the_term_in_transcript(cli, names, write_file, tmp_path, name):
    path = write_file(name, TRANSCRIPTS[name].format("quick stream"))
    output = tmp_path / "out" / name
    assert cli("rescore", path, "-o", output).status == 0
    assert output.read_bytes() == path.read_bytes()
    run = cli("rescore", path, "--hotwords", names, "-o", output)
    assert output.read_bytes().decode() == TRANSCRIPTS[name].format("Kwikstream")
    assert "hotword replacements: 1\n" in run.err


def test_rescore_takes_terms_from_context_for_transcript(cli, write_file):
    path = write_file("a.txt", "We asked Quorvix about it.\n")
    run = cli("rescore", path, "--context", "A talk by Dana Quorvex on queues")
    assert run.out == "We asked Quorvex about it.\n"


def test_rescore_converts_transcript(cli, names, write_file, tmp_path):
    path = write_file("a.srt", CUES.format("quick stream"))
    cli("rescore", path, "--hotwords", names, "-o", tmp_path / "b.vtt")
    lines = cli("rescore", path, "--format", "jsonl").out.splitlines()
    assert (tmp_path / "b.vtt").read_text() == (
        "WEBVTT\n\n00:00:01.000 --> 00:00:03.500\nIt runs on Kwikstream, mostly.\n\n"
        "00:00:04.000 --> 00:00:05.000\nGood night.\n\n"
    )
    assert [(x["id"], x["start"]) for x in map(json.loads, lines)] == [("a-0", 1), ("a-1", 4)]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.srt", "--lm-weight", "9"], "only --hotwords"),
        (["a.srt", "a.srt"], "need a --format"),
        (["a.srt", "lists.jsonl"], "rescore them separately"),
        (["a.srt", "-o", "a.srt"], "is an input too"),
        (["a.srt", "b.srt", "-o", "c.srt", "--format", "srt"], "hold one recording"),
        (["lists.jsonl", "--no-semantic", "-o", "c.srt"], "need times"),
        (["lists.jsonl", "-o", "c.srt", "--resume"], "written whole"),
    ],
)
def test_rescore_refuses_unsuitable_transcript_arguments(
    cli, write_file, write_lists, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(tmp_path)
    write_lists()
    for name in ("a.srt", "b.srt"):
        write_file(name, CUES)
    run = cli("rescore", *arguments)
    assert run.status == 1
    assert message in run.err


def test_decode_writes_subtitles(cli, decode_arguments):
    run = cli(*decode_arguments, "--format", "srt")
    number, timing, text = run.out.strip().split("\n")
    assert (number, timing[:6], text.lower()) == ("1", "00:00:", "ask quorvix now")


def test_decode_refuses_hotwords_under_hard_grammar(cli, names, write_file, decode_arguments):
    run = cli(*decode_arguments, "--hotwords", names, "--grammar", write_file("g.txt", "ask\n"))
    assert run.status == 1
    assert "hard grammar" in run.err


def test_tune_fits_hotword_weight(cli, names, write_file, write_lists):
    references = write_file("ref", "u0 It runs on Kwikstream, mostly.\n")
    run = cli("tune", write_lists(), "--ref", references, "--hotwords", names, "--no-semantic")
    assert json.loads(run.out)["lattice"]["hotword"] > 0
    assert "after tuning  %WER 0.00" in run.err


def test_score_splits_errors_by_hotwords(cli, names, write_file):
    references = write_file("ref", "a ask Quorvex now\nb ask Quorvex\n")
    hypotheses = write_file("hyp", "a ask quorvix now\nb ask quorvex\n")
    assert cli("score", references, hypotheses, "--hotwords", names).out.splitlines()[-4:] == [
        "%B-WER 50.00 [ 1 / 2 ]",
        "%U-WER 0.00 [ 0 / 3 ]",
        "%PRECISION 100.00 [ 1 / 1 ]",
        "%RECALL 50.00 [ 1 / 2 ]",
    ]


def test_rescore_takes_terms_from_context_for_lists(cli, write_lists):
    run = cli("rescore", write_lists(), "--context", "We use Kwikstream")
    assert run.out == "u0 It runs on Kwikstream, mostly.\n"


def test_context_adds_no_word_to_lattice_with_word_ids(cli, write_file):
    words = write_file("words.txt", "<eps> 0\non 1\nquick 2\nstream 3\n")
    lattice = write_file("lat.txt", "u \n0 1 1 1,1,\n1 2 2 1,1,\n2 3 3 1,1,\n3\n\n")
    arguments = ["rescore", lattice, "--words", words, "--context", "We use Quickstream"]
    assert cli(*arguments).out == "u on Quickstream\n"
    run = cli(*arguments, "--format", "kaldi-text")
    assert [line.split()[2] for line in run.out.splitlines()[1:4]] == ["1", "2", "3"]


@pytest.mark.parametrize(
    ("letters", "expected"),
    [
        ("ABCDEFGHIJKLMNOPQRSTUVWXYZ", ["JOSE", "K NINE", "SQL", "S Q L", "SEQUEL"]),
        (
            "abcdefghijklmnopqrstuvwxyzé9JKSQL",
            ["José", "jose", "K9", "k nine", "SQL", "sql", "s q l", "sequel"],
        ),
    ],
)
def test_compile_writes_sherpa_hotwords(cli, write_file, tmp_path, letters, expected):
    pieces = ["<blk>", "▁", f"▁{letters[0]}", *letters]
    tokens = write_file("tokens.txt", "".join(f"{x} {id}\n" for id, x in enumerate(pieces)))
    terms = write_file("terms.csv", "term,spoken\nJosé,\nK9,\nSQL,sequel\nШить,\n")
    run = cli("compile", "--hotwords", terms, "--tokens", tokens, "-o", tmp_path / "out.txt")
    rows = [line.split(" :") for line in (tmp_path / "out.txt").read_text().splitlines()]
    assert [phrase for phrase, _ in rows] == expected
    assert all(0 < float(boost) < 5 for _, boost in rows)
    assert "can never match: 1 ('Шить')" in run.err


def test_compile_hotwords_requires_tokens(cli, names, tmp_path):
    assert "--tokens" in cli("compile", "--hotwords", names, "-o", tmp_path / "out.txt").err


@pytest.mark.parametrize(("options", "expected"), [([], "quorvex"), (["--no-semantic"], "quorvix")])
def test_decode_applies_document_terms_by_default(cli, write_file, tmp_path, options, expected):
    clear, misheard = build_text_frames("ask quorvex now"), build_text_frames("ask quorvix now")
    unclear = np.logaddexp(misheard, clear - 3)
    for index, frames in enumerate([unclear, clear, clear, clear]):
        np.save(tmp_path / f"u{index}.npy", frames)
    documents = write_file("utt2doc", "".join(f"u{index} talk\n" for index in range(4)))
    tokens = write_file("tokens.txt", "\n".join(LETTERS))
    inputs = sorted(tmp_path.glob("*.npy"))
    options = [*options, "--tokens", tokens, "--documents", documents, "--format", "jsonl"]
    result = json.loads(cli("decode", *inputs, *options).out.splitlines()[0])
    assert result["text"].lower() == f"ask {expected} now"
    assert ("replacements" in result) == (expected == "quorvex")
