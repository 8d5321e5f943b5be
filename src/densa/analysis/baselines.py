"""The classic models that a network has to beat, as scikit-learn sets them up."""

import math
from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import polars as pl
from sklearn import dummy, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.base import BaseEstimator, clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler
from sklearn.utils.validation import has_fit_parameter
from threadpoolctl import ThreadpoolController

from densa.encoding.encoder import Encoder, learn_encoder
from densa.training.dataset import Dataset

TRIVIAL = "trivial guess"
LINEAR = {"classification": "logistic regression", "regression": "linear regression"}

_MOST_CELLS = 250_000_000

Predictor = Callable[[pl.DataFrame], np.ndarray]


class FoldSize(NamedTuple):
    """Of a fold's training rows, once encoded. `classes` is 0 in regression."""

    rows: int
    inputs: int
    classes: int


# Roughly the seconds that one fit takes on one core. They go by shape alone, so that a table is
# given the same baselines on any machine.
_LONGEST_FIT = 60
_SECONDS: dict[str, Callable[[FoldSize], float]] = {
    "decision tree": lambda s: s.rows * math.log2(s.rows) * s.inputs / 3e7,
    "RBF SVM": lambda s: s.rows**2 * (s.inputs + 20) / 5e8,
    "k-nearest neighbours": lambda s: s.rows**2 * (s.inputs + 20) / 2e10,
    "random forest": lambda s: (
        s.rows * math.log2(s.rows) * (math.sqrt(s.inputs) if s.classes else s.inputs) / 5e5
    ),
    "gradient boosting": lambda s: (
        (s.rows + 3_000) * s.inputs * (s.classes if s.classes > 2 else 1) / 2e6
    ),
}


def baselines_for(size: FoldSize, seed: int) -> dict[str, BaseEstimator]:
    """Unfitted estimators, by name."""
    nearest = min(5, size.rows)
    if size.classes:
        return {
            TRIVIAL: dummy.DummyClassifier(),
            LINEAR["classification"]: linear_model.LogisticRegression(max_iter=1_000),
            "decision tree": tree.DecisionTreeClassifier(random_state=seed),
            "RBF SVM": svm.SVC(),
            "k-nearest neighbours": neighbors.KNeighborsClassifier(nearest),
            "naive Bayes": naive_bayes.GaussianNB(),
            "random forest": ensemble.RandomForestClassifier(random_state=seed),
            "gradient boosting": ensemble.HistGradientBoostingClassifier(random_state=seed),
        }
    return {
        TRIVIAL: dummy.DummyRegressor(),
        # A category's indicators add up to a constant, which unpenalised least squares trips on.
        LINEAR["regression"]: linear_model.Ridge(),
        "decision tree": tree.DecisionTreeRegressor(random_state=seed),
        "RBF SVM": TransformedTargetRegressor(svm.SVR(), transformer=StandardScaler()),
        "k-nearest neighbours": neighbors.KNeighborsRegressor(nearest),
        "random forest": ensemble.RandomForestRegressor(random_state=seed),
        "gradient boosting": ensemble.HistGradientBoostingRegressor(random_state=seed),
    }


def reason_to_skip(name: str, size: FoldSize) -> str | None:
    shape = f"{size.rows:,} rows of {size.inputs:,} inputs"
    if name != TRIVIAL and size.rows * size.inputs > _MOST_CELLS:
        return f"{shape} would take too much memory"
    if name in _SECONDS and _SECONDS[name](size) > _LONGEST_FIT:
        return f"too slow for {shape}"
    return None


def fit_baseline(unfitted: BaseEstimator, dataset: Dataset) -> Predictor:
    """On the inputs that a plain network gets, and with its weights if the model takes any."""
    model, rows = clone(unfitted), dataset.training
    encode: Predictor = _no_inputs
    if not isinstance(model, dummy.DummyClassifier | dummy.DummyRegressor):
        encoder = learn_encoder(rows.frame, scaling="standard", columns=dataset.columns)
        encode = partial(_matrix_of, encoder)
    weights = dataset.scoring_weights(rows.y, rows.weights)
    takes_weights = has_fit_parameter(getattr(model, "regressor", model), "sample_weight")
    options = {"sample_weight": weights} if takes_weights and weights is not None else {}
    if not is_classifier(model):
        model.fit(encode(rows.frame), rows.y, **options)
        return lambda frame: model.predict(encode(frame))
    # Numbered, as scikit-learn would take labels such as 0.5 for amounts.
    labels, numbers = np.unique(rows.y, return_inverse=True)
    model.fit(encode(rows.frame), numbers, **options)
    return lambda frame: labels[model.predict(encode(frame))]


@cache
def thread_pools() -> ThreadpoolController:
    return ThreadpoolController()


def _no_inputs(frame: pl.DataFrame) -> np.ndarray:
    return np.empty((frame.height, 0))


def _matrix_of(encoder: Encoder, frame: pl.DataFrame) -> np.ndarray:
    """The inputs that a network gets, with the indicators as columns."""
    numbers, codes = encoder.encode(frame)
    matrix = np.zeros((frame.height, encoder.numbers + encoder.indicators))
    matrix[:, : encoder.numbers] = numbers
    rows, groups = np.nonzero(codes >= 0)
    matrix[rows, encoder.numbers + codes[rows, groups]] = 1
    return matrix
