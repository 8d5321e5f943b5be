"""What users hand to an estimator, checked in scikit-learn's words, as a frame and an array."""

from typing import Any

import numpy as np
import polars as pl
from scipy.sparse import issparse
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import type_of_target
from sklearn.utils.validation import check_is_fitted, column_or_1d

from densa.encoding.frames import as_frame, fork_guarded
from densa.encoding.names import positional_layouts, positional_names
from densa.errors import DensaError
from densa.model.capping import Capping
from densa.model.model import Model


def as_rows(X: Any) -> pl.DataFrame:
    if issparse(X):
        raise DensaError("sparse input is not supported here. Pass X.toarray().")
    frame = as_frame(X)
    if frame.width == 0:
        raise DensaError(
            f"X has 0 feature(s) (shape={np.shape(X)}) while a minimum of 1 is required."
        )
    return frame


def has_names(columns: list[str]) -> bool:
    return columns != positional_names(len(columns))


def as_target(y: Any, rows: int, task: str | None) -> np.ndarray:
    """With no `task` yet, labels and amounts are both let through."""
    if y is None:
        raise DensaError("fitting or scoring requires y to be passed, but the target y is None.")
    if isinstance(y, str):
        raise DensaError(
            f"y holds the target's values, not its name. Pass X[{y!r}], and X without it."
        )
    y = column_or_1d(np.asarray(y), warn=True)
    if len(y) != rows:
        raise DensaError(f"X has {rows:,} rows but y has {len(y):,}. Give one target for each row.")
    if missing := _missing_rows(y):
        raise DensaError(
            f"y is missing or NaN in {len(missing):,} rows, the first at index {missing[0]}. "
            "Leave those rows out."
        )
    if y.dtype.kind == "f" and np.isinf(y).any():
        raise DensaError(f"y holds infinity at index {np.isinf(y).argmax()}. Leave that row out.")
    if task is None:
        return y
    if task == "classification":
        if y.dtype.kind == "f" and type_of_target(y) == "continuous":
            raise DensaError("Unknown label type: y is continuous. Use TabularRegressor.")
        return y
    try:
        return y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise DensaError(f"y must hold numbers ({error}). Use TabularClassifier.") from None


def target_name(y: Any, taken: list[str]) -> str:
    """`densa evaluate` looks for a column of this name."""
    name = getattr(y, "name", None)
    name = name if isinstance(name, str) and name else "target"
    while name in taken:
        name += "_"
    return name


def as_seed(random_state: Any) -> int:
    if isinstance(random_state, int | np.integer) and random_state >= 0:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31 - 1))


def fitted_model(estimator: Any, otherwise: str = "") -> Model:
    """`otherwise` says what to do with any other kind of estimator."""
    if not hasattr(estimator, "_task"):
        raise DensaError(
            f"expected a TabularClassifier or TabularRegressor, not {type(estimator).__name__}."
            + (otherwise and f" {otherwise}")
        )
    check_is_fitted(estimator)
    return estimator._model


@fork_guarded
def rows_to_predict(estimator: Any, X: Any) -> pl.DataFrame:
    model, frame = fitted_model(estimator), as_rows(X)
    encoder = model.encoder
    if not has_names(frame.columns) and frame.width not in positional_layouts(encoder.columns):
        raise DensaError(
            f"X has {frame.width} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    encoder.warn_of_novelty(frame)
    Capping(model).add(frame).warn()
    return frame


def _missing_rows(y: np.ndarray) -> list[int]:
    if y.dtype.kind != "O":
        return np.flatnonzero(y != y).tolist()
    # pandas' NA is neither equal nor unequal to itself.
    return [row for row, label in enumerate(y) if label is None or str(label == label) != "True"]
