import math
from dataclasses import astuple
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from densa.model.metrics import ClassificationTotals, score_numbers, wilson_interval


def score_classes(actual, predicted, probabilities):
    totals = ClassificationTotals(probabilities.shape[1])
    totals.add(actual, predicted, probabilities)
    return totals.scores()


def test_figures_match_wekas_for_the_same_confusion_counts():
    actual = np.repeat([0, 0, 1, 1], [63, 2, 1, 105])
    predicted = np.repeat([0, 1, 0, 1], [63, 2, 1, 105])
    scores = score_classes(actual, predicted, np.eye(2)[predicted])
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
    scores = score_classes(actual, predicted, probabilities)
    by_class = partial(metrics.precision_recall_fscore_support, actual, predicted, zero_division=0)
    assert np.array([astuple(own) for own in scores.per_class]) == pytest.approx(
        np.transpose(by_class())
    )
    weighted = scores.precision_weighted, scores.recall_weighted, scores.f1_weighted
    assert weighted == pytest.approx(by_class(average="weighted")[:3])
    assert scores.kappa == pytest.approx(metrics.cohen_kappa_score(actual, predicted))
    assert scores.log_loss == pytest.approx(metrics.log_loss(actual, probabilities))
    assert scores.roc_auc == pytest.approx(
        metrics.roc_auc_score(actual, probabilities, multi_class="ovr", average="weighted")
    )


@pytest.mark.filterwarnings("error")
def test_one_row_is_scored_without_warnings():
    scores = score_classes(np.array([1]), np.array([1]), np.array([[0.2, 0.8]]))
    assert scores.accuracy == 1
    assert math.isnan(scores.roc_auc)
    assert math.isnan(score_numbers(np.array([3.0]), np.array([2.0])).r2)


@pytest.mark.parametrize(("right", "rows"), [(0, 10), (10, 10), (168, 171), (1, 1)])
def test_the_interval_is_wilsons(right, rows):
    expected = binomtest(right, rows).proportion_ci(method="wilson")
    assert wilson_interval(right / rows, rows) == pytest.approx(tuple(expected), abs=1e-6)


@pytest.mark.parametrize("unit", [1, 1e-200, 1e200])
def test_errors_follow_the_unit_of_the_target(unit):
    scores = score_numbers(unit * np.array([1.0, 2, 6]), unit * np.array([1.0, 5, 2]))
    assert scores.rmse / unit == pytest.approx(math.sqrt(25 / 3))
    assert scores.mae / unit == pytest.approx(7 / 3)
    assert scores.r2 == pytest.approx(1 - 25 / 14)
