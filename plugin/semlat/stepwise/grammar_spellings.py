"""A nondeterministic automaton over bytes that spells a grammar's words, with their separators."""

import itertools
from collections.abc import Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from semlat.arrays import Ints, make_readonly_array
from semlat.grammar.builtins import SMALL_NUMBERS, TENS
from semlat.grammar.network import ANY, END, OTHER
from semlat.lattice.segmentation import has_unspaced_script
from semlat.lattice.symbols import PUNCTUATION, normalize_word, strip_punctuation
from semlat.lattice.token_notation import Notation
from semlat.tokens.folding import SPACE
from semlat.tokens.lexicon import Speller

BYTE_COUNT = 256

MAX_SEPARATORS = 6
"""Spaces and marks in a row. A model that disagrees with a grammar would write them endlessly."""

_MARKS = {mark.encode() for mark in PUNCTUATION}


class Node(IntEnum):
    """The first nodes of every graph. They are where a spelling starts or ends."""

    BOUNDARY = 0
    """Any word may start."""
    AFTER_WORD = 1
    """A separator must follow, or a word of a script without spaces."""
    FREE_WORD = 2
    # The others are inside a numeral, and are named after what they spell next.
    DIGITS = 3
    POINT = 4
    UNITS = 5
    HUNDRED = 6
    AND = 7
    LAST_TWO_DIGITS = 8


_AFTER_SPACE = range(len(Node), len(Node) + MAX_SEPARATORS)
"""The nodes after 1, 2, ... separators, of which the last is a space."""
_AFTER_MARK = range(_AFTER_SPACE.stop, _AFTER_SPACE.stop + MAX_SEPARATORS - 1)
"""No digit follows these, since a mark before one is part of the number, as in "3.5" and "-5"."""
BETWEEN_WORDS = frozenset({Node.BOUNDARY, Node.AFTER_WORD, *_AFTER_SPACE, *_AFTER_MARK})


class Spelling(NamedTuple):
    """`text` leads from the node `source` to the node `target`, and reads the words `labels`."""

    source: int
    text: str
    labels: tuple[int, ...]
    target: int


class SpellingGraph(NamedTuple):
    """A trie of sorted spellings, plus variants of its arcs. Arcs are sorted by byte."""

    first_arc: Ints
    symbol: Ints
    target: Ints
    nodes: Ints
    """Shape (nodes, 4): the first spelling through the node, the end of those that finish at it,
    the end of those through it, and the number of characters so far."""


def list_spellings(
    words: Sequence[str], speller: Speller, written_forms: Mapping[str, Iterable[Sequence[str]]]
) -> list[Spelling]:
    """List END, ANY and then the sorted spellings of `words`, which are indexed by label.

    `written_forms` maps further case-folded texts to the word sequences that they can be.
    """
    labels = {word: label for label, word in enumerate(words) if label > OTHER}
    has_spaces = speller.notation is not Notation.CHARACTERS or speller.separator is not None
    spellings = set(_iterate_numeral_spellings(labels))
    for word, label in labels.items():
        for form in [word] if word.isascii() and word.isalpha() else _list_forms(word):
            needs_separator = has_spaces and not has_unspaced_script(form[-1])
            target = Node.AFTER_WORD if needs_separator else Node.BOUNDARY
            spellings.add(Spelling(Node.BOUNDARY, form, (label,), target))
            if speller.notation is Notation.WORDS:  # letters without a separator
                letters = " ".join(form.replace(" ", ""))
                spellings.add(Spelling(Node.BOUNDARY, letters, (label,), target))
    default_target = Node.AFTER_WORD if has_spaces else Node.BOUNDARY
    for text, readings in written_forms.items():
        for reading in readings:
            if set(reading) <= labels.keys():
                reading_labels = tuple(labels[word] for word in reading)
                spellings.add(Spelling(Node.BOUNDARY, text, reading_labels, default_target))
    reserved = [Spelling(Node.BOUNDARY, "", (label,), default_target) for label in (END, ANY)]
    return reserved + sorted(spellings)


def _list_forms(word: str) -> list[str]:
    return [word, strip_punctuation(word) or word, *Speller.list_written_forms(word)]


def _iterate_numeral_spellings(labels: dict[str, int]) -> Iterator[Spelling]:
    """Spell English number words as numerals: cardinals below 1,000, digit strings and decimals.

    A numeral is cut into one part for each word, so "25" is "2" for twenty and "5" for five.
    """
    start, ends = Node.BOUNDARY, [Node.AFTER_WORD, Node.POINT]
    rows = [
        (Node.POINT, ".", "point", [Node.DIGITS]),
        (Node.HUNDRED, "00", "hundred", ends),
        (Node.HUNDRED, "", "hundred", [Node.LAST_TWO_DIGITS, Node.AND]),
        (Node.AND, "", "and", [Node.LAST_TWO_DIGITS]),
    ]
    for value, word in [(0, "oh"), (0, "o"), *enumerate(SMALL_NUMBERS[:10])]:
        rows += [(x, str(value), word, [Node.DIGITS, *ends]) for x in (start, Node.DIGITS)]
        if value:
            rows.append((start, str(value), word, [Node.HUNDRED]))
            rows.append((Node.UNITS, str(value), word, ends))
            rows.append((Node.LAST_TWO_DIGITS, f"0{value}", word, ends))
    for source in (start, Node.LAST_TWO_DIGITS):
        rows += [(source, str(value), SMALL_NUMBERS[value], ends) for value in range(10, 20)]
        for digit, word in enumerate(TENS, 2):
            rows.append((source, f"{digit}0", word, ends))
            rows.append((source, str(digit), word, [Node.UNITS]))
            for unit in range(1, 10):
                rows.append((source, f"{digit}{unit}", f"{word}-{SMALL_NUMBERS[unit]}", ends))
    for source, text, word, targets in rows:
        if word in labels:
            yield from (Spelling(source, text, (labels[word],), target) for target in targets)


def build_spelling_graph(spellings: Sequence[Spelling], limits_separators: bool) -> SpellingGraph:
    """Build the graph of the output of `list_spellings`."""
    builder = _GraphBuilder(len(spellings))
    for index, spelling in enumerate(spellings[2:], 2):
        builder.add_spelling(index, spelling)
    builder.add_separators(limits_separators)
    builder.add_free_word()
    arcs = np.fromiter(itertools.chain(*builder.arcs), np.int64).reshape(-1, 3)
    source, symbol, target = arcs[np.argsort(arcs[:, 0] * BYTE_COUNT + arcs[:, 1])].T
    first_arc = np.searchsorted(source, np.arange(len(builder.nodes) + 1))
    nodes = np.array(builder.nodes)
    nodes[builder.inner_nodes, 1] = nodes[builder.inner_nodes, 0]
    arrays = first_arc, symbol, target, nodes
    return SpellingGraph._make(make_readonly_array(array, np.int32) for array in arrays)


class _GraphBuilder:
    def __init__(self, spelling_count: int) -> None:
        self.nodes = [
            [0, 0, spelling_count * (node in BETWEEN_WORDS), 0] for node in range(_AFTER_MARK.stop)
        ]
        self.nodes[Node.FREE_WORD] = [1, 2, 2, 0]
        self.arcs: list[tuple[int, int, int]] = []
        self.inner_nodes: list[int] = []
        """Those between the bytes of one character, where no spelling finishes."""
        self._children: dict[tuple[int, str], int] = {}

    def add_spelling(self, index: int, spelling: Spelling) -> None:
        node = spelling.source
        if node != Node.BOUNDARY:
            if not self.nodes[node][2]:
                self.nodes[node][:2] = index, index
            self.nodes[node][2] = index + 1
        for depth, character in enumerate(spelling.text):
            if (child := self._children.get((node, character))) is None:
                child = self._children[node, character] = len(self.nodes)
                self.nodes.append([index, index, index, depth + 1])
                self._add_character(node, spelling.text[depth - 1 : depth], character, child)
            node = child
            self.nodes[node][2] = index + 1
        self.nodes[node][1] = index + 1

    def add_separators(self, is_limited: bool) -> None:
        sources: list[int] = [Node.BOUNDARY, Node.AFTER_WORD]
        if not is_limited:
            sources += _AFTER_SPACE[0], _AFTER_MARK[0]
        for index in range(MAX_SEPARATORS if is_limited else 1):
            self._add_paths(sources, [SPACE], _AFTER_SPACE[index])
            for target in _AFTER_MARK[index : index + 1]:
                self._add_paths(sources, _MARKS, target)
            sources = [_AFTER_SPACE[index], *_AFTER_MARK[index : index + 1]]

    def add_free_word(self) -> None:
        """A free word starts with any character but a mark, and continues up to a space."""
        symbols = [symbol for symbol in range(BYTE_COUNT) if symbol != ord(SPACE)]
        self.arcs += [(Node.FREE_WORD, symbol, Node.FREE_WORD) for symbol in symbols]
        sources: dict[bytes, list[int]] = {b"": [Node.BOUNDARY, *_AFTER_SPACE, *_AFTER_MARK]}
        for prefix in {mark[:length] for mark in _MARKS for length in range(1, len(mark))}:
            sources[prefix] = [self._copy_node(Node.FREE_WORD)]
        for prefix, symbol in itertools.product(sources, symbols):
            if (text := prefix + bytes([symbol])) not in _MARKS:
                (target,) = sources.get(text, [Node.FREE_WORD])
                self.arcs += [(source, symbol, target) for source in sources[prefix]]

    def _add_character(self, node: int, previous: str, character: str, child: int) -> None:
        """Tokens are case-folded, except for a character whose bytes are in several of them."""
        variants = [character]
        if character == "'":
            variants.append("\u2019")
        elif not character.isascii() and normalize_word(character.upper()) == character:
            variants.append(character.upper())
        sources = [node]
        is_unspaced = has_unspaced_script(previous + character)
        if node == Node.BOUNDARY:
            sources += _AFTER_SPACE
            sources += () if character.isdigit() else _AFTER_MARK
            sources += [Node.AFTER_WORD] * is_unspaced
        elif character == " ":
            variants.append("  ")
        elif is_unspaced:
            variants += [f" {variant}" for variant in variants]
        elif previous.isalpha() and character.isalpha():  # "Wi-Fi" for "wifi"
            variants += [f"-{variant}" for variant in variants]
        self._add_paths(sources, {variant.encode() for variant in variants}, child)

    def _add_paths(self, sources: Sequence[int], texts: Iterable[bytes], target: int) -> None:
        for text in texts:
            node = target
            for symbol in text[:0:-1]:
                predecessor = self._copy_node(target)
                self.inner_nodes.append(predecessor)
                self.arcs.append((predecessor, symbol, node))
                node = predecessor
            self.arcs += [(source, text[0], node) for source in sources]

    def _copy_node(self, node: int) -> int:
        """The copy shares the row of `node`, whose range later spellings extend."""
        self.nodes.append(self.nodes[node])
        return len(self.nodes) - 1
