"""Everything that training needs in order to go on: plain, unpadded data."""

from dataclasses import dataclass, field
from typing import Any

from densa.engine.learner import Tally
from densa.network.activations import Array
from densa.network.network import Network, arrays_of


@dataclass(eq=False)
class State:
    """The loop updates this in place, the network's own arrays included."""

    network: Network
    # The training rows' numbers, in the order of the current or the last epoch.
    order: Array
    # Whatever the row order draws from.
    random: Any = None
    dropout_seed: int = 0
    # Empty for a fresh optimiser.
    moments: list[list[Array]] = field(default_factory=list)
    # Whole epochs done and their steps; then the part of an epoch that was cut short.
    epochs: int = 0
    steps: int = 0
    unfinished: Tally | None = None
    # What the stopping rule keeps between epochs.
    memory: dict[str, float] = field(default_factory=dict)
    average: list[Array] | None = None
    best: list[Array] | None = None
    training_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)

    def set_parameters(self, arrays: list[Array]) -> None:
        for array, values in zip(arrays_of(self.network), arrays, strict=True):
            array[...] = values
