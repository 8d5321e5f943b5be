"""Which rows to hold out. Unlike scikit-learn's splitters, these take any class size: a class's
only row always stays in training."""

import math

import numpy as np

from densa.errors import DensaError


def hold_out(
    y: np.ndarray,
    share: float,
    seed: int | np.random.Generator | None,
    *,
    stratify: bool,
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The row numbers to keep and to hold out, each in rising order."""
    random, wanted = np.random.default_rng(seed), math.ceil(len(y) * share)
    held = np.zeros(len(y), bool)
    if groups is not None:
        group_of_row, sizes = _shuffled_groups(groups, random)
        taken = np.abs(sizes.cumsum()[:-1] - wanted).argmin() + 1
        held = group_of_row < taken
    elif wanted:
        line = _lined_up(y if stratify else np.zeros(len(y)), random)
        wanted = min(wanted, len(y) - 1)
        held[line[((np.arange(wanted) + random.random()) * len(y) / wanted).astype(int)]] = True
        if stratify:
            held = _sparing_last_rows(held, y)
    return np.flatnonzero(~held), np.flatnonzero(held)


def folds(
    y: np.ndarray,
    count: int,
    random: np.random.Generator,
    *,
    classes: bool,
    groups: np.ndarray | None = None,
) -> list[np.ndarray]:
    """The rows that each fold holds out. Every fold gets its share of each class, or of each
    stretch of a numeric target. A fold is empty if there is too little to share."""
    fold_of_row = np.empty(len(y), int)
    if groups is None:
        fold_of_row[_lined_up(y, random)] = np.arange(len(y)) % count
    else:
        group_of_row, sizes = _shuffled_groups(groups, random)
        fold_of_group, filled = np.empty(len(sizes), int), np.zeros(count)
        for group in np.argsort(-sizes, kind="stable"):
            fold_of_group[group] = filled.argmin()
            filled[fold_of_group[group]] += sizes[group]
        fold_of_row = fold_of_group[group_of_row]
    held = (fold_of_row == fold for fold in range(count))
    spare = classes and groups is None
    return [np.flatnonzero(_sparing_last_rows(rows, y) if spare else rows) for rows in held]


def _lined_up(y: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Rows in order of target, ties at random: any even pick from the line is stratified."""
    shuffled = random.permutation(len(y))
    return shuffled[np.argsort(y[shuffled], kind="stable")]


def _sparing_last_rows(held: np.ndarray, y: np.ndarray) -> np.ndarray:
    _, first_rows, class_of_row = np.unique(y, return_index=True, return_inverse=True)
    kept = np.bincount(class_of_row, weights=~held)
    held[first_rows[kept == 0]] = False
    return held


def _shuffled_groups(
    groups: np.ndarray, random: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered at random, and each group's size."""
    names, group_of_row = np.unique(groups, return_inverse=True)
    if len(names) < 2:
        raise DensaError("the rows are all in one group, so none can be held out.")
    group_of_row = random.permutation(len(names))[group_of_row]
    return group_of_row, np.bincount(group_of_row)
