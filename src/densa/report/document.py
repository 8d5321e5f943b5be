"""What a result says, before the terminal or a page renders it. All is plain text but the SVG."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from densa.wording import listed

if TYPE_CHECKING:
    from densa.encoding.columns import Column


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


def left_out_columns(
    columns: Sequence["Column"], exposure: str | None = None, most: int = 5
) -> Iterator[str]:
    by_reason = defaultdict(list)
    for column in columns:
        if column.left_out and not column.is_target and column.name != exposure:
            by_reason[column.left_out].append(column.name)
    for reason, names in by_reason.items():
        subject = "each" if len(names) > 1 else "it"
        yield f"Left out {listed(names, most)}: {subject} {reason.removeprefix('it ')}."
