"""The chart parser and its forest against brute force and the finite-state search."""

import itertools
import math

import numba
import numpy as np
import pytest

from reference_grammars import (
    build_grammar_from_rules,
    build_random_rules,
    compute_log,
    compute_sentence_weight,
)
from reference_implementations import (
    build_random_lattice,
    compute_edit_distance,
    compute_sentence_scores,
    enumerate_paths,
)
from semlat import Errors, InputError, Parser, WordStream, load_grammar
from semlat.grammar.automaton import expand_grammar
from semlat.grammar.network import END, OTHER, CompiledGrammar
from semlat.search.observations import build_frame_observations, build_word_observations
from semlat.search.selection import SearchSelector

SHORT_SENTENCES = [
    list(words) for length in range(4) for words in itertools.product("abc", repeat=length)
]


def get_best_score(parses):
    return parses.best.score if parses else -math.inf


def compute_reference_score(rules, words, combine):
    return compute_log(compute_sentence_weight(rules, words, combine))


def is_viable_prefix(rules, words):
    """Search leftmost derivations. Every symbol of a random grammar is productive."""
    visited = set()
    stack = [((rules[0].lhs,), 0)]
    while stack:
        form, position = stack.pop()
        if position == len(words):
            return True
        key = repr(form), position
        if not form or key in visited:
            continue
        visited.add(key)
        if not isinstance(form[0], str):
            stack += [
                ((rule.rhs + form[1:])[:6], position) for rule in rules if rule.lhs == form[0]
            ]
        elif form[0] == words[position]:
            stack.append((form[1:], position + 1))
    return False


@pytest.mark.parametrize("seed", range(40))
def test_chart_matches_brute_force_on_text(seed):
    rules = build_random_rules(seed)
    parser = Parser(build_grammar_from_rules(rules))
    for words in [*SHORT_SENTENCES[seed % 7 :: 7], list("abab")]:
        parses = parser.parse(words)
        assert get_best_score(parses) == pytest.approx(compute_reference_score(rules, words, max))
        assert parses.inside == pytest.approx(compute_reference_score(rules, words, sum), abs=1e-6)
        count = compute_sentence_weight(rules, words, sum, lambda rule: 1)
        assert parses.count == (math.inf if count >= 10**60 else count)


@pytest.mark.parametrize("seed", range(40))
def test_n_best_is_sorted_and_distinct(seed):
    parser = Parser(build_grammar_from_rules(build_random_rules(seed)))
    for words in SHORT_SENTENCES[1::5]:
        parses = parser.parse(words)
        n_best = parses.n_best(60)
        assert len(n_best) == min(60, parses.count) == len({repr(parse.root) for parse in n_best})
        scores = [
            sum(math.log(node.rule.weight) for node in parse.root.list_postorder())
            for parse in n_best
        ]
        assert [parse.score for parse in n_best] == pytest.approx(scores)
        assert scores == pytest.approx(sorted(scores, reverse=True))
        assert all(parse.words == words for parse in n_best)
        if 0 < parses.count <= 60:
            assert np.logaddexp.reduce(scores) == pytest.approx(parses.inside)


@pytest.mark.parametrize("seed", range(40))
def test_chart_matches_brute_force_on_lattices(seed):
    rules = build_random_rules(seed)
    lattice = build_random_lattice(seed, states=5)
    paths = [
        (lattice.totals[path].sum(), " ".join(lattice.words(np.array(path))))
        for path in enumerate_paths(lattice)
    ]

    def compute_path_scores(combine):
        grammar_scores = {
            text: compute_reference_score(rules, text.split(), combine)
            for text in compute_sentence_scores(lattice)
        }
        return [score + grammar_scores[text] for score, text in paths]

    parses = Parser(build_grammar_from_rules(rules)).parse(lattice)
    assert get_best_score(parses) == pytest.approx(max(compute_path_scores(max)))
    assert parses.inside == pytest.approx(np.logaddexp.reduce(compute_path_scores(sum)), abs=1e-6)


@pytest.mark.parametrize("errors", [Errors(), Errors(0.1, 0.05, 0.02)])
@pytest.mark.parametrize("seed", range(40))
def test_finite_state_search_matches_chart(seed, errors):
    parser = Parser(build_grammar_from_rules(build_random_rules(seed, "regular")))
    chart = SearchSelector(parser, "chart", 0)
    finite_state = SearchSelector(parser, "finite-state", 0)
    for lattice in map(build_random_lattice, range(15)):
        observations, _ = parser.observe_lattice(lattice, errors)
        expected = chart(observations, math.inf)
        actual = finite_state(observations, math.inf)
        assert (actual and actual.score) == pytest.approx(expected and expected.score)


def test_selector_uses_chart_for_center_recursion(grammar):
    parser = Parser(grammar("S -> 'a' S 'b' | "))
    assert expand_grammar(parser.grammar.feature_free) is None
    observations = build_word_observations([*map(parser.get_label, "aabb"), END])
    assert SearchSelector(parser, "auto", 10**6)(observations, 10) is not None


def test_error_correction_finds_nearest_sentence(grammar):
    sentences = ["a b c", "b b", "c a b a"]
    parser = Parser(grammar("S -> " + " | ".join(map(repr, sentences))))
    for words in SHORT_SENTENCES[4:]:
        best = parser.parse(words, Errors(0.01, 0.01, 0.01)).best
        distance = min(compute_edit_distance(words, sentence.split()) for sentence in sentences)
        assert best.score == pytest.approx(math.log(0.01**distance / 3))
        assert compute_edit_distance(words, best.words) == distance


def test_parse_count_is_exact_beyond_float_precision(grammar):
    assert Parser(grammar("S -> S S | 'a'")).parse(["a"] * 41).count == math.comb(80, 40) // 41


def test_chart_predicts_shared_symbol_once(grammar):
    def count_entries_per_word(caller_count):
        rules = "".join(f"S -> A{i} Long 'end{i}'\nA{i} -> 'go'\n" for i in range(caller_count))
        parser = Parser(grammar(rules + "Long -> Long 'x' | 'x'"))
        counts = []
        for length in (1, 2):
            assert parser.find_best_parse(["go", *"x" * length, "end0"])
            with parser.charts.acquire() as chart:
                counts.append(chart.total_entry_count)
        return counts[1] - counts[0] - caller_count  # Each Long advances each caller once.

    assert count_entries_per_word(50) == count_entries_per_word(1)


def test_chart_keeps_low_scoring_item_that_shares_goal(grammar):
    """The paper's figure 1: within X, the worse waiting item is 5 nats below the best path."""
    rules = (
        "S -> 'a' X 'y' [0.4] | A X 'z' [0.02] | 'a' 'x' 'w' 'w' [0.4]\nA -> 'a'\nX -> 'x' 'v' 'v'"
    )
    parser = Parser(grammar(rules))
    frames = [{"a": 0}, {"x": 0}, {"w": 0, "v": -2}, {"": 0}, {"v": 0}, {"z": 0}]
    columns = ["", *parser.grammar.network.words[OTHER + 1 :]]
    scores = np.array([[frame.get(word, -np.inf) for word in columns] for frame in frames])
    derivation = parser.find_best_derivation(build_frame_observations(scores, ends=True), beam=4)
    assert derivation.score == pytest.approx(math.log(0.02) - 2)


def test_garbage_collection_frees_entries_and_preserves_tree(grammar):
    rules = "S -> S W | W\n" + "".join(f"W -> V{i}\nV{i} -> 'a' 'b' 'c{i}'\n" for i in range(200))
    parser = Parser(grammar(rules))
    words = [word for i in range(200) for word in ("a", "b", f"c{i}")]
    actual = parser.find_best_parse(words)
    with parser.charts.acquire() as chart:
        assert 0 < chart.peak_entry_count * 20 < chart.total_entry_count
    assert actual.tree == parser.parse(words).best.tree


@pytest.mark.parametrize("seed", range(15))
def test_word_stream_predicts_exactly_the_viable_words(seed):
    grammar = build_grammar_from_rules(build_random_rules(seed))
    stream = WordStream(grammar)
    rules = grammar.definition.rules
    for words in SHORT_SENTENCES[:13]:
        stream.reset()
        for word in words:
            assert stream.next_words == stream.next_words  # Prediction does not change the chart.
            stream.feed(word)
        assert stream.next_words == [
            word for word in "abc" if is_viable_prefix(rules, [*words, word])
        ]
        assert bool(stream.parse) == bool(compute_sentence_weight(rules, words, max))


def test_word_stream_predictions_respect_features(grammar):
    rules = """
        S -> N[n=?n] V[n=?n]
        N[n=sg] -> 'it'
        N[n=pl] -> 'we'
        V[n=sg] -> 'is'
        V[n=pl] -> 'are'
    """
    stream = WordStream(grammar(rules))
    stream.feed("We")
    assert stream.next_words == ["are"]


def test_stored_grammar_keeps_numba_types(grammar, tmp_path):
    network = grammar("S -> 'a'").network
    np.savez(tmp_path / "network.npz", **network.to_arrays())
    stored = CompiledGrammar.from_arrays(np.load(tmp_path / "network.npz"))
    assert numba.typeof(stored.tables) == numba.typeof(network.tables)


def test_parser_rejects_sentence_over_word_limit(grammar):
    with pytest.raises(InputError, match="10,001 words, over the limit of 10,000"):
        Parser(grammar("S -> S S | 'a'")).parse(["a"] * 10_001)


@pytest.mark.parametrize("name", ["atis", "commandtalk"])
def test_parse_counts_match_published_counts(data, name, caplog):
    directory = data / f"grammars/nltk-{name}"
    lines = (directory / f"{name}_sentences.txt").read_text("latin-1").splitlines()
    cases = [line.split(":", 1) for line in lines if line.strip() and not line.startswith("#")]
    for _ in ("compiled", "cached"):
        parser = Parser(load_grammar(directory / f"{name}.cfg", encoding="latin-1"))
        assert [parser.parse(text).count for _, text in cases] == [int(count) for count, _ in cases]
    assert caplog.text.count("DYNAMIC_") == (2 * 24 if name == "commandtalk" else 0)
