"""Acoustic evidence from CTC emissions: a text's forward score over all its segmentations."""

import math

import numpy as np

from semlat.arrays import Floats, Ints, make_readonly_array
from semlat.biasing.letter_to_sound import SPACE
from semlat.biasing.phrases import Phrases
from semlat.biasing.prefix_tree import ABSENT, ROOT, PrefixTree, build_prefix_tree, find_child
from semlat.biasing.spoken_forms import normalize_letters
from semlat.jit import inner_kernel, kernel
from semlat.lattice.token_notation import Token, TokenKind
from semlat.tokens.folding import remove_punctuation
from semlat.tokens.lexicon import Speller

MIN_LOG_SCORE = -300.0
"""The score of a text that the tokens cannot spell, or that needs more frames than it has."""

_BLANK_CLASS = 0
_UNSPELLABLE = "\ufffd"
_MIN_LOG_PROBABILITY = -40.0


class TokenInventory:
    """A CTC model's tokens, merged into classes by their normalised text.

    Tokens that differ only in case or accents share a class, and punctuation counts as blank.
    """

    def __init__(self, speller: Speller) -> None:
        texts = [_normalize_token(token) for token in speller.entries]
        class_ids = {text: index for index, text in enumerate(dict.fromkeys(["", *texts]))}
        self.token_classes = make_readonly_array([class_ids[text] for text in texts], np.int64)
        self.tree = build_prefix_tree(
            {tuple(map(ord, text)): class_id for text, class_id in class_ids.items() if text}
        )
        self.has_characters = not speller.has_pieces
        self._characters = frozenset("".join(texts))

    def can_spell(self, spoken_text: str) -> bool:
        """Whether every character of `spoken_text` occurs in some token."""
        return self._characters.issuperset(spoken_text.replace(" ", ""))

    def compute_likelihoods(self, scores: Floats) -> Floats:
        """Return each class's probability relative to its frame's best token, by class and frame.

        Raises:
            ValueError: If `scores` does not have one column for each token.
        """
        if scores.ndim != 2 or scores.shape[1] != len(self.token_classes):
            raise ValueError(
                f"scores must be frames by {len(self.token_classes)} tokens, got {scores.shape}"
            )
        shifted = scores - scores.max(axis=1, keepdims=True)
        likelihoods = np.exp(np.maximum(shifted, _MIN_LOG_PROBABILITY, dtype=np.float32))
        return _sum_classes(make_readonly_array(likelihoods, np.float32), self.token_classes)


def _normalize_token(token: Token) -> str:
    if token.kind is TokenKind.UNKNOWN:
        return _UNSPELLABLE
    if token.kind is TokenKind.SEPARATOR:
        return " "
    if token.kind not in (TokenKind.TEXT, TokenKind.PUNCTUATION):
        return ""
    text = remove_punctuation(
        normalize_letters(token.text.decode(errors="replace")).replace("-", " ")
    )
    if token.is_unspaced:
        return text
    return " " + text if token.starts_word else text + " " * token.ends_word


@kernel
def _sum_classes(likelihoods: Floats, token_classes: Ints) -> Floats:
    sums = np.zeros((token_classes.max() + 1, len(likelihoods)), np.float32)
    for token in range(len(token_classes)):
        for frame in range(len(likelihoods)):
            sums[token_classes[token], frame] += likelihoods[frame, token]
    return sums


@kernel
def score_phrases(
    likelihoods: Floats,
    tree: PrefixTree,
    spans: Phrases,
    forms: Phrases,
    span_ids: Ints,
    form_ids: Ints,
    frame_ranges: Ints,
) -> Floats:
    """Score each form, followed by its span's suffix, on the frames of `frame_ranges[pair]`.

    A form id of ABSENT scores the span's own words. Scores are natural logarithms, relative to
    the best token of each frame, and at least `MIN_LOG_SCORE`.
    """
    scores = np.empty(len(span_ids))
    text = np.empty(0, np.int32)
    arcs = np.empty((0, 4), np.int64)
    values = np.empty((3, 0))
    for pair in range(len(span_ids)):
        span = span_ids[pair]
        form = form_ids[pair]
        stem = spans.words.text[spans.text_begins[span] : spans.text_ends[span]]
        if form != ABSENT:
            stem = forms.words.text[forms.text_begins[form] : forms.text_ends[form]]
        suffix_end = spans.words.text_splits[spans.word_ends[span]]
        suffix = spans.words.text[spans.text_ends[span] : suffix_end]
        length = len(stem) + len(suffix) + 2
        if length > len(text):
            text = np.empty(2 * length, np.int32)
            arcs = np.empty((len(text) ** 2 // 2, 4), np.int64)
            values = np.empty((3, len(arcs)))
        text[0] = text[length - 1] = SPACE
        for index in range(length - 2):
            text[index + 1] = stem[index] if index < len(stem) else suffix[index - len(stem)]
        arc_count = _list_token_arcs(tree, text, length, arcs)
        frames = frame_ranges[pair]
        total = _run_forward(likelihoods, frames[0], frames[1], arcs, arc_count, length, values)
        scores[pair] = max(math.log(total), MIN_LOG_SCORE) if total > 0 else MIN_LOG_SCORE
    return scores


@inner_kernel
def _list_token_arcs(tree: PrefixTree, text: Ints, length: int, arcs: Ints) -> int:
    """Write a row (begin, end, class, is_repeat) for each token in `text`, sorted by begin."""
    arc_count = 0
    for begin in range(length):
        node = ROOT
        for end in range(begin, length):
            node = find_child(tree, node, int(text[end]))
            if node == ABSENT:
                break
            if tree.values[node] != ABSENT:
                arcs[arc_count, 0] = begin
                arcs[arc_count, 1] = end + 1
                arcs[arc_count, 2] = tree.values[node]
                arcs[arc_count, 3] = 2 * begin > end
                for index in range(begin, end + 1):
                    if arcs[arc_count, 3] and text[index] != text[index - (end + 1 - begin)]:
                        arcs[arc_count, 3] = 0
                arc_count += 1
    return arc_count


@inner_kernel
def _run_forward(
    likelihoods: Floats,
    frame_begin: int,
    frame_end: int,
    arcs: Ints,
    arc_count: int,
    length: int,
    values: Floats,
) -> float:
    """The CTC forward algorithm, with a token state per arc and a blank state per position.

    The spaces at both ends of the text are optional, since a neighbour's token may carry them.
    `values` is workspace: row 0 by arc; row 1 (blank states) and row 2 (the sum of the token
    states that end there) by position.
    """
    for index in range(max(arc_count, length + 1)):
        values[0, index] = values[1, index] = values[2, index] = 0.0
    values[1, 0] = values[1, 1] = 1.0
    for frame in range(frame_begin, frame_end):
        for arc in range(arc_count - 1, -1, -1):
            begin = arcs[arc, 0]
            incoming = values[2, begin]
            if arcs[arc, 3]:  # the same token cannot follow itself without a blank
                incoming = 0.0
                for previous in range(arc):
                    if arcs[previous, 1] == begin and arcs[previous, 2] != arcs[arc, 2]:
                        incoming += values[0, previous]
            total = values[0, arc] + values[1, begin] + incoming
            values[0, arc] = total * likelihoods[arcs[arc, 2], frame]
        for position in range(length + 1):
            total = values[1, position] + values[2, position]
            values[1, position] = total * likelihoods[_BLANK_CLASS, frame]
            values[2, position] = 0.0
        for arc in range(arc_count):
            values[2, arcs[arc, 1]] += values[0, arc]
    total = values[1, length] + values[2, length] + values[1, length - 1] + values[2, length - 1]
    return float(total)
