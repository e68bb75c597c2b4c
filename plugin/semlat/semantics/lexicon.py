"""Finding a recogniser's word among a dictionary's."""

import copy
import hashlib
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from semlat.arrays import Bytes, Ints, unpack_words
from semlat.lattice.symbols import normalize_word
from semlat.semantics.text import tokenize_text

UNLISTED = 0
KEY_BITS = 44
"""The width of a lemma key, including its sign."""
_MIN_STEM_LENGTH = 3
_LOOKUP_CACHE_SIZE = 1 << 16


class Lexicon:
    """Word ids, the `lemma` id of each word, and regular inflections."""

    def __init__(self, words: Bytes, lemma: Ints, endings: Bytes) -> None:
        self.words = unpack_words(words)
        self.ids = dict(zip(self.words, range(len(self.words)), strict=True))
        self.lemma = lemma
        parts = unpack_words(endings)
        self._endings = list(zip(parts[::2], parts[1::2], strict=True))
        self._encode_word_cached = lru_cache(_LOOKUP_CACHE_SIZE)(self._encode_word)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_encode_word_cached"}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._encode_word_cached = lru_cache(_LOOKUP_CACHE_SIZE)(self._encode_word)

    def find_id(self, word: str) -> int:
        """Return the id of `word` in any case or punctuation, else its stem's, else UNLISTED."""
        if word_id := self.ids.get(word) or self.ids.get(normalize_word(word)):
            return word_id
        pieces = tokenize_text(word)
        if len(pieces) != 1:
            return UNLISTED
        return self.ids.get(pieces[0]) or self.find_stem_id(pieces[0])

    def encode_words(self, spellings: Sequence[str]) -> tuple[Ints, Ints]:
        """Return each spelling's id and lemma key. An unlisted one has a negative, hashed key."""
        pairs = np.array([*map(self._encode_word_cached, spellings)], np.int64).reshape(-1, 2)
        return pairs[:, 0].copy(), pairs[:, 1].copy()

    def with_ids(self, ids: dict[str, int]) -> "Lexicon":
        """Return a copy that maps words to `ids`."""
        lexicon = copy.copy(self)
        lexicon.ids = ids
        return lexicon

    def _encode_word(self, spelling: str) -> tuple[int, int]:
        word = self.find_id(spelling)
        if word != UNLISTED:
            return word, int(self.lemma[word])
        # The built-in hash differs between processes, and with it the order of sums.
        digest = hashlib.blake2b(
            normalize_word(spelling).encode(errors="replace"), digest_size=8
        ).digest()
        return word, -1 - int.from_bytes(digest, "big") % (1 << KEY_BITS - 1)

    def find_stem_id(self, word: str) -> int:
        """Return the id of the word of which `word` is a regular inflection, or UNLISTED."""
        for ending, replacement in self._endings:
            if word.endswith(ending):
                stem = word.removesuffix(ending) + replacement
                if len(stem) >= _MIN_STEM_LENGTH and stem in self.ids:
                    return self.ids[stem]
        return UNLISTED
