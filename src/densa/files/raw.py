"""A table that has been found in a file, before anyone knows what its columns are."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import polars as pl

from densa import limits
from densa.errors import DensaError
from densa.limits import MAX_COLUMNS


class NoRows(DensaError):
    """A file is empty, or all header. Among others of a folder, that does no harm."""


@dataclass(frozen=True)
class FileOptions:
    """What the user, or a model, knows about a file. None means that the file decides."""

    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    header: bool | None = None
    # The column names that a model looks for; empty if it was trained without any.
    expected: tuple[str, ...] | None = None
    is_part: bool = False  # of a table in several files


class Block(NamedTuple):
    """Consecutive rows, and the line of the file on which each begins."""

    cells: pl.DataFrame
    lines: np.ndarray
    weights: np.ndarray | None = None  # of the rows; ARFF always has them, and nothing else does


@dataclass
class Remarks:
    """What the reader did that the user should hear of. Reading twice adds nothing."""

    said: list[str] = field(default_factory=list)
    skipped: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    ragged: dict[int, int] = field(default_factory=dict)  # line -> its number of cells


@dataclass(frozen=True)
class RawTable:
    """`blocks(plain)` reads from the top each time that it is called.

    Cells are text unless the format has types. The columns at the positions in `plain` may
    come as floats, in any block where all their cells are plainly numbers.
    """

    name: str
    header: list[str]  # "" where a column has no name
    blocks: Callable[[Collection[int]], Iterator[Block]]
    remarks: Remarks = field(default_factory=Remarks)
    separator: str | None = None
    target: str | None = None
    likely_rows: int = 0  # in text, going by the opening lines
    size: int = 0  # likewise: bytes in memory, at 8 a cell or the length of the text
    is_joined: bool = False  # from several files
    types: pl.Schema | None = None  # if the format states them

    @property
    def is_large(self) -> bool:
        return is_large(self.likely_rows, self.size)

    @property
    def unit(self) -> str:
        return "line" if self.separator and not self.is_joined else "row"

    def notes(self) -> list[str]:
        skipped = [(what, lines) for what, lines in self.remarks.skipped.items() if lines]
        skipped.sort(key=lambda item: min(item[1]))
        return self.remarks.said + [
            f"left out {what} ({self._places(lines)})" for what, lines in skipped
        ]

    def ragged_warning(self) -> str | None:
        ragged = self.remarks.ragged
        if not ragged:
            return None
        first = min(ragged)
        others = f" ({len(ragged):,} rows are ragged: {self._places(ragged)})"
        return (
            f"line {first} of {self.name} has {ragged[first]} cells, not {len(self.header)}"
            f"{others if len(ragged) > 1 else ''}; cells are read from the left, and those "
            "that a row lacks count as missing."
        )

    def _places(self, lines: Collection[int]) -> str:
        shown = ", ".join(map(str, sorted(lines)[:5]))
        more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
        return f"{self.unit}{'s' if len(lines) > 1 else ''} {shown}{more}"


def is_large(rows: int, size: int) -> bool:
    return size >= limits.LARGE_BYTES and rows >= limits.LARGE_ROWS


def whole_table(name: str, frame: pl.DataFrame, target: str | None = None) -> RawTable:
    """A table whose format leaves nothing to find out."""
    block = Block(frame, np.arange(1, frame.height + 1))
    return RawTable(name, frame.columns, lambda plain: iter([block]), target=target)


def text_schema(width: int) -> dict[str, type[pl.DataType]]:
    return {str(position): pl.String for position in range(width)}


def check_width(name: str, columns: int) -> None:
    if columns > MAX_COLUMNS:
        raise DensaError(
            f"{name} has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. "
            "If its rows and columns are swapped, transpose it."
        )
