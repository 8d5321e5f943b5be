import re
import subprocess
import sys
from html import unescape
from pathlib import Path

import numpy as np
import polars as pl
import pytest

NETWORK = (
    '{"weights": [[[1.2, -0.8], [-1, 1.5]], [[1.1], [-1.3]]], "biases": [[-0.2, 0.1], [-0.4]]}'
)
CHURN = "customers.csv --target Churn"


def test_search_saves_the_model_that_train_gives_with_the_winning_flags(densa, customers):
    grid = "--hidden 2 --hidden 8,4 --learning-rate 0.01 --learning-rate 0.1"
    run = densa(f"search {CHURN} {grid} --score-all --out best.densa")
    assert "Not used for choosing" in run.out
    flags = run.out.partition("Best: ")[2].splitlines()[0]
    densa(f"train {CHURN} {flags} --out again.densa")
    assert Path("best.densa").read_bytes() == Path("again.densa").read_bytes()


def test_the_command_on_the_page_of_a_search_gives_its_model(densa, customers):
    fixed = "--epochs 7 --batch-size 16 --activation tanh --seed 3 --drop spend --positive No"
    grid = f"--hidden 2 --hidden 8,4 --learning-rate 0.0123456789 {fixed} --miss-cost 2"
    assert densa(f"search {CHURN} {grid} --out best.densa --report r.html").status == 0
    command = re.search(">densa (train [^<]*)<", Path("r.html").read_text("utf-8"))[1]
    assert densa(f"{command} --out again.densa").status == 0
    assert densa("predict again.densa customers.csv") == densa("predict best.densa customers.csv")


@pytest.mark.parametrize(
    ("labels", "flag", "spoken_of"),
    [("yes no", "", "yes"), ("stays gone", "", "gone"), ("yes no", "--positive no", "no")],
)
def test_every_page_of_a_model_speaks_of_one_class(densa, customers, labels, flag, spoken_of):
    common, rare = labels.split()
    is_common = pl.col("age") > 42
    outcome = pl.when(is_common).then(pl.lit(common)).otherwise(pl.lit(rare))
    customers.with_columns(Churn=outcome).write_csv("customers.csv")
    densa(f"train {CHURN} --hidden 4 --epochs 5 {flag} --out m.densa --report train.html")
    for command in ("evaluate", "explain"):
        densa(f"{command} m.densa customers.csv --report {command}.html")
    for name in ("train", "evaluate", "explain"):
        page = unescape(Path(f"{name}.html").read_text("utf-8"))
        assert set(re.findall(r'(?:For|chance of|probability of|to be) "(\w+)"', page)) == {
            spoken_of
        }
        assert "customers.csv</h1>" in page


def test_search_prints_the_promised_json(densa, customers):
    result = densa(f"search {CHURN} --trials 3 --epochs 5 --class-weight balanced --json").json
    assert len(result["trials"]) == 3 and result["best"] == result["trials"][0]
    assert {"hidden", "learning_rate", "epochs", "validation_loss"} <= result["best"].keys()
    assert result["test"]["rows"] == 80


def test_a_diverging_trial_is_a_marked_row(densa, customers):
    rates = "--learning-rate 0.01 --learning-rate 1e4"
    run = densa(f"search customers.csv --target spend --optimizer sgd {rates}")
    (row,) = [line.split() for line in run.out.splitlines() if "diverged" in line]
    assert (run.status, row) == (0, ["100", "10000", "diverged"])


def test_search_says_how_to_give_several_values(densa):
    assert "Repeat the flag" in densa("search sample:wdbc --learning-rate 0.01,0.1").error


def test_search_refuses_to_overwrite_its_input(densa, customers):
    assert "customers.csv" in densa(f"search {CHURN} --out customers.csv").error


def test_compare_ends_with_the_verdict_of_its_json(densa, customers):
    words = f"compare {CHURN} --hidden 4 --folds 3 --repeats 1"
    result = densa(f"{words} --json").json
    assert result["metric"] == "accuracy"
    assert all({"name", "mean", "sd", "seconds"} <= model.keys() for model in result["models"])
    assert densa(words).out.splitlines()[-1] == result["verdict"]


@pytest.mark.parametrize("flag", ["--group", "--time"])
def test_compare_keeps_groups_and_times_from_leaking_the_target(densa, tmp_path, flag):
    # Each visit repeats its patient's reading and outcome, which are unrelated.
    rng = np.random.default_rng(0)
    columns = {
        "patient": np.arange(60),
        "reading": rng.normal(size=60),
        "ill": rng.random(60) < 0.5,
    }
    pl.DataFrame({k: v.repeat(5) for k, v in columns.items()}).write_csv(tmp_path / "visits.csv")
    run = densa(
        f"compare visits.csv --target ill --hidden 2 --folds 3 --repeats 1 {flag} patient --json"
    )
    assert max(model["mean"] for model in run.json["models"]) < 0.75


def test_explain_ranks_the_original_columns(densa, churn_model):
    result = densa(f"explain {churn_model} customers.csv --json").json
    assert {own["column"] for own in result["importances"]} == {"age", "plan", "spend"}
    assert "basic: " in densa(f"explain {churn_model} customers.csv").out


def test_trace_takes_a_network_as_text_or_as_a_file(densa, tmp_path):
    (tmp_path / "net.json").write_text(NETWORK, encoding="utf-8-sig")
    typed = densa("trace --input 1.0,-0.5 --label 1", NETWORK).out
    assert typed == densa("trace net.json --input 1.0,-0.5 --label 1").out
    assert all(figure in typed for figure in ["-1.45", "0.7773", "0.2519", "-0.2227"])
    second = densa("trace net.json --input -0.8,1.2 --svg net.svg --json").json
    assert second["layers"][1]["outputs"] == pytest.approx([0.0241], abs=5e-5)
    assert "<svg" in (tmp_path / "net.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize("row", ["1.0 -0.5", "[1, -0.5]", "[ 1.  -0.5]", "1;-.5", "x2=-0.5, x1=1"])
def test_trace_takes_a_row_as_it_is_pasted(densa, row):
    layers = densa("trace --json", NETWORK, "--input", row).json["layers"]
    assert layers[0]["sums"] == pytest.approx([1.5, -1.45])


@pytest.mark.parametrize("recipe", ["plain", "tuned"])
def test_the_printed_weights_and_values_give_the_printed_sums(densa, recipe):
    densa(f"train sample:churn --recipe {recipe} --hidden 2 --members 1 --epochs 3 --out m.densa")
    printed = densa("trace m.densa sample:churn").out
    table = printed.partition("Layer 1: 2 ")[2].partition("─\n")[2].partition("\n\n")[0]
    *inputs, bias, sums, _ = [line.split() for line in table.splitlines()]
    figures = np.array([cells[-3:] for cells in inputs], float)
    redone = figures[:, 0] @ figures[:, 1:] + np.array(bias[1:], float)
    assert redone == pytest.approx(np.array(sums[1:], float), abs=1e-3)
    assert (inputs[0][0], inputs[-1][0][:8]) == ("days_since_visit", "channel=")


def test_trace_gives_what_predict_does_however_the_row_is_given(densa, churn_model, customers):
    expected = densa(f"predict {churn_model} customers.csv --json").json["predictions"][2]
    _, age, plan, spend, _ = customers.row(2)
    for row in [
        ["customers.csv", "--row", "3"],
        ["--input", f"{age}, {plan}, {spend}"],
        ["--input", f"plan={plan},spend={spend},age={age}"],
        ["--input", ",".join(map(str, customers.row(2)))],
    ]:
        trace = densa(f"trace {churn_model} --json", *row).json
        assert trace["probabilities"]["Yes"] == pytest.approx(expected["probability_Yes"], abs=1e-6)


def test_trace_never_loads_scikit_learn(churn_model):
    words = f"-X importtime -m densa trace {churn_model} customers.csv --label Yes"
    done = subprocess.run([sys.executable, *words.split()], capture_output=True, encoding="utf-8")
    assert "After the step" in done.stdout and "sklearn" not in done.stderr


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("churn.densa", "--input"),
        ("churn.densa --input 1,2", "expects 3"),
        ("churn.densa --input age=40", "lacks"),
        ("churn.densa customers.csv --row 401", "has 400"),
        ("churn.densa customers.csv --member 2", "has 1"),
        ("churn.densa customers.csv --label maybe", '"No", "Yes"'),
        ("churn.densa --input age=40,age=41", '"age" twice'),
        ('{"weights":[[[1]]],"biases":[[0]]} --input one', 'x1 is "one"'),
        ("absent.json --input 1", "absent.json"),
        ("{weights} --input 1", "not JSON"),
        ('{"weights":[[[1]]]} --input 1', "biases"),
        ('{"weights":[[[1]]],"biases":[[0]],"act":1} --input 1', '"act"'),
        ('{"weights":[[[1]]],"biases":[[0]],"output":[]} --input 1', "output"),
        ('{"weights":[[1,2]],"biases":[[0]]} --input 1', "matrix"),
    ],
)
def test_trace_names_what_is_wrong(densa, churn_model, words, cause):
    assert cause in densa(f"trace {words}").error
