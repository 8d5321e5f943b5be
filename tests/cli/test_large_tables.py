import shutil
import tempfile
from functools import partial

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose

from densa.analysis import training
from densa.model.file import load_model
from densa.training import out_of_core

ROWS = 12_000
QUICK = "--hidden 16 --learning-rate 0.01 --epochs 4 --batch-size 64"


def generate(rows, seed=0):
    rng = np.random.default_rng(seed)
    a, b, kind = rng.normal(size=rows), rng.normal(size=rows), rng.choice(list("pqr"), rows)
    amount = 2 * a - b + (kind == "p") + rng.normal(size=rows)
    label = np.where(amount > 0.5, "yes", "no")
    return pl.DataFrame({"a": a, "b": b, "kind": kind, "amount": amount, "label": label})


@pytest.fixture
def table():
    return generate(ROWS).drop("amount")


def write(frame, name):
    frame.write_csv(name) if name.endswith(".csv") else frame.write_parquet(name)


def at(row, value, column):
    return (
        pl.when(pl.int_range(pl.len()) == row).then(pl.lit(value)).otherwise(column).alias(column)
    )


@pytest.mark.parametrize(
    ("name", "target", "flags", "figure"),
    [
        ("t.csv", "label", QUICK, "log_loss"),
        ("t.parquet", "amount", QUICK, "rmse"),
        ("t.parquet", "label", "--recipe tuned --hidden 16 --members 2 --epochs 4", "log_loss"),
    ],
)
def test_a_table_sorted_by_its_target_learns_as_in_memory(
    densa, streamed, name, target, flags, figure
):
    other = "amount" if target == "label" else "label"
    write(generate(ROWS).drop(other).sort(target), name)
    write(generate(8000, seed=1).drop(other), "test.csv")
    command = f"train {name} --target {target} --test test.csv {flags} --json"
    run, in_memory = streamed(command), densa(command).json
    assert f"Streaming {name}" in run.err
    assert (run.json["rows"], run.json["test"]["rows"]) == (ROWS, 8000)
    assert run.json["test"][figure] == pytest.approx(in_memory["test"][figure], rel=0.02)


@pytest.mark.parametrize("data", ["parts", "parts/*/*.parquet"])
def test_a_folder_split_by_its_target_gives_the_model_of_one_file(streamed, table, tmp_path, data):
    table = table.sort("label")
    for (label,), part in table.group_by("label"):
        part.drop("label").write_parquet(f"parts/label={label}/0.parquet", mkdir=True)
    write(table, "t.parquet")
    write(table.sample(1000, seed=0), "test.csv")
    flags = f"--target label --test test.csv {QUICK} --json --out"
    run, whole = streamed(f"train {data} {flags} m"), streamed(f"train t.parquet {flags} whole")
    assert f"Streaming {data}" in run.err
    assert run.json["test"] == whole.json["test"]
    assert streamed(f"predict m {data}").out == streamed("predict whole t.parquet").out


def test_a_pattern_that_the_shell_expanded_is_explained(densa, table):
    for name in ("a.csv", "b.csv"):
        write(table.head(), name)
    assert "b.csv is one file too many" in densa("train a.csv b.csv --target label").error
    assert "unexpected extra argument" in densa("train a.csv label").error


def test_every_labelled_row_is_trained_or_tested_on(streamed, table):
    write(table.with_columns(at(7000, None, "label")), "t.csv")
    run = streamed(f"train t.csv --target label --test-size 0.25 {QUICK} --json")
    assert run.json["rows"] + run.json["test"]["rows"] == ROWS - 1
    assert run.json["test"]["rows"] == pytest.approx(ROWS / 4, rel=0.01)
    assert run.err.count('left out 1 row with no "label"') == 1
    assert streamed(f"train t.csv --target label --test-size 0 {QUICK} --json").json["validation"]


@pytest.mark.parametrize("name", ["t.csv", "t.parquet"])
def test_nothing_is_too_rare_to_be_learned_of(streamed, table, name, tmp_path):
    rare = [at(7001, "maybe", "label"), at(8002, "z", "kind"), at(9003, None, "a")]
    table = table.with_columns(*rare, flag=0).with_columns(at(5004, 1, "flag"))
    write(table.with_columns(running=pl.int_range(1, ROWS + 1)), name)
    run = streamed(f"train {name} --target label {QUICK} --out m")
    assert 'only one row of "maybe"' in run.err
    model = load_model(tmp_path / "m")
    assert model.head.classes.tolist() == ["maybe", "no", "yes"]
    assert {"kind=z", "a=(missing)", "flag"} <= set(model.encoder.input_names)
    assert "running" not in model.encoder.input_names


@pytest.fixture
def split_rows(monkeypatch):
    """Where the rows went, as (sampled, other training rows, their anchors, test rows)."""
    seen, test_blocks = {"others": [], "anchors": []}, training._test_blocks

    def recorded(anchors_for, dataset):
        anchors_of = anchors_for(dataset)

        def record(frame):
            anchors = anchors_of(frame)
            is_trained = anchors != out_of_core._TEST
            seen["others"].append(frame["a"].to_numpy()[is_trained])
            seen["anchors"].append(anchors[is_trained])
            return anchors

        return record

    def recorded_test_blocks(dataset, set_aside):
        blocks = list(test_blocks(dataset, set_aside))
        seen["sample"] = dataset.training.frame["a"].to_numpy()
        seen["test"] = pl.concat(own.frame for own in blocks)["a"].to_numpy()
        return blocks

    for name in ("_by_group", "_by_time"):
        monkeypatch.setattr(out_of_core, name, partial(recorded, getattr(out_of_core, name)))
    monkeypatch.setattr(training, "_test_blocks", recorded_test_blocks)

    def rows(table):
        row_of = {a: row for row, a in enumerate(table["a"])}
        parts = seen["sample"], np.concatenate(seen["others"]), seen["test"]
        sample, others, test = (np.array([row_of[a] for a in part]) for part in parts)
        assert sorted([*sample, *others, *test]) == list(range(ROWS))
        return sample, others, np.concatenate(seen["anchors"]), test

    return rows


@pytest.mark.parametrize("spelling", ["{}", "site {}"])
def test_a_group_stays_on_one_side_of_every_split(streamed, table, split_rows, spelling):
    groups = np.random.default_rng(1).integers(2000, size=ROWS)
    write(table.with_columns(site=pl.Series(map(spelling.format, groups))), "t.csv")
    assert streamed(f"train t.csv --target label --group site {QUICK}").status == 0
    sample, others, anchors, test = split_rows(table)
    assert not {*groups[sample], *groups[others]} & set(groups[test])
    assert len(test) == pytest.approx(ROWS / 5, rel=0.15)
    anchored = np.isin(groups[others], groups[sample])
    assert (groups[sample[anchors[anchored]]] == groups[others[anchored]]).all()
    assert (anchors[~anchored] == out_of_core.NO_ANCHOR).all() and 0 < anchored.mean() < 1


@pytest.mark.parametrize("flags", ["", "--drop day"])
def test_the_latest_rows_are_tested_on(streamed, table, split_rows, flags):
    days = np.random.default_rng(1).integers(10_000, 11_000, ROWS)
    write(table.with_columns(day=pl.Series(days).cast(pl.Date)), "t.csv")
    assert streamed(f"train t.csv --target label --time day {QUICK} {flags}").status == 0
    sample, others, anchors, test = split_rows(table)
    assert max(days[sample].max(), days[others].max()) < days[test].min()
    assert len(test) == pytest.approx(ROWS / 5, rel=0.15)
    assert np.abs(days[others] - days[sample[anchors]]).max() < 15


def test_class_weights_and_thresholds_work_as_in_memory(densa, streamed):
    table = generate(ROWS).with_columns(label=pl.col("amount") > 3.5).drop("amount")
    write(table, "t.parquet")

    def recall(run, flags):
        result = run(f"train t.parquet --target label {QUICK} --json {flags}").json
        return result["test"]["per_class"][1]["recall"]

    balanced = recall(streamed, "--class-weight balanced")
    assert balanced == pytest.approx(recall(densa, "--class-weight balanced"), abs=0.06)
    assert balanced > recall(streamed, "") + 0.15
    assert recall(streamed, "--positive true --min-recall 0.95") > 0.85


@pytest.mark.parametrize("target", ["label", "amount"])
def test_predictions_and_scores_are_those_made_in_memory(densa, streamed, target, tmp_path):
    other = "amount" if target == "label" else "label"
    table = generate(ROWS).drop(other).with_columns(id=pl.format("r{}", pl.int_range(pl.len())))
    write(table.head(1000), "small.csv")
    assert densa(f"train small.csv --target {target} {QUICK} --out m").status == 0
    table = table.with_columns(pl.col("a").cast(pl.String))
    for row in (3000, 11_000):
        table = table.with_columns(at(row, "oops", "a"), at(row, "new", "kind"), at(row, 99.0, "b"))
    write(table.with_columns(at(9000, "maybe" if target == "label" else 0.0, target)), "t.csv")

    run, expected = streamed("predict m t.csv"), densa("predict m t.csv")
    assert (run.out, run.err) == (expected.out, expected.err)
    assert '"a" has 2 cells that are not numbers (line 3002' in run.err
    assert streamed("predict m t.csv --json --out p.parquet").json["rows"] == ROWS
    assert pl.read_parquet("p.parquet").equals(pl.read_csv(expected.out.encode()))

    scores = streamed("evaluate m t.csv --json").json
    for name, figure in densa("evaluate m t.csv --json").json.items():
        if name in ("confusion", "classes", "per_class", "findings"):
            assert scores[name] == figure
        elif name in ("roc_auc", "roc_auc_interval"):
            assert_allclose(scores[name], figure, atol=1e-4)
        elif name == "interval" and figure:  # The width is a sample's, but every row is counted.
            width = pytest.approx(figure["median_width"], rel=0.01)
            assert scores[name] == figure | {"median_width": width}
        elif name == "calibration":  # The bins are a sample's.
            means = [(own["predicted"], own["actual"]) for own in (scores[name], figure)]
            assert_allclose(*means, atol=1e-9)
        elif name == "headline":
            assert scores[name]["beats_guess"] == figure["beats_guess"]
            assert_allclose(scores[name]["interval"], figure["interval"], atol=1e-9)
        elif name in ("then", "drift", "new_rows"):
            assert scores[name] == figure
        else:
            assert scores[name] == pytest.approx(figure, abs=1e-9)


@pytest.mark.parametrize("flags", ["", "--time day"])
def test_a_streamed_series_is_set_beside_each_ones_true_last_season(streamed, flags):
    shop, day = np.tile(np.arange(60), 200), np.arange(200).repeat(60)
    weekly = np.random.default_rng(0).normal(100, 30, (60, 7))
    # A step in each week, after which only the very last week tells the level.
    y = weekly[shop, day % 7] + np.minimum(day // 7, 20) * 10
    dates = np.datetime64("2022-01-01") + day
    pl.DataFrame({"day": dates, "shop": [f"s{n}" for n in shop], "y": y}).write_csv("t.csv")
    baseline = streamed(f"train t.csv --target y {QUICK} {flags} --json").json["test"]["baseline"]
    assert "season" in baseline["name"] and baseline["rmse"] == pytest.approx(0, abs=1e-6)


def test_a_fault_far_down_leaves_no_output(streamed, table, tmp_path):
    write(table.head(500), "small.csv")
    assert streamed(f"train small.csv --target label {QUICK} --out m").status == 0
    write(table.with_columns(at(11_500, np.inf, "b")), "t.csv")
    for out in ("p.csv", "p.parquet"):
        assert "infinity in line 11502" in streamed(f"predict m t.csv --out {out}").error
    assert {path.name for path in tmp_path.iterdir()} == {"small.csv", "t.csv", "m"}


def test_inspect_counts_all_the_rows(densa, streamed, table):
    notes = pl.when(pl.col("a") > 0).then(pl.format("r{}", pl.int_range(pl.len()))).otherwise(None)
    write(table.with_columns(at(7000, None, "b"), at(8000, "NA", "kind"), ref=notes), "t.csv")

    def facts(result):
        return result["rows"], [(c["name"], c["kind"], c["missing"]) for c in result["columns"]]

    assert facts(streamed("inspect t.csv --json").json) == facts(densa("inspect t.csv --json").json)


def test_studies_say_that_they_take_a_sample(streamed, table):
    write(table, "t.parquet")
    for command in (f"search t.parquet --target label {QUICK} --out m", "explain m t.parquet"):
        run = streamed(command)
        assert run.status == 0
        assert "even sample: 1,500 of its 12,000 rows" in run.err


def test_too_little_disk_is_refused_before_any_is_used(streamed, table, tmp_path, monkeypatch):
    write(table, "t.parquet")
    usage = shutil.disk_usage(tmp_path)._replace(free=ROWS * 10)
    monkeypatch.setattr(shutil, "disk_usage", lambda folder: usage)
    monkeypatch.setattr(out_of_core.RowFile, "add", lambda *_: pytest.fail("rows were written"))
    error = streamed(f"train t.parquet --target label {QUICK}").error
    assert f"scratch space, and {tempfile.gettempdir()} has" in error


@pytest.mark.parametrize(
    ("target", "figure", "flags"),
    [
        ("amount", "rmse", ""),
        ("label", "log_loss", ""),
        ("label", "log_loss", "--class-weight yes=3"),
    ],
)
def test_row_weights_work_as_in_memory(densa, streamed, target, figure, flags):
    """Rows of no weight have their inputs negated, and are half of the table."""
    other, weights = "amount" if target == "label" else "label", np.resize([0, 300, 0, 100], ROWS)
    table = generate(ROWS).drop(other).with_columns(w=weights)
    write(table.with_columns(pl.col("a", "b") * (2 * pl.col("w").sign() - 1)), "t.csv")
    write(generate(3000, seed=1).drop(other), "test.csv")
    # A rate that decays, as the noise of a constant one would blur the comparison.
    network = "--recipe tuned --hidden 16 --members 1 --epochs 6"
    command = f"train t.csv --target {target} --test test.csv {network} {flags} --json"
    run, in_memory = streamed(f"{command} --weight w"), densa(f"{command} --weight w").json
    assert "Streaming t.csv" in run.err
    assert run.json["test"][figure] == pytest.approx(in_memory["test"][figure], rel=0.05)
    assert run.json["test"][figure] < 0.6 * run.json["test"]["baseline"][figure]


@pytest.mark.parametrize(("cell", "cause"), [(-1, '"-1'), (None, "empty")])
def test_a_bad_weight_far_down_is_refused(streamed, table, cell, cause):
    write(
        table.with_columns(w=np.resize([1, 2], ROWS)).with_columns(at(11_500, cell, "w")), "t.csv"
    )
    assert cause in streamed(f"train t.csv --target label {QUICK} --weight w --test-size 0").error


def test_a_late_odd_cell_in_a_plain_column_is_read_as_in_a_small_table(densa, streamed):
    rng = np.random.default_rng(0)
    columns = {
        "gap": rng.normal(50, 9, 12_000).round(2).astype(str).tolist(),
        "money": rng.integers(1000, size=12_000).astype(str).tolist(),
        "rooms": rng.integers(1, 4, 12_000).astype(str).tolist(),
    }
    columns["gap"][9000], columns["money"][10_000] = "n/a", "$1,234.50"
    columns["rooms"][6000::4] = ["studio"] * 1500
    pl.DataFrame(columns).write_csv("odd.csv")
    found = [run("inspect odd.csv --json").json["columns"] for run in (densa, streamed)]
    for described in found:
        kinds = [(column["kind"], column["missing"]) for column in described]
        assert kinds == [("number", 1), ("number", 0), ("category", 0)]


def test_evaluate_groups_a_streamed_table_as_in_memory(densa, streamed, table):
    write(table, "t.csv")
    densa(f"train t.csv --target label {QUICK} --epochs 1 --out m.densa")
    command = "evaluate m.densa t.csv --by kind --json"
    counts = [
        [(own["value"], own["rows"]) for own in x(command).json["by"]] for x in (streamed, densa)
    ]
    assert counts[0] == counts[1] == table["kind"].value_counts().sort("kind").rows()


def test_the_guess_knows_nothing_of_held_out_groups(streamed):
    shop, day = np.arange(ROWS) % 10, np.arange(ROWS) // 10
    noise = np.random.default_rng(0).normal(size=ROWS)
    names = np.array(list("abcdefghij"))[shop]
    write(pl.DataFrame({"shop": names, "day": day, "y": 100 * 2.0**shop + noise}), "t.csv")
    run = streamed(f"train t.csv --target y --time day --group shop {QUICK} --epochs 1 --json")
    assert "Streaming" in run.err
    assert run.json["test"]["baseline"]["mae"] > 50  # A shop's own last value is off by about 1.
