"""The classic models that a network has to beat, as scikit-learn sets them up."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from sklearn import dummy, ensemble, linear_model, naive_bayes, neighbors, svm, tree
from sklearn.compose import TransformedTargetRegressor
from sklearn.preprocessing import StandardScaler

from densa.encoding.encoder import Encoder

TRIVIAL = "trivial guess"
LINEAR = {"classification": "logistic regression", "regression": "linear regression"}

_MOST_CELLS = 250_000_000


class Size(NamedTuple):
    """Of a fold's training rows, once encoded. `classes` is 0 in regression."""

    rows: int
    inputs: int
    classes: int


# Roughly the seconds that one fit takes on one core. They go by shape alone, so that a table is
# given the same rivals on any machine.
_LONGEST_FIT = 60
_SECONDS: dict[str, Callable[[Size], float]] = {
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


def rivals_for(size: Size, seed: int) -> dict[str, Any]:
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


def reason_to_skip(name: str, size: Size) -> str | None:
    shape = f"{size.rows:,} rows of {size.inputs:,} inputs"
    if name != TRIVIAL and size.rows * size.inputs > _MOST_CELLS:
        return f"{shape} would take too much memory"
    if name in _SECONDS and _SECONDS[name](size) > _LONGEST_FIT:
        return f"too slow for {shape}"
    return None


def matrix_of(encoder: Encoder, frame: pl.DataFrame) -> np.ndarray:
    """The inputs that a network gets, with the indicators spelt out."""
    numbers, codes = encoder.encode(frame)
    matrix = np.zeros((frame.height, encoder.numbers + encoder.indicators))
    matrix[:, : encoder.numbers] = numbers
    rows, groups = np.nonzero(codes >= 0)
    matrix[rows, encoder.numbers + codes[rows, groups]] = 1
    return matrix
