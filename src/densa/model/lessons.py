"""What a recipe is given to work on, and what it hands back for the epoch loop."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densa.engine.learner import Optimiser, Pace
from densa.engine.rows import Rows
from densa.model.spill import Spill
from densa.network.losses import row_losses
from densa.network.network import Network
from densa.training.state import State
from densa.training.stopping import Keeping


class TableShape(NamedTuple):
    """All that a recipe's defaults may depend on. `classes` is 0 for a quantity."""

    rows: int
    numbers: int
    categories: int
    indicators: int
    classes: int

    @property
    def units(self) -> int:
        return self.classes if self.classes > 2 else 1

    @property
    def output(self) -> str:
        return "softmax" if self.classes > 2 else "sigmoid" if self.classes else "identity"


@dataclass(frozen=True)
class Lesson:
    """One member's task: learn from the `kept` rows, and be judged on the `held` ones."""

    shape: TableShape
    rows: Rows
    kept: np.ndarray
    held: np.ndarray
    member: int
    seed: np.random.SeedSequence
    # Of a large table: all its rows, of which `rows` are a sample.
    spill: Spill | None = None

    @cached_property
    def rows_per_epoch(self) -> int:
        return len(self.kept) if self.spill is None else self.spill.rows_following(self.kept)

    def constant_guess(self) -> np.ndarray:
        """The outputs that do best on the kept rows without looking at them."""
        targets, weights = self._targets(self.kept)
        if self.shape.units == 1:
            return np.array([np.average(targets, weights=weights)])
        return np.bincount(targets.astype(int), weights, self.shape.units) / weights.sum()

    def constant_sums(self) -> np.ndarray:
        """The output layer's bias that makes the constant guess."""
        guess = self.constant_guess()
        if not self.shape.classes:
            return guess
        guess = np.clip(guess, 1e-6, 1 - 1e-6)
        return np.log(guess / (1 - guess) if self.shape.units == 1 else guess * len(guess))

    def constant_loss(self, loss: str, order: np.ndarray) -> float:
        """What the constant guess costs on some rows."""
        guess, (targets, weights) = self.constant_guess(), self._targets(order)
        if self.shape.units == 1:
            guesses = np.full((len(order), 1), guess[0])
            losses = row_losses(loss, self.shape.output, guesses, targets[:, None])
        else:
            # Spelt out, as one-hot targets for thousands of classes would be large.
            chance = np.maximum(guess[targets.astype(int)], 1e-7)
            losses = -np.log(chance) if loss == "log" else (guess @ guess + 1) / 2 - chance
        return float(np.average(losses, weights=weights))

    def _targets(self, order: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        assert self.rows.targets is not None
        weights = np.ones(len(order)) if self.rows.weights is None else self.rows.weights[order]
        return self.rows.targets[order, 0].astype(np.float64), weights.astype(np.float64)


class Start(NamedTuple):
    """A member, ready to train."""

    network: Network
    optimiser: Optimiser
    schedule: Callable[[State], Pace]
    dropout: bool = False
    keeping: Keeping = Keeping()
