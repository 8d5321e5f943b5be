import pickle
import re
import warnings
from functools import partial

import numpy as np
import polars as pl
import pytest
from sklearn.inspection import partial_dependence

import densa
from densa.analysis.prediction import predict_blocks
from densa.model.model import Predictor


def customers(rows, seed, pro=0.15):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(
        {
            "age": rng.normal(45, 12, rows).round(),
            "spend": rng.lognormal(4, 0.6, rows),
            "visits": pl.Series(rng.poisson(2, rows)).scatter(np.arange(0, rows, 9), None),
            "plan": rng.choice(["basic", "plus", "pro"], rows, p=[0.7 - pro, 0.3, pro]),
            "town": [f"town {n}" for n in rng.zipf(1.5, rows) % 25],
            "joined": np.datetime64("2020-01-01") + rng.integers(0, 300, rows) + 50 * (seed > 0),
        }
    )


def fitted(X, **more):
    y = X["age"].to_numpy() + np.random.default_rng(0).normal(0, 10, X.height) > 45
    return densa.TabularClassifier(hidden=4, epochs=10, random_state=0).fit(X, y, **more)


@pytest.fixture(scope="module")
def model():
    return fitted(customers(2_000, 0))


def drift(call, *arguments):
    with warnings.catch_warnings(record=True, action="always") as caught:
        call(*arguments)
    return "".join(str(own.message) for own in caught if "have moved" in str(own.message))


def moved(rows=1_000):
    frame = customers(rows, 1, pro=0.3)
    lost = np.random.default_rng(2).random(rows) < 0.4
    return frame.with_columns(
        pl.col("spend") * 1.3, age=frame["age"].scatter(np.flatnonzero(lost), None)
    )


def test_the_columns_that_moved_are_named_and_no_others(model):
    frame = moved()
    said = drift(model.predict, frame)
    assert set(re.findall(r'"(\w+)" is', said)) == {"age", "spend", "plan"}
    assert f'"age" is empty in {frame["age"].is_null().mean():.0%} of rows (was 0%)' in said
    assert f'"plan" is "pro" in {(frame["plan"] == "pro").mean():.0%} of rows' in said
    cut = float(re.search(r'"spend" is above (\S+)', said)[1])
    now, was = ((own["spend"] > cut).mean() for own in (frame, customers(2_000, 0)))
    assert f"above {cut:g} in {now:.0%} of rows (was {was:.0%})" in said


@pytest.mark.parametrize("rows", [50, 300, 20_000])
def test_fresh_rows_from_the_same_source_draw_no_warning(model, rows):
    assert not any(drift(model.predict, customers(rows, seed)) for seed in range(1, 9))


def test_a_small_training_table_is_not_taken_for_the_whole_truth():
    assert not drift(fitted(customers(60, 0)).predict, customers(20_000, 1))


def test_rows_in_groups_count_as_their_groups_do():
    def visits(seed):
        return customers(60, seed)[np.arange(60).repeat(30)]

    assert drift(fitted(visits(0)).predict, visits(1))
    assert not drift(fitted(visits(0), groups=np.arange(60).repeat(30)).predict, visits(1))


def test_new_members_are_no_drift_but_a_change_in_their_visits_is():
    def visits(seed, shift=0.0):
        rng, member = np.random.default_rng(seed), np.arange(60).repeat(30)
        load, height = rng.normal(shift, 1, 1_800), rng.normal(size=60)[member]
        X = pl.DataFrame({"member": [f"M{n:03}" for n in member], "height": height, "load": load})
        return X, load + rng.normal(0, 3, 60)[member]

    model = densa.TabularRegressor(hidden=4, epochs=10, random_state=0).fit(*visits(0))
    assert not any("height" in drift(model.predict, visits(seed)[0]) for seed in range(1, 6))
    assert '"load" is' in drift(model.predict, visits(1, shift=0.5)[0])


def test_single_precision_does_not_move_tied_values():
    X = customers(2_000, 0).with_columns(rate=pl.col("age") % 3 / 10)
    assert not drift(fitted(X).predict, X.cast({"rate": pl.Float32}))


def test_a_few_rows_are_not_judged(model):
    assert not drift(model.predict, moved()[:49].with_columns(spend=1.0))


def test_a_partial_dependence_curve_draws_none_but_a_stuck_column_does_in_a_check(model):
    frame = customers(500, 1).to_pandas()
    assert not drift(partial(partial_dependence, grid_resolution=5), model, frame, ["age"])
    assert '"age" is' in drift(densa.evaluate, model, frame.assign(age=70), frame["age"] > 45)


def test_blocks_add_up_though_each_is_unlike_the_whole(model):
    def in_order(frame):
        return list(predict_blocks(Predictor(model._model), frame.sort("spend").iter_slices(250)))

    assert not drift(in_order, customers(1_000, 1))
    assert drift(in_order, moved()) == drift(model.predict, moved())


def test_every_route_says_the_same(model, tmp_path):
    densa.save(model, tmp_path / "model.densa")
    frame, said = moved(), drift(model.predict, moved())
    assert said == drift(densa.load(tmp_path / "model.densa").predict_proba, frame)
    assert said == drift(pickle.loads(pickle.dumps(model)).predict, frame.to_pandas())
    assert said == drift(densa.evaluate, model, frame, np.arange(frame.height) % 2 == 0)
