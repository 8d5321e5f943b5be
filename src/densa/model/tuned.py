"""The `tuned` recipe: an ensemble of networks that embed their numbers, on a schedule.

docs/recipes.md says what each ingredient is worth.
"""

import math
from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from densa.engine.learner import Optimiser
from densa.model.lessons import Lesson, Start, TableShape
from densa.model.ramps import place_ramps
from densa.model.recipe import Recipe
from densa.network.embedding import CURVES, Embedding
from densa.network.layers import Dense, Layer
from densa.network.network import network_of
from densa.training.schedules import RiseAndFall
from densa.training.stopping import Keeping

SCALING = "robust"
CALIBRATED = BOUNDED = True

_RATES = {"adam": 0.1, "sgd": 1.0, "momentum": 0.1, "nesterov": 0.1}
_ROWS_FOR_FULL_RATE = 1_000
_CLASS_DROPOUT, _QUANTITY_DROPOUT = 0.3, 0.1
_DECAY = 0.02
_LABEL_SMOOTHING = {"sigmoid": 0.01, "softmax": 0.003}
_KEEPING = Keeping(averaging=0.07, slack=0.25)

_ROWS_PER_RAMP, _FEWEST_RAMPS, _MOST_RAMPS = 200, 16, 64
_WAVES = 8
# Multiples of the rate. A dense layer's weights take 1 / sqrt(inputs), as their start does.
_SLOW_PACE, _SCALE_PACE = 0.1, 6.0


def members_for(rows: int) -> int:
    """Members differ most on a small table, and cost least."""
    return 12 if rows < 10_000 else 6


def settle(recipe: Recipe, shape: TableShape) -> Any:
    """Fill in the settings that the user left open."""
    share_of_rate = 1 if shape.rows >= _ROWS_FOR_FULL_RATE else 0.5
    return recipe.with_defaults(
        hidden=(128, 128, 128),
        activation="silu",
        optimizer="adam",
        learning_rate=_RATES[recipe.optimizer or "adam"] * share_of_rate,
        epochs=int(np.clip(60 * (1600 / shape.rows) ** 0.3, 8, 120)),
        batch_size=int(np.clip(2 ** round(math.log2(shape.rows / 48)), 32, 256)),
        loss="log" if shape.classes else "squared",
    )


def sizes(recipe: Any, shape: TableShape) -> list[int]:
    return [(1 + CURVES) * shape.numbers + shape.indicators, *recipe.hidden, shape.units]


def start(
    recipe: Any,
    lesson: Lesson,
    random: np.random.Generator,
    time_used: Callable[[], float] | None,
) -> Start:
    shape, rows = lesson.shape, lesson.rows_per_epoch
    dense = _dense_layers(recipe, lesson, random)
    layers: list[Layer] = [_embedding(lesson, random), *dense] if shape.numbers else [*dense]
    # Batches of even size, as a short last one would make a noisy step.
    batch_size = math.ceil(rows / math.ceil(rows / recipe.batch_size))
    optimiser = Optimiser(
        recipe.optimizer,
        batch_size,
        beta_2=0.95,
        label_smoothing=_LABEL_SMOOTHING.get(shape.output, 0),
        paces=[pace for layer in layers for pace in _paces(layer)],
    )
    schedule = RiseAndFall(
        recipe.learning_rate,
        _CLASS_DROPOUT if shape.classes else _QUANTITY_DROPOUT,
        recipe.epochs,
        math.ceil(rows / batch_size),
        time_used=time_used,
    )
    return Start(network_of(layers, recipe.loss), optimiser, schedule, True, _KEEPING)


def _paces(layer: Layer) -> list[tuple[float, float]]:
    """For each array of parameters: its multiple of the rate, and its weight decay."""
    if isinstance(layer, Dense):
        return [(1 / math.sqrt(layer.fan_in), _DECAY), (_SLOW_PACE, 0)]
    frequencies, phases, mix = (_SLOW_PACE, 0), (_SLOW_PACE / (2 * math.pi), 0), (_SLOW_PACE, 0)
    return [frequencies, phases, mix, (_SCALE_PACE, _SCALE_PACE * _DECAY)]


def _dense_layers(recipe: Any, lesson: Lesson, random: np.random.Generator) -> list[Dense]:
    """Random hidden layers, under an output that starts as the constant guess."""
    *widths, units = sizes(recipe, lesson.shape)
    layers = []
    for fan_in, fan_out in pairwise(widths):
        weights = random.standard_normal((fan_in, fan_out), np.float32) * (1.5 / math.sqrt(fan_in))
        bias = random.standard_normal(fan_out, np.float32) / 2
        layers.append(Dense(weights, bias, recipe.activation))
    weights, bias = np.zeros((widths[-1], units), np.float32), lesson.constant_sums()
    return [*layers, Dense(weights, bias.astype(np.float32), lesson.shape.output)]


def _embedding(lesson: Lesson, random: np.random.Generator) -> Embedding:
    numbers = lesson.shape.numbers
    ramps = min(max(lesson.shape.rows // _ROWS_PER_RAMP, _FEWEST_RAMPS), _MOST_RAMPS)
    knots, steepness = place_ramps(lesson.rows.numbers, lesson.kept, ramps, random)
    mix = random.uniform(-1, 1, (numbers, ramps + _WAVES, CURVES)) / math.sqrt(ramps + _WAVES)
    return Embedding(
        knots,
        steepness,
        frequencies=random.standard_normal((numbers, _WAVES), np.float32),
        phases=random.random((numbers, _WAVES), np.float32),
        mix=mix.astype(np.float32),
        scales=np.ones((numbers, 1 + CURVES), np.float32),
        passed=lesson.shape.indicators,
    )
