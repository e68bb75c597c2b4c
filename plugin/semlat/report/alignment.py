"""Aligning several transcripts of one utterance into a table."""

import itertools
from collections.abc import Sequence

from semlat.evaluation.normalisation import Spelling, is_word_level, tokenise_transcript
from semlat.evaluation.wer import GAP, align_words

Cell = tuple[str, bool]
"""A word ("" for a gap), and whether it differs from the first row's."""


def align_transcripts(
    rows: Sequence[Sequence[str]], normaliser: Spelling = str
) -> list[list[Cell]]:
    """Align each row with the first by minimum edit distance, giving rows of equal length.

    Cells show words as written, or the normalised tokens if these do not map to single words.
    """
    if not is_word_level(normaliser):
        return align_transcripts([tokenise_transcript(words, normaliser) for words in rows])
    first, *others = ([word for word in words if normaliser(word)] for words in rows)
    slots = [_align_to_first(first, words, normaliser) for words in others]
    table: list[list[Cell]] = [[] for _ in rows]
    for index, cells in enumerate(zip(*slots, strict=True)):
        first_cells = [(first[index // 2], False)] if index % 2 else []
        for column in itertools.zip_longest(first_cells, *cells, fillvalue=("", False)):
            for row, cell in zip(table, column, strict=True):
                row.append(cell)
    return table


def _align_to_first(
    first: Sequence[str], words: Sequence[str], normaliser: Spelling
) -> list[list[Cell]]:
    """Return alternating cell lists: insertions before a word of `first`, then its counterpart."""
    slots: list[list[Cell]] = [[]]
    remaining_words = iter(words)
    for expected, actual in align_words([*map(normaliser, first)], [*map(normaliser, words)]):
        cell = ("" if actual == GAP else next(remaining_words), expected != actual)
        if expected == GAP:
            slots[-1].append(cell)
        else:
            slots += [[cell], []]
    return slots
