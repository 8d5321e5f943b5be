"""Join the blocks of a file into columns, holding each in its most compact faithful form.

The first block shows which columns are plain numbers. Those are kept as floats and their text
is let go. If a later block surprises, that column alone is read again as text, so every column
is judged by all of its cells.
"""

from collections.abc import Callable, Collection, Iterator

import numpy as np
import polars as pl

from densa.encoding.cells import any_cell, as_floats, as_text, without_missing
from densa.encoding.numbers import shows_point
from densa.encoding.values import present_text

_LONG = 100_000

Blocks = Callable[[Collection[int]], Iterator[tuple[pl.DataFrame, np.ndarray]]]


class Gatherer:
    def __init__(self, blocks: Blocks, likely_rows: int, points_may_group: bool) -> None:
        """`points_may_group` says that 1.234 could be over a thousand in this kind of file."""
        self._points_may_group = points_may_group
        self._likely_rows = likely_rows
        self._blocks = blocks
        opening = blocks(())
        self.preview, self._preview_lines = next(opening)
        is_long = likely_rows > max(_LONG, 3 * self.preview.height)  # spares reading another block
        self._is_whole = not is_long and next(opening, None) is None
        self.shows_decimal_point = False

    def is_blank(self, position: int) -> bool:
        """Whether the first block has nothing in this column."""
        return not without_missing(as_text(self.preview.to_series(position)), [""]).count()

    def plain_numbers(self, positions: Collection[int]) -> list[int]:
        """Which of these columns of numbers can be parsed as floats, with no mark in doubt."""
        columns = self.preview.get_columns()
        text = [i for i in positions if columns[i].dtype == pl.String]
        numeric = [i for i in text if as_floats(columns[i]) is not None]
        pointed = [i for i in numeric if _shows_point(columns[i])]
        self.shows_decimal_point = bool(pointed)
        return pointed if self._points_may_group and not pointed else numeric

    def gather(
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
        # Floats must hold all that the text does: no 007, no lost digit, no 1.234 in doubt.
        lossy = r"^\s*0\d|^\s*\d{16}" + ("" if pointed else r"|\.\d{3}\s*$")
        plain = {i for i in numeric if i in pointed or not any_cell(columns[i], lossy)}
        repetitive = {i for i in set(text) - plain if columns[i].n_unique() < len(columns[i]) / 10}
        # A word for missing makes the parser give up on floats for a whole block.
        wordless = [i for i in plain if as_floats(columns[i]) is not None]
        gathered, lines = self._read(positions, plain, repetitive, wordless)
        for i in plain if self._points_may_group and not pointed else ():
            if i in gathered and (gathered[i] != gathered[i].floor()).any():
                del gathered[i]
        if surprising := [i for i in positions if i not in gathered]:
            gathered |= self._read(surprising, (), (), ())[0]
        return {i: gathered[i] for i in positions}, lines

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
    return values if values is not None else as_floats(present_text(text, ()))
