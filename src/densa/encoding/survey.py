"""One pass over a large table, for the few rows from which its columns can be learned.

An even sample would miss what is rare. So beside it go witnesses: a few rows for each value of
every column that has few values, and for the gaps of every column.
"""

from collections import defaultdict
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.encoding.cells import is_text
from densa.encoding.inputs import MAX_LEVELS
from densa.encoding.reservoir import Reservoir, own_copy
from densa.limits import MAX_CLASSES

_ROWS_PER_LEVEL, _ROWS_PER_CLASS = 2, 5
# A target with more numbers than this is an amount, whose rare values are nothing special.
_MOST_CLASS_NUMBERS = 100


class Survey(NamedTuple):
    """The sample and the witnesses, in the table's order."""

    cells: pl.DataFrame
    lines: np.ndarray
    numbers: np.ndarray  # of the rows in the table, from 0
    in_sample: np.ndarray
    rows: int  # of the table


def survey(
    blocks: Iterable[tuple[pl.DataFrame, np.ndarray]], size: int, target: int | None
) -> Survey:
    """The sample has `size` rows, and up to five more of each class that is scarce among them."""
    reservoir, passed, kept = Reservoir(size), 0, 0
    watches: dict[int, _Watch] = defaultdict(lambda: _Watch(MAX_LEVELS, _ROWS_PER_LEVEL))
    if target is not None:
        watches[target] = _Watch(MAX_CLASSES, _ROWS_PER_CLASS)
    witnesses, last = [], []
    for cells, lines in blocks:
        numbered = _numbered(cells, lines, passed)
        unlabelled = 0.0 if target is None else cells.to_series(target).is_null().to_numpy()
        reservoir.add(numbered, unlabelled)
        # The witnesses never much outnumber the sample, but no class goes without.
        watched = [i for i in range(cells.width) if kept < size or i == target]
        found = {row for i in watched for row in watches[i].new_rows(cells.to_series(i), passed)}
        if cells.height:  # The first and the last row show whether a column counts the rows.
            found, last = found if passed else found | {0}, [numbered.tail(1)]
        witnesses.append(own_copy(numbered[sorted(found)]))
        passed, kept = passed + cells.height, kept + len(found)

    sample, taken = reservoir.sample()
    if target is not None:
        taken = np.union1d(taken, watches[target].scarce_rows(sample.to_series(target)))
    rows = pl.concat([sample, *witnesses, *last], how="vertical_relaxed")
    numbers, first = np.unique(rows["row"].to_numpy(), return_index=True)
    rows = rows[first]
    cells, lines = rows.drop("row", "line"), rows["line"].to_numpy()
    return Survey(cells, lines, numbers, np.isin(numbers, taken), passed)


def _numbered(cells: pl.DataFrame, lines: np.ndarray, first: int) -> pl.DataFrame:
    columns = [column.alias(str(position)) for position, column in enumerate(cells)]
    numbers = np.arange(first, first + len(lines))
    return pl.DataFrame([*columns, pl.Series("row", numbers), pl.Series("line", lines)])


class _Watch:
    """The first few rows with each value of one column, until it has too many values to list."""

    def __init__(self, most_values: int, rows_each: int) -> None:
        self._most_values, self._rows_each = most_values, rows_each
        self._rows: dict[Any, list[int]] | None = {}
        self._settled: pl.Series | None = None
        self._gaps = 0

    def new_rows(self, cells: pl.Series, first: int) -> list[int]:
        """Which rows of this block are witnesses. `first` is its first row's number."""
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Null):
            return []
        cells, found = _comparable(cells), []
        if self._gaps < self._rows_each and cells.null_count():
            found = cells.is_null().arg_true().head(self._rows_each).to_list()
            self._gaps += len(found)
        if self._rows is None:
            return found
        wanted = cells.is_not_null()
        if self._settled is not None:
            wanted &= ~cells.is_in(self._settled.implode())
        if not wanted.any():
            return found
        fresh = pl.DataFrame({"value": cells}).with_row_index().filter(wanted)
        if len(self._rows.keys() | set(fresh["value"].unique().head(self._most_values + 1))) > (
            self._most_values
        ):
            self._rows = None
            return found
        for value, row in fresh.group_by("value", maintain_order=True).head(self._rows_each).rows():
            rows = self._rows.setdefault(value, [])
            if len(rows) < self._rows_each:
                rows.append(first + row)
                found.append(row)
        settled = [value for value, rows in self._rows.items() if len(rows) == self._rows_each]
        self._settled = pl.Series(settled, dtype=cells.dtype)
        return found

    def scarce_rows(self, sample: pl.Series) -> np.ndarray:
        """For a target: the witnesses of the classes that the sample has too few of."""
        rows, sample = self._rows or {}, _comparable(sample)
        is_words = is_text(sample) and sample.cast(pl.Float64, strict=False).count() == 0
        if not rows or (len(rows) > _MOST_CLASS_NUMBERS and not is_words):
            return np.empty(0, int)
        counts = dict(sample.alias("value").value_counts().rows())
        scarce = [value for value in rows if counts.get(value, 0) < self._rows_each]
        return np.array([row for value in scarce for row in rows[value]], int)


def _comparable(cells: pl.Series) -> pl.Series:
    if is_text(cells):
        return cells.cast(pl.String)
    return cells.fill_nan(None) if cells.dtype.is_float() and cells.is_nan().any() else cells
