"""A step-wise scorer for hotwords, over every segmentation and casing of their forms."""

import math
from collections import defaultdict
from collections.abc import Hashable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from semlat.arrays import Floats, make_readonly_array
from semlat.biasing.bonuses import Prefix, build_prefix_root, fold_text
from semlat.biasing.term_lists import TermSource, resolve_hotwords
from semlat.files import PathLike
from semlat.lattice.token_notation import Token, TokenKind
from semlat.tokens.folding import SPACE
from semlat.tokens.lexicon import Speller, resolve_speller

_MAX_CACHED_STEPS = 1 << 16
_MAX_CACHED_SCORES = 1 << 23
"""The total length of the cached results of `score_next_tokens`: 32 MB."""
_SPACE_BYTE = SPACE[0]


class HotwordState(NamedTuple):
    matches: tuple[tuple[Prefix, float], ...]
    """Each partial match, with the (negative) bonus of the terms that it would replace."""
    is_at_boundary: bool

    @property
    def advance(self) -> float:
        """The bonus that has been paid for partial matches, and is taken back if they fail."""
        return max([0.0, *(prefix.bonus + offset for prefix, offset in self.matches)])


_AT_BOUNDARY = HotwordState((), True)
_INSIDE_WORD = HotwordState((), False)


class HotwordTokenScorer:
    """A `TokenScorer` whose total is the bonus of the best non-overlapping terms in the text.

    A term counts only as whole words. Its bonus is paid gradually, as its prefix becomes unlike
    ordinary words. Threads can share the scorer, and it can be pickled.

    Args:
        hotwords: A list's file, its terms, or `Hotwords`. With no terms, every score is 0.
        speller: The model's tokens, or their file.
        scale: A factor on every bonus.

    Raises:
        ValueError: If `scale` is negative or not finite.
    """

    def __init__(
        self, hotwords: TermSource, speller: Speller | PathLike, *, scale: float = 1.0
    ) -> None:
        if not 0 <= scale < math.inf:
            raise ValueError(f"scale must be finite and at least 0, got {scale}")
        self._arguments = (resolve_hotwords(hotwords), resolve_speller(speller), scale)
        self.hotwords, self.speller, self._scale = self._arguments
        self._root = build_prefix_root(self.hotwords)
        self._tokens = _index_tokens(self.speller)
        # These are no `lru_cache` of a method: that cycle would keep a replaced list's memory.
        self._steps: dict[tuple[HotwordState, bytes], tuple[float, HotwordState]] = {}
        self._token_scores: dict[HotwordState, Floats] = {}
        self._body_scores: dict[HotwordState, Floats] = {}
        self._max_cached_arrays = max(_MAX_CACHED_SCORES // len(self.speller.entries), 8)

    def __getstate__(self) -> tuple[Any, ...]:
        return self._arguments

    def __setstate__(self, arguments: tuple[Any, ...]) -> None:
        HotwordTokenScorer.__init__(self, *arguments[:2], scale=arguments[2])

    def get_start_state(self) -> HotwordState:
        return _AT_BOUNDARY

    def score_next_tokens(self, state: HotwordState) -> Floats:
        if (scores := self._token_scores.get(state)) is None:
            scores = self._compute_token_scores(state)
            _store_bounded(self._token_scores, state, scores, self._max_cached_arrays)
        return scores

    def score_token(self, state: HotwordState, token_id: int) -> float:
        return self._advance(state, self._tokens.texts[token_id])[0]

    def advance_state(self, state: HotwordState, token_id: int) -> HotwordState:
        return self._advance(state, self._tokens.texts[token_id])[1]

    def score_end(self, state: HotwordState) -> float:
        score, last_state = self._advance(state, SPACE)
        return score - self._scale * last_state.advance

    def _advance(self, state: HotwordState, text: bytes) -> tuple[float, HotwordState]:
        if (step := self._steps.get((state, text))) is None:
            step = self._advance_text(state, text)
            _store_bounded(self._steps, (state, text), step, _MAX_CACHED_STEPS)
        return step

    def _score_bodies(self, state: HotwordState) -> Floats:
        if (scores := self._body_scores.get(state)) is None:
            scores = self._compute_body_scores(state)
            _store_bounded(self._body_scores, state, scores, self._max_cached_arrays)
        return scores

    def _advance_text(self, state: HotwordState, text: bytes) -> tuple[float, HotwordState]:
        matches, is_at_boundary = state
        completed_bonus = 0.0
        for byte in text:
            if is_at_boundary and byte == _SPACE_BYTE:
                continue
            if is_at_boundary:
                matches = (*matches, (self._root, 0.0))
            matches = tuple(
                (child, offset) for prefix, offset in matches if (child := prefix.get_child(byte))
            )
            is_at_boundary = byte == _SPACE_BYTE
            if is_at_boundary and matches:
                gain = max(0.0, *(prefix.term_bonus + offset for prefix, offset in matches))
                completed_bonus += gain
                matches = tuple(
                    (prefix, offset - gain) for prefix, offset in matches if prefix.is_extensible
                )
        next_state = HotwordState(matches, is_at_boundary)
        return self._scale * (completed_bonus + next_state.advance - state.advance), next_state

    def _compute_token_scores(self, state: HotwordState) -> Floats:
        """A token is an optional space and a body, and tokens with one body share its score."""
        space_score, next_state = self._advance(state, SPACE)
        scores = np.concatenate(
            ([0.0], self._score_bodies(state), space_score + self._score_bodies(next_state)),
            dtype=np.float32,
        )
        return make_readonly_array(scores.take(self._tokens.score_indices), np.float32)

    def _compute_body_scores(self, state: HotwordState) -> Floats:
        """Score only the bodies that continue a match, and take the rest from a simpler state."""
        tokens = self._tokens
        if state == _INSIDE_WORD:
            scores = np.zeros(len(tokens.bodies), np.float32)
            body_ids = tokens.multiword_body_ids
        else:
            prefixes = [prefix for prefix, _ in state.matches] or [self._root]
            is_continuing_phrase = state.is_at_boundary and state.matches
            simpler_state = _AT_BOUNDARY if is_continuing_phrase else _INSIDE_WORD
            scores = self._score_bodies(simpler_state) - np.float32(self._scale * state.advance)
            body_ids = [x for prefix in prefixes for x in tokens.generate_body_ids(prefix, b"")]
        scores[body_ids] = [self._advance_text(state, tokens.bodies[x])[0] for x in body_ids]
        scores[0] = 0.0  # the empty body
        return scores


class _TokenIndex:
    """A model's tokens as folded text, indexed by the first word of their bodies."""

    def __init__(self, speller: Speller) -> None:
        self.texts = [_fold_token(token) for token in speller.entries]
        bodies = [text.lstrip(SPACE) for text in self.texts]
        self.bodies = list(dict.fromkeys([b"", *bodies]))
        body_ids = {body: index for index, body in enumerate(self.bodies)}
        self.score_indices = np.array(
            [
                bool(text) + body_ids[body] + len(body_ids) * text.startswith(SPACE)
                for text, body in zip(self.texts, bodies, strict=True)
            ]
        )
        self.multiword_body_ids = [x for body, x in body_ids.items() if SPACE in body.rstrip()]
        self._body_ids_by_word: dict[bytes, list[int]] = defaultdict(list)
        self._word_prefixes: set[bytes] = set()
        for body, body_id in body_ids.items():
            word = body.partition(SPACE)[0]
            self._body_ids_by_word[word].append(body_id)
            self._word_prefixes.update(word[:end] for end in range(1, len(word) + 1))

    def generate_body_ids(self, prefix: Prefix, letters: bytes) -> Iterator[int]:
        """Yield the bodies whose first word is `letters` and then a continuation of `prefix`."""
        for byte in prefix.generate_next_bytes():
            word = letters + bytes([byte])
            if word in self._word_prefixes and (child := prefix.get_child(byte)):
                yield from self._body_ids_by_word.get(word, ())
                yield from self.generate_body_ids(child, word)


_index_tokens = lru_cache(maxsize=4)(_TokenIndex)


def _store_bounded(cache: dict[Any, Any], key: Hashable, value: Any, max_size: int) -> None:
    if len(cache) >= max_size:
        cache.clear()
    cache[key] = value


def _fold_token(token: Token) -> bytes:
    if token.kind in (TokenKind.BLANK, TokenKind.SILENCE, TokenKind.SPECIAL):
        return b""
    try:
        text = fold_text(token.text.decode())
    except UnicodeDecodeError:  # part of a character
        text = token.text
    return SPACE * token.starts_word + text + SPACE * token.ends_word
