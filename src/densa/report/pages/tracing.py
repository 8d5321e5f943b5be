"""The page of `trace`: the drawing, and then the terminal's own steps."""

from collections.abc import Iterable
from dataclasses import replace

from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from densa.report.pages.drawing import can_draw, svg_of
from densa.report.pages.parts import Grid, Page, Section
from densa.report.tracing import describe_trace, prediction_sentence
from densa.study.tracing import Trace


def trace_page(trace: Trace) -> Page:
    details, sections = _as_sections(describe_trace(trace))
    if can_draw(trace):
        note = "Weights are on the edges, and each unit's activation is inside it."
        sections.insert(0, Section("The forward pass", note, svg_of(trace), wide=True))
    return Page("One row through a network", f"{prediction_sentence(trace)}.", details, sections)


def _as_sections(parts: Iterable[RenderableType]) -> tuple[list[str], list[Section]]:
    """A bold line opens a section. Any lines before the first are returned apart."""
    sections = [Section("", "")]
    for part in parts:
        if isinstance(part, Table):
            sections[-1] = replace(sections[-1], grid=_as_grid(part))
        elif isinstance(part, Text) and part.style == "bold":
            sections.append(Section(part.plain, "", wide=True))
        elif part:
            sections[-1] = replace(sections[-1], note=f"{sections[-1].note} {part}".strip())
    return [sections[0].note], sections[1:]


def _as_grid(table: Table) -> Grid:
    rows = zip(*(column.cells for column in table.columns), strict=True)
    return Grid([column.header for column in table.columns], list(rows))
