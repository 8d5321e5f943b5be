"""Bad input is refused and changes nothing; a ruined fit is named, and a sound one is not."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from densa import DensaError, DensaWarning, MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore")

RAW, y = load_iris(return_X_y=True)
X = scale(RAW)
PATIENTS, PROGRESS = load_diabetes(return_X_y=True)
PATIENTS = scale(PATIENTS)
CELLS, TUMOURS = load_breast_cancer(return_X_y=True)


def diagnosis(model, X, y):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.set_params(random_state=model.random_state or 0).fit(X, y)
    return " ".join(str(w.message) for w in caught if w.category is DensaWarning)


@pytest.mark.parametrize(
    ("model", "X", "y", "cause"),
    [
        (MLPClassifier(solver="sgd", learning_rate_init=1000), X, y, "diverged"),
        (MLPClassifier(solver="sgd", learning_rate_init=10), X, y, "learning rate 10"),
        (MLPClassifier(learning_rate_init=10), X, y, "diverged"),
        (MLPRegressor(solver="sgd", learning_rate_init=1, early_stopping=True), X, y, "diverged"),
        (MLPClassifier(), X * [1, 1, 1e6, 1], y, "Column 2"),
        (MLPClassifier(), X * [1, 1e150, 1, 1], y, "Column 1"),
        (MLPClassifier(), pd.DataFrame(X, columns=list("abcd")).assign(e=1e6), y, "Column 'e'"),
        (MLPClassifier(), X * 1e-6, y, "X is badly scaled"),
        (MLPClassifier(activation="identity"), CELLS, TUMOURS, "Column 23"),
        (MLPRegressor(), PATIENTS, PROGRESS, "target y"),
        (MLPRegressor(), PATIENTS, PROGRESS * 1000, "target y"),
        (MLPRegressor(), PATIENTS, PROGRESS * 1e-6, "target y"),
        (MLPClassifier((9, 9, 9), "logistic", solver="sgd"), X, y, "before learning began"),
    ],
)
def test_a_ruined_fit_names_its_cause(model, X, y, cause):
    assert cause in diagnosis(model, X, y)


def test_early_stopping_is_blamed_when_it_ruins_the_fit_and_not_when_all_is_well():
    ruined = 0
    for seed in range(30):
        model = MLPClassifier((16, 8), early_stopping=True, random_state=seed)
        blamed = "before learning began" in diagnosis(model, scale(CELLS), TUMOURS)
        accuracy = model.score(scale(CELLS), TUMOURS)
        ruined += accuracy < 0.8
        assert blamed or accuracy >= 0.8
        assert not blamed or log_loss(TUMOURS, model.predict_proba(scale(CELLS))) > 0.3
    assert ruined


@pytest.mark.parametrize(
    ("model", "X", "y"),
    [
        (MLPClassifier(), X, y),
        (MLPClassifier(), RAW, y),
        (MLPClassifier(solver="sgd"), X, y),
        (MLPClassifier(solver="lbfgs"), X, y),
        (MLPClassifier(max_iter=2), *load_digits(return_X_y=True)),
        (MLPRegressor(), PATIENTS, scale(PROGRESS)),
        (MLPRegressor(max_iter=3), PATIENTS, scale(PROGRESS) + 5),
        (MLPRegressor(loss="poisson"), X, y),
    ],
)
def test_a_sound_fit_gets_no_diagnosis(model, X, y):
    assert diagnosis(model, X, y) == ""


@pytest.mark.parametrize(
    ("model", "arguments", "message"),
    [
        (MLPClassifier((2.5,)), {}, "whole numbers"),
        (MLPClassifier((5, 0)), {}, "must be > 0"),
        (MLPClassifier((2,) * 2000), {}, "limit of 1,000"),
        (MLPClassifier((10**7, 10**7)), {}, "does not fit in memory"),
        (MLPClassifier(dropout=1), {}, "'dropout' parameter"),
        (MLPClassifier(dropout=0.1, solver="lbfgs"), {}, "dropout needs"),
        (MLPClassifier(class_weight={0: -1}), {}, "not negative"),
        (MLPClassifier(class_weight={0: 0, 1: 0, 2: 0}), {}, "weight of 0"),
        (MLPClassifier(), {"sample_weight": -np.ones(150)}, "Negative"),
        (MLPClassifier(), {"sample_weight": 0}, "non-zero"),
        (MLPClassifier(), {"sample_weight": [1, 2]}, r"expected \(150,\)"),
        (MLPClassifier(), {"sample_weight": [np.nan] * 150}, "contains NaN"),
        (MLPClassifier(), {"X_val": X}, "both X_val and y_val"),
        (MLPClassifier(), {"X_val": X, "y_val": y + 1}, "classes not in"),
        (MLPClassifier(), {"X_val": X[:, :3], "y_val": y}, "expecting 4 features"),
        (MLPClassifier(), {"X": np.zeros((2, 100_001)), "y": y[:2]}, "limit of 100,000"),
        (MLPClassifier(), {"X": np.zeros((10_001, 1)), "y": np.arange(10_001)}, "limit of 10,000"),
        (MLPClassifier(), {"y": X[:, 0].copy()}, "Unknown label type"),
        (MLPClassifier(early_stopping=True), {"y": ["odd"] + ["x"] * 149}, "class 'odd'"),
        (MLPRegressor(loss="poisson"), {"y": y - 1}, "0 or more"),
        (MLPRegressor(solver="sgd", learning_rate_init=9), {}, "epoch .* at learning rate 9"),
    ],
)
def test_bad_input_is_refused_and_leaves_no_model(model, arguments, message):
    with pytest.raises(ValueError, match=message):
        model.fit(**{"X": X, "y": y, **arguments})
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_a_failed_call_leaves_the_model_as_it_was():
    hit, spared = (MLPRegressor(solver="sgd", random_state=0).partial_fit(X, y) for _ in "ab")
    with pytest.raises(DensaError, match="non-finite"):
        hit.partial_fit(X * 1e300, y)
    assert_array_equal(hit.partial_fit(X, y).predict(X), spared.partial_fit(X, y).predict(X))
    assert hit.loss_curve_ == spared.loss_curve_


def test_batches_without_weight_are_skipped():
    model = MLPClassifier(batch_size=4, shuffle=False, max_iter=3, random_state=0)
    half = model.fit(X[::2][:72], y[::2][:72]).coefs_[0]
    rows, labels = np.vstack([X[::2][:72], X[:8]]), np.r_[y[::2][:72], y[:8]]
    assert_array_equal(model.fit(rows, labels, np.arange(80) < 72).coefs_[0], half)


@pytest.mark.parametrize("rows", [1, 150])
def test_assigned_weights_that_do_not_join_up_are_refused(rows):
    model = MLPClassifier((5,), max_iter=1).fit(X, y)
    model.coefs_[0] = np.zeros((6, 5))
    with pytest.raises(DensaError, match="has 6 rows"):
        model.predict(X[:rows])


def test_a_setting_that_is_ignored_says_so():
    model = MLPRegressor(max_iter=1, warm_start=True).fit(X, y)
    with pytest.warns(DensaWarning, match="keeps the optimiser"):
        model.set_params(learning_rate_init=0.1).partial_fit(X, y)
    with pytest.warns(DensaWarning, match="keeps the hidden layers"):
        model.set_params(hidden_layer_sizes=3).fit(X, y)
