"""Polars takes "*" and "^...$" for patterns. To densa they are names like any other."""

import json
from datetime import date, timedelta

import polars as pl
import pytest
from numpy.testing import assert_array_equal
from xlsxwriter import Workbook

import densa as library

ODD = {"customer_id": "^id$", "age": "^.*$", "plan": "^p.*$", "spend": "*", "Churn": "^C.*$"}
ODD |= {"day": "^d$", "shop": "^s$"}
FEW = "--epochs 2 --members 1 --json"


def write(frame, stem, suffix):
    if suffix != "xlsx":
        getattr(frame, f"write_{suffix}")(f"{stem}.{suffix}")
        return
    with Workbook(f"{stem}.xlsx", {"default_date_format": "yyyy-mm-dd"}) as book:
        sheet = book.add_worksheet()
        for number, row in enumerate([frame.columns, *frame.rows()]):
            sheet.write_row(number, 0, row)


@pytest.fixture
def table(customers):
    days = pl.Series([date(2020, 1, 1) + timedelta(row) for row in range(400)])
    shops = pl.Series([f"s{row % 20}" for row in range(400)])
    return customers.with_columns(day=days, shop=shops, age=pl.col("age").shift(1))


@pytest.mark.parametrize(
    ("suffix", "target"), [("csv", "Churn"), ("parquet", "age"), ("xlsx", "spend")]
)
def test_odd_names_train_the_same_model(densa, table, suffix, target):
    write(table, "plain", suffix)
    write(table.rename(ODD), "odd", suffix)
    plain = densa(f"train plain.{suffix} --target {target} --drop customer_id {FEW}").json
    odd = densa(f"train odd.{suffix} --target {ODD[target]} --drop ^id$ {FEW}").json
    assert json.dumps(odd["test"]).replace(ODD[target], target) == json.dumps(plain["test"])


@pytest.mark.slow
@pytest.mark.parametrize("streamed", [False, True])
@pytest.mark.parametrize("target", ["^C.*$", "^.*$", "*"])
def test_every_command_takes_odd_names(densa, table, target, streamed, monkeypatch):
    if streamed:
        monkeypatch.setattr("densa.io.raw_table.RawTable.is_large", True)
        monkeypatch.setattr("densa.encoding.reader.sample_size", lambda _: 150)
    table.rename(ODD).write_parquet("odd.parquet")
    rows = f"odd.parquet --target {target}"
    for words in (
        f"inspect {rows}",
        f"train {rows} {FEW} --time ^d$",
        f"train {rows} {FEW} --group ^s$ --out m.densa --report r.html",
        "predict m.densa odd.parquet --out p.csv",
        "evaluate m.densa odd.parquet",
        "explain m.densa odd.parquet",
        "export m.densa --out m.onnx",
        f"search {rows} --trials 2 --epochs 2",
    ):
        run = densa(words)
        assert run.status == 0, (words, run.err)


def test_estimators_take_odd_names(table):
    def results(frame, target):
        X, y = frame[[name for name in frame.columns if name != target]], frame[target]
        model = library.TabularClassifier(members=1, epochs=2, random_state=0).fit(X, y)
        library.trace(model, X[5], y[5])
        found = library.search(X, y, {"hidden": 2, "epochs": 2}, class_weight="balanced")
        rises = [own.mean for own in library.explain(model, X, y).importances]
        return [*model.predict_proba(X).ravel(), *rises, found.best.validation_loss]

    table = table.drop("customer_id")
    assert_array_equal(results(table.rename(ODD, strict=False), "^C.*$"), results(table, "Churn"))


@pytest.mark.parametrize("target", [1, 4])
def test_weka_takes_odd_names(densa, table, target):
    table = table.drop("customer_id")
    write(table, "plain", "csv")
    write(table.rename(ODD, strict=False), "odd", "csv")
    plain, odd = (densa(f"weka -t {s}.csv -T {s}.csv -c {target} -N 3") for s in ("plain", "odd"))
    assert odd.status == 0, odd.err
    scores = [run.out.partition("=== Error on test data ===")[2] for run in (plain, odd)]
    assert scores[0] == scores[1] != ""
