"""Plots of history, forecast and range, for the total and the largest series, and the backtest."""

from collections.abc import Iterator
from typing import Any, NamedTuple, cast

import numpy as np
from matplotlib import dates
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from densa.analysis.forecasting import Backtest, Forecast, series_names
from densa.report.document import Section, TextTable
from densa.report.names import plot_label
from densa.report.plotting import (
    BLUE,
    GREY,
    HALF,
    HEIGHT,
    ORANGE,
    PANEL,
    WIDE,
    add_legend,
    as_svg,
    new_axes,
)
from densa.wording import amount

_LARGEST, _PAST_ORIGINS, _FIRST_STEPS = 6, 6, 14


class _Curve(NamedTuple):
    """The values so far, and (3, steps) predictions, lows and highs."""

    history: np.ndarray
    ahead: np.ndarray
    title: str = ""


def forecast_sections(forecast: Forecast) -> Iterator[Section]:
    panel, count = forecast.panel, len(forecast.panel.values)
    ahead = forecast.predictions[:, -3:].to_numpy().T.reshape(3, count, -1)
    total = _Curve(
        _total(panel.values), ahead[:, 0] if count == 1 else _total_ahead(forecast, ahead)
    )
    note = "The band should hold about 90% of the true values."
    if count > 1:
        note += " It allows for how far the series erred together in the backtest."
        note += " Medians do not add up to the median of a total." * panel.is_median
    wide, narrow = (_history(forecast, total, width) for width in (WIDE, HALF))
    title = f"The total of {count:,} series" if count > 1 else "History and forecast"
    yield Section(title, note, wide, wide=True, narrow_svg=narrow)
    times = forecast.layout.times[panel.length :][:_FIRST_STEPS]
    rows = [[str(time), *map(amount, own)] for time, own in zip(times, total.ahead.T, strict=False)]
    table = TextTable([forecast.calendar.time, "forecast", "low", "high"], rows)
    title = "The total, in figures" if count > 1 else "In figures"
    yield Section(title, "The first steps." * (forecast.horizon > _FIRST_STEPS), table=table)
    if count > 1:
        largest = np.argsort(-np.abs(ahead[0]).sum(axis=1), kind="stable")[:_LARGEST]
        names = zip(largest, series_names(forecast.layout, largest), strict=True)
        curves = (_Curve(panel.values[at], ahead[:, at], name) for at, name in names)
        panels = [_history(forecast, curve, PANEL) for curve in curves]
        yield Section("The largest series", panels=panels, wide=True)
    if forecast.backtest:
        note = "Forecasts from some past dates, beside what followed"
        note += ", added up over the series that were tested." if count > 1 else "."
        yield Section("The backtest", note, _past_forecasts(forecast))
        yield Section("The error by step ahead", svg=_errors(forecast.backtest))


def _total(values: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values).all(axis=0), np.nan, np.nansum(values, axis=0))


def _total_ahead(forecast: Forecast, ahead: np.ndarray) -> np.ndarray:
    """Its margins lie between those of independent errors and of errors that move as one."""
    past, margins = forecast.rows.past, ahead[1:] - ahead[0]
    _, totals = np.unique(forecast.rows.origins + 1j * past.lags.times, return_inverse=True)
    errors = past.lags.actual - past.prediction
    apart, together = errors @ errors, (np.bincount(totals, errors) ** 2).sum()
    as_one = (np.bincount(totals, np.abs(errors)) ** 2).sum()
    correlation = np.clip((together - apart) / (as_one - apart), 0, 1) if as_one > apart else 1
    squares = (1 - correlation) * (margins**2).sum(1) + correlation * margins.sum(1) ** 2
    return np.asarray(
        ahead[0].sum(axis=0) + np.vstack([0 * squares[0], np.sqrt(squares) * [[-1], [1]]])
    )


def _time_axes(forecast: Forecast, size: tuple[float, float]) -> tuple[Axes, np.ndarray]:
    axes, times = new_axes(y=plot_label(forecast.target), size=size), forecast.layout.times
    if times.dtype.is_temporal():
        ticks = cast(Any, dates)  # Matplotlib gives these no types.
        # With under seven at most, some spans fit none of its intervals, and Matplotlib warns.
        most = max(int(size[0]) + 3, 7)
        axes.xaxis.set_major_locator(ticks.AutoDateLocator(minticks=3, maxticks=most))
        axes.xaxis.set_major_formatter(ticks.ConciseDateFormatter(axes.xaxis.get_major_locator()))
    # Months such as 202401 are not evenly spaced as numbers.
    is_even = times.dtype.is_temporal() or forecast.calendar.step.unit == "number"
    numbers = times.to_numpy()
    return axes, numbers if is_even else numbers // 100 + (numbers % 100 - 1) / 12


@as_svg
def _history(forecast: Forecast, curve: _Curve, width: float) -> Axes:
    axes, times = _time_axes(forecast, (width, HEIGHT if width > PANEL else 2.4))
    end, (prediction, low, high) = forecast.panel.length, curve.ahead
    shown = max(4 * len(prediction), 3 * forecast.panel.season, 60 if width > HALF else 36)
    past = slice(max(0, end - shown), end)
    future, few = times[end : end + len(prediction)], "o" * (len(prediction) < 6)
    dots = "." * bool(np.isnan(curve.history[past]).any())
    handles = [
        *axes.plot(times[past], curve.history[past], color=BLUE, marker=dots, markersize=3),
        *axes.plot(future, prediction, color=ORANGE, marker=few, markersize=3),
        axes.fill_between(future, low, high, color=ORANGE, alpha=0.2),
    ]
    axes.set_title(plot_label(curve.title, 40))
    if width > PANEL:
        add_legend(axes, handles, ["history", "forecast", "90% range"])
    return axes


@as_svg
def _past_forecasts(forecast: Forecast) -> Axes:
    axes, times = _time_axes(forecast, (HALF, HEIGHT))
    past, origins = forecast.rows.past, forecast.rows.origins
    cuts = np.unique(origins)
    for cut in cuts[:: -max(1, len(cuts) // _PAST_ORIGINS)]:
        places, at = np.unique(past.lags.times[origins == cut], return_inverse=True)
        handles = [
            axes.plot(times[places], np.bincount(at, own[origins == cut]), ".-", c=colour, ms=3)[0]
            for own, colour in ((past.lags.actual, BLUE), (past.prediction, ORANGE))
        ]
    add_legend(axes, handles, ["actual", "forecast"])
    return axes


@as_svg
def _errors(backtest: Backtest) -> Axes:
    axes = new_axes("steps ahead", "mean absolute error")
    steps, _, *errors, _ = zip(*backtest.steps, strict=True)
    handles = [
        axes.plot(steps, own, color=colour, marker="." * (len(steps) < 30))[0]
        for own, colour in zip(errors, (ORANGE, GREY, BLUE), strict=True)
        if own[0] is not None
    ]
    axes.set_ylim(bottom=0)
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))
    add_legend(axes, handles, ["forecast", "naive", "seasonal naive"][: len(handles)])
    return axes
