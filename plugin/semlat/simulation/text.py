"""Text normalization: written English to spoken words."""

import re
from collections.abc import Container

from semlat.grammar.types.definitions import MAX_NUMBER
from semlat.grammar.types.written_forms import verbalize_word
from semlat.lattice.symbols import normalize_word
from semlat.semantics.text import tokenize_text

_NUMBER = re.compile(
    r"(?P<minus>(?<![^\s(])[-\u2212])?(?P<currency>[$£€])?"
    r"(?:(?P<whole>[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])|[0-9]+)|(?<![^\s($£€-])(?=\.[0-9]))"
    r"(?:\.(?P<fraction>[0-9]+)|:(?P<minutes>[0-5][0-9])(?![0-9])|(?P<ending>st|nd|rd|th|'?s)\b)?"
    r"(?P<scale> (?:thousand|million|billion|trillion)\b)?"
)
_CURRENCIES = {"$": ("dollar", "cent"), "£": ("pound", "penny"), "€": ("euro", "cent")}
_SYMBOLS = str.maketrans(
    {"%": " percent ", "&": " and ", "+": " plus ", "=": " equals ", "@": " at ", "°": " degrees "}
    | {"\u2018": "'", "\u02bc": "'", "\u00ad": "", "\u200b": "", "\ufeff": ""}
)
_IRREGULAR_ORDINALS = {"one": "first", "two": "second", "three": "third", "five": "fifth"}
_IRREGULAR_ORDINALS |= {"eight": "eighth", "nine": "ninth", "twelve": "twelfth"}
_YEARS = (range(1100, 2000), range(2010, 2100))


def verbalize_text(text: str, listed: Container[str] = ()) -> list[str]:
    """Return lower-case words without punctuation, with numbers and a few symbols spelt out.

    A whitespace-delimited word with digits, such as "b2", is unchanged if it is in `listed`.
    """
    words = []
    for piece in re.split(r"\s+(?!(?:thousand|[mb]illion|trillion)\b)", normalize_word(text)):
        tokens = tokenize_text(piece)
        if len(tokens) == 1 and tokens[0] in listed and piece.strip(".,;:!?") == tokens[0]:
            words += tokens
        else:
            words += tokenize_text(_NUMBER.sub(_verbalize_match, piece.translate(_SYMBOLS)))
    return [word for word in words if any(map(str.isalnum, word))]  # an emoji leaves its joiners


def _verbalize_match(match: re.Match[str]) -> str:
    integer_part = match["whole"] or ""
    fraction = match["fraction"]
    ending = match["ending"]
    is_bare_integer = not (match["currency"] or match["minus"] or fraction or match["scale"])
    if (
        is_bare_integer
        and len(integer_part) == 4
        and any(int(integer_part) in years for years in _YEARS)
    ):
        words = _verbalize_cardinal(int(integer_part[:2])) + _verbalize_digit_pair(
            int(integer_part[2:]), "hundred"
        )
    else:
        words = _verbalize_integer(integer_part.replace(",", ""))
    has_cents = match["currency"] and fraction and len(fraction) == 2 and not match["scale"]
    if fraction and not has_cents:
        words += ["point", *_verbalize_digits(fraction)]
    if match["minutes"]:
        words += _verbalize_digit_pair(int(match["minutes"]), "o'clock")
    if ending:
        words[-1] = _make_plural(words[-1]) if ending.endswith("s") else _make_ordinal(words[-1])
    words += (match["scale"] or "").split()
    if match["currency"]:
        unit, subunit = _CURRENCIES[match["currency"]]
        words = _append_unit(words, unit) if words else []
        if has_cents and int(fraction):
            words += _append_unit(_verbalize_cardinal(int(fraction)), subunit)
    return f" {'minus' if match['minus'] else ''} {' '.join(words)} "


def _verbalize_integer(digits: str) -> list[str]:
    is_code = not digits or digits.startswith("0") or len(digits) > len(str(MAX_NUMBER))
    return _verbalize_digits(digits) if is_code else _verbalize_cardinal(int(digits))


def _verbalize_digits(digits: str) -> list[str]:
    return [word for digit in digits for word in _verbalize_cardinal(int(digit))]


def _verbalize_cardinal(value: int) -> list[str]:
    return list(verbalize_word(f"{value:,}")[0])


def _verbalize_digit_pair(value: int, zero_word: str) -> list[str]:
    """Verbalize the last two digits of a year or a time."""
    return ["oh"] * (value < 10) + _verbalize_cardinal(value) if value else [zero_word]


def _append_unit(number: list[str], unit: str) -> list[str]:
    return [*number, unit if number == ["one"] else "pence" if unit == "penny" else f"{unit}s"]


def _make_plural(word: str) -> str:
    return "sixes" if word == "six" else re.sub("y$", "ie", word) + "s"


def _make_ordinal(word: str) -> str:
    return _IRREGULAR_ORDINALS.get(word) or re.sub("y$", "ie", word) + "th"
