import base64
import gzip
import json
import re

import numpy as np
import pytest

from ctc_frames import LETTERS, build_text_frames
from semlat.cli.demo import DEMO_FOLDER

TEXT = DEMO_FOLDER / "text"
DOCUMENTS = ("--documents", DEMO_FOLDER / "utt2doc")


@pytest.fixture
def report(cli, tmp_path):
    def run_report(*arguments):
        outcome = cli("report", *arguments, "-o", tmp_path / "report.html")
        assert outcome.status == 0, outcome.err
        return (tmp_path / "report.html").read_text()

    return run_report


def parse_utterances(page):
    index = json.loads(re.search(r'id="index">(.*?)</script>', page)[1])
    blocks = re.findall(r'id="block-\d+">(.*?)</script>', page)
    details = [x for block in blocks for x in json.loads(gzip.decompress(base64.b64decode(block)))]
    return [
        dict(zip(index["fields"], row, strict=True)) | detail
        for row, detail in zip(index["rows"], details, strict=True)
    ]


def get_element_text(page, id):
    return re.search(rf'id="{id}">(.*?)<', page)[1]


def format_transcripts(page, row):
    lines = [
        [x["id"], *(word for word, _ in x["words"][row] if word)] for x in parse_utterances(page)
    ]
    return "".join(" ".join(line) + "\n" for line in lines)


@pytest.mark.parametrize("sources", [(), ("--activity", "--nbest", 5), ("--grammar", "tale.txt")])
def test_report_matches_rescore_and_score(cli, report, write_file, sources, demo_references):
    tale = write_file(
        "tale.txt", "".join(" ".join(x) + "\n" for x in list(demo_references.values())[:4])
    )
    sources = [tale if item == "tale.txt" else item for item in sources]
    common = (DEMO_FOLDER, *DOCUMENTS, "--lm-weight", 9)
    before = write_file("before", cli("rescore", *common, "--no-semantic").out)
    after = write_file("after", cli("rescore", *common, *sources).out)
    scored = cli("score", TEXT, after, "--baseline", before).out
    page = report(*common, *sources, "--ref", TEXT)
    assert format_transcripts(page, "before") == before.read_text()
    assert format_transcripts(page, "after") == after.read_text()
    for side, line in (("after", "%WER"), ("before", "Baseline: %WER")):
        errors = sum(item[side] for item in parse_utterances(page))
        assert f"{line} {get_element_text(page, f'wer-{side}')[:-1]} [ {errors} /" in scored
    low, high = re.search(r"(\S+) to (\S+),", get_element_text(page, "interval")).groups()
    assert f"avoided: {get_element_text(page, 'gain')} [{low}, {high}]" in scored


def test_report_resamples_documents_when_at_least_five(cli, report, write_file, demo_references):
    pairs = write_file(
        "pairs", "".join(f"{id} {index // 2}\n" for index, id in enumerate(demo_references))
    )
    before = write_file("before", cli("rescore", DEMO_FOLDER, "--no-semantic").out)
    after = write_file("after", cli("rescore", DEMO_FOLDER, "--documents", pairs).out)
    page = report(DEMO_FOLDER, "--documents", pairs, "--ref", TEXT)
    low, high = re.search(
        r"(\S+) to (\S+), over documents", get_element_text(page, "interval")
    ).groups()
    assert (
        f"[{low}, {high}]"
        in cli("score", TEXT, after, "--baseline", before, "--documents", pairs).out
    )


def test_report_counts_missing_results_as_deletions_unless_present(report):
    arguments = (DEMO_FOLDER / "talk-04.slf.gz", "--ref", TEXT)
    assert get_element_text(report(*arguments), "missing").endswith(": 11")
    page = report(*arguments, "--present")
    assert (get_element_text(page, "wer-before"), "missing" in page.split("<main>")[0]) == (
        "7.14%",
        False,
    )


def test_report_is_identical_with_jobs_or_resume(report):
    inputs = sorted(DEMO_FOLDER.glob("talk-0[1-4].*"))
    page = report(*inputs)
    assert {item["outcome"] for item in parse_utterances(page)} == {"changed", "unchanged"}
    assert report(*inputs, "--jobs", 2) == page == report(*inputs, "--resume")


@pytest.mark.parametrize("soft_option", [(), ("--soft",)])
def test_report_decodes_scores_with_and_without_grammar(
    cli, report, write_file, tmp_path, soft_option
):
    for id, text in {"a": "call an lee", "b": "call the plumber tomorrow"}.items():
        np.save(tmp_path / f"{id}.npy", build_text_frames(text))
    tokens = write_file("tokens.txt", "".join(f"{x} {index}\n" for index, x in enumerate(LETTERS)))
    scores = (tmp_path, "--tokens", tokens)
    grammar = (
        "--grammar",
        write_file("g.gram", "public <s> = call (ann lee | bob) {who};"),
        *soft_option,
    )
    grammar += () if soft_option else ("--threshold", 0.1)
    page = report(*scores, *grammar)
    assert format_transcripts(page, "before") == cli("decode", *scores, "--no-semantic").out
    assert format_transcripts(page, "after") == cli("decode", *scores, *grammar).out
    first, second = (item["command"] for item in parse_utterances(page))
    if not soft_option:
        assert json.loads(first["meaning"]) == {"who": "ann lee"}
        assert (second["misfit"]["fitting"], second["misfit"]["expected"]) == (1, ["ann", "bob"])
        assert second["closest"].startswith("CALL ")
        assert second["confidence"] < second["threshold"] == 0.1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--present",), "need --ref"),
        (("--threshold", 0.5), "--threshold needs a hard --grammar"),
        (("--model", "pocketsphinx", "--tolerance", 2), "are for lattices"),
        (("--ref", "other"), "none of these utterances"),
    ],
)
def test_report_rejects_invalid_options_without_writing(
    cli, write_file, tmp_path, monkeypatch, arguments, message
):
    monkeypatch.chdir(write_file("other", "x some words\n").parent)
    run = cli("report", DEMO_FOLDER / "talk-01.slf.gz", *arguments, "-o", "report.html")
    assert (run.status, message in run.err) == (1, True)
    assert [item.name for item in tmp_path.iterdir()] == ["other"]


def test_report_counts_failures_and_refuses_to_overwrite_input(cli, write_file, tmp_path):
    valid_lattice = DEMO_FOLDER / "talk-01.slf.gz"
    page = tmp_path / "page.html"
    run = cli("report", write_file("bad.slf", "VERSION=1.0\nN=x"), valid_lattice, "-o", page)
    assert (run.status, len(parse_utterances(page.read_text()))) == (1, 1)
    references = write_file("text", TEXT.read_text())
    assert (
        "would be lost" in cli("report", valid_lattice, "--ref", references, "-o", references).err
    )
    assert references.read_text() == TEXT.read_text()
