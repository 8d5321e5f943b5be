"""A table of any size: its columns, a sample of its rows, and all its rows in blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import Column, find_column, target_of
from densa.encoding.frames import fork_guarded
from densa.encoding.reader import ReadOptions, TableReader
from densa.errors import DensaError
from densa.findings import muted, note, warn
from densa.io.raw_table import CellBlock, FileOptions, RawTable
from densa.io.reading import open_table, reading_errors
from densa.wording import counted, file_name

_SLOW_COLUMNS = 5_000
_NO_OPTIONS = ReadOptions()


@dataclass
class _LargeFile:
    """Where the rows outside a sample come from."""

    reader: TableReader
    columns: Sequence[Column]
    labelled: bool
    rows: int = 0  # known once the file has been read through
    sampled: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # row numbers, from 0

    def blocks(self, columns: Sequence[Column]) -> Iterator[pl.DataFrame]:
        """After the last block, this tells what was found."""
        target, passed, unlabelled = target_of(columns) or "", 0, 0
        for frame in self.reader.read_blocks(columns, self.labelled):
            keep = np.ones(frame.height, bool)
            if self.labelled:
                keep = unnamed(frame[target]).is_not_null().to_numpy(writable=True)
                unlabelled += frame.height - int(keep.sum())
            first, end = self.sampled.searchsorted([passed, passed + frame.height])
            keep[self.sampled[first:end] - passed] = False
            passed += frame.height
            if keep.any():
                yield frame if keep.all() else frame.filter(keep)
        if unlabelled == passed:
            raise _no_labels(target, self.reader.raw.name)
        self.rows = passed
        _tell_of_unlabelled(unlabelled, target)


@dataclass(frozen=True)
class Table:
    """A small table is its own sample. The other rows of a large one stay in its file."""

    name: str
    frame: pl.DataFrame  # the sample
    columns: tuple[Column, ...]
    # Rows outside the sample that show the rare classes and categories which it may lack.
    rare_level_rows: pl.DataFrame | None = None
    _file: _LargeFile | None = None
    # Where the sample's rows are in their file, and whether that has lines or rows.
    lines: np.ndarray | None = None
    unit: str = "row"

    @property
    def target(self) -> str | None:
        return target_of(self.columns)

    @property
    def is_large(self) -> bool:
        return self._file is not None

    @property
    def rows(self) -> int:
        return self.frame.height if self._file is None else self._file.rows

    def find(self, typed: str) -> str:
        """The name of the column with this name or 1-based position."""
        return find_column(typed, [column.name for column in self.columns], self.name)

    def place(self, row: int) -> str:
        return f"index {row}" if self.lines is None else f"{self.unit} {self.lines[row]}"

    def blocks(self) -> Iterator[pl.DataFrame]:
        """All rows: the sample, and then the others."""
        if self.frame.height:
            yield self.frame
        yield from self.other_blocks()

    def other_blocks(self, columns: Sequence[Column] | None = None) -> Iterator[pl.DataFrame]:
        """The rows outside the sample, read by `columns` or else as the table was loaded."""
        if self._file is not None:
            with reading_errors(self.name):
                yield from self._file.blocks(columns or self._file.columns)


@fork_guarded
def load_table(
    source: str | Path,
    options: ReadOptions = _NO_OPTIONS,
    *,
    target: str | None = None,
    like: Sequence[Column] | None = None,
    labelled: bool = False,
) -> Table:
    """Read all of a path, "-" or "sample:NAME", by the stored columns in `like` if there are any.

    A `labelled` table must have its target, and loses the rows in which that is missing.
    """
    raw = open_raw(source, options, like)
    return type_table(raw, options, target=target, like=like, labelled=labelled)


def type_table(
    raw: RawTable,
    options: ReadOptions = _NO_OPTIONS,
    *,
    target: str | None = None,
    like: Sequence[Column] | None = None,
    labelled: bool = False,
) -> Table:
    """As `load_table`, for a table that is already open."""
    with reading_errors(raw.name):
        reader = TableReader(raw, options)
        frame, columns = reader.read(target, like, labelled)
        table = Table(raw.name, frame, tuple(columns))
    table = replace(table, lines=reader.state.lines, unit=raw.unit)
    return _labelled_rows(table) if labelled else table


def sample_table(
    source: str | Path,
    options: ReadOptions,
    *,
    target: str | None = None,
    like: Sequence[Column] | None = None,
    labelled: bool = False,
    needs_all_rows: bool = False,
) -> Table:
    """As `load_table`, but only a sample of a large table is held in memory.

    If the caller `needs_all_rows`, text is parsed only once, where the disk has room for a copy.
    """
    raw = open_raw(source, options, like)
    if not raw.is_large:
        return type_table(raw, options, target=target, like=like, labelled=labelled)
    with reading_errors(raw.name):
        reader = TableReader(raw, options)
        found = reader.sample(target, like, labelled, needs_all_rows)
    frame, columns = reader.read(target, like, labelled, CellBlock(found.cells, found.lines))
    sample = Table(raw.name, frame.filter(found.in_sample), tuple(columns), unit=raw.unit)
    sample = replace(sample, lines=found.lines[found.in_sample])
    rare = frame.filter(~found.in_sample)
    if labelled:
        with muted():  # They too are counted later.
            sample = _labelled_rows(sample)
        rare = rare.filter(unnamed(rare[str(target_of(columns))]).is_not_null())
    file = _LargeFile(reader, columns, labelled, found.rows, found.numbers[found.in_sample])
    return replace(sample, rare_level_rows=rare, _file=file)


def stream_table(
    source: str | Path | RawTable,
    options: ReadOptions,
    like: Sequence[Column],
    *,
    labelled: bool = False,
) -> Table:
    """For one pass over `blocks()`. A large table gets no sample, and `rows` only after it."""
    raw = open_raw(source, options, like)
    if not raw.is_large:
        return type_table(raw, options, like=like, labelled=labelled)
    with reading_errors(raw.name):
        file = _LargeFile(TableReader(raw, options), like, labelled)
    return Table(raw.name, pl.DataFrame(), tuple(like), _file=file)


def tell_of_sampling(table: Table) -> None:
    """For a command that uses only the sample."""
    if table.is_large:
        sizes = f"{table.frame.height:,} of its {table.rows:,} rows"
        note("sampled", f"{file_name(table.name)} is large, so this uses an even sample: {sizes}")


def open_raw(
    source: str | Path | RawTable, options: ReadOptions, like: Sequence[Column] | None
) -> RawTable:
    """Standard input can be read only once, so a table may be open already."""
    if isinstance(source, RawTable):
        return source
    file_options = FileOptions(options.encoding, options.sheet, options.separator, options.header)
    if like is not None:
        file_options = replace(
            file_options,
            expected=tuple(column.name for column in like if column.named),
            categories=tuple(column.name for column in like if column.holds == "levels"),
            numbers=tuple(column.name for column in like if column.holds == "numbers"),
        )
    with reading_errors(source):
        raw = open_table(source, file_options)
    if len(raw.header) > _SLOW_COLUMNS:
        size = f"{file_name(raw.name)} has {len(raw.header):,} columns"
        warn("wide_table", f"{size}, so reading it takes a while.")
    return raw


def _labelled_rows(table: Table) -> Table:
    assert table.target is not None
    labels = unnamed(table.frame[table.target])
    if labels.null_count() == len(labels):
        raise _no_labels(table.target, table.name)
    if not labels.null_count():
        return table
    _tell_of_unlabelled(labels.null_count(), table.target)
    is_labelled = labels.is_not_null()
    lines = None if table.lines is None else table.lines[is_labelled.to_numpy()]
    return replace(table, frame=table.frame.filter(is_labelled), lines=lines)


def _no_labels(target: str, source: str) -> DensaError:
    return DensaError(f'the target "{target}" has no values in {source}.')


def _tell_of_unlabelled(rows: int, target: str) -> None:
    if rows:
        note("rows_left_out", f'left out {counted(rows, "row")} with no "{target}"', target)
