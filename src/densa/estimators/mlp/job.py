"""What one call to `fit` hands to a solver, and what it gets back."""

from collections.abc import Callable
from typing import Any, NamedTuple

from numpy.random import RandomState

from densa.engine.rows import Rows
from densa.network.activations import Array
from densa.network.network import Network

# Why a solver stopped.
CONVERGED, UNFINISHED, DIVERGED = "converged", "unfinished", "diverged"
OUT_OF_TIME, ASKED_TO_STOP, INTERRUPTED = "out of time", "asked to stop", "interrupted"

# Hears of each epoch or iteration: its fitted attributes, made on demand, and whether it is the
# last. True asks the solver to stop.
Listener = Callable[[Callable[[], dict[str, Any]], bool], bool]


class Job(NamedTuple):
    # The solver trains this in place. It starts as a copy of `start`.
    network: Network
    start: list[Array]
    rows: Rows
    own_validation: Rows | None
    random: RandomState
    fresh: bool
    incremental: bool
    listener: Listener | None
    # Warnings wait until the model is whole, since a filter may turn them into errors.
    warnings: list[Warning]

    @property
    def loss_factor(self) -> float:
        """scikit-learn averages squared error over the outputs, though its gradient sums them."""
        return 1 / self.network.layers[-1].fan_out if self.network.loss_name == "squared" else 1.0


class Outcome(NamedTuple):
    reason: str
    # The training loss of each epoch or iteration of this call.
    losses: list[float]
    # Under early stopping: the epoch whose weights were kept, from 1, and the updates up to it.
    kept_epoch: int = 0
    kept_updates: int = 0
