import numpy as np
import polars as pl
import pytest

from densa.encoding.columns import Column
from densa.encoding.numbers import ABBREVIATED, DURATION
from densa.encoding.spelling import Spelling, rounded


@pytest.mark.parametrize(
    ("known", "error", "amount", "expected"),
    [
        ([219_500.25, 80_001.5], 20_000, 183_456.789, 183_000),
        ([219_500.25, 80_001.5], 200, 183_456.789, 183_460),
        ([219_500.25, 3.5], 20_000, 12.3456, 12.3),
        ([220_000, 80_000], 200, 183_456.789, 180_000),
        ([3, 5, 12], 0.5, 4.6, 5),
        (np.float32([0.1, 7.3]).tolist(), 0.01, 0.2999, 0.3),
        ([-3, 5], 0, -0.2, 0),
    ],
)
def test_an_amount_is_no_finer_than_its_error_or_its_column(known, error, amount, expected):
    assert rounded(np.array([amount]), np.array(known, float), error).tolist() == [expected]


@pytest.mark.parametrize(
    ("cells", "details", "amount", "expected"),
    [
        (["-$1,200.50", "($3.00)", "$7.25"], {}, -1234.5, "-$1,234.50"),
        (["($1,200.50)", "$7.25"], {}, -1234.5, "($1,234.50)"),
        (["$ (3.00)"], {}, 4.0, "$ 4.00"),
        (["$-3", "+$4"], {}, -5.0, "$-5"),
        (["+3", "+4"], {}, -5.0, "-5"),
        (["3,50-", "4,00"], {"decimal": ","}, -5.0, "5,00-"),
        (["Rs.1,20,000"], {}, 12345678.0, "Rs.1,23,45,678"),
        (["1 200,5 €", "3 €"], {"decimal": ","}, 1234567.0, "1 234 567 €"),
        (["12%", "7.5%"], {}, 9.5, "9.5%"),
        ([".5", ".25"], {}, 0.75, "0.75"),
        (["1.5e-05", "2e-05"], {}, 0.00003, "0.00003"),
        (["1.5M", "250K"], {"unit": ABBREVIATED}, 420_000.0, "420000"),
        (["41:07", "1:02:03"], {"unit": DURATION}, 2467.0, "0:41:07"),
    ],
)
def test_an_amount_is_spelled_as_its_column(cells, details, amount, expected):
    spell = Spelling.of(pl.Series(cells), Column("y", "number", **details), ".")
    assert spell(amount) == expected
