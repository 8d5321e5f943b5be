"""The `plain` recipe: a textbook network at a constant rate, stopped early."""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from densa.engine.learner import Optimiser
from densa.model.lessons import Lesson, Start, TableShape
from densa.model.recipe import Recipe
from densa.network.layers import Dense
from densa.network.network import network_of
from densa.training.schedules import Constant

SCALING = "standard"
# A tuned model is calibrated, and keeps to its targets' range; a plain one is its network alone.
CALIBRATED = BOUNDED = False

_RATES = {"adam": 0.001, "sgd": 0.1, "momentum": 0.01, "nesterov": 0.01}
_PATIENCE_EPOCHS, _PATIENCE_STEPS = 10, 300
_EPOCHS, _LEAST_STEPS = 200, 2_000


def members_for(rows: int) -> int:
    return 1


def settle(recipe: Recipe, shape: TableShape) -> Any:
    """Fill in the settings that the user left open."""
    batch_size = recipe.batch_size or (32 if shape.rows < 20_000 else 128)
    steps_per_epoch = math.ceil(shape.rows / batch_size)
    return recipe.with_defaults(
        hidden=(100,),
        activation="relu",
        optimizer="adam",
        learning_rate=_RATES[recipe.optimizer or "adam"],
        epochs=max(_EPOCHS, _LEAST_STEPS // steps_per_epoch),
        batch_size=batch_size,
        patience=max(_PATIENCE_EPOCHS, _PATIENCE_STEPS // steps_per_epoch),
        loss="log" if shape.classes else "squared",
    )


def sizes(recipe: Any, shape: TableShape) -> list[int]:
    return [shape.numbers + shape.indicators, *recipe.hidden, shape.units]


def start(
    recipe: Any,
    lesson: Lesson,
    random: np.random.Generator,
    time_used: Callable[[], float] | None,
) -> Start:
    """Glorot's uniform weights, with an output bias that starts at the constant guess."""
    layers = []
    for fan_in, fan_out in pairwise(sizes(recipe, lesson.shape)):
        weights = random.uniform(-1, 1, (fan_in, fan_out)) * math.sqrt(6 / (fan_in + fan_out))
        bias = np.zeros(fan_out, np.float32)
        layers.append(Dense(weights.astype(np.float32), bias, recipe.activation))
    layers[-1].activation = lesson.shape.output
    layers[-1].bias[:] = lesson.constant_sums()
    optimiser = Optimiser(recipe.optimizer, recipe.batch_size)
    return Start(network_of(layers, recipe.loss), optimiser, Constant(recipe.learning_rate))
