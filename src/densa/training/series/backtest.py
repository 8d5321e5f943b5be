"""Forecast from past origins, and learn from that how to blend the guesses and how wide to range.

Each origin is forecast by a network that was fitted only to values up to it.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.encoding.columns import Column
from densa.encoding.table import Table
from densa.findings import muted
from densa.model.intervals import USUAL_LEVEL
from densa.model.recipe import Recipe
from densa.model.uncertainty import quantile
from densa.training.building import Arrays, dataset_of_table
from densa.training.dataset import Dataset
from densa.training.ensemble import OnProgress, within
from densa.training.fit import FitOptions, fit
from densa.training.series.lags import GUESSES, Lags, lags_of, window_width
from densa.training.series.panel import Panel

PARTS = ("network", *GUESSES)
_TRAINING_ROWS, _STEPS_AN_ORIGIN, _MOST_WINDOW_CELLS = 40_000, 4, 4_000_000
_FEWEST_ROWS, _MEMBERS, _EPOCHS, _FOLD_STRETCHES = 60, 4, 5, 20
_FITS, _BACKTEST_ROWS, _MOST_SERIES = 2, 30_000, 1_500
_FEWEST_ORIGINS, _MOST_ORIGINS = 6, 60
# In a row's own scale. One wild value must not decide the weights of a network or of a blend.
_LARGEST_ERROR = 15.0
# Every blend in sixths, and the logarithm of its prior weight.
_BLENDS = np.array([own for own in product(range(7), repeat=len(PARTS)) if sum(own) == 6]) / 6
_PRIOR = -5 * np.abs(_BLENDS - [0.5, 0.5, 0, 0, 0, 0]).sum(axis=1)
# What the usual quantiles and an unchanged scale are worth, in independent errors.
_PRIOR_ERRORS, _RIDGE = 5, 10.0


class Forecasts(NamedTuple):
    lags: Lags
    parts: np.ndarray  # a column for each of `PARTS`
    prediction: np.ndarray
    low: np.ndarray
    high: np.ndarray


class Backtested(NamedTuple):
    """`origins` are those of the rows of `past`, before a gap moved any. `shares` are by part."""

    future: Forecasts
    past: Forecasts
    origins: np.ndarray
    shares: np.ndarray
    leans_on_guess: bool


def forecast_panel(
    panel: Panel,
    places: np.ndarray,
    horizon: int,
    recipe: Recipe,
    options: FitOptions,
    seed: int,
    on_progress: OnProgress | None = None,
) -> Backtested:
    """For each series that has a value, at its row of `places`. Tests reach `horizon` ahead."""
    random = np.random.default_rng(seed)
    pool = _training_rows(panel, horizon, random)
    every = np.flatnonzero(panel.last_known[:, -1] >= 0)
    future = lags_of(panel, every, np.full(len(every), panel.length - 1), places[every], horizon)

    cuts = _origins(panel, horizon)
    tested = np.sort(random.permutation(every)[:_MOST_SERIES])
    series, origins = (own.ravel() for own in np.meshgrid(tested, cuts))
    # A series that had ended is not tested on what follows, and neither is one yet to start.
    has_begun = panel.last_known[series, origins] >= 0
    series, origins = series[has_begun], origins[has_begun]
    past, origins = future.take(np.empty(0, int)), origins.astype(int)
    if len(series):
        times = np.minimum(origins[:, None] + np.arange(1, horizon + 1), panel.length)
        past = lags_of(panel, series, origins, times, horizon)
        is_known = ~np.isnan(past.actual)
        past, origins = past.take(is_known), origins.repeat(horizon)[is_known]

    stages = [own for own in np.array_split(cuts, _FITS) if np.isin(own, origins).any()]

    if recipe.loss == "poisson":  # Errors are not counts. Their mean is what a count needs.
        recipe = replace(recipe, loss=None)
    if recipe.name == "tuned":
        recipe = recipe.with_defaults(epochs=_EPOCHS, members=_MEMBERS)

    def network(done: int, training: Lags, rows: Lags) -> np.ndarray:
        """Its forecasts of `rows`. With too little to learn from, they are the smoothing's."""
        progress = within(on_progress, done / (len(stages) + 1), (done + 1) / (len(stages) + 1))
        with muted():
            if (dataset := _dataset_of(training, seed)) is None:
                return rows.guesses[:, 0]
            if (result := fit(dataset, recipe, options, progress)).interrupted:
                raise KeyboardInterrupt
            outputs = result.model.predict_estimates(rows.inputs)
        return np.asarray(np.maximum(rows.guesses[:, 0] + outputs * rows.scale, rows.floor))

    outputs = np.zeros(len(origins))
    for done, stage in enumerate(stages):
        rows = np.isin(origins, stage)
        outputs[rows] = network(done, pool.take(pool.times <= stage[0]), past.take(rows))
    parts = np.column_stack([outputs, past.guesses])
    ahead = np.column_stack([network(len(stages), pool, future), future.guesses])

    errors = _independent_errors(past, horizon)
    shares, leans, blended = _blend(past, parts, origins, horizon, errors, panel.is_median)
    ranged = _ranges(past, blended, errors)
    forecasts = ranged(future, ahead, ahead @ shares), ranged(past, parts, blended)
    return Backtested(*forecasts, origins, shares, leans)


def _training_rows(panel: Panel, horizon: int, random: np.random.Generator) -> Lags:
    """From origins at random, the later ones more often, each with some of its steps."""
    is_known = ~np.isnan(panel.values)
    has_more = np.arange(panel.length) < panel.last_known[:, -1:]
    series, origins = np.nonzero(is_known & has_more)
    if not len(series):
        series, origins = np.nonzero(is_known)
    most = _TRAINING_ROWS // min(horizon, _STEPS_AN_ORIGIN)
    most = min(most, max(_MOST_WINDOW_CELLS // window_width(panel, horizon), 1_000))
    # The smallest of exponential draws, each over its weight, are a weighted sample.
    draws = random.exponential(size=len(series)) / (origins / panel.length + 0.2)
    chosen = np.sort(draws.argsort()[:most])
    count = min(horizon, _TRAINING_ROWS // len(chosen))
    steps = 1 + ((np.arange(count) + random.random((len(chosen), 1))) * horizon / count).astype(int)
    times = np.minimum(origins[chosen, None] + steps, panel.length)
    rows = lags_of(panel, series[chosen], origins[chosen], times, horizon)
    return rows.take(~np.isnan(rows.actual) & (rows.scale > 0))


def _origins(panel: Panel, horizon: int) -> np.ndarray:
    """In the later half of the dates at most. The fewer the series, the further back they reach."""
    dates, count = np.flatnonzero(~np.isnan(panel.values).all(axis=0)), len(panel.values)
    span = max(np.clip(60 / count, 2.5, 30) * horizon, panel.season + horizon, 12)
    span = int(min(span, len(dates) // 2))
    # The future will have a season to go by, and so should the tests, if that leaves enough.
    if len(dates) - panel.season >= max(horizon / 2, 8):
        span = min(span, len(dates) - panel.season)
    if not span:
        return dates[:0]
    number = np.clip(_BACKTEST_ROWS // (count * horizon), _FEWEST_ORIGINS, _MOST_ORIGINS)
    back = np.linspace(span, min(horizon, -(-span // 2)), number).round().astype(int)
    return np.unique(dates[-1 - back])


def _dataset_of(training: Lags, seed: int) -> Dataset | None:
    """To learn the smoothing's errors from, unless there are too few."""
    y = (training.actual - training.guesses[:, 0]) / training.scale
    dates = np.unique(training.times)
    if len(y) < _FEWEST_ROWS or len(dates) < 3 or np.ptp(y) < 1e-6:
        return None
    # Rows of one date have like errors, as do their neighbours, so folds take stretches of dates.
    stretches = dates.searchsorted(training.times) * _FOLD_STRETCHES // len(dates)
    groups = pl.Series(stretches).cast(pl.String).str.zfill(2)  # Groups are sorted as text.
    arrays = Arrays("error", y.clip(-_LARGEST_ERROR, _LARGEST_ERROR), groups=groups)
    columns = tuple(
        Column(cells.name, "number" if cells.dtype.is_numeric() else "category")
        for cells in training.inputs
    )
    table = Table("the lags", training.inputs, columns)
    return dataset_of_table(table, task="regression", seed=seed, arrays=arrays)


def _independent_errors(past: Lags, horizon: int) -> float:
    """Roughly: the steps of one forecast err together, and so in part do the series of one date."""
    dates = len(np.unique(past.times))
    values = len(np.unique(past.series * (past.times.max(initial=0) + 1) + past.times))
    return float(dates * (values / max(dates, 1)) ** 0.7 / horizon**0.5)


def _blend(
    past: Lags, parts: np.ndarray, origins: np.ndarray, horizon: int, errors: float, is_median: bool
) -> tuple[np.ndarray, bool, np.ndarray]:
    """The parts' shares; whether the network was no better than a naive guess; and the past
    forecasts, each blended as only distant origins suggest.

    Blends are averaged by how well they did, so a short backtest moves the shares but little.
    """
    scale, base = np.where(past.scale > 0, past.scale, np.inf), past.guesses[:, 0]
    y = ((past.actual - base) / scale).clip(-_LARGEST_ERROR, _LARGEST_ERROR)
    scaled = (parts - base[:, None]) / scale[:, None]
    cuts, power = np.unique(origins), 1 if is_median else 2
    losses = np.zeros((len(cuts), len(_BLENDS)))
    for number, at in enumerate(origins == cuts[:, None]):
        losses[number] = (np.abs(scaled[at] @ _BLENDS.T - y[at, None]) ** power).sum(0)
    alone = _BLENDS.argmax(axis=0)

    def leans(loss: np.ndarray) -> bool:
        return bool(loss[alone[0]] >= loss[alone[2:4]].min() and len(cuts))

    def shares(among: np.ndarray) -> np.ndarray:
        loss = losses[among].sum(axis=0) + 1e-9
        fits = _PRIOR - errors * among.sum() / max(len(cuts), 1) / power * np.log(loss)
        if among.any() and leans(loss):
            fits[_BLENDS[:, 0] > 1 / 3] = -np.inf
        weights = np.exp(fits - fits.max())
        return np.asarray(weights @ _BLENDS / weights.sum())

    blended = np.zeros(len(origins))
    for cut in cuts:
        blended[origins == cut] = parts[origins == cut] @ shares(np.abs(cuts - cut) > horizon / 2)
    return shares(np.ones(len(cuts), bool)), leans(losses.sum(axis=0)), blended


def _ranges(
    past: Lags, predicted: np.ndarray, errors: float
) -> Callable[[Lags, np.ndarray, np.ndarray], Forecasts]:
    """A regression corrects each row's scale, and quantiles of the past errors multiply that."""
    from scipy.optimize import minimize

    def doubts(rows: Lags, prediction: np.ndarray) -> np.ndarray:
        ours, base = (np.abs(own) + rows.scale + 1e-300 for own in (prediction, rows.guesses[:, 0]))
        return np.column_stack([rows.doubts, np.log(ours / base), np.ones(len(base))])

    usable = past.scale > 0
    x = doubts(past, predicted)[usable]
    gaps = (past.actual - predicted)[usable] / past.scale[usable]
    if not usable.any():
        x, gaps, errors = np.zeros((1, x.shape[1])), np.zeros(1), 0
    centre, lowest, highest = x.mean(axis=0), x.min(axis=0), x.max(axis=0)
    centre[-1], lowest[:2], highest[:2] = 0, -np.inf, np.inf  # Only the steps are extrapolated.
    sizes = np.minimum(np.abs(gaps), np.quantile(np.abs(gaps), 0.98))
    sizes, x = sizes / (sizes.mean() or 1), x - centre
    penalty = _RIDGE / (errors + 1) * (np.arange(x.shape[1]) < x.shape[1] - 1) + 1e-6

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        """Of exponential sizes whose mean is exp(x @ slopes)."""
        ratios = sizes * np.exp(-(logs := x @ slopes).clip(-30, 30))
        gradient = (1 - ratios) @ x / len(x) + penalty * slopes
        return np.mean(logs + ratios) + penalty @ slopes**2 / 2, gradient

    # These bounds keep a range from narrowing with the step.
    bounds = [(0.02, 1), (-1, 1), *[(-3, 3)] * (x.shape[1] - 2)]
    slopes = minimize(loss, np.zeros(x.shape[1]), jac=True, bounds=bounds).x
    tail, usual = (1 - USUAL_LEVEL) / 2, quantile(1 - USUAL_LEVEL)
    found = np.quantile(gaps / np.exp(x @ slopes), [tail, 1 - tail])
    found = (errors * found + _PRIOR_ERRORS * np.array([-usual, usual])) / (errors + _PRIOR_ERRORS)
    below, above = found * quantile(1 - USUAL_LEVEL, errors / 2 + 3) / usual

    def ranged(rows: Lags, parts: np.ndarray, prediction: np.ndarray) -> Forecasts:
        own = doubts(rows, prediction).clip(lowest, highest) - centre
        spread, prediction = rows.scale * np.exp(own @ slopes), np.maximum(prediction, rows.floor)
        down, up = (np.hypot(max(x, 0) * spread, usual * rows.unforeseen) for x in (-below, above))
        low = np.maximum(prediction - down, rows.floor)
        return Forecasts(rows, parts, prediction, low, prediction + up)

    return ranged
