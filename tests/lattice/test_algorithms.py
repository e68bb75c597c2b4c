import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from reference_implementations import (
    build_random_lattice,
    compute_edit_distance,
    compute_sentence_scores,
    enumerate_paths,
    seeds,
)
from semlat import InputError
from semlat.lattice import (
    END,
    Graph,
    Result,
    best_path,
    build_lattice,
    from_hypotheses,
    n_best,
    oracle_path,
    posteriors,
    prune,
)
from semlat.lattice.paths import build_path_union


def build_from_arcs(*arcs, times=None):
    source, target, words, scores = zip(*arcs, strict=True)
    source, target = np.array(source), np.array(target)
    arc_times = times and (np.array(times)[source], np.array(times)[target])
    input_graph = Graph(
        0,
        source,
        target,
        np.arange(len(arcs)),
        words,
        {"score": np.array(scores, float)},
        arc_times,
    )
    return build_lattice("utt", input_graph, {"score": 1.0})


@given(seeds)
def test_build_lattice_returns_sorted_connected_readonly_arrays(seed):
    lattice = build_random_lattice(seed)
    assert (lattice.source < lattice.target).all()
    assert (np.diff(lattice.source) >= 0).all()
    assert {arc for path in enumerate_paths(lattice) for arc in path} == set(
        range(lattice.num_arcs)
    )
    with pytest.raises(ValueError, match="read-only"):
        lattice.scores["lm"][0] = 0


@given(seeds)
def test_best_path_matches_brute_force(seed):
    lattice = build_random_lattice(seed)
    assert best_path(lattice).tolist() in enumerate_paths(lattice)
    assert Result.from_best_path(lattice).total == pytest.approx(
        max(compute_sentence_scores(lattice).values())
    )


@given(seeds, st.integers(1, 40))
def test_n_best_lists_distinct_sentences_in_order(seed, n):
    lattice = build_random_lattice(seed)
    expected = compute_sentence_scores(lattice)
    results = [Result(lattice, path) for path in n_best(lattice, n)]
    assert len({result.text for result in results}) == len(results)
    assert [result.total for result in results] == pytest.approx(
        sorted(expected.values(), reverse=True)[:n]
    )
    assert all(result.total == pytest.approx(expected[result.text]) for result in results)


def test_n_best_handles_exponentially_many_alignments_and_ties():
    duplicate_paths = build_from_arcs(
        *[(state, state + 1, "a", 0) for state in range(60) for _ in "xy"], (60, END, "", 0)
    )
    assert len(n_best(duplicate_paths, 5)) == 1
    tied_paths = build_from_arcs(
        *[(state, state + 1, word, 0) for state in range(60) for word in "ab"], (60, END, "", 0)
    )
    assert len({tuple(tied_paths.words(path)) for path in n_best(tied_paths, 50)}) == 50


@given(seeds)
def test_posteriors_sum_the_paths_through_each_arc(seed):
    lattice = build_random_lattice(seed)
    expected = np.zeros(lattice.num_arcs)
    total = 0
    for path in enumerate_paths(lattice):
        probability = np.exp(lattice.totals[path].sum())
        expected[path] += probability
        total += probability
    assert posteriors(lattice) == pytest.approx(expected / total)


@given(seeds, st.sampled_from([0, 0.5001, 2.0001, 6.0001, np.inf]))
def test_prune_keeps_exactly_the_arcs_of_paths_within_beam(seed, beam):
    lattice = build_random_lattice(seed)
    lattice = lattice.with_scores({"arc": np.arange(lattice.num_arcs)}, {"arc": 1e-7})
    scored_paths = [(lattice.totals[path].sum(), path) for path in enumerate_paths(lattice)]
    expected = {
        arc for score, path in scored_paths if score >= max(scored_paths)[0] - beam for arc in path
    }
    assert set(prune(lattice, beam).scores["arc"]) == expected


@given(seeds, st.lists(st.sampled_from("abcx"), max_size=5))
def test_oracle_path_minimizes_word_errors(seed, reference):
    lattice = build_random_lattice(seed)
    path, errors = oracle_path(lattice, [word.upper() for word in reference])
    assert path.tolist() in enumerate_paths(lattice)
    assert errors == compute_edit_distance(lattice.words(path), reference)
    assert errors == min(
        compute_edit_distance(text.split(), reference) for text in compute_sentence_scores(lattice)
    )


@given(seeds)
def test_build_path_union_preserves_scores(seed):
    lattice = build_random_lattice(seed)
    union, last_arcs = build_path_union(lattice, n_best(lattice, 1000))
    assert compute_sentence_scores(union) == pytest.approx(compute_sentence_scores(lattice))
    assert sorted(last_arcs) == sorted(path[-1] for path in enumerate_paths(union))


def test_word_confidence_sums_over_alignments():
    lattice = build_from_arcs(
        (0, 1, "go", np.log(0.4)),
        (0, 2, "go", np.log(0.3)),
        (0, 2, "no", np.log(0.3)),
        (1, 3, "go", 0),
        (2, 3, "on", 0),
        (3, END, "!SIL", 0),
        times=[0, 0.5, 0.6, 1.0, 1.2],
    )
    words = [tuple(vars(word).values()) for word in Result.from_best_path(lattice).words]
    assert words == [("go", 0, 0.5, pytest.approx(0.7)), ("go", 0.5, 1.0, pytest.approx(0.4))]


def test_word_confidence_works_without_times():
    lattice = from_hypotheses(
        "utt",
        [["the", "cat", "sat"], ["the", "big", "cap", "sat"]],
        {"score": np.log([0.75, 0.25])},
    )
    words = Result.from_best_path(lattice).words
    assert [word.confidence for word in words] == pytest.approx([1, 0.75, 1])
    assert words[0].start is None


@pytest.mark.parametrize(
    ("arcs", "cause"),
    [
        ([(0, 1, "a", 0), (1, 0, "b", 0), (1, END, "", 0)], "cycle"),
        ([(0, 0, "a", 0), (0, END, "", 0)], "cycle"),
        ([(0, 1, "a", 0), (2, END, "", 0)], "no path"),
        ([(0, END, "a", -np.inf)], "no path"),
        ([(0, END, "a", np.nan)], "NaN"),
        ([(0, END, "a", np.inf)], "inf"),
    ],
)
def test_build_lattice_rejects_invalid_graph(arcs, cause):
    with pytest.raises(InputError, match=f"utterance utt: .*{cause}"):
        build_from_arcs(*arcs)


def test_build_lattice_renumbers_sparse_states():
    assert build_from_arcs((0, 2**31 - 1, "a", 0), (2**31 - 1, END, "b", 0)).num_states == 3


@pytest.mark.parametrize(
    ("function", "arguments"),
    [(best_path, ()), (posteriors, ()), (prune, (1,)), (n_best, (1,)), (oracle_path, ("a",))],
)
def test_lattice_functions_reject_wrong_type(function, arguments):
    with pytest.raises(TypeError, match="lattice must be Lattice, got list"):
        function(["a"], *arguments)
