"""Schedules and row orders: what the next epoch runs at, and in what order."""

from collections.abc import Callable
from dataclasses import dataclass

from densa.engine.learner import Pace
from densa.network.activations import Array
from densa.training.state import State


@dataclass(frozen=True)
class Constant:
    rate: float

    def __call__(self, state: State) -> Pace:
        return Pace(self.rate)


@dataclass(frozen=True)
class RiseAndFall:
    """The rate rises from 0 over the first `warm_up` share of the run, then falls back to 0.

    Dropout holds for half the run, and then fades too. `time_used` may give the share of a time
    limit that is gone: a run that will be cut short then cools down in time.
    """

    rate: float
    dropout: float
    epochs: int
    steps_per_epoch: int
    warm_up: float = 0.1
    time_used: Callable[[], float] | None = None

    def __call__(self, state: State) -> Pace:
        start, stop = state.epochs / self.epochs, (state.epochs + 1) / self.epochs
        if self.time_used is not None and state.epochs:
            start = max(start, self.time_used())
            stop = start * (state.epochs + 1) / state.epochs
        # An epoch that holds the whole rise and some of the fall starts high.
        first = self.rate if start == 0 and stop > 0.5 else self._rate_at(start)
        change = (self._rate_at(stop) - first) / (self.steps_per_epoch + 1)
        return Pace(first, change, self.dropout * min(max(2 - start - stop, 0), 1))

    def _rate_at(self, done: float) -> float:
        return self.rate * max(0, min(done / self.warm_up, (1 - done) / (1 - self.warm_up)))


def shuffled(state: State) -> Array:
    return state.random.permutation(state.order)


def unchanged(state: State) -> Array:
    return state.order
