"""An ensemble whose members have unlike settings and weights."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densa
from densa.estimators.tabular import fitted_model, wrap_model
from densa.training.recipes import RECIPES

RANDOM = np.random.default_rng(0)
X = pl.DataFrame({"x": RANDOM.normal(size=200), "kind": RANDOM.choice(["a", "b", "c"], 200)})
AMOUNT = (X["x"] + (X["kind"] == "a")).to_numpy() + RANDOM.normal(size=200) / 3
TARGETS = {"amount": AMOUNT, "two": AMOUNT > 0, "three": np.digitize(AMOUNT, [-0.5, 0.5])}
CHANGES = [
    {"hidden": (5, 3), "activation": "tanh"},
    {"hidden": (7,), "bins": 0, "frequencies": 0},
    {"hidden": ()},
]
WEIGHTS = [0.5, 1.0, 2.5]

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")


@pytest.fixture(scope="module", params=TARGETS)
def target(request):
    return request.param


@pytest.fixture(scope="module")
def model(target):
    tuned = RECIPES["tuned"]

    def unlike(*arguments):
        pairs = zip(tuned.member_settings(*arguments), CHANGES, strict=True)
        return [replace(settings, **changes) for settings, changes in pairs]

    kind = densa.TabularRegressor if target == "amount" else densa.TabularClassifier
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(RECIPES, "tuned", tuned._replace(member_settings=unlike))
        fitted = fitted_model(kind(members=3, epochs=5, random_state=0).fit(X, TARGETS[target]))
    if target == "amount":  # Clipping follows the mean, so it would spoil the comparisons.
        fitted = replace(fitted, head=replace(fitted.head, low=None, high=None))
    pairs = zip(fitted.members, WEIGHTS, strict=True)
    return replace(fitted, members=tuple(replace(member, weight=w) for member, w in pairs))


def test_each_member_is_built_from_its_own_settings(model):
    sizes = [tuple(layer.fan_out for layer in member.hidden_layers) for member in model.members]
    assert sizes == [(5, 3), (7,), ()]
    assert model.members[0].hidden_layers[0].activation == "tanh"


def alone(model):
    return [replace(model, members=(member,)).predict_estimates(X) for member in model.members]


def test_the_prediction_is_the_weighted_mean_of_the_members(model):
    if model.head.labels:  # as in version 1
        model = replace(model, head=replace(model.head, averages_logits=False))
    assert_allclose(model.predict_estimates(X), np.average(alone(model), 0, WEIGHTS), atol=1e-6)
    assert not np.allclose(model.predict_estimates(X), np.mean(alone(model), 0), atol=1e-3)


@pytest.mark.parametrize("target", ["two", "three"], indirect=True)
def test_a_tuned_classifier_gives_the_geometric_mean_of_the_probabilities(model):
    mean = np.exp(np.average(np.log(alone(model)), 0, WEIGHTS))
    assert_allclose(model.predict_estimates(X), mean / mean.sum(axis=1, keepdims=True), atol=1e-6)


def test_the_file_keeps_each_members_settings_and_weight(model, tmp_path):
    densa.save(wrap_model(model), tmp_path / "m.densa")
    loaded = fitted_model(densa.load(tmp_path / "m.densa"))
    assert [member.weight for member in loaded.members] == WEIGHTS
    assert [own.settings for own in loaded.members] == [own.settings for own in model.members]
    assert_array_equal(loaded.predict_estimates(X), model.predict_estimates(X))


def test_onnxruntime_agrees(model, serve):
    serve(wrap_model(model)).assert_agrees(wrap_model(model), X)


def test_a_trace_is_of_one_member_and_ends_in_the_weighted_mean(model, target):
    for number, changes in enumerate(CHANGES):
        trace = densa.trace(wrap_model(model), X[0], TARGETS[target][0], member=number)
        dense = [len(layer.outputs) for layer in trace.layers if layer.kind == "dense"]
        assert tuple(dense[:-1]) == changes["hidden"]
        assert trace.prediction == model.predict(X[0])[0]
        assert any("weighted mean" in step for step in trace.steps)


@pytest.mark.parametrize("order", [1, -1])
def test_explain_counts_the_units_of_every_member(model, target, order):
    estimator = wrap_model(replace(model, members=model.members[::order]))
    layers = densa.explain(estimator, X, TARGETS[target]).layers
    units = {(layer.layer, layer.activation): layer.units for layer in layers}
    assert units == {(1, "tanh"): 5, (1, model.members[1].settings.activation): 7, (2, "tanh"): 3}
