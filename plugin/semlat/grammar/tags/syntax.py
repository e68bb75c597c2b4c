"""Parsing the text of a tag into a syntax tree."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from semlat.errors import InputError
from semlat.grammar.readers.scanner import LETTER, Scanner
from semlat.grammar.tags.values import (
    FUNCTIONS,
    MAX_DEPTH,
    METHODS,
    UNDEFINED,
    LimitError,
    Pattern,
    normalize_result,
)

OUT = "out"
LATEST, CURRENT = "latest()", "current()"
"""Stand for a rule's name in `rules` and `meta` nodes."""

_BLANK = re.compile(r"(?:\s+|//.*|/\*[\s\S]*?\*/)+")
_NAME = re.compile(rf"(?!\d)(?:{LETTER}|[$_])+")
_NUMBER = re.compile(r"(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?(?![\w.])")
_STRING = re.compile(r""""((?:[^"\\\n]|\\.)*)"|'((?:[^'\\\n]|\\.)*)'""")
_PATTERN = re.compile(r"/((?:\\[sdD]| )\+?|(?:[\w ,:'-]|\\[.$])+)/(g?)(?=\s*,)")
_ESCAPE = re.compile(r"(?:\\u[0-9a-fA-F]{4})+|\\x([0-9a-fA-F]{2})|\\(.)")
_CONTROL_CHARACTERS = dict(zip("bfnrtv0", "\b\f\n\r\t\v\0", strict=True))
_DECLARATION = re.compile(r"(?:var|let|const)\s")
_IF = re.compile(r"if\s*\(")
_ELSE = re.compile(r"else\b")
_INCREMENT = re.compile(r"\+\+|--")
_ASSIGNMENT = re.compile(r"([-+*/%]?)=(?!=)")
_UNARY = re.compile(r"-(?!-)|\+(?!\+)|!|typeof\b")
_BINARY = re.compile(r"\|\||&&|[=!]==?|[<>]=?|\+(?![+=])|-(?![-=])|[*/%](?!=)")
_PRECEDENCE = {
    symbol: precedence
    for precedence, symbols in enumerate(["||", "&&", "== != === !==", "< <= > >=", "+ -", "* / %"])
    for symbol in symbols.split()
}
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": UNDEFINED}
_KEYWORDS = ("function", "for", "while", "do", "switch", "try", "throw", "return", "delete", "with")


class Node(NamedTuple):
    kind: str
    value: Any
    children: tuple[Node, ...]
    depth: int

    def iterate_nodes(self) -> Iterator[Node]:
        yield self
        for child in self.children:
            yield from child.iterate_nodes()


@functools.lru_cache(maxsize=1 << 12)
def parse_script(source: str) -> Node:
    """Parse `source` into a `block` node.

    Raises:
        LimitError: If it is nested too deeply, or a literal is too large.
        InputError: If it is outside the subset.
    """
    return _ScriptParser(source).read_block("")


def decode_escapes(text: str) -> str:
    """Decode the escape sequences of a string literal."""

    def decode_match(match: re.Match[str]) -> str:
        if match[2]:
            return _CONTROL_CHARACTERS.get(match[2], match[2])
        digits = f"00{match[1]}" if match[1] else match[0].replace("\\u", "")
        return bytes.fromhex(digits).decode("utf-16-be", "replace")

    return _ESCAPE.sub(decode_match, text)


def _check_depth(depth: int) -> None:
    if depth > MAX_DEPTH:
        raise LimitError(f"a tag is nested past the limit of {MAX_DEPTH}")


def _make_node(kind: str, value: Any = None, *children: Node) -> Node:
    depth = 1 + max((child.depth for child in children), default=0)
    _check_depth(depth)
    return Node(kind, value, children, depth)


def _make_assignment(symbol: str, target: Node, value: Node) -> Node:
    if target.kind not in ("name", "member"):
        raise InputError("only `out`, a variable or a property can be assigned")
    return _make_node("assign", symbol, target, value)


class _ScriptParser:
    """A recursive-descent parser. Binary operators use precedence climbing."""

    def __init__(self, source: str) -> None:
        self._scanner = Scanner(source, _BLANK)
        self._depth = 0

    def read_block(self, closer: str) -> Node:
        statements = []
        while not (self._scanner.accept(closer) if closer else self._scanner.is_finished):
            if not self._scanner.accept(";"):
                statements.append(self._read_statement())
        return _make_node("block", None, *statements)

    @contextmanager
    def _limit_nesting(self) -> Iterator[None]:
        self._depth += 1
        _check_depth(self._depth)
        yield
        self._depth -= 1

    def _read_statement(self) -> Node:
        scanner = self._scanner
        with self._limit_nesting():
            if scanner.accept("{"):
                return self.read_block("}")
            if scanner.match(_IF):
                condition = self._read_expression()
                scanner.expect(")")
                consequent = self._read_statement()
                alternative = (
                    self._read_statement() if scanner.match(_ELSE) else _make_node("block")
                )
                return _make_node("conditional", None, condition, consequent, alternative)
        if scanner.match(_DECLARATION):
            declarations = [self._read_declaration()]
            while scanner.accept(","):
                declarations.append(self._read_declaration())
            statement = _make_node("block", None, *declarations)
        else:
            statement = self._read_expression()
            if increment := scanner.match(_INCREMENT):  # subtraction never concatenates
                step = _make_node("literal", -1 if increment[0] == "++" else 1)
                statement = _make_assignment("-", statement, step)
        is_terminated = scanner.accept(";") or scanner.is_at("}") or scanner.is_finished
        if not is_terminated and not self._is_at_line_start():
            raise scanner.make_expected_error("`;`")
        return statement

    def _is_at_line_start(self) -> bool:
        preceding = self._scanner.text[: self._scanner.offset]
        return preceding.rstrip(" \t").endswith("\n")

    def _read_declaration(self) -> Node:
        name = self._scanner.require(_NAME, "a variable name")[0]
        initializers = [self._read_expression()] if self._scanner.accept("=") else []
        return _make_node("declare", name, *initializers)

    def _read_expression(self) -> Node:
        scanner = self._scanner
        with self._limit_nesting():
            node = self._read_binary(0)
            if assignment := scanner.match(_ASSIGNMENT):
                return _make_assignment(assignment[1], node, self._read_expression())
            if not scanner.accept("?"):
                return node
            consequent = self._read_expression()
            scanner.expect(":")
            return _make_node("conditional", None, node, consequent, self._read_expression())

    def _read_binary(self, min_precedence: int) -> Node:
        scanner = self._scanner
        node = self._read_unary()
        while match := _BINARY.match(scanner.text, scanner.offset):
            if _PRECEDENCE[match[0]] < min_precedence:
                break
            scanner.expect(match[0])
            with self._limit_nesting():
                right = self._read_binary(_PRECEDENCE[match[0]] + 1)
            node = _make_node("binary", match[0], node, right)
        return node

    def _read_unary(self) -> Node:
        scanner = self._scanner
        if match := scanner.match(_UNARY):
            with self._limit_nesting():
                operand = self._read_unary()
            if (match[0], operand.kind) == ("-", "literal") and type(operand.value) in (int, float):
                return _make_node("literal", -operand.value)
            return _make_node("unary", match[0], operand)
        node = self._read_primary()
        while scanner.is_at((".", "[")):
            node = self._read_member(node)
        return node

    def _read_member(self, owner: Node) -> Node:
        scanner = self._scanner
        if scanner.accept("["):
            key = self._read_expression()
            scanner.expect("]")
            return _make_node("member", None, owner, key)
        scanner.expect(".")
        name = scanner.require(_NAME, "a property name")[0]
        if not scanner.accept("("):
            return _make_node("member", None, owner, _make_node("literal", name))
        if name not in METHODS:
            raise InputError(f"the method {name} is not supported")
        arguments = []
        if name == "replace" and (match := scanner.match(_PATTERN)):
            arguments = [_make_node("literal", Pattern(re.compile(match[1]), bool(match[2])))]
            scanner.expect(",")
        arguments += self._read_items(")")
        if name == "toString":
            _check_radix(arguments)
        return _make_node("method", name, owner, *arguments)

    def _read_items(self, closer: str) -> list[Node]:
        items = []
        while not self._scanner.accept(closer):
            items.append(self._read_expression())
            if not self._scanner.is_at(closer):
                self._scanner.expect(",")
        return items

    def _read_primary(self) -> Node:
        scanner = self._scanner
        if number := scanner.match(_NUMBER):
            return _make_node("literal", normalize_result(float(number[0])))
        if scanner.is_at(("'", '"')):
            return _make_node("literal", self._read_string())
        if scanner.accept("("):
            node = self._read_expression()
            scanner.expect(")")
            return node
        if scanner.accept("["):
            return _make_node("array", None, *self._read_items("]"))
        if scanner.accept("{"):
            return self._read_object()
        return self._read_reference(scanner.require(_NAME, "an expression")[0])

    def _read_string(self) -> str:
        match = self._scanner.require(_STRING, "a string on one line")
        return str(normalize_result(decode_escapes(match[match.lastindex or 0])))

    def _read_object(self) -> Node:
        scanner = self._scanner
        properties = {}
        while not scanner.accept("}"):
            match = scanner.match(_NAME) or scanner.match(_NUMBER)
            key = match[0] if match else self._read_string()
            scanner.expect(":")
            properties[key] = self._read_expression()
            if not scanner.is_at("}"):
                scanner.expect(",")
        return _make_node("object", tuple(properties), *properties.values())

    def _read_reference(self, name: str) -> Node:
        """Read what starts with `name`. `$`, `$$` and `$rule` are from the drafts of SISR."""
        scanner = self._scanner
        if name in _KEYWORDS:
            raise InputError(f"`{name}` is not supported")
        if name in _CONSTANTS:
            return _make_node("literal", _CONSTANTS[name])
        if name in ("rules", "meta"):
            return _make_node(name, self._read_rule_name(name))
        if name.startswith("$") and name != "$":
            return _make_node("rules", LATEST if name == "$$" else name[1:])
        if name == "new":
            name = scanner.require(_NAME, "a constructor")[0]
            return _make_call(name, self._read_items(")") if scanner.accept("(") else [])
        if name == "Math" and scanner.accept("."):
            name += "." + scanner.require(_NAME, "a function name")[0]
        if scanner.accept("("):
            return _make_call(name, self._read_items(")"))
        return _make_node("name", OUT if name == "$" else name)

    def _read_rule_name(self, owner: str) -> str:
        scanner = self._scanner
        if scanner.accept("["):
            name = self._read_string()
            scanner.expect("]")
            return name
        scanner.expect(".")
        name = scanner.require(_NAME, "a rule name")[0]
        if scanner.accept("("):
            scanner.expect(")")
            name += "()"
            if name != LATEST and (owner, name) != ("meta", CURRENT):
                raise InputError(f"{owner}.{name} is not supported")
        return name


def _make_call(name: str, arguments: list[Node]) -> Node:
    if name == "Object" and not arguments:
        return _make_node("object", ())
    if name == "Array" and len(arguments) != 1:  # a single argument may be a length
        return _make_node("array", None, *arguments)
    if name not in FUNCTIONS:
        raise InputError(f"the function {name} is not supported")
    if name == "parseInt":
        _check_radix(arguments[1:])
    return _make_node("function", name, *arguments)


def _check_radix(arguments: list[Node]) -> None:
    if arguments and arguments[0][:2] != ("literal", 10):
        raise InputError("the radix must be 10")
