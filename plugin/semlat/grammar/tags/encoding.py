"""How SISR is stored in `Rule.tag`, which is text, so that saved and cached grammars keep it."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from semlat.grammar.tags.syntax import OUT, Node, parse_script
from semlat.grammar.tags.values import UNDEFINED

SCRIPT, RULE, GARBAGE = "script", "rule", "garbage"
"""A tag; a rule that follows SISR, with its global declarations; and the special rule."""
COMPUTED = "\0"
"""Stands for an assigned value that is not a literal."""

_PREFIX = re.compile(rf"/\*sisr ({SCRIPT}|{RULE}|{GARBAGE}) (\S*?)\*/")


class SisrTag(NamedTuple):
    kind: str
    rule_name: str
    source: str = ""

    def encode(self) -> str:
        return f"/*sisr {self.kind} {self.rule_name}*/{self.source}"

    @staticmethod
    def decode(tag: str | None) -> "SisrTag | None":
        """Return None if `tag` is of any other format."""
        if tag and (match := _PREFIX.match(tag)):
            return SisrTag(match[1], match[2], tag[match.end() :])
        return None

    def iterate_assignments(self) -> Iterator[tuple[str, Any]]:
        """Yield each property of `out` that is assigned, with its literal or else COMPUTED.

        `out` itself has the name of the rule.
        """
        if self.kind != SCRIPT:
            return
        script = parse_script(self.source)
        unconditional_ids = set(map(id, script.children))
        for node in script.iterate_nodes():
            if node.kind != "assign" or (name := _get_assigned_name(node)) is None:
                continue
            value = node.children[1]
            pairs = [(name or self.rule_name, value)]
            if not name and value.kind == "object":
                pairs = list(zip(value.value, value.children, strict=True))
            is_known = id(node) in unconditional_ids and not node.value
            for key, child in pairs:
                yield key, child.value if is_known and _is_literal(child) else COMPUTED


def is_literal_assignment(statement: Node) -> bool:
    """Whether `statement` is `out = literal` or `out.name = literal`."""
    if statement[:2] != ("assign", "") or _get_assigned_name(statement) is None:
        return False
    return _is_literal(statement.children[1])


def _is_literal(node: Node) -> bool:
    return node.kind == "literal" and node.value is not UNDEFINED


def _get_assigned_name(assignment: Node) -> str | None:
    """The property of `out` that is assigned; "" for `out` itself; None for any other target."""
    target = assignment.children[0]
    if target.kind == "name":
        return "" if target.value == OUT else None
    owner, key = target.children
    return str(key.value) if owner[:2] == ("name", OUT) and key.kind == "literal" else None
