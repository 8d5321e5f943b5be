"""Keep the rows of a block that are data, and account for all the others."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.files.cells import Row, is_word
from densa.files.footer import find_footer, find_subtotals
from densa.files.raw import Block, Remarks, text_schema


class Split(NamedTuple):
    """Rows cut or padded to the width of the table."""

    block: Block
    lengths: np.ndarray  # cells in each row as written
    overflows: np.ndarray  # whether something was cut off


def fit_records(records: list[tuple[int, list[str]]], width: int) -> Split:
    padding = [""] * width
    rows = [cells if len(cells) == width else (cells + padding)[:width] for _, cells in records]
    columns = list(zip(*rows, strict=True)) or [()] * width
    frame = pl.DataFrame(columns, schema=text_schema(width), orient="col")
    return Split(
        Block(frame, np.array([line for line, _ in records], dtype=np.int64)),
        np.array([len(cells) for _, cells in records], dtype=np.int64),
        np.array([bool("".join(cells[width:]).strip()) for _, cells in records], dtype=bool),
    )


@dataclass(frozen=True)
class RowFilter:
    name: str
    header: list[str]
    remarks: Remarks

    def data_rows(self, split: Split, is_first: bool, is_last: bool) -> Block:
        cells, lines, _ = split.block
        keep = ~_blank(cells) | split.overflows
        others = self._intruders(split, keep)
        if is_first and is_last:
            others |= find_subtotals(split.block)
        if is_last:
            others |= find_footer(split.block, split.lengths, is_whole=is_first)
        for line, what in others.items():
            self.remarks.skipped[what].add(line)
        keep &= ~np.isin(lines, list(others))
        self._report_ragged(split, keep)
        return split.block if keep.all() else Block(cells.filter(keep), lines[keep])

    def _intruders(self, split: Split, filled: np.ndarray) -> dict[int, str]:
        """Comments, and the header again where files were joined."""
        cells, lines, _ = split.block
        first = cells.to_series(0)
        if first.dtype != pl.String:
            return {}
        name = self.header[0]
        suspect = first.str.starts_with("#") | (first.str.strip_chars(" \ufeff") == name)
        if not name:
            suspect |= first.is_null()
        found = {}
        at = np.flatnonzero(suspect.fill_null(False).to_numpy() & filled)
        for i, record in zip(at, cells[at].cast(pl.String).iter_rows(), strict=True):
            row = [" ".join((cell or "").split()) for cell in record]
            is_alone = len(row) > 2 and not any(row[1:]) and row[0].startswith("# ")
            if row[0].startswith("#") and (split.lengths[i] != len(row) or is_alone):
                if row[0].startswith(("# ", "##")) or row[0] == "#" or not any(row[1:]):
                    found[int(lines[i])] = "comments"
            elif len(row) > 1 and row[1:] == self.header[1:] and any(map(is_word, self.header)):
                found[int(lines[i])] = "the header where it comes again"
        return found

    def _report_ragged(self, split: Split, keep: np.ndarray) -> None:
        width, lines = len(self.header), split.block.lines
        for i in np.flatnonzero(split.overflows & keep)[:1]:
            raise DensaError(
                f"line {lines[i]} of {self.name} has {split.lengths[i]} cells, not {width}. "
                "Mend the line; a cell that holds the separator needs quotes around it."
            )
        named = Row(0, self.header).span or width
        for i in np.flatnonzero(((split.lengths < named) | (split.lengths > width)) & keep):
            self.remarks.ragged[int(lines[i])] = int(split.lengths[i])


def _blank(cells: pl.DataFrame) -> np.ndarray:
    """Most rows are cleared by their first cell, so each column sees only those still blank."""
    at = np.arange(cells.height)
    for column in cells:
        rest = column if len(at) == cells.height else column.gather(at)
        empty = rest.str.strip_chars() == "" if rest.dtype == pl.String else rest.is_null()
        at = at[empty.fill_null(True).to_numpy()]
        if not len(at):
            break
    blank = np.zeros(cells.height, dtype=bool)
    blank[at] = True
    return blank
