import json
from datetime import date, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.inspection import permutation_importance
from sklearn.linear_model import LogisticRegression

import densa
from densa.network.network import Network

RECIPES = [
    {"hidden": (8, 4), "learning_rate": 0.01},
    {"recipe": "tuned", "hidden": (8, 4), "members": 2, "epochs": 20},
]


@pytest.mark.parametrize("settings", RECIPES)
def test_importances_and_responses_find_the_true_causes(shop, settings):
    X, y, _ = shop
    model = densa.TabularClassifier(**settings, random_state=0).fit(X, y)
    explanation = densa.explain(model, X[X.columns[::-1]], y)
    assert [own.column for own in explanation.importances] == ["age", "plan", "noise"]
    assert explanation.baseline == pytest.approx(densa.evaluate(model, X, y).scores.log_loss)
    age, plan, _ = explanation.responses
    assert explanation.outputs == ("Yes",) and age.curves[0, 0] < 0.1 < 0.9 < age.curves[-1, 0]
    for level, (mean,) in zip(plan.values, plan.curves, strict=True):
        everyone = X.with_columns(plan=pl.lit(level))
        assert mean == pytest.approx(model.predict_proba(everyone)[:, 1].mean())
    members = settings.get("members", 1)
    assert [layer.units for layer in explanation.layers] == [8 * members, 4 * members]


@pytest.mark.parametrize("settings", RECIPES)
def test_the_output_layer_is_a_logistic_regression_on_the_hidden_activations(shop, settings):
    X, y, _ = shop
    model = densa.TabularClassifier(**settings | {"members": 1}, random_state=0).fit(X, y)
    first, last = model.hidden_activations(X)
    assert (first.shape, last.shape) == ((400, 8), (400, 4))
    logits = np.log(np.divide(*model.predict_proba(X).T))
    design = np.column_stack([last, np.ones(400)])
    assert_allclose(design @ np.linalg.lstsq(design, logits)[0], logits, atol=1e-3)
    with pytest.raises(densa.DensaError, match="from 0 to 0"):
        model.hidden_activations(X, member=1)


def test_an_mlps_importances_agree_with_scikit_learns():
    X = np.random.default_rng(0).normal(size=(1000, 3))
    y = X @ [3, 0, 1]
    model = densa.MLPRegressor(hidden_layer_sizes=8, solver="lbfgs", tol=0.01, random_state=0)
    ours = {own.column: own.mean for own in densa.explain(model.fit(X, y), X, y).importances}
    theirs = permutation_importance(
        model, X, y, scoring="neg_root_mean_squared_error", random_state=0
    )
    assert_allclose([ours["x1"], ours["x2"], ours["x3"]], theirs.importances_mean, atol=0.15)


def test_dead_and_saturated_units_are_counted():
    X = np.random.default_rng(0).normal(size=(100, 1))
    weights, biases = [[[1, 1, 1]], [[1], [1], [1]]], [[-50, 0, 50], [0]]
    for activation, idle in [("relu", (1, 0)), ("sigmoid", (0, 2)), ("tanh", (0, 2))]:
        (layer,) = densa.explain(Network(weights, biases, activation), X, X[:, 0] > 0).layers
        assert (layer.units, layer.dead, layer.saturated) == (3, *idle)


def test_dates_gaps_and_several_classes_are_explained():
    days = [date(2020, 1, 1) + timedelta(3 * n) for n in range(300)]
    gappy = [None if n % 3 == 0 else n * 37 % 11 / 2 for n in range(300)]
    X = pl.DataFrame({"when": [str(days[n * 7 % 300]) for n in range(300)], "gappy": gappy})
    y = [day[:4] for day in X["when"]]
    model = densa.TabularClassifier(hidden=8, learning_rate=0.02, random_state=0).fit(X, y)
    explanation = densa.explain(model, X, y)
    when = explanation.responses[0]
    assert (when.column, when.kind, explanation.outputs) == (
        "when",
        "date",
        ("2020", "2021", "2022"),
    )
    assert when.curves[0].argmax() == 0 and when.values[0].startswith("2020-01")
    assert json.loads(json.dumps(explanation.to_dict()))["responses"][1]["values"][:2] == [0, 0.5]


def test_what_cannot_be_explained_is_refused(shop):
    X, y, _ = shop
    model = densa.TabularClassifier(hidden=2, learning_rate=0.02, random_state=0).fit(X, y)
    with pytest.raises(densa.DensaError, match="Spell the labels"):
        densa.explain(model, X, y == "Yes")
    with pytest.raises(densa.DensaError, match="at least 2"):
        densa.explain(model, X[:1], y[:1])
    with pytest.raises(densa.DensaError, match="not LogisticRegression"):
        densa.explain(LogisticRegression(), X, y)
    with pytest.raises(densa.DensaError, match="one target"):
        densa.explain(Network.random([3, 2], output="identity"), X, y)
