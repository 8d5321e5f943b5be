import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import linear_model
from sklearn.utils.estimator_checks import check_estimator

from densa import DensaError, Perceptron

CORNERS = np.array([[0, 0], [0, 1], [1, 0], [1, 1]])


def test_it_learns_and_but_never_xor():
    and_gate = Perceptron().fit(CORNERS, [0, 0, 0, 1])
    assert_array_equal(and_gate.predict(CORNERS), [0, 0, 0, 1])
    assert and_gate.mistakes_[-1] == 0 and and_gate.n_epochs_ < 10
    xor_gate = Perceptron().fit(CORNERS, [0, 1, 1, 0])
    assert min(xor_gate.mistakes_) > 0 and xor_gate.n_epochs_ == 100


def test_with_no_bias_the_boundary_passes_through_the_origin():
    model = Perceptron(bias=False).fit(CORNERS, [0, 0, 0, 1])
    assert model.decision_function([[0, 0]]) == 0
    assert model.score(CORNERS, [0, 0, 0, 1]) < 1


def test_weights_can_be_set_and_stepped_by_hand():
    model = Perceptron(learning_rate=0.5).partial_fit([[0, 0]], ["no"], classes=["no", "yes"])
    model.coef_, model.intercept_ = [1, -1], 0.25
    model.partial_fit([[1, 2]], ["yes"])
    assert_allclose([*model.coef_[0], *model.intercept_], [1.5, 0, 0.75])
    with pytest.raises(DensaError, match="'maybe'"):
        model.partial_fit([[1, 2]], ["maybe"])


@given(st.integers(0, 999))
def test_it_takes_the_same_steps_as_scikit_learns(seed):
    # They differ only at a sum of exactly 0, where theirs steps for either class.
    X = np.random.default_rng(seed).normal(size=(20, 3))
    y = np.arange(1, 21) % 2
    theirs = linear_model.Perceptron(shuffle=False, max_iter=5, tol=None).fit(X, y)
    ours = Perceptron(epochs=5).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-9)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"learning_rate": None}, "above 0"),
        ({"bias": "no"}, "True"),
        ({"learning_rate": 1e308}, "overflow"),
    ],
)
def test_bad_settings_are_refused(settings, cause):
    with pytest.raises(DensaError, match=cause):
        Perceptron(**settings).fit(5 * CORNERS, [0, 1, 1, 0])


def test_it_has_no_hidden_activations():
    assert Perceptron().fit(CORNERS, [0, 0, 0, 1]).hidden_activations(CORNERS) == []


def test_it_passes_scikit_learns_checks():
    check_estimator(Perceptron(epochs=10), on_skip=None)


def test_weights_set_by_hand_need_no_fit():
    gate = Perceptron()
    gate.coef_, gate.intercept_ = [1, 1], -1.5
    assert_array_equal(gate.predict(CORNERS), [0, 0, 0, 1])
    with pytest.raises(DensaError, match="coef_ has 2"):
        gate.predict([[1, 1, 1]])
    assert gate.partial_fit(CORNERS, [0, 0, 0, 1]).mistakes_ == [0]
