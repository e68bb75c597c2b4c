"""Retrieval, edit distance and the CTC forward score, each against brute force."""

import functools
import itertools
import random

import numpy as np
import pytest

from semlat.biasing.candidates import RetrievalOptions, find_candidates
from semlat.biasing.distances import compute_distances, load_edit_costs
from semlat.biasing.frame_evidence import MIN_LOG_SCORE, TokenInventory, score_phrases
from semlat.biasing.hotwords import Hotwords
from semlat.biasing.index import MAX_LENGTH_RATIO, compute_fingerprints, retrieve_similar
from semlat.biasing.spans import Spans
from semlat.biasing.vocabulary import PHONE_IDS, load_vocabulary
from semlat.tokens.lexicon import Speller


def draw_words(seed, count, letters="abdeikmorstu"):
    generator = random.Random(seed)
    return ["".join(generator.choices(letters, k=generator.randint(2, 11))) for _ in range(count)]


def to_integers(fingerprints):
    return [int.from_bytes(row.tobytes(), "little") for row in fingerprints.bits]


@pytest.mark.parametrize("max_count", [1, 5])
def test_retrieve_similar_matches_brute_force(max_count):
    hotwords = Hotwords(draw_words(0, 300))
    queries = compute_fingerprints(Spans([draw_words(1, 30)], 2).phrases)
    forms = compute_fingerprints(hotwords.forms)
    expected = []
    for query, query_bits in enumerate(to_integers(queries)):
        ranked = []
        for form, form_bits in enumerate(to_integers(forms)):
            shorter, longer = sorted([queries.letter_counts[query], forms.letter_counts[form]])
            size = query_bits.bit_count() + form_bits.bit_count()
            similarity = 2 * (query_bits & form_bits).bit_count() / size
            if longer <= MAX_LENGTH_RATIO * shorter + 1 and similarity > 0.35:
                ranked.append((-similarity, forms.letter_counts[form], form))
        expected += [(query, form) for *_, form in sorted(ranked)[:max_count]]
    actual = retrieve_similar(hotwords.index, queries, max_count, np.full(len(queries.bits), 0.35))
    assert len(expected) > 30 * max_count
    assert list(zip(*actual, strict=True)) == expected


def test_find_candidates_retrieves_a_homophone_among_many_terms():
    hotwords = Hotwords([*draw_words(0, 5000), "Phyleaux", "Kwikphix"])
    spans = Spans([["quick", "fix"]], 2)
    candidates = find_candidates(spans, hotwords, RetrievalOptions(6, 0.45, 0.4))
    assert "Kwikphix" in [hotwords.written_texts[form] for form in candidates.form_ids]


def test_compute_distances_matches_recursive_definition():
    hotwords = Hotwords(draw_words(2, 40))
    words = draw_words(3, len(hotwords.spoken_texts))
    costs = load_edit_costs()

    @functools.cache
    def compute_distance(expected, observed):
        options = [] if expected or observed else [0.0]
        if expected:
            options.append(
                costs.letters[ord(expected[0]), 0] + compute_distance(expected[1:], observed)
            )
        if observed:
            options.append(
                costs.letters[0, ord(observed[0])] + compute_distance(expected, observed[1:])
            )
        if expected and observed:
            cost = costs.letters[ord(expected[0]), ord(observed[0])] * (expected[0] != observed[0])
            options.append(cost + compute_distance(expected[1:], observed[1:]))
        return min(options)

    ids = np.arange(len(words))
    actual = compute_distances(Spans([words], 1).phrases, hotwords.forms, ids, ids, costs, 100.0)
    assert actual[0] == pytest.approx(list(map(compute_distance, hotwords.spoken_texts, words)))


@pytest.mark.parametrize(
    ("word", "expected"),
    [("blunkish", "B L AH NG K IH SH"), ("phandle", "F AE N D AH L"), ("xkb", "EH K S K EY B IY")],
)
def test_vocabulary_pronounces_unlisted_word(word, expected):
    phones = load_vocabulary().encode_words([word]).phones
    assert phones.tolist() == [PHONE_IDS[phone] for phone in expected.split()]


@pytest.mark.parametrize(
    "tokens",
    [
        ["<blk>", "|", "a", "b"],
        ["\u2581a", "\u2581ab", "a", "b", "ab", "\u2581", "<blk>"],
    ],
)
@pytest.mark.parametrize("text", ["aa", "ab a", "abab", "aabab", "bbbbbb"])
def test_score_phrases_matches_sum_over_all_alignments(tokens, text):
    frame_count = 5
    speller = Speller(tokens)
    logits = np.random.default_rng(0).normal(size=(frame_count + 2, len(tokens)))
    likelihoods = np.exp(logits - logits.max(axis=1, keepdims=True))[1:-1]
    pieces = [
        token.replace("\u2581", " ").replace("|", " ").replace("<blk>", "") for token in tokens
    ]
    accepted = {text, f" {text}", f"{text} ", f" {text} "}
    total = 0.0
    for path in itertools.product(range(len(tokens)), repeat=frame_count):
        if "".join(pieces[token] for token, _ in itertools.groupby(path)) in accepted:
            total += likelihoods[range(frame_count), path].prod()
    inventory = TokenInventory(speller)
    ids = np.zeros(1, np.int64)
    (actual,) = score_phrases(
        inventory.compute_likelihoods(logits),
        inventory.tree,
        Spans([["b"]], 1).phrases,
        Hotwords([text]).forms,
        ids,
        ids,
        np.array([[1, frame_count + 1]]),
    )
    assert (total > 0) == (text != "bbbbbb") or text == "aabab"
    assert actual == pytest.approx(np.log(total) if total else MIN_LOG_SCORE, abs=1e-4)
