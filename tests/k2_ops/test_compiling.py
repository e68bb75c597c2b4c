import itertools

import k2
import pytest
import torch

import semlat

GRAMMAR = """
S -> 'turn' State 'the' Thing [0.6] | Thing Things [0.3] | 'a' 'unicorn' [0.1]
State -> 'on' [0.8] | 'off' [0.2]
Things -> | Thing Things
Thing -> 'light' [0.1] | 'sail' [0.2] | 'sails' [0.3] | 'sailor' [0.15] | 'sale' [0.25]
"""


def compile_graph(cli, asr, file, name, *options):
    run = cli("compile", file, "--lang", asr.lang, "-o", file.parent / name, *options)
    assert run.status == 0, run.err
    return k2.Fsa.from_dict(torch.load(file.parent / name))


def score_labels(graph, labels):
    product = k2.intersect(k2.linear_fsa([labels]), k2.create_fsa_vec([graph]), False)
    return k2.top_sort(k2.connect(product)).get_tot_scores(True, False).item()


def test_compile_preserves_sentence_scores_in_g_and_lg(cli, asr, write_file):
    file = write_file("g.pcfg", GRAMMAR)
    g, lg = (compile_graph(cli, asr, file, name) for name in ("G.pt", "LG.pt"))
    parser = semlat.Parser(semlat.load_grammar(file))
    short = itertools.product(["SAIL", "SAILS", "SAILOR", "THE"], repeat=2)
    for words in (["TURN", "OFF", "THE", "SALE"], ["TURN", "ON"], *short):
        expected = parse.score if (parse := parser.find_best_parse(words)) else -float("inf")
        assert score_labels(g, [asr.words[word] for word in words]) == pytest.approx(
            expected, abs=1e-5
        )
        assert score_labels(lg, asr.pieces.encode(" ".join(words))) == pytest.approx(
            expected, abs=1e-5
        )


def test_compile_hlg_matches_k2(cli, asr, write_file):
    from egs.an4 import graphs

    file = write_file("g.pcfg", GRAMMAR)
    hlg, g = (compile_graph(cli, asr, file, name) for name in ("HLG.pt", "G.pt"))
    del g.aux_labels
    scores = asr.simulate_emissions(
        ["TURN OFF THE SAILS", "SAIL SAIL SAILOR", "THE REEF"], noise=2.5
    )
    actual, expected = (
        graphs.get_lattice(*scores, graph, 200) for graph in (hlg, graphs.make_hlg(g, asr.lang))
    )
    assert asr.get_best_texts(actual, asr.words) == asr.get_best_texts(expected, asr.words)
    assert asr.get_best_texts(actual, asr.words)[0] == "TURN OFF THE SAILS"
    assert torch.allclose(actual.get_tot_scores(True, False), expected.get_tot_scores(True, False))


def test_compile_hlg_has_tokens_without_repeated_frames(cli, asr, write_file):
    from egs.an4 import graphs

    hlg = compile_graph(cli, asr, write_file("g.pcfg", GRAMMAR), "HLG.pt")
    text = "SAIL SAIL SAILOR"
    path = k2.shortest_path(graphs.get_lattice(*asr.simulate_emissions([text]), hlg), True)
    assert path.tokens[path.tokens > 0].tolist() == asr.pieces.encode(text)
    assert (path.labels > 0).sum() > (path.tokens > 0).sum()


def test_compile_needs_depth_for_self_embedding(cli, asr, write_file):
    file = write_file("g.cfg", "S -> 'open' List 'close' | 'go'\nList -> S | List 'a' S")
    run = cli("compile", file, "--lang", asr.lang, "-o", file.parent / "G.pt")
    assert (run.status, "--depth" in run.err) == (1, True)
    assert not (file.parent / "G.pt").exists()
    g = compile_graph(cli, asr, file, "G.pt", "--depth", 2)
    for depth in range(4):
        words = ["OPEN"] * depth + ["GO", *["A", "GO"] * 5 * bool(depth)] + ["CLOSE"] * depth
        expected = (
            semlat.Parser(semlat.load_grammar(file)).find_best_parse(words).score
            if depth < 3
            else -float("inf")
        )
        assert score_labels(g, [asr.words[word] for word in words]) == pytest.approx(
            expected, abs=1e-4
        )


def test_compile_writes_same_graph_as_openfst(cli, asr, write_file):
    file = write_file("g.pcfg", GRAMMAR)
    run = cli("compile", file, "--lang", asr.lang, "-o", file.parent / "LG.fst.txt")
    assert "cannot give 1 of the grammar's words: unicorn" in run.err
    text = k2.arc_sort(
        k2.Fsa.from_openfst((file.parent / "LG.fst.txt").read_text(), acceptor=False)
    )
    binary = compile_graph(cli, asr, file, "LG.pt")
    assert torch.equal(text.arcs.values()[:, :3], binary.arcs.values()[:, :3])
    assert torch.allclose(text.scores, binary.scores)
