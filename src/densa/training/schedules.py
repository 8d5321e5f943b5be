"""Schedules and row orders: what the next epoch runs at, and in what order."""

from dataclasses import dataclass

from densa.engine.learner import Pace
from densa.network.activations import Array
from densa.training.state import State


@dataclass(frozen=True)
class Constant:
    rate: float

    def __call__(self, state: State) -> Pace:
        return Pace(self.rate)


def shuffled(state: State) -> Array:
    return state.random.permutation(state.order)


def unchanged(state: State) -> Array:
    return state.order
