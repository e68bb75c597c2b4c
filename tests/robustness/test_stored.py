"""What semlat stores has a version, is refused if that is later, and needs no pickle to read."""

import io
import json
import pickletools
import zipfile

import nltk
import numpy as np
import pytest

import semlat
from reference_implementations import build_random_lattice
from robustness.damage import build_zip
from semlat import InputError
from semlat.formats.torch_files import format_torch_file, read_torch_file
from semlat.learning.grammar.examples import read_inline
from semlat.semantics.glossary import read_glossary
from semlat.semantics.table import Table, compile_table
from semlat.simulation.directory import SimulationDirectory
from semlat.simulation.simulator import Utterance


def save_table(path):
    (glossary := path.with_suffix(".csv")).write_text("a,b c\n")
    compile_table(read_glossary(glossary)).save(path)


def save_trained_grammar(path):
    (source := path.with_suffix(".gram")).write_text("public <s> = a | b;")
    semlat.train(semlat.load_grammar(source), ["a"]).save(path)


def replace_member(name, array):
    def change(data):
        np.save(stream := io.BytesIO(), array)
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            members = {member: archive.read(member) for member in archive.namelist()}
        return build_zip(members | {f"{name}.npy": stream.getvalue()})

    return change


def raise_k2_version(data):
    stored = read_torch_file(io.BytesIO(data))
    return format_torch_file(stored | {"semlat": stored["semlat"] | {"version": 2}})


def raise_version(marker):
    return lambda data: data.replace(marker + b"1", marker + b"2")


STORED = {
    "weights.json": (
        semlat.Weights({"lm": 2}).save,
        semlat.Weights.load,
        raise_version(b'"version": '),
    ),
    "table.npz": (save_table, Table.load, replace_member("version", np.array(2))),
    "channel.tsv": (
        lambda path: semlat.save_channel(semlat.load_channel(), path),
        semlat.load_channel,
        raise_version(b"semlat-channel-"),
    ),
    "learned.fcfg": (
        semlat.learn([read_inline("go [home](place)", "Go")]).save,
        semlat.load_grammar,
        raise_version(b"format "),
    ),
    "trained": (save_trained_grammar, semlat.load_grammar, raise_version(b"format ")),
    "lattices.pt": (
        lambda path: semlat.write_lattices([build_random_lattice(2)], path, "k2"),
        lambda path: list(semlat.read_lattices(path)),
        raise_k2_version,
    ),
}


@pytest.mark.parametrize("name", STORED)
def test_loader_refuses_later_format_version(tmp_path, name):
    save, load, with_later_version = STORED[name]
    save(path := tmp_path / name)
    assert load(path)
    path.write_bytes(with_later_version(path.read_bytes()))
    with pytest.raises(InputError, match=f"{name}.*has format 2, and this semlat reads 1; upgrade"):
        load(path)


def test_simulation_directory_refuses_later_version(tmp_path):
    SimulationDirectory(tmp_path, None).write_tables(
        [Utterance("u", ["a"], ["AH"], ["AH"], None)], "d", {}
    )
    manifest = tmp_path / "simulation.json"
    assert SimulationDirectory(tmp_path, None).previous_files
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="has format 2"):
        SimulationDirectory(tmp_path, None)


def test_table_neither_holds_nor_loads_pickle(tmp_path):
    save_table(path := tmp_path / "t.npz")
    with np.load(path, allow_pickle=False) as arrays:
        assert all(array.dtype.kind in "biuf" for array in arrays.values())
    path.write_bytes(replace_member("words", np.array([{}], object))(path.read_bytes()))
    with pytest.raises(InputError, match=r"not a \.npy array of numbers"):
        Table.load(path)


def test_k2_file_references_only_tensors(tmp_path):
    STORED["lattices.pt"][0](path := tmp_path / "x.pt")
    with zipfile.ZipFile(path) as archive:
        program = archive.read("archive/data.pkl")
    named = {name for opcode, name, _ in pickletools.genops(program) if opcode.name == "GLOBAL"}
    tensors = {"torch._utils _rebuild_tensor_v2", "torch IntStorage", "torch FloatStorage"}
    assert named == tensors | {"collections OrderedDict"}


def test_nltk_reads_saved_grammar(grammar, tmp_path):
    grammar("S -> 'a' B[n=1]\nB[n=1] -> 'b'").save(path := tmp_path / "saved.fcfg")
    assert (text := path.read_text()).startswith("# semlat grammar, format 1\n")
    assert list(nltk.FeatureChartParser(nltk.grammar.FeatureGrammar.fromstring(text)).parse("ab"))
