"""The document of `inspect`: how a file was read. It has no page."""

from densa.analysis.inspection import Inspection
from densa.report.document import Bold, Document, Section, TextTable
from densa.wording import counted

LONGEST_EXAMPLE = 24


def build_document(inspection: Inspection) -> Document:
    shape = f"{counted(inspection.rows, 'row')}, {counted(len(inspection.columns), 'column')}"
    summary = [Bold(f"{inspection.name}: {shape}"), *(f"note: {n}" for n in inspection.notes)]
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
    return Document([Section(above=summary), Section(table=table)])


def _shortened(example: str) -> str:
    return example if len(example) <= LONGEST_EXAMPLE else example[: LONGEST_EXAMPLE - 3] + "..."
