"""Activation functions, each with the chain rule through it. `z` is the pre-activations."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# SmeLU is flat below minus this, a parabola from there to plus this, and then a line of slope 1.
BEND = 1.5


class Activation(NamedTuple):
    forward: Callable[[Array], Array]
    # (z, gradient of the outputs) -> gradient of z
    backward: Callable[[Array, Array], Array]


def sigmoid(z: Array) -> Array:
    """1 / (1 + exp(-z)), written so that it cannot overflow."""
    return np.exp(-np.logaddexp(0, -z))


def _smelu(z: Array) -> Array:
    """A smooth ReLU through 0. It is close to SiLU but never falls, so monotone networks use it."""
    return BEND * _smelu_slope(z) ** 2 + np.maximum(z, BEND) - 1.25 * BEND


def _smelu_slope(z: Array) -> Array:
    return np.clip(z / (2 * BEND) + 0.5, 0, 1)


def softmax(z: Array) -> Array:
    exponentials = np.exp(z - z.max(axis=-1, keepdims=True))
    return exponentials / exponentials.sum(axis=-1, keepdims=True)


def _softmax_backward(z: Array, grad_output: Array) -> Array:
    # Raising one logit lowers every other output, so each gradient depends on the whole row.
    outputs = softmax(z)
    return outputs * (grad_output - (outputs * grad_output).sum(axis=-1, keepdims=True))


def _elementwise(
    value: Callable[[Array], Array], derivative: Callable[[Array], Array]
) -> Activation:
    return Activation(value, lambda z, grad_output: grad_output * derivative(z))


ACTIVATIONS = {
    "identity": _elementwise(lambda z: z, np.ones_like),
    "relu": _elementwise(lambda z: np.maximum(z, 0), lambda z: z > 0),
    "sigmoid": _elementwise(sigmoid, lambda z: sigmoid(z) * sigmoid(-z)),
    "tanh": _elementwise(np.tanh, lambda z: 1 - np.tanh(z) ** 2),
    "silu": _elementwise(lambda z: z * sigmoid(z), lambda z: sigmoid(z) * (1 + z * sigmoid(-z))),
    "smelu": _elementwise(_smelu, _smelu_slope),
    "exp": _elementwise(np.exp, np.exp),
    "softmax": Activation(softmax, _softmax_backward),
}
HIDDEN_ACTIVATIONS = tuple(name for name in ACTIVATIONS if name not in ("exp", "softmax"))
# Those that a user can name.
NAMED_ACTIVATIONS = tuple(name for name in HIDDEN_ACTIVATIONS if name != "smelu")
