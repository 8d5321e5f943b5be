"""What version 0.1.0 pickled still works. The files in pickles/0.1.0 are never written again.

`expected.json` holds what that version predicted for the first rows of `customers.csv`.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor

import densa

FOLDER = Path(__file__).parent / "pickles" / "0.1.0"
EXPECTED = json.loads((FOLDER / "expected.json").read_text())
CUSTOMERS = pl.read_csv(FOLDER / "customers.csv", try_parse_dates=True)
TABLE = CUSTOMERS.drop("left", "spend")
NUMBERS = TABLE.select((pl.col("age") - 40) / 10, pl.col("income").fill_null(3) - 3).to_numpy()
LEFT, SPEND = CUSTOMERS["left"].to_numpy().astype(str), CUSTOMERS["spend"].to_numpy()

TABULAR = ["tuned-classifier", "loaded-classifier", "tuned-regressor", "plain-regressor"]
MLPS = ["mlp-adam", "mlp-sgd-early-stopping", "mlp-lbfgs", "mlp-partial-fit", "mlp-regressor"]
RESULTS = [name for name in EXPECTED if "to_dict" in EXPECTED[name]]

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning"),
    pytest.mark.filterwarnings("ignore::densa.DensaWarning"),
]


def unpickled(name):
    try:
        return pickle.loads((FOLDER / f"{name}.pickle").read_bytes())
    except pl.exceptions.PolarsError:
        if name not in RESULTS:
            raise
        pytest.skip("this Polars cannot read the data frame that another version pickled")


def pickled_again(value):
    return pickle.loads(pickle.dumps(value))


def data_for(name, model):
    if name in TABULAR:
        return TABLE, SPEND if is_regressor(model) else LEFT
    return NUMBERS, (SPEND - 100) / 20 if is_regressor(model) else LEFT


def assert_predicts(model, X, expected):
    if is_regressor(model):
        assert_allclose(model.predict(X[:8]), expected["predict"], rtol=1e-4, atol=1e-5)
        return
    assert_array_equal(model.predict(X[:8]), expected["predict"])
    method = "predict_proba" if hasattr(model, "predict_proba") else "decision_function"
    assert_allclose(getattr(model, method)(X[:8]), expected[method], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", [*TABULAR, *MLPS, "perceptron"])
def test_an_estimator_predicts_the_same_and_pickles_again(name):
    model = unpickled(name)
    X, _ = data_for(name, model)
    assert_predicts(model, X, EXPECTED[name])
    assert_predicts(pickled_again(model), X, EXPECTED[name])


@pytest.mark.parametrize("name", [*TABULAR, *MLPS, "perceptron"])
def test_an_estimator_refits_as_its_clone_does(name):
    model = unpickled(name)
    X, y = data_for(name, model)
    if name == "loaded-classifier":
        model.set_params(random_state=0)
    fresh = clone(model)
    assert repr(fresh) == repr(model)
    assert_array_equal(model.fit(X, y).predict(X), fresh.fit(X, y).predict(X))


def test_an_unfitted_estimator_keeps_its_settings():
    model = unpickled("unfitted-classifier")
    new = densa.TabularClassifier(
        hidden=3, epochs=3, class_weight="balanced", n_jobs=1, random_state=0
    )
    assert model.get_params() == new.get_params()
    assert_array_equal(*(each.fit(TABLE, LEFT).predict_proba(TABLE) for each in (model, new)))


@pytest.mark.parametrize("name", TABULAR)
def test_a_table_estimator_is_saved_whole(name, tmp_path):
    model = unpickled(name)
    densa.save(model, tmp_path / "model.densa")
    loaded = densa.load(tmp_path / "model.densa")
    assert_predicts(loaded, TABLE, EXPECTED[name])
    assert loaded.history_ == model.history_
    hidden = model.hidden_activations(TABLE[:2])[0]
    assert_allclose(hidden, EXPECTED[name]["hidden_activations"], rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", MLPS)
def test_warm_start_continues_the_same(name):
    model = unpickled(name).set_params(warm_start=True)
    assert_predicts(model.fit(*data_for(name, model)), NUMBERS, EXPECTED[name]["warm_start"])


@pytest.mark.parametrize("name", ["mlp-adam", "mlp-partial-fit", "mlp-regressor", "perceptron"])
def test_partial_fit_continues_the_same(name):
    model = pickled_again(unpickled(name))
    model.partial_fit(*data_for(name, model))
    assert_predicts(model, NUMBERS, EXPECTED[name]["partial_fit"])


def test_a_network_takes_the_same_step():
    network = pickled_again(unpickled("network"))
    assert_allclose(network.forward(NUMBERS[:8]), EXPECTED["network"]["forward"])
    network.step(NUMBERS, np.equal(LEFT, "yes"), 0.5)
    assert_allclose(network.forward(NUMBERS[:8]), EXPECTED["network"]["step"])


def without_new_keys(given, older):
    if isinstance(older, dict):
        return {key: without_new_keys(given[key], older[key]) for key in older}
    if isinstance(older, list):
        return [without_new_keys(*pair) for pair in zip(given, older, strict=True)]
    return given


@pytest.mark.parametrize("name", RESULTS)
def test_a_result_keeps_its_figures_and_makes_a_page(name, tmp_path):
    result = pickled_again(unpickled(name))
    older = EXPECTED[name]["to_dict"]
    assert without_new_keys(json.loads(json.dumps(result.to_dict())), older) == older
    densa.write_report(result, tmp_path / "page.html")
    assert "</html>" in (tmp_path / "page.html").read_text(encoding="utf-8")


def test_a_search_keeps_its_winner():
    assert_predicts(unpickled("search").model, TABLE, EXPECTED["search"]["model"])
