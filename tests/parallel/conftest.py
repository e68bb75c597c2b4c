from dataclasses import replace

import pytest

import semlat
from semlat.lattice import prune


@pytest.fixture(scope="session")
def corpus(demo_lattices, tmp_path_factory):
    """240 real lattices in a Kaldi archive, in 40 documents that overlap in pairs."""
    directory = tmp_path_factory.mktemp("corpus")
    pruned = [prune(lattice, 5) for lattice in semlat.Rescorer(semantic=False).score(demo_lattices)]
    lattices = [replace(pruned[index * 7 % 11], id=f"u{index:03}") for index in range(240)]
    semlat.write_lattices(lattices, directory / "lat.ark", "kaldi")
    (directory / "docs").write_text(
        "".join(f"u{index:03} d{index // 12}-{index % 2}\n" for index in range(240))
    )
    options = ("--words", directory / "lat.ark.words.txt", "--documents", directory / "docs")
    return ["rescore", directory / "lat.ark", *options, "--format", "jsonl"]
