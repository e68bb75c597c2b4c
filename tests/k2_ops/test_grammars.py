import itertools
import json
from pathlib import Path

import k2
import pytest
import torch

import semlat
from semlat.k2 import (
    constrain,
    get_meanings,
    get_results,
    n_best,
    rescore_with_grammar,
    save_lattices,
)

COMMANDS = """
S[do=?d, what=?w] -> 'turn' State[v=?d] 'the' Thing[v=?w] [0.5] | 'the' Thing[v=?w] Rest [0.5]
State[v=$words] -> 'on' [0.8] | 'off' [0.2]
Thing[v=$words] -> 'light' | 'fan' | 'ship' | 'sale' | 'sail' | 'reef'
Rest -> 'was' 'brief' | 'will' Any | Rest Any
Any -> 'sail' | 'sale' | 'past' | 'the' | 'reef' | 'a' | 'brief'
"""
NESTED = "S -> 'open' S 'close' | 'go' | 'a' S | S 'a'"
IN_GRAMMAR = [True, True, True, True, False, False]


def rank_texts(lattice, table, n):
    """Return, for each lattice, its best texts and their total scores."""
    paths, shape = n_best(lattice, table, n)
    texts = [result.text for result in get_results(paths, table)]
    totals = paths.get_tot_scores(True, False).tolist()
    splits = shape.row_splits(1).tolist()
    return [
        dict(zip(texts[begin:end], totals[begin:end], strict=True))
        for begin, end in itertools.pairwise(splits)
    ]


def test_constrain_accepts_sentences_and_keeps_rejected_lattices(asr, kind, grammar):
    lattice, table = asr.build_lattice(kind)
    commands, before = grammar(COMMANDS), lattice.as_dict()["arcs"].clone()
    constrained = constrain(lattice, table, commands)
    assert constrained.in_grammar == IN_GRAMMAR
    assert torch.equal(lattice.as_dict()["arcs"], before)
    assert not hasattr(lattice, "grammar_scores")
    assert asr.get_best_texts(constrained, table)[4:] == asr.get_best_texts(lattice, table)[4:]
    meanings = get_meanings(k2.shortest_path(constrained, True), table, commands)
    assert meanings[1:3] + meanings[4:] == [
        {"do": "on", "what": "light"},
        {"do": "off", "what": "fan"},
        None,
        None,
    ]
    strict = constrain(lattice, table, commands, keep_rejected=False)
    assert [
        result.understanding.in_grammar for result in get_results(constrained, table)
    ] == IN_GRAMMAR
    paths, shape = n_best(constrained, table, 2)
    assert paths.in_grammar == [IN_GRAMMAR[index] for index in shape.row_ids(1)]
    assert asr.get_best_texts(strict, table) == [
        *asr.get_best_texts(constrained, table)[:4],
        "",
        "",
    ]


def test_constrain_equals_brute_force_intersection(asr, grammar):
    lattice, table = asr.build_lattice("HLG", ["THE SHIP WILL SAIL A"], noise=1.2, beam=9.5)
    commands = grammar(COMMANDS)
    parser = semlat.Parser(commands)
    all_texts = rank_texts(lattice, table, 3000)[0]
    assert 20 < len(all_texts) < 3000
    expected = {
        text: total + parse.score
        for text, total in all_texts.items()
        if (parse := parser.find_best_parse(text.split()))
    }
    assert 1 < len(expected) < len(all_texts)
    assert rank_texts(constrain(lattice, table, commands), table, 3000)[0] == pytest.approx(
        expected, abs=1e-3
    )


@pytest.mark.parametrize("soft", [False, True])
def test_constrain_agrees_between_chart_and_intersection(asr, kind, grammar, soft):
    lattice, table = asr.build_lattice(kind, noise=2.0)
    by_k2, by_chart = (
        constrain(lattice, table, grammar(COMMANDS), search=search, soft=soft, n=5)
        for search in ("finite-state", "chart")
    )
    assert by_k2.in_grammar == by_chart.in_grammar
    assert by_k2.num_arcs != by_chart.num_arcs
    for first, second in zip(
        rank_texts(by_k2, table, 5), rank_texts(by_chart, table, 5), strict=True
    ):
        assert list(first.values()) == pytest.approx(list(second.values()), abs=1e-3)
        assert next(iter(first)) == next(iter(second))


def test_constrain_applies_context_free_grammar(asr, kind, grammar):
    lattice, table = asr.build_lattice(kind, ["OPEN OPEN GO CLOSE CLOSE", "TURN OFF THE FAN"])
    constrained = constrain(lattice, table, grammar(NESTED, "g.cfg"))
    assert constrained.in_grammar == [True, False]
    assert asr.get_best_texts(constrained, table)[0] == "OPEN OPEN GO CLOSE CLOSE"


@pytest.mark.parametrize("options", [(), ("--soft",), ("--search", "chart")])
def test_constrain_matches_command_line(asr, kind, write_file, cli, tmp_path, options):
    lattice, table = asr.build_lattice(kind, noise=2.2)
    file = write_file("g.fcfg", COMMANDS)
    save_lattices(tmp_path / "batch.pt", lattice, table, list("abcdef"))
    run = cli(
        "rescore",
        tmp_path / "batch.pt",
        "--grammar",
        file,
        "--no-semantic",
        "--format",
        "jsonl",
        *options,
    )
    expected = [json.loads(line) for line in run.out.splitlines()]
    recogniser = semlat.Recogniser(semlat.load_grammar(file), soft="--soft" in options)
    (paths,) = rescore_with_grammar(lattice, table, recogniser).values()
    for result in (paths, constrain(lattice, table, recogniser)):
        assert asr.get_best_texts(result, table) == [record["text"] for record in expected]
        assert result.in_grammar == [record["in_grammar"] for record in expected]
        totals = [sum(record["scores"].values()) - record["scores"]["words"] for record in expected]
        assert result.get_tot_scores(True, False).tolist() == pytest.approx(totals, abs=1e-3)


def test_constrain_propagates_attributes_and_gradients(asr, kind, grammar):
    lattice, table = asr.build_lattice(kind)
    lattice.scores = scores = lattice.scores.detach().requires_grad_()
    lattice.arc_number = torch.arange(1, lattice.num_arcs + 1, dtype=torch.int32)
    lattice.note = "kept"
    constrained = constrain(lattice, table, grammar(COMMANDS))
    copied = constrained.arc_number.long() - 1
    assert constrained.note == "kept"
    assert torch.equal(constrained.labels, lattice.labels[copied])
    assert torch.allclose(
        constrained.scores - constrained.grammar_scores, scores[copied], atol=1e-5
    )
    constrained.get_tot_scores(True, False).sum().backward()
    on_best_paths = k2.shortest_path(constrained, True).arc_number.long() - 1
    assert scores.grad.nonzero().flatten().tolist() == on_best_paths.tolist()
    again = constrain(constrained, table, grammar(COMMANDS))
    assert torch.allclose(
        again.get_tot_scores(True, False), constrained.get_tot_scores(True, False)
    )


def test_constrain_inserts_missing_function_word(asr, kind, grammar):
    lattice, table = asr.build_lattice(kind, ["TURN ON LIGHT"], beam=2, noise=0.1)
    constrained = constrain(lattice, table, grammar("S -> 'turn on the light'"))
    assert asr.get_best_texts(constrained, table) == ["TURN ON THE LIGHT"]
    if kind == "HLG":  # words.txt has no "of"
        refused = constrain(lattice, table, grammar("S -> 'turn on of light'"))
        assert (refused.in_grammar, asr.get_best_texts(refused, table)) == (
            [False],
            ["TURN ON LIGHT"],
        )


def test_constrain_handles_multiword_arcs_and_empty_lattice(asr, grammar):
    words = asr.words
    packed = k2.Fsa.from_str("0 1 7 0\n1 2 8 -2\n1 2 9 -1\n2 3 -1 0\n3\n")
    phrases = ["TURN", "ON THE", "ON A", "LIGHT"]
    packed.aux_labels = k2.RaggedTensor(
        [[words[word] for word in phrase.split()] for phrase in phrases]
    )
    empty = k2.Fsa.from_str("0 1 1 0\n2 3 -1 0\n3\n")
    empty.aux_labels = k2.RaggedTensor([[1], []])
    constrained = constrain(k2.create_fsa_vec([empty, packed]), words, grammar(COMMANDS))
    assert asr.get_best_texts(constrained, words) == ["", "TURN ON THE LIGHT"]
    assert [word.start for word in get_results(constrained, words)[1].words] == [
        0,
        0.04,
        0.08,
        0.08,
    ]
    assert len(constrain(packed, words, grammar(COMMANDS)).shape) == 2


def test_constrain_falls_back_to_n_best_above_max_arcs(grammar, caplog):
    table = k2.SymbolTable.from_str("<eps> 0\nA 1\nB 2\n")
    choices = [
        f"{state} {state + 1} {label} {label} {-label * (1 + state) / 8}"
        for state in range(8)
        for label in (1, 2)
    ]
    dense, small = (
        k2.Fsa.from_str("\n".join(rows), acceptor=False)
        for rows in ([*choices, "8 9 -1 -1 0", "9"], ["0 1 1 1 0", "1 2 -1 -1 0", "2"])
    )
    spellings = (" ".join(letters) for letters in itertools.product("ab", repeat=8))
    phrase_grammar = grammar(
        "\n".join(["a", *(text for text in spellings if text.count("a") == 4)]), "g.txt"
    )
    lattice = k2.create_fsa_vec([dense, small])
    unlimited = rank_texts(constrain(lattice, table, phrase_grammar, threshold=0), table, 99)
    assert len(unlimited[0]) == 70
    assert "max_arcs" not in caplog.text
    limited = rank_texts(
        constrain(lattice, table, phrase_grammar, threshold=0, n=2, max_arcs=20), table, 99
    )
    assert limited == [pytest.approx(dict(list(totals.items())[:2])) for totals in unlimited]
    assert caplog.text.count("exceeds max_arcs=20") == 1


@pytest.mark.parametrize("path_type", [str, Path])
def test_grammar_and_word_table_accept_paths(asr, write_file, path_type):
    lattice, _ = asr.build_lattice("HLG")
    paths = path_type(asr.lang / "words.txt"), path_type(write_file("g.fcfg", COMMANDS))
    constrained = constrain(lattice, *paths)
    assert constrained.in_grammar == IN_GRAMMAR
    assert rescore_with_grammar(lattice, *paths)["semlat"].in_grammar == IN_GRAMMAR
    meanings = get_meanings(k2.shortest_path(constrained, True), *paths)
    assert meanings[1] == {"do": "on", "what": "light"}


def test_constrain_reloads_edited_grammar_file(asr, write_file):
    lattice, table = asr.build_lattice("HLG", ["TURN ON THE LIGHT"])
    for text, expected in (("turn on the light", True), ("open go close", False)):
        assert constrain(lattice, table, write_file("g.txt", text)).in_grammar == [expected]
