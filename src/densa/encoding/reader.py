"""Read the raw cells of a file into typed columns, either whole or a block at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from densa.encoding.blocks import Blocks
from densa.encoding.cells import InvalidCells, ReadState, unnamed
from densa.encoding.checks import warn_of_missing_codes
from densa.encoding.columns import (
    Column,
    check_usable,
    find_column,
    find_columns,
    match_columns,
    positional_layouts,
    target_of,
    unique_names,
)
from densa.encoding.dates import ORDERS
from densa.encoding.kinds import ColumnOptions, infer_columns, read_as
from densa.encoding.parsed_copy import ParsedCopy
from densa.encoding.sampling import SampledRows, sample_blocks, sample_size
from densa.errors import DensaError
from densa.findings import muted, note
from densa.io.raw_table import RawTable
from densa.io.scratch import has_ample_space
from densa.wording import counted, setting, shown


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
    text: tuple[str, ...] = ()
    known: tuple[Column, ...] = ()  # as in `ColumnOptions`

    def __post_init__(self) -> None:
        if self.decimal not in (None, ".", ","):
            raise DensaError(f'{setting("decimal")} takes "." or ",", not "{self.decimal}".')
        if self.date_order not in (None, *ORDERS):
            option = setting("date_order")
            raise DensaError(f'{option} takes dmy, mdy or ymd, not "{self.date_order}".')


class TableReader:
    """One reading of a table, by the stored columns in `like` if there are any.

    A `labelled` table must have its target.
    """

    def __init__(
        self,
        raw: RawTable,
        options: ReadOptions,
        target: str | None = None,
        like: Sequence[Column] | None = None,
        labelled: bool = False,
    ) -> None:
        self.raw, self.options, self._like, self._labelled = raw, options, like, labelled
        self._target = raw.target if target is None else target
        self.columns = tuple(like or ())  # once the table is read, those that it has
        self.names = unique_names(raw.header)
        self.codes = tuple(code.strip() for item in options.missing for code in item.split(","))
        self.state = ReadState(
            raw.name,
            unit=raw.unit,
            separator=raw.separator,
            decimal=options.decimal,
            date_order=options.date_order,
        )
        self._blocks = Blocks(raw, self.state)
        self._copy: ParsedCopy | None = None
        self.rows = 0  # of a large table, once it has been read through
        self._sampled = np.empty(0, int)  # row numbers, from 0

    def read(self, sample: SampledRows | None = None) -> tuple[pl.DataFrame, np.ndarray]:
        """All rows or a `sample`, and the line of each."""
        if self._like is None:
            frame, columns = self._infer(sample)
        else:
            positions, columns = self._match(self._like)
            as_typed = {column.name for column in columns if column.holds != "numbers"}
            cells = self._cells({c.name: positions[c.name] for c in columns}, as_typed, sample)
            frame = _read_columns(cells, columns, self.state, self._labelled)
            columns = [replace(c, missing=frame.get_column(c.name).null_count()) for c in columns]
        self.columns = tuple(columns)
        assert self.state.lines is not None
        return frame, self.state.lines

    def sample(self, may_copy: bool) -> SampledRows:
        """If it `may_copy`, the parsed text waits on disk for the next `other_blocks`."""
        positions = {name: position for position, name in enumerate(self.names)}
        if self._like is None:
            choices = self._choices()
            target, numbers = choices.target, {*positions} - choices.read_as_typed(self.names)
        else:
            positions, columns = self._match(self._like)
            target, numbers = target_of(columns), _with_decimal_points(columns)
        plain = self._blocks.plain_numbers([positions[name] for name in numbers - {target}])
        blocks = self._blocks.read(plain)
        if may_copy and self.raw.separator and has_ample_space(self.raw.size):
            repetitive = self._blocks.repetitive({*range(len(self.names))} - {*plain})
            self._copy = ParsedCopy(plain, repetitive, self.raw.likely_rows)
            blocks = map(self._copy.add, blocks)
        size = sample_size(self.raw.size / self.raw.likely_rows)
        position = None if target is None else positions[target]
        found = sample_blocks(blocks, size, position, self.raw.likely_rows)
        self.rows, self._sampled = found.rows, found.numbers[found.in_sample]
        if self._copy:  # The kinds are inferred from text, with a copy or without.
            found = found._replace(cells=found.cells.cast({pl.selectors.enum(): pl.String}))
        self.state.tally = {}  # Invalid cells are counted later, over the whole table.
        return found

    def other_blocks(self, like: Sequence[Column] | None) -> Iterator[pl.DataFrame]:
        """The rows outside any sample. After the last block, this tells what was found."""
        positions, columns = self._match(like or self.columns)
        tally: dict[str, InvalidCells] = {}
        state, copy, self._copy = replace(self.state, tally=tally), self._copy, None
        # A column that began as plain numbers may have shown later that its points mark thousands.
        with_commas = {positions[column.name] for column in columns if column.decimal == ","}
        if copy and copy.is_whole and with_commas.isdisjoint(copy.numbers):
            blocks = copy.blocks()
        else:
            numbers = [positions[name] for name in _with_decimal_points(columns)]
            blocks = self._blocks.read(self._blocks.plain_numbers(numbers))
        passed = labelled = 0
        for block, state.lines, _ in blocks:
            given = block.get_columns()
            cells = {c.name: unnamed(given[positions[c.name]]) for c in columns}
            frame = _read_columns(cells, columns, state, self._labelled)
            kept = self.kept_rows(frame)
            labelled += int(kept.sum())
            first, end = self._sampled.searchsorted([passed, passed + len(kept)])
            kept[self._sampled[first:end] - passed] = False
            passed += len(kept)
            if kept.any():
                yield frame if kept.all() else frame.filter(kept)
        if not len(self._sampled):  # Or else reading the sample has.
            self.raw.tell_of_rows()
        for invalid in tally.values():
            invalid.warn()
        self.tell_of_unlabelled(labelled, passed)
        self.rows = passed

    def kept_rows(self, frame: pl.DataFrame) -> np.ndarray:
        """A labelled table loses the rows that have no target."""
        if not self._labelled:
            return np.ones(frame.height, bool)
        return unnamed(frame[str(target_of(self.columns))]).is_not_null().to_numpy(writable=True)

    def tell_of_unlabelled(self, kept: int, rows: int) -> None:
        target = target_of(self.columns) or ""
        if not kept:
            raise DensaError(f'the target "{target}" has no values in {self.raw.name}.')
        if lost := rows - kept:
            note("rows_left_out", f'left out {counted(lost, "row")} with no "{target}"', target)

    def _infer(self, sample: SampledRows | None) -> tuple[pl.DataFrame, list[Column]]:
        choices = self._choices()
        positions = {name: position for position, name in enumerate(self.names)}
        cells = self._cells(positions, choices.read_as_typed(self.names), sample)
        frame, columns = infer_columns(cells, choices, self.state)
        columns = _without_blank(self._without_calculated(columns, choices))
        frame = pl.DataFrame([frame.get_column(column.name) for column in columns])
        if self._labelled:
            check_usable(columns, self.raw.name)
        warn_of_missing_codes(frame, columns)
        return frame, columns

    def _without_calculated(self, columns: list[Column], choices: ColumnOptions) -> list[Column]:
        """A column that a workbook calculates from the target is unknown wherever that is."""
        if self.raw.calculated_from is None or choices.target is None:
            return columns
        found = self.raw.calculated_from(self.names.index(choices.target))
        name = shown(choices.target)
        why = {
            True: f'it is calculated from "{name}"',
            False: f'it has a formula that cannot be followed, and may read "{name}"',
        }
        return [
            replace(column, left_out=why[found[at]])
            if at in found and column.is_feature and column.name not in choices.keep
            else column
            for at, column in enumerate(columns)
        ]

    def _match(self, stored: Sequence[Column]) -> tuple[dict[str, int], list[Column]]:
        """Those of the stored columns that this table has, and where."""
        positions = match_columns(self.names[: self._width_for(stored)], stored, self.raw.name)
        for column in stored:
            if self._labelled and column.is_target and column.name not in positions:
                raise DensaError(f'{self.raw.name} lacks the target column "{column.name}".')
        columns = [
            replace(column, missing_codes=tuple(dict.fromkeys(column.missing_codes + self.codes)))
            for column in stored
            if column.name in positions
        ]
        return positions, columns

    def _choices(self) -> ColumnOptions:
        names, source, options, target = self.names, self.raw.name, self.options, self._target
        if self._labelled and target is None:
            raise DensaError(f"say which column of {source} to predict, with --target.")
        types = self._blocks.first.cells.dtypes
        choices = ColumnOptions(
            target=None if target is None else find_column(target, names, source),
            drop=find_columns(options.drop, names, source),
            keep=find_columns(options.keep, names, source),
            categorical=find_columns(options.categorical, names, source),
            text=find_columns(options.text, names, source),
            declared={
                n for n, t in zip(names, types, strict=True) if t in (pl.Enum, pl.Categorical)
            },
            unnamed={name for name, given in zip(names, self.raw.header, strict=True) if not given},
            missing_codes=self.codes,
            rows=self.rows,
            known=options.known,
        )
        for name in choices.drop:
            if name == choices.target or name in choices.keep:
                role = "the target" if name == choices.target else "named by --keep"
                raise DensaError(f'"{name}" is {role}, so --drop cannot name it too.')
        roles = {"the target": [choices.target], "named by --drop": choices.drop}
        for role, taken in (roles | {"named by --categorical": choices.categorical}).items():
            for name in sorted(set(choices.text).intersection(taken)):
                raise DensaError(f'"{name}" is {role}, so --text cannot name it too.')
        return choices

    def _width_for(self, stored: Sequence[Column]) -> int:
        """With no header, empty columns at the end count only if the model needs them."""
        if any(self.raw.header):
            return len(self.names)
        widths = [len(self.names)]
        while widths[-1] > 1 and self._blocks.is_blank(widths[-1] - 1):
            widths.append(widths[-1] - 1)
        if self._blocks.first.cells.height >= 20:
            widths.reverse()
        return next((w for w in widths if w in positional_layouts(stored)), len(self.names))

    def _cells(
        self, positions: dict[str, int], as_typed: set[str], sample: SampledRows | None
    ) -> dict[str, pl.Series]:
        """The columns in `as_typed` keep their text even if it reads as numbers."""
        if sample:
            columns, lines = dict(enumerate(sample.cells)), sample.lines
        else:
            typed = [positions[name] for name in as_typed]
            columns, lines = self._blocks.joined(positions.values(), typed)
        if not len(lines):
            raise DensaError(f"{self.raw.name} has a header but no rows.")
        self.raw.tell_of_rows()
        self.state.lines = lines
        return {name: unnamed(columns[position]) for name, position in positions.items()}


def _with_decimal_points(columns: Sequence[Column]) -> set[str]:
    return {c.name for c in columns if c.holds == "numbers" and c.decimal != ","}


def _read_columns(
    cells: dict[str, pl.Series], columns: Sequence[Column], state: ReadState, needs_target: bool
) -> pl.DataFrame:
    """Read each of `cells` as the stored column of that name."""
    stored = {column.name: column for column in columns}

    def read_one(name: str) -> pl.Series:
        if needs_target or not stored[name].is_target:
            return read_as(cells[name], stored[name], state)
        quiet = replace(state, tally=None, is_last_pass=True)
        # A target that is not needed must not stop a prediction.
        with muted(), suppress(DensaError):
            return read_as(cells[name], stored[name], quiet)
        return cells[name]

    return pl.DataFrame(state.read_each(cells, read_one))


def _without_blank(columns: list[Column]) -> list[Column]:
    """Separators with nothing between them, in the header or below it, make no column."""
    blank = [
        column.kind == "empty" and not column.named and not column.is_target for column in columns
    ]
    if not any(column.named for column in columns):  # positions must not shift
        blank = np.logical_and.accumulate(blank[::-1])[::-1].tolist()
    return [column for column, is_blank in zip(columns, blank, strict=True) if not is_blank]
