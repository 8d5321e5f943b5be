"""The whole graph of each kind of model.

A table model takes its raw columns. Any other has one input, `X`, with a row of numbers per case.
"""

import numpy as np

from densa.encoding.frames import fork_guarded
from densa.findings import warn
from densa.model.intervals import BOUNDS
from densa.model.model import Model
from densa.model.onnx.encoding import encoded_columns, input_cells
from densa.model.onnx.graph import Graph
from densa.model.onnx.intervals import add_bounds
from densa.model.onnx.layers import Inputs, activated, logits_of
from densa.network.network import Network
from densa.wording import listed


@fork_guarded
def table_graph(model: Model, level: float | None = None) -> Graph:
    """With a `level`, the bounds of that interval are outputs too."""
    names = [column.name for column in model.encoder.columns]
    graph = Graph(names, () if level is None else BOUNDS)
    model = model.shareable
    cells = input_cells(graph, model.encoder)
    inputs = encoded_columns(graph, model.encoder, cells)
    if words := [name for name, kind in graph.facts["kinds"].items() if kind == "category"]:
        warn(
            "string_operators",
            f"the graph reads {listed(words)} with string operators, which onnxruntime has and "
            "OpenVINO and TensorRT lack. For those two, train on one-hot columns instead.",
            *words,
        )
    terms = []
    for member in model.members:
        logits, last = logits_of(graph, member.network, inputs, np.float32), member.output_layer
        outputs = model.head.onnx_outputs(graph, logits, last.fan_out, last.activation)
        terms.append(outputs if member.weight == 1 else graph.op("Mul", outputs, member.weight))
    total_weight = float(sum(member.weight for member in model.members))
    mean = graph.op("Div", graph.op("Sum", *terms), total_weight)
    if model.head.offset:
        offsets = graph.op("Slice", inputs.numbers, [0], [1], [1])
        mean = model.head.onnx_with_offsets(graph, mean, graph.cast(offsets, np.float64))
    model.head.onnx_predictions(graph, mean)
    if level is not None:
        add_bounds(graph, model, cells, inputs, level)
    return graph


def network_graph(network: Network, is_flat: bool = False) -> Graph:
    """If it `is_flat`, a single output unit gives (rows,), as an MLPRegressor does."""
    graph, outputs, units = _forward(network)
    if is_flat and units == 1:
        graph.output("prediction", graph.flatten(outputs), np.float64)
    else:
        graph.output("prediction", outputs, np.float64, units)
    return graph


def classifier_graph(network: Network, classes: np.ndarray) -> Graph:
    """Several sigmoid outputs are several labels a row, each 0 or 1."""
    graph, probabilities, units = _forward(network)
    if is_binary := units == 1:
        others, units = graph.op("Sub", 1.0, probabilities), 2
        probabilities = graph.op("Concat", others, probabilities, axis=1)
    if is_binary or network.layers[-1].activation == "softmax":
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
