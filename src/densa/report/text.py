"""Terminal tables and lines in which users' text stays text."""

import math
from collections.abc import Iterable, Sequence

from rich import box
from rich.table import Table
from rich.text import Text

# A header and its rows, for the terminal or a page.
Cells = tuple[Sequence[object], Sequence[Sequence[object]]]


def line(words: object, style: str = "") -> Text:
    """No markup is read."""
    return Text(printable(words), style=style)


def printable(words: object) -> str:
    """A control character is shown as its escape rather than obeyed."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in str(words))


def grid(header: Sequence[object], rows: Iterable[Sequence[object]], left: Sequence[int]) -> Table:
    """A table whose columns `left` hold words, and the others figures."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for place, title in enumerate(header):
        table.add_column(line(title), justify="left" if place in left else "right", overflow="fold")
    for row in rows:
        table.add_row(*map(line, row))
    return table


def fraction(value: float) -> str:
    return f"{value:z.4f}" if math.isfinite(value) else "undefined"


def amount(value: float) -> str:
    """Four significant digits, or every whole one: 0.1234, 12.34, 123,456."""
    return f"{value:,.0f}" if 1e3 <= abs(value) < 1e15 else f"{value:.4g}"


def score(value: float, metric: str) -> str:
    return f"{value:.2%}" if metric == "accuracy" else amount(value)
