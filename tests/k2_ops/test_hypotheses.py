import math

import k2
import pytest
import torch

from k2_ops.beam_searches import CtcHypothesis, TransducerHypothesis
from semlat import Grammar, InputError
from semlat.k2 import build_context_graph, build_lattice, constrain, get_results, n_best

TABLE = k2.SymbolTable.from_str("<blk> 0\n▁TURN 1\n▁ON 2\n▁OFF 3\n▁LI 4\nGHTS 5\n")
ON, OFF = [1, 2, 4, 5], [1, 3, 4, 5]


def list_paths(lattice):
    paths = n_best(lattice, TABLE, 10).fsa
    texts = [result.text for result in get_results(paths, TABLE)]
    return list(zip(texts, paths.get_tot_scores(True, False).tolist(), strict=True))


def test_build_lattice_accepts_each_form_of_hypothesis():
    beams = [
        [TransducerHypothesis([-1, 0, *ON], torch.tensor([-1.0]), [0, 1, 2, 3], None)],
        [CtcHypothesis(OFF, torch.tensor([-3.0]), 1.0, None)],
        [(ON, -4.0), (torch.tensor(OFF), -0.5, None), (ON, -3.0), ([], -5.0)],
        [],
        [ON],
    ]
    lattice = build_lattice(beams)
    assert lattice.shape[0] == 5
    on, off = "TURN ON LIGHTS", "TURN OFF LIGHTS"
    assert list_paths(lattice) == [(on, -1), (off, -2), (off, -0.5), (on, -3), ("", -5), (on, 0)]


def test_build_lattice_gives_word_times_and_confidence():
    beams = [[(ON, 0.0, [2, 5, 5, 9]), (OFF, -1.0, [2, 4, 6, 7])], [(ON, 0.0)]]
    timed, untimed = get_results(build_lattice(beams), TABLE, frame_shift=0.1)
    assert [word.start for word in timed.words] == pytest.approx([0.2, 0.5, 0.5])
    assert timed.words[-1].end == pytest.approx(1.0)
    assert [word.confidence for word in timed.words] == pytest.approx([1, 1 / (1 + 1 / math.e), 1])
    assert untimed.words[0].start is None


def test_constrain_rejects_opposite_that_steered_search_found():
    grammar = Grammar.from_phrases(["turn off lights"])
    graph = build_context_graph(TABLE, grammar=grammar, soft=True)
    state, bonus = graph.root, 0.0
    for token in OFF:
        score, state, _ = graph.forward_one_step(state, token)
        bonus += score
    bonus += graph.finalize(state)[0]
    assert bonus > 2
    steered = [[(OFF, bonus - 2)]]
    lattice = build_lattice([[(ON, 0.0)]], extra_hypotheses=steered, context_graph=graph)
    assert [total for _, total in list_paths(lattice)] == pytest.approx([0, -2])
    assert constrain(lattice, TABLE, grammar).in_grammar == [False]
    assert constrain(build_lattice(steered), TABLE, grammar).in_grammar == [True]


@pytest.mark.parametrize(
    ("hypotheses", "error", "message"),
    [
        ([ON], TypeError, "in a list per utterance"),
        ([["turn on"]], TypeError, "each hypothesis must be"),
        ([[(ON, math.nan)]], InputError, "score of a hypothesis is nan"),
        ([[(ON, 0.0, [1])]], InputError, "1 timestamps for 4 tokens"),
        ([[(ON, 0.0, [3, 2, 4, 5])]], InputError, "must not be negative or decrease"),
        ([], InputError, "at least one utterance"),
    ],
)
def test_build_lattice_rejects_invalid_hypotheses(hypotheses, error, message):
    with pytest.raises(error, match=message):
        build_lattice(hypotheses)
