"""The recipes: from a user's settings to each member's, and from those to a network and its parts.

docs/recipes.md says what each ingredient is worth.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from densa.encoding.numbers import Scaling
from densa.engine.learner import EpochSettings
from densa.model.head import Head
from densa.model.recipe import PILOTS, RECIPE_SETTINGS, MemberSettings, Recipe
from densa.network.layers import CURVES, Dense, Embedding, Layer
from densa.network.network import Network, network_of
from densa.network.optimisers import Optimiser, ParameterGroup
from densa.training.loop import State
from densa.training.member_data import MemberData, TableShape
from densa.training.schedules import ConstantRate, WarmUpAndDecay

_PLAIN_RATES = {"adam": 0.001, "sgd": 0.1, "momentum": 0.01, "nesterov": 0.01}
_PATIENCE_EPOCHS, _PATIENCE_STEPS = 10, 300
_PLAIN_EPOCHS, _LEAST_STEPS = 200, 2_000
# A small tanh or sigmoid network on few inputs starts out linear, and the best straight line is a
# saddle point of its loss. So its units start curved and apart, and it gets more and longer steps.
_SMALL_INPUTS, _SMALL_WIDTH = 10, 100
_SMALL_NORMS = {"tanh": 2.5, "sigmoid": 5.0}
_SMALL_RATES, _SMALL_STEPS_FACTOR = _PLAIN_RATES | {"adam": 0.01}, 3

_TUNED_RATES = {"adam": 0.15, "sgd": 1.0, "momentum": 0.1, "nesterov": 0.1}
_ROWS_FOR_FULL_RATE = 1_000
_WIDTH, _WIDTH_FOR_MANY_CLASSES, _MANY_CLASSES = 64, 128, 10
_EPOCHS, _PILOT_SHARE = 90, 1 / 3
# By output activation. Smoothing stays a small part of the rarest class's share of the rows.
_LABEL_SMOOTHING, _OF_RAREST_CLASS = {"sigmoid": 0.01, "softmax": 0.003}, 0.03
# Members take turns at two embeddings: (rows per bin, most bins, periodic features).
_EMBEDDINGS, _FEWEST_BINS = ((40, 128, 8), (100, 64, 0)), 16
# Multiples of the learning rate, for biases and the embedding's arrays, and for its scales.
_SLOW_FACTOR, _SCALE_FACTOR = 0.1, 6.0
_ROWS_FOR_BIN_EDGES = 16_384


class RecipeDefinition(NamedTuple):
    scaling: Scaling
    # Whether probabilities are calibrated, and amounts kept within the training range.
    post_processed: bool
    member_count: Callable[[int], int]  # from the number of rows
    member_settings: Callable[[Recipe, TableShape, Head, int], list[MemberSettings]]


def _plain(recipe: Recipe, shape: TableShape, head: Head, count: int) -> list[MemberSettings]:
    """A textbook network at a constant rate, stopped early."""
    steps_per_epoch = math.ceil(shape.rows / (recipe.batch_size or _plain_batch(shape)))
    hidden = (100,) if recipe.hidden is None else recipe.hidden
    is_small = (
        recipe.activation in _SMALL_NORMS
        and shape.numbers + shape.indicators <= _SMALL_INPUTS
        and 0 < max(hidden, default=0) <= _SMALL_WIDTH
    )
    rates, factor = (_SMALL_RATES, _SMALL_STEPS_FACTOR) if is_small else (_PLAIN_RATES, 1)
    defaults = MemberSettings(
        hidden=hidden,
        activation="relu",
        optimizer="adam",
        learning_rate=rates[recipe.optimizer or "adam"],
        epochs=max(_PLAIN_EPOCHS, factor * _LEAST_STEPS // steps_per_epoch),
        batch_size=_plain_batch(shape),
        loss=head.losses[0],
        patience=max(_PATIENCE_EPOCHS, factor * _PATIENCE_STEPS // steps_per_epoch),
        first_layer_norm=_SMALL_NORMS[str(recipe.activation)] if is_small else 0.0,
    )
    return [overridden(defaults, recipe)] * count


def _plain_batch(shape: TableShape) -> int:
    return 32 if shape.rows < 20_000 else 128


def _tuned(recipe: Recipe, shape: TableShape, head: Head, count: int) -> list[MemberSettings]:
    """Small networks that embed their numbers, on a schedule."""
    share_of_rate = 1 if shape.rows >= _ROWS_FOR_FULL_RATE else 0.5
    epochs = int(np.clip(_EPOCHS * (1600 / shape.rows) ** 0.3, 9, 180))
    # Epochs that the user chose are all run. A model's own recipe names the default.
    has_pilots = count > PILOTS and recipe.epochs in (None, epochs)
    common = MemberSettings(
        hidden=(_WIDTH if head.units < _MANY_CLASSES else _WIDTH_FOR_MANY_CLASSES,) * 2,
        activation="silu",
        optimizer="adam",
        learning_rate=_TUNED_RATES[recipe.optimizer or "adam"] * share_of_rate,
        epochs=epochs,
        pilot_epochs=round(epochs * _PILOT_SHARE) if has_pilots else None,
        batch_size=int(np.clip(2 ** round(math.log2(shape.rows / 48)), 32, 256)),
        loss=head.losses[0],
        parametrisation="fan_in",
        warm_up=0.1,
        beta_2=0.95,
        weight_decay=0.02,
        label_smoothing=min(
            _LABEL_SMOOTHING.get(head.activation, 0.0), _OF_RAREST_CLASS * shape.rarest
        ),
        weight_averaging=0.07,
        tolerance=0.25,
    )
    kinds = [
        replace(common, bins=min(max(shape.rows // rows, _FEWEST_BINS), most), frequencies=periodic)
        for rows, most, periodic in _EMBEDDINGS
    ]
    return [overridden(kinds[number % len(kinds)], recipe) for number in range(count)]


def overridden(defaults: MemberSettings, recipe: Recipe) -> MemberSettings:
    given = {name: getattr(recipe, name) for name in RECIPE_SETTINGS if name != "members"}
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})


RECIPES = {
    "plain": RecipeDefinition("standard", False, lambda rows: 1, _plain),
    # Members differ most on a small table, and cost least.
    "tuned": RecipeDefinition("robust", True, lambda rows: 10 if rows < 50_000 else 6, _tuned),
}
# Its first candidate. portfolio.py tries the others.
RECIPES["best"] = RECIPES["tuned"]


def layer_sizes(settings: MemberSettings, shape: TableShape, head: Head) -> list[int]:
    """From the first dense layer's inputs to the outputs."""
    per_number = 1 + CURVES if settings.bins else 1
    return [per_number * shape.numbers + shape.indicators, *settings.hidden, head.units]


def initial_network(
    settings: MemberSettings, data: MemberData, random: np.random.Generator
) -> Network:
    """Random weights, under an output bias that starts at the constant guess."""
    shape, head = data.encoded.shape, data.encoded.head
    shapes, dense = list(pairwise(layer_sizes(settings, shape, head))), []
    for number, (fan_in, fan_out) in enumerate(shapes, 1):
        weights: np.ndarray = np.zeros((fan_in, fan_out), np.float32)
        bias: np.ndarray = np.zeros(fan_out, np.float32)
        if settings.parametrisation == "glorot":
            weights[:] = random.uniform(-1, 1, weights.shape) * math.sqrt(6 / (fan_in + fan_out))
        elif number < len(shapes):
            weights = random.standard_normal(weights.shape, np.float32) * (1.5 / math.sqrt(fan_in))
            bias = random.standard_normal(fan_out, np.float32) / 2
        dense.append(Dense(weights, bias, settings.activation))
    if norm := settings.first_layer_norm:
        dense[0].weights *= norm / np.linalg.norm(dense[0].weights, axis=0)
        dense[0].bias[:] = np.linspace(-norm, norm, len(dense[0].bias) + 2)[1:-1]
    dense[-1].activation = head.activation
    dense[-1].bias[:] = head.constant_logits(data.constant_outputs)
    embedding = [_embedding(settings, data, random)] if settings.bins and shape.numbers else []
    return network_of([*embedding, *dense], settings.loss)


def optimiser_and_schedule(
    settings: MemberSettings, network: Network, rows: int, time_used: Callable[[], float] | None
) -> tuple[Optimiser, Callable[[State], EpochSettings]]:
    optimiser = Optimiser(
        settings.optimizer,
        settings.batch_size,
        beta_2=settings.beta_2,
        label_smoothing=settings.label_smoothing,
        parameter_groups=[group for x in network.layers for group in _groups(x, settings)],
    )
    if settings.warm_up is None:
        return optimiser, ConstantRate(settings.learning_rate, settings.dropout)
    # Batches of even size, as a short last one would make a noisy step.
    batch_size = math.ceil(rows / math.ceil(rows / settings.batch_size))
    rate, steps = settings.learning_rate, math.ceil(rows / batch_size)
    return optimiser._replace(batch_size=batch_size), WarmUpAndDecay(
        rate, settings.dropout, settings.epochs, steps, settings.warm_up, time_used
    )


def _groups(layer: Layer, settings: MemberSettings) -> list[ParameterGroup]:
    """One for each of the layer's arrays of parameters."""
    decay, slow = settings.weight_decay, ParameterGroup(_SLOW_FACTOR, 0)
    if isinstance(layer, Embedding):
        phases = ParameterGroup(_SLOW_FACTOR / (2 * math.pi), 0)
        return [slow, phases, slow, ParameterGroup(_SCALE_FACTOR, _SCALE_FACTOR * decay)]
    if settings.parametrisation == "fan_in":
        return [ParameterGroup(1 / math.sqrt(layer.fan_in), decay), slow]
    return [ParameterGroup(1, decay), ParameterGroup(1, 0)]


def _embedding(
    settings: MemberSettings, data: MemberData, random: np.random.Generator
) -> Embedding:
    """Its bins lie end to end along each column, each over as many rows."""
    shape, features = data.encoded.shape, settings.bins + settings.frequencies
    sample = data.encoded.rows.numbers[random.permutation(data.split.train)[:_ROWS_FOR_BIN_EDGES]]
    edges = np.array([_bin_edges(column, settings.bins) for column in sample.T], np.float32)
    widths = np.diff(edges)
    mix = random.uniform(-2, 2, (shape.numbers, features, CURVES)) / math.sqrt(features)
    frequencies = random.standard_normal((shape.numbers, settings.frequencies), np.float32)
    return Embedding(
        knots=edges[:, :-1] + widths / 2,
        steepness=(widths > 0) / np.maximum(widths, 1e-6),
        frequencies=frequencies * settings.frequency_scale,
        phases=random.random((shape.numbers, settings.frequencies), np.float32),
        mix=mix.astype(np.float32),
        scales=np.ones((shape.numbers, 1 + CURVES), np.float32),
        passed=shape.indicators,
    )


def _bin_edges(column: np.ndarray, bins: int) -> np.ndarray:
    """Quantiles, but a value that fills several counts for one, or its bins would be wasted.

    A column of few values leaves some bins empty.
    """
    values, counts = np.unique(column, return_counts=True)
    if len(values) <= bins + 1:
        return np.pad(values, (0, bins + 1 - len(values)), "edge")
    # The rows that each other bin gets if the k commonest values take one each, for every k.
    commonest = np.sort(counts)[::-1][:bins]
    shares = (len(column) - np.cumsum(commonest) + commonest) / (bins - np.arange(bins))
    places = np.cumsum(np.minimum(counts, shares.min(initial=len(column))))
    return values[np.searchsorted(places, np.linspace(places[0], places[-1], bins + 1))]
