"""Early stopping on validation loss."""

import math
from dataclasses import dataclass
from typing import NamedTuple

from densa.engine.learner import Learner, Tally
from densa.engine.rows import Rows
from densa.network.activations import Array
from densa.training.state import State

STALLED = "no better validation loss"
DIVERGED = "diverged"

# Losses above this share of the constant guess's mean that learning has not begun. Such an
# opening plateau is waited out for a number of updates, however few of them make an epoch.
_PLATEAU_SHARE, _PLATEAU_STEPS = 0.9, 20_000
# Training has diverged if its loss stays this far above the constant guess's, or leaps past it.
_HIGH_LOSS, _HIGH_EPOCHS, _RUNAWAY_LOSS = 4, 3, 1e6


class Keeping(NamedTuple):
    """Which weights are judged, and how kindly. The default keeps the best epoch's own."""

    # Judge a running mean of the weights, over about this share of the epochs so far.
    averaging: float = 0.0
    # A later epoch still wins if it is worse by under slack / sqrt(rows) of the best loss: on few
    # rows, so small a lead is luck.
    slack: float = 0.0


@dataclass(frozen=True)
class EarlyStopping:
    """Keep the weights of the best epoch, and stop after `patience` epochs without a better one.

    `constant_loss` is what the best constant guess costs on the training rows.
    """

    rows: Rows
    held: Array
    constant_loss: float
    patience: float = math.inf
    keeping: Keeping = Keeping()  # noqa: RUF009

    def __call__(self, state: State, learner: Learner, tally: Tally) -> str | None:
        memory, training_loss = state.memory, state.training_loss[-1]
        state.validation_loss.append(self.keep_if_best(state, learner))
        high = training_loss > _HIGH_LOSS * self.constant_loss and self._rising_or_level(state)
        memory["high_epochs"] = memory.get("high_epochs", 0) + 1 if high else 0
        if (
            not training_loss < _RUNAWAY_LOSS * self.constant_loss
            or memory["high_epochs"] >= _HIGH_EPOCHS
        ):
            return DIVERGED
        lowest = min(training_loss, memory.get("best_loss", math.inf))
        if lowest > _PLATEAU_SHARE * self.constant_loss and state.steps < _PLATEAU_STEPS:
            memory["waiting_since"] = state.epochs
        stale = state.epochs - max(memory.get("best_epoch", 0), memory.get("waiting_since", 0))
        return STALLED if stale >= self.patience else None

    def keep_if_best(self, state: State, learner: Learner) -> float:
        """The validation loss of this epoch's weights, or of their running mean."""
        if not self.keeping.averaging:
            return self._judge(state, learner)
        live = learner.parameters()
        pull = 1 / (1 + self.keeping.averaging * max(state.epochs - 1, 0))
        pairs = zip(state.average or live, live, strict=True)
        state.average = [old + pull * (new - old) for old, new in pairs]
        learner.set_parameters(state.average)
        loss = self._judge(state, learner)
        learner.set_parameters(live)
        return loss

    def _judge(self, state: State, learner: Learner) -> float:
        loss, best = learner.loss(self.rows, self.held), state.memory.get("best_loss", math.inf)
        if loss < best * (1 + self.keeping.slack / math.sqrt(len(self.held))):
            state.memory.update(best_loss=min(loss, best), best_epoch=state.epochs)
            state.best = learner.parameters()
        return loss

    @staticmethod
    def _rising_or_level(state: State) -> bool:
        """A high loss that is the lowest so far is only a slow start."""
        return state.training_loss[-1] >= min(state.training_loss[:-1], default=0)
