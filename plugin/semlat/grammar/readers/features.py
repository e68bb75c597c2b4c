"""NLTK's notation for categories and feature structures. Lambda expressions stay text."""

import re
from typing import Any

from semlat.errors import InputError
from semlat.grammar.model import (
    SLASH,
    TYPE,
    Category,
    Features,
    Join,
    Shared,
    Spoken,
    Value,
    Variable,
    qualify_name,
)
from semlat.grammar.readers.scanner import LETTER, Scanner
from semlat.grammar.types.builtin_type import load_type

QUOTED_NAME = re.compile(r"<((?:\\.|[^\\>\n])+)>")
NAME = re.compile(rf"{LETTER}(?:{LETTER}|-(?!>))*")
CONSTANTS: dict[str, Value] = {
    "None": None,
    "True": True,
    "False": False,
    "$words": Spoken(),
    "$number": Spoken(as_number=True),
}

LEVEL = re.compile(rf"({NAME.pattern}):(?={LETTER}|<)")
_ESCAPE = re.compile(r"\\(.)")
_FEATURE = re.compile(r"""([+-]?)((?:[^\s()<>"'\-=\[\],]|-(?=\w))+)""")
_VARIABLE = re.compile(rf"\?({LETTER}+)")
_TYPED_STRUCTURE = re.compile(rf"\??(?:{LETTER}|-)+\[")
_IDENTITY = re.compile(r"\((\d+)\)")
_SHARED_STRUCTURE = re.compile(r"\((\d+)\)(?=\s*[\w-]*\[)")
_STRING = re.compile(
    r"""[ur]?(?:'((?:\\.|[^\\'\n])*)'|"((?:\\.|[^\\"\n])*)")|\u2018(.*?)\u2019(?!\w)|“(.*?)”"""
)
_NUMBER = re.compile(r"-?[0-9]{1,18}(\.[0-9]+)?(?![\w.])")
_SYMBOL = re.compile(rf"\$?{NAME.pattern}")
_TYPE_URI = re.compile(r"\$<([^\s<>]+)>")
_LOGIC = re.compile(r"<(.*?)(?<!-)>")
_NOT_FEATURES = re.compile(r"\[\s*[\d.][\d.eE+-]*\s*\]")


def unescape_text(text: str) -> str:
    return _ESCAPE.sub(lambda match: "\n" if match[1] == "n" else match[1], text)


class CategoryReader:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner

    def read_category(self) -> Category:
        scanner = self._scanner
        if scanner.is_at("?"):
            raise scanner.make_error("a variable cannot stand for a whole category")
        level = scanner.match(LEVEL)
        if match := scanner.match(QUOTED_NAME):
            name = unescape_text(match[1])
        else:
            name = scanner.require(NAME, "a category or a quoted word")[0]
        name = qualify_name(level[1], name) if level else name
        features = self._read_features()
        return Category(name, features) if features else Category(name)

    def _read_features(self) -> dict[str, Any]:
        scanner = self._scanner
        features = {}
        if scanner.is_at("[") and not _NOT_FEATURES.match(scanner.text, scanner.offset):
            features = self._read_structure()
        if scanner.accept("/"):
            with scanner.limit_nesting():
                features[SLASH] = self._read_typed_structure()
        return features

    def _read_typed_structure(self) -> Features:
        scanner = self._scanner
        if scanner.is_at("["):
            return self._read_features()
        variable = scanner.match(_VARIABLE)
        name = Variable(variable[1]) if variable else scanner.require(NAME, "a category")[0]
        return {TYPE: name, **self._read_features()}

    def _read_structure(self) -> dict[str, Any]:
        scanner = self._scanner
        features: dict[str, Any] = {}
        with scanner.limit_nesting():
            scanner.expect("[")
            while not scanner.accept("]"):
                match = scanner.require(_FEATURE, "a feature or `]`")
                sign, name = match.groups()
                if name in features:
                    raise scanner.make_error(f"the feature {name} is given twice", match.start())
                if sign:
                    features[name] = sign == "+"
                elif scanner.accept("->"):
                    features[name] = Variable(scanner.require(_IDENTITY, "a number in brackets")[1])
                else:
                    scanner.expect("=")
                    features[name] = self._read_value()
                if not (scanner.accept(",") or scanner.is_at("]")):
                    raise scanner.make_expected_error("`,` or `]`")
        return features

    def _read_value(self) -> Value:
        scanner = self._scanner
        if match := scanner.match(_SHARED_STRUCTURE):
            return Shared(match[1], self._read_typed_structure())
        if scanner.is_at("[") or _TYPED_STRUCTURE.match(scanner.text, scanner.offset):
            return self._read_typed_structure()
        if match := scanner.match(_VARIABLE):
            return Variable(match[1])
        if match := scanner.match(_STRING):
            return unescape_text(match[match.lastindex or 0])
        if match := scanner.match(_NUMBER):
            return float(match[0]) if match[1] else int(match[0])
        if match := scanner.match(_TYPE_URI):
            try:
                return Spoken(type_uri=load_type(match[1]).uri)
            except InputError as error:
                raise scanner.make_error(str(error), match.start()) from None
        if match := scanner.match(_LOGIC):
            pieces = enumerate(_VARIABLE.split(match[1]))
            return Join(
                "<>",
                tuple(Variable(piece) if index % 2 else piece for index, piece in pieces if piece),
            )
        if scanner.is_at(("(", "{")):
            return self._read_join("()" if scanner.is_at("(") else "{}")
        match = scanner.require(_SYMBOL, "a value")
        if match[0].startswith("$") and match[0] not in CONSTANTS:
            raise scanner.make_error(f"{match[0]} is neither $words nor $number", match.start())
        return CONSTANTS.get(match[0], match[0])

    def _read_join(self, brackets: str) -> Join:
        scanner = self._scanner
        parts = []
        with scanner.limit_nesting():
            scanner.expect(brackets[0])
            scanner.accept("/")
            while not scanner.accept(brackets[1]):
                parts.append(self._read_value())
                if not (scanner.accept("+") or scanner.accept(",") or scanner.is_at(brackets[1])):
                    raise scanner.make_expected_error(f"`+`, `,` or `{brackets[1]}`")
        return Join(brackets, tuple(parts))
