"""Model files and pickles of earlier releases predict, give ranges and give reasons as then.

Beside each set, `expected.json` holds what was given for the first rows of `customers.csv`.
Never write them again: if this fails, users' models have broken too.
"""

import json
import pickle
from pathlib import Path

import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone, is_regressor

import densa

TESTS = Path(__file__).parent
FILES = sorted(TESTS.glob("model/saved/*/*.densa"))
PICKLES = sorted(TESTS.glob("estimators/pickles/0.2.0/*.pickle"))

pytestmark = [
    pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning"),
    pytest.mark.filterwarnings("ignore::densa.DensaWarning"),
]


def name_of(path):
    return f"{path.parent.name}/{path.name}"


def opened(path):
    return densa.load(path) if path.suffix == ".densa" else pickle.loads(path.read_bytes())


def is_tabular(model):
    return isinstance(model, densa.TabularClassifier | densa.TabularRegressor)


def assert_as_then(model, path):
    then = json.loads(path.with_name("expected.json").read_text())[path.stem]
    table = path.with_name("customers.csv")
    if is_tabular(model):
        X = densa.read_table(table, like=model)[:8]
    else:
        X = pl.read_csv(table).select((pl.col("age") - 45) / 15, pl.col("years") - 2).to_numpy()[:8]
    if not is_regressor(model):
        assert_array_equal(model.predict(X), then.pop("predict"))
    if reasons := then.pop("reasons", None):
        now = densa.reasons(model, X)
        assert now.columns == reasons["columns"]
        assert_allclose(now.base, reasons["base"], rtol=1e-4, atol=1e-5)
        # Orders of the columns are sampled until the values settle, so rounding may add a round.
        assert_allclose(now.values, reasons["values"], atol=0.02 * abs(now.values).max())
    for method, answers in then.items():
        assert_allclose(getattr(model, method)(X), answers, rtol=1e-4, atol=1e-5)


def test_there_are_files_and_pickles():
    assert FILES
    assert PICKLES


@pytest.mark.parametrize("path", FILES + PICKLES, ids=name_of)
def test_it_answers_as_it_did_and_again_when_pickled_or_saved(path, tmp_path):
    model = opened(path)
    assert repr(clone(model)) == repr(model)
    assert_as_then(model, path)
    assert_as_then(pickle.loads(pickle.dumps(model)), path)
    if is_tabular(model):
        densa.save(model, tmp_path / "again.densa")
        assert_as_then(densa.load(tmp_path / "again.densa"), path)
