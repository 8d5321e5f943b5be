"""Weka's training, as parts of the one epoch loop."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from densa.engine.learner import Learner, Optimiser, Pace, Tally
from densa.engine.rows import Rows
from densa.errors import DensaError
from densa.network.network import Network
from densa.training.loop import OUT_OF_EPOCHS, Parts, Watcher, train
from densa.training.schedules import unchanged
from densa.training.sources import InMemory
from densa.training.state import State
from densa.training.stopping import DIVERGED, STALLED
from densa.weka.generator import JavaRandom
from densa.weka.instances import Instances
from densa.weka.perceptron import Perceptron, learn_scaling, unscaled_inputs
from densa.weka.settings import Settings

_LEAST_RATE, _RUNAWAY_LOSS = 1e-6, 1e6


class Trained(NamedTuple):
    perceptron: Perceptron
    state: State
    reason: str
    rate: float  # below the one asked for, if training had to restart
    is_runaway: bool  # still finite, which is all that Weka asks


@dataclass(frozen=True)
class _Stopping:
    """An error that is no new best, but lower than the last epoch's, leaves the count alone."""

    rows: Rows
    held: np.ndarray
    has_weight: bool
    settings: Settings

    def __call__(self, state: State, learner: Learner, tally: Tally) -> str | None:
        if not math.isfinite(tally.loss_sum):
            return DIVERGED
        if not len(self.held):
            return None
        memory, losses = state.memory, state.validation_loss
        loss = learner.loss(self.rows, self.held) if self.has_weight else 0.0
        if loss < memory.get("best_loss", math.inf):
            memory.update(best_loss=loss, best_epoch=state.epochs, worsenings=0)
            state.best = learner.parameters()
        elif not losses or not loss < losses[-1]:
            memory["worsenings"] = memory.get("worsenings", 0) + 1
        losses.append(loss)
        if memory["worsenings"] > self.settings.worsenings:
            return STALLED
        return OUT_OF_EPOCHS if state.epochs + 1 >= self.settings.epochs else None


def train_perceptron(
    data: Instances, settings: Settings, watcher: Watcher | None = None
) -> Trained:
    random, classes = JavaRandom(settings.seed), data.header.classes
    data = data.take(random.shuffled(data.labelled))
    if not data.weights.sum() > 0:
        raise DensaError(
            f'no training row has both a "{data.header.target.name}" and a weight above 0.'
        )
    inputs, actual = unscaled_inputs(data, settings.one_hot), data.actual[:, None]
    input_scaling = learn_scaling(inputs, settings.scale_inputs)
    target_scaling = learn_scaling(actual, settings.scale_target and not classes)
    targets = actual == np.arange(len(classes)) if classes else target_scaling.apply(actual)
    # A constant target is predicted by its scaling alone, so no row has an error to learn from.
    weights = data.weights * target_scaling.half_ranges.any()
    rows = Rows(input_scaling.apply(inputs), targets, weights)

    ends = rows.columns, targets.shape[1]
    first = _first_weights([ends[0], *settings.widths(*ends), ends[1]], random)
    rate = settings.rate
    while True:
        network = Network(*first, "sigmoid", "sigmoid" if classes else "identity", "squared")
        state, reason = _descend(network, rows, rate, settings, watcher)
        if reason != DIVERGED:
            break
        _check_restart(settings, rate, state.epochs)
        rate /= 2
    perceptron = Perceptron(
        data.header, settings.one_hot, input_scaling, target_scaling, network, data.prior()
    )
    loss = min(state.validation_loss or state.training_loss[-1:], default=0)
    usual = weights.max() * (1 + np.square(targets, dtype=float).mean())
    return Trained(perceptron, state, reason, rate, loss > _RUNAWAY_LOSS * usual)


def _first_weights(
    sizes: list[int], random: JavaRandom
) -> tuple[list[np.ndarray], list[np.ndarray]]:
    """Uniform within 0.05 of zero, and drawn in Weka's order."""

    def draw(*shape: int) -> np.ndarray:
        fractions = [random.fraction() for _ in range(math.prod(shape))]
        return np.reshape(fractions, shape) * 0.1 - 0.05

    inputs, *hidden, outputs = sizes
    output_bias = draw(outputs)
    if not hidden:
        return [draw(inputs, outputs)], [output_bias]
    first_bias = draw(hidden[0])
    # From the second hidden layer on, a unit draws its bias and then its weights.
    units = [draw(width, 1 + below).T for below, width in pairwise(hidden)]
    return (
        [draw(inputs, hidden[0]), *(layer[1:] for layer in units), draw(hidden[-1], outputs)],
        [first_bias, *(layer[0] for layer in units), output_bias],
    )


def _descend(
    network: Network, rows: Rows, rate: float, settings: Settings, watcher: Watcher | None
) -> tuple[State, str]:
    percent = settings.validation_percent
    held = max(1, int(percent / 100 * rows.count)) if percent else 0
    if held == rows.count:
        raise DensaError(f"-V {percent} leaves no row to train on. Leave it out.")
    has_weight = rows.weights is not None and bool(rows.weights[:held].any())
    state = State(network, np.arange(held, rows.count))
    parts = Parts(
        Optimiser("momentum", 1, settings.momentum, weights_scale_steps=True),
        lambda state: Pace(rate / (state.epochs + 1) if settings.decay else rate),
        unchanged,
        _Stopping(rows, np.arange(held), has_weight, settings),
    )
    reason = train(state, InMemory(rows), parts, settings.epochs, watcher=watcher, threads=1)
    if state.best is not None:
        state.set_parameters(state.best)
    is_finite = all(np.isfinite(layer.weights).all() for layer in network.layers)
    return state, reason if is_finite else DIVERGED


def _check_restart(settings: Settings, rate: float, epoch: int) -> None:
    what = f"training diverged in epoch {epoch} at learning rate {rate:g}"
    if not settings.restart:
        raise DensaError(f"{what}. Lower -L, or leave out -R to restart at half the rate.")
    if rate <= _LEAST_RATE:
        raise DensaError(f"{what}, after restarts from {settings.rate:g}. Lower -M; avoid -C, -I.")
