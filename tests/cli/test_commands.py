import gzip
import json
import subprocess
import sys

import numpy as np
import pytest

from reference_implementations import format_nbest_line
from semlat import write_lattices
from semlat.cli.demo import DEMO_FOLDER
from semlat.lattice import END, Graph, build_lattice

FIRST_LATTICE = DEMO_FOLDER / "talk-01.slf.gz"


def run_python(code, *arguments, **options):
    command = [sys.executable, "-c", code, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, **options)


def test_demo_reports_same_errors_as_rescore(cli, write_file, demo_references):
    documents = write_file("docs", "".join(f"{id} talk\n" for id in demo_references))
    rescored = cli("rescore", DEMO_FOLDER, "--documents", documents)
    line = cli("score", DEMO_FOLDER / "text", write_file("hyp", rescored.out)).out.splitlines()[0]
    assert f"+ meaning  {line}" in cli("demo").out
    assert rescored.err.endswith("12 utterances done, 0 failed\n")


def test_app_import_defers_numpy_and_numba():
    code = "import sys, semlat.cli.running; sys.exit(bool({'numpy', 'numba'} & set(sys.modules)))"
    assert run_python(code).returncode == 0


def test_rescore_writes_same_words_in_jsonl_and_ctm(cli):
    result = json.loads(cli("rescore", FIRST_LATTICE, "--format", "jsonl").out)
    assert {"acoustic", "lm", "cache", "topic", "association"} <= set(result["scores"])
    assert " ".join(word["word"] for word in result["words"]) == result["text"]
    rows = [
        line.split() for line in cli("rescore", FIRST_LATTICE, "--format", "ctm").out.splitlines()
    ]
    for word, (id, channel, start, duration, spelling, confidence) in zip(
        result["words"], rows, strict=True
    ):
        assert (id, channel, spelling) == ("talk-01", "1", word["word"])
        assert (float(start), float(start) + float(duration), float(confidence)) == pytest.approx(
            (word["start"], word["end"], word["confidence"]), abs=1e-3
        )


def test_rescore_counts_failures_and_writes_other_utterances(cli, write_file, tmp_path):
    truncated = write_file("cut.slf", gzip.decompress(FIRST_LATTICE.read_bytes())[:30_000])
    run = cli("rescore", truncated, FIRST_LATTICE, tmp_path / "absent.slf", "-o", tmp_path / "hyp")
    assert run.status == 1
    assert "cut.slf, utterance cut: truncated" in run.err
    assert "absent.slf: No such file" in run.err
    assert run.err.endswith("1 utterance done, 2 failed\n")
    assert (tmp_path / "hyp").read_text().startswith("talk-01 the keeper")


def test_rescore_preserves_old_output_when_all_inputs_fail(cli, write_file, tmp_path):
    output = write_file("hyp", "earlier work\n")
    assert cli("rescore", tmp_path / "absent.slf", "-o", output).status == 1
    assert output.read_text() == "earlier work\n"


def test_rescore_reads_concatenated_lattices_from_stdin():
    concatenated = FIRST_LATTICE.read_bytes() + (DEMO_FOLDER / "talk-02.slf.gz").read_bytes()
    run = run_python("from semlat.cli import main; main()", "rescore", "-", input=concatenated)
    assert [line.split()[:2] for line in run.stdout.splitlines()] == [
        [b"stdin-0", b"the"],
        [b"stdin-1", b"from"],
    ]


def test_context_option_accepts_file_or_text(cli, write_file):
    lists = write_file("a.jsonl", format_nbest_line("u", ("a brief", 0), ("a reef", -0.5)))
    assert cli("rescore", lists).out == "u a brief\n"
    assert cli("rescore", lists, "--context", "coral reefs").out == "u a reef\n"
    assert (
        cli("rescore", lists, "--context", write_file("agenda", "Coral reefs")).out == "u a reef\n"
    )
    assert "agenda.txt: No such file" in cli("rescore", lists, "--context", "agenda.txt").err


def test_convert_applies_trigram_when_format_stores_totals(cli, tmp_path):
    expected = cli("rescore", FIRST_LATTICE, "--no-semantic").out
    for format in ("nbest", "openfst", "slf"):
        cli("convert", FIRST_LATTICE, "--format", format, "-o", tmp_path / "talk-01.x")
        assert cli("rescore", tmp_path / "talk-01.x", "--no-semantic").out == expected


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--lm-weight", "0"], "cannot be 0"),
        (["--weight", "cache"], "COLUMN=NUMBER"),
        (["--columns", "cahce"], "no column is called cahce"),
        (["--lm-mode", "add"], "pass --lm"),
        (["--beam", "nan"], "beam"),
        (["--format", "kaldi"], "--words"),
        (["--encoding", "klingon"], "not a text encoding"),
        (["--documents", FIRST_LATTICE], "expected `utterance document`"),
        (["-o", DEMO_FOLDER], "is a directory"),
    ],
)
def test_rescore_rejects_invalid_option(cli, arguments, message):
    run = cli("rescore", FIRST_LATTICE, *arguments)
    assert run.status != 0
    assert message in run.err


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@pytest.mark.parametrize("columns", [["acoustic"], ["acoustic", "lm"]])
def test_rescore_uses_under_one_gigabyte_for_million_arcs(tmp_path, demo_lattices, columns):
    random = np.random.default_rng(0)
    arc_count = 10**6
    words = demo_lattices[8].vocabulary
    source = np.arange(arc_count) // 50
    target = source + random.integers(1, 4, arc_count)
    scores = {name: -random.exponential(30, arc_count) for name in columns}
    graph = Graph(
        0,
        source,
        np.where(target > source[-1], END, target),
        random.integers(len(words), size=arc_count),
        words,
        scores,
    )
    write_lattices(
        [build_lattice("big", graph, {"acoustic": 0.1, "lm": 1})], tmp_path / "big.slf", "slf"
    )
    code = "import semlat.cli\ntry: semlat.cli.main()\n"
    code += "finally: print(open('/proc/self/status').read())"
    run = run_python(code, "rescore", tmp_path / "big.slf", "--format", "jsonl", text=True)
    assert run.returncode == 0
    assert int(run.stdout.partition("VmHWM:")[2].split()[0]) < 10**6


def test_rescore_refuses_to_overwrite_input(cli, write_file):
    line = format_nbest_line("u", "hello")
    lists = write_file("a.jsonl", line)
    assert "would be lost" in cli("rescore", lists, "-o", lists).err
    assert lists.read_text() == line


def test_lm_option_retains_all_punctuated_hypotheses(cli, write_file):
    lists = write_file(
        "a.jsonl", format_nbest_line("u", ("Thank you very much.", -0.2), ("", -12), ("Tank", -40))
    )
    nbest = json.loads(
        cli("rescore", lists, "--lm", "pocketsphinx", "--lm-weight", 1, "--format", "nbest").out
    )
    assert [hypothesis["text"] for hypothesis in nbest["hypotheses"]] == [
        "Thank you very much.",
        "",
        "Tank",
    ]


def test_commands_explain_common_usage_errors(cli, write_file, tmp_path):
    def get_error_message(*arguments):
        run = cli(*arguments)
        assert run.status == 1
        return run.err

    rules = write_file("g.gram", "public <s> = pick <item> {item};")
    items = write_file("items.txt", "hammers, large\nbolts")
    assert "is a directory" in get_error_message("rescore", FIRST_LATTICE, "-o", f"{tmp_path}/new/")
    assert not (tmp_path / "new").exists()
    assert "`semlat decode`" in get_error_message(
        "rescore", write_file("a.wav", b"RIFF\0\0\0\0WAVE")
    )
    assert "pipe them in" in get_error_message("parse", "--grammar", rules, "pick bolts")
    assert "pass --list item=FILE" in get_error_message("sample", "--grammar", rules)
    assert "list is itme" in get_error_message(
        "sample", "--grammar", rules, "--list", f"itme={items}"
    )
    assert "pick " in cli("sample", "--grammar", rules, "--list", f"<item>={items}").out
    assert "two cells" in get_error_message(
        "sample", "--grammar", write_file("a.txt", "hammers,SKU-1")
    )
    unclosed = write_file("u.gram", "public <s> = <a>;\n<b> = go {aisle;\n<a> = yes {ok};")
    assert "line 2, column 10: this tag's `}`" in get_error_message("sample", "--grammar", unclosed)
    assert "rejected 1," in cli("rescore", FIRST_LATTICE, "--grammar", items).err
