"""Train a model's members, each on a thread of its own, within any time limit."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from densa.engine.learner import Learner
from densa.engine.threads import map_on_threads, threads_for
from densa.io.checkpoints import Checkpoint
from densa.model.model import History, Member
from densa.model.recipe import PILOTS, MemberSettings
from densa.training.candidates import Portfolio
from densa.training.encoded import Constant, EncodedData
from densa.training.loop import InMemory, Interrupts, Saver, Source, State, train
from densa.training.members import first_state, loop_rules
from densa.training.out_of_core import OnDisk
from densa.training.schedules import DIVERGED, EarlyStopping
from densa.training.splits import Split
from densa.training.whitening import WhitenedSource

INTERRUPTED = "interrupted"
OUT_OF_TIME = "time limit"
# Pilots were still improving if their best epochs came after this share of their run, on average.
_STILL_IMPROVING = 0.85
# With more validation rows than this, no one of them sways the pick of the best epoch much.
_FEW_VALIDATION_ROWS = 40

# (share done, epoch, the last validation loss or NaN). It is called from the members' threads.
OnProgress = Callable[[float, int, float], None]


def within(report: OnProgress | None, first: float, last: float) -> OnProgress | None:
    """For a part of the work, which begins and ends at these shares of the whole."""
    return report and (lambda done, epoch, loss: report(first + done * (last - first), epoch, loss))


class TrainedMember(NamedTuple):
    member: Member
    fold: int
    validation_loss: float
    # For its validation rows, if they are known; or stand-ins, if those are so few as to flatter.
    outputs: np.ndarray | None = None

    @property
    def is_sound(self) -> bool:
        return self.member.history.reason != DIVERGED and math.isfinite(self.validation_loss)

    def outputs_for(self, encoded: EncodedData, indices: np.ndarray) -> np.ndarray:
        """For some of its validation rows, which are in rising order."""
        if self.outputs is not None:
            return self.outputs[encoded.splits[self.fold].validation.searchsorted(indices)]
        logits = self.member.logits(encoded.rows, indices)
        return encoded.head.outputs(logits, encoded.head.activation)


class Trained(NamedTuple):
    trainer: "EnsembleTrainer"
    members: list[TrainedMember]
    kept: tuple[Member, ...] = ()  # for the model, if it is not to have just the `members`
    portfolio: Portfolio | None = None


@dataclass
class EnsembleTrainer:
    """Trains a member for each of the `settings`, on the fold of the same number."""

    encoded: EncodedData
    settings: Sequence[MemberSettings]
    cores: int
    time_limit: float | None = None
    on_progress: OnProgress | None = None
    checkpoint: Checkpoint | None = None
    began: float = field(default_factory=lambda: time.monotonic())  # when the limit began to run
    interrupts: Interrupts = field(default_factory=Interrupts)
    _shares_done: dict[int, float] = field(default_factory=dict, init=False)
    _runs: int = field(default=0, init=False)  # once the pilots have shown how many

    def run(self) -> list[TrainedMember]:
        """The members that were trained: all of them, but for a time limit or Ctrl-C."""
        count, pilots = len(self.settings), self._pilots
        with self.interrupts:
            trained = self._train_each(range(pilots), is_short=True)
            best = sum(own.member.history.best_epoch for own in trained.values())
            is_short = best < _STILL_IMPROVING * len(trained) * (self.settings[0].pilot_epochs or 0)
            # Pilots that were still improving are trained again in full, as the last runs.
            self._runs = count if is_short else count + pilots
            for run, own in self._train_each(range(pilots, self._runs), is_short).items():
                trained[run % count] = max(trained.get(run % count, own), own, key=_epochs_run)
        members = list(trained.values())
        # A half-trained member would only drag down the finished ones.
        return [own for own in members if own.member.history.reason != INTERRUPTED] or members

    @property
    def seconds_left(self) -> float:
        limit = math.inf if self.time_limit is None else self.time_limit
        return limit - (time.monotonic() - self.began)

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
        members = map_on_threads(train, numbers, self._workers, self.interrupts.note)
        return {number: own for number, own in zip(numbers, members, strict=True) if own}

    def _train(self, number: int, is_short: bool) -> TrainedMember | None:
        time_used = self._clock(number)
        if number and (self.interrupts.seen or (time_used and time_used() >= 1)):
            return None
        fold = number % len(self.settings)
        settings, split = self.settings[fold], self.encoded.splits[fold]
        epochs = (is_short and settings.pilot_epochs) or settings.epochs
        settings = replace(settings, epochs=epochs, pilot_epochs=None)
        is_whitened = settings.whitened and self.encoded.can_be_whitened
        whitening = self.encoded.whitening if is_whitened else None
        encoded = self.encoded.for_partner(split) if whitening else self.encoded.for_member(split)
        constant, rows = self.encoded.constants(settings.loss)[fold], encoded.rows_trained([split])
        state = first_state(settings, encoded, fold, constant.logits)
        network, rule = state.network, _early_stopping(settings, encoded, split, constant)
        rules = loop_rules(settings, network, rows, rule, time_used, encoded.directions)

        def watch(state: State, rows_done: int) -> str | None:
            used = time_used() if time_used else 0
            done = (state.epochs + rows_done / rows) / settings.epochs
            self._report(number, max(done, used), state)
            return INTERRUPTED if self.interrupts.seen else OUT_OF_TIME if used >= 1 else None

        source: Source = InMemory(encoded.rows)
        if encoded.row_file is not None:
            source = OnDisk(encoded.row_file, split.train, rules.optimiser.batch_size)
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
            rule.keep_if_best(state, Learner(network, encoded.rows, rules.optimiser, threads=1))
        self._report(number, 1, state)
        if state.best is not None:
            state.set_parameters(state.best)
        losses = tuple(state.training_loss), tuple(state.validation_loss)
        history = History(*losses, int(state.memory.get("best_epoch", 0)), reason)
        best_loss = state.memory.get("best_loss", math.inf)
        head, outputs = encoded.head, None
        if state.validation_outputs:
            logits = head.constant_logits(rule.cross_validated_outputs(state))
            outputs = head.outputs(logits, head.activation)
        network = whitening.folded(network) if whitening else network
        return TrainedMember(Member(network, history, settings), fold, best_loss, outputs)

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
        if self.time_limit is None:
            return None
        began = time.monotonic()
        runs = self._runs or len(self.settings)
        to_come = max(self._pilots - member, 0), runs - max(self._pilots, member)
        rounds = sum(math.ceil(members / self._workers) for members in to_come)
        allowed = self.seconds_left / rounds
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


def held_out_outputs(
    encoded: EncodedData, trained: Sequence[TrainedMember]
) -> tuple[np.ndarray, np.ndarray]:
    """The rows held out, in order; and for each, the weighted mean output of those that did so."""
    head, folds = encoded.head, [encoded.splits[own.fold].validation for own in trained]
    indices = np.flatnonzero(np.bincount(np.concatenate(folds)))  # `unique` is far slower.
    width = head.outputs(np.zeros((1, head.units)), head.activation).shape[1]
    totals, weights = np.zeros((len(indices), width)), np.zeros((len(indices), 1))
    for own, held_out in zip(trained, folds, strict=True):
        places = indices.searchsorted(held_out)
        totals[places] += own.member.weight * own.outputs_for(encoded, held_out)
        weights[places] += own.member.weight
    return indices, totals / weights


def _early_stopping(
    settings: MemberSettings, encoded: EncodedData, split: Split, constant: Constant
) -> EarlyStopping:
    return EarlyStopping(
        encoded.rows,
        split.validation,
        # Floor the baseline loss: with label smoothing or random weights, no network reaches 0.
        max(constant.training_loss, 1e-3, 4 * settings.label_smoothing),
        settings.patience or math.inf,
        settings.weight_averaging,
        settings.tolerance,
        len(split.validation) <= _FEW_VALIDATION_ROWS and not np.array_equal(*split),
    )
