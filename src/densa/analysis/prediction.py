"""A model's prediction for each row of a table."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import Column, name_beside, unique_names
from densa.encoding.frames import plain_row
from densa.findings import note
from densa.io.raw_table import RawTable
from densa.io.writing import restored
from densa.model.intervals import BOUNDS, checked_level
from densa.model.model import Model, Predictor
from densa.wording import setting

_MOST_OUTPUTS = 1 << 23


def predict_blocks(
    predictor: Predictor,
    blocks: Iterable[pl.DataFrame],
    interval: float | None = None,
    reasons: int = 0,
) -> Iterator[pl.DataFrame]:
    """Identifiers, `prediction`, and `probability_CLASS` for each class, in the table's order.

    With an `interval` such as 0.9, `low` and `high` follow; then so many `reasons`.
    """
    model, explainer = predictor.model, None
    if interval is not None:
        interval = checked_level(interval, setting("interval"))
        model.checked_intervals().warn_if_unsupported(interval)
    for frame in (piece for block in blocks for piece in block.iter_slices(rows_at_a_time(model))):
        estimates = predictor.predict_estimates(frame)
        columns = [
            pl.Series(name, own if own.dtype.kind == "f" else own.tolist())
            for name, own in _answers(model, estimates).items()
        ]
        if interval is not None:
            columns += map(pl.Series, BOUNDS, model.bounds(frame, estimates, interval).T)
        if reasons and explainer is None:
            from densa.analysis.shapley import Explainer  # It imports more than predicting needs.

            explainer = Explainer(model, frame)
            note("reasons", explainer.note())
        if explainer:
            columns += explainer.reason_columns(frame, reasons)
        taken = {cells.name for cells in columns}
        given = [frame[name] for name in _identifiers(model) if name in frame.columns]
        yield pl.DataFrame([own.alias(name_beside(own.name, taken)) for own in given] + columns)
    predictor.warn()


def predict_record(model: Model, record: dict[str, Any]) -> dict[str, Any] | None:
    """The row of `predict_blocks` for one record, without a frame. None if it must be parsed."""
    identifiers = {name: record[name] for name in _identifiers(model) if name in record}
    if any(type(value) not in (str, int) for value in identifiers.values()):
        return None
    if (estimates := model.usual_estimates(record)) is None:
        row = None if bool in map(type, record.values()) else plain_row(record)
        if not (features := row and model.encoder.read_row(row)):
            return None
        estimates = (predictor := Predictor(model)).predict_estimates(features)
        predictor.warn()
    answers = _answers(model, estimates)
    given = {name_beside(name, answers): str(value) for name, value in identifiers.items()}
    return given | {name: own.item() for name, own in answers.items()}


def _answers(model: Model, estimates: np.ndarray) -> dict[str, np.ndarray]:
    chances = {f"probability_{label}": estimates[:, k] for k, label in enumerate(model.head.labels)}
    return {"prediction": model.head.predictions(estimates)} | chances


def beside_input(
    model: Model, raw: RawTable, predictions: Iterable[pl.DataFrame], typed: bool
) -> Iterator[pl.DataFrame]:
    """Each block of `predict_blocks`, with all of the file's columns in place of its identifiers.

    The cells are as the file has them, or as `restored` for a `typed` format. A large text file's
    stay text, as its first rows cannot show what the others hold. New numbers get its decimal mark.
    """
    blocks = (block.cells for block in raw.blocks({}))
    waiting = next(blocks) if raw.is_large else pl.concat(blocks)
    if raw.types is None and not raw.is_large:
        waiting = pl.DataFrame([restored(cells, typed) for cells in waiting])
    has_commas = not typed and raw.separator == ";" and _has_decimal_commas(waiting)
    for block in predictions:
        while waiting.height < block.height:
            waiting = pl.concat([waiting, next(blocks)])
        given, waiting = waiting.head(block.height), waiting.slice(block.height)
        added = block.get_columns()[block.columns.index("prediction") :]
        if has_commas:
            added = [with_decimal_commas(cells, model.encoder.columns) for cells in added]
        taken = {cells.name for cells in added}
        names = [name_beside(name, taken) for name in unique_names(raw.header)]
        given.columns = unique_names([*taken, *names])[len(taken) :]
        yield given.hstack(added)


def _has_decimal_commas(cells: pl.DataFrame) -> bool:
    text = (unnamed(own) for own in cells if own.dtype == pl.String)
    return any(own.str.contains(r"^\W*[\d. ]*\d,\d+\W*$").any() for own in text)


def with_decimal_commas(cells: pl.Series, columns: Sequence[Column]) -> pl.Series:
    """Numbers, and those in reasons, where +18,400 would be taken for 18.4."""
    if cells.dtype.is_float():
        return cells.cast(pl.String).str.replace(".", ",", literal=True)
    if not cells.name.startswith("reason_"):
        return cells
    numeric = {column.name for column in columns if column.holds == "numbers"}

    def respelled(reason: str) -> str:
        name, equals, _ = reason.partition(" = ")
        at = len(name + equals) if name in numeric else reason.rindex("(")
        return reason[:at] + reason[at:].translate(str.maketrans(",.", ".,"))

    return pl.Series(cells.name, [text and respelled(text) for text in cells], pl.String)


def rows_at_a_time(model: Model) -> int:
    """Few enough for their probabilities to fit in memory, however many the classes."""
    return _MOST_OUTPUTS // model.head.units


def _identifiers(model: Model) -> list[str]:
    return [c.name for c in model.encoder.columns if c.holds == "names" or c.names_rows]
