"""Check X, y and the row weights.

scikit-learn's validation takes longer than a small fit. So an array that it would hand back
untouched skips it; anything else goes through it, and gets its conversions and its messages.
"""

from math import isfinite
from numbers import Number
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import is_regressor
from sklearn.utils import check_array, check_X_y, column_or_1d
from sklearn.utils.validation import check_non_negative, validate_data

from densa.engine.rows import Rows
from densa.errors import DensaError
from densa.limits import MAX_COLUMNS
from densa.network.activations import Array

FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
# What needs converting is converted this many cells at a time.
CELLS_PER_PIECE = 2**20


def sum_of_squares(X: Any) -> float:
    """One fast pass, whose result is finite only if every cell is."""
    cells = X if type(X) is np.ndarray else X.data
    return float(np.vdot(cells, cells))


def check_training(model: Any, X: Any, y: Any, reset: bool) -> tuple[Any, Any, float]:
    """Return X as contiguous or CSR floats, y as an array, and the sum of X's squares."""
    if _is_plain(model, X, reset) and _is_plain_target(y, len(X)):
        squares = sum_of_squares(X)
        if isfinite(squares):
            if reset:
                vars(model).pop("feature_names_in_", None)
                model.n_features_in_ = X.shape[1]
            return X, y, squares
    X, y = _validated(model, X, y, reset)
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y, warn=True)
    return X, y, sum_of_squares(X)


def check_features(model: Any, X: Any) -> Any:
    """Return X as an array or a CSR matrix of numbers, for a fitted model."""
    if _is_plain(model, X, False) and isfinite(sum_of_squares(X)):
        return X
    return validate_data(model, X, accept_sparse="csr", reset=False)


def check_weights(sample_weight: Any, X: Any) -> Array | None:
    if sample_weight is None:
        return None
    if (
        type(sample_weight) is np.ndarray
        and sample_weight.dtype in FLOATS
        and sample_weight.shape == X.shape[:1]
        and sample_weight.min() >= 0
        and 0 < sum_of_squares(sample_weight) < np.inf
    ):
        return sample_weight
    if isinstance(sample_weight, Number):
        sample_weight = np.full(X.shape[0], sample_weight)
    weights = check_array(
        sample_weight, ensure_2d=False, dtype=FLOATS, order="C", input_name="sample_weight"
    )
    if weights.shape != X.shape[:1]:
        raise DensaError(f"sample_weight.shape == {weights.shape}, expected {X.shape[:1]}!")
    if not weights.any():
        raise DensaError("Sample weights must contain at least one non-zero number.")
    check_non_negative(weights, "`sample_weight`")
    return weights


def rows_of(X: Any, dtype: Any, targets: Any = None, weights: Array | None = None) -> Rows:
    if type(X) is not np.ndarray and issparse(X):
        return Rows(np.empty((X.shape[0], 0), dtype), targets, weights, sparse=X)
    return Rows(np.ascontiguousarray(X, dtype), targets, weights)


def _is_plain(model: Any, X: Any, reset: bool) -> bool:
    if not (
        type(X) is np.ndarray
        and X.ndim == 2
        and X.dtype in FLOATS
        and X.flags.c_contiguous
        and X.size > 0
    ):
        return False
    if reset:
        return X.shape[1] <= MAX_COLUMNS
    known = vars(model)
    return X.shape[1] == known.get("n_features_in_") and "feature_names_in_" not in known


def _is_plain_target(y: Any, rows: int) -> bool:
    return (
        type(y) is np.ndarray
        and (y.ndim == 1 or (y.ndim == 2 and y.shape[1] > 1))
        and len(y) == rows
        and (y.dtype.kind in "biuU" or (y.dtype in FLOATS and isfinite(sum_of_squares(y))))
    )


def _validated(model: Any, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and shape[1] > MAX_COLUMNS and not issparse(X):
        raise DensaError(
            f"X has {shape[1]:,} columns, which is past the limit of {MAX_COLUMNS:,}. "
            "Select fewer, or pass a sparse matrix."
        )
    form = {"accept_sparse": "csr", "dtype": FLOATS, "order": "C"}
    of_y = {"multi_output": True, "y_numeric": is_regressor(model)}
    if hasattr(X, "columns") and len(shape) == 2 and shape[0] * shape[1] > CELLS_PER_PIECE:
        validate_data(model, X, y, reset=reset, skip_check_array=True)
        return check_X_y(_matrix_of(X, form), y, estimator=model, **form, **of_y)
    return validate_data(model, X, y, reset=reset, **form, **of_y)


def _matrix_of(frame: Any, form: dict[str, Any]) -> Any:
    """Converted whole, a frame is copied twice: to one type, and then into row order."""

    def piece(start: int, stop: int) -> Any:
        rows = getattr(frame, "iloc", frame)[start:stop]
        return check_array(rows, ensure_all_finite=False, **form)

    first, step = piece(0, 1), CELLS_PER_PIECE // 16 // frame.shape[1] + 256
    if issparse(first):
        return frame
    matrix = np.empty(frame.shape, first.dtype)
    for start in range(0, len(matrix), step):
        matrix[start : start + step] = piece(start, start + step)
    return matrix
