"""What a fit draws at random, in scikit-learn's order: weights, the split, then each epoch."""

from collections.abc import Sequence
from itertools import pairwise
from math import sqrt
from typing import Any

import numpy as np
from numpy.random import RandomState
from sklearn.model_selection import train_test_split
from sklearn.utils import check_random_state

from densa.engine.rows import Rows
from densa.engine.shuffling import shuffle
from densa.errors import DensaError
from densa.network.activations import Array
from densa.training.state import State

# Making a generator takes twenty times as long as seeding one, so they are used again.
_idle_generators: list[RandomState] = []


class Stream:
    """The generator that `random_state` stands for, lent for a `with` block."""

    def __init__(self, random_state: Any) -> None:
        self._seed = random_state

    def __enter__(self) -> RandomState:
        if type(self._seed) is not int:
            return check_random_state(self._seed)
        try:
            self._generator = _idle_generators.pop()
        except IndexError:
            self._generator = RandomState()
        self._generator.seed(self._seed)
        return self._generator

    def __exit__(self, *_: Any) -> None:
        if type(self._seed) is int:
            _idle_generators.append(self._generator)


def initial_weights(
    random: RandomState, sizes: Sequence[int], activation: str, dtype: Any
) -> list[Array]:
    """Glorot's uniform weights, with biases drawn alike: weights and bias for each layer."""
    arrays = []
    for fan_in, fan_out in pairwise(sizes):
        bound = sqrt((2 if activation == "logistic" else 6) / (fan_in + fan_out))
        drawn = random.uniform(-bound, bound, (fan_in + 1, fan_out)).astype(dtype, copy=False)
        arrays += [drawn[:-1], drawn[-1]]
    return arrays


def split(
    random: RandomState, rows: Rows, fraction: float, two_classes: Array | None
) -> tuple[Array, Array]:
    """The numbers of the training and the validation rows. Only two classes are stratified."""
    strata = None
    if two_classes is not None and rows.targets is not None:
        strata = np.where(rows.targets[:, 0], "True", "False")
    try:
        training, validation = train_test_split(
            np.arange(rows.count), test_size=fraction, random_state=random, stratify=strata
        )
    except ValueError as error:
        if two_classes is None or "least populated" not in str(error):
            raise
        rare = two_classes.tolist()[-1 if "'True'" in str(error) else 0]
        raise DensaError(f"{error}, which stands for the class {rare!r}.") from None
    if len(validation) < 2:
        raise DensaError(
            "The validation set is too small. Increase 'validation_fraction' "
            "or the size of your dataset."
        )
    return training, validation


def reshuffled(state: State) -> Array:
    shuffle(state.order, state.random)
    return state.order
