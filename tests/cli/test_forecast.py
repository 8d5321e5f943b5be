"""`densa forecast`, and the commands that lead to it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


@pytest.fixture
def sales(densa):
    """Written to sales.csv with the last three weeks blank. Each shop's level wanders."""
    random, weeks = np.random.default_rng(0), pd.date_range("2023-01-02", periods=60, freq="7D")
    table = pd.DataFrame({"week": np.tile(weeks, 4), "shop": np.repeat(["007", "008"], 120)})
    table["product"] = np.tile(np.repeat([1, 2], 60), 2)
    table["units"] = (500 + random.normal(0, 20, (4, 60)).cumsum(axis=1)).round().ravel()
    table.assign(units=table["units"].mask(table["week"] > weeks[56])).to_csv(
        "sales.csv", index=False
    )
    return table[table["week"] > weeks[56]]


def test_a_file_has_a_row_for_each_series_and_date(densa, sales):
    flags = "--time week --series shop --series product --horizon 3 --out next.xlsx --report r.html"
    run = densa(f"forecast sales.csv --target units {flags}")
    assert '4 series ("shop", "product"), with a row every week' in run.out
    assert "seasonal naive" in run.out
    written = pd.read_excel("next.xlsx", dtype={"shop": str}, engine="openpyxl")
    assert [*written] == ["shop", "product", "week", "prediction", "low", "high"]
    both = written.merge(sales)
    assert len(both) == len(written) == 12
    assert np.abs(both["prediction"] - both["units"]).mean() < 60
    page = Path("r.html").read_text()
    assert all(title in page for title in ("The total of 4 series", "007, 2", "The backtest"))
    assert f">{written.groupby('week')['prediction'].sum().iloc[0]:,.0f}<" in page
    assert "warning" not in run.err


def test_the_time_the_series_and_the_horizon_are_worked_out(densa, sales):
    result = densa("forecast sales.csv --target units --json").json
    assert (result["time"], result["series"], result["horizon"]) == ("week", ["shop", "product"], 3)
    assert [own["step"] for own in result["backtest"]["steps"]] == [1, 2, 3]
    assert result["predictions"][0]["week"] == "2024-02-05"


def test_a_missing_series_is_suggested(densa, sales):
    run = densa("forecast sales.csv --target units --series shop --out next.csv")
    assert "add --series product" in run.error
    assert not Path("next.csv").exists()


def test_fill_forecasts_the_future_and_fills_a_gap_too(densa, sales):
    table = pd.read_csv("sales.csv", dtype={"shop": str})
    table.loc[9, "units"] = np.nan
    table.to_csv("gap.csv", index=False)
    result = densa("fill gap.csv --target units --out out.csv --members 2 --json").json
    filled = pd.read_csv("out.csv")
    assert (result["is_forecast"], result["filled"], filled["units"].count()) == (True, 13, 240)
    forecast = filled.loc[sales.index]
    assert np.abs(forecast["units"] - sales["units"]).mean() < 60
    assert forecast["units_reason_1"].str.startswith("last value = ").all()
    assert 15 < result["test"]["rmse"] < 45  # A walk's is 20 times the root of the step.


def test_train_points_to_it(densa, sales):
    assert "densa forecast" in densa("train sales.csv --target units --epochs 1 --members 1").err
