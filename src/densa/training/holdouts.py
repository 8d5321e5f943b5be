"""Which of a dataset's rows a test holds out, and in how many fits."""

import math
from dataclasses import replace

import numpy as np

from densa.errors import DensaError
from densa.training.dataset import Dataset, as_times
from densa.training.splits import (
    FEWEST_ROWS_TO_SPLIT,
    Split,
    folds,
    hold_out,
    later_splits,
    unseen_later_split,
)
from densa.wording import setting

FEWEST_ROWS, USUAL_TEST_SIZE = 5, 0.2
_FEWEST_TEST_ROWS, _FOLDS = 15, 5
# Folds of entities are tested until they hold so many, while their fits see at most so many rows.
_ENOUGH_ENTITIES, _MOST_ROWS_IN_FOLDS = 80, 15_000


def with_test_rows(dataset: Dataset, share: float, may_fold: bool) -> Dataset:
    """If it `may_fold`, a table with too few rows or entities for a test has several."""
    if share == 0:
        return dataset
    rows, stratify, time = dataset.training, dataset.head_type.stratified, dataset.roles.time
    # A large table is trained on once. Unless the user asked to hold its latest rows out, that is
    # on all of it, after a test on its sample.
    is_once = dataset.table is not None and (time is None or dataset.new_rows.is_named)
    is_few = FEWEST_ROWS_TO_SPLIT <= len(rows.y) < _FEWEST_TEST_ROWS / share
    if may_fold and is_few and time is None and rows.groups is None:
        splits = dataset.cross_validation_splits(_FOLDS)
    elif may_fold and time is None and rows.groups is not None and dataset.structure.entity:
        splits = splits_of_entities(dataset, rows.groups)
    elif time is None:
        y = dataset.values if stratify else rows.y  # Class numbers sort faster than labels.
        splits = [hold_out(y, share, dataset.seed, stratify=stratify, groups=rows.groups)]
        if rows.groups is not None and dataset.structure.copies:
            # Copies would narrow the scores' intervals, and make luck look like skill.
            train, test = splits[0]
            splits = [Split(train, test[np.sort(np.unique(rows.groups[test], True)[1])])]
    else:
        splits = splits_in_time(dataset, share, is_single=is_once or rows.groups is not None)
        if rows.groups is not None:
            random = np.random.default_rng(dataset.seed)
            splits = [unseen_later_split(splits[0], rows.groups, random)]
    split = splits[0]
    if time is not None:
        split = split._replace(validation=np.concatenate([own.validation for own in splits]))
    training, count = rows.frame[dataset.target][split.train], len(split.validation)
    if count == 0:
        raise DensaError(
            f"no rows can be set aside for testing. Use {setting('test_size', 0)}, or test on "
            "another file."
        )
    if len(training) < FEWEST_ROWS - 1 or (stratify and training.n_unique() == 1):
        left = "too few rows" if len(training) < FEWEST_ROWS - 1 else "only one class"
        raise DensaError(
            f"setting {count:,} test rows aside leaves {left} to train on. "
            f"Lower {setting('test_size')}."
        )
    tested = replace(dataset.part(split), test_size=share)
    return tested if is_once else replace(tested, whole=rows, test_splits=tuple(splits))


def splits_in_time(dataset: Dataset, share: float, is_single: bool = False) -> list[Split]:
    """About the latest `share` of the training rows, in stretches as long as the rows to predict
    reach ahead. If that is not known, there are two."""
    rows, horizon = dataset.training, dataset.new_rows.horizon
    times = as_times(rows.frame[str(dataset.structure.time)])
    if not (splits := later_splits(times, share, 2, horizon)):
        return []
    # The fits that are scored together must have the same classes.
    lacks_class = dataset.head.labels and len(set(rows.y[splits[0].train])) < len(set(rows.y))
    return later_splits(times, share, 1) if is_single or lacks_class else splits


def splits_of_entities(dataset: Dataset, groups: np.ndarray) -> list[Split]:
    """Some folds of the training rows, since a test on a few entities says little."""
    y, random = dataset.training.y, np.random.default_rng(dataset.seed)
    held_out = folds(y, _FOLDS, random, stratify=False, groups=groups)
    splits = [Split(np.delete(np.arange(len(y)), fold), fold) for fold in held_out if len(fold)]
    if dataset.head.labels:  # The fits that are scored together must have the same classes.
        splits = [own for own in splits if len(set(y[own.train])) == len(set(y))] or splits[:1]
    entities = np.count_nonzero(np.unique(groups, return_counts=True)[1] > 1)
    wanted = math.ceil(_FOLDS * _ENOUGH_ENTITIES / max(int(entities), 1))
    return splits[: max(1, min(wanted, _MOST_ROWS_IN_FOLDS // len(y)))]
