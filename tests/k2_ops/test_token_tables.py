import k2
import pytest
import torch

import semlat
from semlat.k2 import constrain, get_meanings, get_results, save_lattices

LIGHTS = "public <s> = (关掉 {do=off} | 开 {do=on}) 卧室 的 灯 | the café {do=eat};"


def build_lattice(names):
    """Return a CTC lattice whose best path is `names`, and the table of its tokens."""
    tokens = ["<blk>", *dict.fromkeys(names), "开", "<sos/eos>"]
    table = k2.SymbolTable.from_str("".join(f"{x} {id}\n" for id, x in enumerate(tokens)))
    path = [id for name in names for id in (tokens.index(name), 0)]
    logits = 6.0 * torch.nn.functional.one_hot(torch.tensor([path]), len(tokens))
    dense = k2.DenseFsaVec(logits.log_softmax(-1), torch.tensor([[0, 0, len(path)]]).int())
    return k2.intersect_dense(k2.create_fsa_vec([k2.ctc_topo(len(tokens) - 1)]), dense, 7), table


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ([*"关掉卧室的灯"], "off"),
        (["▁关掉", "▁卧", "室的", "灯", "。"], "off"),
        ([*"关掉", "<0xE5>", "<0x8D>", "<0xA7>", *"室的灯"], "off"),
        (["the", "ca@@", "fé"], "eat"),
        (["The", "Ġcaf", "Ã©", "."], "eat"),
    ],
)
def test_constrain_matches_grammar_to_token_lattice(grammar, names, expected):
    lattice, table = build_lattice(names)
    lights = grammar(LIGHTS, "lights.gram")
    constrained = constrain(lattice, table, lights)
    assert constrained.in_grammar == [True]
    assert get_meanings(k2.shortest_path(constrained, True), table, lights) == [{"do": expected}]


def test_saved_lattice_keeps_notation_of_whole_table(tmp_path):
    lattice, _ = build_lattice(["a", "b"])
    table = k2.SymbolTable.from_str("<blk> 0\nthe 1\ncat 2\nx@@ 3\ny@@ 4\n")
    best_path = k2.shortest_path(lattice, True)
    save_lattices(tmp_path / "lattice.pt", best_path, table, ["u"])
    (restored,) = semlat.read_lattices(tmp_path / "lattice.pt")
    assert (
        semlat.Result.from_best_path(restored).text
        == get_results(best_path, table)[0].text
        == "the cat"
    )
