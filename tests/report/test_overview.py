import re
from html import unescape

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn import metrics
from sklearn.metrics import classification_report, mean_absolute_error, median_absolute_error

from densa.analysis.inspection import inspect_table
from densa.analysis.training import train_and_test
from densa.encoding.reader import ReadOptions
from densa.encoding.table import sample_table
from densa.findings import muted
from densa.model.recipe import recipe_of
from densa.model.thresholds import every_cut
from densa.report.overview import caught_in_top, overview_sections
from densa.report.plotting import page_style
from densa.report.prediction_plots import _precision_recall, _roc
from densa.report.table_plots import _most_related, table_sections
from densa.training.building import dataset_of_table
from densa.training.fit import FitOptions


@pytest.fixture(scope="module")
def shops(tmp_path_factory):
    """Sales rise with the area, and by 30 in the north. The last rows have none."""
    random = np.random.default_rng(0)
    area, region = random.uniform(0, 10, 510), random.choice(["north", "south"], 510)
    sales = 10 * area + 30 * (region == "north") + random.normal(0, 5, 510)
    table = pl.DataFrame({"area": area, "region": region, "noise": random.normal(size=510)})
    table = table.with_row_index("shop_id").with_columns(
        sales=np.append(sales[:500], [np.nan] * 10)
    )
    folder = tmp_path_factory.mktemp("private")
    table.fill_nan(None).write_csv(folder / "sales.csv")
    stars = np.where(sales > 95, "star", "usual")
    table.drop("sales").with_columns(kind=stars).write_csv(folder / "kind.csv")
    return folder


@pytest.fixture(autouse=True)
def _as_on_a_page():
    with page_style(), muted():
        yield


def trained(folder, target):
    table = sample_table(folder / f"{target}.csv", ReadOptions(), target=target, labelled=True)
    recipe = recipe_of({"hidden": 4, "learning_rate": 0.02, "epochs": 60})
    training = train_and_test(dataset_of_table(table, test_size=0.2), recipe, FitOptions())
    return training, {section.title: section for section in overview_sections(training)}


def test_a_page_begins_without_jargon_and_ends_with_the_network(shops):
    with muted():  # One job, as in a command, so that the result has the reader's findings.
        page = unescape(trained(shops, "sales")[0]._repr_html_())
    first, _, engineering = re.split('<h2 class="chapter">', page[page.index("<h1>") :])
    assert 'Predicting "sales" from sales.csv' in first and shops.name not in page
    assert not re.search(r"(?i)epoch|loss|relu|adam|parameter|network", first)
    assert 'Left out "shop_id"' in first and "10 rows" in first
    assert engineering.count("<svg") == 2 and ">region=north<" in engineering


def test_misses_are_in_the_units_of_the_target(shops):
    training, sections = trained(shops, "sales")
    rows = training.evaluation.scored_rows.frame
    given = rows["sales"], training.model.predict(rows)
    mean, half, most, rmse = (float(row[1]) for row in sections["How good it is"].table.rows)
    assert (mean, half) == pytest.approx(
        (mean_absolute_error(*given), median_absolute_error(*given)), rel=1e-3
    )
    assert rmse == pytest.approx(training.evaluation.scores.rmse, rel=1e-3)
    assert np.mean(np.abs(given[0] - given[1]).to_numpy() <= most) == pytest.approx(0.9, abs=0.011)


def test_the_top_rows_hold_what_sorting_them_finds(shops):
    training, sections = trained(shops, "kind")
    rows = training.evaluation.scored_rows.frame
    is_star = (
        rows["kind"].to_numpy()[np.argsort(-training.model.predict_estimates(rows)[:, 0])] == "star"
    )
    found = is_star[:20].sum()
    expected = ["top 20%", "20", str(found), f"{found / is_star.sum():.0%}"]
    assert sections["Acting on the top rows"].table.rows[1] == expected

    star = classification_report(rows["kind"], training.model.predict(rows), output_dict=True)
    _, finds, is_right = sections["How good it is"].table.rows[0]
    assert f"of {is_star.sum()} ({star['star']['recall']:.0%})" in finds
    assert f"({star['star']['precision']:.0%})" in is_right


def test_the_drivers_are_those_that_made_the_target(shops):
    sections = trained(shops, "sales")[1]
    words = re.findall(">([^<]+)</text>", sections["What drives it"].svg)
    assert words[:3] == ["area", "region", "noise"]
    assert list(map(float, words[3:])) == pytest.approx([25, 15, 0], abs=3)
    area, region, _ = sections["Which way"].table.rows
    assert re.fullmatch(r"over [67]\.\d+ \(\+\d\d\)", area[1])
    assert re.fullmatch(r"north \(\+1\d\)south \(-1\d\)", region[1] + region[2])
    assert trained(shops, "kind")[1]["Which way"].table.rows[0][1].startswith("over")


@pytest.mark.parametrize("test_size", [0, 0.2])
def test_text_is_said_to_be_overstated_on_its_own_training_rows(tmp_path, test_size):
    words = np.random.default_rng(0).choice(["good", "bad", "soup", "tea"], (200, 3))
    stars = (words == "good").sum(axis=1) + np.arange(200) / 400
    pl.DataFrame({"note": map(" ".join, words), "stars": stars}).write_csv(tmp_path / "t.csv")
    table = sample_table(
        tmp_path / "t.csv", ReadOptions(text=("note",)), target="stars", labelled=True
    )
    dataset = dataset_of_table(table, test_size=test_size)
    training = train_and_test(dataset, recipe_of({"hidden": 4, "epochs": 20}), FitOptions())
    (note,) = (own.note for own in overview_sections(training) if own.title == "What drives it")
    assert ('overstate "note"' in note) == (test_size == 0)


def test_which_way_tries_every_level_and_the_blanks(tmp_path):
    random = np.random.default_rng(0)
    shares = np.array([8] * 10 + [1, 1]) / 82
    town, age = random.choice(12, 2000, p=shares), random.uniform(20, 70, 2000)
    is_blank = random.random(2000) < 0.1
    price = 50 * (town == 10) - 50 * (town == 11) + 40 * is_blank + age / 10
    table = pl.DataFrame({"town": [f"town {k}" for k in town], "price": price})
    table.with_columns(age=pl.Series(np.where(is_blank, np.nan, age)).fill_nan(None)).write_csv(
        tmp_path / "price.csv"
    )
    ends = {row[0]: row[1:] for row in trained(tmp_path, "price")[1]["Which way"].table.rows}
    assert [end.split(" (")[0] for end in ends["town"]] == ["town 10", "town 11"]
    assert ends["age"][0].startswith("blank (+3")


def test_tied_rows_catch_the_same_in_any_order():
    is_class = np.arange(100) < 20
    for order in (is_class, is_class[::-1]):
        assert caught_in_top(order, np.full(100, 0.2), [10, 50]).tolist() == [2, 10]


def test_an_inspection_draws_each_feature_by_class_and_their_correlation(shops):
    table = sample_table(shops / "kind.csv", ReadOptions(), target="kind")
    sections = {section.title: section for section in table_sections(inspect_table(table))}
    panels = sections["Distributions"].panels
    for name, panel in zip(["area", "region", "noise"], panels, strict=True):
        assert {name, "kind: star", "kind: usual"} < set(re.findall(">([^<]+)</text>", panel))
    r = table.frame.select(pl.corr("area", "noise")).item()
    assert f">{r:.2f}<" in sections["Feature correlation"].svg


def test_an_inspection_draws_a_text_by_its_length(tmp_path):
    notes = ["very " * n + "good" for n in range(40)]
    pl.DataFrame({"note": notes, "stars": np.arange(40) / 8}).write_csv(tmp_path / "t.csv")
    table = sample_table(tmp_path / "t.csv", ReadOptions(text=("note",)), target="stars")
    sections = {section.title: section for section in table_sections(inspect_table(table))}
    (panel,) = sections["Distributions"].panels
    assert ">length of note<" in panel and ">200<" in panel and "very" not in panel


@pytest.mark.slow
@pytest.mark.filterwarnings("error", "ignore::densa.DensaWarning")
@pytest.mark.parametrize("target", [None, "huge", "day", "rare"])
def test_awkward_columns_are_drawn(tmp_path, target):
    columns = {
        "huge": [1e300, -1e300, None, 0.0, 5.0, 6.0, 7.0, 8.0] * 5,
        "day": ["2024-01-05", "9999-12-31", None, "2025-07-01", "2023-02-01"] * 8,
        "clock": ["10:30", "11:45", "23:59", None] * 10,
        "close": [1e15 + n % 7 for n in range(40)],
        "rare": [0] * 33 + [1, 2, 3, 4, 5, 6, 7],
        "flag": [True, False] * 20,
    }
    pl.DataFrame(columns).write_csv(tmp_path / "t.csv")
    page = inspect_table(
        sample_table(tmp_path / "t.csv", ReadOptions(), target=target)
    )._repr_html_()
    assert "Distributions" in page
    assert not re.search(r"\b(nan|inf)\b", re.sub('"data:[^"]*"', "", page))


def test_the_curves_are_scikit_learns():
    rng = np.random.default_rng(0)
    chances = rng.random(300).round(1)
    is_class = rng.random(300) < chances
    counts = every_cut(is_class, chances, 1.0)[1:]
    roc, other = _roc("", *counts), _precision_recall("", *counts)
    assert_allclose(
        [roc.x, roc.y], metrics.roc_curve(is_class, chances, drop_intermediate=False)[:2]
    )
    assert_allclose(
        [other.y[::-1], other.x[::-1]], metrics.precision_recall_curve(is_class, chances)[:2]
    )
    assert roc.area == pytest.approx(metrics.roc_auc_score(is_class, chances))
    assert other.area == pytest.approx(metrics.average_precision_score(is_class, chances))


def test_like_columns_are_neighbours_in_the_heatmap():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(200, 3))[:, np.arange(9) % 3] + rng.normal(0, 0.3, (200, 9))
    order = _most_related(np.corrcoef(values.T), 9)
    assert sorted(order) == list(range(9)) and np.count_nonzero(np.diff(order % 3)) == 2
