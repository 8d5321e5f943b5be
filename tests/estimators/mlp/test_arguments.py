"""Bad input is refused and changes nothing."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.preprocessing import scale

from densa import DensaError, DensaWarning, MLPClassifier, MLPRegressor

pytestmark = pytest.mark.filterwarnings("ignore")

RAW, y = load_iris(return_X_y=True)
X = scale(RAW)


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
    failed, control = (MLPRegressor(solver="sgd", random_state=0).partial_fit(X, y) for _ in "ab")
    with pytest.raises(DensaError, match="non-finite"):
        failed.partial_fit(X * 1e300, y)
    assert_array_equal(failed.partial_fit(X, y).predict(X), control.partial_fit(X, y).predict(X))
    assert failed.loss_curve_ == control.loss_curve_


def test_batches_without_weight_are_skipped():
    model = MLPClassifier(batch_size=4, shuffle=False, max_iter=3, random_state=0)
    half = model.fit(X[::2][:72], y[::2][:72]).coefs_[0]
    rows, labels = np.vstack([X[::2][:72], X[:8]]), np.r_[y[::2][:72], y[:8]]
    assert_array_equal(model.fit(rows, labels, np.arange(80) < 72).coefs_[0], half)


@pytest.mark.parametrize("rows", [1, 150])
def test_assigned_weights_of_the_wrong_shape_are_refused(rows):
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
