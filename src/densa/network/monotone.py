"""Bounds on a network's parameters under which its output is monotone in chosen inputs.

Every input and unit has a direction: 1 if it may only raise the output, -1 if it may only lower
it, and 0 if it is free. A weight from direction a to direction b has the sign of a * b, so a
free unit gets nothing from a directed one. Weights from a free one have any sign. As activations
never fall, each path from a directed input to the output then has that input's sign.

With a convex activation, units of both directions give both convex and concave bends, and so steps.
"""

from collections.abc import Sequence

import numpy as np

from densa.network.activations import Array
from densa.network.layers import CURVES, Dense, Embedding, Layer
from densa.network.optimisers import Bounds

# Hidden units take these directions in turn.
_UNIT_DIRECTIONS = (1, -1, 0)


def monotone_bounds(layers: Sequence[Layer], first: Sequence[int]) -> list[Bounds]:
    """For each parameter array. The `first` inputs have these directions; any others are free."""
    bounds, directions = [], np.pad(first, (0, layers[0].fan_in - len(first)))
    for layer in layers:
        if layer is not layers[-1] and layer.activation == "silu":
            raise ValueError("a monotone network needs activations that never fall")
        if isinstance(layer, Dense):
            units = np.resize(1 if layer is layers[-1] else _UNIT_DIRECTIONS, layer.fan_out)
            weights = _of_sign(np.outer(directions, units), directions[:, None] != 0)
            bounds += [weights, _free(layer.bias)]
            directions = units
        elif isinstance(layer, Embedding):
            numbers, passed = np.split(directions, [len(layer.scales)])
            bounds += _rising_curves(layer, numbers != 0)
            directions = np.concatenate([numbers.repeat(1 + CURVES), passed])
    return bounds


def _rising_curves(layer: Embedding, is_directed: Array) -> list[Bounds]:
    """A directed number keeps only its piecewise-linear features, each of which rises. Its softly
    clipped self goes too, since far from 0 that rises by less than it is rounded."""
    mix, scales = np.ones(layer.mix.shape), np.ones(layer.scales.shape)
    mix[:, layer.knots.shape[1] :] = scales[:, 0] = 0
    return [
        _free(layer.frequencies),
        _free(layer.phases),
        _of_sign(mix, is_directed[:, None, None]),
        _of_sign(scales, is_directed[:, None]),
    ]


def _of_sign(signs: Array, is_bound: Array) -> Bounds:
    low, high = (np.where(is_bound & (signs != side), 0, side * np.inf) for side in (-1, 1))
    return Bounds(low, high)


def _free(array: Array) -> Bounds:
    return Bounds(np.full(array.shape, -np.inf), np.full(array.shape, np.inf))
