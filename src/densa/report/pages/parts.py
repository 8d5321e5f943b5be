"""What a page is made of. All of it is plain text, but for the SVG of a plot."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Grid:
    """A table whose columns `left` hold words, and the others figures."""

    header: Sequence[object]
    rows: Sequence[Sequence[object]]
    left: Sequence[int] = (0,)


@dataclass(frozen=True)
class Section:
    """`note` says how to read it. A section takes half the page's width unless it is `wide`."""

    title: str
    note: str
    svg: str | None = None
    grid: Grid | None = None
    wide: bool = False


@dataclass(frozen=True)
class Page:
    title: str
    conclusion: str
    details: Sequence[str]
    sections: Sequence[Section]
