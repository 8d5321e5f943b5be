"""Say so when training failed: it diverged, ran out of time, or learned nothing."""

from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np

from densa.errors import DensaError
from densa.model.members import OUT_OF_TIME, Member
from densa.training.stopping import DIVERGED
from densa.wording import warn


class Diverged(DensaError):
    """Training blew up before it had learned anything."""


def check_time(members: Sequence[Member], time_limit: float | None) -> None:
    histories = [member.history for member in members]
    if short := sum(h.reason == OUT_OF_TIME and not h.training_loss for h in histories):
        whose = f" for {short} of {len(members)} members" if short < len(members) else ""
        warn(
            f"the time limit of {time_limit:g} s allowed less than one epoch{whose}, so some rows "
            "were not learned from. Allow more time."
        )


def check_training(members: Sequence[Member], recipe: Any) -> None:
    rate = recipe.learning_rate
    constant = [member.lesson.constant_loss(recipe.loss, member.lesson.held) for member in members]
    for member, constant_loss in zip(members, constant, strict=True):
        if member.history.reason != DIVERGED and np.isfinite(member.loss):
            continue
        epoch = max(1, len(member.history.training_loss))
        what = f"training diverged in epoch {epoch} at learning rate {rate:g}"
        advice = f"Try a learning rate of {min(rate / 10, 0.01):g}."
        if not member.loss < constant_loss:
            raise Diverged(f"{what}. {advice}")
        warn(f"{what}; the weights of epoch {member.history.best_epoch} were kept. {advice}")
        return
    loss, constant_loss = fmean(member.loss for member in members), fmean(constant)
    if loss >= constant_loss * (1 - _luck(members)):
        cause = (
            "The time limit ended training: allow more time."
            if any(member.history.reason == OUT_OF_TIME for member in members)
            else "The columns may say little about the target; or try more epochs, or another "
            f"learning rate than {rate:g}."
        )
        warn(
            f"the model is no better than a constant guess (validation loss {loss:.4g} against "
            f"{constant_loss:.4g}). {cause}"
        )


def _luck(members: Sequence[Member]) -> float:
    """The share of the loss that each member's pick of its best epoch can gain by chance."""
    rows = sum(len(member.lesson.held) for member in members)
    return min(0.002 + 2 * (1 + len(members)) / rows, 0.2)
