"""Read CSV and other delimited text: find its dialect, then parse it a block at a time.

Polars parses the blocks that are regular. It pads short rows and numbers no lines, so the csv
module takes any block with something odd in it.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice, pairwise, starmap

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.findings import note
from densa.io.header import HEAD_ROWS, Header, TextRow, find_header, is_value, is_word, text_rows
from densa.io.raw_table import (
    ByteSource,
    CellBlock,
    FileOptions,
    NumberTypes,
    OddRows,
    Origin,
    RawTable,
    Record,
    TextChunk,
    check_width,
    is_large,
    text_chunks,
    text_schema,
)
from densa.io.row_filter import PaddedBlock, RowFilter, pad_records
from densa.wording import setting

BLOCK_SIZE = 1 << 22  # characters
_LINE_FEED = ord("\n")
_SEPARATORS = "\t;|,"  # of two that fit equally well, the one less likely inside a cell wins
_RARE_SEPARATORS = "^~:"
_NO_SEPARATOR = "\x1f"  # a separator that no cell holds
_WIDE_GAP = re.compile(r" *\t\s*|  +")
_TWO_NUMBERS = re.compile(r"(?<!\S)[-+]?[\d.,]+ +[-+]?[\d.,]+(?!\S)")
# One word over a date and a time, or over "3 days 04:26:07", names a lone column.
_NAME_OVER_TIMES = re.compile(
    r'\S+\n(?:""\n)*(?:[\d/.-]+|-?\d+ days?,?) \+?\d+:\d\d\S*(?: [AP]M)?\n'
)
_LINES_SEEN, _CHARACTERS_SEEN, _MAX_ALIGNED_WIDTH = 200, 1 << 19, 1000
_OPEN_QUOTE = re.compile(r'(?:^|\t)"(?:[^"]|"")*+$')
_ESCAPED_QUOTE = re.compile(r'\\"[^,;\t|\n"]')  # as database exports write one inside a cell
_TEXT_FORMULA = re.compile(r'^="(.*)"$')
_LONGEST_CELL = 1 << 24
_BY_NAME = {"tab": "\t", "\\t": "\t", "space": " ", "comma": ",", "semicolon": ";", "bar": "|"}
_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\n', re.IGNORECASE)


class UnclosedQuote(Exception):
    """The quote that opens in the record at `line` does not close where a cell ends."""

    def __init__(self, line: int, at_end_of_text: bool) -> None:
        self.line, self.at_end_of_text = line, at_end_of_text


@dataclass(frozen=True)
class Dialect:
    """How the lines of a text file split into cells."""

    separator: str  # " " stands for any run of spaces and tabs
    quote: str = '"'
    escape: str | None = None
    is_aligned: bool = False  # two or more spaces separate, and one does not
    gutters: tuple[int, ...] = ()  # and so do these places, which are blank in every line
    is_wrapped: bool = False  # a spreadsheet took each line for one cell, and quoted it

    @property
    def is_regular(self) -> bool:
        """Whether one character stands between each two cells."""
        return not (self.is_aligned or self.is_wrapped or self.separator in (" ", _NO_SEPARATOR))

    def records(self, text: str, first_line: int = 1) -> Iterator[Record]:
        lines = [line + "\n" for line in self.normalised(text).split("\n")[:-1]]
        csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_CELL))
        read = partial(
            csv.reader,
            delimiter=self.separator,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=True,
        )
        # A record that reaches the added blank line was still inside its quotes.
        reader = read([*lines, "\n"])
        start = 0
        try:
            for record in reader:
                if start == len(lines):
                    return
                if reader.line_num > len(lines):
                    raise UnclosedQuote(first_line + start, at_end_of_text=True)
                if reader.line_num > start + 1:
                    list(read(lines[start : reader.line_num], strict=True))  # raises csv.Error
                if '="' in lines[start]:  # ="007" keeps a spreadsheet from dropping the zeros
                    record = [_TEXT_FORMULA.sub(r"\1", cell) for cell in record]
                yield first_line + start, record
                start = reader.line_num
        except csv.Error:
            raise UnclosedQuote(first_line + start, at_end_of_text=False) from None

    def normalised(self, text: str) -> str:
        """The same lines, with one separator between cells and no stray quotes."""
        if self.is_wrapped:
            return "\n".join(map(_unwrapped, text.split("\n")))
        if self.is_aligned:
            return "\n".join(map(self._with_tabs, text.split("\n")))
        if self.separator == "\t" and self.quote == '"' and '"' in text and not self.escape:
            return _quote_stray_quotes(text)
        if self.separator != " ":
            return text
        if self.quote in text:
            return "\n".join(line.strip().replace("\t", " ") for line in text.split("\n"))
        return "\n".join(" ".join(line.split()) for line in text.split("\n"))

    def _with_tabs(self, line: str) -> str:
        if not self.gutters or any(line[at : at + 1].strip() for at in self.gutters):
            return _WIDE_GAP.sub("\t", line.strip())
        return "\t".join(line[a:b].strip() for a, b in pairwise([0, *self.gutters, None]))

    def first_records(self, text: str, most: int) -> list[Record]:
        """The first records of a text that may stop in the middle of one."""
        records = []
        with suppress(UnclosedQuote):
            for record in islice(self.records(text), most):
                records.append(record)
        return records


@dataclass(frozen=True)
class TextOrigin(Origin):
    header_line: int | None
    encoding: str
    dialect: Dialect
    has_row_names: bool  # which have no cell in the header


def open_delimited(
    source: ByteSource, encoding: str, head: TextChunk, options: FileOptions
) -> RawTable:
    if not head.is_last and head.text.count("\n") < 8:  # very long lines
        _check_lines(source.name, head.text.split("\n"))
        head = next(text_chunks(source, encoding, 8 * len(head.text)))
    dialect = _find_dialect(source.name, head.text, options)
    odd_rows = OddRows()
    header, has_row_names = _find_text_header(source.name, head, dialect, options, odd_rows)
    width = len(header.names)
    check_width(source.name, width)
    length = source.size
    rows = length * head.text.count("\n") // len(head.text)
    in_memory = max(8 * rows * width, length)
    # Each block costs a little for every column, so wide and large tables take larger ones.
    size = BLOCK_SIZE * min(1 + is_large(rows, in_memory) + width // 200, 16)
    if length < 2 * size:  # The first of several blocks is parsed twice, but a lone one once.
        size *= 2

    def parsed(plain: NumberTypes) -> Iterator[tuple[PaddedBlock, bool, bool]]:
        """Every row, in blocks, each with whether it is the first and the last."""
        line, unfinished = header.first_data_line, ""
        parser = _PolarsParser(dialect, width, plain)
        for chunk in text_chunks(source, encoding, size, skip=line - 1):
            text, is_first = unfinished + chunk.text, line == header.first_data_line
            if not dialect.escape and (regular := parser.parse(text, line, chunk.is_last)):
                (padded, line), unfinished = regular, ""
            else:
                records, unfinished = _whole_records(
                    source.name, text, line, dialect, chunk.is_last
                )
                padded = pad_records(records, width)
                line += text.count("\n") - unfinished.count("\n")
            yield padded, is_first, chunk.is_last

    row_filter = RowFilter(
        source.name, header.names, odd_rows, lambda: (padded.block for padded, _, _ in parsed({}))
    )

    def blocks(plain: NumberTypes) -> Iterator[CellBlock]:
        return starmap(row_filter.data_rows, parsed(plain))

    origin = TextOrigin(source, header.line, encoding, dialect, has_row_names)
    table = RawTable(source.name, header.names, blocks, odd_rows, dialect.separator, origin=origin)
    return replace(table, likely_rows=rows, size=in_memory)


def _find_text_header(
    name: str, head: TextChunk, dialect: Dialect, options: FileOptions, odd_rows: OddRows
) -> tuple[Header, bool]:
    """Also whether the rows begin with names that the header leaves out."""
    records = dialect.first_records(head.text, HEAD_ROWS + head.text.count("\n#"))  # and comments
    if len(records) < 3:  # An unclosed quote may have cut them short, which is an error.
        _whole_records(name, head.text, 1, dialect, head.is_last)
    if dialect.separator == " ":
        for _, cells in records:  # The mark of a comment is no cell of its own.
            if cells[:1] in (["#"], ["%"]):
                cells[:2] = [" ".join(cells[:2])]
    rows = text_rows(records)
    header = find_header(name, rows, options, odd_rows)
    data = [row for row in rows if row.line >= header.first_data_line]
    may_be_from_r = dialect.separator != "," or re.match(r'"[^\n]*\n"', head.text)
    if _begin_with_row_names(data, len(header.names), bool(may_be_from_r)):
        note("reading", "the header is one name short, so the first column has none")
        return header._replace(names=["", *header.names]), True
    return header, False


def _begin_with_row_names(rows: list[TextRow], names: int, may_be_from_r: bool) -> bool:
    """R writes no name above its row names, nor do some archives above a label."""
    if any(len(row.cells) != names + 1 for row in rows):
        return False
    if may_be_from_r and len({row.cells[0] for row in rows}) == len(rows):
        return True
    # With points in the numbers, no decimal comma has made the extra cell.
    labelled = all(is_word(row.cells[0]) and not any(map(is_word, row.cells[1:])) for row in rows)
    return labelled and names > 2 and all(sum("." in c for c in row.cells) > 1 for row in rows[:5])


def _whole_records(
    name: str, text: str, line: int, dialect: Dialect, is_last: bool
) -> tuple[list[Record], str]:
    """The whole records in the text, and the text of one that goes on in the next chunk."""
    records = []
    try:
        for record in dialect.records(text, line):
            records.append(record)
    except UnclosedQuote as quote:
        rest = text.split("\n", quote.line - line)[-1]
        if is_last and dialect.separator == "\t" and "\n" not in rest.rstrip():
            return [*records, (quote.line, rest.rstrip("\n").split("\t"))], ""  # the quote is text
        if is_last or not quote.at_end_of_text:
            raise DensaError(
                f"line {quote.line} of {name} opens a quote that does not close at the end of "
                'its cell. Close it, and write a quote inside a cell as "".'
            ) from None
        return records, rest
    return records, ""


class _PolarsParser:
    def __init__(self, dialect: Dialect, width: int, plain: NumberTypes) -> None:
        self._dialect, self._width = dialect, width
        self._types = {str(position): dtype for position, dtype in plain.items()}

    def parse(self, text: str, line: int, is_last: bool) -> tuple[PaddedBlock, int] | None:
        """The rows and the number of the next line, or None unless every row has all its cells."""
        dialect, width = self._dialect, self._width
        data = (text := dialect.normalised(text)).encode()
        codes, quoted = np.frombuffer(data, np.uint8), None
        pieces = np.array_split(codes, 1 + (len(codes) >> 18))  # They stay in the cache.
        line_count = sum(int(np.count_nonzero(piece == _LINE_FEED)) for piece in pieces)
        starts = np.arange(line_count)
        if ord(dialect.quote) in data:
            if (quoted := _find_quoted(codes, dialect)) is None:
                return None
            starts = np.concatenate([[0], np.flatnonzero(~quoted[codes == _LINE_FEED])[:-1] + 1])
        if pl.Int64 in self._types.values() and self._has_leading_zeros(text):
            # Polars would drop them, so whole numbers are taken as text from now on.
            self._types = {name: own for name, own in self._types.items() if own != pl.Int64}
        cells = self._read(data, {}) if is_last else self._read_typed(data)  # A footer is text.
        if cells is None or cells.height != len(starts):
            return None
        # Polars refuses a long row and pads a short one with nulls. The separators tell if it did.
        if cells.to_series(width - 1).has_nulls():
            separates = codes == ord(dialect.separator)
            count = np.count_nonzero(separates if quoted is None else separates & ~quoted)
            if count != len(starts) * (width - 1):
                return None
        lengths, overflows = np.full(len(starts), width), np.zeros(len(starts), bool)
        return PaddedBlock(CellBlock(cells, line + starts), lengths, overflows), line + line_count

    def _has_leading_zeros(self, text: str) -> bool:
        edge = rf"[\x{{{ord(self._dialect.separator):x}}}\n\t {self._dialect.quote}]"
        return pl.Series(["\n" + text]).str.contains(f"{edge}0[0-9]+{edge}")[0]

    def _read_typed(self, data: bytes) -> pl.DataFrame | None:
        cells = self._read(data, self._types)
        if cells is None and self._types and (cells := self._read(data, {})) is not None:
            # One odd cell fails a whole block, so its column is taken as text from now on.
            # If every column has one, the cause is a row, such as a second header.
            self._types = {
                name: dtype
                for name, dtype in self._types.items()
                if cells[name].cast(dtype, strict=False).null_count() == cells[name].null_count()
            } or self._types
        return cells

    def _read(self, data: bytes, types: Mapping[str, type[pl.DataType]]) -> pl.DataFrame | None:
        quote = self._dialect.quote
        with suppress(pl.exceptions.PolarsError):
            return pl.read_csv(
                data,
                has_header=False,
                schema={**text_schema(self._width), **types},
                separator=self._dialect.separator,
                quote_char=quote if ord(quote) in data else None,  # None is quicker.
                truncate_ragged_lines=False,
            )
        return None


def _find_quoted(codes: np.ndarray, dialect: Dialect) -> np.ndarray | None:
    """Which bytes are inside quotes; None unless each pair of quotes is around a whole cell."""
    edges = [ord(dialect.separator), ord(dialect.quote), _LINE_FEED]
    is_quote = codes == ord(dialect.quote)
    quotes = np.flatnonzero(is_quote)
    outside_neighbours = np.concatenate([codes[quotes[::2] - 1], codes[quotes[1::2] + 1]])
    if len(quotes) % 2 or not np.isin(outside_neighbours, edges).all():
        return None
    return np.logical_xor.accumulate(is_quote)


def _unwrapped(line: str) -> str:
    return line[1:-1].replace('""', '"') if re.fullmatch(r'"(?:[^"]|"")*+"', line) else line


def _quote_stray_quotes(text: str) -> str:
    """Most programs that write tabs quote nothing, so in a whole row an open quote is text."""
    lines = text.split("\n")
    tabs = [line.count("\t") for line in lines[:-1]]
    usual = Counter(tabs).most_common(1)[0][0]
    is_open = False
    for at, line in enumerate(lines[:-1]):
        if line.count('"') % 2 == 0:
            continue
        if is_open or not _OPEN_QUOTE.search(line):
            is_open = False
        elif usual > 0 and tabs[at : at + 2] == [usual, usual]:
            cells = line.replace('"', '""').split("\t")
            lines[at] = "\t".join(f'"{cell}"' if '"' in cell else cell for cell in cells)
        else:
            is_open = True
    return "\n".join(lines)


def _check_lines(name: str, lines: list[str]) -> None:
    """Refuse too many columns before splitting any line."""
    most = max(line.count(mark) for line in lines[:_LINES_SEEN] for mark in _SEPARATORS)
    check_width(name, most + 1)
    if not any(mark in lines[0] for mark in _SEPARATORS):
        check_width(name, len(lines[0].split()))


def _find_dialect(name: str, text: str, options: FileOptions) -> Dialect:
    _check_lines(name, lines := text.split("\n"))
    content = [line for line in lines if line.strip() and not line.startswith(("#", "%", "```"))]
    sample = "\n".join((content or lines)[:_LINES_SEEN]) + "\n"
    sample = sample[: sample.find("\n", _CHARACTERS_SEEN) + 1 or None]
    escape = "\\" if _ESCAPED_QUOTE.search(sample) else None
    dialect = Dialect(",", _find_quote(sample), escape)
    if options.separator is not None:
        return replace(dialect, separator=_given_separator(options.separator))
    if declared := _SEP_LINE.match(text):
        return replace(dialect, separator=declared[1])
    if options.expected and lines[0].strip(' "') in options.expected:
        return replace(dialect, separator=_NO_SEPARATOR)  # a lone column, whatever its cells hold
    dialect = replace(dialect, separator=_find_separator(sample, dialect))
    return _rare_dialect(dialect, sample) or dialect


def _rare_dialect(usual: Dialect, sample: str) -> Dialect | None:
    """A rarer dialect in which every line splits alike, if they do not in the usual one."""
    widths = _widths(sample, usual)
    if widths != {1} and (usual.separator != " " or len(widths) == 1):
        return None
    rare = [Dialect("\t", is_aligned=True)]
    if "  " in sample and len(gutters := _find_gutters(sample)) > 1:
        rare.append(Dialect("\t", is_aligned=True, gutters=gutters))
    rare = [dialect for dialect in rare if not _TWO_NUMBERS.search(dialect.normalised(sample))]
    first = sample.partition("\n")[0]
    if widths == {1} and not is_value(first.strip('"')):
        rare += [replace(usual, separator=mark) for mark in _RARE_SEPARATORS]
        if first.startswith('"'):
            rare += [Dialect(mark, is_wrapped=True) for mark in _SEPARATORS]
    found = {dialect: _widths(sample, dialect) for dialect in rare}
    even = [dialect for dialect in rare if len(found[dialect]) == 1 and found[dialect] != {1}]
    return max(even, key=lambda dialect: min(found[dialect]), default=None)


def _find_gutters(sample: str) -> tuple[int, ...]:
    """The places that are blank in every line, before each cell of the first line."""
    first, *others = lines = sample.split("\n")[:-1]
    if max(map(len, lines)) > _MAX_ALIGNED_WIDTH:
        return ()
    below = {at for line in others for at, mark in enumerate(line) if mark != " "}
    filled = below | {at for at, mark in enumerate(first) if mark != " "}
    starts = [at for at in sorted(filled) if at - 1 not in filled]
    strips = [range(a, b) for a, b in pairwise([*starts, _MAX_ALIGNED_WIDTH])]
    gutters = []
    for left, right in pairwise(strips):
        # One space beside a word with nothing under it is inside a name.
        in_name = right.start - 2 in filled and (below.isdisjoint(left) or below.isdisjoint(right))
        if first[right.start : right.stop].strip() and not in_name:
            gutters.append(right.start - 1)
    return tuple(gutters)


def _widths(sample: str, dialect: Dialect) -> set[int]:
    return {len(cells) for _, cells in dialect.first_records(sample, _LINES_SEEN) if cells}


def _given_separator(given: str) -> str:
    separator = _BY_NAME.get(given.lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator in "\"'\\\r\n":
        raise DensaError(
            f'{setting("separator")} takes one character, "tab" or "space", not "{given}".'
        )
    return separator


def _find_separator(sample: str, dialect: Dialect) -> str:
    scores = {s: _consistency(sample, replace(dialect, separator=s)) for s in _SEPARATORS + " "}
    best = max(_SEPARATORS, key=scores.__getitem__)
    other = max(_SEPARATORS.replace(",", ""), key=scores.__getitem__)
    if best == "," and scores[other] >= 0.7 and _commas_are_in_numbers(sample, other):
        return other
    # Spaces are in many cells, so they separate only where nothing else does.
    others_fail = scores[best] < 0.5 or (best == "," and _commas_are_in_numbers(sample, " "))
    if scores[" "] >= 0.7 and scores[" "] > scores[best] and others_fail:
        return _NO_SEPARATOR if _NAME_OVER_TIMES.match(sample) else " "
    lined_up = re.search(r"\d  +[-\d]", sample) or ("\t\t" in sample and scores[best] < 1)
    return " " if best == "\t" and lined_up and scores[" "] == 1 else best


def _commas_are_in_numbers(sample: str, separator: str) -> bool:
    cells = sample.replace("\n", separator).split(separator)
    return all(is_value(cell.strip()) for cell in cells if "," in cell)


def _consistency(sample: str, dialect: Dialect) -> float:
    """Near 1 if every line splits, and into the same number of cells; 0 if none splits."""
    records = [cells for _, cells in dialect.first_records(sample, _LINES_SEEN)]
    counts = Counter(len(cells) for cells in records if len(cells) > 1)
    if not counts:
        return 0.0
    agreeing = max(counts.values()) / len(records)
    if dialect.separator == " ":
        return agreeing
    # Rows that omit their empty cells disagree, but all of them still split.
    return 0.5 * agreeing + 0.5 * counts.total() / len(records)


def _find_quote(sample: str) -> str:
    single = re.findall(r"(?:^|[,;\t|] ?)'[^'\n]*'(?=[,;\t|]|$)", sample, re.MULTILINE)
    mostly_quotes = 2 * len(single) >= 0.9 * sample.count("'")
    return "'" if len(single) >= 2 and mostly_quotes and '"' not in sample else '"'
