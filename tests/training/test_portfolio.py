"""The recipe "best", on a clock that counts epochs, so that no test depends on the machine."""

import signal
import warnings
from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import (
    log_loss,
    mean_absolute_error,
    mean_poisson_deviance,
    root_mean_squared_error,
)

import densa
from densa import TabularClassifier, TabularRegressor
from densa.errors import DensaWarning
from densa.estimators.inputs import dataset_of_inputs
from densa.io import checkpoints
from densa.model.classification import Classification
from densa.model.recipe import recipe_of
from densa.model.regression import Count, Median, Regression
from densa.training import ensemble, partners, portfolio
from densa.training import fit as fitting
from densa.training.candidates import HeldOut, bagged_weights, greedy_weights, is_hopeless
from densa.training.fit import FitOptions, fit
from densa.training.schedules import EarlyStopping

BEST = {"recipe": "best", "members": 3, "n_jobs": 1, "random_state": 0}
AMOUNT = Regression("y", 0.0, 1.0)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    """An epoch takes `step` seconds, and nothing else takes any. An `alarm` rings at 30."""
    clock = SimpleNamespace(now=0.0, step=0.02, alarm=None, monotonic=lambda: clock.now)
    end_epoch = EarlyStopping.__call__

    def tick(*arguments):
        clock.now += clock.step
        if clock.alarm and clock.now >= 30:
            alarm, clock.alarm = clock.alarm, None
            alarm()
        return end_epoch(*arguments)

    monkeypatch.setattr(EarlyStopping, "__call__", tick)
    for module in (ensemble, portfolio, fitting, partners, checkpoints):
        monkeypatch.setattr(module, "time", clock)
    return clock


def table(rows=200, seed=0):
    """A noisy plane, which smoother networks than the default's learn better."""
    random = np.random.default_rng(seed)
    X = pl.DataFrame(random.normal(size=(rows, 6)), list("abcdef"))
    return X, X.to_numpy().sum(axis=1) + random.normal(size=rows)


def fit_best(X, y, limit, checkpoint=None, **settings):
    dataset = dataset_of_inputs(X, y, Regression)
    recipe = recipe_of({"recipe": "best", "members": 3} | settings)
    return fit(dataset, recipe, FitOptions(limit, n_jobs=1), checkpoint=checkpoint)


def held_out(*errors):
    outputs = np.array(errors, np.float32)[:, :, None]
    return HeldOut(AMOUNT, outputs, np.zeros(outputs.shape[1]), np.ones(outputs.shape[1]))


@pytest.mark.parametrize("classes", [2, 4])
def test_candidates_are_compared_by_scikit_learns_log_loss(classes):
    random = np.random.default_rng(0)
    head = Classification("y", np.arange(classes), temperature=1.5, averages_logits=True)
    logits, weights = 3 * random.normal(size=(3, 50, head.units)), random.random(50)
    y = np.arange(50) % classes
    expected = [log_loss(y, head.estimates(own), sample_weight=weights) for own in logits]
    assert_allclose(head.mean_losses(logits, y.astype(float), weights), expected)


@pytest.mark.parametrize(
    ("head", "metric", "factor"),
    [
        (Regression, root_mean_squared_error, 1),
        (Median, mean_absolute_error, 1),
        (Count, mean_poisson_deviance, 0.5),
    ],
)
def test_amounts_are_compared_by_the_loss_that_was_asked_for(head, metric, factor):
    random = np.random.default_rng(0)
    outputs, y, weights = random.random((3, 50, 1)), random.poisson(1, 50), random.random(50)
    expected = [factor * metric(y, own, sample_weight=weights) for own in outputs]
    assert_allclose(head("y", 0.0, 1.0).mean_losses(outputs, y, weights), expected)


def test_independent_errors_are_weighted_by_their_inverse_variance():
    errors = np.random.default_rng(0).normal(size=(3, 5000)) * [[1], [1 / 3**0.5], [30]]
    assert_allclose(greedy_weights(held_out(*errors)), [0.25, 0.75, 0], atol=0.03)


def test_the_default_is_always_among_the_few_that_are_kept():
    random = np.random.default_rng(0)
    errors = random.normal(size=(9, 300)) * [[5], *[[1]] * 8]
    weights = bagged_weights(held_out(*errors), 5, 4, random)
    assert (np.count_nonzero(weights), weights[0] > 0, weights.sum()) == (4, True, pytest.approx(1))


def test_a_worse_candidate_is_hopeless_unless_its_errors_are_its_own():
    error, other = np.random.default_rng(0).normal(size=(2, 1000))
    assert is_hopeless(held_out(error, 1.2 * error), np.ones(1))
    assert not is_hopeless(held_out(error, 1.2 * other), np.ones(1))


@pytest.mark.parametrize(("limit", "spent"), [(None, 60), (20, 20), (7, 7)])
def test_it_returns_within_a_tenth_of_the_limit(clock, limit, spent):
    fit_best(*table(), limit)
    assert 0.9 * spent <= clock.now <= 1.1 * spent


def test_it_beats_the_default_and_accounts_for_every_candidate(clock):
    (X, y), (X_new, y_new) = table(), table(3000, seed=1)
    result, default = fit_best(X, y, 150), fit_best(X, y, None, recipe="tuned")
    losses = [root_mean_squared_error(y_new, x.model.predict(X_new)) for x in (result, default)]
    assert losses[0] < 0.98 * losses[1]

    tried, members = result.portfolio.tried, result.model.members
    assert len({str(sorted(own.changes.items())) for own in tried}) == len(tried) > 10
    assert any(own.folds < 3 and not own.weight for own in tried)
    kept = [own for own in result.portfolio.ranked if own.weight]
    assert [member.weight for member in members] == [x.weight for x in kept for _ in range(3)]
    for own, member in zip(kept, members[::3], strict=True):
        assert own.changes.items() <= vars(member.settings).items()
    # The out-of-fold predictions that intervals and thresholds use are the weighted ensemble's.
    held_out_y = y[result.validation_indices]
    out_of_fold = [root_mean_squared_error(held_out_y, x.out_of_fold) for x in (result, default)]
    assert result.portfolio.loss == pytest.approx(out_of_fold[0] / out_of_fold[1], abs=0.01)


def test_it_is_not_clearly_worse_than_the_default_on_noise():
    (X, _), (X_new, _) = table(), table(3000, seed=1)
    y, y_new = np.split(np.random.default_rng(2).normal(size=3200), [200])
    with warnings.catch_warnings(action="ignore"):
        models = [fit_best(X, y, 100, recipe=name).model for name in ("best", "tuned")]
    best, default = (root_mean_squared_error(y_new, own.predict(X_new)) for own in models)
    assert best < 1.02 * default


def test_what_the_user_sets_is_never_varied():
    result = fit_best(*table(), 20, hidden=8, epochs=20)
    assert len(result.portfolio.tried) > 10
    assert not any(own.changes.keys() & {"hidden", "epochs"} for own in result.portfolio.tried)
    assert {own.network.layers[-1].fan_in for own in result.model.members} == {8}


def test_it_says_so_if_it_ends_sooner(clock, monkeypatch):
    monkeypatch.setattr(portfolio, "PATIENCE", 3)
    with pytest.warns(DensaWarning, match="more time no longer helps"):
        fit_best(*table(), 1e6, epochs=20)
    with pytest.warns(DensaWarning, match="more time no longer helps, with too few rows"):
        assert len(fit_best(*table(12), 1e6).portfolio.tried) == 1


def test_too_short_a_limit_gives_the_default_and_a_warning():
    with pytest.warns(DensaWarning, match="only for the default"):
        assert len(fit_best(*table(), 1).model.members) == 3


def test_a_candidate_that_diverges_is_listed_but_not_kept(monkeypatch):
    propose = portfolio.propose

    def reckless_first(number, default, *others):
        wild = vars(default) | {"optimizer": "sgd", "learning_rate": 1e9}
        return type(default)(**wild) if number == 1 else propose(number, default, *others)

    monkeypatch.setattr(portfolio, "propose", reckless_first)
    result = fit_best(*table(), 15)
    assert result.portfolio.tried[1].cells[3:] == ["diverged", ""]
    assert np.isfinite(result.model.predict(table()[0])).all()


def crash():
    raise SystemExit


@pytest.mark.parametrize("alarm", [crash, lambda: signal.raise_signal(signal.SIGINT)])
def test_a_resumed_run_keeps_what_was_tried_and_spends_only_the_rest(
    clock, monkeypatch, tmp_path, alarm
):
    monkeypatch.setattr(checkpoints, "INTERVAL", 1)
    whole = fit_best(*table(), 45, epochs=40).portfolio
    clock.now, clock.alarm = 0, alarm
    try:
        stopped = fit_best(
            *table(), 45, checkpoints.Checkpoint(tmp_path / "c", {}, False), epochs=40
        )
        assert stopped.interrupted and len(stopped.model.members) > 3
    except SystemExit:
        assert alarm is crash
    clock.now = 1000
    resumed = fit_best(*table(), 45, checkpoints.Checkpoint(tmp_path / "c", {}, True), epochs=40)
    assert 12 < clock.now - 1000 < 18 and 42 < resumed.seconds < 48
    before, after = ([own.changes for own in x.tried[:8]] for x in (whole, resumed.portfolio))
    assert after == before and len(after) == 8


def test_a_classifier_saves_exports_and_explains_like_any_other(tmp_path, capsys):
    X, y = table()
    y = np.digitize(y, [-1, 2])
    model = TabularClassifier(**BEST, time_limit=30, positive=2, min_recall=0.9, verbose=True)
    probabilities = model.fit(X, y).predict_proba(X)
    assert len({member.settings.bins for member in model._model.members}) > 1
    assert "the default\n" in capsys.readouterr().err
    assert model._model.head.temperature != 1 and 0 < model.threshold_ < 1

    densa.save(model, tmp_path / "m")
    loaded = densa.load(tmp_path / "m")
    assert_array_equal(loaded.predict_proba(X), probabilities)
    assert loaded.get_params() == model.get_params()
    densa.to_onnx(model, tmp_path / "m.onnx")
    session = pytest.importorskip("onnxruntime").InferenceSession(tmp_path / "m.onnx")
    feed = {own.name: X[[own.name]].to_numpy() for own in session.get_inputs()}
    assert_allclose(session.run(["probabilities"], feed)[0], probabilities, atol=1e-4)
    reasons = densa.reasons(model, X[:3], label=2)
    assert reasons.values.shape == (3, 6) and reasons.values.any()
    assert densa.explain(model, X, y).to_dict()


def test_counts_keep_their_exposure_and_get_intervals():
    def counts(rows, seed):
        X, random = table(rows, seed)[0], np.random.default_rng(seed + 10)
        years = random.uniform(1, 5, rows)
        return X.with_columns(years=years), random.poisson(5 * years * np.exp(X["a"] / 2))

    (X, y), (X_new, y_new) = counts(1000, 0), counts(2000, 1)
    model = TabularRegressor(**BEST, time_limit=30, loss="poisson").fit(X, y, exposure="years")
    halved = X.with_columns(pl.col("years") / 2)
    with warnings.catch_warnings(action="ignore"):
        assert_allclose(2 * model.predict(halved), model.predict(X), rtol=1e-5)
        low, high = model.predict_interval(X_new).T
    assert len(model.history_) > 3 and 0.84 < np.mean((low <= y_new) & (y_new <= high)) < 0.96


@pytest.mark.parametrize("members", [1, 3])
def test_a_users_validation_rows_choose_the_weights(members):
    (X, y), (X_val, y_val) = table(), table(300, seed=1)
    best = TabularRegressor(**BEST | {"members": members}, time_limit=25)
    default = TabularRegressor(members=members, random_state=0)
    scores = [x.fit(X, y, X_val=X_val, y_val=y_val).score(X_val, y_val) for x in (best, default)]
    assert scores[0] > scores[1]
