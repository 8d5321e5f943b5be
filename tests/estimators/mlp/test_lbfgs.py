import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import Ridge

from densa.engine.rows import Rows
from densa.estimators.mlp.lbfgs import minimise_loss
from densa.network.network import Network

RANDOM = np.random.default_rng(0)
X, y, WEIGHTS = RANDOM.normal(size=(60, 3)), RANDOM.normal(size=60), RANDOM.uniform(1, 3, 60)


def test_a_linear_network_reaches_the_ridge_solution():
    network = Network.random([3, 1], output="identity", seed=0)
    minimise_loss(network, Rows(X, y, WEIGHTS), lambda _: False, l2=5.0, maxiter=100, gtol=1e-9)
    ridge = Ridge(alpha=5.0).fit(X, y, WEIGHTS)
    assert_allclose(network.forward(X)[:, 0], ridge.predict(X), atol=1e-4)


def test_the_network_holds_each_accepted_point_and_the_caller_can_stop():
    network, gaps = Network.random([3, 4, 1], "tanh", "identity", seed=0), []

    def after_iteration(loss):
        gaps.append(loss - network.loss(X, y))
        return len(gaps) == 3

    minimise_loss(network, Rows(X, y), after_iteration, maxiter=100, gtol=0)
    assert_allclose(gaps, [0, 0, 0], atol=1e-12)
