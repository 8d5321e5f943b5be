"""Rows that are copies of others. On both sides of a split, they reward a model that memorises."""

from collections.abc import Iterable, Sequence

import numpy as np
import polars as pl

from densa.encoding.cells import as_array, is_text, unnamed
from densa.encoding.columns import Column

# Shares of the rows. From the first, repeats are told of; from the second, they decide the splits.
_NOTABLE, _MANY = 0.02, 0.4
# With fewer distinct rows than this, a model needs to see them all.
_FEWEST_DISTINCT = 50
# Rows that differ in a wide table's first columns need no look at the others.
_FIRST_COLUMNS = 100
_MIXER, _SHIFT = np.uint64(0x9E3779B97F4A7C15), np.uint64(31)


def repeated_rows(
    training: pl.DataFrame, test: pl.DataFrame, columns: Sequence[Column]
) -> np.ndarray | None:
    """Which test rows have all the features of a training row, if too many do for chance."""
    features = [column.name for column in columns if column.is_feature]

    def among_training(shuffled: bool) -> np.ndarray:
        keys, sizes = np.unique(row_keys(training, features, shuffled), return_counts=True)
        places = keys.searchsorted(own := row_keys(test, features, shuffled)) % len(keys)
        return np.asarray((keys[places] == own) & ~_is_commonplace(sizes)[places])

    firsts = (row_keys(own, features[:_FIRST_COLUMNS]) for own in (test, training))
    if len(features) > _FIRST_COLUMNS and not np.isin(next(firsts), next(firsts)).any():
        return None
    count = np.count_nonzero(is_repeat := among_training(shuffled=False))
    if count < max(3, _NOTABLE * test.height) or 4 * among_training(shuffled=True).sum() > count:
        return None
    return is_repeat


def has_copies(frame: pl.DataFrame, y: np.ndarray, features: Sequence[str], share: float) -> bool:
    """Whether many rows have a copy with the same target. These are a `share` of the table."""
    for count in sorted({min(_FIRST_COLUMNS, len(features)), len(features)}):
        keys = row_keys(frame, features[:count])
        if np.count_nonzero(np.diff(np.sort(keys)) == 0) < _MANY * share * len(y) / 2:
            return False
    _, firsts, groups, sizes = np.unique(keys, True, True, True)
    copied = sizes[sizes > 1].sum()
    is_few = copied < _MANY * share * len(y) or len(sizes) < _FEWEST_DISTINCT
    if is_few or _is_commonplace(sizes).any():
        return False
    # Combinations of categories that recur as often as chance has it will recur in new rows too.
    if all(is_text(frame[name]) for name in features) and sizes.var() > sizes.mean() / 2:
        return False
    if np.count_nonzero(y != y[firsts[groups]]) > 0.01 * copied:
        return False
    sizes = np.unique(row_keys(frame, features, shuffled=True), return_counts=True)[1]
    return bool(10 * sizes[sizes > 1].sum() < copied)


def row_keys(frame: pl.DataFrame, names: Sequence[str], shuffled: bool = False) -> np.ndarray:
    """A 64-bit hash of each row's cells in these columns, which holds within one process.

    With each column `shuffled` apart, rows are equal only as often as their values' variety makes
    them, as in a table of a few categories.
    """
    columns = (_bits(unnamed(frame.get_column(name))) for name in names)
    if shuffled:
        return hashed(map(np.random.default_rng(frame.height).permutation, columns), frame.height)
    return hashed(columns, frame.height)


def hashed(columns: Iterable[np.ndarray], rows: int) -> np.ndarray:
    """Of each row of some columns of 64 bits."""
    keys = np.zeros(rows, np.uint64)
    for bits in columns:
        keys = (keys ^ bits.view(np.uint64)) * _MIXER
        keys = (keys ^ (keys >> _SHIFT)) * _MIXER
        keys ^= keys >> _SHIFT
    return keys


def _bits(cells: pl.Series) -> np.ndarray:
    """The same in two files, or two blocks of one, which may give a column different types."""
    if not (cells.dtype.is_numeric() or cells.dtype.is_temporal()):
        return cells.cast(pl.String).hash().to_numpy()
    return np.where(np.isnan(numbers := as_array(cells)), np.nan, numbers + 0.0)


def _is_commonplace(sizes: np.ndarray) -> np.ndarray:
    """A row that fills much of a table, as one of all zeros may, will be as common in new rows."""
    return np.asarray(sizes > max(20, 0.05 * sizes.sum()))
