"""From one network's outputs to a model's prediction, with each step in words."""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.model.model import Model, answers_from, output_sums
from densa.model.targets import Quantity
from densa.network.network import Pass
from densa.study.subjects import Bare, Subject, classes_in


class Readout(NamedTuple):
    output_names: tuple[str, ...]
    prediction: Any
    probabilities: dict[Any, float] | None
    steps: tuple[str, ...]


def read_out(subject: Subject, row: pl.DataFrame, last: Pass, output: str) -> Readout:
    classes, units = classes_in(subject), last.outputs.shape[1]
    if not classes and isinstance(subject, Bare):
        names = ["output"] if units == 1 else [f"output {n + 1}" for n in range(units)]
        return Readout(tuple(names), last.outputs.squeeze().tolist(), None, ())
    if isinstance(subject, Bare):
        chances, steps = answers_from(last.sums, output, 1), []
        chosen = int(chances.argmax())
    elif isinstance(subject.target, Quantity):
        steps = [*_averaging(subject, row, 0), *_unscaling(subject.target)]
        return Readout((subject.target.name,), subject.predict(row).item(), None, tuple(steps))
    else:
        chances = subject.probabilities(row)
        chosen = int(subject.decide(chances)[0])
        shown = len(classes) - 1 if units == 1 else chosen
        steps = [*_sharing(subject, units, output), *_averaging(subject, row, shown)]
        if subject.threshold:
            positive, cut = classes[subject.threshold.positive], subject.threshold.cut
            steps.append(f'"{positive}" is predicted from a probability of {cut:.6g}.')
    if units == 1:
        steps.insert(0, f'The output is the probability of "{classes[-1]}".')
    probabilities = dict(zip(classes, chances[0].tolist(), strict=False))
    return Readout(tuple(map(str, classes[-units:])), classes[chosen], probabilities, tuple(steps))


def _sharing(model: Model, units: int, output: str) -> Iterator[str]:
    if model.temperature != 1:
        yield (
            f"To calibrate, the output sums are divided by {model.temperature:.6g} "
            f"before the {output}."
        )
    if units > 1 and output == "sigmoid":
        yield "Each output is divided by their total, so that they add up to 1."


def _averaging(model: Model, row: pl.DataFrame, column: int) -> Iterator[str]:
    if len(model.members) > 1:
        rows, output = model.rows(row), model.members[0].layers[-1].activation
        sums = np.vstack([output_sums(member, rows) for member in model.members])
        answers = answers_from(sums, output, model.temperature)[:, column]
        what = f'probabilities of "{classes_in(model)[column]}"' if classes_in(model) else "outputs"
        each = ", ".join(f"{answer:.6g}" for answer in answers)
        yield f"The members' {what} are {each}, with a mean of {answers.mean():.6g}."


def _unscaling(target: Quantity) -> Iterator[str]:
    formula = f"output * {target.spread:.6g} + {target.centre:z.6g}".replace("+ -", "- ")
    yield f"In the target's unit, that is {formula}."
    if target.low is not None:
        yield f"It is kept within the training range, {target.low:.6g} to {target.high:.6g}."
