"""Word differences that change what a command means, however alike the words sound."""

import functools
import itertools
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from semlat.grammar.types.language_pack import load_english_pack

Contradiction = Literal["negation", "correction", "opposite", "number", "unit", "date"]

ANTONYMS_PATH = Path(__file__).parents[1] / "data/antonyms.txt"


def split_words(text: str) -> frozenset[str]:
    return frozenset(text.split())


NEGATIONS = split_words(
    "no not never nope nor neither none nothing nobody nowhere cannot without except non "
    "dont doesnt didnt cant couldnt shouldnt wouldnt wont isnt arent wasnt mustnt "
    "nicht nein kein keine keinen nie niemals ohne pas jamais sans nunca não niet geen "
    "не нет 不 别 別 没 沒 勿"
)
_OTHER_NUMBERS = split_words(
    "zero hundred thousand million billion half quarter dozen single double triple minus"
)
_NUMBER_HOMOPHONES = split_words("to too for won ate")
_VALUE_PARTS = split_words("oh o point dot plus negative am pm noon midnight past next last ago")
_CORRECTIONS = split_words("sorry actually wait mean meant rather instead correction scratch oops")
_UNITS = split_words(
    "millisecond second minute hour day week month year microgram milligram gram kilogram kilo "
    "ounce pound ton milliliter millilitre liter litre gallon pint cup teaspoon tablespoon "
    "millimeter millimetre centimeter centimetre meter metre kilometer kilometre inch inches foot "
    "feet yard mile cent dollar euro pence yen percent degree celsius fahrenheit "
    "kilobyte megabyte gigabyte terabyte volt watt kilowatt"
)
_DATES = split_words(
    "monday tuesday wednesday thursday friday saturday sunday today tomorrow yesterday tonight "
    "morning afternoon evening january february march april may june july august september "
    "october november december"
)
_COMMAND_ANTONYMS = (
    "to from, in out, before after, next previous, lock unlock, pause resume, pause play, "
    "add remove, add delete, accept reject, accept decline, confirm cancel, yes no, go stop, "
    "open shut, hire fire, hot cold, louder quieter, am pm, deposit withdraw, buy sell, "
    "plus minus, forward back, show hide, allow deny, allow block"
)
"""Opposites that are common in commands, whether or not WordNet lists them."""
_REVERSING_PREFIXES = ("un", "dis", "de", "non")
_MIN_STEM_LETTERS = 3
_INFLECTION = re.compile(r"(?<=\w{3})(?:s|es|d|ed|ing|er|est)$")


def count_negations(words: Sequence[str]) -> int:
    """Count the negating words among case-folded `words`."""
    return sum(word in NEGATIONS or word.endswith("n't") for word in words)


def has_trailing_negation(words: Sequence[str]) -> bool:
    """Whether case-folded `words` end like "do not" or "don't ever", which negate what follows."""
    return any(word in ("not", "never", "dont") or word.endswith("n't") for word in words[-2:])


def find_contradiction(hypothesis: Sequence[str], sentence: Sequence[str]) -> Contradiction | None:
    """Classify the replacement of the case-folded words `hypothesis` by `sentence`.

    Either may be empty. Words that the two have in common must have been removed.
    """
    if count_negations(hypothesis) != count_negations(sentence):
        return "negation"
    if len(hypothesis) > len(sentence) and not _CORRECTIONS.isdisjoint(hypothesis):
        return "correction"
    if any(itertools.starmap(is_opposite, itertools.product(hypothesis, sentence))):
        return "opposite"
    hypothesis_classes = set(map(_get_value_class, hypothesis))
    sentence_classes = set(map(_get_value_class, sentence))
    if not (hypothesis and sentence):
        if "number" in hypothesis_classes | sentence_classes:
            return "number"
        return min(filter(None, hypothesis_classes), default=None)
    if _NUMBER_HOMOPHONES.issuperset(hypothesis):
        hypothesis_classes.add("number")
    if {_strip_plural(word) for word in hypothesis} == {_strip_plural(word) for word in sentence}:
        return None
    return min(filter(None, hypothesis_classes & sentence_classes), default=None)


def is_opposite(first: str, second: str) -> bool:
    """Whether two case-folded words are antonyms, in any regular inflection."""
    stem, derived = sorted((first, second), key=len)
    if len(stem) >= _MIN_STEM_LETTERS and derived.removesuffix(stem) in _REVERSING_PREFIXES:
        return True
    antonyms = load_antonyms()
    return any(
        not antonyms.get(word, frozenset()).isdisjoint(_list_stems(second))
        for word in _list_stems(first)
    )


@functools.cache
def load_antonyms() -> dict[str, set[str]]:
    """Load each word's antonyms."""
    antonyms: dict[str, set[str]] = {}
    for pair in (*ANTONYMS_PATH.read_text().splitlines(), *_COMMAND_ANTONYMS.split(",")):
        first, second = pair.split()
        antonyms.setdefault(first, set()).add(second)
        antonyms.setdefault(second, set()).add(first)
    return antonyms


def _list_stems(word: str) -> tuple[str, ...]:
    stem = _INFLECTION.sub("", word)
    return (word,) if stem == word else (word, stem, f"{stem}e")


def _strip_plural(word: str) -> str:
    return word.removesuffix("s")


@functools.cache
def _load_number_words() -> frozenset[str]:
    pack = load_english_pack()
    return _OTHER_NUMBERS | pack.collect_words("Below100") | pack.collect_words("OrdinalBelow100")


def is_number_word(word: str) -> bool:
    """Whether a case-folded word has a digit, or is part of an English cardinal or ordinal."""
    return word in _load_number_words() or any(map(str.isdigit, word))


def is_part_of_value(word: str, type_name: str) -> bool:
    """Whether a case-folded word would change a value of a built-in type, or sounds as if so."""
    is_letter = type_name == "time" and word in ("a", "p", "m")
    if type_name == "code" and load_english_pack().parse_values("Character", [word]):
        return True
    return is_letter or word in _VALUE_PARTS or word in _NUMBER_HOMOPHONES or is_number_word(word)


def _get_value_class(word: str) -> Contradiction | None:
    if is_number_word(word):
        return "number"
    if word in _UNITS or _strip_plural(word) in _UNITS:
        return "unit"
    return "date" if word in _DATES else None


def list_contradicting_words(vocabulary: Sequence[str]) -> list[str]:
    """List the words that can contradict a sentence made of `vocabulary`, negations last."""
    antonyms = load_antonyms()
    opposites = {opposite for word in vocabulary for opposite in antonyms.get(word, ())}
    return [
        *sorted(_load_number_words() | _UNITS | _DATES | opposites),
        *sorted(NEGATIONS),
        "don't",
        "can't",
    ]
