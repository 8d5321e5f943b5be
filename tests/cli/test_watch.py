"""`evaluate` as the monthly check: decay, drift, groups, weights and a rival model."""

import html
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import densa as library

QUICK = "--members 3 --epochs 10"


def loans(rows, seed, risk=0.3):
    rng = np.random.default_rng(seed)
    x = rng.random(rows)
    return pl.DataFrame(
        {
            "x": x,
            "idle": rng.normal(size=rows),
            "branch": rng.choice(["east", "north", "west"], rows),
            "amount": 100 + 50 * x + rng.normal(0, 5, rows),
            "bad": np.where(rng.random(rows) < risk * x, "yes", "no"),
        }
    )


def codes(result, level="warning"):
    return [own["code"] for own in result["findings"] if own["level"] == level]


@pytest.fixture
def trained(densa):
    def train(target="bad", flags="", out="m.densa", rows=4_000):
        loans(rows, 0).drop("amount" if target == "bad" else "bad").write_csv("old.csv")
        return densa(f"train old.csv --target {target} {QUICK} {flags} --out {out} --json").json

    return train


def test_a_comparison_on_the_training_rows_of_either_model_is_warned_of(densa):
    for seed, name in enumerate(["old", "new", "fresh"]):
        loans(300, seed).write_csv(f"{name}.csv")
    densa(f"train old.csv --target bad {QUICK} --out old.densa")
    densa("train new.csv --like old.densa --out new.densa")
    for name, whose in [("new", ["the model"]), ("old", ["the other model"]), ("fresh", [])]:
        findings = densa(f"evaluate new.densa {name}.csv --against old.densa --json").json[
            "findings"
        ]
        told = [own["message"] for own in findings if own["code"] == "repeated_rows"]
        assert [own.split("rows that ")[1].split(" learned")[0] for own in told] == whose


def test_a_risen_rate_is_decay_on_every_face(densa, trained):
    test, new = trained()["test"], loans(2_000, 1, risk=0.7)
    new.write_csv("new.csv")
    result = densa("evaluate m.densa new.csv --json --report page.html").json
    model, calibration = library.load("m.densa"), result["calibration"]
    assert result["then"]["log_loss"] == test["log_loss"] and codes(result) == ["decay"]
    assert calibration["predicted"] == pytest.approx(model.predict_proba(new)[:, 1].mean())
    assert calibration["actual"] == pytest.approx((new["bad"] == "yes").mean())
    assert sum(own["rows"] for own in calibration["bins"]) == 2_000
    words = f"but the actual one {calibration['actual']:.1%}"
    run = densa("evaluate m.densa new.csv --strict")
    assert run.status == 3 and words in run.out and "tell the classes apart" not in run.out
    assert words in html.unescape(Path("page.html").read_text(encoding="utf-8"))
    with pytest.warns(library.DensaWarning, match=words):
        assert library.evaluate(model, new, new["bad"]).then == result["then"]


@pytest.mark.parametrize(
    ("target", "flags"),
    [("bad", ""), ("bad", "--class-weight balanced"), ("amount", "--loss absolute")],
)
def test_fresh_rows_raise_no_alarm(densa, trained, target, flags):
    trained(target, flags, rows=600)
    loans(20_000, 1).write_csv("new.csv")
    run = densa("evaluate m.densa new.csv --strict --by branch --json")
    assert codes(run.json) == [] and run.json["drift"] == []


@pytest.mark.parametrize(
    ("change", "sign"),
    [(lambda r: 3, "predicted mean"), (lambda r: r.normal(0, 7, 2_000), "RMSE is")],
)
def test_a_shifted_or_noisier_amount_is_decay(densa, trained, change, sign):
    trained("amount")
    new = loans(2_000, 1)
    new.with_columns(new["amount"] + change(np.random.default_rng(0))).write_csv("new.csv")
    assert sign in densa("evaluate m.densa new.csv").err


def test_an_older_model_is_not_blamed_for_the_bias_of_its_class_weights():
    X, y = (rows := loans(2_000, 0)).select("x"), rows["bad"]
    model = library.TabularClassifier(members=2, class_weight="balanced", random_state=0).fit(X, y)
    model._model = replace(model._model, held_out=None)
    result = library.evaluate(model, X, y)
    assert result.calibration.bias > 0.2 and not result.findings


def test_what_training_lacked_is_an_alarm_only_beyond_chance(densa, trained):
    trained()
    new = loans(2_000, 1)
    for count, level in [(2, "note"), (200, "warning")]:
        new.with_columns(new["branch"].clone().scatter(range(count), "south")).write_csv("new.csv")
        assert "unseen_category" in codes(densa("evaluate m.densa new.csv --json").json, level)


def test_drift_is_data_with_the_column_that_matters_first(densa, trained):
    trained("amount")
    new = loans(2_000, 1).with_columns(pl.col("idle") + 1.5).filter(pl.col("x") > 0.3)
    new.write_csv("new.csv")
    drift = densa("evaluate m.densa new.csv --json").json["drift"]
    assert [own["column"] for own in drift] == ["x", "idle", "prediction"]
    assert drift[2]["now"] == pytest.approx(new["amount"].mean(), abs=1)
    assert densa("predict m.densa new.csv --json").json["drift"] == drift


def test_groups_are_scored_and_the_worse_one_is_named(densa, trained):
    trained("amount")
    new, rng = loans(1_500, 1), np.random.default_rng(0)
    new = new.with_columns(
        amount=new["amount"] + (new["branch"] == "west") * pl.Series(rng.normal(0, 9, 1_500)),
        seen=pl.Series([f"{day}/0{1 + day % 3}/2024" for day in rng.integers(10, 28, 1_500)]),
        desk=pl.Series(rng.choice(["a", "b", ""], 1_500)),
    )
    new.write_csv("new.csv")
    result = densa("evaluate m.densa new.csv --by Branch --json").json
    predicted = new.with_columns(said=library.load("m.densa").predict(new))
    for own in result["by"]:
        rows = predicted.filter(pl.col("branch") == own["value"])
        assert own["rmse"] == pytest.approx(
            metrics.root_mean_squared_error(*rows["amount", "said"])
        )
        assert own["rows"] == rows.height and own["worse"] == (own["value"] == "west")
        assert own["bias_interval"][0] < own["bias"] < own["bias_interval"][1]
    assert "worse_group" in codes(result, "note")

    def values(column):
        groups = densa(f"evaluate m.densa new.csv --by {column} --json").json["by"]
        assert sum(own["rows"] for own in groups) == 1_500
        return [own["value"] for own in groups]

    assert values("seen") == ["2024-01", "2024-02", "2024-03"]
    assert values("desk") == ["a", "b", None] and len(values("x")) == 10
    assert '"branch"' in densa("evaluate m.densa new.csv --by brunch").error


def test_intervals_are_over_the_entities_that_training_found(densa):
    def visits(seed):
        rng, member = np.random.default_rng(seed), np.arange(100).repeat(10)
        x = rng.normal(size=1_000)
        y = x + rng.normal(0, 3, 100)[member] + rng.normal(0, 0.3, 1_000)
        return pl.DataFrame({"member": [f"M{seed}{n:03}" for n in member], "x": x, "y": y})

    visits(0).write_csv("old.csv"), visits(1).write_csv("new.csv")
    densa(f"train old.csv --target y {QUICK} --out m.densa")
    low, high = densa("evaluate m.densa new.csv --json").json["rmse_interval"]
    # For n normal errors it is about exp(2.8 / sqrt(n)): 1.32 for 100, and 1.09 for 1,000.
    assert 1.2 < high / low < 1.6


def test_weights_count_as_in_scikit_learn(densa, streamed, trained):
    trained("amount")
    new = loans(12_000, 1).with_columns(w=pl.col("x") ** 4)
    new.write_csv("new.csv")
    model, w = library.load("m.densa"), new["w"].to_numpy()
    y, said = new["amount"], model.predict(new)
    for result in [
        densa("evaluate m.densa new.csv --weight w --json").json,
        streamed("evaluate m.densa new.csv --weight w --json").json,
        library.evaluate(model, new, y, sample_weight=w).to_dict(),
    ]:
        assert result["r2"] == pytest.approx(metrics.r2_score(y, said, sample_weight=w))
        assert result["baseline"]["guess"] == pytest.approx(np.average(y, weights=w))
    assert "0 or more" in densa("evaluate m.densa new.csv --weight idle").error


def test_a_rival_is_tested_on_the_same_rows(densa, streamed, trained):
    trained(), trained(flags="--drop x", out="blind.densa"), trained("amount", out="other.densa")
    new = loans(12_000, 1)
    new.write_csv("new.csv")
    good, blind = library.load("m.densa"), library.load("blind.densa")
    losses = [metrics.log_loss(new["bad"], own.predict_proba(new)) for own in (good, blind)]
    for against in [
        densa("evaluate m.densa new.csv --against blind.densa --json").json["against"],
        streamed("evaluate m.densa new.csv --against blind.densa --json").json["against"],
        library.evaluate(good, new, new["bad"], against=blind).to_dict()["against"],
    ]:
        assert against["difference"] == pytest.approx(losses[0] - losses[1])
        assert against["better"] is True and against["interval"][1] < 0
        assert against["changed"] == pytest.approx(np.mean(good.predict(new) != blind.predict(new)))
    assert "clearly worse" in densa("evaluate blind.densa new.csv --against m.densa").out
    assert (
        densa("evaluate m.densa new.csv --against m.densa --json").json["against"]["better"] is None
    )
    assert "same target" in densa("evaluate m.densa new.csv --against other.densa").error


def test_drift_is_told_with_no_hash_or_exponent(densa):
    table = loans(600, 0).select(
        "bad", price=(2e6 + 3e6 * pl.col("x")).round(), rep="Ann " + pl.col("branch") + " Lee"
    )
    table.write_csv("old.csv")
    table.filter(pl.col("price") > 4e6, rep="Ann east Lee").write_csv("new.csv")
    densa(f"train old.csv --target bad {QUICK} --out m.densa")
    what = {
        own["column"]: own["what"] for own in densa("predict m.densa new.csv --json").json["drift"]
    }
    assert what["rep"] == "one hashed level" and what["price"].count(",") == 2


def test_the_page_tells_of_a_threshold_once(densa, trained):
    trained(flags="--positive yes --min-recall 0.8", rows=400)
    densa("evaluate m.densa old.csv --report page.html")
    assert Path("page.html").read_text(encoding="utf-8").count("a threshold set in training") == 1
