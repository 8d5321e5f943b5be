import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from densa.errors import DensaError
from densa.network.activations import HIDDEN_ACTIVATIONS
from densa.network.layers import CURVES, Embedding
from densa.network.losses import LOSSES, row_losses
from densa.network.network import Network, arrays_of, network_of, passes

HEADS = [(output, loss) for output, losses in LOSSES.items() for loss in losses]


def embedding(knots=(1, 2)):
    shapes = [knots, (1, 2), (1, 1), (1, 1), (1, 3, CURVES), (1, 1 + CURVES)]
    return Embedding(*map(np.ones, shapes), passed=0)


@pytest.fixture
def by_hand():
    return Network([[[1.2, -0.8], [-1.0, 1.5]], [[1.1], [-1.3]]], [[-0.2, 0.1], [-0.4]])


def test_the_forward_pass_gives_the_hand_worked_numbers(by_hand):
    hidden, output = passes(by_hand, [[1.0, -0.5], [-0.8, 1.2]])
    assert by_hand.parameters == 9
    assert_allclose(hidden.pre_activations, [[1.5, -1.45], [-2.36, 2.54]])
    assert_allclose(hidden.outputs, [[1.5, 0], [0, 2.54]])
    assert_allclose(output.pre_activations, [[1.25], [-3.702]])
    assert_allclose(output.outputs, [[0.7773], [0.0241]], atol=5e-5)


def test_the_backward_pass_gives_the_hand_worked_numbers(by_hand):
    hidden, output = by_hand.gradients([1.0, -0.5], 1)
    assert by_hand.loss([1.0, -0.5], 1) == pytest.approx(0.2519, abs=5e-5)
    assert_allclose(output.bias, [-0.2227], atol=5e-5)
    assert_allclose(output.weights, [[-0.3341], [0]], atol=5e-5)
    assert_allclose(hidden.bias, [-0.2450, 0], atol=5e-5)
    assert_allclose(hidden.weights, [[-0.2450, 0], [0.1225, 0]], atol=5e-5)


def test_a_step_goes_down_the_gradient(by_hand):
    by_hand.step([1.0, -0.5], 1, learning_rate=0.1)
    assert_allclose(by_hand.layers[1].weights, [[1.1 + 0.03341], [-1.3]], atol=1e-5)
    assert_allclose(by_hand.layers[0].bias, [-0.2 + 0.0245, 0.1], atol=1e-5)


@given(
    sizes=st.lists(st.integers(1, 4), min_size=2, max_size=4),
    activation=st.sampled_from(HIDDEN_ACTIVATIONS),
    head=st.sampled_from(HEADS),
    embed=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_finite_differences_confirm_every_gradient(sizes, activation, head, embed, seed):
    rng = np.random.default_rng(seed)
    front = []
    if embed:
        shapes = [(3,), (3,), (2,), (2,), (5, CURVES), (1 + CURVES,)]
        front = [
            Embedding(*(rng.normal(size=(2, *shape)) / 2 for shape in shapes), passed=sizes[0])
        ]
        sizes = [front[0].fan_out, *sizes[1:]]
    dense = Network.random(sizes, "relu", *head, seed=seed)
    for layer in dense.layers[:-1]:
        layer.activation = activation  # Users cannot name every one.
    for layer in dense.layers:
        layer.bias += rng.normal(size=layer.fan_out) / 3
    network = network_of(front + dense.layers, dense.loss_name)
    X, weights = rng.normal(size=(5, network.layers[0].fan_in)) / 2, rng.uniform(0.1, 2, 5)
    y = rng.dirichlet(np.ones(sizes[-1]), 5)
    gradients = [gradient for layer in network.gradients(X, y, weights) for gradient in layer]
    for array, gradient in zip(arrays_of(network), gradients, strict=True):
        for index in np.ndindex(array.shape):
            losses, value = [], array[index]
            for nudge in (1e-6, -1e-6, 0):
                array[index] = value + nudge
                losses.append(network.loss(X, y, weights))
            assert gradient[index] == pytest.approx((losses[0] - losses[1]) / 2e-6, 1e-5, 1e-7)


def test_with_no_hidden_layer_it_is_logistic_regression():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 3))
    y = (X @ [1, -1, 0.5] + rng.normal(size=200) > 0).astype(int)
    network = Network.random([3, 1], seed=0)
    for _ in range(1500):
        network.step(X, y, learning_rate=1)
    peer = LogisticRegression(C=np.inf, tol=1e-10).fit(X, y)
    assert_allclose(network.forward(X)[:, 0], peer.predict_proba(X)[:, 1], atol=1e-5)


def test_a_stack_of_identity_layers_is_one_linear_map():
    network = Network.random([3, 5, 4, 2], "identity", "identity", seed=0)
    product = np.linalg.multi_dot([layer.weights for layer in network.layers])
    assert_allclose(network.forward(np.eye(3)), product)


def test_class_numbers_stand_for_one_hot_targets():
    network, X = Network.random([2, 3], output="softmax", seed=0), [[1, 2], [0, 1]]
    assert network.loss(X, [2, 0]) == network.loss(X, [[0, 0, 1], [1, 0, 0]])


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda n: n.forward([1, 2, 3]), "rows of 2 numbers"),
        (lambda n: n.forward([1, np.nan]), "finite"),
        (lambda n: n.loss([[1, 2], [3, 4]], [1]), "y needs shape"),
        (lambda n: Network([[[1, 2]], [[1]]], [[0, 0], [0]]), "layer 1 has 2 units"),
        (lambda n: Network([[[1, 2]]], [[0]]), "a bias per unit"),
        (lambda n: Network([[[1]]], [[0]], output="identity", loss="log"), "one of squared"),
        (lambda n: network_of([embedding(knots=(1, 3))], "squared"), "shapes disagree"),
        (lambda n: network_of([embedding(knots=())], "squared"), "shapes disagree"),
        (lambda n: network_of([*n.layers, embedding()], "squared"), "only be the first"),
        (lambda n: network_of([object()], "squared"), "not object"),
        (lambda n: row_losses("hinge", "sigmoid", np.ones((1, 1)), np.ones((1, 1))), "not 'hinge'"),
        (lambda n: n.step([1, 2], [1], np.nan), "learning rate"),
        (lambda n: Network.random([2, 0, 1]), "above 0"),
        (lambda n: Network.random([2] * 1002), "limit of 1,000"),
        (lambda n: Network.random([10**7, 10**7, 1]), "does not fit in memory"),
    ],
)
def test_misuse_gets_a_clear_error(by_hand, misuse, message):
    with pytest.raises(DensaError, match=message):
        misuse(by_hand)


@pytest.mark.parametrize(
    ("output", "y"), [("sigmoid", [1, 2]), ("sigmoid", [-1, 1]), ("exp", [-1, 3])]
)
def test_targets_that_the_loss_has_no_meaning_for_are_refused(output, y):
    network, X = Network.random([1, 1], output=output, seed=0), [[0], [1]]
    for call in (network.loss, network.gradients, lambda X, y: network.step(X, y, 0.1)):
        with pytest.raises(DensaError, match="loss needs y"):
            call(X, y)
    assert Network.random([1, 1], output=output, loss="squared", seed=0).loss(X, y) > 0
