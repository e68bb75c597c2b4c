"""Each built-in type's parameters, and the functions that normalise its values.

A type is a list of entry points into a language's grammar. Its keyword arguments are the
parameters of its URI, as text.
"""

import calendar
import datetime
import math
import re
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from functools import partial
from typing import Any, NamedTuple

from semlat.errors import InputError
from semlat.grammar.types.intervals import (
    ALL_INTEGERS,
    UNBOUNDED,
    Intervals,
    clip_intervals,
    merge_intervals,
)
from semlat.grammar.types.language_pack import LanguagePack

MAX_NUMBER = 10**12 - 1
MAX_LENGTH = 64
CURRENCY_SCALE = 100

_DECIMAL_SCALE = 10**9
_YEARS = range(1900, 2100)
_LEAP_YEAR = 2000
_MAX_DAY_OFFSET = 366
_MINUTES_PER_DAY = 24 * 60
_PHONE_LENGTHS = 7, 15
_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,15})?")


class Entry(NamedTuple):
    """A category of the language's grammar that gives values of a type."""

    symbol: str
    allowed: Intervals
    """The raw values, or the lengths of raw texts, that are possible and within the range."""
    convert: Callable[[Any], Any]
    weight: float = 1.0


def define_boolean(_: LanguagePack) -> list[Entry]:
    return [Entry("Boolean", ALL_INTEGERS, bool)]


def define_number(_: LanguagePack, min: str = "0", max: str = "") -> list[Entry]:
    return [Entry("Number", _parse_range(min, max), int)]


def define_ordinal(_: LanguagePack, min: str = "", max: str = "") -> list[Entry]:
    return [Entry("Ordinal", _parse_range(min, max), int)]


def define_decimal(_: LanguagePack, min: str = "", max: str = "") -> list[Entry]:
    allowed = _parse_range(min, max, _DECIMAL_SCALE)
    return [Entry("Decimal", allowed, lambda value: value / _DECIMAL_SCALE)]


def define_duration(_: LanguagePack, min: str = "", max: str = "") -> list[Entry]:
    return [Entry("Duration", _parse_range(min, max), int)]


def define_currency(
    pack: LanguagePack, min: str = "", max: str = "", currency: str = ""
) -> list[Entry]:
    codes = [x.symbol for rule in pack.rules.get("Currencies", ()) for x in rule.references]
    if currency:
        known = sorted(symbol for symbol in pack.rules if re.fullmatch("[A-Z]{3}", symbol))
        if currency.upper() not in known:
            raise InputError(f"currency must be one of {', '.join(known)}, got {currency!r}")
        codes = [currency.upper()]

    def format_money(code: str, value: int) -> dict[str, Any]:
        return {"amount": value / CURRENCY_SCALE, "currency": code}

    allowed = _parse_range(min, max, CURRENCY_SCALE)
    entries = [
        Entry(code, allowed, partial(format_money, code), 0.1 if index else 1.0)
        for index, code in enumerate(codes)
    ]
    return entries + [entry._replace(symbol="Amount", weight=0.3) for entry in entries[:1]]


def define_digits(
    _: LanguagePack, length: str = "", minlength: str = "", maxlength: str = ""
) -> list[Entry]:
    return [Entry("Digits", _parse_lengths(length, minlength, maxlength), str)]


def define_code(
    _: LanguagePack, length: str = "", minlength: str = "", maxlength: str = ""
) -> list[Entry]:
    return [Entry("Code", _parse_lengths(length, minlength, maxlength), str)]


def define_phone(
    _: LanguagePack, length: str = "", minlength: str = "", maxlength: str = ""
) -> list[Entry]:
    allowed = _parse_lengths(length, minlength, maxlength, *_PHONE_LENGTHS)
    return [Entry("Phone", allowed, str), Entry("InternationalPhone", allowed, "+{}".format, 0.02)]


def define_time(_: LanguagePack, min: str = "00:00", max: str = "23:59") -> list[Entry]:
    """A range whose `min` is after its `max` crosses midnight."""
    first, last = _parse_time("min", min), _parse_time("max", max)

    def resolve_time(*candidates: int) -> str | None:
        for minutes in candidates:
            if (minutes - first) % _MINUTES_PER_DAY <= (last - first) % _MINUTES_PER_DAY:
                return f"{minutes // 60:02}:{minutes % 60:02}"
        return None

    def resolve_clock(minutes: int) -> str | None:
        candidates = [minutes, minutes + _MINUTES_PER_DAY // 2]
        return resolve_time(*(candidates[::-1] if minutes < 60 else candidates))

    return [
        _tabulate("Time", range(_MINUTES_PER_DAY), resolve_time),
        _tabulate("Clock", range(_MINUTES_PER_DAY // 2), resolve_clock, 0.5),
    ]


def define_date(_: LanguagePack, min: str = "", max: str = "", today: str = "") -> list[Entry]:
    """Without `today`, relative dates use the system's date at the time of each call.

    The forms whose validity would then depend on that date are left out.
    """
    first = parse_date("min", min) if min else datetime.date.min
    last = parse_date("max", max) if max else datetime.date.max
    if first > last:
        raise InputError(f"min must be at most max, got min={min} and max={max}")
    reference = parse_date("today", today) if today else None
    if reference and reference.year not in _YEARS:
        raise InputError(f"today must be in the years {_YEARS[0]} to {_YEARS[-1]}, got {today}")

    def resolve_date(list_candidates: _DateRule, value: int) -> str | None:
        candidates = list_candidates(reference or datetime.date.today(), value)
        return next((date.isoformat() for date in candidates if first <= date <= last), None)

    months = tuple(
        (10000 * year + 100 * month + 1, 10000 * year + 100 * month + _count_days(year, month))
        for year in _YEARS
        for month in range(1, 13)
    )
    allowed = clip_intervals(months, encode_date(first), encode_date(last))
    entries = [Entry("Date", allowed, lambda value: parse_date("date", str(value)).isoformat())]
    if not reference and (min or max):
        return entries
    month_days = [
        100 * month + day
        for month in range(1, 13)
        for day in range(1, _count_days(_LEAP_YEAR, month) + 1)
    ]
    relative_forms: list[tuple[str, Iterable[int], _DateRule]] = [
        ("MonthDay", month_days, _iterate_month_days),
        ("DayOfMonth", range(1, 32), _iterate_days_of_month),
        ("DayOffset", range(-_MAX_DAY_OFFSET, _MAX_DAY_OFFSET + 1), _list_offset_dates),
        ("NearestWeekday", range(7), partial(_list_weekdays, (1, -6))),
        ("ThisWeekday", range(7), partial(_list_weekdays, (0,))),
        ("NextWeekday", range(7), partial(_list_weekdays, (1,))),
        ("LastWeekday", range(7), partial(_list_weekdays, (-7,))),
    ]
    if reference:
        values = [10000 * weekday + month_day for weekday in range(7) for month_day in month_days]
        relative_forms.append(("WeekdayMonthDay", values, _list_weekday_month_days))
    return entries + [
        _tabulate(symbol, values, partial(resolve_date, rule))
        for symbol, values, rule in relative_forms
    ]


DEFINITIONS: dict[str, Callable[..., list[Entry]]] = {
    "boolean": define_boolean,
    "code": define_code,
    "currency": define_currency,
    "date": define_date,
    "decimal": define_decimal,
    "digits": define_digits,
    "duration": define_duration,
    "number": define_number,
    "ordinal": define_ordinal,
    "phone": define_phone,
    "time": define_time,
}

_DateRule = Callable[[datetime.date, int], Iterable[datetime.date]]
"""Gives the dates that a raw value may mean on a given day, the likeliest first."""


def parse_date(name: str, text: str) -> datetime.date:
    try:
        return datetime.date.fromisoformat(text)
    except ValueError:
        raise InputError(f"{name} must be a date such as 2030-12-31, got {text!r}") from None


def encode_date(date: datetime.date) -> int:
    return 10000 * date.year + 100 * date.month + date.day


def _count_days(year: int, month: int) -> int:
    return calendar.monthrange(year, month)[1]


def _iterate_month_days(today: datetime.date, value: int) -> Iterator[datetime.date]:
    month, day = divmod(value, 100)
    years = range(today.year - 8, today.year + 9)  # leap years are at most 8 apart
    return _select_nearest(today, ((year, month) for year in years), day)


def _iterate_days_of_month(today: datetime.date, day: int) -> Iterator[datetime.date]:
    indices = (12 * today.year + today.month - 1 + offset for offset in range(-2, 3))
    return _select_nearest(today, ((index // 12, index % 12 + 1) for index in indices), day)


def _select_nearest(
    today: datetime.date, months: Iterable[tuple[int, int]], day: int
) -> Iterator[datetime.date]:
    """Yield the first such `day` from `today` on, and then the last one before it."""
    dates = [datetime.date(*month, day) for month in months if day <= _count_days(*month)]
    yield min(date for date in dates if date >= today)
    yield max(date for date in dates if date < today)


def _list_offset_dates(today: datetime.date, offset: int) -> list[datetime.date]:
    return [today + datetime.timedelta(offset)]


def _list_weekdays(
    week_starts: Iterable[int], today: datetime.date, weekday: int
) -> list[datetime.date]:
    """Find `weekday` in each week that starts so many days after `today`."""
    offsets = (start + (weekday - today.weekday() - start) % 7 for start in week_starts)
    return [today + datetime.timedelta(offset) for offset in offsets]


def _list_weekday_month_days(today: datetime.date, value: int) -> list[datetime.date]:
    weekday, month_day = divmod(value, 10000)
    return [date for date in _iterate_month_days(today, month_day) if date.weekday() == weekday]


def _tabulate(
    symbol: str, values: Iterable[int], convert: Callable[[int], str | None], weight: float = 1.0
) -> Entry:
    """Allow those of `values` for which `convert` has a result."""
    allowed = merge_intervals((value, value) for value in values if convert(value))
    return Entry(symbol, allowed, convert, weight)


def _parse_time(name: str, text: str) -> int:
    if not (match := re.fullmatch(r"([01]?\d|2[0-3]):([0-5]\d)", text)):
        raise InputError(f"{name} must be a time from 00:00 to 23:59, got {text!r}")
    return 60 * int(match[1]) + int(match[2])


def _parse_number(name: str, text: str) -> Fraction:
    if not (_NUMBER.fullmatch(text) and abs(Fraction(text)) <= MAX_NUMBER):
        raise InputError(f"{name} must be a number within ±{MAX_NUMBER:,}, got {text!r}")
    return Fraction(text)


def _parse_range(minimum: str, maximum: str, scale: int = 1) -> Intervals:
    low = _parse_number("min", minimum) * scale if minimum else -UNBOUNDED
    high = _parse_number("max", maximum) * scale if maximum else UNBOUNDED
    if low > high:
        raise InputError(f"min must be at most max, got min={minimum} and max={maximum}")
    return merge_intervals([(math.ceil(low), math.floor(high))])


def _parse_lengths(
    length: str, minlength: str, maxlength: str, low: int = 1, high: int = UNBOUNDED
) -> Intervals:
    """`low` and `high` are the defaults."""
    if length and (minlength or maxlength):
        raise InputError("length cannot be combined with minlength or maxlength")
    for name, text in (("length", length), ("minlength", minlength), ("maxlength", maxlength)):
        if text and not (re.fullmatch(r"\d{1,9}", text) and 1 <= int(text) <= MAX_LENGTH):
            raise InputError(f"{name} must be an integer in [1, {MAX_LENGTH}], got {text!r}")
    high = int(length or maxlength or max(high, int(minlength or 0)))
    low = int(length or minlength or min(low, high))
    if low > high:
        raise InputError(f"minlength must be at most maxlength, got {low} and {high}")
    return ((low, high),)
