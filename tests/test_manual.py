import importlib.util
import io
import re
import shlex
import shutil
import subprocess
import sys

import pytest

import semlat
from workspace import ROOT, populate_workspace

MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PAGES = [*MANUAL, *sorted(ROOT.glob("egs/*/*.md"))]
TOO_COSTLY = re.compile(
    r"parakeet|gpt2|arecord|/usr/share/wordnet|convert pocketsphinx|--jobs 8|recordings/"
)
"""These need a large model, real speech or minutes."""


def find_blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.S)


def find_commands(page):
    lines = "".join(find_blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if re.search(r"(^|\| )semlat ", line)]


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    populate_workspace(directory := tmp_path_factory.mktemp("workspace"))
    return directory


@parametrize_pages([page for page in PAGES if find_blocks(page, "python")])
def test_manual_python_examples_run(page, tmp_path, monkeypatch, require_dependency):
    code = "\n".join(find_blocks(page, "python"))
    if "import transformers" in code:
        require_dependency(importlib.util.find_spec("transformers"), "needs the neural extra")
    monkeypatch.chdir(tmp_path)
    exec(code, {"__name__": "__main__"})


@parametrize_pages([page for page in MANUAL if find_commands(page)])
def test_manual_commands_run(page, workspace, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(workspace, tmp_path / "here"))
    if page.name == "simulation.md":
        shutil.rmtree("sim")
    for name, text in re.findall(
        r"Save this as `(.*?)`.*?```\w+\n(.*?)```", page.read_text(), re.S
    ):
        (tmp_path / "here" / name).write_text(text)
    for line in (entry for entry in find_commands(page) if not TOO_COSTLY.search(entry)):
        pipeline, _, file = line.partition(" #")[0].partition(" > ")
        data = b""
        for stage in pipeline.split(" | "):
            if not stage.startswith("semlat "):
                data = subprocess.check_output(shlex.split(stage), input=data)
                continue
            monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BufferedReader(io.BytesIO(data))))
            run = cli(*shlex.split(stage)[1:])
            assert run.status == 0, f"{line}\n{run.err}"
            data = run.out.encode()
        if file:
            (tmp_path / "here" / file.strip()).write_bytes(data)


def find_anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.M)
    return {re.sub(r"[^\w\- ]", "", entry.lower()).replace(" ", "-") for entry in headings}


@parametrize_pages(PAGES)
def test_manual_links_and_options_exist(page, cli):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        assert (target := page.parent / file if file else page).exists()
        assert not anchor or anchor in find_anchors(target), f"{file}#{anchor}"
    for line in find_commands(page):
        command, rest = re.search(r"semlat (\w+)([^|]*)", line).groups()
        usage = cli(command, "--help").out
        assert set(re.findall(r" (--[\w-]+)", rest)) <= set(re.findall(r"--[\w-]+", usage))


def test_manual_lists_whole_api():
    table = (ROOT / "docs/python.md").read_text().partition("| For | Names |")[2]
    assert sorted(re.findall(r"`(\w+)`", table)) == sorted(semlat.__all__)
    assert [name for name in semlat.__all__ if not getattr(semlat, name).__doc__] == []


def test_papers_page_cites_existing_code_and_tests():
    citations = re.findall(r"`([\w/]+\.py)::(\w+)`", (ROOT / "docs/papers.md").read_text())
    assert len(citations) > 50
    for file, name in citations:
        directory = "tests" if name.startswith("test_") else "plugin/semlat"
        directory = "" if file.startswith("egs/") else directory
        assert re.search(rf"^(def|class) {name}\b", (ROOT / directory / file).read_text(), re.M), (
            name
        )
