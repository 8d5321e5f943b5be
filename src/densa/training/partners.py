"""Give each member partners that see whitened inputs, and weight each kind out of fold.

A partner holds out the same fold as its member, so any mean of their outputs there is out of fold.
"""

import math
import time
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import replace
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from densa.model.head import Head
from densa.model.model import Member
from densa.model.recipe import MemberSettings
from densa.network.network import arrays_of
from densa.training.ensemble import EnsembleTrainer, OnProgress, TrainedMember, held_out_outputs
from densa.training.schedules import DIVERGED
from densa.training.whitening import MOST_NUMBERS

# Whoever asks for fewer members than any default wants a small model.
_FEWEST_MEMBERS = 6
# The share of the work that is done when the members, and each kind of partner, begin and end.
_STAGES = 0, 0.65, 0.85, 1
# On so few rows, linear partners help most. On many, they are tried only where the others earn
# much of the weight.
_FEW_ROWS, _MANY_ROWS, _MUCH = 360, 1_000, 0.35
# On correlated measurements, partners with this share out of fold replace all before them.
_NEARLY_ALL = 0.9
_LINEAR_RATE, _SHARES, _MOST_OUTPUTS = 0.3, np.linspace(0, 1, 13), 200_000
# A kind with a share of the weight keeps this times that share of its networks.
_KEPT_FOR_SHARE = 1.3


class _Kind(NamedTuple):
    """Out of fold there is one network of each kind, so mixing also averages away their own noise,
    which the whole ensemble does anyway. So a kind gets less than the share that is best there:
    nothing up to the first of the `marks`, about a third at the second, and all at the last,
    which is out of reach."""

    settings: MemberSettings
    marks: tuple[float, float, float]


def train_with_partners(trainer: EnsembleTrainer) -> list[TrainedMember]:
    """Members come first. Their partners get what they leave of any time limit."""
    encoded, count, report = trainer.encoded, len(trainer.settings), trainer.on_progress
    is_held_out = not np.array_equal(*encoded.splits[0])
    if not (count >= _FEWEST_MEMBERS and 0 < encoded.rows.columns <= MOST_NUMBERS and is_held_out):
        return trainer.run()
    began, rows = time.monotonic(), encoded.shape.rows
    trained = replace(trainer, on_progress=_within(report, *_STAGES[:2])).run()
    last_start = (trainer.deadline or math.inf) - (time.monotonic() - began) / 3
    kinds = _kinds(trainer.settings[0], rows) if _are_whole(trained, count) else []
    for kind, stage in zip(kinds, pairwise(_STAGES[1:]), strict=False):
        if trainer.interrupts.seen or time.monotonic() > last_start:
            break
        settings, on_progress, share = [kind.settings] * count, _within(report, *stage), 0.0
        partners = replace(trainer, settings=settings, on_progress=on_progress).run()
        if _are_whole(partners, count):
            best = _best_share(partners, trained)
            wins = best > _NEARLY_ALL and encoded.whitening.finds_faint_signal
            share = 1 if wins else float(np.interp(best, kind.marks, [0, 0.35, 1]))
        trained = _weighted(trained, 1 - share) + _weighted(partners, share)
        if share < _MUCH and rows > _MANY_ROWS:
            break
    losses = trained[0].member.history.validation_loss
    if report and losses and not trainer.interrupts.seen:
        report(1, len(losses), losses[-1])
    return trained


def with_room_to_extrapolate(head: Head, trained: Sequence[TrainedMember], y: np.ndarray) -> Head:
    """Correlated measurements are so precise that clipping at the training targets' range would
    be most of the error. So where only partners are left, that range is tripled."""
    if not (head.is_bounded and all(own.member.is_whitened for own in trained)):
        return head
    values = head.values(y)
    (floor, ceiling), room = head.limits(values), np.ptp(values)
    low, high = values.min() - room, values.max() + room
    ends = low if floor is None else max(low, floor), high if ceiling is None else ceiling
    return head.widened_to(np.array(ends))


def fewer(members: Sequence[Member]) -> tuple[Member, ...]:
    """What the model keeps, so that predicting stays quick: one network for the linear partners,
    and of any other kind, as many as its weight is worth. Each kind's weight stays the same."""
    total, kept = sum(own.weight for own in members), []
    for _, group in groupby(members, lambda x: (x.weight, x.is_whitened, len(x.hidden_layers))):
        kind = list(group)
        weight = len(kind) * kind[0].weight
        if kind[0].is_whitened and not kind[0].hidden_layers:
            kind = [_mean_of_linear(kind)]
        kind = kind[-math.ceil(len(kind) * _KEPT_FOR_SHARE * weight / total) :]
        kept += [replace(own, weight=weight / len(kind)) for own in kind]
    return tuple(kept)


def _mean_of_linear(members: list[Member]) -> Member:
    network = deepcopy(members[0].network)
    for array, *each in zip(
        arrays_of(network), *(arrays_of(x.network) for x in members), strict=True
    ):
        array[...] = np.mean(each, axis=0)
    return replace(members[0], network=network)


def _kinds(settings: MemberSettings, rows: int) -> list[_Kind]:
    """Networks half as wide as the members, and networks with no hidden layer."""
    halves = tuple(math.ceil(width / 2) for width in settings.hidden)
    small = replace(settings, hidden=halves, bins=0, frequencies=0, whitened=True)
    # Plain descent leaves faded directions alone, as ridge does. Adam would fit their noise.
    linear = replace(small, hidden=(), optimizer="sgd", learning_rate=_LINEAR_RATE)
    linear = replace(linear, weight_decay=0.0, pilot_epochs=None)
    if rows < _FEW_ROWS:
        return [_Kind(linear, (0.3, 0.7, 1.1)), _Kind(small, (0.35, 0.75, 1.1))]
    return [_Kind(small, (0.1, 0.6, 1.05)), _Kind(linear, (0.2, 0.5, 1.05))]


def _within(report: OnProgress | None, first: float, last: float) -> OnProgress | None:
    return report and (lambda done, epoch, loss: report(first + done * (last - first), epoch, loss))


def _are_whole(trained: Sequence[TrainedMember], count: int) -> bool:
    histories = [own.member.history for own in trained if math.isfinite(own.validation_loss)]
    return sum(bool(h.training_loss) and h.reason != DIVERGED for h in histories) == count


def _best_share(partners: Sequence[TrainedMember], members: Sequence[TrainedMember]) -> float:
    (indices, first), (_, second) = held_out_outputs(members), held_out_outputs(partners)
    encoded, step = members[0].data.encoded, math.ceil(first.size / _MOST_OUTPUTS)
    rows, indices, first, second = encoded.rows, indices[::step], first[::step], second[::step]
    assert rows.targets is not None
    weights = np.ones(len(indices)) if rows.weights is None else rows.weights[indices]
    blends = first + _SHARES[:, None, None] * (second - first)
    losses = encoded.head.mean_losses(blends, rows.targets[indices, 0], weights)
    return float(_SHARES[np.nan_to_num(losses, nan=np.inf).argmin()])


def _weighted(trained: Sequence[TrainedMember], share: float) -> list[TrainedMember]:
    return [
        own._replace(member=replace(own.member, weight=own.member.weight * share))
        for own in trained
        if share
    ]
