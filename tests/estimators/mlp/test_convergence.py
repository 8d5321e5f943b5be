"""A failed fit gets a warning that names its cause, and a successful one does not."""

import warnings

import pandas as pd
import pytest
from sklearn.datasets import load_breast_cancer, load_diabetes, load_digits, load_iris
from sklearn.metrics import log_loss
from sklearn.preprocessing import scale

from densa import DensaWarning, MLPClassifier, MLPRegressor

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
def test_a_failed_fit_names_its_cause(model, X, y, cause):
    assert cause in diagnosis(model, X, y)


def test_early_stopping_is_reported_only_when_it_makes_the_fit_fail():
    failures = 0
    for seed in range(30):
        model = MLPClassifier((16, 8), early_stopping=True, random_state=seed)
        reported = "before learning began" in diagnosis(model, scale(CELLS), TUMOURS)
        accuracy = model.score(scale(CELLS), TUMOURS)
        failures += accuracy < 0.8
        assert reported or accuracy >= 0.8
        assert not reported or log_loss(TUMOURS, model.predict_proba(scale(CELLS))) > 0.3
    assert failures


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
def test_a_successful_fit_gets_no_diagnosis(model, X, y):
    assert diagnosis(model, X, y) == ""
