import pytest

from semlat.grammar.types.builtin_type import parse_number_words
from semlat.simulation.text import verbalize_text


@pytest.mark.parametrize(
    ("written", "spoken"),
    [
        ("\u201cIt\u2019s well-known,\u201d she SAID\u2026", "it's well known she said"),
        ("In 1984 and 2005", "in nineteen eighty four and two thousand five"),
        ("1900, 1905", "nineteen hundred nineteen oh five"),
        ("the 1990s, 21st, 12th, 40th", "the nineteen nineties twenty first twelfth fortieth"),
        ("$3.50, $1, £0.01", "three dollars fifty cents one dollar zero pounds one penny"),
        ("$1.5 million", "one point five million dollars"),
        ("1,984 1,2", "one thousand nine hundred eighty four one two"),
        ("-4°, 10:05, 3-4, 9:00", "minus four degrees ten oh five three four nine o'clock"),
        (".5% & 007. End.5", "point five percent and zero zero seven end five"),
        ("mp3 2nd-hand 5 stars", "mp three second hand five stars"),
        ("--- !! \U0001f469\u200d\U0001f52c", ""),
    ],
)
def test_verbalize_text_spells_out_numbers_and_symbols(written, spoken):
    assert " ".join(verbalize_text(written)) == spoken


def test_verbalize_text_round_trips_numbers():
    for value in (0, 13, 70, 101, 999, 3000, 20_017, 1_000_001, 987_654_321_012):
        assert parse_number_words(verbalize_text(f"{value:,}")) == value
    assert verbalize_text("7" * 5000) == ["seven"] * 5000


def test_verbalize_text_keeps_digits_of_listed_word():
    assert verbalize_text("B2, b3", listed={"b2"}) == ["b2", "b", "three"]
