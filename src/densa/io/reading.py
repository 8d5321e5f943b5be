"""Open the table in a file or in a folder of files. The content decides the format."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from densa.errors import DensaError
from densa.findings import Finding, Remedy, about, muted, note, tell
from densa.io.arff import open_arff
from densa.io.delimited import open_delimited
from densa.io.files import TableFile, is_folder_or_pattern, standard_input, table_files
from densa.io.json_records import FILLER, open_json
from densa.io.parquet import open_parquet
from densa.io.raw_table import (
    ByteSource,
    CellBlock,
    FileOptions,
    NoRows,
    NumberTypes,
    RawTable,
    binary_file_error,
    find_encoding,
    text_chunks,
)
from densa.io.samples import open_sample
from densa.io.scratch import batched
from densa.io.statistical import open_statistical, statistical_format
from densa.wording import setting

_WORKBOOK_MAGIC = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CONTROL = re.compile(r"[\x01-\x08\x0e-\x19]|(?<!\0)\0(?!\0)")  # Runs of zeros are damage.
_ARFF = re.compile(r"(?:\s*+%.*+)*+\s*@(?:relation|attribute)\s", re.IGNORECASE)
_JSON = re.compile(r"(?!\s*,)" + FILLER.pattern + r'(?:\[\s*(?:[{[]|]\s*$)|\{\s*")')
_OTHER_FORMAT = re.compile(r"\s*(?:<[?!]|<html|<table|%PDF)", re.IGNORECASE)
# 7z, RAR, Zstandard and tar; and gzip, bzip2 and xz, which show here only inside another archive.
_ARCHIVE = re.compile(
    rb"7z\xbc\xaf|Rar!\x1a|\x28\xb5\x2f\xfd|.{257}ustar[\0 ]|\x1f\x8b|BZh\d1AY|\xfd7zXZ", re.DOTALL
)
_LEAST_BLOCK_BYTES = 1 << 22
_MOST_NOTES = 5


def open_table(source: str | Path, options: FileOptions) -> RawTable:
    """`source` is a file, a folder, a pattern, "-" for standard input, or "sample:NAME"."""
    with _reading_errors(source):
        table = _open_source(source, options)

    def blocks(plain: NumberTypes) -> Iterator[CellBlock]:
        with _reading_errors(table.name):
            yield from table.blocks(plain)

    return replace(table, blocks=blocks)


def _open_source(source: str | Path, options: FileOptions) -> RawTable:
    if isinstance(source, str) and source.startswith("sample:"):
        return open_sample(source)
    if source == "-":
        return open_file(ByteSource("standard input", standard_input()), options)
    if not is_folder_or_pattern(source):
        [(path, _)] = table_files(source)
        content = path if path.is_file() else path.read_bytes()  # A pipe can be read only once.
        return open_file(ByteSource(str(source), content), options)
    files, parts, options = [], [], replace(options, is_part=True)
    told: list[Finding] = []
    for file in table_files(source):
        with suppress(NoRows), _first_few(file, told):
            parts.append(open_file(ByteSource(str(file.path), file.path), options))
            files.append(file)
    if not parts:
        raise NoRows(f"the files of {source} have no rows.")
    return _join_tables(str(source), files, parts, told)


@contextmanager
def _reading_errors(source: str | Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise DensaError(f"cannot read {source}: {error.strerror or error}.") from None


def open_file(source: ByteSource, options: FileOptions) -> RawTable:
    with source.open() as stream:
        magic = stream.read(4096)
    if magic.startswith(_WORKBOOK_MAGIC):
        from densa.io.workbook import open_workbook  # slow to import

        return open_workbook(source, options)
    if options.sheet is not None:
        raise DensaError(
            f"{source.name} is not a workbook, so it has no sheets. Leave out {setting('sheet')}."
        )
    if magic.startswith(b"PAR1\x15"):
        return open_parquet(source, options)
    if form := statistical_format(magic):
        return open_statistical(source, form, options)
    if _ARCHIVE.match(magic):
        raise DensaError(
            f"{source.name} is an archive that densa does not open. Unpack it first, or pack the "
            "table alone, once, with zip, gzip, bzip2 or xz."
        )
    encoding = find_encoding(source, options.encoding)
    start = magic.decode(encoding, errors="ignore")
    if len(_CONTROL.findall(start)) > max(2, len(start) // 50):
        raise binary_file_error(source.name)
    if encoding == "cp1252" and options.encoding is None:
        remedy = Remedy("encoding", None, "name another")
        note("encoding", "read as Windows-1252 text.", remedy=remedy)
    if _JSON.match(start):
        return open_json(source, encoding)
    head = next(text_chunks(source, encoding, 1 << 18))
    if not head.text.strip():
        raise NoRows(f"{source.name} is empty.")
    if _OTHER_FORMAT.match(head.text):
        raise DensaError(
            f"{source.name} looks like HTML, XML or PDF, not a table. Save it as CSV or xlsx."
        )
    if _ARFF.match(head.text):
        return open_arff(source, encoding)
    return open_delimited(source, encoding, head, options)


def _join_tables(
    name: str, files: Sequence[TableFile], parts: Sequence[RawTable], told: list[Finding]
) -> RawTable:
    """One table from the files of a folder or a pattern. Its rows are numbered right through."""
    first = parts[0]
    added = [key for key in files[0].partitions if key not in first.header]
    orders = [_column_order(part, first) for part in parts]
    for file in files:
        if lacking := [key for key in added if key not in file.partitions]:
            raise DensaError(f"{file.path} is not in a {lacking[0]}= folder, as {first.name} is.")
    types = _common_types(name, parts, orders)
    header = [*first.header, *added]

    def pieces(plain: NumberTypes) -> Iterator[pl.DataFrame]:
        for file, part, order in zip(files, parts, orders, strict=True):
            constants = [pl.lit(file.partitions[key], pl.String).alias(f"={key}") for key in added]
            for block in part.blocks({order[i]: plain[i] for i in plain if i < len(order)}):
                cells = _reordered(block.cells, order)
                yield (cells if types is None else cells.cast(types)).with_columns(constants)
            with _first_few(file, told):
                part.tell_of_rows()

    def blocks(plain: NumberTypes) -> Iterator[CellBlock]:
        # Small files share a block, as the first block decides the kinds.
        row = 1
        for cells in batched(pieces(plain), _LEAST_BLOCK_BYTES):
            yield CellBlock(cells, np.arange(row, row + cells.height))
            row += cells.height

    def calculated_from(position: int) -> dict[int, bool]:
        return {
            order.index(at): is_certain
            for part, order in zip(parts, orders, strict=True)
            if part.calculated_from and position < len(order)
            for at, is_certain in part.calculated_from(order[position]).items()
            if at in order
        }

    rows, size = sum(part.likely_rows for part in parts), sum(part.size for part in parts)
    table = RawTable(name, header, blocks, separator=first.separator, likely_rows=rows, size=size)
    return replace(table, is_joined=True, calculated_from=calculated_from)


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


def _reordered(cells: pl.DataFrame, order: list[int]) -> pl.DataFrame:
    columns = cells.get_columns()
    return pl.DataFrame([columns[at].alias(str(position)) for position, at in enumerate(order)])


def _common_types(
    name: str, parts: Sequence[RawTable], orders: list[list[int]]
) -> pl.Schema | None:
    """One file may hold whole numbers where another has fractions. Text files have no types."""
    if all(part.separator for part in parts):
        return None
    schemas = (part.types or next(part.blocks({})).cells.schema for part in parts)
    empty = list(map(_reordered, (pl.DataFrame(schema=schema) for schema in schemas), orders))
    try:
        return pl.concat(empty, how="vertical_relaxed").schema
    except pl.exceptions.PolarsError:
        raise DensaError(
            f"the files of {name} disagree on what type a column is. Write them alike."
        ) from None


@contextmanager
def _first_few(file: TableFile, told: list[Finding]) -> Iterator[None]:
    """A folder may have thousands of files, so only the first findings of each code are told."""
    folders = [f"{key}={value}" for key, value in file.partitions.items()]
    with muted() as findings, about(file.path.name):
        yield
    if where := "/".join(folders):  # Their names hold cells, which a model must not keep.
        findings = [replace(x, message=f"in {where}, {x.message}", private=True) for x in findings]
    for finding in (own for own in findings if own not in told):
        count = sum(own.code == finding.code for own in told)
        told += [finding] * (count <= _MOST_NOTES)
        if count < _MOST_NOTES:
            tell(finding)
        elif count == _MOST_NOTES:
            tell(replace(finding, message=f"{finding.message} (later files are not listed)"))
