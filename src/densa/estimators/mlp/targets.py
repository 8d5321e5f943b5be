"""Labels to the numbers that the engine trains on, and outputs back to labels and scores."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.class_weight import compute_class_weight
from sklearn.utils.multiclass import type_of_target, unique_labels

from densa.errors import DensaError
from densa.limits import MAX_CLASSES
from densa.network.activations import Array


def classes_in(y: Any) -> Array:
    """The sorted labels; for an indicator matrix, its column numbers."""
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in "biufU":
        classes = np.unique(y)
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


def class_numbers(y: Array, classes: Array) -> Array:
    try:
        numbers = classes.searchsorted(y)
        if (classes.take(numbers, mode="clip") == y).all():
            return numbers
    except TypeError:  # Text among numbers, which the message below shows.
        pass
    raise DensaError(
        "`y` has classes not in `self.classes_`. "
        f"`self.classes_` has {classes}. 'y' has {unique_labels(y)}."
    )


def indicators(y: Any, classes: Array) -> Array:
    if len(classes_in(y)) != len(classes):
        raise DensaError(f"y has {y.shape[1]} columns, but the model has {len(classes)} labels.")
    return (y.toarray() if issparse(y) else y) != 0


def class_weighted(
    class_weight: Any, classes: Array, numbers: Array, weights: Array | None
) -> Array:
    """The factor on each class's rows. "balanced" gives every class the same total weight."""
    if class_weight == "balanced":
        totals = np.bincount(numbers, weights, len(classes))
        # A class may have no weight to scale.
        return totals.sum() / (len(classes) * np.where(totals > 0, totals, np.inf))
    factors = compute_class_weight(class_weight, classes=classes, y=classes[numbers])
    if not (np.isfinite(factors).all() and factors.min() >= 0):
        raise DensaError(f"class_weight must be finite and not negative, got {class_weight}.")
    return factors


def decisions(outputs: Array, output: str) -> Array:
    """A class number for each row, or with several labels, a row of 0 and 1."""
    if output == "softmax":
        return outputs.argmax(axis=1)
    chosen = (outputs > 0.5).astype(np.intp)
    return chosen[:, 0] if chosen.shape[1] == 1 else chosen


def score_of(outputs: Array, output: str, targets: Array, weights: Array | None) -> float:
    """Accuracy or R², as `score` gives them, without its checks. NaN after divergence."""
    if output in ("sigmoid", "softmax"):
        right = (decisions(outputs, output).reshape(targets.shape) == targets).all(axis=1)
        return float(np.average(right, weights=weights))
    if not np.isfinite(outputs).all():
        return np.nan
    targets = targets.astype(float)
    with np.errstate(all="ignore"):
        errors = np.average((targets - outputs) ** 2, axis=0, weights=weights)
        centre = np.average(targets, axis=0, weights=weights)
        spreads = np.average((targets - centre) ** 2, axis=0, weights=weights)
        return float(np.where(spreads > 0, 1 - errors / spreads, errors == 0).mean())
