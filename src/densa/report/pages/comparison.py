"""The page of `compare`."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import MaxNLocator, PercentFormatter

from densa.report.comparison import contender_table, seed_spread
from densa.report.pages.canvas import (
    BLUE,
    COLOURS,
    HALF,
    ORANGE,
    add_legend,
    label_log_axis,
    new_axes,
    plot,
)
from densa.report.pages.parts import Grid, Page, Section
from densa.study.comparison import Comparison, Contender
from densa.study.rivals import TRIVIAL
from densa.study.verdict import NETWORK


def comparison_page(comparison: Comparison) -> Page:
    metric = "accuracy" if comparison.metric == "accuracy" else "RMSE"
    again = f", cut {comparison.repeats} times" if comparison.repeats > 1 else ""
    details = [
        f"Every model had the same {comparison.folds} folds of {comparison.rows:,} rows{again}.",
        seed_spread(comparison),
        *(f"Skipped {m.name}: {m.skipped.rstrip('.')}." for m in comparison.models if m.skipped),
    ]
    # The trivial guess would squeeze the others into a corner.
    drawn = [m for m in comparison.models if not m.skipped and m.name != TRIVIAL]
    sections = [
        Section(
            "Score by fold",
            "A training score far from the test score means that the model memorises.",
            _scores(drawn, metric),
        ),
        Section(
            "Score against time",
            f"The mean test {metric}, and the time of one fit.",
            _score_against_time(drawn, metric),
        ),
        Section(
            "Models",
            "p is for the gap to densa, by a corrected resampled t-test. Times are per fold.",
            grid=Grid(*contender_table(comparison)),
            wide=True,
        ),
    ]
    return Page(f'Comparing models of "{comparison.target}"', comparison.verdict, details, sections)


@plot
def _scores(models: Sequence[Contender], metric: str) -> Axes:
    axes, places = new_axes(metric, size=(HALF, 4)), range(len(models))
    for place, model in enumerate(models):
        spread = place + np.linspace(-0.2, 0.2, len(model.scores))
        colour = ORANGE if model.name == NETWORK else BLUE
        folds = axes.scatter(model.scores, spread, s=14, color=colour, alpha=0.5, linewidths=0)
    means = axes.scatter([m.mean for m in models], places, s=200, marker="|", color="black")
    training = axes.scatter([m.training_mean for m in models], places, marker="x", color="dimgrey")
    axes.set_yticks(places, [model.name for model in models])
    axes.invert_yaxis()
    _label_scores(axes.xaxis, metric)
    add_legend(axes, [folds, means, training], ["a test fold", "their mean", "training"])
    return axes


@plot
def _score_against_time(models: Sequence[Contender], metric: str) -> Axes:
    axes = new_axes("seconds to fit", metric, (HALF, 4))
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
    if metric == "accuracy":
        axis.set_major_formatter(PercentFormatter(1))
