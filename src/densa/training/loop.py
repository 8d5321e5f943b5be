"""The one epoch loop and its state. It never asks who called it: only its rules differ."""

import signal
import threading
from collections.abc import Callable, Iterable
from copy import deepcopy
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, Self

from densa.engine.learner import EpochSettings, EpochStatistics, Learner
from densa.engine.rows import Rows
from densa.network.activations import Array
from densa.network.network import Network, arrays_of
from densa.network.optimisers import Optimiser

OUT_OF_EPOCHS = "epoch limit"


@dataclass(eq=False)
class State:
    """All that training needs in order to go on, as plain data.

    The loop updates it in place, the network's own arrays included.
    """

    network: Network
    # The training rows' numbers, in the order of the current or the last epoch.
    order: Array
    # Whatever the row order draws from.
    random: Any = None
    dropout_seed: int = 0
    # Empty for a fresh optimiser.
    moments: list[list[Array]] = field(default_factory=list)
    # Whole epochs done and their steps; then the part of an epoch that was cut short.
    epochs: int = 0
    steps: int = 0
    unfinished: EpochStatistics | None = None
    # What the stopping rule keeps between epochs.
    memory: dict[str, float] = field(default_factory=dict)
    average: list[Array] | None = None
    best: list[Array] | None = None
    training_loss: list[float] = field(default_factory=list)
    validation_loss: list[float] = field(default_factory=list)
    # Each epoch's outputs for the validation rows, if the stopping rule keeps them.
    validation_outputs: list[Array] = field(default_factory=list)

    def set_parameters(self, arrays: list[Array]) -> None:
        for array, values in zip(arrays_of(self.network), arrays, strict=True):
            array[...] = values

    def snapshot(self) -> dict[str, Any]:
        """As lists, numbers and arrays. `random` must be a NumPy generator."""
        plain = {"network": arrays_of(self.network), "random": self.random.bit_generator.state}
        return deepcopy(vars(self) | plain)

    def restore(self, snapshot: dict[str, Any]) -> None:
        """On a fresh state, made as the stored one was."""
        fields = dict(snapshot)
        self.set_parameters(fields.pop("network"))
        self.random.bit_generator.state = fields.pop("random")
        fields["unfinished"] = fields["unfinished"] and EpochStatistics(*fields["unfinished"])
        vars(self).update(fields)


class Block(NamedTuple):
    rows: Rows
    # Which of them to train on, in order, as int64.
    order: Array
    last: bool


class Source(Protocol):
    """Where an epoch's rows come from."""

    @property
    def like(self) -> Rows:
        """Any rows with the columns and dtype of all the blocks."""

    def blocks(self, order: Array) -> Iterable[Block]:
        """One epoch, in the state's order. A batch may run on from one block to the next."""


class InMemory(NamedTuple):
    """One block. The order picks the training rows, so a split or a fold copies nothing."""

    like: Rows

    def blocks(self, order: Array) -> Iterable[Block]:
        return (Block(self.like, order, last=True),)


# Called between engine calls, with the rows done in this epoch. It may give a reason to stop.
Watcher = Callable[[State, int], str | None]


class Saver(NamedTuple):
    """Whenever it is due, it is given a state from which training would go on to the same end."""

    is_due: Callable[[], bool]
    save: Callable[[State], None]


class LoopRules(NamedTuple):
    optimiser: Optimiser
    schedule: Callable[[State], EpochSettings]
    row_order: Callable[[State], Array]
    # Called after each epoch, with the live weights and the epoch's statistics.
    # It returns a reason to stop, or None.
    stopping_rule: Callable[[State, Learner, EpochStatistics], str | None]
    dropout: bool = False


def train(
    state: State,
    source: Source,
    rules: LoopRules,
    epochs: int,
    *,
    watcher: Watcher | None = None,
    saver: Saver | None = None,
    threads: int | None = None,
    learner: Learner | None = None,
) -> str:
    """Train until the state has done `epochs` in all, or something gives a reason to stop.

    The state is left with the last weights, not the best, and can always be trained further.
    A `learner` that holds the state's weights and moments already saves making one.
    """
    learner = learner or learner_for(state, source, rules, threads)

    def pause(state: State, rows_done: int) -> str | None:
        # A state can be saved only between batches.
        if saver and saver.is_due() and learner.statistics().rows == rows_done:
            state.unfinished = learner.statistics()
            _copy_to_state(state, learner)
            saver.save(state)
        return watcher(state, rows_done) if watcher else None

    try:
        while state.epochs < epochs:
            if state.unfinished is None:
                state.order, state.unfinished = rules.row_order(state), EpochStatistics()
            learner.begin_epoch(rules.schedule(state), state.steps, state.unfinished)
            reason, whole = _feed(state, source, learner, state.unfinished.rows, pause)
            statistics = state.unfinished = learner.statistics()
            if whole:
                state.epochs, state.steps = state.epochs + 1, state.steps + statistics.steps
                state.unfinished = None
                state.training_loss.append(
                    (statistics.loss_sum + statistics.penalty_sum) / statistics.rows
                )
                reason = rules.stopping_rule(state, learner, statistics) or reason
            if reason:
                return reason
        return OUT_OF_EPOCHS
    finally:
        _copy_to_state(state, learner)


def _copy_to_state(state: State, learner: Learner) -> None:
    state.set_parameters(learner.parameters())
    state.moments, state.average = learner.moments(), learner.average()


def learner_for(
    state: State, source: Source, rules: LoopRules, threads: int | None = None
) -> Learner:
    learner = Learner(
        state.network,
        source.like,
        rules.optimiser,
        dropout=rules.dropout,
        seed=state.dropout_seed,
        threads=threads,
    )
    learner.set_moments(state.moments)
    learner.set_average(state.average)
    return learner


def _feed(
    state: State, source: Source, learner: Learner, skip: int, watcher: Watcher
) -> tuple[str | None, bool]:
    """Feed an epoch's rows after the first `skip`. Return (reason to stop, all fed)."""
    passed, reason = 0, None
    for rows, order, last in source.blocks(state.order):
        first = min(max(skip - passed, 0), len(order))
        for done in learner.learn(rows, order[first:], last):
            reason = watcher(state, passed + first + done)
            if reason:
                return reason, last and first + done == len(order)
        passed += len(order)
    return reason, True


def shuffled(state: State) -> Array:
    return state.random.permutation(state.order)


def unchanged(state: State) -> Array:
    return state.order


class Interrupts:
    """Defers Ctrl-C: while this is entered, it sets `seen` instead of raising.

    Threads may share it. Only Python's own handler is replaced, not one that a program set.
    """

    seen = False

    def __enter__(self) -> Self:
        self._installed = (
            threading.current_thread() is threading.main_thread()
            and signal.getsignal(signal.SIGINT) is signal.default_int_handler
        )
        if self._installed:
            signal.signal(signal.SIGINT, self.note)
        return self

    def __exit__(self, *_: Any) -> None:
        if self._installed:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def note(self, *_: Any) -> None:
        self.seen = True
