import re
import subprocess
import sys
import warnings
from html import unescape

import matplotlib
import numpy as np
import polars as pl
import pytest
from sklearn import metrics

import densa
from densa.analysis.evaluation import PartToScore, evaluate_parts
from densa.analysis.guesses import Labelled


def html_of(result):
    with warnings.catch_warnings(action="error"):
        return result._repr_html_()


def sections_of(result):
    """For each title, the words and figures under it."""
    sections = re.findall(r"<section.*?</section>", html_of(result), re.DOTALL)
    texts = [[unescape(s) for s in re.findall(r">([^<]*[^<\s])<", own)] for own in sections]
    return {title: rest for title, *rest in texts}


def conclusion_of(result):
    return unescape(re.search('class="conclusion">(.*?)<', html_of(result))[1])


def fitted(X, y, kind=densa.TabularClassifier):
    with warnings.catch_warnings(action="ignore"):
        return kind(hidden=4, learning_rate=0.01, epochs=20, random_state=0).fit(X, y)


@pytest.mark.filterwarnings("ignore:sample.churn is synthetic")
def test_the_plots_carry_the_figures_of_scikit_learn():
    table = densa.read_table("sample:churn")
    X, y = table.drop("churned"), table["churned"]
    model = fitted(X, y)
    sections, probabilities = sections_of(densa.evaluate(model, X, y)), model.predict_proba(X)[:, 1]
    counts = metrics.confusion_matrix(y, model.predict(X)).ravel()
    assert sections["Confusion matrix"][-4:] == list(map(str, counts))
    assert f"yes (AUC {metrics.roc_auc_score(y, probabilities):.3f})" in sections["ROC curve"]
    precision = metrics.average_precision_score(y, probabilities, pos_label="yes")
    assert f"yes (AP {precision:.3f})" in sections["Precision and recall"]
    assert "Calibration" in sections
    assert "Decision boundary" not in sections


def test_a_regressor_of_two_columns_gets_residuals_a_surface_and_their_correlation():
    X = np.random.default_rng(0).multivariate_normal([0, 50], [[1, -6], [-6, 100]], 300)
    y = X[:, 0] * 1e6
    sections = sections_of(densa.evaluate(fitted(X, y, densa.TabularRegressor), X, y))
    assert {"Residuals", "Predicted against actual", "Prediction surface"} < set(sections)
    assert f"{np.corrcoef(X.T)[0, 1]:.2f}" in sections["Feature correlation"]


@pytest.mark.slow
def test_rows_given_by_position_or_in_another_order_get_the_same_boundary(marked_up):
    model, X, y = marked_up
    pages = {html_of(densa.evaluate(model, rows, y)) for rows in (X, X.to_numpy(), X[:, ::-1])}
    assert len(pages) == 1
    assert "Decision boundary" in pages.pop()


def test_plots_of_a_streamed_table_say_that_they_show_a_sample(marked_up, monkeypatch):
    model, X, y = marked_up
    monkeypatch.setattr("densa.analysis.outcomes.sample_size", lambda row_bytes: 50)
    blocks = [Labelled(X[n : n + 80], y[n : n + 80].to_numpy()) for n in range(0, len(y), 80)]
    sections = sections_of(evaluate_parts([PartToScore(model._model, blocks)]))
    assert "Of 200 rows scored, a sample of 50" in sections["ROC curve"][0]
    assert sum(map(int, sections["Confusion matrix"][-4:])) == 200


def test_a_model_no_better_than_guessing_is_called_so(marked_up):
    model, X, y = marked_up
    assert "not clearly above" not in conclusion_of(densa.evaluate(model, X, y))
    shuffled = densa.evaluate(model, X, y.shuffle(seed=0))
    assert "has decayed" in conclusion_of(shuffled)
    assert "not clearly above" in shuffled._repr_html_().partition("<section")[0]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
@pytest.mark.parametrize("kind", [densa.TabularClassifier, densa.TabularRegressor])
@pytest.mark.parametrize("rows", [1, 2, 60])
@pytest.mark.parametrize(
    "columns",
    [
        {"a": [1.0, None, 3.0] * 20, "b": [None, 2.0, 5.0, 5.0] * 15},
        {"a": [1e150, -1e150, 0.0] * 20, "b": [1e-150, 3e-150] * 30},
        {"plan": ["x", "y", "z"] * 20},
        {"day": ["2024-01-05", "2024-03-09", "2025-07-01"] * 20, "n": [1, 2] * 30},
    ],
    ids=["missing", "extreme", "no numbers", "dates"],
)
def test_awkward_tables_still_get_their_pages(kind, rows, columns):
    X, y = pl.DataFrame(columns), np.arange(60) % 3
    model = fitted(X, y, kind)
    pages = [densa.evaluate(model, X[:rows], y[:rows]), densa.trace(model, X[0], y[0])]
    for result in pages + ([densa.explain(model, X[:rows], y[:rows])] if rows > 1 else []):
        assert not re.search(r"\b(nan|inf)\b", re.sub('"data:[^"]*"', "", html_of(result)))


def test_a_class_that_the_model_never_saw_is_in_the_confusion_matrix(marked_up):
    model, X, y = marked_up
    with pytest.warns(densa.DensaWarning, match="never saw"):
        evaluation = densa.evaluate(model, X, ["new", *y[1:]])
    assert "new" in sections_of(evaluation)["Confusion matrix"]


@pytest.mark.slow
def test_of_many_classes_the_most_confused_are_drawn():
    y = np.arange(400) % 40
    X = np.eye(40)[y]
    model = densa.TabularClassifier(hidden=(), learning_rate=0.1, random_state=0).fit(X, y)
    words = sections_of(densa.evaluate(model, X, np.where(y == 39, 38, y)))["Confusion matrix"]
    assert "30 of 40 classes" in words[0]
    assert {"38", "39"} < set(words)
    assert "37" not in words


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
def test_a_search_shows_every_cell_and_marks_what_diverged():
    X = np.random.default_rng(0).normal(size=(200, 3))
    grid = {"hidden": [2, 8], "learning_rate": [0.01, 1e4], "optimizer": "sgd", "epochs": 20}
    search = densa.search(X, abs(X).sum(axis=1), grid)
    sections = sections_of(search)
    assert sections["Size by rate"].count("diverged") == 2
    assert f"{search.best.validation_loss:.4g}" in sections["Size by rate"]
    assert "best epoch" in sections["Loss by epoch"]
    assert "learning_rate=0.01" in conclusion_of(search)


@pytest.mark.slow
def test_a_comparison_leads_with_its_verdict(marked_up):
    comparison = densa.compare(*marked_up[1:], {"hidden": 4}, folds=3, repeats=1)
    assert conclusion_of(comparison) == comparison.verdict
    assert {model.name for model in comparison.models} < set(sections_of(comparison)["Models"])


def test_an_explanation_leads_with_the_column_that_decides():
    X = pl.DataFrame({"noise": np.sin(np.arange(300)), "plan": ["basic", "plus", "pro"] * 100})
    y = X["plan"] == "pro"
    explanation = densa.explain(fitted(X, y), X, y)
    assert conclusion_of(explanation).startswith('The model leans most on "plan"')
    assert {"basic", "plus", "pro"} < set(sections_of(explanation)["Response curves"])


def test_a_trace_shows_its_drawing_and_the_gradients_worked_by_hand(worked_example):
    trace = densa.trace(worked_example, [1.0, -0.5], 1)
    assert "0.7773" in conclusion_of(trace)
    assert "0.7773" in sections_of(trace)["The forward pass"]
    assert "-0.2227" in sections_of(trace)["Layer 2: gradients"]


def test_the_users_matplotlib_settings_neither_change_a_page_nor_are_changed(marked_up):
    evaluation = densa.evaluate(*marked_up)
    usual = html_of(evaluation)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert html_of(evaluation) == usual
        assert matplotlib.rcParams["font.size"] == 30


def test_what_is_no_result_is_refused_and_an_older_page_is_kept(marked_up, tmp_path):
    page = tmp_path / "page.html"
    page.write_text("older")
    with pytest.raises(densa.DensaError, match="not a TabularClassifier"):
        densa.write_report(marked_up[0], page)
    assert page.read_text() == "older"


@pytest.mark.slow
def test_matplotlib_waits_for_a_page_and_pyplot_is_never_loaded():
    script = """if True:
        import sys, densa
        densa.Network.random([2, 1])._repr_svg_()
        assert not {"matplotlib", "jinja2", "sklearn"} & set(sys.modules)
        X, y = [[n, n % 7] for n in range(40)], [n > 20 for n in range(40)]
        result = densa.evaluate(densa.TabularClassifier(hidden=2).fit(X, y), X, y)
        assert not {"matplotlib", "jinja2"} & set(sys.modules)
        result._repr_html_()
        assert "matplotlib" in sys.modules and "matplotlib.pyplot" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.slow
def test_the_terminal_loads_neither_matplotlib_nor_jinja2():
    script = """if True:
        import sys, densa
        from densa.report.render import terminal_lines
        X, y = [[n, n % 7] for n in range(40)], [n > 20 for n in range(40)]
        search = densa.search(X, y, {"hidden": [2, 3], "epochs": 2}, n_jobs=1)
        comparison = densa.compare(X, y, {"hidden": 2, "epochs": 2}, folds=2, repeats=1, n_jobs=1)
        others = [f(search.model, X, y) for f in (densa.evaluate, densa.explain)]
        for result in [search, comparison, densa.trace(search.model, X[0], y[0]), *others]:
            assert list(terminal_lines(result, 80))
        assert not {"matplotlib", "jinja2"} & set(sys.modules)
    """
    subprocess.run([sys.executable, "-c", script], check=True)
