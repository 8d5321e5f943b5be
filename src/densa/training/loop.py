"""The one epoch loop. It never asks who called it: all that differs comes in as parts."""

from collections.abc import Callable
from typing import NamedTuple

from densa.engine.learner import Learner, Optimiser, Pace, Tally
from densa.network.activations import Array
from densa.training.sources import Source
from densa.training.state import State

OUT_OF_EPOCHS = "epoch limit"

# Called between calls to the engine, with the rows done in this epoch. A reason halts the loop.
Watcher = Callable[[State, int], str | None]


class Saver(NamedTuple):
    """Whenever it is due, it is given a state from which training would go on to the same end."""

    is_due: Callable[[], bool]
    save: Callable[[State], None]


class Parts(NamedTuple):
    optimiser: Optimiser
    schedule: Callable[[State], Pace]
    row_order: Callable[[State], Array]
    # Called after each epoch, with the live weights and the epoch's tally. A reason stops.
    stopping_rule: Callable[[State, Learner, Tally], str | None]
    dropout: bool = False


def train(
    state: State,
    source: Source,
    parts: Parts,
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
    learner = learner or learner_for(state, source, parts, threads)

    def pause(state: State, rows_done: int) -> str | None:
        if saver and saver.is_due() and learner.tally().rows == rows_done:  # No batch is half done.
            state.unfinished = learner.tally()
            _catch_up(state, learner)
            saver.save(state)
        return watcher(state, rows_done) if watcher else None

    try:
        while state.epochs < epochs:
            if state.unfinished is None:
                state.order, state.unfinished = parts.row_order(state), Tally()
            learner.begin_epoch(parts.schedule(state), state.steps, state.unfinished)
            halt, whole = _feed(state, source, learner, state.unfinished.rows, pause)
            tally = state.unfinished = learner.tally()
            if whole:
                state.epochs, state.steps = state.epochs + 1, state.steps + tally.steps
                state.unfinished = None
                state.training_loss.append((tally.loss_sum + tally.penalty_sum) / tally.rows)
                halt = parts.stopping_rule(state, learner, tally) or halt
            if halt:
                return halt
        return OUT_OF_EPOCHS
    finally:
        _catch_up(state, learner)


def _catch_up(state: State, learner: Learner) -> None:
    state.set_parameters(learner.parameters())
    state.moments = learner.moments()


def learner_for(state: State, source: Source, parts: Parts, threads: int | None = None) -> Learner:
    learner = Learner(
        state.network,
        source.like,
        parts.optimiser,
        dropout=parts.dropout,
        seed=state.dropout_seed,
        threads=threads,
    )
    learner.set_moments(state.moments)
    return learner


def _feed(
    state: State, source: Source, learner: Learner, skip: int, watcher: Watcher
) -> tuple[str | None, bool]:
    """Feed an epoch's rows after the first `skip`. Return any halt, and whether all were fed."""
    passed, halt = 0, None
    for rows, order, last in source.blocks(state.order):
        first = min(max(skip - passed, 0), len(order))
        for done in learner.learn(rows, order[first:], last):
            halt = watcher(state, passed + first + done)
            if halt:
                return halt, last and first + done == len(order)
        passed += len(order)
    return halt, True
