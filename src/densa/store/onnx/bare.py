"""The graphs of models with no encoder. Their one input, `X`, holds a row of numbers per case."""

import numpy as np

from densa.network.network import Network
from densa.store.onnx.graph import Graph
from densa.store.onnx.labels import flat, likeliest, put_labels
from densa.store.onnx.layers import Inputs, activated, output_sums


def network_graph(network: Network) -> Graph:
    graph, outputs, units = _forward(network)
    graph.output("prediction", outputs, np.float64, units)
    return graph


def regressor_graph(network: Network) -> Graph:
    if network.layers[-1].fan_out > 1:
        return network_graph(network)
    graph, outputs, _ = _forward(network)
    graph.output("prediction", flat(graph, outputs), np.float64)
    return graph


def classifier_graph(network: Network, classes: np.ndarray) -> Graph:
    """Several sigmoid outputs are several labels a row, each 0 or 1."""
    graph, chances, units = _forward(network)
    if units == 1:
        chances, units = graph.op("Concat", graph.op("Sub", 1.0, chances), chances, axis=1), 2
        put_labels(graph, likeliest(graph, chances), classes)
    elif network.layers[-1].activation == "softmax":
        put_labels(graph, likeliest(graph, chances), classes)
    else:
        graph.output("prediction", _above(graph, chances, 0.5), np.int64, units)
    graph.output("probabilities", chances, np.float64, units)
    return graph


def perceptron_graph(network: Network, classes: np.ndarray) -> Graph:
    """`network` gives the weighted sums."""
    graph, sums, units = _forward(network)
    chosen = flat(graph, _above(graph, sums, 0.0)) if units == 1 else likeliest(graph, sums)
    put_labels(graph, chosen, classes)
    return graph


def _forward(network: Network) -> tuple[Graph, str, int]:
    graph, last = Graph(["X"]), network.layers[-1]
    inputs = Inputs(graph.input("X", np.float64, network.layers[0].fan_in))
    # Given doubles, these models work in doubles, whatever their weights are.
    sums = output_sums(graph, network, inputs, np.float64)
    return graph, activated(graph, sums, last.activation), last.fan_out


def _above(graph: Graph, values: str, cut: float) -> str:
    return graph.cast(graph.op("Greater", values, cut), np.int64)
