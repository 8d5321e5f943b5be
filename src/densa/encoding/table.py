"""A table of any size: its columns, a sample of its rows, and all its rows in blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from densa.encoding.columns import Column, find_column, target_of
from densa.encoding.frames import fork_guarded
from densa.encoding.reader import ReadOptions, TableReader
from densa.findings import muted, note, warn
from densa.io.raw_table import FileOptions, RawTable
from densa.io.reading import open_table
from densa.wording import file_name

# A path, "-" or "sample:NAME". Standard input can be read only once, so it may be open already.
Source = str | Path | RawTable

_SLOW_COLUMNS = 5_000
_NO_OPTIONS = ReadOptions()


@dataclass(frozen=True)
class Table:
    """A small table is its own sample. The other rows of a large one stay in its file."""

    name: str
    frame: pl.DataFrame  # the sample
    columns: tuple[Column, ...]
    # Rows outside the sample that show the rare classes and categories which it may lack.
    rare_level_rows: pl.DataFrame | None = None
    _reader: TableReader | None = None  # of the rows outside the sample
    # Where the sample's rows are in their file, and whether that has lines or rows.
    lines: np.ndarray | None = None
    unit: str = "row"

    @property
    def target(self) -> str | None:
        return target_of(self.columns)

    @property
    def is_large(self) -> bool:
        return self._reader is not None

    @property
    def rows(self) -> int:
        return self.frame.height if self._reader is None else self._reader.rows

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
        return self._reader.other_blocks(columns) if self._reader else iter(())


@fork_guarded
def load_table(
    source: Source,
    options: ReadOptions = _NO_OPTIONS,
    *,
    target: str | None = None,
    like: Sequence[Column] | None = None,
    labelled: bool = False,
) -> Table:
    """Read all of a table, by the stored columns in `like` if there are any.

    A `labelled` table must have its target, and loses the rows in which that is missing.
    """
    raw = open_raw(source, options, like)
    reader = TableReader(raw, options, target, like, labelled)
    frame, lines = reader.read()
    kept = reader.kept_rows(frame)
    reader.tell_of_unlabelled(int(kept.sum()), len(kept))
    if not kept.all():
        frame, lines = frame.filter(kept), lines[kept]
    return Table(raw.name, frame, reader.columns, lines=lines, unit=raw.unit)


def sample_table(
    source: Source,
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
        return load_table(raw, options, target=target, like=like, labelled=labelled)
    reader = TableReader(raw, options, target, like, labelled)
    found = reader.sample(needs_all_rows)
    frame, lines = reader.read(found)
    kept = reader.kept_rows(frame)
    taken, rare = kept & found.in_sample, frame.filter(kept & ~found.in_sample)
    with muted():  # They are counted later, with the other rows.
        reader.tell_of_unlabelled(int(taken.sum()), len(taken))
    frame, lines = frame.filter(taken), lines[taken]
    return Table(raw.name, frame, reader.columns, rare, reader, lines, raw.unit)


def stream_table(
    source: Source, options: ReadOptions, like: Sequence[Column], *, labelled: bool = False
) -> Table:
    """For one pass over `blocks()`. A large table gets no sample, and `rows` only after it."""
    raw = open_raw(source, options, like)
    if not raw.is_large:
        return load_table(raw, options, like=like, labelled=labelled)
    reader = TableReader(raw, options, like=like, labelled=labelled)
    return Table(raw.name, pl.DataFrame(), reader.columns, _reader=reader)


def tell_of_sampling(table: Table) -> None:
    """For a command that uses only the sample."""
    if table.is_large:
        sizes = f"{table.frame.height:,} of its {table.rows:,} rows"
        note("sampled", f"{file_name(table.name)} is large, so this uses an even sample: {sizes}")


def open_raw(source: Source, options: ReadOptions, like: Sequence[Column] | None) -> RawTable:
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
    raw = open_table(source, file_options)
    if len(raw.header) > _SLOW_COLUMNS:
        size = f"{file_name(raw.name)} has {len(raw.header):,} columns"
        warn("wide_table", f"{size}, so reading it takes a while.")
    return raw
