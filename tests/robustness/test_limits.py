import gzip
import json
import os
import random
import subprocess
import sys

import pytest

import semlat
from robustness import oversized


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    run = subprocess.run(
        [sys.executable, oversized.__file__, tmp_path_factory.mktemp("oversized")],
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
        stdout=subprocess.PIPE,
        check=True,
        timeout=300,
    )
    return json.loads(run.stdout)


@pytest.mark.parametrize("name", oversized.CASES)
def test_reader_refuses_oversized_input_under_memory_limit(outcomes, name):
    message, _ = outcomes[name]
    assert message.startswith("refused")
    assert oversized.CASES[name][2] in message


def test_reader_accepts_large_ordinary_gzip(write_file):
    words = random.Random(0).choices(["yes", "no"], k=10_000)
    text = "".join(f"u{n} {' '.join(words)}\n" for n in range(500)).encode()
    assert len(text) > 16 << 20
    assert len(semlat.read_transcripts(write_file("text.gz", gzip.compress(text, 1)))) == 500


def test_grammar_size_is_linear_in_nested_repeats_and_import_cycles(write_file, parser):
    nested = parser(oversized.build_abnf("((a<1-1000>)<1-1000>)<1-1000>"), "g.abnf")
    assert len(nested.grammar.definition.rules) < 7000
    assert nested.parse("a a a")
    write_file("odd.gram", "grammar odd; import <even.*>; public <o> = a | a <e>;")
    cycle = parser("grammar even; import <odd.*>; public <e> = a <o>;", "even.gram")
    assert [bool(cycle.parse("a " * n)) for n in (1, 2, 3, 4)] == [False, True, False, True]


def test_meaning_tree_allows_exponentially_many_paths(parser):
    diamonds = (
        f"%subsumes A{n} B{n} C{n}\n%subsumes B{n} A{n + 1}\n%subsumes C{n} A{n + 1}\n"
        for n in range(40)
    )
    assert parser(f"S -> A0\n{''.join(diamonds)}A40 -> 'a'").parse("a").count == 2**40
