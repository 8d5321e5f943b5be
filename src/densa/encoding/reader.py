"""Read the raw cells of a file into typed columns, either whole or a block at a time."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from densa.encoding.cells import (
    ReadState,
    any_cell,
    as_floats,
    as_text,
    present_text,
    unnamed,
    without_missing,
)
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
from densa.encoding.numbers import ACCOUNTING_ZERO, shows_point
from densa.errors import DensaError
from densa.findings import muted
from densa.io.raw_table import RawTable
from densa.wording import setting, shown

_MANY_ROWS = 100_000

Blocks = Callable[[Collection[int]], Iterator[tuple[pl.DataFrame, np.ndarray]]]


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

    def __init__(self, raw: RawTable, options: ReadOptions, rows: int = 0) -> None:
        """`rows` are those of the whole table, if `raw` is only a sample."""
        self.raw, self.options, self.rows = raw, options, rows
        self._joiner = _BlockJoiner(self.blocks, raw.likely_rows, raw.separator != ",")
        self.names = unique_names(raw.header)
        self.codes = tuple(code.strip() for item in options.missing for code in item.split(","))
        self.state = ReadState(
            raw.name,
            unit=raw.unit,
            separator=raw.separator,
            decimal=options.decimal,
            date_order=options.date_order,
        )

    def read(
        self, target: str | None, like: Sequence[Column] | None, labelled: bool
    ) -> tuple[pl.DataFrame, list[Column]]:
        """All rows, by the stored columns in `like` if there are any."""
        return self._infer(target, labelled) if like is None else self._read_like(like, labelled)

    def read_blocks(self, like: Sequence[Column], labelled: bool) -> Iterator[pl.DataFrame]:
        positions, columns = self._match(like, labelled)
        for block, lines in self.blocks(self._plain_numbers(positions, columns)):
            self.state.lines = lines
            given = block.get_columns()
            cells = {c.name: unnamed(given[positions[c.name]]) for c in columns}
            yield _read_columns(cells, columns, self.state, labelled)

    def target_position(
        self, target: str | None, like: Sequence[Column] | None, labelled: bool
    ) -> int | None:
        """This also finds any fault in the options, without reading the whole table."""
        if like is None:
            name = self._choices(target, labelled).target
            return None if name is None else self.names.index(name)
        positions, columns = self._match(like, labelled)
        name = target_of(columns)
        return None if name is None else positions[name]

    def blocks_to_sample(
        self, target: int | None, like: Sequence[Column] | None
    ) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
        """As `blocks`, with floats wherever a column's text would tell nothing more."""
        if like is None:
            choices = self._choices(None, labelled=False)
            as_typed = {self.names.index(name) for name in choices.read_as_typed(self.names)}
            positions = set(range(len(self.names))) - as_typed
        else:
            found, columns = self._match(like, labelled=False)
            positions = {found[c.name] for c in columns if c.holds == "numbers"}
        plain = (
            self._joiner.safe_as_floats(positions - {target}) if self.options.decimal != "," else []
        )
        if self._joiner.shows_decimal_point:
            self.state.decimals_seen.add(".")
        for cells, lines in self.blocks(plain):
            given = cells.get_columns()
            # One odd cell makes text of a whole block, but need do so only of its own column.
            floats = [as_floats(given[i]) for i in plain if given[i].dtype == pl.String]
            yield cells.with_columns(x for x in floats if x is not None) if floats else cells, lines

    def blocks(self, plain: Collection[int]) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
        """The raw cells and their lines. The columns at `plain` may come as floats."""
        for block in self.raw.blocks(plain):
            if block.weights is not None:
                weighted = block.lines[block.weights != 1].tolist()
                self.raw.odd_rows.skipped["the weights of rows"].update(weighted)
            yield block.cells, block.lines

    def _infer(self, target: str | None, labelled: bool) -> tuple[pl.DataFrame, list[Column]]:
        choices = self._choices(self.raw.target if target is None else target, labelled)
        positions = {name: position for position, name in enumerate(self.names)}
        cells = self._cells(positions, choices.read_as_typed(self.names))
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

    def _read_like(
        self, stored: Sequence[Column], labelled: bool
    ) -> tuple[pl.DataFrame, list[Column]]:
        positions, columns = self._match(stored, labelled)
        as_typed = {column.name for column in columns if column.holds != "numbers"}
        cells = self._cells({c.name: positions[c.name] for c in columns}, as_typed)
        frame = _read_columns(cells, columns, self.state, labelled)
        return frame, [replace(c, missing=frame.get_column(c.name).null_count()) for c in columns]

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

    def _plain_numbers(self, positions: dict[str, int], columns: Sequence[Column]) -> list[int]:
        """The positions that `blocks` may parse as floats."""
        numbers = [positions[c.name] for c in columns if c.holds == "numbers" and c.decimal != ","]
        plain = [] if self.options.decimal == "," else self._joiner.plain_numbers(numbers)
        if self._joiner.shows_decimal_point:
            self.state.decimals_seen.add(".")
        return plain

    def _choices(self, target: str | None, labelled: bool) -> ColumnOptions:
        names, source, options = self.names, self.raw.name, self.options
        if labelled and target is None:
            raise DensaError(f"say which column of {source} to predict, with --target.")
        types = self._joiner.preview.dtypes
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
        while widths[-1] > 1 and self._joiner.is_blank(widths[-1] - 1):
            widths.append(widths[-1] - 1)
        if self._joiner.preview.height >= 20:
            widths.reverse()
        return next((w for w in widths if w in positional_layouts(stored)), len(self.names))

    def _cells(self, positions: dict[str, int], as_typed: set[str]) -> dict[str, pl.Series]:
        """The columns in `as_typed` keep their text even if it reads as numbers."""
        if self.options.decimal == ",":
            as_typed = set(positions)
        columns, lines = self._joiner.join(
            list(positions.values()), {positions[name] for name in as_typed}
        )
        if not len(lines):
            raise DensaError(f"{self.raw.name} has a header but no rows.")
        self.raw.tell_of_rows()
        self.state.lines = lines
        if self._joiner.shows_decimal_point:
            self.state.decimals_seen.add(".")
        return {name: unnamed(columns[position]) for name, position in positions.items()}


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


class _BlockJoiner:
    """Joins the blocks of a file into columns, each in its smallest lossless form.

    Columns that are plain numbers in the first block are kept as floats, without their text.
    If a later block has other cells there, that column alone is read again as text, so the kind
    of every column is inferred from all of its cells.
    """

    def __init__(self, blocks: Blocks, likely_rows: int, points_may_group: bool) -> None:
        """`points_may_group` says that 1.234 could be over a thousand in this kind of file."""
        self._points_may_group = points_may_group
        self._likely_rows = likely_rows
        self._blocks = blocks
        opening = blocks(())
        self.preview, self._preview_lines = next(opening)
        # A table that is surely long needs no second block to show it.
        is_long = likely_rows > max(_MANY_ROWS, 3 * self.preview.height)
        self._is_whole = not is_long and next(opening, None) is None
        self.shows_decimal_point = False

    def is_blank(self, position: int) -> bool:
        """Whether the first block has nothing in this column."""
        return not without_missing(as_text(self.preview.to_series(position)), [""]).count()

    def plain_numbers(self, positions: Collection[int]) -> list[int]:
        """Which of these columns of numbers can be parsed as floats, with no ambiguous mark."""
        columns = self.preview.get_columns()
        text = [i for i in positions if columns[i].dtype == pl.String]
        numeric = [i for i in text if as_floats(columns[i]) is not None]
        pointed = [i for i in numeric if _shows_point(columns[i])]
        self.shows_decimal_point = bool(pointed)
        return pointed if self._points_may_group and not pointed else numeric

    def safe_as_floats(self, positions: Collection[int]) -> list[int]:
        """Those of `plain_numbers` that the first block shows to be numbers, and no codes."""
        columns = self.preview.get_columns()
        plain = [i for i in self.plain_numbers(positions) if columns[i].count()]
        lossy = self._lossy()
        return [i for i in plain if _shows_point(columns[i]) or not any_cell(columns[i], lossy)]

    def _lossy(self) -> str:
        """Floats must hold all that the text does: no 007, no lost digit, no ambiguous 1.234."""
        return r"^\s*0\d|^\s*\d{16}" + ("" if self.shows_decimal_point else r"|\.\d{3}\s*$")

    def join(
        self, positions: Collection[int], as_typed: Collection[int]
    ) -> tuple[dict[int, pl.Series], np.ndarray]:
        """The columns at `positions`, and each row's line. Those in `as_typed` keep their text."""
        columns = self.preview.get_columns()
        if self._is_whole:
            return {i: columns[i] for i in positions}, self._preview_lines
        text = [i for i in positions if columns[i].dtype == pl.String]
        numeric = [i for i in text if i not in as_typed and _reads_as_floats(columns[i])]
        pointed = {i for i in numeric if _shows_point(columns[i])}
        self.shows_decimal_point = bool(pointed)
        plain = {i for i in numeric if i in pointed or not any_cell(columns[i], self._lossy())}
        repetitive = {i for i in set(text) - plain if columns[i].n_unique() < len(columns[i]) / 10}
        # A word for missing makes the parser give up on floats for a whole block.
        wordless = [i for i in plain if as_floats(columns[i]) is not None]
        joined, lines = self._read(positions, plain, repetitive, wordless)
        for i in plain if self._points_may_group and not pointed else ():
            if i in joined and (joined[i] != joined[i].floor()).any():
                del joined[i]
        if to_reread := [i for i in positions if i not in joined]:
            joined |= self._read(to_reread, (), (), ())[0]
        return {i: joined[i] for i in positions}, lines

    def _read(
        self,
        positions: Collection[int],
        plain: Collection[int],
        repetitive: Collection[int],
        wordless: Collection[int],
    ) -> tuple[dict[int, pl.Series], np.ndarray]:
        floats = {i: _Floats(self._likely_rows) for i in plain}
        parts: dict[int, list[pl.Series]] = {i: [] for i in positions if i not in plain}
        lines = []
        for block, block_lines in self._blocks(wordless):
            lines.append(block_lines)
            columns = block.get_columns()
            for i, part in parts.items():
                part.append(columns[i].cast(pl.Categorical) if i in repetitive else columns[i])
            for i in list(floats):
                values = _as_floats_or_missing(columns[i])
                if values is None:
                    del floats[i]
                else:
                    floats[i].extend(values.to_numpy())
        joined = {i: pl.concat(parts.pop(i), rechunk=i in repetitive) for i in list(parts)}
        joined |= {i: column.series() for i, column in floats.items()}
        return joined, np.concatenate(lines)


class _Floats:
    """A column that grows in place, so that a table is never held both in parts and whole."""

    def __init__(self, likely_rows: int) -> None:
        self._values = np.empty(likely_rows + likely_rows // 16)  # untouched pages cost nothing
        self._count = 0

    def extend(self, values: np.ndarray) -> None:
        end = self._count + len(values)
        if end > len(self._values):
            larger = np.empty(2 * end)
            larger[: self._count] = self._values[: self._count]
            self._values = larger
        self._values[self._count : end] = values
        self._count = end

    def series(self) -> pl.Series:
        return pl.Series(self._values[: self._count], nan_to_null=True)


def _shows_point(text: pl.Series) -> bool:
    return any(map(shows_point, text.head(200).to_list()))


def _reads_as_floats(text: pl.Series) -> bool:
    values = _as_floats_or_missing(text)
    return values is not None and values.count() > 0


def _as_floats_or_missing(text: pl.Series) -> pl.Series | None:
    values = as_floats(text)
    if values is not None or any_cell(as_text(text), ACCOUNTING_ZERO):
        return values
    return as_floats(present_text(text, ()))
