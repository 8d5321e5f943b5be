"""How wrong each row's outputs are, and the blame that puts on the output layer's sums."""

import numpy as np

from densa.network.activations import ACTIVATIONS, Array

# The losses that go with each output activation. The first is the usual one.
LOSSES = {
    "sigmoid": ("log", "squared"),
    "softmax": ("log", "squared"),
    "identity": ("squared",),
    "exp": ("poisson", "squared"),
}


def row_losses(loss: str, output: str, outputs: Array, targets: Array) -> Array:
    """One loss per row, summed over the output units."""
    if loss == "squared":
        terms = (outputs - targets) ** 2 / 2
    elif loss == "poisson":
        terms = targets * np.log(np.where(targets > 0, targets, 1) / outputs) - targets + outputs
    else:
        # Clipped, so that one confident mistake costs much, but not infinitely much.
        margin = np.finfo(outputs.dtype).eps
        chances = np.clip(outputs, margin, 1 - margin)
        terms = -targets * np.log(chances)
        if output == "sigmoid":
            terms -= (1 - targets) * np.log(1 - chances)
    return terms.sum(axis=1)


def output_delta(loss: str, output: str, sums: Array, targets: Array) -> Array:
    """The slope of each row's loss with respect to the output layer's sums."""
    error = ACTIVATIONS[output].forward(sums) - targets
    if loss == "squared":
        return ACTIVATIONS[output].backward(sums, error)
    # Log-loss and Poisson loss are made to cancel their activation's slope.
    return error
