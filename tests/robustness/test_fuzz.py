"""Whatever is done to a file, it gives a result or a SemlatError.

For a longer run set SEMLAT_FUZZ_TRIALS and SEMLAT_FUZZ_SEED. Compiled kernels do not check their
indices, so also set NUMBA_DISABLE_JIT=1 or NUMBA_BOUNDSCHECK=1.
"""

import os
import random
from contextlib import suppress

import pytest

from robustness.damage import repeat_fragment
from robustness.samples import NAMES, build_samples
from semlat import SemlatError

TRIALS = int(os.environ.get("SEMLAT_FUZZ_TRIALS", "40"))
SEED = os.environ.get("SEMLAT_FUZZ_SEED", "")


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(directory := tmp_path_factory.mktemp("fuzz"))
        yield directory


@pytest.fixture(scope="module")
def valid_samples(directory):
    by_name = build_samples(directory)
    assert sorted(by_name) == sorted(NAMES)
    return by_name


@pytest.mark.parametrize("name", NAMES)
def test_reader_gives_result_or_error_for_damaged_file(directory, valid_samples, name):
    sample, path, generator, refusal_count = (
        valid_samples[name],
        directory / name,
        random.Random(SEED + name),
        0,
    )
    path.write_bytes(sample.data)
    sample.use(path)
    for _ in range(TRIALS):
        path.write_bytes(sample.damage(sample.data, generator))  # and there it is, if this fails
        try:
            sample.use(path)
        except SemlatError:
            refusal_count += 1
    assert refusal_count or name == "phrases.txt"
    for _ in range(TRIALS // 10 * (b"\0" not in sample.data)):
        path.write_bytes(repeat_fragment(sample.data, generator, 3000))
        with suppress(SemlatError):
            sample.use(path)
