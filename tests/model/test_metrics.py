import math
from dataclasses import astuple
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from densa.model.metrics import METRICS, Metric, confusions, score_classes
from densa.model.uncertainty import Outcomes, interval, wilson_interval


def classes_scored(actual, predicted, probabilities, weights=None):
    weights = np.ones(len(actual)) if weights is None else weights
    rows = Outcomes(actual, predicted, weights, probabilities, range(probabilities.shape[1]))
    values = (Metric(name).value(rows) for name in ("log_loss", "roc_auc"))
    ends = interval(Metric("accuracy").estimate(rows))
    return score_classes(*confusions(lambda: [rows]), *values, ends)


def test_figures_match_wekas_for_the_same_confusion_counts():
    actual = np.repeat([0, 0, 1, 1], [63, 2, 1, 105])
    predicted = np.repeat([0, 1, 0, 1], [63, 2, 1, 105])
    scores = classes_scored(actual, predicted, np.eye(2)[predicted])
    assert scores.confusion.tolist() == [[63, 2], [1, 105]]
    assert scores.accuracy == pytest.approx(0.982456, abs=1e-6)
    assert scores.kappa == pytest.approx(0.9627, abs=1e-4)
    assert scores.f1_weighted == pytest.approx(0.982, abs=1e-3)
    assert (scores.per_class[0].precision, scores.per_class[0].recall) == (63 / 64, 63 / 65)
    assert math.isfinite(scores.log_loss)


@given(st.integers(0, 2**32 - 1), st.integers(3, 6), st.integers(0, 60))
def test_every_figure_matches_scikit_learns(seed, classes, more_rows):
    rng = np.random.default_rng(seed)
    actual = np.append(np.arange(classes), rng.integers(classes, size=more_rows))
    odds = rng.integers(1, 4, (len(actual), classes))  # few values, so that there are ties
    probabilities = odds / odds.sum(axis=1, keepdims=True)
    predicted = probabilities.argmax(axis=1)
    w = {"sample_weight": rng.random(len(actual)) if seed % 2 else None}
    scores = classes_scored(actual, predicted, probabilities, w["sample_weight"])
    by_class = partial(
        metrics.precision_recall_fscore_support, actual, predicted, zero_division=0, **w
    )
    assert np.array([astuple(own) for own in scores.per_class]) == pytest.approx(
        np.transpose([*by_class()[:3], np.bincount(actual)])
    )
    weighted = scores.precision_weighted, scores.recall_weighted, scores.f1_weighted
    assert weighted == pytest.approx(by_class(average="weighted")[:3])
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(actual, predicted, **w))
    assert scores.log_loss == pytest.approx(metrics.log_loss(actual, probabilities, **w))
    assert scores.roc_auc == pytest.approx(
        metrics.roc_auc_score(actual, probabilities, multi_class="ovr", average="weighted", **w)
    )


@pytest.mark.filterwarnings("error")
def test_one_row_is_scored_without_warnings():
    scores = classes_scored(np.array([1]), np.array([1]), np.array([[0.2, 0.8]]))
    assert scores.accuracy == 1
    assert math.isnan(scores.roc_auc)
    assert math.isnan(Metric("r2").value(Outcomes(*np.array([[3.0], [2.0], [1.0]]))))


@pytest.mark.parametrize(("right", "rows"), [(0, 10), (10, 10), (168, 171), (1, 1)])
def test_the_interval_is_wilsons(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert wilson_interval(right / rows, rows) == pytest.approx(tuple(expected), abs=1e-6)
    said = (np.arange(rows) < right).astype(int)
    scores = classes_scored(np.ones(rows, int), said, np.eye(2)[said])
    assert scores.accuracy_interval == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_errors_follow_the_unit_of_the_target(unit):
    rows = Outcomes(unit * np.array([1.0, 2, 6]), unit * np.array([1.0, 5, 2]), np.ones(3))
    assert Metric("rmse").value(rows) / unit == pytest.approx(math.sqrt(25 / 3))
    assert Metric("mae").value(rows) / unit == pytest.approx(7 / 3)
    assert Metric("r2").value(rows) == pytest.approx(1 - 25 / 14)
    low, high = interval(Metric("rmse").estimate(rows))
    assert 0 < low / unit < math.sqrt(25 / 3) < high / unit < 100


def made_up(name, rows=60):
    """Outcomes that the metric reads, and the metric with settings for any that takes them."""
    rng = np.random.default_rng(0)
    weights = rng.random(rows) + 0.1
    if METRICS[name].reads == "amounts":
        return Outcomes(rng.poisson(3, rows) * 1.0, 1 + 4 * rng.random(rows), weights), Metric(name)
    estimates, classes = rng.dirichlet([1, 1], rows), ["a", "b"]
    actual = (rng.random(rows) < estimates[:, 1]).astype(int)
    positive = "b" if name in ("cost", "recall") else None
    return Outcomes(actual, estimates.argmax(1), weights, estimates, classes), Metric(
        name, positive, 3
    )


@pytest.mark.parametrize("name", METRICS)
def test_a_rows_influence_is_the_slope_of_the_value_in_its_weight(name):
    rows, metric = made_up(name)
    heavier = (rows._replace(weights=rows.weights * (1 + 1e-6 * own)) for own in np.eye(60))
    slopes = (np.array([metric.value(own) for own in heavier]) - metric.value(rows)) / 1e-6
    assert metric.estimate(rows).influences[0] == pytest.approx(slopes, rel=1e-3, abs=1e-7)


@pytest.mark.parametrize("name", METRICS)
def test_blocks_give_the_value_and_interval_of_their_rows_together(name):
    rows, metric = made_up(name)
    rows = rows._replace(units=(np.arange(60) % 7,)).take(np.argsort(rows.actual))
    whole = metric.estimate(rows)
    cut = metric.estimate(lambda: map(rows.take, np.split(np.arange(60), [5, 40])))
    assert (cut.value, *interval(cut)) == pytest.approx((whole.value, *interval(whole)), rel=1e-3)
