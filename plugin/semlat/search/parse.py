"""One parse: its tree, its meaning, and how its tokens align with the input's words."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from semlat.grammar.builtins import VALUE
from semlat.grammar.contradictions import is_number_word
from semlat.grammar.meaning import Slot, Tree, format_tree, interpret_tree
from semlat.grammar.model import ANY_WORD, Rule, Spoken
from semlat.grammar.types.builtin_type import BuiltinType, load_type
from semlat.grammar.types.written_forms import is_numeral
from semlat.lattice.segmentation import WORD_JOINER, has_unspaced_script, join_words
from semlat.lattice.symbols import normalize_word


@dataclass(frozen=True, eq=False)
class Parse:
    """One derivation of an input, as a tree over its words."""

    words: list[str]
    """The input's words, after any correction and without fillers. Slots index these."""
    root: Tree
    score: float
    """The log probability of the rules, plus the score of the input path."""
    tokens: list[str]
    """The leaves of `root`. They are `words` unless `word_spans` is given."""
    word_spans: list[tuple[int, int]] | None = None
    """For retokenized input or one with carriers, the range of `words` that each token overlaps."""

    @property
    def tree(self) -> str:
        return format_tree(self.root, self.tokens)

    @property
    def meaning(self) -> dict[str, Any]:
        return self._interpretation[0]

    @property
    def slots(self) -> list[Slot]:
        return self._interpretation[1]

    def as_dict(self) -> dict[str, Any]:
        """Return the JSON form."""
        return {
            "parsed": " ".join(self.words),
            "tree": self.tree,
            "meaning": self.meaning,
            "slots": [
                {"name": slot.name, "value": slot.value, "text": slot.text} for slot in self.slots
            ],
            "score": self.score,
        }

    def interpret_subtree(self, tree: Tree) -> tuple[dict[str, Any], list[Slot]]:
        """Return the meaning and slots of `tree`, a node under `root`.

        Values have the grammar's spelling, and free text has the input's.
        """
        meaning, slots = interpret_tree(tree, self._value_tokens)
        return meaning, [self._align_slot(slot) for slot in slots]

    def iterate_terminals(self) -> Iterator[tuple[int, str, Rule]]:
        """Yield the index in `words`, the terminal and the rule of each token."""
        for index, terminal, rule in _iterate_terminals(self.root):
            for word_index in range(*self.get_word_span(index, index + 1)):
                yield word_index, terminal, rule

    @cached_property
    def free_text_indices(self) -> set[int]:
        """The indices of the `words` that matched as free text."""
        return {index for index, terminal, _ in self.iterate_terminals() if terminal == ANY_WORD}

    def find_constituents(self, word_indices: range) -> Iterator[Tree]:
        """Yield the nodes that overlap `word_indices`."""
        for node in self.root.list_postorder():
            begin, end = self.get_word_span(node.begin, node.end)
            if begin < word_indices.stop and word_indices.start < end:
                yield node

    def align_to_words(self, words: list[str], word_spans: list[tuple[int, int]]) -> Parse | None:
        """Return a copy for retokenized input, or None if the tree misreads one of `words`.

        It does if free text has part of a numeral or of a hyphenated word, if "25" is read as two
        numbers, or if "20 5" is read as one.
        """
        aligned = replace(self, words=words, tokens=list(self.tokens), word_spans=word_spans)
        for index, terminal, _ in _iterate_terminals(self.root):
            if terminal != ANY_WORD:
                continue
            text = "".join(words[slice(*word_spans[index])])
            if has_unspaced_script(text):
                if normalize_word(self.tokens[index]) not in normalize_word(text):
                    return None
            elif aligned._is_inside_word(index) or aligned._is_inside_word(index + 1):
                return None
            else:
                aligned.tokens[index] = text
        return (
            None if any(map(aligned._is_misread_numeral, self.root.list_postorder())) else aligned
        )

    def with_skipped_words(self, words: Sequence[str], kept_indices: Sequence[int]) -> Parse:
        """Return a copy over `words`, of which this parse has only those at `kept_indices`."""
        merged = list(words)
        for index, word in zip(kept_indices, self.words, strict=True):
            merged[index] = word
        spans = (self.get_word_span(index, index + 1) for index in range(len(self.tokens)))
        word_spans = [(kept_indices[begin], kept_indices[end - 1] + 1) for begin, end in spans]
        return replace(self, words=merged, word_spans=word_spans)

    def list_tokens_by_word(self) -> list[list[str]]:
        """For each of `words`, list the tokens that overlap it. A carrier phrase has none."""
        tokens: list[list[str]] = [[] for _ in self.words]
        for index, token in enumerate(self.tokens):
            for word_index in range(*self.get_word_span(index, index + 1)):
                tokens[word_index].append(token)
        return tokens

    def _repr_svg_(self) -> str:
        from semlat.grammar.drawing import draw_tree
        from semlat.lattice.figures import format_svg

        return format_svg(draw_tree(self.root, self.tokens))

    @cached_property
    def _interpretation(self) -> tuple[dict[str, Any], list[Slot]]:
        return self.interpret_subtree(self.root)

    @cached_property
    def _value_tokens(self) -> list[str]:
        tokens = list(self.tokens)
        for index, terminal, _ in _iterate_terminals(self.root):
            if terminal != ANY_WORD:
                tokens[index] = terminal
            elif self._is_inside_word(index):
                tokens[index] = WORD_JOINER + tokens[index]
        return tokens

    def _is_inside_word(self, boundary: int) -> bool:
        """Whether the tokens at `boundary - 1` and `boundary` overlap the same word."""
        spans = self.word_spans or []
        return 0 < boundary < len(spans) and spans[boundary - 1][1] > spans[boundary][0]

    def get_word_span(self, begin: int, end: int) -> tuple[int, int]:
        """Map a span of `tokens` to the span of `words` that it overlaps."""
        if self.word_spans is None:
            return begin, end
        word_end = self.word_spans[end - 1][1] if end else 0
        return self.word_spans[begin][0] if begin < end else word_end, word_end

    def _align_slot(self, slot: Slot) -> Slot:
        begin, end = self.get_word_span(slot.begin, slot.end)
        is_partial = self._is_inside_word(slot.begin) or self._is_inside_word(slot.end)
        words = self.tokens[slot.begin : slot.end] if is_partial else self.words[begin:end]
        return slot._replace(begin=begin, end=end, text=join_words(words))

    def list_typed_spans(self) -> list[tuple[BuiltinType, int, int]]:
        """List each built-in type in the tree, with the span of `words` that it covers."""
        return [
            (builtin_type, *self.get_word_span(node.begin, node.end))
            for node in self.root.list_postorder()
            if (builtin_type := _get_builtin_type(node))
        ]

    def _is_misread_numeral(self, node: Tree) -> bool:
        if not (builtin_type := _get_builtin_type(node)):
            return False
        words = self.words[slice(*self.get_word_span(node.begin, node.end))]
        edges = ((node.begin, node.begin - 1, words[0]), (node.end, node.end, words[-1]))
        is_cut = any(
            self._is_inside_word(boundary)
            and (is_numeral(word) or is_number_word(normalize_word(self.tokens[neighbour])))
            for boundary, neighbour, word in edges
        )
        if is_cut:
            return not builtin_type.is_single_digit
        return builtin_type.is_misreading(words, self.tokens[node.begin : node.end])


def _get_builtin_type(node: Tree) -> BuiltinType | None:
    value = node.rule.lhs.features.get(VALUE)
    return load_type(value.type_uri) if isinstance(value, Spoken) and value.type_uri else None


def _iterate_terminals(root: Tree) -> Iterator[tuple[int, str, Rule]]:
    """Yield each token's index, with the terminal that matched it as its rule spells that."""
    for node in root.list_postorder():
        index = node.begin
        children = iter(node.children)
        for part in node.rule.rhs:
            if isinstance(part, str):
                yield index, part, node.rule
                index += 1
            else:
                index = next(children).end
