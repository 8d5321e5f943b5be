"""A model's prediction for each row of a table."""

from collections.abc import Iterable, Iterator

import numpy as np
import polars as pl

from densa.model.model import Model, Predictor

_MOST_OUTPUTS = 1 << 23


def predict_blocks(model: Model, blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Identifiers, `prediction`, and `probability_CLASS` for each class, in the table's order."""
    predictor = Predictor(model)
    for frame in in_pieces(model, blocks):
        yield _prediction_table(model, frame, predictor.predict_soft(frame))
    predictor.warn()


def in_pieces(model: Model, blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Cut short enough for their probabilities to fit in memory, however many the classes."""
    for frame in blocks:
        yield from frame.iter_slices(_MOST_OUTPUTS // model.head.units)


def _prediction_table(model: Model, frame: pl.DataFrame, soft: np.ndarray) -> pl.DataFrame:
    predictions = model.head.prediction_columns(soft)
    taken = {series.name for series in predictions}
    names = [column.name for column in model.encoder.columns if column.kind == "identifier"]
    identifiers = [
        frame[name].alias(f"{name}_input" if name in taken else name)
        for name in names
        if name in frame.columns
    ]
    return pl.DataFrame(identifiers + predictions)
