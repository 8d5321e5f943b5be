import _thread
import pickle
import threading

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_breast_cancer, load_diabetes, load_iris
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.utils.estimator_checks import check_estimator

from densa import DensaError, DensaWarning, TabularClassifier, TabularRegressor

RECIPES = ["plain", "tuned"]
UNMEETABLE = {
    "check_sample_weight_equivalence_on_dense_data": "repeating rows changes the folds and "
    "batches that they fall in, which weighting them does not",
}


@pytest.fixture(scope="module")
def shoppers():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.normal(45, 12, 300),
            "plan": rng.choice(["basic", "plus", "pro"], 300),
            "member": rng.random(300) < 0.5,
        }
    )
    y = np.where((X["age"] > 50) | (X["plan"] == "basic"), "leaves", "stays")
    X.loc[::17, "age"] = np.nan
    return X, pd.Series(y, name="fate")


@pytest.fixture(scope="module")
def model(shoppers):
    return TabularClassifier(recipe="plain", random_state=0).fit(*shoppers)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("recipe", RECIPES)
@pytest.mark.parametrize("kind", [TabularClassifier, TabularRegressor])
def test_scikit_learns_checks_pass(kind, recipe):
    check_estimator(kind(recipe=recipe), expected_failed_checks=UNMEETABLE)


def test_a_raw_frame_is_learned(model, shoppers):
    assert model.score(*shoppers) > 0.93
    assert model.classes_.tolist() == ["leaves", "stays"]
    assert model.feature_names_in_.tolist() == ["age", "plan", "member"]


def test_pandas_and_polars_give_the_same_model(model, shoppers):
    X, y = pl.from_pandas(shoppers[0]), pl.from_pandas(shoppers[1])
    other = TabularClassifier(recipe="plain", random_state=0).fit(X, y)
    assert_array_equal(other.predict_proba(X), model.predict_proba(shoppers[0]))


def test_reordered_and_extra_columns_predict_the_same(model, shoppers):
    X = shoppers[0]
    assert_array_equal(model.predict_proba(X.iloc[:, ::-1].assign(z=1)), model.predict_proba(X))


def test_a_list_of_rows_is_matched_by_position(model, shoppers):
    X = shoppers[0].head(3)
    assert_allclose(model.predict_proba(X.to_numpy().tolist()), model.predict_proba(X))


def test_an_unseen_category_is_predicted_with_a_warning(model, shoppers):
    with pytest.warns(DensaWarning, match="plan"):
        assert np.isfinite(model.predict_proba(shoppers[0].assign(plan="gold"))).all()


def test_a_pickle_predicts_the_same(model, shoppers):
    X = shoppers[0]
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict_proba(X), model.predict_proba(X))


def test_both_losses_are_kept_for_each_epoch(model):
    (history,) = model.history_
    assert len(history.training_loss) == len(history.validation_loss) == model.n_epochs_ > 1


def test_it_works_inside_scikit_learns_searches():
    search = GridSearchCV(TabularClassifier(random_state=0), {"hidden": [(8,), (16, 8)]}, cv=3)
    assert search.fit(*load_iris(return_X_y=True)).best_score_ > 0.9


@pytest.mark.parametrize("width", [29, 30, 31])
def test_unscaled_columns_do_no_harm_at_any_width(width):
    model = TabularClassifier(hidden=width, activation="identity", random_state=0)
    assert cross_val_score(model, *load_breast_cancer(return_X_y=True), cv=3).mean() > 0.95


@pytest.mark.parametrize("seed", range(5))
def test_a_small_network_does_not_stop_before_it_has_learned(seed):
    X, X_test, y, y_test = train_test_split(*load_breast_cancer(return_X_y=True), random_state=seed)
    model = TabularClassifier(hidden=(16, 8), batch_size=200, random_state=seed).fit(X, y)
    assert model.score(X_test, y_test) > 0.93


@pytest.mark.parametrize("unit", [1e-6, 1e3])
def test_the_fit_is_the_same_in_any_unit(unit):
    X, y = load_diabetes(return_X_y=True)
    model = TabularRegressor(recipe="plain", random_state=0)
    expected = model.fit(X, y).score(X, y)
    assert expected > 0.45
    assert model.fit(X, y * unit).score(X, y * unit) == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize("recipe", RECIPES)
def test_class_weights_equal_the_matching_row_weights(shoppers, recipe):
    X, y = shoppers
    model = TabularClassifier(recipe, epochs=10, random_state=0)
    unweighted = model.fit(X, y).predict_proba(X)
    by_row = model.fit(X, y, sample_weight=np.where(y == "stays", 5, 1)).predict_proba(X)
    by_class = model.set_params(class_weight={"stays": 5}).fit(X, y).predict_proba(X)
    assert_allclose(by_class, by_row, atol=1e-6)
    assert by_class[:, 1].mean() > unweighted[:, 1].mean()


def test_ones_own_validation_rows_decide_when_to_stop(shoppers):
    X, y = shoppers
    model = TabularClassifier(recipe="plain", random_state=0)
    agreeing = model.fit(X, y, X_val=X, y_val=y).history_[0].best_epoch
    with pytest.warns(DensaWarning, match="constant"):
        model.fit(X, y, X_val=X, y_val=np.where(y == "stays", "leaves", "stays"))
    assert model.history_[0].best_epoch < agreeing / 5


def test_the_number_of_threads_does_not_change_the_model(shoppers):
    one, two = (
        TabularClassifier(epochs=5, n_jobs=jobs, random_state=0).fit(*shoppers) for jobs in (1, 2)
    )
    assert_array_equal(one.predict_proba(shoppers[0]), two.predict_proba(shoppers[0]))


def test_a_time_limit_ends_an_endless_fit(model, shoppers):
    endless = TabularClassifier("plain", epochs=10**8, patience=10**8, time_limit=0.5)
    assert "time" in endless.fit(*shoppers).history_[0].reason


def test_ctrl_c_keeps_the_best_model_and_is_passed_on(model, shoppers):
    endless = TabularClassifier("plain", epochs=10**8, patience=10**8, random_state=0)
    threading.Timer(1.5, _thread.interrupt_main).start()
    with pytest.raises(KeyboardInterrupt):
        endless.fit(*shoppers)
    assert endless.score(*shoppers) > 0.9


def test_divergence_is_an_error_that_names_the_rate():
    model = TabularRegressor(optimizer="sgd", learning_rate=50, random_state=0)
    with pytest.raises(DensaError, match="learning rate 50"):
        model.fit(*load_diabetes(return_X_y=True))


def test_only_a_verbose_fit_prints(shoppers, capsys):
    TabularClassifier(hidden=4).fit(*shoppers)
    assert tuple(capsys.readouterr()) == ("", "")
    TabularClassifier(hidden=4, verbose=True).fit(*shoppers)
    assert "loss" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda X, y: {"y": y.mask(y.index == 4)}, "index 4"),
        (lambda X, y: {"y": y.astype("string").mask(y.index == 4)}, "index 4"),
        (lambda X, y: {"y": y[:10]}, "300 rows but y has 10"),
        (lambda X, y: {"y": ["same"] * 300}, "one class"),
        (lambda X, y: {"X": X.fillna(np.inf)}, "age"),
        (lambda X, y: {"X_val": X}, "y_val"),
        (lambda X, y: {"X_val": X.drop(columns="plan"), "y_val": y}, "plan"),
        (lambda X, y: {"sample_weight": -np.ones(300)}, "negative"),
    ],
)
def test_bad_input_is_refused_with_its_cause(shoppers, change, cause):
    X, y = shoppers
    with pytest.raises(DensaError, match=cause):
        TabularClassifier(hidden=4).fit(**{"X": X, "y": y} | change(X, y))


def test_labels_given_to_the_regressor_point_to_the_classifier(shoppers):
    with pytest.raises(DensaError, match="TabularClassifier"):
        TabularRegressor().fit(*shoppers)


@pytest.mark.parametrize("odd", ["Stays", "stays ", "stays."])
def test_labels_spelt_two_ways_are_kept_and_named(shoppers, odd):
    X, y = shoppers
    y = y.mask((y == "stays") & (y.index < 30), odd)
    with pytest.warns(DensaWarning, match=f'labels .*"{odd}".* spellings'):
        model = TabularClassifier(hidden=8, random_state=0).fit(X, y)
    assert set(model.classes_) == set(y)


@pytest.mark.parametrize("dtype", [int, float, bool, str, "category"])
def test_a_target_left_among_the_columns_draws_a_warning(shoppers, dtype):
    table = shoppers[0].assign(fate=(shoppers[1] == "stays").astype(int).astype(dtype))
    with pytest.warns(DensaWarning, match='"fate" alone gives away the target'):
        TabularClassifier(hidden=8, random_state=0).fit(table, table["fate"])


@pytest.mark.filterwarnings("error")
def test_a_column_that_only_begins_like_the_target_draws_no_warning(shoppers):
    X, y = shoppers
    TabularClassifier(hidden=8, random_state=0).fit(X.assign(past=y.mask(y.index > 200)), y)


@pytest.mark.parametrize("age", [30, 61.5, None])
def test_a_dict_of_values_is_one_row(model, age):
    row = {"age": age, "plan": "basic", "member": True}
    assert_array_equal(model.predict_proba(row), model.predict_proba(pd.DataFrame([row])))


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("settings", [{"hidden": 8}, {"recipe": "plain"}, {"members": 2}])
def test_a_tiny_table_is_trained_on_whole(settings):
    X, y = [[0, 0], [0, 1], [1, 0], [1, 1]], [0, 1, 1, 0]
    assert_array_equal(TabularClassifier(**settings, random_state=0).fit(X, y).predict(X), y)


def test_predictions_held_at_the_targets_range_draw_a_warning(recwarn):
    x = np.random.default_rng(0).uniform(0, 100, (200, 1))
    line = TabularRegressor(members=2, random_state=0).fit(x, 2 * x[:, 0])
    line.predict(x)
    hinge = TabularRegressor(members=2, random_state=0).fit(x, np.maximum(x[:, 0] - 60, 0))
    hinge.predict(x - 20)
    assert [str(own.message)[:18] for own in recwarn] == [
        '"column_1" alone g',  # An exact line is a leak, as it is for the command.
        "columns have moved",
    ]
    for beyond in (130, -30):
        with pytest.warns(DensaWarning, match="50% of the predictions .* row 2. .* recipe=.plain"):
            line.predict([[50], [beyond]])
