"""What a saved model is, from its file alone. An older file gives what it has."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from densa.analysis.result import Result, as_json
from densa.encoding.columns import Column
from densa.engine.rows import Rows
from densa.findings import Finding
from densa.model.classification import Classification
from densa.model.model import Model
from densa.model.regression import Regression
from densa.model.thresholds import SET_BY_HAND
from densa.training.constraints import for_second_class

_POINTS, _LEVELS_LISTED = 21, 100
_SECONDS_A_DAY = 86_400


@dataclass(frozen=True)
class Input:
    """`low` and `high` are a number's or a date's range in training. Of a category's `level_count`
    levels, `levels` are the commonest that are not hashed."""

    name: str
    kind: str
    missing: int
    low: float | str | None = None
    high: float | str | None = None
    level_count: int | None = None
    levels: tuple[str, ...] = ()


@dataclass(frozen=True)
class Constraint:
    """At each of the `values`, the reference rows' mean amount or positive probability."""

    column: str
    direction: str
    values: tuple[float, ...]
    predictions: tuple[float, ...]


@dataclass(frozen=True)
class ModelCard(Result):
    """`settings` are those that the file keeps beside the recipe."""

    name: str
    model: Model
    settings: dict[str, Any]
    inputs: tuple[Input, ...]
    constraints: tuple[Constraint, ...]

    @property
    def threshold(self) -> dict[str, Any] | None:
        head = self.model.head
        if not isinstance(head, Classification) or head.threshold is None:
            return None
        settings = {} if SET_BY_HAND in self.model.findings else self.settings
        goal = {name: settings.get(name) for name in ("min_recall", "miss_cost")}
        return {"positive": head.labels[head.threshold.positive], "cut": head.threshold.cut} | goal

    def figures(self) -> dict[str, Any]:
        model, head, training = self.model, self.model.head, self.model.training
        columns = model.encoder.columns
        figures = {
            "version": training and training.version,
            "task": head.task,
            "target": head.name,
            "classes": head.labels,
            "inputs": list(map(asdict, self.inputs)),
            "left_out": {own.name: own.left_out for own in columns if own.left_out},
            "rows": training and training.rows,
            "roles": training and training.roles,
            "recipe": asdict(model.recipe),
            "parameters": model.parameters,
            "constraints": list(map(asdict, self.constraints)),
            "threshold": self.threshold,
            "trend": asdict(head.trend) if isinstance(head, Regression) and head.trend else None,
            "test": None,
            training.scored_on if training else "test": model.scores,
        }
        return {key: as_json(value) for key, value in figures.items()}


def card_of(name: str, model: Model, settings: dict[str, Any]) -> ModelCard:
    findings = model.findings
    if any(column.examples for column in model.encoder.columns):
        message = (
            "this file holds cells of its table's first rows, dropped columns included. To remove "
            "them, save it again in Python: densa.save(densa.load(path), path)."
        )
        findings += (Finding("examples", "warning", message),)
    inputs = tuple(_input(model, own) for own in model.encoder.columns if own.is_feature)
    return ModelCard(name, model, settings, inputs, tuple(_constraints(model)), findings=findings)


def _input(model: Model, column: Column) -> Input:
    known, encoder = (column.name, column.kind, column.missing), model.encoder
    if column.name in encoder.level_groups:
        group = encoder.level_groups[column.name][1]
        levels = group.plain_levels[:_LEVELS_LISTED]
        return Input(*known, level_count=group.level_count, levels=levels)
    for own in encoder.ordinary_inputs:
        if own.column == column.name and own.part == "value":
            return Input(*known, own.low, own.high)
        if own.column == column.name and own.part in ("days", "trend"):
            return Input(*known, _moment(own.low, column), _moment(own.high, column))
    return Input(*known)


def _moment(days: float, column: Column) -> str:
    date, _, time = str(np.datetime64(round(days * _SECONDS_A_DAY), "s")).partition("T")
    return time if column.is_clock else date


def _constraints(model: Model) -> Iterator[Constraint]:
    head, positive = model.head, model.head.shown_outputs[0]
    directions = for_second_class(model.monotone, head, head.labels and head.labels[positive])
    for place, own in enumerate(model.encoder.ordinary_inputs):
        if own.column in directions and model.reference:
            numbers, codes = (np.tile(array, (_POINTS, 1)) for array in model.reference)
            values = np.linspace(own.low, own.high, _POINTS)
            numbers[:, place] = np.repeat((values - own.centre) / own.spread, len(codes) // _POINTS)
            estimates = head.estimates(model.mean_outputs(Rows(numbers, codes=codes)))
            means = estimates.reshape(len(codes), -1)[:, positive].reshape(_POINTS, -1).mean(axis=1)
            direction = "increasing" if directions[own.column] > 0 else "decreasing"
            yield Constraint(own.column, direction, tuple(values.tolist()), tuple(means.tolist()))
