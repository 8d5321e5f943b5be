"""How far a score could be off by chance, and whether two scores on the same rows differ.

Every score is a ratio of weighted sums over rows, or the mean of such ratios over the classes.
Its first-order expansion gives each row an influence. Influences are summed within units, such as
a patient's rows or a stretch of time, and the squares of those sums add up to the variance.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from statistics import NormalDist
from typing import Any, Literal, NamedTuple

import numpy as np

USUAL_ERROR_RATE = 0.05
# Units are numbered below this. Those that share a number count as one, which biases nothing.
MOST_UNITS = 1 << 18
_FEWEST_STRETCHES, _MOST_STRETCHES = 5, 20
_FEWEST_DEGREES = 5
# However many rows show it, an error is not called larger unless it is this many times another.
_LEAST_RATIO = 1.05

# A share is from 0 to 1, an error is above 0, and what is explained is 1 less an error's share.
Unit = Literal["share", "error", "explained", "cost", "signed"]
Interval = tuple[float, float]


class Outcomes(NamedTuple):
    """Rows as they are scored: amounts, or class numbers with the `classes`' `probabilities`.

    Each of the `units` numbers the rows so that those which are not independent share a number.
    """

    actual: np.ndarray
    predicted: np.ndarray
    weights: np.ndarray
    probabilities: np.ndarray = np.empty((0, 0))
    classes: Sequence[Any] = ()
    units: tuple[np.ndarray, ...] = ()

    def take(self, rows: np.ndarray) -> "Outcomes":
        estimates = self.probabilities[rows] if self.classes else self.probabilities
        units = tuple(own[rows] for own in self.units)
        actual, predicted, weights = self.actual[rows], self.predicted[rows], self.weights[rows]
        return Outcomes(actual, predicted, weights, estimates, self.classes, units)

    def __call__(self) -> list["Outcomes"]:
        """Rows in memory serve as `Blocks` too, of which they are the only one."""
        return [self]


# Each call goes through all the rows again.
Blocks = Outcomes | Callable[[], Iterable[Outcomes]]


class Terms(NamedTuple):
    """What each row adds to a ratio, which is then raised to the `power` and multiplied by `scale`.

    With a class number as `key` there is a ratio for each class. Arrays of shape (2, rows) let a
    row add to two. `step` is the most that one row can add to `top`, if there is such a bound.
    """

    top: np.ndarray
    bottom: np.ndarray | float = 1.0
    key: np.ndarray | int = 0
    step: float = 0.0
    power: float = 1.0
    scale: float = 1.0


class Measured(NamedTuple):
    """A value, half the width of its interval, and the rows that it is from."""

    value: float
    margin: float
    rows: int

    def is_clearly_larger(self, other: "Measured") -> bool:
        """Of two errors on different rows, by their ratio.

        Few rows may lack the rare large errors, and so understate both the error and its margin.
        So each side's margin is at least what the other's would be with as many rows.
        """
        if not self.value > _LEAST_RATIO * other.value > 0:
            return False
        per_row = np.max([own.margin / own.value * math.sqrt(own.rows) for own in (self, other)])
        margin = per_row * math.sqrt(1 / self.rows + 1 / other.rows)
        return bool(math.log(self.value / other.value) > margin)


class Estimate(NamedTuple):
    """`influences` are by row, and then by each kind of unit. One row moves it by up to `step`."""

    value: float
    unit: Unit
    higher_is_better: bool
    influences: tuple[np.ndarray, ...] = ()
    step: float = 0.0

    @property
    def design_effect(self) -> float:
        """How many rows tell as much as one independent row would."""
        rows, *units = (_deviation(own) for own in self.influences)
        if not rows > 0:
            return len(self.influences[0]) / min(map(len, self.influences))
        return (max([rows, *units]) / rows) ** 2

    def margin(self, error_rate: float) -> float:
        """Half an interval's width, by whichever kind of unit gives the widest."""
        (rows, *units), z = self.influences, quantile(error_rate)
        by_row = z * _deviation(rows) if self.step > 0 else _by_t(rows, error_rate)
        return float(np.max([by_row, *(_by_t(own, error_rate) for own in units)]))

    def measured(self, error_rate: float) -> Measured:
        """A few rows can all be right by luck and show no variance, so the margin adds a step."""
        margin = math.hypot(self.margin(error_rate), quantile(error_rate) * self.step)
        return Measured(self.value, margin, len(self.influences[0]))


class Difference(NamedTuple):
    """One score less another. `is_better` is None if chance could explain it."""

    value: float
    interval: Interval
    is_better: bool | None


class Ratios:
    """The first pass over the rows, which gives the value. The second gives the influences."""

    def __init__(self, parts: Iterable[tuple[Outcomes, Terms]]) -> None:
        sums: Any = 0.0
        for rows, terms in parts:
            key, top, bottom = _weighted(rows, terms)
            each = top, bottom, bottom * rows.weights
            count = max(1, len(rows.classes))
            sums = sums + np.array([np.bincount(key.ravel(), x.ravel(), count) for x in each])
        tops, bottoms, squares = sums
        is_present, self._terms = bottoms > 0, terms
        # How much a class's top counts in the mean of the ratios.
        self._parts = 1 / np.where(is_present, bottoms * is_present.sum(), np.inf)
        self._ratios = tops * self._parts * is_present.sum()
        self._mean = float(tops @ self._parts) if is_present.any() else math.nan
        self.value: float = terms.scale * self._mean**terms.power
        typical_weights = squares * self._parts * is_present.sum()
        self.step = terms.scale * terms.step * _deviation(typical_weights * self._parts)

    def influences(self, parts: Iterable[tuple[Outcomes, Terms]]) -> tuple[np.ndarray, ...]:
        sums: dict[int, np.ndarray] = {}
        start, power = 0, self._terms.power
        slope = self._terms.scale * power * (self._mean ** (power - 1) if self._mean else 1.0)
        for rows, terms in parts:
            key, top, bottom = _weighted(rows, terms)
            by_row = slope * ((top - self._ratios[key] * bottom) * self._parts[key]).sum(axis=0)
            numbers = (start + np.arange(len(by_row))) % MOST_UNITS
            start, each = start + len(by_row), (by_row, rows.weights)
            for kind, units in enumerate([numbers, *rows.units]):
                old = sums.get(kind, np.zeros((2, 0)))
                known = old.shape[1]
                sums[kind] = np.array([np.bincount(units, x, known) for x in each])
                sums[kind][:, :known] += old
        return tuple(totals[weights > 0] for totals, weights in sums.values())


def _weighted(rows: Outcomes, terms: Terms) -> Sequence[np.ndarray]:
    weights = rows.weights[None]
    return np.broadcast_arrays(terms.key, terms.top * weights, terms.bottom * weights)


def interval(estimate: Estimate) -> Interval:
    value, margin, z = estimate.value, estimate.margin(USUAL_ERROR_RATE), quantile(USUAL_ERROR_RATE)
    if math.isnan(value + margin):
        return math.nan, math.nan
    if estimate.unit == "share":
        return _wilson(value, margin, z**2 * estimate.step * estimate.design_effect)
    if estimate.unit == "error":
        return _by_factors(value, margin)
    if estimate.unit == "explained":
        low, high = _by_factors(1 - value, margin)
        return 1 - high, 1 - low
    margin = math.hypot(margin, z * estimate.step)
    return max(value - margin, 0 if estimate.unit == "cost" else -math.inf), value + margin


def difference(one: Estimate, other: Estimate) -> Difference:
    """A paired test, for two estimates from the same rows. One with no influences is exact.

    Errors are compared by their ratio, whose logarithm is much nearer to normal.
    """
    gap, by_ratio = one.value - other.value, one.unit == "error" and min(one.value, other.value) > 0
    ours, theirs = (one.value, other.value) if by_ratio else (1.0, 1.0)
    others = other.influences or [0 * own for own in one.influences]
    paired = tuple(a / ours - b / theirs for a, b in zip(one.influences, others, strict=True))
    margin = one._replace(influences=paired).measured(USUAL_ERROR_RATE).margin
    low, high = gap - margin, gap + margin
    if by_ratio:
        low, high = (end - theirs for end in _by_factors(ours, margin * ours))
    is_clear = low > 0 or high < 0
    return Difference(gap, (low, high), (gap > 0) == one.higher_is_better if is_clear else None)


def _by_t(influences: np.ndarray, error_rate: float) -> float:
    """Where a few units hold most of the variance, it has fewer degrees of freedom."""
    count, deviation = len(influences), _deviation(influences)
    if count < 2 or not deviation > 0:
        return math.nan if count < 2 else deviation
    excess = float(np.sum((influences / deviation) ** 4)) - 1 / count
    satterthwaite = 2 / max(excess, 1e-12)
    degrees = min(count - 1, max(satterthwaite, _FEWEST_DEGREES))
    return quantile(error_rate, degrees) * deviation * math.sqrt(count / (count - 1))


def _deviation(influences: np.ndarray) -> float:
    unit = float(np.abs(influences).max(initial=0)) or 1.0  # Extreme squares would overflow.
    return unit * float(np.linalg.norm(influences / unit))


def quantile(error_rate: float, degrees: float = math.inf) -> float:
    """Student's t, two-sided, by Peizer and Pratt's approximation. SciPy is slow to import."""
    z = -NormalDist().inv_cdf(error_rate / 2)
    if degrees == 1:
        return 1 / math.tan(math.pi * error_rate / 2)
    if degrees == math.inf:
        return z
    exponent = z**2 * (degrees - 5 / 6) / (degrees - 2 / 3 + 0.1 / degrees) ** 2
    return math.sqrt(degrees * math.expm1(exponent))


def _by_factors(value: float, margin: float) -> Interval:
    factor = math.exp(min(margin / value, 100)) if value > 0 else 1.0
    return value / factor, value * factor


def _wilson(share: float, margin: float, pull: float) -> Interval:
    centre, half = (share + pull / 2) / (1 + pull), math.hypot(margin, pull / 2) / (1 + pull)
    return max(0.0, centre - half), min(1.0, centre + half)


def wilson_interval(share: float, rows: int) -> Interval:
    """The 95% interval of a proportion. Unlike ±2 standard errors, it holds near 0 and 1."""
    pull = quantile(USUAL_ERROR_RATE) ** 2 / rows
    return _wilson(share, math.sqrt(pull * share * (1 - share)), pull)


def stretches(times: np.ndarray, among: np.ndarray | None = None) -> np.ndarray:
    """Each row's stretch of time, where `among` is a sample of all the times.

    A stretch has about as many dates as there are stretches, so that neighbours are little alike.
    """
    distinct = np.unique(times if among is None else among)
    count = min(len(distinct), max(_FEWEST_STRETCHES, math.isqrt(len(distinct))), _MOST_STRETCHES)
    return distinct[np.arange(1, count) * len(distinct) // count].searchsorted(times, "right")
