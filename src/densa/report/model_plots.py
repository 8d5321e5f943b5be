"""Plots of how a model trained and what it depends on."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.ticker import MaxNLocator

from densa.analysis.explanation import Explanation, Importance, Response
from densa.model.model import History, Model
from densa.network.layers import Dense
from densa.report.document import Section
from densa.report.names import plot_label
from densa.report.plotting import (
    BLUE,
    COLOURS,
    GREY,
    HALF,
    ORANGE,
    PANEL,
    SLANTED,
    add_legend,
    as_svg,
    label_log_axis,
    label_rows,
    new_axes,
)

MOST_MEMBERS = 16
MOST_LAYERS, MOST_UNITS, MOST_WEIGHTS = 6, 50, 1_500  # of a network that is drawn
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
    log_scale_if_spread(axes, all_losses[np.isfinite(all_losses)])
    axes.xaxis.set_major_locator(MaxNLocator(8, integer=True, min_n_ticks=1, steps=[1, 2, 5]))
    add_legend(axes, list(handles.values()), list(handles))
    return axes


def log_scale_if_spread(axes: Axes, losses: np.ndarray) -> None:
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
    is_of_one_class = explanation.task == "classification" and len(explanation.outputs) == 1
    what = f'probability of "{explanation.outputs[0]}"' if is_of_one_class else "answer"
    note = f"The mean {what} if every row had this value. It shows the model, not a cause."
    if len(explanation.outputs) > MOST_CURVES:
        note += f" Of {len(explanation.outputs):,} classes, the {MOST_CURVES} that move most."
    responses, is_probability = explanation.responses, explanation.task == "classification"
    movement = np.max([np.ptp(response.curves, axis=0) for response in responses], axis=0)
    curves = np.sort(np.argsort(-movement, kind="stable")[:MOST_CURVES])
    names = [plot_label(explanation.outputs[curve], 24) for curve in curves]
    ylabel = "probability" if is_probability else names[0]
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
