"""What counts as a word, and when two spellings are the same word."""

import re
import unicodedata

SENTENCE_START = "<s>"
SENTENCE_END = "</s>"

WORD_START = "\u2581"
"""What sentencepiece puts at the start of a word's first piece."""
SEPARATORS = ("|", "<space>", " ", WORD_START)
"""What a model of characters puts between words."""

EPSILON_SYMBOLS = frozenset(
    {"", "<eps>", "!NULL", "<s>", "</s>", "<S>", "</S>"}
    | {"!ENTER", "!EXIT", "!SENT_START", "!SENT_END"}
)
"""The toolkits' epsilon and sentence boundary symbols. Lattices hold them as epsilon."""

PUNCTUATION = (
    '.,;:!?"()-\u2013\u2014\u2026\u201c\u201d\u201e\u00ab\u00bb\u00bf\u00a1\u060c\u061f\u0964'
    "\u3001\u3002\u300a\u300b\u300c\u300d\uff01\uff08\uff09\uff0c\uff1a\uff1b\uff1f"
)
"""Characters that are not pronounced, unlike `%` or `&`."""

_SILENCES = frozenset({"!sil", "<sil>"})
_UNKNOWN_SPEECH = frozenset({"<unk>", "[unk]", "<spoken_noise>", "[speech]"})
_SPECIAL_SYMBOL_PREFIXES = ("<", "[", "!", "++", "#")
_NUMBER_START = re.compile(r"[$€£]?\.?\d")
_NUMBER_PREFIX = re.compile(r"(?<![-.])(?:[-\u2013]\.?|\.)$")
"""A sign or a decimal point, but not the end of `--` or `...`."""
_INVISIBLE = re.compile("[\u00ad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff]")
"""Soft hyphens, zero-width spaces and marks of direction, which come with pasted text."""


def normalize_word(word: str) -> str:
    """Return the lookup form of `word`: case-folded, with composed accents and one apostrophe.

    Sharp s is kept, since it distinguishes German words that `casefold` would merge.
    """
    if word.isascii():
        return word.lower()
    parts = (_INVISIBLE.sub("", word) or word).replace("\u1e9e", "\u00df").split("\u00df")
    return normalize_unicode("\u00df".join(map(str.casefold, parts))).replace("\u2019", "'")


def normalize_unicode(text: str) -> str:
    """Return `text` in NFC. macOS often saves accents decomposed."""
    return unicodedata.normalize("NFC", text)


def normalize_id(name: str) -> str:
    """Return the canonical form of an utterance or document id from a table or a file name."""
    if not name.isascii():  # a file name may have undecodable bytes
        name = (
            normalize_unicode(_INVISIBLE.sub("", name) or name)
            .encode(errors="backslashreplace")
            .decode()
        )
    return "_".join(name.split())


def strip_punctuation(word: str) -> str:
    """Remove leading and trailing punctuation, except a number's sign or decimal point."""
    stripped = word.rstrip(PUNCTUATION)
    bare = stripped.lstrip(PUNCTUATION)
    if len(bare) == len(stripped) or not _NUMBER_START.match(bare):
        return bare
    sign = _NUMBER_PREFIX.search(stripped[: -len(bare)])
    return sign[0] + bare if sign else bare


def is_silence(word: str) -> bool:
    """Whether `word` denotes a pause, which stays in the lattice but not in a transcript."""
    return word.lower() in _SILENCES


def is_filler(word: str) -> bool:
    """Whether `word` is epsilon, a pause or a noise, which grammars skip. `<unk>` is speech."""
    return is_special_symbol(word) and word.lower() not in _UNKNOWN_SPEECH


def is_special_symbol(word: str) -> bool:
    """Whether `word` is epsilon, or a non-lexical label such as `<unk>` or `[noise]`."""
    return not word or word.startswith(_SPECIAL_SYMBOL_PREFIXES)
