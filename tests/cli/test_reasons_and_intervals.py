import io
import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from polars.testing import assert_frame_equal

from densa import load, reasons

OLD = Path(__file__).parents[1] / "model" / "saved" / "version-1"
REASON = re.compile(r"(\w+) = (.+) \(([+-][\d.,e-]+)\)")
QUICK = "--recipe tuned --members 3 --epochs 8"


def table_of(run):
    assert run.status == 0, run.err
    return pl.read_csv(io.StringIO(run.out))


@pytest.fixture
def spend_model(densa, customers):
    run = densa(f"train customers.csv --target spend {QUICK} --out spend.densa")
    assert run.status == 0, run.err
    return "spend.densa"


def test_a_reason_names_a_column_its_cell_and_its_effect(densa, customers, churn_model):
    customers = customers[:20].with_columns(pl.col("age").shift())
    customers.write_csv("new.csv")
    run = densa(f"predict {churn_model} new.csv --reasons 2")
    assert 'the probability of "Yes"' in run.err
    table, found = table_of(run), reasons(load(churn_model), customers)
    assert table.columns[-2:] == ["reason_1", "reason_2"]
    for row, values in enumerate(found.values):
        for text, place in zip(table.row(row)[-2:], np.argsort(-np.abs(values)), strict=False):
            name, cell, effect = REASON.fullmatch(text).groups()
            assert name == found.columns[place]
            assert cell == str(customers[row, name] or "missing").removesuffix(".0")
            assert float(effect) == pytest.approx(values[place], rel=0.05)


def test_there_are_no_more_reasons_than_columns(densa, customers, churn_model):
    customers[:3].write_csv("new.csv")
    assert table_of(densa(f"predict {churn_model} new.csv --reasons 9")).columns[-1] == "reason_3"


def test_low_and_high_are_those_of_predict_interval(densa, customers, spend_model):
    table = table_of(densa(f"predict {spend_model} customers.csv --interval 0.8"))
    assert table.columns == ["customer_id", "prediction", "low", "high"]
    assert_allclose(table["low", "high"], load(spend_model).predict_interval(customers, 0.8))


def test_evaluate_and_train_give_coverage_and_width(densa, customers, spend_model):
    low, high = load(spend_model).predict_interval(customers).T
    spend = customers["spend"].to_numpy()
    share, width = np.mean((low <= spend) & (spend <= high)), np.median(high - low)
    said = " ".join(densa(f"evaluate {spend_model} customers.csv").out.split())
    assert f"{share:.1%} of" in said and f"{width:.4g} wide" in said
    customers.with_columns(pl.col("spend") + 150).write_csv("moved.csv")
    assert (
        "too narrow" not in said and "too narrow" in densa(f"evaluate {spend_model} moved.csv").out
    )
    for flags, rows in [("", "test"), ("--test-size 0", "validation")]:
        run = densa(f"train customers.csv --target spend {QUICK} {flags} --json --report r.html")
        share = run.json[rows]["interval"]["coverage"]
        assert 0.8 < share < 1 and f"{share:.1%} of" in Path("r.html").read_text("utf-8")


def test_a_streamed_fit_has_both_and_blocks_change_neither(densa, streamed):
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=12_000), rng.uniform(0.2, 2, 12_000)
    frame = pl.DataFrame({"a": a, "b": b, "y": 3 * a + rng.normal(0, b)}).sort("y")
    frame.write_csv("t.csv")
    frame.gather_every(10).write_csv("some.csv")
    run = streamed(f"train t.csv --target y {QUICK} --out m.densa --json")
    assert "Streaming" in run.err
    assert run.json["test"]["interval"]["coverage"] == pytest.approx(0.9, abs=0.03)
    whole, in_blocks = (own("evaluate m.densa t.csv --json").json for own in (densa, streamed))
    assert in_blocks["interval"]["coverage"] == whole["interval"]["coverage"]
    assert in_blocks["interval"] == pytest.approx(whole["interval"], rel=0.1)
    command = "predict m.densa some.csv --interval 0.9 --reasons 1"
    assert_frame_equal(table_of(streamed(command)), table_of(densa(command)))
    found = reasons(load("m.densa"), {"a": 1.0, "b": 1.0})
    assert_allclose([*found.base, *found.values[0]], [0, 3, 0], atol=0.3)


@pytest.mark.parametrize("command", ["predict {} customers.csv", "export {} --out m.onnx"])
def test_an_interval_that_cannot_be_given_is_refused(densa, churn_model, command):
    old = OLD / "tuned-quantity.densa"
    assert "predicts a class" in densa(f"{command.format(churn_model)} --interval 0.9").error
    assert "between 0 and 1" in densa(f"{command.format(churn_model)} --interval 90").error
    Path("customers.csv").write_bytes((OLD / "customers.csv").read_bytes())
    Path("old.densa").write_bytes(old.read_bytes())
    assert "Train it again" in densa(f"{command.format('old.densa')} --interval 0.9").error
    assert not Path("m.onnx").exists()


def test_an_older_file_still_evaluates_and_gives_reasons_from_the_rows_given(densa):
    files = str(OLD / "tuned-quantity.densa"), str(OLD / "customers.csv")
    assert "interval" not in densa("evaluate --json", *files).json
    run = densa("predict --reasons 1", *files)
    assert "without reference rows" in run.err and table_of(run)["reason_1"].null_count() == 0


def test_a_range_asked_of_classes_names_the_way_to_one(densa, churn_model):
    assert "--task regression" in densa(f"predict {churn_model} customers.csv --interval 0.9").error
