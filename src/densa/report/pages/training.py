"""The page of `train`."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from densa.model.model import History
from densa.report.evaluation import conclusion
from densa.report.pages.canvas import BLUE, ORANGE, add_legend, label_log_axis, new_axes, plot
from densa.report.pages.evaluation import (
    commonest_mistake,
    plot_sections,
    score_sections,
)
from densa.report.pages.parts import Grid, Page, Section
from densa.report.training import threshold_rule, tradeoff_table, training_sentences
from densa.study.training import Training

MOST_MEMBERS = 16


def training_page(training: Training) -> Page:
    return Page(
        f'Training a model of "{training.model.target.name}"',
        conclusion(training.evaluation, training.scored_on),
        list(training_details(training)),
        list(training_sections(training)),
    )


def training_details(training: Training) -> Iterator[str]:
    if training.interrupted:
        yield "Training was interrupted: this is the best model until then."
    if training.scored_on != "test":
        yield f"These are {training.scored_on} figures: expect a little less on new rows."
    yield from commonest_mistake(training.evaluation)
    yield from training_sentences(training)


def training_sections(training: Training) -> Iterator[Section]:
    yield from score_sections(training.evaluation)
    if training.tradeoff:
        grid = Grid(*tradeoff_table(training.tradeoff))
        yield Section("Threshold", f"{threshold_rule(training.tradeoff)}.", grid=grid)
    histories = [history for history in training.model.histories if history.training_loss]
    if histories:
        note = "The weights of the best epoch were kept."
        if len(histories) > 1:
            first = f"the first {MOST_MEMBERS} of " if len(histories) > MOST_MEMBERS else ""
            note += f" There is a pair of lines for each of {first}{len(histories):,} networks."
        yield Section("Loss by epoch", note, _losses(histories[:MOST_MEMBERS]))
    yield from plot_sections(training.evaluation)


@plot
def _losses(histories: Sequence[History]) -> Axes:
    axes, alone = new_axes("epoch", "loss"), len(histories) == 1
    marks = {}
    for history in histories:
        for name, colour, losses in [
            ("training", BLUE, history.training_loss),
            ("validation", ORANGE, history.validation_loss),
        ]:
            epochs, width = range(1, len(losses) + 1), 1.6 if alone else 0.7
            dot = "." if len(losses) == 1 else ""
            marks[name] = axes.plot(epochs, losses, color=colour, linewidth=width, marker=dot)[0]
        if 0 < history.best_epoch <= len(history.validation_loss):
            best = history.best_epoch, history.validation_loss[history.best_epoch - 1]
            name = f"best epoch, {history.best_epoch:,}" if alone else "best epoch"
            marks[name] = axes.plot(*best, "o", color="black", fillstyle="none", zorder=3)[0]
    every = np.concatenate([h.training_loss + h.validation_loss for h in histories])
    every = every[np.isfinite(every)]
    if every.size and 0 < 10 * every.min() < every.max():
        axes.set_yscale("log")
        label_log_axis(axes.yaxis)
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    add_legend(axes, list(marks.values()), list(marks))
    return axes
