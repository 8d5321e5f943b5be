import json
from base64 import b64decode
from datetime import date, datetime, time, timedelta

import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import confusion_matrix

import densa
from densa.analysis.result import as_json
from densa.app.calls import Calls
from densa.cli.embedded import EmbeddedCommands
from densa.io.samples import TOYS

SETTINGS = {
    **{"data": "circles", "seed": 0, "hidden": [4, 3], "activation": "tanh", "loss": "log"},
    **{"scaled": True, "bias": True, "optimizer": "adam", "rate": 0.03, "batch": 16},
    **{"decay": 0, "dropout": 0},
}


@pytest.fixture
def calls():
    return Calls(None, EmbeddedCommands())


def play(calls, until=0, tab="a", action=(), **settings):
    """An answer as the page gets it, once that many epochs are done or training has stopped."""
    answer = calls.play(tab, SETTINGS | settings, **dict(action))
    while answer["frame"]["epoch"] < until and not answer["stopped"]:
        left = until - answer["frame"]["epoch"]
        answer = calls.play(tab, SETTINGS | settings, epochs=left) | {"scene": answer["scene"]}
    return json.loads(json.dumps(as_json(answer), allow_nan=False, default=str))


def downloaded(calls, tmp_path, tab="a"):
    (tmp_path / "m.densa").write_bytes(calls.network(tab).content)
    return densa.load(tmp_path / "m.densa")


def test_the_frame_shows_what_the_downloaded_model_predicts(calls, tmp_path):
    frame = play(calls, 3, data="moons")["frame"]
    model, table = (
        downloaded(calls, tmp_path),
        pl.DataFrame(TOYS["moons"](np.random.default_rng(0))),
    )
    expected = confusion_matrix(table["label"][350:], model.predict(table[350:]))
    assert frame["confusion"] == expected.tolist()

    def pixel_centres(cells):
        margin = 0.06 * (cells.max() - cells.min())
        return np.linspace(cells.min() - margin, cells.max() + margin, 161)[1::2]

    x1, x2 = np.meshgrid(pixel_centres(table["x1"]), pixel_centres(table["x2"])[::-1])
    pixels = model.predict(pl.DataFrame({"x1": x1.ravel(), "x2": x2.ravel()}))
    assert 0.2 < pixels.mean() < 0.8
    assert_array_equal(np.frombuffer(b64decode(frame["classes"]), np.uint8), pixels)


@pytest.mark.parametrize("data", ["circles", "curve", "churn"])
def test_one_row_takes_the_step_that_its_trace_showed(calls, data):
    row = play(calls, 2, data=data)["scene"]["numbers"][7]
    before = play(calls, action={"follow": row}, data=data)["trace"]
    answer = play(calls, action={"step": row, "follow": row}, data=data)
    after, said = answer["trace"], answer["stepped"]
    assert (said["row"], said["loss"], said["loss_after"]) == (
        row,
        before["loss"],
        before["loss_after"],
    )
    assert after["loss"] == pytest.approx(before["loss_after"], rel=1e-4)
    assert after["loss"] != before["loss"]
    for old, new in zip(before["layers"], after["layers"], strict=True):
        assert_allclose(new["parameters"]["weights"], old["stepped"]["weights"], rtol=1e-6)


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
@pytest.mark.parametrize("rows", [60, 2_500])
def test_a_row_has_the_number_that_it_has_in_its_file(calls, rows):
    lines = [f"{n / 4},{n * 7 % 11},{'' if n % 9 == 3 else n % 2}" for n in range(1, rows + 1)]
    file = calls.upload("t.csv", "\n".join(["quarter,other,odd", *lines]).encode())["id"]
    settings = {"data": "table", "table": {"file": file, "target": "odd"}}
    numbers = play(calls, **settings)["scene"]["numbers"]
    assert not any(number % 9 == 3 for number in numbers)
    for number in [*numbers[:3], *numbers[-3:]]:
        trace = play(calls, action={"follow": number}, **settings)["trace"]
        assert (trace["row"], trace["inputs"][0]["raw"]) == (number, number / 4)
        assert trace["place"] == f"line {number + 1} of the file"


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"activation": "relu", "rate": 10}, "rate 10 are too large"),
        ({"optimizer": "sgd", "rate": 1e-6, "hidden": [8], "data": "xor"}, "very small"),
        ({"hidden": [], "rate": 0.003}, "too simple"),
    ],
)
def test_a_network_that_learns_nothing_says_why_and_its_cure_works(calls, settings, words):
    assert play(calls, 5, **settings)["frame"]["stuck"] is None
    answer = play(calls, 100, **settings)
    assert words in answer["frame"]["stuck"]["message"]
    cured = play(calls, 100, "b", **settings | answer["frame"]["stuck"]["changes"])["frame"]
    assert (cured["stuck"], cured["scores"][0] > 0.8) == (None, True)


def test_a_seed_gives_one_run_however_it_is_cut_into_frames(calls):
    whole = play(calls, 12, dropout=0.2)["frame"]
    for epoch in range(1, 13):
        pieces = play(calls, epoch, "b", dropout=0.2)["frame"]
    assert pieces == whole != play(calls, 12, "c", dropout=0.2, seed=1)["frame"]


@pytest.mark.parametrize(
    "change",
    [{"rate": 0.001}, {"optimizer": "sgd"}, {"batch": 1}, {"decay": 0.3}, {"dropout": 0.5}],
    ids=str,
)
def test_a_setting_of_learning_takes_effect_without_a_restart(calls, change):
    play(calls, 2)
    usual, changed = play(calls, 3, "b")["frame"], play(calls, 3, **change)["frame"]
    assert changed["losses"][:2] == usual["losses"][:2]
    assert changed["weights"] != usual["weights"]


@pytest.mark.parametrize("activation", ["relu", "identity"])
@pytest.mark.parametrize("rate", [3, 1000])
def test_divergence_is_explained_and_training_can_go_on(calls, tmp_path, activation, rate):
    settings = {"data": "curve", "optimizer": "sgd", "activation": activation, "scaled": False}
    assert f"diverged: at rate {rate}" in play(calls, 50, rate=rate, **settings)["stopped"]
    assert np.isfinite(downloaded(calls, tmp_path).predict(pl.DataFrame({"x": [1.0]}))).all()
    answer = play(calls, 60, rate=0.01, **settings)
    assert (answer["stopped"], answer["frame"]["scores"][1] < 1) == (None, True)


@pytest.mark.parametrize(
    ("data", "bias", "learns"), [("line", True, True), ("line", False, False), ("xor", True, False)]
)
def test_a_perceptron_needs_a_line_and_a_bias(calls, data, bias, learns):
    frame = play(calls, 20, data=data, bias=bias, activation="step", scaled=False)["frame"]
    assert frame["scores"][0] == 1 if learns else frame["scores"][0] < 0.95


@pytest.mark.parametrize("settings", [{"hidden": [129]}, {"hidden": [2] * 7}, {"data": "a.csv"}])
def test_refused_settings_lose_nothing(calls, settings):
    before = play(calls, 2)["frame"]
    with pytest.raises(densa.DensaError, match=r"at most 6 hidden layers of 128|no data called"):
        play(calls, **settings)
    assert play(calls)["frame"] == before


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
@pytest.mark.parametrize("target", ["kind", "amount"])
def test_any_pair_of_columns_can_be_drawn(calls, tmp_path, target):
    random = np.random.default_rng(0)
    draws = random.integers(20, size=(5, 200)).tolist()
    table = {
        "^amount.*$": [None if n == 3 else 1e6 * n for n in draws[0]],
        "day": [date(2020, 1, 1) + timedelta(n) for n in draws[1]],
        "moment": [datetime(2020, 1, 1) + timedelta(hours=7 * n) for n in draws[2]],
        "clock": [time(n, 30) for n in draws[3]],
        "shop": [None if n == 0 else f"shop {n}" for n in draws[4]],
        "open": random.random(200) < 0.5,
        "kind": random.choice(["a", "b", "c"], 200),
        "amount": random.normal(size=200),
    }
    pl.DataFrame(table).write_parquet(tmp_path / "t.parquet")
    file = calls.upload("t.parquet", (tmp_path / "t.parquet").read_bytes())["id"]
    names = [name for name in table if name != target]
    for x, y in zip(names, [*names[1:], target], strict=True):
        settings = {"data": "table", "table": {"file": file, "target": target}, "x": x, "y": y}
        answer = play(calls, action={"epochs": 1, "follow": 0}, **settings)
        assert [answer["scene"][axis]["name"] for axis in "xy"] == [x, y]
        places = [place for place in answer["scene"]["x"]["places"] if place is not None]
        assert len(places) > 100 and 0 < min(places) < 0.3 and 0.7 < max(places) < 1
        assert len(set(answer["frame"].get("curve") or b64decode(answer["frame"]["shades"]))) > 1


def test_the_first_plot_is_over_the_columns_that_spread_the_rows(calls):
    lines = [f"shop {n % 40},{n % 2},{'abc'[n % 3]},{n * 7 % 31},{n % 7 > 3}" for n in range(200)]
    file = calls.upload("t.csv", "\n".join(["shop,open,zone,age,sold", *lines]).encode())["id"]
    scene = play(calls, data="table", table={"file": file, "target": "sold"})["scene"]
    assert (scene["x"]["name"], scene["y"]["name"]) == ("age", "zone")
