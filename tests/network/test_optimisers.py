"""The reference's optimisers, held to scikit-learn's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.neural_network import MLPRegressor

from densa.network.network import Network, arrays_of
from densa.network.optimisers import OPTIMISERS, Optimiser, update, zero_moments

PEER_SETTINGS = {
    "sgd": {"solver": "sgd", "momentum": 0},
    "momentum": {"solver": "sgd", "nesterovs_momentum": False},
    "nesterov": {"solver": "sgd"},
    "adam": {"solver": "adam"},
}


@pytest.mark.parametrize("name", OPTIMISERS)
def test_steps_with_l2_are_those_of_scikit_learn(name):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(8, 3)), rng.normal(size=8)
    peer = MLPRegressor(
        hidden_layer_sizes=(4,),
        alpha=0.5,
        learning_rate_init=0.01,
        random_state=0,
        **PEER_SETTINGS[name],
    )
    # The first call only makes the weights: its optimiser is dropped, to start from no moments.
    del peer.partial_fit(X, y)._optimizer
    network = Network(peer.coefs_, peer.intercepts_, output="identity")
    optimiser = Optimiser(name, len(X), l2=0.5)
    moments = zero_moments(network, optimiser)
    for step in range(1, 5):
        peer.partial_fit(X, y)
        update(
            network,
            network.gradients(X, y),
            optimiser,
            moments,
            rate=0.01,
            step=step,
            batch_weight=len(X),
        )
    expected = [
        array for layer in zip(peer.coefs_, peer.intercepts_, strict=True) for array in layer
    ]
    for array, truth in zip(arrays_of(network), expected, strict=True):
        assert_allclose(array, truth)
