"""A copy on disk of a large table's parsed blocks, so that its text is parsed only once.

Writing costs as much as parsing unless the copy is small. So text that repeats is stored as an
enum, and decimals in four bytes, wherever that gives back exactly what was stored.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.io.raw_table import CellBlock
from densa.io.scratch import Spool

_FILES = 16  # Each is freed once it is read, which makes room for the encoded rows.
_MOST_PLACES = 7


class ParsedCopy:
    def __init__(self, numbers: Collection[int], repetitive: Collection[int], rows: int) -> None:
        """The positions of the columns that may be `numbers`, and of those of `repetitive` text."""
        self.numbers, self._likely_rows, self._rows = numbers, rows, 0
        self._files = defaultdict[int, Spool](Spool)
        self._enums: dict[int, pl.DataType] = dict.fromkeys(repetitive, pl.Enum([]))
        self._places: dict[int, int] = {}
        self.is_whole = True

    def add(self, block: CellBlock) -> CellBlock:
        """Returns the block with its enums, which are quicker to sample than text."""
        if not self.is_whole:
            return block
        columns = block.cells.rechunk().get_columns()
        for i, likely in self._enums.items():
            columns[i] = _as_enum(columns[i], likely)
            self._enums[i] = columns[i].dtype
        stored = [self._shortened(i, x) if x.dtype.is_float() else x for i, x in enumerate(columns)]
        file = self._files[_FILES * self._rows // self._likely_rows]
        try:
            file.put(pl.DataFrame([*stored, pl.Series("line", block.lines).shrink_dtype()]))
        except DensaError:  # A quota, say. The copy only saves time.
            self.is_whole = False
            self._files.clear()
        self._rows += len(block.lines)
        return block._replace(cells=pl.DataFrame(columns))

    def blocks(self) -> Iterator[CellBlock]:
        """They can be read only once."""
        for number in list(self._files):
            with self._files.pop(number) as file:
                for frame in file:
                    *columns, lines = frame.get_columns()
                    for i, places in self._places.items():
                        if columns[i].dtype == pl.Float32:
                            values = _widened(columns[i].to_numpy(), places)
                            columns[i] = pl.Series(
                                str(i), values, nan_to_null=columns[i].has_nulls()
                            )
                    yield CellBlock(pl.DataFrame(columns), lines.to_numpy())

    def _shortened(self, position: int, cells: pl.Series) -> pl.Series:
        values, short = cells.to_numpy(), cells.cast(pl.Float32)
        if position not in self._places:
            head = values[np.abs(values) < 1e7][:1000]
            fitting = (n for n in range(_MOST_PLACES) if (head.round(n) == head).all())
            self._places[position] = next(fitting, _MOST_PLACES)
        is_kept = _widened(short.to_numpy(), self._places[position]) == values
        return short if np.count_nonzero(is_kept) == cells.count() else cells


def _widened(short: np.ndarray, places: int) -> np.ndarray:
    values = short.astype(np.float64)
    return values.round(places, out=values)


def _as_enum(text: pl.Series, likely: pl.DataType) -> pl.Series:
    cells = text.cast(likely, strict=False)
    if cells.null_count() == text.null_count():
        return cells
    return text.cast(pl.Enum(text.unique().drop_nulls()))
