"""Removing case and punctuation from a model's emissions, to match normalized words."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from semlat.arrays import Floats, Ints
from semlat.lattice.symbols import PUNCTUATION, normalize_word
from semlat.lattice.token_notation import Token, TokenKind

MIN_LOG_PROBABILITY = -1e4
"""In place of minus infinity, so that differences of scores are numbers."""

SPACE = b" "

_SILENT_PUNCTUATION = re.compile(f"[{re.escape(PUNCTUATION)}](?!\\d)")
HYPHEN = re.compile(r"[-\u2013\u2014](?!\d)")


def remove_punctuation(text: str) -> str:
    """Remove each mark that no digit follows, so that "3.5" and "-5" keep their values."""
    return _SILENT_PUNCTUATION.sub("", text)


def mark_boundaries(token: Token, text: bytes) -> bytes:
    """Put a space on each side of `text` where `token` has a boundary that the script writes."""
    if token.kind is TokenKind.SEPARATOR:
        return SPACE
    if token.is_unspaced:
        return text
    return SPACE * token.starts_word + text + SPACE * token.ends_word


def fold_token(token: Token) -> bytes:
    """Return the token's text without case or punctuation, with its boundaries as spaces."""
    try:
        text = remove_punctuation(normalize_word(token.text.decode())).encode()
    except UnicodeDecodeError:  # part of a character
        text = token.text
    return mark_boundaries(token, text)


class EmissionFolder:
    """Moves each token's probability to the tokens that stand for it in a grammar search.

    Args:
        entries: The model's tokens, by id.
        targets: For each id, the ids among which its probability is divided equally.
        word_initial_ids: For a token that starts no word, the id of the same text after a space.
            A model may omit that space at the start, and after a script without spaces.
        blank: The blank's id.
        separator: The id of the token that follows each word, if the model has one.
    """

    def __init__(
        self,
        entries: Sequence[Token],
        targets: Sequence[Sequence[int]],
        word_initial_ids: dict[int, int],
        blank: int,
        separator: int | None,
    ) -> None:
        self._entries = entries
        self._word_initial_ids = word_initial_ids
        self._blank = blank
        self._separator = separator
        self._first_target = np.array([ids[0] for ids in targets])
        moves = [(id, target, 1 / len(ids)) for id, ids in enumerate(targets) for target in ids]
        source, target, fraction = map(np.array, zip(*moves, strict=True))
        is_move = source != target
        self._columns = np.union1d(source[is_move], target[is_move])
        matrix = csr_array((fraction, (target, source)), shape=(len(entries),) * 2)
        self._matrix = matrix[self._columns][:, self._columns]

    def __call__(self, logprobs: Floats) -> Floats:
        """Return a folded copy of one utterance's log probabilities, by frame and token."""
        folded = logprobs.copy()
        if len(self._columns):
            probabilities = np.exp(logprobs[:, self._columns].T, dtype=np.float64)
            with np.errstate(divide="ignore"):
                sums = np.log(self._matrix @ probabilities)
            folded[:, self._columns] = np.maximum(sums.T, MIN_LOG_PROBABILITY)
        self._apply_context(logprobs, folded, logprobs.argmax(axis=1))
        return folded

    def _apply_context(self, logprobs: Floats, folded: Floats, best_path: Ints) -> None:
        """Correct the frames of `folded` whose meaning depends on the neighbouring tokens."""
        bounds = np.flatnonzero(np.diff(best_path, prepend=-1, append=-1)).tolist()
        runs = [
            (int(best_path[begin]), slice(begin, end))
            for begin, end in pairwise(bounds)
            if self._entries[best_path[begin]].kind not in (TokenKind.BLANK, TokenKind.SPECIAL)
        ]
        is_at_boundary = True
        for index, (id, frames) in enumerate(runs):
            token = self._entries[id]
            target = int(self._first_target[id])
            if index + 1 < len(runs) and self._is_significant(id, frames, *runs[index + 1]):
                folded[frames] = logprobs[frames]
            elif index == 0 and id == self._separator:
                _swap_columns(folded[frames], id, self._blank)
            elif is_at_boundary and target in self._word_initial_ids:
                _swap_columns(folded[frames], target, self._word_initial_ids[target])
            if token.kind is not TokenKind.PUNCTUATION:
                is_at_boundary = token.is_unspaced

    def _is_significant(self, id: int, frames: slice, next_id: int, next_frames: slice) -> bool:
        """Whether folding would lose the point of "3.5", or merge the first letters of "Lloyd"."""
        next_token = self._entries[next_id]
        if self._entries[id].kind is TokenKind.PUNCTUATION:
            return next_token.text[:1].isdigit() and not next_token.starts_word
        return bool(self._first_target[id] == next_id != id and frames.stop == next_frames.start)


def _swap_columns(rows: Floats, first: int, second: int) -> None:
    rows[:, [first, second]] = rows[:, [second, first]]
