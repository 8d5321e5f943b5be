"""What the engine promises besides the reference's numbers."""

import joblib
import numpy as np
import pytest
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from threadpoolctl import threadpool_limits

from densa.engine import threads
from densa.engine.learner import EpochSettings, EpochStatistics, Learner
from densa.engine.rows import Rows
from densa.engine.threads import threads_for
from densa.engine.workspace import outputs_of
from densa.errors import DensaError
from densa.network.layers import Dense
from densa.network.network import Network, arrays_of
from densa.network.optimisers import Optimiser, ParameterGroup


def one_epoch(network, rows, optimiser, settings, **options):
    learner = Learner(network, rows, optimiser, **options)
    learner.begin_epoch(settings, 0, EpochStatistics())
    list(learner.learn(rows, np.arange(rows.count), ends_epoch=True))
    return learner


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("name", "truth"), [("exp", np.exp), ("sigmoid", expit), ("tanh", np.tanh)]
)
def test_activations_are_good_to_the_last_digits(dtype, name, truth):
    x = np.concatenate([np.linspace(-80, 80, 4001), np.geomspace(1e-20, 1, 99), [np.nan]])
    x = x.astype(dtype)[:, None]
    outputs = outputs_of([Dense(np.ones((1, 1)), np.zeros(1), name)], Rows(x))
    assert_allclose(outputs, truth(x.astype(float)), rtol=6 * np.finfo(dtype).eps)


def test_dropout_is_a_mask_that_the_gradient_goes_through():
    rows, units = Rows(np.ones((1, 1)), np.zeros(1)), 2000
    network = Network.random([1, units, 1], "tanh", "identity", seed=0)
    learner = one_epoch(
        network, rows, Optimiser("sgd", 4), EpochSettings(0.1, dropout=0.3), dropout=True
    )
    kept = learner.parameters()[2][:, 0] != network.layers[1].weights[:, 0]
    assert kept.mean() == pytest.approx(0.7, abs=0.04)
    # Masking a layer's outputs is the same as masking the rows of the weights above it.
    mask, above = (kept / 0.7)[:, None], network.layers[1].weights.copy()
    network.layers[1].weights *= mask
    hidden, output = network.gradients(rows.numbers, 0)
    assert_allclose(learner.parameters()[0], network.layers[0].weights - 0.1 * hidden.weights)
    assert_allclose(learner.parameters()[2], above - 0.1 * mask * output.weights)


def test_each_row_and_seed_drops_other_units():
    network = Network.random([2, 500, 1], "sigmoid", "identity", seed=0)
    rows, masks = Rows(np.eye(2), np.zeros(2)), []
    for seed in (0, 1):
        settings = EpochSettings(0.1, dropout=0.5)
        learner = one_epoch(network, rows, Optimiser("sgd", 2), settings, dropout=True, seed=seed)
        masks += list(learner.parameters()[0] != network.layers[0].weights)
    assert np.abs(np.corrcoef(masks) - np.eye(4)).max() < 0.2


def test_parameter_groups_rate_changes_and_smoothing_follow_their_formulas():
    X, y = np.random.default_rng(0).normal(size=(4, 2)), np.array([0, 2, 1, 2])
    network = Network.random([2, 3], output="softmax", seed=0)
    groups = [ParameterGroup(0.5, 0.2), ParameterGroup(3, 0)]
    optimiser = Optimiser("sgd", 2, label_smoothing=0.3, parameter_groups=groups)
    learner = one_epoch(network, Rows(X, y), optimiser, EpochSettings(0.1, 0.05))
    for batch, rate in ((slice(0, 2), 0.15), (slice(2, 4), 0.2)):
        (gradients,) = network.gradients(X[batch], np.eye(3)[y[batch]] * 0.7 + 0.1)
        for array, gradient, (factor, decay) in zip(
            arrays_of(network), gradients, groups, strict=True
        ):
            array -= rate * (factor * gradient + decay * array)
    for array, truth in zip(learner.parameters(), arrays_of(network), strict=True):
        assert_allclose(array, truth)


@pytest.mark.parametrize("batch", [1, 2])
def test_a_batch_that_weighs_nothing_is_skipped(batch):
    network = Network.random([2, 3, 1], seed=0)
    rows = Rows(np.ones((2, 2)), np.ones(2), np.zeros(2))
    learner = one_epoch(network, rows, Optimiser("adam", batch, l2=1), EpochSettings(0.1))
    assert_array_equal(learner.parameters()[0], network.layers[0].weights)


def test_denormals_are_flushed_inside_and_not_outside():
    tiny = np.float32(1e-30)
    layer = Dense(np.full((1, 1), 1e-10), np.zeros(1), "identity")
    assert outputs_of([layer], Rows(np.full((1, 1), tiny))) == 0
    one_epoch(
        Network.random([1, 1]),
        Rows(np.ones((1, 1)), np.ones(1)),
        Optimiser("sgd", 1),
        EpochSettings(1),
    )
    assert tiny * np.float32(1e-10) > 0


def test_an_unknown_layer_activation_loss_or_optimiser_is_refused():
    class Other(Dense):
        pass

    rows, arrays = Rows(np.ones((1, 1))), (np.ones((1, 1)), np.zeros(1))
    with pytest.raises(DensaError, match="no kernels for a layer of type Other"):
        outputs_of([Other(*arrays, "relu")], rows)
    with pytest.raises(DensaError, match="not 'step'"):
        outputs_of([Dense(*arrays, "step")], rows)
    network = Network.random([1, 1])
    with pytest.raises(DensaError, match="not 'newton'"):
        Learner(network, rows, Optimiser("newton", 1))
    network.loss_name = "hinge"
    with pytest.raises(DensaError, match="not 'hinge'"):
        Learner(network, rows, Optimiser("sgd", 1))


def test_thread_limits_are_respected():
    with threadpool_limits(1):
        assert threads_for(10**7, 256) == 1


@pytest.mark.parametrize(
    ("rows", "order"),
    [
        (Rows(np.ones((2, 4)), np.ones(2)), [0]),
        (Rows(np.ones((2, 2), np.float32), np.ones(2)), [0]),
        (Rows(np.ones((2, 2)), np.array([0, 3])), [0]),
        (Rows(np.ones((2, 2)), np.array([0, np.nan])), [0]),
        (Rows(np.ones((2, 2)), np.ones((2, 2))), [0]),
        (Rows(np.ones((2, 2))), [0]),
        (Rows(np.ones((2, 2)), np.ones(2), codes=np.array([[0], [1]])), [0]),
        (Rows(np.ones((2, 2)), np.ones(2)), [2]),
        (Rows(np.ones((2, 2)), np.ones(2)), [-1]),
    ],
)
def test_rows_that_would_be_read_out_of_bounds_are_refused(rows, order):
    network = Network.random([3, 3], output="softmax")
    learner = Learner(network, Rows(np.ones((1, 2))), Optimiser("sgd", 1))
    with pytest.raises((ValueError, IndexError)):
        list(learner.learn(rows, np.array(order), ends_epoch=True))


def test_thread_limits_hold_where_threadpoolctl_sees_no_blas(monkeypatch):
    monkeypatch.setattr(threadpoolctl.ThreadpoolController, "_load_libraries", lambda _: None)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(threads, "_cores_and_pools", threads._cores_and_pools.__wrapped__)
    monkeypatch.delenv("VECLIB_MAXIMUM_THREADS", raising=False)
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    assert threads.cores_allowed() == 3
