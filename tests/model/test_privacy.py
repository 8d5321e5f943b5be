"""What leaves the process, as a file, a pickle or a graph, holds no more than predicting needs."""

import json
import pickle
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal
from safetensors import safe_open

import densa
from densa.cli.app import main
from densa.encoding.encoder import Encoded
from densa.encoding.level_hash import LevelHash
from densa.estimators.tabular import fitted_model
from densa.model.onnx.encoding import _hashes
from densa.model.onnx.graph import Graph
from densa.training.reference import reference_rows

pytestmark = pytest.mark.filterwarnings("ignore::densa.DensaWarning")

MARK = "qzxj"
QUICK = {"recipe": "tuned", "hidden": 8, "members": 2, "epochs": 12, "random_state": 0}
SAVED = sorted(Path(__file__).with_name("saved").glob("version-[12]*/*.densa"))


def command(*words):
    with pytest.raises(SystemExit, match=r"^0$"):
        main(list(map(str, words)))


def parts_of(path):
    with safe_open(path, framework="numpy") as file:
        names = file.keys()
        return json.loads(file.metadata()["densa"]), {name: file.get_tensor(name) for name in names}


def test_no_marked_cell_is_in_the_file_the_pickle_or_the_graph(tmp_path):
    random, count = np.random.default_rng(0), 1200
    x, who = random.normal(size=count), random.integers(240, size=count)
    table = pl.DataFrame(
        {
            "id": [f"{MARK}{n}" for n in range(count)],
            "full name": [f"Ann{n} {MARK.title()}" for n in range(count)],
            "salary": [f"{1000 + n} {MARK}" for n in range(count)],
            "ward": [f"{MARK}-{n % 3}" for n in range(count)],
            "site": [MARK] * count,
            "kontakt": [f"{MARK}{n}@example.org" for n in who],
            "patient_id": [f"{MARK}{n % 40}" for n in who],
            "Bemerkung": [f"{MARK} {n}" if n % 9 == 0 else "none" for n in range(count)],
            "remark": [f"{MARK} was {'glad' if v > 0 else 'sad'} on day {v}" for v in x],
            "x": random.normal(size=count),
            "y": x + random.normal(size=240)[who],
        }
    )
    table.write_csv(data := tmp_path / "t.csv")
    flags = "--target y --drop salary,ward --recipe tuned --hidden 8 --members 2 --epochs 3"
    command("train", data, *flags.split(), "--out", tmp_path / "text")
    command("train", data, *flags.split(), "--drop", "remark", "--out", tmp_path / "m")
    command("export", tmp_path / "m", "--out", tmp_path / "graph")
    model = densa.TabularRegressor(**QUICK).fit(table.drop("y", "salary", "ward"), table["y"])
    assert "remark" in fitted_model(model).encoder.feature_names
    densa.save(model, tmp_path / "saved")
    contents = [(tmp_path / name).read_bytes() for name in ("text", "m", "graph", "saved")]
    contents += map(pickle.dumps, (model, densa.load(tmp_path / "text")))
    assert [MARK.encode() in content.lower() for content in contents] == [False] * 6


@pytest.mark.parametrize(
    ("name", "spelling", "levels"),
    [
        ("from", "Ann.{}@example.org", 300),
        ("customer_id", "{:06}", 60),
        ("tel", "+44 20 7946 0{:03}", 60),
        ("Kunde", "Jürgen 李{}", 300),
    ],
)
def test_a_hashed_entity_is_learned_from_and_served(name, spelling, levels, tmp_path, serve):
    random = np.random.default_rng(0)
    who, effects = random.integers(levels, size=2400), random.normal(size=levels)
    X = pl.DataFrame({name: list(map(spelling.format, who)), "x": random.normal(size=2400)})
    y = effects[who] + random.normal(size=2400) / 10
    model = densa.TabularRegressor(**QUICK | {"epochs": 40}).fit(X[:2000], y[:2000])
    densa.save(model, tmp_path / "m")
    loaded = densa.load(tmp_path / "m")
    assert not any(
        cell in str(parts_of(tmp_path / "m")[0]["encoder"]["codes"]) for cell in X[name][:9]
    )
    assert loaded.score(X[2000:], y[2000:]) > 0.7

    known = X[name][0]
    cells = [*X[name][2000:], known.upper(), f" {known} ", f"{known}é", known[:-1] + "x", "", None]
    new = pl.DataFrame({name: cells, "x": 0.0})
    assert_array_equal(loaded.predict(new), model.predict(new))
    assert_array_equal(pickle.loads(pickle.dumps(model)).predict(new), model.predict(new))
    serve(model).assert_agrees(model, new)
    serve(loaded).assert_agrees(model, new)
    if known.isdigit():  # as pandas reads them
        assert_array_equal(loaded.predict(X.cast({name: pl.Int64})), model.predict(X))


@pytest.mark.parametrize(
    ("name", "spelling", "levels", "is_hashed"),
    [
        ("street", "{}1 Mill Road", 60, True),
        ("Anschrift", "Hauptstraße {}1", 12, True),
        ("Emprunteur", "Ann van Lee{}", 60, True),
        ("Sales rep", "LEE{}, ANN", 3, True),
        ("approved_by", "ann{}", 12, True),
        ("phone", "020 7946 000{}", 4, True),
        ("customer", "kind{}", 3, False),
        ("region", "North Shore{}", 12, False),
        ("product", "Green Tea{}", 60, False),
        ("job_title", "Police Officer{}", 60, False),
    ],
)
def test_names_and_addresses_are_known_by_their_form(name, spelling, levels, is_hashed, tmp_path):
    X = pl.DataFrame({name: [spelling.format(n % levels) for n in range(300)]})
    y = np.random.default_rng(0).normal(size=300) + np.arange(300) % levels
    model = densa.TabularRegressor(hidden=2, members=1, epochs=1, random_state=0).fit(X, y)
    densa.save(model, tmp_path / "m")
    (codes,) = parts_of(tmp_path / "m")[0]["encoder"]["codes"]
    assert (X[name][0] not in codes["levels"]) == is_hashed


@given(
    st.lists(
        st.text(st.characters(min_codepoint=1, codec="utf-8"), min_size=1, max_size=6),
        min_size=2,
        max_size=8,
        unique=True,
    )
)
@settings(max_examples=25)
def test_distinct_levels_have_distinct_hashes_and_onnxruntime_computes_the_same(cells):
    onnxruntime = pytest.importorskip("onnxruntime")
    hashing, graph = LevelHash.of(cells[1:], 0), Graph(["X"])
    strings = graph.flatten(graph.input("X", object, 1))
    graph.output("prediction", _hashes(graph, strings, hashing), np.int64)
    session = onnxruntime.InferenceSession(graph.to_bytes())
    [found] = session.run(None, {"X": np.array(cells, object)[:, None]})
    assert [f"#{number:x}" for number in found] == hashing.hashes(cells)
    assert len(set(found[1:])) == len(cells) - 1


@pytest.mark.parametrize("rows", [12, 60, 900])
def test_no_rows_numbers_stand_together_in_any_array(rows, tmp_path):
    random = np.random.default_rng(rows)
    X = random.normal(size=(rows, 6)) + 2 * random.normal(size=(rows, 1))
    densa.save(densa.TabularRegressor(**QUICK).fit(X, X.sum(axis=1)), tmp_path / "m")
    header, tensors = parts_of(tmp_path / "m")
    centres, spreads = np.array(
        [[x["centre"], x["spread"]] for x in header["encoder"]["numbers"]]
    ).T
    assert "reference.numbers" in tensors
    for name, array in tensors.items():
        # Knots are each column's quantiles in rising order, which says nothing of rows.
        if array.ndim == 2 and not name.endswith("knots"):
            for lines in (array, array.T):
                for table in (X, (X - centres) / spreads):
                    is_held = np.isclose(table[:, None, :, None], lines[:, None], 1e-6, 0).any(-1)
                    assert is_held.sum(axis=-1).max(initial=0) < 2, name
    assert not any(column["examples"] for column in header["encoder"]["columns"])


@pytest.mark.parametrize(("people", "visits"), [(25, 40), (60, 12)])
def test_no_reference_row_is_a_person_of_many_visits(people, visits):
    random = np.random.default_rng(0)
    own = random.normal(size=(people, 5)) + random.normal(size=(people, 1))
    X = np.column_stack([own.repeat(visits, axis=0), random.normal(size=people * visits)])
    reference = reference_rows(Encoded(X, np.empty((len(X), 0), np.int32)), np.arange(6)).numbers
    assert np.isclose(reference[:, None, :5], own).sum(axis=-1).max() < 4


def test_no_pair_with_a_number_is_kept_that_only_one_row_has():
    random = np.random.default_rng(0)
    a, b = random.integers(250, size=6000), random.integers(40, size=6000)
    b = np.where(random.random(6000) < 0.8, (a + b % 3) % 40, b)
    y = random.normal(size=250)[a] + random.normal(size=40)[b] + random.normal(size=(250, 40))[a, b]
    X = pl.DataFrame({"a": [f"a{n}" for n in a], "b": 7 * b})
    encoder = fitted_model(densa.TabularRegressor(**QUICK | {"epochs": 1}).fit(X, y)).encoder
    [levels] = encoder.learned
    keys, counts = np.unique(
        levels.keys_of(encoder.read(X).cells, encoder.by_name)[:, 2], return_counts=True
    )
    assert np.isin(keys[counts > 1], levels.keys).all()
    assert (counts == 1).sum() > 100
    assert not np.isin(keys[counts == 1], levels.keys).any()


@pytest.mark.parametrize("path", SAVED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_an_older_file_loses_its_examples_when_saved_again(path, tmp_path):
    assert any(column["examples"] for column in parts_of(path)[0]["encoder"]["columns"])
    densa.save(densa.load(path), tmp_path / "m")
    assert not any(x["examples"] for x in parts_of(tmp_path / "m")[0]["encoder"]["columns"])


def test_the_findings_of_a_model_name_no_folder_of_its_table(tmp_path):
    (folder := tmp_path / "secret-client").mkdir()
    rows = [f"{x},{'ab'[x % 2]}" for x in range(40)] + ["40,only"]
    (table := folder / "t.csv").write_text("\n".join(["x,y", *rows]))
    (test := folder / "u.csv").write_text("\n".join(["x,y,z", *(f"{x},0" for x in rows), "41,a"]))
    out = tmp_path / "m.densa"
    command("train", table, "--target", "y", "--hidden", 2, "--test", test, "--out", out)
    for name in ("t.csv", "u.csv"):
        assert any(name in own.message for own in densa.load(out).findings_)
    assert b"secret-client" not in out.read_bytes()
