"""How a file was read, column by column."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import polars as pl

from densa.analysis.result import Result, as_json
from densa.encoding.cells import present_text, unnamed
from densa.encoding.columns import Column
from densa.encoding.table import Table
from densa.findings import carries_findings, note


@dataclass(frozen=True)
class Inspection(Result):
    name: str
    rows: int
    columns: tuple[Column, ...]
    sample: pl.DataFrame = field(compare=False)

    def figures(self) -> dict[str, Any]:
        keys = "name", "kind", "missing", "examples", "left_out"
        columns = [{key: as_json(getattr(own, key)) for key in keys} for own in self.columns]
        notes = [str(own) for own in self.findings if own.level == "note"]
        return {"rows": self.rows, "columns": columns, "notes": notes}


@carries_findings
def inspect_table(table: Table) -> Inspection:
    if not table.is_large:
        return Inspection(table.name, table.rows, table.columns, table.frame)
    missing = np.zeros(len(table.columns), int)
    for frame in table.blocks():
        missing += [_count_missing(unnamed(frame[c.name]), c) for c in table.columns]
    columns = [replace(c, missing=n) for c, n in zip(table.columns, missing.tolist(), strict=True)]
    size = f"{table.frame.height:,} sampled rows"
    note("sampled", f"it is large, so kinds and examples come from {size}")
    return Inspection(table.name, table.rows, tuple(columns), table.frame)


def _count_missing(cells: pl.Series, column: Column) -> int:
    """The cells of a column that is left out come as they were written."""
    as_written = column.left_out is not None and not cells.dtype.is_nested()
    return (present_text(cells, column.missing_codes) if as_written else cells).null_count()
