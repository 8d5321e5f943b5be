"""Read Parquet with pyarrow, which checks pages against their checksums and knows every type."""

import binascii
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.io.arrow_types import extension_of, from_storage, without_extension
from densa.io.raw_table import (
    ByteSource,
    CellBlock,
    FileOptions,
    NumberTypes,
    Origin,
    RawTable,
    check_width,
    is_large,
    whole_table,
)

BLOCK_BYTES = 1 << 25
_MOST_BLOCK_ROWS = 1 << 18
_SAMPLE_ROWS = 1000
_DAMAGE = (OSError, UnicodeError, binascii.Error, NotImplementedError)
_BEYOND_POLARS = re.compile(r"decimal256|tz=[-+]|extension<|halffloat")


class ParquetOrigin(Origin):
    """The table is the whole file."""


class _BeyondArrow(DensaError):
    """Of a few valid types, such as the 128-bit integers that Polars writes."""


def open_parquet(source: ByteSource, options: FileOptions) -> RawTable:
    """A small file is read at once, and a large one a block at a time."""
    stored = ByteSource(source.name, source.read()) if source.is_packed else source
    try:
        return _open_with_arrow(stored, options)
    except _BeyondArrow:
        with suppress(pl.exceptions.PolarsError):
            cells = pl.read_parquet(stored.read())
            columns = {str(at): without_extension(own) for at, own in enumerate(cells)}
            return whole_table(source.name, cells.columns, pl.DataFrame(columns))
        raise


def _open_with_arrow(source: ByteSource, options: FileOptions) -> RawTable:
    import pyarrow as pa

    with parquet_file(source) as file:
        written = b64decode((file.metadata.metadata or {}).get(b"ARROW:schema", b""))
        if written and "dictionary<values=duration" in str(
            pa.ipc.read_schema(pa.py_buffer(written))
        ):
            raise NotImplementedError("categories of durations")  # pyarrow drops their unit.
        names, rows = file.schema_arrow.names, file.metadata.num_rows
        check_width(source.name, len(names))
        schema = _as_frame(file.schema_arrow.empty_table()).schema
        varying = [
            name for name, t in zip(names, schema.dtypes(), strict=True) if not t.is_numeric()
        ]
        # pyarrow 18 fails to read a file with no row group.
        batches = file.iter_batches(_SAMPLE_ROWS, columns=varying) if varying and rows else ()
        sample = next(iter(batches), None)
    row_bytes = 8 * len(names) + (sample.nbytes // len(sample) if sample else 0)
    step = max(rows, 1)
    if options.is_part or is_large(rows, rows * row_bytes):
        # Each block costs a little for every column, so wide tables take larger ones.
        size = BLOCK_BYTES * min(1 + len(names) // 500, 4)
        step = min(max(size // max(row_bytes, 1), 1), _MOST_BLOCK_ROWS)

    def blocks(_: NumberTypes) -> Iterator[CellBlock]:
        passed = 0
        with parquet_file(source) as file:
            whole = file.read if rows else file.schema_arrow.empty_table
            for batch in file.iter_batches(step) if step < rows else [whole()]:
                yield CellBlock(_as_frame(batch), passed + np.arange(1, len(batch) + 1))
                passed += len(batch)
            if passed != rows:
                raise OSError(f"it has {passed:,} of its {rows:,} rows")

    origin, size = ParquetOrigin(source), rows * row_bytes
    return RawTable(
        source.name, names, blocks, likely_rows=rows, size=size, types=schema, origin=origin
    )


@contextmanager
def parquet_file(source: ByteSource) -> Iterator[Any]:
    """A `pyarrow.parquet.ParquetFile`. Any damage that shows while it is open is a `DensaError`."""
    import pyarrow as pa
    import pyarrow.parquet as pq

    content = source.content
    with (
        pa.BufferReader(content) if isinstance(content, bytes) else pa.OSFile(str(content)) as data
    ):
        try:
            yield pq.ParquetFile(
                data,
                page_checksum_verification=True,
                coerce_int96_timestamp_unit="us",  # Nanoseconds overflow after the year 2262.
                pre_buffer=False,
                buffer_size=1 << 16,
            )
        except (pa.ArrowException, pl.exceptions.PolarsError, *_DAMAGE) as error:
            if isinstance(error, NotImplementedError) or "all lists to be of size" in str(error):
                raise _BeyondArrow(f"cannot read {source.name}: {error}. Save it as CSV.") from None
            raise DensaError(f"{source.name} is a damaged or unfinished Parquet file.") from None


def _as_frame(table: Any) -> pl.DataFrame:
    """Named by position, as in text files: names may repeat, and Polars takes some for patterns."""
    table.validate(full=True)  # Polars trusts the offsets and the UTF-8 that it is given.
    columns = map(_as_series, table.schema, table.columns)
    return pl.DataFrame({str(at): cells for at, cells in enumerate(columns)})


def _is_named(zone: str | None) -> bool:
    """Polars takes no other zone, such as +05:30."""
    try:
        pl.Series(dtype=pl.Datetime).dt.replace_time_zone(zone)
    except pl.exceptions.PolarsError:
        return False
    return not (zone or "").startswith(("+", "-"))


def _as_series(field: Any, cells: Any) -> pl.Series:
    import pyarrow as pa

    if extension := extension_of(field):
        storage = cells.cast(getattr(cells.type, "storage_type", cells.type))
        return from_storage(pl.Series(storage), *extension)
    if pa.types.is_decimal256(cells.type):
        cells = cells.cast(pa.string()).cast(pa.float64())  # A direct cast is not exact.
    elif pa.types.is_float16(cells.type):
        cells = cells.cast(pa.float32())
    elif pa.types.is_timestamp(cells.type) and not _is_named(cells.type.tz):
        cells = cells.cast(pa.timestamp(cells.type.unit, "UTC"))
    elif _BEYOND_POLARS.search(str(cells.type)):  # In a list or a struct, which will be left out.
        cells = pa.array([str(value).encode() for value in cells.to_pylist()], pa.binary())
    return pl.Series(cells)
