import json

import pytest

import semlat
from reference_implementations import format_nbest_line


@pytest.fixture
def lists(write_file):
    return write_file(
        "lists.jsonl", json.dumps(json.loads(format_nbest_line("u", "café")), ensure_ascii=False)
    )


@pytest.mark.parametrize(
    "path", ["notes/week", "notes\\week", "./my notes", "C:\\My Files\\a", "my notes.PDF", "a b/c"]
)
def test_context_option_rejects_missing_path(cli, lists, path, tmp_path, monkeypatch):
    (tmp_path / "a b").mkdir()
    monkeypatch.chdir(tmp_path)
    run = cli("rescore", lists, "--context", path)
    assert run.status == 1
    assert f"{path}: No such file" in run.err


def test_context_option_accepts_words_with_slash(cli, lists):
    assert cli("rescore", lists, "--context", "tea and/or coffee. " * 50).out == "u café\n"


@pytest.mark.parametrize(
    ("command", "name"),
    [("rescore", "a.docx"), ("rescore", "a.CSV.gz"), ("convert", "a.fst"), ("report", "a.pdf")],
)
def test_output_option_rejects_unwritten_format(cli, lists, tmp_path, command, name):
    run = cli(command, lists, "-o", tmp_path / name)
    assert run.status == 1
    assert "does not write" in run.err
    assert not (tmp_path / name).exists()


def test_format_option_overrides_output_suffix(cli, lists, tmp_path):
    cli("rescore", lists, "--no-semantic", "--format", "text", "-o", tmp_path / "a.tsv")
    assert (tmp_path / "a.tsv").read_text("utf-8") == "u café\n"


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_encoding_option_does_not_apply_to_json(cli, write_file, encoding):
    reference = write_file("ref", "u café\n".encode(encoding))
    results = write_file("results", '\ufeff{"id": "u", "text": "café"}\n')
    assert "%WER 0.00" in cli("score", reference, results, "--encoding", encoding).out
    grammar = semlat.load_grammar(write_file("vosk.json", '[\n "café"\n]'), encoding=encoding)
    assert semlat.Parser(grammar).parse("café")


def test_encoding_option_does_not_apply_to_nbest_lists(cli, lists):
    assert cli("rescore", lists, "--no-semantic", "--encoding", "cp1252").out == "u café\n"
