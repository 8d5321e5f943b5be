"""The graph of a table model, as in `model/model.py`."""

import numpy as np

from densa.encoding.frames import fork_guarded
from densa.model.model import Model, Threshold
from densa.model.targets import Classes, Quantity
from densa.store.onnx.encoding import encoded_columns
from densa.store.onnx.graph import Graph
from densa.store.onnx.labels import flat, likeliest, put_labels
from densa.store.onnx.layers import output_sums
from densa.wording import listed, warn


@fork_guarded
def table_graph(model: Model) -> Graph:
    graph = Graph(column.name for column in model.encoder.columns)
    inputs = encoded_columns(graph, model.encoder)
    if words := [name for name, kind in graph.facts["kinds"].items() if kind == "category"]:
        warn(
            f"the graph reads {listed(words)} with string operators, which onnxruntime has and "
            "OpenVINO and TensorRT lack. For those two, train on one-hot columns instead."
        )
    dtype = model.members[0].layers[-1].weights.dtype
    sums = [output_sums(graph, member, inputs, dtype) for member in model.members]
    answers = _mean_answer(graph, sums, model)
    if isinstance(model.target, Classes):
        classes = model.target.classes
        put_labels(graph, _decided(graph, answers, len(classes), model.threshold), classes)
        graph.output("probabilities", answers, np.float64, len(classes))
    else:
        graph.output("prediction", _decoded(graph, flat(graph, answers), model.target), np.float64)
    return graph


def _mean_answer(graph: Graph, sums: list[str], model: Model) -> str:
    return _mean(graph, [_answers(graph, own, model) for own in sums])


def _mean(graph: Graph, tensors: list[str]) -> str:
    return graph.op("Div", graph.op("Sum", *tensors), float(len(tensors)))


def _answers(graph: Graph, sums: str, model: Model) -> str:
    """A column per class, adding up to 1; or for a quantity, its one scaled column."""
    last = model.members[0].layers[-1]
    if last.activation == "identity":
        return sums
    if last.fan_out == 1:
        sums = graph.op("Concat", graph.op("Neg", sums), sums, axis=1)
    sums = graph.op("Div", sums, float(model.temperature))
    if last.activation == "softmax":
        return graph.op("Softmax", sums)
    # Spelled out, since a runtime's Sigmoid rounds tiny values to 0, and all may be tiny.
    chances = graph.op("Reciprocal", graph.op("Add", graph.op("Exp", graph.op("Neg", sums)), 1.0))
    return graph.op("Div", chances, graph.op("ReduceSum", chances, [1]))


def _decided(graph: Graph, chances: str, classes: int, threshold: Threshold | None) -> str:
    if threshold is None:
        return likeliest(graph, chances)
    # Above every probability where the cut is reached, and below them all where it is not.
    ruled = graph.op("Where", graph.op("Less", chances, float(threshold.cut)), -1.0, 2.0)
    is_positive = np.arange(classes) == threshold.positive
    return likeliest(graph, graph.op("Where", is_positive, ruled, chances))


def _decoded(graph: Graph, outputs: str, target: Quantity) -> str:
    values = graph.shift(graph.op("Mul", outputs, float(target.spread)), target.centre)
    if target.low is None:
        return values
    return graph.op("Clip", values, np.float64(target.low), np.float64(target.high))
