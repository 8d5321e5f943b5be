"""Each kind of finding is made, and seen on every face that has its job, in that face's words."""

import ast
import re
import warnings
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import date, timedelta
from html import unescape
from pathlib import Path
from threading import Barrier
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest
from xlsxwriter import Workbook

import densa as library
from densa.app.messages import for_page
from densa.cli.app import main
from densa.cli.embedded import EmbeddedCommands
from densa.findings import collected, muted
from densa.wording import worded_for

ROOT = Path(__file__).parents[2]
FIRST_FORMAT = ROOT / "tests" / "model" / "saved" / "version-1"
ROW = pl.int_range(pl.len())
DAY = pl.date(2020, 1, 1) + pl.duration(days=ROW)
x, y, plan = map(pl.col, ["x", "y", "plan"])
CLASS = pl.when(y > 20).then(pl.lit("high")).otherwise(pl.lit("low"))
SETTINGS = {"learning_rate": 0.02, "epochs": 30}
FLAGS = "--target y --learning-rate 0.02 --epochs 30"


def table(seed=0, rows=400):
    random = np.random.default_rng(seed)
    xs, plans = random.uniform(0, 10, rows), random.choice(["basic", "pro"], rows)
    ys = 3 * xs + 10 * (plans == "pro") + random.normal(0, 4, rows)
    return pl.DataFrame({"x": xs, "plan": plans, "y": ys})


def changed(seed=0, **changes):
    return table(seed).with_columns(**changes)


def at(rows, value, column):
    return pl.when(ROW.is_in(rows)).then(value).otherwise(column)


def fitted(frame, **settings):
    kind = library.TabularRegressor if frame["y"].dtype.is_numeric() else library.TabularClassifier
    return kind(**SETTINGS | settings, random_state=0).fit(frame.drop("y"), frame["y"])


class Case(NamedTuple):
    """A job as a command and as a call, after `prepare`; and the setting that would mend it."""

    words: str | None
    call: Callable | None = None
    prepare: Callable = lambda: None
    setting: str | None = None


def training(frame, setting=None, flags="", **settings):
    task = "regression" if frame["y"].dtype.is_numeric() else "classification"
    words = f"train t.csv {FLAGS} --task {task} {flags} --out m.densa"
    return Case(words, lambda: fitted(frame, **settings), lambda: frame.write_csv("t.csv"), setting)


def reading(name, content, setting=None):
    """`content` is the file's, or writes it."""
    write = content if callable(content) else lambda: Path(name).write_bytes(content)
    return Case(f"inspect {name}", lambda: library.read_table(name), write, setting)


def using(words, call=None, old=None, new=None, setting=None, **settings):
    """A job on m.densa, which learned from `old`, and on new.csv. `call` gets model, X and y."""
    old, new = table() if old is None else old, table(1) if new is None else new

    def prepare():
        library.save(fitted(old, **settings), "m.densa")
        new.write_csv("new.csv")

    def called():
        return call(library.load("m.densa"), new.drop("y"), new["y"])

    return Case(words, call and called, prepare, setting)


def evaluating(new, old=None, flags="", **keywords):
    def call(*job):
        return library.evaluate(*job, **keywords)

    return using(f"evaluate m.densa new.csv {flags}", call, old, new, recipe=None)


def predicting(new, old=None, setting=None, **settings):
    def call(model, X, _):
        return model.predict(X)

    return using("predict m.densa new.csv", call, old, new, setting, **settings)


def forecasting(change=lambda frame: frame, days=60, horizon=3):
    """Two shops whose sales wander."""
    random = np.random.default_rng(0)
    frame = pl.concat(
        pl.DataFrame({"y": 50 + random.normal(size=days).cumsum(), "shop": shop}).with_columns(
            day=DAY
        )
        for shop in "ab"
    ).pipe(change)
    return Case(
        f"forecast t.csv --target y --time day --series shop --horizon {horizon}",
        lambda: library.forecast(frame, "y", "day", horizon, "shop"),
        lambda: frame.write_csv("t.csv"),
    )


def workbook(edit=lambda book, sheet: None, part=None):
    """Writes t.xlsx, whose first three y are blank."""

    def write():
        with Workbook("t.xlsx", {"default_date_format": "dd/mm/yyyy"}) as book:
            sheet = book.add_worksheet()
            rows = table(rows=60).with_columns(y=at([0, 1, 2], None, y)).rows()
            for row, cells in enumerate([("x", "plan", "y"), *rows]):
                sheet.write_row(row, 0, cells)
            edit(book, sheet)
        if part:
            with zipfile.ZipFile("t.xlsx", "a") as archive:
                archive.writestr(part, "<Signature/>")

    return write


def filling(write, out="filled.xlsx"):
    return Case(f"fill t.xlsx {FLAGS} --out {out}", None, write)


def with_column(cells):
    return workbook(lambda _, sheet: sheet.write_column("D1", ["more", *cells]))


def with_manual_formula(book, sheet):
    book.set_calc_mode("manual")
    book.add_worksheet().write_formula("A1", "=SUM(Sheet1!C:C)", None, 1)


def with_table_beside_a_note(_, sheet):
    sheet.add_table("A1:C61", {"columns": [{"header": name} for name in ["x", "plan", "y"]]})
    sheet.write_column("E1", ["rate", *range(60)])


def with_few_labels():
    frame, labels = pl.DataFrame({"mood": [1, 2, 3, 4, 5]}), {"mood": {1: "Low", 5: "High"}}
    write_sav = pytest.importorskip("pyreadstat").write_sav
    write_sav(frame.to_pandas(), "t.sav", variable_value_labels=labels)


def after_command(words, frame, then):
    def prepare():
        frame.write_csv("old.csv")
        table(1).with_columns(w=1 + ROW % 3).write_csv("t.csv")
        with pytest.raises(SystemExit, match="0"):
            main(f"train old.csv {FLAGS} {words} --out old.densa".split())

    return then._replace(prepare=prepare)


def with_unfinished_run():
    table().write_csv("t.csv")
    Path("m.densa.checkpoint").mkdir()
    Path("m.densa.checkpoint/old-member.safetensors").touch()


def with_own_threshold():
    model = fitted(changed(y=CLASS), positive="high", miss_cost=2)
    model.threshold_ = 0.3
    library.save(model, "m.densa")


def fit_labels(labels):
    return library.TabularClassifier(**SETTINGS).fit(table()[:, :2], labels * 100)


def with_examples():
    Path("m.densa").write_bytes((FIRST_FORMAT / "tuned-classes.densa").read_bytes())
    Path("new.csv").write_bytes((FIRST_FORMAT / "customers.csv").read_bytes())


def weka(flags):
    return Case(f"weka -t sample:wdbc -N 2 {flags}")


ANSWERS = ["Agree,Disagree,Unsure", "Disagree,Unsure,Agree", "Unsure,Agree,Disagree"]
DAYS = [date(2024, 1, 1) + timedelta(days) for days in range(60)]
# As a spreadsheet that takes the month first reads dates that have the day first.
HALF_READ = [date(2024, d.day, d.month) if d.day <= 12 else f"{d:%d/%m/%Y}" for d in DAYS]
NOTES = pl.format("parcel {} was {} to {}", ROW, plan, (y > 20).cast(str))
GRID = {"hidden": [2, 3], "epochs": 3}
TUNED = {"recipe": "tuned", "members": 2, "learning_rate": None}
NOISE = pl.Series(np.random.default_rng(2).normal(size=400))

CASES = {
    "reading": reading("t.json", b'{"rows": [{"x": 1}, {"x": 2}]}'),
    "encoding": reading("t.csv", "x,town\n1,Köln\n2,Bonn\n".encode("cp1252"), "encoding"),
    "sheet": reading("t.xlsx", workbook(lambda book, _: book.add_worksheet()), "sheet"),
    "no_header": reading("t.csv", b"1.5,2\n3.5,4\n5.5,7\n", "header"),
    "odd_row": reading("t.csv", "\n".join(["Q1,Q2,Q3", "Work,Pay,Future", *ANSWERS * 20]).encode()),
    "ragged_rows": reading("t.csv", b"a,b,c\n1,2,3\n4,5\n6,7,8\n9,1,2\n"),
    "rows_left_out": reading("t.csv", b"Sales\n\nx,y\n1,2\n4,5\n6,7\n"),
    "uncalculated": reading("t.xlsx", with_column(["=2*A2"] * 60)),
    "sampled": reading("t.csv", lambda: table(rows=12_000).write_csv("t.csv"))._replace(call=None),
    "synthetic": reading("sample:churn", lambda: None),
    "wide_table": reading("t.csv", lambda: pl.DataFrame(np.eye(3, 9)).write_csv("t.csv")),
    "invalid_cells": training(changed(x=at([9], pl.lit("oops"), x.cast(str)))),
    "ambiguous_cells": reading("t.csv", b'a,b\n"1,234",x\n"2,345",y\n'),
    "missing_code": training(changed(x=at([3, 4, 5], -999, x)), "missing"),
    "codes_kept": reading("t.sav", with_few_labels, "missing"),
    "decimal_mark": reading("t.csv", b"a;b\n1,234;1,5\n2,345;2,25\n", "decimal"),
    "dates_swapped": reading("t.xlsx", with_column(HALF_READ)),
    "time_zone": reading("t.csv", b"a,at\n1,2024-01-01T10:00+01:00\n2,2024-01-01T11:00+05:00\n"),
    "levels_merged": training(changed(plan=at([1, 2, 3], plan.str.to_uppercase(), plan))),
    "extreme_values": training(changed(x=at([3], 1e9, x)), "recipe"),
    "left_out": Case(None, lambda: fitted(changed(same=pl.lit(1)))),  # Commands list the columns.
    "leak": training(changed(copy=2 * y), "drop"),
    "rare_class": training(changed(y=at([5], pl.lit("odd"), CLASS))),
    "alike_labels": Case(None, lambda: fit_labels(["Yes", "yes", "no", "no"])),
    "label_type": Case(
        None, lambda: library.save(fit_labels([Path("a"), Path("b")] * 2), "m.densa")
    ),
    "count_target": training(changed(y=(y / 12).exp().floor().clip(1)), "loss"),
    "skewed_target": training(changed(y=(y / 8).exp()), "loss"),
    "extreme_target": training(changed(y=at([7], 1e6, y)), "loss"),
    "time_target": Case(
        None,
        lambda: library.TabularRegressor(**SETTINGS).fit(
            table()[:, :2], table().select(pl.duration(seconds=y)).to_series()
        ),
    ),
    "structure": training(changed(day=DAY, y=y + ROW / 10), "split"),
    "repeated_rows": using(
        "evaluate m.densa new.csv --against m.densa",
        lambda model, *rows: library.evaluate(model, *rows, against=model),
        new=table(),
    ),
    "forecast": training(changed(day=DAY, y=NOISE.cum_sum())),
    "small_grid": Case(
        "search t.csv --target y --hidden 2 --hidden 3 --epochs 3 --trials 9",
        lambda: library.search(table()[:, :2], table()["y"], GRID, trials=9),
        lambda: table().write_csv("t.csv"),
    ),
    "small_split": weka("-split-percentage 0.9"),
    "ignored": Case(
        f"compare t.csv {FLAGS} --time day --repeats 2 --folds 2",
        prepare=lambda: changed(day=DAY).write_csv("t.csv"),
    ),
    "unweighted": after_command(
        "--weight w", changed(w=1 + ROW % 3), Case("evaluate old.densa t.csv", setting="weight")
    ),
    "no_better": training(changed(y=y.shuffle(0))),
    "poor_probabilities": training(
        changed(y=pl.when(y > 33).then(pl.lit("high")).otherwise(pl.lit("low"))),
        flags="--learning-rate 10 --hidden 0 --epochs 1",
        learning_rate=10,
        hidden=(),
        epochs=1,
    ),
    "diverged": Case(
        "weka -t t.csv -H 0 -I -no-cv -N 1", None, lambda: table(rows=40).write_csv("t.csv")
    ),
    "short_of_time": training(table(), flags="--time-limit 1e-6", time_limit=1e-6),
    "ended_early": Case(
        "train t.csv --target y --recipe best --time-limit 600",
        lambda: library.TabularRegressor(recipe="best", time_limit=600).fit(
            table(rows=8)[:, :2], table(rows=8)["y"]
        ),
        lambda: table(rows=8).write_csv("t.csv"),
    ),
    "plain_recipe": training(table(), "recipe"),
    "constraint": training(changed(y=CLASS), None, "--decreasing x", monotonic_cst={"x": -1}),
    "against_constraint": training(table(), None, "--decreasing x", monotonic_cst={"x": -1}),
    "columns_changed": after_command(
        "", table(), Case("train t.csv --like old.densa", setting="drop")
    ),
    "option_replaced": weka("-L 7 -no-cv"),
    "checkpoint": Case(f"train t.csv {FLAGS} --out m.densa", None, with_unfinished_run, "resume"),
    "unexpected_blank": predicting(changed(1, x=at([0], None, x))),
    "clipped": predicting(changed(1, x=x + 20), changed(y=3 * x), "recipe", **TUNED),
    "far_from_data": evaluating(changed(1, x=at([0], 30, x))),
    "unseen_category": evaluating(changed(1, plan=at([0], pl.lit("gold"), plan))),
    "unseen_class": evaluating(changed(1, y=at([0], pl.lit("odd"), CLASS)), changed(y=CLASS)),
    "out_of_range": evaluating(changed(1, x=at([0], 500, x))),
    "fractions": predicting(changed(1, x=x / 100), changed(x=pl.format("{}%", (9 * x).round()))),
    "absent_column": predicting(table(1), changed(note=NOTES)),
    "drift": evaluating(changed(1, plan=pl.lit("pro"), y=y + 10 * (plan == "basic").cast(int))),
    "decay": evaluating(changed(1, y=y + 20)),
    "worse_group": evaluating(
        changed(1, y=y + 20 * NOISE * (plan == "pro")), None, "--by plan", by="plan"
    ),
    "biased_group": evaluating(changed(1, y=y + 9 * (plan == "pro")), None, "--by plan", by="plan"),
    "threshold": using(
        "evaluate m.densa new.csv",
        old=changed(y=CLASS),
        new=changed(1, y=CLASS),
        positive="high",
        miss_cost=2,
    ),
    "threshold_set": Case("inspect m.densa", prepare=with_own_threshold),
    "reasons": using("predict m.densa new.csv --reasons 1"),
    "no_reference": Case(
        "predict m.densa new.csv --reasons 1",
        lambda: library.reasons(library.load("m.densa"), library.read_table("new.csv")),
        with_examples,
    ),
    "few_rows_for_range": using(
        "predict m.densa new.csv --interval 0.999",
        lambda model, X, _: model.predict_interval(X, confidence_level=0.999),
    ),
    "string_operators": using(
        "export m.densa --out m.onnx", lambda model, *_: library.to_onnx(model, "m.onnx")
    ),
    "examples": Case("inspect m.densa", prepare=with_examples),
    "cells_kept": filling(workbook(lambda _, sheet: sheet.merge_range("C2:C3", ""))),
    "plain_copy": filling(workbook(), "filled.csv"),
    "calculation": filling(workbook(with_manual_formula)),
    "outside_filter": filling(workbook(with_table_beside_a_note)),
    "signature": filling(workbook(part="_xmlsignatures/sig1.xml")),
    "no_time": forecasting(lambda frame: frame.with_columns(day=at([4], None, "day"))),
    "no_history": forecasting(lambda frame: frame.with_columns(y=at(range(60), None, y))),
    "short_history": forecasting(days=8),
    "untested_steps": forecasting(days=20, horizon=18),
    "gaps": forecasting(lambda frame: frame.filter(ROW != 9)),
    "not_known_ahead": forecasting(
        lambda frame: frame.with_columns(price=ROW % 5, y=at([59, 119], None, y))
    ),
    "leans_on_guess": forecasting(),
}
WITH_PAGE = {"inspect", "train", "search", "compare", "evaluate", "forecast"}
IN_APP = WITH_PAGE | {"predict", "fill"}


def of_code(findings, code):
    (finding, *_) = [own for own in findings if own["code"] == code]
    return finding


def assert_a_command_shows(densa, code, case):
    """On stderr, in the JSON, at the top of the page, and in the model's file."""
    name = case.words.split()[0]
    run = densa(f"{case.words} --json" + " --report page.html" * (name in WITH_PAGE))
    finding = of_code(run.json["findings"], code)
    is_card = case.words == "inspect m.densa"  # A model's findings are the result there.
    lines = densa(case.words).out if is_card else run.err
    assert f"{finding['level']}: {finding['message']}" in " ".join(lines.split())
    assert case.setting is None or f"--{case.setting}" in finding["message"]
    if name in WITH_PAGE:
        top = unescape(Path("page.html").read_text("utf-8")).partition("<section")[0]
        assert finding["message"] in top
    if "--out m.densa" in case.words and code != "checkpoint":
        assert of_code(densa("inspect m.densa --json").json["findings"], code)
        assert code in [own.code for own in library.load("m.densa").findings_]
        assert b"oops" not in Path("m.densa").read_bytes()


def assert_the_app_shows(code, case):
    with worded_for("app"), muted() as findings:
        EmbeddedCommands().run(case.words.split(), lambda share: None)
        (shown, *_) = for_page(own for own in findings if own.code == code)
    assert "--" not in shown["message"]
    assert case.setting is None or case.setting in [own["setting"] for own in shown["remedies"]]


def assert_python_warns(code, case):
    with warnings.catch_warnings(record=True, action="always") as caught, collected() as findings:
        result = case.call()
    (finding, *_) = [own for own in findings if own.code == code]
    ours = [own for own in caught if own.category is library.DensaWarning]
    assert str(finding) in [str(own.message) for own in ours]
    assert not any("--" in str(own.message) for own in ours)
    assert {own.filename for own in ours} == {__file__}
    if hasattr(result, "fit") or hasattr(result, "findings"):
        carried = result.findings_ if hasattr(result, "fit") else result.findings
        assert code in [own.code for own in carried]
    if hasattr(result, "findings") and hasattr(result, "to_dict"):
        assert of_code(result.to_dict()["findings"], code)


@pytest.mark.parametrize("code", CASES)
def test_a_finding_is_on_every_face(densa, streamed, capsys, monkeypatch, code):
    monkeypatch.setattr("densa.encoding.table._SLOW_COLUMNS", 8)
    case = CASES[code]
    with muted():
        case.prepare()
    capsys.readouterr()
    name = case.words and case.words.split()[0]
    if name == "weka":  # Its output is Weka's, which has no JSON.
        with muted() as findings:
            EmbeddedCommands().run(case.words.split(), lambda share: None)
        (finding,) = [own for own in findings if own.code == code]
        assert f"warning: {finding}" in densa(case.words).err.splitlines()
    elif name:
        assert_a_command_shows(streamed if code == "sampled" else densa, code, case)
    if code in ("unseen_category", "out_of_range", "far_from_data", "drift"):
        assert_a_command_shows(densa, code, Case("predict m.densa new.csv"))
    if name in IN_APP and code != "sampled" and case.words != "inspect m.densa":
        assert_the_app_shows(code, case)
    if case.call:
        assert_python_warns(code, case)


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


def test_every_code_is_in_the_docs_and_has_a_case():
    made = {
        call.args[0].value
        for path in Path(library.__file__).parent.rglob("*.py")
        for call in ast.walk(ast.parse(path.read_text("utf-8")))
        if isinstance(call, ast.Call)
        and getattr(call.func, "id", "") in ("warn", "note", "Finding")
        if isinstance(call.args[0], ast.Constant)
    }
    page = (ROOT / "docs" / "reference" / "findings.md").read_text("utf-8")
    documented = set(re.findall(r"`(\w+)`", page.partition("| codes |")[2])) - {"rows"}
    assert made - {"error"} <= documented
    # Those two need a server and a process of their own: see test_server and test_machine_code.
    assert documented == {*CASES, "unusable", "no_cache"}
