"""What a result says, before the terminal or a page renders it. All is plain text but the SVG."""

import textwrap
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from densa.wording import is_legible

_CUT: ContextVar[dict[str, int]] = ContextVar("names cut")


class Bold(str):
    """A line that the terminal prints in bold."""


@dataclass(frozen=True)
class TextTable:
    """The columns numbered in `left` hold words, and the others figures."""

    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    left: Sequence[int] = (0,)


@dataclass(frozen=True)
class Section:
    """A page shows `title`, `note`, `lines`, plots and `table`, at half its width unless `wide`.

    `panels` are small plots that flow in rows. On a wide screen, `wide_svg` stands in for `svg`.
    The terminal shows `table` between the lines `above` and `below`. A section with no title is
    for the terminal alone.
    """

    title: str = ""
    note: str = ""
    svg: str | None = None
    table: TextTable | None = None
    wide: bool = False
    above: Sequence[str] = ()
    below: Sequence[str] = ()
    page_only: bool = False
    lines: Sequence[str] = ()
    panels: Sequence[str] = ()
    wide_svg: str | None = None


class Chapter(str):
    """On a page, a heading over the sections that follow."""


@dataclass(frozen=True)
class Plots:
    """Sections for a page alone, drawn on demand so that the terminal never loads Matplotlib."""

    draw: Callable[[], Iterable[Section]]


@dataclass(frozen=True)
class FitToWidth:
    """A section for the terminal alone, built once its width is known."""

    build: Callable[[int], Section]


Part = Section | Chapter | Plots | FitToWidth


@dataclass(frozen=True)
class Document:
    """`title`, `conclusion` and `details` head a page; the terminal shows only the `parts`."""

    parts: Sequence[Part]
    title: str = ""
    conclusion: str = ""
    details: Sequence[str] = ()


@contextmanager
def names_cut() -> Iterator[dict[str, int]]:
    """Around the drawing of a page: each name that was cut, with its number."""
    token = _CUT.set({})
    try:
        yield _CUT.get()
    finally:
        _CUT.reset(token)


def plot_label(name: object, width: int = 28, lines: int = 2) -> str:
    """A user's name wraps, or is cut and numbered, and its page then gives it whole."""
    text = "".join(char if is_legible(char) else " " for char in str(name))
    if len(text) <= width:
        return text
    if len(wrapped := textwrap.wrap(text, width)) <= lines:
        return "\n".join(wrapped)
    cut = _CUT.get({})
    mark = f"… [{cut.setdefault(text, len(cut) + 1)}]"
    return "\n".join([*wrapped[: lines - 1], wrapped[lines - 1][: width - len(mark)] + mark])
