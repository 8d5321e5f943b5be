"""CSV and its kin, a block at a time.

Polars parses the blocks that are regular. It pads short rows and numbers no lines, so the csv
module takes any block with something odd in it.
"""

import re
from collections.abc import Collection, Iterator
from contextlib import suppress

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
        for passage in passages(source, encoding, size, skip=line - 1):
            text, is_first = unfinished + passage.text, line == layout.first_line
            regular = _split_regular(text, line, dialect, width, () if passage.is_last else plain)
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
        if is_last or not quote.ran_out:
            raise DensaError(
                f"line {quote.line} of {name} opens a quote that does not close at the end of "
                'its cell. Close it, and write a quote inside a cell as "".'
            ) from None
        return records, text.split("\n", quote.line - line)[-1]
    return records, ""


def _split_regular(
    text: str, line: int, dialect: Dialect, width: int, plain: Collection[int]
) -> tuple[Split, int] | None:
    """The rows and the number of the next line, or None unless every row has `width` cells."""
    if dialect.escape:
        return None
    data = dialect.tidy(text).encode()
    shape = _count_rows(data, dialect)
    if shape is None:
        return None
    starts, separators, line_count = shape
    if separators != len(starts) * (width - 1):
        return None
    # Polars refuses a long row, so with the right number of separators none is short.
    cells = _parse(data, dialect, width, plain)
    if cells is None or cells.height != len(starts):
        return None
    block = Block(cells, line + starts)
    return Split(block, np.full(len(starts), width), np.zeros(len(starts), bool)), line + line_count


def _count_rows(data: bytes, dialect: Dialect) -> tuple[np.ndarray, int, int] | None:
    """The line that each row starts on, the separators and the lines; None if quotes are odd."""
    codes = np.frombuffer(data, np.uint8)
    separator, quote = ord(dialect.separator), ord(dialect.quote)
    if quote not in data:
        lines = int(np.count_nonzero(codes == _LINE_FEED))
        return np.arange(lines), int(np.count_nonzero(codes == separator)), lines
    is_quote = codes == quote
    quotes = np.flatnonzero(is_quote)
    outside_neighbours = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    if len(quotes) % 2 or not np.isin(outside_neighbours, [separator, quote, _LINE_FEED]).all():
        return None
    quoted = np.logical_xor.accumulate(is_quote)
    ends_a_row = ~quoted[codes == _LINE_FEED]
    starts = np.concatenate([[0], np.flatnonzero(ends_a_row)[:-1] + 1])
    return starts, int(np.count_nonzero((codes == separator) & ~quoted)), len(ends_a_row)


def _parse(
    data: bytes, dialect: Dialect, width: int, plain: Collection[int]
) -> pl.DataFrame | None:
    as_text = text_schema(width)
    with_floats = as_text | {str(position): pl.Float64 for position in plain}
    for schema in [with_floats, as_text] if plain else [as_text]:
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data,
                has_header=False,
                schema=schema,
                separator=dialect.separator,
                quote_char=dialect.quote,
                truncate_ragged_lines=False,
            )
    return None
