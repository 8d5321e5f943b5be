import json
import warnings
from datetime import datetime, time, timedelta

import numpy as np
import onnx
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import densa
from densa.cli.app import main

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")
PLANS = ["basic", "Pro Plus", "Zürich", "Na", "007", "ÉTÉ", "straße", "東京"]
QUICK = {"epochs": 4, "random_state": 0}


def with_gaps(frame, share=0.1):
    random = np.random.default_rng(1)
    gaps = (np.flatnonzero(random.random(frame.height) < share) for _ in frame.columns)
    return frame.select(
        pl.when(~pl.int_range(pl.len()).is_in(rows.tolist())).then(pl.col(name))
        for name, rows in zip(frame.columns, gaps, strict=True)
    )


@pytest.fixture(scope="module")
def shop():
    """Every kind of column, and a number that depends on them. Some dates are before 1970."""
    random, rows = np.random.default_rng(0), 600
    minutes = random.integers(1_500_000, size=rows).tolist()
    X = pl.DataFrame(
        {
            "age": random.normal(45, 12, rows),
            "reading": 1e9 + random.normal(size=rows),  # lost in a float32
            "plan": random.choice(PLANS, rows),
            "town": [f"town{k}" for k in random.zipf(1.5, rows)],  # many are rare
            "member": random.choice(["yes", "no"], rows),
            "joined": [datetime(1969, 1, 1) + timedelta(minutes=m) for m in minutes],
            "opens": [time(m % 24, m % 60) for m in minutes],
        }
    )
    y = X["age"] / 12 + X["reading"] - 1e9 + (X["plan"] == "basic") + X["joined"].dt.weekday() / 3
    return with_gaps(X), y.to_numpy()


def classes_from(y, labels):
    return np.asarray(labels)[y.argsort().argsort() * len(labels) // len(y)]


def run(words):
    with pytest.raises(SystemExit) as stop:
        main(words.split())
    assert stop.value.code == 0


@pytest.fixture(scope="module")
def regressor(shop, serve):
    model = densa.TabularRegressor(hidden=8, **QUICK).fit(*shop)
    return model, serve(model)


@pytest.mark.parametrize("classes", [0, 2, 3])
@pytest.mark.parametrize(
    "settings",
    [{"members": 2}, {"hidden": ()}, {"hidden": (6, 5), "activation": "tanh", "loss": "squared"}],
    ids=["tuned", "linear", "squared"],
)
def test_onnxruntime_agrees_for_one_row_and_many(shop, serve, settings, classes):
    X, y = shop
    kind = densa.TabularClassifier if classes else densa.TabularRegressor
    model = kind(**settings, **QUICK).fit(
        X, classes_from(y, list("abc")[:classes]) if classes else y
    )
    served = serve(model)
    assert served.facts["kinds"] == dict.fromkeys(X.columns, "category") | {
        "age": "number",
        "reading": "number",
        "joined": "date",
        "opens": "time",
    }
    strange = X.with_columns(plan=pl.lit("new"), town=pl.lit("new"), age=pl.col("age") * 1e30)
    for rows in (X, X[3], strange, X.clear(1)):
        served.assert_agrees(model, rows)
    assert served(X.clear())["prediction"].shape == (0,)


@pytest.mark.parametrize("columns", [["plan"], ["age"], ["joined"]], ids=str)
def test_one_kind_of_column_is_enough_and_gaps_may_be_new(shop, serve, columns):
    X, y = shop[0][columns], shop[1]
    whole = X.to_series().is_not_null().to_numpy()
    model = densa.TabularRegressor(members=1, **QUICK).fit(X.filter(whole), y[whole])
    serve(model).assert_agrees(model, X)


@pytest.mark.parametrize("unit", [1e-150, 1e150])
def test_any_unit_will_do(serve, unit):
    x = np.random.default_rng(0).normal(5, 1, 100)
    X = pl.DataFrame({"x": x * unit, "flag": x > 5})
    for columns in (X, X[["x"]]):
        model = densa.TabularRegressor(hidden=4, **QUICK).fit(columns, x * unit)
        serve(model).assert_agrees(model, columns)


@given(
    st.sampled_from([*PLANS, "NA", "null", "?", "", "7", "7.0", "basic.", "pro", "Zu\u0308rich"]),
    st.sampled_from(["Yes", "TRUE", "1", "0.0", "n", "f", "maybe"]),
    st.sampled_from([str, str.upper, str.lower, str.title]),
    st.text(" ", max_size=2),
    st.text(" ", max_size=2),
)
def test_categories_are_spelled_as_freely_as_in_densa(shop, regressor, plan, member, case, a, b):
    model, served = regressor
    cells = {"plan": pl.lit(a + case(plan) + b), "member": pl.lit(b + case(member) + a)}
    served.assert_agrees(model, shop[0][:2].with_columns(**cells))


@pytest.mark.parametrize("cell", ["Pro  Plus", "basic\t", "\uff42asic", "07"])
def test_the_spellings_that_the_docs_except_count_as_unseen(shop, regressor, cell):
    model, served = regressor
    odd, unseen = (shop[0][:5].with_columns(plan=pl.lit(plan)) for plan in (cell, "new"))
    assert_allclose(served(odd)["prediction"], model.predict(unseen), rtol=1e-5)


@pytest.mark.parametrize("labels", [[3, 7], [False, True], [1.0, 2.0], ["no", "sí"], ["0", "1"]])
@pytest.mark.parametrize("dtype", [None, object])
def test_labels_keep_their_type(shop, serve, labels, dtype):
    X, y = shop[0][["age"]], classes_from(shop[1], np.array(labels, dtype))
    model = densa.TabularClassifier(hidden=2, **QUICK).fit(X, y)
    served = serve(model)
    assert repr(served(X)["prediction"].tolist()) == repr(model.predict(X).tolist())
    assert repr(served.facts["classes"]) == repr(labels)


def test_a_column_may_have_the_name_of_an_output_or_an_inner_tensor(shop, serve):
    names = ["prediction", "prediction_input", "probabilities", "Concat_1", "constant_2", "é /"]
    X = pl.DataFrame(np.random.default_rng(0).normal(size=(600, 6)), names)
    model = densa.TabularRegressor(hidden=2, **QUICK).fit(X, shop[1])
    renamed = X.rename({names[0]: "prediction_input_input", names[2]: "probabilities_input"})
    assert_allclose(serve(model)(renamed)["prediction"], model.predict(X), rtol=1e-5)


@pytest.fixture
def shop_file(shop, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X = shop[0].with_columns(
        pl.col("age").fill_null(-200),
        pl.col("plan").fill_null("unknown"),
        id=pl.int_range(pl.len()),
        y=pl.Series(classes_from(shop[1], ["a", "b", "c"])),
    )
    X.write_parquet("shop.parquet")
    return X


def test_a_threshold_and_missing_codes_are_in_the_graph(shop_file, serve, capsys):
    flags = "--positive b --miss-cost 3 --missing -200 --missing unknown --hidden 8 --out m"
    run(f"train shop.parquet --target y {flags}")
    capsys.readouterr()
    run("export m --out m.onnx --json")
    assert json.loads(capsys.readouterr().out)["classes"] == ["a", "b", "c"]
    model, served = densa.load("m"), serve("m.onnx")
    served.assert_agrees(model, shop_file)
    assert "id" not in served.facts["kinds"]
    likeliest = model.classes_[model.predict_proba(shop_file).argmax(axis=1)]
    assert (served(shop_file)["prediction"] != likeliest).any()


@pytest.mark.parametrize("flags", ["", "-c 5 -H 0", "-c 1 -L 0.01 -H 3,2"])
def test_a_model_of_densa_weka_is_exported(shop_file, serve, flags):
    shop_file.drop("id", "opens", "town").insert_column(0, shop_file["id"].sin()).write_csv("s.csv")
    run(f"weka -t s.csv -N 5 -no-cv -d m {flags}")
    run("export m --out m.onnx")
    model = densa.load("m")
    serve("m.onnx").assert_agrees(model, densa.read_table("s.csv", like=model))


@pytest.mark.slow
@pytest.mark.parametrize("recipe", ["tuned", "plain"])
def test_onnxruntime_agrees_on_every_table_of_the_suite(data_folder, serve, recipe):
    for entry in json.loads((data_folder / "suite" / "suite.json").read_text()):
        table = pl.read_parquet(data_folder / "suite" / entry["file"])
        table = table.sample(min(table.height, 3000), seed=0, shuffle=True)
        X, y = table.drop(entry["target"]), table[entry["target"]]
        is_class = entry["task"] == "classification"
        kind = densa.TabularClassifier if is_class else densa.TabularRegressor
        model = kind(recipe, members=2, **QUICK).fit(X[:-200], y[:-200])
        served = serve(model)
        categories = [name for name, own in served.facts["kinds"].items() if own == "category"]
        unseen = X.with_columns(pl.lit("never seen").alias(name) for name in categories[::2])
        for rows in (X, X[-1], with_gaps(X), unseen):
            served.assert_agrees(model, rows)


def test_string_operators_are_told_of_and_only_categories_have_them(tmp_path):
    frame = pl.DataFrame({"x": np.linspace(0, 1, 60), "plan": ["a", "b", "c"] * 20})
    for X, expected in ((frame, True), (frame.to_dummies("plan"), False)):
        model = densa.TabularRegressor(members=1, epochs=30).fit(X, frame["x"] ** 2)
        with warnings.catch_warnings(record=True, action="always") as caught:
            densa.to_onnx(model, tmp_path / "m.onnx")
        kinds = {node.op_type for node in onnx.load(tmp_path / "m.onnx").graph.node}
        assert bool(kinds & {"StringSplit", "StringNormalizer", "LabelEncoder"}) == expected
        assert (
            any('"plan"' in str(w.message) and "OpenVINO" in str(w.message) for w in caught)
            == expected
        )


@pytest.mark.parametrize(("loss", "exposure"), [("absolute", None), ("poisson", "years")])
@pytest.mark.parametrize("recipe", ["tuned", "plain"])
def test_a_median_and_a_count_are_exported(serve, recipe, loss, exposure):
    random = np.random.default_rng(0)
    X = pl.DataFrame({"x": random.normal(size=300), "years": random.uniform(1, 4, 300)})
    model = densa.TabularRegressor(recipe, loss=loss, members=2, epochs=5, random_state=0)
    model.fit(X, random.poisson(X["years"] * np.exp(X["x"])), exposure=exposure)
    serve(model).assert_agrees(model, X * 3)


@pytest.mark.parametrize(
    ("settings", "roles", "columns"),
    [
        ({}, {}, None),
        ({"hidden": (8,)}, {}, ["plan", "member"]),
        ({"loss": "absolute"}, {"time": "day"}, None),
        ({"loss": "poisson"}, {"exposure": "low"}, None),
        ({"loss": "poisson"}, {"exposure": "low"}, ["low", "plan"]),
    ],
)
def test_bounds_agree_with_predict_interval(shop, serve, tmp_path, settings, roles, columns):
    day = np.arange(600) + 0.5
    X = shop[0].with_columns(low=1 + day % 3, day=day)
    X, y = X[columns or X.columns], np.clip(shop[1] + day / 50, 5, None if "time" in roles else 16)
    model = densa.TabularRegressor(members=2, **settings, **QUICK).fit(X, y, **roles)
    densa.to_onnx(model, tmp_path / "m.onnx", confidence_level=0.8)
    served = serve(str(tmp_path / "m.onnx"))
    results = served(X.rename({"low": "low_input"}, strict=False))
    assert served.facts["confidence_level"] == 0.8
    bounds = np.column_stack([results["low"], results["high"]])
    assert_allclose(bounds, model.predict_interval(X, 0.8), rtol=0, atol=1e-3)


def test_a_counts_whole_bounds_agree_with_predict_interval(shop, serve, tmp_path):
    X = shop[0].with_columns(years=np.geomspace(0.01, 30, 600))
    y = np.random.default_rng(0).poisson(X["years"].to_numpy())
    model = densa.TabularRegressor(members=2, loss="poisson", **QUICK).fit(X, y, exposure="years")
    densa.to_onnx(model, tmp_path / "m.onnx", confidence_level=0.8)
    results = serve(str(tmp_path / "m.onnx"))(X)
    gaps = np.abs(
        np.column_stack([results["low"], results["high"]]) - model.predict_interval(X, 0.8)
    )
    assert gaps.max() <= 1 and (gaps > 1e-3).sum() <= 1  # A bound may be rounded the other way.


def test_only_a_table_regressor_has_bounds(tmp_path):
    with pytest.raises(densa.DensaError, match="only a TabularRegressor"):
        densa.to_onnx(densa.Network.random([2, 1]), tmp_path / "m.onnx", confidence_level=0.9)
