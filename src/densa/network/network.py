"""A network: the forward pass, backpropagation and one step of descent."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from densa.network.activations import ACTIVATIONS, Array
from densa.network.checks import (
    as_inputs,
    as_targets,
    check_layers,
    check_rate,
    check_sizes,
    dense_layers,
)
from densa.network.layers import Layer
from densa.network.losses import LOSSES, output_delta, row_losses
from densa.notebook import DrawsItself

# Dropout: for a hidden layer's index, the (rows, units) factors of its outputs.
Masks = dict[int, Array]


class Pass(NamedTuple):
    """One layer's values in a forward pass."""

    inputs: Array
    pre_activations: Array
    outputs: Array


class Network(DrawsItself):
    """A multilayer perceptron whose weights you can set, read and step by hand.

    `weights` has one (inputs, units) matrix per layer, and `biases` one vector. The hidden
    layers use `activation`; the last uses `output`, and is scored by `loss`.
    """

    layers: list[Any]
    loss_name: str

    def __init__(
        self,
        weights: Sequence[ArrayLike],
        biases: Sequence[ArrayLike],
        activation: str = "relu",
        output: str = "sigmoid",
        loss: str | None = None,
    ) -> None:
        self.layers = dense_layers(weights, biases, activation, output)
        check_layers(self.layers, loss)
        self.loss_name = loss or LOSSES[output][0]

    @classmethod
    def random(
        cls,
        sizes: Sequence[int],
        activation: str = "relu",
        output: str = "sigmoid",
        loss: str | None = None,
        seed: int | None = None,
    ) -> Self:
        """Start from Glorot's uniform weights. `sizes` runs from the inputs to the outputs."""
        check_sizes(sizes)
        draw = np.random.default_rng(seed).uniform
        weights = [draw(-1, 1, shape) * np.sqrt(6 / sum(shape)) for shape in pairwise(sizes)]
        return cls(weights, [np.zeros(size) for size in sizes[1:]], activation, output, loss)

    @property
    def parameters(self) -> int:
        """How many numbers training can change."""
        return sum(array.size for array in arrays_of(self))

    def forward(self, X: ArrayLike) -> Array:
        """The outputs, as (rows, output units). One row may be given as a flat list."""
        return passes(self, X)[-1].outputs

    def loss(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """The mean loss. `y` has a column per output unit, or holds class numbers from 0."""
        outputs = self.forward(X)
        targets, shares = as_targets(y, sample_weight, outputs, self.loss_name)
        return float(
            shares @ row_losses(self.loss_name, self.layers[-1].activation, outputs, targets)
        )

    def gradients(
        self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> list[Any]:
        """The gradient of the mean loss: for each layer, that of `weights` and of `bias`."""
        return backpropagate(self, X, y, sample_weight)

    def step(self, X: ArrayLike, y: ArrayLike, learning_rate: float) -> None:
        """Move every parameter a little way down its gradient."""
        check_rate(learning_rate)
        for layer, gradient in zip(self.layers, self.gradients(X, y), strict=True):
            for array, grad in zip(layer.parameters, gradient, strict=True):
                array -= learning_rate * grad

    def __repr__(self) -> str:
        layers = " -> ".join(f"{layer.fan_out} {layer.activation}" for layer in self.layers)
        return f"<Network {self.layers[0].fan_in} -> {layers}, {self.loss_name} loss>"


def passes(network: Network, X: ArrayLike, masks: Masks | None = None) -> list[Pass]:
    """The forward pass, with everything that backpropagation needs of it."""
    inputs, forward = as_inputs(X, network.layers[0].fan_in), []
    for index, layer in enumerate(network.layers):
        z = layer.forward(inputs)
        outputs = ACTIVATIONS[layer.activation].forward(z)
        if masks and index in masks:
            outputs = outputs * masks[index]
        forward.append(Pass(inputs, z, outputs))
        inputs = outputs
    return forward


def backpropagate(
    network: Network,
    X: ArrayLike,
    y: ArrayLike,
    sample_weight: ArrayLike | None = None,
    masks: Masks | None = None,
) -> list[Any]:
    """The gradient of the mean loss: for each layer, a named tuple like its `parameters`."""
    layers, loss, forward = network.layers, network.loss_name, passes(network, X, masks)
    targets, shares = as_targets(y, sample_weight, forward[-1].outputs, loss)
    delta = output_delta(loss, layers[-1].activation, forward[-1].pre_activations, targets)
    delta = delta * shares[:, None]
    gradients: list[Any] = []
    for index in reversed(range(len(layers))):
        gradient, grad_input = layers[index].backward(forward[index].inputs, delta)
        gradients.insert(0, gradient)
        if (below := index - 1) >= 0:
            if masks and below in masks:
                grad_input = grad_input * masks[below]
            activation = ACTIVATIONS[layers[below].activation]
            delta = activation.backward(forward[below].pre_activations, grad_input)
    return gradients


def dropout_mask(uniform: Array, rate: float) -> Array:
    """From draws in [0, 1): 0 for a dropped unit, and for the rest what keeps the mean output."""
    return (uniform >= rate) / (1 - rate)


def network_of(layers: Sequence[Layer], loss: str) -> Network:
    """A network of ready layers of any kind, whose arrays it shares."""
    check_layers(layers, loss)
    network = Network.__new__(Network)
    network.layers, network.loss_name = list(layers), loss
    return network


def arrays_of(network: Network) -> list[Array]:
    """Every array that training changes, from the first layer to the last."""
    return [array for layer in network.layers for array in layer.parameters]
