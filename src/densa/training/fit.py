"""The one way into a fit: encode, train the members, check them, calibrate, set a threshold."""

import math
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from statistics import fmean
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from densa.encoding.encoder import Encoded
from densa.encoding.numbers import NumberInput
from densa.engine.learner import compile_for
from densa.engine.threads import cores_for
from densa.errors import DensaError
from densa.findings import Remedy, warn
from densa.io.checkpoints import Checkpoint
from densa.io.scratch import Scratch, Spool
from densa.model.classification import find_class
from densa.model.head import Head
from densa.model.metrics import beats_chance, mean_roc_auc
from densa.model.model import Model
from densa.model.offsets import with_offset_input
from densa.model.recipe import MemberSettings, Recipe, ThresholdGoal, positive_number
from densa.model.regression import Count
from densa.model.thresholds import Tradeoff, with_threshold
from densa.network.checks import check_sizes
from densa.training.dataset import Dataset
from densa.training.ensemble import (
    OUT_OF_TIME,
    EnsembleTrainer,
    OnProgress,
    TrainedMember,
    held_out_outputs,
)
from densa.training.intervals import learn_intervals
from densa.training.member_data import (
    MOST_ROWS_FOR_REFERENCE,
    EncodedData,
    encode,
    reference_rows,
    usable_rows,
)
from densa.training.out_of_core import write_rows
from densa.training.recipes import RECIPES, layer_sizes
from densa.training.schedules import DIVERGED
from densa.wording import counted, first_few, setting, shown

if TYPE_CHECKING:
    from densa.training.portfolio import Portfolio

_BEST_TIME_LIMIT = 60.0
# Calibration comes after the deadline, so under a time limit it takes a sample of the logits.
_MOST_TIMED_LOGITS = 1_000_000
# The intervals are also learned after the deadline, in this share of the limit.
_INTERVALS_SHARE, _SECONDS_AFTER_CTRL_C = 0.05, 0.5
# A column whose middle half spans less than this many deviations is all but constant to a network.
_FLAT = 0.02


class Diverged(DensaError):
    """Training blew up before it had learned anything."""


class FitOptions(NamedTuple):
    """What shapes a fit besides its dataset and its recipe."""

    time_limit: float | None = None
    n_jobs: int | None = None
    goal: ThresholdGoal | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """`out_of_fold` holds soft predictions for the `validation_indices`, each made by members that
    did not train on that row, unless the table was too small to split. A user's own validation
    rows are numbered on from the last training row. `seconds` leaves out compiling."""

    model: Model
    validation_indices: np.ndarray
    out_of_fold: np.ndarray
    tradeoff: Tradeoff | None
    rows: int
    rows_trained: int
    seconds: float
    interrupted: bool
    portfolio: "Portfolio | None"


def fit(
    dataset: Dataset,
    recipe: Recipe,
    options: FitOptions = FitOptions(),  # noqa: B008
    on_progress: OnProgress | None = None,
    checkpoint: Checkpoint | None = None,
    test_rows: Spool | None = None,
) -> Fit:
    """After Ctrl-C this returns the best model so far, marked as interrupted.

    Of a large table, the test rows beyond the sample are put in `test_rows`.
    """
    time_limit = positive_number("the time limit", options.time_limit)
    if recipe.name == "best":
        time_limit = time_limit or _BEST_TIME_LIMIT
    encoded = _encode(dataset, recipe, options)
    with ExitStack() as on_disk:
        if dataset.table is not None:
            assert test_rows is not None, "a large table's test rows need somewhere to go"
            resolve(dataset, recipe, options)  # to refuse before the long pass
            learned = encoded.encoder, encoded.head, encoded.time_reader, encoded.rows
            files = on_disk.enter_context(Scratch()), test_rows
            row_file, head = write_rows(dataset, *learned, *files, encoded.target_encoding)
            encoded = replace(encoded, head=head, row_file=row_file)
        recipe, settings = _resolve_settings(encoded, recipe, options.n_jobs)
        if RECIPES[recipe.name].scaling == "standard":
            _check_scales(encoded)
        compile_for(encoded.rows.dtype)
        began = time.monotonic() - encoded.seconds
        if time_limit and encoded.seconds > time_limit / 2:
            warn(
                "short_of_time",
                f"encoding the table took {encoded.seconds:.2g} s of the time limit of "
                f"{time_limit:g} s, so the fit may overrun it. "
                "Allow more time, or use fewer columns.",
            )
        deadline, cores = time_limit and began + time_limit, cores_for(options.n_jobs)
        trainer = EnsembleTrainer(encoded, settings, cores, deadline, on_progress, checkpoint)
        if time_limit and recipe.name == "best":
            # Imported late: it loads the model file's libraries, which a fit does not need.
            from densa.training.portfolio import PortfolioTrainer

            search = PortfolioTrainer(trainer, recipe, time_limit, began)
            (trained, portfolio), began = search.run(options.n_jobs), search.began
        else:
            trained, portfolio = trainer.run(), None
    if not trainer.interrupts.seen:
        _check_epochs(trained, time_limit)
        _check_losses(trained, dataset.copies_per_row)

    # Rows that were trained on would only make the model surer of itself.
    calibrate = RECIPES[recipe.name].post_processed and not np.array_equal(*encoded.splits[0])
    head, indices, outputs = _out_of_fold(trained, calibrate, is_timed=bool(time_limit))
    if offset := _offset(dataset, encoded):
        outputs = head.with_offsets(outputs, offset.values[indices, None])
    soft = head.soft(outputs)
    tradeoff = None
    if options.goal:
        y = [examples.y for examples in (dataset.training, dataset.validation) if examples]
        head, tradeoff = with_threshold(head, options.goal, soft, np.concatenate(y)[indices])
    model = Model(encoded.encoder, head, tuple(own.member for own in trained), recipe)
    if offset:
        model = with_offset_input(model, offset.input)
    reference = _reference(model, dataset, encoded)
    model = replace(model, reference=reference, distributions=encoded.distributions)
    if not head.labels:
        seconds = _SECONDS_AFTER_CTRL_C if trainer.interrupts.seen else None
        seconds = seconds or (time_limit and _INTERVALS_SHARE * time_limit)
        intervals = learn_intervals(dataset, encoded, indices, soft, cores, seconds)
        model = replace(model, intervals=intervals)
    return Fit(
        model,
        indices,
        soft,
        tradeoff,
        len(dataset.values) + (encoded.row_file.rows_read if encoded.row_file else 0),
        encoded.rows_trained([own.data.split for own in trained]),
        time.monotonic() - began,
        trainer.interrupts.seen,
        portfolio,
    )


def resolve(dataset: Dataset, recipe: Recipe, options: FitOptions) -> Recipe:
    """The recipe with nothing left open. What cannot be trained is refused, before any work."""
    return _resolve_settings(_encode(dataset, recipe, options), recipe, options.n_jobs)[0]


def _encode(dataset: Dataset, recipe: Recipe, options: FitOptions) -> EncodedData:
    if options.goal:
        labels = dataset.classes_for("positive").labels
        find_class(options.goal.positive, labels, setting("positive"))
    definition = RECIPES[recipe.name]
    members = recipe.members or definition.member_count(len(usable_rows(dataset)))
    return encode(
        dataset,
        head_for(dataset, recipe.loss),
        members,
        definition.scaling,
        definition.post_processed,
    )


def head_for(dataset: Dataset, loss: str | None) -> Head:
    head, exposure = dataset.head.for_loss(loss), dataset.roles.exposure
    if loss not in (None, *head.losses):
        other = "a quantity" if head.labels else "classes"
        own = "holds classes" if head.labels else "is a quantity"
        raise DensaError(f'{loss}-loss is for {other}, but "{head.name}" {own}.')
    if isinstance(head, Count):
        head.values(dataset.training.y)  # to refuse negative counts
        return replace(head, exposure=exposure)
    if exposure:
        raise DensaError(f"{setting('exposure')} is for counts. Add {setting('loss', 'poisson')}.")
    return head


def _resolve_settings(
    encoded: EncodedData, recipe: Recipe, n_jobs: int | None
) -> tuple[Recipe, list[MemberSettings]]:
    head, shape, count = encoded.head, encoded.shape, len(encoded.splits)
    settings = RECIPES[recipe.name].member_settings(recipe, shape, head, count)
    for distinct in set(settings):
        copies = min(cores_for(n_jobs), count) + count // 8
        check_sizes(layer_sizes(distinct, shape, head), copies)
    if recipe.name == "best":
        return recipe, settings
    return recipe.with_defaults(**vars(settings[0]), members=count), settings


def _out_of_fold(
    trained: Sequence[TrainedMember], calibrate: bool, is_timed: bool
) -> tuple[Head, np.ndarray, np.ndarray]:
    """The head, calibrated if asked; the rows that were held out; and their mean outputs."""
    head, rows = trained[0].data.encoded.head, trained[0].data.encoded.rows
    indices, outputs = held_out_outputs(trained)
    if calibrate and rows.targets is not None:
        step = math.ceil(outputs.size / _MOST_TIMED_LOGITS) if is_timed else 1
        weights = None if rows.weights is None else rows.weights[indices[::step]]
        head = head.calibrated(outputs[::step], rows.targets[indices[::step], 0], weights)
    return head, indices, outputs


class _Offset(NamedTuple):
    input: NumberInput
    values: np.ndarray  # of the training rows, and then of any validation rows


def _offset(dataset: Dataset, encoded: EncodedData) -> _Offset | None:
    frames = [own.frame for own in (dataset.training, dataset.validation) if own]
    if time_reader := encoded.time_reader:
        return _Offset(time_reader.input, np.concatenate(list(map(time_reader.times, frames))))
    if dataset.roles.exposure:
        return _Offset(dataset.exposure_input, np.concatenate(list(map(dataset.exposures, frames))))
    return None


def _reference(model: Model, dataset: Dataset, encoded: EncodedData) -> Encoded:
    rows, sample = encoded.rows, np.random.default_rng(0).permutation(usable_rows(dataset))
    sample = sample[:MOST_ROWS_FOR_REFERENCE]
    assert rows.codes is not None
    numbers = rows.numbers[sample]
    if model.head.offset:
        offsets = np.asarray(model.offsets(dataset.training.take(sample).frame), numbers.dtype)
        numbers = np.column_stack([offsets, numbers])
    return reference_rows(Encoded(numbers, rows.codes[sample]), model.encoder.owners)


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


def _check_epochs(trained: Sequence[TrainedMember], time_limit: float | None) -> None:
    histories = [own.member.history for own in trained]
    if short := sum(h.reason == OUT_OF_TIME and not h.training_loss for h in histories):
        whose = f" for {short} of {len(trained)} members" if short < len(trained) else ""
        warn(
            "short_of_time",
            f"the time limit of {time_limit:g} s allowed less than one epoch{whose}, so some rows "
            "were not learned from. Allow more time.",
        )


def _check_losses(trained: Sequence[TrainedMember], copies: float) -> None:
    """Say so if training diverged, or learned nothing. A row's `copies` add no evidence."""
    constant = [t.data.constant_loss(t.settings.loss, t.data.split.validation) for t in trained]
    for own, constant_loss in zip(trained, constant, strict=True):
        history, rate = own.member.history, own.settings.learning_rate
        if history.reason != DIVERGED and np.isfinite(own.validation_loss):
            continue
        epoch = max(1, len(history.training_loss))
        what = f"training diverged in epoch {epoch} at learning rate {rate:g}"
        advice = f"Try a learning rate of {min(rate / 10, 0.01):g}."
        if not own.validation_loss < constant_loss:
            raise Diverged(f"{what}. {advice}")
        warn("diverged", f"{what}; the weights of epoch {history.best_epoch} were kept. {advice}")
        return
    loss, constant_loss = fmean(own.validation_loss for own in trained), fmean(constant)
    # The share of the loss that each member's pick of its best epoch can gain by chance.
    rows = math.ceil(sum(len(own.data.split.validation) for own in trained) / copies)
    by_chance = min(0.002 + 2 * (1 + len(trained)) / rows, 0.2)
    if loss >= constant_loss * (1 - by_chance):
        cause = (
            "The time limit ended training: allow more time."
            if any(own.member.history.reason == OUT_OF_TIME for own in trained)
            else "The columns may say little about the target; or try more epochs, or another "
            f"learning rate than {trained[0].settings.learning_rate:g}."
        )
        losses = f"(validation loss {loss:.4g} against {constant_loss:.4g})"
        if (area := _area_beyond_chance(trained, copies)) is None:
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


def _area_beyond_chance(trained: Sequence[TrainedMember], copies: float) -> float | None:
    """The ROC AUC out of fold, if clearly good. A rare class's gain hardly shows in the loss."""
    encoded = trained[0].data.encoded
    if not encoded.head.labels or encoded.rows.targets is None:
        return None
    indices, outputs = held_out_outputs(trained)
    actual, soft = encoded.rows.targets[indices, 0].astype(int), encoded.head.soft(outputs)
    area = mean_roc_auc(actual, soft)
    return area if beats_chance(area, np.bincount(actual) / copies) else None
