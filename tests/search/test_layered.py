"""The searches over HMM layers against brute force and a single grammar of all the layers."""

import itertools
import math
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

from reference_grammars import (
    build_grammar_from_rules,
    build_random_rules,
    compute_log,
    compute_sentence_weight,
)
from semlat import Parser, SemlatError
from semlat.frontends.features import FeatureSettings
from semlat.frontends.hmm import (
    PAUSE_UNITS,
    HmmModel,
    build_left_to_right_hmms,
    build_lexicon_layer,
    build_word_loop,
)
from semlat.grammar.automaton import build_automaton
from semlat.grammar.determinization import determinize_automaton
from semlat.grammar.network import END, OTHER
from semlat.grammar.regular import FINISHED
from semlat.learning.hmm.augmentation import AugmentedCopy
from semlat.learning.hmm.reestimation import Counts
from semlat.search.forest.forest import Forest
from semlat.search.observations import NO_REPEAT, build_observations

PAUSE_COUNT = len(PAUSE_UNITS)


def build_random_model(seed, words="abc", state_range=(1, 4)):
    """Build words that share four units, with one or two pronunciations per word."""
    random = np.random.default_rng(seed)
    state_counts = random.integers(*state_range, size=4).tolist()
    pronunciations = [
        [
            random.integers(4, size=random.integers(1, 3)).tolist()
            for _ in range(random.integers(1, 3))
        ]
        for _ in words
    ]
    lexicon, hmms = (
        layer.with_estimated_weights(random.random(len(layer)) + 0.1)
        for layer in (
            build_lexicon_layer(pronunciations),
            build_left_to_right_hmms(state_counts, PAUSE_COUNT),
        )
    )
    pause = np.log(random.dirichlet(np.ones(PAUSE_COUNT + 1)))
    vectors = random.normal(size=(PAUSE_COUNT + sum(state_counts), 2))
    return HmmModel(
        FeatureSettings(),
        list(words),
        list("pqrs"),
        lexicon,
        hmms,
        pause,
        np.zeros(2),
        np.eye(2),
        vectors,
        scale=1.0,
    )


def build_random_scores(model, seed, frame_count):
    return 3 * np.random.default_rng(seed).normal(size=(frame_count, len(model.vectors)))


def build_random_frames(model, seed, frame_count):
    return model.compute_label_scores(build_random_scores(model, seed, frame_count))


def parse_flattened(model, grammar, scores):
    """Parse with every layer as ordinary rules, and one arc per frame and reference vector."""
    parser = Parser(model.stacked_under(grammar))
    labels = np.array([parser.get_label(f"v{index}") for index in range(scores.shape[1])])
    order = [index for index in np.argsort(labels) if labels[index] > OTHER]
    nodes = np.arange(len(scores) + 2)
    observations = build_observations(
        row=nodes,
        repeat=np.full(len(nodes), NO_REPEAT),
        first_arc=np.minimum(nodes * len(order), len(scores) * len(order) + 1),
        label=[*np.tile(labels[order], len(scores)), END],
        target=[*np.repeat(nodes[1:-1], len(order)), nodes[-1]],
        score=[*scores[:, order].ravel(), 0.0],
    )
    return parser, parser.parse_observations(observations, [""] * len(observations.label), math.inf)


def score_symbol(layer, symbol, score_terminal, begin, end, max_terminal_frames):
    """Return the best score of `symbol` over frames [begin, end), by exhaustive search."""
    if symbol == FINISHED or begin == end:
        return 0.0 if symbol == FINISHED and begin == end else -math.inf
    return max(
        layer.weight[rule]
        + score_terminal(layer.terminal[rule], begin, split)
        + score_symbol(
            layer, layer.following[rule], score_terminal, split, end, max_terminal_frames
        )
        for rule in np.flatnonzero(layer.lhs == symbol)
        for split in range(begin + 1, min(begin + max_terminal_frames, end) + 1)
    )


def compute_brute_force_score(model, rules, scores):
    frame_count = len(scores)

    def score_vector(terminal, begin, _):
        return scores[begin, terminal]

    def score_unit(terminal, begin, end):
        return score_symbol(model.hmms, terminal, score_vector, begin, end, 1)

    pause_scores = (scores[:, :PAUSE_COUNT] + model.pause[:-1]).max(axis=1)
    spans = list(itertools.combinations(range(frame_count + 1), 2))
    word_scores = {
        (word, *span): score_symbol(model.lexicon, symbol, score_unit, *span, frame_count)
        for word, symbol in model.word_ids.items()
        for span in spans
    }

    def score_words(words, first_frame):
        if not words:
            return pause_scores[first_frame:].sum() + model.pause[-1]
        alternatives = (
            pause_scores[first_frame:begin].sum()
            + word_scores[words[0], begin, end]
            + score_words(words[1:], end)
            for begin, end in spans
            if begin >= first_frame
        )
        return model.pause[-1] + max(alternatives, default=-math.inf)

    return max(
        score_words(words, 0) + compute_log(compute_sentence_weight(rules, words, max))
        for length in range(frame_count + 1)
        for words in itertools.product(model.words, repeat=length)
    )


def get_score(derivation):
    return derivation.score if derivation else -math.inf


@pytest.fixture
def checksum_grammar(grammar):
    """Twelve digits (a=0, b=1, c=2) whose value in base 2 is a multiple of 7."""
    lines = [
        f"N{length + 1}[r={(2 * remainder + digit) % 7}] -> N{length}[r={remainder}] '{word}'"
        for length in range(12)
        for remainder in range(7)
        for digit, word in enumerate("abc")
    ]
    return grammar("\n".join(["S -> N12[r=0]", "N0[r=0] ->", *lines]))


@pytest.mark.parametrize("seed", range(12))
def test_layered_searches_match_brute_force(seed):
    rules = build_random_rules(seed, "regular", "ab")
    model = build_random_model(seed, "ab")
    layered = model.build_search(build_grammar_from_rules(rules))
    scores = build_random_scores(model, seed, 4)
    expected = pytest.approx(compute_brute_force_score(model, rules, scores), abs=1e-5)
    for search in (
        layered.finite_state,
        layered.chart,
        layered.create_chart(skips_determinization=True),
    ):
        assert get_score(search.search(model.compute_label_scores(scores), math.inf)) == expected


@pytest.mark.parametrize("shape", ["regular", "any"])
@pytest.mark.parametrize("seed", range(15))
def test_layered_searches_match_flattened_grammar(seed, shape):
    grammar = build_grammar_from_rules(build_random_rules(seed, shape))
    model = build_random_model(seed)
    layered = model.build_search(grammar)
    scores = build_random_scores(model, seed, 25)
    _, parses = parse_flattened(model, grammar, scores)
    expected = pytest.approx(get_score(parses.derivation), abs=1e-4)
    searches = [
        layered.chart,
        layered.create_chart(skips_determinization=True),
        layered.select_search("auto"),
    ]
    if layered.automaton:
        searches.append(layered.finite_state)
    for search in searches:
        assert get_score(search.search(model.compute_label_scores(scores), math.inf)) == expected


@pytest.mark.parametrize("seed", range(6))
def test_layered_searches_agree_when_items_share_words(seed, checksum_grammar):
    model = build_random_model(seed, state_range=(3, 7))
    layered = model.build_search(checksum_grammar)
    frames = build_random_frames(model, seed, 150)
    expected = layered.finite_state.search(frames, math.inf)
    for chart in (layered.chart, layered.create_chart(skips_determinization=True)):
        for beam in (math.inf, 150):
            actual = chart.search(frames, beam)
            assert actual.score == pytest.approx(expected.score, abs=1e-3)
            assert actual.steps[:, 1].tolist() == expected.steps[:, 1].tolist()


@pytest.mark.parametrize("seed", range(6))
def test_layered_chart_has_no_more_search_errors_than_viterbi(seed, checksum_grammar):
    model = build_random_model(seed, state_range=(3, 7))
    layered = model.build_search(checksum_grammar)
    win_count = loss_count = 0
    for frame_seed, beam in itertools.product(range(10), (15, 25)):
        frames = build_random_frames(model, frame_seed, 90)
        chart_score = get_score(layered.chart.search(frames, beam))
        viterbi_score = get_score(layered.finite_state.search(frames, beam))
        win_count += chart_score > viterbi_score + 1e-3
        loss_count += chart_score < viterbi_score - 1e-3
    assert win_count >= loss_count


def test_chart_keeps_low_scoring_item_that_shares_word_hypothesis(grammar):
    """The paper's figure 1: within x, the path through b is 6 nats below the path through c."""
    hmms = build_left_to_right_hmms([1] * 6, PAUSE_COUNT)
    model = replace(
        build_random_model(0, "abcxyz"),
        lexicon=build_lexicon_layer([[[unit]] for unit in range(6)]),
        hmms=replace(hmms, weight=0 * hmms.weight),
        pause=np.zeros(PAUSE_COUNT + 1),
    )
    rows = [{"a": 0, "b": -3, "c": 0}, {"x": -3, "c": 0}, {"x": 0, "c": -9}, {"z": 0}]
    scores = np.array([[row.get(word, -np.inf) for word in "---abcxyz"] for row in rows])
    frames = model.compute_label_scores(scores)
    layered = model.build_search(grammar("S -> 'a' 'x' 'y' | 'b' 'x' 'z' | 'c' 'c' 'c' 'y'"))
    assert layered.finite_state.search(frames, 5) is None
    assert layered.chart.search(frames, 5).score == pytest.approx(-6 - math.log(3))


def test_layered_garbage_collection_frees_items_and_preserves_score(checksum_grammar):
    model = build_random_model(1, state_range=(6, 12))
    layered = model.build_search(checksum_grammar)
    frames = build_random_frames(model, 0, 400)
    baseline = layered.create_chart()
    expected = baseline.get_derivation(baseline.parse(frames, 100, keeps_forest=True))
    chart = layered.create_chart()
    chart.collects_every_frame = True
    assert chart.search(frames, 100).score == pytest.approx(expected.score)
    peak_count, total_count = chart.item_counts
    assert 20 * peak_count < total_count


def test_frame_search_preserves_path_across_history_collection():
    model = build_random_model(2)
    layered = model.build_search(build_word_loop("abc"))
    frames = build_random_frames(model, 0, 20_000)
    expected = layered.chart.search(frames, 12)
    assert layered.finite_state.search(frames, 12).steps.tolist() == expected.steps.tolist()
    assert layered.select_search("auto") is layered.finite_state


def test_layered_forest_contains_every_sentence(grammar):
    model = build_random_model(3)
    frames = build_random_frames(model, 0, 14)
    word_pairs = grammar("S -> W W\nW -> 'a' | 'b' | 'c'")
    chart = model.build_search(word_pairs).create_chart(skips_determinization=True)
    forest = Forest(chart, chart.parse(frames, math.inf, keeps_forest=True))
    best_scores = {}
    for derivation in forest.iterate_derivations():
        words = tuple(
            word_pairs.network.words[label] for label in derivation.scans[:, 0] if label > OTHER
        )
        best_scores.setdefault(words, derivation.score)
        if len(best_scores) == 9:
            break
    for words in itertools.product("abc", repeat=2):
        aligner = model.build_search(grammar(f"S -> '{' '.join(words)}'")).finite_state
        expected = aligner.search(frames, math.inf).score - math.log(9)
        assert best_scores[words] == pytest.approx(expected, abs=1e-5)


def test_finite_state_search_rejects_center_recursion(grammar):
    layered = build_random_model(0).build_search(grammar("S -> 'a' S 'b' | 'c'"))
    with pytest.raises(SemlatError, match="not finite-state"):
        layered.select_search("finite-state")


@pytest.mark.parametrize("seed", range(8))
def test_training_counts_match_forest(seed, grammar):
    model = build_random_model(seed)
    frames = np.random.default_rng(seed).normal(size=(16, 2))
    counts = Counts(model, {(0, 1, 0): [AugmentedCopy(frames, None)]})
    scores = model.compute_vector_scores(frames)
    parser, parses = parse_flattened(model, grammar("S -> 'a' 'b' 'a'"), scores)
    rules = parser.grammar.network.tables.rules
    expected = np.bincount(rules["source"] + 1, parses.forest.compute_rule_counts(len(rules)))
    actual = np.concatenate((counts.lexicon, counts.hmms, counts.pause[:-1]))
    assert actual == pytest.approx(expected[-len(actual) :], abs=1e-6)
    assert counts.inside == pytest.approx(parses.inside)
    assert counts.frames.sum() == pytest.approx(len(frames))


@pytest.mark.parametrize("seed", range(20))
def test_determinization_preserves_sentence_weights(seed):
    rules = build_random_rules(seed, "regular")
    network = build_grammar_from_rules(rules).network
    first_arc, arc_labels, targets, weights = determinize_automaton(build_automaton(network, 10**5))
    for words in itertools.product("abc", repeat=seed % 4):
        paths = [(0, 0.0)]
        for label in [*map(network.word_ids.get, words), END]:
            paths = [
                (targets[arc], score + weights[arc])
                for state, score in paths
                for arc in range(*first_arc[state : state + 2])
                if arc_labels[arc] == label
            ]
        expected = compute_log(compute_sentence_weight(rules, words, max))
        assert max((score for _, score in paths), default=-math.inf) == pytest.approx(expected)


def test_word_loop_expands_to_one_copy_of_each_word():
    model = build_random_model(0)
    layered = model.build_search(build_word_loop("abc"))
    word_state_count = (~model.word_layer.is_start).sum()
    expected = word_state_count + len(layered.automaton.first_arc)
    assert len(layered.finite_state.graph.states) == expected


@pytest.mark.parametrize("method", ["chart", "finite-state"])
def test_layered_search_is_shareable_and_pickles(checksum_grammar, method):
    def find_steps(search, frames):
        return search.search(frames, 100).steps.tolist()

    model = build_random_model(1)
    search = model.build_search(checksum_grammar).select_search(method)
    inputs = [build_random_frames(model, seed, 100) for seed in range(40)]
    expected = [find_steps(search, frames) for frames in inputs]
    for shared in (search, pickle.loads(pickle.dumps(search))):
        with ThreadPoolExecutor(4) as executor:
            assert list(executor.map(find_steps, [shared] * len(inputs), inputs)) == expected
