"""The document of `trace`: one row's forward pass, gradients and update."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from densa.analysis.tracing import Trace, TracedLayer
from densa.report.document import Bold, Document, Part, Section, TextTable
from densa.report.drawing import can_draw, svg_of
from densa.wording import amount, counted

# Past these sizes, the rest is left to --json.
MOST_TERMS, MOST_UNITS, MOST_ROWS = 6, 8, 300
_WHAT_IT_GIVES = {
    "embedding": "each number, softly clipped, and its learned curves",
    "asinh": "each number, on a logarithmic scale if it is skewed",
}


def build_document(trace: Trace) -> Document:
    member = [f"Member {trace.member + 1} of {trace.members}."] if trace.members > 1 else []
    names, prediction = _unit_names(trace), _prediction_sentence(trace)
    inputs, (*hidden, output) = _inputs(trace), _forward_pass(trace, names)
    # A page puts the steps from output to prediction under the last layer.
    parts: list[Part] = [
        *_drawing(trace),
        replace(inputs, above=[*member, *inputs.above]),
        *hidden,
        replace(output, note=" ".join([output.note, *trace.steps]).strip()),
        replace(_section(prediction), above=[*trace.steps, Bold(prediction)]),
    ]
    if trace.loss is not None:
        parts += _backward_pass(trace, names)
    return Document(parts, "One row through a network", f"{prediction}.", member)


def _drawing(trace: Trace) -> Iterator[Section]:
    if can_draw(trace):
        note = "Weights are on the edges, and each unit's activation is inside it."
        yield Section("The forward pass", note, wide_svg=svg_of(trace))


def _prediction_sentence(trace: Trace) -> str:
    if trace.probabilities:
        probability = trace.probabilities[trace.prediction]
        return f"Prediction: {trace.prediction}, with probability {probability:.4f}"
    return f"Prediction: {', '.join(map(_number, np.ravel(trace.prediction)))}"


def _unit_names(trace: Trace) -> list[Sequence[str]]:
    """The inputs' names, then each layer's: h1, h2 in a lone hidden layer, and else h1.1, h1.2."""
    names: list[Sequence[str]] = [[x.name for x in trace.inputs]]
    if trace.layers[0].kind != "dense":
        scales = trace.layers[0].parameters.get("scales")
        names.append(names[0] if scales is None else _embedded_names(names[0], *scales.shape))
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
    embedding = [] if trace.layers[0].kind == "dense" else ["Embedding"]
    return embedding + [f"Layer {n + 1}" for n in range(len(trace.layers) - len(embedding))]


def _inputs(trace: Trace) -> Section:
    if all(x.centre is None and x.raw == x.value for x in trace.inputs):
        return _section("Inputs", "", ["input", "value"], [(x.name, x.value) for x in trace.inputs])
    title = "Inputs: value = (raw - centre) / spread, or 1 where a category matches"
    rows = [
        (x.name, "missing" if x.raw is None else x.raw, x.centre, x.spread, x.value)
        for x in trace.inputs
    ]
    return _section(title, "", ["input", "raw", "centre", "spread", "value"], rows)


def _forward_pass(trace: Trace, names: list[Sequence[str]]) -> Iterator[Section]:
    values = np.array([x.value for x in trace.inputs])
    for index, (title, layer) in enumerate(zip(_titles(trace), trace.layers, strict=True)):
        if layer.kind == "dense":
            yield _dense_layer(title, layer, values, names[index], names[index + 1])
        else:
            rows = list(zip(names[index + 1], layer.outputs, strict=True))
            what = _WHAT_IT_GIVES.get(layer.kind, layer.kind)
            yield _section(f"{title}: {what}", "", ["unit", "value"], rows)
        values = layer.outputs


def _dense_layer(
    title: str, layer: TracedLayer, values: np.ndarray, inputs: Sequence[str], units: Sequence[str]
) -> Section:
    weights, biases = layer.parameters["weights"], layer.parameters["bias"]
    title = f"{title}: {counted(len(units), f'{layer.activation} unit')}"
    if len(inputs) <= MOST_TERMS:
        terms = [_weighted_sum(w, values, bias) for w, bias in zip(weights.T, biases, strict=True)]
        rows = list(zip(units, terms, layer.sums, layer.outputs, strict=True))
        header = ["unit", "weight * input + ... + bias", "sum", "activation"]
        return _section(title, "", header, rows)
    if len(units) <= MOST_UNITS and len(inputs) + 3 <= MOST_ROWS:
        note = "A unit's sum is its bias, plus each of its weights times that input's value."
        totals = [("bias", biases), ("sum", layer.sums), ("activation", layer.outputs)]
        figures = [(name, x, *w) for name, x, w in zip(inputs, values, weights, strict=True)]
        figures += [(name, None, *per_unit) for name, per_unit in totals]
        return _section(title, note, ["input", "value", *units], figures)
    note = f"--json has the {weights.size + biases.size:,} weights and biases."
    sums = list(zip(units, layer.sums, layer.outputs, strict=True))
    return _section(title, note, ["unit", "sum", "activation"], sums)


def _weighted_sum(weights: np.ndarray, inputs: np.ndarray, bias: float) -> str:
    terms = [
        f"{w:z.4g} * {f'({x:.4g})' if x < 0 else f'{x:z.4g}'}"
        for w, x in zip(weights, inputs, strict=True)
    ]
    return " + ".join([*terms, f"{bias:z.4g}"]).replace("+ -", "- ")


def _backward_pass(trace: Trace, names: list[Sequence[str]]) -> Iterator[Section]:
    loss = "log-loss" if trace.loss_name == "log" else f"{trace.loss_name} loss"
    yield _section(
        f"With the label {trace.label}, the {loss} is {_number(trace.loss)}.",
        f"One step: after = before - {trace.learning_rate:g} * gradient",
    )
    for index, title in reversed(list(enumerate(_titles(trace)))):
        if (layer := trace.layers[index]).parameters:
            yield _gradients(f"{title}: gradients", layer, names[index], names[index + 1])
    yield _section(f"After the step, the {loss} is {_number(trace.loss_after)}.")


def _gradients(
    title: str, layer: TracedLayer, inputs: Sequence[str], units: Sequence[str]
) -> Section:
    assert layer.gradients is not None and layer.stepped is not None
    count = sum(array.size for array in layer.parameters.values())
    if layer.kind != "dense" or count > MOST_ROWS:
        largest = _number(max(np.abs(grad).max(initial=0) for grad in layer.gradients.values()))
        note = f"--json has the {count:,} gradients, of which the largest is {largest}."
        return _section(title, note)
    versions = (layer.parameters, layer.gradients, layer.stepped)
    figures = np.stack([np.vstack([v["weights"], v["bias"]]).T for v in versions], axis=2)
    rows = [
        (f"{source} -> {unit}", *figures[j, i])
        for j, unit in enumerate(units)
        for i, source in enumerate([*inputs, "bias"])
    ]
    return _section(title, "", ["weight", "before", "gradient", "after"], rows)


def _section(
    title: str, note: str = "", header: Sequence[str] = (), rows: Sequence[Sequence[Any]] = ()
) -> Section:
    """With the same words in the terminal as on a page."""
    notes = [note] if note else []
    more = [f"--json has {len(rows) - MOST_ROWS:,} more."] if len(rows) > MOST_ROWS else []
    cells = [list(map(_number, row)) for row in rows[:MOST_ROWS]]
    return Section(
        title,
        " ".join(notes + more),
        table=TextTable(header, cells) if header else None,
        wide=True,
        above=[Bold(title), *notes],
        below=more,
    )


def _number(cell: Any) -> str:
    return "" if cell is None else cell if isinstance(cell, str) else amount(cell, 6)
