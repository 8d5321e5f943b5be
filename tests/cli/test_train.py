import json
import os
import signal
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import densa as library

CHURN = "train customers.csv --target Churn --hidden 8"


def test_the_summary_sets_the_model_beside_the_commonest_class(densa, customers):
    run = densa(CHURN)
    for words in [
        'classification of "Churn"',
        'Left out "customer_id"',
        "Recipe: plain",
        "saw 320 rows",
        "On 80 test rows",
        'always "No"',
        "95% interval",
        "actual \\ predicted",
        "not saved",
    ]:
        assert words in run.out
    assert (run.status, run.err) == (0, "")


def test_json_is_one_object_with_the_promised_keys(densa, customers):
    result = densa(f"{CHURN} --json").json
    assert {"task", "rows", "parameters", "epochs", "seconds", "test"} <= set(result)
    test = result["test"]
    assert (result["rows"], test["rows"]) == (320, 80)
    assert test["accuracy"] == np.trace(test["confusion"]) / 80
    assert test["accuracy"] > test["baseline"]["accuracy"] + 0.1


def test_a_sample_needs_no_flag(densa):
    result = densa("train sample:wdbc --json").json
    assert result["recipe"]["name"] == "tuned"
    assert result["test"]["classes"] == ["B", "M"]
    assert result["test"]["accuracy"] > 0.93


def test_an_amount_is_scored_against_the_mean(densa, customers):
    result = densa("train customers.csv --target 4 --recipe plain --json").json
    assert result["task"] == "regression"
    assert result["test"]["r2"] > 0.85
    assert result["test"]["baseline"]["rmse"] == pytest.approx(customers["spend"].std(), rel=0.2)


def test_the_task_can_be_overridden(densa, customers):
    customers.with_columns(band=(pl.col("age") // 25).cast(int)).write_csv("bands.csv")
    command = "train bands.csv --target band --hidden 4 --json"
    assert densa(command).json["task"] == "classification"
    assert densa(f"{command} --task regression").json["task"] == "regression"


def test_without_test_rows_the_figures_are_called_validation(densa, customers):
    result = densa(f"{CHURN} --test-size 0 --json").json
    assert (result["rows"], result["test"]) == (400, None)
    assert 0 < result["validation"]["rows"] < 400
    assert "validation rows" in densa(f"{CHURN} --test-size 0").out


def test_a_test_file_scores_as_evaluate_does(densa, customers):
    customers.head(300).write_csv("customers.csv")
    customers.tail(100).write_csv("later.csv", separator=";")
    trained = densa(f"{CHURN} --test later.csv --out m.densa --json").json
    scored = densa("evaluate m.densa later.csv --json").json
    assert trained["rows"] == 300
    for key in ["rows", "confusion", "log_loss"]:
        assert trained["test"][key] == scored[key]


def test_the_seed_decides_the_file(densa, customers):
    for name, seed in [("a", 1), ("b", 1), ("c", 2)]:
        densa(f"{CHURN} --seed {seed} --out {name}")
    assert Path("a").read_bytes() == Path("b").read_bytes() != Path("c").read_bytes()


def test_a_described_network_is_the_one_trained(densa):
    flags = "--activation sigmoid --optimizer sgd --loss squared --batch-size 1 --learning-rate 0.5"
    result = densa(f"train sample:wdbc --hidden 15 {flags} --epochs 5 --json").json
    assert (result["parameters"], result["epochs"]) == (30 * 15 + 15 + 15 + 1, 5)
    assert densa("train sample:wdbc --hidden 0 --members 2 --json").json["parameters"] == 2 * 31


def test_a_threshold_buys_recall_with_false_alarms_and_is_stored(densa, customers):
    flags = "--positive yes --min-recall 0.98 --members 5 --out m.densa --json"
    threshold = densa(f"{CHURN} {flags}").json["threshold"]
    before, after = threshold["before"], threshold["after"]
    assert after["caught"] >= 0.98 * (after["caught"] + after["missed"]) > before["caught"]
    assert after["false_alarms"] > before["false_alarms"]
    for row in densa("predict m.densa customers.csv --json").json["predictions"]:
        assert (row["prediction"] == "Yes") == (row["probability_Yes"] >= threshold["cut"])
    assert "false alarms" in densa(f"{CHURN} --positive Yes --miss-cost 10").out


@pytest.mark.parametrize("weights", ["balanced", "Yes=10", "No=1,yes=10"])
def test_a_heavier_class_is_caught_more_often(densa, customers, weights):
    def called_yes(flags):
        densa(f"{CHURN} {flags} --out m.densa")
        return np.sum(library.load("m.densa").predict(customers) == "Yes")

    assert called_yes(f"--class-weight {weights}") > called_yes("")


def test_a_group_cannot_leak_its_target(densa):
    rng = np.random.default_rng(0)
    people = pl.DataFrame(rng.normal(size=(100, 10))).with_columns(
        person=pl.Series([f"p{number}" for number in range(100)]),
        ill=pl.Series(rng.choice(["yes", "no"], 100)),
    )
    pl.concat([people] * 8).with_columns(pulse=rng.normal(size=800)).write_csv("visits.csv")
    command = "train visits.csv --target ill --hidden 64 --learning-rate 0.01 --json"
    assert densa(f"{command} --drop person").json["test"]["accuracy"] > 0.95
    assert densa(f"{command} --group person").json["test"]["accuracy"] < 0.8


def test_time_tests_on_the_latest_rows(densa):
    days = np.random.default_rng(0).permutation(200)
    pl.DataFrame(
        {
            "day": [date(2020, 1, 1) + timedelta(int(day)) for day in days],
            "x": np.sin(days),
            "era": np.where(days >= 150, "a", np.where(days % 2, "a", "b")),
        }
    ).write_csv("days.csv")
    test = densa("train days.csv --target era --time day --hidden 4 --json").json["test"]
    assert [own["rows"] for own in test["per_class"]] == [40, 0]


def test_a_class_with_one_row_trains_with_a_warning(densa, customers):
    customers.with_columns(customers["Churn"].scatter(7, "Maybe")).write_csv("customers.csv")
    run = densa(f"{CHURN} --json")
    assert run.json["test"]["classes"] == ["Maybe", "No", "Yes"]
    assert run.err.count("warning:") == run.err.count('"Maybe"') == 1


def test_markup_and_escapes_in_labels_stay_text(densa, customers):
    odd = pl.col("Churn").replace({"Yes": "[/bold]:smile:", "No": "\x1b[2Jno"})
    customers.with_columns(odd).write_parquet("odd.parquet")
    out = densa("train odd.parquet --target Churn --hidden 4").out
    assert "[/bold]:smile:" in out
    assert "\x1b" not in out


def test_too_many_classes_for_a_matrix_give_the_commonest_mistakes(densa):
    x = np.random.default_rng(0).uniform(0, 60, 900)
    pl.DataFrame({"x": x, "y": [f"class {int(value)}" for value in x]}).write_csv("many.csv")
    assert "commonest mistakes" in densa("train many.csv --target y --hidden 8 --epochs 20").out


@pytest.mark.slow
@pytest.mark.skipif(os.name == "nt", reason="sends SIGINT")
def test_ctrl_c_saves_the_best_model_so_far(densa, customers):
    densa(CHURN)  # compiles
    endless = f"{CHURN} --epochs 100000000 --patience 100000000 --out m.densa"
    reporting = """
import itertools
from densa.cli import app, progress
calls = itertools.count()
with progress.told_to(lambda share: next(calls) == 30 and print("under way", flush=True)):
    app.main()
"""
    process = subprocess.Popen(
        [sys.executable, "-c", reporting, *endless.split()],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    try:
        next(line for line in process.stdout if line.startswith("under way"))
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=30)
    finally:
        process.kill()
    assert process.returncode == 130
    assert "best model so far is saved in m.densa" in out
    assert densa("evaluate m.densa customers.csv --json").json["accuracy"] > 0.8


@pytest.mark.slow
def test_files_as_people_save_them_train_with_only_a_target(densa, data_folder):
    for about in json.loads((data_folder / "wild/wild.json").read_text()):
        path, target = str(data_folder / "wild" / about["file"]), str(about["target"])
        result = densa("train --recipe plain --out m.densa --json", path, "--target", target).json
        assert result["task"] == about["task"], path
        assert densa("predict m.densa --json", path).json["rows"] == about["rows"], path
        assert densa("evaluate m.densa --json", path).json["rows"] == about["rows"], path


@pytest.mark.parametrize(
    ("data", "test", "warned"),
    [
        ("customers.csv", "./customers.csv", True),
        ("customers.csv", "copy.csv", True),
        ("parts", "parts/1.csv", True),
        ("parts/0.csv", "parts/1.csv", False),
    ],
)
def test_testing_on_training_rows_is_warned_of(densa, customers, data, test, warned):
    customers.write_csv("copy.csv")
    Path("parts").mkdir()
    for number, part in enumerate(customers.iter_slices(200)):
        part.write_csv(f"parts/{number}.csv")
    run = densa(f"train {data} --target Churn --hidden 3 --test {test}")
    assert run.status == 0
    assert ("holds training rows" in run.err) == warned
