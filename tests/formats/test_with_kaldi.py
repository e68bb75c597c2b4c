"""Conformance tests against Kaldi's programs."""

import re
import subprocess
import sys

import pytest

from reference_implementations import (
    build_random_lattice,
    build_random_ngrams,
    compute_sentence_scores,
    format_arpa,
)
from semlat import Rescorer, Result, load_lm, read_lattices, write_lattices

FORMATS = ["kaldi", "kaldi-text", "kaldi-lattice", "kaldi-lattice-text"]
IDS = {"<eps>": 0, "a": 1, "b": 2, "c": 3, "d": 4, "<s>": 5, "</s>": 6}


def run_program(*command, input=None):
    return subprocess.run(
        list(map(str, command)), input=input, capture_output=True, check=True
    ).stdout


@pytest.fixture
def words(write_file):
    return write_file("words.txt", "".join(f"{word} {id}\n" for word, id in IDS.items()))


@pytest.fixture(scope="module")
def lattices():
    return [build_random_lattice(seed, id=f"u{seed}") for seed in range(40)]


@pytest.mark.parametrize("format", FORMATS)
def test_write_lattices_gives_same_best_path_in_kaldi(kaldi, tmp_path, words, lattices, format):
    write_lattices(lattices, tmp_path / "lat", format, words=words, scp=tmp_path / "scp")
    expected = [
        [lattice.id, *(str(IDS[word]) for word in Result.from_best_path(lattice).text.split())]
        for lattice in lattices
    ]
    for source in (f"ark:{tmp_path}/lat", f"scp:{tmp_path}/scp"):
        best = run_program("lattice-best-path", "--acoustic-scale=0.1", source, "ark,t:-")
        assert [line.split() for line in best.decode().splitlines()] == expected


@pytest.mark.parametrize("mode", ["ark", "ark,t"])
@pytest.mark.parametrize("compact", ["true", "false"])
def test_read_lattices_parses_lattice_copy_output(kaldi, tmp_path, words, lattices, mode, compact):
    write_lattices(lattices, tmp_path / "in", "kaldi", words=words)
    run_program(
        "lattice-copy",
        f"--write-compact={compact}",
        f"ark:{tmp_path}/in",
        f"{mode},scp:{tmp_path}/out,{tmp_path}/scp",
    )
    for source in ("out", "scp"):
        for expected, actual in zip(
            lattices, read_lattices(tmp_path / source, words=words), strict=True
        ):
            assert compute_sentence_scores(actual) == pytest.approx(
                compute_sentence_scores(expected), rel=1e-5
            )


def test_format_openfst_round_trips_through_fstcompile(kaldi, tmp_path, words, lattices):
    for lattice in lattices[:8]:
        write_lattices([lattice], tmp_path / "a.fst.txt", "openfst", words=words)
        (tmp_path / "b.fst.txt").write_bytes(
            run_program("fstprint", input=run_program("fstcompile", tmp_path / "a.fst.txt"))
        )
        (printed,) = read_lattices(tmp_path / "b.fst.txt", words=words)
        assert compute_sentence_scores(printed) == pytest.approx(
            compute_sentence_scores(lattice), rel=1e-5
        )


def test_ngram_rescoring_matches_const_arpa(kaldi, tmp_path, write_file, words, lattices):
    table = build_random_ngrams(1, 3)
    table = {gram: values for gram, values in table.items() if len(gram) < 3 or gram[:2] in table}
    # Kaldi ignores the back-off of an n-gram that nothing extends. A trained model has none there.
    histories = {gram[:-1] for gram in table}
    table = {
        gram: (logprob, backoff * (gram in histories)) for gram, (logprob, backoff) in table.items()
    }
    id_table = {tuple(str(IDS[word]) for word in gram): values for gram, values in table.items()}
    run_program(
        "arpa-to-const-arpa",
        "--bos-symbol=5",
        "--eos-symbol=6",
        write_file("ids.arpa", format_arpa(id_table)),
        tmp_path / "G",
    )
    write_lattices(lattices, tmp_path / "in", "kaldi", words=words)
    determinized = run_program(
        "lattice-determinize-pruned",
        "--acoustic-scale=0.1",
        "--beam=1000",
        f"ark:{tmp_path}/in",
        "ark:-",
    )
    kaldi_output = write_file(
        "out",
        run_program(
            "lattice-lmrescore-const-arpa", "ark:-", tmp_path / "G", "ark:-", input=determinized
        ),
    )
    model = load_lm(write_file("lm.arpa", format_arpa(table)))
    for lattice, expected in zip(lattices, read_lattices(kaldi_output, words=words), strict=True):
        assert compute_sentence_scores(model.apply(lattice, "added")) == pytest.approx(
            compute_sentence_scores(expected), rel=1e-5
        )


def test_write_lattices_preserves_rescored_ranking_in_kaldi(kaldi, tmp_path, demo_lattices):
    results = list(
        Rescorer().rescore(demo_lattices, {lattice.id: "talk" for lattice in demo_lattices})
    )
    write_lattices([result.lattice for result in results], tmp_path / "lat", "kaldi")
    scale = results[0].lattice.weights["acoustic"]
    best = run_program("lattice-1best", f"--acoustic-scale={scale}", f"ark:{tmp_path}/lat", "ark:-")
    command = [sys.executable, "-m", "semlat", "rescore", "-", "--no-semantic", "--words"]
    piped = run_program(*command, tmp_path / "lat.words.txt", input=best).decode()
    assert piped.splitlines() == [f"{result.id} {result.text}" for result in results]


@pytest.mark.parametrize("system", ["mono", "tri1"])
def test_rescore_reproduces_kaldi_error_rates(data, cli, write_file, system):
    directory = data / "formats/kaldi-digits" / system
    for weight in range(7, 18):
        rescored = cli(
            "rescore",
            directory / "decode",
            "--words",
            directory / "graph/words.txt",
            "--lm-weight",
            weight,
            "--no-semantic",
        )
        scored = cli(
            "score", directory / "decode/scoring/test_filt.txt", write_file("hyp", rescored.out)
        )
        assert (
            scored.out
            == re.search("%WER.*", (directory / f"decode/wer_{weight}").read_text(), re.S)[0]
        )


@pytest.mark.parametrize("format", FORMATS)
def test_convert_preserves_kaldi_alignments(kaldi, data, cli, tmp_path, format):
    directory = data / "formats/kaldi-digits/tri1"
    cli(
        "convert",
        directory / "decode",
        "--words",
        directory / "graph/words.txt",
        "--format",
        format,
        "-o",
        tmp_path / "actual",
    )
    (tmp_path / "expected").write_bytes(run_program("gunzip", "-c", directory / "decode/lat.1.gz"))
    actual, expected = (
        run_program("lattice-best-path", f"ark:{tmp_path}/{name}", "ark,t:-", "ark,t:-")
        for name in ("actual", "expected")
    )
    assert actual == expected
