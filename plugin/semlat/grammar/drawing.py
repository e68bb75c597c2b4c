"""Drawing a parse tree, with its words on one line and without helper symbols."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from semlat.grammar.meaning import Tree
from semlat.grammar.model import HIDDEN, strip_layer
from semlat.lattice.figures import EPSILON_SYMBOL, Element, Figure, measure_text_width

_MARGIN, _PADDING, _LEVEL_HEIGHT = 8, 14, 40
_ABOVE_TEXT, _BELOW_TEXT = 14, 6


@dataclass(eq=False)
class _Node:
    text: str
    depth: int
    is_word: bool = False
    children: list["_Node"] = field(default_factory=list)
    width: int = 0
    left: int = _MARGIN
    x: int = 0


def draw_tree(tree: Tree, words: Sequence[str]) -> Element:
    """Draw `tree`, whose offsets index `words`, as an SVG element."""
    top, *nodes = _list_visible_nodes(tree, words)
    for node in (*reversed(nodes), top):
        node.width = max(
            measure_text_width(node.text) + _PADDING, sum(child.width for child in node.children)
        )
    for node in (top, *nodes):
        left = node.left + (node.width - sum(child.width for child in node.children)) // 2
        for child in node.children:
            child.left = left
            left += child.width

    figure = Figure()
    max_depth = max((node.depth for node in nodes), default=0)

    def compute_y(node: _Node) -> int:
        return _MARGIN + _ABOVE_TEXT + _LEVEL_HEIGHT * (max_depth if node.is_word else node.depth)

    for node in reversed(nodes):
        node.x = node.left + node.width // 2
        if node.children:  # centre it over its children, within its own width
            slack = (node.width - measure_text_width(node.text) - _PADDING) // 2
            middle = (node.children[0].x + node.children[-1].x) // 2
            node.x = min(max(middle, node.x - slack), node.x + slack)
        figure.add_text("plain" if node.is_word else "chosen", node.x, compute_y(node), node.text)
        for child in node.children:
            y = compute_y(node)
            fork = f"M{node.x} {y + _BELOW_TEXT}L{child.x} {y + _LEVEL_HEIGHT - _ABOVE_TEXT}"
            figure.add_line("faint", f"{fork}V{compute_y(child) - _ABOVE_TEXT}")
    height = 2 * _MARGIN + _ABOVE_TEXT + _LEVEL_HEIGHT * max_depth
    return figure.build_element(top.width + 2 * _MARGIN, height, "The parse tree")


def _list_visible_nodes(tree: Tree, words: Sequence[str]) -> list[_Node]:
    """List the nodes in preorder, starting with an unlabelled root."""
    nodes = [_Node("", -1)]
    remaining_words = iter(words[tree.begin :])
    stack: list[tuple[Tree | None, _Node]] = [(tree, nodes[0])]  # None stands for the next word

    def add_node(parent: _Node, text: str, is_word: bool = False) -> _Node:
        node = _Node(text, parent.depth + 1, is_word)
        nodes.append(node)
        parent.children.append(node)
        return node

    while stack:
        part, parent = stack.pop()
        if part is None:
            add_node(parent, next(remaining_words), is_word=True)
            continue
        if not part.rule.lhs.name.startswith(HIDDEN):
            parent = add_node(parent, strip_layer(part.rule.lhs.name))
        children = reversed(part.children)
        stack += [
            (None if isinstance(symbol, str) else next(children), parent)
            for symbol in part.rule.rhs[::-1]
        ]
    for childless in [node for node in nodes if not (node.is_word or node.children)]:
        add_node(childless, EPSILON_SYMBOL, is_word=True)
    return nodes
