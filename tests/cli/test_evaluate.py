import html
from pathlib import Path

import polars as pl
import pytest
from sklearn import metrics

import densa as library


def test_the_figures_are_scikit_learns(densa, churn_model, customers):
    result = densa(f"evaluate {churn_model} customers.csv --json").json
    model, y = library.load(churn_model), customers["Churn"].to_numpy()
    predicted = model.predict(customers)
    assert result["confusion"] == metrics.confusion_matrix(y, predicted).tolist()
    assert result["f1_weighted"] == pytest.approx(
        metrics.f1_score(y, predicted, average="weighted")
    )
    assert result["log_loss"] == pytest.approx(metrics.log_loss(y, model.predict_proba(customers)))


def test_labels_in_another_case_score_the_same(densa, churn_model, customers):
    customers.with_columns(pl.col("Churn").str.to_uppercase()).write_csv("loud.csv")
    expected = densa(f"evaluate {churn_model} customers.csv --json").json
    assert densa(f"evaluate {churn_model} loud.csv --json").json == expected


def test_a_label_never_seen_counts_as_an_error(densa, churn_model, customers):
    customers.with_columns(customers["Churn"].scatter([0, 1], "Moved")).write_csv("new.csv")
    run = densa(f"evaluate {churn_model} new.csv --json")
    assert run.json["per_class"][2] == {
        "class": "Moved",
        "precision": 0,
        "recall": 0,
        "f1": 0,
        "rows": 2,
    }
    assert "never saw" in run.err


def test_labels_that_are_all_new_are_refused(densa, churn_model, customers):
    customers.with_columns(pl.col("Churn").replace({"Yes": "left", "No": "stayed"})).write_csv(
        "new.csv"
    )
    assert '"No", "Yes"' in densa(f"evaluate {churn_model} new.csv").error


def test_an_undefined_figure_is_null(densa, churn_model, customers):
    customers.head(1).write_csv("one.csv")
    assert densa(f"evaluate {churn_model} one.csv --json").json["roc_auc"] is None


def test_a_table_without_its_target_is_refused(densa, churn_model, customers):
    customers.drop("Churn").write_csv("new.csv")
    assert '"Churn"' in densa(f"evaluate {churn_model} new.csv").error


def test_a_model_trained_in_python_is_scored_by_its_targets_name(densa, customers):
    X, y = customers.drop("Churn"), customers["Churn"] == "Yes"
    model = library.TabularClassifier(hidden=8, random_state=0).fit(X, y)
    library.save(model, "m.densa")
    X.with_columns(y).write_csv("labelled.csv")
    assert densa("evaluate m.densa labelled.csv --json").json["accuracy"] == model.score(X, y)


@pytest.mark.parametrize(
    ("target", "doubt"), [("Churn", "not clearly above"), ("spend", "no better than that guess")]
)
def test_a_weak_model_gets_the_conclusion_of_its_report(densa, customers, target, doubt):
    customers.with_columns(pl.col(target).shuffle(0)).write_csv("noise.csv")
    train = f"train customers.csv --target {target} --hidden 8 --out m.densa"
    assert doubt not in densa(train).out
    assert doubt in densa(f"{train} --test noise.csv").out
    out = densa("evaluate m.densa noise.csv --report page.html").out
    (sentence,) = [line for line in out.splitlines() if doubt in line]
    assert sentence in html.unescape(Path("page.html").read_text(encoding="utf-8"))


def test_a_stored_threshold_is_mentioned_wherever_it_is_applied(densa, churn_model):
    flags = "--hidden 8 --positive Yes --min-recall 0.99 --out careful.densa --json"
    cut = densa(f"train customers.csv --target Churn {flags}").json["threshold"]["cut"]
    note = f'predicts "Yes" from a probability of {cut:.3g}'
    for command in ("evaluate", "predict --out p.csv"):
        assert note in densa(f"{command} careful.densa customers.csv").err
        assert "threshold" not in densa(f"{command} {churn_model} customers.csv").out
    for command in ("evaluate --json", "predict --json", "predict"):
        run = densa(f"{command} careful.densa customers.csv")
        assert note in run.err
        assert "threshold" not in run.out.partition('"findings"')[0]
