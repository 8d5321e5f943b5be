"""Join the blocks of a file into columns, holding each in its most compact faithful form.

The first block shows which columns are plain numbers. Those are kept as floats and their text
is let go. If a later block surprises, that column alone is read again as text, so every column
is judged by all of its cells.
"""

from collections.abc import Callable, Collection, Iterator
from itertools import islice

import numpy as np
import polars as pl

from densa.encoding.cells import as_text, without_missing
from densa.encoding.numbers import shows_point
from densa.encoding.values import present_text

Blocks = Callable[[Collection[int]], Iterator[tuple[pl.DataFrame, np.ndarray]]]


class Gatherer:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self._opening = list(islice(blocks(()), 2))
        self.preview = self._opening[0][0]
        self.shows_decimal_point = False

    def is_blank(self, position: int) -> bool:
        """Whether the first block has nothing in this column."""
        return not without_missing(as_text(self.preview.to_series(position)), [""]).count()

    def gather(
        self, positions: Collection[int], as_typed: Collection[int]
    ) -> tuple[dict[int, pl.Series], np.ndarray]:
        """The columns at `positions`, and each row's line. Those in `as_typed` keep their text."""
        columns = self.preview.get_columns()
        if len(self._opening) == 1:
            return {i: columns[i] for i in positions}, self._opening[0][1]
        self._opening.clear()
        text = [i for i in positions if columns[i].dtype == pl.String]
        plain = {i for i in text if i not in as_typed and self._is_plain(columns[i])}
        repetitive = {i for i in set(text) - plain if columns[i].n_unique() < len(columns[i]) / 10}
        # A word for missing makes the parser give up on floats for a whole block.
        wordless = [i for i in plain if _as_floats(columns[i]) is not None]
        gathered, lines = self._read(positions, plain, repetitive, wordless)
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
        parts: dict[int, list[pl.Series]] = {i: [] for i in positions}
        lines = []
        for block, block_lines in self._blocks(wordless):
            lines.append(block_lines)
            columns = block.get_columns()
            for i in list(parts):
                cells: pl.Series | None = columns[i]
                if i in plain and columns[i].dtype == pl.String:
                    cells = _as_floats_or_missing(columns[i])
                elif i in repetitive:
                    cells = columns[i].cast(pl.Categorical)
                if cells is None:
                    del parts[i]
                else:
                    parts[i].append(cells)
        joined = {i: pl.concat(parts.pop(i), rechunk=True) for i in list(parts)}
        return joined, np.concatenate(lines)

    def _is_plain(self, text: pl.Series) -> bool:
        """Whether floats hold all that the text does: no 007, no 1.234 in doubt, no lost digit."""
        values = _as_floats_or_missing(text)
        if values is None or not values.count():
            return False
        if any(map(shows_point, text.head(200).to_list())):
            self.shows_decimal_point = True
            return True
        return not text.str.contains(r"^\s*0\d|\d{16}|\.\d{3}\s*$").any()


def _as_floats(text: pl.Series) -> pl.Series | None:
    values = text.cast(pl.Float64, strict=False)
    return values if values.null_count() == text.null_count() else None


def _as_floats_or_missing(text: pl.Series) -> pl.Series | None:
    values = _as_floats(text)
    return values if values is not None else _as_floats(present_text(text, ()))
