"""Run rows through a fitted model, in memory that does not grow with rows times hidden units."""

from typing import Any

import numpy as np

from densa.engine.workspace import Workspace, shape_of
from densa.estimators.mlp.inputs import CELLS_PER_PIECE, FLOATS, rows_of
from densa.estimators.mlp.weights import activations_of, network_with, weights_of
from densa.network.activations import ACTIVATIONS, Array
from densa.network.layers import Dense

# For so few rows, copying the weights into the engine costs more than multiplying by them.
_FEW_ROWS = 16


def outputs_for(model: Any, X: Any) -> Array:
    """The output layer's values, as (rows, units)."""
    if type(X) is np.ndarray and len(X) <= _FEW_ROWS:
        try:
            return _in_place(model, X)
        except ValueError:  # Assigned weights that do not join up: the checks below say where.
            pass
    return _on_engine(network_with(model, weights_of(model), X.shape[1]).layers, X)


def hidden_outputs_for(model: Any, X: Any) -> list[Array]:
    layers = network_with(model, weights_of(model), X.shape[1]).layers
    outputs = []
    for layer in layers[:-1]:
        X = _on_engine([layer], X)
        outputs.append(X)
    return outputs


def _in_place(model: Any, X: Array) -> Array:
    names = activations_of(model, len(model.coefs_))
    for weights, bias, name in zip(model.coefs_, model.intercepts_, names, strict=True):
        X = ACTIVATIONS[name].forward(X.dot(weights) + bias)
    return X


def _on_engine(layers: list[Dense], X: Any) -> Array:
    count = X.shape[0]
    dtype = np.result_type(X.dtype, layers[0].weights.dtype)
    dtype = dtype if dtype in FLOATS else FLOATS[0]
    is_dense = isinstance(X, np.ndarray)
    step = count
    if is_dense and not (X.dtype == dtype and X.flags.c_contiguous):
        step = CELLS_PER_PIECE // X.shape[1] + 1
    rows = rows_of(X[:step] if is_dense else X, dtype)
    workspace = Workspace(layers, shape_of(layers, rows, count, None, None))
    if step >= count:
        return workspace.outputs(rows)
    outputs = np.empty((count, layers[-1].fan_out), dtype)
    for start in range(0, count, step):
        outputs[start : start + step] = workspace.outputs(rows_of(X[start : start + step], dtype))
    return outputs
