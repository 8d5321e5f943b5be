"""The whole graph of each kind of model.

A table model takes its raw columns. Any other has one input, `X`, with a row of numbers per case.
"""

import numpy as np

from densa.encoding.encoder import LARGEST_INPUT
from densa.encoding.frames import fork_guarded
from densa.findings import warn
from densa.model.intervals import BOUNDS, JITTER_VARIANCE, LARGEST_LOG_SCALE
from densa.model.model import Model
from densa.model.onnx.encoding import encoded_columns
from densa.model.onnx.graph import Graph
from densa.model.onnx.layers import Inputs, activated, logits_of
from densa.network.network import Network
from densa.wording import listed


@fork_guarded
def table_graph(model: Model, level: float | None = None) -> Graph:
    """With a `level`, the bounds of that interval are outputs too."""
    names = [column.name for column in model.encoder.columns]
    graph = Graph(names, () if level is None else BOUNDS)
    inputs = encoded_columns(graph, model.shareable.encoder)
    if words := [name for name, kind in graph.facts["kinds"].items() if kind == "category"]:
        warn(
            "string_operators",
            f"the graph reads {listed(words)} with string operators, which onnxruntime has and "
            "OpenVINO and TensorRT lack. For those two, train on one-hot columns instead.",
            *words,
        )
    all_logits = [logits_of(graph, member.network, inputs, np.float32) for member in model.members]
    terms = []
    for member, logits in zip(model.members, all_logits, strict=True):
        last = member.output_layer
        outputs = model.head.onnx_outputs(graph, logits, last.fan_out, last.activation)
        terms.append(outputs if member.weight == 1 else graph.op("Mul", outputs, member.weight))
    total_weight = float(sum(member.weight for member in model.members))
    mean = graph.op("Div", graph.op("Sum", *terms), total_weight)
    if model.head.offset:
        offsets = graph.op("Slice", inputs.numbers, [0], [1], [1])
        mean = model.head.onnx_with_offsets(graph, mean, graph.cast(offsets, np.float64))
    model.head.onnx_predictions(graph, mean)
    if level is not None:
        _bounds(graph, model, inputs, level)
    return graph


def _bounds(graph: Graph, model: Model, inputs: Inputs, level: float) -> None:
    """As `Intervals.bounds`, about the output `prediction`."""
    intervals, op = model.checked_intervals(), graph.op
    intervals.warn_if_unsupported(level)
    scaled = op("Div", graph.shift("prediction", -intervals.centre), intervals.spread)
    first = graph.cast(op("Clip", scaled, -LARGEST_INPUT, LARGEST_INPUT), np.float32)
    numbers, start = [op("Unsqueeze", first, [1])], int(bool(model.head.offset))
    if model.encoder.numbers > start:
        numbers.append(op("Slice", inputs.numbers, [start], [model.encoder.numbers], [1]))
    inputs = inputs._replace(numbers=op("Concat", *numbers, axis=1))
    logs = [logits_of(graph, network, inputs, np.float32) for network in intervals.networks]
    mean = op("Div", graph.flatten(op("Sum", *logs)), float(len(logs)))
    scales = op("Exp", op("Clip", mean, -LARGEST_LOG_SCALE, LARGEST_LOG_SCALE))
    if intervals.whole:
        scales = op("Mul", scales, op("Sqrt", graph.shift("prediction", JITTER_VARIANCE)))
    ends = (intervals.floor, "Max", "Min"), (intervals.ceiling, "Min", "Max")
    for name, margin, (end, inwards, outwards) in zip(
        BOUNDS, intervals.margins(level), ends, strict=True
    ):
        bound = op("Sum", "prediction", op("Mul", scales, margin))
        if intervals.whole:
            bound = op(outwards, op("Round", bound), "prediction")
        if end is not None:
            bound = op(inwards, bound, op(outwards, "prediction", end))
        graph.output(name, bound, np.float64)
    graph.facts["confidence_level"] = level


def network_graph(network: Network) -> Graph:
    graph, outputs, units = _forward(network)
    graph.output("prediction", outputs, np.float64, units)
    return graph


def regressor_graph(network: Network) -> Graph:
    if network.layers[-1].fan_out > 1:
        return network_graph(network)
    graph, outputs, _ = _forward(network)
    graph.output("prediction", graph.flatten(outputs), np.float64)
    return graph


def classifier_graph(network: Network, classes: np.ndarray) -> Graph:
    """Several sigmoid outputs are several labels a row, each 0 or 1."""
    graph, probabilities, units = _forward(network)
    if units == 1:
        probabilities, units = (
            graph.op("Concat", graph.op("Sub", 1.0, probabilities), probabilities, axis=1),
            2,
        )
        graph.output_labels(graph.argmax(probabilities), classes)
    elif network.layers[-1].activation == "softmax":
        graph.output_labels(graph.argmax(probabilities), classes)
    else:
        graph.output("prediction", _above(graph, probabilities, 0.5), np.int64, units)
    graph.output("probabilities", probabilities, np.float64, units)
    return graph


def perceptron_graph(network: Network, classes: np.ndarray) -> Graph:
    """`network` gives the weighted sums."""
    graph, logits, units = _forward(network)
    chosen = graph.flatten(_above(graph, logits, 0.0)) if units == 1 else graph.argmax(logits)
    graph.output_labels(chosen, classes)
    return graph


def _forward(network: Network) -> tuple[Graph, str, int]:
    graph, last = Graph(["X"]), network.layers[-1]
    inputs = Inputs(graph.input("X", np.float64, network.layers[0].fan_in))
    # Given doubles, these models work in doubles, whatever their weights are.
    logits = logits_of(graph, network, inputs, np.float64)
    return graph, activated(graph, logits, last.activation), last.fan_out


def _above(graph: Graph, values: str, cut: float) -> str:
    return graph.cast(graph.op("Greater", values, cut), np.int64)
