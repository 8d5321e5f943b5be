"""How much each row counts."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from densa.errors import DensaError
from densa.model.targets import Classes


def sample_weights(given: Any, rows: int) -> np.ndarray:
    if given is None:
        return np.ones(rows)
    weights = np.asarray(given, np.float64)
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise DensaError(f"sample_weight has shape {weights.shape}, but there are {rows} rows.")
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise DensaError("sample_weight must be finite, and no weight may be negative.")
    if not weights.any():
        raise DensaError("sample_weight is all zero: at least one weight must be above zero.")
    return weights


def class_weights(
    given: Any, target: Classes, numbers: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """A weight per class. "balanced" makes every class weigh the same in all."""
    labels = target.classes.tolist()
    if isinstance(given, str) and given == "balanced":
        totals = np.bincount(numbers, weights, len(labels))
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    if not isinstance(given, Mapping):
        raise DensaError(f'class_weight must be "balanced" or a weight by label, not {given!r}.')
    for label, weight in given.items():
        if label not in labels:
            raise DensaError(f'class_weight names {label!r}, which is no class of "{target.name}".')
        if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
            raise DensaError(f"the class weight of {label!r} must be 0 or more, not {weight!r}.")
    return np.array([given.get(label, 1.0) for label in labels], np.float64)
