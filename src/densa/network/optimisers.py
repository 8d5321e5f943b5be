"""From a gradient to a step: SGD, momentum, Nesterov and Adam, with L2 and weight decay."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from densa.network.activations import Array
from densa.network.layers import Dense
from densa.network.network import Network, arrays_of


class ParameterGroup(NamedTuple):
    """One parameter array's factor on the learning rate, and its decoupled weight decay."""

    rate_factor: float
    weight_decay: float  # The share of a weight that is lost per step and unit of learning rate.


class Bounds(NamedTuple):
    """The least and the most that each number of a parameter array may be."""

    low: Array
    high: Array


class Optimiser(NamedTuple):
    """How a batch becomes a step.

    The gradient is that of (the weighted sum of row losses + l2 / 2 * the sum of squared dense
    weights) / the batch's weight, or if `weights_scale_steps`, / its rows. Adam's first beta is
    `momentum`. `parameter_groups` and `bounds` are in the order of `arrays_of(network)`. After each
    step, a parameter that has passed a bound is put back on it.
    """

    name: str
    batch_size: int
    momentum: float = 0.9
    beta_2: float = 0.999
    epsilon: float = 1e-8
    l2: float = 0.0
    label_smoothing: float = 0.0
    weights_scale_steps: bool = False
    parameter_groups: Sequence[ParameterGroup] | None = None
    bounds: Sequence[Bounds] | None = None


# Each rule returns the change of one parameter array, and updates its moments in place.


def _sgd(_: Optimiser, gradient: Array, rate: float, step: int) -> Array:
    return -rate * gradient


def _momentum(
    optimiser: Optimiser, gradient: Array, rate: float, step: int, velocity: Array
) -> Array:
    velocity[...] = optimiser.momentum * velocity - rate * gradient
    return velocity


def _nesterov(
    optimiser: Optimiser, gradient: Array, rate: float, step: int, velocity: Array
) -> Array:
    velocity[...] = optimiser.momentum * velocity - rate * gradient
    return optimiser.momentum * velocity - rate * gradient


def _adam(
    optimiser: Optimiser, gradient: Array, rate: float, step: int, mean: Array, square: Array
) -> Array:
    beta_1, beta_2 = optimiser.momentum, optimiser.beta_2
    mean[...] = beta_1 * mean + (1 - beta_1) * gradient
    square[...] = beta_2 * square + (1 - beta_2) * gradient**2
    bias_correction = np.sqrt(1 - beta_2**step) / (1 - beta_1**step)
    return -rate * bias_correction * mean / (np.sqrt(square) + optimiser.epsilon)


class UpdateRule(NamedTuple):
    change: Callable[..., Array]
    moments: int


UPDATE_RULES = {
    "sgd": UpdateRule(_sgd, 0),
    "momentum": UpdateRule(_momentum, 1),
    "nesterov": UpdateRule(_nesterov, 1),
    "adam": UpdateRule(_adam, 2),
}
OPTIMISERS = tuple(UPDATE_RULES)


def zero_moments(network: Network, optimiser: Optimiser) -> list[list[Array]]:
    """For each moment that the optimiser keeps, an array per parameter array."""
    count = UPDATE_RULES[optimiser.name].moments
    return [[np.zeros_like(array) for array in arrays_of(network)] for _ in range(count)]


def l2_penalty(network: Network, optimiser: Optimiser, batch_weight: float) -> float:
    return optimiser.l2 / batch_weight / 2 * sum((array**2).sum() for array in _penalised(network))


def update(
    network: Network,
    gradients: Sequence[Sequence[Array]],
    optimiser: Optimiser,
    moments: list[list[Array]],
    *,
    rate: float,
    step: int,
    batch_weight: float,
) -> None:
    """Take the `step`th step, counting from 1. `gradients` are those of the batch's mean loss."""
    arrays, penalised = arrays_of(network), _penalised(network)
    groups = optimiser.parameter_groups or [ParameterGroup(1, 0)] * len(arrays)
    rule, flat = UPDATE_RULES[optimiser.name], [array for layer in gradients for array in layer]
    for array, gradient, group, *own_moments in zip(arrays, flat, groups, *moments, strict=True):
        # L2 is part of the gradient, so Adam rescales it. Decoupled weight decay is not.
        if any(array is weights for weights in penalised):
            gradient = gradient + optimiser.l2 / batch_weight * array
        change = rule.change(optimiser, gradient, rate * group.rate_factor, step, *own_moments)
        array[...] = array * (1 - rate * group.weight_decay) + change
    for array, (low, high) in zip(arrays, optimiser.bounds or (), strict=False):
        array[...] = array.clip(low, high)


def _penalised(network: Network) -> list[Array]:
    return [layer.weights for layer in network.layers if isinstance(layer, Dense)]
