"""The document of `inspect`: how a file was read and, on a page, what its columns hold."""

from collections.abc import Iterator
from dataclasses import replace

from densa.analysis.inspection import Inspection
from densa.report.document import (
    Bold,
    Document,
    Plots,
    Section,
    TextTable,
    left_out_columns,
)
from densa.wording import counted, file_name

LONGEST_EXAMPLE = 24


def build_document(inspection: Inspection) -> Document:
    shape = f"{counted(inspection.rows, 'row')}, {counted(len(inspection.columns), 'column')}"
    summary = [Bold(f"{inspection.name}: {shape}")]
    rows = [
        (
            position,
            column.name,
            column.kind,
            f"{column.missing:,}",
            "target" if column.is_target else "feature" if column.is_feature else "left out",
            ", ".join(_shortened(str(example)) for example in column.examples),
        )
        for position, column in enumerate(inspection.columns, start=1)
    ]
    table = TextTable(
        ["#", "column", "kind", "missing", "use", "examples"], rows, left=[1, 2, 4, 5]
    )
    on_page = replace(table, header=table.header[1:], rows=[r[1:] for r in rows], left=[0, 1, 3, 4])
    parts = [Section(above=summary, only="terminal"), Section(table=table, only="terminal")]
    columns = Section("Columns", table=on_page, wide=True, only="page")
    features = counted(sum(column.is_feature for column in inspection.columns), "column")
    return Document(
        [*parts, columns, Plots(lambda: _plots(inspection))],
        f"What {file_name(inspection.name)} holds",
        f"It has {shape.replace(', ', ' and ')}. A model would learn from {features}.",
        list(left_out_columns(inspection.columns)),
    )


def _plots(inspection: Inspection) -> Iterator[Section]:
    from densa.report.table_plots import table_sections

    return table_sections(inspection)


def _shortened(example: str) -> str:
    return example if len(example) <= LONGEST_EXAMPLE else example[: LONGEST_EXAMPLE - 3] + "..."
