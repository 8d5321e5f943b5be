"""Plots of how a model trained, how it ranks among others, and what it depends on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.collections import LineCollection
from matplotlib.colors import LogNorm
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from densa.analysis.baselines import TRIVIAL
from densa.analysis.comparison import NETWORK, Comparison, Contender
from densa.analysis.explanation import Explanation, Importance, Response
from densa.analysis.search import Search, Trial
from densa.model.model import History, Model
from densa.network.layers import Dense
from densa.report.document import Section, amount
from densa.report.names import plot_label
from densa.report.plotting import (
    BLUE,
    COLOURS,
    GREY,
    HALF,
    ORANGE,
    PANEL,
    SLANTED,
    WIDE,
    add_legend,
    annotate_cell,
    as_svg,
    label_heatmap,
    label_log_axis,
    label_rows,
    new_axes,
)

MOST_MEMBERS = 16
MOST_LAYERS, MOST_UNITS, MOST_WEIGHTS = 6, 50, 1_500  # of a network that is drawn
MOST_SIZES, MOST_RATES, MOST_RATES_IN_HALF_A_PAGE = 14, 14, 5
MOST_BARS, MOST_CURVES, LETTERS_ACROSS_A_PANEL = 20, 6, 32


def loss_sections(histories: Sequence[History]) -> Iterator[Section]:
    if histories := [history for history in histories if history.training_loss]:
        note = "The weights of the best epoch were kept."
        if len(histories) > 1:
            first = f"the first {MOST_MEMBERS} of " if len(histories) > MOST_MEMBERS else ""
            note += f" There is a pair of lines for each of {first}{len(histories):,} networks."
        yield Section("Loss by epoch", note, _losses(histories[:MOST_MEMBERS]))


@as_svg
def _losses(histories: Sequence[History]) -> Axes:
    axes, alone = new_axes("epoch", "loss"), len(histories) == 1
    handles = {}
    for history in histories:
        for name, colour, losses in [
            ("training", BLUE, history.training_loss),
            ("validation", ORANGE, history.validation_loss),
        ]:
            epochs, width = range(1, len(losses) + 1), 1.6 if alone else 0.7
            dot = "." if len(losses) == 1 else ""
            handles[name] = axes.plot(epochs, losses, color=colour, linewidth=width, marker=dot)[0]
        if 0 < history.best_epoch <= len(history.validation_loss):
            best = history.best_epoch, history.validation_loss[history.best_epoch - 1]
            name = f"best epoch, {history.best_epoch:,}" if alone else "best epoch"
            handles[name] = axes.plot(*best, "o", color="black", fillstyle="none", zorder=3)[0]
    all_losses = np.concatenate([h.training_loss + h.validation_loss for h in histories])
    _log_scale_if_spread(axes, all_losses[np.isfinite(all_losses)])
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    add_legend(axes, list(handles.values()), list(handles))
    return axes


def _log_scale_if_spread(axes: Axes, losses: np.ndarray) -> None:
    if losses.size and 0 < 10 * losses.min() < losses.max():
        axes.set_yscale("log")
        label_log_axis(axes.yaxis)


def network_sections(model: Model) -> Iterator[Section]:
    """The first member, if it is small and has dense layers alone."""
    network, count = model.members[0].network, len(model.members)
    layers = [layer for layer in network.layers if isinstance(layer, Dense)]
    if len(layers) < len(network.layers) or len(layers) > MOST_LAYERS:
        return
    if network.parameters > MOST_WEIGHTS or any(max(n.weights.shape) > MOST_UNITS for n in layers):
        return
    note = "A line for each weight: blue if positive, orange if negative, and thicker if larger."
    note += f" This is the first of {count:,} networks." if count > 1 else ""
    outputs = model.head.labels[-layers[-1].fan_out :] or [model.head.name]
    yield Section("The network", note, _network(layers, model.encoder.input_names, outputs))


@as_svg
def _network(layers: Sequence[Dense], inputs: Sequence[str], outputs: Sequence[Any]) -> Axes:
    sizes = [len(inputs), *(layer.fan_out for layer in layers)]
    axes = new_axes(size=(HALF, 1.6 + 0.16 * max(sizes)))
    places = [(np.arange(size) + 0.5) / size for size in sizes]
    for depth, layer in enumerate(layers):
        weights = layer.weights.ravel()
        strengths = np.abs(weights) / (np.abs(weights).max() or 1)
        ends = [[(depth, a), (depth + 1, b)] for a in places[depth] for b in places[depth + 1]]
        colours = np.where(weights < 0, ORANGE, BLUE).tolist()
        alphas = 0.1 + 0.7 * strengths**2
        axes.add_collection(
            LineCollection(ends, colors=colours, linewidths=0.2 + 1.8 * strengths, alpha=alphas)
        )
    for depth, own in enumerate(places):
        axes.scatter([depth] * len(own), own, 50, "white", edgecolors="black", zorder=3)
    axes.set(ylim=(1, 0), xlim=(-0.05 * len(layers), 1.05 * len(layers)))
    axes.set_yticks(places[0], [plot_label(name, 26, lines=1) for name in inputs])
    axes.set_xticks(range(len(sizes)), list(map(str, sizes)))
    axes.set_xlabel(f"units ({layers[0].activation})" if layers[1:] else "units")
    for place, name in zip(places[-1], outputs, strict=False):
        words, at = plot_label(name, 12), (len(layers), place)
        axes.annotate(words, at, (8, 0), textcoords="offset points", va="center")
    axes.tick_params(length=0)
    axes.spines[:].set_visible(False)
    return axes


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
    _log_scale_if_spread(axes, losses)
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


def importance_section(explanation: Explanation) -> Section:
    importances = explanation.importances
    note = "With one sd either side. Columns that say the same thing share their importance."
    if len(importances) > MOST_BARS:
        note += f" These are the top {MOST_BARS} of {len(importances):,}."
    return Section("Importance", note, _importance_bars(importances[:MOST_BARS], explanation.loss))


@as_svg
def _importance_bars(importances: Sequence[Importance], loss: str) -> Axes:
    positions = range(len(importances))
    axes = new_axes(f"rise in {loss} when shuffled")
    means, sds = np.array([(i.mean, i.sd) for i in importances]).T
    axes.barh(positions, means, xerr=sds, error_kw={"linewidth": 1})
    axes.axvline(0, color=GREY, linewidth=0.8)
    label_rows(axes, positions, [i.column for i in importances], 26, margin=1)
    axes.set_ylim(len(positions) - 0.4, -0.6)
    axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
    return axes


def response_section(explanation: Explanation) -> Section:
    note = "The mean answer if every row had this value. It shows the model, not a cause."
    if len(explanation.outputs) > MOST_CURVES:
        note += f" Of {len(explanation.outputs):,} classes, the {MOST_CURVES} that move most."
    responses, is_probability = explanation.responses, explanation.task == "classification"
    movement = np.max([np.ptp(response.curves, axis=0) for response in responses], axis=0)
    curves = np.sort(np.argsort(-movement, kind="stable")[:MOST_CURVES])
    names = [plot_label(explanation.outputs[curve], 24) for curve in curves]
    ylabel = (
        "probability" if curves.size > 1 else f'P("{names[0]}")' if is_probability else names[0]
    )
    heights = np.concatenate([response.curves[:, curves].ravel() for response in responses])

    @as_svg
    def panel(response: Response) -> Axes:
        axes = new_axes("", ylabel, (PANEL, 2.6 if curves.size == 1 else 3.2))
        axes.update_datalim([(0, heights.min()), (0, heights.max())], updatex=False)
        _response_panel(axes, response, curves)
        if curves.size > 1:
            add_legend(axes, list(axes.lines), names)
        return axes

    return Section("Response curves", note, panels=list(map(panel, responses)), wide=True)


def _response_panel(axes: Axes, response: Response, curves: np.ndarray) -> None:
    positions = np.arange(len(response.values))
    x = response.values if response.kind == "number" else positions
    joined = "" if response.kind == "category" else "-"
    for curve, colour in zip(curves, COLOURS, strict=False):
        axes.plot(x, response.curves[:, curve], f"o{joined}", color=colour, ms=3 if joined else 6)
    axes.set_title(plot_label(response.column, 32, lines=3), weight="bold")
    axes.grid(axis="y", color=GREY, alpha=0.25)
    if response.kind == "number":
        axes.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5]))
        return
    names = [plot_label(value, 22, lines=1) for value in response.values]
    crowded = len(names) * (max(map(len, names)) + 1) > LETTERS_ACROSS_A_PANEL
    axes.set_xticks(positions, names, **(SLANTED if crowded else {}))
    axes.set_xlim(-0.5, len(positions) - 0.5)
