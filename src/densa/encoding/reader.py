"""Read the raw cells of a file into typed columns, either whole or a block at a time."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from densa.encoding.blocks import Blocks
from densa.encoding.cells import ReadState, unnamed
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
from densa.findings import muted
from densa.io.raw_table import CellBlock, RawTable
from densa.io.scratch import has_ample_space
from densa.wording import setting, shown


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
    """One reading of a table."""

    def __init__(self, raw: RawTable, options: ReadOptions) -> None:
        self.raw, self.options = raw, options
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
        self._rows = 0  # of the whole table, once it has been sampled

    def read(
        self,
        target: str | None,
        like: Sequence[Column] | None,
        labelled: bool,
        sample: CellBlock | None = None,
    ) -> tuple[pl.DataFrame, list[Column]]:
        """All rows or a `sample`, by the stored columns in `like` if there are any."""
        if like is None:
            return self._infer(target, labelled, sample)
        positions, columns = self._match(like, labelled)
        as_typed = {column.name for column in columns if column.holds != "numbers"}
        cells = self._cells({c.name: positions[c.name] for c in columns}, as_typed, sample)
        frame = _read_columns(cells, columns, self.state, labelled)
        return frame, [replace(c, missing=frame.get_column(c.name).null_count()) for c in columns]

    def sample(
        self, target: str | None, like: Sequence[Column] | None, labelled: bool, may_copy: bool
    ) -> SampledRows:
        """If it `may_copy`, the parsed text waits on disk for the next `read_blocks`."""
        positions = {name: position for position, name in enumerate(self.names)}
        if like is None:
            choices = self._choices(target, labelled)
            target, numbers = choices.target, {*positions} - choices.read_as_typed(self.names)
        else:
            positions, columns = self._match(like, labelled)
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
        self._rows = found.rows
        if self._copy:  # The kinds are inferred from text, with a copy or without.
            found = found._replace(cells=found.cells.cast({pl.selectors.enum(): pl.String}))
        self.state.tally = {}  # Invalid cells are counted later, over the whole table.
        return found

    def read_blocks(self, like: Sequence[Column], labelled: bool) -> Iterator[pl.DataFrame]:
        """After the last block, this tells of the invalid cells."""
        positions, columns = self._match(like, labelled)
        state, copy, self._copy = replace(self.state, tally=(tally := {})), self._copy, None
        # A column that began as plain numbers may have shown later that its points mark thousands.
        if copy and not any(
            c.decimal == "," and positions[c.name] in copy.numbers for c in columns
        ):
            blocks = copy.blocks()
        else:
            numbers = [positions[name] for name in _with_decimal_points(columns)]
            blocks = self._blocks.read(self._blocks.plain_numbers(numbers))
        for block, state.lines, _ in blocks:
            given = block.get_columns()
            cells = {c.name: unnamed(given[positions[c.name]]) for c in columns}
            yield _read_columns(cells, columns, state, labelled)
        if not self._rows:  # Or else reading the sample has.
            self.raw.tell_of_rows()
        for invalid in tally.values():
            invalid.warn()

    def _infer(
        self, target: str | None, labelled: bool, sample: CellBlock | None
    ) -> tuple[pl.DataFrame, list[Column]]:
        choices = self._choices(self.raw.target if target is None else target, labelled)
        positions = {name: position for position, name in enumerate(self.names)}
        cells = self._cells(positions, choices.read_as_typed(self.names), sample)
        frame, columns = infer_columns(cells, choices, self.state)
        columns = _without_blank(self._without_calculated(columns, choices))
        frame = pl.DataFrame([frame.get_column(column.name) for column in columns])
        if labelled:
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

    def _match(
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

    def _choices(self, target: str | None, labelled: bool) -> ColumnOptions:
        names, source, options = self.names, self.raw.name, self.options
        if labelled and target is None:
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
            rows=self._rows,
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
        self, positions: dict[str, int], as_typed: set[str], sample: CellBlock | None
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
        with (
            muted(),
            suppress(DensaError),
        ):  # A target that is not needed must not stop a prediction.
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
