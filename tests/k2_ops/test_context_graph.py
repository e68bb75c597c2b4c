import pytest

import semlat
import semlat.k2

TOKENS = ["<blk>", "<sos/eos>", "<unk>", "▁CALL", "▁QUOR", "VEX", "▁NOW", "#0"]


@pytest.fixture
def tokens(write_file):
    return write_file("tokens.txt", "".join(f"{x} {id}\n" for id, x in enumerate(TOKENS)))


def score_pieces(graph, text):
    state = graph.root
    total = 0.0
    for piece in text.split():
        score, state, _ = graph.forward_one_step(state, TOKENS.index(piece))
        total += score
    return total + graph.finalize(state)[0]


def test_build_context_graph_rewards_whole_hotwords(tokens):
    graph = semlat.k2.build_context_graph(tokens, ["Quorvex"])
    assert score_pieces(graph, "▁CALL ▁QUOR VEX ▁NOW") > 5
    assert score_pieces(graph, "▁CALL ▁QUOR ▁NOW") == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("hotwords", [None, ["Quorvex"]])
def test_build_context_graph_applies_target(tokens, write_file, hotwords):
    rules = "S[who=?x] -> 'call' N[who=?x]\nN[who=q] -> 'quorvex'\nN[who=n] -> 'now'\n"
    path = write_file("g.fcfg", rules)
    graph = semlat.k2.build_context_graph(tokens, hotwords, path, "S[who=n]")
    assert score_pieces(graph, "▁CALL ▁NOW") > -5
    assert score_pieces(graph, "▁CALL ▁QUOR VEX") < -1000
    assert score_pieces(graph, "▁CALL") < -1000


@pytest.mark.parametrize("options", [{}, {"hotwords": ["a"], "target": "S"}])
def test_build_context_graph_refuses_missing_knowledge(tokens, options):
    with pytest.raises(semlat.SemlatError, match="a grammar"):
        semlat.k2.build_context_graph(tokens, **options)
