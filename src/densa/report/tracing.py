"""One row's way through a network and back, for the terminal."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich.console import RenderableType

from densa.report.text import grid, line
from densa.study.tracing import Trace, TracedLayer
from densa.wording import counted

# Past these sizes, the rest is left to --json.
MOST_TERMS, MOST_UNITS, MOST_ROWS = 6, 8, 300


def describe_trace(trace: Trace) -> Iterator[RenderableType]:
    if trace.members > 1:
        yield line(f"Member {trace.member + 1} of {trace.members}.")
    yield from _inputs(trace)
    names, values = unit_names(trace), np.array([own.value for own in trace.inputs])
    for place, (title, layer) in enumerate(zip(_titles(trace), trace.layers, strict=True)):
        yield ""
        if layer.kind == "dense":
            yield from _forward(title, layer, values, names[place], names[place + 1])
        else:
            yield line(f"{title}: each number, softly clipped, and its learned curves", "bold")
            rows = list(zip(names[place + 1], layer.outputs, strict=True))
            yield from _table(["unit", "value"], rows)
        values = layer.outputs
    yield ""
    yield from map(line, trace.steps)
    yield line(prediction_sentence(trace), "bold")
    if trace.loss is not None:
        yield from _step(trace, names)


def prediction_sentence(trace: Trace) -> str:
    if trace.probabilities:
        chance = trace.probabilities[trace.prediction]
        return f"Prediction: {trace.prediction}, with probability {chance:.4f}"
    return f"Prediction: {', '.join(map(_number, np.ravel(trace.prediction)))}"


def unit_names(trace: Trace) -> list[Sequence[str]]:
    """The inputs' names, then each layer's: h1, h2 in a lone hidden layer, and else h1.1, h1.2."""
    names: list[Sequence[str]] = [[own.name for own in trace.inputs]]
    if trace.layers[0].kind != "dense":
        names.append(_embedded_names(names[0], *trace.layers[0].parameters["scales"].shape))
    hidden = trace.layers[len(names) - 1 : -1]
    for number, layer in enumerate(hidden, start=1):
        prefix = "h" if len(hidden) == 1 else f"h{number}."
        names.append([f"{prefix}{unit + 1}" for unit in range(len(layer.sums))])
    return [*names, ["output"] if len(trace.output_names) == 1 else trace.output_names]


def _embedded_names(inputs: Sequence[str], numbers: int, each: int) -> list[str]:
    parts = ["", *(f" (curve {number})" for number in range(1, each))]
    return [*(name + part for name in inputs[:numbers] for part in parts), *inputs[numbers:]]


def _titles(trace: Trace) -> list[str]:
    """An embedding has no number, so that layers are numbered as in `explain` and `--hidden`."""
    front = [] if trace.layers[0].kind == "dense" else ["Embedding"]
    return front + [f"Layer {n + 1}" for n in range(len(trace.layers) - len(front))]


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
    title: str, layer: TracedLayer, values: np.ndarray, inputs: Sequence[str], units: Sequence[str]
) -> Iterator[RenderableType]:
    weights, biases = layer.parameters["weights"], layer.parameters["bias"]
    yield line(f"{title}: {counted(len(units), f'{layer.activation} unit')}", "bold")
    if len(inputs) <= MOST_TERMS:
        terms = [_spelt_out(own, values, bias) for own, bias in zip(weights.T, biases, strict=True)]
        rows = list(zip(units, terms, layer.sums, layer.outputs, strict=True))
        yield from _table(["unit", "weight * input + ... + bias", "sum", "activation"], rows)
    elif len(units) <= MOST_UNITS and len(inputs) + 3 <= MOST_ROWS:
        yield line("A unit's sum is its bias, plus each of its weights times that input's value.")
        totals = [("bias", biases), ("sum", layer.sums), ("activation", layer.outputs)]
        figures = [(name, v, *own) for name, v, own in zip(inputs, values, weights, strict=True)]
        figures += [(name, None, *own) for name, own in totals]
        yield from _table(["input", "value", *units], figures)
    else:
        yield line(f"--json has the {weights.size + biases.size:,} weights and biases.")
        sums = list(zip(units, layer.sums, layer.outputs, strict=True))
        yield from _table(["unit", "sum", "activation"], sums)


def _spelt_out(weights: np.ndarray, inputs: np.ndarray, bias: float) -> str:
    terms = [
        f"{w:z.4g} * {f'({x:.4g})' if x < 0 else f'{x:z.4g}'}"
        for w, x in zip(weights, inputs, strict=True)
    ]
    return " + ".join([*terms, f"{bias:z.4g}"]).replace("+ -", "- ")


def _step(trace: Trace, names: list[Sequence[str]]) -> Iterator[RenderableType]:
    loss = "log-loss" if trace.loss_name == "log" else f"{trace.loss_name} loss"
    yield ""
    yield line(f"With the label {trace.label}, the {loss} is {_number(trace.loss)}.", "bold")
    yield line(f"One step: after = before - {trace.learning_rate:g} * gradient")
    for place, title in reversed(list(enumerate(_titles(trace)))):
        yield ""
        yield line(f"{title}: gradients", "bold")
        yield from _gradients(trace.layers[place], names[place], names[place + 1])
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
