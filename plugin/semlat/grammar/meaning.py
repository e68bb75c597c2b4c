"""Computing a derivation's meaning, and the word span of each value."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

from semlat.errors import InputError
from semlat.grammar.builtins import VALUE
from semlat.grammar.model import (
    HIDDEN,
    SLASH,
    TYPE,
    Category,
    Features,
    Join,
    Rule,
    Shared,
    Spoken,
    Value,
    Variable,
    strip_layer,
)
from semlat.grammar.readers.scanner import LETTER
from semlat.grammar.tags.encoding import RULE, SisrTag
from semlat.grammar.tags.evaluator import evaluate_tree
from semlat.grammar.types.builtin_type import compute_spoken_value
from semlat.lattice.segmentation import join_words

_NAME = re.compile(rf"(?!\d){LETTER}(?:{LETTER}|-)*")
_ASSIGNMENT = re.compile(
    rf"""\s* (?:(?:out|\$)\.)? ({_NAME.pattern}) \s*[=:]\s*
    (?: "([^"]*)" | '([^']*)' | (true|false|-?(?:0|[1-9]\d{{0,17}})(?:\.\d+)?)
      | ({LETTER}(?:{LETTER}|[ '-])*) )
    \s* (?:;|$)""",
    re.VERBOSE,
)
_MAX_VALUE_DEPTH = 200
_MAX_VALUE_COUNT = 1_000_000


class Tree(NamedTuple):
    """A rule applied to the words from `begin` up to `end`."""

    rule: Rule
    children: list[Tree]
    """One for each of the rule's daughters."""
    begin: int
    end: int

    def list_postorder(self) -> list[Tree]:
        """List the nodes in postorder. Iterative, since trees can exceed the recursion limit."""
        nodes = []
        stack = [self]
        while stack:
            node = stack.pop()
            nodes.append(node)
            stack += node.children
        return nodes[::-1]


class Slot(NamedTuple):
    """One value of a meaning, and the words that gave it. A nested one is named `outer.inner`."""

    name: str
    value: Any
    begin: int
    end: int
    text: str = ""
    """The input's spelling of the words from `begin` up to `end`. `Parse` sets it."""


def format_tree(tree: Tree, words: Sequence[str]) -> str:
    """Format `tree` as Penn Treebank brackets, without helper symbols."""
    pieces: list[str] = []
    stack: list[Tree | str] = [tree]  # an empty string stands for the next word
    position = 0
    while stack:
        if isinstance(node := stack.pop(), str):
            pieces.append(node or " " + words[position].replace("(", "-LRB-").replace(")", "-RRB-"))
            position += not node
            continue
        ((name, _), rhs, _, _), children, _, _ = node
        if opening := _format_opening(name):
            pieces.append(opening)
            stack.append(")")
        if len(children) == len(rhs):
            stack += children[::-1]
        else:
            rest = reversed(children)
            stack += ["" if isinstance(part, str) else next(rest) for part in reversed(rhs)]
    return "".join(pieces)[1:]


@lru_cache(maxsize=1 << 14)
def _format_opening(symbol: str) -> str:
    return "" if symbol.startswith(HIDDEN) else f" ({strip_layer(symbol)}"


def interpret_tree(tree: Tree, words: Sequence[str]) -> tuple[dict[str, Any], list[Slot]]:
    """Return the meaning (the top category's features merged with the tags) and its slots."""
    values: dict[int, _Node | None] = {}
    sole_values: dict[int, Any] = {}  # of lists, numbers and text, and of rules that rename one
    tags: list[Slot] = []
    typed_values: dict[int, Any] = {}
    nodes = tree.list_postorder()
    sisr_tags = [SisrTag.decode(node.rule.tag) for node in nodes]
    is_sisr = any(tag.kind == RULE for tag in sisr_tags if tag)
    for node, sisr_tag in zip(nodes, sisr_tags, strict=True):
        daughters = [values.pop(id(child)) for child in node.children]
        values[id(node)] = mother = _build_mother(node, daughters, words)
        if mother is not None and list(node.rule.lhs.features) == [VALUE]:
            sole_values[id(node)] = _ValueCopier().copy_value(mother, ()).get(VALUE)
            typed_values[id(node)] = sole_values[id(node)]
        elif same_span := [child for child in node.children if child[2:] == node[2:]]:
            sole_values[id(node)] = sole_values.get(id(same_span[0]))
        if node.rule.tag is not None and not (is_sisr and sisr_tag):
            new_slots = parse_tag_slots(node, words, sole_values.get(id(node)))
            if is_assignment_tag(node.rule):
                replaced = {slot.name for slot in new_slots} - {"tags"}
                tags = [slot for slot in tags if slot.name not in replaced]
            tags += new_slots
    top = values[id(tree)]
    slots = list(_ValueCopier().iterate_slots(top, "", ())) if top else []
    meaning: dict[str, Any] = _ValueCopier().copy_value(top, ()) if top else {}
    if is_sisr:
        sisr_meaning, leaves = evaluate_tree(tree, words, typed_values)
        meaning |= sisr_meaning
        slots += [Slot(*leaf) for leaf in leaves]
    by_name: dict[str, list[Any]] = {"tags": []}
    for slot in tags:
        by_name.setdefault(slot.name, []).append(slot.value)
    meaning |= {
        name: tag_values if len(tag_values) > 1 or name == "tags" else tag_values[0]
        for name, tag_values in by_name.items()
        if tag_values
    }
    return meaning, slots + tags


def is_assignment_tag(rule: Rule) -> bool:
    """Whether the rule's tag is an assignment, which replaces earlier values of its name."""
    sisr_tag = SisrTag.decode(rule.tag)
    text = sisr_tag.source if sisr_tag else rule.tag or ""
    return text.lstrip().startswith(("out.", "$."))


def is_plain_tag(tag: str) -> bool:
    """Whether `tag` is a name, or assigns literals to names."""
    slots = parse_tag_slots(Tree(Rule(Category(""), (), tag=tag), [], 0, 0), [], None)
    return [slot[:2] for slot in slots] != [("tags", tag.strip())]


def compute_mother_features(
    rule: Rule, daughters: Sequence[Features], words: Sequence[str], names: Sequence[str]
) -> Features:
    """Compute the mother's features in `names`, from the `daughters`' features and `words`."""
    daughter_nodes = [
        _build_mother(Tree(Rule(Category("", features), ()), [], 0, 0), [], ())
        for features in daughters
    ]
    mother = _build_mother(Tree(rule, [], 0, len(words)), daughter_nodes, words)
    variables: dict[int, Variable] = {}
    copier = _ValueCopier()

    def convert_node(node: _Node, ancestors: tuple[_Node, ...]) -> Value:
        copier.count_value()
        node = node.dereference()
        if not node.is_bound or node in ancestors:
            return variables.setdefault(id(node), Variable(str(len(variables))))
        if isinstance(node.content, dict):
            return {
                name: convert_node(child, (*ancestors, node))
                for name, child in sorted(node.content.items())
            }
        value: Value = copier.copy_value(node, ancestors)
        return (
            Join(node.brackets, tuple(map(_convert_lists, value)))
            if isinstance(value, list)
            else value
        )

    return (
        {name: convert_node(mother.content[name], ()) for name in sorted(names)} if mother else {}
    )


def _convert_lists(value: Any) -> Any:
    return Join("()", tuple(map(_convert_lists, value))) if isinstance(value, list) else value


@dataclass(eq=False)
class _Node:
    """A value while the meaning is built. The parser has already ruled out every clash."""

    span: tuple[int, int]
    content: Any = None
    is_bound: bool = False
    brackets: str = ""
    forward: _Node | None = field(default=None, repr=False)

    def dereference(self) -> _Node:
        node = self
        while node.forward:
            node = node.forward
        return node


def _build_mother(tree: Tree, daughters: list[_Node | None], words: Sequence[str]) -> _Node | None:
    rule = tree.rule
    span = tree.begin, tree.end
    if not rule.lhs.features:
        return None
    variables: dict[str, _Node] = {}

    def build_node(value: Value) -> _Node:
        if isinstance(value, Variable | Shared):
            node = variables.setdefault(value.name, _Node(span))
            if isinstance(value, Shared):
                _unify_nodes(node, build_node(value.features))
            return node
        if isinstance(value, Mapping):
            return _Node(span, {name: build_node(child) for name, child in value.items()}, True)
        if isinstance(value, Join):
            return _Node(span, [build_node(part) for part in value.parts], True, value.brackets)
        if isinstance(value, Spoken):
            covered_words = words[tree.begin : tree.end]
            return build_node(compute_spoken_value(value, covered_words))
        return _Node(span, value, True)

    mother = build_node(rule.lhs.features)
    for pattern, daughter in zip(rule.daughters, daughters, strict=True):
        if daughter is not None and pattern.features:
            _unify_nodes(daughter, build_node(pattern.features))
    return mother


def _unify_nodes(survivor: _Node, other: _Node) -> None:
    pairs = [(survivor, other)]
    while pairs:
        survivor, other = (node.dereference() for node in pairs.pop())
        if not survivor.is_bound:
            survivor, other = other, survivor
        if survivor is not other:
            other.forward = survivor
            if isinstance(survivor.content, dict) and isinstance(other.content, dict):
                for name, value in other.content.items():
                    if name in survivor.content:
                        pairs.append((survivor.content[name], value))
                    survivor.content.setdefault(name, value)


def _iterate_features(node: _Node, ancestors: tuple[_Node, ...]) -> Iterator[tuple[str, _Node]]:
    """Yield the bound features of `node`, skipping cyclic values and those nested too deeply."""
    for name, child in node.content.items() if len(ancestors) < _MAX_VALUE_DEPTH else ():
        value = child.dereference()
        if value.is_bound and value is not node and value not in ancestors:
            yield {TYPE: "category", SLASH: "slash"}.get(name, name), value


class _ValueCopier:
    """Copies nodes to JSON values, with a limit because shared values can expand exponentially."""

    def __init__(self) -> None:
        self._value_count = 0

    def count_value(self) -> None:
        self._value_count += 1
        if self._value_count > _MAX_VALUE_COUNT:
            raise InputError(f"the meaning is over the limit of {_MAX_VALUE_COUNT:,} values")

    def copy_value(self, node: _Node, ancestors: tuple[_Node, ...]) -> Any:
        self.count_value()
        node = node.dereference()
        path = (*ancestors, node)
        if isinstance(node.content, dict):
            return {
                name: self.copy_value(value, path)
                for name, value in _iterate_features(node, ancestors)
            }
        if not node.brackets:
            return node.content
        parts = []
        stack = node.content[::-1]
        while stack:
            self.count_value()
            part = stack.pop().dereference()
            if part.brackets == node.brackets:
                stack += part.content[::-1]
            elif part.is_bound and part not in ancestors and len(ancestors) < _MAX_VALUE_DEPTH:
                parts.append(self.copy_value(part, path))
        return "".join(map(str, parts)) if node.brackets == "<>" else parts

    def iterate_slots(
        self, node: _Node, prefix: str, ancestors: tuple[_Node, ...]
    ) -> Iterator[Slot]:
        self.count_value()
        for name, value in _iterate_features(node.dereference(), ancestors):
            if isinstance(value.content, dict):
                yield from self.iterate_slots(
                    value, f"{prefix}{name}.", (*ancestors, node.dereference())
                )
            else:
                yield Slot(prefix + name, self.copy_value(value, ()), *value.span)


def parse_tag_slots(tree: Tree, words: Sequence[str], value: Any) -> list[Slot]:
    """Parse a tag, never executing it: `name` takes `value` or the words, `name=x` takes x."""
    tag = (tree.rule.tag or "").strip()
    span = tree.begin, tree.end
    if sisr_tag := SisrTag.decode(tag):
        return [Slot(*assignment, *span) for assignment in sisr_tag.iterate_assignments()]
    if _NAME.fullmatch(tag):
        covered_words = join_words(words[tree.begin : tree.end])
        if (
            value is None and not covered_words and tree.rule.rhs
        ):  # an optional part that was left out
            return []
        return [Slot(tag, value if value is not None else covered_words or True, *span)]
    matches = list(_ASSIGNMENT.finditer(tag))
    is_script = any(match[5] and match[0].lstrip().startswith(("out", "$")) for match in matches)
    if is_script or "".join(match[0] for match in matches) != tag:
        return [Slot("tags", tag, *span)]
    return [Slot(match[1], _parse_literal(match), *span) for match in matches]


def _parse_literal(match: re.Match[str]) -> Any:
    return json.loads(match[4]) if match[4] else match[match.lastindex or 0].strip()
