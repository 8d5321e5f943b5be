"""The page of `search`."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.patches import Rectangle

from densa.report.evaluation import conclusion
from densa.report.pages.canvas import (
    HALF,
    ORANGE,
    WIDE,
    add_legend,
    brief,
    label_log_axis,
    name_cells,
    new_axes,
    plot,
    write_cell,
)
from densa.report.pages.parts import Grid, Page, Section
from densa.report.pages.training import training_details, training_sections
from densa.report.search import trial_table, winning_flags
from densa.report.text import amount
from densa.study.search import Search, Trial
from densa.wording import counted

MOST_SIZES, MOST_RATES, MOST_RATES_IN_HALF_A_PAGE = 14, 14, 6


def search_page(search: Search) -> Page:
    training, trials = search.training, counted(len(search.trials), "trial")
    best = f"The best of {trials} is {winning_flags(search)}. " if search.axes else ""
    chosen = (
        f"It was chosen by its validation {search.loss}, {amount(search.best.validation_loss)}."
    )
    return Page(
        f'Searching for a model of "{training.model.target.name}"',
        best + conclusion(training.evaluation, training.scored_on),
        [chosen, *training_details(training)],
        [*_search_sections(search), *training_sections(training)],
    )


def _search_sections(search: Search) -> Iterator[Section]:
    loss = f"validation {search.loss}"
    yield _heatmap_section(search, loss)
    finished = [trial for trial in search.trials if not trial.failure]
    note = "A dot for each trial that did not diverge. Lower left is better."
    yield Section("Score against time", note, _loss_against_time(finished, loss))
    note = f"Ranked by {loss}. What follows this table is of the winner."
    if search.best.test_score is not None:
        note += " * Not used for choosing: the best of many test scores flatters its trial."
    yield Section("Trials", note, grid=Grid(*trial_table(search), left=[1]), wide=True)


def _heatmap_section(search: Search, loss: str) -> Section:
    # The trials are ranked, so the first at each size, rate or cell is its best. One that
    # failed has only the settings that the user gave.
    cells: dict[tuple[Any, Any], Trial] = {}
    for trial in search.trials:
        size, rate = trial.recipe.hidden, trial.recipe.learning_rate
        size = search.best.recipe.hidden if size is None else size
        cells.setdefault((size, rate or search.best.recipe.learning_rate), trial)
    sizes, rates = (list(dict.fromkeys(settings)) for settings in zip(*cells, strict=True))
    note = f"The {loss}: darker is better, and the winner is framed."
    if len(cells) < len(search.trials):
        note += " A cell is the best of its trials."
    if len(sizes) > MOST_SIZES or len(rates) > MOST_RATES:
        note += f" At most the best {MOST_SIZES} sizes and {MOST_RATES} rates are drawn."
    sizes = sorted(sizes[:MOST_SIZES], key=lambda size: (len(size), size))
    wide = len(rates) > MOST_RATES_IN_HALF_A_PAGE
    svg = _heatmap(cells, sizes, sorted(rates[:MOST_RATES]), WIDE if wide else HALF)
    return Section("Size by rate", note, svg, wide=wide)


@plot
def _heatmap(
    cells: dict[tuple[Any, Any], Trial], sizes: list[Any], rates: list[float], width: float
) -> Axes:
    axes = new_axes("learning rate", "hidden layers", (width, 3.6))
    drawn = {
        (sizes.index(size), rates.index(rate)): trial
        for (size, rate), trial in cells.items()
        if size in sizes and rate in rates
    }
    losses = np.full((len(sizes), len(rates)), np.nan)
    for cell, trial in drawn.items():
        losses[cell] = np.maximum(trial.validation_loss, np.finfo(float).eps)
    shade = LogNorm(np.nanmin(losses), 1.01 * np.nanmax(losses))
    axes.imshow(losses, cmap="YlGnBu_r", norm=shade, aspect="auto", interpolation="none")
    for cell, trial in drawn.items():
        on_dark = not trial.failure and shade(losses[cell]) < 0.45
        write_cell(axes, *cell, trial.failure or amount(trial.validation_loss), on_dark)
    row, column = next(iter(drawn))
    frame = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=ORANGE, linewidth=2.5)
    axes.add_patch(frame).set_clip_on(False)
    layers = [brief(",".join(map(str, size)) or "none", 16) for size in sizes]
    name_cells(axes, [f"{rate:.3g}" for rate in rates], layers)
    return axes


@plot
def _loss_against_time(trials: Sequence[Trial], loss: str) -> Axes:
    axes = new_axes("seconds to train", loss)
    seconds, losses = np.array([(trial.seconds, trial.validation_loss) for trial in trials]).T
    axes.scatter(seconds, losses, s=22, alpha=0.7, linewidths=0)
    winner = axes.scatter(seconds[0], losses[0], s=130, marker="*", color=ORANGE)
    if 0 < 10 * losses.min() < losses.max():
        axes.set_yscale("log")
        label_log_axis(axes.yaxis)
    axes.set_xlim(left=0)
    add_legend(axes, [winner], ["the winner"])
    return axes
