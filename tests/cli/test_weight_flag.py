import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

import densa as library

QUICK = "--target y --hidden 8 --learning-rate 0.03 --epochs 20"
COMMANDS = ["train", "search --optimizer adam", "compare --folds 2 --repeats 1"]


@pytest.fixture
def table(tmp_path):
    """In t.csv, y is x where the weight is above 0, and -x in as many rows of no weight."""
    random = np.random.default_rng(0)
    x, weights = random.normal(size=400), random.choice([0, 0, 1, 2.5], 400)
    y = np.where(weights > 0, x, -x) + random.normal(size=400) / 10
    frame = pl.DataFrame({"x": x, "w": weights, "y": y})
    frame.write_csv(tmp_path / "t.csv")
    return frame


def slope(path):
    low, high = library.load(path).predict(pl.DataFrame({"x": [-1.0, 1.0]}))
    return (high - low) / 2


def test_rows_of_no_weight_do_not_change_the_model(densa, table):
    table.with_columns(y=pl.when(w=0).then(1e6 * pl.col("y")).otherwise("y")).write_csv("u.csv")
    for name in "tu":
        assert densa(f"train {name}.csv {QUICK} --weight w --out {name}").status == 0
    assert densa("predict t t.csv").out == densa("predict u t.csv").out != ""
    assert slope("t") == pytest.approx(1, abs=0.1)


def test_a_prediction_is_the_weighted_mean_of_rows_that_disagree(densa, table):
    is_heavy = np.arange(400) % 2 == 0
    y, weights = np.where(is_heavy, 1, -1) * table["x"].to_numpy(), np.where(is_heavy, 9, 1)
    table.with_columns(y=y, w=weights).write_csv("t.csv")
    assert densa(f"train t.csv {QUICK} --weight w --out m").status == 0
    assert slope("m") == pytest.approx((9 - 1) / (9 + 1), abs=0.12)


def test_the_weights_are_no_feature_and_new_rows_need_none(densa, table):
    table.drop("w").write_csv("new.csv")
    assert '"w": it weighs' in densa(f"train t.csv {QUICK} --weight w --test new.csv --out m").out
    for command in ("predict", "evaluate"):
        run, with_weights = densa(f"{command} m new.csv --json"), densa(f"{command} m t.csv --json")
        assert (run.json, run.err) == (with_weights.json | {"findings": []}, "")
        codes = [finding["code"] for finding in with_weights.json["findings"]]
        assert codes == ["unweighted"] * (command == "evaluate")


def test_search_trains_and_ranks_by_the_weights(densa, table):
    result = densa(f"search t.csv {QUICK} --hidden 4 --weight w --out m --json").json
    # Unweighted, the RMSE of any model is about 1.
    assert max(trial["validation_loss"] for trial in result["trials"]) < 0.5
    assert slope("m") == pytest.approx(1, abs=0.1)


def test_compare_fits_and_scores_by_the_weights(densa, table):
    result = densa(f"compare t.csv {QUICK} --weight w --folds 2 --repeats 1 --json").json
    rmse = {model["name"]: model["mean"] for model in result["models"]}
    assert_allclose([rmse["densa"], rmse["linear regression"]], 0.1, atol=0.1)
    assert "counts the rows by their weights" in result["verdict"]


@pytest.mark.parametrize("command", COMMANDS)
@pytest.mark.parametrize(
    ("first", "rest", "cause"),
    [
        (None, ["1", "2"], "empty"),
        ("-2", ["1", "2"], '"-2'),
        ("heavy", ["low", "high"], '"heavy"'),
        ("0", ["0", "0"], "0 in every row"),
    ],
)
def test_a_bad_weight_is_one_error(densa, table, command, first, rest, cause):
    table.with_columns(w=pl.Series([first, *(rest * 200)[1:]])).write_csv("t.csv")
    error = densa(f"{command} t.csv {QUICK} --weight w").error
    assert all(words in error for words in ["--weight", '"w"', cause]), error


def test_one_word_among_the_weights_is_refused(densa, table):
    table.with_columns(table["w"].cast(str).scatter(7, "heavy")).write_csv("t.csv")
    run = densa(f"train t.csv {QUICK} --weight w")
    assert "--weight" in run.error
    assert '"heavy"' in run.err


def test_weights_that_leave_nothing_to_train_on_are_refused(densa, table):
    table.with_columns(w=(table["x"] > 1.5).cast(int)).write_csv("t.csv")
    assert "weight of 0" in densa(f"train t.csv {QUICK} --weight w --time x").error


@pytest.mark.parametrize(("column", "cause"), [("y", "is the target"), ("z", 'no column "z"')])
def test_a_column_that_cannot_be_the_weights_is_refused(densa, table, column, cause):
    assert cause in densa(f"train t.csv {QUICK} --weight {column}").error
