import pickle
from itertools import product

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import densa

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")
QUICK = {"members": 5, "epochs": 10, "random_state": 0}
Z_90 = 1.645


def sample(rows, seed):
    """Features, a target, and the deviation of its normal noise, which varies twelvefold."""
    rng = np.random.default_rng(seed)
    a, b, kind = rng.normal(size=rows), rng.uniform(1, 4, rows), rng.choice(["calm", "wild"], rows)
    deviations = b / 4 * np.where(kind == "wild", 3, 1)
    X = pl.DataFrame({"a": a, "b": b, "kind": kind})
    return X, 3 * a + rng.normal(0, deviations), deviations


def coverage(bounds, y):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


@pytest.fixture(scope="module")
def model():
    return densa.TabularRegressor(**QUICK).fit(*sample(3000, 0)[:2])


@pytest.fixture(scope="module")
def fresh():
    return sample(6000, 1)


@pytest.mark.parametrize("level", [0.2, 0.5, 0.8, 0.9, 0.99])
def test_an_interval_covers_its_level_of_fresh_rows(model, fresh, level):
    X, y, _ = fresh
    error = np.sqrt(level * (1 - level) * (1 / 3000 + 1 / 6000))
    assert coverage(model.predict_interval(X, level), y) == pytest.approx(level, abs=3 * error)


def test_widths_follow_each_rows_noise(model, fresh):
    X, y, deviations = fresh
    bounds = model.predict_interval(X)
    ratios = np.ptp(bounds, axis=1) / (2 * Z_90 * deviations)
    assert np.quantile(ratios, 0.05) > 0.75 and np.quantile(ratios, 0.95) < 1.35
    for rows in (deviations < 0.5, deviations > 2.5):
        assert coverage(bounds[rows], y[rows]) == pytest.approx(0.9, abs=0.05)


@given(levels=st.lists(st.floats(1e-9, 1 - 1e-12), min_size=2, max_size=2).map(sorted))
def test_a_higher_level_encloses_a_lower_and_both_enclose_the_prediction(model, fresh, levels):
    X = fresh[0][:20]
    inner, outer = (model.predict_interval(X, level).T for level in levels)
    ordered = np.array([outer[0], inner[0], model.predict(X), inner[1], outer[1]])
    assert np.isfinite(ordered).all() and (np.diff(ordered, axis=0) > -1e-9).all()


@pytest.mark.parametrize(
    "settings", [{"loss": "absolute"}, {"hidden": (16,), "members": 1, "epochs": 30}]
)
def test_a_skewed_target_is_covered_with_a_longer_upper_side(fresh, settings):
    def skewed(X, y, deviations):
        return X, np.exp(X["a"].to_numpy() / 2 + (y - 3 * X["a"].to_numpy()) / deviations * 0.7)

    model, (X, y) = densa.TabularRegressor(**QUICK | settings), skewed(*fresh)
    bounds = model.fit(*skewed(*sample(3000, 0))).predict_interval(X)
    assert coverage(bounds, y) == pytest.approx(0.9, abs=0.04)
    below, above = np.abs(bounds.T - model.predict(X))
    assert np.median(above) > 1.3 * np.median(below)
    assert (bounds[:, 0] >= np.minimum(model.predict(X), 0)).all()


def test_a_counts_interval_grows_with_its_exposure(fresh):
    def counts(X):
        rates = 8 * np.exp(X["a"].to_numpy() / 2)
        return np.random.default_rng(X.height).poisson(rates * X["b"].to_numpy() ** 2)

    training, X = (
        own.with_columns(years=pl.col("b") ** 2) for own in (sample(3000, 0)[0], fresh[0])
    )
    model = densa.TabularRegressor(loss="poisson", **QUICK)
    model.fit(training.drop("b"), counts(training), exposure="years")
    bounds, y = model.predict_interval(X.drop("b")), counts(X)
    for rows in (X["years"].to_numpy() < 3, X["years"].to_numpy() > 12):
        assert coverage(bounds[rows], y[rows]) == pytest.approx(0.9, abs=0.05)


@pytest.mark.parametrize("rate", [0.03, 0.1, 5])
def test_a_counts_interval_holds_its_level_at_any_exposure(rate, tmp_path):
    rng = np.random.default_rng(0)
    X = pl.DataFrame({"a": rng.normal(size=2000), "years": rng.uniform(0.05, 1, 2000)})
    rates = rate * np.exp(0.4 * X["a"].to_numpy())
    model = densa.TabularRegressor(loss="poisson", **QUICK)
    model.fit(X, rng.poisson(rates * X["years"].to_numpy()), exposure="years")
    densa.save(model, tmp_path / "m.densa")
    model = densa.load(tmp_path / "m.densa")
    for years, level in product([0.2, 1, 2, 5], [0.5, 0.9]):
        rows = X.with_columns(years=years)
        bounds, predictions = model.predict_interval(rows, level), model.predict(rows)[:, None]
        assert coverage(bounds, rng.poisson(rates * years)) > level - 0.07
        assert ((bounds == bounds.round()) | (bounds == predictions)).all()
        assert (np.diff(np.hstack([bounds[:, :1], predictions, bounds[:, 1:]])) >= 0).all()
        assert np.ptp(bounds, axis=1).mean() < 1 + 1.3 * 2 * Z_90 * np.sqrt(rates * years).mean()


def test_intervals_follow_a_trend_into_the_future():
    rng, day = np.random.default_rng(0), np.arange(1500.0)
    X = pl.DataFrame({"day": day + 0.5, "promo": rng.random(1500) < 0.3})
    y = 100 + 0.3 * day + 15 * X["promo"].to_numpy() + rng.normal(0, 5, 1500)
    model = densa.TabularRegressor(**QUICK).fit(X[:1000], y[:1000], time="day")
    bounds = model.predict_interval(X[1000:])
    assert coverage(bounds, y[1000:]) > 0.82
    assert np.median(np.ptp(bounds, axis=1)) < 1.4 * 2 * Z_90 * 5


def test_rows_of_one_group_do_not_vouch_for_each_other():
    rng = np.random.default_rng(0)
    people = rng.normal(size=(1300, 6))
    X, y = people[:, :5].repeat(6, axis=0), (people[:, 0] + people[:, 5]).repeat(6)
    model = densa.TabularRegressor(**QUICK | {"epochs": 40})
    model.fit(X[:1800], y[:1800], groups=np.arange(1800) // 6)
    assert coverage(model.predict_interval(X[1800:]), y[1800:]) == pytest.approx(0.9, abs=0.04)


def test_bounds_stop_where_the_targets_do(fresh):
    X, y, _ = sample(1000, 0)
    bounds = densa.TabularRegressor(**QUICK).fit(X, y.clip(-2, 3)).predict_interval(fresh[0])
    assert (bounds.min(), bounds.max()) == (-2, 3)


@pytest.mark.parametrize("rows", [2, 5, 25])
@pytest.mark.parametrize("unit", [0, 1e-200, 1e200])
def test_tiny_tables_and_extreme_targets_give_finite_bounds(rows, unit):
    X, y, _ = sample(rows, 0)
    model = densa.TabularRegressor(members=2, epochs=2, random_state=0).fit(X, unit * y)
    with pytest.warns(densa.DensaWarning, match="takes 199 held-out rows"):
        assert np.isfinite(model.predict_interval(X, 0.99)).all()


def test_a_rows_bounds_depend_on_no_other_row_and_survive_saving(model, fresh, tmp_path):
    X = fresh[0][:50]
    bounds = model.predict_interval(X)
    assert_array_equal(model.predict_interval(X.row(7, named=True)), bounds[7:8])
    densa.save(model, tmp_path / "m.densa")
    for copy in (densa.load(tmp_path / "m.densa"), pickle.loads(pickle.dumps(model))):
        assert_array_equal(copy.predict_interval(X), bounds)


@pytest.mark.parametrize("level", [0, 1, 90, float("nan"), "0.9", None])
def test_a_level_outside_0_to_1_is_refused(model, fresh, level):
    with pytest.raises(densa.DensaError, match="between 0 and 1"):
        model.predict_interval(fresh[0], level)


def test_evaluate_gives_the_coverage_and_the_median_width(model, fresh):
    X, y, _ = fresh
    bounds = model.predict_interval(X)
    assert densa.evaluate(model, X, y).to_dict()["interval"] == pytest.approx(
        {
            "confidence_level": 0.9,
            "coverage": coverage(bounds, y),
            "median_width": np.median(np.ptp(bounds, axis=1)),
        }
    )
