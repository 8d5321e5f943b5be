"""`coefs_` and `intercepts_` as a network. They are read at every use, since users assign them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from densa.errors import DensaError
from densa.network.activations import Array
from densa.network.layers import Dense
from densa.network.losses import LOSSES
from densa.network.network import Network, network_of

_OUR_NAMES = {"logistic": "sigmoid"}


def weights_of(model: Any) -> list[Array]:
    """Weights and bias for each layer in turn, not copied."""
    if len(model.coefs_) != len(model.intercepts_):
        raise DensaError(
            f"coefs_ has {len(model.coefs_)} layers, but intercepts_ has {len(model.intercepts_)}."
        )
    layers = zip(model.coefs_, model.intercepts_, strict=True)
    return [np.asarray(array) for layer in layers for array in layer]


def as_attributes(arrays: Sequence[Array]) -> dict[str, Any]:
    return {"coefs_": list(arrays[0::2]), "intercepts_": list(arrays[1::2])}


def activations_of(model: Any, layers: int) -> list[str]:
    hidden, output = model.activation, model.out_activation_
    return [_OUR_NAMES.get(hidden, hidden)] * (layers - 1) + [_OUR_NAMES.get(output, output)]


def network_with(model: Any, arrays: Sequence[Array], columns: int | None = None) -> Network:
    """A network that shares these arrays, checked to take rows of `columns` numbers."""
    names = activations_of(model, len(arrays) // 2)
    layers = list(map(Dense, arrays[0::2], arrays[1::2], names))
    network = network_of(layers, LOSSES[names[-1]][0])
    if columns not in (None, layers[0].fan_in):
        raise DensaError(f"X has {columns} columns, but coefs_[0] has {layers[0].fan_in} rows.")
    return network
