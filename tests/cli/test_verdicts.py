"""What a command says of a model is true, and in the measure that its user chose."""

import re
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from sklearn import metrics

TRAIN = "train customers.csv --target Churn --hidden 8"


def said(run):
    assert run.status == 0, run.err
    return " ".join(run.out.split())


def predictions(densa, file="customers.csv"):
    return pl.DataFrame(densa(f"predict m.densa {file} --json").json["predictions"])["prediction"]


def noise(rows, seed=0):
    rng = np.random.default_rng(seed)
    return pl.DataFrame(rng.normal(size=(rows, 12))).with_columns(y=rng.integers(0, 2, rows))


@pytest.mark.parametrize(("cost", "constant"), [(5, "every"), (0.2, "no")])
def test_a_cost_is_the_headline_of_train_and_evaluate(densa, customers, cost, constant):
    run = densa(f"{TRAIN} --positive Yes --miss-cost {cost} --out m.densa --report page.html")
    assert "mistakes cost" in said(run)
    page = Path("page.html").read_text(encoding="utf-8")
    assert "mistakes cost" in re.search('class="conclusion">(.*?)<', page)[1]
    (right, false_alarms), (missed, caught) = metrics.confusion_matrix(
        customers["Churn"], predictions(densa)
    )
    least = min(right + false_alarms, cost * (missed + caught))
    words = said(densa("evaluate m.densa customers.csv"))
    assert f"mistakes cost {cost * missed + false_alarms:g} (" in words
    assert f'against {least:g} for calling {constant} row "Yes"' in words
    assert "not clearly" not in words


def test_a_recall_is_the_headline_and_a_shortfall_is_said(densa, customers):
    densa(f"{TRAIN} --positive Yes --min-recall 0.95 --out m.densa")
    recall = metrics.recall_score(customers["Churn"], predictions(densa), pos_label="Yes")
    assert f"recall is {recall:.1%}" in said(densa("evaluate m.densa customers.csv"))
    customers.with_columns(pl.col("Churn").shuffle(seed=0)).write_csv("shuffled.csv")
    words = said(densa("evaluate m.densa shuffled.csv"))
    assert "clearly short of the 95%" in words and "not clearly better than chance" in words


@pytest.mark.parametrize("weights", ["balanced", "yes=3"])
def test_class_weights_count_in_the_headline(densa, customers, weights):
    densa(f"{TRAIN} --class-weight {weights} --out m.densa")
    y, predicted = customers["Churn"], predictions(densa)
    expected = metrics.balanced_accuracy_score(y, predicted)
    if weights != "balanced":
        expected = metrics.accuracy_score(y, predicted, sample_weight=np.where(y == "Yes", 3, 1))
    headline = densa("evaluate m.densa customers.csv --json").json["headline"]
    assert headline["value"] == pytest.approx(expected) and headline["beats_guess"]
    assert f"is {expected:.1%}, against" in said(densa("evaluate m.densa customers.csv"))


@pytest.mark.parametrize("flags", ["--positive 1 --miss-cost 2", "--class-weight balanced"])
def test_noise_is_not_praised_in_any_measure(densa, flags):
    noise(600).write_csv("noise.csv")
    assert "not clearly better" in said(densa(f"train noise.csv --target y --hidden 4 {flags}"))


def test_a_model_that_ranks_a_rare_class_well_is_not_called_a_guess(densa):
    rng = np.random.default_rng(0)
    y = np.arange(20_000) < 20
    pl.DataFrame({"x": rng.normal(size=20_000) + 2 * y, "y": y}).write_csv("rare.csv")
    run = densa("train rare.csv --target y --hidden 4 --epochs 20")
    assert "does tell the classes apart" in said(run) and "--min-recall" in run.out
    assert "no better than" not in run.err


def test_a_table_of_copies_is_split_so_that_none_is_on_both_sides(densa):
    pl.concat([noise(300)] * 5).write_csv("copies.csv")
    words = "train copies.csv --target y --hidden 100 --learning-rate 0.01 --epochs 30"
    assert "rows that are copies of others" in densa(words).err
    test = densa(f"{words} --json").json["test"]
    assert test["accuracy"] < 0.7 and test["rows"] == 60


def test_copies_do_not_make_luck_look_like_skill(densa):
    for seed in range(6):
        pl.concat([noise(150, seed)] * 12).write_csv("copies.csv")
        run = densa("train copies.csv --target y --members 5 --epochs 2")
        assert "no better than a constant" in run.err and "better than chance" not in run.err


def test_test_rows_that_repeat_training_rows_are_counted_and_scored_apart(densa, customers):
    customers[:300].write_csv("train.csv")
    customers[270:].write_parquet("test.parquet")
    customers[300:].write_csv("new.csv")
    words = "train train.csv --target Churn --hidden 8 --out m.densa --test"
    result = densa(f"{words} test.parquet --json").json
    assert "repeated_rows" in [own["code"] for own in result["findings"]]
    repeats = result["test"]["repeats"]
    accuracy = (predictions(densa, "new.csv") == customers["Churn"][300:]).mean()
    assert repeats["rows"] == 30 and repeats["without"]["accuracy"] == pytest.approx(accuracy)
    without = f"Without them: The model is right on {accuracy:.1%} of 100 rows"
    assert without in said(densa(f"{words} test.parquet"))
    customers[:50].write_csv("old.csv")
    assert "says little about new rows" in said(densa(f"{words} old.csv"))
    assert "repeat" not in said(densa(f"{words} new.csv"))


def test_rows_that_are_equal_by_chance_are_no_repeats(densa):
    noise(1_000).select((pl.nth(range(7)) > 0), y=pl.nth(0) > 0).write_csv("flags.csv")
    assert "repeat" not in said(densa("train flags.csv --target y --hidden 4 --epochs 5"))


def test_too_few_folds_are_said_to_be(densa):
    verdict = densa("compare sample:churn --hidden 16,8 --repeats 1 --folds 3 --json").json[
        "verdict"
    ]
    assert "3 folds are too few" in verdict and "--folds 5 --repeats 4" in verdict


def test_counts_are_compared_by_deviance_and_every_model_has_the_exposure(densa):
    rng = np.random.default_rng(0)
    x, years = rng.normal(size=400), rng.uniform(0.1, 10, 400)
    claims = rng.poisson(years * np.exp(x / 2))
    pl.DataFrame({"x": x, "years": years, "claims": claims}).write_csv("claims.csv")
    flags = "claims.csv --target claims --loss poisson --exposure years --hidden 4 --folds 2"
    result = densa(f"compare {flags} --repeats 1 --json").json
    means = {model["name"]: model["mean"] for model in result["models"]}
    ideal, constant = (
        metrics.mean_poisson_deviance(claims, years * rate)
        for rate in (np.exp(x / 2), claims.sum() / years.sum())
    )
    assert result["metric"] == "deviance"
    assert means["trivial guess"] == pytest.approx(constant, rel=0.05)
    assert means["Poisson regression"] == pytest.approx(ideal, rel=0.05)
    assert max(means["gradient boosting"], means["densa"]) < 1.5 * ideal
    result = densa(f"search {flags} --learning-rate 0.01 --learning-rate 0.03 --json").json
    assert result["best"]["validation_loss"] == pytest.approx(ideal, rel=0.2)


def test_search_shows_the_chosen_metric_in_its_table_headline_and_page(densa, customers):
    grid = "--hidden 2 --hidden 4 --epochs 9 --folds 2 --score-all --report page.html"
    words = said(densa(f"search customers.csv --target Churn {grid} --metric f1:no"))
    assert 'ranked by validation F1 of "No" over 2 folds' in words
    assert 'the model\'s F1 of "No" is' in words
    assert "validation log-loss" not in Path("page.html").read_text(encoding="utf-8")


def test_predict_and_evaluate_name_a_column_that_moved(densa, customers, churn_model):
    customers.with_columns(pl.col("age") * 1.3).write_csv("later.csv")
    for command in ("predict", "evaluate"):
        assert '"age" is above' in densa(f"{command} {churn_model} later.csv").err
        assert "moved" not in densa(f"{command} {churn_model} customers.csv").err


def test_plain_names_an_input_that_one_wild_value_flattens(densa, customers):
    assert "swamp" not in densa(TRAIN).err
    customers.with_columns(customers["age"].scatter(range(2), [999999, 40])).write_csv("wild.csv")
    run = densa("train wild.csv --target Churn --recipe plain --test-size 0 --members 2")
    assert '"age" (999999)' in run.err and "--recipe tuned" in run.err
    assert "swamp" not in densa("train wild.csv --target Churn --members 2 --epochs 3").err


def test_an_ordinary_run_says_nothing_that_reads_as_a_fault(densa, customers):
    prices = [f"${value:,.0f}" for value in (customers["spend"] * 2.5).round() * 100]
    customers.with_columns(spend=pl.Series(prices)).write_csv("prices.csv")
    run = densa("train prices.csv --target Churn --members 2")
    assert "warning" not in run.err and "limit" not in said(run)
    assert not any("<bool>" in densa(f"{command} --help").out for command in ("", "train"))
