"""The recipe "best": after the default, train other settings on its folds, and weight them all.

A candidate is one set of settings, with a member for each fold. See docs/reference/recipes.md.
"""

import math
import time
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

from densa.engine.learner import compile_for
from densa.errors import DensaError
from densa.findings import warn
from densa.model.file import member_from, stored_member
from densa.model.recipe import MemberSettings, Recipe
from densa.network.checks import check_sizes
from densa.training.candidates import (
    HeldOut,
    Portfolio,
    Tried,
    bagged_weights,
    greedy_weights,
    is_hopeless,
    propose,
)
from densa.training.encoded import EncodedData
from densa.training.ensemble import (
    INTERRUPTED,
    OUT_OF_TIME,
    EnsembleTrainer,
    Trained,
    TrainedMember,
)
from densa.training.members import layer_sizes, overridden
from densa.training.parallel import Cancellation, run_tasks, threads_or_cluster
from densa.training.schedules import DIVERGED

NO_MORE_GAIN = "more time no longer helps"
# Stop once so many candidates in a row have not lowered the ensemble's loss by this share.
PATIENCE, _LEAST_GAIN = 150, 0.001
# Shares of the time limit: kept for the final weights; too little to start a candidate in; and
# the most for one candidate, unless the default took more.
_RESERVED, _NEGLIGIBLE, _MOST_FOR_ONE = 0.03, 0.03, 0.2
# Candidates in the model, and in the running. The networks of any others are freed.
_MOST_KEPT, _MOST_IN_POOL = 6, 16
_SCREENING_SHARE, _BAGS, _PROPOSALS = 0.25, 10, 20
_MOST_OUTPUTS, _FEWEST_ROWS = 200_000, 1_000  # to compare candidates on
# A tolerance that keeps a member's last epoch. One that was picked on the held-out rows would
# flatter the candidate there, and the noisiest the most.
_KEEP_LAST = 1e9


@dataclass
class _Candidate:
    """Its members' outputs are for the `_compared_rows`. One that is out of the running has no
    members left, but keeps its figures."""

    changes: dict[str, Any]
    seconds_allowed: float  # for each fold
    folds: dict[int, TrainedMember] = field(default_factory=dict)
    trained: int = 0
    seconds: float = 0.0
    loss: float = 1.0

    @property
    def is_running(self) -> bool:
        return bool(self.folds) or not self.trained

    @property
    def seconds_per_fold(self) -> float:
        """Never 0, though a coarse clock may say so."""
        return max(self.seconds / self.trained if self.trained else self.seconds_allowed, 1e-4)


class _OutOfTime(Exception):
    """Ends a round whose tasks had to wait for a worker."""


class PortfolioTrainer:
    """`default` trains candidate 0, and has the time limit."""

    def __init__(self, default: EnsembleTrainer, recipe: Recipe) -> None:
        assert default.time_limit is not None
        self._default, self._recipe, self._limit = default, recipe, default.time_limit
        self._encoded, self._checkpoint = default.encoded, default.checkpoint
        self._on_progress, self._head = default.on_progress, default.encoded.head
        tolerance = default.settings[0].tolerance if recipe.patience else _KEEP_LAST
        self._base = replace(default.settings[0], pilot_epochs=None, tolerance=tolerance)
        self._folds, self._compared = range(len(default.settings)), _compared_rows(self._encoded)
        self._candidates: list[_Candidate] = []
        self._saved: dict[int, object] = {}  # how far each candidate was at its last checkpoint
        # The weight of each complete candidate in the running, and the time that finding them took.
        self._weights, self._greedy_seconds = {0: 1.0}, 0.0
        self._loss = math.nan
        default.began -= (self._checkpoint and self._checkpoint.read("seconds")) or 0

    def run(self) -> Trained:
        """The members of the candidates that are kept, the weightiest first."""
        self._restore()
        if not self._candidates:
            self._default.on_progress = lambda _, epoch, loss: self._report(epoch, loss)
            began, default = time.monotonic(), self._default.run()
            if reason := self._obstacle(default):
                self._keep()
                alone = Tried({}, len(default), time.monotonic() - began, 1.0, 1.0)
                return Trained(self._default, default, (), Portfolio((alone,), 1.0, reason))
            seconds = (time.monotonic() - began) * min(self._default.cores, len(default))
            folds = {x.fold: _to_compare(x, self._encoded, self._compared[x.fold]) for x in default}
            self._candidates.append(_Candidate({}, math.inf, folds, len(folds), seconds))
        try:
            # The rows of a large table are on this machine's disk.
            with threads_or_cluster(self._default.cores, bool(self._encoded.row_file)) as workers:
                reason = self._search(workers)
        except KeyboardInterrupt:
            reason, self._default.interrupts.seen = INTERRUPTED, True
        with self._default.interrupts:
            self._keep()
            return self._result(reason)

    @property
    def _spent(self) -> float:
        return time.monotonic() - self._default.began

    @property
    def _left(self) -> float:
        return self._limit * (1 - _RESERVED) - self._spent

    def _running(self, are_complete: bool) -> list[int]:
        return [
            number
            for number, own in enumerate(self._candidates)
            if own.is_running and (len(own.folds) == len(self._folds)) == are_complete
        ]

    def _obstacle(self, default: list[TrainedMember]) -> str | None:
        """Why no other settings can be tried, if so."""
        if self._default.interrupts.seen:
            return INTERRUPTED
        if not all(own.is_sound for own in default):
            return DIVERGED
        if not self._encoded.holds_out_rows:
            return self._ended_early(f"{NO_MORE_GAIN}, with too few rows to compare settings on")
        if self._left <= _NEGLIGIBLE * self._limit or len(default) < len(self._folds):
            warn(
                "short_of_time",
                'the recipe "best" had time only for the default settings. Allow more time.',
            )
            return OUT_OF_TIME
        return None

    def _ended_early(self, reason: str) -> str:
        warn(
            "ended_early",
            f'the recipe "best" ended after {self._spent:.3g} s of {self._limit:g}: {reason}.',
        )
        return reason

    def _search(self, workers: int) -> str:
        """Each round screens new candidates, and completes those that passed in the last."""
        # Candidates are compared at the default's calibration.
        _, outputs, targets, weights = self._held_out([0], self._folds)
        self._head = self._head.calibrated(outputs[0].astype(float), targets, weights)
        for number in self._running(are_complete=True)[1:]:
            self._screen(number)  # A resumed run may have stopped before it did.
        least_loss, last_gain = math.inf, 0
        self._weigh()
        while self._left > 0:
            if self._loss < least_loss * (1 - _LEAST_GAIN):
                least_loss, last_gain = self._loss, len(self._candidates)
            has_stalled = len(self._candidates) - last_gain >= PATIENCE
            if not (jobs := self._plan(workers, propose_more=not has_stalled)):
                is_early = self._left > _NEGLIGIBLE * self._limit
                return self._ended_early(NO_MORE_GAIN) if is_early else OUT_OF_TIME
            with suppress(_OutOfTime):
                self._train(jobs, workers)
            numbers = sorted({number for number, _ in jobs})
            for number in numbers:
                self._screen(number)
            if set(numbers) & set(self._running(are_complete=True)):
                self._weigh()
            self._keep(when_due=True)
        return OUT_OF_TIME

    def _plan(self, workers: int, propose_more: bool) -> list[tuple[int, int]]:
        """(candidate, fold) pairs, the longest first."""
        candidates, count, left = self._candidates, len(self._folds), self._left
        jobs = [
            (number, fold)
            for number in self._running(are_complete=False)
            for fold in self._folds
            if fold not in candidates[number].folds
        ]
        free = left * workers - sum(candidates[number].seconds_per_fold for number, _ in jobs)
        screened = math.ceil(count * _SCREENING_SHARE)
        # Two jobs for each worker, or the round's last job would leave the others idle.
        wanted = math.ceil((2 * workers - 1 - len(jobs)) / screened)
        if propose_more and wanted > 0 and free > _NEGLIGIBLE * self._limit * workers:
            turns = max(count / workers, min(count, 2))
            longest = max(_MOST_FOR_ONE * self._limit / turns, candidates[0].seconds_per_fold)
            # Near the end, a few candidates with time enough are worth more than many without.
            wanted = min(wanted, math.ceil(free / count / candidates[0].seconds_per_fold))
            seconds = min(free / count / wanted, left / turns, longest)
            for number in range(len(candidates), len(candidates) + wanted):
                if (changes := self._propose(number)) is None:
                    break
                candidates.append(_Candidate(changes, seconds))
                # Folds take turns, or the survivors would all suit the same rows.
                jobs += [(number, (number * screened + n) % count) for n in range(screened)]
        return sorted(jobs, key=lambda job: -candidates[job[0]].seconds_per_fold)

    def _propose(self, number: int) -> dict[str, Any] | None:
        """Changes that have not been tried. What the user's recipe gives stays fixed."""
        random = np.random.default_rng(self._seed(number))
        parents = [(self._settings(n), weight) for n, weight in self._weights.items()]
        # The default passes on the epochs that its pilots chose.
        epochs = len(self._candidates[0].folds[self._folds[-1]].member.history.training_loss)
        parents[0] = replace(self._base, epochs=epochs or 1), self._weights[0]
        tried = [own.changes for own in self._candidates]
        for attempt in range(_PROPOSALS):
            settings = propose(number + attempt, self._base, parents, random)
            settings = overridden(settings, self._recipe)
            changes = {k: v for k, v in vars(settings).items() if v != getattr(self._base, k)}
            with suppress(DensaError):  # Too large for the memory.
                check_sizes(layer_sizes(settings, self._encoded), _MOST_IN_POOL)
                if changes not in tried:
                    return changes
        return None

    def _settings(self, number: int) -> MemberSettings:
        return replace(self._base, **self._candidates[number].changes)

    def _seed(self, *place: int) -> np.random.SeedSequence:
        return np.random.SeedSequence(self._encoded.seeds[0].entropy, spawn_key=(0, *place))

    def _train(self, jobs: list[tuple[int, int]], workers: int) -> None:
        """A member that would overrun its share of the time left shortens its schedule."""
        estimates = [self._candidates[number].seconds_per_fold for number, _ in jobs]
        stretch = self._left / max(sum(estimates) / workers, *estimates)
        tasks = []
        for (number, fold), estimate in zip(jobs, estimates, strict=True):
            seconds = min(estimate * stretch, self._candidates[number].seconds_allowed)
            place = fold, self._compared[fold], self._seed(number, fold)
            tasks.append(partial(_train_fold, self._settings(number), *place, seconds))

        def finish(place: int, result: tuple[TrainedMember, float]) -> None:
            number, fold = jobs[place]
            own = self._candidates[number]
            own.folds[fold], seconds = result
            own.trained, own.seconds = own.trained + 1, own.seconds + seconds
            self._report(len(own.folds[fold].member.history.training_loss), self._loss)
            if self._spent > self._limit:
                raise _OutOfTime

        run_tasks(tasks, self._encoded, workers, finish)

    def _screen(self, number: int) -> None:
        own = self._candidates[number]
        if not own.folds:
            return
        if not all(fold.is_sound for fold in own.folds.values()):
            own.loss, own.folds = math.inf, {}
            return
        held_out = self._held_out([*self._weights, number], own.folds)
        own.loss = _ratio(*held_out.losses(held_out.outputs[[-1, 0]]))
        shares = np.array(list(self._weights.values()))
        if len(own.folds) < len(self._folds) and is_hopeless(held_out, shares):
            own.folds.clear()

    def _weigh(self) -> None:
        began, numbers = time.monotonic(), self._running(are_complete=True)
        held_out = self._held_out(numbers, self._folds)
        shares = greedy_weights(held_out)
        weights = dict(zip(numbers, shares.tolist(), strict=True))
        ranked = sorted(numbers[1:], key=lambda n: (-weights[n], self._candidates[n].loss))
        self._weights = {n: weights[n] for n in [0, *ranked[: _MOST_IN_POOL - 1]]}
        for number in ranked[_MOST_IN_POOL - 1 :]:
            self._candidates[number].folds.clear()
        self._loss = float(held_out.losses(held_out.blend(shares)))
        self._greedy_seconds = time.monotonic() - began

    def _held_out(self, numbers: list[int], folds: Iterable[int]) -> HeldOut:
        """A row that several of the folds hold out, as a user's own are, gets their mean."""
        indices = {n: self._compared[n] for n in folds}
        rows, times = np.unique(np.concatenate(list(indices.values())), return_counts=True)
        # Rows lie innermost, as NumPy is slow along a short last axis.
        outputs = np.zeros((len(numbers), self._head.units, len(rows)), np.float32)
        for fold, own in indices.items():
            each = [self._candidates[number].folds[fold].outputs for number in numbers]
            outputs[:, :, rows.searchsorted(own)] += np.array(each).mT
        outputs /= times
        return HeldOut(self._head, outputs.mT, *self._encoded.targets_at(rows))

    def _result(self, reason: str) -> Trained:
        numbers, splits = list(self._weights), self._encoded.splits
        held_out, random = self._held_out(numbers, self._folds), self._seed(0)
        seconds = _RESERVED * (self._spent if reason == INTERRUPTED else self._limit)
        bags = int(np.clip(seconds / (2 * self._greedy_seconds + 1e-9), 1, _BAGS))
        shares = bagged_weights(held_out, bags, _MOST_KEPT, np.random.default_rng(random))
        weights, members = dict(zip(numbers, shares.tolist(), strict=True)), []
        for number in sorted(filter(weights.get, numbers), key=lambda n: -weights[n]):
            for n, own in sorted(self._candidates[number].folds.items()):
                member = replace(own.member, weight=weights[number])
                outputs = (
                    own.outputs if len(self._compared[n]) == len(splits[n].validation) else None
                )
                members.append(own._replace(member=member, outputs=outputs))
        tried = tuple(
            Tried(own.changes, own.trained, own.seconds, own.loss, weights.get(number, 0.0))
            for number, own in enumerate(self._candidates)
            if own.trained
        )
        loss = _ratio(*held_out.losses(np.array([held_out.blend(shares), held_out.outputs[0]])))
        return Trained(self._default, members, (), Portfolio(tried, loss, reason))

    def _report(self, epoch: int, loss: float) -> None:
        """Progress goes by the clock."""
        self._keep(when_due=True)
        if self._on_progress:
            self._on_progress(min(self._spent / self._limit, 1), epoch, loss)

    def _keep(self, when_due: bool = False) -> None:
        """Checkpoint the candidates that have changed, and the time spent."""
        if not self._checkpoint or (when_due and not self._checkpoint.is_due("seconds")):
            return
        for number, own in enumerate(self._candidates):
            if self._saved.get(number) != (progress := (own.trained, own.is_running, own.loss)):
                folds = {n: (stored_member(x.member), *x[1:]) for n, x in own.folds.items()}
                self._checkpoint.keep(f"candidate-{number}", vars(own) | {"folds": folds})
                self._saved[number] = progress
        self._checkpoint.keep("seconds", self._spent)

    def _restore(self) -> None:
        checkpoint, candidates = self._checkpoint, self._candidates
        while checkpoint and (stored := checkpoint.read(f"candidate-{len(candidates)}")):
            folds = {
                int(n): TrainedMember(member_from(member), *figures)
                for n, (member, *figures) in stored["folds"].items()
            }
            changes = {k: tuple(v) if k == "hidden" else v for k, v in stored["changes"].items()}
            candidates.append(_Candidate(**stored | {"folds": folds, "changes": changes}))


def _train_fold(
    settings: MemberSettings,
    fold: int,
    compared: np.ndarray,
    seed: np.random.SeedSequence,
    seconds: float,
    encoded: EncodedData,
    cancellation: Cancellation,
) -> tuple[TrainedMember, float]:
    """A task, which may run on another machine; and the time that it took."""
    compile_for(encoded.rows.dtype)
    alone = replace(encoded, splits=[encoded.splits[fold]], seeds=[seed])
    trainer = EnsembleTrainer(alone, [settings], 1, seconds, cancellation)
    (own,) = trainer.run()
    if trainer.interrupts.seen:
        raise KeyboardInterrupt
    return _to_compare(own._replace(fold=fold), encoded, compared), time.monotonic() - trainer.began


def _to_compare(own: TrainedMember, encoded: EncodedData, compared: np.ndarray) -> TrainedMember:
    return own._replace(outputs=own.outputs_for(encoded, compared).astype(np.float32))


def _compared_rows(encoded: EncodedData) -> list[np.ndarray]:
    """For each fold, the rows to compare candidates on: all that it holds out, or a sample."""
    folds = [split.validation for split in encoded.splits]
    rows = np.count_nonzero(np.bincount(np.concatenate(folds)))
    step = math.ceil(rows / max(_MOST_OUTPUTS / encoded.head.units, _FEWEST_ROWS))
    return [np.sort(np.random.default_rng(0).permutation(own)[::step]) for own in folds]


def _ratio(loss: float, default_loss: float) -> float:
    return float(loss / default_loss) if default_loss > 0 else 1.0
