"""Train a model's members, each on a thread of its own, within any time limit."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from densa.engine.learner import Learner
from densa.engine.threads import threads_for
from densa.files.checkpoints import Checkpoint
from densa.model.lessons import Lesson
from densa.model.model import History
from densa.model.spill import OnDisk
from densa.network.network import Network
from densa.training.interrupts import Interrupts
from densa.training.loop import Parts, Saver, train
from densa.training.schedules import shuffled
from densa.training.snapshots import restore, snapshot
from densa.training.sources import InMemory, Source
from densa.training.state import State
from densa.training.stopping import EarlyStopping

INTERRUPTED = "interrupted"
OUT_OF_TIME = "time limit"

# (share done, epoch, the last validation loss or NaN). It is called from the members' threads.
OnProgress = Callable[[float, int, float], None]


class Member(NamedTuple):
    lesson: Lesson
    network: Network
    history: History
    loss: float


@dataclass
class Course:
    """One fit's training. `method` is the recipe's module, and `recipe` its settled settings."""

    method: Any
    recipe: Any
    cores: int
    deadline: float | None = None
    on_progress: OnProgress | None = None
    checkpoint: Checkpoint | None = None
    interrupts: Interrupts = field(default_factory=Interrupts)
    _shares_done: dict[int, float] = field(default_factory=dict)

    def run(self, lessons: Sequence[Lesson]) -> list[Member]:
        """The members that were trained: all of them, but for a time limit or Ctrl-C."""
        with self.interrupts:
            if self._workers == 1:
                results = [self._train(lesson) for lesson in lessons]
            else:
                results = self._train_together(lessons)
        members = [member for member in results if member is not None]
        # A half-trained member would only drag down the finished ones.
        return [member for member in members if member.history.reason != INTERRUPTED] or members

    @property
    def _workers(self) -> int:
        return min(self.cores, self.recipe.members)

    def _train_together(self, lessons: Sequence[Lesson]) -> list[Member | None]:
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                futures = [pool.submit(self._train, lesson) for lesson in lessons]
                while wait(futures, timeout=0.1).not_done:
                    pass  # An endless wait would be deaf to Ctrl-C on Windows.
            except BaseException:
                self.interrupts.seen = True
                raise
        return [future.result() for future in futures]

    def _train(self, lesson: Lesson) -> Member | None:
        time_used = self._clock(lesson.member)
        if lesson.member and (self.interrupts.seen or (time_used and time_used() >= 1)):
            return None
        recipe, random = self.recipe, np.random.default_rng(lesson.seed)
        start = self.method.start(recipe, lesson, random, time_used)
        state = State(start.network, lesson.kept, random, int(random.integers(2**62)))
        # Smoothed labels, or a network's random start, cost something where a guess costs nothing.
        least = max(1e-3, 4 * start.optimiser.label_smoothing)
        constant_loss = max(lesson.constant_loss(recipe.loss, lesson.kept), least)
        patience = recipe.patience or math.inf
        rule = EarlyStopping(lesson.rows, lesson.held, constant_loss, patience, start.keeping)

        def watch(state: State, rows_done: int) -> str | None:
            used = time_used() if time_used else 0
            done = (state.epochs + rows_done / lesson.rows_per_epoch) / recipe.epochs
            self._report(lesson.member, max(done, used), state)
            return INTERRUPTED if self.interrupts.seen else OUT_OF_TIME if used >= 1 else None

        source: Source = InMemory(lesson.rows)
        parts = Parts(start.optimiser, start.schedule, shuffled, rule, start.dropout)
        if lesson.spill is not None:
            source = OnDisk(lesson.spill, lesson.kept, start.optimiser.batch_size)
            parts = parts._replace(row_order=source.shuffled)
        threads = self._threads_for(start.network)
        go_on = partial(train, state, source, parts, recipe.epochs, watcher=watch, threads=threads)
        reason = self._with_checkpoints(go_on, state, f"member-{lesson.member}")
        if state.unfinished is not None and state.best is None:
            # Cut short in its first epoch: these weights are all there is.
            rule.keep_if_best(
                state, Learner(state.network, lesson.rows, start.optimiser, threads=1)
            )
        self._report(lesson.member, 1, state)
        if state.best is not None:
            state.set_parameters(state.best)
        losses = tuple(state.training_loss), tuple(state.validation_loss)
        history = History(*losses, int(state.memory.get("best_epoch", 0)), reason)
        return Member(lesson, state.network, history, state.memory.get("best_loss", math.inf))

    def _with_checkpoints(self, go_on: Callable[..., str], state: State, name: str) -> str:
        """Take up the state where any resumed run left it, and train to the end."""
        checkpoint = self.checkpoint
        if checkpoint is None:
            return go_on()
        if stored := checkpoint.read(name):
            restore(state, stored["state"])
            if stored["reason"] not in (None, INTERRUPTED):
                return stored["reason"]

        def keep(state: State, reason: str | None = None) -> None:
            checkpoint.keep(name, {"state": snapshot(state), "reason": reason})

        reason = go_on(saver=Saver(partial(checkpoint.is_due, name), keep))
        keep(state, reason)
        return reason

    def _threads_for(self, network: Network) -> int:
        """Members take one thread each, but a lone wide network can use several."""
        if self.recipe.members > 1:
            return 1
        return min(self.cores, threads_for(network.parameters, self.recipe.batch_size))

    def _clock(self, member: int) -> Callable[[], float] | None:
        """The share gone of this member's time: what is left, split among the rounds to come."""
        if self.deadline is None:
            return None
        began = time.monotonic()
        rounds = math.ceil((self.recipe.members - member) / self._workers)
        allowed = (self.deadline - began) / rounds
        return lambda: (time.monotonic() - began) / allowed if allowed > 0 else 1

    def _report(self, member: int, share: float, state: State) -> None:
        if self.on_progress is not None:
            self._shares_done[member] = min(share, 1)
            done = sum(self._shares_done.copy().values()) / self.recipe.members
            loss = state.validation_loss[-1] if state.validation_loss else math.nan
            self.on_progress(done, state.epochs, loss)
