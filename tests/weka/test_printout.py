import pytest
from hypothesis import given
from hypothesis import strategies as st

from densa.weka.printout import aligned, java_double, quoted, rate_text, rounded


@pytest.mark.parametrize(
    "java", ["0.001", "9.99E-4", "1.0E7", "1234567.5", "-2.5E-10", "1.0", "1.23456789E7"]
)
def test_weights_are_spelled_as_java_spells_them(java):
    assert java_double(float(java)) == java


@given(st.floats(allow_nan=False, allow_infinity=False), st.integers(0, 8))
def test_any_number_reads_back(value, decimals):
    assert float(java_double(value)) == value
    assert (
        abs(float(aligned(value, 12, decimals)) - value) <= 0.51 * 10**-decimals + abs(value) / 1e15
    )


def test_halves_round_up_and_not_to_even():
    assert (rate_text(0.8125), rounded(0.5625, 3), rounded(2.5, 0)) == ("0.813", "0.563", "3")


def test_decimal_points_line_up_unless_the_number_is_too_long():
    assert [aligned(x, 8, 2) for x in (76, 0.644, 1234567.5)] == [
        "   76   ",
        "    0.64",
        "1234567.5",
    ]


def test_labels_are_quoted_as_in_arff():
    assert list(map(quoted, ["a-b", "a b", "it's", "?"])) == ["a-b", "'a b'", r"'it\'s'", "'?'"]
