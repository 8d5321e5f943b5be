"""Exponential smoothing of many windows of history at once. The network learns what it misses.

A window is a row of values, with NaN in its gaps, whose last value is at the forecast's origin.
Seasons and the effects of known columns are taken out, the rest is smoothed in several ways, and
those are averaged by how well each predicted the window one step ahead.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

_ALPHAS = np.array([0.01, 0.04, 0.1, 0.2, 0.35, 0.55, 0.8, 0.99])
# Without a trend, with a constant drift, and with a damped trend that follows the errors. Each
# has its share of the drift at first, its trend's gain as a share of alpha, and its damping.
_TRENDS = np.array([(0.0, 0.0, 1.0), (1.0, 0.0, 1.0), (1.0, 0.15, 0.93)])
_ALPHA = np.tile(_ALPHAS, len(_TRENDS))[:, None]
_DRIFT, _BETA, _DAMPING = np.repeat(_TRENDS, len(_ALPHAS), axis=0).T[..., None]
_SMOOTHED_STEPS, _MEMORY = 200, 0.985
# The log-likelihoods are scaled down: none of the models is true, so none should win outright.
_TEMPERATURE = 1.5
_CYCLE_DECAY, _RIDGE = 0.9, 3.0
_TINY = 1e-12


class Smoothed(NamedTuple):
    """(windows, steps) for each of the steps asked for, or (windows, 1). Amounts but `forecast`
    are without the seasons and effects, which multiply by `factor` and then add `shift`."""

    forecast: np.ndarray
    factor: np.ndarray
    shift: np.ndarray
    error: np.ndarray  # the root mean square, one step ahead
    growth: np.ndarray  # of that error with the steps
    alpha: np.ndarray
    level: np.ndarray
    levels: np.ndarray  # (windows, 4), from slow to quick
    drift: np.ndarray  # over the steps
    trend: np.ndarray  # the same, by the damped trend
    adjusted: np.ndarray  # the window itself


def smooth(
    values: np.ndarray, known: np.ndarray, steps: np.ndarray, seasons: Sequence[int]
) -> Smoothed:
    """`known` holds (windows, width + steps, columns): the window's, and then each step's.

    Where no value is negative, seasons and effects multiply unless adding fits clearly better.
    """
    added, least = _smoothed(values, *_components(values, known, steps, seasons, False), steps)
    rows = np.flatnonzero(~(values < 0).any(axis=1))
    if not len(rows) or not (seasons or known.shape[2]):
        return added
    own, ahead = values[rows], steps[rows]
    scaled, error = _smoothed(own, *_components(own, known[rows], ahead, seasons, True), ahead)
    is_better = error < 1.03 * least[rows]
    for chosen, other in zip(added, scaled, strict=True):
        chosen[rows[is_better]] = other[is_better]
    return added


def with_seasons_of(
    others: np.ndarray,
    window: np.ndarray,
    values: np.ndarray,
    steps: np.ndarray,
    seasons: Sequence[int],
) -> np.ndarray:
    """Forecasts of `values`, each by the seasons of its `window` among the `others`.

    Those are totals, with little noise, so even one cycle is believed.
    """
    width, ahead = values.shape[1], np.tile(np.arange(1, steps.max() + 1), (len(others), 1))
    factors = _components(others, np.empty((0, 0, 0)), ahead, seasons, True, True)[0]
    factor = np.hstack([factors[window, :width], factors[window[:, None], width - 1 + steps]])
    return _smoothed(values, factor, 0 * factor, steps)[0].forecast


def weighted_mean(values: np.ndarray, weights: np.ndarray | float = 1.0) -> np.ndarray:
    """Along the second axis, which stays. NaN is passed over, and 0 is the mean of nothing."""
    weights = np.where(np.isnan(values), 0, weights)
    total = (np.nan_to_num(values) * weights).sum(axis=1, keepdims=True)
    return np.asarray(total / (weights.sum(axis=1, keepdims=True) + _TINY))


def _components(
    values: np.ndarray,
    known: np.ndarray,
    steps: np.ndarray,
    seasons: Sequence[int],
    multiplies: bool,
    believes_one: bool = False,
) -> tuple[np.ndarray, np.ndarray]:
    """The factor and the shift in each place of the window, and then at each step: by backfitting
    each season, and the known columns, to what the others leave."""
    width = values.shape[1]
    places = np.hstack([np.broadcast_to(np.arange(-width, 0), values.shape), steps - 1])
    periods = [*seasons, *[0] * bool(known.shape[2])]
    parts = np.zeros((len(periods), *places.shape))
    present, y = ~np.isnan(values), np.nan_to_num(values)

    def combined(own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        ones = np.ones(places.shape)
        return ((1 + own).prod(axis=0), 0 * ones) if multiplies else (ones, own.sum(axis=0))

    for _ in range(2):
        for number, period in enumerate(periods):
            factor, shift = (own[:, :width] for own in combined(parts))
            trend = _moving_average((y - shift) * present, factor * present, period or 13)
            factor, shift = (own[:, :width] for own in combined(np.delete(parts, number, 0)))
            gaps, weights = (y - trend * factor - shift) * present, present * 1.0
            if multiplies:
                weights = np.maximum(trend * factor, 0) * present
                gaps = np.where(weights > _TINY, gaps / (weights + _TINY), 0)
            if period:
                season = _season(gaps, weights, period, believes_one)
                part = np.take_along_axis(season, places % period, 1)
            elif multiplies:
                logs = np.log(np.maximum(1 + gaps, 0.1))
                part = np.expm1(_effects(logs, weights > _TINY, known).clip(-3, 3))
            else:
                part = _effects(gaps, present, known)
            parts[number] = np.maximum(part, -1) if multiplies else part
    return combined(parts)


def _moving_average(totals: np.ndarray, weights: np.ndarray, period: int) -> np.ndarray:
    """Of totals / weights, over one period. Near an end it carries on with the window's slope."""
    width = totals.shape[1]
    period, times = min(period, width), np.arange(width)
    first = (weights > 0).argmax(axis=1)[:, None]
    starts = np.minimum(np.maximum(times - period // 2, first), width - period)
    sums = np.pad(np.cumsum([totals, weights, weights * times], axis=2), [(0, 0), (0, 0), (1, 0)])
    sums = np.take_along_axis(sums[..., period:] - sums[..., :-period], starts[None], axis=2)
    mean, centre = np.where(sums[1] > 1e-6, sums[::2] / (sums[1] + _TINY), np.nan)
    trend: np.ndarray = mean + _slope(mean, centre, weights > 0) * (times - centre)
    return np.where(np.isnan(trend), 0, trend)


def _slope(values: np.ndarray, times: np.ndarray, weights: np.ndarray) -> np.ndarray:
    times = times - weighted_mean(times + 0 * values, weights)
    return np.asarray(
        weighted_mean(times * values, weights) / (weighted_mean(times**2, weights) + 1)
    )


def _season(gaps: np.ndarray, weights: np.ndarray, period: int, believes_one: bool) -> np.ndarray:
    """The mean gap in each phase, of which 0 follows the origin, with recent cycles counting more.

    Each harmonic is shrunk by its variance between cycles, which both smooths a long season and
    removes one that is only noise.
    """
    padding = [(0, 0), (-gaps.shape[1] % period, 0)]
    gaps, weights = (np.pad(x, padding).reshape(len(x), -1, period) for x in (gaps, weights))
    weights = weights * _CYCLE_DECAY ** np.arange(gaps.shape[1])[::-1, None]
    shares = weights / (weights.sum(axis=1, keepdims=True) + _TINY)
    means = (shares * gaps).sum(axis=1)
    is_seen = shares.any(axis=1)
    spare = weighted_mean(np.where(is_seen, 1 - (shares**2).sum(axis=1), np.nan))
    residuals = np.fft.rfft(shares * (gaps - means[:, None]))[..., 1:]
    noise = _blurred((np.abs(residuals) ** 2).sum(axis=1)) / (spare + _TINY)
    harmonics = np.fft.rfft(np.where(is_seen, means, weighted_mean(means, is_seen)))[:, 1:]
    power = np.abs(harmonics) ** 2
    gains = (1 - 1.5 * noise / ((power + _blurred(power)) / 2 + _TINY)).clip(0, 1)
    gains = np.where(spare > 0.1, gains, believes_one & (is_seen.mean(1, keepdims=True) > 0.9))
    return np.fft.irfft(np.pad(gains * harmonics, [(0, 0), (1, 0)]), period)


def _blurred(power: np.ndarray) -> np.ndarray:
    """The mean over neighbouring harmonics."""
    reach = max(1, power.shape[1] // 12)
    sums = np.pad(power, [(0, 0), (reach + 1, reach)], "symmetric").cumsum(axis=1)
    return np.asarray((sums[:, 2 * reach + 1 :] - sums[:, : -2 * reach - 1]) / (2 * reach + 1))


def _effects(gaps: np.ndarray, present: np.ndarray, known: np.ndarray) -> np.ndarray:
    """By ridge regression on the known columns, from one step to the next, so that a column is
    not credited with a trend that it only shares."""
    width = gaps.shape[1]
    known = known - weighted_mean(known[:, :width], present[..., None])
    spread = np.sqrt(weighted_mean(known[:, :width] ** 2, present[..., None]))
    known = np.nan_to_num(known / np.where(spread > 1e-6, spread, np.inf))
    both = (present[:, 1:] & present[:, :-1])[..., None]
    x, y = np.diff(known[:, :width], axis=1) * both, np.diff(gaps, axis=1)[..., None] * both
    inverse = np.linalg.inv(x.mT @ x + _RIDGE * np.eye(x.shape[2]))
    slopes = inverse @ (x.mT @ y)
    # A slope within its standard error is shrunk to nothing. Differences overlap, hence the 1.5.
    variance = (
        1.5 * weighted_mean((y - x @ slopes) ** 2, both) * inverse.diagonal(0, 1, 2)[..., None]
    )
    slopes *= (1 - variance / (slopes**2 + _TINY)).clip(0, 1)
    low, high = (f(known[:, :width], axis=1, keepdims=True) for f in (np.min, np.max))
    return np.asarray((known.clip(2 * low, 2 * high) @ slopes)[..., 0])


def _smoothed(
    values: np.ndarray, factor: np.ndarray, shift: np.ndarray, steps: np.ndarray
) -> tuple[Smoothed, np.ndarray]:
    """With the error one step ahead in the values' own units."""
    width = values.shape[1]
    past, factor = factor[:, :width], factor[:, width:]
    # Where a season is near 0, as on a day when a shop is shut, a value says little of the level.
    adjusted = np.where(past > 0.05, (values - shift[:, :width]) / np.maximum(past, 0.05), np.nan)
    recent, past = adjusted[:, -_SMOOTHED_STEPS:], past[:, -_SMOOTHED_STEPS:]
    weights, times = np.where(np.isnan(recent), 0, np.minimum(past, 1)), np.arange(recent.shape[1])
    drift = _slope(recent, times, weights * _MEMORY ** times[::-1])

    shape = len(_ALPHA), len(values)
    level, mass, squares, raw_squares = np.zeros((4, *shape))
    trend, count = _DRIFT * drift.T, np.zeros(len(values))
    for y, weight, size in zip(np.nan_to_num(recent.T), weights.T, past.T, strict=True):
        level += trend
        error, counts = y - level, weight * (mass[0] > 0)
        # The first value sets the level, and the gain then falls to alpha.
        mass = (1 - _ALPHA) * mass + weight
        level += error * weight / (mass + _TINY)
        trend = np.where(mass[0] > 0, _DAMPING * trend + _BETA * _ALPHA * error * counts, trend)
        error *= error * counts
        squares, raw_squares = _MEMORY * squares + error, _MEMORY * raw_squares + error * size**2
        count = _MEMORY * count + counts

    fits = -count / 2 * np.log(squares + _TINY) / _TEMPERATURE - _DRIFT * (0.5 + (_BETA > 0))
    shares = np.exp(fits - fits.max(axis=0))
    shares /= shares.sum(axis=0)

    def mean(of: np.ndarray, models: slice = slice(None)) -> np.ndarray:
        return np.asarray((shares * of)[models].sum(axis=0)[:, None])

    steady, damped = slice(None, -len(_ALPHAS)), slice(-len(_ALPHAS), None)
    phi = _DAMPING[-1]
    damped_steps = (1 - phi**steps) / (1 - phi)
    path = mean(level) + mean(trend, steady) * steps + mean(trend, damped) * damped_steps
    alpha, rows = mean(_ALPHA), np.maximum(count, 1)[:, None]
    growth = np.sqrt(1 + (steps - 1) * (alpha**2 + 1 / rows) * (1 + steps / rows))
    # The errors of amounts grow with their level: as its root for counts, and faster for others.
    usual = weighted_mean(recent, weights * _MEMORY ** times[::-1])
    rise = np.where((values < 0).any(1, keepdims=True), 1, mean(level) / (usual + _TINY))
    smoothed = Smoothed(
        path * factor + shift[:, width:],
        factor,
        shift[:, width:],
        np.sqrt(mean(squares) / rows) * rise.clip(0.3, 3) ** 0.7,
        growth,
        alpha,
        mean(level),
        level[[1, 2, 4, 6]].T,
        drift * steps,
        trend[-4, :, None] * damped_steps,
        adjusted,
    )
    return smoothed, np.sqrt(mean(raw_squares))[:, 0]
