"""The words that a written form such as "1,500", "$12.50" or "9.45" can stand for."""

import contextlib
import datetime
import functools
import itertools
import re
from collections.abc import Iterable, Sequence
from typing import TypeAlias

from semlat.grammar.model import DEFAULT_LANGUAGE
from semlat.grammar.types.definitions import CURRENCY_SCALE, MAX_NUMBER, encode_date
from semlat.grammar.types.language_pack import (
    find_language_pack,
    load_english_pack,
)
from semlat.grammar.types.restriction import list_sentences

Reading: TypeAlias = tuple[str, ...]

_MAX_READINGS = 256
_MAX_CARDINAL_DIGITS = len(str(MAX_NUMBER))
_MAX_WORD_LENGTH = 200
_CURRENCY_SIGNS = {"$": "USD", "€": "EUR", "£": "GBP"}
_SIGNS = {"%": "PercentSign", "+": "PlusSign", "°": "DegreeSign"}
_NUMERAL = re.compile(r"-?[.,]?\d[\d.,]*")
_MONEY = re.compile(r"([$€£])([\d.,]+)|([\d.,]+)([$€£])")
_CLOCK = re.compile(r"([01]?\d|2[0-3])([:.]?)([0-5]\d)")
_ORDINAL = re.compile(r"(\d{1,9})([^\W\d]+)")
_DATE = re.compile(r"(\d{1,4})([-/.])(\d\d?)\2(\d{1,4})")
_DIGIT_GROUPS = re.compile(r"\d+(?:(?:[-.]|\)-?)\d+){2,}|\d+\)-?\d+")
_INITIALS = re.compile(r"[^\W\d](?:\.[^\W\d])+")
_SEGMENT = re.compile(r"\d+(?:[.,:]\d+)*|[^\W\d](?:\.[^\W\d])+|[^\W\d]+|.")


def is_numeral(word: str) -> bool:
    return _NUMERAL.fullmatch(word) is not None


def combine_readings(readings_by_part: Sequence[Iterable[Reading]]) -> list[Reading]:
    """Return the first of the concatenations of one reading per part; none if there is no part."""
    choices = itertools.islice(itertools.product(*readings_by_part), _MAX_READINGS)
    return [tuple(itertools.chain(*choice)) for choice in choices if choice]


@functools.lru_cache(4096)
def verbalize_word(word: str, language: str = DEFAULT_LANGUAGE) -> Sequence[Reading]:
    """List the distinct readings of `word`, which has no punctuation at its ends.

    A word without digits has none, unless it is initials such as "p.m". A language that has no
    types is read as English.
    """
    word = re.sub("^[\u2212\u2013]", "-", word)
    if _INITIALS.fullmatch(word):
        return tuple(word.split(".")), (word.replace(".", ""),)
    if len(word) > _MAX_WORD_LENGTH or not re.search(r"\d", word):
        return ()
    return tuple(dict.fromkeys(_Verbalizer(language).read_word(word)))


class _Verbalizer:
    def __init__(self, language: str) -> None:
        self._pack = find_language_pack(language) or load_english_pack()
        self._region = re.split("[-_]", language.upper())[1:][-1:]

    def read_word(self, word: str) -> list[Reading]:
        if readings := self._read_numeral(word) + self._read_clock(word):
            return readings
        if match := _MONEY.fullmatch(word):
            return self._read_money(_CURRENCY_SIGNS[match[1] or match[4]], match[2] or match[3])
        if (match := _ORDINAL.fullmatch(word)) and (match[2].lower(),) in self._say(
            "OrdinalSuffix"
        ):
            return self._say("Ordinal", int(match[1]))
        readings = self._read_date(word)
        if _DIGIT_GROUPS.fullmatch(word):
            readings += self._read_digits(re.sub(r"\D", "", word))
        segments = _SEGMENT.findall(word)
        if readings or len(segments) == 1:
            return readings
        return combine_readings([self._read_segment(segment) for segment in segments])

    def _say(self, symbol: str, value: int = 0) -> list[Reading]:
        return list(list_sentences(self._pack, symbol, value))

    def _split_numeral(self, numeral: str) -> tuple[str, str, str] | None:
        """Return the sign, the integer part with any group marks, and the fraction's digits."""
        point, comma = (
            "|".join(re.escape(mark) for (mark,) in self._say(symbol)) or "(?!)"
            for symbol in ("DecimalMark", "GroupMark")
        )
        pattern = rf"(-?)(\d{{1,3}}(?:(?:{comma})\d{{3}})+|\d*)(?:(?:{point})(\d+))?"
        match = re.fullmatch(pattern, numeral)
        return (match[1], match[2], match[3] or "") if match else None

    def _read_numeral(self, numeral: str) -> list[Reading]:
        if not (parts := self._split_numeral(numeral)):
            return []
        sign, integer, fraction = parts
        readings = [self._say("Minus")] if sign else []
        readings.append(self._read_integer(integer) if integer else [(), *self._say("Cardinal")])
        if fraction:
            readings += [self._say("Point"), self._read_digits(fraction)]
        return combine_readings(readings)

    def _read_integer(self, integer: str) -> list[Reading]:
        """With a leading zero it is only a string of digits, and with group marks a cardinal."""
        digits = re.sub(r"\D", "", integer)
        is_grouped = digits != integer
        readings = []
        if len(digits) <= _MAX_CARDINAL_DIGITS and (int(digits[0]) or len(digits) == 1):
            readings += self._say("Cardinal", int(digits))
            readings += [] if is_grouped else self._say("PairedYear", int(digits))
        return readings if is_grouped else readings + self._read_digits(digits)

    def _read_digits(self, digits: str) -> list[Reading]:
        """Read digit by digit, once with each word for zero."""
        names = [self._say("Digit", int(digit)) for digit in digits]
        return [
            tuple(word for choices in names for word in choices[min(index, len(choices) - 1)])
            for index in range(max(map(len, names)) if all(names) else 0)
        ]

    def _read_clock(self, word: str) -> list[Reading]:
        if not (match := _CLOCK.fullmatch(word)):
            return []
        is_padded = len(match[1]) == 2 and int(match[1]) < 10
        minutes = 60 * int(match[1]) + int(match[3])
        return self._say("WrittenPaddedTime" if is_padded else "WrittenTime", minutes)

    def _read_money(self, code: str, numeral: str) -> list[Reading]:
        """Only readings that name the currency, unlike "fifty cents"."""
        _, integer, fraction = self._split_numeral(numeral) or ("", "", "")
        if not (integer or fraction) or len(fraction) > 2:
            return []
        value = int(re.sub(r"\D", "", integer) or 0) * CURRENCY_SCALE + int(fraction.ljust(2, "0"))
        others = set(_CURRENCY_SIGNS.values()) - {code}
        ambiguous = {reading for other in others for reading in self._say(other, value)}
        readings = [reading for reading in self._say(code, value) if reading not in ambiguous]
        if value % CURRENCY_SCALE:
            return readings
        cardinals = self._say("Cardinal", value // CURRENCY_SCALE)  # without "and zero cents"
        return [reading for reading in readings if reading[:-1] in cardinals] or readings

    def _read_date(self, word: str) -> list[Reading]:
        """Without a region, the order of day and month must follow from their values."""
        if not (match := _DATE.fullmatch(word)):
            return []
        first, second, third = map(int, match.group(1, 3, 4))
        orders = [(third, first, second), (third, second, first)]
        if len(match[1]) == 4:
            orders = [(first, second, third)]
        elif self._region:
            orders = [orders[self._region != ["US"]]]
        dates = set()
        for order in orders:
            with contextlib.suppress(ValueError):
                dates.add(datetime.date(*order))
        return self._say("WrittenDate", encode_date(*dates)) if len(dates) == 1 else []

    def _read_segment(self, segment: str) -> list[Reading]:
        """Read one run of digits or letters, as in "9am" or "AB12", or one sign."""
        if segment.isalpha():
            return list(dict.fromkeys([(segment,), tuple(segment)]))
        if segment in _SIGNS:
            return self._say(_SIGNS[segment])
        if _INITIALS.fullmatch(segment):
            return list(verbalize_word(segment))
        return self.read_word(segment) if segment[0].isdecimal() else []
