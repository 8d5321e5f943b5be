"""A network's forward pass, as in `network/`."""

from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike

from densa.errors import DensaError
from densa.model.onnx.graph import Graph
from densa.network.activations import BEND
from densa.network.layers import CLIP, Asinh, Dense, Embedding
from densa.network.network import Network

_OPERATORS = {
    "identity": "Identity",
    "relu": "Relu",
    "sigmoid": "Sigmoid",
    "tanh": "Tanh",
    "exp": "Exp",
    "softmax": "Softmax",
}


class Inputs(NamedTuple):
    """`numbers`, followed by `indicators` inputs that are 0 but for those named in `codes`."""

    numbers: str | None  # (rows, numbers)
    codes: str | None = None  # (rows, groups), with -1 for none
    indicators: int = 0


def logits_of(graph: Graph, network: Network, inputs: Inputs, dtype: DTypeLike) -> str:
    """Worked out in `dtype`, and given as (rows, units) doubles."""
    if inputs.numbers is not None:
        inputs = inputs._replace(numbers=graph.cast(inputs.numbers, dtype))
    *hidden, last = network.layers
    for layer in hidden:
        match layer:
            case Embedding():
                inputs = inputs._replace(numbers=_embedded(graph, layer, inputs, dtype))
            case Asinh():
                shifted = graph.op("Sub", inputs.numbers, np.asarray(layer.origins, dtype))
                scaled = graph.op("Mul", shifted, np.asarray(layer.steepness, dtype))
                inputs = inputs._replace(numbers=graph.op("Asinh", scaled))
            case Dense():
                z = _dense(graph, layer, inputs, dtype)
                inputs = Inputs(activated(graph, z, layer.activation))
            case _:
                raise DensaError(f"a {type(layer).__name__} layer has no ONNX form.")
    return graph.cast(_dense(graph, last, inputs, dtype), np.float64)


def activated(graph: Graph, z: str, activation: str) -> str:
    if activation == "silu":
        # Not z * Sigmoid, which onnxruntime 1.20 fuses into an operator that lacks doubles.
        raised = graph.op("Exp", graph.op("Neg", z))
        return graph.op("Div", z, graph.op("Add", raised, graph.op("CastLike", 1.0, z)))
    if activation == "smelu":
        bend, floor, shift = (graph.op("CastLike", x * BEND, z) for x in (1, -1, 1.25))
        past_floor = graph.op("Sub", graph.op("Clip", z, floor, bend), floor)
        square = graph.op("Mul", past_floor, past_floor)
        parabola = graph.op("Mul", square, graph.op("CastLike", 0.25 / BEND, z))
        return graph.op("Add", parabola, graph.op("Sub", graph.op("Max", z, bend), shift))
    return graph.op(_OPERATORS[activation], z)


def _dense(graph: Graph, layer: Dense, inputs: Inputs, dtype: DTypeLike) -> str:
    weights, bias = (np.asarray(array, dtype) for array in layer.parameters)
    of_numbers, of_indicators = np.split(weights, [layer.fan_in - inputs.indicators])
    terms = []
    if inputs.numbers is not None:
        terms.append(graph.op("MatMul", inputs.numbers, of_numbers))
    if inputs.codes is not None:
        # An indicator that is 1 adds its row of weights. The code -1 finds the last row: zeros.
        rows = graph.op("Gather", np.pad(of_indicators, [(0, 1), (0, 0)]), inputs.codes)
        terms.append(graph.op("ReduceSum", rows, [1], keepdims=0))
    return graph.op("Add", graph.op("Sum", *terms), bias)


def _embedded(graph: Graph, layer: Embedding, inputs: Inputs, dtype: DTypeLike) -> str:
    """Laid out as (numbers, rows, ...), so that mixing the curves is one matrix product."""
    op, constant = graph.op, partial(np.array, dtype=dtype)
    knots, steepness, frequencies, phases, scales = (
        np.asarray(array, dtype)[:, None]
        for array in (layer.knots, layer.steepness, layer.frequencies, layer.phases, layer.scales)
    )
    numbers = op("Unsqueeze", op("Transpose", inputs.numbers), [2])
    shrunk = op("Div", numbers, constant(CLIP))
    clipped = op("Div", numbers, op("Sqrt", op("Add", op("Mul", shrunk, shrunk), constant(1))))
    slopes = op("Mul", op("Sub", numbers, knots), steepness)
    features = op("Clip", slopes, constant(-0.5), constant(0.5))
    if frequencies.size:  # onnxruntime 1.20 infers a wrong shape from an empty tensor.
        turns = op("Add", op("Mul", clipped, frequencies), phases)
        cosines = op("Cos", op("Mul", turns, constant(2 * np.pi)))
        features = op("Concat", features, cosines, axis=2)
    curves = op("MatMul", features, np.asarray(layer.mix, dtype))
    embedded = op("Mul", op("Concat", clipped, curves, axis=2), scales)
    return op("Reshape", op("Transpose", embedded, perm=[1, 0, 2]), [-1, scales.size])
