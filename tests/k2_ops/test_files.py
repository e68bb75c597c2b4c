import subprocess
import sys

import k2
import pytest
import torch

from semlat import read_lattices
from semlat.k2 import save_lattices
from semlat.lattice import Result

WITHOUT_TORCH = """import sys
sys.modules.update(torch=None, k2=None, _k2=None)
from semlat.cli import main
main()"""


def format_transcripts(ids, texts):
    return "".join(f"{id} {text}".strip() + "\n" for id, text in zip(ids, texts, strict=True))


def test_saved_batch_opens_without_torch_or_k2(asr, kind, tmp_path):
    lattice, table = asr.build_lattice(kind)
    save_lattices(path := tmp_path / "batch.pt", lattice, table, list("abcdef"))
    command = [sys.executable, "-c", WITHOUT_TORCH, "rescore", "--no-semantic", tmp_path]
    assert subprocess.check_output(command, text=True) == format_transcripts(
        "abcdef", asr.get_best_texts(lattice, table)
    )
    assert torch.equal(k2.Fsa.from_dict(torch.load(path)).scores, lattice.scores)


def test_rescore_needs_table_for_plain_dict(asr, kind, tmp_path, cli):
    lattice, table = asr.build_lattice(kind)
    torch.save(lattice.as_dict(), many := tmp_path / "many.pt")
    torch.save(lattice[1].as_dict(), one := tmp_path / "one.pt")
    assert "--words" in cli("rescore", many).err
    texts, ids = asr.get_best_texts(lattice, table), [f"many-{index}" for index in range(6)]
    for name in ["words.txt"] if kind == "HLG" else ["tokens.txt", "bpe.model"]:
        run = cli("rescore", many, one, "--words", asr.lang / name, "--no-semantic")
        assert run.out == format_transcripts([*ids, "one"], [*texts, texts[1]])


def test_rescore_reads_attached_table_and_empty_lattice(asr, tmp_path, cli):
    full = k2.Fsa.from_str(f"0 1 3 {asr.words['GO']} 0\n1 2 -1 -1 0\n2", acceptor=False)
    batch = k2.create_fsa_vec(
        [k2.connect(k2.Fsa.from_str("0 1 1 1 0\n2 3 -1 -1 0\n3", acceptor=False)), full]
    )
    batch.aux_labels_sym = asr.words
    torch.save(batch.as_dict(), tmp_path / "b.pt")
    assert cli("rescore", tmp_path / "b.pt").out == "b-0\nb-1 GO\n"
    torch.save(full, tmp_path / "b.pt")
    assert "k2.fsa.Fsa, which could run code" in cli("rescore", tmp_path / "b.pt").err


@pytest.mark.parametrize("format", ["kaldi", "kaldi-lattice-text"])
def test_convert_round_trips_through_kaldi(asr, kind, tmp_path, cli, format):
    lattice, table = asr.build_lattice(kind)
    ark = tmp_path / "b.ark"
    save_lattices(tmp_path / "a.pt", lattice, table, list("abcdef"))
    assert not cli("convert", tmp_path / "a.pt", "-o", ark, "--format", format).status
    words = f"{ark}.words.txt"
    assert not cli(
        "convert",
        ark,
        "--words",
        words,
        "--lm-weight",
        1,
        "--frame-shift",
        0.04,
        "-o",
        tmp_path / "c.pt",
    ).status
    restored = k2.Fsa.from_dict(torch.load(tmp_path / "c.pt"))
    assert asr.get_best_texts(restored, k2.SymbolTable.from_file(words)) == asr.get_best_texts(
        lattice, table
    )
    assert torch.allclose(restored.get_tot_scores(True, False), lattice.get_tot_scores(True, False))
    first, last = (k2.shortest_path(fsa, True) for fsa in (lattice, restored))
    assert last.labels[last.frames > 0].tolist() == first.labels[first.labels >= 0].tolist()
    for before, after in zip(
        *(read_lattices(tmp_path / name) for name in ("a.pt", "c.pt")), strict=True
    ):
        assert [word.start for word in Result.from_best_path(after).words] == pytest.approx(
            [word.start for word in Result.from_best_path(before).words]
        )
