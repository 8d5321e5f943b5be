"""What is decided between epochs: the learning rate, which weights to keep, and when to stop."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from densa.engine.learner import EpochSettings, EpochStatistics, Learner
from densa.engine.rows import Rows
from densa.network.activations import Array
from densa.network.losses import row_losses
from densa.training.loop import State

STALLED = "no better validation loss"
DIVERGED = "diverged"

# Losses above this share of the constant guess's mean that learning has not begun. Such an
# opening plateau is waited out for a number of updates, however few of them make an epoch.
_PLATEAU_SHARE, _PLATEAU_STEPS = 0.9, 20_000
# Training has diverged if its loss stays this far above the constant guess's, or leaps past it.
_HIGH_LOSS, _HIGH_EPOCHS, _RUNAWAY_LOSS = 4, 3, 1e6


def constant_rate(rate: float, dropout: float = 0.0) -> Callable[[State], EpochSettings]:
    return lambda _: EpochSettings(rate, 0.0, dropout)


@dataclass(frozen=True)
class WarmUpAndDecay:
    """The rate rises from 0 over the first `warm_up` share of the run, then decays linearly.

    Dropout holds for half the run, and then fades too. `time_used` may give the share of a time
    limit that is gone: a run that will be cut short then decays in time.
    """

    rate: float
    dropout: float
    epochs: int
    steps_per_epoch: int
    warm_up: float = 0.1
    time_used: Callable[[], float] | None = None

    def __call__(self, state: State) -> EpochSettings:
        start, stop = state.epochs / self.epochs, (state.epochs + 1) / self.epochs
        if self.time_used is not None and state.epochs:
            start = max(start, self.time_used())
            stop = start * (state.epochs + 1) / state.epochs
        # An epoch that holds the whole warm-up and much of the decay starts high.
        first = self.rate if start == 0 and stop > 0.5 else self._rate_at(start)
        change = (self._rate_at(stop) - first) / (self.steps_per_epoch + 1)
        return EpochSettings(first, change, self.dropout * min(max(2 - start - stop, 0), 1))

    def _rate_at(self, done: float) -> float:
        return self.rate * max(0, min(done / self.warm_up, (1 - done) / (1 - self.warm_up)))


@dataclass(frozen=True)
class EarlyStopping:
    """Keep the weights of the best epoch, and stop after `patience` epochs without a better one.

    `constant_loss` is what the best constant guess costs on the training rows.
    """

    rows: Rows
    validation_indices: Array
    constant_loss: float
    patience: float = math.inf
    # Validate and keep a moving average of the weights, over about this share of the epochs so far.
    weight_averaging: float = 0.0
    # A later epoch still wins if it is worse by under tolerance / sqrt(rows) of the best loss: on
    # few rows, so small a lead is luck.
    tolerance: float = 0.0
    keeps_outputs: bool = False  # for `cross_validated_outputs`

    def __call__(self, state: State, learner: Learner, statistics: EpochStatistics) -> str | None:
        memory, training_loss = state.memory, state.training_loss[-1]
        state.validation_loss.append(self.keep_if_best(state, learner))
        # A high loss that is the lowest so far is only a slow start.
        high = training_loss > _HIGH_LOSS * self.constant_loss
        high = high and training_loss >= min(state.training_loss[:-1], default=0)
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
        """The validation loss of this epoch's weights, or of their moving average."""
        if not self.weight_averaging:
            return self._validate(state, learner)
        with learner.averaged(1 / (1 + self.weight_averaging * max(state.epochs - 1, 0))):
            return self._validate(state, learner)

    def _validate(self, state: State, learner: Learner) -> float:
        loss = learner.loss(self.rows, self.validation_indices)
        best = state.memory.get("best_loss", math.inf)
        if loss < best * (1 + self.tolerance / math.sqrt(len(self.validation_indices))):
            state.memory.update(best_loss=min(loss, best), best_epoch=state.epochs)
            state.best = learner.parameters()
        if self.keeps_outputs:
            state.validation_outputs.append(learner.outputs(self.rows, self.validation_indices))
        return loss

    def cross_validated_outputs(self, state: State) -> Array:
        """Each validation row's outputs at the epoch that the other validation rows would keep.

        The epoch that a row helped to pick suits that row better than it will a new one.
        """
        outputs, indices = np.array(state.validation_outputs, np.float64), self.validation_indices
        epochs, rows, units = outputs.shape
        assert self.rows.targets is not None
        targets = self.rows.targets[indices]
        targets = np.tile(targets if units == 1 else targets == np.arange(units), (epochs, 1))
        loss, activation = state.network.loss_name, state.network.layers[-1].activation
        weights = np.ones(rows) if self.rows.weights is None else self.rows.weights[indices]
        with np.errstate(all="ignore"):  # The last epochs may have diverged.
            losses = row_losses(loss, activation, outputs.reshape(-1, units), 1.0 * targets)
            losses = losses.reshape(epochs, rows) * weights
            others = np.maximum(losses.sum(axis=1, keepdims=True) - losses, 0)
            margin = 1 + self.tolerance / math.sqrt(rows)
            is_kept = others <= np.fmin.accumulate(others) * margin
        unflattered = outputs[epochs - 1 - is_kept[::-1].argmax(axis=0), np.arange(rows)]
        if rows > 2:
            return unflattered
        # A single other row picks an epoch by luck, which an ensemble would average away.
        kept = np.clip(int(state.memory.get("best_epoch", 0)), 1, epochs)
        return (unflattered + outputs[kept - 1]) / 2
