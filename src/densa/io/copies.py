"""Copy a table's file with some cells filled in and some columns added, and all else as it was."""

import codecs
import io
import json
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import polars as pl
from polars.datatypes import IntegerType

from densa.findings import warn
from densa.io.delimited import Dialect, TextOrigin
from densa.io.edits import Edits
from densa.io.parquet import ParquetOrigin, parquet_file
from densa.io.raw_table import ByteSource, RawTable
from densa.io.workbook import SheetOrigin
from densa.io.workbook_copy import WorkbookCopy, editable_suffix
from densa.io.writing import escaped, has_types, restored, table_writer

_LINE = re.compile(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
_PACKED = re.compile(r"\.(?:gz|bz2|xz|zip)$")
_SPARK_SCHEMA = b"org.apache.spark.sql.parquet.row.metadata"


class FileCopy(NamedTuple):
    """Made before any work, and written after it."""

    write: Callable[[Edits, BinaryIO], None]
    fixed_rows: np.ndarray = np.empty(0, int)  # whose cell must stay, even if it reads as missing


def file_copy(
    raw: RawTable, cells: pl.DataFrame, lines: np.ndarray, position: int, out: str | Path
) -> FileCopy:
    """A copy in the file's own format if `out` has a name of that format, and else a plain table.

    `position` is that of the column to fill. This warns of whatever the copy will not keep.
    """
    origin, suffix = raw.origin, Path(out).suffix.lower()
    is_alike = suffix == Path(_PACKED.sub("", raw.name.lower())).suffix
    lost = "titles, notes or formats"
    if isinstance(origin, TextOrigin) and origin.dialect.is_regular:
        usual = ".tsv" if origin.dialect.separator == "\t" else ".csv"
        if suffix in ("", ".txt", usual) or (is_alike and not has_types(out)):
            return FileCopy(partial(_copy_text, origin, lines, position))
    elif isinstance(origin, SheetOrigin):
        lost = "other sheets, titles, formulas or formats"
        if suffix == (own_suffix := editable_suffix(origin.source)):
            workbook = WorkbookCopy(origin, lines, position)
            workbook.check()
            return FileCopy(workbook.write, workbook.fixed_rows())
        lost += f". To keep them, {'write' if own_suffix else 'save it as'} {own_suffix or '.xlsx'}"
    elif isinstance(origin, ParquetOrigin) and suffix in (".parquet", ".pq"):
        return FileCopy(partial(_copy_parquet, origin.source, cells.to_series(position), position))
    table_writer(out)  # An unknown format is refused now.
    warn(
        "plain_copy",
        f"{out} will hold the rows of {raw.name} as a plain table, without any {lost}.",
    )
    return FileCopy(partial(_copy_rows, raw, cells, position, out))


def _copy_text(
    origin: TextOrigin, lines: np.ndarray, position: int, edits: Edits, stream: BinaryIO
) -> None:
    """Every character of the file stays, in its encoding, but those of the cells to fill."""
    data = origin.source.read()
    encoding = _keeping_the_mark(origin.encoding, data)
    text = data.decode(encoding)
    body = text.lstrip("\ufeff").rstrip("\x1a\0")
    before, _, after = text.partition(body)
    encoder = codecs.getincrementalencoder(encoding)("replace")
    for pieces in ([before], _edited(body, origin, lines, position, edits), [after]):
        stream.writelines(map(encoder.encode, pieces))
    stream.write(encoder.encode("", final=True))


def _edited(
    text: str, origin: TextOrigin, lines: np.ndarray, position: int, edits: Edits
) -> Iterator[str]:
    dialect, width = origin.dialect, len(edits.names)
    starts = [0, 0, *accumulate(len(line[0]) for line in _LINE.finditer(text))]  # by line
    split = partial(_split, _cell_pattern(dialect), text)
    # A row of data ends before the next one, whatever stray quotes it holds.
    row_starts = [starts[line] for line in lines.tolist()]
    row_ends = dict(zip(row_starts, [*row_starts[1:], len(text)], strict=True))
    new_cells = dict(zip(edits.rows.tolist(), edits.added_text(), strict=True))
    filled = {row_starts[row]: (i, new) for i, (row, new) in enumerate(new_cells.items())}
    header_start = starts[origin.header_line] if origin.header_line else -1
    at, blank = 0, [""] * edits.added.width
    while at < len(text):
        bound = row_ends.get(at, row_starts[0] if at < row_starts[0] else _line_end(text, at))
        cells, end = split(at, bound)
        if at in filled:
            i, new = filled[at]
            cells += [""] * (width - len(cells))
            example = row_starts[edits.examples[i]]
            model = split(example, row_ends[example])[0][position]
            cells[position] = _cell(edits, i, model, dialect)
            cells[width:width] = _quoted(new, dialect)
        elif at == header_start:
            named = width - origin.has_row_names
            cells += [""] * (named - len(cells))
            cells[named:named] = _quoted(edits.added.columns, dialect)
        elif len(cells) >= width > 1:
            cells[width:width] = blank
        elif at in row_ends and len(cells) < width:
            cells += [""] * (width - len(cells)) + blank
        at = _line_end(text, end)
        yield dialect.separator.join(cells) + text[end:at]


def _cell(edits: Edits, i: int, model: str, dialect: Dialect) -> str:
    """With the padding and the quotes of the `model` cell."""
    bare = model.strip()
    is_quoted = len(bare) > 1 and bare[0] == bare[-1] == dialect.quote
    if edits.amounts is not None:
        cell = edits.spell(edits.amounts[i])
        if is_quoted:  # The padding of an accounting format is inside the quotes.
            cell = bare[1:-1].replace(bare[1:-1].strip(), cell)
        if dialect.separator in cell or (is_quoted and dialect.separator not in bare):
            return _in_quotes(cell if is_quoted else model.replace(bare, cell), dialect)
        return model.replace(bare, cell)
    label = bare[1:-1] if is_quoted else bare
    # ="007" is how a spreadsheet is told to keep zeros. +ve and -ve run nothing.
    if re.fullmatch(r'="[^"]*"|[+-][\w .]*', label):
        return model
    return model.replace(label, escaped(pl.Series([label]))[0], 1)


def _keeping_the_mark(encoding: str, data: bytes) -> str:
    """The codec that takes a byte order mark for a character, and so writes it back as it was."""
    name = codecs.lookup(encoding).name.removesuffix("-sig")
    if name in ("utf-16", "utf-32"):
        return name + ("-be" if data.startswith((b"\xfe\xff", b"\0")) else "-le")
    return name


def _cell_pattern(dialect: Dialect) -> re.Pattern[str]:
    """A cell, which may be empty, and any separator after it."""
    separator, quote = re.escape(dialect.separator), dialect.quote
    pair, escape = (r"\\.|", r"\\") if dialect.escape else ("", "")
    quoted = f" *{quote}(?:{pair}[^{quote}{escape}]++|{quote}{quote})*+{quote}"
    cell = rf"(?:{quoted})?(?:{pair}[^{separator}\r\n{escape}]++)*+"
    return re.compile(f"({cell})({separator})?", re.DOTALL)


def _split(cell: re.Pattern[str], text: str, start: int, bound: int) -> tuple[list[str], int]:
    """The cells of the record at `start`, exactly as they are written, and where the last ends."""
    cells = []
    for found in cell.finditer(text, start, bound):
        cells.append(found[1])
        if not found[2]:
            break
    return cells, found.end()


def _line_end(text: str, at: int) -> int:
    return line.end() if (line := _LINE.match(text, at)) else at


def _quoted(cells: Iterable[str], dialect: Dialect) -> list[str]:
    special = {dialect.separator, dialect.quote, dialect.escape, "\r", "\n"}
    safe = escaped(pl.Series(list(cells), dtype=pl.String))
    return [cell if special.isdisjoint(cell) else _in_quotes(cell, dialect) for cell in safe]


def _in_quotes(cell: str, dialect: Dialect) -> str:
    quote, escape = dialect.quote, dialect.escape
    cell = cell.replace(escape, escape * 2) if escape else cell
    return quote + cell.replace(quote, (escape or quote) + quote) + quote


def _copy_parquet(
    source: ByteSource, cells: pl.Series, position: int, edits: Edits, stream: BinaryIO
) -> None:
    """Through pyarrow, as Polars would change some types and drop pandas' metadata."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    stored = ByteSource(source.name, source.read())
    with parquet_file(stored) as file:
        table, codec = file.read(), file.metadata.row_group(0).column(0).compression
        leaves = [file.schema.column(at) for at in range(file.metadata.num_columns)]
    if has_int96 := any(leaf.physical_type == "INT96" for leaf in leaves):
        table = _with_nanoseconds(table, pq.ParquetFile(pa.BufferReader(stored.content)).read())
    field, old = table.field(position), table.column(position)
    pool = old
    if edits.amounts is not None:
        amounts = _amounts(cells, edits).to_arrow().cast(field.type, safe=False)
        pool = pa.chunked_array([*old.chunks, amounts])
    if pa.types.is_string_view(field.type):  # `take` has no kernel for views.
        pool = pool.cast(pa.large_string())
    new = pool.take(_sources(edits, len(old))).cast(field.type)
    table = table.set_column(position, field, new)
    for column in edits.added_to_every_row(len(old)):
        table = table.append_column(column.name, column.to_arrow())
    pq.write_table(
        table.replace_schema_metadata(_with_schemas(table.schema.metadata or {}, edits.added)),
        stream,
        compression="none" if codec == "UNCOMPRESSED" else codec,
        use_deprecated_int96_timestamps=has_int96
        and not any(leaf.logical_type.type == "TIMESTAMP" for leaf in leaves),
    )


def _with_nanoseconds(coarse: Any, fine: Any) -> Any:
    """INT96 times are read in microseconds, which reach the year 9999. A column that nanoseconds
    can hold is taken from the `fine` table, to lose no digit."""
    for at, field in enumerate(coarse.schema):
        if fine.field(at).type != field.type:
            cells = fine.column(at)
            if cells.cast(field.type, safe=False).equals(coarse.column(at)):
                coarse = coarse.set_column(at, fine.field(at), cells)
    return coarse


def _with_schemas(metadata: dict[bytes, bytes], added: pl.DataFrame) -> dict[bytes, bytes]:
    """Spark and Avro read only the columns that their own schemas list. Spark's gains the new
    ones. Avro's cannot hold every name, and without it Avro takes the file's."""
    kept = {key: value for key, value in metadata.items() if not key.endswith(b"avro.schema")}
    try:
        schema = json.loads(kept[_SPARK_SCHEMA])
        for cells in added:
            kind = {pl.Boolean: "boolean", pl.String: "string"}.get(type(cells.dtype), "double")
            new = {"name": cells.name, "type": kind, "nullable": True, "metadata": {}}
            schema["fields"].append(new)
        kept[_SPARK_SCHEMA] = json.dumps(schema).encode()
    except (KeyError, TypeError, ValueError):
        kept.pop(_SPARK_SCHEMA, None)
    return kept


def _copy_rows(
    raw: RawTable,
    cells: pl.DataFrame,
    position: int,
    out: str | Path,
    edits: Edits,
    stream: BinaryIO,
) -> None:
    """The rows alone, in another format."""
    columns, write_table = cells.get_columns(), table_writer(out)
    pool = columns[position]
    if edits.amounts is not None:
        amounts = _amounts(pool, edits)
        pool = pl.concat([pool.cast(amounts.dtype), amounts])
    columns[position] = pool.gather(_sources(edits, cells.height))
    if raw.types is None:
        columns = [restored(column, has_types(out)) for column in columns]
    table = pl.DataFrame(dict(zip(edits.names, columns, strict=True)))
    if Path(out).suffix.lower() == ".xlsx":  # The filled cells are marked as in any workbook.
        write_table([table], plain := io.BytesIO())
        sheet = SheetOrigin(ByteSource("", plain.getvalue()), 1, "Sheet1", 0)
        WorkbookCopy(sheet, np.arange(table.height) + 2, position).write(edits, stream)
    else:
        write_table([table.hstack(edits.added_to_every_row(table.height))], stream)


def _sources(edits: Edits, count: int) -> np.ndarray:
    """Where each row's cell is among the `count` old cells and then any new amounts."""
    sources = np.arange(count)
    is_label = edits.amounts is None
    sources[edits.rows] = edits.examples if is_label else count + np.arange(len(edits.rows))
    return sources


def _amounts(like: pl.Series, edits: Edits) -> pl.Series:
    new, dtype = pl.Series(edits.amounts), like.dtype
    if dtype in (pl.String, pl.Categorical, pl.Enum):
        return pl.Series(list(map(edits.spell, new)))
    if dtype == pl.Duration:
        new = (new * 1e6).round().cast(pl.Duration("us"))
    elif isinstance(dtype, IntegerType):
        new = new.round().clip(*map(float, pl.select(a=dtype.min(), b=dtype.max()).row(0)))
    elif isinstance(dtype, pl.Decimal):
        largest = 10.0 ** (dtype.precision - dtype.scale) - 10.0**-dtype.scale
        new = new.clip(-largest, largest)
    return new.cast(dtype)
