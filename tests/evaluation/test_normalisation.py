import json
import subprocess

import numpy as np
import pytest

import semlat
from semlat import InputError, Normaliser, count_errors
from semlat.evaluation.fitting import TuningExample
from semlat.evaluation.oracle import find_oracle_words
from semlat.lattice import n_best, oracle_path
from semlat.report.alignment import align_transcripts

NORMALISERS = [Normaliser(), Normaliser(english=True), Normaliser(characters=True)]


def format_nbest(id, *texts):
    hypotheses = [{"text": text, "score": -0.3 * rank} for rank, text in enumerate(texts)]
    return json.dumps({"id": id, "hypotheses": hypotheses}) + "\n"


@pytest.fixture
def lattice(write_file):
    texts = ["Tea for too.", "Tea - for 2!", "tee four two", "Tea, for you two?", "..."]
    return next(semlat.read_lattices(write_file("a.jsonl", format_nbest("u", *texts))))


@pytest.mark.parametrize(
    ("reference", "hypothesis", "error_count"),
    [
        ("well I'm here", "\u201cWell\u2026 I\u2019m here!\u201d", 0),
        ("que tal", "¿Que - tal ?", 0),
        ("नमस्ते दोस्त", "नमस्ते, दोस्त।", 0),
        ("wait 5 [noise]", "(wait) ...5 [noise].", 0),
        ("its well known", "it's well-known", 3),
        ("5 5 5 c noise", "-5 .5 5% c# [noise]", 5),
        ("-5 .5", "(-5), .5.", 0),
    ],
)
def test_count_errors_ignores_only_outer_punctuation(reference, hypothesis, error_count):
    assert count_errors(reference, hypothesis).errors.tolist() == [error_count]


def test_count_errors_pairs_texts_by_index_or_id():
    assert count_errors(["a b", "c"], ["a", "c"]).errors.tolist() == [1, 0]
    assert count_errors({"u": "a b"}, {"u": ["a", "b"]}).wer == 0
    with pytest.raises(ValueError, match="2 references but 1 hypotheses"):
        count_errors(["a b", "c"], "a b")


def test_score_english_unifies_numbers_and_spellings(cli, write_file):
    reference = write_file("ref", "u mister grey's colour cost twenty five dollars")
    hypothesis = write_file("hyp", "u Mr. Gray\u2019s color cost, um, $25.")
    assert cli("score", reference, hypothesis, "--english").out.startswith("%WER 0.00 ")
    assert cli("score", reference, hypothesis, "--english", "--exact").status == 1


def test_score_cer_counts_characters_without_spaces_or_punctuation(cli, write_file):
    run = cli(
        "score",
        write_file("ref", "u 今天 天气 很好"),
        write_file("hyp", "u 今天、天汽很好。"),
        "--cer",
    )
    assert run.out.startswith("%CER 16.67 [ 1 / 6, 0 ins, 0 del, 1 sub ]")


@pytest.mark.parametrize(("mode", "options"), [("all", []), ("present", ["--present"])])
def test_score_exact_equals_compute_wer(kaldi, cli, write_file, mode, options):
    reference = write_file("ref", "a Yes, I know - café\nb oui\u00a0! non\nc gone\n")
    hypothesis = write_file("hyp", "a yes, I know. cafe\u0301\nb oui ! non\n")
    command = ["compute-wer", "--text", f"--mode={mode}", f"ark:{reference}", f"ark:{hypothesis}"]
    expected = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert cli("score", reference, hypothesis, "--exact", *options).out == expected


def test_score_reads_own_json_lines(cli, write_file, tmp_path):
    lists = write_file("a.jsonl", format_nbest("u", "Go home.", "Go Rome."))
    results = tmp_path / "results.jsonl"
    assert cli("rescore", lists, "--no-semantic", "-o", results).status == 0
    reference = write_file("ref", "u go rome")
    assert cli("score", reference, results).out.startswith("%WER 50.00 ")
    assert cli("score", reference, lists, "--oracle").out.startswith("%WER 0.00 ")
    assert "line 1: this is an N-best list" in cli("score", reference, lists).err


def test_read_transcripts_rejects_json_without_text(write_file):
    with pytest.raises(InputError, match=r'line 2: .*"id" and "text"'):
        semlat.read_transcripts(write_file("a.jsonl", '{"id": "u", "text": ""}\n{"id": "v"}\n'))


@pytest.mark.parametrize("normaliser", NORMALISERS)
@pytest.mark.parametrize("reference", ["tea for two", "tea for 2", "tee four to", "x"])
def test_find_oracle_words_equals_enumeration(lattice, normaliser, reference):
    texts = [" ".join(lattice.words(path)) for path in n_best(lattice, 10)]
    expected = count_errors([reference] * len(texts), texts, normaliser).errors.min()
    actual = " ".join(find_oracle_words(lattice, reference, normaliser))
    assert count_errors(reference, actual, normaliser).errors.tolist() == [expected]


def test_oracle_path_accepts_string_reference(lattice):
    assert oracle_path(lattice, "tee four two")[1] == 0


@pytest.mark.parametrize("normaliser", NORMALISERS)
def test_example_draw_counts_errors_as_count_errors(lattice, normaliser):
    paths = n_best(lattice, 10)
    texts = [" ".join(lattice.words(path)) for path in paths]
    expected = count_errors(["tea for two"] * len(texts), texts, normaliser).errors
    scores = np.array([lattice.scores["score"][path].sum() for path in paths])
    example = TuningExample(lattice, "tea for two", normaliser)
    sums, errors = example.sample_paths({"score": 1.0}, 200, np.random.default_rng(0))
    assert errors.tolist() == expected[abs(sums - scores).argmin(axis=1)].tolist()
    assert example.count_best_path_errors({"score": 1.0}) == expected[0]


def test_tune_does_not_reward_dropping_punctuation(write_file):
    lines = [format_nbest(f"u{x}", "No, we won.", "No we one uh") for x in range(20)]
    lattices = semlat.read_lattices(write_file("a.jsonl", "".join(lines)))
    references = {f"u{x}": "no we won" for x in range(20)}
    tuned = semlat.tune(semlat.Rescorer(semantic=False), lattices, references)
    assert (tuned.before.wer, tuned.after.wer) == (0, 0)


@pytest.mark.parametrize("normaliser", NORMALISERS)
def test_aligned_marks_errors_of_count_errors(normaliser):
    reference, hypothesis = "so - ten more please", "So, ... 10 mower!"
    _, cells = align_transcripts([reference.split(), hypothesis.split()], normaliser)
    expected = count_errors(reference, hypothesis, normaliser).errors.sum()
    assert sum(is_error for _, is_error in cells) == expected
