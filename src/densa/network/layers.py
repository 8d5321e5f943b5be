"""The kinds of layer: each one's forward pass, and beside it its backward pass."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from densa.errors import DensaError
from densa.network.activations import Array


class Layer(Protocol):
    @property
    def activation(self) -> str: ...

    @property
    def fan_in(self) -> int: ...

    @property
    def fan_out(self) -> int: ...

    @property
    def parameters(self) -> tuple[Array, ...]:
        """The arrays that training changes, in the order of their gradients."""

    def forward(self, inputs: Array) -> Array:
        """(rows, fan_in) inputs -> (rows, fan_out) pre-activations."""

    def backward(self, inputs: Array, delta: Array) -> tuple[tuple[Array, ...], Array]:
        """The gradient of the pre-activations -> those of each parameter, and of the inputs."""

    def check(self, number: int = 1) -> None:
        """Raise DensaError if the layer's own shapes disagree. It is a network's `number`th."""


class Gradient(NamedTuple):
    weights: Array
    bias: Array


@dataclass(eq=False)
class Dense:
    """Every input feeds every unit: `weights[i, j]` joins input i to unit j."""

    weights: Array
    bias: Array
    activation: str

    @property
    def fan_in(self) -> int:
        return self.weights.shape[0]

    @property
    def fan_out(self) -> int:
        return self.weights.shape[1]

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.weights, self.bias

    def forward(self, inputs: Array) -> Array:
        return inputs @ self.weights + self.bias

    def backward(self, inputs: Array, delta: Array) -> tuple[Gradient, Array]:
        """The chain rule for z = inputs @ weights + bias, where `delta` is the gradient of z."""
        return Gradient(weights=inputs.T @ delta, bias=delta.sum(axis=0)), delta @ self.weights.T

    def check(self, number: int = 1) -> None:
        weights, bias = self.weights, self.bias
        if not (weights.ndim == 2 and weights.size and bias.shape == weights.shape[1:]):
            raise DensaError(
                f"layer {number} needs an (inputs, units) matrix and a bias per unit, "
                f"not shapes {weights.shape} and {bias.shape}."
            )


# An embedding turns each number into itself and this many curves.
CURVES = 3
# Softly clipped, a number never gets this far from 0.
CLIP = 3.0


class EmbeddingGradient(NamedTuple):
    frequencies: Array
    phases: Array
    mix: Array
    scales: Array


@dataclass(eq=False)
class Embedding:
    """Each number becomes itself, softly clipped, and learned curves of itself.

    A curve is a `mix` of piecewise-linear and periodic features. A piecewise-linear one rises
    from -1/2 to 1/2 about one of the number's `knots`, with a slope from `steepness`; neither is
    trained. A periodic one is cos(2 pi (frequency * clipped number + phase)). Last, the number
    and its curves are multiplied by their `scales`. The `passed` inputs that follow the numbers
    go on unchanged.
    """

    knots: Array  # (numbers, piecewise-linear features)
    steepness: Array  # like knots
    frequencies: Array  # (numbers, periodic features)
    phases: Array  # like frequencies
    mix: Array  # (numbers, features of both sorts, CURVES)
    scales: Array  # (numbers, 1 + CURVES)
    passed: int
    activation: str = "identity"

    @property
    def fan_in(self) -> int:
        return len(self.scales) + self.passed

    @property
    def fan_out(self) -> int:
        return self.scales.size + self.passed

    @property
    def parameters(self) -> tuple[Array, ...]:
        return self.frequencies, self.phases, self.mix, self.scales

    @property
    def bin_ends(self) -> Array:
        """Like knots: where each feature and all before it have stopped rising. The engine searches
        these. NaN for a number whose features do not rise one after another, to rounding."""
        rises = self.steepness != 0
        half = 0.5 / np.where(rises, self.steepness, np.inf)
        ends = np.maximum.accumulate(np.where(rises, self.knots + half, -np.inf), axis=1)
        overlaps = ends[:, :-1] > (self.knots - half * (1 - 2000 * np.finfo(half.dtype).eps))[:, 1:]
        ends[(overlaps & rises[:, 1:]).any(axis=1) | (half < 0).any(axis=1)] = np.nan
        return ends

    def forward(self, inputs: Array) -> Array:
        _, _, _, unscaled = self._expand(inputs)
        embedded = (unscaled * self.scales).reshape(len(inputs), -1)
        return np.hstack([embedded, inputs[:, len(self.scales) :]])

    def backward(self, inputs: Array, delta: Array) -> tuple[EmbeddingGradient, Array]:
        """This is always the first layer, so the gradient of the inputs is not needed."""
        clipped, angles, basis, unscaled = self._expand(inputs)
        delta = delta[:, : self.scales.size].reshape(unscaled.shape)
        grad_curves = (delta * self.scales)[:, :, 1:]
        grad_periodic = np.einsum("rnc,nwc->rnw", grad_curves, self.mix[:, self.knots.shape[1] :])
        grad_phases = grad_periodic * -2 * np.pi * np.sin(angles)
        gradient = EmbeddingGradient(
            frequencies=(grad_phases * clipped).sum(axis=0),
            phases=grad_phases.sum(axis=0),
            mix=np.einsum("rnb,rnc->nbc", basis, grad_curves),
            scales=(delta * unscaled).sum(axis=0),
        )
        return gradient, np.zeros_like(inputs)

    def check(self, number: int = 1) -> None:
        if not (
            self.knots.ndim == self.frequencies.ndim == 2
            and self.steepness.shape == self.knots.shape
            and self.phases.shape == self.frequencies.shape
            and len(self.frequencies) == (numbers := len(self.knots))
            and self.mix.shape == (numbers, self.knots.shape[1] + self.phases.shape[1], CURVES)
            and self.scales.shape == (numbers, 1 + CURVES)
            and self.activation == "identity"
        ):
            raise DensaError("its embedding's shapes disagree")

    def _expand(self, inputs: Array) -> tuple[Array, Array, Array, Array]:
        numbers = inputs[:, : len(self.scales), None]
        clipped = numbers / np.sqrt(1 + (numbers / CLIP) ** 2)
        piecewise = np.clip((numbers - self.knots) * self.steepness, -0.5, 0.5)
        angles = 2 * np.pi * (self.frequencies * clipped + self.phases)
        basis = np.concatenate([piecewise, np.cos(angles)], axis=2)
        curves = np.einsum("rnb,nbc->rnc", basis, self.mix)
        return clipped, angles, basis, np.concatenate([clipped, curves], axis=2)


class NoGradient(NamedTuple):
    pass


@dataclass(eq=False)
class Asinh:
    """Each number becomes asinh((number - origin) * steepness): a line near its origin, and a
    logarithm far from it. Nothing is trained, and the `passed` inputs go on unchanged."""

    origins: Array  # (numbers,)
    steepness: Array  # like origins
    passed: int
    activation: str = "identity"

    @property
    def fan_in(self) -> int:
        return len(self.origins) + self.passed

    fan_out = fan_in

    @property
    def parameters(self) -> tuple[Array, ...]:
        return ()

    def forward(self, inputs: Array) -> Array:
        numbers, passed = np.split(inputs, [len(self.origins)], axis=1)
        return np.hstack([np.arcsinh((numbers - self.origins) * self.steepness), passed])

    def backward(self, inputs: Array, delta: Array) -> tuple[NoGradient, Array]:
        """This is always the first layer, so the gradient of the inputs is not needed."""
        return NoGradient(), np.zeros_like(inputs)

    def check(self, number: int = 1) -> None:
        agree = self.origins.ndim == 1 and self.origins.shape == self.steepness.shape
        if not (agree and self.activation == "identity"):
            raise DensaError("its first layer's shapes disagree")


# The names are those in model files.
LAYER_KINDS: dict[str, type] = {"dense": Dense, "embedding": Embedding, "asinh": Asinh}
# These transform each number by itself, before the first dense layer.
INPUT_LAYERS = Embedding, Asinh
