import os
import signal
import warnings

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.metrics import log_loss, r2_score, roc_auc_score

from densa.engine.learner import Learner
from densa.errors import DensaError, DensaWarning
from densa.model.classification import Classification
from densa.model.recipe import HEADS, recipe_of
from densa.training.dataset import Dataset, Examples
from densa.training.fit import FitOptions, fit

both_recipes = pytest.mark.parametrize("recipe", ["plain", "tuned"])
pytestmark = pytest.mark.filterwarnings("error::densa.errors.DensaWarning")


def table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, columns))
    return X, pl.DataFrame(X), rng


def fitted(frame, y, recipe="tuned", task=None, weights=None, seed=0, time_limit=None, **settings):
    task = task or ("regression" if y.dtype == float else "classification")
    dataset = Dataset(Examples(frame, y, weights), "y", HEADS[task], seed)
    return fit(dataset, recipe_of({"recipe": recipe, **settings}), FitOptions(time_limit))


@both_recipes
def test_the_same_seed_gives_the_same_model_and_another_seed_another(recipe):
    X, frame, _ = table(200, 3)
    first, again, other = (
        fitted(frame, X[:, 0], recipe, seed=seed, epochs=20).model.predict(frame)
        for seed in (1, 1, 2)
    )
    assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@both_recipes
def test_the_engine_predicts_what_the_reference_does(recipe):
    X, frame, _ = table(200, 3)
    frame = frame.with_columns(shop=pl.Series(["a", "b", "c", "d"] * 50))
    model = fitted(frame, X[:, 0] * 7, recipe, epochs=20, members=1).model
    numbers, codes = model.encoder.encode(frame)
    one_hot = (codes[:, :, None] == np.arange(model.encoder.indicators)).sum(axis=1)
    expected = model.head.estimates(model.members[0].network.forward(np.hstack([numbers, one_hot])))
    assert_allclose(model.predict(frame), expected, atol=1e-3)


def test_the_best_epochs_weights_are_the_ones_kept():
    X, frame, rng = table(300, 10)
    y = X[:, 0] + rng.normal(size=300) > 0
    result = fitted(frame, y, "plain", learning_rate=0.01)
    (history,) = result.model.histories
    assert history.best_epoch < len(history.validation_loss)
    rows = result.validation_indices
    loss = log_loss(y[rows], result.model.predict_estimates(frame[rows]))
    assert loss == pytest.approx(min(history.validation_loss), 1e-4)


def test_scaling_is_learned_from_the_training_rows_alone():
    X, frame, _ = table(100, 1)
    result = fitted(frame, X[:, 0], "plain")
    trained = np.delete(X[:, 0], result.validation_indices)
    assert result.rows_trained == len(trained) == 85
    assert result.model.encoder.centres[0] == pytest.approx(trained.mean(), 1e-5)
    assert result.model.head.centre == pytest.approx(trained.mean())


def test_an_ensemble_trains_on_every_row_and_holds_each_out_once():
    X, frame, _ = table(120, 2)
    result = fitted(frame, X[:, 0] > 0, epochs=10)
    assert result.rows_trained == 120
    assert_array_equal(result.validation_indices, np.arange(120))


def test_rows_that_weigh_nothing_change_nothing():
    X, frame, _ = table(200, 2)
    weights, y = np.arange(200) % 2, X[:, 0]
    clean = fitted(frame, y, weights=weights, epochs=10).model
    spoiled = fitted(frame, np.where(weights, y, 1e9), weights=weights, epochs=10).model
    assert_array_equal(clean.predict(frame), spoiled.predict(frame))


@both_recipes
def test_a_model_of_noise_says_that_it_is_no_better_than_a_constant(recipe):
    _, frame, rng = table(600, 4)
    with pytest.warns(DensaWarning, match="no better than a constant guess"):
        fitted(frame, rng.random(600) < 0.3, recipe)


@pytest.mark.parametrize("task", ["classification", "regression"])
def test_divergence_names_the_rate(task):
    X, frame, rng = table(300, 4)
    y = (X[:, 0] + rng.normal(size=300) > 0).astype(int)
    with pytest.raises(DensaError, match=r"diverged in epoch \d+ at learning rate 1000"):
        fitted(frame, y, "plain", task, optimizer="sgd", learning_rate=1000)


@pytest.mark.skipif(os.name == "nt", reason="a process cannot send itself Ctrl-C there")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_returns_the_best_model_so_far(n_jobs):
    X, frame, _ = table(300, 2)
    sent = []

    def interrupt(done, epoch, loss):
        if epoch >= 30 and not sent:
            sent.append(os.kill(os.getpid(), signal.SIGINT))

    dataset = Dataset(Examples(frame, X[:, 0]), "y", HEADS["regression"], seed=0)
    recipe = recipe_of({"recipe": "plain", "members": 3, "epochs": 10**6, "patience": 10**6})
    result = fit(dataset, recipe, FitOptions(n_jobs=n_jobs), interrupt)
    assert result.interrupted
    assert {history.reason for history in result.model.histories} == {"interrupted"}
    assert r2_score(X[:, 0], result.model.predict(frame)) > 0.5
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


@pytest.mark.parametrize("optimizer", ["sgd", "momentum", "nesterov"])
def test_the_tuned_recipe_learns_with_any_optimiser(optimizer):
    X, frame, _ = table(400, 3)
    model = fitted(frame, X[:, 0] * 3, optimizer=optimizer, members=1).model
    assert r2_score(X[:, 0] * 3, model.predict(frame)) > 0.9


class TestAwkwardTables:
    """Each is scored on fresh rows."""

    def test_fifty_rows(self):
        X, frame, _ = table(550, 4)
        y = X[:, 0] + X[:, 1] > 0
        assert np.mean(fitted(frame[:50], y[:50]).model.predict(frame[50:]) == y[50:]) > 0.85

    @pytest.mark.slow
    def test_two_thousand_columns(self):
        X, _, rng = table(800, 2000)
        y = rng.random(800) < 0.5
        X[:, :20] += y[:, None]
        frame = pl.DataFrame(X)
        assert np.mean(fitted(frame[:400], y[:400]).model.predict(frame[400:]) == y[400:]) > 0.85

    @pytest.mark.slow
    def test_a_hundred_classes(self):
        X, _, rng = table(3000, 10)
        y = np.arange(3000) % 100
        frame = pl.DataFrame(X + 3 * rng.normal(size=(100, 10))[y])
        assert np.mean(fitted(frame[:2000], y[:2000]).model.predict(frame[2000:]) == y[2000:]) > 0.9

    def test_one_positive_in_a_hundred(self):
        X, frame, rng = table(13_000, 4)
        y = rng.random(13_000) < expit(2 * X[:, 0] - 6.5)
        probabilities = fitted(frame[:3000], y[:3000]).model.predict_estimates(frame[3000:])[:, 1]
        assert roc_auc_score(y[3000:], probabilities) > 0.85
        assert 0.5 < probabilities.mean() / y.mean() < 2

    def test_a_heavy_tailed_target(self):
        X, frame, rng = table(3000, 3)
        y = np.exp(1.5 * X[:, 0] + rng.normal(size=3000) / 3)
        assert r2_score(y[1000:], fitted(frame[:1000], y[:1000]).model.predict(frame[1000:])) > 0.5

    def test_a_wild_outlier_at_prediction(self):
        X, frame, _ = table(300, 2)
        wild = pl.DataFrame(np.array([[1e300, 0], [-1e30, 0], [0, 1e12]]))
        high, low, level = fitted(frame, X[:, 0]).model.predict(wild)
        assert X[:, 0].min() <= low < -1 < level < 1 < high <= X[:, 0].max()

    def test_categories_alone(self):
        frame = pl.DataFrame({"a": list("xxyy") * 30, "b": list("pqpq") * 30})
        y = np.array([0, 1, 1, 0] * 30)
        assert_array_equal(fitted(frame, y).model.predict(frame), y)

    def test_a_class_with_one_row(self):
        X, frame, _ = table(100, 2)
        y = np.where(np.arange(100) == 7, 2, X[:, 0] > 0)
        result = fitted(frame, y)
        assert 7 not in result.validation_indices
        assert np.isfinite(result.model.predict_estimates(frame)).all()


def test_a_limit_that_allows_under_one_epoch_says_so(monkeypatch):
    _, frame, rng = table(600, 4)
    learn = Learner.learn
    # One call to the engine would do all of so small an epoch.
    monkeypatch.setattr(
        Learner, "learn", lambda self, rows, order, last: learn(self, rows, order[:64], last)
    )
    with pytest.warns(DensaWarning) as caught:
        fitted(frame, rng.random(600) < 0.3, time_limit=1e-9)
    assert "encoding the table took" in str(caught[0].message)
    assert "allowed less than one epoch" in str(caught[1].message)


def test_a_time_limit_calibrates_on_a_sample_and_predicts_every_validation_row(monkeypatch):
    _, frame, rng = table(600, 4)
    y, sizes = rng.integers(3, size=600), []
    monkeypatch.setattr("densa.training.finish._MOST_TIMED_LOGITS", 60)
    monkeypatch.setattr(
        Classification, "calibrated", lambda head, logits, *_: sizes.append(logits.size) or head
    )
    with warnings.catch_warnings(action="ignore"):
        timed, free = fitted(frame, y, time_limit=1e6), fitted(frame, y)
    assert sizes[0] <= 60 < sizes[1] == free.out_of_fold.size == timed.out_of_fold.size


@both_recipes
def test_a_model_that_had_no_time_to_learn_names_the_time_limit(recipe):
    _, frame, rng = table(600, 4)
    with (
        pytest.warns(DensaWarning, match="encoding the table took"),
        pytest.warns(DensaWarning, match="constant guess .*The time limit ended training"),
    ):
        fitted(frame, rng.random(600) < 0.3, recipe, time_limit=1e-9)
