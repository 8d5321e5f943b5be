"""What scikit-learn's MLP lacks: dropout, class weights, limits, validation."""

from importlib.util import find_spec

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.utils.class_weight import compute_sample_weight

from densa import DensaError, MLPClassifier, MLPRegressor
from densa.network.network import Network

pytestmark = pytest.mark.filterwarnings("ignore")

X, y = make_classification(300, 8, weights=[0.8], flip_y=0.1, random_state=0)


def classifier(**arguments):
    return MLPClassifier((12, 6), **{"max_iter": 15, "random_state": 0, **arguments})


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.5, 1: 4}, {1: 3}])
def test_class_weight_equals_the_matching_row_weights(class_weight):
    by_row = classifier().fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(classifier(class_weight=class_weight).fit(X, y).coefs_[0], by_row.coefs_[0])


def test_class_weight_multiplies_sample_weight():
    weights = np.linspace(1, 2, len(y))
    both = classifier(class_weight={1: 3}).fit(X, y, weights)
    assert_allclose(both.coefs_[0], classifier().fit(X, y, weights * (1 + 2 * y)).coefs_[0])


def test_dropout_applies_in_training_only_and_follows_the_seed():
    settings = {"max_iter": 150, "learning_rate_init": 0.01}
    plain, dropped, again = (classifier(dropout=d, **settings).fit(X, y) for d in (0, 0.5, 0.5))
    assert dropped.loss_ > 1.2 * plain.loss_
    assert_array_equal(dropped.predict_proba(X), again.predict_proba(X))
    assert_allclose(dropped.predict_proba(X)[:, 1:], dropped.network_.forward(X))


@pytest.mark.parametrize("solver", ["adam", "lbfgs"])
def test_a_time_limit_stops_early_with_a_usable_model(solver):
    with pytest.warns(ConvergenceWarning, match="time_limit"):
        model = classifier(time_limit=1e-9, solver=solver).fit(X, y)
    assert model.n_iter_ == 1
    assert np.isfinite(model.predict_proba(X)).all()


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_monitoring_loss_keeps_the_epoch_of_least_loss_on_x_val(form):
    model = classifier(early_stopping=True, monitor="loss", max_iter=500, learning_rate_init=0.02)
    model.fit(X[:200], y[:200], X_val=form(X[200:]), y_val=y[200:])
    curve = model.validation_loss_curve_
    assert len(curve) == model.n_iter_ < 500
    assert model.t_ == 200 * model.n_iter_
    assert log_loss(y[200:], model.predict_proba(X[200:])) == pytest.approx(min(curve))
    assert model.best_validation_score_ == model.score(X[200:], y[200:])


def test_validation_rows_without_early_stopping_are_only_scored():
    model = MLPRegressor(max_iter=5, random_state=0)
    validated = clone(model).fit(X[:200], X[:200, :2], X_val=X[200:], y_val=X[200:, :2])
    assert_array_equal(validated.coefs_[0], model.fit(X[:200], X[:200, :2]).coefs_[0])
    error = mean_squared_error(X[200:, :2], model.predict(X[200:]))
    assert validated.validation_loss_curve_[-1] == pytest.approx(error / 2)
    assert model.validation_loss_curve_ is None


def test_hidden_activations_are_the_layers_worked_by_hand():
    model, expected = classifier(activation="tanh").fit(X, y), X
    found = model.hidden_activations(X)
    assert [layer.shape[1] for layer in found] == [12, 6]
    for layer, weights, bias in zip(found, model.coefs_, model.intercepts_, strict=False):
        expected = np.tanh(expected @ weights + bias)
        assert_allclose(layer, expected, atol=1e-12)


def test_the_network_exists_only_after_a_fit():
    with pytest.raises(NotFittedError):
        classifier().network_  # noqa: B018
    assert isinstance(classifier().fit(X, y).network_, Network)


@pytest.mark.skipif(bool(find_spec("sklearn.callback")), reason="this scikit-learn has callbacks")
def test_callbacks_name_the_scikit_learn_that_they_need():
    with pytest.raises(DensaError, match=r"scikit-learn 1\.9"):
        classifier().set_callbacks(object())
