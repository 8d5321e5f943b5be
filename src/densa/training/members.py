"""From one member's settings to its first weights, and the rules that it is trained by."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from densa.model.recipe import RECIPE_SETTINGS, MemberSettings, Recipe
from densa.network.layers import CURVES, Dense, Embedding, Layer
from densa.network.monotone import monotone_bounds
from densa.network.network import Network, arrays_of, network_of
from densa.network.optimisers import Optimiser, ParameterGroup
from densa.training.encoded import EncodedData
from densa.training.loop import LoopRules, State, shuffled
from densa.training.schedules import EarlyStopping, WarmUpAndDecay, constant_rate

# Multiples of the learning rate, for biases and the embedding's arrays, and for its scales.
_SLOW_FACTOR, _SCALE_FACTOR = 0.1, 6.0
_ROWS_FOR_BIN_EDGES, _COLUMNS_AT_A_TIME = 16_384, 64


def overridden(defaults: MemberSettings, recipe: Recipe) -> MemberSettings:
    given = {name: getattr(recipe, name) for name in RECIPE_SETTINGS if name != "members"}
    return replace(defaults, **{name: value for name, value in given.items() if value is not None})


def layer_sizes(settings: MemberSettings, encoded: EncodedData) -> list[int]:
    """From the first dense layer's inputs to the outputs."""
    inputs = encoded.rows.columns * (1 + CURVES if settings.bins else 1)
    return [inputs + encoded.encoder.indicators, *settings.hidden, encoded.head.units]


def first_state(
    settings: MemberSettings, encoded: EncodedData, fold: int, logits: np.ndarray
) -> State:
    """Random weights, under an output bias that starts at the constant guess's `logits`."""
    random, train = np.random.default_rng(encoded.seeds[fold]), encoded.splits[fold].train
    shapes, dense = list(pairwise(layer_sizes(settings, encoded))), []
    for number, (fan_in, fan_out) in enumerate(shapes, 1):
        weights, bias = np.zeros((fan_in, fan_out), np.float32), np.zeros(fan_out, np.float32)
        if settings.parametrisation == "glorot":
            weights[:] = random.uniform(-1, 1, weights.shape) * math.sqrt(6 / (fan_in + fan_out))
        elif number < len(shapes):
            deviation = 1.5 / math.sqrt(fan_in)
            weights[:] = deviation * random.standard_normal(weights.shape, np.float32)
            bias[:] = random.standard_normal(fan_out, np.float32) / 2
        dense.append(Dense(weights, bias, settings.activation))
    if norm := settings.first_layer_norm:
        dense[0].weights *= norm / np.linalg.norm(dense[0].weights, axis=0)
        dense[0].bias[:] = np.linspace(-norm, norm, len(dense[0].bias) + 2)[1:-1]
    dense[-1].activation, dense[-1].bias[:] = encoded.head.activation, logits
    layers: list[Layer] = [*dense]
    if settings.bins and encoded.rows.columns:
        sample = encoded.rows.numbers[random.permutation(train)[:_ROWS_FOR_BIN_EDGES]]
        layers.insert(0, _embedding(settings, sample, encoded.encoder.indicators, random))
    network = network_of(layers, settings.loss)
    if encoded.directions:
        _make_monotone(network, encoded.directions)
    return State(network, train, random, int(random.integers(2**62)))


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


def loop_rules(
    settings: MemberSettings,
    network: Network,
    rows: int,
    stopping: EarlyStopping,
    time_used: Callable[[], float] | None = None,
    directions: Sequence[int] = (),
) -> LoopRules:
    rate, dropout, batch_size = settings.learning_rate, settings.dropout, settings.batch_size
    schedule = constant_rate(rate, dropout)
    if (warm_up := settings.warm_up) is not None:
        # Batches of even size, as a short last one would make a noisy step.
        batch_size = math.ceil(rows / math.ceil(rows / batch_size))
        steps = math.ceil(rows / batch_size)
        schedule = WarmUpAndDecay(rate, dropout, settings.epochs, steps, warm_up, time_used)
    optimiser = Optimiser(
        settings.optimizer,
        batch_size,
        beta_2=settings.beta_2,
        label_smoothing=settings.label_smoothing,
        parameter_groups=[group for x in network.layers for group in _groups(x, settings)],
        bounds=monotone_bounds(network.layers, directions) if directions else None,
    )
    return LoopRules(optimiser, schedule, shuffled, stopping, dropout > 0)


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
    settings: MemberSettings, sample: np.ndarray, indicators: int, random: np.random.Generator
) -> Embedding:
    """Its bins lie end to end along each column, each over as many rows of the sample."""
    numbers, features = sample.shape[1], settings.bins + settings.frequencies
    edges = _bin_edges(sample.T, settings.bins).astype(np.float32)
    widths = np.diff(edges)
    mix = random.uniform(-2, 2, (numbers, features, CURVES)) / math.sqrt(features)
    frequencies = random.standard_normal((numbers, settings.frequencies), np.float32)
    return Embedding(
        knots=edges[:, :-1] + widths / 2,
        steepness=(widths > 0) / np.maximum(widths, 1e-6),
        frequencies=frequencies * settings.frequency_scale,
        phases=random.random((numbers, settings.frequencies), np.float32),
        mix=mix.astype(np.float32),
        scales=np.ones((numbers, 1 + CURVES), np.float32),
        passed=indicators,
    )


def _bin_edges(columns: np.ndarray, bins: int) -> np.ndarray:
    """(columns, rows) -> (columns, bins + 1) quantiles."""
    values, rows = np.sort(np.ascontiguousarray(columns)), columns.shape[1]
    lowest = np.count_nonzero(values == values[:, :1], axis=1)
    ranks = np.ceil(np.linspace(lowest, rows, bins + 1, axis=1)).astype(int)
    edges = np.take_along_axis(values, ranks - 1, axis=1)
    run = rows // (bins + 2)
    tied = np.flatnonzero((values[:, run:] == values[:, : rows - run]).any(axis=1))
    for start in range(0, len(tied), _COLUMNS_AT_A_TIME):
        some = tied[start : start + _COLUMNS_AT_A_TIME]
        edges[some] = _edges_among_ties(values[some], bins)
    return edges


def _edges_among_ties(values: np.ndarray, bins: int) -> np.ndarray:
    """Of sorted columns. A value that fills several bins counts for one, or they would be wasted.

    A column of few values leaves some bins empty.
    """
    is_last = np.ones(values.shape, bool)
    is_last[:, :-1] = values[:, 1:] != values[:, :-1]
    ends, sizes = np.flatnonzero(is_last), is_last.sum(axis=1, keepdims=True)
    # Each column's distinct values and their counts, padded at the end.
    is_value = np.arange(max(sizes.max(), bins)) < sizes
    distinct, counts = np.zeros((2, *is_value.shape))
    distinct[is_value], counts[is_value] = values.ravel()[ends], np.diff(ends, prepend=-1)
    # The rows that each other bin gets if the k commonest values take one each, for every k.
    commonest = np.sort(counts)[:, ::-1][:, :bins]
    shares = (values.shape[1] - commonest.cumsum(axis=1) + commonest) / (bins - np.arange(bins))
    places = np.minimum(counts, shares.min(axis=1, keepdims=True)).cumsum(axis=1)
    many, ranks = sizes[:, 0] > bins + 1, np.minimum(np.arange(bins + 1), sizes - 1)
    marks = np.linspace(places[many, 0], places[many, -1], bins + 1, axis=1)
    for column, own in zip(np.flatnonzero(many), marks, strict=True):
        ranks[column] = places[column].searchsorted(own)
    return np.take_along_axis(distinct, ranks, axis=1)
