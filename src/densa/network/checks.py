"""Check a network's layers, inputs and targets, so that the mathematics needs no checks."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from numbers import Integral, Real

import numpy as np
from numpy.typing import ArrayLike

from densa.errors import DensaError
from densa.limits import MAX_LAYERS, check_memory
from densa.network.activations import HIDDEN_ACTIVATIONS, NAMED_ACTIVATIONS, Array
from densa.network.layers import INPUT_LAYERS, LAYER_KINDS, Dense, Layer
from densa.network.losses import LOSSES, check_targets

# Weights, gradients, two moments, the best weights and the copies on the way in and out.
_BYTES_PER_WEIGHT_IN_TRAINING = 10 * 4


def check_sizes(sizes: Sequence[int], networks: int = 1) -> None:
    """Refuse layer sizes, inputs first, that so many `networks` could not be trained with."""
    if len(sizes) < 2 or not all(isinstance(size, Integral) and size > 0 for size in sizes):
        raise DensaError(f"layer sizes must be two or more whole numbers above 0, not {sizes}.")
    if len(sizes) - 1 > MAX_LAYERS:
        raise DensaError(f"{len(sizes) - 1:,} layers is past the limit of {MAX_LAYERS:,}.")
    # A narrow layer is padded to a whole vector, and every unit has buffers for a chunk of rows.
    weights = sum((int(a) + 200) * max(int(b), 16) for a, b in pairwise(sizes))
    check_memory(networks * weights * _BYTES_PER_WEIGHT_IN_TRAINING)


def dense_layers(
    weights: Sequence[ArrayLike], biases: Sequence[ArrayLike], activation: str, output: str
) -> list[Dense]:
    if len(weights) != len(biases) or not len(weights):
        raise DensaError(
            f"give a bias vector for each weight matrix, not {len(biases)} for {len(weights)}."
        )
    check_choice("activation", activation, NAMED_ACTIVATIONS)
    names = [activation] * (len(weights) - 1) + [output]
    return [
        Dense(_numbers(matrix, "weights").copy(), _numbers(bias, "biases").flatten(), name)
        for matrix, bias, name in zip(weights, biases, names, strict=True)
    ]


def check_layers(layers: Sequence[Layer], loss: str | None) -> None:
    for number, layer in enumerate(layers, 1):
        if type(layer) not in LAYER_KINDS.values():
            kinds, given = ", ".join(LAYER_KINDS), type(layer).__name__
            raise DensaError(f"layer {number} must be one of {kinds}, not {given}.")
        if isinstance(layer, INPUT_LAYERS) and number > 1:
            raise DensaError("a layer is out of place: an embedding can only be the first")
        layer.check(number)
    for number, (layer, following) in enumerate(pairwise(layers), 1):
        check_choice("activation", layer.activation, HIDDEN_ACTIVATIONS)
        if layer.fan_out != following.fan_in:
            raise DensaError(
                f"layer {number} has {layer.fan_out} units, but the weights of layer "
                f"{number + 1} have {following.fan_in} rows. They need a row per input."
            )
    output = layers[-1].activation
    check_choice("output", output, LOSSES)
    if loss is not None:
        check_choice(f"the loss of a {output} output", loss, LOSSES[output])


def check_rate(rate: object) -> None:
    if not (isinstance(rate, Real) and 0 < float(rate) < np.inf):
        raise DensaError(f"the learning rate must be a number above 0, not {rate!r}.")


def as_inputs(X: ArrayLike, fan_in: int) -> Array:
    inputs = np.atleast_2d(_numbers(X, "X"))
    if inputs.shape[1:] != (fan_in,):
        raise DensaError(f"the network takes rows of {fan_in} numbers, not shape {inputs.shape}.")
    return inputs


def as_targets(
    y: ArrayLike, weights: ArrayLike | None, outputs: Array, loss: str
) -> tuple[Array, Array]:
    """Targets in the shape of the outputs, and each row's share of the mean."""
    rows, units = outputs.shape
    targets = _numbers(y, "y")
    if targets.size == rows and units > 1 and np.isin(targets, np.arange(units)).all():
        targets = (targets.reshape(rows, 1) == np.arange(units)).astype(float)
    if targets.size != outputs.size or (targets.ndim == 2 and len(targets) != rows):
        raise DensaError(
            f"y needs shape {outputs.shape}, or a class number below {units} for each row."
        )
    check_targets(loss, targets)
    shares = np.ones(rows) if weights is None else _numbers(weights, "sample_weight")
    if shares.shape != (rows,) or shares.min() < 0 or shares.sum() == 0:
        raise DensaError(f"sample_weight needs {rows} numbers, none negative and not all zero.")
    return targets.reshape(outputs.shape), shares / shares.sum()


def _numbers(values: ArrayLike, name: str) -> Array:
    try:
        numbers = np.asarray(values, dtype=float)
    except (TypeError, ValueError):
        raise DensaError(f"{name} must be numbers, in rows of equal length.") from None
    if not np.isfinite(numbers).all():
        raise DensaError(f"{name} must be finite: fill in what is missing or infinite.")
    return numbers


def check_choice(name: str, value: str, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise DensaError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
