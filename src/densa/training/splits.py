"""Which rows to hold out. Unlike scikit-learn's splitters, these take any class size: a class's
only row always stays in training."""

import math
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from densa.errors import DensaError

# A single network holds out this share, but no more rows than it takes to validate it well.
_SHARE, _ENOUGH_ROWS = 0.15, 20_000
# With fewer members than this, each still holds out only a fifth.
_LEAST_FOLDS = 5
# A smaller table needs every row, and the one to three held out would pick an epoch by luck.
FEWEST_ROWS_TO_SPLIT = 20
# Each stretch of a test in time takes a fit, so there are fewer in a larger table.
_MOST_STRETCHES, _ROWS_FOR_STRETCHES = 5, 20_000


class Split(NamedTuple):
    """Row indices."""

    train: np.ndarray
    validation: np.ndarray


def member_splits(
    y: np.ndarray,
    members: int,
    random: np.random.Generator,
    *,
    stratify: bool,
    groups: np.ndarray | None,
    in_time_order: bool,
) -> list[Split]:
    """Members hold out different folds, so that every row is trained on."""
    rows, count = np.arange(len(y)), max(members, _LEAST_FOLDS)
    share = min(_SHARE, _ENOUGH_ROWS / len(y))
    if in_time_order and groups is None:
        # Stretches of time, as a row's neighbours would give its answer away.
        latest = [rows[-math.ceil(share * len(y)) :]]
        held_out = latest if members == 1 else np.array_split(rows, count)[::-1]
    elif members == 1:
        held_out = [hold_out(y, share, random, stratify=stratify, groups=groups).validation]
    else:
        held_out = folds(y, count, random, stratify=stratify, groups=groups)
    splits = [Split(np.delete(rows, fold), fold) for fold in held_out if len(fold)]
    # Where no row can be spared, the training rows have to do.
    splits = splits or [Split(rows, rows)]
    return [splits[member % len(splits)] for member in range(members)]


def later_splits(
    times: np.ndarray, share: float, count: int, horizon: float | None = None
) -> list[Split]:
    """The latest `share` of the rows in `count` stretches, each held out from all rows before it.

    With a `horizon`, the stretches are that long, and as many as come near to the share. Rows of
    one time stay together, so there may be fewer.
    """
    distinct, counts = np.unique(times, return_counts=True)
    if len(distinct) < 2:
        return []
    before = counts.cumsum()[:-1] / len(times)  # the share before each distinct time but the first

    def start_at(rows: float) -> int:
        return int(np.abs(before - rows).argmin()) + 1

    starts = [start_at(1 - share * own / count) for own in range(1, count + 1)]
    if horizon:
        most = np.clip(_ROWS_FOR_STRETCHES // len(times), 2, _MOST_STRETCHES)
        wanted = np.clip(math.ceil((distinct[-1] - distinct[starts[-1]]) / horizon), 2, most)
        # A little short of the horizon, as months differ in length.
        ends = distinct[-1] - 0.999 * horizon * np.arange(1, wanted + 1)
        starts = np.minimum(distinct.searchsorted(ends, "right"), len(distinct) - 1).tolist()
        # At least half of the rows are left to learn from.
        starts = [own for own in starts if own >= start_at(0.5)] or [start_at(0.5)]
    edges = [*distinct[sorted(set(starts))], np.inf]
    return [
        Split(np.flatnonzero(times < start), np.flatnonzero((start <= times) & (times < end)))
        for start, end in pairwise(edges)
    ]


def unseen_later_split(later: Split, groups: np.ndarray, random: np.random.Generator) -> Split:
    """Of a split in time, the later rows of some groups and the earlier rows of the others.

    Groups with no earlier row are held out, and then others until a third of the later rows are.
    """
    early, late = groups[later.train], groups[later.validation]
    names, sizes = np.unique(late, return_counts=True)
    is_known = np.isin(names, early)
    order = np.lexsort([random.random(len(names)), is_known])
    count = max(sizes[order].cumsum().searchsorted(len(late) / 3) + 1, np.count_nonzero(~is_known))
    held_out = names[order[:count]]
    return Split(later.train[~np.isin(early, held_out)], later.validation[np.isin(late, held_out)])


def hold_out(
    y: np.ndarray,
    share: float,
    seed: int | np.random.Generator | None,
    *,
    stratify: bool,
    groups: np.ndarray | None = None,
) -> Split:
    """Hold out a `share` of the rows. Both parts are in rising order."""
    random, size = np.random.default_rng(seed), math.ceil(len(y) * share)
    held_out = np.zeros(len(y), bool)
    if groups is not None:
        group_of_row, sizes = _shuffled_groups(groups, random)
        taken = np.abs(sizes.cumsum()[:-1] - size).argmin() + 1
        held_out = group_of_row < taken
    elif size:
        order = _sorted_by_target(y if stratify else np.zeros(len(y)), random)
        size = min(size, len(y) - 1)
        held_out[order[((np.arange(size) + random.random()) * len(y) / size).astype(int)]] = True
        if stratify:
            held_out = _keeping_every_class(held_out, y)
    return Split(np.flatnonzero(~held_out), np.flatnonzero(held_out))


def folds(
    y: np.ndarray,
    count: int,
    random: np.random.Generator,
    *,
    stratify: bool,
    groups: np.ndarray | None = None,
) -> list[np.ndarray]:
    """The rows that each fold holds out. Every fold gets its share of each class, or of each
    stretch of a numeric target. A fold is empty if there is too little to share."""
    fold_of_row = np.empty(len(y), int)
    if groups is None:
        fold_of_row[_sorted_by_target(y, random)] = np.arange(len(y)) % count
    else:
        group_of_row, sizes = _shuffled_groups(groups, random)
        fold_of_group, filled = np.empty(len(sizes), int), np.zeros(count)
        for group in np.argsort(-sizes, kind="stable"):
            fold_of_group[group] = filled.argmin()
            filled[fold_of_group[group]] += sizes[group]
        fold_of_row = fold_of_group[group_of_row]
    held_out = (fold_of_row == fold for fold in range(count))
    keep_classes = stratify and groups is None
    return [
        np.flatnonzero(_keeping_every_class(rows, y) if keep_classes else rows) for rows in held_out
    ]


def _sorted_by_target(y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rows in order of target, ties at random: any even pick from them is stratified."""
    shuffled = random.permutation(len(y))
    return shuffled[np.argsort(y[shuffled], kind="stable")]


def _keeping_every_class(held_out: np.ndarray, y: np.ndarray) -> np.ndarray:
    _, first_rows, class_of_row = np.unique(y, return_index=True, return_inverse=True)
    remaining = np.bincount(class_of_row, weights=~held_out)
    held_out[first_rows[remaining == 0]] = False
    return held_out


def _shuffled_groups(
    groups: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered at random, and each group's size."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise DensaError("the rows are all in one group, so none can be held out.")
    group_of_row = random.permutation(len(names))[group_of_row]
    return group_of_row, np.bincount(group_of_row)
