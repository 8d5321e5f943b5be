"""A first look at a cell: enough to tell a header or a note from data, and no more."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_VALUE = re.compile(
    rf"[-+\u2212($€£¥₹\s]*+[.,]?\d[\d\s.,:/'\u2019+-]*+"
    r"(?:[et][-+]?\d[\d:.+-]*+z?|[ap]m)?[\s%$€£¥₹)]*"
    rf"|(?:\d{{1,2}}[ -]?)?{_MONTH}[ -]?\d[\d\s,:-]*|[-+]?inf(?:inity)?",
    re.IGNORECASE,
)
_RULE = re.compile(r"[-=+:_ ]*(?:---|===|___)[-=+:_ ]*")
_GAP = re.compile(r"[-\u2013\u2014?.]*|:|n/?a|nan|null|none|#[a-z/0]+[!?]|#n/a|\\n", re.IGNORECASE)


class Row(NamedTuple):
    """A row that is not blank, with its cells stripped."""

    line: int
    cells: list[str]
    after_gap: bool = False

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]

    @property
    def span(self) -> int:
        """The number of cells, not counting empty ones at the end."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    @property
    def is_rule(self) -> bool:
        """Whether it is a ruled line, as databases and Markdown draw under a header."""
        return _RULE.fullmatch(" ".join(self.cells)) is not None

    def at(self, position: int) -> str:
        return self.cells[position] if position < len(self.cells) else ""


def filled_rows(records: Iterable[tuple[int, Sequence[str | None]]]) -> list[Row]:
    rows, gap = [], False
    for line, record in records:
        cells = [(cell or "").strip() for cell in record]
        if any(cells):
            rows.append(Row(line, cells, gap))
        gap = not any(cells)
    # Gaps set nothing apart in a file that is double spaced.
    if sum(row.after_gap for row in rows) > max(2, len(rows) // 2):
        return [row._replace(after_gap=False) for row in rows]
    return rows


def is_value(cell: str) -> bool:
    """Whether this is a number or a date."""
    return _VALUE.fullmatch(cell) is not None


def is_gap(cell: str) -> bool:
    return _GAP.fullmatch(cell) is not None


def is_word(cell: str) -> bool:
    return not is_gap(cell) and not is_value(cell)


def holds_values(rows: Sequence[Row], position: int) -> bool:
    present = [cell for row in rows if not is_gap(cell := row.at(position))]
    return sum(map(is_value, present)) >= max(1, 0.7 * len(present))
