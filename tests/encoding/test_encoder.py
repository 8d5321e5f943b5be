from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.preprocessing import RobustScaler, StandardScaler

from densa.encoding.encoder import RangeCheck, learn_encoder
from densa.encoding.frames import as_frame
from densa.errors import DensaError, DensaWarning

pytestmark = pytest.mark.filterwarnings("error")

TRAIN = pl.DataFrame({"size": [1.0, 3.0, None, 2.0], "colour": ["red", "blue", "red", None]})


def learn(table, scaling="standard"):
    return learn_encoder(as_frame(table), scaling=scaling)


def active(encoder, frame):
    """The names of the indicators that are 1 in each row."""
    names = encoder.input_names[encoder.numbers :]
    return [[names[code] for code in row if code >= 0] for row in encoder.encode(frame).codes]


def assert_same(one, other):
    assert_array_equal(one.numbers, other.numbers)
    assert_array_equal(one.codes, other.codes)


@pytest.mark.parametrize(
    ("scaling", "peer"), [("standard", StandardScaler), ("robust", RobustScaler)]
)
def test_scaling_agrees_with_scikit_learn(scaling, peer):
    table = np.random.default_rng(0).lognormal(size=(5000, 300)) + 1e9
    numbers = learn(table, scaling).encode(as_frame(table)).numbers
    assert numbers.dtype == np.float32 and numbers.flags.c_contiguous
    assert_allclose(numbers, peer().fit_transform(table), atol=1e-4)


def test_half_the_range_is_the_spread_when_the_quartiles_are_equal():
    assert learn({"x": [0, 0, 0, 0, 0, 10]}, "robust").spreads.tolist() == [5]


@given(st.lists(st.floats(allow_infinity=False), min_size=2, max_size=20), st.booleans())
def test_inputs_are_always_finite(values, robust):
    frame = as_frame(np.array([[0.0, *values], [1.0] * (len(values) + 1)]).T)
    numbers = learn(frame, "robust" if robust else "standard").encode(frame).numbers
    assert (np.abs(numbers) <= 1e6).all()


def test_missing_values_are_filled_with_the_centre_and_flagged():
    encoder = learn(TRAIN)
    assert encoder.encode(TRAIN).numbers[2, 0] == 0
    assert active(encoder, TRAIN) == [
        ["colour=red"],
        ["colour=blue"],
        ["size=(missing)", "colour=red"],
        ["colour=(missing)"],
    ]
    assert encoder.input_columns == ["size", "size", "colour", "colour", "colour"]


def test_columns_match_by_name_in_any_order_and_spelling():
    encoder = learn(TRAIN)
    other = {
        "extra": [0] * 4,
        "Colour": [" RED", "blue", "red", "NA"],
        "size": ["1", "3,0", "?", "2"],
    }
    assert_same(encoder.encode(as_frame(other)), encoder.encode(TRAIN))
    assert_same(encoder.encode(as_frame(TRAIN.rows())), encoder.encode(TRAIN))
    with pytest.raises(DensaError, match=r'lacks the column "colour".*"color"'):
        encoder.encode(TRAIN.rename({"colour": "color"}))
    with pytest.raises(DensaError, match=r"3 columns.*expects 2"):
        encoder.encode(as_frame(np.zeros((1, 3))))


def test_codes_match_when_another_program_has_made_numbers_of_them():
    encoder = learn({"code": ["007", "012", "A1", "007"], "paid": ["yes", "no", "no", "no"]})
    frame = pl.DataFrame({"code": [7.0, 12.0], "paid": [True, False]})
    assert active(encoder, frame) == [["code=007", "paid=yes"], ["code=012", "paid=no"]]


def test_rows_unlike_training_are_encoded_and_counted():
    encoder = learn(TRAIN)
    unlike = pl.DataFrame({"size": [2.0, 400.0, 4.0], "colour": ["teal", "teal", "red"]})
    assert active(encoder, unlike) == [[], [], ["colour=red"]]
    with pytest.warns(DensaWarning) as caught:
        RangeCheck(encoder).add(unlike).warn()
    assert '"colour" in 2 rows ("teal")' in str(caught[0].message)
    assert '"size" in 1 row (trained on 1 to 3)' in str(caught[1].message)
    RangeCheck(encoder).add(TRAIN).warn()


def test_infinity_is_refused_by_column_and_row():
    infinite = TRAIN.with_columns(size=pl.Series([1, np.inf, 2, 3], dtype=pl.Float64))
    for use in (learn, learn(TRAIN).encode):
        with pytest.raises(DensaError, match='"size" is infinity in row 2'):
            use(infinite)


def test_a_hundred_thousand_levels_make_few_inputs():
    frame = pl.DataFrame({"shop": [f"s{i % 100_000}" for i in range(200_000)]})
    encoder = learn(frame)
    assert encoder.indicators == 1001
    assert active(encoder, frame[[0, 99_999]]) == [["shop=s0"], ["shop=(other)"]]
    RangeCheck(encoder).add(frame).warn()


def test_dates_give_trend_season_weekday_and_hour():
    moments = [datetime(2020, 1, 1) + timedelta(hours=7 * i) for i in range(2000)]
    encoder = learn({"at": moments})
    frame = pl.DataFrame({"at": ["2021-01-01 06:00", "2 July 2021 6:00 pm"]})
    assert active(encoder, frame) == [["at: weekday=Fri", f"at: hour={hour}"] for hour in (6, 18)]
    parts = dict(zip(encoder.input_names, encoder.encode(frame).numbers.T, strict=False))
    assert_allclose(parts["at: year_cos"] * 0.5**0.5, [1, -1], atol=0.01)
    assert_allclose(parts["at: day_sin"] * 0.5**0.5, [1, -1], atol=0.01)
    assert parts["at: days"][0] < parts["at: days"][1]


def test_pandas_columns_of_every_type_are_taken():
    table = pd.DataFrame(
        {
            "whole": pd.array([1, None, 3], dtype="Int64"),
            "mixed": pd.Series([1.5, "2", np.nan], dtype=object),
            7: pd.Categorical([10, 20, None]),
            "flag": pd.array([True, None, False], dtype="boolean"),
            "text": ["a", None, "b"],
            "at": pd.to_datetime(["2020-01-01 09:00", None, "2020-02-01 10:00"], utc=True),
            "took": pd.to_timedelta([1, None, 3], unit="s"),
        }
    )
    encoder = learn(table)
    kinds = ["number", "number", "category", "category", "category", "date", "number"]
    assert [column.kind for column in encoder.columns] == kinds
    assert [column.missing for column in encoder.columns] == [1] * 7
    assert encoder.centres[:2].tolist() == [2, 1.75]
    assert_array_equal(
        encoder.encode(as_frame(table[2:])).codes[0], encoder.encode(as_frame(table)).codes[2]
    )


def test_no_column_of_an_array_is_taken_for_an_identifier():
    assert learn(np.column_stack([np.arange(50), np.ones(50)])).numbers == 2


def test_only_its_name_makes_a_frames_numbers_an_identifier():
    with pytest.warns(DensaWarning, match='left out "user_id"'):
        encoder = learn({"a": np.arange(50), "user_id": np.arange(50)})
    assert [column.kind for column in encoder.columns] == ["number", "identifier"]


def test_a_pandas_frame_with_no_names_matches_by_position():
    table = np.random.default_rng(0).normal(size=(5, 3))
    encoder = learn(table)
    assert_same(encoder.encode(as_frame(pd.DataFrame(table))), encoder.encode(as_frame(table)))


@pytest.mark.parametrize("table", [[1, 2, 3], [[1, 2], [3]], np.zeros((2, 2, 2)), "data.csv", []])
def test_what_is_no_table_is_refused(table):
    with pytest.raises(DensaError, match="expected a table"):
        as_frame(table)
