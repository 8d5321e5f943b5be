"""Keep the rows that are data, and report the others: totals, notes, comments and headers."""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.io.header import TextRow, is_value, is_value_column, is_word, quantile, text_rows
from densa.io.raw_table import CellBlock, OddRows, Record, text_schema

_TAIL_ROWS, _TAIL_CELLS = 100, 10_000  # a footer is sought in whichever is more
_MOST_TAIL_CELLS = 200_000
_LABEL_COLUMNS, _SUMMED_COLUMNS, _MOST_GROUPS = 3, 20, 1000
_SIGNS = r"[\s%'\u2019\p{Sc}]"
_TOTALS, _NOTES = "a row of totals", "notes under the table"
_TOTAL = re.compile(
    r"(?i)(?:(?:grand|overall|sub)[ -]?)?(?:totals?|sum|summe|gesamt\w*|insgesamt|totaal|totale"
    r"|somme|suma|razem|итого|合計|合计)(?: result| général| general| \(.*\))?\s?:?"
)
_SUBTOTAL = r"(?i)\b(?:(?:sub-?)?totals?|(?:zwischen)?summe|ergebnis|(?:ins)?gesamt)\b"
_STATISTIC = r"(?i)(?:average|avg|mean|median|(?:min|max)(?:imum)?|count|st?d|stdev|all|mittelwert)"
_ROW_COUNT = re.compile(r"\(?\d+ (?:row|record)(?:s|\(s\))? (?:selected|affected|in set).*")
_NOTE_HEADING = re.compile(r"(?i).*:|(?:(?:foot)?note|source|definition)s?(?::.*)?")
_FOOTNOTE_MARK = re.compile(r"[(\[]?(?:\d\d?|[a-z]|[*†‡§]+)[.)\]/]?")
_PROSE = re.compile(r"[*©†#(\[`=_-]|[^\W\d][\w ]*:(?:\s|$)|(?:\S+\s+){2}\S")

Blocks = Callable[[], Iterable[CellBlock]]


class PaddedBlock(NamedTuple):
    """Rows cut or padded to the width of the table."""

    block: CellBlock
    lengths: np.ndarray  # cells in each row as written
    overflows: np.ndarray  # whether something was cut off


def pad_records(records: list[Record], width: int) -> PaddedBlock:
    padding = [""] * width
    rows = [cells if len(cells) == width else (cells + padding)[:width] for _, cells in records]
    columns = list(zip(*rows, strict=True)) or [()] * width
    frame = pl.DataFrame(columns, schema=text_schema(width), orient="col")
    return PaddedBlock(
        CellBlock(frame, np.array([line for line, _ in records], dtype=np.int64)),
        np.array([len(cells) for _, cells in records], dtype=np.int64),
        np.array([bool("".join(cells[width:]).strip()) for _, cells in records], dtype=bool),
    )


@dataclass(frozen=True)
class RowFilter:
    name: str
    header: list[str]
    odd_rows: OddRows
    everything: Blocks  # all rows, unfiltered: a total may sum those of other blocks

    def data_rows(self, padded: PaddedBlock, is_first: bool, is_last: bool) -> CellBlock:
        cells, lines, _ = padded.block
        keep = ~_blank_rows(cells) | padded.overflows
        others = self._comments_and_headers(padded, keep)
        footer = _find_footer(padded, None if is_first else self.everything) if is_last else {}
        named = set(lines[_named_totals(cells)].tolist()) - footer.keys()
        others |= dict.fromkeys(named and named & self._subtotals, _TOTALS) | footer
        for line, what in others.items():
            self.odd_rows.skipped[what].add(line)
        keep &= ~np.isin(lines, list(others))
        self._report_ragged(padded, keep)
        return padded.block if keep.all() else CellBlock(cells.filter(keep), lines[keep])

    @cached_property
    def _subtotals(self) -> set[int]:
        return _find_subtotals(self.everything())

    def _comments_and_headers(self, padded: PaddedBlock, filled: np.ndarray) -> dict[int, str]:
        """By line. A header comes again where files were concatenated."""
        cells, lines, _ = padded.block
        if (first := cells.to_series(0)).dtype != pl.String:
            return {}
        suspect = first.str.starts_with("#") | (first.str.strip_chars(" \ufeff") == self.header[0])
        at = np.flatnonzero(suspect.fill_null(not self.header[0]).to_numpy() & filled)
        found, records = {}, cells[at].cast(pl.String).rows() if len(at) else []
        for i, record in zip(at, records, strict=True):
            mark, *rest = (" ".join((cell or "").split()) for cell in record)
            is_alone = len(rest) > 1 and not any(rest) and mark.startswith("# ")
            if mark.startswith("#") and (padded.lengths[i] != cells.width or is_alone):
                if mark.startswith(("# ", "##")) or mark == "#" or not any(rest):
                    found[int(lines[i])] = "comments"
            elif rest and rest == self.header[1:] and any(map(is_word, self.header)):
                found[int(lines[i])] = "the header where it comes again"
        return found

    def _report_ragged(self, padded: PaddedBlock, keep: np.ndarray) -> None:
        width, lines = len(self.header), padded.block.lines
        for i in np.flatnonzero(padded.overflows & keep)[:1]:
            raise DensaError(
                f"line {lines[i]} of {self.name} has {padded.lengths[i]} cells, not {width}. "
                "Mend the line; a cell that holds the separator needs quotes around it."
            )
        named = TextRow(0, self.header).used_width or width
        for i in np.flatnonzero(((padded.lengths < named) | (padded.lengths > width)) & keep):
            self.odd_rows.ragged[int(lines[i])] = int(padded.lengths[i])


def _blank_rows(cells: pl.DataFrame) -> np.ndarray:
    """Most rows have a first cell, so each column checks only the rows that are blank so far."""
    at = np.arange(cells.height)
    for column in cells:
        rest = column if len(at) == cells.height else column.gather(at)
        empty = rest.str.strip_chars() == "" if rest.dtype == pl.String else rest.is_null()
        at = at[empty.fill_null(True).to_numpy()]
        if not len(at):
            break
    return np.bincount(at, minlength=cells.height) > 0


def _find_footer(padded: PaddedBlock, everything: Blocks | None) -> dict[int, str]:
    """What each row of the footer is, by line. `everything` is None if the block is the table."""
    block = padded.block
    width = block.cells.width
    tail = slice(-min(max(_TAIL_ROWS, _TAIL_CELLS // width), 10 + _MOST_TAIL_CELLS // width), None)
    rows = text_rows(zip(block.lines[tail].tolist(), block.cells[tail].rows(), strict=True))
    filled = [len(row.filled) for row in rows] or [0]
    usual_filled = max(quantile(filled, 0.75), quantile(filled[:10], 0.5))  # Notes may be many.
    ragged = set(block.lines[padded.lengths != block.cells.width].tolist())
    footer = dict.fromkeys(_second_table(rows[-_TAIL_ROWS:]), _NOTES)
    rows = [row for row in rows if row.line not in footer]
    while len(rows) > 1:
        row = rows.pop()
        if _is_total(row, rows[-_TAIL_ROWS:]) or _is_sum(row, block, everything):
            footer[row.line] = _TOTALS
        elif _is_note(row, rows, usual_filled, row.line in ragged):
            footer[row.line] = _NOTES
        else:
            break
    return footer


def _named_totals(cells: pl.DataFrame) -> np.ndarray:
    """The rows whose first filled cell has a word such as "total"."""
    at, named = np.arange(cells.height), []
    for column in cells.get_columns()[: min(_LABEL_COLUMNS, cells.width - 1)]:
        labels = column if len(at) == cells.height else column.gather(at)
        is_blank = labels.is_null()
        if labels.dtype == pl.String:
            named += at[labels.str.contains(_SUBTOTAL).fill_null(False).to_numpy()].tolist()
            is_blank |= labels == ""
        at = at[is_blank.to_numpy()]
    return np.array(sorted(named), int)


def _find_subtotals(blocks: Iterable[CellBlock]) -> set[int]:
    """The lines of the rows named as totals that sum the rows above or below them."""
    lines, stated, sums = [], [], []
    running = np.zeros(1)  # over the other rows: their count, and then the sum of each column
    for cells, block_lines, _ in blocks:
        named, columns = _named_totals(cells), cells.get_columns()[1 : 1 + _SUMMED_COLUMNS]
        numbers = np.column_stack([np.ones(cells.height), *map(_as_numbers, columns)])
        lines += block_lines[named].tolist()
        stated.append(numbers[named, 1:])
        numbers[named] = 0
        sums.append(running + numbers.cumsum(axis=0)[named])
        running = running + numbers.sum(axis=0)
    if not 0 < len(lines) <= running[0]:
        return set()
    marks, found = np.vstack([0 * running, *sums, running]), set()
    for at, totals in enumerate(np.vstack(stated), 1):
        # Straight after another total, a row may sum several groups.
        is_outer = marks[at, 0] == marks[at - 1, 0]
        starts = marks[[0, *range(max(0, at - _MOST_GROUPS), at)] if is_outer else [at - 1]]
        groups = np.vstack([marks[at] - starts, marks[at + 1] - marks[at]])[:, 1:][:, totals != 0]
        adds_up = np.abs(groups / totals[totals != 0] - 1) <= 1e-3
        if (adds_up.sum(axis=1) > adds_up.shape[1] / 2).any():
            found.add(lines[at - 1])
    return found


def _as_numbers(cells: pl.Series) -> np.ndarray:
    """0 for any other cell. Marks that always have three digits after them are dropped.

    If they were decimal marks, the whole column is scaled alike, and still adds up.
    """
    if cells.dtype == pl.String:
        text = cells.str.replace_all(_SIGNS, "").str.replace(r"^\((.*)\)$", "-$1")
        has_comma = text.str.contains(r"^[^,]*(?:\d,(?:\d\d?|\d{4,})|\.\d{3},\d+)$").any()
        has_point = text.str.contains(r"^[^.]*(?:\.(?:\d\d?|\d{4,})|,\d{3}\.\d+)(?:[eE].*)?$").any()
        group = "," if has_point else r"\." if has_comma else "[.,]"
        cells = text.str.replace_all(group, "").str.replace(",", ".", literal=True)
    return np.nan_to_num(cells.cast(pl.Float64, strict=False).to_numpy(), posinf=0, neginf=0)


def _second_table(rows: list[TextRow]) -> list[int]:
    """The lines of a short, narrower table under a blank row and a heading of its own."""
    at = max((i for i, row in enumerate(rows) if row.after_blank), default=0)
    above, below = rows[:at], rows[at:]
    if len(below) > len(above) / 2 or not below or any(map(is_value, below[0].cells)):
        return []
    width = quantile([row.used_width for row in above], 0.25)
    return [row.line for row in below] if all(row.used_width < width for row in below) else []


def _is_total(row: TextRow, above: list[TextRow]) -> bool:
    """Whether the row's first word names a total or a statistic, and is new to its column."""
    words = [at for at, cell in enumerate(row.cells) if is_word(cell)]
    position, is_only_word = min(words, default=0), len(words) == 1
    label, column = row.cells[position], [other.at(position) for other in above]
    if not words or label in column or len(above) < 2:
        return False
    if _TOTAL.fullmatch(label):
        return is_only_word or label == row.filled[0]
    # "Total sales" among a few regions is a total; "Total Recall" among films is not.
    is_repetitive = len(set(column)) <= len(column) / 3 or is_value_column(above, position)
    if _TOTAL.fullmatch(label.split()[0]) and is_only_word and is_repetitive:
        return not any(cell.startswith(label.split()[0]) for cell in column[:-3])
    # "Average" and "All" are also ordinary categories.
    is_unique = len(set(column)) == len(column) >= 10
    among_totals = row.after_blank or any(_TOTAL.fullmatch(cell) for cell in column[-4:])
    stands_out = is_value_column(above, position) or is_unique or among_totals
    return is_only_word and stands_out and re.fullmatch(_STATISTIC, label.rstrip(".:")) is not None


def _is_sum(row: TextRow, block: CellBlock, everything: Blocks | None) -> bool:
    """Whatever its label, a row in which the numbers are the sums of their columns."""
    count = int(np.searchsorted(block.lines, row.line))
    if count < 5 or sum(map(is_word, row.cells)) > 1:
        return False
    positions = [i for i, cell in enumerate(row.cells) if is_value(cell)][:_SUMMED_COLUMNS]
    columns = {i: _as_numbers(block.cells.to_series(i).head(count + 1)) for i in positions}
    columns = {i: x for i, x in columns.items() if np.count_nonzero(x[:-1]) >= 5 and x[-1]}
    totals = np.array([numbers[-1] for numbers in columns.values()])
    sums = np.array([numbers[:-1].sum() for numbers in columns.values()])
    if everything:  # It takes another pass, so only for a row that is unlike those above.
        is_far = np.abs(totals) > [2 * np.abs(numbers[:-1]).max() for numbers in columns.values()]
        if is_far.sum() <= len(totals) / 2:
            return False
        for cells, lines, _ in everything():
            is_earlier = lines < block.lines[0]
            sums += [_as_numbers(cells.to_series(i))[is_earlier].sum() for i in columns]
    right = int(np.count_nonzero(np.abs(sums - totals) <= 1e-4 * np.abs(totals)))
    return right > len(totals) / 2 and (right > 1 or len(row.filled) == 1)


def _is_note(row: TextRow, above: list[TextRow], usual_filled: int, is_ragged: bool) -> bool:
    if _ROW_COUNT.fullmatch(" ".join(row.filled)) or row.is_ruled_line:
        return True
    data = [other for other in above if len(other.filled) >= usual_filled][-_TAIL_ROWS:] or above
    at = row.cells.index(row.filled[0])
    if _FOOTNOTE_MARK.fullmatch(row.cells[at]) and row.used_width == at + 2:
        at += row.cells[at + 1].count(" ") > 3
    first, column = row.cells[at], [other.at(at) for other in data]
    is_label = bool(_NOTE_HEADING.fullmatch(first))
    is_long = len(first) > 2 * max(20, *map(len, column))
    is_parted = any(other.after_blank for other in [*above, row] if other.line > data[-1].line)
    is_common = not (is_parted or is_long) and sum(other.at(at) == first for other in above) > 1
    if first in column or is_common or not is_word(first):
        return False
    # Prose is no sign of a note where the column holds much of it, or other rows have these gaps.
    gaps = ([not cell for cell in other.cells] for other in above if other.line < data[-1].line)
    is_name = first[0].isalpha() and "" in row.cells and [not cell for cell in row.cells] in gaps
    is_prose = bool(_PROSE.match(first)) and (is_label or is_long or is_parted or not is_name)
    is_prose &= sum(bool(_PROSE.match(cell)) for cell in column) <= len(data) / 4
    if len(row.filled) > usual_filled / 2:
        is_short = is_ragged or (is_long and len(row.filled) < usual_filled)
        has_values = any(map(is_value, row.cells[2 if is_ragged else at :]))
        return is_prose and (is_label or (is_short and not has_values))
    # The row is sparse, so weaker signs are enough.
    is_stray = len(row.filled) == 1 and (is_ragged or is_value_column(data, at))
    return is_label or is_prose or (sum(map(is_value, row.cells)) < 2 and (is_parted or is_stray))
