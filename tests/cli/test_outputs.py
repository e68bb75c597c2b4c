import shutil
import subprocess
import sys

import numpy as np

from ctc_frames import LETTERS, build_text_frames
from semlat.cli.demo import DEMO_FOLDER

NBEST_LINE = '{"id": "x", "hypotheses": [{"text": "a b"}]}\n'


def run_shell(line, directory):
    script = f'semlat() {{ "{sys.executable}" -m semlat "$@"; }}; {line}'
    return subprocess.run(["bash", "-c", script], cwd=directory, capture_output=True, text=True)


def test_convert_refuses_to_overwrite_unread_input(cli, write_file, tmp_path):
    for name in "ab":
        cli(
            "convert",
            write_file("x.jsonl", NBEST_LINE.replace("a b", name)),
            "--format",
            "slf",
            "-o",
            tmp_path / name,
        )
    before = (tmp_path / "b/x.slf").read_text()
    run = cli("convert", tmp_path / "a", tmp_path / "b", "--format", "slf", "-o", tmp_path / "b")
    assert "is an input too" in run.err
    assert (tmp_path / "b/x.slf").read_text() == before


def test_decode_refuses_to_overwrite_recording_when_resuming(cli, write_file, tmp_path):
    scores = tmp_path / "u.npy"
    np.save(scores, build_text_frames("a"))
    tokens = write_file("tokens.txt", "\n".join(LETTERS))
    for _ in range(2):
        run = cli(
            "decode",
            tmp_path,
            "--tokens",
            tokens,
            "--lm",
            "none",
            "--resume",
            "--format",
            "text",
            "-o",
            scores,
        )
        assert "is an input too" in run.err
    assert np.array_equal(np.load(scores), build_text_frames("a"))


def test_convert_preserves_files_redirected_by_shell(write_file, tmp_path):
    lists = write_file("x.jsonl", NBEST_LINE)
    appended = write_file("all.txt", "earlier\n")
    line = "semlat convert x.jsonl --format text -o /dev/stdout >> all.txt"
    run = run_shell(f"{line}; semlat convert - --format text -o x.jsonl < x.jsonl", tmp_path)
    assert "is an input too" in run.stderr
    assert (lists.read_text(), appended.read_text()) == (NBEST_LINE, "earlier\nx a b\n")


def test_recognise_truncates_old_output_when_input_is_empty(cli, write_file):
    old = write_file("hyp.txt", "stale")
    assert (
        cli(
            "recognise", write_file("empty", ""), "--grammar", write_file("g.txt", "no"), "-o", old
        ).status
        == 0
    )
    assert old.read_text() == ""


def test_rescore_follows_symlinks_once_and_skips_hidden_directories(cli, tmp_path):
    for number, name in enumerate(("top", "elsewhere", "top/.backup"), 1):
        (tmp_path / name).mkdir()
        shutil.copy(DEMO_FOLDER / f"talk-0{number}.slf.gz", tmp_path / name)
    (tmp_path / "top/more").symlink_to(tmp_path / "elsewhere")
    (tmp_path / "elsewhere/back").symlink_to(tmp_path / "top")
    lines = cli("rescore", tmp_path / "top", "--no-semantic").out.splitlines()
    assert sorted(line.split()[0] for line in lines) == ["talk-01", "talk-02"]
