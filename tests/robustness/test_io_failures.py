"""Interrupts, full disks and closed pipes, each in a real process."""

import os
import resource
import signal
import subprocess
import sys
import time

import pytest

from reference_implementations import format_nbest_line
from robustness.samples import ARPA

SEMLAT = [sys.executable, "-m", "semlat"]
LISTS = "".join(format_nbest_line(f"u{n}", "a b", "a c") for n in range(400))
SIGNAL_AT = """
import signal, sys
def watch(frame, event, argument):
    if event == "call" and {condition}:
        sys.setprofile(None)
        signal.raise_signal(signal.SIGINT)
from semlat.cli import main
sys.setprofile(watch)
main()
"""


def run_process(command, limit=None, **options):
    """`cap` is a resource and its limit."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "timeout": 200} | options

    options["env"] = options.get("env", os.environ) | {"OPENBLAS_NUM_THREADS": "1"}

    def prepare():
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # which a job in the background ignores
        if limit:
            resource.setrlimit(limit[0], (limit[1], limit[1]))

    run = subprocess.run([*map(str, command)], preexec_fn=prepare, text=True, **options)
    assert all(line.startswith("semlat: ") for line in run.stderr.splitlines()), run.stderr
    return run


@pytest.fixture
def lists(write_file):
    return write_file("lists.jsonl", LISTS)


@pytest.fixture
def output(tmp_path):
    """An earlier result, which must be all that its folder holds afterwards."""
    (directory := tmp_path / "out").mkdir()
    (path := directory / "hyp.txt").write_text("earlier")
    yield path
    assert {entry.name: entry.read_text() for entry in directory.iterdir()} == {
        "hyp.txt": "earlier"
    }


def test_output_survives_termination_while_writing(output):
    with subprocess.Popen(
        [*SEMLAT, "convert", "-", "--format", "text", "-o", output],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as run:
        run.stdin.write(LISTS.encode())
        run.stdin.flush()
        while len(list(output.parent.iterdir())) < 2 and run.poll() is None:
            time.sleep(0.02)
        run.terminate()
        run.terminate()
        assert run.wait(60) == 128 + signal.SIGTERM
        assert b"Traceback" not in run.stderr.read()


@pytest.mark.parametrize(
    "condition",
    [
        "frame.f_globals.get('__name__') == 'typer'",
        "frame.f_globals.get('__name__') == 'numpy.exceptions'",
        "frame.f_code.co_name == '__del__' and 'numba' in sys.modules",
        "frame.f_code.co_name == '_raw_object_cache_getbuffer'",
    ],
    ids=["starting", "importing NumPy", "in a finaliser", "called by LLVM"],
)
def test_cli_exits_quietly_on_interrupt(lists, output, condition):
    program = [sys.executable, "-c", SIGNAL_AT.format(condition=condition)]
    run = run_process([*program, "convert", *[lists] * 20, "--format", "text", "-o", output])
    assert run.returncode == 130


def test_output_survives_full_disk(lists, output):
    command = [*SEMLAT, "convert", lists, "--format", "text", "-o", output]
    run = run_process(command, (resource.RLIMIT_FSIZE, 1000))
    assert (run.returncode, f"cannot write {output}" in run.stderr) == (1, True)


def test_cli_reports_full_disk_on_standard_output(write_file):
    command = [
        *SEMLAT,
        "parse",
        "--grammar",
        write_file("g.cfg", "S -> 'a'"),
        write_file("in.txt", "a\n"),
    ]
    with open("/dev/full", "w") as full:  # noqa: PTH123
        run = run_process(command, stdout=full)
    assert (run.returncode, "No space" in run.stderr, "in.txt" in run.stderr) == (1, True, False)


def test_cli_succeeds_with_full_cache_disk(lists, write_file, tmp_path):
    command = [*SEMLAT, "rescore", lists, "--no-semantic", "--lm", write_file("lm.arpa", ARPA)]
    environment = os.environ | {"SEMLAT_CACHE": str(cache := tmp_path / "cache")}
    run = run_process(command, (resource.RLIMIT_FSIZE, 150), env=environment)
    assert (run.returncode, run.stdout.count(" a b\n")) == (0, 400)
    assert "lm.arpa is not cached" in run.stderr
    assert not list(cache.rglob("*.npy"))


def test_cli_reports_full_temporary_disk(lists, write_file, output):
    documents = write_file("utt2doc", "".join(f"u{n} d{n % 2}\n" for n in range(400)))
    command = [*SEMLAT, "rescore", lists, "--no-semantic", "--documents", documents, "-o", output]
    run = run_process(command, (resource.RLIMIT_FSIZE, 1000))
    assert (run.returncode, "File too large" in run.stderr) == (1, True)


def test_cli_exits_quietly_on_closed_pipe(lists):
    reader, writer = os.pipe()
    os.close(reader)
    run = run_process([*SEMLAT, "convert", lists, "--format", "text"], stdout=writer)
    os.close(writer)
    assert (run.returncode, "error" in run.stderr) == (1, False)


@pytest.mark.parametrize(("closing", "message"), [("<&-", "empty"), (">&-", "Bad file descriptor")])
def test_cli_reports_closed_stream(closing, message):
    command = ["sh", "-c", f'"$@" {closing}', "-", *SEMLAT, "convert", "-", "--format", "text"]
    run = run_process(command, input=LISTS)
    assert (run.returncode, message in run.stderr) == (1, True)


def test_cli_reports_out_of_memory(write_file):
    references = write_file("text", "u " + "ab " * 10_000_000)
    run = run_process([*SEMLAT, "score", references, references], (resource.RLIMIT_DATA, 500 << 20))
    assert (run.returncode, "out of memory" in run.stderr) == (1, True)
