import logging
import os
import shutil
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

import semlat
from semlat.cli import main
from semlat.cli.demo import DEMO_FOLDER

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def require_dependency():
    """Skip a test whose dependency is missing, or fail it in CI, which installs them all."""

    def check_dependency(is_present, reason):
        if not is_present:
            (pytest.fail if os.environ.get("SEMLAT_REQUIRE_TOOLS") else pytest.skip)(reason)

    return check_dependency


@pytest.fixture(scope="session")
def data():
    """The evaluation data cannot be installed, so its tests are skipped without it, in CI too."""
    if not os.environ.get("SEMLAT_DATA"):
        pytest.skip("set SEMLAT_DATA to the evaluation data")
    return Path(os.environ["SEMLAT_DATA"]).resolve(strict=True)


@pytest.fixture(scope="session")
def kaldi(require_dependency):
    require_dependency(shutil.which("lattice-copy"), "Kaldi's programs are not on PATH")


@pytest.fixture(scope="session", autouse=True)
def temporary_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        if "SEMLAT_CACHE" not in os.environ:
            patch.setenv("SEMLAT_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def wordnet():
    return semlat.load_dictionary()


@pytest.fixture(scope="session")
def demo_lattices():
    """The demo's real PocketSphinx lattices."""
    return list(semlat.read_lattices(DEMO_FOLDER))


@pytest.fixture(scope="session")
def demo_references():
    return semlat.read_transcripts(DEMO_FOLDER / "text")


@pytest.fixture
def write_file(tmp_path):
    def write_content(name, content):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_content


@dataclass
class CommandResult:
    status: int
    out: str
    err: str


@pytest.fixture
def cli(monkeypatch, capfd):
    def run_command(*arguments):
        monkeypatch.setattr(sys, "argv", ["semlat", *map(str, arguments)])
        capfd.readouterr()
        with pytest.raises(SystemExit) as exit_info:
            main()
        logging.getLogger("semlat").handlers.clear()
        return CommandResult(exit_info.value.code or 0, *capfd.readouterr())

    return run_command


@pytest.fixture
def grammar(write_file):
    def load_grammar(text, name="g.fcfg", **options):
        return semlat.load_grammar(write_file(name, text), **options)

    return load_grammar


@pytest.fixture
def parser(grammar):
    return lambda *arguments, **options: semlat.Parser(grammar(*arguments, **options))
