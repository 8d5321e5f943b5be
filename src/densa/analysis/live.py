"""One network that is trained a little at a time, and may be looked at and changed in between."""

import time
from collections.abc import Mapping
from copy import copy, deepcopy
from dataclasses import replace
from typing import Any, Self

import numpy as np
import polars as pl

from densa.analysis.tracing import Trace, trace_row
from densa.engine.learner import Learner
from densa.engine.rows import Rows
from densa.errors import DensaError
from densa.model.model import History, Member, Model
from densa.model.recipe import MemberSettings, Recipe
from densa.network.network import arrays_of
from densa.network.optimisers import Optimiser
from densa.training.dataset import Dataset
from densa.training.encode import encode
from densa.training.loop import InMemory, State, learner_for, shuffled, train
from densa.training.members import first_state, loop_rules
from densa.training.schedules import DIVERGED, EarlyStopping

LARGEST_WEIGHT = 1e6


class LiveNetwork:
    """`frame` and `rows` hold the dataset's training rows, and then its test rows.

    Whatever a step does, the weights stay finite: if it diverges, the best ones are put back.
    """

    def __init__(self, dataset: Dataset, settings: MemberSettings, scaled: bool) -> None:
        assert dataset.test is not None
        validated = replace(dataset, validation=dataset.test, test=None)
        encoded = encode(validated, Recipe("plain"))
        self.frame = pl.concat([dataset.training.frame, dataset.test.frame])
        self.y = np.concatenate([dataset.training.y, dataset.test.y])
        self.rows, self.split, self.head = encoded.rows, encoded.splits[0], encoded.head
        self.encoder, self.settings = encoded.encoder, settings
        if not scaled:
            inputs = (replace(own, centre=0.0, spread=1.0) for own in self.encoder.number_inputs)
            self.encoder = replace(self.encoder, number_inputs=tuple(inputs))
            numbers, codes = self.encoder.encode(self.frame)
            self.rows = Rows(numbers, self.rows.targets, codes=codes)
        constant = encoded.constants(settings.loss)[0]
        self.state = first_state(settings, encoded, 0, constant.logits)
        self.constant_loss = max(constant.training_loss, 1e-3)
        self._rule = EarlyStopping(self.rows, self.split.validation, self.constant_loss)
        self._keep_first_weights()

    @property
    def model(self) -> Model:
        """It shares the live weights."""
        state, settings = self.state, self.settings
        history = History(tuple(state.training_loss), tuple(state.validation_loss), state.epochs)
        recipe = Recipe("plain").with_defaults(**vars(settings), members=1)
        return Model(self.encoder, self.head, (Member(state.network, history, settings),), recipe)

    @property
    def best_epoch(self) -> int:
        return int(self.state.memory.get("best_epoch", 0))

    def copy(self) -> Self:
        twin = copy(self)
        twin.state = deepcopy(self.state)
        return twin

    def change(self, settings: MemberSettings) -> None:
        """Of how it learns from now on: the network stays."""
        if settings.optimizer != self.settings.optimizer:
            self.state.moments, self.state.steps = [], 0
        self.settings = settings

    def assign(self, values: Mapping[int, float]) -> None:
        """Set parameters by number: each layer's weights, input by input, and then its biases."""
        arrays = deepcopy(arrays_of(self.state.network))
        flat = np.concatenate([array.ravel() for array in arrays])
        if max(values) >= len(flat):
            raise DensaError(f"this network has only {len(flat):,} weights and biases.")
        flat[list(values)] = list(values.values())
        parts = np.split(flat, np.cumsum([array.size for array in arrays])[:-1])
        self.state.set_parameters([p.reshape(a.shape) for p, a in zip(parts, arrays, strict=True)])
        if not self._is_sound():
            self.state.set_parameters(arrays)
            raise DensaError("the sums overflow with these weights. Use smaller ones.")
        if not self.state.epochs:
            self._keep_first_weights()

    def train(self, epochs: int, seconds: float) -> bool:
        """At least one epoch, and up to `epochs` within the time. False if it diverged."""
        state, settings, source = self.state, self.settings, InMemory(self.rows)
        rules = loop_rules(settings, state.network, len(state.order), self._rule)
        deadline = time.monotonic() + seconds

        def watch(state: State, rows_done: int) -> str | None:
            return "time" if rows_done == len(state.order) and time.monotonic() > deadline else None

        learner = learner_for(state, source, rules, threads=1)
        with np.errstate(all="ignore"):
            reason = train(
                state, source, rules, state.epochs + epochs, watcher=watch, learner=learner
            )
        return (reason != DIVERGED and self._is_sound()) or self._roll_back()

    def trace(self, row: int) -> Trace:
        cells, label = self.frame.slice(row, 1), self.y[row : row + 1].tolist()[0]
        return trace_row(self.model, cells, label, self.settings.learning_rate, 0)

    def step(self, trace: Trace) -> bool:
        """Take the step that a row's trace shows. False if it diverged."""
        stepped = [(layer.stepped or {}).values() for layer in trace.layers]
        with np.errstate(over="ignore"):
            self.state.set_parameters([array for arrays in stepped for array in arrays])
        return self._is_sound() or self._roll_back()

    def predict_estimates(self, rows: Rows) -> np.ndarray:
        with np.errstate(all="ignore"):
            return self.head.estimates(self.model.mean_outputs(rows))

    def _keep_first_weights(self) -> None:
        """They are the best until an epoch beats them."""
        state = self.state
        state.memory, state.best = {}, deepcopy(arrays_of(state.network))
        self._rule.keep_if_best(state, Learner(state.network, self.rows, Optimiser("sgd", 1)))

    def _is_sound(self) -> bool:
        small = all(np.abs(a).max() <= LARGEST_WEIGHT for a in arrays_of(self.state.network))
        return small and bool(np.isfinite(Member(self.state.network).logits(self.rows)).all())

    def _roll_back(self) -> bool:
        self.state.set_parameters(self.state.best or [])
        self.state.moments, self.state.steps, self.state.memory["high_epochs"] = [], 0, 0
        return False


class LivePerceptron(LiveNetwork):
    """Rosenblatt's rule, on a network of one unit. Its loss is the share of rows that are wrong."""

    has_bias = True

    def __init__(self, dataset: Dataset, settings: MemberSettings, scaled: bool) -> None:
        super().__init__(dataset, settings, scaled)
        if len(self.head.labels) != 2 or self.encoder.indicators:
            raise DensaError("a perceptron needs two classes, and columns of numbers with no gaps.")
        self.assign(dict.fromkeys(range(self.state.network.parameters), 0))

    def train(self, epochs: int, seconds: float) -> bool:
        state, deadline = self.state, time.monotonic() + seconds
        for _ in range(epochs):
            state.set_parameters(self._learned_from(shuffled(state)))
            is_wrong = self.head.predictions(self.predict_estimates(self.rows)) != self.y
            state.epochs += 1
            state.training_loss.append(is_wrong[self.split.train].mean())
            state.validation_loss.append(loss := is_wrong[self.split.validation].mean())
            if state.epochs == 1 or loss < state.memory["best_loss"]:
                state.memory.update(best_loss=loss, best_epoch=state.epochs)
            if time.monotonic() > deadline:
                break
        return True

    def trace(self, row: int) -> Trace:
        """A step has no gradient."""
        trace, (weights, bias) = super().trace(row), self._learned_from(np.array([row]))
        (unit,) = trace.layers
        changes: dict[str, Any] = {"gradients": None, "stepped": {"weights": weights, "bias": bias}}
        unit = replace(unit, activation="step", outputs=1.0 * (unit.sums > 0), **changes)
        return replace(trace, layers=(unit,), probabilities=None, steps=(), loss=None)

    def predict_estimates(self, rows: Rows) -> np.ndarray:
        return np.eye(2)[1 * (Member(self.state.network).logits(rows)[:, 0] > 0)]

    def _learned_from(self, order: np.ndarray) -> list[np.ndarray]:
        from densa.estimators.perceptron import Perceptron  # It imports scikit-learn.

        weights, bias = arrays_of(self.state.network)
        unit = Perceptron(self.settings.learning_rate, bias=self.has_bias)
        unit.coef_, unit.intercept_ = weights.T, bias
        unit.partial_fit(self.rows.numbers[order], self.y[order], self.head.labels)
        return [unit.coef_.T, unit.intercept_]
