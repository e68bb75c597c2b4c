"""Spelling words in the output labels of a lattice, which are either words or tokens."""

from collections.abc import Sequence
from functools import lru_cache

from semlat.formats.symbol_tables import SymbolTable
from semlat.tokens.lexicon import Speller


def find_oov_words(table: SymbolTable, words: Sequence[str]) -> list[str]:
    """Return those of `words` that no lattice with the labels of `table` can contain."""
    if table.has_pieces:
        return [word for word in words if not build_speller(table).spell(word)]
    return table.find_oov_words(words)


@lru_cache(maxsize=4)
def build_speller(table: SymbolTable) -> Speller:
    """Return the lexicon of a table that `has_pieces`. Id 0 is the blank, as in k2."""
    names = dict(table.items())
    return Speller([names.get(id, "") for id in range(max(names) + 1)], blank=0)
