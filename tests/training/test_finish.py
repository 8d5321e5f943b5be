"""What is learned after the members: it must hold on new rows, however few taught it."""

import warnings

import numpy as np
import polars as pl
import pytest

import densa

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")


def held(bounds, y):
    return (bounds[:, 0] <= y) & (y <= bounds[:, 1])


@pytest.mark.slow
@pytest.mark.parametrize("rows", [20, 50])
def test_ranges_from_few_rows_keep_their_level(rows):
    shares = []
    for seed in range(30):
        x, noise = np.random.default_rng(seed).normal(size=(2, 400, 1))
        y = (2 * x + noise)[:, 0]
        model = densa.TabularRegressor(random_state=seed, n_jobs=1).fit(x[:rows], y[:rows])
        shares.append(held(model.predict_interval(x[rows:]), y[rows:]).mean())
    assert 0.86 < np.mean(shares) < 0.98


@pytest.mark.parametrize("rows", [16, 30])
def test_a_few_coin_flips_give_modest_probabilities(rows):
    typical = []
    for seed in range(5):
        rng = np.random.default_rng(seed)
        X, y = rng.normal(size=(200, 4)), rng.permutation(np.arange(rows) % 2)
        model = densa.TabularClassifier(members=5, random_state=seed, n_jobs=1).fit(X[:rows], y)
        typical.append(np.median(model.predict_proba(X[rows:]).max(axis=1)))
    assert np.mean(typical) < 0.8


def test_a_few_rows_that_plainly_differ_are_likely_but_not_certain():
    y = np.arange(216) % 2
    X = 8 * y[:, None] + np.random.default_rng(0).normal(size=(216, 2))
    model = densa.TabularClassifier(members=5, random_state=0).fit(X[:16], y[:16])
    assert 0.8 < np.median(model.predict_proba(X[16:])[np.arange(200), y[16:]]) < 0.99


def test_ranges_are_for_the_rows_that_weigh():
    rng = np.random.default_rng(0)
    x, weights = rng.random((4000, 1)), rng.choice([0.001, 1], 4000)
    y = x[:, 0] + rng.normal(0, 0.1 / weights**0.5)
    model = densa.TabularRegressor(members=5, epochs=20, random_state=0)
    bounds = model.fit(x[:2000], y[:2000], weights[:2000]).predict_interval(x[2000:])
    share = np.average(held(bounds, y[2000:]), weights=weights[2000:])
    assert share == pytest.approx(0.9, abs=0.05)
    assert np.median(np.ptp(bounds, axis=1)) < 0.5


def test_a_threshold_catches_its_share_of_the_weight():
    """The heavy positives are the hard ones to catch."""
    rng, y = np.random.default_rng(0), np.arange(6000) % 2
    weights = np.where((y == 1) & (rng.random(6000) < 0.2), 50, 1)
    x = (rng.normal(size=6000) + y * np.where(weights > 1, 1, 4))[:, None]
    model = densa.TabularClassifier(
        positive=1, min_recall=0.8, members=5, epochs=10, random_state=0
    )
    caught = model.fit(x[:4000], y[:4000], weights[:4000]).predict(x[4000:])
    assert np.average(caught, weights=(weights * y)[4000:]) == pytest.approx(0.8, abs=0.12)


def test_a_clean_trend_is_not_called_a_constant():
    X = pl.DataFrame({"day": np.arange(120) + 0.5})
    y = 100 + 2 * np.arange(120) + np.random.default_rng(0).normal(0, 5, 120)
    model = densa.TabularRegressor(members=5, epochs=20, random_state=0).fit(X, y, time="day")
    assert model.score(X, y) > 0.98
    assert "no_better" not in [own.code for own in model.findings_]


def test_a_model_of_noise_gives_its_error_in_the_targets_unit():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 2)), rng.normal(0, 45_000, 600)
    with warnings.catch_warnings(action="error"), pytest.raises(densa.DensaWarning) as caught:
        densa.TabularRegressor(members=5, epochs=5, random_state=0).fit(X, y)
    caught.match(r"RMSE 4\d,\d{3} against 4\d,\d{3}")


def test_a_learning_rate_alone_says_that_it_chose_the_plain_recipe():
    X = np.random.default_rng(0).normal(size=(100, 2))
    with pytest.warns(densa.DensaWarning, match='the recipe is "plain".*recipe="tuned"'):
        densa.TabularRegressor(learning_rate=0.01, random_state=0).fit(X, X[:, 0])
    for settings, count in ({"hidden": 8}, 1), ({"recipe": "plain"}, 0), ({"members": 2}, 0):
        model = densa.TabularRegressor(**settings, epochs=2, random_state=0).fit(X, X[:, 0])
        assert [own.code for own in model.findings_].count("plain_recipe") == count


@pytest.mark.parametrize("rare", [0, 1])
def test_an_unseen_level_is_predicted_as_an_average_one(rare):
    random = np.random.default_rng(0)
    who = np.append(np.arange(600) % 100, [100] * rare).astype(int)
    items, effects = random.integers(1, 8, len(who)), np.append(random.normal(0, 12, 100), 40)
    X = pl.DataFrame({"customer": [f"C{n}" for n in who], "items": items})
    y = 9 * items + effects[who] + random.normal(0, 3, len(who))
    model = densa.TabularRegressor(random_state=0, n_jobs=1).fit(X, y)
    assert abs(model.predict(X.with_columns(customer=pl.lit("new"))).mean() - y.mean()) < 4
    assert model.score(X, y) > 0.9
