"""Findings of every stage reach every face, in that face's words."""

import ast
import re
import warnings
from concurrent.futures import ThreadPoolExecutor
from html import unescape
from pathlib import Path
from threading import Barrier

import numpy as np
import polars as pl
import pytest

import densa as library
from densa.app.messages import for_page
from densa.cli.embedded import EmbeddedCommands
from densa.findings import muted
from densa.wording import worded_for

ROOT = Path(__file__).parents[2]
ROW = pl.int_range(pl.len())
x, y, plan = map(pl.col, ["x", "y", "plan"])


def table(seed=0):
    random = np.random.default_rng(seed)
    xs, plans = random.uniform(0, 10, 400), random.choice(["basic", "pro"], 400)
    ys = 3 * xs + 10 * (plans == "pro") + random.normal(0, 4, 400)
    return pl.DataFrame({"x": xs, "plan": plans, "y": ys})


def at(rows, value, column):
    return pl.when(ROW.is_in(rows)).then(value).otherwise(column).alias(column.meta.output_name())


# By code: what is done to the table, and the setting that would mend it.
OF_TRAINING = {
    "leak": ({"copy": 2 * y}, "drop"),
    "extreme_target": ({"y": at([7], 1e6, y)}, "loss"),
    "skewed_target": ({"y": (y / 8).exp()}, "loss"),
    "count_target": ({"y": (y / 12).exp().floor().clip(1)}, "loss"),
    "missing_code": ({"x": at([3, 4, 5], -999, x)}, "missing"),
    "extreme_values": ({"x": at([3], 1e9, x)}, "recipe"),
    "invalid_cells": ({"x": at([9], pl.lit("oops"), x.cast(str))}, None),
    "levels_merged": ({"plan": at([1, 2, 3], plan.str.to_uppercase(), plan)}, None),
    "no_better": ({"y": y.shuffle(0)}, None),
    "structure": ({"day": pl.date(2020, 1, 1) + pl.duration(days=ROW), "y": y + ROW / 10}, "split"),
    "plain_recipe": ({}, "recipe"),
}
OF_NEW_ROWS = {
    "unseen_category": {"plan": at([0], pl.lit("gold"), plan)},
    "out_of_range": {"x": at([0], 500, x)},
    "far_from_data": {"x": at([0], 30, x)},
    "unexpected_blank": {"x": at([0], None, x)},
    "drift": {"plan": pl.lit("pro"), "y": y + 10 * (plan == "basic").cast(int)},
    "decay": {"y": y + 20},
}
SETTINGS = {"learning_rate": 0.02, "epochs": 30}
FLAGS = "--target y --task regression --learning-rate 0.02 --epochs 30"


def of_code(findings, code):
    return next(own for own in findings if own["code"] == code)


def assert_a_command_shows(densa, words, code, setting=None):
    """On stderr, in the JSON and at the top of the page; and in the app, without a flag."""
    run = densa(f"{words} --json --report page.html")
    finding = of_code(run.json["findings"], code)
    assert f"{finding['level']}: {finding['message']}" in run.err.splitlines()
    top = unescape(Path("page.html").read_text("utf-8")).partition("<section")[0]
    assert finding["message"] in top
    assert setting is None or f"--{setting} " in finding["message"]

    with worded_for("app"), muted() as findings:
        EmbeddedCommands().run(words.split(), lambda share: None)
        (shown,) = for_page([next(own for own in findings if own.code == code)])
    assert "--" not in shown["message"]
    assert setting is None or setting in [remedy["setting"] for remedy in shown["remedies"]]


def assert_python_warned(caught, findings, code):
    (finding, *_) = [own for own in findings if own.code == code]
    said = [str(own.message) for own in caught if own.category is library.DensaWarning]
    assert str(finding) in said or "does not keep" in finding.message
    assert not any("--" in message for message in said)
    assert {own.filename for own in caught if own.category is library.DensaWarning} == {__file__}


@pytest.mark.parametrize("code", OF_TRAINING)
def test_a_finding_of_training_is_on_every_face_and_in_the_model(densa, code):
    changes, setting = OF_TRAINING[code]
    frame = table().with_columns(**changes)
    frame.write_csv("t.csv")
    assert_a_command_shows(densa, f"train t.csv {FLAGS} --out m.densa", code, setting)
    assert of_code(densa("inspect m.densa --json").json["findings"], code)
    assert code in [own.code for own in library.load("m.densa").findings_]
    assert b"oops" not in Path("m.densa").read_bytes()

    with warnings.catch_warnings(record=True, action="always") as caught:
        model = library.TabularRegressor(**SETTINGS, random_state=0)
        model.fit(frame.drop("y"), frame["y"])
    assert_python_warned(caught, model.findings_, code)


@pytest.mark.parametrize("code", OF_NEW_ROWS)
def test_a_finding_of_new_rows_is_on_every_face(densa, code):
    table().write_csv("t.csv")
    (new := table(1).with_columns(**OF_NEW_ROWS[code])).write_csv("new.csv")
    assert densa(f"train t.csv {FLAGS} --out m.densa").status == 0
    assert_a_command_shows(densa, "evaluate m.densa new.csv", code)
    if code != "decay":  # It takes the answers.
        assert of_code(densa("predict m.densa new.csv --json").json["findings"], code)
    with warnings.catch_warnings(record=True, action="always") as caught:
        evaluation = library.evaluate(library.load("m.densa"), new.drop("y"), new["y"])
    assert_python_warned(caught, evaluation.findings, code)
    assert of_code(evaluation.to_dict()["findings"], code)


@pytest.mark.filterwarnings("ignore::densa.DensaWarning")
def test_threads_that_predict_at_once_each_get_their_own():
    frame, together = table(), Barrier(2, timeout=60)
    model = library.TabularRegressor(**SETTINGS, random_state=0).fit(frame[:, :2], frame["y"])

    def codes(row):
        with muted() as findings:
            together.wait()
            model.predict(row)
            together.wait()
        return [own.code for own in findings]

    with ThreadPoolExecutor(2) as pool:
        found = pool.map(codes, [{"x": 5.0, "plan": "gold"}, {"x": None, "plan": "pro"}])
        assert list(found) == [["unseen_category"], ["unexpected_blank"]]


def test_the_docs_list_every_code():
    codes = {
        call.args[0].value
        for path in Path(library.__file__).parent.rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(call, ast.Call)
        and getattr(call.func, "id", "") in ("warn", "note", "Finding")
        if isinstance(call.args[0], ast.Constant)
    }
    page = (ROOT / "docs" / "reference" / "findings.md").read_text("utf-8")
    assert codes - {"error"} <= set(re.findall(r"`(\w+)`", page))
