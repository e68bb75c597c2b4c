"""Classifying the tags of an SRGS document, once all of them are known."""

import json
import logging
import re
import textwrap
from collections import defaultdict
from typing import NamedTuple

from semlat.errors import InputError
from semlat.grammar.meaning import is_plain_tag
from semlat.grammar.model import Category, Expansion
from semlat.grammar.readers.documents import Document, Location, make_error
from semlat.grammar.tags.encoding import GARBAGE, RULE, SCRIPT, SisrTag, is_literal_assignment
from semlat.grammar.tags.syntax import OUT, Node, decode_escapes, parse_script
from semlat.grammar.tags.values import LimitError

_MAX_WARNINGS = 10
_SISR_VARIABLE = re.compile(r"(?<![\w.])(?:out|rules|meta|\$)\s*(?:[.\[]|[-+*/]?=)")
_LITERAL_ASSIGNMENT = re.compile(r"""\s*out(?:\.[A-Za-z]\w*)?\s*=\s*"[^"\\\n]{0,999}"[\s;]*""")
"""The commonest tag, which a long list can skip parsing."""

logger = logging.getLogger(__name__)


class _Tag(NamedTuple):
    text: str
    location: Location
    rule_index: int
    """In `Document.rules`."""


class TagCollector:
    """Collects a document's tags. `finish` rewrites those that are SISR for the evaluator."""

    def __init__(self, document: Document) -> None:
        self.tag_format = ""
        self._document = document
        self._header_tags: list[_Tag] = []
        self._tags_by_rule: dict[str, list[_Tag]] = defaultdict(list)
        self._garbage_symbols: set[str] = set()
        self._unsupported: list[tuple[_Tag, str]] = []
        self._has_computation = False

    def add_header_tag(self, text: str, location: Location) -> None:
        self._header_tags.append(_Tag(text, location, -1))

    def add_tag(self, rule: str, expansion: Expansion, text: str, location: Location) -> Expansion:
        if self.tag_format.endswith("-literals"):
            text = f"{OUT}={json.dumps(decode_escapes(text.strip()), ensure_ascii=False)}"
        expansion = self._document.add_tag(expansion, text)
        self._tags_by_rule[rule].append(_Tag(text, location, len(self._document.rules) - 1))
        return expansion

    def add_garbage(self, expansion: Expansion) -> None:
        self._garbage_symbols.update(part.name for part in expansion if isinstance(part, Category))

    def finish(self) -> None:
        """Apply SISR if the document declares it, or if a tag does more than assign a literal.

        Raises:
            InputError: If a tag exceeds a limit.
        """
        header = self._select_scripts(self._header_tags, set())
        global_names = _list_names(header, "declare")
        markers = {}
        for name in self._document.is_public:
            scripts = self._select_scripts(self._tags_by_rule.get(name, []), global_names)
            for tag in scripts:
                rule = self._document.rules[tag.rule_index]
                encoded = SisrTag(SCRIPT, name, tag.text).encode()
                self._document.rules[tag.rule_index] = rule._replace(tag=encoded)
            uses_globals = global_names and global_names & _list_names(scripts, "name")
            declarations = "\n;".join(tag.text for tag in header) if uses_globals else ""
            markers[self._document.get_symbol(name).name] = SisrTag(RULE, "", declarations).encode()
        is_sisr = self._has_computation or self.tag_format.startswith("semantics/1.0")
        if is_sisr:
            markers |= dict.fromkeys(self._garbage_symbols, SisrTag(GARBAGE, "").encode())
            self._document.rules = [
                rule._replace(tag=markers[rule.lhs.name]) if rule.lhs.name in markers else rule
                for rule in self._document.rules
            ]
        self._warn_of_unsupported(is_sisr)

    def _select_scripts(self, tags: list[_Tag], global_names: set[str]) -> list[_Tag]:
        """Return those of one rule's `tags` that are in the subset, and record the others."""
        scripts = []
        parsed = []
        for tag in tags:
            if _LITERAL_ASSIGNMENT.fullmatch(tag.text):
                scripts.append(tag)
                continue
            try:
                parsed.append((tag, parse_script(tag.text)))
            except LimitError as error:
                raise make_error(tag.location, error.cause) from None
            except InputError as error:
                self._unsupported.append((tag, error.cause))
        known_names = {OUT, *global_names, *_list_names([tag for tag, _ in parsed], "declare")}
        for tag, script in parsed:
            if unknown_names := sorted(_list_names([tag], "name") - known_names):
                self._unsupported.append((tag, f"{unknown_names[0]} is not declared with `var`"))
            elif script.children and not _has_effect(script):
                self._unsupported.append((tag, "it assigns nothing"))
            else:
                self._has_computation |= not all(map(is_literal_assignment, script.children))
                scripts.append(tag)
        return scripts

    def _warn_of_unsupported(self, is_sisr: bool) -> None:
        unsupported = sorted(
            (tag.location, tag.text, cause)
            for tag, cause in self._unsupported
            if (is_sisr or _SISR_VARIABLE.search(tag.text)) and not is_plain_tag(tag.text)
        )
        path = self._document.path
        for (line, _), text, cause in unsupported[:_MAX_WARNINGS]:
            logger.warning(
                "%s, line %d: the tag {%s} is outside the SISR subset, and is not evaluated: %s",
                *(path, line, textwrap.shorten(text, 80, placeholder=" ..."), cause),
            )
        if lines := [str(line) for (line, _), _, _ in unsupported[_MAX_WARNINGS:]]:
            logger.warning("%s: nor are the tags on lines %s", path, ", ".join(lines))


def _list_names(tags: list[_Tag], kind: str) -> set[str]:
    nodes = (node for tag in tags for node in parse_script(tag.text).iterate_nodes())
    return {node.value for node in nodes if node.kind == kind}


def _has_effect(script: Node) -> bool:
    return any(node.kind in ("assign", "declare", "method") for node in script.iterate_nodes())
