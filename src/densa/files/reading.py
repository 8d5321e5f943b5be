"""Open the table in a file, whatever its format. The content decides, not the extension."""

import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from densa.errors import DensaError
from densa.files.arff import open_arff
from densa.files.delimited import open_delimited
from densa.files.folders import names_many, table_files
from densa.files.joining import join_tables
from densa.files.parquet import open_parquet
from densa.files.raw import FileOptions, NoRows, RawTable
from densa.files.samples import open_sample
from densa.files.source import Source, find_source, name_encoding, not_text, passages
from densa.files.workbook import open_workbook

_WORKBOOK_MARKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19]")
_ARFF = re.compile(r"(?:\s*+%.*+)*+\s*@(?:relation|attribute)\s", re.IGNORECASE)
_OTHER_FORMAT = re.compile(r'\s*(?:<[?!]|<html|<table|%PDF|\[\s*\{|\{\s*")', re.IGNORECASE)


def open_table(source: str | Path, options: FileOptions) -> RawTable:
    """`source` is a file, a folder, a pattern, "-" for standard input, or "sample:NAME"."""
    if isinstance(source, str) and source.startswith("sample:"):
        return open_sample(source)
    if not names_many(source):
        return _open_file(find_source(source), options)
    files, parts = [], []
    for file in table_files(source):
        with suppress(NoRows):
            parts.append(_open_file(find_source(file.path), replace(options, is_part=True)))
            files.append(file)
    if not parts:
        raise NoRows(f"the files of {source} have no rows.")
    return join_tables(str(source), files, parts)


def _open_file(found: Source, options: FileOptions) -> RawTable:
    with found.open() as stream:
        mark = stream.read(5)
    if mark.startswith(_WORKBOOK_MARKS):
        return open_workbook(found, options)
    if options.sheet is not None:
        raise DensaError(f"{found.name} is not a workbook, so it has no sheets. Leave out --sheet.")
    if mark == b"PAR1\x15":
        return open_parquet(found, options)
    return _open_text(found, options)


@contextmanager
def reading_errors(source: str | Path) -> Iterator[None]:
    """Blocks are read on demand, so this goes around all the use of a table."""
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        reason = getattr(error, "strerror", None) or error
        raise DensaError(f"cannot read {source}: {reason}.") from None


def _open_text(source: Source, options: FileOptions) -> RawTable:
    encoding = name_encoding(source, options.encoding)
    head = next(passages(source, encoding, 1 << 18))
    if not head.text.strip():
        raise NoRows(f"{source.name} is empty.")
    start = head.text[:4096]
    if len(_CONTROL.findall(start)) > max(2, len(start) // 50):
        raise not_text(source.name)
    if _OTHER_FORMAT.match(start):
        raise DensaError(
            f"{source.name} looks like JSON, HTML, XML or PDF, not a table. Save it as CSV or xlsx."
        )
    if _ARFF.match(head.text):
        return open_arff(source, encoding)
    table = open_delimited(source, encoding, head, options)
    if encoding == "cp1252" and options.encoding is None:
        table.remarks.said.insert(0, "read as Windows-1252 text; --encoding names another")
    return table
