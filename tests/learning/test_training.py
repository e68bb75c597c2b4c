import collections
import itertools
import json
import math

import numpy as np
import pytest

from reference_grammars import build_grammar_from_rules, build_random_rules
from reference_implementations import format_nbest_line
from semlat import Language, Parser, load_grammar, perplexity, train
from semlat.lattice import from_hypotheses


def get_weights(grammar):
    return [rule.weight for rule in grammar.list_weighted_rules()]


def test_train_gives_relative_frequencies_for_unambiguous_text(grammar):
    layered = grammar(
        "S -> 'yes' | 'no'\n%layer phones\nyes -> 'Y' 'EH' 'S' | 'Y' 'AE'\nno -> 'N' 'OW'"
    )
    trained = train(layered, ["y eh s", "y eh s", "y ae", "n ow", "not in it"], smoothing=0)
    assert get_weights(trained) == pytest.approx([3 / 4, 1 / 4, 2 / 3, 1 / 3, 1])


@pytest.mark.parametrize("seed", range(8))
def test_rule_counts_equal_gradient_of_inside_score(seed):
    rules = build_random_rules(seed)
    grammar = build_grammar_from_rules(rules)
    words = next(
        sentence for sentence in Language(grammar).sample_sentences(seed) if 1 < len(sentence) < 6
    )
    parses = Parser(grammar).parse(words)
    compiled = grammar.network.tables.rules
    for source, count in zip(
        compiled["source"], parses.forest.compute_rule_counts(len(compiled)), strict=True
    ):
        perturbed_rules = [
            rule._replace(weight=rule.weight * math.exp(1e-6 * (index == source)))
            for index, rule in enumerate(rules)
        ]
        slope = (
            Parser(build_grammar_from_rules(perturbed_rules)).parse(words).inside - parses.inside
        ) / 1e-6
        assert source < 0 or count == pytest.approx(slope, abs=1e-3)


def test_train_iterations_increase_likelihood():
    sentences = [
        item
        for item in itertools.islice(
            Language(build_grammar_from_rules(build_random_rules(3))).sample_sentences(), 60
        )
        if len(item) < 9
    ]
    flat = build_grammar_from_rules([rule._replace(weight=None) for rule in build_random_rules(3)])
    scores = [
        sum(Parser(item).parse(words).inside for words in sentences)
        for item in (train(flat, sentences, n, 0) for n in range(5))
    ]
    assert np.all(np.diff(scores) > 0)


def test_train_weights_lattice_paths_by_posterior(grammar):
    lattices = [from_hypotheses("u", [["a"], ["b"], ["c"]], {"score": np.log([0.6, 0.2, 0.2])})]
    assert get_weights(train(grammar("S -> 'a' | 'b'"), lattices, 1, 0)) == pytest.approx(
        [0.75, 0.25]
    )


def test_sampling_and_perplexity_respect_feature_constraints(grammar):
    agreeing = grammar(
        "S -> N[n=?n] V[n=?n]\nN[n=sg] -> 'it' [0.8]\nN[n=pl] -> 'we' [0.2]\nV[n=sg] -> 'is' [0.5]\nV[n=pl] -> 'are' [0.5]"
    )
    counts = collections.Counter(
        map(" ".join, itertools.islice(Language(agreeing).sample_sentences(), 4000))
    )
    assert counts == {"it is": pytest.approx(3200, abs=100), "we are": pytest.approx(800, abs=100)}
    assert perplexity(agreeing, ["it is", "we are", "it are"]) == pytest.approx(
        (0.8 * 0.2) ** (-1 / 6)
    )


def test_train_command_output_works_in_sample_and_parse(cli, write_file, tmp_path):
    jsgf = write_file("g.gram", "public <s> = (yes | no) {answer} [please];")
    sentences = write_file("text", "yes\nYes, please.\n\nyes\nmaybe\n")
    assert (
        cli(
            "train", sentences, "--grammar", jsgf, "--smoothing", 0, "-o", tmp_path / "t.fcfg"
        ).status
        == 0
    )
    assert set(cli("sample", "--grammar", tmp_path / "t.fcfg", "-n", 50).out.splitlines()) == {
        "yes",
        "yes please",
    }
    run = cli("parse", sentences, "--grammar", tmp_path / "t.fcfg", "--perplexity", "--nbest", 2)
    first, second, _, last = map(json.loads, run.out.splitlines())
    assert (first["in_grammar"], first["parses"], first["tree"], first["meaning"]) == (
        True,
        1,
        "(s yes)",
        {"answer": "yes"},
    )
    assert second["meaning"] == {"answer": "yes"}
    assert (last["in_grammar"], last["parses"], last["tree"], last["unknown"]) == (
        False,
        0,
        None,
        ["maybe"],
    )
    assert f"perplexity {(4 / 27) ** (-1 / 7):.3f}" in run.err
    cli(
        "train",
        write_file("l.jsonl", format_nbest_line("u", "no")),
        "--lattices",
        "--grammar",
        jsgf,
        "-o",
        tmp_path / "l.fcfg",
    )
    trained = Parser(load_grammar(tmp_path / "l.fcfg"))
    assert trained.parse("no").inside > trained.parse("yes").inside
