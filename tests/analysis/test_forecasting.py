"""Forecasts, against what the series were made from."""

from dataclasses import replace
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import densa
from densa.findings import muted
from densa.model.recipe import Recipe
from densa.training.fit import FitOptions
from densa.training.series.backtest import forecast_panel


def long(values, frequency="MS", start="2015-01-01", **columns):
    """A row for each of (series, dates) values."""
    count, length = values.shape
    return pd.DataFrame(
        {
            "shop": np.repeat([f"s{number}" for number in range(count)], length),
            "date": np.tile(pd.date_range(start, periods=length, freq=frequency), count),
            **{name: own.ravel() for name, own in columns.items()},
            "y": values.ravel().astype(float),
        }
    )


def forecast(table, horizon=None, series=None, **more):
    with muted():
        return densa.forecast(table, "y", "date", horizon, series, n_jobs=1, **more)


def arrays(result):
    own = result.predictions
    return (own[name].to_numpy().reshape(-1, result.horizon) for name in own.columns[-3:])


def codes(result):
    return {finding.code for finding in result.findings}


def test_seasons_that_grow_with_the_level_are_carried_two_seasons_on():
    random, t = np.random.default_rng(0), np.arange(96)
    seasons = 1 + 0.5 * np.sin(2 * np.pi * (t + random.integers(12, size=(8, 1))) / 12)
    truth = random.uniform(1, 500, (8, 1)) * (1 + t / 40) * seasons
    table = long(random.normal(truth, 0.03 * truth)[:, :72]).sample(frac=1, random_state=0)
    result = forecast(table, 24)
    assert (result.calendar.series, result.panel.seasons) == (("shop",), (12,))
    predicted = result.predictions.sort("shop", "date")["prediction"].to_numpy()
    assert np.abs(predicted / truth[:, 72:].ravel() - 1).mean() < 0.06
    assert result.backtest.beats_guess
    assert all(own.mae < own.seasonal_naive < own.naive * 2 for own in result.backtest.steps)


def test_one_series_keeps_its_daily_and_its_weekly_cycle():
    t = np.arange(168 * 5)
    truth = 100 + 20 * np.sin(2 * np.pi * t / 24) - 30 * (t // 24 % 7 > 4)
    values = np.random.default_rng(0).normal(truth, 3)[None, :-72]
    result = forecast(long(values, "h").drop(columns="shop"), 72)
    assert result.predictions.columns == ["date", "prediction", "low", "high"]
    assert np.abs(next(arrays(result)) - truth[-72:]).mean() < 3


def test_ranges_of_random_walks_hold_nine_in_ten_and_widen_as_the_root_of_the_step():
    walks = np.random.default_rng(0).normal(size=(300, 49)).cumsum(axis=1)
    result = forecast(long(walks[:, :40], "D"), 9)
    _, low, high = arrays(result)
    assert 0.84 < np.mean((low <= walks[:, 40:]) & (walks[:, 40:] <= high)) < 0.95
    widths = (high - low).mean(axis=0)
    assert (np.diff(widths) > 0).all()
    assert widths[-1] / widths[0] == pytest.approx(3, rel=0.25)
    assert "leans_on_guess" in codes(result)
    assert result.shares["network"] <= 0.34


def test_rare_sales_add_up_as_means_and_are_zero_as_medians():
    table = long(4 * np.random.default_rng(0).poisson(0.2, (60, 50)), "W")
    mean, low, _ = arrays(forecast(table, 3))
    assert mean.mean() == pytest.approx(0.8, rel=0.2)
    assert low.min() >= 0
    assert next(arrays(forecast(table, 3, loss="absolute"))).mean() < 0.2


def promotions():
    random = np.random.default_rng(0)
    promotion = random.random((6, 64)) < 0.3
    values = random.normal(100 + 60 * promotion, 3)
    table = long(values, "W", deal=np.where(promotion, "on", "off"), revenue=2 * values)
    table.loc[table["date"] > table["date"][59], ["y", "revenue"]] = np.nan
    return table, 100 + 60 * promotion[:, 60:]


def test_future_rows_give_what_is_known_ahead():
    table, truth = promotions()
    result = forecast(table)
    assert (result.layout.known, result.layout.past) == (["deal"], ["revenue"])
    assert np.abs(next(arrays(result)) - truth).mean() < 5
    assert min(own.mae for own in result.backtest.steps) > 1.5  # Revenue would give y away.


def test_nothing_after_an_origin_reaches_its_forecast():
    first = forecast(promotions()[0])
    panel, origins = first.panel, first.rows.origins
    places = np.tile(panel.length + np.arange(4), (6, 1))
    for origin in np.unique(origins)[[0, -2]]:
        values, past = panel.values.copy(), panel.past.copy()
        values[:, origin + 1 :], past[:, origin + 1 :] = -7 * values[:, origin + 1 :], 0
        changed = replace(panel, values=values, past=past)
        rows = forecast_panel(changed, places, 4, Recipe("tuned"), FitOptions(n_jobs=1), 0)
        is_same = np.isclose(rows.past.parts, first.rows.past.parts).all(axis=1)
        assert is_same.tolist() == (origins <= origin).tolist()


def test_ragged_series_all_get_the_same_future_dates():
    values = np.random.default_rng(0).normal(50, 2, (7, 32))
    values[:, 30:] = values[0, :29] = values[1, 20:] = values[2, 1::3] = values[3] = np.nan
    values[4, :30], values[5, :30] = 0, 7
    table = long(values)
    result = forecast(table[table["y"].notna() | (table["shop"] == "s3")], 2, "shop")
    predicted, low, high = arrays(result)
    assert predicted[[0, 1, 2, 4, 5, 6], 0] == pytest.approx([50, 50, 50, 0, 7, 50], rel=0.15)
    assert ((low >= 0) & (low <= predicted) & (predicted <= high)).all()
    assert result.predictions["date"].unique().to_list() == [datetime(2017, n, 1) for n in (7, 8)]
    assert {"gaps", "ended_early", "no_history"} <= codes(result)


@pytest.mark.parametrize(
    ("frequency", "name"),
    [
        ("15min", "15 minutes"),
        ("D", "day"),
        ("B", "business day"),
        ("W-WED", "week"),
        ("ME", "month"),
        ("QS", "quarter"),
        ("QE", "quarter"),
        ("YE", "year"),
    ],
)
def test_the_calendar_goes_on_as_pandas_has_it(frequency, name):
    table = long(np.arange(17.0)[None] * 3 + 5, frequency)
    result = forecast(table[:12].set_index("date"), 5)
    assert result.calendar.step.name == name
    assert pd.to_datetime(result.predictions["date"].to_list()).tolist() == [*table["date"][12:]]
    assert next(arrays(result))[0] == pytest.approx(table["y"][12:], rel=0.05)


@pytest.mark.parametrize("frequency", ["h", "D"])
def test_times_keep_their_zone_across_a_change_of_the_clocks(frequency):
    times = pd.date_range("2024-10-26", periods=33, freq=frequency, tz="Europe/Berlin")
    result = forecast(pd.DataFrame({"date": times[:30], "y": 5.0}), 3)
    assert result.predictions["date"].to_pandas().tolist() == times[30:].tolist()


def test_hours_that_are_always_closed_are_not_forecast():
    hours = [datetime(2024, 1, 1) + timedelta(hours=hour) for hour in range(24 * 7 * 7)]
    hours = [hour for hour in hours if 9 <= hour.hour < 12 and hour.weekday() < 6]
    table = pl.DataFrame({"date": hours, "y": [hour.hour**2 for hour in hours]})
    result = forecast(table[:-4], 4)
    assert result.predictions["date"].to_list() == hours[-4:]
    assert next(arrays(result))[0] == pytest.approx(table["y"][-4:], rel=0.01)


def test_plain_numbers_show_their_own_season():
    t = np.arange(70)
    values = np.random.default_rng(0).normal(10 * (t % 9 == 2))
    result = forecast({"date": 5 * t, "y": values}, 2)
    assert (result.panel.seasons, result.predictions["date"].to_list()) == ((9,), [350, 355])
    months = {"date": [202309, 202310, 202311, 202312], "y": [3, 5, 4, 6]}
    assert forecast(months, 2).predictions["date"].to_list() == [202401, 202402]


TWO_PRODUCTS = pd.concat(long(np.ones((2, 9))).assign(product=name) for name in "ab")


@pytest.mark.parametrize(
    ("table", "arguments", "cause"),
    [
        (
            TWO_PRODUCTS,
            (2, "shop"),
            r'2 rows .* \("shop" s0, "date" 2015-01-01\).*series="product"',
        ),
        (pd.concat([long(np.ones((1, 9)))] * 2), (2,), "add them up first"),
        (long(np.ones((1, 9))), (), "how many steps"),
        (long(np.ones((1, 9))), (0,), "from 1 to"),
        (long(np.ones((1, 9))), (2, "date"), "different columns"),
        (long(np.ones((1, 9))).assign(y="many"), (2,), 'holds "many"'),
        (long(np.ones((1, 9))).assign(date="soon"), (2,), "dates or numbers"),
        ({"date": [*range(99), 2000], "y": np.ones(100)}, (2,), "leaps from"),
    ],
)
def test_a_refusal_names_its_cause(table, arguments, cause):
    with pytest.raises(densa.DensaError, match=cause):
        forecast(table, *arguments)


def test_the_expected_error_is_that_of_the_series_as_large_as_they_now_are():
    truth = 100 * 2 ** (np.arange(96) / 12)
    values = truth * np.random.default_rng(0).normal(1, 0.1, (15, 96))
    result = forecast(long(values[:, :90], "D"), 6)
    actual = np.abs(next(arrays(result)) - values[:, 90:]).mean()
    assert result.backtest.scores["mae"] < 0.7 * actual
    assert result.backtest.expected["mae"] == pytest.approx(actual, rel=0.35)


def test_ranges_widen_where_a_column_that_is_known_ahead_is_blank():
    table, _ = promotions()
    table.loc[table["y"].isna() & (table["shop"] == "s0"), "deal"] = None
    _, low, high = arrays(forecast(table))
    assert (high - low)[0].min() > 50 and (high - low)[1:].max() < 30
