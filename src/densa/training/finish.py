"""The last stage of a fit: from trained members to a model.

What is learned here, such as the calibration, a threshold and the intervals, goes by each row's
prediction from the members that did not train on it.
"""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from densa.encoding.encoder import Encoded
from densa.model.drift import held_out_means
from densa.model.model import Member, Model
from densa.model.offsets import with_offset_input
from densa.model.recipe import Recipe, ThresholdGoal
from densa.model.thresholds import Tradeoff, with_threshold
from densa.network.layers import Dense
from densa.network.network import network_of
from densa.training.dataset import Dataset
from densa.training.distributions import distributions_of
from densa.training.encode import usable_rows
from densa.training.encoded import EncodedData
from densa.training.ensemble import EnsembleTrainer, Trained, held_out_outputs
from densa.training.intervals import learn_intervals
from densa.training.partners import with_room_to_extrapolate
from densa.training.recipes import RECIPES
from densa.training.reference import MOST_ROWS_FOR_REFERENCE, reference_rows
from densa.training.splits import Split, folds
from densa.training.train import resolved
from densa.training.widening import learn_widening

# Calibration comes after the deadline, so under a time limit it takes a sample of the logits.
_MOST_TIMED_LOGITS = 1_000_000
_FOLDS_OF_TINY_TABLES = 5
# With fewer rows, the indicator of the rare levels has learned less than the others.
_ROWS_OF_RARE_LEVELS = 30


def finish(
    dataset: Dataset, trained: Trained, recipe: Recipe, goal: ThresholdGoal | None
) -> tuple[Model, np.ndarray, np.ndarray, Tradeoff | None]:
    """The model; the validation rows and their estimates; and what any `goal` costs."""
    trainer, post_processed = trained.trainer, RECIPES[recipe.name].post_processed
    encoded, is_interrupted = trainer.encoded, trainer.interrupts.seen
    head, (indices, outputs) = encoded.head, held_out_outputs(encoded, trained.members)
    if post_processed and head.is_calibrated:
        rows, logits = indices, outputs
        if not (encoded.holds_out_rows or is_interrupted):
            rows, logits = _cross_validated(dataset, trained) or (rows, logits)
        step = math.ceil(logits.size / _MOST_TIMED_LOGITS) if trainer.time_limit else 1
        head = head.calibrated(logits[::step], *encoded.targets_at(rows[::step]))
    head = with_room_to_extrapolate(head, trained.members, dataset.training.y)
    if head.offset:
        read = encoded.time_reader.times if encoded.time_reader else dataset.exposures
        offsets = np.concatenate([read(own.frame) for own in dataset.parts])
        outputs = head.with_offsets(outputs, offsets[indices, None])
    estimates, tradeoff = head.estimates(outputs), None
    y = np.concatenate([own.y for own in dataset.parts])
    weights = np.ones(len(y))  # Class weights are no part of them.
    if (given := dataset.training.weights) is not None:
        weights[: len(given)] = given / given.max()
    if goal:
        head, tradeoff = with_threshold(head, goal, estimates, y[indices], weights[indices])
    members = trained.kept or tuple(own.member for own in trained.members)
    if post_processed:
        members = _with_average_for_unseen(members, encoded)
    model = Model(encoded.encoder, head, members, resolved(recipe, trainer.settings))
    if head.offset:
        offset = encoded.time_reader.input if encoded.time_reader else dataset.exposure_input
        model = with_offset_input(model, offset)
    distributions = distributions_of(dataset, encoded.encoder, encoded.codes)
    sample = _sample(model, dataset, encoded)
    reference = reference_rows(sample, model.encoder.owners)
    means = held_out_means(head, estimates, head.values(y[indices]), weights[indices])
    model = replace(model, reference=reference, distributions=distributions, held_out=means)
    if head.has_intervals:
        intervals = learn_intervals(dataset, trainer, head.values(y), weights, indices, estimates)
        widening = learn_widening(model, sample, intervals.spread)
        model = replace(model, intervals=replace(intervals, widening=widening))
    return model, indices, estimates, tradeoff


def _with_average_for_unseen(members: Sequence[Member], encoded: EncodedData) -> tuple[Member, ...]:
    """The levels of a column learn a common shift, as a bias does, which an unseen level would
    lack. So that shift moves into the bias, or into the indicator that unseen levels take."""
    groups, encoder = [], encoded.encoder
    for own, start, codes in zip(
        encoder.code_inputs, encoder.offsets.tolist(), encoded.codes.T, strict=True
    ):
        if own.part == "level" and codes.min() >= start:
            groups.append((own, start, np.bincount(codes - start, minlength=own.size)))

    def shifted(member: Member) -> Member:
        layers = list(member.network.layers)
        at = next(n for n, layer in enumerate(layers) if isinstance(layer, Dense))
        weights, bias = layers[at].weights.copy(), layers[at].bias.copy()
        for own, first, counts in groups:
            group = weights[first - encoder.indicators :][: own.size]
            # Not BLAS, whose rounding depends on its threads.
            mean = np.einsum("l,lu->u", counts / encoded.rows.count, group)
            if own.rare:
                unlearned = max(1 - counts[len(own.levels)] / _ROWS_OF_RARE_LEVELS, 0)
                group[len(own.levels)] += unlearned * (mean - group[len(own.levels)])
            group -= mean
            bias += mean
        layers[at] = replace(layers[at], weights=weights, bias=bias)
        return replace(member, network=network_of(layers, member.network.loss_name))

    return tuple(map(shifted, members) if groups else members)


def _cross_validated(dataset: Dataset, trained: Trained) -> tuple[np.ndarray, np.ndarray] | None:
    """Rows and their outputs from extra members, for a table too small for its own to spare any.

    Rows that were trained on would only make the model surer of itself.
    """
    encoded, history = trained.trainer.encoded, trained.members[0].member.history
    rows, random = encoded.splits[0].train, np.random.default_rng(dataset.seed)
    cut = folds(dataset.values[rows], _FOLDS_OF_TINY_TABLES, random, stratify=True)
    if not (tests := [Split(np.delete(rows, fold), rows[fold]) for fold in cut if len(fold)]):
        return None
    splits = [Split(own.train, own.train) for own in tests]
    seeds = np.random.SeedSequence([dataset.seed, 3]).spawn(len(splits))
    data = replace(encoded, splits=splits, seeds=seeds, target_encoding=None, row_file=None)
    epochs = len(history.training_loss) or 1
    settings = replace(trained.trainer.settings[0], epochs=epochs, pilot_epochs=None)
    extra = EnsembleTrainer(data, [settings] * len(splits), 1).run()
    return held_out_outputs(replace(data, splits=tests), extra)


def _sample(model: Model, dataset: Dataset, encoded: EncodedData) -> Encoded:
    """Training rows in random order, as the model takes them."""
    sample = np.random.default_rng(0).permutation(usable_rows(dataset))[:MOST_ROWS_FOR_REFERENCE]
    numbers = encoded.rows.numbers[sample]
    if model.head.offset:
        offsets = np.asarray(model.offsets(dataset.training.take(sample).frame), numbers.dtype)
        numbers = np.column_stack([offsets, numbers])
    return Encoded(numbers, encoded.codes[sample])
