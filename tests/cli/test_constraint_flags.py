"""`--increasing` and `--decreasing`, in each command that trains."""

import numpy as np
import polars as pl
import pytest

import densa as package

QUICK = "--target price --members 2 --epochs 8"


@pytest.fixture(autouse=True)
def homes(tmp_path):
    """Prices fall with age, and wave up and down with area."""
    random = np.random.default_rng(0)
    area, age = random.uniform(0, 10, (2, 600))
    price = area + 2 * np.sin(2 * area) - age + random.normal(0, 0.2, 600)
    zone = random.choice(["north", "south"], 600)
    table = pl.DataFrame({"area": area, "age": age, "zone": zone, "price": price})
    table.write_csv(tmp_path / "homes.csv")
    return table


def along_area():
    return pl.DataFrame({"area": np.linspace(-5, 15, 200), "age": 5.0, "zone": "north"})


@pytest.mark.parametrize("command", ["train", "search --hidden 4 --hidden 8 --folds 1"])
def test_a_saved_model_keeps_the_constraints(densa, tmp_path, command):
    assert (
        densa(f"{command} homes.csv {QUICK} --increasing area --decreasing 2 --out m").status == 0
    )
    model = package.load(tmp_path / "m")
    assert model.monotonic_cst == {"area": 1, "age": -1}
    assert np.diff(model.predict(along_area())).min() >= -1e-6


def test_fill_keeps_the_constraint(densa, homes, tmp_path):
    pl.concat([homes, along_area()], how="diagonal").write_csv(tmp_path / "gaps.csv")
    assert densa(f"fill gaps.csv {QUICK} --increasing area --split random --out f.csv").status == 0
    assert np.diff(pl.read_csv(tmp_path / "f.csv")["price"][600:]).min() >= -1e-6


def test_compare_shows_what_a_wrong_constraint_costs(densa):
    flags = f"compare homes.csv {QUICK} --folds 2 --repeats 1 --json"
    runs = densa(flags), densa(f"{flags} --increasing age")
    free, wrong = ({x["name"]: x["mean"] for x in run.json["models"]}["densa"] for run in runs)
    assert wrong > 1.3 * free


def test_a_streamed_table_gets_whitened_partners_that_keep_the_constraint(streamed, tmp_path):
    level, y, area = np.random.default_rng(0).normal(size=(3, 12_000))
    columns = {"a": level, "b": level + 0.01 * y, "area": area, "y": y + np.sin(3 * area) / 4}
    pl.DataFrame(columns).write_csv("large.csv")
    run = streamed("train large.csv --target y --epochs 2 --increasing area --out m --json")
    assert "Streaming" in run.err and run.json["test"]["rmse"] < 0.3
    rows = along_area().with_columns(a=0.1, b=0.1)
    assert np.diff(package.load(tmp_path / "m").predict(rows)).min() >= -1e-6


def test_data_that_runs_the_other_way_is_a_finding(densa):
    findings = densa(f"train homes.csv {QUICK} --increasing area,age --json").json["findings"]
    assert [own["columns"] for own in findings if own["code"] == "against_constraint"] == [["age"]]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--increasing zone", "is read as a category"),
        ("--increasing price", "is the target"),
        ("--increasing age --decreasing age", "cannot be both"),
        ("--decreasing age --drop age", "is left out"),
    ],
)
def test_a_constraint_that_cannot_hold_is_refused(densa, flags, message):
    run = densa(f"train homes.csv {QUICK} {flags}")
    assert run.status != 0 and message in run.err
