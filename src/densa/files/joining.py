"""One table from the files of a folder or a pattern. Its rows are numbered right through."""

from collections.abc import Collection, Iterator, Sequence
from itertools import chain

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.files.folders import TableFile
from densa.files.raw import Block, RawTable, Remarks

_LEAST_BLOCK_BYTES = 1 << 22
_MOST_NOTES = 5


def join_tables(name: str, files: Sequence[TableFile], parts: Sequence[RawTable]) -> RawTable:
    first, remarks = parts[0], Remarks()
    added = [key for key in files[0].partitions if key not in first.header]
    orders = [_column_order(part, first) for part in parts]
    for file in files:
        if lacking := [key for key in added if key not in file.partitions]:
            raise DensaError(f"{file.path} is not in a {lacking[0]}= folder, as {first.name} is.")
    types = _common_types(name, parts, orders)
    header = [*first.header, *added]

    def pieces(plain: Collection[int]) -> Iterator[pl.DataFrame]:
        for file, part, order in zip(files, parts, orders, strict=True):
            constants = [pl.lit(file.partitions[key], pl.String).alias(f"={key}") for key in added]
            for block in part.blocks([order[i] for i in plain if i < len(order)]):
                cells = _arranged(block.cells, order)
                yield (cells if types is None else cells.cast(types)).with_columns(constants)
            _pass_on_remarks(part, remarks)

    def blocks(plain: Collection[int]) -> Iterator[Block]:
        row = 1
        for cells in _batched(pieces(plain)):
            yield Block(cells, np.arange(row, row + cells.height))
            row += cells.height

    rows, size = sum(part.likely_rows for part in parts), sum(part.size for part in parts)
    return RawTable(
        name, header, blocks, remarks, first.separator, likely_rows=rows, size=size, is_joined=True
    )


def _column_order(part: RawTable, first: RawTable) -> list[int]:
    """Where each of the first file's columns is in this one."""
    if part.header == first.header:
        return list(range(len(first.header)))
    places = {name: position for position, name in enumerate(part.header)}
    if sorted(part.header) == sorted(first.header) and len(places) == len(part.header):
        return [places[name] for name in first.header]
    odd = sorted(filter(None, set(part.header) ^ set(first.header)))
    which = f': only one has "{odd[0]}"' if odd else ""
    raise DensaError(
        f"{part.name} and {first.name} have different columns{which}. "
        "Move the odd file, or name the others with a pattern such as 'data/part-*.csv'."
    )


def _arranged(cells: pl.DataFrame, order: list[int]) -> pl.DataFrame:
    columns = cells.get_columns()
    return pl.DataFrame([columns[at].alias(str(position)) for position, at in enumerate(order)])


def _common_types(
    name: str, parts: Sequence[RawTable], orders: list[list[int]]
) -> pl.Schema | None:
    """One file may hold whole numbers where another has fractions. Text needs no such care."""
    if all(part.separator for part in parts):
        return None
    openings = (
        pl.DataFrame(schema=part.types or next(part.blocks(())).cells.schema) for part in parts
    )
    empty = [_arranged(cells, order) for cells, order in zip(openings, orders, strict=True)]
    try:
        return pl.concat(empty, how="vertical_relaxed").schema
    except pl.exceptions.PolarsError:
        raise DensaError(
            f"the files of {name} disagree on what type a column is. Write them alike."
        ) from None


def _batched(pieces: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Small files share a block, as columns are judged by the first and each costs a little."""
    batch: list[pl.DataFrame] = []
    size = 0.0
    for piece in chain(pieces, [None]):
        if batch and (
            piece is None or size >= _LEAST_BLOCK_BYTES or piece.schema != batch[0].schema
        ):
            yield pl.concat(batch, rechunk=len(batch) > 1)
            batch, size = [], 0
        if piece is not None:
            batch.append(piece)
            size += piece.estimated_size()


def _pass_on_remarks(part: RawTable, remarks: Remarks) -> None:
    notes = [f"{part.name}: {note}" for note in part.notes()]
    for note in filter(None, [*notes, part.ragged_warning()]):
        if note not in remarks.said and len(remarks.said) <= _MOST_NOTES:
            is_full = len(remarks.said) == _MOST_NOTES
            remarks.said.append("other files have notes too" if is_full else note)
