"""How a file was read, for the terminal."""

from collections.abc import Iterator

from rich.console import RenderableType

from densa.report.text import grid, line
from densa.study.inspection import Inspection
from densa.wording import counted

LONGEST_EXAMPLE = 24


def describe_inspection(inspection: Inspection) -> Iterator[RenderableType]:
    shape = f"{counted(inspection.rows, 'row')}, {counted(len(inspection.columns), 'column')}"
    yield line(f"{inspection.name}: {shape}", "bold")
    yield from (line(f"note: {note}") for note in inspection.notes)
    yield ""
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
    yield grid(["#", "column", "kind", "missing", "use", "examples"], rows, left=[1, 2, 4, 5])


def _shortened(example: str) -> str:
    return example if len(example) <= LONGEST_EXAMPLE else example[: LONGEST_EXAMPLE - 3] + "..."
