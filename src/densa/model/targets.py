"""What a model predicts, and how that is put to a network."""

from dataclasses import dataclass

import numpy as np

from densa.errors import DensaError
from densa.limits import MAX_CLASSES


@dataclass(frozen=True, eq=False)
class Classes:
    """Labels in sorted order. Two classes share one output unit, which stands for the second."""

    name: str
    classes: np.ndarray

    @property
    def units(self) -> int:
        return len(self.classes) if len(self.classes) > 2 else 1

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Each label's class number."""
        number_of = {label: number for number, label in enumerate(self.classes.tolist())}
        try:
            return np.array([number_of[label] for label in y.tolist()], np.int64)
        except KeyError as error:
            raise DensaError(
                f'"{self.name}" has the class {error.args[0]!r}, which no training row has.'
            ) from None


@dataclass(frozen=True)
class Quantity:
    """A network learns (y - centre) / spread. Predictions stay within any `low` and `high`."""

    name: str
    centre: float
    spread: float
    low: float | None = None
    high: float | None = None

    units = 1

    def encode(self, y: np.ndarray) -> np.ndarray:
        return (finite_numbers(y, self.name) - self.centre) / self.spread

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        values = outputs * self.spread + self.centre
        return values if self.low is None else np.clip(values, self.low, self.high)


def learn_classes(y: np.ndarray, name: str) -> Classes:
    if any(label is None or label != label for label in set(y.tolist())):
        raise DensaError(f'"{name}" has missing labels (NaN or None). Leave those rows out.')
    try:
        classes = np.array(sorted(set(y.tolist())), y.dtype) if y.dtype == object else np.unique(y)
    except TypeError:
        raise DensaError(f'"{name}" mixes text and numbers. Give labels of one type.') from None
    if len(classes) < 2:
        raise DensaError(f'"{name}" has only one class, so there is nothing to tell apart.')
    if len(classes) > MAX_CLASSES:
        raise DensaError(
            f'"{name}" has {len(classes):,} classes, past the limit of {MAX_CLASSES:,}. '
            "If it is a quantity, use regression."
        )
    return Classes(name, classes)


def learn_quantity(y: np.ndarray, name: str, *, bounded: bool) -> Quantity:
    values = finite_numbers(y, name)
    unit = np.abs(values).max() or 1.0  # Squares of extreme values would overflow.
    centre, spread = (values / unit).mean() * unit, (values / unit).std() * unit
    bounds = (float(values.min()), float(values.max())) if bounded else (None, None)
    return Quantity(name, float(centre), float(spread or unit * 1e-9), *bounds)


def finite_numbers(y: np.ndarray, name: str) -> np.ndarray:
    try:
        values = np.asarray(y, np.float64)
    except (TypeError, ValueError):
        raise DensaError(f'"{name}" is not all numbers, so it needs classification.') from None
    if not np.isfinite(values).all():
        row = np.flatnonzero(~np.isfinite(values))[0] + 1
        raise DensaError(f'"{name}" is NaN or infinite in row {row}. Leave such rows out.')
    return values
