import re
from datetime import date

import numpy as np
import polars as pl
import pytest

import densa
from densa.analysis.inspection import inspect_table
from densa.analysis.training import train_and_test
from densa.cli.app import main
from densa.encoding.reader import ReadOptions
from densa.encoding.table import sample_table
from densa.model.recipe import recipe_of
from densa.training.building import dataset_of_table
from densa.training.fit import FitOptions

pytestmark = pytest.mark.slow

# Each label that is too small, runs off its plot or covers another. Slanted labels lie side by
# side with overlapping boxes, so for them it is the distance between their ends that counts.
ILLEGIBLE = """() => [...document.querySelectorAll("svg")].flatMap(svg => {
  const frame = svg.getBoundingClientRect();
  if (!frame.width) return [];
  const labels = [...svg.querySelectorAll("text")].map(text => {
    const matrix = text.getScreenCTM();
    return {
      words: text.textContent,
      box: text.getBoundingClientRect(),
      pixels: parseFloat(getComputedStyle(text).fontSize) * Math.hypot(matrix.a, matrix.b),
      slanted: Math.abs(matrix.a * matrix.b) > 0.01,
    };
  });
  const shared = (a, b, low, high) => Math.min(a[high], b[high]) - Math.max(a[low], b[low]);
  const collide = (a, b) => a.slanted || b.slanted
    ? a.slanted && b.slanted && Math.hypot(a.box.right - b.box.right, a.box.top - b.box.top) < 10
    : shared(a.box, b.box, "left", "right") > 2 && shared(a.box, b.box, "top", "bottom") > 2;
  const outside = box => box.left < frame.left - 4 || box.right > frame.right + 4
    || box.top < frame.top - 4 || box.bottom > frame.bottom + 4;
  return labels
    .filter(a => a.box.right > innerWidth || a.pixels < 10 || outside(a.box)
      || labels.some(b => a !== b && collide(a, b)))
    .map(a => a.words);
})"""
SCROLLS_SIDEWAYS = "document.documentElement.scrollWidth > innerWidth"


@pytest.fixture
def show(visit, tmp_path):
    def write_and_visit(result, width=1200):
        densa.write_report(result, tmp_path / "page.html")
        return visit(tmp_path / "page.html", width)

    return write_and_visit


def assert_legible(page, widths=(390, 900, 1200)):
    for width in widths:
        page.set_viewport_size({"width": width, "height": 800})
        assert not page.evaluate(SCROLLS_SIDEWAYS)
        assert (width, page.evaluate(ILLEGIBLE)) == (width, [])


def assert_names_are_text(page, names, **widths):
    assert_legible(page, **widths)
    assert page.locator("script, img, b").count() == 0
    assert set(names) <= set(page.locator("svg text").all_text_contents())


def test_a_page_opens_offline_with_its_conclusion_first_and_names_as_text(show, marked_up):
    model, X, y = marked_up
    page = show(densa.evaluate(model, X, y))
    assert f"right on {model.score(X, y):.1%} of 200" in page.locator("p").first.inner_text()
    assert y.name in page.title()
    assert_names_are_text(page, [*X.columns, *model.classes_])


def test_names_stay_text_in_every_other_page(show, marked_up):
    model, X, y = marked_up
    assert_names_are_text(show(densa.explain(model, X, y)), X.columns)
    assert_names_are_text(show(densa.trace(model, X[0], y[0])), X.columns, widths=[1200])
    assert_names_are_text(show(densa.search(X, y, {"hidden": [2, 4]})), model.classes_)
    page = show(densa.compare(X, y, {"hidden": 4}, folds=3, repeats=1))
    assert_names_are_text(page, ["densa", "logistic regression"])
    assert y.name in page.locator("h1").inner_text()


def test_200_columns_and_26_classes_stay_legible(show):
    random = np.random.default_rng(0)
    classes = random.integers(26, size=1000)
    values = random.normal(size=(1000, 200)) + 3 * (classes[:, None] == np.arange(200))
    X = pl.DataFrame(values, [f"a reading with a needlessly long name {n}" for n in range(200)])
    y = [f"the letter {chr(ord('A') + k)}" for k in classes]
    model = densa.TabularClassifier(hidden=32, epochs=30, random_state=0).fit(X, y)

    for result in (densa.evaluate(model, X, y), densa.explain(model, X[:100], y[:100])):
        assert_legible(page := show(result))
    page.get_by_text("The other 192 rows").click()
    assert page.locator("section:has-text('Every column') tbody tr:visible").count() == 200


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
def test_a_large_grid_stays_legible(show, marked_up):
    grid = {"hidden": [*range(1, 17)], "learning_rate": np.geomspace(1e-4, 1, 16), "epochs": 2}
    assert_legible(show(densa.search(*marked_up[1:], grid, trials=60)))


@pytest.mark.parametrize("sizes", [[1, 1], [2, 2, 1], [3, 10, 2], [10, 10, 10]], ids=str)
def test_no_weight_covers_another_in_a_drawing(show, sizes):
    network = densa.Network.random(sizes, output="identity", seed=0)
    page = show(densa.trace(network, np.linspace(-1, 1, sizes[0])))
    assert page.locator("circle").count() == sum(sizes)
    assert page.evaluate(ILLEGIBLE) == []


def test_the_check_of_legibility_sees_each_fault(visit, tmp_path):
    (tmp_path / "bad.html").write_text(
        '<svg width="200" height="100"><text y="20">under</text><text y="22">over</text>'
        '<text y="50" font-size="5">tiny</text><text x="190" y="70">cut off</text>'
        '<text y="90">fine</text></svg>'
    )
    assert visit(tmp_path / "bad.html").evaluate(ILLEGIBLE) == ["under", "over", "tiny", "cut off"]


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
@pytest.mark.parametrize("target", ["</title><b>y</b>", "amount", None])
def test_an_inspection_draws_every_kind_of_column(show, marked_up, tmp_path, target):
    _, X, y = marked_up
    days = pl.date_range(date(2020, 1, 1), date(2030, 1, 1), "1w", eager=True)[:200]
    table = X.with_columns(
        y,
        amount=pl.Series(np.random.default_rng(0).lognormal(10, 2, 200)),
        day=days.shuffle(seed=0),
        shop=pl.Series([f"the shop at number {n % 20} of a long street" for n in range(200)]),
    )
    table.write_parquet(tmp_path / "t.parquet")
    page = show(inspect_table(sample_table(tmp_path / "t.parquet", ReadOptions(), target=target)))
    assert_names_are_text(page, table.columns)


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
@pytest.mark.parametrize("target", ["</title><b>y</b>", "price"])
def test_the_page_of_train_fits_a_phone(show, marked_up, tmp_path, target):
    _, X, y = marked_up
    years = np.random.default_rng(0).integers(1900, 2000, 200)
    table = X.with_columns(y, built=years, price=8_000 * (years - 1895))
    table.write_parquet(path := tmp_path / "t.parquet")
    dataset = dataset_of_table(
        sample_table(path, ReadOptions(), target=target, labelled=True), test_size=0.5
    )
    recipe = recipe_of({"hidden": 3, "learning_rate": 0.02, "epochs": 40})
    page = show(train_and_test(dataset, recipe, FitOptions()))
    assert_names_are_text(page, X.columns[1:])
    assert "up to 19" in page.locator("section:has-text('Which way')").inner_text()


QUESTIONS = [
    f"How satisfied were you with the {what} that our shop gave you on your last visit?"
    for what in ("advice", "service", "prices", "goods")
]
ACCENTED, PERSIAN = "Résilié\xa0!", "مشتری\u200cهای وفادار"  # noqa: RUF001
ANSWERS = ["Customer not retained", "Customer was retained"]
TOO_WIDE = """() => [...document.querySelectorAll(".densa *:not(svg *)")]
  .filter(box => box.checkVisibility() && (box.scrollWidth > box.clientWidth + 1 && box.clientWidth
    || box.getBoundingClientRect().right > innerWidth))
  .map(box => box.tagName + " " + box.textContent.slice(0, 60))"""


@pytest.fixture(scope="module")
def survey(tmp_path_factory):
    random = np.random.default_rng(0)
    marks = random.uniform(1, 5, (300, 4))
    towns = [PERSIAN, *(f"The branch at the {end} end of the high street" for end in "NS")]
    table = pl.DataFrame(marks, QUESTIONS).with_columns(
        pl.Series(ACCENTED, random.choice(towns, 300)),
        pl.Series(PERSIAN, 4e5 * marks[:, 0] + random.normal(0, 2e5, 300)),
        pl.Series("Outcome", np.where(marks[:, 1] + random.normal(size=300) > 3, *ANSWERS)),
    )
    table.write_csv(path := tmp_path_factory.mktemp("survey") / "survey.csv")
    return path


@pytest.mark.parametrize("target", ["Outcome", PERSIAN])
def test_every_page_holds_long_accented_and_right_to_left_names(visit, survey, tmp_path, target):
    table, model = [str(survey), "--target", target], str(tmp_path / "m.densa")
    quick = ["--hidden", "3", "--epochs", "5"]
    commands = [
        ["train", *table, *quick, "--out", model],
        ["inspect", *table],
        ["search", *table, *quick, "--hidden", "2", "--folds", "1"],
        ["compare", *table, *quick, "--folds", "2", "--repeats", "1"],
        ["evaluate", model, str(survey), "--by", ACCENTED, "--against", model],
        ["explain", model, str(survey)],
        ["trace"],
        # LATER
    ]
    for number, command in enumerate(commands):
        path = tmp_path / f"{number}.html"
        if command == ["trace"]:
            row = pl.read_csv(survey).head(1)
            densa.write_report(densa.trace(densa.load(model), row, row[target].item()), path)
        else:
            with pytest.raises(SystemExit, match="0"):
                main([*command, "--report", str(path)])
        page = visit(path)
        for width in (390, 1280):
            page.set_viewport_size({"width": width, "height": 800})
            assert page.evaluate(TOO_WIDE) == [], (command[0], width)
            assert page.evaluate(ILLEGIBLE) == [], (command[0], width)
        words = page.locator(".densa").inner_text()
        assert not re.search(r"\\xa0|\\u200c|\de\+\d", words), command[0]
        key = page.locator("section:has-text('Names in full')").all_inner_texts()
        for cut in re.findall(r"…(.{0,8})", words):
            assert re.match(r" (\[\d+\])", cut)[1] in key[0], command[0]
