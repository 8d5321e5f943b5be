"""Find a target's trend in time, if it clearly has one.

A network does not continue a line past the times that it saw, so it learns what the trend leaves.
Seasons, a single step and a random walk all look like trends to a least-squares line. So the line
is fitted together with recurring effects, and its slope is tested against errors that may persist.
"""

from dataclasses import replace
from itertools import chain
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.polynomial import Polynomial

from densa.encoding.cells import as_array
from densa.encoding.columns import Column
from densa.encoding.encoder import Encoded, Encoder
from densa.encoding.frames import rows_of
from densa.encoding.kinds import DROPPED
from densa.encoding.numbers import NumberInput
from densa.model.head import Head
from densa.model.offsets import using_column
from densa.model.regression import Count, Regression, Trend

_MOST_ROWS = 50_000
# Rows are pooled into stretches of time, whose errors are nearer to independent than theirs.
_STRETCHES, _FEWEST_STRETCHES = 36, 4
# A knot lies between these shares of the stretches.
_FIRST_KNOT, _LAST_KNOT = 0.25, 0.8
# A line bends if that leaves this share of the squared errors: where they persist, and where not.
_BEND_LEAVES = {True: 0.15, False: 0.6}
_PERSISTENT = 0.4  # the correlation of one stretch's error with the next
# A knot is put where it flatters the line most, so the slope after it must be clearer.
_LEAST_T, _LEAST_T_AFTER_KNOT = 3.0, 5.0
_ROUNDING = 1e-20  # of squared errors, where values are about 1
_BINS, _LEAST_EXPLAINED, _MOST_EFFECTS, _SWEEPS = 12, 0.01, 12, 20


class _Line(NamedTuple):
    """A trend, with the time and the error of each stretch."""

    trend: Trend
    times: np.ndarray
    errors: np.ndarray

    @property
    def squares(self) -> float:
        return float(self.errors @ self.errors) + _ROUNDING

    @property
    def correlation(self) -> float:
        return max(float(self.errors[1:] @ self.errors[:-1]) / self.squares, 0)


class TimeReader:
    """Reads the time column as the offset input that a trend is a function of."""

    def __init__(self, encoder: Encoder, name: str, frame: pl.DataFrame) -> None:
        others = tuple(replace(column, left_out="it is not the time") for column in encoder.columns)
        self._encoder = using_column(Encoder(others, (), ()), name)
        times = as_array(self._encoder.read(frame, quietly=True).cells[name])
        first, last = float(np.nanmin(times)), float(np.nanmax(times))
        # A missing time is encoded as 0, and so counts as the last.
        self.input = NumberInput(name, "trend", last, last - first or 1.0, first, last)
        self._encoder = replace(self._encoder, number_inputs=(self.input,))

    def times(self, frame: pl.DataFrame) -> np.ndarray:
        return self._encoder.encode(frame, quietly=True).numbers[:, 0]


def with_trend(
    head: Head,
    encoder: Encoder,
    name: str,
    frame: pl.DataFrame,
    values: np.ndarray,
    weights: np.ndarray,
) -> tuple[Head, TimeReader | None]:
    """The head with any trend that these rows have, and if they have one, a reader of times."""
    column = encoder.by_name[name]
    if not isinstance(head, Regression) or head.offset or not _can_carry_trend(column):
        return head, None
    time_reader, least = TimeReader(encoder, name, frame), values.min()
    if len(values) > _MOST_ROWS:
        rows = np.random.default_rng(0).choice(len(values), _MOST_ROWS, replace=False)
        frame, values, weights = rows_of(frame, rows), values[rows], weights[rows]
    inputs = encoder.encode(frame, quietly=True)
    # A count's trend is a factor about 1. Squares of extreme amounts would overflow.
    unit = (values.mean() if isinstance(head, Count) else np.abs(values).max()) or 1.0
    times = time_reader.times(frame).astype(np.float64)
    trend = _find_trend(head, times, values / unit, weights, inputs)
    if trend is None:
        return head, None
    unit = 1.0 if isinstance(head, Count) else unit
    level, slope, bend = (float(unit * own) for own in (trend.level, trend.slope, trend.bend))
    floor = 0.0 if least == 0 else None
    return replace(head, trend=Trend(name, level, slope, bend, trend.knot, floor)), time_reader


def _can_carry_trend(column: Column) -> bool:
    """A count of days is left out as an identifier, but is a time all the same."""
    if column.direction:  # A trend could run against it.
        return False
    if column.holds == "names":
        return column.left_out != DROPPED
    return column.holds in ("numbers", "dates") and column.is_feature and not column.is_clock


def _find_trend(
    head: Regression, times: np.ndarray, values: np.ndarray, weights: np.ndarray, inputs: Encoded
) -> Trend | None:
    stretch_of_row = _bins(times, _STRETCHES)
    stretches = [np.flatnonzero(stretch_of_row == k) for k in range(stretch_of_row.max() + 1)]
    if len(stretches) < _FEWEST_STRETCHES:
        return None
    low, high = np.quantile(values, [0.01, 0.99], method="nearest")
    values = np.clip(values, 2 * low - high, 2 * high - low)  # A wild value would tilt the line.
    t = np.array([np.average(times[rows], weights=weights[rows]) for rows in stretches])
    effects = _recurring(inputs, times, values)

    def backfit(knots: np.ndarray) -> _Line:
        """An additive model: the line, and the effects of the season, the store and so on."""

        def line_of(series: np.ndarray) -> _Line:
            y = [head.constant_outputs(series[rows], weights[rows])[0] for rows in stretches]
            lines = (_fit_line(t, np.array(y), knot) for knot in knots.tolist())
            return min(lines, key=lambda line: line.squares)

        line, adjusted = line_of(values), values
        for _ in range(_SWEEPS if effects else 0):
            fitted = line.trend.at(times)
            for bins in effects:
                rest = adjusted - fitted
                adjusted = adjusted - _bin_means(bins, rest - rest.mean())
            line = line_of(adjusted)
        return line

    line = backfit(t[:1])
    if len(t) >= 3 * _FEWEST_STRETCHES:
        bent = backfit(t[int(_FIRST_KNOT * len(t)) : int(_LAST_KNOT * len(t))])
        if bent.squares < _BEND_LEAVES[bent.correlation > _PERSISTENT] * line.squares:
            line = bent
    return line.trend if _has_slope(line) and line.squares < _step_squares(line) else None


def _fit_line(t: np.ndarray, y: np.ndarray, knot: float) -> _Line:
    terms = np.column_stack([np.ones(len(t)), t, np.minimum(t - knot, 0)])
    level, slope, bend = np.linalg.lstsq(terms, y)[0].tolist()
    trend = Trend("", level, slope, bend, knot)
    return _Line(trend, t, y - trend.at(t))


def _step_squares(line: _Line) -> float:
    """What two levels, with the best place for the step between them, would leave."""
    y = line.errors + line.trend.at(line.times)
    squares = (y[:k].var() * k + y[k:].var() * (len(y) - k) for k in range(1, len(y)))
    return float(min(squares)) + _ROUNDING


def _has_slope(line: _Line) -> bool:
    """A t-test of the slope after the knot."""
    errors, later = line.errors, line.times[line.times >= line.trend.knot]
    count, correlation = len(errors), line.correlation
    is_bent = len(later) < count
    if is_bent or correlation > _PERSISTENT:
        # As for a random walk's drift. Errors that cycle show it by being close again at some lag.
        step_variance = min(
            np.mean((errors[lag:] - errors[:-lag]) ** 2) / (lag * (1 - lag / count) ** 2)
            for lag in range(1, count // 2)
        )
        variance = step_variance * len(later) / np.ptp(later) ** 2
    else:
        variance = line.squares / (count - 2) / (later.var() * len(later))
        variance *= (1 + correlation) / (1 - correlation)
    least = (_LEAST_T_AFTER_KNOT if is_bent else _LEAST_T) * (1 + 4 / (count - 2))
    return bool(line.trend.slope**2 > least**2 * variance)


def _recurring(inputs: Encoded, times: np.ndarray, values: np.ndarray) -> list[np.ndarray]:
    """Each row's bin, for the inputs that say most about the values in both halves of the time."""
    errors, is_late = values - Polynomial.fit(times, values, 2)(times), times > np.median(times)
    useful: list[tuple[float, np.ndarray]] = []
    levels = (np.unique(column, return_inverse=True)[1] for column in inputs.codes.T)
    for bins in chain((_bins(column, _BINS) for column in inputs.numbers.T), levels):
        # An input that follows time, such as the year, would take the trend for itself.
        if _bin_means(bins, times).var() < times.var() / 2 and _recurs(bins, errors, is_late):
            useful.append((_bin_means(bins, errors).var(), bins))
            useful = sorted(useful, key=lambda pair: -pair[0])[:_MOST_EFFECTS]
    return [bins for _, bins in useful]


def _bins(column: np.ndarray, most: int) -> np.ndarray:
    """Each row's bin, of about as many rows as any other. Equal values share one."""
    _, value_of_row, counts = np.unique(column, return_inverse=True, return_counts=True)
    if len(counts) <= most:
        return value_of_row
    bin_of_value = (counts.cumsum() - counts) * most // len(column)
    return np.unique(bin_of_value, return_inverse=True)[1][value_of_row]


def _bin_means(bins: np.ndarray, series: np.ndarray) -> np.ndarray:
    return np.asarray((np.bincount(bins, series) / np.bincount(bins))[bins])


def _recurs(bins: np.ndarray, series: np.ndarray, is_late: np.ndarray) -> bool:
    """Whether the bins' means in each half of the time say anything of the other half."""
    cells, size = 2 * bins + is_late, 2 * bins.max() + 2
    means = np.bincount(cells, series, size) / (np.bincount(cells, minlength=size) + 1)
    errors = series - means[cells ^ 1]
    return bool(errors @ errors < (1 - _LEAST_EXPLAINED) * (series @ series))
