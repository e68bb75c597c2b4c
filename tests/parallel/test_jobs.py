import json
import os
import signal
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import semlat
import workers
from ctc_frames import LETTERS, build_text_frames
from semlat.cli.demo import DEMO_FOLDER
from semlat.pipeline import Rescorer

GRAMMAR = "public <s> = call (ann | bob) {who} [now];"


def list_messages(run):
    """Return the sorted log lines, without progress lines, which depend on timing."""
    return sorted(line for line in run.err.splitlines() if not line.endswith("per second"))


def test_jobs_option_preserves_output_and_error_order(cli, corpus, write_file):
    invalid_files = [write_file("a.slf", "VERSION=1.0\nN=1 L=1\nI=0\n"), write_file("b.slf", "")]
    arguments = [*corpus[:2], *invalid_files, DEMO_FOLDER, *corpus[2:], "--weight", "cahce=1"]
    cli("demo")  # Fill the cache, so that neither run logs doing so.
    serial = cli(*arguments)
    parallel = cli(*arguments, "--jobs", 2)
    assert len(serial.out.splitlines()) == 252
    assert (serial.status, serial.out) == (1, parallel.out)
    assert parallel.status == 1
    assert list_messages(serial) == list_messages(parallel)
    assert parallel.err.index("a.slf") < parallel.err.index("b.slf")
    assert "no lattice had a score called cahce" in parallel.err


def test_jobs_option_preserves_word_ids(cli, tmp_path):
    for jobs in (1, 2):
        assert cli("convert", DEMO_FOLDER, "-o", tmp_path / f"{jobs}.ark", "-j", jobs).status == 0
    for suffix in (".ark", ".ark.words.txt"):
        assert (tmp_path / f"1{suffix}").read_bytes() == (tmp_path / f"2{suffix}").read_bytes()


def test_jobs_and_shard_options_apply_to_text_scores_and_phonemes(cli, write_file, tmp_path):
    grammar = write_file("g.gram", GRAMMAR)
    tokens = ["<blk>", "|", *"abclnow"]
    text = write_file("text", "call bob\ncall ann now\nnow\n" * 3)
    for index, line in enumerate(text.read_text().splitlines()):
        frames = [id for letter in line.replace(" ", "|") for id in (tokens.index(letter), 0)]
        np.save(tmp_path / f"{index}.npy", 10 * np.eye(len(tokens))[frames])
    phonemes = write_file("phonemes", "a K AO L B AA B\nb K AO L AE N\nc N AW\n")
    for command in (
        ["parse", text],
        ["decode", tmp_path, "--tokens", write_file("tokens.txt", "\n".join(tokens))],
        ["recognise", phonemes],
    ):
        serial = cli(*command, "--grammar", grammar)
        assert "call bob" in serial.out
        assert cli(*command, "--grammar", grammar, "-j", 2).out == serial.out
        shards = [cli(*command, "--grammar", grammar, "--shard", f"{x}/2").out for x in (1, 2)]
        assert all(shards)
        assert "".join(shards) == serial.out


def test_shards_concatenate_and_empty_shard_truncates_output(cli, corpus, write_file):
    unsharded = cli(*corpus).out
    shards = [cli(*corpus, "--shard", f"{index}/4").out for index in range(1, 5)]
    assert "".join(shards) == unsharded
    assert [shard.count("\n") for shard in shards] == [60] * 4
    old = write_file("old.jsonl", "stale")
    assert cli(*corpus, "--shard", "1000/1000", "-o", old).status == 0
    assert old.read_text() == ""


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--shard", "0/4"], "from 1 to N"),
        (["--shard", "5/4"], "from 1 to N"),
        (["-", "--shard", "1/2"], "standard input is a pipe"),
        (["--shard", "1/2", "-o", "lat.ark"], "pass --words"),
        (["--shard", "1/2", "-o", "lat.fst.txt"], "cannot be joined"),
        (["--resume"], "name that with -o"),
        (["--resume", "-o", "lat.pt"], "cannot add to a k2 file"),
        (["--lm", "/dev/fd/63", "-j", "2"], "can be read only once"),
        (["--lm", "missing.arpa", "-j", "2"], "missing.arpa: No such file"),
    ],
)
def test_job_rejects_unsupported_options_with_one_message(
    cli, arguments, message, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    run = cli("rescore", DEMO_FOLDER, *arguments)
    assert (run.status, run.out, run.err.count("\n")) == (1, "", 1)
    assert message in run.err
    assert not list(tmp_path.iterdir())


def test_job_refuses_to_overwrite_file_read_by_workers(cli, write_file):
    grammar = write_file("g.gram", GRAMMAR)
    run = cli("parse", write_file("text", "call bob"), "--grammar", grammar, "-o", grammar, "-j", 2)
    assert "is an input too" in run.err
    assert grammar.read_text() == GRAMMAR


class TestResume:
    @pytest.fixture
    def scoring_spy(self, monkeypatch):
        """Records the scored documents' sizes, and interrupts after `interrupt_after` of them."""
        spy = SimpleNamespace(sizes=[], interrupt_after=None)
        original = Rescorer.score_document

        def score_document(rescorer, document):
            if len(spy.sizes) == spy.interrupt_after:
                raise KeyboardInterrupt
            if document := list(document):
                spy.sizes.append(len(document))
            return original(rescorer, document)

        monkeypatch.setattr(Rescorer, "score_document", score_document)
        return spy

    def run_until_interrupt(self, cli, scoring_spy, *arguments):
        scoring_spy.interrupt_after = 15
        assert cli(*arguments).status
        scoring_spy.interrupt_after = None
        scoring_spy.sizes.clear()

    def test_resume_skips_finished_documents(self, cli, corpus, scoring_spy, tmp_path):
        output = tmp_path / "hyp.jsonl"
        arguments = [*corpus, "-o", output, "--resume"]
        self.run_until_interrupt(cli, scoring_spy, *arguments)
        assert [path.name for path in tmp_path.iterdir()] == ["hyp.jsonl.resume"]
        assert "90 utterances came from the earlier run" in cli(*arguments).err
        assert sum(scoring_spy.sizes) == 150
        assert list(tmp_path.iterdir()) == [output]
        assert output.read_text() == cli(*corpus).out

    @pytest.mark.parametrize("change", ["an option", "a file", "a lattice"])
    def test_resume_recomputes_after_change(
        self, cli, corpus, scoring_spy, write_file, tmp_path, change
    ):
        weights = write_file("w.json", '{"lattice": {"cache": 1}}')
        archive = write_file("lat.ark", corpus[1].read_bytes())
        arguments = [corpus[0], archive, *corpus[2:], "--weights", weights, "--beam", "7"]
        output = tmp_path / "hyp.jsonl"
        resume_options = ["-o", output, "--resume"]
        self.run_until_interrupt(cli, scoring_spy, *arguments, *resume_options)
        if change == "an option":
            arguments[-1] = "2"
        elif change == "a file":
            write_file("w.json", '{"lattice": {"cache": 9}}')
        else:
            data = archive.read_bytes()
            write_file("lat.ark", data[data.index(b"u001 \xd6") :])
        cli(*arguments, *resume_options)
        assert sum(scoring_spy.sizes) == (155 if change == "a lattice" else 240)
        assert output.read_text() == cli(*arguments).out

    def test_resume_preserves_file_that_is_not_a_checkpoint(
        self, cli, corpus, write_file, tmp_path
    ):
        notes = write_file("hyp.jsonl.resume", "my notes, which are no database" * 9)
        run = cli(*corpus, "-o", tmp_path / "hyp.jsonl", "--resume")
        assert "cannot use the checkpoint" in run.err
        assert notes.read_text().startswith("my notes")


def list_child_pids(pid):
    return [int(x) for x in Path(f"/proc/{pid}/task/{pid}/children").read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("signal_number", [signal.SIGINT, signal.SIGHUP, signal.SIGKILL])
def test_signal_stops_workers_and_leaves_usable_checkpoint(cli, corpus, tmp_path, signal_number):
    """The input pipe stays open, so the signal always arrives during the run."""
    output = tmp_path / "hyp.jsonl"
    data = corpus[1].read_bytes()
    options = [*map(str, corpus[2:]), "-o", str(output), "--resume"]
    command = [sys.executable, "-m", "semlat", "rescore", "-", *options]
    run = subprocess.Popen(
        [*command, "-j", "2"],
        stdin=subprocess.PIPE,
        stderr=subprocess.PIPE,
        start_new_session=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )

    def has_checkpoint_entries():
        run.stdin.write(data)
        with sqlite3.connect(f"{output}.resume") as checkpoint:
            return checkpoint.execute("SELECT count(*) FROM entries").fetchone()[0]

    wait_until(has_checkpoint_entries)
    child_pids = list_child_pids(run.pid)
    assert len(child_pids) >= 2
    (os.kill if signal_number == signal.SIGKILL else os.killpg)(run.pid, signal_number)
    assert b"Traceback" not in run.communicate(timeout=60)[1]
    wait_until(lambda: not any(map(is_running, child_pids)))
    assert not output.exists()
    assert not list(tmp_path.glob("semlat-*"))
    resumed = subprocess.run(command, input=data, capture_output=True, check=True)
    assert b"came from the earlier run" in resumed.stderr
    assert output.read_text() == cli(*corpus).out


def test_rescore_corpus_loads_models_once_per_worker(corpus, tmp_path):
    archive = corpus[1]
    words = corpus[3]
    documents = semlat.read_documents(corpus[5])
    expected = Rescorer().rescore(semlat.read_lattices(archive, words=words), documents)
    make = partial(workers.create_logging_rescorer, tmp_path)
    results = list(semlat.rescore_corpus(archive, documents, make, words=words, jobs=2))
    assert [(x.id, x.text, x.total) for x in results] == [(x.id, x.text, x.total) for x in expected]
    assert not results[0].lattice.source.flags.writeable
    assert {path.read_text() for path in tmp_path.iterdir()} == {"loaded\n"}
    assert str(os.getpid()) not in {path.name for path in tmp_path.iterdir()}


def test_decode_corpus_preserves_order(tmp_path):
    texts = ["a b", "c", "d e"]
    for index, text in enumerate(texts):
        np.save(tmp_path / f"{index}.npy", build_text_frames(text))
    make = partial(semlat.Decoder, semlat.Speller(LETTERS), use_lm=False)
    results = semlat.decode_corpus(tmp_path, make=make, scores=True, jobs=2)
    assert [result.text.lower() for result in results] == texts


def test_rescore_corpus_accepts_executor_and_reports_worker_failures(demo_references):
    with ThreadPoolExecutor(2) as threads:
        results = semlat.rescore_corpus(DEMO_FOLDER, jobs=2, executor=threads)
        assert [result.id for result in results] == list(demo_references)
        with pytest.raises(semlat.SemlatError, match="a function that they can import"):
            list(semlat.rescore_corpus(DEMO_FOLDER, make=lambda: Rescorer(), executor=threads))
    with pytest.raises(semlat.SemlatError, match="a worker was lost"):
        list(semlat.rescore_corpus(DEMO_FOLDER, make=workers.create_crashing_rescorer, jobs=2))


def test_scheduler_option_recovers_from_killed_worker(cli, corpus, require_dependency, tmp_path):
    try:
        import distributed
    except ImportError:
        require_dependency(False, "the dask extra is not installed")
    expected = cli(*corpus).out
    with distributed.LocalCluster(
        n_workers=0, host="127.0.0.1", dashboard_address=None, processes=True
    ) as cluster:
        address = cluster.scheduler_address
        worker_command = [
            sys.executable,
            "-m",
            "distributed.cli.dask_worker",
            address,
            "--nthreads=1",
        ]
        worker_command += ["--no-nanny", "--no-dashboard", "--host=127.0.0.1"]
        process_options = {"stderr": subprocess.DEVNULL, "cwd": tmp_path}
        processes = [
            subprocess.Popen([*worker_command, f"--name={name}"], **process_options)
            for name in "ab"
        ]
        try:
            wait_until(lambda: len(cluster.scheduler.workers) == 2)
            (killed_worker,) = (x for x in cluster.scheduler.workers.values() if x.name == "a")
            relative = [
                os.path.relpath(x, corpus[1].parent) if isinstance(x, Path) else x for x in corpus
            ]
            run = subprocess.Popen(
                [sys.executable, "-m", "semlat", *relative, "--scheduler", address],
                cwd=corpus[1].parent,
                stdout=subprocess.PIPE,
                text=True,
            )
            first = run.stdout.readline()
            # Suspend the worker, so that it has assigned tasks when it is killed.
            processes[0].send_signal(signal.SIGSTOP)
            with ThreadPoolExecutor(1) as reader:
                remaining_output = reader.submit(run.stdout.read)
                wait_until(lambda: killed_worker.processing)
                processes[0].kill()
                lines = first + remaining_output.result(timeout=120)
            assert run.wait() == 0
            assert len(cluster.scheduler.workers) == 1
        finally:
            for worker in processes:
                worker.kill()
                worker.wait()
    assert [json.loads(line)["id"] for line in lines.splitlines()] == [
        f"u{x:03}" for x in range(240)
    ]
    assert lines == expected
