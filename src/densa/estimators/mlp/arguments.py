"""Check the constructor's parameters, X, y and the sample weights, with scikit-learn's errors.

scikit-learn's validation takes longer than a small fit. So an array that it would hand back
untouched skips it; anything else goes through it, and gets its conversions and its messages.
"""

from collections.abc import Callable
from functools import lru_cache
from math import inf, isfinite
from numbers import Integral, Number, Real
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, is_regressor
from sklearn.utils import check_array, check_X_y, column_or_1d
from sklearn.utils.multiclass import type_of_target, unique_labels
from sklearn.utils.validation import check_non_negative, validate_data

from densa.errors import DensaError
from densa.limits import MAX_CLASSES, MAX_COLUMNS
from densa.network.activations import Array

# Private, but the only way to raise the very errors that scikit-learn's MLP raises.
try:
    from sklearn.utils._param_validation import (
        Interval,
        Options,
        StrOptions,
        validate_parameter_constraints,
    )
except ImportError:
    raise ImportError(
        "densa's MLP does not work with this scikit-learn. Install scikit-learn 1.6.1 to 1.10."
    ) from None

_COUNT = Interval(Integral, 1, None, closed="left")
_POSITIVE = Interval(Real, 0, None, closed="neither")
_NON_NEGATIVE = Interval(Real, 0, None, closed="left")
_FRACTION = Interval(Real, 0, 1, closed="left")
_PLAIN_TYPES = frozenset({bool, int, float, str, type(None)})

_CONSTRAINTS: dict[str, list[Any]] = {
    "hidden_layer_sizes": ["array-like", _COUNT],
    "activation": [StrOptions({"identity", "logistic", "tanh", "relu"})],
    "solver": [StrOptions({"adam", "sgd", "lbfgs"})],
    "learning_rate": [StrOptions({"constant", "invscaling", "adaptive"})],
    "monitor": [StrOptions({"score", "loss"})],
    "batch_size": [StrOptions({"auto"}), _COUNT],
    "n_iter_no_change": [_COUNT, Options(Real, {inf})],
    "momentum": [Interval(Real, 0, 1, closed="both")],
    "time_limit": [_POSITIVE, None],
    "random_state": ["random_state"],
    "verbose": ["verbose"],
    **{name: [_COUNT] for name in ("max_iter", "max_fun")},
    **{name: [_POSITIVE] for name in ("learning_rate_init", "epsilon")},
    **{name: [_NON_NEGATIVE] for name in ("alpha", "power_t", "tol")},
    **{name: [_FRACTION] for name in ("validation_fraction", "beta_1", "beta_2", "dropout")},
    **{
        name: ["boolean"]
        for name in ("shuffle", "warm_start", "nesterovs_momentum", "early_stopping")
    },
}
CLASSIFIER_CONSTRAINTS = {**_CONSTRAINTS, "class_weight": [dict, StrOptions({"balanced"}), None]}
REGRESSOR_CONSTRAINTS = {**_CONSTRAINTS, "loss": [StrOptions({"squared_error", "poisson"})]}


FLOATS = (np.dtype(np.float64), np.dtype(np.float32))
# Data of another type or layout is converted this many cells at a time.
CELLS_PER_CHUNK = 2**20


def check_parameters(model: BaseEstimator) -> None:
    """scikit-learn's check takes longer than a small fit, so values that passed are remembered."""
    values, estimator_class = vars(model), model.__class__
    for name in estimator_class._parameter_constraints:
        value = values[name]
        if type(value) in _PLAIN_TYPES:
            _check_parameter_cached(estimator_class, name, value)
        elif not (name == "hidden_layer_sizes" and type(value) in (tuple, list)):
            _check_parameter(estimator_class, name, value)
    if model.dropout and model.solver == "lbfgs":
        raise DensaError("dropout needs solver='adam' or 'sgd': L-BFGS cannot follow a noisy loss.")


def _check_parameter(kind: type[BaseEstimator], name: str, value: Any) -> None:
    validate_parameter_constraints(kind._parameter_constraints, {name: value}, kind.__name__)


_check_parameter_cached = lru_cache(maxsize=1024, typed=True)(_check_parameter)


def hidden_sizes(model: BaseEstimator) -> list[int]:
    given = model.hidden_layer_sizes
    sizes = list(given) if hasattr(given, "__iter__") else [given]
    if not all(isinstance(size, Integral) for size in sizes):
        raise DensaError(f"hidden_layer_sizes must be whole numbers, got {sizes}.")
    if min(sizes, default=1) <= 0:
        raise DensaError(f"hidden_layer_sizes must be > 0, got {sizes}.")
    return [int(size) for size in sizes]


def sum_of_squares(X: Any) -> float:
    """One fast pass, whose result is finite only if every cell is."""
    cells = X if type(X) is np.ndarray else X.data
    return float(np.vdot(cells, cells))


def check_training(model: BaseEstimator, X: Any, y: Any, reset: bool) -> tuple[Any, Any, float]:
    """Return X as contiguous or CSR floats, y as an array, and the sum of X's squares."""
    if _is_ready(model, X, reset) and _is_ready_target(y, len(X)):
        squares = sum_of_squares(X)
        if isfinite(squares):
            if reset:
                vars(model).pop("feature_names_in_", None)
                model.n_features_in_ = X.shape[1]
            return X, y, squares
    X, y = guarded(_validated, X)(model, X, y, reset)
    if y.ndim == 2 and y.shape[1] == 1:
        y = column_or_1d(y, warn=True)
    return X, y, sum_of_squares(X)


def check_features(model: BaseEstimator, X: Any) -> Any:
    """Return X as an array or a CSR matrix of numbers, for a fitted model."""
    if _is_ready(model, X, False) and isfinite(sum_of_squares(X)):
        return X
    return guarded(validate_data, X)(model, X, accept_sparse="csr", reset=False)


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


def _is_ready(model: BaseEstimator, X: Any, reset: bool) -> bool:
    """Whether scikit-learn would return X as it is, provided that it is finite."""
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
    attributes = vars(model)
    return X.shape[1] == attributes.get("n_features_in_") and "feature_names_in_" not in attributes


def _is_ready_target(y: Any, rows: int) -> bool:
    return (
        type(y) is np.ndarray
        and (y.ndim == 1 or (y.ndim == 2 and y.shape[1] > 1))
        and len(y) == rows
        and (y.dtype.kind in "biuU" or (y.dtype in FLOATS and isfinite(sum_of_squares(y))))
    )


def guarded(check: Callable[..., Any], X: Any) -> Callable[..., Any]:
    """Converting a Polars frame can hang in a fork. No other X should cost the import of Polars."""
    if not type(X).__module__.startswith("polars."):
        return check
    from densa.encoding.frames import fork_guarded

    return fork_guarded(check)


def _validated(model: BaseEstimator, X: Any, y: Any, reset: bool) -> tuple[Any, Any]:
    shape: Any = getattr(X, "shape", ())
    if len(shape) == 2 and shape[1] > MAX_COLUMNS and not issparse(X):
        raise DensaError(
            f"X has {shape[1]:,} columns, which is past the limit of {MAX_COLUMNS:,}. "
            "Select fewer, or pass a sparse matrix."
        )
    x_options = {"accept_sparse": "csr", "dtype": FLOATS, "order": "C"}
    y_options = {"multi_output": True, "y_numeric": is_regressor(model)}
    if hasattr(X, "columns") and len(shape) == 2 and shape[0] * shape[1] > CELLS_PER_CHUNK:
        validate_data(model, X, y, reset=reset, skip_check_array=True)
        return check_X_y(_matrix_of(X, x_options), y, estimator=model, **x_options, **y_options)
    return validate_data(model, X, y, reset=reset, **x_options, **y_options)


def _matrix_of(frame: Any, x_options: dict[str, Any]) -> Any:
    """Converted whole, a frame is copied twice: to one type, and then into row order."""

    def chunk(start: int, stop: int) -> Any:
        rows = getattr(frame, "iloc", frame)[start:stop]
        return check_array(rows, ensure_all_finite=False, **x_options)

    first, step = chunk(0, 1), CELLS_PER_CHUNK // 16 // frame.shape[1] + 256
    if issparse(first):
        return frame
    matrix = np.empty(frame.shape, first.dtype)
    for start in range(0, len(matrix), step):
        matrix[start : start + step] = chunk(start, start + step)
    return matrix


def classes_in(y: Any) -> Array:
    """The sorted labels; for an indicator matrix, its column numbers."""
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biufU":
        classes = np.unique(y, return_counts=True)[0]  # With counts it sorts, which is quicker.
        whole = y.dtype.kind != "f" or (classes == np.rint(classes)).all()
        # With more, scikit-learn may want to say that this looks like regression.
        if whole and len(classes) <= max(2, min(len(y) // 2, MAX_CLASSES)):
            return classes
    if "multioutput" in type_of_target(y, input_name="y"):
        raise DensaError(
            "Multioutput target data is not supported with label binarization. "
            "Give y one column of labels, or a column of 0 and 1 for each label."
        )
    return check_class_count(unique_labels(y))


def check_class_count(classes: Array) -> Array:
    if len(classes) > MAX_CLASSES:
        raise DensaError(
            f"y has {len(classes):,} classes, which is past the limit of {MAX_CLASSES:,}. "
            "For a quantity, use MLPRegressor."
        )
    return classes


def class_indices(y: Array, classes: Array) -> Array:
    try:
        indices = classes.searchsorted(y)
        if (classes.take(indices, mode="clip") == y).all():
            return indices
    except TypeError:  # Text among numbers, which the message below shows.
        pass
    raise DensaError(
        "`y` has classes not in `self.classes_`. "
        f"`self.classes_` has {classes}. 'y' has {unique_labels(y)}."
    )
