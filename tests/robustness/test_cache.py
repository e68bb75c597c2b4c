import os
import subprocess
import sys

import numpy as np
import pytest

from semlat.cache import load_or_build_arrays

SIZE = 100_000
CONCURRENT_PROGRAM = """
import pathlib, sys, time, numpy
from semlat.cache import load_or_build_arrays
def build():
    print("built")
    time.sleep(0.5)
    return {"a": numpy.arange(9)}
print("ready", flush=True)
sys.stdin.read()
print(load_or_build_arrays(pathlib.Path(sys.argv[1]), "test", build)["a"].sum())
"""


@pytest.fixture
def load(write_file, tmp_path, monkeypatch):
    monkeypatch.setenv("SEMLAT_CACHE", str(tmp_path / "cache"))
    source = write_file("source", "x")

    def load_and_report():
        built = []
        arrays = {"a": np.arange(SIZE), "b.c": np.ones(2)}
        loaded = load_or_build_arrays(source, "test", lambda: built.append(1) or arrays)
        assert {name: x.tolist() for name, x in loaded.items()} == {
            name: x.tolist() for name, x in arrays.items()
        }
        return "built" if built else "mapped"

    return load_and_report


@pytest.mark.parametrize("name", ["a.npy", "b.c.npy", "manifest.json"])
@pytest.mark.parametrize("damage", ["lost", "empty", "cut", "garbage", "zeros", "one byte"])
def test_cache_is_rebuilt_after_damage(load, tmp_path, name, damage):
    assert (load(), load()) == ("built", "mapped")
    (path,) = tmp_path.rglob(name)
    data, time = path.read_bytes(), path.stat().st_mtime_ns
    half = len(data) // 2
    changed = {
        "cut": data[:-1],
        "garbage": data[::-1],
        "zeros": data[:half] + bytes(len(data) - half),
        "one byte": data[:-2] + b"?" + data[-1:],
    }
    path.write_bytes(changed.get(damage, b""))
    os.utime(path, ns=(time, time + (damage == "one byte") * 10**9))  # the rest show without it
    if damage == "lost":
        path.unlink()
    assert (load(), load()) == ("built", "mapped")


def test_cache_is_skipped_if_unwritable(load, tmp_path, caplog):
    (tmp_path / "cache").write_text("a file, where even root can make no folder")
    assert (load(), load()) == ("built", "built")
    assert "source is not cached" in caplog.text


def test_cache_is_built_once_by_concurrent_processes(write_file, tmp_path):
    command = [sys.executable, "-c", CONCURRENT_PROGRAM, write_file("source", "x")]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    environment = os.environ | {"SEMLAT_CACHE": str(tmp_path / "cache")}
    processes = [subprocess.Popen(command, env=environment, **pipes) for _ in range(3)]
    assert [process.stdout.readline() for process in processes] == ["ready\n"] * 3
    for process in processes:
        process.stdin.close()
    assert sorted(process.stdout.read() for process in processes) == ["36\n", "36\n", "built\n36\n"]
    assert [process.wait() for process in processes] == [0] * 3
