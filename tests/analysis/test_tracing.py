import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit

import densa
from densa.network.network import Network


def by_hand():
    return Network([[[1.2, -0.8], [-1.0, 1.5]], [[1.1], [-1.3]]], [[-0.2, 0.1], [-0.4]])


def test_the_worked_example_comes_out_and_the_network_is_left_alone():
    network = by_hand()
    trace = densa.trace(network, [1.0, -0.5], 1, learning_rate=0.5)
    hidden, output = trace.layers
    assert_allclose([hidden.sums, hidden.outputs], [[1.5, -1.45], [1.5, 0]])
    assert_allclose([*output.sums, *output.outputs, trace.loss], [1.25, 0.7773, 0.2519], atol=5e-5)
    assert_allclose(output.gradients["weights"], [[-0.3341], [0]], atol=6e-5)
    assert_allclose(hidden.gradients["weights"], [[-0.2450, 0], [0.1225, 0]], atol=5e-5)
    assert_allclose(output.stepped["bias"], [-0.4 + 0.5 * 0.2227], atol=5e-5)
    assert trace.loss_after < trace.loss
    assert_array_equal(network.forward([1.0, -0.5])[0], output.outputs)


@given(st.lists(st.integers(1, 4), min_size=2, max_size=4), st.integers(0, 99))
def test_a_small_step_lowers_the_loss_by_the_rate_times_the_squared_gradient(sizes, seed):
    network = Network.random(sizes, "tanh", "identity", seed=seed)
    rng = np.random.default_rng(seed)
    trace = densa.trace(
        network, rng.normal(size=sizes[0]), rng.normal(size=sizes[-1]), learning_rate=1e-7
    )
    squares = sum(
        (gradient**2).sum() for layer in trace.layers for gradient in layer.gradients.values()
    )
    assert (trace.loss - trace.loss_after) / 1e-7 == pytest.approx(squares, rel=1e-3, abs=1e-6)


def test_a_prediction_can_be_redone_from_the_raw_row(shop):
    X, y, _ = shop
    model = densa.TabularClassifier(hidden=3, activation="tanh", random_state=0).fit(X, y)
    trace = json.loads(json.dumps(densa.trace(model, X[5]).to_dict()))
    values = [
        (own["raw"] - own["centre"]) / own["spread"]
        if own["spread"]
        else own["name"] == f"plan={own['raw']}"
        for own in trace["inputs"]
    ]
    for layer, activation in zip(trace["layers"], [np.tanh, expit], strict=True):
        values = activation(
            np.dot(values, layer["parameters"]["weights"]) + layer["parameters"]["bias"]
        )
    assert trace["inputs"][0]["raw"] == X["age"][5]
    assert values[0] == pytest.approx(model.predict_proba(X[5])[0, 1], abs=1e-5)


def test_a_row_may_come_in_any_form(shop):
    X, _, spend = shop
    model = densa.TabularRegressor(hidden=3, learning_rate=0.02, random_state=0).fit(X, spend)
    cells = X.row(5, named=True)
    backwards = dict(reversed(cells.items()))
    for row in [X[5], X.row(5), [list(X.row(5))], X.to_numpy()[5], backwards, pd.Series(backwards)]:
        assert densa.trace(model, row).prediction == model.predict(X[5])[0]
    assert densa.trace(model, cells, model.predict(X[5])[0]).loss < 1e-9
    gap = densa.trace(model, cells | {"age": None}).inputs[0]
    assert (gap.raw, gap.value) == (None, 0)


def test_a_tuned_ensemble_is_traced_member_by_member(shop):
    X, _, spend = shop
    model = densa.TabularRegressor("tuned", hidden=4, members=2, epochs=10, random_state=0)
    traces = [
        densa.trace(model.fit(X, spend), X[0], 900, learning_rate=1e-4, member=n) for n in (0, 1)
    ]
    head = model._model.head
    mean = np.mean([trace.layers[-1].outputs for trace in traces])
    assert mean * head.spread + head.centre == pytest.approx(model.predict(X[0])[0], rel=1e-4)
    first = traces[0].layers[0]
    assert first.kind == "embedding"
    for name, gradient in first.gradients.items():
        assert_allclose(first.stepped[name], first.parameters[name] - 1e-4 * gradient)


def test_a_networks_inputs_can_be_named_as_it_names_them():
    assert_allclose(densa.trace(by_hand(), {"x2": 1.2, "x1": -0.8}).layers[0].sums, [-2.36, 2.54])
    assert densa.trace(Network([[[3.0]]], [[1.0]], output="identity"), 2).prediction == 7


def test_an_mlp_is_traced_with_its_own_names_and_classes():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(90, 2)), columns=["a", "b"])
    y = np.array(["low", "mid", "top"])[np.digitize(X["a"], [-0.5, 0.5])]
    model = densa.MLPClassifier(3, solver="lbfgs", tol=0.01, random_state=0).fit(X, y)
    trace, probabilities = densa.trace(model, X.iloc[0][::-1], "top"), model.predict_proba(X[:1])[0]
    assert [own.name for own in trace.inputs] == ["a", "b"]
    assert trace.probabilities == pytest.approx(
        dict(zip(model.classes_, probabilities, strict=True))
    )
    assert trace.loss == pytest.approx(-np.log(max(probabilities[2], np.finfo(float).eps)))


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"row": [1, 2, 3]}, "rows of 2 numbers"),
        ({"row": [1, "x"]}, "must be numbers"),
        ({"row": [[1, 2], [3, 4]]}, "one row, not 2"),
        ({"row": [1.7e308, -1.7e308]}, "overflow"),
        ({"row": [1, 2], "label": 2}, "the classes are"),
        ({"row": [1, 2], "learning_rate": 0}, "above 0"),
        ({"row": [1, 2], "learning_rate": None}, "above 0"),
        ({"row": [1, None]}, "x2 is missing"),
        ({"row": "1,2"}, "a list or a dict"),
        ({"row": [1, 2], "member": 1}, "from 0 to 0"),
    ],
)
def test_bad_arguments_are_refused(arguments, cause):
    with pytest.raises(densa.DensaError, match=cause):
        densa.trace(by_hand(), **arguments)
