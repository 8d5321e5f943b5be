"""`coefs_` and `intercepts_` as a network, and its forward pass.

Both are read again at every use, since users assign them.
"""

from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator

from densa.engine.rows import Rows
from densa.engine.workspace import outputs_of, workspace_for
from densa.errors import DensaError
from densa.estimators.mlp.arguments import CELLS_PER_CHUNK, FLOATS
from densa.network.activations import ACTIVATIONS, Array
from densa.network.layers import Dense
from densa.network.losses import LOSSES
from densa.network.network import Network, network_of

# For so few rows, copying the weights into the engine costs more than multiplying by them.
_FEW_ROWS = 16


def weights_of(model: BaseEstimator) -> list[Array]:
    """Weights and bias for each layer in turn, not copied."""
    if len(model.coefs_) != len(model.intercepts_):
        raise DensaError(
            f"coefs_ has {len(model.coefs_)} layers, but intercepts_ has {len(model.intercepts_)}."
        )
    layers = zip(model.coefs_, model.intercepts_, strict=True)
    return [np.asarray(array) for layer in layers for array in layer]


def as_attributes(arrays: Sequence[Array]) -> dict[str, Any]:
    return {"coefs_": list(arrays[0::2]), "intercepts_": list(arrays[1::2])}


def _activation_names(model: BaseEstimator, layers: int) -> list[str]:
    names = [model.activation] * (layers - 1) + [model.out_activation_]
    return ["sigmoid" if name == "logistic" else name for name in names]


def network_with(
    model: BaseEstimator, arrays: Sequence[Array], columns: int | None = None
) -> Network:
    """A network that shares these arrays, checked to take rows of `columns` numbers."""
    names = _activation_names(model, len(arrays) // 2)
    layers = list(map(Dense, arrays[0::2], arrays[1::2], names))
    network = network_of(layers, LOSSES[names[-1]][0])
    if columns not in (None, layers[0].fan_in):
        raise DensaError(f"X has {columns} columns, but coefs_[0] has {layers[0].fan_in} rows.")
    return network


def forward(model: BaseEstimator, X: Any) -> Array:
    """The output layer's values, as (rows, units)."""
    if type(X) is np.ndarray and len(X) <= _FEW_ROWS:
        outputs, names = X, _activation_names(model, len(model.coefs_))
        # For assigned weights of the wrong shape, the checks below say which.
        with suppress(ValueError):
            for weights, bias, name in zip(model.coefs_, model.intercepts_, names, strict=True):
                outputs = ACTIVATIONS[name].forward(outputs.dot(weights) + bias)
            return outputs
    return _forward_with_engine(network_with(model, weights_of(model), X.shape[1]).layers, X)


def forward_hidden(model: BaseEstimator, X: Any) -> list[Array]:
    layers = network_with(model, weights_of(model), X.shape[1]).layers
    outputs = []
    for layer in layers[:-1]:
        X = _forward_with_engine([layer], X)
        outputs.append(X)
    return outputs


def predicted_classes(outputs: Array, output: str) -> Array:
    """A class index for each row, or with several labels, a row of 0 and 1."""
    if output == "softmax":
        return outputs.argmax(axis=1)
    chosen = (outputs > 0.5).astype(np.intp)
    return chosen[:, 0] if chosen.shape[1] == 1 else chosen


def rows_of(
    X: Any, dtype: np.dtype, targets: Array | None = None, weights: Array | None = None
) -> Rows:
    if type(X) is not np.ndarray and issparse(X):
        return Rows(np.empty((X.shape[0], 0), dtype), targets, weights, sparse=X)
    return Rows(np.ascontiguousarray(X, dtype), targets, weights)


def engine_dtype(dtype: np.dtype) -> np.dtype:
    return dtype if dtype in FLOATS else FLOATS[0]


def _forward_with_engine(layers: list[Dense], X: Any) -> Array:
    """Memory does not grow with rows times hidden units."""
    count, dtype = X.shape[0], engine_dtype(np.result_type(X.dtype, layers[0].weights.dtype))
    if issparse(X) or (X.dtype == dtype and X.flags.c_contiguous):
        return outputs_of(layers, rows_of(X, dtype))
    step = CELLS_PER_CHUNK // X.shape[1] + 1
    workspace = workspace_for(layers, rows_of(X[:1], dtype), count)
    outputs = np.empty((count, layers[-1].fan_out), dtype)
    for start in range(0, count, step):
        outputs[start : start + step] = workspace.outputs(rows_of(X[start : start + step], dtype))
    return outputs
