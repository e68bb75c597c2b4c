import re
from dataclasses import replace

import numpy as np
import pytest

from reference_implementations import build_random_lattice, enumerate_paths
from semlat import InputError
from semlat.lattice import Result, from_hypotheses
from semlat.lattice.limits import prune_to_arc_limit
from semlat.lattice.pieces import join_pieces
from semlat.lattice.token_notation import Notation

PIECES = ("", "\u2581a", "\u2581b", "c", "d", "\u2581", "<unk>")


def list_scored_paths(lattice, spell=" ".join):
    return sorted(
        (spell(lattice.words(path)), round(lattice.totals[path].sum(), 9))
        for path in enumerate_paths(lattice)
    )


@pytest.mark.parametrize("seed", range(60))
def test_join_pieces_preserves_path_scores_and_text(seed):
    def spell(pieces):
        return " ".join(re.sub("<unk>", " <unk> ", "".join(pieces)).replace("\u2581", " ").split())

    lattice = build_random_lattice(seed, PIECES)
    assert list_scored_paths(join_pieces(lattice, 10_000)) == list_scored_paths(lattice, spell)


@pytest.mark.parametrize("seed", range(30))
def test_join_pieces_keeps_paths_with_continuation_marks(seed):
    def spell(pieces):
        text = " ".join(pieces).replace("\u706f", "\t\u706f") + " "
        return " ".join(text.replace("@@ ", "").split())

    lattice = build_random_lattice(seed, ("", "a@@", "b@@", "c", "d", "\u706f"))
    assert list_scored_paths(
        join_pieces(lattice, 10_000, Notation.SUBWORD_NMT)
    ) == list_scored_paths(lattice, spell)


def test_join_pieces_decodes_separators_and_bytes():
    lattice = from_hypotheses("u", [["|", "c", "a", "f", "<0xC3>", "<0xA9>", "|", "|", "x"]], {})
    assert (
        Result.from_best_path(join_pieces(lattice, 100, Notation.CHARACTERS)).text == "caf\u00e9 x"
    )


@pytest.mark.parametrize("reduce_lattice", [prune_to_arc_limit, join_pieces])
def test_arc_limit_keeps_best_path_and_warns(demo_lattices, reduce_lattice, caplog):
    lattice = demo_lattices[2].with_scores({"lm": np.zeros(demo_lattices[2].num_arcs)}, {})
    lattice = replace(
        lattice, vocabulary=("", *(f"\u2581{word}" for word in lattice.vocabulary[1:]))
    )
    pruned = reduce_lattice(lattice, 500)
    assert pruned.num_arcs <= 500
    assert pruned.pruned_to > 0
    assert "talk-03 is too dense" in caplog.text
    assert Result.from_best_path(pruned).scores["acoustic"] == pytest.approx(
        Result.from_best_path(lattice).scores["acoustic"]
    )
    with pytest.raises(InputError, match="too many arcs"):
        reduce_lattice(lattice, 2)
