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
    return np.flatnonzero(_weights(dataset, dataset.values))


def _encode(
    dataset: Dataset, head: Head, members: int, scaling: Scaling, post_processed: bool
) -> EncodedData:
    """Scaling is learned only from rows that some member trains on."""
    began, frame, values = time.monotonic(), dataset.training.frame, dataset.values
    if dataset.validation is not None:
        values = np.concatenate([values, head.values(dataset.validation.y)])
    values, weights = dataset.per_exposure(values, _weights(dataset, values))
    split_seed, *seeds = np.random.SeedSequence(dataset.seed).spawn(1 + members)
    splits = _splits(dataset, values, members, split_seed)

    trained = trained_indices(splits, frame.height)
    seen = rows_of(frame, trained) if len(trained) < frame.height else frame
    rare = dataset.rare_level_rows
    with_rare = seen if rare is None else pl.concat([seen, rare])
    encoder = learn_encoder(with_rare, scaling=scaling, columns=dataset.columns)
    time_reader = None
    if column := dataset.structure.time:
        head, time_reader = with_trend(
            head, encoder, column, seen, values[trained], weights[trained]
        )
    if time_reader:
        times = np.concatenate([time_reader.times(own.frame) for own in dataset.parts])
        values, weights = head.detrended(values, weights, times)
    head = head.scaled_to(values[trained], post_processed)

    features, count = encoder.read(frame), frame.height
    if fitted := fit_to_target(dataset, encoder, features, values[:count], weights[:count], splits):
        encoder, (numbers, codes) = fitted.encoder, fitted.out_of_fold
    else:
        numbers, codes = encoder.encode_features(features)
        if dataset.validation is not None:
            more = encoder.encode(dataset.validation.frame)
            numbers, codes = np.vstack([numbers, more.numbers]), np.vstack([codes, more.codes])
    are_even = weights.min() == weights.max()
    rows = Rows(
        numbers, head.targets(values), None if are_even else weights / weights.mean(), codes=codes
    )
    seconds = time.monotonic() - began
    encoded = EncodedData(encoder, head, rows, splits, seeds, seconds, None, fitted, time_reader)
    directions = tuple(encoder.by_name[own.column].direction for own in encoder.ordinary_inputs)
    return replace(encoded, directions=directions) if any(directions) else encoded


def _weights(dataset: Dataset, values: np.ndarray) -> np.ndarray:
    """With any class weights. `values` are the training rows', and then any validation rows'."""
    weights, count = np.ones(len(values)), len(dataset.values)
    if dataset.training.weights is not None:
        weights[:count] = dataset.training.weights
    if dataset.weight_by_label is not None:
        totals = np.bincount(dataset.values, weights[:count], len(dataset.head.labels))
        weights *= dataset.class_weights(totals)[values]
        checked_weights(weights[:count], count)
    return weights


def _splits(
    dataset: Dataset, values: np.ndarray, members: int, seed: np.random.SeedSequence
) -> list[Split]:
    usable, groups = usable_rows(dataset), dataset.training.groups
    if (stratify := dataset.head.stratified) and np.ptp(values[usable]) == 0:
        raise DensaError("the weights leave only one class, so there is nothing to tell apart.")
    if dataset.validation is not None:
        return [Split(usable, np.arange(len(dataset.values), len(values)))] * members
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
