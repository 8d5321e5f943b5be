"""Read the formats that declare their columns' names and types: Parquet and Weka's ARFF."""

import io
import os
import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.io.arrow_types import EXTENSION_TYPES, extension_of, from_storage, without_extension
from densa.io.raw_table import (
    ByteSource,
    CellBlock,
    FileOptions,
    Origin,
    RawTable,
    Record,
    check_width,
    is_large,
    text_chunks,
    text_schema,
)

BLOCK_BYTES = 1 << 25
_MOST_BLOCK_ROWS = 1 << 18
_SAMPLE_ROWS = 1000
_ANY_ZONE = "POLARS_IGNORE_TIMEZONE_PARSE_ERROR"
_MOST_DIGITS = 38  # in a decimal of Polars
_ARFF_BLOCK_CELLS = 1 << 18
_QUOTED = r"""'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+\""""
_TOKEN = re.compile(rf"""{_QUOTED}|%.*|[{{}},]|[^\s,{{}}%]+""")
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
_JAVA_DATE = {
    "yyyy": "%Y",
    "yy": "%y",
    "MMMM": "%B",
    "MMM": "%b",
    "MM": "%m",
    "M": "%m",
    "dd": "%d",
    "d": "%d",
    "EEE": "%a",
    "HH": "%H",
    "H": "%H",
    "hh": "%I",
    "h": "%I",
    "mm": "%M",
    "ss": "%S",
    "SSS": "%3f",
    "a": "%p",
    **dict.fromkeys(["Z", "X", "XX", "XXX"], "%#z"),
}


class ParquetOrigin(Origin):
    """The table is the whole file."""


def open_parquet(source: ByteSource, options: FileOptions) -> RawTable:
    """A small file is read at once, and a large one a block at a time."""
    with _parquet_errors(source):
        scan, names = _scan(source)
        schema = scan.collect_schema()
        rows = scan.select(pl.len()).collect().item()
        non_numeric = [at for at, dtype in enumerate(schema.dtypes()) if not dtype.is_numeric()]
        sample = scan.select(pl.nth(non_numeric)).head(_SAMPLE_ROWS).collect()
    if has_extension := any(isinstance(dtype, EXTENSION_TYPES) for dtype in schema.dtypes()):
        schema = pl.Schema({x.name: without_extension(x).dtype for x in schema.to_frame()})
    row_bytes = 8 * len(schema) + int(sample.estimated_size()) // max(sample.height, 1)
    step = max(rows, 1)
    if options.is_part or is_large(rows, rows * row_bytes):
        # Each block costs a little for every column, so wide tables take larger ones.
        size = BLOCK_BYTES * min(1 + len(schema) // 500, 4)
        step = min(max(size // row_bytes, 1), _MOST_BLOCK_ROWS)

    def blocks(as_floats: Collection[int]) -> Iterator[CellBlock]:
        for start in range(0, max(rows, 1), step):
            with _parquet_errors(source):
                cells = scan.slice(start, step).collect()
            # By position, as in text files: Polars takes some names for patterns.
            cells.columns = [str(position) for position in range(cells.width)]
            if has_extension:
                cells = pl.DataFrame(list(map(without_extension, cells)))
            yield CellBlock(cells, np.arange(start + 1, start + 1 + cells.height))

    size = rows * row_bytes
    return RawTable(
        source.name,
        names,
        blocks,
        likely_rows=rows,
        size=size,
        types=schema,
        origin=ParquetOrigin(source),
    )


def _scan(source: ByteSource) -> tuple[pl.LazyFrame, list[str]]:
    """The table and its names, which may repeat."""
    content = source.read() if source.is_packed else source.content
    if _is_beyond_old_polars(content):
        return _read_with_arrow(source.name, content, "has a column of a rare type")
    scan = pl.scan_parquet(content, glob=False, hive_partitioning=False)
    try:
        schema = scan.collect_schema()
    except pl.exceptions.DuplicateError:
        return _read_with_arrow(source.name, content, "has two columns of one name")
    except pl.exceptions.PanicException:
        return _read_with_arrow(source.name, content, "has a column of a rare type")
    check_width(source.name, len(schema))
    types = schema.dtypes()
    if any(isinstance(t, pl.Decimal) and (t.precision or 0) > _MOST_DIGITS for t in types):
        return _read_with_arrow(source.name, content, f"has decimals of over {_MOST_DIGITS} digits")
    in_utc = [
        pl.nth(at).cast(pl.Int64).cast(pl.Datetime(dtype.time_unit, "UTC"))
        for at, dtype in enumerate(types)
        if isinstance(dtype, pl.Datetime) and (dtype.time_zone or "").startswith(("+", "-"))
    ]
    return scan.with_columns(in_utc) if in_utc else scan, schema.names()


def _is_beyond_old_polars(content: Path | bytes) -> bool:
    """Polars 1.35 fails on extension types, and misreads repeated names and times in seconds."""
    if EXTENSION_TYPES or not find_spec("pyarrow"):
        return False
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        schema = pq.read_schema(io.BytesIO(content) if isinstance(content, bytes) else content)
    except (pa.ArrowException, OSError):
        return False  # Polars will report the damage.
    return len(set(schema.names)) < len(schema) or any(
        extension_of(field) or pa.types.is_time32(field.type) for field in schema
    )


def _read_with_arrow(name: str, content: Path | bytes, why: str) -> tuple[pl.LazyFrame, list[str]]:
    """For the valid files that Polars cannot read."""
    try:
        import pyarrow as pa
        import pyarrow.parquet as pq
    except ImportError:
        raise DensaError(
            f"{name} {why}, which needs the pyarrow package. Install it with: pip install pyarrow"
        ) from None

    def readable(field: Any, cells: Any) -> Any:
        if extension := extension_of(field):
            storage = cells.cast(getattr(cells.type, "storage_type", cells.type))
            return from_storage(pl.Series(storage), *extension).to_arrow()
        if pa.types.is_decimal256(cells.type):
            return cells.cast(pa.string()).cast(pa.float64())  # A direct cast is not exact.
        if pa.types.is_timestamp(cells.type) and (cells.type.tz or "").startswith(("+", "-")):
            return cells.cast(pa.timestamp(cells.type.unit, "UTC"))
        if pa.types.is_nested(cells.type):  # It will be left out, whatever it holds.
            return pa.array([str(value).encode() for value in cells.to_pylist()], pa.binary())
        return cells

    try:
        with pq.ParquetFile(io.BytesIO(content) if isinstance(content, bytes) else content) as file:
            check_width(name, len(file.schema_arrow))
            table = file.read()
    except pa.ArrowException as error:
        raise pl.exceptions.ComputeError from error
    columns = map(readable, table.schema, table.columns)
    cells = pa.table({str(at): column for at, column in enumerate(columns)})
    return pl.DataFrame(cells).lazy(), table.column_names


@contextmanager
def _parquet_errors(source: ByteSource) -> Iterator[None]:
    """Without the setting, Polars panics at a zone such as +05:30."""
    was_set = _ANY_ZONE in os.environ
    os.environ.setdefault(_ANY_ZONE, "1")
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise DensaError(f"{source.name} is a damaged or unfinished Parquet file.") from None
    finally:
        if not was_set:
            os.environ.pop(_ANY_ZONE, None)


class _ArffAttribute(NamedTuple):
    name: str
    type: str  # numeric, nominal, string or date
    levels: tuple[str, ...] = ()
    date_format: str | None = None

    @property
    def zero(self) -> str | None:
        """What a sparse row means by leaving this attribute out."""
        return "0" if self.type == "numeric" else next(iter(self.levels), None)


def open_arff(source: ByteSource, encoding: str) -> RawTable:
    """Dense or sparse. A nominal attribute becomes an Enum, in the declared order."""
    attributes = _read_header(source.name, _statements(source, encoding))

    def blocks(as_floats: Collection[int]) -> Iterator[CellBlock]:
        statements = _statements(source, encoding)
        _read_header(source.name, statements)
        size = max(100, _ARFF_BLOCK_CELLS // len(attributes))
        yield _read_block(source.name, list(islice(statements, size)), attributes)  # even if empty
        while batch := list(islice(statements, size)):
            yield _read_block(source.name, batch, attributes)

    return RawTable(source.name, [a.name for a in attributes], blocks, separator=",")


def _statements(source: ByteSource, encoding: str) -> Iterator[Record]:
    """The tokens of each line that holds more than a comment."""
    line = 0
    for chunk in text_chunks(source, encoding, 1 << 20):
        for text in chunk.text.split("\n")[:-1]:
            line += 1
            tokens = _TOKEN.findall(text)
            if tokens and tokens[-1].startswith("%"):
                tokens.pop()
            if tokens:
                yield line, tokens


def _read_header(name: str, statements: Iterator[Record]) -> list[_ArffAttribute]:
    attributes: list[_ArffAttribute] = []
    for line, (keyword, *rest) in statements:
        if keyword.lower() == "@data" and attributes:
            return attributes
        if keyword.lower() == "@attribute":
            attributes.append(_read_attribute(f"line {line} of {name}", rest))
            check_width(name, len(attributes))
    raise DensaError(f"{name} needs @attribute lines and then @data, as an ARFF file.")


def _read_attribute(place: str, tokens: list[str]) -> _ArffAttribute:
    name, declared, *rest = [*tokens, "", ""]
    name, declared = _unquote(name), declared.lower()
    if declared == "{" and "}" in rest:
        levels = _values(rest[: rest.index("}")])
        return _ArffAttribute(
            name, "nominal", tuple(dict.fromkeys(map(_unquote, filter(None, levels))))
        )
    if declared.startswith(("numeric", "real", "integer")):
        return _ArffAttribute(name, "numeric")
    if declared == "string":
        return _ArffAttribute(name, "string")
    if declared == "date":
        java = _unquote(" ".join(rest).strip()) or "yyyy-MM-dd'T'HH:mm:ss"
        parts = re.finditer(r"'[^']*'|([A-Za-z])\1*|.", java)
        pattern = "".join(_JAVA_DATE.get(part[0], part[0].strip("'")) for part in parts)
        return _ArffAttribute(name, "date", date_format=pattern)
    raise DensaError(f"{place}: an attribute must be numeric, string, date or a {{list}}.")


def _values(tokens: list[str]) -> list[str]:
    """Commas separate values, where there are any; otherwise spaces do."""
    if "," not in tokens:
        return tokens
    values = [""]
    for token in tokens:
        if token == ",":
            values.append("")
        else:
            values[-1] = f"{values[-1]} {token}" if values[-1] else token
    return values if values[-1] else values[:-1]


def _read_row(place: str, tokens: list[str], zeros: list[str | None]) -> list[str | None]:
    if tokens[0] != "{":
        values = _values(tokens)
        if len(values) != len(zeros):
            raise DensaError(f"{place} has {len(values)} values, not {len(zeros)}. Mend the line.")
        return list(map(_cell, values))
    row = zeros.copy()
    pairs = [token for token in tokens if token not in ("{", ",", "}")]
    indices = pairs[::2]
    if len(pairs) % 2 or not all(i.isdecimal() and int(i) < len(row) for i in indices):
        raise DensaError(f"{place} needs pairs of an index below {len(row)} and a value.")
    for index, value in zip(indices, pairs[1::2], strict=True):
        row[int(index)] = _cell(value)
    return row


def _cell(token: str) -> str | None:
    return None if token in ("?", "") else _unquote(token)


def _unquote(token: str) -> str:
    if len(token) < 2 or token[0] not in "'\"" or token[-1] != token[0]:
        return token
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), token[1:-1])


def _split_weight(place: str, tokens: list[str]) -> tuple[list[str], float]:
    if len(tokens) <= 3 or tokens[-3] != "{" or tokens[-1] != "}":
        return tokens, 1.0
    if not re.fullmatch(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d\d?)?", tokens[-2]):
        raise DensaError(f'{place} has the weight "{tokens[-2]}". Make it a number, 0 or more.')
    return tokens[:-3], float(tokens[-2])


def _read_block(name: str, statements: list[Record], attributes: list[_ArffAttribute]) -> CellBlock:
    zeros = [attribute.zero for attribute in attributes]
    rows, lines, weights = [], [], []
    for line, tokens in statements:
        place = f"line {line} of {name}"
        tokens, weight = _split_weight(place, tokens)
        rows.append(_read_row(place, tokens, zeros))
        lines.append(line)
        weights.append(weight)
    text = pl.DataFrame(rows, schema=text_schema(len(attributes)), orient="row")
    columns = []
    for cells, attribute in zip(text, attributes, strict=True):
        typed = _typed(cells, attribute)
        if typed.null_count() > cells.null_count():
            at = (typed.is_null() & cells.is_not_null()).arg_true()[0]
            raise DensaError(
                f'line {lines[at]} of {name}: "{cells[at]}" is not what the header declares for '
                f'the {attribute.type} attribute "{attribute.name}". Mend one or the other.'
            )
        columns.append(typed)
    return CellBlock(pl.DataFrame(columns), np.array(lines, dtype=np.int64), np.array(weights))


def _typed(cells: pl.Series, attribute: _ArffAttribute) -> pl.Series:
    if attribute.type == "numeric":
        return cells.cast(pl.Float64, strict=False)
    if attribute.type == "nominal":
        return cells.cast(pl.Enum(attribute.levels), strict=False)
    if attribute.date_format is None:
        return cells
    # Polars wants a whole date, so what the pattern lacks is supplied.
    pattern, suffix = attribute.date_format, ""
    for fields, filler in ((("%Y", "%y"), "1970"), (("%m", "%b", "%B"), "01"), (("%d",), "01")):
        if not any(field in pattern for field in fields):
            pattern, suffix = f"{pattern} {fields[0]}", f"{suffix} {filler}"
    try:
        return (cells + suffix).str.to_datetime(pattern, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        return cells  # the usual spellings of dates are still read from text
