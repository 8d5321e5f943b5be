"""A model's answer for each row of a table."""

from collections.abc import Iterable, Iterator

import polars as pl

from densa.encoding.novelty import Novelty
from densa.model.capping import Capping
from densa.model.model import Model
from densa.study.labels import classes_of

_MOST_OUTPUTS = 1 << 23


def predict_blocks(model: Model, blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Identifiers, `prediction`, and `probability_CLASS` for each class, in the table's order."""
    return (
        _predict(model, frame) for frame in in_pieces(model, watching_for_novelty(model, blocks))
    )


def in_pieces(model: Model, blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Cut short enough for their probabilities to fit in memory, however many the classes."""
    for frame in blocks:
        yield from frame.iter_slices(_MOST_OUTPUTS // model.target.units)


def watching_for_novelty(model: Model, blocks: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """The same blocks, and after the last, one warning for them all."""
    novelty, capping = Novelty(), Capping(model)
    for frame in blocks:
        model.encoder.count_novelty(frame, novelty)
        capping.add(frame)
        yield frame
    novelty.warn()
    capping.warn()


def _predict(model: Model, frame: pl.DataFrame) -> pl.DataFrame:
    if model.task == "classification":
        probabilities, classes = model.probabilities(frame), classes_of(model)
        answers = [pl.Series("prediction", classes).gather(model.decide(probabilities))]
        answers += [
            pl.Series(f"probability_{label}", probabilities[:, k])
            for k, label in enumerate(classes)
        ]
    else:
        answers = [pl.Series("prediction", model.predict(frame))]
    taken = {series.name for series in answers}
    names = [column.name for column in model.encoder.columns if column.kind == "identifier"]
    identifiers = [
        frame[name].alias(f"{name}_input" if name in taken else name)
        for name in names
        if name in frame.columns
    ]
    return pl.DataFrame(identifiers + answers)
