import k2
import pytest

from semlat import Grammar
from semlat.k2 import constrain, get_meanings, get_results


def build_sausage(best_words, alternative):
    """A lattice of `best_words`, in which `alternative` competes with the second word."""
    words = ["<eps>", *best_words, alternative]
    arcs = [f"{index} {index + 1} {index + 1} {index + 1} 0" for index in range(len(best_words))]
    arcs.insert(2, f"1 2 {len(words) - 1} {len(words) - 1} -3")
    end = len(best_words)
    lines = [*arcs, f"{end} {end + 1} -1 -1 0", str(end + 1)]
    lattice = k2.create_fsa_vec([k2.Fsa.from_str("\n".join(lines), acceptor=False)])
    lattice.lm_scores = lattice.scores * 0
    table = k2.SymbolTable.from_str("\n".join(f"{word} {id}" for id, word in enumerate(words)))
    return lattice, table


@pytest.mark.parametrize(
    ("expansion", "text", "alternative", "expected"),
    [
        ("give <builtin:number> {x} milligrams", "give 21 milligrams", "fifty", 21),
        ("打开 (厨房 | 书房) {x} 的 灯", "打开 厨 房的灯", "书", "厨房"),
    ],
)
def test_constrain_retokenizes_word_lattice(expansion, text, alternative, expected):
    grammar = Grammar.from_string(f"public <s> = {expansion};")
    lattice, table = build_sausage(text.split(), alternative)
    constrained = constrain(lattice, table, grammar)
    assert constrained.in_grammar == [True]
    best_path = k2.shortest_path(constrained, True)
    assert get_results(best_path, table)[0].text == text
    assert get_meanings(best_path, table, grammar) == [{"x": expected}]


def test_constrain_skips_carrier_phrases():
    grammar = Grammar.from_string("public <s> = <builtin:number> {x};")
    lattice, table = build_sausage(["uh", "ninety", "please"], "nine")
    constrained = constrain(lattice, table, grammar)
    assert constrained.in_grammar == [True]
    assert get_meanings(k2.shortest_path(constrained, True), table, grammar) == [{"x": 90}]
