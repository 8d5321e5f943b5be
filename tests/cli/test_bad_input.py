import errno
import os
from pathlib import Path

import pytest

ROWS = "".join(f"{row * 7 % 11},{'ab'[row % 2]}\n" for row in range(30))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (bytes(range(256)) * 20, "t.csv"),
        (b"x,y\n", "no rows"),
        (b"x,y\n" + ROWS.replace("b", "a").encode(), "one class"),
        (b"x,y\n1,a\n2,b\n", "too few rows"),
        (b"x,y\n" + ROWS.encode() + b"inf,a\n", "infinit"),
        (b"x,y\n" + b"1,a\n1,b\n" * 15, "no usable column"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_table_that_cannot_be_learned_from_is_refused(densa, content, cause):
    Path("t.csv").write_bytes(content)
    assert cause in densa("train t.csv --target y --out m.densa").error
    assert not Path("m.densa").exists()


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--target chrun", 'Did you mean "Churn"?'),
        ("--task regression", "not numbers"),
        ("--hidden 2.5", "--hidden"),
        ("--hidden 5,0", "hidden"),
        ("--hidden -1", "hidden"),
        ("--hidden 1000000,1000000", "memory"),
        ("--hidden " + ",".join(["2"] * 1001), "1,000"),
        ("--activation rleu", "relu"),
        ("--recipe fancy", "tuned"),
        ("--learning-rate 0", "rate"),
        ("--learning-rate nan", "rate"),
        ("--learning-rate 1e6 --optimizer sgd --target spend", "rate"),
        ("--epochs 0", "epochs"),
        ("--epochs many", "--epochs"),
        ("--epoch 3", "--epochs"),
        ("--members 0", "members"),
        ("--jobs 0", "jobs"),
        ("--time-limit -1", "time"),
        ("--time-limit 5m", "number of seconds"),
        ("--seed -1", "--seed"),
        ("--test-size 20", "such as 0.2"),
        ("--test-size 0.999", "--test-size"),
        ("--test customers.csv --test-size 0.1", "one of them"),
        ("--test nowhere.csv", "nowhere.csv"),
        ("--time plan", "dates or numbers"),
        ("--time agee", 'Did you mean "age"?'),
        ("--group Churn", "target"),
        ("--positive Maybe --miss-cost 5", '"No", "Yes"'),
        ("--min-recall 0.9", "--positive"),
        ("--positive Yes --min-recall 98", "0.98"),
        ("--miss-cost 5", "--positive"),
        ("--class-weight heavy", "CLASS=WEIGHT"),
        ("--class-weight Maybe=2", '"No", "Yes"'),
        ("--class-weight balanced --target spend", "needs classes"),
    ],
    ids=lambda value: value[:40],
)
def test_a_bad_flag_is_named(densa, customers, flags, cause):
    assert cause in densa(f"train customers.csv --target Churn {flags}").error


def test_a_missing_target_flag_is_asked_for(densa, customers):
    assert "--target" in densa("train customers.csv").error


@pytest.mark.parametrize("out", ["customers.csv", "./customers.csv", "nowhere/m.densa", "."])
def test_a_bad_destination_is_refused_before_training(densa, customers, out):
    before = Path("customers.csv").read_bytes()
    run = densa(f"train customers.csv --target Churn --out {out}")
    assert run.error
    assert run.out == ""
    assert Path("customers.csv").read_bytes() == before


def test_a_full_disk_leaves_the_old_model_whole(densa, churn_model, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(os, "fsync", full)
    run = densa(f"train customers.csv --target Churn --hidden 3 --out {churn_model}")
    assert "space" in run.error
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    ("command", "name", "usual"),
    [
        ("train customers.csv --target Churn --out", "keep.csv", ".densa"),
        ("train customers.csv --target Churn --out", "keep.onnx", ".densa"),
        ("search customers.csv --target Churn --out", "keep.XLSX", ".densa"),
        ("weka -t customers.csv -d", "keep.arff.gz", ".densa"),
        ("export m.densa --out", "keep.parquet", ".onnx"),
        ("export m.densa --out", "keep.densa", ".onnx"),
        ("train customers.csv --target Churn --report", "keep.pdf", ".html"),
        ("evaluate m.densa customers.csv --report", "keep.tsv", ".html"),
        ("trace m.densa customers.csv --svg", "keep.png", ".svg"),
    ],
)
def test_one_format_is_not_written_under_the_name_of_another(
    densa, customers, command, name, usual
):
    Path(name).write_text("precious")
    run = densa(command, name)
    assert run.error.endswith(f"End it in {usual}.")
    assert run.out == ""
    assert Path(name).read_text() == "precious"


@pytest.mark.parametrize("name", ["model", "churn.v2", "churn.csv.model"])
def test_a_model_may_have_no_extension_or_an_unknown_one(densa, customers, name):
    assert densa("train customers.csv --target Churn --hidden 3 --out", name).status == 0
    assert densa(f"predict {name} customers.csv").status == 0


@pytest.mark.parametrize("command", ["predict", "evaluate", "explain", "trace"])
def test_swapped_arguments_are_put_in_order(densa, churn_model, command):
    error = densa(f"{command} customers.csv {churn_model}").error
    assert error.endswith(f"densa {command} {churn_model} customers.csv")


def test_several_columns_are_spoken_of_in_the_plural(densa, churn_model, customers):
    customers.select("plan").write_csv("few.csv")
    assert "Add them" in densa(f"predict {churn_model} few.csv").error
    out = densa("train customers.csv --target Churn --hidden 3 --drop age,plan").out
    assert '"age", "plan": each was dropped' in out
    assert '"customer_id": it names rows' in out


def test_an_unknown_table_format_gets_the_known_ones(densa, churn_model):
    error = densa(f"predict {churn_model} customers.csv --out p.xls").error
    assert ".csv, .tsv, .xlsx or .parquet" in error


@pytest.mark.parametrize("form", ["2023-01-{}", "{}/01/2023", "Jan {} 2023 08:30", "08:{}"])
def test_a_target_of_dates_is_refused_unless_classes_are_asked_for(densa, form):
    rows = "".join(f"{row % 5 / 2},{form.format(20 + row % 5)}\n" for row in range(50))
    Path("t.csv").write_text(f"x,y\n{rows}")
    train = "train t.csv --target y --hidden 3"
    assert "holds dates or times" in densa(train).error
    assert "holds dates or times" in densa(f"{train} --task regression").error
    assert densa(f"{train} --task classification").status == 0


def test_repeats_are_not_ignored_in_silence(densa, customers):
    # Too few folds end the run before any fit.
    compare = "compare customers.csv --target Churn --time age --folds 1"
    assert "--repeats is ignored" in densa(f"{compare} --repeats 3").err
    assert "--repeats" not in densa(compare).err
