import pytest

from semlat import InputError, SemanticScorer


@pytest.mark.parametrize("convert", [str, lambda path: path])
def test_semantic_scorer_reads_context_file(write_file, convert):
    path = write_file("names.txt", "coral reefs")
    assert SemanticScorer(context=convert(path)).context == ["coral", "reefs"]


@pytest.mark.parametrize(
    "name", ["names.txt", "talks/agenda", "talks\\agenda", "my notes.TXT", "./my notes"]
)
def test_semantic_scorer_rejects_missing_context_file(name):
    with pytest.raises(InputError, match="No such file"):
        SemanticScorer(context=name)


@pytest.mark.parametrize("text", ["reefs", "reefs and/or coral.", "coral reefs " * 1000])
def test_semantic_scorer_accepts_context_text(text):
    assert "reefs" in SemanticScorer(context=text).context


def test_semantic_scorer_does_not_read_file_contents_as_path(write_file):
    assert "agenda" in SemanticScorer(context=write_file("names.txt", "agenda.txt")).context
