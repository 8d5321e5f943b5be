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
from densa.model.recipe import MemberSettings, Recipe
from densa.network.network import arrays_of
from densa.training.encoded import EncodedData
from densa.training.ensemble import (
    EnsembleTrainer,
    Trained,
    TrainedMember,
    held_out_outputs,
    within,
)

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


def train_with_partners(trainer: EnsembleTrainer, _: Recipe) -> Trained:
    """Members come first. Their partners get what they leave of any time limit."""
    encoded, count, report = trainer.encoded, len(trainer.settings), trainer.on_progress
    if not (count >= _FEWEST_MEMBERS and encoded.can_be_whitened and encoded.holds_out_rows):
        return Trained(trainer, trainer.run())
    began, rows = time.monotonic(), encoded.member_rows
    trained = replace(trainer, on_progress=within(report, *_STAGES[:2])).run()
    least_seconds, kinds = (time.monotonic() - began) / 3, []
    if _are_whole(trained, count):
        trained, kinds = _with_outputs(encoded, trained), _kinds(trainer.settings[0], rows)
    for kind, stage in zip(kinds, pairwise(_STAGES[1:]), strict=False):
        if trainer.interrupts.seen or trainer.seconds_left < least_seconds:
            break
        settings, on_progress, share = [kind.settings] * count, within(report, *stage), 0.0
        partners = replace(trainer, settings=settings, on_progress=on_progress).run()
        if _are_whole(partners, count):
            best = _best_share(encoded, partners := _with_outputs(encoded, partners), trained)
            wins = best > _NEARLY_ALL and encoded.whitening.finds_faint_signal
            share = 1 if wins else float(np.interp(best, kind.marks, [0, 0.35, 1]))
        trained = _weighted(trained, 1 - share) + _weighted(partners, share)
        if share < _MUCH and rows > _MANY_ROWS:
            break
    losses = trained[0].member.history.validation_loss
    if report and losses and not trainer.interrupts.seen:
        report(1, len(losses), losses[-1])
    return Trained(trainer, trained, _fewer([own.member for own in trained]))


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


def _fewer(members: Sequence[Member]) -> tuple[Member, ...]:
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
    for place, array in enumerate(arrays_of(network)):
        array[...] = np.mean([arrays_of(own.network)[place] for own in members], axis=0)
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


def _are_whole(trained: Sequence[TrainedMember], count: int) -> bool:
    return sum(own.is_sound and bool(own.member.history.training_loss) for own in trained) == count


def _with_outputs(encoded: EncodedData, trained: list[TrainedMember]) -> list[TrainedMember]:
    """They are needed several times, so they are kept unless they are many."""
    if encoded.rows.count * encoded.head.units > _MOST_OUTPUTS:
        return trained
    return [
        own._replace(outputs=own.outputs_for(encoded, encoded.splits[own.fold].validation))
        for own in trained
    ]


def _best_share(
    encoded: EncodedData, partners: Sequence[TrainedMember], members: Sequence[TrainedMember]
) -> float:
    (indices, first), (_, second) = (held_out_outputs(encoded, own) for own in (members, partners))
    step = math.ceil(first.size / _MOST_OUTPUTS)
    blends = first[::step] + _SHARES[:, None, None] * (second - first)[::step]
    losses = encoded.head.mean_losses(blends, *encoded.targets_at(indices[::step]))
    return float(_SHARES[np.nan_to_num(losses, nan=np.inf).argmin()])


def _weighted(trained: Sequence[TrainedMember], share: float) -> list[TrainedMember]:
    return [
        own._replace(member=replace(own.member, weight=own.member.weight * share))
        for own in trained
        if share
    ]
