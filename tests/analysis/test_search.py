import json
import math
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_array_equal
from sklearn.metrics import log_loss

import densa
from densa.analysis.search import recipes_of
from densa.estimators.tabular import wrap_model
from densa.training.splits import folds, hold_out

GRID = {"hidden": [2, (8, 4)], "learning_rate": [0.0001, 0.01], "epochs": 30}


def losses(result):
    return [(t.recipe, t.training_loss, t.validation_loss) for t in result.trials]


def test_trials_are_ranked_and_the_winner_is_the_first(shop):
    result = densa.search(*shop[:2], GRID)
    tested = result.training.evaluation.scored_rows.model
    ranked = [trial.validation_loss for trial in result.trials]
    assert len(ranked) == 4 and ranked == sorted(ranked)
    assert result.axes == ("hidden", "learning_rate")
    assert result.best.recipe.learning_rate == 0.01
    assert tested.recipe == result.best.recipe
    assert result.model.hidden == result.best.recipe.hidden
    assert {trial.test_score for trial in result.trials} == {None}


@pytest.mark.parametrize("loss", ["log", "squared"])
def test_on_one_split_the_validation_loss_is_that_of_the_winners_best_epoch(shop, loss):
    result = densa.search(*shop[:2], GRID | {"loss": loss}, folds=1)
    best_epoch = min(result.training.evaluation.scored_rows.model.histories[0].validation_loss)
    assert result.best.validation_loss == pytest.approx(best_epoch, rel=1e-4)


def test_a_trial_is_judged_on_rows_that_chose_neither_its_weights_nor_its_epoch(shop):
    X, y, _ = shop
    result = densa.search(X, y, GRID, folds=4, test_size=0)
    settings = {name: getattr(result.best.recipe, name) for name in GRID}
    cuts = folds(y, 4, np.random.default_rng(0), stratify=True)
    probabilities = np.empty((len(y), 2))
    for fold in cuts:
        others = np.delete(np.arange(len(y)), fold)
        model = densa.TabularClassifier(**settings, random_state=0).fit(X[others], y[others])
        probabilities[fold] = model.predict_proba(X[fold])
    assert result.best.validation_loss == pytest.approx(log_loss(y, probabilities), rel=1e-5)


def test_the_winner_learns_from_every_row_unless_told_to_be_one_network(shop):
    usual, single = (densa.search(*shop[:2], GRID | more) for more in ({}, {"members": 1}))
    assert usual.folds == usual.to_dict()["folds"] == 5
    assert usual.training.rows_trained == usual.training.rows == 400
    assert usual.best.parameters == usual.model.n_parameters_
    assert len(single.model.history_) == 1 and single.training.rows_trained < 400


def test_a_large_table_gets_one_split():
    X = np.random.default_rng(0).normal(size=(6_500, 2))
    assert densa.search(X, X.sum(1) > 0, {"hidden": [2, 3], "epochs": 2}).folds == 1


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
def test_too_few_rows_for_the_usual_folds_get_one_split_and_folds_that_were_asked_for_an_error():
    X, y, grid = np.arange(8.0).reshape(-1, 1) ** 0.5, np.arange(8) % 2, {"hidden": [2, 3]}
    assert densa.search(X[:5], y[:5], grid, test_size=0.2).folds == 1
    with pytest.raises(densa.DensaError, match="too few rows for 9 folds"):
        densa.search(X, y, grid, folds=9)


def test_the_test_rows_do_not_affect_the_choice(shop):
    X, y, _ = shop
    test_rows = hold_out(y, 0.2, 0, stratify=True)[1]
    age = X["age"].to_numpy().copy()
    age[test_rows] = age[test_rows][::-1]
    clean, spoilt = (densa.search(own, y, GRID) for own in (X, X.with_columns(age=age)))
    assert losses(clean) == losses(spoilt)
    assert spoilt.to_dict()["test"]["accuracy"] < clean.to_dict()["test"]["accuracy"] - 0.1


def test_score_all_adds_scores_and_changes_nothing(shop):
    X, y, _ = shop
    scored = densa.search(X, y, GRID, score_all=True)
    test_rows = hold_out(y, 0.2, 0, stratify=True)[1]
    assert losses(scored) == losses(densa.search(X, y, GRID))
    tested = wrap_model(scored.training.evaluation.scored_rows.model)
    assert scored.best.test_score == pytest.approx(tested.score(X[test_rows], y[test_rows]))


def test_threads_do_not_change_the_result(shop):
    one, three = (densa.search(*shop[:2], GRID, n_jobs=jobs) for jobs in (1, 3))
    assert losses(one) == losses(three)


@pytest.mark.slow
def test_other_processes_give_the_same_result(shop):
    with parallel_config("loky"):
        away = densa.search(*shop[:2], GRID, n_jobs=2)
    assert losses(away) == losses(densa.search(*shop[:2], GRID))


def test_a_diverging_trial_is_marked_and_last(shop):
    X, _, spend = shop
    grid = {"optimizer": "sgd", "hidden": 8, "learning_rate": [1e4, 0.01]}
    result = densa.search(X, spend, grid)
    assert [trial.failure for trial in result.trials] == [None, "diverged"]
    assert result.loss == "RMSE" and result.best.validation_loss < spend.std() / 4
    assert json.loads(json.dumps(result.to_dict()))["trials"][1]["validation_loss"] is None
    with pytest.raises(densa.DensaError, match="every trial"):
        densa.search(X, spend, grid | {"learning_rate": [1e4, 1e5]})


def test_a_trial_that_cannot_be_trained_is_refused_before_any_is(shop, monkeypatch):
    monkeypatch.setattr("densa.analysis.search._run_trial", lambda *_: pytest.fail("a trial ran"))
    with pytest.raises(densa.DensaError, match="does not fit in memory"):
        densa.search(*shop[:2], {"hidden": [2, (10**6, 10**6)]})


def test_results_print_as_one_line(shop):
    X, y, _ = shop
    result = densa.search(X, y, GRID)
    assert repr(result).startswith("<Search of 4 trials, best: hidden=")
    assert "rise in log-loss: age +" in repr(densa.explain(result.model, X, y))
    assert repr(densa.trace(result.model, X[0])).endswith(f"'{result.model.predict(X[0])[0]}'>")


def test_recipes_and_ensembles_can_be_set_against_each_other(shop):
    grid = {"recipe": ["plain", "tuned"], "members": [1, 2], "hidden": 8, "epochs": 10}
    result = densa.search(*shop[:2], grid)
    assert len({trial.validation_loss for trial in result.trials}) == 4
    assert result.best.validation_loss < math.log(2)


def test_the_winner_takes_arrays_and_survives_saving(shop, tmp_path):
    X, y = shop[0].drop("plan").to_numpy(), shop[1] == "Yes"
    model = densa.search(X, y, GRID).model
    densa.save(model, tmp_path / "winner.densa")
    assert model.score(X, y) > 0.8 and model.predict(X).dtype == bool
    assert_array_equal(densa.load(tmp_path / "winner.densa").predict(X), model.predict(X))


@given(
    st.lists(st.integers(1, 9), min_size=2, unique=True),
    st.lists(st.integers(1, 9), min_size=1, unique=True),
    st.data(),
)
def test_a_grid_is_every_combination_and_trials_are_distinct_ones(sizes, batches, data):
    grid = {"hidden": sizes, "batch_size": batches}
    every = recipes_of(grid, None, 0)
    assert [(r.hidden[0], r.batch_size) for r in every] == list(product(sizes, batches))
    count = data.draw(st.integers(1, len(every)))
    drawn = set(recipes_of(grid, count, 0))
    assert len(drawn) == count and drawn <= set(every)


def test_a_tuple_of_sizes_is_one_network_and_repeats_are_dropped():
    recipes = recipes_of({"hidden": (16, 8), "learning_rate": np.array([0.1, 0.2, 0.1])}, None, 0)
    assert [(r.hidden, r.learning_rate) for r in recipes] == [((16, 8), 0.1), ((16, 8), 0.2)]


def test_with_nothing_to_vary_layers_and_rates_are():
    assert len(recipes_of({}, None, 0)) == 20
    assert {recipe.hidden for recipe in recipes_of({"hidden": 3}, None, 0)} == {(3,)}


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"grid": {"rate": [1, 2]}}, "not a setting"),
        ({"grid": {"hidden": []}}, "no choices"),
        ({"grid": {"learning_rate": [0.1, -1]}}, "above 0"),
        ({"grid": [{"hidden": 2}]}, "dict"),
        ({"grid": {"epochs": range(1, 200), "patience": range(1, 200)}}, "limit of 10,000"),
        ({"class_weight": 5}, "weight by label"),
        ({"trials": 0}, "trials"),
        ({"folds": 0}, "from 1 to 20"),
        ({"folds": 2.5}, "whole number"),
        ({"test_size": 0, "score_all": True}, "needs test rows"),
        ({"test_size": 20}, "share"),
    ],
)
def test_bad_arguments_are_refused(shop, arguments, cause):
    with pytest.raises(densa.DensaError, match=cause):
        densa.search(*shop[:2], **arguments)


def test_the_winner_has_the_class_weights_of_the_search(shop):
    X, y, _ = shop
    model = densa.search(X, y, {"hidden": [2, 3], "epochs": 3}, class_weight={"yes": 4}).model
    assert model.class_weight == {"Yes": 4}


@pytest.fixture
def small_counts():
    random = np.random.default_rng(0)
    X = random.normal(size=(200, 2))
    return X, random.poisson(np.exp(X[:, 0] / 2))


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
@pytest.mark.parametrize("other", ["poisson", "absolute"])
def test_a_loss_for_amounts_implies_regression_from_any_place_in_the_grid(small_counts, other):
    grid = {"loss": ["squared", other], "hidden": 2, "epochs": 2}
    result = densa.search(*small_counts, grid, folds=1)
    assert isinstance(result.model, densa.TabularRegressor)
    assert {trial.recipe.loss for trial in result.trials} == {"squared", other}


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
@pytest.mark.parametrize(
    ("metric", "advice"), [("mae", 'add task="regression"'), ("deviance", 'Add loss="poisson"')]
)
def test_a_metric_for_amounts_says_how_to_stop_counts_being_classes(small_counts, metric, advice):
    with pytest.raises(densa.DensaError, match=advice):
        densa.search(*small_counts, {"hidden": 2}, metric=metric)
