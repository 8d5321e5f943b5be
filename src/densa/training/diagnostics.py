"""Checks of a fit: of its encoded rows before training, and of its losses afterwards."""

import math
from collections.abc import Sequence
from statistics import fmean

import numpy as np

from densa.encoding.numbers import Scaling
from densa.errors import DensaError
from densa.findings import Remedy, warn
from densa.model.metrics import beats_chance, mean_roc_auc
from densa.model.recipe import MemberSettings
from densa.training.constraints import check_directions
from densa.training.encoded import EncodedData
from densa.training.ensemble import OUT_OF_TIME, Trained, TrainedMember, held_out_outputs
from densa.wording import amount, counted, first_few, shown

# A column whose middle half spans less than this many deviations is all but constant to a network.
_FLAT = 0.02


class Diverged(DensaError):
    """Training blew up before it had learned anything."""


def check_encoding(encoded: EncodedData, scaling: Scaling, time_limit: float | None) -> None:
    if scaling == "standard":
        _check_scales(encoded)
    if time_limit and encoded.seconds > time_limit / 2:
        warn(
            "short_of_time",
            f"encoding the table took {encoded.seconds:.2g} s of the {time_limit:.2g} s that the "
            "time limit left, so the fit may overrun it. "
            "Allow more time, or use fewer columns.",
        )


def check_training(trained: Trained, copies: float) -> None:
    """A row's `copies` add no evidence. Nothing is expected of a run that the user cut short."""
    encoded, members = trained.trainer.encoded, trained.members
    if trained.trainer.interrupts.seen:
        return
    histories = [own.member.history for own in members]
    if short := sum(h.reason == OUT_OF_TIME and not h.training_loss for h in histories):
        whose = f" for {short} of {len(members)} members" if short < len(members) else ""
        warn(
            "short_of_time",
            f"the time limit allowed less than one epoch{whose}, so some rows "
            "were not learned from. Allow more time.",
        )
    _check_losses(encoded, members, trained.trainer.settings[0], copies)
    if encoded.directions:
        check_directions(encoded, *held_out_outputs(encoded, members), copies)


def _check_scales(encoded: EncodedData) -> None:
    """Say so if a few wild values set a column's deviation, which flattens all its others."""
    numbers, names = encoded.rows.numbers, []
    sample = np.sort(numbers[np.random.default_rng(0).integers(len(numbers), size=256)], axis=0)
    for position in np.flatnonzero(sample[192] - sample[64] < _FLAT):
        # Distinct values, as most rows of a sound column may be equal. An empty cell is 0.
        values = np.setdiff1d(sample[:, position], [0])
        if len(values) > 1 and np.ptp(values[len(values) // 4 :][: len(values) // 2 + 1]) < _FLAT:
            number = encoded.encoder.number_inputs[position]
            wild = max(number.low, number.high, key=lambda end: abs(end - number.centre))
            is_date = number.part == "days"
            text = str(np.datetime64(math.floor(wild), "D")) if is_date else f"{wild:.10g}"
            names.append(f'"{shown(number.column)}" ({text})')
    if names:
        warn(
            "extreme_values",
            f"extreme values swamp the others, so plain can learn little from {first_few(names)}. "
            "Correct them if they are wrong.",
            remedy=Remedy("recipe", "tuned", "scale in a way that ignores them"),
            private=True,
        )


def _check_losses(
    encoded: EncodedData, trained: Sequence[TrainedMember], settings: MemberSettings, copies: float
) -> None:
    """Say so if training diverged, or learned nothing."""
    constant = [encoded.constants(settings.loss)[own.fold].validation_loss for own in trained]
    rate = settings.learning_rate
    for own, constant_loss in zip(trained, constant, strict=True):
        if own.is_sound:
            continue
        history = own.member.history
        epoch = max(1, len(history.training_loss))
        what = f"training diverged in epoch {epoch} at learning rate {rate:g}"
        advice = f"Try a learning rate of {min(rate / 10, 0.01):g}."
        if not own.validation_loss < constant_loss:
            raise Diverged(f"{what}. {advice}")
        warn("diverged", f"{what}; the weights of epoch {history.best_epoch} were kept. {advice}")
        return
    if encoded.time_reader:
        return  # The trend passed a test of its own, and may leave the networks only noise.
    loss, constant_loss = fmean(own.validation_loss for own in trained), fmean(constant)
    # The share of the loss that each member's pick of its best epoch can gain by chance.
    rows = math.ceil(sum(len(encoded.splits[own.fold].validation) for own in trained) / copies)
    by_chance = min(0.002 + 2 * (1 + len(trained)) / rows, 0.2)
    if loss >= constant_loss * (1 - by_chance):
        cause = (
            "The time limit ended training: allow more time."
            if any(own.member.history.reason == OUT_OF_TIME for own in trained)
            else "The columns may say little about the target; or try more epochs, or another "
            f"learning rate than {rate:g}."
        )
        (name, ours), (_, guess) = (
            encoded.head.in_units(settings.loss, own) for own in (loss, constant_loss)
        )
        losses = f"({name} {amount(ours)} against {amount(guess)} in validation)"
        if (area := _area_beyond_chance(encoded, trained, copies)) is None:
            doubt = f", as far as {counted(rows, 'row')} can tell" if loss < constant_loss else ""
            warn(
                "no_better",
                f"the model is no better than a constant guess{doubt} {losses}. {cause}",
            )
        elif loss > constant_loss:
            warn(
                "poor_probabilities",
                f"the model ranks rows better than chance (ROC AUC {area:.2f}), but its "
                f"probabilities are poor {losses}. Try more epochs or time, or another rate.",
            )


def _area_beyond_chance(
    encoded: EncodedData, trained: Sequence[TrainedMember], copies: float
) -> float | None:
    """Any ROC AUC that is clearly good. A rare class's gain hardly shows in the loss."""
    if not encoded.head.labels:
        return None
    indices, outputs = held_out_outputs(encoded, trained)
    actual = encoded.targets_at(indices)[0].astype(int)
    area = mean_roc_auc(actual, encoded.head.estimates(outputs))
    return area if beats_chance(area, np.bincount(actual) / copies) else None
