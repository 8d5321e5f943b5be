"""A raw table's blocks, with numbers in place of text wherever the text tells nothing more.

The first block shows which columns are plain numbers. In a later block that has any other cell
there, that column comes as text, so no cell is misread.
"""

from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from densa.encoding.cells import ReadState, any_cell, as_text, present_text, strip
from densa.encoding.numbers import ACCOUNTING_ZERO, shows_point
from densa.io.raw_table import CellBlock, NumberTypes, RawTable

_MANY_ROWS = 100_000
_MOST_DIGITS = 15  # that a float holds
_PADDED = r"^\s*0\d"
_FLOATS, _EITHER = (pl.Float64,), (pl.Int64, pl.Float64)


class Blocks:
    def __init__(self, raw: RawTable, state: ReadState) -> None:
        self._raw, self._state = raw, state
        opening = self.read({})
        self.first = next(opening)
        # A table that is surely long needs no second block to show it.
        is_long = raw.likely_rows > max(_MANY_ROWS, 3 * len(self.first.lines))
        self._is_whole = not is_long and next(opening, None) is None

    def is_blank(self, position: int) -> bool:
        """Whether the first block has nothing in this column."""
        return not any(map(strip, as_text(self.first.cells.to_series(position)).drop_nulls()))

    def plain_numbers(self, positions: Collection[int]) -> NumberTypes:
        """Those of these columns that hold numbers with no 007, lost digit or ambiguous 1.234."""
        columns = self.first.cells.get_columns()
        text = [i for i in positions if columns[i].dtype == pl.String]
        if self._state.decimal == ",":
            return {}
        pointed = {i for i in text if any(map(shows_point, columns[i].head(200).to_list()))}
        types = {
            i: numbers.dtype
            for i in text
            if (numbers := _as_numbers(columns[i], _FLOATS if i in pointed else _EITHER))
            is not None
            and numbers.count()
        }
        if pointed := pointed & types.keys():
            self._state.decimals_seen.add(".")
        lossy = rf"{_PADDED}|^\s*\d{{{_MOST_DIGITS + 1}}}"
        return {
            i: dtype
            for i, dtype in types.items()
            if i in pointed or ((pointed or dtype == pl.Int64) and not any_cell(columns[i], lossy))
        }

    def repetitive(self, positions: Collection[int]) -> set[int]:
        """Those of these columns that hold text with few distinct cells."""
        columns = self.first.cells.get_columns()
        text = (i for i in positions if columns[i].dtype == pl.String)
        return {i for i in text if columns[i].n_unique() < len(columns[i]) / 10}

    def read(self, plain: NumberTypes) -> Iterator[CellBlock]:
        """From the top. The `plain` columns come as numbers in each block that allows it."""
        # Unless the first block shows a decimal point, a later 1.234 may be over a thousand.
        types = _EITHER if pl.Float64 in plain.values() else (pl.Int64,)
        for block in self._raw.blocks(plain):
            if block.weights is not None:
                weighted = block.lines[block.weights != 1].tolist()
                self._raw.odd_rows.skipped["the weights of rows"].update(weighted)
            if plain:
                columns = block.cells.get_columns()
                for i, dtype in plain.items():
                    columns[i] = _plain(columns[i], types if dtype == pl.Int64 else _FLOATS)
                block = block._replace(cells=pl.DataFrame(columns))
            yield block

    def joined(
        self, positions: Collection[int], as_typed: Collection[int]
    ) -> tuple[dict[int, pl.Series], np.ndarray]:
        """Whole columns, and each row's line. Those in `as_typed` keep their text.

        A column that is not plain throughout is read again as text, so that the kind of every
        column is inferred from all of its cells.
        """
        if self._is_whole:
            columns = self.first.cells.get_columns()
            return {i: columns[i] for i in positions}, self.first.lines
        joined, lines = self._joined(positions, self.plain_numbers({*positions} - {*as_typed}))
        if not_plain := [i for i in positions if i not in joined]:
            joined |= self._joined(not_plain, {})[0]
        return joined, lines

    def _joined(
        self, positions: Collection[int], plain: NumberTypes
    ) -> tuple[dict[int, pl.Series], np.ndarray]:
        # Floats are filled in place, so that a table is never held both in parts and whole.
        room, end = self._raw.likely_rows * 17 // 16, 0  # Untouched pages cost nothing.
        floats = {i: np.empty(room) for i in plain}
        parts: dict[int, list[pl.Series]] = {i: [] for i in positions if i not in plain}
        repetitive, lines = self.repetitive(parts), []
        for block in self.read(plain):
            lines.append(block.lines)
            columns, start, end = block.cells.get_columns(), end, end + len(block.lines)
            for i, part in parts.items():
                part.append(columns[i].cast(pl.Categorical) if i in repetitive else columns[i])
            floats = {i: values for i, values in floats.items() if columns[i].dtype != pl.String}
            for i, values in floats.items():
                if end > len(values):
                    values.resize(end * 9 // 8, refcheck=False)
                values[start:end] = columns[i].to_numpy()
        joined = {i: pl.concat(parts.pop(i), rechunk=i in repetitive) for i in list(parts)}
        joined |= {i: pl.Series(values[:end], nan_to_null=True) for i, values in floats.items()}
        return joined, np.concatenate(lines)


def _plain(cells: pl.Series, types: Collection[type[pl.DataType]]) -> pl.Series:
    """As numbers of the first of `types` that holds them all, or else as text."""
    numbers = _as_numbers(cells, types) if cells.dtype == pl.String else cells
    if numbers is None or (
        pl.Int64 in types and cells.dtype == pl.String and any_cell(cells, _PADDED)
    ):
        return cells
    if numbers.dtype != pl.Int64:
        return numbers
    numbers = numbers.shrink_dtype()
    is_long = numbers.dtype == pl.Int64 and (numbers.abs() >= 10**_MOST_DIGITS).any()
    return cells.cast(pl.String) if is_long else numbers


def _as_numbers(text: pl.Series, types: Collection[type[pl.DataType]]) -> pl.Series | None:
    """None unless one of `types` holds every cell that is not missing."""
    for dtype in types:
        values = text.cast(dtype, strict=False)
        if values.null_count() == text.null_count():
            return values
        others = text.filter(values.is_null())
        if any_cell(others, ACCOUNTING_ZERO):
            return None
        padded = present_text(others, ()).drop_nulls()
        if not len(padded):
            return values
        if not padded.cast(dtype, strict=False).has_nulls():
            return present_text(text, ()).cast(dtype)
    return None
