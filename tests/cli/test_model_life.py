"""`inspect MODEL` and `train --like MODEL`."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest

import densa as library

SAVED = Path(__file__).parents[1] / "model" / "saved"
QUICK = "--recipe tuned --hidden 6 --members 2 --epochs 6"
OLD = (
    f"--target paid {QUICK} --drop note --categorical branch --weight w --increasing late "
    "--positive no --min-recall 0.8 --class-weight no=2 --missing=-9 --seed 5 --test-size 0.3"
)


def loans(seed, count=400):
    random = np.random.default_rng(seed)
    late = random.integers(6, size=count)
    return pl.DataFrame(
        {
            "id": range(1000 * seed, 1000 * seed + count),
            "late": late,
            "income": np.where(np.arange(count) % 20, random.normal(50, 9, count).round(1), -9),
            "branch": random.choice(["1.1", "1.10", "2", "3"], count),
            "opened": np.datetime64("2020-01-01") + random.integers(200, size=count),
            "note": random.choice(["a", "b"], count),
            "w": random.uniform(1, 2, count),
            "paid": np.where(random.random(count) < 0.05 + 0.12 * late, "no", "yes"),
        }
    )


@pytest.fixture
def old(densa):
    loans(0).write_csv("old.csv")
    return densa(f"train old.csv {OLD} --out old.densa --json").json


def test_inspect_says_what_a_model_is(densa, old):
    card, table = densa("inspect old.densa --json --report card.html").json, loans(0)
    assert (card["target"], card["rows"], card["version"]) == ("paid", 400, library.__version__)
    assert (card["test"], card["roles"]) == (old["test"], {"weight": "w"})
    assert card["threshold"]["cut"] == library.load("old.densa").threshold_
    assert [own["code"] for own in card["findings"]] == [own["code"] for own in old["findings"]]
    assert set(card["left_out"]) == {"id", "note", "w"}
    inputs = {own["name"]: own for own in card["inputs"]}
    incomes = table["income"].filter(table["income"] != -9)
    assert [inputs["income"][end] for end in ("low", "high")] == [incomes.min(), incomes.max()]
    assert inputs["opened"]["high"] == str(table["opened"].max())
    assert sorted(inputs["branch"]["levels"]) == ["1.1", "1.10", "2", "3"]

    [curve] = card["constraints"]  # It is of "no", which is the first class.
    assert (curve["column"], curve["direction"], curve["values"][-1]) == ("late", "increasing", 5)
    model = library.load("old.densa")
    ends = [model.predict_proba(table.with_columns(late=n))[:, 0].mean() for n in (0, 5)]
    assert [curve["predictions"][n] for n in (0, -1)] == pytest.approx(ends, abs=0.05)
    assert min(np.diff(curve["predictions"])) >= 0

    page, text = Path("card.html").read_text(encoding="utf-8"), densa("inspect old.densa").out
    for words in ("120 test rows", "never falls", "to catch 80.0%", library.__version__, "income"):
        assert words in page and words in text
    assert "<svg" in page


@pytest.mark.parametrize("path", sorted(SAVED.glob("version-[12]/*.densa")), ids=lambda x: x.stem)
def test_an_older_file_shows_what_it_has_and_says_that_it_holds_cells(densa, path):
    card = densa("inspect --json --report card.html", str(path)).json
    assert card["inputs"] and (card["rows"], card["test"], card["version"]) == (None, None, None)
    assert [own["code"] for own in card["findings"]] == ["examples"]
    assert card["target"] in densa("inspect", str(path)).out


def test_an_estimators_file_has_its_held_out_scores(densa):
    table = loans(0)
    model = library.TabularClassifier(hidden=3, random_state=0).fit(table[["late"]], table["paid"])
    library.save(model, "m.densa")
    card = densa("inspect m.densa --json").json
    low, high = card["validation"]["log_loss_interval"]
    assert card["test"] is None and low < card["validation"]["log_loss"] < high
    assert "validation rows" in densa("inspect m.densa").out


def test_like_trains_what_the_same_flags_would(densa, old):
    loans(1, 600).write_csv("new.csv")
    assert densa("train new.csv --like old.densa --out like.densa").status == 0
    densa(f"train new.csv {OLD} --out flags.densa")
    assert densa("predict like.densa old.csv").out == densa("predict flags.densa old.csv").out
    assert "would be lost" in densa("train new.csv --like old.densa --out old.densa").error


def test_a_flag_overrides_one_setting(densa, old):
    flags = "--miss-cost 3 --hidden 3 --keep note --drop income --seed 0 --target PAID"
    densa(f"train old.csv --like old.densa {flags} --out new.densa")
    settings = library.load("new.densa").get_params()
    expected = {"min_recall": None, "miss_cost": 3, "hidden": (3,), "random_state": 0}
    assert settings == library.load("old.densa").get_params() | expected
    names = [own["name"] for own in densa("inspect new.densa --json").json["inputs"]]
    assert names == ["late", "branch", "opened", "note"]


def test_like_keeps_kinds_that_the_new_table_would_not_show_and_names_other_columns(densa, old):
    table = loans(1).drop("opened").rename({"note": "Note"})
    words = pl.Series(["unknown", "n.d.", "refused", "ask", "tbd", "see file"] * 50 + [None] * 100)
    table.with_columns(
        income=pl.coalesce(words, pl.col("income").cast(str)),
        id=pl.col("id") % 3,
        extra=pl.col("late") ** 2,
    ).write_csv("new.csv")
    findings = densa("train new.csv --like old.densa --out new.densa --json").json["findings"]
    changed = [own["columns"] for own in findings if own["code"] == "columns_changed"]
    assert changed == [["opened"], ["extra"]]
    kinds = {x["name"]: x["kind"] for x in densa("inspect new.densa --json").json["inputs"]}
    assert kinds == {"late": "number", "income": "number", "branch": "category", "extra": "number"}


def test_like_an_older_file_keeps_its_exposure(densa):
    table, path = (str(SAVED / "version-2" / name) for name in ("customers.csv", "count.densa"))
    assert densa("train --out new.densa", table, "--like", path).status == 0
    card = densa("inspect new.densa --json").json
    assert (card["roles"], card["recipe"]["loss"]) == ({"exposure": "years"}, "poisson")
