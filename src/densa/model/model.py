"""A fitted model: from a table's columns, through its networks, to predictions."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.encoder import Encoder
from densa.engine.rows import Rows
from densa.engine.workspace import outputs_of
from densa.model.recipe import Recipe
from densa.model.targets import Classes, Quantity
from densa.network.activations import ACTIVATIONS
from densa.network.network import Network


@dataclass(frozen=True)
class History:
    """One member's losses by epoch. `best_epoch` counts from 1, and its weights were kept."""

    training_loss: tuple[float, ...]
    validation_loss: tuple[float, ...]
    best_epoch: int
    reason: str


@dataclass(frozen=True)
class Threshold:
    """Predict class number `positive` wherever its probability reaches `cut`."""

    positive: int
    cut: float


@dataclass(frozen=True, eq=False)
class Model:
    """The members' answers are averaged. For classes, each member's output sums are first
    divided by the `temperature`."""

    encoder: Encoder
    target: Classes | Quantity
    members: tuple[Network, ...]
    recipe: Recipe
    histories: tuple[History, ...]
    temperature: float = 1.0
    threshold: Threshold | None = None
    # Plain JSON: whatever else the command that made the model needs, to reopen it.
    origin: dict[str, Any] | None = None

    @property
    def task(self) -> str:
        return "classification" if isinstance(self.target, Classes) else "regression"

    @property
    def parameters(self) -> int:
        return sum(member.parameters for member in self.members)

    @property
    def epochs(self) -> int:
        return max(len(history.training_loss) for history in self.histories)

    def rows(self, frame: pl.DataFrame) -> Rows:
        """A frame as the members take it."""
        numbers, codes = self.encoder.encode(frame)
        dtype = self.members[0].layers[-1].weights.dtype
        return Rows(numbers.astype(dtype, copy=False), codes=codes)

    def probabilities(self, frame: pl.DataFrame) -> np.ndarray:
        """(rows, classes). For a quantity, `predict` is the one to call."""
        return self.mean_answer(self.rows(frame))

    def predict(self, frame: pl.DataFrame) -> np.ndarray:
        answers = self.mean_answer(self.rows(frame))
        if isinstance(self.target, Classes):
            return self.target.classes[self.decide(answers)]
        return self.target.decode(answers[:, 0])

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """The class number for each row: the likeliest, unless a threshold says otherwise."""
        if self.threshold is None:
            return probabilities.argmax(axis=1)
        positive, scores = self.threshold.positive, probabilities.copy()
        scores[:, positive] = np.where(scores[:, positive] >= self.threshold.cut, 2, -1)
        return scores.argmax(axis=1)

    def mean_answer(self, rows: Rows) -> np.ndarray:
        total = sum(
            answers_from(output_sums(member, rows), member.layers[-1].activation, self.temperature)
            for member in self.members
        )
        return np.divide(total, len(self.members))


def output_sums(member: Network, rows: Rows, order: np.ndarray | None = None) -> np.ndarray:
    *hidden, output = member.layers
    layers = [*hidden, replace(output, activation="identity")]
    return outputs_of(layers, rows, order).astype(np.float64)


def answers_from(sums: np.ndarray, output: str, temperature: float) -> np.ndarray:
    """A column per class, adding up to 1; or for a quantity, its one scaled column."""
    if output == "identity":
        return sums
    if sums.shape[1] == 1:
        sums = np.hstack([-sums, sums])
    chances = ACTIVATIONS[output].forward(sums / temperature)
    return chances / chances.sum(axis=1, keepdims=True)
