"""Phrases: ranges of a word table. Both a list's spoken forms and a document's spans use them."""

from typing import NamedTuple

import numpy as np

from semlat.arrays import Ints, make_readonly_array
from semlat.biasing.vocabulary import WordTable


class Phrases(NamedTuple):
    """Phrase i has words `word_begins[i] : word_ends[i]`, less any inflectional suffix."""

    words: WordTable
    word_begins: Ints
    word_ends: Ints
    text_begins: Ints
    text_ends: Ints
    phone_begins: Ints
    phone_ends: Ints


def build_phrases(
    words: WordTable,
    word_begins: Ints,
    word_ends: Ints,
    suffix_letter_counts: Ints | int = 0,
    suffix_phone_counts: Ints | int = 0,
) -> Phrases:
    """Select non-empty word ranges, and cut a suffix from the last word of each."""
    phone_begins = words.phone_splits[word_begins]
    columns = (
        word_begins,
        word_ends,
        words.text_splits[word_begins] + 1,
        words.text_splits[word_ends] - suffix_letter_counts,
        phone_begins,
        np.maximum(words.phone_splits[word_ends] - suffix_phone_counts, phone_begins),
    )
    return Phrases(words, *(make_readonly_array(column, np.int64) for column in columns))
