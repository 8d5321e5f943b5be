"""The document of `inspect`: how a file was read and, on a page, what its columns hold."""

from densa import report
from densa.analysis.inspection import Inspection
from densa.report.document import Bold, Document, Part, Plots, Section, TextTable, left_out_columns
from densa.wording import counted, file_name

LONGEST_EXAMPLE = 24


def build_document(inspection: Inspection) -> Document:
    shape = f"{counted(inspection.rows, 'row')}, {counted(len(inspection.columns), 'column')}"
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
    header = ["#", "column", "kind", "missing", "use", "examples"]
    parts: list[Part] = [
        Section(above=[Bold(f"{inspection.name}: {shape}")]),
        Section("Columns", table=TextTable(header, rows, left=[1, 2, 4, 5]), wide=True),
        Plots(lambda: report.table_plots.table_sections(inspection)),
    ]
    features = counted(sum(column.is_feature for column in inspection.columns), "column")
    return Document(
        parts,
        f"What {file_name(inspection.name)} holds",
        f"It has {shape.replace(', ', ' and ')}. A model would learn from {features}.",
        list(left_out_columns(inspection.columns)),
    )


def _shortened(example: str) -> str:
    return example if len(example) <= LONGEST_EXAMPLE else example[: LONGEST_EXAMPLE - 3] + "..."
