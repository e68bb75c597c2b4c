import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from semlat.formats.column_writer import (
    format_floats,
    format_integers,
    format_lines,
    format_words,
)


@pytest.mark.parametrize("digits", [9, 12])
@given(st.lists(st.floats(allow_nan=False) | st.floats(-1e4, 1e4) | st.floats(-1, 1), max_size=30))
def test_format_floats_matches_python_precision_and_length(digits, values):
    printed = format_lines(("", format_floats(np.array(values), digits))).decode().split()
    for value, text in zip(values, printed, strict=True):
        assert float(text) == pytest.approx(value, rel=0.51 * 10 ** (1 - digits), abs=0)
        assert len(text) <= max(len(f"{value:.{digits}g}"), digits + 6)


def test_format_floats_equals_python_format():
    values = np.array([0, 1, -20, 0.5, -0.001, 123456.789, 0.99999999999, 1e-7, 2.0**31, -np.inf])
    expected = "".join(f"{value:.9g}\n" for value in values)
    assert format_lines(("", format_floats(values))).decode() == expected


def test_format_lines_omits_prefix_of_empty_field():
    ids = format_integers(np.array([7, 2**31 - 1, 0])).join_rows("_", np.array([2, 0, 1]))
    word = format_words(["a", "né"], np.array([1, 0, 0])).mask_rows(np.array([True, True, False]))
    assert format_lines(("W=", word), (",", ids)).decode() == "W=né,7_2147483647\nW=a\n,0\n"
