"""The first stage of a fit: from a dataset to rows for the engine."""

import time
from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np
import polars as pl

from densa.encoding.encoder import learn_encoder
from densa.encoding.frames import rows_of
from densa.encoding.numbers import Scaling
from densa.engine.rows import Rows
from densa.errors import DensaError
from densa.io.scratch import Scratch, Spool
from densa.model.head import Head
from densa.model.recipe import Recipe
from densa.training.dataset import Dataset, checked_weights
from densa.training.encoded import EncodedData, trained_indices
from densa.training.out_of_core import write_rows
from densa.training.recipes import RECIPES
from densa.training.splits import FEWEST_ROWS_TO_SPLIT, Split, member_splits
from densa.training.target.inputs import fit_to_target
from densa.training.target.trends import with_trend

# The trials of a search share a dataset's encoded forms, for as long as it lives.
_ENCODED = WeakKeyDictionary[Dataset, dict[tuple[object, ...], EncodedData]]()


def encode(dataset: Dataset, recipe: Recipe) -> EncodedData:
    """Of a large table, only the sample."""
    definition, head = RECIPES[recipe.name], head_for(dataset, recipe.loss)
    members = recipe.members or definition.member_count(len(usable_rows(dataset)))
    how = members, definition.scaling, definition.post_processed
    known = _ENCODED.setdefault(dataset, {})
    if (key := (type(head), *how)) not in known:
        known[key] = _encode(dataset, head, *how)
    return known[key]


def with_all_rows(
    dataset: Dataset, encoded: EncodedData, scratch: Scratch, test_rows: Spool | None
) -> EncodedData:
    """Put a large table's training rows in `scratch`, and its other test rows in `test_rows`."""
    assert test_rows is not None, "a large table's test rows need somewhere to go"
    learned = encoded.encoder, encoded.head, encoded.time_reader, encoded.rows
    row_file, head = write_rows(dataset, *learned, scratch, test_rows, encoded.target_encoding)
    return replace(encoded, head=head, row_file=row_file)


def head_for(dataset: Dataset, loss: str | None) -> Head:
    head = dataset.head.for_loss(loss)
    if loss not in (None, *head.losses):
        raise DensaError(f"{loss}-loss is for {head.wrong_loss.format(head.name)}.")
    return head.with_exposure(dataset.roles.exposure, dataset.training.y)


def usable_rows(dataset: Dataset) -> np.ndarray:
    """The training rows that have any weight."""
    return np.flatnonzero(_values_and_weights(dataset)[1])


def _encode(
    dataset: Dataset, head: Head, members: int, scaling: Scaling, post_processed: bool
) -> EncodedData:
    """Scaling is learned only from rows that some member trains on."""
    began, frame = time.monotonic(), dataset.training.frame
    values, weights, class_weights = _values_and_weights(dataset)
    values, weights = dataset.per_exposure(frame, values, weights)
    split_seed, *seeds = np.random.SeedSequence(dataset.seed).spawn(1 + members)
    splits = _splits(dataset, values, np.flatnonzero(weights), members, split_seed)

    trained, seen = trained_indices(splits, len(values)), frame
    if len(trained) < len(values):
        seen = rows_of(frame, trained)
    rare = dataset.rare_level_rows
    with_rare = seen if rare is None else pl.concat([seen, rare])
    encoder = learn_encoder(with_rare, scaling=scaling, columns=dataset.columns)
    time_reader = None
    if column := dataset.structure.time:
        head, time_reader = with_trend(
            head, encoder, column, seen, values[trained], weights[trained]
        )
    if time_reader:
        values, weights = head.detrended(values, weights, time_reader.times(frame))
    head = head.scaled_to(values[trained], post_processed)

    features = encoder.read(frame)
    fitted = fit_to_target(dataset, encoder, features, values, weights, splits)
    if fitted is None:
        frames = [] if dataset.validation is None else [dataset.validation.frame]
        parts = [encoder.encode_features(features), *map(encoder.encode, frames)]
        numbers, codes = map(np.concatenate, zip(*parts, strict=True)) if frames else parts[0]
    else:
        encoder, (numbers, codes) = fitted.encoder, fitted.out_of_fold
    if dataset.validation is not None:
        given, y = dataset.validation.frame, head.values(dataset.validation.y)
        by_row = np.ones(len(y)) if class_weights is None else class_weights[y]
        more = dataset.per_exposure(given, y, by_row)
        if time_reader:
            more = head.detrended(*more, time_reader.times(given))
        values, weights = map(np.concatenate, zip((values, weights), more, strict=True))
    are_even = weights.min() == weights.max()
    rows = Rows(
        numbers, head.targets(values), None if are_even else weights / weights.mean(), codes=codes
    )
    seconds = time.monotonic() - began
    encoded = EncodedData(encoder, head, rows, splits, seeds, seconds, None, fitted, time_reader)
    directions = tuple(encoder.by_name[own.column].direction for own in encoder.ordinary_inputs)
    return replace(encoded, directions=directions) if any(directions) else encoded


def _values_and_weights(dataset: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Of the training rows; and the class weights, if any, that those weights include."""
    values, weights = dataset.values, dataset.training.weights
    weights = np.ones(len(values)) if weights is None else weights
    if dataset.weight_by_label is None:
        return values, weights, None
    by_class = dataset.class_weights(np.bincount(values, weights, len(dataset.head.labels)))
    return values, checked_weights(weights * by_class[values], len(values)), by_class


def _splits(
    dataset: Dataset,
    values: np.ndarray,
    usable: np.ndarray,
    members: int,
    seed: np.random.SeedSequence,
) -> list[Split]:
    groups, stratify = dataset.training.groups, dataset.head.stratified
    if stratify and np.ptp(values[usable]) == 0:
        raise DensaError("the weights leave only one class, so there is nothing to tell apart.")
    if dataset.validation is not None:
        return [Split(usable, len(values) + np.arange(len(dataset.validation.y)))] * members
    if len(usable) < FEWEST_ROWS_TO_SPLIT:
        return [Split(usable, usable)] * members
    splits = member_splits(
        values[usable],
        members,
        np.random.default_rng(seed),
        stratify=stratify,
        groups=None if groups is None else groups[usable],
        in_time_order=dataset.roles.time is not None,
    )
    return [Split(usable[train], usable[validation]) for train, validation in splits]
