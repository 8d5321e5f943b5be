"""Which rows each member learns from, and which it is judged on."""

import math
from typing import NamedTuple

import numpy as np

from densa.scoring.splits import folds, hold_out

# A lone network holds out this share, but no more rows than it takes to judge it well.
_SHARE, _ENOUGH_ROWS = 0.15, 20_000
# With fewer members than this, each still holds out only a fifth.
_LEAST_FOLDS = 5
# A smaller table needs every row, and the one to three held out would pick an epoch by luck.
FEWEST_ROWS_TO_SPLIT = 20


class Split(NamedTuple):
    kept: np.ndarray
    held: np.ndarray


def member_splits(
    y: np.ndarray,
    members: int,
    random: np.random.Generator,
    *,
    classes: bool,
    groups: np.ndarray | None,
    in_time_order: bool,
) -> list[Split]:
    """Members hold out different folds, so that every row is trained on."""
    rows, count = np.arange(len(y)), max(members, _LEAST_FOLDS)
    share = min(_SHARE, _ENOUGH_ROWS / len(y))
    if in_time_order and groups is None:
        # Stretches of time, as a row's neighbours would give its answer away.
        latest = [rows[-math.ceil(share * len(y)) :]]
        held = latest if members == 1 else np.array_split(rows, count)[::-1]
    elif members == 1:
        held = [hold_out(y, share, random, stratify=classes, groups=groups)[1]]
    else:
        held = folds(y, count, random, classes=classes, groups=groups)
    splits = [Split(np.delete(rows, fold), fold) for fold in held if len(fold)]
    # Where no row can be spared, the training rows have to do.
    splits = splits or [Split(rows, rows)]
    return [splits[member % len(splits)] for member in range(members)]
