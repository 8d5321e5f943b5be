"""Plots of how a model trained and what it depends on."""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib.collections import LineCollection

from densa.analysis.explanation import Explanation, Response
from densa.model.model import History, Model
from densa.network.layers import Dense
from densa.report.document import Section, plot_label
from densa.report.plotting import BLUE, GREY, HALF, ORANGE, PANEL, SLANTED, Plot

MOST_MEMBERS = 16
MOST_LAYERS, MOST_UNITS, MOST_WEIGHTS = 6, 50, 1_500  # of a network that is drawn
MOST_BARS, MOST_CURVES, LETTERS_ACROSS_A_PANEL = 20, 6, 32


def loss_sections(histories: Sequence[History]) -> Iterator[Section]:
    if not (histories := [history for history in histories if history.training_loss]):
        return
    note, alone = "The weights of the best epoch were kept.", len(histories) == 1
    if not alone:
        first = f"the first {MOST_MEMBERS} of " if len(histories) > MOST_MEMBERS else ""
        note += f" There is a pair of lines for each of {first}{len(histories):,} networks."
    plot, handles, drawn = Plot("epoch", "loss"), {}, histories[:MOST_MEMBERS]
    for history in drawn:
        for name, colour, losses in [
            ("training", BLUE, history.training_loss),
            ("validation", ORANGE, history.validation_loss),
        ]:
            epochs, width = range(1, len(losses) + 1), 1.6 if alone else 0.7
            dot = "." if len(losses) == 1 else ""
            handles[name] = plot.plot(epochs, losses, color=colour, linewidth=width, marker=dot)[0]
        if 0 < history.best_epoch <= len(history.validation_loss):
            best = history.best_epoch, history.validation_loss[history.best_epoch - 1]
            name = f"best epoch, {history.best_epoch:,}" if alone else "best epoch"
            handles[name] = plot.plot(*best, "o", color="black", fillstyle="none", zorder=3)[0]
    all_losses = np.concatenate([h.training_loss + h.validation_loss for h in drawn])
    plot.log_scale_if_spread(all_losses[np.isfinite(all_losses)])
    plot.locator_params("x", nbins=8, integer=True, min_n_ticks=1)
    plot.add_legend(list(handles.values()), list(handles))
    yield Section("Loss by epoch", note, plot.svg())


def network_sections(model: Model) -> Iterator[Section]:
    """The first member, if it is small and has dense layers alone."""
    network, count = model.members[0].network, len(model.members)
    layers = [layer for layer in network.layers if isinstance(layer, Dense)]
    if len(layers) < len(network.layers) or len(layers) > MOST_LAYERS:
        return
    sizes = [layers[0].fan_in, *(layer.fan_out for layer in layers)]
    if network.parameters > MOST_WEIGHTS or max(sizes) > MOST_UNITS:
        return
    units = f"units ({layers[0].activation})" if layers[1:] else "units"
    plot = Plot(units, size=(HALF, 1.6 + 0.16 * max(sizes)))
    places = [(np.arange(size) + 0.5) / size for size in sizes]
    for depth, layer in enumerate(layers):
        weights = layer.weights.ravel()
        strengths = np.abs(weights) / (np.abs(weights).max() or 1)
        ends = [[(depth, a), (depth + 1, b)] for a in places[depth] for b in places[depth + 1]]
        colours = np.where(weights < 0, ORANGE, BLUE).tolist()
        widths, alphas = 0.2 + 1.8 * strengths, 0.1 + 0.7 * strengths**2
        plot.add_collection(LineCollection(ends, colors=colours, linewidths=widths, alpha=alphas))
    for depth, own in enumerate(places):
        plot.scatter([depth] * len(own), own, 50, "white", edgecolors="black", zorder=3)
    plot.set(ylim=(1, 0), xlim=(-0.05 * len(layers), 1.05 * len(layers)))
    plot.set_yticks(places[0], [plot_label(name, 26, 1) for name in model.encoder.input_names])
    plot.set_xticks(range(len(sizes)), list(map(str, sizes)))
    outputs = model.head.labels[-sizes[-1] :] or [model.head.name]
    for place, name in zip(places[-1], outputs, strict=False):
        words, at = plot_label(name, 12), (len(layers), place)
        plot.annotate(words, at, (8, 0), textcoords="offset points", va="center")
    plot.tick_params(length=0)
    plot.spines[:].set_visible(False)
    note = "A line for each weight: blue if positive, orange if negative, and thicker if larger."
    note += f" This is the first of {count:,} networks." if count > 1 else ""
    yield Section("The network", note, plot.svg())


def importance_sections(explanation: Explanation) -> Iterator[Section]:
    drawn, count = explanation.importances[:MOST_BARS], len(explanation.importances)
    plot = Plot(f"rise in {explanation.loss} when shuffled")
    means, sds = np.array([(own.mean, own.sd) for own in drawn]).T
    plot.barh(range(len(drawn)), means, xerr=sds, error_kw={"linewidth": 1})
    plot.axvline(0, color=GREY, linewidth=0.8)
    plot.label_rows([own.column for own in drawn], 26, margin=1)
    note = "With one sd either side. Columns that say the same thing share their importance."
    note += f" These are the top {MOST_BARS} of {count:,}." if count > MOST_BARS else ""
    yield Section("Importance", note, plot.svg())


def response_sections(explanation: Explanation) -> Iterator[Section]:
    if not (responses := explanation.responses):
        return
    outputs, is_probability = explanation.outputs, explanation.task == "classification"
    what = f'probability of "{outputs[0]}"' if is_probability and len(outputs) == 1 else "answer"
    note = f"The mean {what} if every row had this value. It shows the model, not a cause."
    if len(outputs) > MOST_CURVES:
        note += f" Of {len(outputs):,} classes, the {MOST_CURVES} that move most."
    movement = np.max([np.ptp(response.curves, axis=0) for response in responses], axis=0)
    curves = np.sort(np.argsort(-movement, kind="stable")[:MOST_CURVES])
    names = [plot_label(outputs[curve], 24) for curve in curves]
    heights = np.concatenate([response.curves[:, curves].ravel() for response in responses])

    def panel(response: Response) -> str:
        size = PANEL, 2.6 if curves.size == 1 else 3.2
        plot = Plot("", "probability" if is_probability else names[0], size)
        plot.update_datalim([(0, heights.min()), (0, heights.max())], updatex=False)
        x = response.values if response.kind == "number" else range(len(response.values))
        joined = "" if response.kind == "category" else "-"
        lines = plot.plot(x, response.curves[:, curves], f"o{joined}", ms=3 if joined else 6)
        plot.set_title(plot_label(response.column, 32, lines=3))
        plot.grid(axis="y", color=GREY, alpha=0.25)
        if response.kind != "number":
            values = [plot_label(value, 22, lines=1) for value in response.values]
            crowded = len(values) * (max(map(len, values)) + 1) > LETTERS_ACROSS_A_PANEL
            plot.set_xticks(x, values, **(SLANTED if crowded else {}))
            plot.set_xlim(-0.5, len(values) - 0.5)
        if curves.size > 1:
            plot.add_legend(lines, names)
        return plot.svg()

    yield Section("Response curves", note, panels=list(map(panel, responses)), wide=True)


def curve(x: Sequence[float], y: Sequence[float], column: str, answer: str) -> str:
    plot = Plot(plot_label(column, 40), plot_label(answer, 36))
    plot.plot(x, y)
    return plot.svg()
