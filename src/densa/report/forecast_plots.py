"""Plots of history, forecast and range, for the total and the largest series, and the backtest."""

from collections.abc import Iterator

import numpy as np

from densa.analysis.forecasting import Backtest, Forecast, series_names
from densa.report.document import Section, TextTable, plot_label
from densa.report.plotting import BLUE, GREY, HALF, HEIGHT, ORANGE, PANEL, WIDE, Plot
from densa.wording import amount

_LARGEST, _PAST_ORIGINS, _FIRST_STEPS = 6, 6, 14


def forecast_sections(forecast: Forecast) -> Iterator[Section]:
    panel, count = forecast.panel, len(forecast.panel.values)
    ahead = forecast.predictions[:, -3:].to_numpy().T.reshape(3, count, -1)
    history = np.where(np.isnan(panel.values).all(axis=0), np.nan, np.nansum(panel.values, axis=0))
    total = ahead[:, 0] if count == 1 else _total_ahead(forecast, ahead)
    note = "The band should hold about 90% of the true values."
    if count > 1:
        note += " It allows for how far the series erred together in the backtest."
        note += " Medians do not add up to the median of a total." * panel.is_median
    wide, narrow = (_history(forecast, history, total, width) for width in (WIDE, HALF))
    title = f"The total of {count:,} series" if count > 1 else "History and forecast"
    yield Section(title, note, narrow, wide_svg=wide)
    times = forecast.layout.times[panel.length :][:_FIRST_STEPS]
    rows = [[str(time), *map(amount, own)] for time, own in zip(times, total.T, strict=False)]
    table = TextTable([forecast.calendar.time, "forecast", "low", "high"], rows)
    title = "The total, in figures" if count > 1 else "In figures"
    yield Section(title, "The first steps." * (forecast.horizon > _FIRST_STEPS), table=table)
    if count > 1:
        largest = np.argsort(-np.abs(ahead[0]).sum(axis=1), kind="stable")[:_LARGEST]
        names = zip(largest, series_names(forecast.layout, largest), strict=True)
        panels = [_history(forecast, panel.values[n], ahead[:, n], PANEL, own) for n, own in names]
        yield Section("The largest series", panels=panels, wide=True)
    if forecast.backtest:
        note = "Forecasts from some past dates, beside what followed"
        note += ", added up over the series that were tested." if count > 1 else "."
        yield Section("The backtest", note, _past_forecasts(forecast))
        yield Section("The error by step ahead", svg=_errors(forecast.backtest))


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


def _time_plot(forecast: Forecast, size: tuple[float, float]) -> tuple[Plot, np.ndarray]:
    plot, times = Plot(y=plot_label(forecast.target), size=size), forecast.layout.times
    if times.dtype.is_temporal():
        # With under seven at most, some spans fit none of its intervals, and Matplotlib warns.
        plot.date_ticks(3, max(int(size[0]) + 3, 7))
    # Months such as 202401 are not evenly spaced as numbers.
    is_even = times.dtype.is_temporal() or forecast.calendar.step.unit == "number"
    numbers = times.to_numpy()
    return plot, numbers if is_even else numbers // 100 + (numbers % 100 - 1) / 12


def _history(
    forecast: Forecast, history: np.ndarray, ahead: np.ndarray, width: float, title: str = ""
) -> str:
    """`ahead` is (3, steps): predictions, lows and highs."""
    plot, times = _time_plot(forecast, (width, HEIGHT if width > PANEL else 2.4))
    end, (prediction, low, high) = forecast.panel.length, ahead
    shown = max(4 * len(prediction), 3 * forecast.panel.season, 60 if width > HALF else 36)
    past = slice(max(0, end - shown), end)
    future, few = times[end : end + len(prediction)], "o" * (len(prediction) < 6)
    dots = "." * bool(np.isnan(history[past]).any())
    handles = [
        *plot.plot(times[past], history[past], color=BLUE, marker=dots, markersize=3),
        *plot.plot(future, prediction, color=ORANGE, marker=few, markersize=3),
        plot.fill_between(future, low, high, color=ORANGE, alpha=0.2),
    ]
    plot.set_title(plot_label(title, 32, lines=3))
    if width > PANEL:
        plot.add_legend(handles, ["history", "forecast", "90% range"])
    return plot.svg()


def _past_forecasts(forecast: Forecast) -> str:
    plot, times = _time_plot(forecast, (HALF, HEIGHT))
    past, origins = forecast.rows.past, forecast.rows.origins
    cuts = np.unique(origins)
    for cut in cuts[:: -max(1, len(cuts) // _PAST_ORIGINS)]:
        places, at = np.unique(past.lags.times[origins == cut], return_inverse=True)
        handles = [
            plot.plot(times[places], np.bincount(at, own[origins == cut]), ".-", c=colour, ms=3)[0]
            for own, colour in ((past.lags.actual, BLUE), (past.prediction, ORANGE))
        ]
    plot.add_legend(handles, ["actual", "forecast"])
    return plot.svg()


def _errors(backtest: Backtest) -> str:
    plot = Plot("steps ahead", "mean absolute error")
    steps, _, *errors, _ = zip(*backtest.steps, strict=True)
    handles = [
        plot.plot(steps, own, color=colour, marker="." * (len(steps) < 30))[0]
        for own, colour in zip(errors, (ORANGE, GREY, BLUE), strict=True)
        if own[0] is not None
    ]
    plot.set_ylim(bottom=0)
    plot.locator_params("x", nbins=6, integer=True)
    plot.add_legend(handles, ["forecast", "naive", "seasonal naive"][: len(handles)])
    return plot.svg()
