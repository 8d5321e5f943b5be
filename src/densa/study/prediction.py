"""A model's answer for each row of a table."""

from dataclasses import dataclass
from typing import Any

import polars as pl

from densa.model.model import Model
from densa.model.tables import Table
from densa.study.labels import classes_of


@dataclass(frozen=True)
class Predictions:
    """Identifiers, `prediction`, and `probability_CLASS` for each class, in the table's order."""

    frame: pl.DataFrame

    def to_dict(self) -> dict[str, Any]:
        return {"rows": self.frame.height, "predictions": self.frame.to_dicts()}


def predict_table(model: Model, table: Table) -> Predictions:
    model.encoder.warn_of_novelty(table.frame)
    if model.task == "classification":
        probabilities, classes = model.probabilities(table.frame), classes_of(model)
        answers = [pl.Series("prediction", classes).gather(model.decide(probabilities))]
        answers += [
            pl.Series(f"probability_{label}", probabilities[:, k])
            for k, label in enumerate(classes)
        ]
    else:
        answers = [pl.Series("prediction", model.predict(table.frame))]
    taken = {series.name for series in answers}
    identifiers = [
        table.frame[name].alias(f"{name}_input" if name in taken else name)
        for name in table.identifiers
    ]
    return Predictions(pl.DataFrame(identifiers + answers))
