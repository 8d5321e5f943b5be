"""A table with text and many levels, through every command and from Python."""

from pathlib import Path

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import densa as library
from densa.model.file import load_model

pytestmark = pytest.mark.filterwarnings("ignore:unseen categories", "ignore:columns have moved")

QUICK = "--members 2 --epochs 10"
WORDS = [a + b + c for a in ("ka", "lo", "mi", "su") for b in ("ran", "te", "vol") for c in "dgpsx"]


def generate(rows):
    """The review, the store and the product each add a variance of 1, and the shelf nothing."""
    random = np.random.default_rng(0)
    picks, (store, product, shelf) = (
        random.integers(60, size=(rows, 6)),
        random.integers(250, size=(3, rows)),
    )
    of_word, of_store, of_product = random.normal(size=(3, 250))
    y = of_word[picks].sum(axis=1) / 6**0.5 + of_store[store] + of_product[product]
    return pl.DataFrame(
        {
            "day": random.permutation(rows) / 7,
            "review": [" ".join(WORDS[n] for n in row) for row in picks],
            "store": [f"S{n}" for n in store],
            "product": product,
            "shelf": [f"H{n}" for n in shelf],
            "y": y + random.normal(0, 0.3, rows),
        }
    )


@pytest.fixture
def table(densa):
    frame = generate(2500)
    frame.write_csv("t.csv")
    frame.head(40).write_csv("few.csv")
    return frame


@pytest.fixture
def model(densa, table):
    run = densa(f"train t.csv --target y {QUICK} --out m.densa --json --report r.html")
    assert run.json["test"]["rmse"] < 0.9
    return library.load("m.densa")


def predictions(run):
    return [row["prediction"] for row in run.json["predictions"]]


def test_a_saved_model_predicts_the_same_by_every_route(densa, table):
    X = table.drop("y")
    fitted = library.TabularRegressor(members=2, epochs=5, random_state=0).fit(X, table["y"])
    library.save(fitted, "m.densa")
    loaded, expected = library.load("m.densa"), fitted.predict(X)
    assert_array_equal(loaded.predict(X.to_pandas()), expected)
    assert_array_equal(predictions(densa("predict m.densa few.csv --json")), expected[:40])
    assert_array_equal([loaded.predict(row)[0] for row in X[:9].to_dicts()], expected[:9])


def test_absent_text_counts_as_empty(densa, table, model):
    few = table.head(40).drop("y")
    expected = model.predict(few.with_columns(review=pl.lit("")))
    without = few.drop("review")
    for X in (without, without.to_dicts()[0], without.rows()):
        with pytest.warns(library.DensaWarning, match='lacks the text column "review"'):
            found = model.predict(X)
        assert_array_equal(found, expected[: len(found)])
    without.write_csv("old.csv")
    run = densa("predict m.densa old.csv --json --reasons 2 --interval 0.9")
    assert run.err.count('lacks the text column "review"') == 1
    assert_array_equal(predictions(run), expected)
    few.drop("store").write_csv("old.csv")
    assert 'lacks the column "store"' in densa("predict m.densa old.csv").error


def test_trace_explain_and_reasons_name_the_columns(densa, table, model):
    row = table.head(1)
    trace = densa("trace m.densa few.csv --row 1 --json").json
    inputs = {own["name"]: own for own in trace["inputs"]}
    for name in ("review: text score", "store: target mean", "product: target mean"):
        own = inputs[name]
        assert own["value"] == pytest.approx((own["raw"] - own["centre"]) / own["spread"], abs=1e-5)
    assert trace["prediction"] == pytest.approx(model.predict(row)[0])

    useful = {"review", "store", "product"}
    explained = densa("explain m.densa few.csv --json --report e.html").json
    assert {own["column"] for own in explained["importances"][:3]} == useful

    rows = table.head(60)
    reasons = library.reasons(model, rows)
    assert_allclose(reasons.base + reasons.values.sum(axis=1), model.predict(rows), atol=1e-4)
    for name, values in zip(reasons.columns, reasons.values.T, strict=True):
        others = [model.predict(rows.with_columns(table[name][[n] * 60])) for n in range(100, 130)]
        effects = model.predict(rows) - np.mean(others, axis=0)
        assert np.std(values - effects) < 0.35 and (values.std() > 0.6) == (name in useful)


def test_compare_gives_the_baselines_the_same_inputs(densa, table):
    table.head(700).select("review", "y").with_columns(
        y=pl.col("review").str.count_matches("ka") + np.linspace(0, 0.1, 700)
    ).write_csv("t.csv")
    run = densa(f"compare t.csv --target y {QUICK} --folds 2 --repeats 1 --json")
    scores = {own["name"]: own["mean"] for own in run.json["models"]}
    assert scores["linear regression"] < 0.4 * scores["trivial guess"]


@pytest.mark.parametrize("flags", ["", "--time day", "--group shelf"])
def test_a_streamed_table_is_learned_from(streamed, densa, flags):
    generate(9000).write_csv("t.csv")
    run = streamed(f"train t.csv --target y {QUICK} {flags} --json")
    assert "Streaming" in run.err
    assert run.json["test"]["rmse"] < 1.2


@pytest.mark.parametrize("classes", [0, 3])
def test_levels_export_to_onnx_and_text_is_refused(densa, table, classes):
    runtime = pytest.importorskip("onnxruntime")
    # The counts and the pairs of levels have effects too.
    kind = np.random.default_rng(1).integers(36, size=2500) ** 2 // 36
    kind[:36] = range(36)
    table = table.with_columns(kind=pl.Series([f"K{n}" for n in kind]))
    y = table["y"] + table.select(pl.len().over("store"))["len"] / 2
    y = (y.rank("ordinal") - 1) * classes // 2500 if classes else y
    table.with_columns(y=y).write_csv("t.csv")
    densa(f"train t.csv --target y {QUICK} --out m.densa")
    assert "--drop review" in densa("export m.densa --out m.onnx").error

    densa(f"train t.csv --target y {QUICK} --drop review --out m.densa")
    assert densa("export m.densa --out m.onnx").status == 0
    assert len(load_model(Path("m.densa")).encoder.joint_levels.counts)
    rows = table.head(40).with_columns(
        store=pl.Series(["new", "", " s7 ", *table["store"][3:40]]),
        product=pl.Series([3, 1e30, None, 2.5, -1, *table["product"][5:40]], dtype=pl.Float64),
    )
    session, model = runtime.InferenceSession("m.onnx"), library.load("m.densa")
    feed = {own.name: rows[own.name].to_numpy()[:, None] for own in session.get_inputs()}
    with pytest.warns(library.DensaWarning):
        expected = model.predict_proba(rows) if classes else model.predict(rows)
    assert_allclose(session.run(None, feed)[-1], expected, atol=1e-4)


def test_the_text_flag_settles_a_doubt(densa):
    sizes = np.arange(400) % 2
    codes = [f"{'XL' if size else 'SM'}-{n}" for n, size in enumerate(sizes)]
    pl.DataFrame({"code": codes, "x": np.sin(np.arange(400)), "y": sizes}).write_csv("t.csv")
    command = f"train t.csv --target y {QUICK} --json"
    assert densa(command).json["test"]["accuracy"] < 0.7
    assert densa(f"{command} --text code").json["test"]["accuracy"] == 1
    for flags in ("--text y", "--text code --drop code", "--text code --categorical code"):
        assert "--text cannot name it too" in densa(f"{command} {flags}").error


def test_text_that_names_rows_is_still_written_beside_predictions(densa, table):
    table.rename({"review": "product name"}).write_csv("t.csv")
    densa(f"train t.csv --target y {QUICK} --out m.densa")
    first = densa("predict m.densa t.csv --json").json["predictions"][0]
    assert first["product name"] == table["review"][0]


def test_a_report_does_not_warn_of_levels_that_only_test_rows_have(densa, table):
    table.with_columns(store="S" + (pl.int_range(2500) // 2).cast(str)).write_csv("t.csv")
    run = densa(f"train t.csv --target y {QUICK} --drop review --report r.html")
    assert run.status == 0 and "unseen categories" not in run.err


def test_blanks_are_filled_from_text_and_levels(densa, table):
    is_blank = np.arange(2500) % 50 == 0
    table.with_columns(y=pl.when(~pl.Series(is_blank)).then("y")).write_csv("t.csv")
    densa(f"fill t.csv --target y {QUICK} --out filled.csv")
    errors = (pl.read_csv("filled.csv")["y"] - table["y"]).to_numpy()[is_blank]
    assert errors.std() < 0.9


def test_an_effect_of_three_columns_together_is_learned_and_exported(densa):
    """Each set of eight cells is a cube of parities, so no column or pair says much of it."""
    runtime, random = pytest.importorskip("onnxruntime"), np.random.default_rng(0)
    cube, bits = random.integers(110, size=9000), random.integers(2, size=(3, 9000))
    effects = random.normal(size=(110, 2, 2))
    y = 2 * (bits.sum(axis=0) % 2) + effects[cube, bits[0], bits[1]] + effects[cube, 0, 0] * bits[2]
    X = pl.DataFrame({k: [f"L{n}" for n in 2 * cube + b] for k, b in zip("abc", bits, strict=True)})
    model = library.TabularRegressor(members=2, epochs=10, random_state=0)
    library.save(model.fit(X[:8500], y[:8500]), "m.densa")
    expected = library.load("m.densa").predict(X[8500:])
    assert np.std(expected - y[8500:]) < 0.7  # the parity alone has a deviation of 1
    assert densa("export m.densa --out m.onnx").status == 0
    feed = {name: X[name][8500:].to_numpy()[:, None] for name in X.columns}
    assert_allclose(runtime.InferenceSession("m.onnx").run(None, feed)[0], expected, atol=1e-4)
