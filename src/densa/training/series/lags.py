"""The table that a forecast's network learns from: a row for each series, origin and step ahead.

A row is made only of its series' window of history up to the origin, and of what is known ahead.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from densa.training.series.panel import Panel
from densa.training.series.smoothing import smooth, weighted_mean, with_seasons_of

GUESSES = ("smoothing", "naive", "seasonal_naive", "typical", "shared_season")
_CYCLES, _LONG_CYCLES, _LONG_SEASON, _NARROWEST = 12, 4, 200, 100
_LAGS, _CELLS_AT_A_TIME = 6, 400_000
_LARGEST_INPUT = 30.0


class Lags(NamedTuple):
    """The network learns (actual - smoothing) / scale. `guesses` has a column for each of
    `GUESSES`. Times are places in the panel, and `actual` is NaN where it is not known."""

    inputs: pl.DataFrame
    series: np.ndarray
    origins: np.ndarray
    times: np.ndarray
    actual: np.ndarray
    guesses: np.ndarray
    scale: np.ndarray
    floor: np.ndarray  # 0 if the series has never been negative, and else -inf
    doubts: np.ndarray  # what an error's size may go by: first the step, and its growth with that
    unforeseen: np.ndarray  # the usual effect of known columns that a future row lacks

    def take(self, rows: np.ndarray) -> "Lags":
        rows = np.flatnonzero(rows) if rows.dtype == bool else rows
        return Lags(self.inputs[rows], *(own[rows] for own in self[1:]))


def window_width(panel: Panel, horizon: int) -> int:
    cycles = [m * (_CYCLES if m < _LONG_SEASON else _LONG_CYCLES) for m in panel.seasons]
    return min(max(_NARROWEST, 4 * horizon, *cycles), panel.length)


def lags_of(
    panel: Panel, series: np.ndarray, origins: np.ndarray, times: np.ndarray, horizon: int
) -> Lags:
    """For each series and origin, the rows of its `times`: (origins, steps).

    An origin in a gap moves back to the series' last value before it, of which there must be one.
    """
    origins, width = panel.last_known[series, origins], window_width(panel, horizon)
    cells = (width + times.shape[1]) * (1 + (panel.known.shape[2] + panel.past.shape[2]) // 2)
    count = -(-len(series) * cells // _CELLS_AT_A_TIME)
    pieces = (np.array_split(own, min(count, len(series))) for own in (series, origins, times))
    parts = [_lags(panel, horizon, *own) for own in zip(*pieces, strict=True)]
    inputs, *arrays = zip(*parts, strict=True)
    return Lags(pl.concat(inputs), *map(np.concatenate, arrays))


def _lags(
    panel: Panel, horizon: int, series: np.ndarray, origins: np.ndarray, times: np.ndarray
) -> Lags:
    series, origins, width = series[:, None], origins[:, None], window_width(panel, horizon)
    places, steps = origins + np.arange(1 - width, 1), times - origins

    def window(of: np.ndarray) -> np.ndarray:
        cells = of[series, np.maximum(places, 0)].astype(float)
        cells[places < 0] = np.nan
        return np.asarray(cells)

    values, known = window(panel.values), window(panel.known)
    size = weighted_mean(np.abs(values))
    unit = np.where(size > 0, size, 1)
    values /= unit
    ahead = panel.known[series, times]
    smoothed = smooth(values, np.hstack([known, ahead]), steps, panel.seasons)
    is_positive = panel.first_negative[series] > origins
    base = np.where(is_positive, np.maximum(smoothed.forecast, 0), smoothed.forecast)
    shared = base
    if panel.seasons:
        _, firsts, number = np.unique(origins[:, 0], return_index=True, return_inverse=True)
        others = np.where(places[firsts] < 0, np.nan, panel.common[places[firsts].clip(0)])
        shared = with_seasons_of(others, number, values, steps, panel.seasons)
        shared = np.where(is_positive, np.maximum(shared, 0), base)
    rows = (~np.isnan(values)).sum(axis=1, keepdims=True)
    # A few values say little of the noise, so it is taken to be a share of their size.
    error = np.hypot(smoothed.error, 0.3 / rows**2 + 1e-6)
    deviation = error * smoothed.growth
    scale = deviation * np.maximum(smoothed.factor, 0.1)
    lacks, unforeseen = np.isnan(ahead) & (times >= panel.length)[..., None], np.zeros(steps.shape)
    if (at := lacks.any(axis=(1, 2))).any():
        others = np.where(lacks.any(axis=1, keepdims=True), 0, np.hstack([known, ahead]))
        blind = smooth(values[at], others[at], steps[at], panel.seasons)
        added = np.sqrt(np.maximum(blind.error**2 - smoothed.error[at] ** 2, 0))
        unforeseen[at] = added * blind.factor * lacks[at].any(axis=2)

    def back(of: np.ndarray, period: int, cycles: int = 1) -> np.ndarray:
        """The latest values in the same phase as each step."""
        at = width - 1 + steps - period * (cycles - 1 - (-steps // period))
        return np.where(at >= 0, np.take_along_axis(of, np.maximum(at, 0), 1), np.nan)

    naive = seasonal = values[:, -1:] + 0 * steps
    for cycles in (3, 2, 1) if panel.season else ():
        seasonal = np.where(np.isnan(found := back(values, panel.season, cycles)), seasonal, found)
    recent = values[:, -max(24, 2 * panel.season) :]
    typical = np.nanmedian(recent, 1, keepdims=True) if panel.is_median else weighted_mean(recent)
    adjusted, level = smoothed.adjusted, smoothed.level
    latest = np.pad(adjusted, [(0, 0), (_LAGS, 0)], constant_values=np.nan)[:, -_LAGS:]
    doubts = [
        np.log(steps),
        np.log(smoothed.growth),
        np.log(rows),
        np.log(error / (np.abs(level) + error)),
        np.log(0.3 + np.sqrt(weighted_mean(np.diff(latest) ** 2)) / error),
        np.log(np.maximum(smoothed.factor, 0.1)),
    ]
    inputs = [
        *doubts,
        *((own[:, None] - level) / deviation for own in (*latest.T, *smoothed.levels.T)),
        *((guess - base) / scale for guess in (naive, seasonal, typical, shared, 0)),
        smoothed.drift / deviation,
        smoothed.trend / deviation,
        (weighted_mean(adjusted) - level) / deviation,
        (base - level * smoothed.factor - smoothed.shift) / scale,
        (base - level) / scale,
        smoothed.alpha,
        weighted_mean(np.where(np.isnan(recent), np.nan, recent == 0)),
    ]
    for period in panel.seasons:
        # What the season's index missed in this phase, in each of the last cycles.
        usual = weighted_mean(adjusted[:, -period:]), weighted_mean(adjusted[:, -2 * period :])
        inputs += [(back(adjusted, period, 1 + n) - usual[n]) / deviation for n in (0, 1)]
    decay, as_given = 0.85 ** np.arange(width)[::-1], [own[times] for own in panel.calendar]
    for column, past in enumerate(np.moveaxis(np.dstack([known, window(panel.past)]), 2, 0)):
        mean = weighted_mean(past)
        spread = np.sqrt(weighted_mean((past - mean) ** 2))
        if column < known.shape[2]:
            now, before = ahead[..., column], panel.known[series, times - 1, column]
            as_given.append(np.where(np.isnan(now), mean, now))
        else:
            now, before = past[:, -1:], back(past, horizon)
        spread = np.where(spread > 1e-6 * np.abs(mean), spread, np.inf)
        inputs += [(now - own) / spread for own in (mean, weighted_mean(past, decay), before)]

    def flat(own: np.ndarray) -> np.ndarray:
        return np.broadcast_to(own, steps.shape).ravel()

    numbers = [flat(np.nan_to_num(own).clip(-_LARGEST_INPUT, _LARGEST_INPUT)) for own in inputs]
    numbers += map(flat, as_given)
    frame = pl.DataFrame({f"lag {n}": own.astype(np.float32) for n, own in enumerate(numbers)})
    is_past = times < panel.length
    return Lags(
        frame.hstack([cells.gather(flat(series)) for cells in panel.attributes]),
        flat(series),
        flat(origins),
        flat(times),
        flat(np.where(is_past, panel.values[series, times * is_past], np.nan)),
        np.column_stack([flat(guess * unit) for guess in (base, naive, seasonal, typical, shared)]),
        flat(scale * size),
        flat(np.where(is_positive, 0, -np.inf)),
        np.column_stack([flat(own) for own in doubts]),
        flat(unforeseen * size),
    )
