"""Grapheme-to-phoneme conversion of out-of-vocabulary words, by analogy with the lexicon.

The lexicon's letters are aligned with its phones once. A letter of a new word then takes its most
frequent phones in the longest surrounding context that occurs in the lexicon.
"""

from collections.abc import Mapping, Sequence

import numpy as np

from semlat.arrays import Array, Ints, concatenate_ranges, pack_words, unpack_words
from semlat.phonetics.alignment import GAP, INSERTED, Strings, align_strings, fit_table

_EDGE = " "
_ALIGNMENT_ITERATIONS = 4
_MAX_CONTEXT = 6


def align_letters(entries: Sequence[tuple[str, Sequence[str]]]) -> dict[str, Array]:
    """Return the arrays for `LetterToSound`, from pairs of a word and its phones."""
    words = [word for word, _ in entries]
    pronunciations = [phones for _, phones in entries]
    alphabet = sorted(set("".join(words)))
    phones = sorted({phone for pronunciation in pronunciations for phone in pronunciation})
    letters = Strings.from_sequences(
        words, {letter: symbol_id for symbol_id, letter in enumerate(alphabet, 1)}
    )
    phone_strings = Strings.from_sequences(
        pronunciations, {phone: symbol_id for symbol_id, phone in enumerate(phones, 1)}
    )

    # To begin with, each phone goes with the letter at the same fraction of its word.
    num_letters = np.diff(letters.first)
    num_phones = np.diff(phone_strings.first)
    word = np.repeat(np.arange(len(words)), num_phones)
    fraction = (concatenate_ranges(np.zeros_like(num_phones), num_phones) + 0.5) / num_phones[word]
    initial_alignment = letters.first[word] + (fraction * num_letters[word]).astype(np.int64)
    initial_table = np.full((len(alphabet) + 1, len(phones) + 1), 0.01)
    np.add.at(initial_table, (letters.symbols[initial_alignment], phone_strings.symbols), 1)
    initial_table[:, GAP] = initial_table.sum(axis=1) / 4
    initial_table[GAP, GAP] = 20 * initial_table[GAP].sum()
    initial_table /= initial_table.sum(axis=1, keepdims=True)
    origin = align_strings(
        letters,
        phone_strings,
        fit_table(letters, phone_strings, initial_table, _ALIGNMENT_ITERATIONS),
    )

    # A phone with no letter of its own joins the last one, as in "x". A letter has two at most.
    owner = np.maximum.accumulate(np.where(origin == INSERTED, letters.first[word], origin))
    rank = np.arange(len(owner)) - np.searchsorted(owner, owner)
    phone_pairs = np.zeros((len(letters.symbols), 2), np.int16)
    phone_pairs[owner[rank < 2], rank[rank < 2]] = phone_strings.symbols[rank < 2]
    edges = np.repeat(letters.first, _MAX_CONTEXT)[_MAX_CONTEXT - 1 :]
    return {
        "alphabet": pack_words(alphabet),
        "phones": pack_words(phones),
        "letters": np.insert(letters.symbols, edges, GAP).astype(np.int32),
        "sound": np.insert(phone_pairs, edges, GAP, axis=0),
    }


class LetterToSound:
    def __init__(self, arrays: Mapping[str, Array]) -> None:
        alphabet = [_EDGE, *unpack_words(arrays["alphabet"])]
        self._letter_ids = {letter: symbol_id for symbol_id, letter in enumerate(alphabet)}
        self._phones = ["", *unpack_words(arrays["phones"])]
        self._letters = arrays["letters"]
        self._sound = arrays["sound"]
        self._positions_by_letter: dict[int, Ints] = {}

    def __call__(self, word: str) -> tuple[str, ...]:
        """Return the phones of `word`; none if it has a character that the lexicon lacks."""
        if not set(word) <= self._letter_ids.keys():
            return ()
        spelling = [self._letter_ids[letter] for letter in f"{_EDGE}{word}{_EDGE}"]
        pairs = (self._predict_phones(spelling, index) for index in range(1, len(word) + 1))
        return tuple(self._phones[phone] for pair in pairs for phone in pair if phone)

    def _predict_phones(self, spelling: list[int], index: int) -> tuple[int, int]:
        if spelling[index] not in self._positions_by_letter:
            self._positions_by_letter[spelling[index]] = np.flatnonzero(
                self._letters == spelling[index]
            )
        positions = self._positions_by_letter[spelling[index]]
        sides = [1, -1]
        for distance in range(1, _MAX_CONTEXT + 1):
            for side in list(sides):
                offset = side * distance
                matches = positions[:0]
                if 0 <= index + offset < len(spelling):
                    matches = positions[
                        self._letters[positions + offset] == spelling[index + offset]
                    ]
                if len(matches):
                    positions = matches
                else:
                    sides.remove(side)
        first, second = self._sound[positions].T.astype(np.int64)
        most_frequent_pair = int(np.bincount(first * len(self._phones) + second).argmax())
        return divmod(most_frequent_pair, len(self._phones))
