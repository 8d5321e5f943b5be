"""The page of `explain`."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from densa.report.explanation import health_table, importance_table
from densa.report.pages.canvas import (
    COLOURS,
    GREY,
    HALF,
    SLANTED,
    WIDE,
    add_legend,
    brief,
    new_axes,
    plot,
)
from densa.report.pages.parts import Grid, Page, Section
from densa.report.text import amount
from densa.study.explanation import Explanation, Importance, Response
from densa.wording import counted, listed

MOST_BARS, MOST_CURVES, PANELS_ACROSS = 20, 6, 3
LETTERS_ACROSS_A_PANEL = 36


def explanation_page(explanation: Explanation) -> Page:
    details = [
        f"Its {explanation.loss} on {explanation.rows:,} rows is {amount(explanation.baseline)}."
    ]
    if units := sum(layer.units for layer in explanation.layers):
        idle = sum(layer.dead + layer.saturated for layer in explanation.layers)
        details.append(f"Dead or saturated: {idle:,} of {counted(units, 'hidden unit')}.")
    return Page("Explaining a model", _conclusion(explanation), details, [*_sections(explanation)])


def _conclusion(explanation: Explanation) -> str:
    leading = [own for own in explanation.importances[:3] if own.mean > own.sd]
    if not leading:
        return f"No column clearly matters: shuffling one hardly raises the {explanation.loss}."
    return (
        f"The model leans most on {listed([own.column for own in leading])}. Shuffling "
        f"{'the first' if leading[1:] else 'it'} raises the {explanation.loss} from "
        f"{amount(explanation.baseline)} to {amount(explanation.baseline + leading[0].mean)}."
    )


def _sections(explanation: Explanation) -> Iterator[Section]:
    importances = explanation.importances
    note = "With one sd either side. Columns that say the same thing share their importance."
    if len(importances) > MOST_BARS:
        note += f" These are the top {MOST_BARS} of {len(importances):,}."
    yield Section("Importance", note, _bars(importances[:MOST_BARS], explanation.loss))
    note = f"The rise in {explanation.loss} when the column is shuffled, and its sd over shuffles."
    yield Section("Every column", note, grid=Grid(*importance_table(importances)))
    if explanation.responses:
        note = "The mean answer if every row had this value. It shows the model, not a cause."
        if len(explanation.outputs) > MOST_CURVES:
            note += f" Of {len(explanation.outputs):,} classes, the {MOST_CURVES} that move most."
        yield Section("Response curves", note, _responses(explanation), wide=True)
    if explanation.layers:
        note = "A dead unit never fires, and a saturated one is stuck where its curve is flat."
        yield Section(
            "Hidden units", note, grid=Grid(*health_table(explanation.layers), left=[0, 1])
        )


@plot
def _bars(importances: Sequence[Importance], loss: str) -> Axes:
    places = range(len(importances))
    axes = new_axes(f"rise in {loss} when shuffled", size=(HALF, 1 + 0.2 * len(places)))
    means, sds = np.array([(own.mean, own.sd) for own in importances]).T
    axes.barh(places, means, xerr=sds, error_kw={"linewidth": 1})
    axes.axvline(0, color=GREY, linewidth=0.8)
    axes.set_yticks(places, [brief(own.column) for own in importances])
    axes.set_ylim(len(places) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    return axes


@plot
def _responses(explanation: Explanation) -> Axes:
    responses, is_chance = explanation.responses, explanation.task == "classification"
    movement = np.max([np.ptp(response.curves, axis=0) for response in responses], axis=0)
    curves = np.sort(np.argsort(-movement, kind="stable")[:MOST_CURVES])
    names = [brief(explanation.outputs[curve], 20) for curve in curves]
    answer = "probability" if curves.size > 1 else f'P("{names[0]}")' if is_chance else names[0]
    rows = -(-len(responses) // PANELS_ACROSS)
    figure = Figure((WIDE, 0.3 + 2.7 * rows))
    for place, response in enumerate(responses):
        first = figure.axes[0] if place else None
        axes = figure.add_subplot(rows, PANELS_ACROSS, place + 1, sharey=first)
        _response(axes, response, curves)
        axes.set_ylabel("" if place % PANELS_ACROSS else answer)
    if curves.size > 1:
        add_legend(axes, list(axes.lines), names)
    return axes


def _response(axes: Axes, response: Response, curves: np.ndarray) -> None:
    places = np.arange(len(response.values))
    x = response.values if response.kind == "number" else places
    joined = "" if response.kind == "category" else "-"
    for curve, colour in zip(curves, COLOURS, strict=False):
        axes.plot(x, response.curves[:, curve], f"o{joined}", color=colour, ms=3 if joined else 6)
    axes.set_title(brief(response.column, 36), weight="bold")
    axes.grid(axis="y", color=GREY, alpha=0.25)
    if response.kind == "number":
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        return
    names = [brief(value, 19) for value in response.values]
    crowded = len(names) * (max(map(len, names)) + 1) > LETTERS_ACROSS_A_PANEL
    axes.set_xticks(places, names, size=8, **(SLANTED if crowded else {}))
    axes.set_xlim(-0.5, len(places) - 0.5)
