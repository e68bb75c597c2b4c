"""Detecting a grammar file's notation, and reading it into a `Definition`."""

import datetime
import io
import os
import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path

from semlat.errors import InputError
from semlat.files import open_input, read_all, read_bytes, translate_read_errors, wrap_text_stream
from semlat.grammar.builtins import build_list_rules
from semlat.grammar.model import Category, Definition
from semlat.grammar.readers.documents import Document, link_documents
from semlat.grammar.readers.encodings import decode_as_declared
from semlat.grammar.readers.jsgf import JsgfReader
from semlat.grammar.readers.nltk import VERSION_COMMENT, read_category, read_nltk
from semlat.grammar.readers.phrases import parse_phrases
from semlat.grammar.readers.srgs_abnf import AbnfReader
from semlat.grammar.readers.srgs_xml import XmlReader
from semlat.grammar.types.language_pack import PATH_VARIABLE

MAX_FILE_BYTES = 128 << 20
DOCUMENT_SUFFIXES = (".gram", ".jsgf", ".abnf", ".grxml", ".xml", ".srgs")

_MIN_CACHED_BYTES = 100_000
_NLTK_SUFFIXES = (".cfg", ".pcfg", ".fcfg")
_DOCUMENT_START = re.compile(r"\s*(#JSGF|#ABNF|<\?xml|<grammar|<!DOCTYPE|grammar \S+;|public\s*<)")
_XML_START = re.compile(r"\s*(<[?!]|<grammar\s)")
_ABNF_LINE = re.compile(r"^[ \t]*(#ABNF|((root|public|private)\s*)?\$\w)", re.MULTILINE)
_NLTK_RULE = re.compile(r"^[^#\n]*->", re.MULTILINE)
_FILE_DIRECTIVE = re.compile(rb"%[\0\s]*(l\0?i|w\0?o)")
_REFERENCE = re.compile(rb"""import\s*<|<[^\s<>.]*\.[^\s<>]+>|\$<|uri\s*=\s*["'][^#]|\0""")


@dataclass(frozen=True)
class Source:
    """A grammar's file, read once, since it may be a pipe."""

    path: Path
    data: bytes

    @classmethod
    def read(cls, path: Path) -> "Source":
        with open_input(path) as stream:
            return cls(path, read_bytes(stream, MAX_FILE_BYTES))

    @property
    def is_worth_caching(self) -> bool:
        """Whether it is large, has rules to read, and refers to no other file that might change."""
        if len(self.data) < _MIN_CACHED_BYTES or os.environ.get(PATH_VARIABLE):
            return False
        if self._is_document:
            return not _REFERENCE.search(self.data)
        return self._suffix in _NLTK_SUFFIXES and not _FILE_DIRECTIVE.search(self.data)

    def parse_definition(
        self,
        encoding: str,
        lists: Collection[str],
        start: str | None,
        today: datetime.date | None = None,
    ) -> Definition:
        """Parse the file. One that is in no grammar notation is a list of phrases."""

        def read_document(path: Path, number: int) -> Document:
            return (Source.read(path) if number else self)._parse_document(number, encoding, today)

        with translate_read_errors(self.path):
            if self._is_document:
                return link_documents(self.path, read_document, lists, start)
            text = read_all(wrap_text_stream(io.BytesIO(self.data), encoding))
            has_rules = text.startswith(VERSION_COMMENT) or (
                "->" in text and _NLTK_RULE.search(text)
            )
            if has_rules or self._suffix in _NLTK_SUFFIXES:
                definition = read_nltk(text, self.path, encoding, today)
                return replace(definition, start=read_category(start)) if start else definition
            if start:
                raise InputError("a list of phrases has no rules to start from")
            phrases = parse_phrases(text, self.path)
            return Definition(Category("phrase"), build_list_rules("phrase", phrases))

    @property
    def _suffix(self) -> str:
        return self.path.suffix.lower()

    @property
    def _is_document(self) -> bool:
        head = self.data[:200].replace(b"\0", b"").decode("ascii", "ignore")
        return self._suffix in DOCUMENT_SUFFIXES or bool(_DOCUMENT_START.match(head))

    def _parse_document(self, number: int, encoding: str, today: datetime.date | None) -> Document:
        with translate_read_errors(self.path):
            text = decode_as_declared(self.data, encoding)
            if _XML_START.match(text) or self._suffix in (".grxml", ".xml"):
                document = Document(self.path, "XML", number, today)
                XmlReader(text, document).read()
            elif not text.startswith("#JSGF") and _ABNF_LINE.search(text):
                document = Document(self.path, "ABNF", number, today)
                AbnfReader(text, document).read()
            else:
                document = Document(self.path, "JSGF", number, today)
                JsgfReader(text, document).read()
        return document
