"""Word boundaries in scripts written without spaces, such as Chinese, Japanese and Thai."""

import bisect
import functools
import re
import unicodedata
from collections.abc import Iterable

from semlat.lattice.symbols import is_special_symbol, normalize_unicode, normalize_word

WORD_JOINER = "\u2060"
"""A prefix for a token that continues a word, which `join_words` removes with its space."""

_UNSPACED_RANGES = (
    "\u0e00-\u0fff"  # Thai, Lao, Tibetan
    "\u1000-\u109f\u1780-\u17ff"  # Myanmar, Khmer
    "\u3005-\u3007\u3040-\u312f\u31f0-\u31ff\uff66-\uff9f"  # iteration marks, kana, Bopomofo
    "\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"  # Han
)
_UNSPACED_CHARACTER = re.compile(f"[{_UNSPACED_RANGES}]")
_UNIT = re.compile(f"[{_UNSPACED_RANGES}]|[^{_UNSPACED_RANGES}]+")
_REDUNDANT_SPACE = re.compile(f"(?<=[{_UNSPACED_RANGES}]) (?=[{_UNSPACED_RANGES}])| ?{WORD_JOINER}")


def has_unspaced_script(text: str) -> bool:
    """Whether `text` has a character of a script that is written without spaces."""
    return not text.isascii() and _UNSPACED_CHARACTER.search(text) is not None


def join_words(words: Iterable[str]) -> str:
    """Join `words` with spaces, except between two characters of unspaced scripts."""
    text = " ".join(words)
    return text if text.isascii() else _REDUNDANT_SPACE.sub("", text)


def split_units(word: str) -> list[str]:
    """Split `word` into unspaced characters and runs of other text, dropping bare punctuation."""
    if is_special_symbol(word):
        return [word]
    units = map(_strip_punctuation, _UNIT.findall(normalize_unicode(word)))
    return [unit for unit in units if unit]


def _strip_punctuation(unit: str) -> str:
    punctuation = "".join(char for char in unit if unicodedata.category(char).startswith("P"))
    if unit[1:2].isdigit() and unit[0] in "-.":  # a sign or a decimal point
        return unit.rstrip(punctuation)
    return unit.strip(punctuation)


class SegmentationIndex:
    """The words of `vocabulary` that have unspaced characters, indexed by their units."""

    def __init__(self, vocabulary: Iterable[str]) -> None:
        self._words_by_key: dict[str, list[str]] = {}
        for word in filter(has_unspaced_script, vocabulary):
            key = "".join(f"{normalize_word(unit)} " for unit in split_units(word))
            self._words_by_key.setdefault(key, []).append(word)
        self._sorted_keys = sorted(self._words_by_key)

    def __bool__(self) -> bool:
        return bool(self._sorted_keys)

    def get_transitions(self, prefix: str, unit: str) -> list[tuple[str, str]]:
        """Each (completed word or "", next prefix) after `unit`. The initial prefix is "".

        A unit that follows the initial prefix and is not indexed is a word by itself.
        """
        key = f"{prefix}{normalize_word(unit)} "
        words = self._words_by_key.get(key, [] if prefix else [unit])
        transitions = [(word, "") for word in words]
        index = bisect.bisect_right(self._sorted_keys, key)
        if index < len(self._sorted_keys) and self._sorted_keys[index].startswith(key):
            transitions.append(("", key))
        return transitions

    def has_unit(self, unit: str) -> bool:
        """Whether `unit` occurs in an indexed word."""
        return normalize_word(unit) in self._known_units

    @functools.cached_property
    def _known_units(self) -> set[str]:
        return {unit for key in self._sorted_keys for unit in key.split()}
