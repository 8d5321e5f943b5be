"""Monotone constraints hold everywhere, for a model that was taught the opposite too."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.base import clone

import densa
from densa import DensaError, DensaWarning, TabularClassifier, TabularRegressor

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")
DIRECTIONS = {"late": 1, "income": -1}
QUICK = {"epochs": 6, "random_state": 0, "monotonic_cst": DIRECTIONS}


def loans(rows=1500, seed=0):
    """The risk waves up and down with both constrained columns, and with a store's number."""
    random = np.random.default_rng(seed)
    X = pd.DataFrame(
        {
            "late": random.integers(0, 40, rows).astype(float),
            "income": random.lognormal(size=rows),
            "age": random.normal(size=rows),
            "store": [f"s{n}" for n in random.integers(0, 150, rows)],
            "day": np.arange(rows, dtype=float),
        }
    )
    risk = X["late"] / 20 + np.sin(X["late"]) * X["age"] + np.cos(3 * X["income"]) + X["day"] / 500
    risk += X["store"].str[1:].astype(int) % 3 + random.normal(0, 0.3, rows)
    X.loc[::9, ["late", "income"]] = np.nan
    return X, risk.to_numpy()


X, RISK = loans()
FITS = {
    "amount": lambda: TabularRegressor(**QUICK).fit(X, RISK),
    "classes": lambda: TabularClassifier(**QUICK).fit(X, RISK > 3),
    "plain": lambda: TabularRegressor(hidden=9, batch_size=1, **QUICK).fit(X, RISK),
    "linear": lambda: TabularRegressor(hidden=(), **QUICK).fit(X, RISK),
    "counts": lambda: TabularRegressor(loss="poisson", members=2, **QUICK).fit(
        X, RISK.clip(0) // 1
    ),
    "trend": lambda: TabularRegressor(members=2, **QUICK).fit(X, RISK, time="day"),
    "best": lambda: TabularRegressor(recipe="best", time_limit=5, **QUICK).fit(X, RISK),
}


@pytest.fixture(
    scope="module", params=[*list(FITS)[:-1], pytest.param("best", marks=pytest.mark.slow)]
)
def model(request):
    return FITS[request.param]()


def outputs(model, rows):
    return model.predict_proba(rows)[:, 1] if hasattr(model, "classes_") else model.predict(rows)


def sweep(column, values, **others):
    return pd.DataFrame(X.iloc[1].to_dict() | others | {column: np.sort(values)})


numbers = st.floats(-50, 50) | st.floats(-1e9, 1e9)


@settings(max_examples=15)
@given(
    column=st.sampled_from(list(DIRECTIONS)),
    values=st.lists(numbers, min_size=2, max_size=20),
    others=st.fixed_dictionaries(
        {name: numbers | st.just(np.nan) for name in ("late", "income", "age")}
        | {"store": st.sampled_from(["s1", "s2", "new"])}
    ),
)
def test_no_step_goes_the_wrong_way(model, column, values, others):
    rows = sweep(column, [*values, *np.arange(-2, 45, 0.25)], **others)
    predicted = outputs(model, rows)
    assert (np.diff(predicted) * DIRECTIONS[column]).min() >= -1e-6 * np.abs(predicted).max()


def test_a_constrained_column_still_counts(model):
    assert np.ptp(outputs(model, sweep("late", np.arange(40.0), day=500.0))) > 0.1


def test_the_file_and_the_onnx_graph_keep_the_constraints(model, tmp_path):
    densa.save(model, tmp_path / "m.densa")
    assert clone(densa.load(tmp_path / "m.densa")).monotonic_cst == DIRECTIONS
    if type(model) is TabularRegressor:
        model = clone(model).fit(X.drop(columns="store"), RISK.clip(0))
        onnxruntime = pytest.importorskip("onnxruntime")
        densa.to_onnx(model, tmp_path / "m.onnx")
        rows, graph = sweep("late", np.arange(-99.0, 99)), str(tmp_path / "m.onnx")
        session = onnxruntime.InferenceSession(graph)
        feed = {own.name: rows[[own.name]].to_numpy() for own in session.get_inputs()}
        (predicted,) = session.run(["prediction"], feed)
        np.testing.assert_allclose(predicted.ravel(), model.predict(rows), atol=1e-3)
        assert np.diff(predicted.ravel()).min() > -1e-5


def test_a_constrained_time_has_no_trend_against_it():
    model = TabularRegressor(members=2, **QUICK | {"monotonic_cst": {"day": -1}})
    model.fit(X, RISK, time="day")
    assert np.diff(model.predict(sweep("day", np.arange(0.0, 9000, 50)))).max() <= 0


def test_a_step_and_a_plateau_can_depend_on_another_column():
    random = np.random.default_rng(0)
    x, group = random.uniform(-1, 1, 2000), random.integers(0, 2, 2000)
    model = TabularRegressor(monotonic_cst=[1, 0], members=2, random_state=0)
    model.fit(np.column_stack([x, group]), 2.0 * (x > 0) * group + random.normal(0, 0.1, 2000))
    rows = [[x, group] for group in (0, 1) for x in (-0.9, -0.15, 0.15, 0.9)]
    np.testing.assert_allclose(model.predict(rows), [0, 0, 0, 0, 0, 0, 2, 2], atol=0.25)
    assert not [own for own in model.findings_ if own.code == "against_constraint"]


def test_data_that_runs_the_other_way_is_named():
    model = TabularRegressor(members=5, **QUICK | {"monotonic_cst": {"day": 1, "late": -1}})
    with pytest.warns(DensaWarning, match='rises as "late" grows'):
        model.fit(X, RISK)
    against = [own.columns for own in model.findings_ if own.code == "against_constraint"]
    assert against == [("late",)]


def test_directions_are_those_of_a_class_that_is_named(tmp_path):
    model = TabularClassifier(positive="bad", min_recall=0.8, members=2, **QUICK)
    model.fit(X, np.where(RISK > 3, "bad", "good"))
    bad = model.predict_proba(sweep("late", np.arange(40.0), day=500.0))[:, 0]
    assert np.diff(bad).min() > -1e-9 and bad[-1] > bad[0] + 0.05
    densa.save(model, tmp_path / "m.densa")
    assert densa.load(tmp_path / "m.densa").monotonic_cst == DIRECTIONS


@pytest.mark.parametrize(
    ("given", "classes", "message"),
    [
        ({"store": 1}, 2, 'numbers, but "store" is read as a category'),
        ({"late": 1}, 3, "an amount or two classes"),
        ({"lat": 1}, 2, 'Did you mean "late"'),
        ({"late": 2}, 2, "must be -1, 0 or 1"),
        ({0: 1}, 2, "no column's name"),
        ([1, 0], 2, "X has 5 features"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(given, classes, message):
    with pytest.raises(DensaError, match=message):
        TabularClassifier(monotonic_cst=given).fit(X, np.arange(len(X)) % classes)
