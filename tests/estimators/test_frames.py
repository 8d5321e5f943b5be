"""What frames are told, and the values that dates, durations and pandas' own names stand for."""

from datetime import timedelta, timezone

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_array_equal

import densa
from densa import DensaError, DensaWarning, TabularClassifier, TabularRegressor

# The targets here follow from one column or from time, which the checks rightly find.
pytestmark = pytest.mark.filterwarnings(
    "error::densa.DensaWarning",
    'ignore:read "when" in UTC',
    "ignore:.* alone gives away the target",
    "ignore:the table has rows that change with the time",
)

QUICK = {"hidden": (), "learning_rate": 0.3, "epochs": 25, "n_jobs": 1, "random_state": 0}
SHARE = np.random.default_rng(0).uniform(size=200)
NOISE = np.random.default_rng(1).normal(size=200)
HIGH = SHARE > 0.5


def fitted(X, y=HIGH):
    return TabularClassifier(**QUICK).fit(X, y)


def read_back(frame, path):
    {".csv": frame.to_csv, ".parquet": frame.to_parquet}[path.suffix](path, index=False)
    return densa.read_table(path)


@pytest.mark.parametrize(
    ("name", "cells", "why"),
    [
        ("index", np.argsort(np.argsort(SHARE)), "names rows"),
        ("ticket", [f"T{number}x" for number in range(200)], "names rows"),
        ("country", ["Peru"] * 200, "the same in every row"),
        ("remark", [None] * 200, "empty|no value"),
        ("tags", [[number, number + 1] for number in range(200)], "lists"),
    ],
)
def test_a_column_that_is_left_out_is_named_with_the_reason(name, cells, why):
    with pytest.warns(DensaWarning, match=f'left out "{name}" because .*({why})'):
        fitted(pd.DataFrame({name: cells, "share": SHARE}))


def test_the_advice_brings_a_column_back():
    rank = np.argsort(np.argsort(SHARE))
    X = pd.DataFrame({"rank": rank, "noise": NOISE})
    assert fitted(X).score(X, HIGH) > 0.9
    X = pd.DataFrame({"ticket": [f"T{number}x" for number in rank], "share": SHARE})
    model = fitted(X.astype({"ticket": "category"}))
    with pytest.raises(DensaError, match='lacks the column "ticket"'):
        model.predict(X[["share"]])


@pytest.mark.parametrize("library", [pd, pl])
def test_merged_levels_are_named_and_the_category_type_keeps_them_apart(library, tmp_path):
    X = library.DataFrame({"allele": np.where(HIGH, "A", "a"), "kind": np.where(NOISE > 0, *"xy")})
    with pytest.warns(DensaWarning) as caught:
        fitted(X)
    assert 'in "allele", read "a" as "A". To keep levels apart' in str(caught[0].message)
    X = X.astype("category") if library is pd else X.cast(pl.Categorical)
    densa.save(fitted(X), tmp_path / "model.densa")
    model = densa.load(tmp_path / "model.densa")
    assert model.score(X, HIGH) == 1
    assert [model.predict({"allele": cell, "kind": "x"})[0] for cell in "Aa"] == [True, False]
    (tmp_path / "new.csv").write_text("allele,kind\nA,x\na,x\n")
    new = densa.read_table(tmp_path / "new.csv", like=model)
    assert model.predict(new).tolist() == [True, False]


@pytest.mark.parametrize("names", [[0, 1, 2], [1, 2, 3], [2, 0, 1], [2019, 2020, 2021]])
def test_integer_names_are_names(names):
    X = pd.DataFrame(np.c_[SHARE, NOISE, NOISE[::-1]], columns=names)
    model = fitted(X)
    expected = model.predict_proba(X)
    for order in (names[::-1], sorted(names)):
        assert_array_equal(model.predict_proba(X[order]), expected)
        assert_array_equal(model.predict_proba(X[order].iloc[0]), expected[:1])
        assert_array_equal(model.predict_proba(X[order].iloc[0].to_dict()), expected[:1])
    assert_array_equal(model.predict_proba(X.to_numpy()), expected)


def test_a_column_is_not_taken_for_a_row():
    X = pd.DataFrame({"share": SHARE})
    with pytest.raises(DensaError, match=r"X\.to_frame\(\)"):
        fitted(X).predict(X["share"])


def test_masked_cells_are_missing():
    is_masked = np.c_[np.arange(200) % 9 == 0, np.zeros(200, bool)]
    X = np.ma.array(np.where(is_masked, 1e20, np.c_[SHARE, NOISE]), mask=is_masked)
    expected = fitted(X.filled(np.nan)).predict_proba(X.filled(np.nan))
    assert_array_equal(fitted(X).predict_proba(X), expected)
    assert_array_equal(fitted(X).predict_proba(X[:1]), expected[:1])
    with pytest.raises(DensaError, match="missing or NaN in 23 rows"):
        fitted(X, np.ma.array(HIGH, mask=is_masked[:, 0]))


def test_fractions_where_training_had_percentages_draw_a_warning(tmp_path):
    X = read_back(pd.DataFrame({"rate": [f"{x:.0%}" for x in SHARE]}), tmp_path / "rates.csv")
    model = fitted(X)
    model.predict(X)
    with pytest.warns(DensaWarning, match='"rate" has only fractions.*multiply them by 100'):
        model.predict(pd.DataFrame({"rate": SHARE[:20]}))


def test_advice_in_python_names_no_flag():
    with pytest.raises(DensaError, match=r'"share" is infinity .* replace it with None') as error:
        fitted(pd.DataFrame({"share": SHARE})).predict({"share": np.inf})
    assert "--" not in str(error.value)


def test_a_placeholder_date_is_named():
    ends = (np.datetime64("2020-01-01") + (SHARE * 1000).astype(int)).astype(str)
    ends[::20] = "9999-12-31"
    with pytest.warns(DensaWarning) as caught:
        fitted(pd.DataFrame({"ends": ends}))
    assert '9999-12-31 stands apart from the other values in "ends"' in str(caught[0].message)


@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_durations_are_seconds_and_periods_their_first_day(suffix, tmp_path):
    seconds = ((SHARE - 0.2) * 400_000).astype(int)
    periods = {unit: pd.period_range("2021-03-10", periods=200, freq=unit) for unit in "MQWD"}
    frame = pd.DataFrame({"wait": pd.to_timedelta(seconds, unit="s"), **periods})
    table = read_back(frame, tmp_path / f"table{suffix}")
    assert table["wait"].to_list() == seconds.tolist()
    for unit, cells in periods.items():
        assert table[unit].to_list() == cells.start_time.date.tolist()


def test_months_with_a_point_are_dates_and_rates_are_not(tmp_path):
    months = pd.date_range("2019-01-01", periods=30, freq="MS")
    rates = np.linspace(1.1901, 1.2099, 30).round(4)
    frame = pd.DataFrame({"month": months.strftime("%m.%Y"), "rate": rates})
    table = read_back(frame, tmp_path / "months.csv")
    assert table["month"].to_list() == months.date.tolist()
    assert table["rate"].to_list() == rates.tolist()


def test_durations_as_a_target_are_seconds():
    X, y = SHARE[:, None], pd.Series(pd.to_timedelta(SHARE, unit="h"))
    with pytest.warns(DensaWarning, match="taken as seconds"):
        model = TabularRegressor(**QUICK).fit(X, y)
    assert model.predict([[0.5]])[0] == pytest.approx(1800, abs=100)


@pytest.mark.parametrize("as_dates", [lambda y: y.dt.tz_convert("Asia/Tokyo"), lambda y: y.dt.date])
def test_dates_as_a_target_are_seconds_since_1970(as_dates):
    y = as_dates(pd.Series(pd.to_datetime((SHARE * 10).round(), unit="D", utc=True)))
    with pytest.warns(DensaWarning, match="seconds since 1970"):
        model = TabularRegressor(**QUICK).fit(SHARE[:, None], y)
    assert model.predict([[0.5]])[0] == pytest.approx(5 * 86_400, abs=20_000)


def test_half_of_a_surrogate_pair_is_text_like_any_other():
    X = pd.DataFrame({"mood": pd.Series(np.where(HIGH, "up \ud83d", "down"), dtype=object)})
    assert fitted(X).predict({"mood": "up \ud83d"})[0]


ZONES = ["UTC", "America/Denver", "Asia/Kathmandu", timezone(timedelta(hours=-3, minutes=-30))]
INSTANTS = pd.Series(pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(SHARE * 7e3, unit="h"))
INSTANTS = INSTANTS.dt.floor("s")


@pytest.mark.parametrize("as_text", [False, True])
@pytest.mark.parametrize("zone", ZONES)
def test_an_instant_gets_one_answer_in_every_zone(zone, as_text, tmp_path):
    local = INSTANTS.dt.tz_convert(zone)
    X = pd.DataFrame({"when": local.astype(str) if as_text else local})
    densa.save(fitted(X, local.dt.hour >= 12), tmp_path / "model.densa")
    model = densa.load(tmp_path / "model.densa")
    expected = model.predict_proba(X)
    assert model.score(X, local.dt.hour >= 12) > 0.9
    for other in ZONES:
        moved = pd.DataFrame({"when": INSTANTS.dt.tz_convert(other)})
        moved.to_csv(tmp_path / "moved.csv", index=False)
        moved.to_parquet(tmp_path / "moved.parquet")
        paths = list(tmp_path.glob("moved.*"))
        files = [densa.read_table(path, like) for path in paths for like in (model,)]
        for given in (moved, moved.astype(str), *files):
            assert_array_equal(model.predict_proba(given), expected)
        row = {"when": moved["when"][0].to_pydatetime()}
        assert_array_equal(model.predict_proba(row), expected[:1])


@pytest.mark.parametrize("cells", [INSTANTS.dt.tz_localize(None), INSTANTS - INSTANTS[0]])
def test_a_lone_column_of_times_is_not_split_at_its_spaces(cells, tmp_path):
    assert read_back(pd.DataFrame({"when": cells}), tmp_path / "times.csv").columns == ["when"]


def test_a_model_that_knows_no_zone_takes_times_as_written():
    local = INSTANTS.dt.tz_convert("Asia/Tokyo")
    written = pd.DataFrame({"when": local.dt.tz_localize(None)})
    model = fitted(written)
    with pytest.warns(DensaWarning, match='no time zone for "when"'):
        answers = model.predict_proba(pd.DataFrame({"when": local}))
    assert_array_equal(answers, model.predict_proba(written))
