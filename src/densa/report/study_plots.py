"""Plots of how the trials of a search, or the models of a comparison, rank."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import LogNorm
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from densa.analysis.baselines import TRIVIAL
from densa.analysis.comparison import NETWORK, Comparison, Contender
from densa.analysis.search import Search, Trial
from densa.report.document import Section
from densa.report.model_plots import log_scale_if_spread
from densa.report.names import plot_label
from densa.report.plotting import (
    BLUE,
    COLOURS,
    HALF,
    ORANGE,
    WIDE,
    add_legend,
    annotate_cell,
    as_svg,
    label_heatmap,
    label_log_axis,
    new_axes,
)
from densa.wording import amount

MOST_SIZES, MOST_RATES, MOST_RATES_IN_HALF_A_PAGE = 14, 14, 5


def search_sections(search: Search) -> Iterator[Section]:
    loss = f"validation {search.ranked_by}"
    yield _heatmap_section(search, loss)
    finished = [trial for trial in search.trials if not trial.failure]
    corner = "Upper" if search.higher_is_better else "Lower"
    note = f"A dot for each trial that did not diverge. {corner} left is better."
    yield Section("Score against time", note, _loss_against_time(finished, loss))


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
    wide, few = len(rates) > MOST_RATES_IN_HALF_A_PAGE, rates[:MOST_RATES_IN_HALF_A_PAGE]
    svg = _heatmap(
        cells, sizes, sorted(rates[:MOST_RATES]), search.higher_is_better, WIDE if wide else HALF
    )
    narrow = _heatmap(cells, sizes, sorted(few), search.higher_is_better, HALF) if wide else None
    return Section("Size by rate", note, svg, wide=wide, narrow_svg=narrow)


@as_svg
def _heatmap(
    cells: dict[tuple[Any, Any], Trial],
    sizes: list[Any],
    rates: list[float],
    rises: bool,
    width: float,
) -> Axes:
    """`rises` is whether a higher figure is better."""
    axes = new_axes("learning rate", "units in each hidden layer", (width, 3.6))
    drawn = {
        (sizes.index(size), rates.index(rate)): trial
        for (size, rate), trial in cells.items()
        if size in sizes and rate in rates
    }
    losses = np.full((len(sizes), len(rates)), np.nan)
    for cell, trial in drawn.items():
        losses[cell] = np.maximum(trial.figure, np.finfo(float).eps)
    shade = LogNorm(np.nanmin(losses), 1.01 * np.nanmax(losses))
    axes.imshow(
        losses,
        cmap="YlGnBu" if rises else "YlGnBu_r",
        norm=shade,
        aspect="auto",
        interpolation="none",
    )
    for cell, trial in drawn.items():
        on_dark = not trial.failure and abs(rises - shade(losses[cell])) < 0.45
        annotate_cell(axes, *cell, trial.failure or amount(trial.figure), on_dark)
    row, column = next(iter(drawn))
    frame = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=ORANGE, linewidth=2.5)
    axes.add_patch(frame).set_clip_on(False)
    layers = [plot_label(",".join(map(str, size)) or "none", 16, lines=1) for size in sizes]
    label_heatmap(axes, [f"{rate:.3g}" for rate in rates], layers)
    return axes


@as_svg
def _loss_against_time(trials: Sequence[Trial], loss: str) -> Axes:
    axes = new_axes("seconds to train", loss)
    seconds, losses = np.array([(trial.seconds, trial.figure) for trial in trials]).T
    axes.scatter(seconds, losses, s=22, alpha=0.7, linewidths=0)
    winner = axes.scatter(seconds[0], losses[0], s=130, marker="*", color=ORANGE)
    log_scale_if_spread(axes, losses)
    axes.set_xlim(left=0)
    add_legend(axes, [winner], ["the winner"])
    return axes


def comparison_sections(comparison: Comparison) -> Iterator[Section]:
    metric = comparison.title
    # The constant guess would squeeze the others into a corner.
    models = [m for m in comparison.models if not m.skipped and m.name != TRIVIAL]
    note = "A training score far from the test score means that the model memorises."
    yield Section("Score by fold", note, _scores_by_fold(models, metric))
    note = f"The mean test {metric}, and the time of one fit."
    yield Section("Score against time", note, _score_against_time(models, metric))


@as_svg
def _scores_by_fold(models: Sequence[Contender], metric: str) -> Axes:
    axes, positions = new_axes(metric, size=(HALF, 3.6)), range(len(models))
    for position, model in enumerate(models):
        spread = position + np.linspace(-0.2, 0.2, len(model.scores))
        colour = ORANGE if model.name == NETWORK else BLUE
        folds = axes.scatter(model.scores, spread, s=14, color=colour, alpha=0.5, linewidths=0)
    means = axes.scatter([m.mean for m in models], positions, s=200, marker="|", color="black")
    training = axes.scatter(
        [m.training_mean for m in models], positions, marker="x", color="dimgrey"
    )
    axes.set_yticks(positions, [model.name for model in models])
    axes.invert_yaxis()
    _label_scores(axes.xaxis, metric)
    add_legend(axes, [folds, means, training], ["a test fold", "their mean", "training"])
    return axes


@as_svg
def _score_against_time(models: Sequence[Contender], metric: str) -> Axes:
    axes = new_axes("seconds to fit", metric, (HALF, 3.6))
    others = iter(zip([c for c in COLOURS if c != ORANGE], "os^DvPX", strict=True))
    dots = []
    for model in models:
        colour, marker, size = (ORANGE, "*", 170) if model.name == NETWORK else (*next(others), 45)
        dots.append(axes.scatter(model.seconds, model.mean, size, colour, marker=marker))
    axes.set_xscale("log")
    label_log_axis(axes.xaxis)
    _label_scores(axes.yaxis, metric)
    add_legend(axes, dots, [model.name for model in models])
    return axes


def _label_scores(axis: Axis, metric: str) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    if metric.endswith("accuracy"):
        axis.set_major_formatter(PercentFormatter(1))
