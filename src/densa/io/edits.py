"""What is to change in the copy of a table's file, whatever its format."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass

import numpy as np
import polars as pl

MARK = "yes"  # a true cell, in text and in a sheet


@dataclass(frozen=True, eq=False)
class Edits:
    """Rows count from 0 among the table's rows of data.

    Each of `rows` has an example: a row whose cell it copies or, if there are `amounts`, whose
    type and format it takes.
    """

    names: list[str]  # of the table's own columns
    rows: np.ndarray
    examples: np.ndarray
    amounts: np.ndarray | None
    known: np.ndarray | None  # the amount that was read in each example, which is never 0
    spell: Callable[[float], str]  # an amount as the column's text has it
    decimal: str
    added: pl.DataFrame  # the new columns, with a row for each of `rows`
    in_units: Collection[str] = ()  # those of them that hold amounts too

    def added_text(self) -> Iterator[list[str]]:
        for row in self.added.iter_rows(named=True):
            yield [self._text(name, value) for name, value in row.items()]

    def added_to_every_row(self, count: int) -> list[pl.Series]:
        sources = pl.Series([None] * count, dtype=pl.Int64)
        sources.scatter(self.rows, np.arange(len(self.rows)))
        columns = [(column.name, column.alias("").gather(sources)) for column in self.added]
        return [
            (cells.fill_null(False) if cells.dtype == pl.Boolean else cells).alias(name)
            for name, cells in columns
        ]

    def _text(self, name: str, value: str | float | bool | None) -> str:
        if not isinstance(value, float):
            return MARK if value is True else value or ""
        return self.spell(value) if name in self.in_units else str(value).replace(".", self.decimal)
