"""What `explain` and `trace` look into: a table model, or a network that takes numbers as given."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.kinds import read_as
from densa.encoding.names import match_columns, positional_names
from densa.encoding.values import Context
from densa.engine.rows import Rows
from densa.errors import DensaError
from densa.model.model import Model, answers_from, output_sums
from densa.network.activations import ACTIVATIONS
from densa.network.network import Network
from densa.study.labels import classes_of
from densa.wording import counted, listed


@dataclass(frozen=True)
class Bare:
    """A network with no encoder, which answers as a `Model` does.

    `names` are its inputs', if they have any. `classes` is empty unless it picks one class a row.
    """

    network: Network
    classes: tuple[Any, ...]
    names: tuple[str, ...] = ()

    @property
    def members(self) -> tuple[Network, ...]:
        return (self.network,)

    @property
    def task(self) -> str:
        return "classification" if self.classes else "regression"

    def rows(self, frame: pl.DataFrame) -> Rows:
        return Rows(frame.to_numpy().astype(np.float64, copy=False))

    def probabilities(self, frame: pl.DataFrame) -> np.ndarray:
        return answers_from(output_sums(self.network, self.rows(frame)), self._output, 1)

    def predict(self, frame: pl.DataFrame) -> np.ndarray:
        sums = output_sums(self.network, self.rows(frame))
        return ACTIVATIONS[self._output].forward(sums)[:, 0]

    @property
    def _output(self) -> str:
        return self.network.layers[-1].activation


Subject = Model | Bare


def bare(network: Network) -> Bare:
    """One sigmoid output tells class 1 from class 0, and softmax outputs are classes 0, 1, 2..."""
    output = network.layers[-1]
    if output.activation == "softmax":
        return Bare(network, tuple(range(output.fan_out)))
    return Bare(network, (0, 1) if (output.activation, output.fan_out) == ("sigmoid", 1) else ())


def classes_in(subject: Subject) -> list[Any]:
    return list(subject.classes) if isinstance(subject, Bare) else classes_of(subject)


def features_in(subject: Subject, frame: pl.DataFrame) -> pl.DataFrame:
    """The columns that the subject uses, under its own names for them, read as their kinds."""
    if isinstance(subject, Bare):
        return _numbers_in(subject, frame)
    subject.encoder.warn_of_novelty(frame)
    columns, cells = subject.encoder.columns, list(map(unnamed, frame))
    places = match_columns(frame.columns, columns, "the table")
    features = [column for column in columns if column.is_feature]
    return pl.DataFrame({c.name: read_as(cells[places[c.name]], c, Context()) for c in features})


def _numbers_in(subject: Bare, frame: pl.DataFrame) -> pl.DataFrame:
    """By name if both sides have names. A drawing's x1, x2 and so on count as such."""
    inputs = subject.network.layers[0].fan_in
    names = list(subject.names) or [f"x{n + 1}" for n in range(inputs)]
    if frame.columns != positional_names(frame.width):
        present = set(frame.columns)
        lacking = [name for name in names if name not in present]
        if lacking and subject.names:
            raise DensaError(f"the table lacks {listed(lacking)}, which the model needs.")
        names = frame.columns if lacking else names
        frame = frame[names]
    if frame.width != inputs:
        raise DensaError(
            f"the network takes rows of {counted(inputs, 'number')}, not {frame.width:,}."
        )
    return pl.DataFrame(
        {name: _finite(unnamed(cells), name) for name, cells in zip(names, frame, strict=True)}
    )


def _finite(cells: pl.Series, name: str) -> pl.Series:
    readable = cells.dtype.is_numeric() or cells.dtype == pl.Boolean
    numbers = cells if readable else cells.cast(pl.String).str.strip_chars()
    numbers = numbers.cast(pl.Float64, strict=False)
    if len(wrong := cells.filter(~numbers.is_finite().fill_null(False))):
        found = "missing" if wrong[0] is None else listed([str(wrong[0])])
        raise DensaError(f"a network's inputs must be numbers, but {name} is {found}.")
    return numbers
