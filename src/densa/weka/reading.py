"""Any table as Weka's instances. Every column is used, and an ARFF file is taken at its word."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import polars as pl

from densa.encoding.calendar import as_days
from densa.encoding.categories import LevelMatcher
from densa.encoding.cells import MISSING_WORDS
from densa.encoding.columns import Column, Kind
from densa.encoding.names import find_column, match_columns, unique_names
from densa.errors import DensaError
from densa.files.raw import FileOptions, RawTable
from densa.files.reading import open_table, reading_errors
from densa.limits import MAX_CLASSES
from densa.model.tables import ReadOptions, type_table
from densa.weka.instances import Attribute, Header, Instances
from densa.wording import counted, listed, warn

MILLISECONDS_A_DAY = 86_400_000


class Reading(NamedTuple):
    """`columns` says how the cells were spelled, for a later file to be read by."""

    data: Instances
    columns: tuple[Column, ...]
    notes: tuple[str, ...]


def read_training(source: str, target: str | None) -> Reading:
    with _errors_of(source):
        raw = open_table(source, FileOptions())
        if declared := _declared(raw):
            (frame, weights), notes = declared, tuple[str, ...]()
            columns = [Column(name, "empty") for name in frame.columns]
        else:
            table = type_table(raw, ReadOptions(keep=tuple(unique_names(raw.header))))
            frame, weights, columns, notes = table.frame, None, list(table.columns), table.notes
    header = Header(tuple(map(attribute_of, frame)), find_target(target, frame.columns, raw.name))
    _check_header(header, raw.name)
    described = [_described(header, at, column) for at, column in enumerate(columns)]
    return Reading(instances_of(frame, header, weights, raw.name), tuple(described), notes)


def read_test(source: str, header: Header, columns: Sequence[Column]) -> Reading:
    """Columns and labels are matched by name. The target's column may be absent."""
    with _errors_of(source):
        expected = tuple(column.name for column in columns if column.named)
        raw = open_table(source, FileOptions(expected=expected))
        if declared := _declared(raw):
            (frame, weights), notes = declared, tuple[str, ...]()
            places = match_columns(frame.columns, columns, raw.name)
            frame = pl.DataFrame({name: frame.to_series(at) for name, at in places.items()})
        else:
            table = type_table(raw, like=columns)
            frame, weights, notes = table.frame, None, table.notes
    return Reading(instances_of(frame, header, weights, raw.name), tuple(columns), notes)


def find_target(wanted: str | None, names: Sequence[str], source: str) -> int:
    """As in Weka, a number is a position, even if some column has it for a name."""
    position = {None: str(len(names)), "last": str(len(names)), "first": "1"}.get(wanted, wanted)
    if position and position.isdecimal() and 1 <= int(position) <= len(names):
        return int(position) - 1
    return names.index(find_column(str(position), names, source))


def attribute_of(cells: pl.Series) -> Attribute:
    """Labels come in the order declared, or else in the order in which they first appear."""
    if isinstance(cells.dtype, pl.Enum):
        return Attribute(cells.name, tuple(cells.dtype.categories))
    if cells.dtype.is_numeric() or cells.dtype.is_temporal() or not cells.count():
        return Attribute(cells.name, is_date=cells.dtype.is_temporal())
    labels = cells.cast(pl.String).drop_nulls().unique(maintain_order=True)
    return Attribute(cells.name, tuple(labels))


def instances_of(
    frame: pl.DataFrame, header: Header, weights: np.ndarray | None, source: str
) -> Instances:
    values = np.full((frame.height, len(header.attributes)), np.nan)
    given = frame.to_dict()
    for at, attribute in enumerate(header.attributes):
        if attribute.name in given and given[attribute.name].count():
            values[:, at] = _floats(given[attribute.name], attribute, source)
    for row, at in np.argwhere(np.isinf(values))[:1]:
        raise DensaError(
            f'"{header.attributes[at].name}" is infinity in row {row + 1} of {source}. '
            "Mend the cell, or write ? for a missing value."
        )
    return Instances(header, values, np.ones(frame.height) if weights is None else weights)


@contextmanager
def _errors_of(source: str) -> Iterator[None]:
    """The readers' advice may name flags that Weka's command line lacks."""
    try:
        with reading_errors(source):
            yield
    except DensaError as error:
        if not re.search(r"\s--[a-z]", str(error)):
            raise
        raise DensaError(
            f"{error} But densa weka has no reading flags: mend the file, or save it as ARFF."
        ) from None


def _declared(raw: RawTable) -> tuple[pl.DataFrame, np.ndarray] | None:
    """An ARFF file's cells and weights; None for any other format."""
    rest = raw.blocks(())
    if (first := next(rest, None)) is None or first.weights is None:
        return None
    blocks = [first, *rest]
    frame = pl.concat([block.cells for block in blocks])
    frame.columns = unique_names(raw.header)
    if frame.is_empty():
        raise DensaError(f"{raw.name} has a header but no rows.")
    for name, dtype in frame.schema.items():
        if dtype == pl.String:
            raise DensaError(
                f'"{name}" in {raw.name} is a string attribute, which Weka\'s network cannot take. '
                "Remove it, declare its labels, or use densa train."
            )
    return frame, np.concatenate([block.weights for block in blocks if block.weights is not None])


def _floats(cells: pl.Series, attribute: Attribute, source: str) -> np.ndarray:
    if attribute.labels is not None:
        return _label_numbers(cells.cast(pl.String), attribute.labels, source)
    if attribute.is_date and cells.dtype.is_temporal():
        return np.rint(as_days(cells) * MILLISECONDS_A_DAY)
    if attribute.is_date or not cells.dtype.is_numeric():
        kind = "dates" if attribute.is_date else "numbers"
        raise DensaError(f'"{cells.name}" held {kind} in training, but does not in {source}.')
    return cells.cast(pl.Float64).to_numpy()


def _label_numbers(cells: pl.Series, labels: Sequence[str], source: str) -> np.ndarray:
    matcher, spellings = LevelMatcher(labels), cells.drop_nulls().unique(maintain_order=True)
    found = {spelling: matcher.find(spelling) for spelling in spellings}
    numbers = cells.replace_strict(found, return_dtype=pl.Float64)
    if unseen := [spelling for spelling, number in found.items() if number is None]:
        rows = counted(numbers.null_count() - cells.null_count(), "row")
        warn(
            f'"{cells.name}" has labels that training never had in {rows} of {source} '
            f"({listed(unseen, 3)}); they count as missing."
        )
    return numbers.to_numpy()


def _check_header(header: Header, source: str) -> None:
    name, labels = header.target.name, header.target.labels
    if not header.features:
        raise DensaError(f'{source} has no column to learn from but the target "{name}".')
    if labels is not None and len(labels) < 2:
        raise DensaError(f'"{name}" has only one class. Choose another target with -c.')
    if len(header.classes) > MAX_CLASSES:
        raise DensaError(
            f'"{name}" has {len(header.classes):,} classes, past the limit of {MAX_CLASSES:,}. '
            "Choose another target with -c."
        )


def _described(header: Header, at: int, column: Column) -> Column:
    attribute, is_target = header.attributes[at], at == header.target_at
    labels = attribute.labels or ()
    kind: Kind = "category" if labels else "date" if attribute.is_date else "number"
    return replace(
        column,
        kind=kind,
        left_out=None,
        is_target=is_target,
        real_words=tuple(sorted(MISSING_WORDS.intersection(labels))),
        labels=labels if is_target else (),
    )
