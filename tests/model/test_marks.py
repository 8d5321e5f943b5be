import numpy as np
import polars as pl
import pytest

import densa
from densa.findings import muted
from densa.model.model import Predictor

QUICK = {"members": 5, "epochs": 30, "random_state": 0}


def marked(model, X, code):
    with muted() as findings:
        model.predict(X)
    return next(((own.columns, own.rows) for own in findings if own.code == code), None)


@pytest.fixture(scope="module")
def payers():
    rng = np.random.default_rng(0)
    late, age = rng.integers(5, size=300), np.where(rng.random(300) < 0.1, np.nan, rng.random(300))
    X = pl.DataFrame({"late": late, "age": age, "plan": rng.choice(["a", "b"], 300)})
    return densa.TabularClassifier(**QUICK).fit(X, late > 2), X


@pytest.fixture(scope="module")
def line():
    rng = np.random.default_rng(0)
    x = np.r_[rng.uniform(0, 3, 100), rng.uniform(7, 10, 100)]
    return densa.TabularRegressor(**QUICK).fit(x[:, None], 2 * x + rng.normal(0, 0.3, 200))


@pytest.mark.parametrize("column", ["late", "plan"])
def test_each_row_with_a_blank_that_training_never_had_is_named(payers, column):
    model, X = payers
    blanked = X.with_columns(X[column].clone().scatter([4, 200], None))
    assert marked(model, blanked, "unexpected_blank") == ((column,), (5, 201))
    assert marked(model, blanked.row(4, named=True), "unexpected_blank") == ((column,), (1,))


def test_usual_blanks_middle_values_and_new_levels_are_not_unexpected_blanks(payers):
    model, X = payers
    assert marked(model, X.with_columns(plan=pl.lit("c")), "unexpected_blank") is None


def test_rows_are_counted_through_all_the_blocks(payers):
    predictor, X = Predictor(payers[0]._model), payers[1][:10]
    with muted() as findings:
        predictor.predict_estimates(X)
        predictor.predict_estimates(X.with_columns(X["late"].clone().scatter(2, None)))
        predictor.warn()
    assert '"late" in row 13.' in findings[0].message


def test_one_row_past_the_data_or_in_a_gap_is_named_among_many(line):
    x = np.r_[np.linspace(0.5, 2.5, 500), 5, 14][:, None]
    rows = [(marked(line, x, code) or [(), ()])[1] for code in ("clipped", "far_from_data")]
    assert sorted(rows[0] + rows[1]) == [501, 502] and 501 in rows[1]
    assert marked(line, [[5.0]], "far_from_data")[1] == (1,)


def test_a_blank_is_not_taken_for_a_value_in_a_gap(line):
    assert marked(line, [[np.nan]], "unexpected_blank")[1] == (1,)
    assert marked(line, [[np.nan]], "far_from_data") is None
