"""A state as lists, numbers and arrays, and back. Its `random` is a NumPy generator."""

from copy import deepcopy
from typing import Any

from densa.engine.learner import Tally
from densa.network.network import arrays_of
from densa.training.state import State


def snapshot(state: State) -> dict[str, Any]:
    plain = {"network": list(arrays_of(state.network)), "random": state.random.bit_generator.state}
    return deepcopy(vars(state) | plain)


def restore(state: State, stored: dict[str, Any]) -> None:
    """`state` is a fresh one, made as the stored one was."""
    fields = dict(stored)
    state.set_parameters(fields.pop("network"))
    state.random.bit_generator.state = fields.pop("random")
    fields["unfinished"] = fields["unfinished"] and Tally(*fields["unfinished"])
    vars(state).update(fields)
