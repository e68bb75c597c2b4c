"""Drawings as plain data, which a notebook gets as SVG text and a page builds as elements."""

import re
import unicodedata
from collections import defaultdict
from typing import Any, Literal, TypeAlias
from xml.etree import ElementTree

Element: TypeAlias = list[Any]
"""An SVG element: its tag, its attributes, and then either its text or its children."""

Style: TypeAlias = Literal["plain", "faint", "chosen", "beaten"]

EPSILON_SYMBOL = "\u03b5"
"""The label of an empty word sequence."""
FONT_SIZE = 13
SMALL_FONT_SIZE = 10

_COLOURS = {"plain": "#1f2733", "faint": "#6b7686", "chosen": "#0b63ce", "beaten": "#b4530a"}
"""For notebooks. A page's style sheet overrides them by class."""
_TEXT_OUTLINE = {
    "stroke": "#fff",
    "stroke-width": 4,
    "stroke-linejoin": "round",
    "paint-order": "stroke",
}
"""Keeps text legible where a line crosses it."""
_CHARACTER_WIDTH_PER_EM = 0.61
"""The width of a monospace letter, as a fraction of the font size."""
_INVALID_XML_CHARACTER = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")


def measure_text_width(text: str, size: int = FONT_SIZE) -> int:
    wide_count = (
        0 if text.isascii() else sum(unicodedata.east_asian_width(char) in "WF" for char in text)
    )
    return round((len(text) + wide_count) * size * _CHARACTER_WIDTH_PER_EM)


class Figure:
    """Lines and centred texts. Those of one style share an SVG element, to save space."""

    def __init__(self) -> None:
        self._lines: dict[tuple[Style, int], list[str]] = defaultdict(list)
        self._texts: dict[tuple[Style, int], list[Element]] = defaultdict(list)

    def add_line(self, style: Style, path: str, thickness: int = 1) -> None:
        """Add a line whose `path` is SVG path data."""
        self._lines[style, thickness].append(path)

    def add_dot(self, style: Style, x: int, y: int) -> None:
        self.add_line(style, f"M{x} {y}h0", thickness=7)

    def add_text(self, style: Style, x: int, y: int, text: str, size: int = FONT_SIZE) -> None:
        self._texts[style, size].append(["text", {"x": x, "y": y}, text])

    def build_element(self, width: int, height: int, description: str) -> Element:
        size = {"width": width, "height": height}
        frame = {
            **size,
            "viewBox": f"0 0 {width} {height}",
            "role": "img",
            "aria-label": description,
            "font-family": "Menlo, Consolas, 'DejaVu Sans Mono', monospace",
            "text-anchor": "middle",
            "stroke-linecap": "round",
            "fill": "none",
        }
        lines = [
            [
                "path",
                {
                    **_build_colour_attributes("stroke", style),
                    "stroke-width": thickness,
                    "d": "".join(paths),
                },
            ]
            for (style, thickness), paths in sorted(
                self._lines.items(), key=lambda item: item[0][1]
            )
        ]
        texts = [
            [
                "g",
                {
                    **_build_colour_attributes("fill", style),
                    **_TEXT_OUTLINE,
                    "font-size": font_size,
                },
                *children,
            ]
            for (style, font_size), children in self._texts.items()
        ]
        return ["svg", frame, ["rect", {**size, "class": "paper", "fill": "#fff"}], *lines, *texts]


def _build_colour_attributes(attribute: str, style: Style) -> dict[str, str]:
    return {"class": style, attribute: _COLOURS[style]}


def format_svg(drawing: Element) -> str:
    def build_node(tag: str, attributes: dict[str, object], *content: Any) -> ElementTree.Element:
        node = ElementTree.Element(tag, {name: str(value) for name, value in attributes.items()})
        node.text = "".join(item for item in content if isinstance(item, str))
        node.extend([build_node(*item) for item in content if not isinstance(item, str)])
        return node

    root = build_node(*drawing)
    root.set("xmlns", "http://www.w3.org/2000/svg")
    return _INVALID_XML_CHARACTER.sub("\ufffd", ElementTree.tostring(root, "unicode"))
