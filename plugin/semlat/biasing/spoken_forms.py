"""Text normalisation: written terms and transcript words to sequences of spoken words."""

import itertools
import re
import unicodedata
from collections.abc import Callable

from semlat.grammar.builtins import SMALL_NUMBERS, TENS
from semlat.lattice.symbols import normalize_word

MAX_FORMS_PER_TERM = 8

_MAX_ACRONYM_LETTERS = 5
_MAX_CARDINAL_DIGITS = 6
_UNIT_CHARACTER = r"[^\s!-/:-@\[-`{-~\u00a1-\u00bf\u2010-\u2bff\u3000-\u303f\U0001f000-\U0001faff]"
UNIT_PATTERN = re.compile(
    rf"{_UNIT_CHARACTER}+(?:(?:['\u2019.&]|(?<=\d),(?=\d{{3}})){_UNIT_CHARACTER}+)*[+#]*|[&+]"
)
"""A word without surrounding punctuation. Hyphens and slashes separate units."""

_SEGMENT_PATTERN = re.compile(r"[0-9]+|[&+#]|(?<=\d)\.(?=\d)|\.(?=[a-z]{2})|[^0-9&+#.]+")
_NUMBER_SUFFIX = re.compile(r"(?<=[0-9])['\u2019]?s$")
_CASE_BOUNDARY = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SYMBOL_READINGS = {"&": ["and"], "+": ["plus"], "#": ["sharp"], ".": ["point", "dot", ""]}
_UNDECOMPOSED_LETTERS = str.maketrans(
    {"ø": "o", "ł": "l", "đ": "d", "ð": "d", "þ": "th", "æ": "ae", "œ": "oe", "\u0131": "i"}
)
_LATIN_ACCENT = re.compile("(?<=[a-z])[\u0300-\u036f]+")
NUMBER_WORDS = frozenset([*SMALL_NUMBERS, *TENS, "hundred", "thousand"])


def normalize_letters(text: str) -> str:
    """Remove case, and the accents of Latin letters."""
    if text.isascii():
        return text.lower()
    decomposed = unicodedata.normalize("NFKD", normalize_word(text)).translate(
        _UNDECOMPOSED_LETTERS
    )
    return unicodedata.normalize("NFC", _LATIN_ACCENT.sub("", decomposed))


def normalize_unit(unit: str) -> tuple[str, ...]:
    """Return the default reading of a match of `UNIT_PATTERN`: "B12" gives ("b", "twelve")."""
    if unit.isascii() and unit.isalpha():
        return (unit.lower(),)
    if suffix := _NUMBER_SUFFIX.search(unit):
        *words, number = normalize_unit(unit[: suffix.start()])
        return (*words, number + normalize_letters(suffix[0]))
    readings = (_list_readings(segment)[0] for segment in _split_segments(unit))
    return tuple(" ".join(readings).split())


def normalize_text(text: str) -> list[str]:
    """Return the default reading of `text` as lower-case words without punctuation."""
    return [word for unit in UNIT_PATTERN.findall(text) for word in normalize_unit(unit)]


def derive_spoken_forms(term: str, is_common_word: Callable[[str], bool]) -> list[str]:
    """List up to `MAX_FORMS_PER_TERM` readings of `term`, the default reading first.

    Numbers are read as cardinals, in pairs and by digit. Mixed-case words are also split at their
    capitals. Short upper-case words are also spelt out, except for the common words of a phrase
    that is upper-case throughout.

    Returns:
        Space-separated normalised words. The list is empty if `term` has no letter or digit.
    """
    if term.isascii() and term.replace(" ", "").isalpha() and (term.islower() or term.istitle()):
        return [" ".join(term.lower().split())]
    forms = [" ".join(normalize_text(term))]
    for variant in dict.fromkeys([term, _CASE_BOUNDARY.sub(" ", term)]):
        alternatives = []
        for unit in UNIT_PATTERN.findall(variant):
            for segment in _split_segments(unit):
                readings = _list_readings(segment)
                is_short = segment.isalpha() and 1 < len(segment) <= _MAX_ACRONYM_LETTERS
                is_word = term.isupper() and " " in term and is_common_word(unit.lower())
                if is_short and unit.isupper() and not is_word:
                    readings = [*readings, " ".join(segment)]
                alternatives.append(readings)
        combinations = itertools.islice(itertools.product(*alternatives), MAX_FORMS_PER_TERM)
        forms += [" ".join(" ".join(combination).split()) for combination in combinations]
    return [form for form in dict.fromkeys(forms) if form][:MAX_FORMS_PER_TERM]


def _split_segments(unit: str) -> list[str]:
    return _SEGMENT_PATTERN.findall(normalize_letters(unit).replace(",", ""))


def _list_readings(segment: str) -> list[str]:
    if not (segment.isascii() and segment.isdigit()):
        return _SYMBOL_READINGS.get(segment, [segment])
    by_digit = " ".join(SMALL_NUMBERS[int(digit)] for digit in segment)
    if segment[0] == "0" or len(segment) > _MAX_CARDINAL_DIGITS:
        return [by_digit]
    readings = [_spell_cardinal(int(segment)), by_digit]
    if len(segment) in (3, 4):
        high, low = divmod(int(segment), 100)
        ending = "hundred" if low == 0 else "oh " * (low < 10) + _spell_cardinal(low)
        is_year = len(segment) == 4 and low >= 10
        readings.insert(0 if is_year else 1, f"{_spell_cardinal(high)} {ending}")
    return list(dict.fromkeys(readings))


def _spell_cardinal(number: int) -> str:
    if number < 20:
        return SMALL_NUMBERS[number]
    if number < 100:
        head, remainder = TENS[number // 10 - 2], number % 10
    elif number < 1000:
        head, remainder = f"{SMALL_NUMBERS[number // 100]} hundred", number % 100
    else:
        head, remainder = f"{_spell_cardinal(number // 1000)} thousand", number % 1000
    return f"{head} {_spell_cardinal(remainder)}" if remainder else head
