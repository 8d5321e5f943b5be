"""A row's prediction and warnings do not depend on how the row is passed."""

import pickle
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import densa

ROW = st.fixed_dictionaries(
    {
        "age": st.none() | st.floats(-1e9, 1e9) | st.just(np.nan) | st.sampled_from(["41", "n/a"]),
        "visits": st.none() | st.integers(-(2**62), 2**62) | st.integers(0, 9),
        "plan": st.none() | st.sampled_from(["basic", "plus", " PLUS", "gold", "", "NA"]),
        "store_id": st.sampled_from([1, 2, 3, 4, 2.0, 2.5, "002", None]),
        "member": st.none() | st.booleans(),
    }
)


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "age": rng.normal(45, 12, 300),
            "visits": rng.integers(0, 9, 300),
            "plan": rng.choice(["basic", "plus", None], 300),
            "store_id": rng.integers(1, 4, 300),
            "member": rng.random(300) < 0.5,
        }
    )
    amount = X["age"] / 12 + X["visits"] / 3 + (X["plan"] == "plus") + X["store_id"] + X["member"]
    X.loc[::17, "age"] = np.nan
    return X, amount


@pytest.fixture(scope="module", params=["two classes", "three classes", "an amount"])
def predict(request, table):
    X, amount = table
    small = {"recipe": "tuned", "hidden": (16, 8), "members": 3, "epochs": 15, "random_state": 0}
    if request.param == "an amount":
        return densa.TabularRegressor(**small).fit(X, amount).predict
    y = pd.qcut(amount, 2 if request.param == "two classes" else 3, labels=False)
    return densa.TabularClassifier(**small).fit(X, y).predict_proba


def told(predict, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        return predict(X), [str(warning.message) for warning in caught]


@settings(max_examples=30, phases=[Phase.generate])
@given(row=ROW, place=st.integers(0, 299))
def test_every_route_gives_the_same_answer_and_warnings(predict, table, row, place):
    row = {name: row[name] for name in table[0]}  # Hypothesis may draw the keys in any order.
    # A dict of columns is made into a frame, whereas the other routes avoid that if they can.
    expected, expected_warnings = told(predict, {name: [value] for name, value in row.items()})
    for X in (
        row,
        [row],
        dict(reversed(row.items())) | {"spare": 1},
        pd.DataFrame([row]),
        pd.Series(row, dtype=object),
        pl.DataFrame([row]),
        [list(row.values())],
        np.array([list(row.values())], object),
    ):
        answer, given_warnings = told(predict, X)
        assert_array_equal(answer, expected)
        assert given_warnings == expected_warnings
    rows = table[0].to_dict("records")
    rows[place] = row
    assert_allclose(told(predict, rows)[0][place], expected[0], rtol=1e-5, atol=1e-6)


def test_one_row_draws_the_warnings(predict, table):
    row = table[0].iloc[1].to_dict() | {"plan": "gold", "age": 900.0}
    said = " ".join(told(predict, row)[1])
    assert '"plan" in 1 row ("gold")' in said
    assert 'far outside the training range: "age" in 1 row' in said


@pytest.mark.filterwarnings("ignore")
def test_threads_can_predict_at_once(predict, table):
    X = table[0]
    inputs = [*X.to_dict("records"), *(X[start:] for start in range(0, 300, 20))]
    expected = list(map(predict, inputs))
    with ThreadPoolExecutor(8) as pool:
        for answer, truth in zip(pool.map(predict, inputs * 3), expected * 3, strict=True):
            assert_array_equal(answer, truth)


def test_a_model_that_has_predicted_can_be_pickled(predict, table):
    row = table[0].iloc[1].to_dict()
    expected = predict(row)
    assert_array_equal(pickle.loads(pickle.dumps(predict))(row), expected)


@pytest.mark.parametrize("loss", [None, "poisson", "classes"])
def test_the_quick_way_for_a_usual_dict_changes_no_answer_and_hides_no_warning(loss):
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 3, 100), rng.uniform(7, 10, 100)]
    X = {
        "x": x,
        "share": [f"{share:.1f}%" for share in np.r_[0, rng.uniform(0, 90, 199)]],
        "age": np.where(rng.random(200) < 0.1, np.nan, rng.integers(20, 60, 200)),
        "plan": rng.choice(["basic", "plus"], 200),
        "store_id": rng.integers(1, 4, 200),
    }
    small, y = {"recipe": "tuned", "members": 3, "epochs": 30, "random_state": 0}, rng.poisson(x)
    if loss == "classes":
        model = densa.TabularClassifier(**small).fit(pl.DataFrame(X), y > 4)
    else:
        model = densa.TabularRegressor(**small, loss=loss).fit(pl.DataFrame(X), y)
    predict = getattr(model, "predict_proba", model.predict)
    usual = {"x": 2.5, "share": 30, "age": np.int64(33), "plan": "plus", "store_id": 2}
    assert model._model.usual_estimates(usual) is not None
    others = {
        "x": [*np.linspace(-12, 22, 35), np.nan, None, "2.5", True],
        "share": [0, 0.5, 1, 1.5],
        "age": [None, 20.5, 10**30],
        "plan": ["basic", " Plus", "gold", "", None],
        "store_id": [1, "3", 3.0, 4, True],
        "spare": [1],
    }
    for name, values in others.items():
        for value in values:
            row = usual | {name: value}
            (answer, said), (expected, expected_said) = told(predict, row), told(predict, [row])
            assert_array_equal(answer, expected)
            assert said == expected_said
