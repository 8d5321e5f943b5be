"""The command and the Python that give the same as a result of the app."""

import os
import shlex
from collections.abc import Mapping, Sequence
from subprocess import list2cmdline

import polars as pl

from densa.app.files import File
from densa.app.tables import OF_THE_FILE, Reading
from densa.encoding.reader import ReadOptions
from densa.encoding.table import Table
from densa.model.model import Model
from densa.training.building import infer_task

_IN_PYTHON = {*OF_THE_FILE, "target", "task", "drop", "categorical"}


def command(*words: str) -> str:
    return (list2cmdline if os.name == "nt" else shlex.join)(["densa", *words])


def both(words: Sequence[str], python: Sequence[str]) -> dict[str, str]:
    """With no lines of `python`, Python runs the command."""
    run = f"subprocess.run({['densa', *words]!r}, check=True)"
    python = python or ["import subprocess", "", run]
    return {"command": command(*words), "python": "\n".join(python)}


def read_table(file: File, reading: Reading, *more: str) -> str:
    named = [f"{name}={value!r}" for name, value in reading.given(OF_THE_FILE).items()]
    return f"densa.read_table({', '.join([repr(file.name), *more, *named])})"


def for_reading(file: File, reading: Reading) -> dict[str, str]:
    flags = reading.flags({*vars(ReadOptions()), "target"})
    python = ["import densa", "", f"print({read_table(file, reading)})"]
    return both(["inspect", file.name, *flags], python)


def learning(file: File, reading: Reading, table: Table, files: Mapping[str, str]) -> list[str]:
    """Lines that make the same model, or else the same comparison; none if they would not."""
    if table.is_large or reading.given().keys() - _IN_PYTHON:
        return []
    target = str(table.target)
    task = reading.task or infer_task(table.frame[target])[0].task
    codes = [c.name for c in table.columns if c.is_feature and c.name in reading.categorical]
    lines = ["import densa", *(["import polars as pl"] if codes else []), ""]
    lines.append(f"table = {read_table(file, reading)}")
    lines.append(f"table = table.filter(table[{target!r}].is_not_null())")
    for own in codes:
        cells = f'table[{own!r}].cast(pl.String).str.strip_suffix(".0")'
        lines.append(f"table = table.with_columns({cells}.cast(pl.Categorical))")
    unused = [column.name for column in table.columns if not column.is_feature]
    lines.append(f"X, y = table.drop({unused!r}), table[{target!r}]")
    if "model" not in files:
        comparison = f"densa.compare(X, y, task={task!r})"
        return [*lines, f"densa.write_report({comparison}, {files['report']!r})"]
    estimator = "TabularClassifier" if task == "classification" else "TabularRegressor"
    lines.append(f"model = densa.{estimator}(random_state=0).fit(X, y)")
    return [*lines, f"densa.save(model, {files['model']!r})"]


def predicting(saved: File, model: Model, rows: str, level: float | None) -> list[str]:
    lines = ["import densa", "", f"model = densa.load({saved.name!r})", f"X = {rows}"]
    more = ", model.predict_proba(X)" if model.head.labels else ""
    more += f", model.predict_interval(X, {level})" if level else ""
    return [*lines, f"print(model.predict(X){more})"]


def for_row(
    saved: File, model: Model, row: pl.DataFrame, level: float | None, reasons: int
) -> dict[str, str]:
    """The command reads the `csv` from a file, since no way to pipe it works in every shell."""
    flags = ["--decimal", ".", "--separator", ",", "--header"]
    flags += ["--interval", str(level)] if level else []
    flags += ["--reasons", str(reasons)] if reasons else []
    python = predicting(saved, model, repr(row.to_dicts()), level)
    python += ["print(densa.reasons(model, X).to_dict())"] if reasons else []
    words = ["predict", saved.name, "row.csv", *flags]
    return both(words, python) | {"csv": row.write_csv(quote_style="always")}
