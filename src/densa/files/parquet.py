"""Parquet: a small file at once, and a large one a block at a time."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.files.raw import Block, FileOptions, RawTable, check_width, is_large
from densa.files.source import Source

BLOCK_BYTES = 1 << 25
_MOST_BLOCK_ROWS = 1 << 18
_OPENING_ROWS = 1000


def open_parquet(source: Source, options: FileOptions) -> RawTable:
    with _damage(source):
        if source.is_zipped:
            with source.open() as stream:
                source = Source(source.name, stream.read())
        scan = pl.scan_parquet(source.content, glob=False, hive_partitioning=False)
        schema = scan.collect_schema()
        check_width(source.name, len(schema))
        rows = scan.select(pl.len()).collect().item()
        wordy = [at for at, dtype in enumerate(schema.dtypes()) if not dtype.is_numeric()]
        opening = scan.select(pl.nth(wordy)).head(_OPENING_ROWS).collect()
    row_bytes = 8 * len(schema) + int(opening.estimated_size()) // max(opening.height, 1)
    step = max(rows, 1)
    if options.is_part or is_large(rows, rows * row_bytes):
        # Each block costs a little for every column, so wide tables take larger ones.
        size = BLOCK_BYTES * min(1 + len(schema) // 500, 4)
        step = min(max(size // row_bytes, 1), _MOST_BLOCK_ROWS)

    def blocks(plain: Collection[int]) -> Iterator[Block]:
        for start in range(0, max(rows, 1), step):
            with _damage(source):
                cells = scan.slice(start, step).collect()
            # By position, as in text files: Polars takes some names for patterns.
            cells.columns = [str(position) for position in range(cells.width)]
            yield Block(cells, np.arange(start + 1, start + 1 + cells.height))

    return RawTable(
        source.name, schema.names(), blocks, likely_rows=rows, size=rows * row_bytes, types=schema
    )


@contextmanager
def _damage(source: Source) -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise DensaError(f"{source.name} is a damaged or unfinished Parquet file.") from None
