"""A table as the user has asked for it to be read, and how that went, column by column."""

from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
import polars as pl
from pydantic import BaseModel
from python_calamine import CalamineError, CalamineWorkbook

from densa.analysis.inspection import inspect_table
from densa.app.files import File, folder_of
from densa.encoding.cells import as_array, commonest, unnamed
from densa.encoding.reader import ReadOptions
from densa.encoding.table import Table, sample_table
from densa.wording import shown

_BARS = 16


class Reading(BaseModel, frozen=True):
    file: str
    options: ReadOptions = ReadOptions()
    target: str | None = None
    task: Literal["classification", "regression"] | None = None

    def without(self, columns: tuple[str, ...]) -> Self:
        keep = tuple(name for name in self.options.keep if name not in columns)
        options = replace(self.options, drop=self.options.drop + columns, keep=keep)
        return self.model_copy(update={"options": options})


def read(file: File, reading: Reading, labelled: bool) -> Table:
    """Only the sample of a large table can be used afterwards."""
    with folder_of(file) as folder:
        source = file.source or folder / file.name
        return sample_table(source, reading.options, target=reading.target, labelled=labelled)


def describe(file: File, reading: Reading) -> dict[str, Any]:
    with folder_of(file) as folder:
        table = sample_table(
            file.source or folder / file.name, reading.options, target=reading.target
        )
        described = inspect_table(table).to_dict()
    for column in described["columns"]:
        column |= _distribution(table.frame[column["name"]])
    return described | {"target": table.target}


def sheet_names(path: Path) -> list[str]:
    try:
        with CalamineWorkbook.from_path(path) as book:
            return book.sheet_names
    except CalamineError:  # If it is meant as a workbook, reading it says what is wrong.
        return []


def _distribution(cells: pl.Series) -> dict[str, Any]:
    """A histogram with its two ends, or the counts of the commonest values with those values."""
    present = unnamed(cells).drop_nulls()
    distinct = present.n_unique()
    if (cells.dtype.is_numeric() or cells.dtype.is_temporal()) and distinct > 2:
        values = as_array(present)
        # A few evenly spaced values get a bar each: shared bars would hold one or two by turns.
        count = distinct if distinct <= 2 * _BARS else _BARS
        bars = np.histogram(values[np.isfinite(values)], count)[0]
        ends = [
            f"{end:,.10g}" if isinstance(end, float) else str(end)
            for end in present.sort()[[0, -1]]
        ]
        return {"bars": bars, "summary": " to ".join(ends)}
    counts = commonest(cells, _BARS)
    more = f" and {distinct - 3:,} more" if distinct > 3 else ""
    examples = " · ".join(map(shown, [*counts][:3]))
    return {"bars": list(counts.values()), "summary": examples + more}
