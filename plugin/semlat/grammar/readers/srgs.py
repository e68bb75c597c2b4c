"""What the two forms of W3C's Speech Recognition Grammar Specification 1.0 share."""

import re
from pathlib import Path
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import url2pathname

from semlat.grammar.builtins import split_spoken_words
from semlat.grammar.model import Expansion
from semlat.grammar.readers.documents import Document, Location, Reference, make_error
from semlat.grammar.readers.scanner import LETTER
from semlat.grammar.readers.srgs_tags import TagCollector

SPECIAL_RULES = ("NULL", "VOID", "GARBAGE")
RULE_NAME = re.compile(rf"(?!\d){LETTER}+")

_NOTATION_OF_TYPE = {"application/srgs": "ABNF", "application/srgs+xml": "XML"}
_REPEAT = re.compile(r"(\d{1,20})\s*(?:(-)\s*(\d{1,20})?)?")
_KEYS = {**{key: key for key in "0123456789ABCD*#"}, "star": "*", "pound": "#"}


class SrgsBuilder:
    """The declarations of one document, and the constructs that depend on them."""

    def __init__(self, document: Document) -> None:
        self.document = document
        self.base: str | None = None
        self.meta_base: str | None = None
        self.tags = TagCollector(document)
        self._rule = ""

    def check_declarations(self, location: Location) -> None:
        if self.document.mode not in ("voice", "dtmf"):
            raise make_error(location, f"the mode is voice or dtmf, not {self.document.mode}")

    def begin_rule(self, name: str, location: Location) -> None:
        self._rule = name
        if name in SPECIAL_RULES or not RULE_NAME.fullmatch(name):
            raise make_error(location, f"a rule cannot be called {name!r}")

    def parse_tokens(self, text: str, location: Location) -> Expansion:
        if self.document.mode == "voice":
            return split_spoken_words(text) or tuple(text.split())
        if invalid_keys := [token for token in text.split() if token not in _KEYS]:
            raise make_error(location, f"{invalid_keys[0]} is not a DTMF key")
        return tuple(_KEYS[token] for token in text.split())

    def add_tag(self, expansion: Expansion, text: str, location: Location) -> Expansion:
        return self.tags.add_tag(self._rule, expansion, text, location)

    def add_special_rule(self, name: str, location: Location) -> Expansion:
        document = self.document
        if name == "GARBAGE":
            text = document.add_builtin("builtin:text", location)
            garbage = document.add_repeat(text, 0, 1, location)
            self.tags.add_garbage(garbage)
            return garbage
        if name not in SPECIAL_RULES:
            raise make_error(location, f"{name} is not one of {', '.join(SPECIAL_RULES)}")
        return () if name == "NULL" else document.add_group([])

    def add_reference(self, uri: str, media_type: str | None, location: Location) -> Expansion:
        if uri.startswith("builtin:"):
            return self.document.add_builtin(uri, location)
        if uri.startswith("#"):
            return self.document.add_reference(uri, Reference(location, uri[1:]))
        try:
            document_uri = self.document.path.resolve().as_uri()
            base_uri = urljoin(document_uri, self.base or self.meta_base or "")
            url = urlsplit(urljoin(base_uri, uri))
        except ValueError:
            raise make_error(location, f"{uri} is not a URI") from None
        if url.scheme != "file" or url.netloc or "%00" in url.path:
            raise make_error(
                location, f"{url.geturl()} is not a local file, and semlat fetches nothing"
            )
        notation = media_type and _NOTATION_OF_TYPE.get(media_type.strip(), media_type)
        file = Path(url2pathname(url.path))
        reference = Reference(location, unquote(url.fragment) or None, [file], False, notation)
        return self.document.add_reference(f"{uri} {notation}", reference)

    def add_repeat(
        self, item: Expansion, repeat: str, probability: str | None, location: Location
    ) -> Expansion:
        if not (match := _REPEAT.fullmatch(repeat.strip())):
            raise make_error(location, f"a repeat is written n, m-n or m-, not {repeat!r}")
        max_count = int(match[3]) if match[3] else None if match[2] else int(match[1])
        return self.document.add_repeat(
            item, int(match[1]), max_count, location, parse_number(probability or "0.5", location)
        )


def parse_number(text: str, location: Location) -> float:
    if not re.fullmatch(r"\s*(\d{1,20}(\.\d*)?|\.\d+)\s*", text):
        raise make_error(location, f"{text!r} is not a positive decimal number")
    return float(text)
