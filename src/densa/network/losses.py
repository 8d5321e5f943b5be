"""Loss functions, and their gradients with respect to the output layer's pre-activations."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densa.errors import DensaError
from densa.network.activations import ACTIVATIONS, Array

# A class given no chance at all costs 34.5 rather than infinity.
LEAST_PROBABILITY = 1e-15


class Loss(NamedTuple):
    # (the output activation's name, outputs, targets) -> a term for each output
    terms: Callable[[str, Array, Array], Array]
    # (outputs, targets) -> the gradient of the outputs. None if the loss cancels its output
    # activation's derivative, which leaves outputs - targets for the pre-activations.
    gradient: Callable[[Array, Array], Array] | None


def _log_loss(output: str, outputs: Array, targets: Array) -> Array:
    # Clipped, so that one confident mistake costs much, but not infinitely much.
    margin = np.finfo(outputs.dtype).eps
    probabilities = np.clip(outputs, margin, 1 - margin)
    terms = -targets * np.log(probabilities)
    if output == "sigmoid":
        terms -= (1 - targets) * np.log(1 - probabilities)
    return terms


def _squared_loss(output: str, outputs: Array, targets: Array) -> Array:
    return (outputs - targets) ** 2 / 2


def _absolute_loss(output: str, outputs: Array, targets: Array) -> Array:
    return np.abs(outputs - targets)


def _poisson_loss(output: str, outputs: Array, targets: Array) -> Array:
    return targets * np.log(np.where(targets > 0, targets, 1) / outputs) - targets + outputs


LOSS_FUNCTIONS = {
    "log": Loss(_log_loss, None),
    "squared": Loss(_squared_loss, lambda outputs, targets: outputs - targets),
    "poisson": Loss(_poisson_loss, None),
    "absolute": Loss(_absolute_loss, lambda outputs, targets: np.sign(outputs - targets)),
}
# The losses that go with each output activation. The first is the usual one.
LOSSES = {
    "sigmoid": ("log", "squared"),
    "softmax": ("log", "squared"),
    "identity": ("squared", "absolute"),
    "exp": ("poisson", "squared"),
}


def row_losses(loss: str, output: str, outputs: Array, targets: Array) -> Array:
    """One loss per row, summed over the output units."""
    return _loss_named(loss).terms(output, outputs, targets).sum(axis=1)


def row_log_losses(actual: Array, probabilities: Array) -> Array:
    """The log-loss of finished probabilities, a column per class, given each row's class number."""
    return -np.log(np.maximum(probabilities[np.arange(len(actual)), actual], LEAST_PROBABILITY))


def output_delta(loss: str, output: str, z: Array, targets: Array) -> Array:
    """The gradient of each row's loss with respect to the output layer's pre-activations."""
    activation, gradient = ACTIVATIONS[output], _loss_named(loss).gradient
    if gradient is None:
        return activation.forward(z) - targets
    return activation.backward(z, gradient(activation.forward(z), targets))


def check_targets(loss: str, targets: Array) -> None:
    """Refuse targets for which the loss is not defined."""
    if loss == "log" and ((targets < 0) | (targets > 1)).any():
        raise DensaError(
            f"log-loss needs y from 0 to 1, not {targets.min():g} to {targets.max():g}. Number "
            'the classes from 0, or use output="identity" for a quantity.'
        )
    if loss == "poisson" and (targets < 0).any():
        raise DensaError(f"Poisson loss needs y of 0 or more, not {targets.min():g}.")


def _loss_named(name: str) -> Loss:
    if name not in LOSS_FUNCTIONS:
        raise DensaError(f"loss must be one of {', '.join(LOSS_FUNCTIONS)}, not {name!r}.")
    return LOSS_FUNCTIONS[name]
