"""Intervals and paired tests keep their level, by simulation."""

import numpy as np
import pytest
from scipy import stats

from densa.model.metrics import Metric
from densa.model.uncertainty import Outcomes, difference, interval, quantile, stretches


@pytest.mark.parametrize("degrees", [1, 2, 4, 30, np.inf])
@pytest.mark.parametrize("rate", [0.05, 0.002])
def test_quantiles_are_students(degrees, rate):
    expected = stats.t.ppf(1 - rate / 2, degrees)
    assert quantile(rate, degrees) == pytest.approx(expected, rel=0.3 if degrees == 2 else 0.03)


def held(name, truth, draw):
    rng = np.random.default_rng(0)
    ends = np.array([interval(Metric(name).estimate(draw(rng))) for _ in range(400)])
    return np.mean((ends[:, 0] <= truth) & (truth <= ends[:, 1]))


@pytest.mark.parametrize(("name", "truth"), [("rmse", 1), ("mae", (2 / np.pi) ** 0.5), ("r2", 0.8)])
def test_an_errors_interval_holds_the_truth(name, truth):
    def draw(rng):
        predicted = rng.normal(0, 2, 60)
        return Outcomes(predicted + rng.normal(size=60), predicted, np.ones(60))

    assert 0.9 < held(name, truth, draw) < 0.995


def test_an_interval_is_over_patients_whose_rows_are_alike():
    def draw(rng, units=True):
        patient = np.arange(20).repeat(20)
        actual, said = rng.integers(2, size=(2, 20))[:, patient]
        return Outcomes(actual, said, np.ones(400), classes="ab", units=(patient,) * units)

    assert held("accuracy", 0.5, draw) > 0.9
    assert held("accuracy", 0.5, lambda rng: draw(rng, units=False)) < 0.7


def test_an_interval_is_over_stretches_of_time_whose_errors_last():
    def draw(rng):
        errors = np.convolve(rng.normal(size=409), np.ones(10) / 10**0.5, "valid")
        return Outcomes(errors, 0 * errors, np.ones(400), units=(stretches(np.arange(400)),))

    assert held("rmse", 1, draw) > 0.88


@pytest.mark.parametrize("positives", [2, 4, 60])
@pytest.mark.parametrize(
    "metric",
    [Metric("balanced_accuracy"), Metric("roc_auc"), Metric("cost", 1, 50), Metric("f1", 1)],
)
def test_noise_seldom_beats_calling_every_row_positive(metric, positives):
    rng, actual, claims = np.random.default_rng(0), (np.arange(120) < positives).astype(int), 0
    always = Outcomes(actual, np.ones(120, int), np.ones(120), np.full((120, 2), 0.5), [0, 1])
    for _ in range(300):
        estimates = rng.dirichlet([1, 1], 120)
        noise = always._replace(predicted=estimates.argmax(1), probabilities=estimates)
        claims += difference(metric.estimate(noise), metric.estimate(always)).is_better is True
    assert claims <= 15


def test_pairing_shows_a_gap_that_the_two_intervals_hide():
    rng = np.random.default_rng(0)
    y = rng.normal(size=200)
    good, worse = (Metric("rmse").estimate(Outcomes(y, k * y, np.ones(200))) for k in (0.03, 0))
    assert interval(good)[1] > worse.value
    assert difference(good, worse).is_better is True and difference(worse, good).is_better is False
    assert difference(good, good) == (0, (0, 0), None)
