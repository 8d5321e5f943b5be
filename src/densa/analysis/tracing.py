"""One row through one network, with every number on the way, by the NumPy reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from densa.analysis.result import Result, as_json
from densa.encoding.cells import as_array, unnamed
from densa.encoding.encoder import Encoder
from densa.encoding.frames import fork_guarded
from densa.encoding.kinds import NUMBER_PARTS
from densa.encoding.numbers import NumberInput
from densa.errors import DensaError
from densa.model.bare import IdentityEncoder
from densa.model.classification import Classification, find_class
from densa.model.model import Model
from densa.model.regression import Count, Regression
from densa.network.checks import check_rate
from densa.network.layers import Layer
from densa.network.network import Network, Pass, network_of, passes
from densa.notebook import DrawsItself
from densa.wording import amount

Arrays = dict[str, np.ndarray]


@dataclass(frozen=True)
class TracedInput:
    """`value` is (raw - centre) / spread, or 0 if missing. With no centre, nothing is scaled."""

    name: str
    raw: str | float | None
    centre: float | None
    spread: float | None
    value: float


@dataclass(frozen=True)
class TracedLayer:
    """With a label, `gradients` and the `stepped` parameters have the keys of `parameters`."""

    kind: str
    activation: str
    parameters: Arrays
    sums: np.ndarray
    outputs: np.ndarray
    gradients: Arrays | None = None
    stepped: Arrays | None = None


@dataclass(frozen=True)
class Trace(Result, DrawsItself):
    """The layers are one member's. `steps` lead from its outputs to the model's prediction."""

    inputs: tuple[TracedInput, ...]
    layers: tuple[TracedLayer, ...]
    output_names: tuple[str, ...]
    prediction: Any
    probabilities: dict[Any, float] | None
    steps: tuple[str, ...]
    member: int
    members: int
    loss_name: str
    learning_rate: float
    label: Any = None
    loss: float | None = None
    loss_after: float | None = None

    def figures(self) -> dict[str, Any]:
        by_name = self.probabilities and {str(k): p for k, p in self.probabilities.items()}
        return super().figures() | as_json({"probabilities": by_name})

    def __repr__(self) -> str:
        sizes = " -> ".join(str(len(layer.outputs)) for layer in self.layers)
        loss = "" if self.loss is None else f", loss {self.loss:.4g}"
        return f"<Trace {len(self.inputs)} -> {sizes}: prediction {self.prediction!r}{loss}>"


@fork_guarded
def trace_row(
    model: Model, row: pl.DataFrame, label: Any, learning_rate: float, member: int
) -> Trace:
    """The step is one of plain descent, taken on a copy: the model is left as it was."""
    if row.height != 1:
        raise DensaError(f"a trace is of one row, not {row.height:,}.")
    check_rate(learning_rate)
    network, row = _copy_of(model.member(member).network), model.encoder.features(row)
    inputs, head = _inputs(model.encoder, row), model.head
    values, units = [own.value for own in inputs], network.layers[-1].fan_out
    with np.errstate(all="ignore"):
        seen = passes(network, values)
        if not all(np.isfinite(own.outputs).all() for own in seen):
            raise DensaError("the sums overflow on this row. Use smaller inputs or weights.")
        trace = Trace(
            tuple(inputs),
            tuple(map(_traced, network.layers, seen)),
            ("output",) if units == 1 else tuple(f"output {n + 1}" for n in range(units)),
            seen[-1].outputs.squeeze().tolist(),
            None,
            (),
            int(member),
            len(model.members),
            network.loss_name,
            float(learning_rate),
        )
        if isinstance(head, Classification):
            trace = _with_class(trace, model, head, row)
        elif isinstance(head, Regression) and not isinstance(model.encoder, IdentityEncoder):
            steps = *_averaging(model, row, 0), *_unscaling(head, model.offsets(row))
            prediction = model.predict(row).item()
            trace = replace(trace, output_names=(head.name,), prediction=prediction, steps=steps)
        if label is None:
            return trace
        label, targets = _targets(model, units, label, values[0])
        loss, gradients = network.loss(values, targets), network.gradients(values, targets)
        moved = _copy_of(network)
        moved.step(values, targets, learning_rate)
        layers = tuple(
            replace(traced, gradients=gradient._asdict(), stepped=_parameters(layer))
            for traced, gradient, layer in zip(trace.layers, gradients, moved.layers, strict=True)
        )
        loss_after = moved.loss(values, targets)
    return replace(trace, layers=layers, label=label, loss=loss, loss_after=loss_after)


def _traced(layer: Layer, seen: Pass) -> TracedLayer:
    kind, sums = type(layer).__name__.lower(), seen.pre_activations[0]
    return TracedLayer(kind, layer.activation, _parameters(layer), sums, seen.outputs[0])


def _copy_of(network: Network) -> Network:
    """In float64, as sums done by hand are."""
    layers = []
    for layer in network.layers:
        arrays = {k: v for k, v in vars(layer).items() if isinstance(v, np.ndarray)}
        layers.append(replace(layer, **{k: v.astype(np.float64) for k, v in arrays.items()}))
    return network_of(layers, network.loss_name)


def _parameters(layer: Layer) -> Arrays:
    return {k: v for k, v in vars(layer).items() if any(v is array for array in layer.parameters)}


def _inputs(encoder: Encoder, row: pl.DataFrame) -> list[TracedInput]:
    if isinstance(encoder, IdentityEncoder):
        return [TracedInput(name, v, None, None, v) for name, v in row.row(0, named=True).items()]
    (numbers,), (codes,) = encoder.encode(row)
    cells = row.row(0, named=True)

    def unscaled(number: NumberInput) -> float | None:
        if (raw := cells[number.column]) is not None and number.part != "value":
            raw = NUMBER_PARTS[number.part](as_array(unnamed(row[number.column])))[0]
        return None if raw is None else float(raw)

    learned = encoder.learned_values(encoder.read(row).cells, 1)[0].tolist()
    raws = [*map(unscaled, encoder.ordinary_inputs), *learned]
    inputs = [
        TracedInput(number.name, raw, number.centre, number.spread, value)
        for number, raw, value in zip(encoder.number_inputs, raws, numbers.tolist(), strict=True)
    ]
    indicators = zip(encoder.input_names, encoder.input_columns, strict=True)
    for code, (name, column) in enumerate(list(indicators)[encoder.numbers :]):
        cell = None if cells[column] is None else str(cells[column])
        inputs.append(TracedInput(name, cell, None, None, float(code in codes)))
    return inputs


def _targets(model: Model, units: int, label: Any, offset: float) -> tuple[Any, np.ndarray]:
    """The label as the model spells it, and what the output units should have given."""
    if classes := model.head.labels:
        number = find_class(label, classes, "the label")
        return classes[number], np.eye(1, units, number) if units > 1 else np.array([[number]])
    try:
        numbers = np.array(label.split(",") if isinstance(label, str) else label, float).ravel()
    except (TypeError, ValueError):
        numbers = np.array([])
    if len(numbers) != units or not np.isfinite(numbers).all():
        expected = "a number" if units == 1 else f"{units} numbers, one for each output"
        raise DensaError(f'the label must be {expected}, not "{label}".')
    label = numbers.item() if units == 1 else numbers.tolist()
    numbers, _ = model.head.detrended(numbers, np.ones(units), np.array([offset]))
    return label, model.head.targets(numbers)[None]


def _with_class(trace: Trace, model: Model, head: Classification, row: pl.DataFrame) -> Trace:
    """From one network's outputs to the model's class, with each step in words."""
    output, units = trace.layers[-1], len(trace.layers[-1].outputs)
    if isinstance(model.encoder, IdentityEncoder):
        estimates = head.outputs(output.sums[None], output.activation)
    else:
        estimates = model.predict_estimates(row)
    classes, chosen = head.labels, int(head.decide(estimates)[0])
    steps = [f'The output is the probability of "{classes[-1]}".'] if units == 1 else []
    averaging = list(_averaging(model, row, -1 if units == 1 else chosen))
    if head.averages_logits:
        steps += averaging
    if head.temperature != 1:
        divided = f"divided by {head.temperature:.6g} before the {output.activation}"
        steps.append(f"To calibrate, the output sums are {divided}.")
    if units > 1 and output.activation == "sigmoid":
        steps.append("Each output is divided by their total, so that they add up to 1.")
    if not head.averages_logits:
        steps += averaging
    if head.threshold:
        positive, cut = classes[head.threshold.positive], head.threshold.cut
        steps.append(f'"{positive}" is predicted from a probability of {cut:.6g}.')
    chances = dict(zip(classes, estimates[0].tolist(), strict=False))
    trace = replace(trace, output_names=tuple(map(str, classes[-units:])), steps=tuple(steps))
    return replace(trace, prediction=classes[chosen], probabilities=chances)


def _averaging(model: Model, row: pl.DataFrame, column: int) -> Iterator[str]:
    if len(model.members) > 1:
        rows, head = model.rows(row), model.head
        activation = model.members[0].output_layer.activation
        outputs = [head.outputs(own.logits(rows), activation)[0, column] for own in model.members]
        weights = [member.weight for member in model.members]
        what = "outputs"
        if isinstance(head, Classification):
            what = "output sums for" if head.averages_logits else "probabilities of"
            what += f' "{head.labels[column]}"'
        each, mean = ", ".join(f"{x:.6g}" for x in outputs), np.average(outputs, weights=weights)
        kind = "mean" if len(set(weights)) == 1 else "weighted mean"
        yield f"The members' {what} are {each}, with a {kind} of {mean:.6g}."


def _unscaling(head: Regression, offsets: np.ndarray | None) -> Iterator[str]:
    formula = f"output * {amount(head.spread, 6)} + {amount(head.centre, 6)}".replace("+ -", "- ")
    yield f"In the target's unit, that is {formula}."
    if head.trend and offsets is not None:
        trend = f'the trend in "{head.trend.column}", which is'
        if isinstance(head, Count):
            yield f"It is multiplied by {trend} {head.trend_factors(offsets)[0]:.6g} for this row."
        else:
            yield f"To it is added {trend} {amount(head.trend.at(offsets)[0], 6)} for this row."
            if head.trend.floor is not None:
                yield f"It is kept from falling below {head.trend.floor:g}."
    elif isinstance(head, Count):
        if head.exposure:
            yield f'It is multiplied by the scaled "{head.exposure}", which the networks ignore.'
    elif head.low is not None and head.high is not None:
        low, high = amount(head.low, 6), amount(head.high, 6)
        yield f"It is kept within the training range, {low} to {high}."
