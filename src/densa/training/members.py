"""From one member's settings to its first network, its optimiser and its schedule."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from densa.engine.learner import EpochSettings
from densa.model.head import Head
from densa.model.recipe import RECIPE_SETTINGS, MemberSettings, Recipe
from densa.network.layers import CURVES, Dense, Embedding, Layer
from densa.network.monotone import monotone_bounds
from densa.network.network import Network, arrays_of, network_of
from densa.network.optimisers import Optimiser, ParameterGroup
from densa.training.encoded import MemberData, TableShape
from densa.training.loop import State
from densa.training.schedules import ConstantRate, WarmUpAndDecay

# Multiples of the learning rate, for biases and the embedding's arrays, and for its scales.
_SLOW_FACTOR, _SCALE_FACTOR = 0.1, 6.0
_ROWS_FOR_BIN_EDGES = 16_384


def overridden(defaults: MemberSettings, recipe: Recipe) -> MemberSettings:
    given = {name: getattr(recipe, name) for name in RECIPE_SETTINGS if name != "members"}
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})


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
    network = network_of([*embedding, *dense], settings.loss)
    if data.encoded.directions:
        _make_monotone(network, data.encoded.directions)
    return network


def _make_monotone(network: Network, directions: Sequence[int]) -> None:
    """Give each weight a sign that it may have. Weights of one sign add up, so they shrink."""
    for layer in network.layers:
        layer.activation = layer.activation.replace("silu", "smelu")
    scales = getattr(network.layers[0], "scales", None)
    bounds = monotone_bounds(network.layers, directions)
    for array, (low, high) in zip(arrays_of(network), bounds, strict=True):
        signs = (high > 0).astype(int) - (low < 0)
        if array.ndim > 1 and array is not scales:
            sharing = np.maximum(np.count_nonzero(signs, axis=-2, keepdims=True), 1)
            array[...] = np.where(signs, signs * np.abs(array) / np.sqrt(sharing), array)
        array[...] = array.clip(low, high)


def optimiser_and_schedule(
    settings: MemberSettings,
    network: Network,
    rows: int,
    time_used: Callable[[], float] | None,
    directions: Sequence[int] = (),
) -> tuple[Optimiser, Callable[[State], EpochSettings]]:
    optimiser = Optimiser(
        settings.optimizer,
        settings.batch_size,
        beta_2=settings.beta_2,
        label_smoothing=settings.label_smoothing,
        parameter_groups=[group for x in network.layers for group in _groups(x, settings)],
        bounds=monotone_bounds(network.layers, directions) if directions else None,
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
    edges = _bin_edges(sample.T, settings.bins).astype(np.float32)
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


def _bin_edges(columns: np.ndarray, bins: int) -> np.ndarray:
    """(columns, rows) -> (columns, bins + 1) quantiles."""
    values, rows = np.sort(np.ascontiguousarray(columns)), columns.shape[1]
    lowest = np.count_nonzero(values == values[:, :1], axis=1)
    ranks = np.ceil(np.linspace(lowest, rows, bins + 1, axis=1)).astype(int)
    edges = np.take_along_axis(values, ranks - 1, axis=1)
    run = rows // (bins + 2)
    for column in np.flatnonzero((values[:, run:] == values[:, : rows - run]).any(axis=1)):
        edges[column] = _edges_among_ties(values[column], bins)
    return edges


def _edges_among_ties(column: np.ndarray, bins: int) -> np.ndarray:
    """Of sorted values. One that fills several bins counts for one, or they would be wasted.

    A column of few values leaves some bins empty.
    """
    ends = np.append((column[1:] != column[:-1]).nonzero()[0], len(column) - 1)
    if len(ends) <= bins + 1:
        return np.asarray(column[ends.take(np.arange(bins + 1), mode="clip")])
    counts = np.diff(ends, prepend=-1)
    # The rows that each other bin gets if the k commonest values take one each, for every k.
    commonest = np.sort(counts)[::-1][:bins]
    shares = (len(column) - commonest.cumsum() + commonest) / (bins - np.arange(bins))
    places = np.minimum(counts, shares.min()).cumsum()
    return np.asarray(
        column[ends[places.searchsorted(np.linspace(places[0], places[-1], bins + 1))]]
    )
