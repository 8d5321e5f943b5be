"""From a file to a typed table: `files` finds the cells, and `encoding` says what they are."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import Column
from densa.encoding.dates import ORDERS
from densa.encoding.frames import fork_guarded
from densa.encoding.gathering import Gatherer
from densa.encoding.names import (
    find_column,
    find_columns,
    match_columns,
    positional_layouts,
    unique_names,
)
from densa.encoding.suspects import warn_of_missing_codes
from densa.encoding.tables import Choices, check_usable, decide_columns, read_columns
from densa.encoding.values import Context
from densa.errors import DensaError
from densa.files.raw import FileOptions, RawTable
from densa.files.reading import open_table, reading_errors
from densa.wording import counted, warn


@dataclass(frozen=True)
class ReadOptions:
    """What the user says about a file. Columns go by name or 1-based position."""

    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    header: bool | None = None
    decimal: str | None = None
    date_order: str | None = None
    drop: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DensaError(f'--decimal takes "." or ",", not "{self.decimal}".')
        if self.date_order not in (None, *ORDERS):
            raise DensaError(f'--date-order takes dmy, mdy or ymd, not "{self.date_order}".')


@dataclass(frozen=True)
class Table:
    name: str
    frame: pl.DataFrame
    columns: tuple[Column, ...]  # one for each of the frame's
    notes: tuple[str, ...]

    @property
    def target(self) -> str | None:
        return next((column.name for column in self.columns if column.is_target), None)

    def find(self, wanted: str) -> str:
        """The name of the column with this name or 1-based position."""
        return find_column(wanted, self.frame.columns, self.name)


@fork_guarded
def load_table(
    source: str | Path,
    options: ReadOptions = ReadOptions(),
    *,
    target: str | None = None,
    like: Sequence[Column] | None = None,
    labelled: bool = False,
) -> Table:
    """Read a path, "-" or "sample:NAME", by the stored columns in `like` if there are any.

    A `labelled` table must have its target, and loses the rows in which that is missing.
    """
    raw = open_source(source, options, like)
    return type_table(raw, options, target=target, like=like, labelled=labelled)


def open_source(
    source: str | Path, options: ReadOptions, like: Sequence[Column] | None
) -> RawTable:
    expected = None if like is None else tuple(column.name for column in like if column.named)
    file_options = FileOptions(
        options.encoding, options.sheet, options.separator, options.header, expected
    )
    with reading_errors(source):
        return open_table(source, file_options)


def type_table(
    raw: RawTable,
    options: ReadOptions = ReadOptions(),
    *,
    target: str | None = None,
    like: Sequence[Column] | None = None,
    labelled: bool = False,
) -> Table:
    """As `load_table`, for a table that is already open."""
    with reading_errors(raw.name):
        reading = Reading(raw, options)
        table = reading.afresh(target, labelled) if like is None else reading.like(like, labelled)
    return labelled_rows(table) if labelled else table


class Reading:
    def __init__(self, raw: RawTable, options: ReadOptions, rows: int = 0) -> None:
        """`rows` are those of the whole table, if `raw` is only a sample."""
        self.raw, self.options, self.rows = raw, options, rows
        self.gatherer = Gatherer(self.blocks, raw.likely_rows, raw.separator != ",")
        self.names = unique_names(raw.header)
        self.codes = tuple(code.strip() for item in options.missing for code in item.split(","))
        self.context = Context(
            raw.name,
            unit=raw.unit,
            separator=raw.separator,
            decimal=options.decimal,
            date_order=options.date_order,
        )

    def afresh(self, target: str | None, labelled: bool) -> Table:
        choices = self.choices(self.raw.target if target is None else target, labelled)
        positions = {name: position for position, name in enumerate(self.names)}
        cells = self._gather(positions, set(choices.categorical))
        frame, columns = decide_columns(cells, choices, self.context)
        columns = _without_spare(columns)
        frame = pl.DataFrame([frame.get_column(column.name) for column in columns])
        if labelled:
            check_usable(columns, self.raw.name)
        warn_of_missing_codes(frame, columns)
        return self._table(frame, columns)

    def like(self, stored: Sequence[Column], labelled: bool) -> Table:
        positions, columns = self.match(stored, labelled)
        as_typed = {column.name for column in columns if column.kind != "number"}
        cells = self._gather({c.name: positions[c.name] for c in columns}, as_typed)
        frame = read_columns(cells, columns, self.context, needs_target=labelled)
        counted_here = [replace(c, missing=frame.get_column(c.name).null_count()) for c in columns]
        return self._table(frame, counted_here)

    def match(
        self, stored: Sequence[Column], labelled: bool
    ) -> tuple[dict[str, int], list[Column]]:
        """Those of the stored columns that this table has, and where."""
        positions = match_columns(self.names[: self._width_for(stored)], stored, self.raw.name)
        for column in stored:
            if labelled and column.is_target and column.name not in positions:
                raise DensaError(f'{self.raw.name} lacks the target column "{column.name}".')
        columns = [
            replace(column, missing_codes=tuple(dict.fromkeys(column.missing_codes + self.codes)))
            for column in stored
            if column.name in positions
        ]
        return positions, columns

    def plain_numbers(self, positions: dict[str, int], columns: Sequence[Column]) -> list[int]:
        """The positions that `blocks` may parse as floats."""
        numbers = [positions[c.name] for c in columns if c.kind == "number" and c.decimal != ","]
        plain = [] if self.options.decimal == "," else self.gatherer.plain_numbers(numbers)
        if self.gatherer.shows_decimal_point:
            self.context.decimals_seen.add(".")
        return plain

    def blocks(self, plain: Collection[int]) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
        for block in self.raw.blocks(plain):
            if block.weights is not None:
                weighted = block.lines[block.weights != 1].tolist()
                self.raw.remarks.skipped["the weights of rows"].update(weighted)
            yield block.cells, block.lines

    def choices(self, target: str | None, labelled: bool) -> Choices:
        names, source, options = self.names, self.raw.name, self.options
        if labelled and target is None:
            raise DensaError(f"say which column of {source} to predict, with --target.")
        types = self.gatherer.preview.dtypes
        choices = Choices(
            target=None if target is None else find_column(target, names, source),
            drop=find_columns(options.drop, names, source),
            keep=find_columns(options.keep, names, source),
            categorical=find_columns(options.categorical, names, source),
            declared={
                n for n, t in zip(names, types, strict=True) if t in (pl.Enum, pl.Categorical)
            },
            unnamed={name for name, given in zip(names, self.raw.header, strict=True) if not given},
            missing_codes=self.codes,
            rows=self.rows,
        )
        for name in choices.drop:
            if name == choices.target or name in choices.keep:
                role = "the target" if name == choices.target else "named by --keep"
                raise DensaError(f'"{name}" is {role}, so --drop cannot name it too.')
        return choices

    def _width_for(self, stored: Sequence[Column]) -> int:
        """With no header, empty columns at the end count only if the model needs them."""
        if any(self.raw.header):
            return len(self.names)
        widths = [len(self.names)]
        while widths[-1] > 1 and self.gatherer.is_blank(widths[-1] - 1):
            widths.append(widths[-1] - 1)
        if self.gatherer.preview.height >= 20:
            widths.reverse()
        return next((w for w in widths if w in positional_layouts(stored)), len(self.names))

    def _gather(self, positions: dict[str, int], as_typed: set[str]) -> dict[str, pl.Series]:
        """The columns in `as_typed` keep their text even if it reads as numbers."""
        if self.options.decimal == ",":
            as_typed = set(positions)
        columns, lines = self.gatherer.gather(
            list(positions.values()), {positions[name] for name in as_typed}
        )
        if not len(lines):
            raise DensaError(f"{self.raw.name} has a header but no rows.")
        if ragged := self.raw.ragged_warning():
            warn(ragged)
        self.context.lines = lines
        if self.gatherer.shows_decimal_point:
            self.context.decimals_seen.add(".")
        return {name: unnamed(columns[position]) for name, position in positions.items()}

    def _table(self, frame: pl.DataFrame, columns: list[Column]) -> Table:
        return Table(self.raw.name, frame, tuple(columns), (*self.raw.notes(), *self.context.notes))


def _without_spare(columns: list[Column]) -> list[Column]:
    """Separators with nothing between them, in the header or below it, make no column."""
    spare = [
        column.kind == "empty" and not column.named and not column.is_target for column in columns
    ]
    if not any(column.named for column in columns):  # positions must not shift
        spare = np.logical_and.accumulate(spare[::-1])[::-1].tolist()
    return [column for column, is_spare in zip(columns, spare, strict=True) if not is_spare]


def labelled_rows(table: Table) -> Table:
    assert table.target is not None
    labels = unnamed(table.frame[table.target])
    if labels.null_count() == len(labels):
        raise no_labels(table.target, table.name)
    if not labels.null_count():
        return table
    notes = (*table.notes, *unlabelled_note(labels.null_count(), table.target))
    return replace(table, frame=table.frame.filter(labels.is_not_null()), notes=notes)


def no_labels(target: str, source: str) -> DensaError:
    return DensaError(f'the target "{target}" has no values in {source}.')


def unlabelled_note(rows: int, target: str) -> list[str]:
    return [f'left out {counted(rows, "row")} with no "{target}"'] if rows else []
