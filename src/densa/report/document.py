"""What a result says, before the terminal or a page renders it. All is plain text but the SVG."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal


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
    """A page shows `title`, `note`, `svg` and `table`, at half its width unless `wide`.

    The terminal shows `table` between the lines `above` and `below`.
    """

    title: str = ""
    note: str = ""
    svg: str | None = None
    table: TextTable | None = None
    wide: bool = False
    above: Sequence[str] = ()
    below: Sequence[str] = ()
    only: Literal["terminal", "page"] | None = None


@dataclass(frozen=True)
class Plots:
    """Sections for a page alone, drawn on demand so that the terminal never loads Matplotlib."""

    draw: Callable[[], Iterable[Section]]


@dataclass(frozen=True)
class FitToWidth:
    """A section for the terminal alone, built once its width is known."""

    build: Callable[[int], Section]


Part = Section | Plots | FitToWidth


@dataclass(frozen=True)
class Document:
    """`title`, `conclusion` and `details` head a page; the terminal shows only the `parts`."""

    parts: Sequence[Part]
    title: str = ""
    conclusion: str = ""
    details: Sequence[str] = ()


def fraction(value: float) -> str:
    return f"{value:z.4f}" if math.isfinite(value) else "undefined"


def amount(value: float) -> str:
    """Four significant digits, or every whole one: 0.1234, 12.34, 123,456."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def score(value: float, metric: str) -> str:
    return f"{value:.2%}" if metric == "accuracy" else amount(value)
