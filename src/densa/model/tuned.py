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
from densa.model.recipe import Recipe
from densa.network.embedding import CURVES, Embedding
from densa.network.layers import Dense, Layer
from densa.network.network import network_of
from densa.training.schedules import RiseAndFall

SCALING = "robust"
MEMBERS = 6
REFINED = True

K: dict[str, Any] = dict(  # noqa: C408
    width=128, depth=3, rate=0.09, rate_reg=0.1, drop=0.3, drop_reg=0.1, decay=0.02, work=60,
    smooth=0.01, emb_rate=0.1, ramps=16, waves=8, sigma=1,
    ramp_rate=0.1, ramp_decay=0, scale_rate=6,
    batch=48, beta2=0.95, init=1.5, warm=0.1, act="silu",
    power=0.3, max_batch=256, min_batch=32, mix_init=1, freq_rate=0.1, avg=0.07, slack=0.25, ramp_init=1, wave_init=1,
    cap=1, per_ramp=200, max_ramps=64, ramp_pow=0, div_sigma=1, div_rate=1, div_drop=0,
)  # fmt: skip


def settle(recipe: Recipe, shape: TableShape) -> Any:
    """Fill in the settings that the user left open."""
    batch_size = int(
        np.clip(2 ** round(math.log2(shape.rows / K["batch"])), K["min_batch"], K["max_batch"])
    )
    epochs = int(np.clip(K["work"] * (shape.rows / 1600) ** -K["power"], 8, 2 * K["work"]))
    return recipe.with_defaults(
        hidden=(K["width"],) * K["depth"],
        activation=K["act"],
        optimizer="adam",
        learning_rate=K["rate"] if shape.classes else K["rate_reg"],
        epochs=epochs,
        batch_size=batch_size,
        loss="log" if shape.classes else "squared",
        members=MEMBERS,
    )


def sizes(recipe: Any, shape: TableShape) -> list[int]:
    return [(1 + CURVES) * shape.numbers + shape.indicators, *recipe.hidden, shape.units]


def start(
    recipe: Any,
    lesson: Lesson,
    random: np.random.Generator,
    time_used: Callable[[], float] | None,
) -> Start:
    shape = lesson.shape
    layers: list[Layer] = []
    paces = []
    if shape.numbers:
        layers.append(_embedding(lesson, random))
        paces += [
            (K["freq_rate"], 0.0),
            (K["freq_rate"] / (2 * math.pi), 0),
            (K["emb_rate"] * (16 / max(1, _ramps(shape))) ** K["ramp_pow"], K["ramp_decay"]),
        ]
        paces += [(K["scale_rate"], K["scale_rate"] * K["decay"])]
    for fan_in, fan_out in pairwise(sizes(recipe, shape)):
        weights = random.standard_normal((fan_in, fan_out), np.float32) * (
            K["init"] / math.sqrt(fan_in)
        )
        output = Dense(weights, random.standard_normal(fan_out, np.float32) / 2, recipe.activation)
        layers.append(output)
        paces += [(1 / math.sqrt(fan_in), K["decay"]), (0.1, 0)]
    output.activation, output.weights[:], output.bias[:] = shape.output, 0, lesson.constant_sums()

    steps = math.ceil(lesson.rows_per_epoch / recipe.batch_size)
    batch_size = math.ceil(lesson.rows_per_epoch / steps)
    smoothing = K["smooth"] if shape.classes else 0
    optimiser = Optimiser(
        recipe.optimizer, batch_size, beta_2=K["beta2"], label_smoothing=smoothing, paces=paces
    )
    dropout = K["drop"] if shape.classes else K["drop_reg"]
    steps = math.ceil(lesson.rows_per_epoch / batch_size)
    schedule = RiseAndFall(
        recipe.learning_rate * K["div_rate"] ** (lesson.member % 2 * 2 - 1), dropout, recipe.epochs, steps, K["warm"], time_used
    )
    return Start(network_of(layers, recipe.loss), optimiser, schedule, True, K["avg"], K["slack"])


def _ramps(shape: TableShape) -> int:
    if K["per_ramp"]:
        return int(np.clip(shape.rows / K["per_ramp"], K["ramps"], K["max_ramps"]))
    return K["ramps"]


def _edges(column: np.ndarray, ramps: int) -> np.ndarray:
    """Quantiles, but a value that fills several counts for one, or its ramps would be wasted."""
    values, counts = np.unique(column, return_counts=True)
    if len(values) <= ramps + 1:
        return np.pad(values, (0, ramps + 1 - len(values)), "edge")
    commonest = np.sort(counts)[::-1][:ramps]
    rest = len(column) - np.cumsum(commonest) + commonest
    places = np.cumsum(np.minimum(counts, (rest / (ramps - np.arange(ramps))).min()))
    return values[np.searchsorted(places, np.linspace(places[0], places[-1], ramps + 1))]


def _embedding(lesson: Lesson, random: np.random.Generator) -> Embedding:
    numbers, ramps, waves = lesson.shape.numbers, K["ramps"], K["waves"]
    sample = lesson.rows.numbers[random.permutation(lesson.kept)[:16384 if K["cap"] else 4096]]
    ramps = _ramps(lesson.shape)
    edges = np.quantile(sample, np.linspace(0, 1, ramps + 1), axis=0).T
    if K["cap"]:
        edges = np.array([_edges(column, ramps) for column in sample.T])
    gaps = np.diff(edges)
    mix = random.uniform(-1, 1, (numbers, ramps + waves, CURVES)) / math.sqrt(ramps + waves)
    mix[:, :ramps] *= K["ramp_init"]
    mix[:, ramps:] *= K["wave_init"]
    arrays = (
        edges[:, :-1] + gaps / 2,
        np.where(gaps > 0, 1 / np.maximum(gaps, 1e-6), 0),
        random.normal(0, K["sigma"] * K["div_sigma"] ** (lesson.member % 3 - 1), (numbers, waves)),
        random.random((numbers, waves)),
        mix * K["mix_init"],
        np.ones((numbers, 1 + CURVES)),
    )
    typed: list[Any] = [np.ascontiguousarray(array, np.float32) for array in arrays]
    return Embedding(*typed, passed=lesson.shape.indicators)  # type: ignore[misc]
