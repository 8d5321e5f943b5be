import re
import warnings
from datetime import date
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densa as library
from densa import DensaWarning, TabularRegressor

DAY, TRAINED = np.arange(1095), 876
TRAIN = "train t.csv --target y --time date --members 3 --out m"


def sales(added, seed=0, noise=10):
    """Three years of days, with a column of their true means."""
    random = np.random.default_rng(seed)
    dates = pl.date_range(date(2021, 1, 1), date(2023, 12, 31), eager=True)
    promo = (random.random(len(DAY)) < 0.2).astype(int)
    mean = 100 + 20 * (dates.dt.weekday().to_numpy() > 5) + 15 * promo + added
    y = mean + random.normal(0, noise, len(DAY))
    return pl.DataFrame({"date": dates, "promo": promo, "y": y}), mean


def rms(errors):
    return np.sqrt(np.mean(np.square(np.asarray(errors))))


def fitted(table, rows=TRAINED, time="date", **settings):
    model = TabularRegressor(**{"members": 2, "epochs": 20, "random_state": 0} | settings)
    return model.fit(table.drop("y")[:rows], table["y"][:rows], time=time)


def slope_of(table):
    """The trend's for each day, or None if the model has none."""
    trend = fitted(table, members=5, epochs=1)._model.head.trend
    return trend and trend.slope / (TRAINED - 1)


@pytest.mark.parametrize("flags", ["", "--recipe plain", "--recipe tuned --loss absolute"])
def test_a_trend_is_carried_past_the_training_range(densa, flags):
    table, mean = sales(0.3 * DAY)
    table.write_csv("t.csv")
    run, y = densa(f"{TRAIN} {flags} --json"), table["y"].to_numpy()
    test, later = run.json["test"], table[-7:].with_columns(pl.col("date").dt.offset_by("364d"))
    assert test["rmse"] < 1.2 * rms((mean - y)[TRAINED:])
    predicted = library.load("m").predict(later)
    assert rms(predicted - mean[-7:] - 0.3 * 364) < 10 and predicted.min() > y.max()
    assert "warning" not in run.err
    typical = np.median if "absolute" in flags else np.mean
    assert test["baseline"]["guess"] == pytest.approx(typical(y[TRAINED - 89 : TRAINED]))


def test_the_summary_names_the_trend_and_the_page_the_misses_of_the_guess(densa):
    sales(0.3 * DAY, noise=1)[0].write_csv("t.csv")
    run = densa(f"{TRAIN} --epochs 5 --report m.html")
    baseline = densa(f"{TRAIN} --epochs 5 --json").json["test"]["baseline"]
    said = " ".join(run.out.split())
    assert 'trend forward: +0.3 per day of "date"' in said
    assert baseline["name"] == "last season's value" and baseline["name"] in said
    page = re.sub(r"<[^>]*>", " ", Path("m.html").read_text(encoding="utf-8"))
    misses = re.search(r"on average, off by\s+\S+\s+(\S+)", page)[1]
    assert float(misses) == pytest.approx(baseline["mae"], rel=0.01)


def test_both_faces_and_every_route_give_one_forecast(densa):
    table, _ = sales(0.3 * DAY)
    table[:TRAINED].write_csv("t.csv")
    result = densa(f"{TRAIN} --epochs 20 --test-size 0 --json").json
    assert result["validation"]["rmse"] < 15
    future = table[TRAINED:].drop("y")
    expected = library.load("m").predict(future)
    shuffled = table[:TRAINED].sample(fraction=1, shuffle=True, seed=0)
    model = fitted(shuffled.with_columns(pl.col("date").cast(pl.String)), members=3)
    assert_allclose(model.predict(future), expected)
    assert_allclose(model.predict(future.row(-1, named=True)), expected[-1:])


@pytest.mark.parametrize(
    "added",
    [
        0 * DAY,
        30 * np.sin(DAY / 58.13 + 2),
        40 * (DAY > 500),
        0.3 * np.minimum(DAY, 550),
        np.random.default_rng(1).normal(0, 2, len(DAY)).cumsum(),
        1e6 * (DAY == 860),
    ],
    ids=["level", "seasons", "step", "ended", "random walk", "wild value"],
)
@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
def test_what_only_looks_like_a_trend_is_not_carried(added):
    assert slope_of(sales(added)[0]) is None


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
def test_the_slope_is_the_latest_and_owes_nothing_to_seasons_or_to_a_year_column():
    table, _ = sales(0.1 * DAY + 40 * np.sin(DAY / 58.13))
    table = table.with_columns(year=pl.col("date").dt.year().cast(pl.String) + " AD")
    assert slope_of(table) == pytest.approx(0.1, rel=0.05)
    assert slope_of(sales(0.4 * np.abs(DAY - 440))[0]) == pytest.approx(0.4, rel=0.05)


def test_a_count_of_days_carries_a_trend_unless_it_is_dropped(densa):
    table, mean = sales(0.3 * DAY)
    table.with_columns(day=DAY, weekday=pl.col("date").dt.strftime("%a")).drop("date").select(
        "day", "weekday", "promo", "y"
    ).write_csv("t.csv")
    command = TRAIN.replace("date", "day")
    assert densa(f"{command} --json").json["test"]["rmse"] < 1.2 * rms(table["y"] - mean)
    run = densa(f"{command} --drop day")
    assert "100% of the predictions are too low" in " ".join(run.err.split())
    assert library.load("m").predict({"weekday": "Mon", "promo": 0}).shape == (1,)


def test_errors_that_lean_draw_a_warning_and_skew_does_not():
    table, _ = sales(-40 * (DAY >= TRAINED))
    model = fitted(table)
    with pytest.warns(DensaWarning, match=r"lean one way: \d+% of the predictions are too high"):
        library.evaluate(model, table[TRAINED:].drop("y"), table["y"][TRAINED:])
    skewed, _ = sales(30 * np.random.default_rng(0).lognormal(0, 1.5, len(DAY)))
    with warnings.catch_warnings(record=True, action="always") as caught:
        library.evaluate(fitted(skewed), skewed[TRAINED:].drop("y"), skewed["y"][TRAINED:])
    assert not [own for own in caught if "lean" in str(own.message)]


def test_validation_rows_of_the_users_follow_the_trend_too():
    table, _ = sales(0.3 * DAY)
    X, y = table.drop("y"), table["y"]
    model = TabularRegressor(members=1, random_state=0)
    model.fit(X[:700], y[:700], X_val=X[700:TRAINED], y_val=y[700:TRAINED], time="date")
    assert rms(model.predict(X[TRAINED:]) - y[TRAINED:]) < 13
    assert min(model.history_[0].validation_loss) < 0.5


def test_a_fall_stops_at_zero_where_the_target_did():
    table, _ = sales(-0.13 * DAY)
    floored = table.with_columns(pl.col("y").clip(0))
    assert_array_equal(fitted(floored).predict(table[-7:].with_columns(promo=0))[:5], 0)
    assert fitted(table).predict(table[-7:]).min() < -25


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_streaming_carries_the_trend(densa, streamed, loss):
    random = np.random.default_rng(0)
    day, store = random.integers(0, 1000, 12_000), random.choice(list("pqr"), 12_000)
    mean = 5 + 0.05 * day + 3 * (store == "p")
    table = pl.DataFrame({"date": day, "store": store, "y": random.poisson(mean)})
    table.write_csv("t.csv")
    run = streamed(f"{TRAIN} --recipe tuned --loss {loss} --epochs 6 --json")
    assert "Streaming t.csv" in run.err
    assert run.json["test"]["rmse"] < 1.05 * np.sqrt(mean[day >= 800].mean())
    guess = run.json["test"]["baseline"]["guess"]
    assert guess == pytest.approx(mean[(day > 720) & (day < 800)].mean(), rel=0.05)
    errors = guess - table["y"].filter(day >= 800)
    assert run.json["test"]["baseline"]["rmse"] == pytest.approx(rms(errors), rel=0.03)


def test_a_trend_is_traced_and_explained(densa):
    table, mean = sales(0.3 * DAY)
    model, row = fitted(table, members=1), table.drop("y")[-1]
    trace = library.trace(model, row, label=model.predict(row)[0])
    assert trace.prediction == pytest.approx(mean[-1], abs=10)
    assert trace.loss == pytest.approx(0, abs=1e-8)
    assert any('the trend in "date"' in step for step in trace.steps)
    explanation = library.explain(model, table[TRAINED:].drop("y"), table["y"][TRAINED:])
    days = next(own for own in explanation.responses if own.column == "date")
    assert np.polyfit(np.linspace(4, 214, 15), days.curves[:, 0], 1)[0] == pytest.approx(0.3, 0.3)


def test_reasons_and_intervals_follow_the_trend():
    table, _ = sales(-0.13 * DAY + 40)
    model, future = fitted(table), table.drop("y")[-60:]
    why = library.reasons(model, future)
    assert_allclose(why.base + why.values.sum(axis=1), model.predict(future), atol=1e-2)
    assert (why.values[:, why.columns.index("date")] < -40).all()
    (low, high), y = model.predict_interval(future).T, table["y"][-60:].to_numpy()
    assert np.mean((low < y) & (y < high)) > 0.8


def test_compare_forecasts_each_stretch_beside_the_best_guess(densa):
    table, _ = sales(0.3 * DAY)
    table.write_csv("t.csv")
    result = densa("compare t.csv --target y --time date --folds 2 --members 2 --epochs 20 --json")
    scores = {own["name"]: own["scores"] for own in result.json["models"]}
    y = table["y"].to_numpy()
    constants = [y[:730].mean(), y[656:730].mean(), y[729]]
    guesses = [*constants, np.resize(y[723:730], len(y) - 730), np.resize(y[365:730], len(y) - 730)]
    assert scores["trivial guess"][1] == pytest.approx(min(rms(y[730:] - own) for own in guesses))
    assert np.mean(scores["densa"]) < 1.2 * np.mean(scores["linear regression"])


@pytest.mark.parametrize("loss", ["squared", "poisson"])
def test_onnx_carries_the_trend(tmp_path, loss):
    runtime = pytest.importorskip("onnxruntime")
    table, _ = sales(-0.3 * np.maximum(DAY - 440, 0))
    model = fitted(table.with_columns(pl.col("y").clip(0).round()), recipe="tuned", loss=loss)
    assert model._model.head.trend.bend
    library.to_onnx(model, tmp_path / "m.onnx")
    feed = {
        name: table[name].to_physical().cast(float).to_numpy()[:, None]
        for name in ("date", "promo")
    }
    (exported,) = runtime.InferenceSession(tmp_path / "m.onnx").run(None, feed)
    assert_allclose(exported, model.predict(table), atol=1e-3)
