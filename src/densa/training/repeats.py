"""Rows that are copies of others. On both sides of a split, they reward a model that memorises."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import Column

# Shares of the rows. From the first, repeats are told of; from the second, they decide the splits.
_NOTABLE, _MANY = 0.02, 0.4
# With fewer distinct rows than this, a model needs to see them all.
_FEWEST_DISTINCT = 50
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def repeated_rows(
    training: pl.DataFrame, test: pl.DataFrame, columns: Sequence[Column]
) -> np.ndarray | None:
    """Which test rows have all the features of a training row, if too many do for chance."""

    def among_training(shuffled: bool) -> np.ndarray:
        keys, sizes = np.unique(_keys(training, columns, shuffled), return_counts=True)
        return np.isin(_keys(test, columns, shuffled), keys[~_is_commonplace(sizes)])

    count = np.count_nonzero(is_repeat := among_training(shuffled=False))
    if count < max(3, _NOTABLE * test.height) or 4 * among_training(shuffled=True).sum() > count:
        return None
    return is_repeat


def groups_of_copies(
    frame: pl.DataFrame, y: np.ndarray, columns: Sequence[Column]
) -> np.ndarray | None:
    """A number that a row shares with its copies, if many rows have one with the same target."""
    _, firsts, groups, sizes = np.unique(_keys(frame, columns), True, True, True)
    copied = sizes[sizes > 1].sum()
    if copied < _MANY * len(y) or len(sizes) < _FEWEST_DISTINCT or _is_commonplace(sizes).any():
        return None
    if np.count_nonzero(y != y[firsts[groups]]) > 0.01 * copied:
        return None
    sizes = np.unique(_keys(frame, columns, shuffled=True), return_counts=True)[1]
    return groups if 10 * sizes[sizes > 1].sum() < copied else None


def _is_commonplace(sizes: np.ndarray) -> np.ndarray:
    """A row that fills much of a table, as one of all zeros may, will be as common in new rows."""
    return sizes > max(20, 0.05 * sizes.sum())


def _keys(frame: pl.DataFrame, columns: Sequence[Column], shuffled: bool = False) -> np.ndarray:
    """A hash of each row's features.

    With each column `shuffled` apart, rows are equal only as often as their values' variety makes
    them, as in a table of a few categories.
    """
    keys, random = np.zeros(frame.height, np.uint64), np.random.default_rng(frame.height)
    for column in columns:
        if column.is_feature:
            cells = unnamed(frame.get_column(column.name))
            # Two files may give one column different types.
            common = pl.Float64 if cells.dtype.is_numeric() else pl.String
            is_plain = cells.dtype.is_numeric() or cells.dtype in (pl.Categorical, pl.Enum)
            hashes = (cells.cast(common) if is_plain else cells).hash().to_numpy()
            keys = keys * _MIXER + (random.permutation(hashes) if shuffled else hashes)
    return keys
