import json
import pickle
from dataclasses import replace
from datetime import date, timedelta
from functools import cache
from itertools import combinations
from math import comb
from threading import Event

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

import densa
from densa.analysis.shapley import Explainer
from densa.encoding.encoder import Encoded
from densa.engine.shapley_paths import Paths
from densa.estimators.inputs import as_rows
from densa.estimators.tabular import fitted_model, wrap_model
from densa.training.reference import reference_rows

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")
QUICK = {"members": 2, "epochs": 15, "random_state": 0}


@pytest.fixture(scope="module")
def stores():
    """Columns of every kind, some with gaps, and an amount in which three of them interact."""
    rng, rows = np.random.default_rng(0), 800
    size, staff, day = rng.normal(size=rows), rng.normal(size=rows), rng.integers(700, size=rows)
    plan = rng.choice(["basic", "plus", "pro"], rows)
    X = pl.DataFrame(
        {
            "size": size,
            "plan": plan,
            "opened": [date(2020, 1, 1) + timedelta(int(days)) for days in day],
            "staff": pl.Series(np.where(rng.random(rows) < 0.1, np.nan, staff), nan_to_null=True),
            "years": rng.uniform(0.5, 3, rows),
        }
    )
    y = size + 2 * size * staff * (plan == "pro") + day / 200 + rng.normal(0, 0.3, rows)
    return X, y


def test_ctrl_c_does_not_wait_for_the_rows_in_hand(stores, fitted, monkeypatch):
    explainer, steps = Explainer(fitted_model(fitted("tuned")), stores[0]), []
    outputs, started = Paths.outputs, Event()

    def step(*arguments):
        steps.append(started.set())
        assert explainer._cancelled.wait(60)
        return outputs(*arguments)

    def interrupted(*_, **__):
        assert started.wait(60)
        raise KeyboardInterrupt

    monkeypatch.setattr(Paths, "outputs", step)
    monkeypatch.setattr("densa.engine.threads.wait", interrupted)
    with pytest.raises(KeyboardInterrupt):
        explainer.reasons(stores[0][:30])
    assert len(steps) == 1


def thirds(y):
    return np.array(["low", "mid", "top"])[y.argsort().argsort() * 3 // len(y)]


def enumerated(predict, row, background):
    """The definition, on raw rows and through the public `predict`."""
    names, count = row.columns, row.width
    sets = [own for size in range(count + 1) for own in combinations(names, size)]
    mixed = pl.concat(
        background.with_columns(pl.lit(row[0, name], row.schema[name]).alias(name) for name in own)
        for own in sets
    )
    worth = dict(
        zip(map(frozenset, sets), predict(mixed).reshape(len(sets), -1).mean(axis=1), strict=True)
    )
    return [
        sum(
            (worth[own | {name}] - worth[own]) / (count * comb(count - 1, len(own)))
            for own in worth
            if name not in own
        )
        for name in names
    ]


def with_reference(model, background):
    inner = fitted_model(model)
    return wrap_model(replace(inner, reference=inner.encoder.encode(background)))


FITS = {
    "tuned": lambda X, y: densa.TabularRegressor(**QUICK).fit(X, y),
    "plain": lambda X, y: densa.TabularRegressor(hidden=(24, 8), **QUICK).fit(X, y),
    "no hidden layer": lambda X, y: densa.TabularClassifier(hidden=(), **QUICK).fit(X, y > 2),
    "median": lambda X, y: densa.TabularRegressor(loss="absolute", **QUICK).fit(X, y),
    "exposure": lambda X, y: densa.TabularRegressor(loss="poisson", **QUICK).fit(
        X, (np.abs(y) * X["years"].to_numpy()).round(), exposure="years"
    ),
    "trend": lambda X, y: densa.TabularRegressor(**QUICK).fit(X, y, time="opened"),
    "two classes": lambda X, y: densa.TabularClassifier(**QUICK).fit(X, y > 2),
    "three classes": lambda X, y: densa.TabularClassifier(**QUICK).fit(X, thirds(y)),
}


@pytest.fixture(scope="module")
def fitted(stores):
    return cache(lambda kind: FITS[kind](*stores))


def explained(model):
    """What the reasons for the last class, or for an amount, add up to."""
    if isinstance(model, densa.TabularRegressor):
        return model.predict, None
    return lambda rows: model.predict_proba(rows)[:, -1], model.classes_[-1]


@pytest.mark.parametrize("kind", FITS)
def test_values_are_within_5_percent_of_enumerating_every_set_of_columns(stores, fitted, kind):
    rows, background = stores[0][:6], stores[0][100:132]
    model = with_reference(fitted(kind), background)
    predict, label = explained(model)
    found = densa.reasons(model, rows, label)
    truth = np.array([enumerated(predict, row, background) for row in rows.iter_slices(1)])
    assert found.columns == rows.columns
    assert (np.abs(found.values - truth).sum(axis=1) < 0.05 * np.abs(truth).sum(axis=1)).all()
    assert_allclose(found.base, predict(background).mean(), atol=1e-5)


@pytest.mark.parametrize("kind", FITS)
def test_the_base_and_the_values_add_up_to_the_prediction(stores, fitted, kind):
    predict, label = explained(fitted(kind))
    found = densa.reasons(fitted(kind), stores[0][:20], label)
    assert_allclose(found.base + found.values.sum(axis=1), predict(stores[0][:20]), atol=1e-9)


@pytest.mark.parametrize(("classes", "label"), [(2, 0), (2, 1), (3, 1)])
def test_a_wide_classifiers_values_are_near_enumeration_and_add_up(classes, label):
    rng, count = np.random.default_rng(0), 11
    X = rng.normal(size=(600, count))
    y = (X @ rng.normal(size=(count, classes))).argmax(axis=1)
    model = densa.TabularClassifier(recipe="tuned", hidden=(), **QUICK).fit(X, y)
    rows, background = X[:4], X[100:164]
    found = densa.reasons(with_reference(model, as_rows(background)), rows, label)

    sets = np.arange(2**count)[:, None] >> np.arange(count) & 1
    others = sets.sum(axis=1, keepdims=True) - sets
    shares = (2 * sets - 1) / count / np.array([comb(count - 1, n) for n in range(count)])[others]
    mixed = np.where(sets[:, None, None], rows[:, None], background).reshape(-1, count)
    worth = model.predict_proba(mixed)[:, label].reshape(len(sets), len(rows), -1).mean(axis=2)
    truth = worth.T @ shares
    assert np.abs(found.values - truth).sum() < 0.05 * np.abs(truth).sum()
    assert_allclose(found.base + found.values.sum(axis=1), worth[-1], atol=1e-9)


@settings(max_examples=15)
@given(columns=st.integers(1, 30), rows=st.integers(2, 40), seed=st.integers(0, 99))
def test_a_linear_networks_values_are_its_weights_times_the_distance_from_the_mean(
    columns, rows, seed
):
    rng = np.random.default_rng(seed)
    weights, X = rng.normal(size=(columns, 1)), rng.normal(size=(rows, columns))
    found = densa.reasons(densa.Network([weights], [[3.0]], output="identity"), X)
    assert_allclose(found.values, weights.T * (X - X.mean(axis=0)), atol=1e-5)


def test_which_class_is_explained(stores, fitted):
    X, y = stores
    assert densa.reasons(fitted("two classes"), X[:9]).labels.tolist() == [True] * 9
    model = fitted("three classes")
    found = densa.reasons(model, X[:30])
    assert_array_equal(found.labels, model.predict(X[:30]))
    assert_allclose(found.base + found.values.sum(axis=1), model.predict_proba(X[:30]).max(axis=1))
    model = densa.TabularClassifier(positive=False, min_recall=0.9, **QUICK).fit(X, y > 2)
    assert densa.reasons(model, X[:9]).labels.tolist() == [False] * 9


def test_a_label_that_cannot_be_explained_is_refused(stores, fitted):
    with pytest.raises(densa.DensaError, match="mid"):
        densa.reasons(fitted("three classes"), stores[0], "middle")
    with pytest.raises(densa.DensaError, match="predicts a number"):
        densa.reasons(fitted("tuned"), stores[0], "top")


def test_a_rows_values_depend_on_no_other_row_nor_on_the_columns_order(stores, fitted):
    X, model = stores[0][:40], fitted("tuned")
    values = densa.reasons(model, X).values
    assert_array_equal(densa.reasons(model, X[X.columns[::-1]].reverse()).values, values[::-1])
    assert_array_equal(densa.reasons(model, X.row(33, named=True)).values, values[33:34])


def test_a_saved_or_pickled_model_gives_the_same_reasons(stores, fitted, tmp_path):
    X, model = stores[0][:5], fitted("exposure")
    densa.save(model, tmp_path / "m.densa")
    expected = json.dumps(densa.reasons(model, X).to_dict())
    for copy in (densa.load(tmp_path / "m.densa"), pickle.loads(pickle.dumps(model))):
        assert json.dumps(densa.reasons(copy, X).to_dict()) == expected


def test_a_model_without_a_reference_compares_the_rows_given(stores, fitted):
    X, model = stores[0][:30], wrap_model(replace(fitted_model(fitted("tuned")), reference=None))
    with pytest.warns(densa.DensaWarning, match="without reference rows"):
        found = densa.reasons(model, X)
    assert_allclose(found.base, model.predict(X).mean())
    with pytest.raises(densa.DensaError, match="Give more rows"):
        densa.reasons(model, X[:1])


@pytest.mark.parametrize("rows", [5, 40, 3000])
def test_the_reference_holds_no_training_row_nor_any_of_its_measurements(rows):
    X = np.random.default_rng(0).normal(size=(rows, 4))
    model = fitted_model(
        densa.TabularRegressor(members=1, epochs=1, random_state=0).fit(X, X.sum(axis=1))
    )
    real = model.encoder.encode(as_rows(X)).numbers
    assert not (model.reference.numbers[:, None] == real).any()


def test_the_reference_keeps_shares_and_correlations():
    rng = np.random.default_rng(0)
    numbers = rng.multivariate_normal([0, 0, 0], [[1, 0.9, 0], [0.9, 1, 0], [0, 0, 1]], 2048)
    codes = (numbers[:, 2:] > 0.67).astype(np.int32)
    made = reference_rows(Encoded(numbers.astype(np.float32), codes), np.arange(4))
    assert_allclose(made.numbers.mean(axis=0), numbers.mean(axis=0), atol=0.02)
    assert made.codes.mean() == pytest.approx(codes.mean(), abs=0.01)
    real = np.corrcoef(np.hstack([numbers, codes]).T)
    assert_allclose(np.corrcoef(np.hstack(made).T), real, atol=0.2)
