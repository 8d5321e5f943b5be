import copy
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from densa.engine.rows import Rows
from densa.network.network import Network, arrays_of
from densa.network.optimisers import Optimiser
from densa.training.loop import InMemory, LoopRules, State, train, unchanged
from densa.training.schedules import EarlyStopping, WarmUpAndDecay, constant_rate

X = np.random.default_rng(0).normal(size=(60, 3))
Y = (X[:, 0] > X[:, 1]).astype(float)
ROWS, TRAIN, VALIDATION = Rows(X, Y), np.arange(40), np.arange(40, 60)


def new_state():
    return State(Network.random([3, 5, 1], "tanh", seed=0), TRAIN)


def rules(schedule, weight_averaging=0.0):
    rule = EarlyStopping(ROWS, VALIDATION, 0.69, weight_averaging=weight_averaging)
    return LoopRules(Optimiser("sgd", 10), schedule, unchanged, rule)


def flat(arrays):
    return np.concatenate([array.ravel() for array in arrays])


def at_epoch(schedule, epoch):
    return schedule(SimpleNamespace(epochs=epoch))


def test_every_step_is_taken_at_the_rate_of_a_linear_warm_up_and_decay():
    state, epochs, steps = new_state(), 10, 4
    reference = copy.deepcopy(state.network)
    train(state, InMemory(ROWS), rules(WarmUpAndDecay(0.8, 0, epochs, steps, 0.2)), epochs)
    for epoch in range(epochs):
        for step, batch in enumerate(np.split(TRAIN, steps), 1):
            # The steps lie evenly inside their epoch, so that none is wasted on a rate of 0.
            done = (epoch + step / (steps + 1)) / epochs
            reference.step(X[batch], Y[batch], np.interp(done, [0, 0.2, 1], [0, 0.8, 0]))
    assert_allclose(flat(arrays_of(state.network)), flat(arrays_of(reference)), atol=1e-9)


def test_dropout_holds_for_half_the_run_and_then_falls_linearly():
    schedule = WarmUpAndDecay(0.1, 0.3, epochs=10, steps_per_epoch=4)
    expected = np.interp(np.arange(10) + 0.5, [5, 10], [0.3, 0])
    assert_allclose([at_epoch(schedule, epoch).dropout for epoch in range(10)], expected)


def test_a_single_epoch_decays_from_the_full_rate():
    settings = at_epoch(WarmUpAndDecay(0.5, 0, epochs=1, steps_per_epoch=4), 0)
    assert (settings.rate, settings.rate_change) == pytest.approx((0.5, -0.1))


@pytest.mark.parametrize(("time_used", "epochs"), [(0.6, 10), (0.01, 100)])
def test_a_run_that_time_will_cut_short_decays_as_a_shorter_one(time_used, epochs):
    timed = WarmUpAndDecay(0.1, 0.3, 100, 4, time_used=lambda: time_used)
    assert at_epoch(timed, 6) == pytest.approx(at_epoch(WarmUpAndDecay(0.1, 0.3, epochs, 4), 6))


@pytest.mark.parametrize(
    ("share", "weight_of_epoch"),
    # Steps of 1 / (1 + share * (n - 1)) weigh epoch n by a polynomial of degree 1 / share - 1.
    [(1, lambda n: n**0), (1 / 2, lambda n: n), (1 / 3, lambda n: n * (n + 1))],
)
def test_the_average_of_the_weights_is_validated_and_kept_but_not_trained(share, weight_of_epoch):
    plain, averaged, by_epoch, means, losses = new_state(), new_state(), [], [], []
    for epoch in range(1, 7):
        train(plain, InMemory(ROWS), rules(constant_rate(0.3)), epoch)
        by_epoch.append(copy.deepcopy(arrays_of(plain.network)))
        weights, probe = weight_of_epoch(np.arange(1, epoch + 1)), new_state()
        means.append([np.average(own, 0, weights) for own in zip(*by_epoch, strict=True)])
        probe.set_parameters(means[-1])
        losses.append(probe.network.loss(X[VALIDATION], Y[VALIDATION]))
    train(averaged, InMemory(ROWS), rules(constant_rate(0.3), share), 6)
    assert_allclose(averaged.validation_loss, losses)
    assert_allclose(flat(averaged.best), flat(means[np.argmin(losses)]))
    assert_array_equal(flat(arrays_of(averaged.network)), flat(by_epoch[-1]))
