"""A fitted model: from a table's columns, through its networks, to predictions."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, Self

import numpy as np
import polars as pl

from densa.encoding.columns import Column
from densa.encoding.encoder import Encoder, RangeCheck
from densa.engine.rows import Rows
from densa.engine.workspace import outputs_of
from densa.errors import DensaError
from densa.model.classification import Threshold as Threshold  # Older pickles name it here.
from densa.model.head import Head
from densa.model.recipe import MemberSettings, Recipe
from densa.network.layers import Dense
from densa.network.network import Network

# Clipping is estimated from so many rows of a block, and told of above this share of the rows.
_CLIPPING_SAMPLE, _NOTABLE_SHARE = 256, 0.02
# An input is outside its training range if it passes that by this share of the range's width.
_RANGE_MARGIN = 0.05


@dataclass(frozen=True)
class History:
    """One member's losses by epoch. `best_epoch` counts from 1, and its weights were kept."""

    training_loss: tuple[float, ...] = ()
    validation_loss: tuple[float, ...] = ()
    best_epoch: int = 0
    reason: str = ""


@dataclass(frozen=True, eq=False)
class Member:
    """One network of an ensemble. `settings` is None if no file or recipe recorded them."""

    network: Network
    history: History = History()
    settings: MemberSettings | None = None
    weight: float = 1.0

    @property
    def output_layer(self) -> Dense:
        return self.network.layers[-1]

    @property
    def hidden_layers(self) -> list[Dense]:
        """An embedding is not one of them: it prepares the inputs."""
        return [layer for layer in self.network.layers[:-1] if isinstance(layer, Dense)]

    def logits(self, rows: Rows, order: np.ndarray | None = None) -> np.ndarray:
        layers = [*self.network.layers[:-1], replace(self.output_layer, activation="identity")]
        return outputs_of(layers, rows, order).astype(np.float64)

    def hidden_activations(self, rows: Rows) -> list[np.ndarray]:
        """(rows, units) for each hidden layer."""
        activations, layers = [], []
        for layer, following in pairwise(self.network.layers):
            layers.append(layer)
            if isinstance(layer, Dense):
                activations.append(outputs_of(layers, rows))
                if isinstance(following, Dense):  # Not every kind of layer can be first.
                    layers, rows = [], Rows(activations[-1])
        return activations


@dataclass(frozen=True, eq=False)
class Model:
    """The members' outputs are averaged, by their weights."""

    encoder: Encoder
    head: Head
    members: tuple[Member, ...]
    recipe: Recipe
    # Plain JSON: whatever else the command that made the model needs, to reopen it.
    origin: dict[str, Any] | None = None

    @property
    def parameters(self) -> int:
        return sum(member.network.parameters for member in self.members)

    @property
    def histories(self) -> tuple[History, ...]:
        return tuple(member.history for member in self.members)

    @property
    def epochs(self) -> int:
        return max(len(history.training_loss) for history in self.histories)

    @property
    def labelled_columns(self) -> tuple[Column, ...]:
        """The columns to read a labelled file by. An estimator's target is not among its own."""
        columns, head = self.encoder.columns, self.head
        if any(column.is_target for column in columns):
            return columns
        labels = tuple(map(str, head.labels))
        return (*columns, Column(head.name, head.column_kind, is_target=True, labels=labels))

    def member(self, number: int) -> Member:
        if number not in range(len(self.members)):
            raise DensaError(f"member must be from 0 to {len(self.members) - 1}, not {number!r}.")
        return self.members[int(number)]

    def rows(self, frame: pl.DataFrame) -> Rows:
        """A frame as the members take it."""
        numbers, codes = self.encoder.encode(frame)
        return Rows(numbers, codes=codes)

    def member_outputs(self, member: Member, rows: Rows) -> np.ndarray:
        return self.head.outputs(member.logits(rows), member.output_layer.activation)

    def mean_outputs(self, rows: Rows) -> np.ndarray:
        total = sum(member.weight * self.member_outputs(member, rows) for member in self.members)
        return np.divide(total, sum(member.weight for member in self.members))

    def predict_soft(self, frame: pl.DataFrame) -> np.ndarray:
        """(rows, classes) probabilities, or an amount for each row."""
        return self.head.soft(self.mean_outputs(self.rows(frame)))

    def predict(self, frame: pl.DataFrame) -> np.ndarray:
        return self.head.predictions(self.predict_soft(frame))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Pickles of densa 0.1.0 have no head, and bare networks as members."""
        if "target" in state:
            head = state.pop("target")
            calibration = {name: state.pop(name) for name in ("temperature", "threshold")}
            state["head"] = replace(head, **calibration) if head.labels else head
            state["members"] = tuple(map(Member, state["members"], state.pop("histories")))
        vars(self).update(state)


class PredictionCheck:
    """Warns of rows that are unlike the training rows, or whose predictions are clipped.

    The counts add up over the blocks of a table.
    """

    def __init__(self, model: Model) -> None:
        self._model, self._ranges = model, RangeCheck(model.encoder)
        self._rows, self._clipped = 0, 0.0

    def add(self, frame: pl.DataFrame) -> Self:
        model = self._model
        self._ranges.add(frame)
        if model.head.is_bounded and len(frame):
            sample = frame.gather_every(math.ceil(len(frame) / _CLIPPING_SAMPLE))
            numbers, codes = model.encoder.encode(sample, quietly=True)
            outputs = model.mean_outputs(Rows(numbers, codes=codes))
            clipped = model.head.clipped_rows(
                outputs, model.encoder.outside(numbers, _RANGE_MARGIN)
            )
            self._clipped += len(frame) * clipped.mean()
            self._rows += len(frame)
        return self

    def warn(self) -> None:
        self._ranges.warn()
        if self._clipped > _NOTABLE_SHARE * self._rows:
            self._model.head.warn_of_clipping(self._clipped / self._rows)
