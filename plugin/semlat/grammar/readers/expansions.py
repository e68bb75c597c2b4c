"""The expression syntax that JSGF and SRGS's ABNF have in common."""

import re
from abc import ABC, abstractmethod

from semlat.grammar.model import Category, Expansion
from semlat.grammar.readers.documents import Choices, Document
from semlat.grammar.readers.scanner import MAX_NESTING, Scanner

_BLANK = re.compile(r"(?:\s+|//.*|/\*[\s\S]*?\*/)+")
_ONLY_WORDS = re.compile(r"(?:[\w'][\w' ]*(?:\n\s*)?\|\s*){1,1000}")
"""Many plain alternatives at once, for speed on long lists."""
_WEIGHT = re.compile(r"/\s*((?:\d{1,20}(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d{1,2})?)[fF]?\s*/")


class ExpansionReader(ABC):
    def __init__(self, text: str, document: Document) -> None:
        self.scanner = Scanner(text, _BLANK)
        self.document = document

    @abstractmethod
    def read_atom(self) -> Expansion:
        """Read a token or a rule reference."""

    @abstractmethod
    def read_operator(self, expansion: Expansion) -> Expansion | None:
        """Read a postfix operator and apply it to `expansion`. Returns None if none follows."""

    def read_choices(self, closer: str) -> Choices:
        """Read alternatives up to and including `closer`. Only `()` may be empty."""
        scanner = self.scanner
        choices: list[tuple[Expansion, float | None]] = []
        if closer == ")" and scanner.accept(closer):
            return [((), None)]
        while True:
            while self.document.mode == "voice" and (words := scanner.match(_ONLY_WORDS)):
                choices += [
                    (tuple(alternative.split()), None) for alternative in words[0].split("|")[:-1]
                ]
            weight = scanner.match(_WEIGHT)
            sequence: list[Category | str] = [*self._read_item()]
            while not (scanner.is_at(("|", ")", "]", ";")) or scanner.is_finished):
                sequence += self._read_item()
            choices.append((tuple(sequence), float(weight[1]) if weight else None))
            if not scanner.accept("|"):
                scanner.expect(closer)
                return choices

    def _read_item(self) -> Expansion:
        scanner = self.scanner
        document = self.document
        if scanner.is_at(("(", "[")):
            location = scanner.get_location()
            is_optional = scanner.is_at("[")
            with scanner.limit_nesting():
                scanner.expect("[" if is_optional else "(")
                item = document.add_group(self.read_choices("]" if is_optional else ")"))
            if is_optional:
                item = document.add_repeat(item, 0, 1, location)
        else:
            item = self.read_atom()
        for _ in range(MAX_NESTING):
            if (modified_item := self.read_operator(item)) is None:
                return item
            item = modified_item
        raise scanner.make_error(f"tags and repeats are nested past the limit of {MAX_NESTING}")
