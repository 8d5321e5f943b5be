"""How a file was read, column by column."""

from dataclasses import dataclass
from typing import Any

from densa.encoding.columns import Column
from densa.model.tables import Table


@dataclass(frozen=True)
class Inspection:
    name: str
    rows: int
    columns: tuple[Column, ...]
    notes: tuple[str, ...]

    def to_dict(self) -> dict[str, Any]:
        columns = [
            {
                "name": column.name,
                "kind": column.kind,
                "missing": column.missing,
                "examples": list(column.examples),
                "left_out": column.left_out,
            }
            for column in self.columns
        ]
        return {"rows": self.rows, "columns": columns, "notes": list(self.notes)}


def inspect_table(table: Table) -> Inspection:
    return Inspection(table.name, table.frame.height, table.columns, table.notes)
