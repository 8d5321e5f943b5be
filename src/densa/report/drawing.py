"""A small network as SVG: weights on its edges and, for a trace, values in its neurons."""

from collections.abc import Iterator
from functools import partial
from html import escape
from itertools import pairwise
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from densa.errors import DensaError
from densa.network.layers import Dense
from densa.network.network import Network
from densa.report.document import plot_label

if TYPE_CHECKING:
    from densa.analysis.tracing import Trace

MOST_UNITS, MOST_LAYERS = 10, 6
POSITIVE, NEGATIVE, TEXT, MUTED = "#1f6fb2", "#c4541a", "#1d2733", "#5b6775"
# In pixels. A letter's width is a generous guess, since the viewer picks the font.
RADIUS, GAP, TOP, LINE, LETTER, LABEL = 25, 250, 44, 15, 8, 36


class _Neurons(NamedTuple):
    """One column of neurons. The inputs have no weights."""

    title: str
    inside: list[str]
    beneath: list[list[str]]
    beside: list[str]
    weights: np.ndarray | None = None


def can_draw(subject: "Network | Trace") -> bool:
    if isinstance(subject, Network):
        matrices = [layer.weights if isinstance(layer, Dense) else None for layer in subject.layers]
    else:
        matrices = [layer.parameters.get("weights") for layer in subject.layers]
    fits = all(matrix is not None and max(matrix.shape) <= MOST_UNITS for matrix in matrices)
    return fits and len(matrices) <= MOST_LAYERS


def svg_of(subject: "Network | Trace") -> str:
    if not can_draw(subject):
        raise DensaError(
            f"this network is too large to draw. A drawing holds up to {MOST_LAYERS} plain "
            f"layers, with up to {MOST_UNITS} inputs and {MOST_UNITS} units a layer."
        )
    columns = _network_columns(subject) if isinstance(subject, Network) else _trace_columns(subject)
    return _draw(list(columns))


def _network_columns(network: Network) -> Iterator[_Neurons]:
    inputs = network.layers[0].fan_in
    yield _Neurons("inputs", [f"x{i + 1}" for i in range(inputs)], [[]] * inputs, [])
    for layer in network.layers:
        letter = "y" if layer is network.layers[-1] else "h"
        names = [f"{letter}{unit + 1}" for unit in range(layer.fan_out)]
        notes = [[f"bias {_short(bias)}"] for bias in layer.bias]
        yield _Neurons(layer.activation, names, notes, [], layer.weights)


def _trace_columns(trace: "Trace") -> Iterator[_Neurons]:
    values, one_line = [_short(x.value) for x in trace.inputs], partial(plot_label, lines=1)
    yield _Neurons("inputs", values, [[]] * len(values), [one_line(x.name) for x in trace.inputs])
    labels = [
        f"P({own})" if trace.probabilities else own for own in map(one_line, trace.output_names)
    ]
    for layer in trace.layers:
        pairs = zip(layer.parameters["bias"], layer.sums, strict=True)
        notes = [[f"bias {_short(bias)}", f"sum {_short(total)}"] for bias, total in pairs]
        names = labels if layer is trace.layers[-1] else []
        outputs = [_short(value) for value in layer.outputs]
        yield _Neurons(layer.activation, outputs, notes, names, layer.parameters["weights"])


def _draw(columns: list[_Neurons]) -> str:
    sizes = [len(column.inside) for column in columns]
    fan = max(map(min, pairwise(sizes)))
    spacing = max(96, LINE * (fan + 1))
    gap = max(GAP, 2 * RADIUS + LABEL * (fan + 1))
    left, right = (
        RADIUS + 24 + LETTER * max(map(len, column.beside), default=0)
        for column in (columns[0], columns[-1])
    )
    span = spacing * (max(sizes) - 1)
    width, height = left + gap * (len(columns) - 1) + right, TOP + span + 2 * RADIUS + 3 * LINE
    heights = [TOP + RADIUS + span / 2 + spacing * (np.arange(n) - (n - 1) / 2) for n in sizes]

    shapes: list[str] = []
    for index, column in enumerate(columns):
        x = left + gap * index
        if column.weights is not None:
            shapes += _draw_edges(column.weights, x - gap, x, heights[index - 1], heights[index])
        shapes += _draw_neurons(column, x, heights[index])
    shapes.sort(key=lambda shape: not shape.startswith("<line"))  # Edges go beneath all else.
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" '
        f'viewBox="0 0 {width} {height}" role="img" font-family="sans-serif" font-size="12" '
        f'text-anchor="middle"><title>A network of {", ".join(map(str, sizes))} units</title>'
        f'<rect width="100%" height="100%" fill="white"/>{"".join(shapes)}</svg>'
    )


def _draw_edges(
    weights: np.ndarray, left: float, right: float, sources: np.ndarray, targets: np.ndarray
) -> Iterator[str]:
    """A line and its label for each weight."""
    start, end = left + RADIUS, right - RADIUS
    # Labels sit where one unit's edges have spread apart but not yet crossed the next unit's.
    along = 1 / (max(min(weights.shape), 2) + 1)
    along = along if len(targets) <= len(sources) else 1 - along
    largest = np.abs(weights).max() or 1
    for (i, j), weight in np.ndenumerate(weights):
        colour = NEGATIVE if weight < 0 else POSITIVE
        yield (
            f'<line x1="{start}" y1="{sources[i]:g}" x2="{end}" y2="{targets[j]:g}" '
            f'stroke="{colour}" stroke-opacity="0.5" '
            f'stroke-width="{0.5 + 2.5 * abs(weight) / largest:.1f}"/>'
        )
        at = start + along * (end - start), sources[i] + along * (targets[j] - sources[i])
        yield _weight_label(*at, _short(weight), colour)


def _weight_label(x: float, y: float, figure: str, colour: str) -> str:
    """On white, since an edge that showed through would read as a point or a minus."""
    width = 6 * len(figure) + 6
    box = f'x="{x - width / 2:.0f}" y="{y - 6:.0f}" width="{width}" height="12" rx="4"'
    return f'<rect {box} fill="white"/>' + _text(x, y, figure, f'fill="{colour}" font-size="11"')


def _draw_neurons(column: _Neurons, x: float, heights: np.ndarray) -> Iterator[str]:
    yield _text(x, TOP / 2, column.title, f'fill="{MUTED}" font-weight="bold"')
    for y, inside, beneath in zip(heights, column.inside, column.beneath, strict=True):
        yield f'<circle cx="{x}" cy="{y:g}" r="{RADIUS}" fill="#f1f5f9" stroke="{TEXT}"/>'
        yield _text(x, y, inside, f'fill="{TEXT}"')
        for row, note in enumerate(beneath):
            yield _text(x, y + RADIUS + 10 + 13 * row, note, f'fill="{MUTED}" font-size="11"')
    shift, anchor = (-RADIUS - 8, "end") if column.weights is None else (RADIUS + 8, "start")
    for y, name in zip(heights, column.beside, strict=False):
        yield _text(x + shift, y, name, f'fill="{TEXT}" text-anchor="{anchor}"')


def _text(x: float, y: float, words: str, style: str) -> str:
    return f'<text x="{x:.0f}" y="{y:.0f}" dy="0.35em" {style}>{escape(words)}</text>'


def _short(value: float) -> str:
    """To four decimals, in the width of a neuron."""
    if abs(value) < 1e4:
        return f"{round(float(value), 4):z.4g}"
    for size, letter in ((1e3, "k"), (1e6, "M"), (1e9, "B")):
        if abs(value) < 999.5 * size:
            return f"{value / size:.3g}{letter}"
    return f"{value:.0e}"
