import gzip
import math
from dataclasses import replace

import numpy as np
import pocketsphinx
import pytest

from reference_implementations import (
    build_random_lattice,
    build_random_ngrams,
    compute_backoff_score,
    compute_sentence_scores,
    format_arpa,
)
from semlat import InputError, NgramRescorer, Rescorer, Result, Weights, load_lm
from semlat.files import get_cache_directory
from semlat.formats.arpa import write_arpa
from semlat.lm import ngram

TABLE = build_random_ngrams(0, 3)


@pytest.fixture
def load_table(write_file):
    return lambda table, name="lm.arpa": load_lm(write_file(name, format_arpa(table)))


@pytest.mark.parametrize("order", [1, 2, 3, 4, 5])
@pytest.mark.parametrize("seed", range(3))
def test_apply_gives_exact_backoff_score_on_every_path(load_table, seed, order):
    table = build_random_ngrams(seed, order)
    lm = load_table(table)
    for lattice in map(build_random_lattice, range(25)):
        acoustic = compute_sentence_scores(lattice.with_weights({"lm": 0}))
        expected = {
            text: score + compute_backoff_score(table, text) for text, score in acoustic.items()
        }
        assert compute_sentence_scores(lm.apply(lattice)) == pytest.approx(expected, rel=1e-5)
        assert [lm.score_sentence(text.split()) for text in expected] == pytest.approx(
            [compute_backoff_score(table, text) for text in expected], rel=1e-5
        )


@pytest.mark.parametrize("mode", ["replace", "add", "interpolate"])
def test_ngram_rescorer_combines_scores_by_mode(load_table, mode):
    old_weight, new_weight = {"replace": (0, 1), "add": (1, 1), "interpolate": (0.5, 0.5)}[mode]
    rescorer = Rescorer(NgramRescorer(load_table(TABLE), mode), semantic=False, beam=math.inf)
    for lattice in map(build_random_lattice, range(20)):
        base_scores = compute_sentence_scores(lattice.with_weights({"lm": old_weight}))
        expected = {
            text: score + new_weight * compute_backoff_score(TABLE, text)
            for text, score in base_scores.items()
        }
        assert compute_sentence_scores(rescorer(lattice).lattice) == pytest.approx(
            expected, rel=1e-5
        )


@pytest.mark.parametrize(("mode", "change_weight"), [("replace", 1), ("interpolate", 0.3)])
def test_ngram_rescorer_subtracts_old_model(load_table, mode, change_weight):
    old = build_random_ngrams(5, 2)
    lm = NgramRescorer(load_table(TABLE), mode, load_table(old, "old.arpa"))
    rescorer = Rescorer(
        lm, semantic=False, beam=math.inf, weights=Weights({"lm_change": change_weight})
    )
    for lattice in map(build_random_lattice, range(20)):
        expected = {
            text: score
            + change_weight
            * (compute_backoff_score(TABLE, text) - compute_backoff_score(old, text))
            for text, score in compute_sentence_scores(lattice).items()
        }
        assert compute_sentence_scores(rescorer(lattice).lattice) == pytest.approx(
            expected, rel=1e-5
        )


def test_apply_keeps_exact_best_path_with_beam(demo_lattices):
    lm = load_lm()
    for lattice in demo_lattices:
        narrow, exact = lm.apply(lattice, beam=7), lm.apply(lattice)
        assert Result.from_best_path(narrow).total == pytest.approx(
            Result.from_best_path(exact).total
        )
        assert narrow.num_arcs < exact.num_arcs / 5


def test_apply_prunes_and_warns_past_arc_limit(demo_lattices, monkeypatch, caplog):
    monkeypatch.setattr(ngram, "MAX_EXPANDED_ARCS", 5000)
    assert load_lm().apply(demo_lattices[8]).num_arcs <= 5000
    assert "talk-09 is too dense" in caplog.text


def test_score_sentence_matches_pocketsphinx(demo_references):
    reference_lm, lm = pocketsphinx.Decoder(loglevel="FATAL").get_lm(), load_lm()
    for sentence in demo_references.values():
        words = ["<s>", *sentence, "</s>"]
        total = sum(
            reference_lm.prob(words[max(index - 2, 0) : index + 1][::-1])
            for index in range(1, len(words))
        )
        assert lm.score_sentence(sentence) == pytest.approx(total * math.log(1.0001), abs=0.01)


def test_bundled_lm_round_trips_through_arpa(cli, tmp_path, demo_references):
    assert cli("convert", "pocketsphinx", "-o", tmp_path / "en.arpa").status == 0
    exported, binary = load_lm(tmp_path / "en.arpa"), load_lm()
    assert exported.is_bundled
    assert np.array_equal(exported.trie.word, binary.trie.word)
    assert np.allclose(exported.trie.logprob, binary.trie.logprob, atol=1e-4)
    assert np.allclose(exported.trie.backoff, binary.trie.backoff, atol=1e-4)


@pytest.mark.parametrize(
    "name", ["pocketsphinx/turtle.lm", "pocketsphinx/100.lm.gz", "sphinx4/an4_full.trigram.lm"]
)
def test_load_lm_round_trips_third_party_models(data, tmp_path, name):
    ngrams = ngram.read_ngrams(data / "formats" / name)
    with (tmp_path / "copy.arpa").open("wb") as stream:
        write_arpa(ngrams, stream)
    table = {
        tuple(ngrams.vocabulary[word] for word in words): (
            logprob / math.log(10),
            backoff / math.log(10),
        )
        for order in ngrams.orders
        for words, logprob, backoff in zip(order.words, order.logprob, order.backoff, strict=True)
    }
    copy = load_lm(tmp_path / "copy.arpa")
    for words in [
        ngram_words
        for ngram_words in table
        if len(ngram_words) == 3 and not {"<s>", "</s>"} & set(ngram_words)
    ][:50]:
        assert copy.score_sentence(words) == pytest.approx(
            compute_backoff_score(table, " ".join(words)), rel=1e-4
        )


def test_load_lm_accepts_upper_case_gzip_and_crlf(load_table, write_file):
    upper_case_arpa = format_arpa(
        {
            tuple(word if "<" in word else word.upper() for word in ngram_words): values
            for ngram_words, values in TABLE.items()
        }
    )
    upper = load_lm(
        write_file("upper.arpa.gz", gzip.compress(upper_case_arpa.replace("\n", "\r\n").encode()))
    )
    assert (
        upper.score_sentence(["a", "b", "a"])
        == load_table(TABLE).score_sentence(["A", "B", "A"])
        == pytest.approx(compute_backoff_score(TABLE, "a b a"))
    )


def test_score_sentence_penalizes_oov_words_and_skips_special_symbols(load_table):
    lm = load_table(TABLE)
    assert lm.score_sentence(["zebra"]) < min(lm.score_sentence([word]) for word in "abcd")
    assert lm.score_sentence(["a", "[noise]", "b"]) == lm.score_sentence(["a", "b"])
    with_unk = TABLE | {("<unk>",): (-3.0, 0)}
    assert load_table(with_unk, "unk.arpa").score_sentence(["zebra"]) == pytest.approx(
        compute_backoff_score(with_unk, "<unk>")
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2].rpartition("\n")[0], "truncated"),
        (lambda text: text.replace("ngram 1=6", "ngram 1=7"), "declares 7 1-grams"),
        (
            lambda text: text.replace("\\2-grams:\n", "\\2-grams:\n-1 a zebra\n"),
            r"line \d+: .*'zebra' is not among",
        ),
        (lambda text: text.replace("\\2-grams:\n", "\\2-grams:\nnan a a\n"), r"line \d+: .*NaN"),
        (lambda text: text.replace("\\1-grams:\n", "\\1-grams:\n-1 a\n"), "twice"),
        (lambda text: "hello", "not an ARPA"),
        (lambda text: "Trie Language Model\3abc", "truncated"),
    ],
)
def test_load_lm_rejects_malformed_file(write_file, change, message):
    with pytest.raises(InputError, match=f"lm.arpa.*{message}"):
        load_lm(write_file("lm.arpa", change(format_arpa(TABLE))))


def test_load_lm_maps_refreshes_and_repairs_cache(load_table, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMLAT_CACHE", str(tmp_path / "cache"))
    assert isinstance(load_table(TABLE).trie.word.base, np.memmap)
    other_table = build_random_ngrams(9, 2)
    assert load_table(other_table).score_sentence(["a"]) == pytest.approx(
        compute_backoff_score(other_table, "a")
    )
    (stored,) = get_cache_directory().rglob("logprob.npy")
    stored.write_bytes(b"damaged")
    assert load_lm(tmp_path / "lm.arpa").score_sentence(["a"]) == pytest.approx(
        compute_backoff_score(other_table, "a")
    )
    monkeypatch.setattr(ngram, "read_ngrams", None)
    assert load_lm(tmp_path / "lm.arpa").score_sentence(["a"]) == pytest.approx(
        compute_backoff_score(other_table, "a")
    )


def test_rescorer_requests_lm_for_unknown_vocabulary(demo_lattices, load_table):
    foreign = replace(
        demo_lattices[0], vocabulary=("", *(f"{word}ж" for word in demo_lattices[0].vocabulary[1:]))
    )
    for lm in (None, load_table(TABLE)):
        with pytest.raises(InputError, match=r"talk-01.*--lm FILE"):
            Rescorer(lm, semantic=False)(foreign)


def test_ngram_rescorer_loads_model_from_path(write_file):
    rescorer = NgramRescorer(write_file("lm.arpa", format_arpa(TABLE)))
    assert rescorer.model.score_sentence(["a"]) == pytest.approx(compute_backoff_score(TABLE, "a"))


def test_ngram_rescorer_rejects_wrong_type():
    with pytest.raises(TypeError, match=r"model must be NgramModel or .*, got int"):
        NgramRescorer(3)
