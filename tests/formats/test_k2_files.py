"""Tests that do not need k2. tests/k2_ops covers the files that k2 itself writes and reads."""

import functools
import importlib.util
import io
import math
import os
import pickle
import zipfile

import numpy as np
import pytest

from semlat import InputError, Rescorer, Result, read_lattices, write_lattices
from semlat.formats.torch_files import format_torch_file, read_torch_file


@pytest.fixture(scope="module")
def k2_file(demo_lattices, tmp_path_factory):
    path = tmp_path_factory.mktemp("k2") / "talk.pt"
    write_lattices(Rescorer(semantic=False, beam=3).score(demo_lattices[:2]), path, "k2")
    return path


@pytest.fixture(scope="module")
def k2_entries(k2_file):
    return read_torch_file(io.BytesIO(k2_file.read_bytes()))


def list_contents(lattices):
    return [
        (
            lattice.id,
            lattice.vocabulary,
            [array.tolist() for array in (lattice.source, lattice.target, lattice.label)],
            {name: column.tolist() for name, column in lattice.scores.items()},
            lattice.times.tolist(),
        )
        for lattice in lattices
    ]


def find_best_path(entries, fsa_index):
    """Return the best score and word ids of one of two automata, from the stored arrays alone."""
    begin, end = entries["arcs"][5 + fsa_index : 7 + fsa_index]
    rows = entries["arcs"][8:].reshape(-1, 4)

    @functools.cache
    def find_best_suffix(state):
        candidates = [(-math.inf, ())]
        for arc in begin + np.flatnonzero(rows[begin:end, 0] == state):
            _, target, label, score_bits = rows[arc]
            score, word_ids = (0.0, ()) if label == -1 else find_best_suffix(target)
            if entries["aux_labels"][arc] > 0:
                word_ids = (entries["aux_labels"][arc], *word_ids)
            candidates.append((score + float(score_bits.view(np.float32)), word_ids))
        return max(candidates)

    score, word_ids = find_best_suffix(0)
    return (score, word_ids) if math.isfinite(score) else (0.0, ())


def test_round_trip_preserves_words_scores_and_times(demo_lattices, k2_file):
    results = Rescorer(semantic=False).rescore(demo_lattices[:2])
    for expected, lattice in zip(results, read_lattices(k2_file), strict=True):
        actual = Result.from_best_path(lattice)
        assert (actual.id, actual.text) == (expected.id, expected.text)
        assert actual.total == pytest.approx(expected.total, rel=1e-5)
        expected_ends = [word.end for word in expected.words]
        assert [word.end for word in actual.words] == pytest.approx(expected_ends)


@pytest.fixture
def torch(require_dependency):
    require_dependency(importlib.util.find_spec("torch"), "torch is not installed")
    return importlib.import_module("torch")


def test_format_torch_file_loads_in_torch(torch):
    entries = {
        "rows": np.arange(6, dtype=np.int32).reshape(3, 2),
        "metadata": {"ids": ["a", "a", "\u00e9"]},
    }
    loaded = torch.load(io.BytesIO(format_torch_file(entries)), weights_only=True)
    assert loaded["rows"].tolist() == entries["rows"].tolist()
    assert loaded["metadata"] == entries["metadata"]


def test_read_torch_file_loads_strided_view(torch):
    view = torch.arange(12.0).reshape(3, 4)[1:, ::2].T
    stream = io.BytesIO()
    torch.save({"view": view}, stream)
    stream.seek(0)
    assert read_torch_file(stream)["view"].tolist() == view.tolist()


def test_read_k2_does_not_run_pickled_code(write_file, tmp_path):
    class DirectoryCreator:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "created"),)

    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("archive/data.pkl", pickle.dumps({"arcs": DirectoryCreator()}))
    with pytest.raises(InputError, match="mkdir, which could run code"):
        list(read_lattices(write_file("code.pt", buffer.getvalue())))
    assert not (tmp_path / "created").exists()


def test_read_k2_rejects_corrupted_byte_unless_content_is_unchanged(k2_file, write_file):
    intact = k2_file.read_bytes()
    expected = list_contents(read_lattices(k2_file))
    random = np.random.default_rng(0)
    rejected_count = 0
    # The zip headers and directory, which have no checksum, are at the two ends.
    for offset in [*range(64), *range(-400, 0), *random.integers(len(intact), size=150)]:
        corrupted = bytearray(intact)
        corrupted[offset] ^= 1 << int(random.integers(8))
        try:
            actual = list_contents(read_lattices(write_file("x.pt", bytes(corrupted))))
        except InputError:
            rejected_count += 1
        else:
            assert actual == expected, f"offset {offset}"
    assert rejected_count > 150


@pytest.mark.parametrize("value", [None, 3, {"version": 1}, np.zeros(3, np.int32)])
@pytest.mark.parametrize("name", ["arcs", "aux_labels", "frames", "lm_scores", "semlat"])
def test_read_k2_rejects_entry_of_wrong_type_or_size(k2_entries, write_file, name, value):
    path = write_file("x.pt", format_torch_file(k2_entries | {name: value}))
    with pytest.raises(InputError):
        list(read_lattices(path))


@pytest.mark.parametrize("name", ["aux_labels", "frames"])
def test_read_k2_rejects_negative_value(k2_entries, write_file, name):
    values = k2_entries[name].copy()
    values[1] = -7
    path = write_file("x.pt", format_torch_file(k2_entries | {name: values}))
    with pytest.raises(InputError, match=name):
        list(read_lattices(path))


@pytest.mark.parametrize("name", ["arcs", "aux_labels", "frames", "lm_scores"])
def test_read_k2_rejects_edited_array_or_loads_its_best_path(k2_entries, write_file, name):
    """An edit under a valid checksum can give another valid lattice, which must load exactly."""
    random = np.random.default_rng(0)
    vocabulary = k2_entries["semlat"]["words"]
    loaded_count = 0
    for trial in range(60):
        values = k2_entries[name].copy()
        index = random.integers(len(values) if trial % 2 else 12)
        values[index] = random.choice([-7, -1, 0, 5, 2**31 - 1])
        entries = k2_entries | {name: values}
        try:
            lattices = list(read_lattices(write_file("x.pt", format_torch_file(entries))))
        except InputError:
            continue
        loaded_count += 1
        assert [lattice.id for lattice in lattices] == k2_entries["semlat"]["ids"]
        for fsa_index, lattice in enumerate(lattices):
            score, word_ids = find_best_path(entries, fsa_index)
            result = Result.from_best_path(lattice)
            assert result.total == pytest.approx(score, abs=1e-3)
            assert result.text.split() == [vocabulary[id] for id in word_ids]
    assert loaded_count >= 10


def test_read_k2_reports_truncated_file(k2_file, write_file):
    with pytest.raises(InputError, match="truncated"):
        list(read_lattices(write_file("half.pt", k2_file.read_bytes()[:500])))


def test_read_k2_reports_later_format_version(k2_entries, write_file):
    path = write_file("later.pt", format_torch_file(k2_entries | {"semlat": {"version": 2}}))
    with pytest.raises(InputError, match="has format 2"):
        list(read_lattices(path))
