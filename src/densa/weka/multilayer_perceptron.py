"""Weka's MultilayerPerceptron: its inputs, and its training on the epoch loop.

Labels become indicators, and every input is scaled to the range -1 to 1.
"""

import math
import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from densa.engine.learner import EpochSettings, EpochStatistics, Learner, compile_for
from densa.engine.rows import Rows
from densa.engine.threads import cores_allowed, map_on_threads
from densa.engine.workspace import outputs_of
from densa.errors import DensaError
from densa.findings import warn
from densa.limits import check_memory
from densa.network.checks import check_sizes
from densa.network.network import Network
from densa.network.optimisers import Optimiser
from densa.training.loop import OUT_OF_EPOCHS, InMemory, LoopRules, State, Watcher, train, unchanged
from densa.training.schedules import DIVERGED, STALLED
from densa.weka.instances import Header, Instances, JavaRandom
from densa.weka.options import NetworkOptions

# Weka's sigmoid is exactly 0 below -45.
_MIN_OUTPUT = 1 / (1 + math.exp(45))
_MIN_RATE, _DIVERGING_LOSS = 1e-6, 1e6
# The inputs before and after scaling, and what NumPy makes on the way.
_BYTES_PER_INPUT = 4 * 8


class RangeScaling(NamedTuple):
    """For each column: (value - centre) / half_range. A constant one is only centred."""

    centres: np.ndarray
    half_ranges: np.ndarray

    @property
    def spreads(self) -> np.ndarray:
        return np.where(self.half_ranges > 0, self.half_ranges, 1)

    def apply(self, columns: np.ndarray) -> np.ndarray:
        """What is missing becomes 0."""
        return np.where(np.isnan(columns), 0, (columns - self.centres) / self.spreads)


def learn_scaling(columns: np.ndarray, enabled: bool) -> RangeScaling:
    if not enabled:
        return RangeScaling(np.zeros(columns.shape[1]), np.ones(columns.shape[1]))
    low, high = (np.nan_to_num(end.reduce(columns)) / 2 for end in (np.fmin, np.fmax))
    return RangeScaling(high + low, high - low)


@dataclass(frozen=True, eq=False)
class MultilayerPerceptron:
    """A trained network with its scaling. `prior` is predicted where every output is 0."""

    header: Header
    one_hot: bool
    input_scaling: RangeScaling
    target_scaling: RangeScaling
    network: Network
    prior: np.ndarray

    def predict(self, data: Instances) -> np.ndarray:
        """A probability for each class, or one column of predicted values."""
        inputs = self.input_scaling.apply(data.inputs(self.one_hot))
        outputs = outputs_of(self.network.layers, Rows(inputs), threads=1)
        if not self.header.classes:
            return outputs * self.target_scaling.half_ranges + self.target_scaling.centres
        outputs[outputs < _MIN_OUTPUT] = 0
        outputs[~outputs.any(axis=1)] = self.prior
        return outputs / outputs.sum(axis=1, keepdims=True)


class PerceptronFit(NamedTuple):
    perceptron: MultilayerPerceptron
    state: State
    reason: str
    rate: float  # below the one asked for, if training had to restart
    is_diverging: bool  # a huge loss, though finite, which is all that Weka checks
    began: float
    ended: float


def fit_perceptrons(
    data: Instances, row_sets: Sequence[np.ndarray], options: NetworkOptions
) -> list[PerceptronFit]:
    """Train on each set of rows in parallel. Fits share no state, so threads change no result."""
    threads = min(len(row_sets), cores_allowed()) if len(row_sets) > 1 else 1
    inputs, outputs = len(data.header.input_names(options.one_hot)), len(data.header.classes) or 1
    # In float32 copies: a running fit holds float64 weights, and finished fits are kept.
    check_sizes(options.sizes(inputs, outputs), 2 * threads + len(row_sets) // 2)
    check_memory(threads * len(data) * (inputs + outputs) * _BYTES_PER_INPUT)
    compile_for(np.dtype(np.float64))
    cancelled = threading.Event()

    def fit(rows: np.ndarray) -> PerceptronFit:
        return train_perceptron(
            data.take(rows), options, lambda *_: "interrupted" if cancelled.is_set() else None
        )

    fits = map_on_threads(fit, row_sets, threads, cancelled.set)
    if lowered := [fit.rate for fit in fits if fit.rate < options.rate]:
        where = f" in {len(lowered)} of {len(fits)} fits" if len(fits) > 1 else ""
        warn(
            "diverged",
            f"training diverged at -L {options.rate:g}{where}, and started again at half the "
            f"rate, down to {min(lowered):g}. Lower -L or -M.",
        )
    if any(fit.is_diverging for fit in fits):
        warn("diverged", "training is diverging, and its results mean nothing. Lower -L or -M.")
    return fits


def train_perceptron(data: Instances, options: NetworkOptions, watcher: Watcher) -> PerceptronFit:
    began = time.perf_counter()
    random, classes = JavaRandom(options.seed), data.header.classes
    data = data.take(random.shuffled(data.labelled))
    if not data.weights.sum() > 0:
        raise DensaError(
            f'no training row has both a "{data.header.target.name}" and a weight above 0.'
        )
    inputs, actual = data.inputs(options.one_hot), data.actual[:, None]
    input_scaling = learn_scaling(inputs, options.scale_inputs)
    target_scaling = learn_scaling(actual, options.scale_target and not classes)
    targets = actual == np.arange(len(classes)) if classes else target_scaling.apply(actual)
    # A constant target is predicted by its scaling alone, so no row has an error to learn from.
    weights = data.weights * target_scaling.half_ranges.any()
    rows = Rows(input_scaling.apply(inputs), targets, weights)

    initial = _initial_weights(options.sizes(rows.columns, targets.shape[1]), random)
    rate = options.rate
    while True:
        network = Network(*initial, "sigmoid", "sigmoid" if classes else "identity", "squared")
        state, reason = _train_once(network, rows, rate, options, watcher)
        if reason != DIVERGED:
            break
        what = f"training diverged in epoch {state.epochs} at learning rate {rate:g}"
        if not options.restart:
            raise DensaError(f"{what}. Lower -L, or leave out -R to restart at half the rate.")
        if rate <= _MIN_RATE:
            raise DensaError(
                f"{what}, after restarts from {options.rate:g}. Lower -M; avoid -C, -I."
            )
        rate /= 2
    perceptron = MultilayerPerceptron(
        data.header, options.one_hot, input_scaling, target_scaling, network, data.prior()
    )
    loss = min(state.validation_loss or state.training_loss[-1:], default=0)
    target_scale = weights.max() * (1 + np.square(targets, dtype=float).mean())
    is_diverging = loss > _DIVERGING_LOSS * target_scale
    return PerceptronFit(perceptron, state, reason, rate, is_diverging, began, time.perf_counter())


def _initial_weights(
    sizes: list[int], random: JavaRandom
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Uniform within 0.05 of zero, and drawn in Weka's order."""

    def draw(*shape: int) -> np.ndarray:
        fractions = [random.next_double() for _ in range(math.prod(shape))]
        return np.reshape(fractions, shape) * 0.1 - 0.05

    inputs, *hidden, outputs = sizes
    output_bias = draw(outputs)
    if not hidden:
        return [draw(inputs, outputs)], [output_bias]
    first_bias = draw(hidden[0])
    # From the second hidden layer on, a unit draws its bias and then its weights.
    units = [draw(width, 1 + fan_in).T for fan_in, width in pairwise(hidden)]
    return (
        [draw(inputs, hidden[0]), *(layer[1:] for layer in units), draw(hidden[-1], outputs)],
        [first_bias, *(layer[0] for layer in units), output_bias],
    )


def _train_once(
    network: Network, rows: Rows, rate: float, options: NetworkOptions, watcher: Watcher
) -> tuple[State, str]:
    percent = options.validation_percent
    validation_rows = max(1, int(percent / 100 * rows.count)) if percent else 0
    if validation_rows == rows.count:
        raise DensaError(f"-V {percent} leaves no row to train on. Leave it out.")
    has_weight = rows.weights is not None and bool(rows.weights[:validation_rows].any())

    def stopping(state: State, learner: Learner, tally: EpochStatistics) -> str | None:
        """Count the epochs whose validation loss does not fall. Only a new best resets that."""
        if not math.isfinite(tally.loss_sum):
            return DIVERGED
        if not validation_rows:
            return None
        memory, losses = state.memory, state.validation_loss
        loss = learner.loss(rows, np.arange(validation_rows)) if has_weight else 0.0
        if loss < memory.get("best_loss", math.inf):
            memory.update(best_loss=loss, best_epoch=state.epochs, stalls=0)
            state.best = learner.parameters()
        elif not losses or not loss < losses[-1]:
            memory["stalls"] = memory.get("stalls", 0) + 1
        losses.append(loss)
        if memory["stalls"] > options.patience:
            return STALLED
        return OUT_OF_EPOCHS if state.epochs + 1 >= options.epochs else None

    state = State(network, np.arange(validation_rows, rows.count))
    rules = LoopRules(
        Optimiser("momentum", 1, options.momentum, weights_scale_steps=True),
        lambda state: EpochSettings(rate / (state.epochs + 1) if options.decay else rate),
        unchanged,
        stopping,
    )
    reason = train(state, InMemory(rows), rules, options.epochs, watcher=watcher, threads=1)
    if state.best is not None:
        state.set_parameters(state.best)
    is_finite = all(np.isfinite(layer.weights).all() for layer in network.layers)
    return state, reason if is_finite else DIVERGED
