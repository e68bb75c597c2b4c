"""Evaluating the SISR tags of a parse tree, from left to right."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from semlat.grammar.model import HIDDEN, strip_layer
from semlat.grammar.tags.encoding import GARBAGE, RULE, SisrTag
from semlat.grammar.tags.syntax import CURRENT, LATEST, OUT, Node, parse_script
from semlat.grammar.tags.values import (
    BINARY_OPERATORS,
    FUNCTIONS,
    UNARY_OPERATORS,
    UNDEFINED,
    Span,
    Value,
    call_method,
    check_length,
    convert_to_boolean,
    convert_to_string,
    export_json,
    import_json,
    merge_spans,
    normalize_result,
)
from semlat.lattice.segmentation import join_words

if TYPE_CHECKING:
    from semlat.grammar.meaning import Tree

_MISSING = Value(UNDEFINED)

Leaf = tuple[str, Any, int, int]
"""The fields of a `Slot`."""


class _Match(NamedTuple):
    value: Value
    span: Span
    origin: str
    """The rule whose tags or text gave `value`."""


def evaluate_tree(
    root: Tree, words: Sequence[str], typed_values: Mapping[int, Any]
) -> tuple[dict[str, Any], list[Leaf]]:
    """Return the value of the top rule as an object, and the leaves of that object.

    A value that is not an object is keyed by the name of the rule that gave it.

    Args:
        root: The parse tree.
        words: The words that the tree's spans index.
        typed_values: The value of each list or built-in type, by the `id` of its node.

    Raises:
        LimitError: If a value exceeds a limit.
    """
    frames = [_Frame("", (root.begin, root.end), words)]
    stack = [(root, False)]  # iterative, since trees can exceed the recursion limit
    while stack:
        node, is_visited = stack.pop()
        name = strip_layer(node.rule.lhs.name)
        is_rule = not node.rule.lhs.name.startswith(HIDDEN)
        span = node.begin, node.end
        tag = SisrTag.decode(node.rule.tag)
        if is_visited:
            if tag and tag.kind != RULE:
                frames[-1].run_script(tag.source, span)
            frames[-1].has_tag |= node.rule.tag is not None and not (tag and tag.kind == RULE)
            if is_rule:
                match = frames.pop().build_match()
                frames[-1].add_match(name, match)
        elif is_rule and id(node) in typed_values:
            value = import_json(typed_values[id(node)], span)
            frames[-1].add_match(name, _Match(value, span, name))
        elif not (tag and tag.kind == GARBAGE):
            if is_rule:
                frames.append(_Frame(name, span, words))
            if tag and tag.kind == RULE:
                frames[-1].run_script(tag.source, span)
            stack.append((node, True))
            stack += [(child, False) for child in reversed(node.children)]
    value, span, origin = frames[0].build_match()
    properties = value.content if isinstance(value.content, dict) else {origin: value}
    meaning = export_json(properties)
    return meaning, list(_iterate_leaves(properties, meaning, "", span))


def _iterate_leaves(
    properties: Mapping[str, Value], exported: Mapping[str, Any], prefix: str, outer_span: Span
) -> Iterator[Leaf]:
    for key, data in exported.items():
        content, span = properties[key]
        if isinstance(content, dict):
            yield from _iterate_leaves(content, data, f"{prefix}{key}.", span or outer_span)
        else:
            item_span = merge_spans(content) if isinstance(content, list) else None
            yield prefix + key, data, *(item_span or span or outer_span)


class _Frame:
    """The variables of one application of a rule."""

    def __init__(self, name: str, span: Span, words: Sequence[str]) -> None:
        self.has_tag = False
        self._name = name
        self._span = self._tag_span = span
        self._words = words
        self._initial_out: dict[str, Value] = {}
        self._variables = {OUT: Value(self._initial_out, span)}
        self._matches: dict[str, _Match] = {}

    def add_match(self, name: str, match: _Match) -> None:
        self._matches[name] = self._matches[LATEST] = match

    def build_match(self) -> _Match:
        """Without a tag, the value is that of the last rule reference, or else the text."""
        if self.has_tag:
            return _Match(self._variables[OUT], self._span, self._name)
        if LATEST in self._matches:
            return self._matches[LATEST]._replace(span=self._span)
        return _Match(self._get_text(self._span), self._span, self._name)

    def run_script(self, source: str, span: Span) -> None:
        self._tag_span = span if span[0] < span[1] else self._span
        self._evaluate(parse_script(source))

    def _get_text(self, span: Span) -> Value:
        return Value(join_words(self._words[slice(*span)]), span)

    def _evaluate(self, node: Node) -> Value:
        """Evaluate the kinds of node that read variables or control the order of evaluation."""
        children = node.children
        match node.kind:
            case "literal":
                return Value(node.value)
            case "name":
                return self._variables.get(node.value, _MISSING)
            case "meta" if node.value == CURRENT:
                return Value({"text": self._get_text(self._span)})
            case "rules" | "meta" if node.value not in self._matches:
                return _MISSING
            case "rules":
                return self._matches[node.value].value
            case "meta":
                return Value({"text": self._get_text(self._matches[node.value].span)})
            case "declare" if children:
                self._variables[node.value] = self._evaluate(children[0])
                return _MISSING
            case "assign":
                return self._assign(node.value, *children)
            case "conditional":
                is_true = convert_to_boolean(self._evaluate(children[0]).content)
                return self._evaluate(children[1 if is_true else 2])
            case "binary" if node.value in ("&&", "||"):
                left = self._evaluate(children[0])
                is_decided = convert_to_boolean(left.content) == (node.value == "||")
                return left if is_decided else self._evaluate(children[1])
        return self._apply_operation(node, [self._evaluate(child) for child in children])

    def _apply_operation(self, node: Node, operands: list[Value]) -> Value:
        contents = [operand.content for operand in operands]
        result: Any = UNDEFINED
        match node.kind:
            case "member":
                content, span = _get_property(contents[0], convert_to_string(contents[1]))
                return Value(content, span or merge_spans(operands))
            case "array":
                result = operands
            case "object":
                result = dict(zip(node.value, operands, strict=True))
            case "unary":
                result = UNARY_OPERATORS[node.value](*contents)
            case "binary":
                result = BINARY_OPERATORS[node.value](*contents)
            case "function":
                result = FUNCTIONS[node.value](*contents)
            case "method":
                arguments = [Value(x.content, x.span or self._tag_span) for x in operands[1:]]
                result = call_method(node.value, contents[0], arguments)
        return Value(normalize_result(result), merge_spans(operands))

    def _assign(self, symbol: str, target: Node, expression: Node) -> Value:
        """Assign to `target`. `symbol` is the operator of a compound assignment, or ""."""
        container, key = self._resolve_target(target)
        previous = _get_property(container, key)
        content, span = self._evaluate(expression)
        is_out = container is self._variables and key == OUT
        value = Value(content, span or (self._span if is_out else self._tag_span))
        # ECMAScript would prepend "[object Object]" for `out += x` with no earlier assignment.
        is_unset = previous.content is self._initial_out and not self._initial_out
        if symbol and not (symbol == "+" and is_unset):
            result = BINARY_OPERATORS[symbol](previous.content, content)
            value = Value(normalize_result(result), merge_spans([previous, value]))
        _set_property(container, key, value)
        return value

    def _resolve_target(self, target: Node) -> tuple[Any, str]:
        """Return the container and key of `target`, creating the objects that its path lacks."""
        if target.kind == "name":
            return self._variables, target.value
        owner, key = target.children
        if owner.kind in ("name", "member"):
            path = self._resolve_target(owner)
            if _get_property(*path).content is UNDEFINED:
                _set_property(*path, Value({}))
            container = _get_property(*path).content
        else:
            container = self._evaluate(owner).content
        return container, convert_to_string(self._evaluate(key).content)


def _parse_index(key: str) -> int | None:
    return int(key) if key.isascii() and key.isdecimal() and len(key) < 20 else None


def _get_property(container: Any, key: str) -> Value:
    """A property of undefined is undefined, where ECMAScript would throw."""
    if isinstance(container, dict):
        return container.get(key, _MISSING)
    if not isinstance(container, str | list):
        return _MISSING
    if key == "length":
        return Value(len(container))
    if (index := _parse_index(key)) is None or index >= len(container):
        return _MISSING
    return container[index] if isinstance(container, list) else Value(container[index])


def _set_property(container: Any, key: str, value: Value) -> None:
    """Ignore a `container` that is a scalar, as ECMAScript does."""
    if isinstance(container, dict):
        container[key] = value
    elif isinstance(container, list) and (index := _parse_index(key)) is not None:
        check_length(index + 1)
        container += [_MISSING] * (index + 1 - len(container))
        container[index] = value
