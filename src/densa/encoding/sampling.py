"""Sample a large table in one pass over its blocks.

A uniform sample would miss what is rare. So rare-level rows are kept beside it: a few rows for
each value of every column that has few values, and for the missing cells of every column.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.encoding.categories import MAX_LEVELS
from densa.encoding.cells import as_text, is_text
from densa.io.raw_table import CellBlock
from densa.limits import MAX_CLASSES

_BYTES = 1 << 26
MOST_ROWS, FEWEST_ROWS = 250_000, 10_000
_ROWS_PER_LEVEL, _ROWS_PER_CLASS = 2, 5
# A target with more numbers than this is an amount, whose rare values are nothing special.
_MOST_CLASS_NUMBERS = 100


def sample_size(row_bytes: float) -> int:
    return min(max(int(_BYTES / row_bytes), FEWEST_ROWS), MOST_ROWS)


class Reservoir:
    """Reservoir sampling: each row draws a key from 0 to 1, and the lowest keys are kept."""

    def __init__(self, size: int, likely_rows: int = 0) -> None:
        """Given `likely_rows`, it copies few of the rows that later ones would displace.

        If far fewer come, the sample is smaller, down to a fifth of `size`.
        """
        self._likely_highest = 1.2 * size / likely_rows if likely_rows else np.inf
        self._size, self._highest, self._passed = size, np.inf, 0
        self._random = np.random.default_rng(0)
        self._parts: list[tuple[pl.DataFrame, np.ndarray, np.ndarray]] = []

    def add(self, frame: pl.DataFrame, offset: np.ndarray | float = 0.0) -> None:
        """A row's `offset` is added to its key: -1 puts it first, and 1 last."""
        keys = self._random.random(frame.height) + offset
        at = np.flatnonzero(keys < self._highest)
        self._parts.append((_rows_at(frame, at), self._passed + at, keys[at]))
        self._passed += frame.height
        held = np.concatenate([part[2] for part in self._parts])
        for count, least in ((self._size // 5 + 1, self._likely_highest), (self._size, -np.inf)):
            if len(held) >= count and self._highest > least:
                self._highest = min(
                    self._highest, max(np.partition(held, count - 1)[count - 1], least)
                )
        if len(held) > 1.5 * self._size:
            self._trim()

    def sample(self) -> tuple[pl.DataFrame, np.ndarray]:
        """The rows in their original order, and their numbers from 0."""
        self._trim()
        frames, numbers, _ = zip(*self._parts, strict=True)
        return _joined(frames).rechunk(), np.concatenate(numbers)

    def _trim(self) -> None:
        """Part by part, so that each takes the memory that the last has freed."""
        for i, (frame, numbers, keys) in enumerate(self._parts):
            at = np.flatnonzero(keys <= self._highest)
            if len(at) < len(keys):
                self._parts[i] = _rows_at(frame, at), numbers[at], keys[at]


def _rows_at(frame: pl.DataFrame, at: np.ndarray) -> pl.DataFrame:
    """`at` rises. Text is copied, or it would keep all the text of its block in memory."""
    is_taken = np.zeros(frame.height, bool)
    is_taken[at] = True  # Filtering is quicker than gathering from several chunks.
    frame = frame.filter(is_taken)
    return frame.with_columns(pl.col(pl.String) + "") if pl.String in frame.dtypes else frame


def _joined(frames: Sequence[pl.DataFrame]) -> pl.DataFrame:
    """A column that is text in some blocks, or an enum of other levels, becomes text in all."""
    first = frames[0].schema
    texts = {
        x.name
        for frame in frames
        for x in frame
        if x.dtype != first[x.name] and (is_text(x) or first[x.name] == pl.String)
    }
    alike = [
        frame.with_columns(as_text(frame[name]) for name in texts) if texts else frame
        for frame in frames
    ]
    return pl.concat(alike, how="vertical_relaxed")


class SampledRows(NamedTuple):
    """The sample and the rare-level rows, in the table's order."""

    cells: pl.DataFrame
    lines: np.ndarray
    numbers: np.ndarray  # of the rows in the table, from 0
    in_sample: np.ndarray
    rows: int  # of the table


def sample_blocks(
    blocks: Iterable[CellBlock],
    size: int,
    target: int | None,
    likely_rows: int = 0,
) -> SampledRows:
    """The sample has `size` rows, and up to five more of each class that is scarce among them."""
    reservoir, passed, kept = Reservoir(size, likely_rows), 0, 0
    trackers: dict[int, _LevelTracker] = defaultdict(
        lambda: _LevelTracker(MAX_LEVELS, _ROWS_PER_LEVEL)
    )
    if target is not None:
        trackers[target] = _LevelTracker(MAX_CLASSES, _ROWS_PER_CLASS)
    rare, last = [], []
    for cells, lines, _ in blocks:
        numbered = _numbered(cells, lines, passed)
        unlabelled = 0.0 if target is None else cells.to_series(target).is_null().to_numpy()
        reservoir.add(numbered, unlabelled)
        # Stop at about `size` rare-level rows, except for the target's classes.
        tracked = [i for i in range(cells.width) if kept < size or i == target]
        found = {row for i in tracked for row in trackers[i].new_rows(cells.to_series(i), passed)}
        if cells.height:  # The first and the last row show whether a column counts the rows.
            found, last = found if passed else found | {0}, [numbered.tail(1)]
        rare += [_rows_at(numbered, np.array(sorted(found)))] if found else []
        passed, kept = passed + cells.height, kept + len(found)

    sample, taken = reservoir.sample()
    if target is not None:
        taken = np.append(taken, trackers[target].scarce_rows(sample.to_series(target)))
    rows = _joined([sample, *rare, *last])
    numbers, first = np.unique(rows["row"].to_numpy(), return_index=True)
    rows = rows[first]
    cells, lines = rows.drop("row", "line"), rows["line"].to_numpy()
    return SampledRows(cells, lines, numbers, np.isin(numbers, taken), passed)


def _numbered(cells: pl.DataFrame, lines: np.ndarray, first: int) -> pl.DataFrame:
    columns = [column.alias(str(position)) for position, column in enumerate(cells)]
    numbers = np.arange(first, first + len(lines))
    return pl.DataFrame([*columns, pl.Series("row", numbers), pl.Series("line", lines)])


class _LevelTracker:
    """The first few rows with each value of one column, until it has too many values to list."""

    def __init__(self, most_values: int, rows_each: int) -> None:
        self._most_values, self._rows_each = most_values, rows_each
        self._rows: dict[Any, list[int]] | None = {}
        self._complete: set[Any] = {None}
        self._missing_rows = 0

    def new_rows(self, cells: pl.Series, first: int) -> list[int]:
        """Which rows of this block to keep. `first` is its first row's number."""
        if cells.dtype.is_nested() or cells.dtype in (pl.Binary, pl.Object, pl.Null):
            return []
        if self._rows is None and self._missing_rows >= self._rows_each:
            return []
        cells, found = cells if is_text(cells) else _comparable(cells), []
        if self._missing_rows < self._rows_each and cells.null_count():
            found = cells.is_null().arg_true().head(self._rows_each).to_list()
            self._missing_rows += len(found)
        if self._rows is None or self._has_all_possible(cells):
            return found
        distinct = cells.unique().head(self._most_values + 2).to_list()
        if not (needed := set(distinct) - self._complete):
            return found
        if len(self._rows.keys() | needed) > self._most_values:
            self._rows = None
            return found
        cells = _comparable(cells)
        is_needed = cells.is_in(pl.Series(list(needed), dtype=cells.dtype).implode())
        fresh = pl.DataFrame({"value": cells}).with_row_index().filter(is_needed)
        for value, row in fresh.group_by("value", maintain_order=True).head(self._rows_each).rows():
            rows = self._rows.setdefault(value, [])
            if len(rows) < self._rows_each:
                rows.append(first + row)
                found.append(row)
            if len(rows) == self._rows_each:
                self._complete.add(value)
        return found

    def _has_all_possible(self, cells: pl.Series) -> bool:
        """Quicker than listing the values of every block."""
        if isinstance(dtype := cells.dtype, pl.Enum):
            return self._complete.issuperset(dtype.categories.to_list())
        ends: Any = (cells.min(), cells.max()) if dtype.is_integer() and cells.count() else None
        return bool(ends) and self._complete.issuperset(range(ends[0], ends[1] + 1))

    def scarce_rows(self, sample: pl.Series) -> np.ndarray:
        """For a target: the kept rows of the classes that the sample has too few of."""
        rows, sample = self._rows or {}, _comparable(sample)
        is_words = is_text(sample) and sample.cast(pl.Float64, strict=False).count() == 0
        if not rows or (len(rows) > _MOST_CLASS_NUMBERS and not is_words):
            return np.empty(0, int)
        counts = dict(sample.alias("value").value_counts().rows())
        scarce = [value for value in rows if counts.get(value, 0) < self._rows_each]
        return np.array([row for value in scarce for row in rows[value]], int)


def _comparable(cells: pl.Series) -> pl.Series:
    if cells.dtype.is_temporal():  # Python holds neither every year nor nanoseconds.
        return cells.to_physical()
    if is_text(cells):
        return cells if cells.dtype == pl.String else cells.cast(pl.String)
    has_nan = cells.dtype.is_float() and math.isnan(cells.sum())
    return cells.fill_nan(None) if has_nan else cells
