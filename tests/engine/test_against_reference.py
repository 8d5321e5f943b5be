"""The kernels, held to the NumPy reference at awkward sizes and at other vector widths."""

import copy
from itertools import pairwise

import numpy as np
import pytest
import scipy.sparse
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from densa.engine.learner import Differentiator, EpochSettings, EpochStatistics, Learner
from densa.engine.rows import Rows
from densa.network.activations import HIDDEN_ACTIVATIONS
from densa.network.layers import CURVES, Asinh, Dense, Embedding
from densa.network.losses import LOSSES
from densa.network.network import arrays_of, backpropagate, dropout_mask, network_of
from densa.network.optimisers import (
    OPTIMISERS,
    Bounds,
    Optimiser,
    ParameterGroup,
    l2_penalty,
    update,
    zero_moments,
)

slow = pytest.mark.slow
# Each is a compilation. 64 bytes takes the tall tiles of AVX-512, and 16 is NEON's width.
VARIANTS = [
    (np.float32, None),
    (np.float64, None),
    (np.float32, 16),
    (np.float64, 2),
    pytest.param(np.float32, 4, marks=slow),
    pytest.param(np.float32, 8, marks=slow),
    pytest.param(np.float64, 4, marks=slow),
    pytest.param(np.float64, 8, marks=slow),
]
variants = pytest.mark.parametrize(("dtype", "lanes"), VARIANTS)
HEADS = [(output, loss) for output, losses in LOSSES.items() for loss in losses]
DROPOUT_SEED = 5


def random_embedding(rng, columns, inputs):
    """Of every three numbers, two have bins end to end, some of them empty."""
    piecewise, periodic = rng.choice([1, 5, 9, 33, 48, 70]), rng.choice([0, 0, 1, 4, 9])
    shapes = [
        (piecewise,),
        (piecewise,),
        (periodic,),
        (periodic,),
        (piecewise + periodic, CURVES),
        (1 + CURVES,),
    ]
    arrays = [rng.normal(size=(columns, *shape)) / 2 for shape in shapes]
    knots, steepness, _, _, mix, _ = arrays
    mix /= max(1, piecewise / 9)
    for number in (number for number in range(columns) if number % 3 < 2):
        widths = rng.uniform(1, 5, piecewise) / piecewise * (rng.random(piecewise) < 0.9)
        widths[rng.integers(2 * piecewise) :] = 0
        knots[number] = np.cumsum(widths) - widths / 2 - 1.5
        steepness[number] = (widths > 0) / np.maximum(widths, 1e-6)
    return Embedding(*arrays, passed=inputs - columns)


class Case:
    """A random network and table: `X` for the reference, and the same as `rows` for the engine."""

    def __init__(
        self, sizes, count, activation, head, sparse=None, weighted=False, embed=False, seed=0
    ):
        self.description = sizes, count, activation, head, sparse, weighted, embed, seed
        rng = np.random.default_rng(seed)
        output, loss = head
        self.numbers = self.X = rng.normal(size=(count, sizes[0]))
        self.sparse_part = {}
        if sparse == "codes":
            codes = rng.integers(-1, 7, (count, 3))
            self.sparse_part = {"codes": codes}
            self.X = np.hstack([self.X, (codes[:, :, None] == np.arange(7)).sum(axis=1)])
        elif sparse == "matrix":
            self.X = self.X * (rng.random(self.X.shape) < 0.3)
            self.numbers = self.X[:, :0]
            self.sparse_part = {"sparse": scipy.sparse.csr_array(self.X)}
        columns = self.numbers.shape[1]
        front = [random_embedding(rng, columns, self.X.shape[1])] if embed and columns else []
        if front and seed % 3 == 2:
            origins, steepness = rng.normal(size=columns), 10 ** rng.uniform(-3, 1, columns)
            front = [Asinh(origins, steepness, front[0].passed)]
        shapes = list(pairwise([front[0].fan_out if front else self.X.shape[1], *sizes[1:]]))
        names = [activation] * (len(shapes) - 1) + [output]
        layers = [
            Dense(rng.normal(size=(a, b)) / (2 * a**0.5), rng.normal(size=b) / 3, name)
            for (a, b), name in zip(shapes, names, strict=True)
        ]
        self.network = network_of(front + layers, loss)
        self.y = rng.integers(0, 2, (count, sizes[-1])) * rng.uniform(0.5, 1, (count, 1))
        if output == "softmax":
            self.y = rng.integers(0, sizes[-1], count) if sizes[-1] > 1 else np.ones(count)
        self.weights = rng.uniform(0.1, 2, count) if weighted else None
        self.order = rng.permutation(count)

    def rows(self, dtype):
        return Rows(self.numbers.astype(dtype), self.y, self.weights, **self.sparse_part)

    def __repr__(self):
        return f"Case{self.description}"


cases = st.builds(
    Case,
    sizes=st.lists(st.sampled_from([1, 2, 3, 7, 8, 9, 17, 33, 64]), min_size=2, max_size=5),
    count=st.sampled_from([1, 2, 5, 9, 14, 31, 70]),
    activation=st.sampled_from(HIDDEN_ACTIVATIONS),
    head=st.sampled_from(HEADS),
    sparse=st.sampled_from([None, None, "codes", "matrix"]),
    weighted=st.booleans(),
    embed=st.booleans(),
    seed=st.integers(0, 1000),
)
DEEP_PANELS = Case([300, 270, 290, 3], 530, "tanh", ("softmax", "log"), "codes", True, True)


def assert_close(actual, expected, dtype):
    tolerance = 1e-4 if dtype == np.float32 else 1e-10
    assert_allclose(actual, expected, rtol=tolerance, atol=tolerance / 10)


def engine_masks(network, rows, rate, seed, steps):
    """The engine's dropout masks, which are a hash of the seed, step, layer, row and unit."""

    def hashed(key):
        key = key * 0x2545F4914F6CDD1D
        key = (key ^ (key >> 32)) * 0x2545F4914F6CDD1D
        return key ^ (key >> 29)

    hidden = [index for index, layer in enumerate(network.layers[:-1]) if isinstance(layer, Dense)]
    masks = {}
    for number, index in enumerate(hidden, 1):
        step_key = hashed(hashed(np.array([[seed + steps]], np.int64)) + number)
        keys = hashed(step_key + np.arange(rows)[:, None]) + np.arange(
            network.layers[index].fan_out
        )
        bits = keys.astype(np.int32) * 0x2C1B3C6D
        bits = (bits ^ (bits >> 15)) * 0x297A2D39
        masks[index] = dropout_mask(((bits >> 8) & 0xFFFFFF) / 2**24, rate)
    return masks


def reference_epoch(case, network, optimiser, moments, settings, steps):
    """Returns the mean loss, with the penalty but without dropout."""
    total = 0
    for step, start in enumerate(range(0, len(case.order), optimiser.batch_size), steps + 1):
        batch = case.order[start : start + optimiser.batch_size]
        X, y = case.X[batch], case.y[batch]
        weights = np.ones(len(batch)) if case.weights is None else case.weights[batch]
        penalty = l2_penalty(network, optimiser, weights.sum())
        total += (network.loss(X, y, weights) + penalty) * len(batch)
        masks = engine_masks(network, len(batch), settings.dropout, DROPOUT_SEED, step - 1)
        gradients = backpropagate(network, X, y, weights, masks)
        update(
            network,
            gradients,
            optimiser,
            moments,
            rate=settings.rate,
            step=step,
            batch_weight=weights.sum(),
        )
    return total / len(case.order)


def run_epoch(learner, rows, order, settings, steps=0):
    learner.begin_epoch(settings, steps, EpochStatistics())
    list(learner.learn(rows, order, ends_epoch=True))
    return learner.statistics()


@variants
@given(case=cases)
@example(case=DEEP_PANELS)
def test_outputs_loss_and_gradients_match(dtype, lanes, case):
    rows, network = case.rows(dtype), case.network
    engine = Differentiator(network, rows, lanes=lanes)
    assert_close(engine.outputs(rows), network.forward(case.X), dtype)
    expected_loss = network.loss(case.X, case.y, case.weights)
    assert_close(engine.loss(rows, case.order), expected_loss, dtype)
    loss, gradients = engine.loss_and_gradients(rows)
    assert_close(loss, expected_loss, dtype)
    expected = [g for layer in network.gradients(case.X, case.y, case.weights) for g in layer]
    for gradient, truth in zip(gradients, expected, strict=True):
        assert_close(gradient, truth, dtype)


@variants
@given(
    case=cases,
    name=st.sampled_from(OPTIMISERS),
    batch=st.sampled_from([1, 1, 2, 7, 32, 1000]),
    l2=st.sampled_from([0, 0.05]),
    grouped=st.booleans(),
    dropout=st.sampled_from([0, 0, 0.25]),
    bounded=st.sampled_from([False, False, True]),
)
@example(case=DEEP_PANELS, name="adam", batch=300, l2=0.05, grouped=False, dropout=0, bounded=True)
@example(
    case=DEEP_PANELS, name="nesterov", batch=300, l2=0.05, grouped=True, dropout=0.25, bounded=False
)
def test_two_epochs_match(dtype, lanes, case, name, batch, l2, grouped, dropout, bounded):
    rows, network, steps = case.rows(dtype), copy.deepcopy(case.network), 0
    groups = [ParameterGroup(1 / (1 + i % 3), i % 2) for i in range(len(arrays_of(network)))]
    # A large epsilon, or Adam would blow up rounding noise in gradients near zero.
    optimiser = Optimiser(
        name, batch, 0.7, 0.95, 1e-3, l2, parameter_groups=groups if grouped else None
    )
    if bounded:
        bounds = [Bounds(array - 1e-3, np.maximum(array, 0)) for array in arrays_of(network)]
        optimiser = optimiser._replace(bounds=bounds)
    learner = Learner(network, rows, optimiser, dropout=dropout > 0, seed=DROPOUT_SEED, lanes=lanes)
    moments, settings = zero_moments(network, optimiser), EpochSettings(0.002, dropout=dropout)
    for _ in range(2):
        epoch = run_epoch(learner, rows, case.order, settings, steps)
        expected = reference_epoch(case, network, optimiser, moments, settings, steps)
        steps += epoch.steps
        if not dropout:
            assert_close((epoch.loss_sum + epoch.penalty_sum) / epoch.rows, expected, dtype)
    for array, truth in zip(learner.parameters(), arrays_of(network), strict=True):
        assert_close(array, truth, dtype)


@variants
def test_numbers_on_the_edges_of_bins_and_far_outside_them_match(dtype, lanes):
    rng = np.random.default_rng(0)
    edges = np.sort(rng.integers(-60, 60, 101)) / 16  # Equal edges make empty bins.
    widths, none = np.diff(edges)[None], np.zeros((1, 0))
    steepness, mix = (widths > 0) / np.maximum(widths, 1e-6), rng.normal(size=(1, 100, CURVES)) / 9
    embedding = Embedding(edges[:-1] + widths / 2, steepness, none, none, mix, np.ones((1, 4)), 0)
    assert not np.isnan(embedding.bin_ends).any()
    network = network_of([embedding, Dense(np.eye(4), np.zeros(4), "identity")], "squared")
    X = np.r_[edges, -1e15, 1e15, np.nan][:, None]
    rows = Rows(X.astype(dtype), np.zeros((len(X), 4)))
    outputs = Differentiator(network, rows, lanes=lanes).outputs(rows)
    assert_close(outputs, embedding.forward(X), dtype)


@given(case=cases, batch=st.sampled_from([2, 20, 300]), dropout=st.sampled_from([0, 0.3]))
@example(case=DEEP_PANELS, batch=300, dropout=0.3)
def test_threads_change_no_weight_and_no_output(case, batch, dropout):
    rows, results = case.rows(np.float32), []
    for threads in (1, 3):
        optimiser = Optimiser("adam", batch, l2=0.01)
        learner = Learner(case.network, rows, optimiser, dropout=dropout > 0, threads=threads)
        statistics = run_epoch(learner, rows, case.order, EpochSettings(0.01, dropout=dropout))
        results.append((statistics, [*learner.parameters(), learner.outputs(rows)]))
    assert_allclose(results[0][0], results[1][0], rtol=1e-5)
    for alone, together in zip(results[0][1], results[1][1], strict=True):
        assert_array_equal(alone, together)


@variants
@given(case=cases, data=st.data())
def test_a_row_gets_the_same_bits_alone_as_among_any_others(dtype, lanes, case, data):
    rows = case.rows(dtype)
    engine = Differentiator(case.network, rows, lanes=lanes)
    alone = np.array([engine.outputs(rows, np.array([row]))[0] for row in range(rows.count)])
    assert_array_equal(engine.outputs(rows), alone)
    some = np.array(data.draw(st.lists(st.integers(0, rows.count - 1), min_size=1, max_size=40)))
    assert_array_equal(engine.outputs(rows, some), alone[some])
