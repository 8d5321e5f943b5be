"""The path for sigmoid units that learn row by row, held to the NumPy reference."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from densa.engine.learner import EpochSettings, EpochStatistics, Learner
from densa.engine.rows import Rows
from densa.network.network import Network, arrays_of
from densa.network.optimisers import Optimiser, l2_penalty, update, zero_moments


@pytest.mark.parametrize("lanes", [None, 2])
@given(
    sizes=st.lists(st.integers(1, 35), min_size=2, max_size=4),
    output=st.sampled_from(["sigmoid", "identity"]),
    count=st.integers(1, 6),
    momentum=st.sampled_from([0, 0.2, 1]),
    weighted=st.booleans(),
)
@example(sizes=[5, 17, 1], output="identity", count=3, momentum=0.2, weighted=True)
@example(sizes=[1, 1, 1], output="sigmoid", count=4, momentum=0.2, weighted=False)
@example(sizes=[32, 32, 32, 9], output="sigmoid", count=5, momentum=1, weighted=True)
def test_two_epochs_follow_the_reference(lanes, sizes, output, count, momentum, weighted):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(count, sizes[0])), rng.random((count, sizes[-1]))
    weights = rng.choice([0, 0.5, 2], count) if weighted else np.ones(count)
    rows = Rows(X, y, weights if weighted else None)
    network = Network.random(sizes, "sigmoid", output, loss="squared", seed=0)
    optimiser = Optimiser("momentum", 1, momentum, weights_scale_steps=True)
    learner = Learner(network, rows, optimiser, lanes=lanes)
    moments = zero_moments(network, optimiser)
    for epoch in range(2):
        order, loss = rng.permutation(count), 0
        learner.begin_epoch(EpochSettings(0.02, 0.001), epoch * count, EpochStatistics())
        list(learner.learn(rows, order, ends_epoch=True))
        for step, row in enumerate(order, 1):
            inputs, targets = X[[row]], y[[row]]
            loss += weights[row] * network.loss(inputs, targets)
            gradients = network.gradients(inputs, targets)
            rate = (0.02 + 0.001 * step) * weights[row]
            update(network, gradients, optimiser, moments, rate=rate, step=step, batch_weight=1)
        assert learner.statistics() == pytest.approx(EpochStatistics(count, count, loss))
    for ours, truth in zip(
        learner.parameters() + learner.moments()[0], arrays_of(network) + moments[0], strict=True
    ):
        assert_allclose(ours, truth, rtol=0, atol=1e-13)


@pytest.mark.parametrize(("dtype", "lanes"), [("f4", None), ("f8", None), ("f8", 2)])
@pytest.mark.parametrize("sizes", [[30, 15, 1], [3, 40, 17, 5], [4, 1]])
@pytest.mark.parametrize(("loss_name", "l2"), [("log", 0.0), ("log", 0.1), ("squared", 0.1)])
def test_plain_descent_follows_the_reference(dtype, lanes, sizes, loss_name, l2):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(7, sizes[0])), rng.integers(0, 2, (7, sizes[-1]))
    network = Network.random(sizes, "sigmoid", "sigmoid", loss=loss_name, seed=0)
    rows, optimiser = Rows(X.astype(dtype), y), Optimiser("sgd", 1, l2=l2)
    learner, loss, penalty = Learner(network, rows, optimiser, lanes=lanes), 0, 0
    learner.begin_epoch(EpochSettings(0.1), 0, EpochStatistics())
    for order in np.split(np.arange(7), [4]):  # A second call finds the first one's deltas.
        list(learner.learn(rows, order, ends_epoch=False))
    for row in range(7):
        loss += network.loss(X[[row]], y[[row]])
        penalty += l2_penalty(network, optimiser, 1)
        gradients = network.gradients(X[[row]], y[[row]])
        update(network, gradients, optimiser, [], rate=0.1, step=row + 1, batch_weight=1)
    assert learner.statistics() == pytest.approx(EpochStatistics(7, 7, loss, penalty), rel=1e-5)
    for ours, truth in zip(learner.parameters(), arrays_of(network), strict=True):
        assert_allclose(ours, truth, rtol=0, atol=30 * np.finfo(dtype).eps)
