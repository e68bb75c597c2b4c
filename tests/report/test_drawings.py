import itertools
import re
from xml.etree import ElementTree

import numpy as np
import pytest

import semlat
from semlat.lattice import Result, from_hypotheses
from semlat.lattice.figures import EPSILON_SYMBOL, measure_text_width
from semlat.lattice.paths import prune
from semlat.lattice.transcripts import find_best_transcripts, find_transcript_path

SVG = "{http://www.w3.org/2000/svg}"


def extract_labels(drawable):
    """Return (text, style) pairs, asserting that labels are in the frame and do not overlap."""
    root = ElementTree.fromstring(drawable._repr_svg_())
    assert {node.tag.removeprefix(SVG) for node in root.iter()} <= {
        "svg",
        "rect",
        "path",
        "g",
        "text",
    }
    boxes = []
    for group in root.iter(f"{SVG}g"):
        for node in group:
            half_width = measure_text_width(node.text, int(group.get("font-size"))) / 2
            x, y = int(node.get("x")), int(node.get("y"))
            assert 0 <= x - half_width < x + half_width <= int(root.get("width"))
            assert 0 < y < int(root.get("height"))
            boxes.append((y, x - half_width, x + half_width, node.text, group.get("class")))
    boxes.sort()
    for first, second in itertools.pairwise(boxes):
        assert first[0] + 13 < second[0] or first[2] <= second[1] + 1
    return [box[3:] for box in boxes]


def iterate_paths(lattice, state=0):
    if state == lattice.num_states - 1:
        yield []
    for arc in range(*lattice.first_arc[state : state + 2]):
        yield from ([arc, *suffix] for suffix in iterate_paths(lattice, lattice.target[arc]))


@pytest.fixture(scope="module")
def scored(demo_lattices):
    return list(semlat.Rescorer(semantic=False).score(demo_lattices))


def test_find_transcript_path_returns_best_path(scored):
    lattice = prune(scored[3], 2.5)
    best = {}
    for result in (Result(lattice, np.array(path)) for path in iterate_paths(lattice)):
        best[result.text] = max(result.total, best.get(result.text, -np.inf))
    assert len(best) > 1
    for text, total in best.items():
        actual = Result(lattice, find_transcript_path(lattice, text.split()))
        assert (actual.text, actual.total) == (text, pytest.approx(total))
    assert find_transcript_path(lattice, text.split()[:-1]) is None


def test_find_best_transcripts_ignores_silence():
    lattice = from_hypotheses("u", [["a"], ["!SIL", "a"], ["b"]], {"score": [-1.0, 0.0, -2.0]})
    assert list(find_best_transcripts(lattice, 2)) == [("a",), ("b",)]
    assert lattice.words(find_transcript_path(lattice, ["a"])) == ["!SIL", "a"]


def test_lattice_drawing_has_no_overlapping_labels(scored, demo_lattices):
    for lattice in (*scored, demo_lattices[0]):
        labels = extract_labels(lattice)
        assert [text for text, style in labels if style == "plain"] == Result.from_best_path(
            lattice
        ).spoken_words
        assert 0 < sum(style == "faint" for _, style in labels) <= 48


def test_lattice_drawing_labels_branches_with_words_and_scores():
    hypotheses = [["a", "b"], ["a", "c"], ["b"], ["a", "b", "d"]]
    lattice = from_hypotheses("u", hypotheses, {"score": [0.0, -1.5, -2.0, -4.0]})
    branches = " ".join(text for text, style in extract_labels(lattice) if style == "faint")
    assert branches.replace("\u2212", "-") == f"{EPSILON_SYMBOL} -2.0 c -1.5 b d -4.0"
    second = Result(lattice, find_transcript_path(lattice, ["a", "c"]))
    assert [text for text, style in extract_labels(second) if style == "plain"] == ["a", "c"]
    silent = from_hypotheses("u", [[], ["a"]], {"score": [0.0, -1.0]})
    assert [text for text, _ in extract_labels(silent)][:2] == [EPSILON_SYMBOL, "a"]


def test_lattice_drawing_escapes_markup():
    words = ["</text><script>alert(1)</script>", "\"'&amp;", "<!--", "]]>", "\u8a9e\u5f59", "a\x07"]
    labels = extract_labels(from_hypotheses('"><script>', [words], {"score": [0.0]}))
    assert [text for text, _ in labels] == [*words[:-1], "a\ufffd"]


def test_tree_drawing_matches_bracketed_tree(parser):
    rules = """S -> A <@helper> LongNameOfACategory E
        A -> 'x' A | 'x'\n<@helper> -> 'y' B\nB -> 'b'\nLongNameOfACategory -> 'z'\nE ->"""
    parse = parser(rules).parse("x x y b z").best
    labels = extract_labels(parse)
    assert [text for text, style in labels if style == "plain"] == [*parse.words, EPSILON_SYMBOL]
    categories = sorted(text for text, style in labels if style == "chosen")
    assert categories == sorted(re.findall(r"\((\w+)", parse.tree))


def test_tree_drawing_handles_depth_beyond_recursion_limit(parser):
    assert len(extract_labels(parser("S -> S 'x' | 'x'").parse(["x"] * 1500).best)) == 3000
