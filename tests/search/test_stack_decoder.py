"""The stack decoder against brute force and the chart parser.

A random grammar often rejects a random input, so those tests count their non-empty comparisons.
"""

import itertools
import json
import math
from pathlib import Path

import numpy as np
import pytest

import semlat
from ctc_frames import LETTERS, build_text_frames
from phonemes import LEXICON, build_toy_channel, build_toy_lexicon, compute_alignment_score
from reference_grammars import (
    build_grammar_from_rules,
    build_random_rules,
    compute_log,
    compute_sentence_weight,
)
from reference_implementations import build_random_lattice
from semlat import Errors, Parser
from semlat.grammar.network import END, OTHER
from semlat.phonetics.pronunciations import Pronunciations
from semlat.recognition.phonemes import MAX_CONSECUTIVE_DELETIONS, PhonemeRecogniser
from semlat.search.observations import build_frame_observations, build_word_observations
from semlat.search.stack_decoder.decoder import DelveSearch

COFFEE_GRAMMAR = Path(__file__).parents[2] / "egs/coffee/coffee.fcfg"
SEEDS = range(20)
TOY_GRAMMAR = """
S -> Thing Rest [0.6] | 'a' Thing [0.4]
Rest -> [0.5] | 'at' Thing [0.3] | 'so' [0.2]
Thing -> 'cat' [0.3] | 'kat' [0.1] | 'cot' [0.2] | 'cats' [0.15] | 'a' 'sock' [0.25]
"""


def build_rules(seed):
    return build_random_rules(seed, "regular" if seed % 3 == 0 else "any")


def get_scores(derivations):
    return [derivation.score for derivation in derivations]


def observe_words(parser, words):
    return build_word_observations([*map(parser.get_label, words), END])


def compare_with_chart(parser, observations, n=12, **options):
    """Assert that both searches give the same `n` best derivations, and return their number."""
    search = DelveSearch(parser.grammar, "admissible", **options)
    forest = parser.parse_observations(observations, (), math.inf).forest
    expected = list(itertools.islice(forest.iterate_derivations(), n)) if forest else []
    actual = search.find_n_best(observations, n)
    assert get_scores(actual) == pytest.approx(get_scores(expected))
    actual_steps = {derivation.steps.tobytes() for derivation in actual}
    for derivation in expected:
        if derivation.score > expected[-1].score + 1e-6:  # Ties for last have no defined order.
            assert derivation.steps.tobytes() in actual_steps
    for heuristic in ("admissible", "envelope"):
        search.heuristic = heuristic
        best = search.find_best_derivation(observations)
        assert get_scores([best] if best else []) == pytest.approx(get_scores(expected[:1]))
    return len(expected)


@pytest.fixture
def toy_recogniser(grammar):
    channel = build_toy_channel(noise=0.05)
    return PhonemeRecogniser(grammar(TOY_GRAMMAR), channel, build_toy_lexicon())


def observe_phones(recogniser, phones):
    return recogniser.observe(recogniser.channel.encode(phones))


def test_stack_decoder_matches_brute_force_on_text():
    parsed_count = 0
    for seed in SEEDS:
        rules = build_rules(seed)
        grammar = build_grammar_from_rules(rules)
        parser = Parser(grammar, DelveSearch(grammar, "admissible"))
        for words in map(list, ("", "a", "bc", "cab", "abab")):
            parses = parser.parse(words)
            expected_count = compute_sentence_weight(rules, words, sum, lambda rule: 1)
            assert parses.count == (math.inf if expected_count >= 10**60 else expected_count)
            if not expected_count:
                continue
            parsed_count += 1
            expected_score = compute_log(compute_sentence_weight(rules, words, max))
            assert parses.best.score == pytest.approx(expected_score)
            for parse in parses.n_best(5):
                rule_score = sum(math.log(node.rule.weight) for node in parse.root.list_postorder())
                assert parse.words == words
                assert parse.score == pytest.approx(rule_score)
    assert parsed_count >= 40


@pytest.mark.parametrize("predicts", [True, False])
def test_stack_decoder_matches_chart_on_lattices(predicts):
    parsed_count = 0
    for seed in SEEDS:
        parser = Parser(build_grammar_from_rules(build_rules(seed)))
        errors = Errors(0.1, 0.05, 0.02) if seed % 2 else Errors()
        observations, _ = parser.observe_lattice(build_random_lattice(seed, states=5), errors)
        parsed_count += compare_with_chart(parser, observations, predicts=predicts) > 0
    assert parsed_count >= 15


def test_stack_decoder_matches_chart_on_ctc_frames():
    parsed_count = 0
    for seed in SEEDS:
        parser = Parser(build_grammar_from_rules(build_rules(seed)))
        width = len(parser.grammar.network.words) - OTHER
        frames = np.log(np.random.default_rng(seed).dirichlet(np.ones(width), 4))
        parsed_count += compare_with_chart(parser, build_frame_observations(frames, ends=True)) > 0
    assert parsed_count >= 18


def test_stack_decoder_finds_best_parse_that_satisfies_target():
    comparison_count = changed_count = 0
    for seed in SEEDS:
        grammar = build_grammar_from_rules(build_rules(seed))
        lattice = build_random_lattice(seed, states=5)
        parses = Parser(grammar).parse(lattice).n_best(200)
        for target in "ABC":
            matches = [parse for parse in parses if f"({target} " in parse.tree.replace(")", " ")]
            if not matches:
                continue
            restricted = grammar.with_target(target)
            actual = Parser(restricted, DelveSearch(restricted, "admissible")).parse(lattice).best
            assert actual.score == pytest.approx(matches[0].score)
            comparison_count += 1
            changed_count += actual.score < parses[0].score - 1e-6
    assert comparison_count >= 25
    assert changed_count >= 10


@pytest.mark.parametrize(
    ("text", "expected_count"),
    [
        ("the dog barks", 1),
        ("the dog bark", 0),
        ("the sheep ran and a few dogs bark and the dog ran", 4),
    ],
)
def test_stack_decoder_enforces_selectional_constraints(grammar, text, expected_count):
    rules = """
        S -> NP[n=?n] V[n=?n] | S 'and' S
        NP[n=?n] -> Det N[n=?n]
        Det -> 'the' | 'a few'
        N[n=sg] -> 'dog' | 'sheep'
        N[n=pl] -> 'dogs' | 'sheep'
        V[n=sg] -> 'barks' | 'ran'
        V[n=pl] -> 'bark' | 'ran'
    """
    parser = Parser(grammar(rules))
    assert compare_with_chart(parser, observe_words(parser, text.split())) == expected_count


@pytest.mark.parametrize("search", ["delve-exact", "delve", "chart"])
@pytest.mark.parametrize("seed", range(3))
def test_phoneme_n_best_matches_exhaustive_dtw(grammar, seed, search):
    channel = build_toy_channel(seed)
    toy = grammar(TOY_GRAMMAR)
    phones = channel.transmit("k a t a t k o t", np.random.default_rng(seed))
    sentences = set(map(tuple, itertools.islice(semlat.Language(toy).sample_sentences(), 3000)))
    expected = []
    for words in sentences:
        alignment_score = max(
            compute_alignment_score(channel, " ".join(pronunciations), phones)
            for pronunciations in itertools.product(*(LEXICON[word] for word in words))
        )
        for parse in Parser(toy).parse(words):
            expected.append(parse.score + channel.logprob[0, 0] + alignment_score)
    recogniser = PhonemeRecogniser(toy, channel, build_toy_lexicon(), beam=25, search=search)
    actual = get_scores(recogniser.n_best(phones, 6))
    assert len(actual) == 6
    assert actual == pytest.approx(sorted(expected, reverse=True)[:6])


@pytest.mark.parametrize("search", ["delve", "delve-exact", "delve-expected"])
@pytest.mark.parametrize("soft", [False, True])
def test_stack_decoder_decodes_ctc_with_every_heuristic(grammar, search, soft):
    calls = grammar("S[who=?w] -> 'call' N[v=?w]\nN[v=$words] -> 'ann' | 'anna' | 'bob'")
    recogniser = semlat.CtcRecogniser(calls, semlat.Speller(LETTERS), search=search, soft=soft)
    assert recogniser(build_text_frames("call anna")).understanding.meaning == {"who": "anna"}


def test_prediction_reduces_expansions_and_preserves_score():
    grammar = semlat.load_grammar(COFFEE_GRAMMAR)
    pronunciations = {word: [list(word)] for word in grammar.vocabulary}
    letters = sorted(set("".join(pronunciations)))
    channel = semlat.Channel(letters, 0.9 * np.eye(len(letters) + 1) + 0.1 / (len(letters) + 1))
    recogniser = PhonemeRecogniser(grammar, channel, Pronunciations(pronunciations), search="delve")
    observations = observe_phones(recogniser, list("brewalargelottewithsomsugar"))
    search = DelveSearch(recogniser.token_grammar.parser.grammar)
    baseline = DelveSearch(recogniser.token_grammar.parser.grammar, predicts=False)
    expected = baseline.find_best_derivation(observations, 15)
    assert search.find_best_derivation(observations, 15).score == pytest.approx(expected.score)
    assert baseline.expansion_count > 5 * search.expansion_count


def test_stack_decoder_warns_and_returns_result_at_limit(toy_recogniser, caplog):
    observations = observe_phones(toy_recogniser, "k a t a t k o t")
    search = DelveSearch(toy_recogniser.token_grammar.parser.grammar, limit=256)
    actual = search.find_best_derivation(observations)
    assert search.reached_limit
    assert "best so far" in caplog.text
    expected = toy_recogniser.token_grammar.selector(observations, math.inf)
    assert actual.score == pytest.approx(expected.score)


def test_stack_decoder_leaves_no_uninitialized_record_when_workspace_is_full(grammar):
    """`clear_workspace` indexes by each record's `slot` with no bounds check."""
    rules = (f"S -> N{index} 'a'\nN{index} -> 'b' N{index} | 'c'" for index in range(12))
    parser = Parser(grammar("\n".join(rules)))
    search = DelveSearch(parser.grammar, "admissible", limit=16)
    invalid_slot = 1 << 20
    with search.workspaces.acquire() as state:
        state.workspace.entries["slot"] = state.workspace.goals["slot"] = invalid_slot
    assert search.find_best_derivation(observe_words(parser, "bca")) is None
    assert search.reached_limit
    assert state.entries["slot"].max() < invalid_slot


@pytest.mark.parametrize(("beam", "expects_deletions"), [(1.0, False), (20.0, True)])
def test_stack_decoder_shares_beam_across_deletion_counts(toy_recogniser, beam, expects_deletions):
    observations = observe_phones(toy_recogniser, "k a t")
    search = DelveSearch(toy_recogniser.token_grammar.parser.grammar)
    assert search.find_best_derivation(observations, beam)
    with search.workspaces.acquire() as state:
        nodes = state.entries["node"]
    deletion_counts = nodes[nodes < observations.row[-1]] % (MAX_CONSECUTIVE_DELETIONS + 1)
    assert deletion_counts.any() == expects_deletions


def test_parse_command_gives_same_output_for_chart_and_delve(cli, write_file):
    text = "brew a large dark roast latte with some sugar\nbrew a large small latte"
    path = write_file("text", text)

    def run_parse(search):
        lines = cli("parse", path, "--grammar", COFFEE_GRAMMAR, "--search", search).out.splitlines()
        return [json.loads(line, parse_float=lambda text: round(float(text), 6)) for line in lines]

    expected = run_parse("chart")
    assert [record["in_grammar"] for record in expected] == [True, False]
    assert run_parse("delve") == expected
