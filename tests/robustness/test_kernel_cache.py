"""The cache of compiled kernels, on a copy of the package with two kernels of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import semlat

CALLEE = "from semlat.jit import kernel\nSTEP = 1\n@kernel\ndef step(x):\n    return x + STEP\n"
CALLER = """from semlat.callee import step
from semlat.jit import kernel
@kernel
def step_twice(x):
    return step(step(x))
print(step_twice(0), "loaded" if step_twice.stats.cache_hits else "compiled")
"""


@pytest.fixture
def package(tmp_path):
    ignored = shutil.ignore_patterns("__pycache__", "data")
    directory = shutil.copytree(Path(semlat.__file__).parent, tmp_path / "semlat", ignore=ignored)
    (directory / "callee.py").write_text(CALLEE)
    (directory / "caller.py").write_text(CALLER)
    return directory


def run_caller(package):
    environment = {name: value for name, value in os.environ.items() if "NUMBA" not in name}
    environment |= {
        "PYTHONPATH": str(package.parent),
        "SEMLAT_CACHE": str(package.parent / "cache"),
    }
    command = [sys.executable, "-B", "-c", "import semlat.caller"]
    return subprocess.check_output(command, env=environment, text=True).strip()


def test_kernel_is_compiled_again_after_change_in_other_file(package):
    assert [run_caller(package), run_caller(package)] == ["2 compiled", "2 loaded"]
    (package / "callee.py").write_text(CALLEE.replace("STEP = 1", "STEP = 3"))
    assert run_caller(package) == "6 compiled"


def test_kernel_is_compiled_again_if_cache_is_truncated(package):
    run_caller(package)
    paths = list(package.glob("__pycache__/kernels-*/*/*"))
    for index, path in enumerate(paths):
        path.write_bytes(path.read_bytes()[: 20 * (index % 2)])
    assert paths
    assert [run_caller(package), run_caller(package)] == ["2 compiled", "2 loaded"]


def test_read_only_install_uses_user_cache_or_none(package):
    (package / "__pycache__").write_text("a file, so that even root can create no directory")
    assert [run_caller(package), run_caller(package)] == ["2 compiled", "2 loaded"]
    shutil.rmtree(package.parent / "cache")
    (package.parent / "cache").write_text("another file")
    assert run_caller(package) == "2 compiled"
