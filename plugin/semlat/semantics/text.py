"""Splitting text into words, in any script that separates them."""

import unicodedata

from semlat.lattice.symbols import normalize_word


class _Separators(dict[int, str]):
    """A `str.translate` table, filled on demand, that blanks all but letters, marks and digits."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        is_word_character = (
            character in "'\u200c\u200d" or unicodedata.category(character)[0] in "LMN"
        )
        self[code] = character if is_word_character else " "
        return self[code]


_SEPARATORS = _Separators()


def tokenize_text(text: str) -> list[str]:
    """Return the normalized words of `text`, without punctuation except inner apostrophes."""
    pieces = normalize_word(text).translate(_SEPARATORS).split()
    return [word for piece in pieces if (word := piece.strip("'"))]
