"""A learned curve or three for each number, so that the layers above need not build them."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densa.network.activations import Array

# Each number becomes itself and this many curves.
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
    """Each number is clipped softly, and then expanded by ramps and waves.

    A ramp rises from -1/2 to 1/2 about one of the number's `knots`, with a slope from
    `steepness`; neither is trained. A wave is cos(2 pi (frequency * number + phase)). A curve
    is a `mix` of all of a number's ramps and waves. Last, the number and its curves are
    multiplied by their `scales`. The `passed` inputs that follow the numbers go on unchanged.
    """

    knots: Array  # (numbers, ramps)
    steepness: Array  # (numbers, ramps)
    frequencies: Array  # (numbers, waves)
    phases: Array  # (numbers, waves)
    mix: Array  # (numbers, ramps + waves, CURVES)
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

    def forward(self, inputs: Array) -> Array:
        _, _, _, unscaled = self._expand(inputs)
        embedded = (unscaled * self.scales).reshape(len(inputs), -1)
        return np.hstack([embedded, inputs[:, len(self.scales) :]])

    def backward(self, inputs: Array, delta: Array) -> tuple[EmbeddingGradient, Array]:
        """This is always the first layer, so no blame is passed on."""
        clipped, angles, basis, unscaled = self._expand(inputs)
        delta = delta[:, : self.scales.size].reshape(unscaled.shape)
        on_curves = (delta * self.scales)[:, :, 1:]
        on_waves = np.einsum("rnc,nwc->rnw", on_curves, self.mix[:, self.knots.shape[1] :])
        on_phases = on_waves * -2 * np.pi * np.sin(angles)
        gradient = EmbeddingGradient(
            frequencies=(on_phases * clipped).sum(axis=0),
            phases=on_phases.sum(axis=0),
            mix=np.einsum("rnb,rnc->nbc", basis, on_curves),
            scales=(delta * unscaled).sum(axis=0),
        )
        return gradient, np.zeros_like(inputs)

    def _expand(self, inputs: Array) -> tuple[Array, Array, Array, Array]:
        numbers = inputs[:, : len(self.scales), None]
        clipped = numbers / np.sqrt(1 + (numbers / CLIP) ** 2)
        ramps = np.clip((numbers - self.knots) * self.steepness, -0.5, 0.5)
        angles = 2 * np.pi * (self.frequencies * clipped + self.phases)
        basis = np.concatenate([ramps, np.cos(angles)], axis=2)
        curves = np.einsum("rnb,nbc->rnc", basis, self.mix)
        return clipped, angles, basis, np.concatenate([clipped, curves], axis=2)
