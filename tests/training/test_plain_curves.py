import numpy as np
import pytest
from sklearn.datasets import make_circles, make_moons

from densa import TabularClassifier


def parabola(rows, seed):
    X = np.random.default_rng(seed).uniform(-1, 1, (rows, 2))
    return X, X[:, 1] > 2 * X[:, 0] ** 2 - 0.7


SHAPES = {
    "moons": lambda rows, seed: make_moons(rows, noise=0.12, random_state=seed),
    "rings": lambda rows, seed: make_circles(rows, noise=0.08, factor=0.5, random_state=seed),
    "parabola": parabola,
}


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("activation", ["tanh", "sigmoid"])
@pytest.mark.parametrize("hidden", [(4,), (20, 20)])
def test_a_small_network_does_not_stop_at_the_straight_line(shape, activation, hidden):
    """No straight line gets 90% of any of these. Four units can still find a local minimum."""
    scores = [
        TabularClassifier(hidden=hidden, activation=activation, random_state=seed)
        .fit(*SHAPES[shape](500, seed))
        .score(*SHAPES[shape](500, 99))
        for seed in range(3)
    ]
    assert np.median(scores) > 0.96
