"""Scores on rows like those that will be predicted, and a saved model that has seen every row."""

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import clone

import densa as library

QUICK = "--recipe tuned --members 2 --epochs 30"
START = np.datetime64("2021-01-04")


def rms(errors):
    return np.sqrt(np.mean(np.square(np.asarray(errors))))


def said(run):
    return " ".join((run.out + run.err).split())


@pytest.fixture
def members():
    """The first 1,200 rows are of 200 members, and the others of 200 more."""
    random = np.random.default_rng(0)
    who, x = np.repeat(np.arange(400), 6), random.normal(size=2400)
    y = random.normal(0, 2, 400)[who] + x + random.normal(0, 0.5, 2400)
    return pl.DataFrame({"member": [f"M{number:03}" for number in who], "x": x, "y": y})


def test_the_score_for_new_members_leads_and_comes_true(densa, members):
    members[:1200].write_csv("t.csv")
    test = densa(f"train t.csv --target y {QUICK} --out m --json").json["test"]
    (new,), model, others = test["new_rows"], library.load("m"), members[1200:]
    assert (new["kind"], new["column"]) == ("unseen", "member") and test["rmse"] < 1
    with pytest.warns(library.DensaWarning, match="unseen"):
        predicted, bounds = model.predict(others), model.predict_interval(others)
    y = others["y"].to_numpy()
    assert rms(predicted - y) == pytest.approx(new["rmse"], rel=0.25)
    assert np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1])) > 0.8
    words = said(densa(f"train t.csv --target y {QUICK}"))
    assert 'several rows for each of 200 values of "member"' in words
    assert words.index('"member" that it has seen, and by') < words.index("test rows the model's")
    assert not densa(f"train t.csv --target y {QUICK} --split random --json").json["test"][
        "new_rows"
    ]


def test_fill_promises_the_error_of_the_members_that_it_fills(densa, members):
    members.with_columns(y=pl.when(pl.int_range(2400) < 1200).then("y")).write_csv("t.csv")
    test = densa(f"fill t.csv --target y {QUICK} --out f.csv --json").json["test"]
    errors = (pl.read_csv("f.csv")["y"] - members["y"])[1200:]
    assert rms(errors) == pytest.approx(test["rmse"], rel=0.35)


def test_a_date_that_matters_gives_a_score_for_later_rows(densa):
    random = np.random.default_rng(0)
    day, x = random.integers(900, size=800), random.normal(size=800)
    y = x + day / 150 + random.normal(0, 0.5, 800)
    pl.DataFrame({"sold": START + day, "x": x, "y": y}).write_csv("t.csv")
    result = densa(f"train t.csv --target y {QUICK} --out m --json").json
    assert [(own["kind"], own["column"]) for own in result["test"]["new_rows"]] == [
        ("later", "sold")
    ]
    assert result["structure"]["time"] == "sold"
    later = library.load("m").predict({"sold": "2024-01-01", "x": 0})
    assert later == pytest.approx(1092 / 150, abs=0.5)


@pytest.mark.parametrize("command", ["train", "search --folds 1"])
def test_the_saved_model_has_learned_from_every_row(densa, customers, command):
    words = f"{command} customers.csv --target Churn --hidden 4 --epochs 5"
    assert "trained again on every row: 400" in said(densa(f"{words} --out m"))
    assert "trained again" not in said(densa(words))
    densa(f"{words} --test-size 0 --out whole")
    customers[:50].with_columns(age=pl.col("age") + 1).write_csv("other.csv")
    densa(f"{words} --test other.csv --out tested")
    saved, *others = (
        library.load(own).predict_proba(customers) for own in ("m", "whole", "tested")
    )
    for other in others:
        assert_array_equal(saved, other)


def test_a_streamed_table_keeps_copies_on_one_side(densa, streamed):
    random = np.random.default_rng(0)
    table = pl.DataFrame({"a": random.normal(size=600), "b": random.normal(size=600)})
    table = table.with_columns(y=random.normal(size=600))
    pl.concat([table] * 20).write_csv("t.csv")
    result = streamed(f"train t.csv --target y {QUICK} --json").json
    assert result["structure"]["copies"] and result["test"]["r2"] < 0.1
    assert result["rows"] % 20 == 0


def test_a_streamed_series_is_tested_on_its_sample_and_trained_on_whole(densa, streamed):
    random = np.random.default_rng(0)
    day, shop = np.divmod(np.arange(12_000), 20)
    y = day / 50 + shop + random.normal(size=12_000)
    pl.DataFrame({"date": START + day, "shop": shop.astype(str), "y": y}).write_csv("t.csv")
    result = streamed("train t.csv --target y --members 2 --epochs 3 --json").json
    assert result["structure"]["step"] == "day" and result["rows"] == 12_000


def test_a_streamed_table_takes_a_group_and_a_time_together(densa, streamed):
    day, shop = np.divmod(np.arange(12_000), 30)
    x = np.random.default_rng(0).normal(size=(2, 12_000))
    pl.DataFrame({"day": day, "shop": shop, "x": x[0], "y": x.sum(axis=0)}).write_csv("t.csv")
    flags = "--group shop --time day --members 2 --epochs 2 --json"
    result = streamed(f"train t.csv --target y {flags}").json
    shops, days = result["test"]["rows"] / 80, result["rows"] / (30 - result["test"]["rows"] / 80)
    assert 8 <= shops <= 13 and days == pytest.approx(320, rel=0.06)


@pytest.mark.parametrize("study", [library.search, library.compare])
def test_pythons_studies_take_groups_time_and_weights(members, study):
    X, y, settings = members[:600].drop("y"), members["y"][:600], {"hidden": 32, "epochs": 80}

    def loss(X, **given):
        result = study(X, y, settings | {"recipe": "tuned", "members": 1}, folds=2, **given)
        if study is library.search:
            return result.best.validation_loss
        return next(own.mean for own in result.models if own.name == "densa")

    grouped = loss(X, groups=X["member"])
    assert grouped > 1.3 * (at_random := loss(X))
    assert loss(X.with_row_index("t"), time="t", groups=X["member"]) > 1.3 * at_random
    assert loss(X, groups=X["member"], sample_weight=y.abs() < 1) < 0.5 * grouped


def test_python_finds_copies_and_leaks_as_the_command_does(customers):
    X, y = customers["age", "spend"], customers["Churn"]
    model = library.TabularClassifier(hidden=2, epochs=2, random_state=0)
    with pytest.warns(library.DensaWarning):
        model.fit(pl.concat([X] * 3), pl.concat([y] * 3))
        leaky = clone(model).fit(X.with_columns(fee=(y == "Yes").cast(int) * 9 + X["age"] / 100), y)
    assert "structure" in [own.code for own in model.findings_]
    assert [own.columns for own in leaky.findings_ if own.code == "leak"] == [("fee",)]


@pytest.mark.parametrize(("flags", "positive"), [("", "Yes"), ("--positive no", "No")])
def test_a_positive_class_alone_is_stored_and_moves_no_threshold(densa, customers, flags, positive):
    words = f"customers.csv --target Churn --hidden 4 --epochs 5 {flags}"
    assert densa(f"train {words} --out m --json").json["threshold"] is None
    model = library.load("m")
    assert model.classes_[model._model.head.positive] == positive and model.threshold_ is None
    assert model.positive == (positive if flags else None)
    result = densa(f"compare {words} --metric f1 --folds 2 --repeats 1 --json").json
    assert result["positive"] == positive


def test_fill_promises_the_error_of_later_rows_of_which_half_are_of_new_members(densa):
    random, row = np.random.default_rng(0), np.arange(1200)
    who = np.where((row >= 900) & (row % 2 > 0), row, random.integers(100, size=1200))
    day, x = np.sort(random.integers(900, size=1200)), random.normal(size=1200)
    y = random.normal(0, 3, 1200)[who] + x + day / 150 + random.normal(0, 0.5, 1200)
    table = pl.DataFrame({"sold": START + day, "member": [f"M{n}" for n in who], "x": x})
    table.with_columns(y=pl.Series(np.where(row < 900, y, np.nan)).fill_nan(None)).write_csv(
        "t.csv"
    )
    test = densa(f"fill t.csv --target y {QUICK} --out f.csv --json").json["test"]
    errors = (pl.read_csv("f.csv")["y"] - y)[900:]
    assert rms(errors) == pytest.approx(test["rmse"], rel=0.35)
    assert errors.abs().mean() == pytest.approx(test["mae"], rel=0.35)
