"""`densa train` and the estimators make the same model from the same rows and settings."""

from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import densa as library

QUICK = {"hidden": 8, "members": 2, "epochs": 6, "learning_rate": 0.02}
FLAGS = "--hidden 8 --members 2 --epochs 6 --learning-rate 0.02 --test-size 0 --seed 3 --out m"

pytestmark = pytest.mark.filterwarnings("ignore:the model is no better")


@pytest.fixture
def table(customers):
    random = np.random.default_rng(1)
    days = random.integers(300, size=400).tolist()
    return customers.drop("customer_id").with_columns(
        shop=pl.Series([f"s{number}" for number in random.integers(30, size=400)]),
        day=pl.Series([date(2020, 1, 1) + timedelta(day) for day in days]),
        share=pl.Series(random.integers(4, size=400) / 2),
    )


def estimator_for(target, recipe, **settings):
    kind = library.TabularClassifier if target == "Churn" else library.TabularRegressor
    return kind(recipe, **QUICK, **settings, random_state=3)


def trained_by_command(densa, table, target, recipe, flags):
    table.write_csv("t.csv")
    run = densa(f"train t.csv --target {target} --recipe {recipe} {FLAGS} {flags}")
    assert run.status == 0, run.err
    return library.load("m")


def outputs(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("recipe", ["plain", "tuned"])
@pytest.mark.parametrize("target", ["Churn", "spend"])
@pytest.mark.parametrize("flag", ["--group shop", "--time day", "--weight share"])
def test_groups_time_and_weights(densa, table, flag, target, recipe):
    column = flag.split()[1]
    arguments = {
        "shop": {"groups": table["shop"]},
        "day": {"time": "day"},
        "share": {"sample_weight": table["share"]},
    }[column]
    loaded = trained_by_command(densa, table["age", "plan", column, target], target, recipe, flag)
    X = table["age", "plan", "day"] if column == "day" else table["age", "plan"]
    model = estimator_for(target, recipe).fit(X, table[target], **arguments)
    assert_array_equal(outputs(loaded, X), outputs(model, X))
    assert loaded.history_ == model.history_ != clone(model).fit(X, table[target]).history_


@pytest.mark.parametrize("recipe", ["plain", "tuned"])
@pytest.mark.parametrize(
    ("flags", "settings"),
    [
        ("", {}),
        ("--class-weight balanced", {"class_weight": "balanced"}),
        ("--class-weight yes=3", {"class_weight": {"Yes": 3}}),
        ("--positive yes --min-recall 0.97", {"positive": "Yes", "min_recall": 0.97}),
        ("--positive no --miss-cost 8", {"positive": "No", "miss_cost": 8}),
    ],
)
def test_class_weights_and_thresholds(densa, table, flags, settings, recipe):
    X, y = table["age", "plan"], table["Churn"]
    loaded = trained_by_command(densa, X.with_columns(y), "Churn", recipe, flags)
    model = estimator_for("Churn", recipe, **settings).fit(X, y)
    assert (model.threshold_ is None) == ("positive" not in settings)
    assert {name: getattr(loaded, name) for name in settings} == settings
    for other in (loaded, clone(loaded).fit(X, y)):
        assert other.threshold_ == model.threshold_
        assert_array_equal(other.predict_proba(X), model.predict_proba(X))
        assert_array_equal(other.predict(X), model.predict(X))
