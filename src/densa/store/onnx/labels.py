"""From scores to the labels that a classifier predicts."""

import numpy as np

from densa.store.onnx.graph import Graph

_WIDEST = {"b": np.bool_, "i": np.int64, "u": np.uint64, "f": np.float64}


def put_labels(graph: Graph, chosen: str, classes: np.ndarray) -> None:
    """From (rows,) class numbers. A label that is no number or truth value becomes a string."""
    labels = np.array(classes.tolist())
    if labels.dtype.kind in _WIDEST:
        labels = labels.astype(_WIDEST[labels.dtype.kind])
    else:
        labels = np.array([str(label) for label in classes], object)
    graph.facts["classes"] = labels.tolist()
    # An MLP that saw one class still has an output unit, and either answer means that class.
    graph.output(
        "prediction",
        graph.op("Gather", np.resize(labels, max(2, len(labels))), chosen),
        labels.dtype,
    )


def likeliest(graph: Graph, scores: str) -> str:
    return graph.op("ArgMax", scores, axis=1, keepdims=0)


def flat(graph: Graph, column: str) -> str:
    """(rows, 1) -> (rows,)"""
    return graph.op("Reshape", column, [-1])
