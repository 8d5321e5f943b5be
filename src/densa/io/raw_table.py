"""What the reader of every format takes and returns: a file's bytes, and a raw table."""

import codecs
import io
import math
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl

from densa import limits
from densa.errors import DensaError
from densa.findings import note, warn
from densa.io.unpacking import damaged, unpacked
from densa.wording import file_name, setting

ENCODINGS = ["utf_8", "utf_16", "cp1252"]
MAX_LINE = 1 << 26  # characters
_LOOK_AHEAD = 1 << 16
_SIZE_SAMPLE = 1 << 24
_SECTOR, _DOS_RECORD = 512, 128  # bytes
_ZEROS = re.compile(r"\0\0+")

Record = tuple[int, list[str]]  # the line on which a row begins, and its cells
NumberTypes = Mapping[int, Any]  # by a column's position, pl.Int64 or pl.Float64


@dataclass(frozen=True)
class ByteSource:
    """Bytes that can be read from the start as often as needed."""

    name: str
    content: Path | bytes

    @property
    def is_packed(self) -> bool:
        with self._open_as_stored() as stored:
            return unpacked(self.name, stored) is not stored

    @property
    def size(self) -> int:
        """In bytes once unpacked, estimated from how well the start is compressed."""
        size = len(self.content) if isinstance(self.content, bytes) else self.content.stat().st_size
        with self._open_as_stored() as stored, unpacked(self.name, stored) as stream:
            if stream is stored:
                return size
            start, count = stored.tell(), len(stream.read(_SIZE_SAMPLE))
            return count if count < _SIZE_SAMPLE else size * count // (stored.tell() - start)

    def open(self) -> BinaryIO:
        with ExitStack() as on_error:
            stream = unpacked(self.name, on_error.enter_context(self._open_as_stored()))
            on_error.pop_all()
        return stream

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()

    def _open_as_stored(self) -> BinaryIO:
        if isinstance(self.content, bytes):
            return io.BytesIO(self.content)
        return self.content.open("rb")


class TextChunk(NamedTuple):
    """Whole lines of text, each ending in a line feed."""

    text: str
    is_last: bool


def find_encoding(source: ByteSource, given: str | None) -> str:
    if given is not None:
        try:
            "".encode(given)
        except LookupError:
            raise DensaError(
                f'unknown {setting("encoding")} "{given}". Try cp1250 or shift_jis.'
            ) from None
        return codecs.lookup(given).name
    if not (sample := _non_ascii_sample(source)):
        return "utf_8"
    from charset_normalizer import from_bytes  # slow to import

    # No threshold: tables of codes and signs look like noise to a test that is made for prose.
    matches = from_bytes(sample, cp_isolation=ENCODINGS, threshold=math.inf)
    possible = {name for match in matches for name in match.could_be_from_charset}
    if not possible:
        raise binary_file_error(source.name)
    return min(possible, key=ENCODINGS.index)


def _non_ascii_sample(source: ByteSource) -> bytes:
    """The first part that is not plain ASCII, ending on a whole character."""
    with source.open() as stream:
        while (chunk := stream.read(1 << 18)) and chunk.isascii():
            pass
        while chunk and chunk[-1] >= 0x80 and len(chunk) < 1 << 19 and (more := stream.read(2)):
            chunk += more
    return chunk


def text_chunks(source: ByteSource, encoding: str, size: int, skip: int = 0) -> Iterator[TextChunk]:
    """The text after `skip` lines, about `size` characters at a time.

    The last chunk takes in a short remainder, so it holds all of the notes under a table.
    """
    with io.TextIOWrapper(source.open(), encoding) as stream:
        try:
            for _ in range(skip):
                stream.readline()
            ahead = "" if skip else stream.read(1).lstrip("\ufeff")
            while True:
                text, rest_of_line = stream.read(size), stream.readline(MAX_LINE)
                if len(rest_of_line) == MAX_LINE:
                    _check_zeros(source.name, rest_of_line[-_SECTOR:])
                    raise DensaError(
                        f"{source.name} has a line of over {MAX_LINE:,} characters, "
                        "which is the limit."
                    )
                text, ahead = "".join([ahead, text, rest_of_line]), stream.read(_LOOK_AHEAD)
                if is_last := len(ahead) < _LOOK_AHEAD:
                    text = _without_padding(source, text + ahead).removesuffix("\n") + "\n"
                _check_zeros(source.name, text)
                yield TextChunk(text, is_last)
                if is_last:
                    return
        except UnicodeError:
            raise DensaError(
                f"{source.name} is not {encoding.replace('_', '-')} text throughout. "
                f"Name its encoding with {setting('encoding')}."
            ) from None


def _without_padding(source: ByteSource, text: str) -> str:
    """DOS ends a file with a mark, and may fill its last record. Other zeros are lost rows."""
    content = text.rstrip("\0")
    if (zeros := len(text) - len(content)) > 1:
        *lines, rest = content.removesuffix("\x1a").rsplit("\n", 20)
        is_under_a_row = zeros < min(map(len, lines), default=0)
        fills_record = zeros < _SECTOR and source.size % _DOS_RECORD == 0
        if not content.endswith("\x1a") and (rest or not (is_under_a_row or fills_record)):
            raise damaged(source.name, "it ends in binary zeros")
    return content.rstrip("\x1a\0")


def _check_zeros(name: str, text: str) -> None:
    """A crash or a broken download leaves zero bytes. Some exports pad their cells with them."""
    runs = list(_ZEROS.finditer(text)) if "\0" in text else []
    for run in runs:
        ends_cell = not re.match(r"[\w.-]", text[run.end() : run.end() + 1])
        if not ends_cell or len(run[0]) >= (_SECTOR if len(runs) > 2 else 8):
            raise damaged(name, "it has binary zeros in place of text")


def binary_file_error(name: str) -> DensaError:
    return DensaError(
        f"{name} is a binary file, not a table that densa reads, such as CSV, xlsx or Parquet. "
        f"If it is text, name its encoding with {setting('encoding')}."
    )


class NoRows(DensaError):
    """A file is empty, or all header. In a folder, such a file is skipped."""


@dataclass(frozen=True)
class FileOptions:
    """What the user, or a model, knows about a file. None means that the file decides."""

    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    header: bool | None = None
    # The column names that a model looks for; empty if it was trained without any.
    expected: tuple[str, ...] | None = None
    categories: tuple[str, ...] | None = None  # those of them that it reads as categories
    numbers: tuple[str, ...] = ()  # and as numbers
    is_part: bool = False  # of a table in several files


class CellBlock(NamedTuple):
    """Consecutive rows, and the line of the file on which each begins."""

    cells: pl.DataFrame
    lines: np.ndarray
    weights: np.ndarray | None = None  # of the rows; ARFF always has them, and nothing else does


@dataclass
class OddRows:
    """Adds up over the blocks of a table. Reading twice adds nothing."""

    # The lines of each kind of row that was left out.
    skipped: defaultdict[str, set[int]] = field(default_factory=lambda: defaultdict(set))
    ragged: dict[int, int] = field(default_factory=dict)  # line -> its number of cells


@dataclass(frozen=True)
class Origin:
    """Where a table stands in its file, for the formats that can be copied with changes."""

    source: ByteSource


@dataclass(frozen=True)
class RawTable:
    """A table whose columns have no kinds yet. Each `blocks(plain)` reads from the top.

    Cells are text unless the format has types. The `plain` columns may come in their types,
    in any block where all their cells are unformatted numbers.
    """

    name: str
    header: list[str]  # "" where a column has no name
    blocks: Callable[[NumberTypes], Iterator[CellBlock]]
    odd_rows: OddRows = field(default_factory=OddRows)
    separator: str | None = None
    target: str | None = None
    likely_rows: int = 0  # for text, estimated from the first lines
    size: int = 0  # likewise: bytes in memory, at 8 a cell or the length of the text
    is_joined: bool = False  # from several files
    types: pl.Schema | None = None  # if the format states them
    origin: Origin | None = None
    # Of a workbook: the positions of the columns whose formulas read the column at this position,
    # each with whether that is certain.
    calculated_from: Callable[[int], dict[int, bool]] | None = None

    @property
    def is_large(self) -> bool:
        return is_large(self.likely_rows, self.size)

    @property
    def unit(self) -> str:
        return "line" if self.separator and not self.is_joined else "row"

    def tell_of_rows(self) -> None:
        """Of those that were left out or ragged, once all have been read."""
        skipped = [(what, lines) for what, lines in self.odd_rows.skipped.items() if lines]
        for what, lines in sorted(skipped, key=lambda item: min(item[1])):
            note("rows_left_out", f"left out {what} ({self._listed_lines(lines)})")
        if ragged := self.odd_rows.ragged:
            first = min(ragged)
            others = f" ({len(ragged):,} rows are ragged: {self._listed_lines(ragged)})"
            warn(
                "ragged_rows",
                f"line {first} of {file_name(self.name)} has {ragged[first]} cells, not "
                f"{len(self.header)}{others if len(ragged) > 1 else ''}; cells are read from the "
                "left, and those that a row lacks count as missing.",
            )

    def _listed_lines(self, lines: Collection[int]) -> str:
        shown = ", ".join(map(str, sorted(lines)[:5]))
        more = f" and {len(lines) - 5:,} more" if len(lines) > 5 else ""
        return f"{self.unit}{'s' if len(lines) > 1 else ''} {shown}{more}"


def whole_table(name: str, header: list[str], cells: pl.DataFrame) -> RawTable:
    """Of a format that is read into memory all at once."""
    block = CellBlock(cells, np.arange(1, cells.height + 1))
    return RawTable(name, header, lambda _: iter([block]), types=cells.schema)


def with_one_decimal_mark(text: pl.Series, is_number: pl.Series) -> pl.Series:
    """For a column of both numbers and text. Beside "20,5", 12.125 would pass for thousands."""
    if text.filter(~is_number).str.contains(r"\d,(?:\d\d?|\d{4,})(?:$|[^\d,])").any():
        return text.str.replace(".", ",", literal=True).zip_with(is_number, text)
    return text


def is_large(rows: int, size: int) -> bool:
    return size >= limits.LARGE_BYTES and rows >= limits.LARGE_ROWS


def text_schema(width: int) -> dict[str, type[pl.DataType]]:
    return {str(position): pl.String for position in range(width)}


def check_width(name: str, columns: int) -> None:
    if columns > limits.MAX_COLUMNS:
        raise DensaError(
            f"{name} has {columns:,} columns, and the limit is {limits.MAX_COLUMNS:,}. "
            "If its rows and columns are swapped, transpose it."
        )
