"""The command and the Python that give the same as a result of the app."""

import os
import shlex
from collections.abc import Sequence
from subprocess import list2cmdline
from typing import Any

import polars as pl

from densa.app.files import File
from densa.app.tables import Reading
from densa.encoding.reader import ReadOptions
from densa.encoding.table import Table
from densa.model.model import Model

_ABOUT_COLUMNS = ("drop", "keep", "categorical", "text")


def command(*words: str) -> str:
    return (list2cmdline if os.name == "nt" else shlex.join)(["densa", *words])


def for_table(
    name: str,
    file: File,
    reading: Reading,
    table: Table,
    flags: Sequence[str],
    python: Sequence[str] = (),
) -> dict[str, str]:
    """`python` is the lines that follow those which make `X` and `y`."""
    options, target = reading.options, str(table.target)
    task = ["--task", reading.task] if reading.task else []
    words = [name, file.name, "--target", target, *task, *_flags(options), *flags]
    if not python or table.is_large or _given(options).keys() & {"keep", "text"}:
        lines = ["import subprocess", "", "# Only the command can do this."]
        return _both(words, [*lines, f"subprocess.run({['densa', *words]!r}, check=True)"])
    lines = ["import densa", "import polars as pl", "", f"table = {_read_table(file, options)}"]
    lines.append(f"table = table.filter(table[{target!r}].is_not_null())")
    codes = [c.name for c in table.columns if c.is_feature and c.name in options.categorical]
    for own in codes:
        cells = f'table[{own!r}].cast(pl.String).str.strip_suffix(".0")'
        lines.append(f"table = table.with_columns({cells}.cast(pl.Categorical))")
    unused = [column.name for column in table.columns if not column.is_feature]
    lines.append(f"X, y = table.drop({unused!r}), table[{target!r}]")
    return _both(words, [*(line for line in lines if codes or "polars" not in line), *python])


def for_reading(file: File, reading: Reading) -> dict[str, str]:
    target = [] if reading.target is None else ["--target", reading.target]
    python = ["import densa", "", f"print({_read_table(file, reading.options)})"]
    return _both(["inspect", file.name, *target, *_flags(reading.options)], python)


def for_model(
    saved: File, model: Model, file: File, options: ReadOptions, level: float | None, out: str
) -> dict[str, str]:
    flags = [*_flags(options), *_extras(level, 0), "--with-input", "--out", out]
    python = _predicting(saved, model, _read_table(file, options, "like=model"), level)
    return _both(["predict", saved.name, file.name, *flags], python)


def for_row(
    saved: File, model: Model, row: pl.DataFrame, level: float | None, reasons: int
) -> dict[str, str]:
    flags = ["--decimal", ".", "--separator", ",", "--header", *_extras(level, reasons)]
    python = _predicting(saved, model, repr(row.to_dicts()), level)
    python += ["print(densa.reasons(model, X).to_dict())"] if reasons else []
    both = _both(["predict", saved.name, "-", *flags], python)
    typed = shlex.join(["printf", "%s\\n", *row.write_csv(quote_style="always").splitlines()])
    return both | {"command": f"{typed} |\n  {both['command']}"}


def _extras(level: float | None, reasons: int) -> list[str]:
    flags = {"--interval": level, "--reasons": reasons}
    return [word for flag, value in flags.items() if value for word in (flag, str(value))]


def _predicting(saved: File, model: Model, rows: str, level: float | None) -> list[str]:
    lines = ["import densa", "", f"model = densa.load({saved.name!r})", f"X = {rows}"]
    more = ", model.predict_proba(X)" if model.head.labels else ""
    more += f", model.predict_interval(X, {level})" if level else ""
    return [*lines, f"print(model.predict(X){more})"]


def _both(words: Sequence[str], python: Sequence[str]) -> dict[str, str]:
    return {"command": command(*words), "python": "\n".join(python)}


def _given(options: ReadOptions) -> dict[str, Any]:
    return {name: value for name, value in vars(options).items() if value not in (None, ())}


def _flags(options: ReadOptions) -> list[str]:
    flags: list[str] = []
    for name, given in _given(options).items():
        for value in given if isinstance(given, tuple) else [given]:
            flag = f"--{'no-' if value is False else ''}{name.replace('_', '-')}"
            flags += [flag] if isinstance(value, bool) else [flag, value]
    return flags


def _read_table(file: File, options: ReadOptions, *more: str) -> str:
    named = [f"{k}={v!r}" for k, v in _given(options).items() if k not in _ABOUT_COLUMNS]
    return f"densa.read_table({', '.join([repr(file.name), *more, *named])})"
