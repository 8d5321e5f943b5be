"""CSV and its kin, a block at a time.

Polars parses the blocks that are regular. It pads short rows and numbers no lines, so the csv
module takes any block with something odd in it.
"""

import re
from collections.abc import Collection, Iterator, Mapping

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.files.cells import Row, filled_rows, is_word
from densa.files.dialect import Dialect, UnclosedQuote, find_dialect
from densa.files.header import HEAD_ROWS, Layout, find_layout
from densa.files.raw import Block, FileOptions, RawTable, Remarks, check_width, text_schema
from densa.files.rows import RowFilter, Split, fit_records
from densa.files.source import Passage, Source, passages

BLOCK_SIZE = 1 << 22  # characters
_LINE_FEED = ord("\n")


def open_delimited(source: Source, encoding: str, head: Passage, options: FileOptions) -> RawTable:
    if not head.is_last and head.text.count("\n") < 8:  # very long lines
        find_dialect(source.name, head.text, options)  # refuses too many columns
        head = next(passages(source, encoding, 8 * len(head.text)))
    dialect = find_dialect(source.name, head.text, options)
    remarks = Remarks()
    layout = _find_layout(source.name, head, dialect, options, remarks)
    width = len(layout.header)
    check_width(source.name, width)
    row_filter = RowFilter(source.name, layout.header, remarks)
    # Each block costs a little for every column, so wide tables take larger ones.
    size = BLOCK_SIZE * min(1 + width // 200, 16)

    def blocks(plain: Collection[int]) -> Iterator[Block]:
        line, unfinished = layout.first_line, ""
        parser = _Parser(dialect, width, plain)
        for passage in passages(source, encoding, size, skip=line - 1):
            text, is_first = unfinished + passage.text, line == layout.first_line
            regular = _split_regular(text, line, parser, passage.is_last)
            if regular is not None:
                (split, line), unfinished = regular, ""
            else:
                records, unfinished = _records(source.name, text, line, dialect, passage.is_last)
                split = fit_records(records, width)
                line += text.count("\n") - unfinished.count("\n")
            yield row_filter.data_rows(split, is_first, passage.is_last)

    length = source.size
    rows = length * head.text.count("\n") // len(head.text)
    return RawTable(
        source.name,
        layout.header,
        blocks,
        remarks,
        dialect.separator,
        likely_rows=rows,
        size=max(8 * rows * width, length),
    )


def _find_layout(
    name: str, head: Passage, dialect: Dialect, options: FileOptions, remarks: Remarks
) -> Layout:
    records = dialect.opening(head.text, HEAD_ROWS + head.text.count("\n#"))  # and comments
    if len(records) < 3:
        _records(name, head.text, 1, dialect, head.is_last)  # in case a quote cut them short
    if dialect.separator == " ":
        records = [(line, _join_comment_mark(cells)) for line, cells in records]
    rows = filled_rows(records)
    layout = find_layout(name, rows, options, remarks)
    data = [row for row in rows if row.line >= layout.first_line]
    may_be_from_r = dialect.separator != "," or re.match(r'"[^\n]*\n"', head.text)
    if _begin_with_row_names(data, len(layout.header), bool(may_be_from_r)):
        remarks.said.append("the header is one name short, so the first column has none")
        return Layout(["", *layout.header], layout.first_line)
    return layout


def _join_comment_mark(cells: list[str]) -> list[str]:
    return [" ".join(cells[:2]), *cells[2:]] if cells[:1] in (["#"], ["%"]) else cells


def _begin_with_row_names(rows: list[Row], names: int, may_be_from_r: bool) -> bool:
    """R writes no name above its row names, nor do some archives above a label."""
    if any(len(row.cells) != names + 1 for row in rows):
        return False
    if may_be_from_r and len({row.cells[0] for row in rows}) == len(rows):
        return True
    # With points in the numbers, no decimal comma has made the extra cell.
    labelled = all(is_word(row.cells[0]) and not any(map(is_word, row.cells[1:])) for row in rows)
    return labelled and names > 2 and all(sum("." in c for c in row.cells) > 1 for row in rows[:5])


def _records(
    name: str, text: str, line: int, dialect: Dialect, is_last: bool
) -> tuple[list[tuple[int, list[str]]], str]:
    """The whole records in the text, and the text of one that goes on in the next passage."""
    records = []
    try:
        for record in dialect.records(text, line):
            records.append(record)
    except UnclosedQuote as quote:
        rest = text.split("\n", quote.line - line)[-1]
        if is_last and dialect.separator == "\t" and "\n" not in rest.rstrip():
            return [*records, (quote.line, rest.rstrip("\n").split("\t"))], ""  # it is text
        if is_last or not quote.ran_out:
            raise DensaError(
                f"line {quote.line} of {name} opens a quote that does not close at the end of "
                'its cell. Close it, and write a quote inside a cell as "".'
            ) from None
        return records, rest
    return records, ""


class _Parser:
    """Gives the `plain` columns as floats. Those that were whole so far parse faster as that."""

    def __init__(self, dialect: Dialect, width: int, plain: Collection[int]) -> None:
        self.dialect, self.width = dialect, width
        self._floats = {str(position): pl.Float64 for position in plain}
        self._whole: dict[str, type[pl.DataType]] | None = None

    def parse(self, data: bytes, as_text: bool) -> pl.DataFrame | None:
        if as_text or not self._floats:
            return self._read(data, {})
        if self._whole and (cells := self._read(data, self._floats | self._whole)) is not None:
            return cells.cast(dict.fromkeys(self._whole, pl.Float64))
        cells = self._read(data, self._floats)
        if cells is None:
            self._whole = {}
            return self._read(data, {})
        is_first, self._whole = self._whole is None, {}
        for name in self._floats if is_first else ():
            values = cells[name].to_numpy()  # A Polars query for each column is slow.
            if not (np.floor(values) < values).any():
                self._whole[name] = pl.Int64
        return cells

    def _read(self, data: bytes, types: Mapping[str, type[pl.DataType]]) -> pl.DataFrame | None:
        try:
            return pl.read_csv(
                data,
                has_header=False,
                schema={**text_schema(self.width), **types},
                separator=self.dialect.separator,
                quote_char=self.dialect.quote,
                truncate_ragged_lines=False,
            )
        except pl.exceptions.PolarsError:
            return None


def _split_regular(
    text: str, line: int, parser: _Parser, is_last: bool
) -> tuple[Split, int] | None:
    """The rows and the number of the next line, or None unless every row has all its cells."""
    dialect, width = parser.dialect, parser.width
    if dialect.escape:
        return None
    data = dialect.tidy(text).encode()
    codes = np.frombuffer(data, np.uint8)
    is_line_end, quoted = codes == _LINE_FEED, None
    line_count = int(np.count_nonzero(is_line_end))
    starts = np.arange(line_count)
    if ord(dialect.quote) in data:
        if (quoted := _find_quoted(codes, dialect)) is None:
            return None
        starts = np.concatenate([[0], np.flatnonzero(~quoted[is_line_end])[:-1] + 1])
    cells = parser.parse(data, as_text=is_last)
    if cells is None or cells.height != len(starts):
        return None
    # Polars refuses a long row and pads a short one with nulls. The separators tell if it did.
    if cells.to_series(width - 1).has_nulls():
        separates = codes == ord(dialect.separator)
        count = np.count_nonzero(separates if quoted is None else separates & ~quoted)
        if count != len(starts) * (width - 1):
            return None
    block = Block(cells, line + starts)
    return Split(block, np.full(len(starts), width), np.zeros(len(starts), bool)), line + line_count


def _find_quoted(codes: np.ndarray, dialect: Dialect) -> np.ndarray | None:
    """Which bytes are inside quotes; None unless each pair of quotes is around a whole cell."""
    edges = [ord(dialect.separator), ord(dialect.quote), _LINE_FEED]
    is_quote = codes == ord(dialect.quote)
    quotes = np.flatnonzero(is_quote)
    outside_neighbours = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    if len(quotes) % 2 or not np.isin(outside_neighbours, edges).all():
        return None
    return np.logical_xor.accumulate(is_quote)
