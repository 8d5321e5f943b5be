"""What a unit does to its weighted sum, and how blame passes back through that."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Activation(NamedTuple):
    forward: Callable[[Array], Array]
    # (sums, blame on the outputs) -> blame on the sums
    backward: Callable[[Array, Array], Array]


def sigmoid(sums: Array) -> Array:
    """1 / (1 + exp(-sums)), written so that it cannot overflow."""
    return np.exp(-np.logaddexp(0, -sums))


def softmax(sums: Array) -> Array:
    raised = np.exp(sums - sums.max(axis=-1, keepdims=True))
    return raised / raised.sum(axis=-1, keepdims=True)


def _softmax_backward(sums: Array, blame: Array) -> Array:
    # Raising one sum lowers every other output, so each unit answers for the whole row.
    outputs = softmax(sums)
    return outputs * (blame - (outputs * blame).sum(axis=-1, keepdims=True))


def _by_unit(value: Callable[[Array], Array], slope: Callable[[Array], Array]) -> Activation:
    return Activation(value, lambda sums, blame: blame * slope(sums))


ACTIVATIONS = {
    "identity": _by_unit(lambda z: z, np.ones_like),
    "relu": _by_unit(lambda z: np.maximum(z, 0), lambda z: z > 0),
    "sigmoid": _by_unit(sigmoid, lambda z: sigmoid(z) * sigmoid(-z)),
    "tanh": _by_unit(np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "silu": _by_unit(lambda z: z * sigmoid(z), lambda z: sigmoid(z) * (1 + z * sigmoid(-z))),
    "exp": _by_unit(np.exp, np.exp),
    "softmax": Activation(softmax, _softmax_backward),
}
HIDDEN_ACTIVATIONS = ("identity", "relu", "sigmoid", "tanh", "silu")
