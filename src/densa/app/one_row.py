"""A saved model as a form: a field for each column, and what it says of the row typed there."""

from functools import lru_cache
from typing import Any

import polars as pl

from densa.analysis.prediction import predict_blocks
from densa.analysis.shapley import reasons_for
from densa.app import code
from densa.app.files import File, folder_of
from densa.app.jobs import Json
from densa.encoding.categories import MAX_LEVELS
from densa.encoding.cells import as_text, unnamed
from densa.encoding.reader import ReadOptions
from densa.encoding.table import sample_table
from densa.model.file import load_model
from densa.model.intervals import USUAL_LEVEL
from densa.model.model import Model
from densa.wording import counted

_LIKELIEST_SHOWN, _REASONS_SHOWN = 5, 6


@lru_cache(maxsize=8)
def _model(saved: File) -> Model:
    with folder_of(saved) as folder:
        return load_model(folder / (saved.source or saved.name))


@lru_cache(maxsize=2)
def _rows(saved: File, file: File, options: ReadOptions) -> pl.DataFrame:
    with folder_of(file) as folder:
        source = file.source or folder / file.name
        return sample_table(source, options, like=_model(saved).encoder.columns).frame


def describe_model(saved: File) -> Json:
    """Each field starts at its column's centre or first level."""
    model = _model(saved)
    fields: dict[str, Json] = {}
    for column in model.encoder.columns:
        if column.is_feature:
            fields[column.name] = {"name": column.name, "value": None}
    for group in model.encoder.code_inputs:
        if group.part == "level" and group.level_count:
            levels = (group.levels + group.rare)[:MAX_LEVELS]
            fields[group.column] |= {"levels": levels, "value": levels[0]}
    kinds = {column.name: column.kind for column in model.encoder.columns}
    for own in model.encoder.ordinary_inputs:
        if kinds[own.column] == "number":
            start = float(f"{own.centre if own.low <= own.centre <= own.high else own.low:.4g}")
            fields[own.column] |= {"range": (own.low, own.high), "value": start}
    return {"target": model.head.name, "fields": list(fields.values())}


def table_row(saved: File, file: File, options: ReadOptions, number: int) -> Json:
    frame = _rows(saved, file, options)
    number = min(number, frame.height - 1)
    values = {}
    for field in describe_model(saved)["fields"]:
        cell = unnamed(frame[field["name"]]).slice(number, 1)
        values[field["name"]] = (cell.cast(pl.Float64) if "range" in field else as_text(cell))[0]
    return {"number": number, "values": values}


def answer(saved: File, values: dict[str, Any]) -> Json:
    model, row = _model(saved), _row(values)
    level = None if model.intervals is None else USUAL_LEVEL
    found = pl.concat(predict_blocks(model, [row], level)).row(0, named=True)
    by_class = [(str(label), found[f"probability_{label}"]) for label in model.head.labels]
    return {
        "prediction": str(found["prediction"]) if by_class else found["prediction"],
        "probabilities": sorted(by_class, key=lambda pair: -pair[1])[:_LIKELIEST_SHOWN],
        "range": level and {"level": level, "low": found["low"], "high": found["high"]},
        **code.for_row(saved, model, row, level, _REASONS_SHOWN if model.reference else 0),
    }


def reasons(saved: File, values: dict[str, Any]) -> Json:
    """The largest, and the sum of the others. They take longer than the answer."""
    if (model := _model(saved)).reference is None:
        return {"reasons": []}
    found = reasons_for(model, _row(values))
    pairs = sorted(zip(found.columns, found.values[0], strict=True), key=lambda own: -abs(own[1]))
    if len(others := pairs[_REASONS_SHOWN:]) > 1:
        rest = counted(len(others), "other column"), sum(value for _, value in others)
        pairs[_REASONS_SHOWN:] = [rest]
    label = None if found.labels is None else str(found.labels[0])
    return {"reasons": pairs, "base": found.base[0], "label": label}


def _row(values: dict[str, Any]) -> pl.DataFrame:
    return pl.DataFrame(
        {
            k: pl.Series([v], dtype=pl.Float64 if isinstance(v, float) else pl.String)
            for k, v in values.items()
        }
    )
