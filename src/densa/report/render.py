"""A result's document as terminal lines or as HTML, in both of which users' text stays text."""

import re
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from itertools import cycle
from pathlib import Path
from typing import TYPE_CHECKING

from rich import box
from rich.console import RenderableType
from rich.table import Table
from rich.text import Text

from densa import report
from densa.errors import DensaError
from densa.findings import muted
from densa.io.files import check_writable, write_atomically
from densa.notebook import ShowsItself
from densa.report.document import (
    Bold,
    Chapter,
    Document,
    FitToWidth,
    Plots,
    Section,
    TextTable,
    names_cut,
)
from densa.wording import is_legible

if TYPE_CHECKING:
    from jinja2 import Environment
    from markupsafe import Markup

_RIGHT_TO_LEFT_NAME = re.compile(r'([\u0590-\u08ff](?:[^"(]*[\u0590-\u08ff])?)')


def _document_of(result: object) -> Document:
    """From the module named as the result's own in `analysis`. A command imports no other."""
    name = type(result).__module__.replace("densa.analysis", "densa.report")
    return import_module(name).build_document(result)


def terminal_lines(result: object, width: int) -> Iterator[RenderableType]:
    """For a terminal `width` columns wide, with a blank line between sections."""
    parts = (p.build(width) if isinstance(p, FitToWidth) else p for p in _document_of(result).parts)
    sections = (own for own in parts if isinstance(own, Section) and not own.page_only)
    for index, section in enumerate(own for own in sections if own.above or own.table or own.below):
        if index:
            yield ""
        yield from (line(text, "bold" if isinstance(text, Bold) else "") for text in section.above)
        if section.table:
            yield _rich_table(section.table)
        yield from map(line, section.below)


def _rich_table(table: TextTable) -> Table:
    rich = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for index, title in enumerate(table.header):
        is_left = index in table.left
        rich.add_column(line(title), justify="left" if is_left else "right", overflow="fold")
    for row in table.rows:
        rich.add_row(*map(line, row))
    return rich


def line(words: object, style: str = "") -> Text:
    """Rich reads no markup in it."""
    return Text(printable(words), style=style)


def printable(words: object) -> str:
    """A control character is shown as its escape rather than obeyed."""
    return "".join(char if is_legible(char) else ascii(char)[1:-1] for char in str(words))


def write_report(result: object, path: str | Path) -> None:
    """Write the result of `evaluate`, `search`, `compare`, `explain` or `trace` as one HTML file.

    The page works offline. A failed write leaves an older file whole.
    """
    check_writable(path)
    write_atomically(path, _html(result, "page.html").encode())


def fragment_of(result: object) -> str:
    """The page's body alone, for a notebook."""
    return _html(result, "fragment.html")


def _html(result: object, template: str) -> str:
    if not isinstance(result, ShowsItself):
        raise DensaError(
            "write_report takes the result of evaluate, search, compare, explain or trace, "
            f"not a {type(result).__name__}."
        )
    sections: list[Section] = []
    chapters = [("", sections)]
    with names_cut() as cut:
        document = _document_of(result)
        for part in document.parts:
            if isinstance(part, Chapter):
                chapters.append((part, sections := []))
            elif isinstance(part, Plots):
                with report.plotting.page_style(), muted():  # The job has warned of these rows.
                    sections += part.draw()
            elif isinstance(part, Section) and part.title:
                sections.append(part)
    if cut:
        key = [f"[{number}] {name}" for name, number in cut.items()]
        sections.append(Section("Names in full", "Plots cut these short.", lines=key, wide=True))
    findings = sorted(getattr(result, "findings", ()), key=lambda own: own.level != "warning")
    page = _templates().get_template(template)
    return page.render(document=document, findings=findings, chapters=chapters)


def _words(words: object) -> "Markup":
    """A name that reads from right to left is set apart, or it would reorder the figures by it."""
    from markupsafe import Markup

    pieces = _RIGHT_TO_LEFT_NAME.split(printable(words))
    forms = cycle([Markup("{}"), Markup("<bdi>{}</bdi>")])
    return Markup().join(form.format(piece) for form, piece in zip(forms, pieces, strict=False))


@cache
def _templates() -> "Environment":
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("densa.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"printable": printable, "words": _words}
    return environment
