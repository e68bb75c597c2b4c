"""Objects that threads share, and their pickled copies, give the sequential results."""

import copy
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import get_args

import numpy as np
import pytest

import semlat
from reference_implementations import build_random_lattice, build_random_ngrams, format_arpa
from semlat.grammar.network import END, OTHER
from semlat.lattice import Result
from semlat.search.earley.kernels import parse_nodes
from semlat.search.observations import build_frame_observations, build_word_observations
from semlat.search.selection import Method, SearchSelector, create_delve_search

GRAMMAR = """
S[first=?v] -> Item[kind=?k, v=?v] Item[kind=?k] | Item[v=?v] Rest
Rest -> 'a' Rest | 'b' Rest | 'c' Rest | 'c'
Item[kind=x, v=$words] -> 'a' | 'a' 'b'
Item[kind=y, v=$words] -> 'b' | 'c'
"""


@pytest.fixture(autouse=True)
def _shorten_switch_interval():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def copy_by_pickle(instance):
    return pickle.loads(pickle.dumps(instance, protocol=4))  # which drops read-only flags


def assert_shareable(instance, compute, inputs):
    expected = [compute(instance, value) for value in inputs]
    assert len(set(map(repr, expected))) > len(inputs) // 4
    for shared in (instance, copy_by_pickle(instance)):
        with ThreadPoolExecutor(4) as executor:
            assert list(executor.map(compute, [shared] * len(inputs), inputs)) == expected


def generate_sentences(count):
    random = np.random.default_rng(0)
    lengths = random.integers(1, 60, count)
    return [[*random.choice(list("abc"), length).tolist(), "c"] for length in lengths]


def summarize_derivation(derivation):
    return derivation and (derivation.score, derivation.steps.tolist())


@pytest.mark.parametrize("method", ["chart", "delve", "delve-exact"])
def test_parser_is_shareable(method):
    def summarize_parses(parser, words):
        parses = parser.parse(words)
        return (
            parses.count,
            [parse.as_dict() for parse in parses.n_best(2)],
            parser.find_best_parse(words).tree,
        )

    grammar = semlat.Grammar.from_string(GRAMMAR)
    parser = semlat.Parser(grammar, create_delve_search(grammar, method))
    assert_shareable(parser, summarize_parses, generate_sentences(100))


@pytest.mark.parametrize("method", get_args(Method))
def test_search_selector_is_shareable(method):
    parser = semlat.Parser(semlat.Grammar.from_string(GRAMMAR))
    width = len(parser.grammar.network.words) - OTHER
    random = np.random.default_rng(0)
    inputs = [
        build_word_observations([*map(parser.get_label, words), END])
        for words in generate_sentences(60)
    ]
    inputs += [
        build_frame_observations(-random.exponential(3, (30, width)), True) for _ in range(60)
    ]
    assert_shareable(
        SearchSelector(parser, method, 10_000),
        lambda search, observations: summarize_derivation(search(observations, 15.0)),
        inputs,
    )


def test_parses_outlive_later_calls():
    parser = semlat.Parser(semlat.Grammar.from_string(GRAMMAR))
    words = ["a", "b", "c"]
    expected = [parse.as_dict() for parse in parser.parse(words)]
    parses = parser.parse(words)
    parser.parse(["c"] * 30)
    assert [parse.as_dict() for parse in parses] == expected
    assert len(expected) == 2


def test_grammar_targets_are_shareable():
    names = [f"name{index}" for index in range(20)]  # more than the cache of targets holds
    grammar = semlat.Grammar.from_string("S[v=$words] -> " + " | ".join(map(repr, names)))
    assert_shareable(
        grammar, lambda shared, name: shared.with_target(f"S[v={name}]").vocabulary, names * 3
    )


@pytest.mark.parametrize("filler_count", [0, 6000], ids=["compiled", "cached"])
def test_grammar_pickles_with_list_and_target(grammar, filler_count):
    text = "S[who=?w] -> Verb Name[value=?w]\nVerb -> 'call' | Text\nText -> 'text'\n"
    text += "".join(f"Verb -> 'filler{index}'\n" for index in range(filler_count))
    original = grammar(text, lists={"Name": {"Ann": 1}}).with_target("Text")
    assert semlat.Parser(original).find_best_parse(["text", "ann"])
    signature_count = len(getattr(parse_nodes, "signatures", ()))

    restored = copy_by_pickle(original)
    assert restored.targets == ("Text",)
    assert semlat.Parser(restored).find_best_parse(["text", "ann"]).meaning == {"who": 1}
    assert semlat.Parser(restored).find_best_parse(["call", "ann"]) is None
    relisted = restored.unrestricted.with_list("Name", {"Bob": 2})
    assert semlat.Parser(relisted).find_best_parse(["call", "bob"]).meaning == {"who": 2}
    assert len(getattr(parse_nodes, "signatures", ())) == signature_count


def test_ngram_rescorer_is_shareable(write_file):
    model = semlat.load_lm(write_file("lm.arpa", format_arpa(build_random_ngrams(0, 3))))
    assert_shareable(
        semlat.NgramRescorer(model),
        lambda rescorer, lattice: Result.from_best_path(rescorer.expand(lattice, 10.0)).scores,
        [build_random_lattice(seed) for seed in range(60)],
    )


def test_semantic_scorer_is_shareable():
    words = ("ship", "sail", "reef", "sale", "Harbours")
    assert_shareable(
        semlat.SemanticScorer(context="a voyage at sea"),
        lambda scorer, lattice: Result.from_best_path(next(scorer.score_arcs([lattice]))).scores,
        [build_random_lattice(seed, words) for seed in range(40)],
    )


@pytest.mark.parametrize("load_model", [semlat.load_lm, semlat.load_dictionary])
def test_bundled_model_pickles_by_reference(load_model):
    assert len(pickle.dumps(load_model())) < 200


def test_modified_dictionary_pickles_by_value():
    dictionary = copy.copy(semlat.load_dictionary())
    dictionary.lexicon = dictionary.lexicon.with_ids({"zzz": dictionary.lexicon.find_id("ship")})
    restored = copy_by_pickle(dictionary)
    assert restored.lemma("zzz") == "ship"
    assert restored.lexicon.encode_words(["zzz"])[0] == dictionary.lexicon.find_id("zzz")
