import pytest

from semlat import SemlatError
from semlat.k2 import constrain, rescore_with_grammar

HOMOPHONES = """
S[what=?w] -> 'the' Thing[v=?w] 'was brief' | 'turn on the' Thing[v=?w]
Thing[v=$words] -> 'sale' [0.6] | 'sail' [0.1] | 'light' [0.2] | 'ship' [0.1]
"""
REFERENCES = ["THE SALE WAS BRIEF"] * 2 + ["TURN ON THE LIGHT"] * 2


def test_constrain_applies_target_per_lattice(asr, grammar):
    lattice, table = asr.build_lattice("HLG", REFERENCES, beam=60)
    commands = grammar(HOMOPHONES)
    targets = ["S[what=sail]", None, "S[what=ship]", "Thing[v=light]"]
    lenient = constrain(lattice, table, commands, targets, threshold=0)
    assert asr.get_best_texts(lenient, table)[:2] == ["THE SAIL WAS BRIEF", "THE SALE WAS BRIEF"]

    strict = constrain(lattice, table, commands, "S[what=light]")
    assert strict.in_grammar == [False, False, True, True]
    assert asr.get_best_texts(strict, table) == REFERENCES
    paths = rescore_with_grammar(lattice, table, commands, target=[None, *targets[1:]])["semlat"]
    assert paths.in_grammar == [True, True, False, True]
    with pytest.raises(SemlatError, match="target has 1 items for 4 lattices"):
        constrain(lattice, table, commands, ["S"])
