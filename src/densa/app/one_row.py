"""A saved model as a form: a field for each column, and what it says of the row typed there."""

from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from densa.analysis.prediction import predict_blocks
from densa.analysis.shapley import reasons_for
from densa.app import code
from densa.app.files import File
from densa.app.jobs import Json
from densa.app.messages import for_page
from densa.app.tables import Reading, as_written, place_of, read, row_numbers
from densa.encoding.categories import MAX_LEVELS
from densa.encoding.cells import as_text, unnamed
from densa.encoding.numbers import ABBREVIATED, DURATION
from densa.model.file import load_model
from densa.model.intervals import USUAL_LEVEL
from densa.model.model import Model, Predictor
from densa.wording import counted

_LIKELIEST_SHOWN, _REASONS_SHOWN = 5, 6


@lru_cache(maxsize=8)
def model_in(saved: File) -> Model:
    with saved.on_disk() as source:
        return load_model(Path(source))


_read = lru_cache(maxsize=2)(read)


def describe_model(saved: File) -> Json:
    """Each field starts at its column's centre, first level or last date."""
    model = model_in(saved)
    columns = {column.name: column for column in model.encoder.columns if column.is_feature}
    fields: dict[str, Json] = {name: {"name": name, "value": None} for name in columns}
    for group in model.encoder.code_inputs:
        if group.part == "level" and group.level_count:
            # Levels that name people are kept as hashes, so they can be typed but not listed.
            levels = group.plain_levels[:MAX_LEVELS]
            is_whole = len(levels) == len(group.levels + group.rare)
            value = levels[0] if levels else None
            fields[group.column] |= {"levels" if is_whole else "examples": levels, "value": value}
    for own in model.encoder.ordinary_inputs:
        if (column := columns.get(own.column)) and column.holds == "numbers":
            start = float(f"{own.centre if own.low <= own.centre <= own.high else own.low:.4g}")
            if column.unit == DURATION:
                fields[own.column]["value"] = as_written(start, column)
            else:
                unit = None if column.unit == ABBREVIATED else column.unit
                fields[own.column] |= {"range": (own.low, own.high), "value": start, "unit": unit}
        elif column and own.part == "days" and not column.is_clock:
            fields[own.column]["value"] = str(np.datetime64(int(own.high), "D"))
    found = for_page(model.findings)
    return {"target": model.head.name, "fields": list(fields.values()), "findings": found}


def table_row(saved: File, file: File, reading: Reading, number: int) -> Json:
    """The values of the row nearest to that number, and words that say which row it is."""
    table = _read(file, reading, labelled=False)
    numbers, columns = row_numbers(table), {column.name: column for column in table.columns}
    position = int(np.abs(numbers - number).argmin())
    row, values = table.frame.slice(position, 1), []
    for field in describe_model(saved)["fields"]:
        cell, column = unnamed(row[field["name"]]), columns[field["name"]]
        value = (cell.cast(pl.Float64) if "range" in field else as_text(cell))[0]
        is_duration = column.unit == DURATION and value is not None
        values.append((column.name, as_written(cell[0], column) if is_duration else value))
    naming = [own for own in table.columns if own.holds == "names" or own.names_rows]
    named = [*naming[:3], columns[str(table.target)]]
    facts = [f"{own.name} is {as_written(row[own.name][0], own)}" for own in named]
    place = f" ({place})" if (place := place_of(table, position)) else ""
    return {"values": values, "name": f"Row {numbers[position]}{place}: {'; '.join(facts)}."}


def answer(saved: File, values: dict[str, Any]) -> Json:
    model, row = model_in(saved), _row(values)
    level = None if model.intervals is None else USUAL_LEVEL
    found = pl.concat(predict_blocks(Predictor(model), [row], level)).row(0, named=True)
    by_class = [(str(label), found[f"probability_{label}"]) for label in model.head.labels]
    return {
        "prediction": str(found["prediction"]) if by_class else found["prediction"],
        "probabilities": sorted(by_class, key=lambda pair: -pair[1])[:_LIKELIEST_SHOWN],
        "range": level and {"level": level, "low": found["low"], "high": found["high"]},
        **code.for_row(saved, model, row, level, _REASONS_SHOWN if model.reference else 0),
    }


def reasons(saved: File, values: dict[str, Any]) -> Json:
    """The largest, and the sum of the others. They take longer than the answer."""
    if (model := model_in(saved)).reference is None:
        return {"reasons": []}
    found = reasons_for(model, _row(values))
    pairs = sorted(zip(found.columns, found.values[0], strict=True), key=lambda own: -abs(own[1]))
    if len(others := pairs[_REASONS_SHOWN:]) > 1:
        rest = counted(len(others), "other column"), sum(value for _, value in others)
        pairs[_REASONS_SHOWN:] = [rest]
    label = None if found.labels is None else str(found.labels[0])
    return {"reasons": pairs, "base": found.base[0], "label": label}


def _row(values: dict[str, Any]) -> pl.DataFrame:
    types = {name: pl.Float64 if isinstance(x, float) else pl.String for name, x in values.items()}
    return pl.DataFrame([values], types)
