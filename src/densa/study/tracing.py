"""One row through one network, with every number on the way, by the NumPy reference."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any

import numpy as np
import polars as pl

from densa.encoding import calendar
from densa.encoding.cells import unnamed
from densa.encoding.encoder import Encoder
from densa.encoding.frames import fork_guarded
from densa.errors import DensaError
from densa.model.features import member_of
from densa.model.model import Model
from densa.model.targets import Quantity
from densa.network.checks import check_rate
from densa.network.network import Network, network_of, passes
from densa.notebook import DrawsItself, ShowsItself
from densa.study.json_values import plain
from densa.study.labels import find_class
from densa.study.readout import read_out
from densa.study.subjects import Bare, Subject, classes_in, features_in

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
class Trace(ShowsItself, DrawsItself):
    """The layers are one member's. `steps` lead from its outputs to the whole model's answer."""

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

    def to_dict(self) -> dict[str, Any]:
        chances = self.probabilities and {str(k): p for k, p in self.probabilities.items()}
        return plain(asdict(self) | {"probabilities": chances})

    def __repr__(self) -> str:
        sizes = " -> ".join(str(len(layer.outputs)) for layer in self.layers)
        loss = "" if self.loss is None else f", loss {self.loss:.4g}"
        return f"<Trace {len(self.inputs)} -> {sizes}: prediction {self.prediction!r}{loss}>"


@fork_guarded
def trace_row(
    subject: Subject, row: pl.DataFrame, label: Any, learning_rate: float, member: int
) -> Trace:
    """The step is one of plain descent, taken on a copy: the subject is left as it was."""
    if row.height != 1:
        raise DensaError(f"a trace is of one row, not {row.height:,}.")
    check_rate(learning_rate)
    network, row = _copy_of(member_of(subject.members, member)), features_in(subject, row)
    inputs = _given_inputs(row) if isinstance(subject, Bare) else _encoded(subject.encoder, row)
    values = [own.value for own in inputs]
    with np.errstate(all="ignore"):
        trace = _forward(subject, network, row, inputs, member, learning_rate)
        if label is None:
            return trace
        label, targets = _targets(subject, network.layers[-1].fan_out, label)
        loss, gradients = network.loss(values, targets), network.gradients(values, targets)
        moved = _copy_of(network)
        moved.step(values, targets, learning_rate)
        layers = [
            replace(traced, gradients=gradient._asdict(), stepped=_parameters(layer))
            for traced, gradient, layer in zip(trace.layers, gradients, moved.layers, strict=True)
        ]
        loss_after = moved.loss(values, targets)
    return replace(trace, layers=tuple(layers), label=label, loss=loss, loss_after=loss_after)


def _forward(
    subject: Subject,
    network: Network,
    row: pl.DataFrame,
    inputs: list[TracedInput],
    member: int,
    learning_rate: float,
) -> Trace:
    seen = passes(network, [own.value for own in inputs])
    layers = [
        TracedLayer(
            type(layer).__name__.lower(),
            layer.activation,
            _parameters(layer),
            own.sums[0],
            own.outputs[0],
        )
        for layer, own in zip(network.layers, seen, strict=True)
    ]
    if not all(np.isfinite(layer.outputs).all() for layer in layers):
        raise DensaError("the sums overflow on this row. Use smaller inputs or weights.")
    return Trace(
        tuple(inputs),
        tuple(layers),
        *read_out(subject, row, seen[-1], network.layers[-1].activation),
        int(member),
        len(subject.members),
        network.loss_name,
        float(learning_rate),
    )


def _copy_of(network: Network) -> Network:
    """In float64, as sums done by hand are."""
    layers = []
    for layer in network.layers:
        arrays = {k: v for k, v in vars(layer).items() if isinstance(v, np.ndarray)}
        layers.append(replace(layer, **{k: v.astype(np.float64) for k, v in arrays.items()}))
    return network_of(layers, network.loss_name)


def _parameters(layer: Any) -> Arrays:
    named = {field.name: getattr(layer, field.name) for field in fields(layer)}
    return {k: v for k, v in named.items() if any(v is array for array in layer.parameters)}


def _given_inputs(row: pl.DataFrame) -> list[TracedInput]:
    return [TracedInput(name, v, None, None, v) for name, v in row.row(0, named=True).items()]


def _encoded(encoder: Encoder, row: pl.DataFrame) -> list[TracedInput]:
    (numbers,), (codes,) = encoder.encode(row)
    inputs, cells = [], row.row(0, named=True)
    for number, value in zip(encoder.number_inputs, numbers.tolist(), strict=True):
        raw = cells[number.column]
        if raw is not None and number.part != "value":
            days = calendar.as_days(unnamed(row[number.column]))
            raw = calendar.NUMBER_PARTS[number.part](days)[0]
        raw = None if raw is None else float(raw)
        inputs.append(TracedInput(number.name, raw, number.centre, number.spread, value))
    indicators = zip(encoder.input_names, encoder.input_columns, strict=True)
    for code, (name, column) in enumerate(list(indicators)[encoder.numbers :]):
        cell = None if cells[column] is None else str(cells[column])
        inputs.append(TracedInput(name, cell, None, None, float(code in codes)))
    return inputs


def _targets(subject: Subject, units: int, label: Any) -> tuple[Any, np.ndarray]:
    """The label as the model spells it, and what the output units should have given."""
    if classes := classes_in(subject):
        number = find_class(label, classes, "the label")
        return classes[number], np.eye(1, units, number) if units > 1 else np.array([[number]])
    try:
        numbers = np.array(label.split(",") if isinstance(label, str) else label, float).ravel()
    except (TypeError, ValueError):
        numbers = np.array([])
    if len(numbers) != units or not np.isfinite(numbers).all():
        wanted = "a number" if units == 1 else f"{units} numbers, one for each output"
        raise DensaError(f'the label must be {wanted}, not "{label}".')
    label = numbers.item() if units == 1 else numbers.tolist()
    if isinstance(subject, Model) and isinstance(subject.target, Quantity):
        numbers = subject.target.encode(numbers)
    return label, numbers[None]
