"""A layer turns inputs into sums, and passes blame on those sums back."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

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
        """(rows, fan_in) inputs -> (rows, fan_out) sums, before the activation."""

    def backward(self, inputs: Array, delta: Array) -> tuple[tuple[Array, ...], Array]:
        """Blame on the sums -> a gradient for each parameter, and the blame on the inputs."""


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
        """Share out the blame on this layer's sums among its weights and its inputs."""
        return Gradient(weights=inputs.T @ delta, bias=delta.sum(axis=0)), delta @ self.weights.T
