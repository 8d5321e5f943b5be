"""Plots of how the trials of a search, or the models of a comparison, rank."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.colors import LogNorm
from matplotlib.patches import Rectangle
from matplotlib.ticker import PercentFormatter

from densa.analysis.baselines import TRIVIAL
from densa.analysis.comparison import NETWORK, Comparison
from densa.analysis.search import Search, Trial
from densa.report.document import Section, plot_label
from densa.report.plotting import BLUE, COLOURS, HALF, ORANGE, WIDE, Plot
from densa.wording import amount

MOST_SIZES, MOST_RATES, MOST_RATES_IN_HALF_A_PAGE = 14, 14, 5


def search_sections(search: Search) -> Iterator[Section]:
    loss = f"validation {search.ranked_by}"
    yield _size_by_rate(search, loss)
    plot = Plot("seconds to train", loss)
    seconds, losses = np.array([(t.seconds, t.figure) for t in search.trials if not t.failure]).T
    plot.scatter(seconds, losses, s=22, alpha=0.7, linewidths=0)
    winner = plot.scatter(seconds[0], losses[0], s=130, marker="*", color=ORANGE)
    plot.log_scale_if_spread(losses)
    plot.set_xlim(left=0)
    plot.add_legend([winner], ["the winner"])
    corner = "Upper" if search.higher_is_better else "Lower"
    note = f"A dot for each trial that did not diverge. {corner} left is better."
    yield Section("Score against time", note, plot.svg())


def _size_by_rate(search: Search, loss: str) -> Section:
    # The trials are ranked, so the first at each size, rate or cell is its best. One that
    # failed has only the settings that the user gave.
    cells: dict[tuple[Any, Any], Trial] = {}
    for trial in search.trials:
        size, rate = trial.recipe.hidden, trial.recipe.learning_rate
        size = search.best.recipe.hidden if size is None else size
        cells.setdefault((size, rate or search.best.recipe.learning_rate), trial)
    sizes, all_rates = (list(dict.fromkeys(settings)) for settings in zip(*cells, strict=True))
    note = f"The {loss}: darker is better, and the winner is framed."
    if len(cells) < len(search.trials):
        note += " A cell is the best of its trials."
    if len(sizes) > MOST_SIZES or len(all_rates) > MOST_RATES:
        note += f" At most the best {MOST_SIZES} sizes and {MOST_RATES} rates are drawn."
    sizes = sorted(sizes[:MOST_SIZES], key=lambda size: (len(size), size))
    layers = [plot_label(",".join(map(str, size)) or "none", 16, lines=1) for size in sizes]

    def heatmap(most: int, width: float) -> str:
        rates = sorted(all_rates[:most])
        drawn = {
            (sizes.index(size), rates.index(rate)): trial
            for (size, rate), trial in cells.items()
            if size in sizes and rate in rates
        }
        losses = np.full((len(sizes), len(rates)), np.nan)
        for cell, trial in drawn.items():
            losses[cell] = np.maximum(trial.figure, np.finfo(float).eps)
        shade, rises = LogNorm(np.nanmin(losses), 1.01 * np.nanmax(losses)), search.higher_is_better
        plot = Plot("learning rate", "units in each hidden layer", (width, 3.6))
        colours = "YlGnBu" if rises else "YlGnBu_r"
        plot.heatmap(losses, [f"{rate:.3g}" for rate in rates], layers, cmap=colours, norm=shade)
        for cell, trial in drawn.items():
            on_dark = not trial.failure and abs(rises - shade(losses[cell])) < 0.45
            plot.write_in_cell(*cell, trial.failure or amount(trial.figure), on_dark)
        row, column = next(iter(drawn))
        frame = Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, color=ORANGE, linewidth=2.5)
        plot.add_patch(frame).set_clip_on(False)
        return plot.svg()

    needs_width = len(all_rates) > MOST_RATES_IN_HALF_A_PAGE
    wide = heatmap(MOST_RATES, WIDE) if needs_width else None
    return Section("Size by rate", note, heatmap(MOST_RATES_IN_HALF_A_PAGE, HALF), wide_svg=wide)


def comparison_sections(comparison: Comparison) -> Iterator[Section]:
    metric = comparison.title
    # The constant guess would squeeze the others into a corner.
    models = [m for m in comparison.models if not m.skipped and m.name != TRIVIAL]
    names, rows = [model.name for model in models], range(len(models))
    by_fold, by_time = Plot(metric, size=(HALF, 3.6)), Plot("seconds to fit", metric, (HALF, 3.6))
    if metric.endswith("accuracy"):
        by_fold.xaxis.set_major_formatter(PercentFormatter(1))
        by_time.yaxis.set_major_formatter(PercentFormatter(1))

    for row, model in enumerate(models):
        spread = row + np.linspace(-0.2, 0.2, len(model.scores))
        folds = by_fold.dots(model.scores, spread, ORANGE if model.name == NETWORK else BLUE)
    means = by_fold.scatter([m.mean for m in models], rows, 200, "black", marker="|")
    training = by_fold.scatter([m.training_mean for m in models], rows, c="dimgrey", marker="x")
    by_fold.set_yticks(rows, names)
    by_fold.invert_yaxis()
    by_fold.add_legend([folds, means, training], ["a test fold", "their mean", "training"])
    note = "A training score far from the test score means that the model memorises."
    yield Section("Score by fold", note, by_fold.svg())

    others = iter(zip([c for c in COLOURS if c != ORANGE], "os^DvPX", strict=True))
    for model in models:
        colour, marker, size = (ORANGE, "*", 170) if model.name == NETWORK else (*next(others), 45)
        by_time.scatter(model.seconds, model.mean, size, colour, marker=marker)
    by_time.log_scale("x")
    by_time.add_legend(list(by_time.collections), names)
    note = f"The mean test {metric}, and the time of one fit."
    yield Section("Score against time", note, by_time.svg())
