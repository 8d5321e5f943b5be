"""Forecast each series of a table, and say from a backtest how far to trust that."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.analysis.result import Result, as_json
from densa.encoding.cells import as_array, as_text, unnamed
from densa.encoding.columns import Column, find_columns, name_beside, unique_names
from densa.encoding.table import Table
from densa.errors import DensaError
from densa.findings import carries_findings, note, warn
from densa.model.intervals import BOUNDS, USUAL_LEVEL
from densa.model.metrics import Metric
from densa.model.recipe import Recipe
from densa.model.uncertainty import Outcomes, difference, interval, stretches
from densa.training.calendars import Calendar, times_of
from densa.training.ensemble import OnProgress
from densa.training.fit import FitOptions
from densa.training.series.backtest import PARTS, Backtested, forecast_panel
from densa.training.series.keys import calendar_of, time_column
from densa.training.series.panel import Layout, Panel, panel_of
from densa.wording import counted, listed, setting, shown

GUESS_NAMES = {"naive": "the last value", "seasonal_naive": "the value a season earlier"}
_MOST_FORECASTS, _LONGEST_HORIZON, _FEW_TESTED = 20_000_000, 10_000, 30


class StepErrors(NamedTuple):
    """Mean absolute errors so many steps ahead, and the share of the values within their range."""

    step: int
    rows: int
    mae: float
    naive: float
    seasonal_naive: float | None
    coverage: float


class Backtest(NamedTuple):
    """`scores` are named as a test's are. `baseline` is the better of the naive guesses.

    `expected` has the errors at the series' present size, which may have grown since the tests.
    """

    origins: list[Any]
    steps: list[StepErrors]
    scores: dict[str, Any]
    baseline: dict[str, Any]
    beats_guess: bool
    expected: dict[str, Any]

    def figures(self) -> dict[str, Any]:
        by_step = [own._asdict() for own in self.steps]
        others = {"baseline": self.baseline, "beats_guess": self.beats_guess, "steps": by_step}
        others |= {"expected": self.expected, "origins": list(map(_plain, self.origins))}
        return dict(as_json(self.scores | others))


@dataclass(frozen=True, repr=False)
class Forecast(Result):
    """The `rows` forecast the `panel` at its `places`, which have a row for each series."""

    target: str
    calendar: Calendar
    horizon: int
    columns: tuple[Column, ...]
    panel: Panel = field(compare=False)
    layout: Layout = field(compare=False)
    places: np.ndarray = field(compare=False)
    rows: Backtested = field(compare=False)

    @cached_property
    def predictions(self) -> pl.DataFrame:
        """The series' and the time's columns, `prediction`, `low` and `high`."""
        layout, places, has_values = self.layout, self.places, self.panel.last_known[:, -1] >= 0
        amounts = np.empty((3, *places.shape))
        amounts[:, has_values] = np.reshape(self.rows.future[2:], (3, -1, places.shape[1]))
        # A series with no history could be like any of the others.
        shares = 0.5, (1 - USUAL_LEVEL) / 2, (1 + USUAL_LEVEL) / 2
        for own, share in zip(amounts, shares, strict=True):
            own[~has_values] = np.quantile(own[has_values], share, axis=0)
        series = np.arange(len(places)).repeat(places.shape[1])
        cells = [*(own.gather(series) for own in layout.keys), layout.times.gather(places.ravel())]
        added = ["prediction", *BOUNDS]
        names = [name_beside(own.name, added) for own in cells]
        cells += [pl.Series(own.ravel()) for own in amounts]
        return pl.DataFrame(dict(zip(unique_names(names + added), cells, strict=True)))

    @cached_property
    def backtest(self) -> Backtest | None:
        """None if the history is too short for one."""
        return _backtest(self.panel, self.layout, self.rows) if len(self.rows.origins) else None

    @property
    def shares(self) -> dict[str, float]:
        """Of the network and of each guess, in the blend that is the forecast."""
        return dict(zip(PARTS, self.rows.shares.round(3).tolist(), strict=True))

    def figures(self) -> dict[str, Any]:
        return {
            "target": self.target,
            "time": self.calendar.time,
            "step": self.calendar.step.name,
            "series": list(self.calendar.series),
            "seasons": list(self.panel.seasons),
            "horizon": self.horizon,
            "known_ahead": self.layout.known,
            "shares": self.shares,
            "backtest": self.backtest and self.backtest.figures(),
            "predictions": [
                {name: _plain(cell) for name, cell in row.items()}
                for row in self.predictions.iter_rows(named=True)
            ],
        }

    def __repr__(self) -> str:
        return f"<Forecast of {len(self.panel.values):,} series, {counted(self.horizon, 'step')}>"


@carries_findings
def forecast_table(
    table: Table,
    time: str | None,
    series: Sequence[str] | None,
    horizon: int | None,
    recipe: Recipe,
    options: FitOptions,
    seed: int = 0,
    on_progress: OnProgress | None = None,
    as_given: pl.DataFrame | None = None,
) -> Forecast:
    """`table` has a target, and keeps the rows in which that is blank. What is None is worked out.

    The result's series and times are spelled and typed as in any frame `as_given`.
    """
    target, names = str(table.target), [column.name for column in table.columns]
    time = time_column(table.frame, table.columns) if time is None else table.find(time)
    if series is not None:
        found = (find_columns([own], names, table.name) for own in series)
        series = list(dict.fromkeys(n for own in found for n in sorted(own, key=names.index)))
    if len({target, time, *(series or ())}) < 2 + len(series or ()):
        raise DensaError("the target, the time and the series must all be different columns.")
    given = unnamed((table.frame if as_given is None else as_given)[time])
    frame, rows, are_months = _dated_rows(table, time, given)
    calendar = calendar_of(frame, table.columns, time, series)
    y = _amounts(frame[target], table.name)
    horizon = _checked_horizon(horizon, calendar, times_of(frame[time]), y)
    panel, layout = panel_of(frame, table.columns, y, calendar, horizon, recipe.loss == "absolute")
    if len(panel.values) * horizon > _MOST_FORECASTS:
        raise DensaError(f"that is over {_MOST_FORECASTS:,} forecasts. Lower {setting('horizon')}.")
    if as_given is not None:
        firsts = rows[np.unique(layout.series, return_index=True)[1]]
        keys = [as_given[name].gather(firsts) for name in calendar.series]
        layout = layout._replace(keys=pl.DataFrame(keys))
    times = unnamed(layout.times)
    if are_months:
        times = times.dt.strftime("%Y%m").cast(pl.Int64)
    elif isinstance(given.dtype, pl.Datetime):
        zone = "UTC" if _is_zoned_clock(given) else given.dtype.time_zone
        times = times.cast(pl.Datetime).dt.replace_time_zone(zone).cast(given.dtype)
    layout = layout._replace(times=times.alias(time))
    places = np.tile(panel.length + np.arange(horizon), (len(panel.values), 1))
    ahead = forecast_panel(panel, places, horizon, recipe, options, seed, on_progress)
    forecast = Forecast(target, calendar, horizon, table.columns, panel, layout, places, ahead)
    tell_of_forecast(forecast)
    return forecast


def _is_zoned_clock(times: pl.Series) -> bool:
    """Such times are counted in UTC, as a local clock repeats an hour each autumn."""
    return bool(getattr(times.dtype, "time_zone", None)) and times.dt.time().n_unique() > 2


def _dated_rows(table: Table, time: str, given: pl.Series) -> tuple[pl.DataFrame, np.ndarray, bool]:
    """The rows that have a time, their numbers, and whether it was a month such as 202401."""
    frame = table.frame
    if _is_zoned_clock(given):
        frame = frame.with_columns(
            given.dt.convert_time_zone("UTC").dt.replace_time_zone(None).alias(time)
        )
    times = times_of(frame[time])
    rows = np.flatnonzero(np.isfinite(times))
    if len(rows) <= len(times) / 2 or frame[time].dtype == pl.Time:
        example = as_text(unnamed(frame[time])).drop_nulls().head(1).to_list()
        raise DensaError(
            f"{setting('time')} needs dates or numbers, but {listed([time])} holds "
            f"{listed(example) or 'none'}."
        )
    if len(rows) < len(times):
        lacking, first = len(times) - len(rows), table.place(int(np.isnan(times).argmax()))
        message = f"left out {counted(lacking, 'row')} with no {listed([time])} ({first})."
        warn("no_time", message, time)
        frame, times = frame[rows], times[rows]
    years, months = np.divmod(times, 100)
    are_months = not frame[time].dtype.is_temporal() and bool(
        np.all((years >= 1900) & (years < 2200) & np.isin(months, range(1, 13)))
        and months.max() > 4
    )
    if are_months:
        dates = (12 * (years - 1970) + months - 1).astype(int).astype("M8[M]").astype("M8[D]")
        frame = frame.with_columns(pl.Series(time, dates))
    return frame, rows, are_months


def _amounts(cells: pl.Series, source: str) -> np.ndarray:
    if cells.count() and not cells.dtype.is_numeric():
        example = listed(as_text(unnamed(cells)).drop_nulls().head(1).to_list())
        raise DensaError(f"a forecast is of numbers, but {listed([cells.name])} holds {example}.")
    if not cells.count() or np.isnan(y := as_array(cells)).all():
        raise DensaError(f"the target {listed([cells.name])} has no values in {source}.")
    return y


def _checked_horizon(given: Any, calendar: Calendar, times: np.ndarray, y: np.ndarray) -> int:
    """Unless it is given, it covers the dates after the last value."""
    if given is None:
        steps = calendar.step.since(times[~np.isnan(y)].max(), times)
        if not (given := len(np.unique(steps[steps > 0]))):
            raise DensaError(f"say how many steps to forecast, with {setting('horizon')}.")
    if not isinstance(given, Integral) or not 0 < int(given) <= _LONGEST_HORIZON:
        raise DensaError(
            f"{setting('horizon')} is a number of steps from 1 to {_LONGEST_HORIZON:,}, "
            f"not {given!r}."
        )
    return int(given)


def _backtest(panel: Panel, layout: Layout, rows: Backtested) -> Backtest:
    lags, parts, predicted, low, high = rows.past
    actual, names = lags.actual, [*GUESS_NAMES][: 1 + bool(panel.season)]
    guesses = {name: parts[:, PARTS.index(name)] for name in names}
    errors = {name: np.abs(own - actual) for name, own in ({"mae": predicted} | guesses).items()}
    is_within, steps = (low <= actual) & (actual <= high), lags.times - rows.origins
    by_step = []
    for step in np.unique(steps).tolist():
        at = steps == step
        means = {name: float(own[at].mean()) for name, own in errors.items()}
        row = means["mae"], means["naive"], means.get("seasonal_naive")
        by_step.append(StepErrors(step, int(at.sum()), *row, float(is_within[at].mean())))

    best = min(guesses, key=lambda name: errors[name].mean())
    outcomes = Outcomes(actual, predicted, np.ones(len(actual)), units=(stretches(lags.times),))
    ours, theirs = (
        {name: Metric(name).estimate(own) for name in ("rmse", "mae", "r2")}
        for own in (outcomes, outcomes._replace(predicted=guesses[best]))
    )
    ranges = {"confidence_level": USUAL_LEVEL, "coverage": float(is_within.mean())}
    scores = {
        "rows": len(actual),
        **{name: own.value for name, own in ours.items()},
        **{f"{name}_interval": interval(own) for name, own in ours.items()},
        "interval": ranges | {"median_width": float(np.median(high - low))},
    }
    baseline = {"name": GUESS_NAMES[best]} | {name: own.value for name, own in theirs.items()}
    measure = "mae" if panel.is_median else "rmse"
    is_better = difference(ours[measure], theirs[measure]).is_better is True
    origins = layout.times.gather(np.unique(rows.origins)).to_list()
    expected: dict[str, Any] = {}
    now, then = rows.future.high - rows.future.low, high - low
    for name, power in (("mae", 1), ("rmse", 2)):
        ratio = (np.mean(now**power) / np.mean(then**power)) ** (1 / power) if then.any() else 1
        expected[name] = float(ours[name].value * ratio)
        expected[f"{name}_interval"] = [float(end * ratio) for end in interval(ours[name])]
    return Backtest(origins, by_step, scores, baseline, is_better, expected)


def tell_of_forecast(forecast: Forecast) -> None:
    panel, layout, keys = forecast.panel, forecast.layout, forecast.calendar.series
    last, has_value = panel.last_known[:, -1], ~np.isnan(panel.values)

    def some(chosen: np.ndarray) -> str:
        return f"{chosen.sum():,} series ({listed(series_names(layout, chosen.nonzero()[0]), 3)})"

    if (last < 0).any():
        message = f"{some(last < 0)} had no value, and got the middle of the others' forecasts."
        warn("no_history", message, *keys, private=True)
    if (has_ended := (last >= 0) & (last < panel.length - 1)).any():
        note(
            "ended_early",
            f"{some(has_ended)} ended early, and so got a forecast from further back. "
            "If one has stopped for good, leave it out of any total.",
            *keys,
            private=True,
        )
    after_the_last = (panel.length - 1 - last[last >= 0]).sum()
    if gaps := int(((panel.last_known >= 0) & ~has_value).sum() - after_the_last):
        advice = "" if (panel.values == 0).any() else " If they mean 0, give each a row with 0."
        note("gaps", f"the series have {counted(gaps, 'gap')}, taken as unknown.{advice}")
    ahead = panel.known[:, panel.length : panel.length + forecast.horizon]
    if lacking := int(np.isnan(ahead).any(axis=2).sum()):
        note(
            "not_known_ahead",
            f"for {counted(lacking, 'forecast')} the table lacks some of {listed(layout.known)}, "
            "so the series' usual values stand in, and the ranges are wider.",
            *layout.known,
        )
    lags, origins = forecast.rows.past.lags, forecast.rows.origins
    if len(np.unique(lags.times + 1j * lags.series)) < _FEW_TESTED:
        warn("short_history", "the history is short, so the errors and the ranges are rough.")
    if not len(origins):
        return
    if (reach := int((lags.times - origins).max())) < forecast.horizon:
        warn(
            "untested_steps",
            f"the history is too short to test more than {counted(reach, 'step')} ahead, so the "
            "ranges beyond that are extrapolated.",
        )
    if forecast.rows.leans_on_guess:
        note(
            "leans_on_guess",
            "in the backtest the network was no better than a naive guess, so the forecast leans "
            f"on guesses: the network's share is {forecast.shares['network']:.0%}.",
        )


def series_names(layout: Layout, series: np.ndarray) -> list[str]:
    cells = [as_text(unnamed(own).gather(series)).fill_null("") for own in layout.keys]
    return [shown(", ".join(row)) for row in zip(*cells, strict=True)]


def _plain(cell: Any) -> Any:
    return cell.isoformat() if hasattr(cell, "isoformat") else cell
