"""Train a model's members, each on a thread of its own, within any time limit."""

import math
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from densa.engine.learner import Learner
from densa.engine.threads import threads_for
from densa.io.checkpoints import Checkpoint
from densa.model.model import History, Member
from densa.model.recipe import PILOTS, MemberSettings
from densa.training.encoded import EncodedData, MemberData
from densa.training.loop import (
    InMemory,
    Interrupts,
    LoopRules,
    Saver,
    Source,
    State,
    shuffled,
    train,
)
from densa.training.members import initial_network, optimiser_and_schedule
from densa.training.out_of_core import OnDisk
from densa.training.schedules import EarlyStopping
from densa.training.whitening import MOST_NUMBERS, WhitenedSource

if TYPE_CHECKING:
    from densa.training.portfolio import Portfolio

INTERRUPTED = "interrupted"
OUT_OF_TIME = "time limit"
# Pilots were still improving if their best epochs came after this share of their run, on average.
_STILL_IMPROVING = 0.85
# With more validation rows than this, no one of them sways the pick of the best epoch much.
_FEW_VALIDATION_ROWS = 40

# (share done, epoch, the last validation loss or NaN). It is called from the members' threads.
OnProgress = Callable[[float, int, float], None]


class TrainedMember(NamedTuple):
    member: Member
    settings: MemberSettings
    data: MemberData
    validation_loss: float
    # Stand-ins for its outputs on its validation rows, as when those are so few that they flatter.
    stand_ins: np.ndarray | None = None

    def outputs(self, indices: np.ndarray) -> np.ndarray:
        """For some of its validation rows."""
        if self.stand_ins is not None:
            order = (held_out := self.data.split.validation).argsort()
            return self.stand_ins[order[held_out.searchsorted(indices, sorter=order)]]
        head, rows = self.data.encoded.head, self.data.encoded.rows
        return head.outputs(self.member.logits(rows, indices), head.activation)


class Budget(NamedTuple):
    """What a fit may spend. `began` is when any time limit started to run."""

    began: float
    time_limit: float | None
    n_jobs: int | None


class Trained(NamedTuple):
    """`began` is earlier than the budget's by the time that any resumed run had spent."""

    members: list[TrainedMember]
    began: float
    interrupted: bool
    portfolio: "Portfolio | None" = None
    kept: tuple[Member, ...] = ()  # for the model, if it is not to have just the `members`


@dataclass
class EnsembleTrainer:
    """Trains a member for each of the `settings`, on the split of the same number."""

    encoded: EncodedData
    settings: Sequence[MemberSettings]
    cores: int
    deadline: float | None = None
    on_progress: OnProgress | None = None
    checkpoint: Checkpoint | None = None
    interrupts: Interrupts = field(default_factory=Interrupts)
    _shares_done: dict[int, float] = field(default_factory=dict, init=False)
    _runs: int = field(default=0, init=False)  # once the pilots have shown how many

    def run(self) -> list[TrainedMember]:
        """The members that were trained: all of them, but for a time limit or Ctrl-C."""
        count, pilots = len(self.settings), self._pilots
        with self.interrupts:
            trained = self._train_each(range(pilots), is_short=True)
            best = sum(own.member.history.best_epoch for own in trained.values())
            is_short = best < _STILL_IMPROVING * sum(x.settings.epochs for x in trained.values())
            # Pilots that were still improving are trained again in full, as the last runs.
            self._runs = count if is_short else count + pilots
            for run, own in self._train_each(range(pilots, self._runs), is_short).items():
                trained[run % count] = max(trained.get(run % count, own), own, key=_epochs_run)
        members = list(trained.values())
        # A half-trained member would only drag down the finished ones.
        return [own for own in members if own.member.history.reason != INTERRUPTED] or members

    @property
    def _workers(self) -> int:
        return min(self.cores, len(self.settings))

    @property
    def _pilots(self) -> int:
        return PILOTS if self.settings[0].pilot_epochs else 0

    def _train_each(self, numbers: range, is_short: bool) -> dict[int, TrainedMember]:
        train = partial(self._train, is_short=is_short)
        if self._workers == 1:
            return {number: own for number in numbers if (own := train(number))}
        with ThreadPoolExecutor(self._workers) as pool:
            try:
                futures = [pool.submit(copy_context().run, train, number) for number in numbers]
                while wait(futures, timeout=0.1).not_done:
                    pass  # Ctrl-C cannot interrupt an endless wait on Windows.
            except BaseException:
                self.interrupts.seen = True
                raise
        return {n: own for n, done in zip(numbers, futures, strict=True) if (own := done.result())}

    def _train(self, number: int, is_short: bool) -> TrainedMember | None:
        time_used = self._clock(number)
        if number and (self.interrupts.seen or (time_used and time_used() >= 1)):
            return None
        place = number % len(self.settings)
        settings, split = self.settings[place], self.encoded.splits[place]
        encoded = self.encoded.for_member(split)
        can_whiten = 0 < encoded.rows.columns <= MOST_NUMBERS
        if whitening := self.encoded.whitening if settings.whitened and can_whiten else None:
            encoded = encoded.whitened(whitening)
        epochs = (is_short and settings.pilot_epochs) or settings.epochs
        settings = replace(settings, epochs=epochs, pilot_epochs=None)
        data = MemberData(encoded, split, encoded.seeds[place])
        random = np.random.default_rng(data.seed)
        network = initial_network(settings, data, random)
        state = State(network, data.split.train, random, int(random.integers(2**62)))
        optimiser, schedule = optimiser_and_schedule(
            settings, network, data.rows_per_epoch, time_used, encoded.directions
        )
        rule = _early_stopping(settings, data)

        def watch(state: State, rows_done: int) -> str | None:
            used = time_used() if time_used else 0
            done = (state.epochs + rows_done / data.rows_per_epoch) / settings.epochs
            self._report(number, max(done, used), state)
            return INTERRUPTED if self.interrupts.seen else OUT_OF_TIME if used >= 1 else None

        source: Source = InMemory(encoded.rows)
        rules = LoopRules(optimiser, schedule, shuffled, rule, settings.dropout > 0)
        if encoded.row_file is not None:
            source = OnDisk(encoded.row_file, data.split.train, optimiser.batch_size)
            rules = rules._replace(row_order=source.shuffled)
            source = WhitenedSource(encoded.rows, source, whitening) if whitening else source
        # Members take one thread each, but a single wide network can use several.
        threads = threads_for(network.parameters, settings.batch_size)
        threads = min(self.cores, threads) if len(self.settings) == 1 else 1
        run = partial(train, state, source, rules, settings.epochs, watcher=watch, threads=threads)
        name = f"partner-{settings.optimizer}-{len(settings.hidden)}" if whitening else "member"
        reason = self._with_checkpoints(run, state, f"{name}-{number}")
        if state.unfinished is not None and state.best is None:
            # Cut short in its first epoch: these weights are all there is.
            rule.keep_if_best(state, Learner(network, encoded.rows, optimiser, threads=1))
        self._report(number, 1, state)
        if state.best is not None:
            state.set_parameters(state.best)
        losses = tuple(state.training_loss), tuple(state.validation_loss)
        history = History(*losses, int(state.memory.get("best_epoch", 0)), reason)
        best_loss = state.memory.get("best_loss", math.inf)
        data = replace(data, encoded=self.encoded)  # Any rows of its own can go.
        head, outputs = encoded.head, None
        if state.validation_outputs:
            logits = head.constant_logits(rule.cross_validated_outputs(state))
            outputs = head.outputs(logits, head.activation)
        network = whitening.folded(network) if whitening else network
        return TrainedMember(Member(network, history, settings), settings, data, best_loss, outputs)

    def _with_checkpoints(self, run: Callable[..., str], state: State, name: str) -> str:
        """Take up the state where any resumed run left it, and train to the end."""
        checkpoint = self.checkpoint
        if checkpoint is None:
            return run()
        if stored := checkpoint.read(name):
            state.restore(stored["state"])
            if stored["reason"] not in (None, INTERRUPTED):
                return stored["reason"]

        def keep(state: State, reason: str | None = None) -> None:
            checkpoint.keep(name, {"state": state.snapshot(), "reason": reason})

        reason = run(saver=Saver(partial(checkpoint.is_due, name), keep))
        keep(state, reason)
        return reason

    def _clock(self, member: int) -> Callable[[], float] | None:
        """The share gone of this member's time: what is left, split among the rounds to come."""
        if self.deadline is None:
            return None
        began = time.monotonic()
        runs = self._runs or len(self.settings)
        to_come = max(self._pilots - member, 0), runs - max(self._pilots, member)
        rounds = sum(math.ceil(members / self._workers) for members in to_come)
        allowed = (self.deadline - began) / rounds
        return lambda: (time.monotonic() - began) / allowed if allowed > 0 else 1

    def _report(self, member: int, share: float, state: State) -> None:
        if self.on_progress is not None:
            self._shares_done[member] = min(share, 1)
            done = sum(self._shares_done.copy().values())
            done /= self._runs or len(self.settings) + self._pilots
            loss = state.validation_loss[-1] if state.validation_loss else math.nan
            self.on_progress(done, state.epochs, loss)


def _epochs_run(own: TrainedMember) -> int:
    """None count if Ctrl-C ended the run."""
    history = own.member.history
    return 0 if history.reason == INTERRUPTED else len(history.training_loss)


def held_out_outputs(trained: Sequence[TrainedMember]) -> tuple[np.ndarray, np.ndarray]:
    """The rows held out, in order; and for each, the weighted mean output of those that did so."""
    head = trained[0].data.encoded.head
    indices = np.unique(np.concatenate([own.data.split.validation for own in trained]))
    width = head.outputs(np.zeros((1, head.units)), head.activation).shape[1]
    totals, weights = np.zeros((len(indices), width)), np.zeros((len(indices), 1))
    for own in trained:
        member, held_out = own.member, own.data.split.validation
        places = np.searchsorted(indices, held_out)
        totals[places] += member.weight * own.outputs(held_out)
        weights[places] += member.weight
    return indices, totals / weights


def _early_stopping(settings: MemberSettings, data: MemberData) -> EarlyStopping:
    # Floor the baseline loss: with label smoothing or random first weights, no network reaches 0.
    floor = max(1e-3, 4 * settings.label_smoothing)
    return EarlyStopping(
        data.encoded.rows,
        data.split.validation,
        max(data.constant_loss(settings.loss, data.split.train), floor),
        settings.patience or math.inf,
        settings.weight_averaging,
        settings.tolerance,
        len(data.split.validation) <= _FEW_VALIDATION_ROWS and not np.array_equal(*data.split),
    )
