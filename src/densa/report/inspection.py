"""The document of `inspect`: how a file was read and, on a page, what its columns hold."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from densa import report
from densa.analysis.inspection import Inspection
from densa.encoding.columns import Column
from densa.report.document import Bold, Document, Part, Plots, Section, TextTable
from densa.wording import counted, file_name, listed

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


def left_out_columns(
    columns: Sequence[Column], exposure: str | None = None, most: int = 5
) -> Iterator[str]:
    by_reason = defaultdict(list)
    for column in columns:
        if column.left_out and not column.is_target and column.name != exposure:
            by_reason[column.left_out].append(column.name)
    for reason, names in by_reason.items():
        subject = "each" if len(names) > 1 else "it"
        yield f"Left out {listed(names, most)}: {subject} {reason.removeprefix('it ')}."


def _shortened(example: str) -> str:
    return example if len(example) <= LONGEST_EXAMPLE else example[: LONGEST_EXAMPLE - 3] + "..."
