import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densa

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
X = np.random.default_rng(0).normal(size=(80, 3))
LABELS = {
    "two": np.where(X[:, 0] > 0, "yes", "no"),
    "three": X.argmax(axis=1) * 10,
    "one": np.ones(80, int),
    "several a row": (X > 0).astype(int),
}


def test_the_forward_pass_worked_by_hand(serve):
    network = densa.Network([[[1.2, -0.8], [-1.0, 1.5]], [[1.1], [-1.3]]], [[-0.2, 0.1], [-0.4]])
    results = serve(network)(np.array([[1.0, -0.5], [-0.8, 1.2]]))
    assert_allclose(results["prediction"], [[0.7773], [0.0241]], atol=5e-5)


@pytest.mark.parametrize("output", ["sigmoid", "softmax", "identity", "exp"])
@pytest.mark.parametrize("activation", ["identity", "relu", "sigmoid", "tanh", "silu"])
def test_a_network_predicts_its_forward_pass(serve, activation, output):
    network = densa.Network.random([3, 5, 4, 2], activation, output, seed=0)
    assert_allclose(serve(network)(X)["prediction"], network.forward(X), atol=1e-9)


@pytest.mark.parametrize("labels", LABELS)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_an_mlp_classifier(serve, labels, dtype):
    model = densa.MLPClassifier((5,), "logistic", max_iter=20, random_state=0)
    model.fit(X.astype(dtype), LABELS[labels])
    for rows in (X, X[:1]):
        serve(model).assert_agrees(model, rows)


@pytest.mark.parametrize("loss", ["squared_error", "poisson"])
@pytest.mark.parametrize("y", [X[:, 0] ** 2, X**2], ids=["one target", "three"])
def test_an_mlp_regressor(serve, y, loss):
    model = densa.MLPRegressor(loss=loss, max_iter=20, random_state=0).fit(X, y)
    serve(model).assert_agrees(model, X)


@pytest.mark.parametrize("labels", ["two", "three"])
@pytest.mark.parametrize("bias", [True, False])
def test_a_perceptron_even_where_its_logits_are_zero(serve, labels, bias):
    model, rows = densa.Perceptron(bias=bias).fit(X, LABELS[labels]), np.vstack([X, [0, 0, 0]])
    assert_array_equal(serve(model)(rows)["prediction"], model.predict(rows))
