"""One row's way through a network and back, for the terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich.console import RenderableType

from densa.encoding.wording import counted
from densa.report.text import grid, line
from densa.study.tracing import Trace, TracedLayer

# Past these sizes, the rest is left to --json.
MOST_TERMS, MOST_ROWS = 6, 300


def describe_trace(trace: Trace) -> Iterator[RenderableType]:
    if trace.members > 1:
        yield line(f"Member {trace.member + 1} of {trace.members}.")
    yield from _inputs(trace)
    names, values = unit_names(trace), np.array([own.value for own in trace.inputs])
    for number, layer in enumerate(trace.layers, start=1):
        units = counted(len(layer.sums), f"{layer.activation} unit")
        what = units if layer.kind == "dense" else f"an {layer.kind} of {len(layer.sums):,} values"
        yield ""
        yield line(f"Layer {number}: {what}", "bold")
        yield from _forward(layer, values, names[number])
        values = layer.outputs
    yield ""
    yield from map(line, trace.steps)
    chance = (
        trace.probabilities and f", with probability {trace.probabilities[trace.prediction]:.4f}"
    )
    answer = trace.prediction if chance else ", ".join(map(_number, np.ravel(trace.prediction)))
    yield line(f"Prediction: {answer}{chance or ''}", "bold")
    if trace.loss is not None:
        yield from _step(trace, names)


def unit_names(trace: Trace) -> list[Sequence[str]]:
    """The inputs' names, then each layer's: h1, h2 in a lone hidden layer, and else h1.1, h1.2."""
    hidden, names = trace.layers[:-1], []
    for number, layer in enumerate(hidden, start=1):
        prefix = "h" if len(hidden) == 1 else f"h{number}."
        names.append([f"{prefix}{unit + 1}" for unit in range(len(layer.sums))])
    outputs = ["output"] if len(trace.output_names) == 1 else trace.output_names
    return [[own.name for own in trace.inputs], *names, outputs]


def _inputs(trace: Trace) -> Iterator[RenderableType]:
    if all(own.centre is None and own.raw == own.value for own in trace.inputs):
        yield line("Inputs", "bold")
        yield from _table(["input", "value"], [(own.name, own.value) for own in trace.inputs])
        return
    yield line("Inputs: value = (raw - centre) / spread, or 1 where a category matches", "bold")
    rows = [
        (own.name, "missing" if own.raw is None else own.raw, own.centre, own.spread, own.value)
        for own in trace.inputs
    ]
    yield from _table(["input", "raw", "centre", "spread", "value"], rows)


def _forward(
    layer: TracedLayer, inputs: np.ndarray, names: Sequence[str]
) -> Iterator[RenderableType]:
    if layer.kind != "dense":
        yield from _table(["unit", "value"], list(zip(names, layer.outputs, strict=True)))
        return
    header, columns = ["unit", "sum", "activation"], [names, layer.sums, layer.outputs]
    if len(inputs) <= MOST_TERMS:
        units = zip(layer.parameters["weights"].T, layer.parameters["bias"], strict=True)
        header.insert(1, "weight * input + ... + bias")
        columns.insert(1, [_spelt_out(weights, inputs, bias) for weights, bias in units])
    yield from _table(header, list(zip(*columns, strict=True)))


def _spelt_out(weights: np.ndarray, inputs: np.ndarray, bias: float) -> str:
    terms = [f"{w:z.4g} * {x:z.4g}" for w, x in zip(weights, inputs, strict=True)]
    return " + ".join([*terms, f"{bias:z.4g}"]).replace("+ -", "- ")


def _step(trace: Trace, names: list[Sequence[str]]) -> Iterator[RenderableType]:
    loss = "log-loss" if trace.loss_name == "log" else f"{trace.loss_name} loss"
    yield ""
    yield line(f"With the label {trace.label}, the {loss} is {_number(trace.loss)}.", "bold")
    yield line(f"One step: after = before - {trace.learning_rate:g} * gradient")
    for number, layer in reversed(list(enumerate(trace.layers, start=1))):
        yield ""
        yield line(f"Layer {number}", "bold")
        yield from _gradients(layer, names[number - 1], names[number])
    yield ""
    yield line(f"After the step, the {loss} is {_number(trace.loss_after)}.", "bold")


def _gradients(
    layer: TracedLayer, inputs: Sequence[str], units: Sequence[str]
) -> Iterator[RenderableType]:
    assert layer.gradients is not None and layer.stepped is not None
    count = sum(array.size for array in layer.parameters.values())
    if layer.kind != "dense" or count > MOST_ROWS:
        largest = _number(max(np.abs(slopes).max(initial=0) for slopes in layer.gradients.values()))
        yield line(f"--json has the {count:,} gradients, of which the largest is {largest}.")
        return
    versions = (layer.parameters, layer.gradients, layer.stepped)
    figures = np.stack([np.vstack([own["weights"], own["bias"]]).T for own in versions], axis=2)
    rows = [
        (f"{source} -> {unit}", *figures[to, place])
        for to, unit in enumerate(units)
        for place, source in enumerate([*inputs, "bias"])
    ]
    yield from _table(["weight", "before", "gradient", "after"], rows)


def _table(header: Sequence[str], rows: Sequence[Sequence[Any]]) -> Iterator[RenderableType]:
    yield grid(header, [list(map(_number, row)) for row in rows[:MOST_ROWS]], left=[0])
    if len(rows) > MOST_ROWS:
        yield line(f"--json has {len(rows) - MOST_ROWS:,} more.")


def _number(cell: Any) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else f"{cell:z.6g}"
