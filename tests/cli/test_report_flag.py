from pathlib import Path

import pytest

TABLE = "customers.csv --target Churn --hidden 4"
COMMANDS = {
    "inspect customers.csv --target Churn": "Distributions",
    f"train {TABLE}": "Loss by epoch",
    "evaluate churn.densa customers.csv": "Confusion matrix",
    f"search {TABLE} --hidden 2": "Size by rate",
    f"compare {TABLE} --folds 2 --repeats 1": "Score against time",
    "explain churn.densa customers.csv": "Response curves",
}


@pytest.mark.slow
@pytest.mark.parametrize(("words", "title"), COMMANDS.items())
def test_a_page_is_written_and_stdout_stays_json(densa, churn_model, words, title):
    assert densa(f"{words} --json --report page.html").json
    assert f"<h2>{title}</h2>" in Path("page.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("words", COMMANDS)
@pytest.mark.parametrize(
    ("page", "cause"), [("nowhere/page.html", "no folder"), ("customers.csv", "also an input")]
)
def test_a_bad_destination_is_refused_before_any_work(densa, churn_model, words, page, cause):
    run = densa(f"{words} --report {page}")
    assert cause in run.error
    assert run.out == ""


def test_a_page_never_replaces_the_model(densa, churn_model):
    assert "also an input" in densa("evaluate churn.densa customers.csv --report churn.densa").error
    assert "both name" in densa(f"train {TABLE} --out same --report ./same").error


def test_with_no_test_rows_the_page_says_validation_and_shows_the_threshold(densa, customers):
    run = densa(f"train {TABLE} --test-size 0 --positive Yes --miss-cost 5 --json --report p.html")
    page, figures = Path("p.html").read_text(encoding="utf-8"), run.json["validation"]
    assert f"On {figures['rows']} validation rows" in page
    assert f"{figures['accuracy']:.2%}" in page
    assert f"from a probability of {run.json['threshold']['cut']:.3g}" in page
