"""The Manually Annotated Sub-Corpus, as NLTK distributes it, substituted for the paper's BNC."""

import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from semlat.errors import SemlatError
from semlat.simulation.text import verbalize_text

GENRES = {
    "written": "blog essays ficlets fiction govt-docs journal newspaper non-fiction travel-guides",
    "spoken": "court-transcript debate-transcript face-to-face telephone",
}
"""Nine and four, as in the paper. We leave out mail, tweets, jokes, scripts and formulae."""
SENTENCES_PER_PASSAGE = 50

_ARCHIVE = "masc_tagged.zip"
_ROOT_DIRECTORY = "masc_tagged"
_CLITIC = re.compile(r" (n't|'(?:s|m|d|re|ve|ll))(?= |$)", re.IGNORECASE)
_MAX_LONG_TEST_PASSAGES = 5
_FRONT_MATTER = 10
"""Sentences skipped if the document is long enough, since they are titles and names."""


class CorpusPassage(NamedTuple):
    """Consecutive sentences of one document, in spoken form."""

    genre: str
    document: str
    sentences: Sequence[Sequence[str]]


class Corpus(NamedTuple):
    test: list[CorpusPassage]
    """One passage of each genre's longest document."""
    long_test: list[CorpusPassage]
    """The same, but with up to five times the sentences, as in the paper's section 2."""
    development: list[CorpusPassage]
    """Passages of other documents."""


def read_masc(directory: Path, development_passages: int = 2) -> Corpus:
    """Read `masc_tagged.zip` in `directory`, with at most `development_passages` per genre."""
    documents = _read_documents(directory)
    long_test, development = [], []
    for genre in " ".join(GENRES.values()).split():
        genre_documents = documents[genre]
        longest, *others = sorted(
            genre_documents, key=lambda name: (-len(genre_documents[name]), name)
        )
        first = list(_split_passages(genre, longest, genre_documents[longest]))[
            :_MAX_LONG_TEST_PASSAGES
        ]
        long_test.append(
            first[0]._replace(
                sentences=[sentence for passage in first for sentence in passage.sentences]
            )
        )
        passages = [list(_split_passages(genre, name, genre_documents[name])) for name in others]
        interleaved = sorted(
            (index, rank) for rank, group in enumerate(passages) for index in range(len(group))
        )
        development += [passages[rank][index] for index, rank in interleaved[:development_passages]]
    test = [
        passage._replace(sentences=passage.sentences[:SENTENCES_PER_PASSAGE])
        for passage in long_test
    ]
    return Corpus(test, long_test, development)


def _read_documents(directory: Path) -> Mapping[str, Mapping[str, list[str]]]:
    documents: dict[str, dict[str, list[str]]] = {}
    try:
        with zipfile.ZipFile(directory if directory.is_file() else directory / _ARCHIVE) as archive:
            for line in archive.read(f"{_ROOT_DIRECTORY}/categories.txt").decode().splitlines():
                name, genre = line.split()
                if f"{_ROOT_DIRECTORY}/{name}" in archive.namelist():
                    lines = (
                        archive.read(f"{_ROOT_DIRECTORY}/{name}")
                        .decode(errors="replace")
                        .splitlines()
                    )
                    sentences = [
                        _remove_tags(tagged) for tagged in lines if re.search(r"[^\W_]_", tagged)
                    ]
                    documents.setdefault(genre, {})[Path(name).stem] = sentences
    except (OSError, KeyError, zipfile.BadZipFile) as error:
        raise SemlatError(f"{directory} does not have NLTK's {_ARCHIVE}: {error}") from None
    return documents


def _remove_tags(line: str) -> str:
    text = " ".join(token.rpartition("_")[0] for token in line.split()).replace("\u2019", "'")
    return _CLITIC.sub(r"\1", text).replace("$ ", "$")


def _split_passages(genre: str, document: str, lines: list[str]) -> Iterator[CorpusPassage]:
    sentences = [words for line in lines if (words := verbalize_text(line))]
    first = min(_FRONT_MATTER, max(len(sentences) - SENTENCES_PER_PASSAGE, 0))
    for begin in range(first, len(sentences) - SENTENCES_PER_PASSAGE + 1, SENTENCES_PER_PASSAGE):
        yield CorpusPassage(
            genre, f"{document}.{begin}", sentences[begin : begin + SENTENCES_PER_PASSAGE]
        )
