"""What a forecast found in its table, and how it did in the backtest."""

from collections.abc import Iterator

import numpy as np

from densa import report
from densa.analysis.forecasting import Backtest, Forecast
from densa.model.intervals import USUAL_LEVEL
from densa.report.document import Document, Part, Plots, Section, TextTable
from densa.report.inspection import left_out_columns
from densa.wording import amount, counted, listed

_MOST_STEPS_SHOWN = 12
_PART_NAMES = {
    "network": "the network",
    "smoothing": "exponential smoothing",
    "naive": "the last value",
    "seasonal_naive": "the value a season earlier",
    "typical": "the recent average",
    "shared_season": "smoothing with the seasons that the series share",
}


def build_document(forecast: Forecast) -> Document:
    found, verdict = list(what_was_found(forecast)), list(how_it_did(forecast))
    table = _errors_by_step(forecast.backtest) if forecast.backtest else None
    note = "Mean absolute errors of forecasts from past dates, made only of what was known then."
    parts: list[Part] = [
        Section(above=found),
        Plots(lambda: report.forecast_plots.forecast_sections(forecast)),
        Section("Errors by step ahead" if table else "", note, table=table, below=verdict),
    ]
    title = f"A forecast of {listed([forecast.target])}"
    return Document(parts, title, " ".join(verdict[:2]), [*found, *verdict[2:]])


def what_was_found(forecast: Forecast) -> Iterator[str]:
    (time, step, series), panel, layout = forecast.calendar, forecast.panel, forecast.layout
    each = f"{len(panel.values):,} series ({listed(series)})" if series else "one series"
    lengths = " and ".join(map(str, panel.seasons))
    seasons = f"seasons of {lengths} steps" if lengths else "no season"
    last, first, end = layout.times.gather(panel.length + np.array([-1, 0, forecast.horizon - 1]))
    yield f"Found {each}, with a row every {step.name} in {listed([time])}, and {seasons}."
    yield (
        f"The last value is at {last}. The forecast is the "
        f"{'median' if panel.is_median else 'mean'}, from {first} to {end}."
    )
    if layout.known:
        yield f"Known ahead: {listed(layout.known, 8)}."
    if layout.past:
        yield f"Used only as they stood when a forecast was made: {listed(layout.past, 8)}."
    yield from left_out_columns([c for c in forecast.columns if c.name not in (time, *series)])


def how_it_did(forecast: Forecast) -> Iterator[str]:
    if (backtest := forecast.backtest) is None:
        yield "The history is too short for a backtest."
        return
    scores, guess = backtest.scores, backtest.baseline
    yield (
        f"From {counted(len(backtest.origins), 'past date')}, forecasts were off by "
        f"{amount(scores['mae'])} on average, against {amount(guess['mae'])} for guessing "
        f"{guess['name']}." + ("" if backtest.beats_guess else " That is not clearly better.")
    )
    yield f"Expect these to be off by about {amount(backtest.expected['mae'])}, on average."
    yield f"About {USUAL_LEVEL:.0%} of the true values should lie from low to high."
    shares = sorted(forecast.shares.items(), key=lambda part: -part[1])
    blend = ", ".join(f"{own:.0%} {_PART_NAMES[name]}" for name, own in shares if own >= 0.005)
    yield f"The forecast is {blend}."


def _errors_by_step(backtest: Backtest) -> TextTable:
    steps = backtest.steps
    shown = np.unique(np.linspace(0, len(steps) - 1, _MOST_STEPS_SHOWN).round().astype(int))
    guesses = ["naive", "seasonal naive"][: 1 + (steps[0].seasonal_naive is not None)]
    rows = [
        [
            own.step,
            *(amount(error) for error in own[2:5] if error is not None),
            f"{own.coverage:.0%}",
        ]
        for own in (steps[at] for at in shown)
    ]
    return TextTable(["steps ahead", "mean error", *guesses, "in range"], rows, left=())
