"""A table of any size: read a block at a time, or stood in for by a sample."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import Column
from densa.encoding.reservoir import sample_size
from densa.encoding.survey import survey
from densa.encoding.tables import read_columns
from densa.files.raw import Block, RawTable
from densa.files.reading import reading_errors
from densa.model.tables import (
    Reading,
    ReadOptions,
    Table,
    labelled_rows,
    no_labels,
    open_source,
    type_table,
    unlabelled_note,
)
from densa.wording import warn

_SLOW_COLUMNS = 5_000


@dataclass
class Stream:
    """A table's rows, read by known columns. One that is not large is one block.

    `notes` are whole, and warnings given, once the last block has been read.
    """

    raw: RawTable
    options: ReadOptions
    columns: Sequence[Column]
    labelled: bool
    # The rows, numbered from 0, to pass over: those of a sample.
    skipped: np.ndarray = field(default_factory=lambda: np.empty(0, int))
    notes: tuple[str, ...] = ()

    def __iter__(self) -> Iterator[pl.DataFrame]:
        if self.raw.is_large:
            with reading_errors(self.raw.name):
                yield from self._blocks()
        else:
            table = type_table(self.raw, self.options, like=self.columns, labelled=self.labelled)
            self.notes = table.notes
            yield table.frame

    def _blocks(self) -> Iterator[pl.DataFrame]:
        reading = Reading(self.raw, self.options)
        positions, columns = reading.match(self.columns, self.labelled)
        target = next((column.name for column in columns if column.is_target), "")
        context, passed, unlabelled = reading.context, 0, 0
        context.held = {}
        for cells, context.lines in reading.blocks(reading.plain_numbers(positions, columns)):
            given = cells.get_columns()
            wanted = {c.name: unnamed(given[positions[c.name]]) for c in columns}
            frame = read_columns(wanted, columns, context, needs_target=self.labelled)
            keep = np.ones(frame.height, bool)
            if self.labelled:
                keep = unnamed(frame[target]).is_not_null().to_numpy(writable=True)
                unlabelled += frame.height - int(keep.sum())
            first, end = self.skipped.searchsorted([passed, passed + frame.height])
            keep[self.skipped[first:end] - passed] = False
            passed += frame.height
            if keep.any():
                yield frame if keep.all() else frame.filter(keep)
        if unlabelled == passed:
            raise no_labels(target, self.raw.name)
        if not len(self.skipped) and (ragged := self.raw.ragged_warning()):
            warn(ragged)
        for trouble in context.held.values():
            trouble.warn()
        self.notes = (*self.raw.notes(), *context.notes, *unlabelled_note(unlabelled, target))


@dataclass(frozen=True)
class Sample(Table):
    """A large table, of which `frame` is an even sample."""

    rows: int
    # Rows that between them show every rare class and category. They may be in either part.
    witnesses: pl.DataFrame
    others: Stream


def open_stream(
    source: str | Path, options: ReadOptions, like: Sequence[Column], *, labelled: bool = False
) -> Stream:
    return Stream(open_source(source, options, like), options, like, labelled)


def sample_table(
    source: str | Path,
    options: ReadOptions,
    *,
    target: str | None = None,
    like: Sequence[Column] | None = None,
    labelled: bool = False,
) -> Table:
    """As `load_table`, but of a large table this gives a `Sample`."""
    raw = open_source(source, options, like)
    if len(raw.header) > _SLOW_COLUMNS:
        warn(
            f"{raw.name} has {len(raw.header):,} columns, so reading it takes a while. "
            "A time limit starts only once it is read."
        )
    if not raw.is_large:
        return type_table(raw, options, target=target, like=like, labelled=labelled)
    with reading_errors(raw.name):
        whole = Reading(raw, options)
        place = _target_position(whole, target, like, labelled)
        found = survey(whole.blocks(()), sample_size(raw.size / raw.likely_rows), place)
    block = Block(found.cells, found.lines)
    reading = Reading(replace(raw, blocks=lambda plain: iter([block])), options, found.rows)
    reading.context.held = {}  # What is wrong with cells is told of the whole table.
    table = reading.afresh(target, labelled) if like is None else reading.like(like, labelled)
    sample, witnesses = table.frame.filter(found.in_sample), table.frame.filter(~found.in_sample)
    if labelled:
        sample = labelled_rows(replace(table, frame=sample)).frame
        witnesses = witnesses.filter(unnamed(witnesses[str(table.target)]).is_not_null())
    others = Stream(raw, options, table.columns, labelled, found.numbers[found.in_sample])
    return Sample(table.name, sample, table.columns, table.notes, found.rows, witnesses, others)


def sampling_notes(table: Table) -> list[str]:
    """For a command that goes no further than the sample."""
    if not isinstance(table, Sample):
        return []
    sizes = f"{table.frame.height:,} of its {table.rows:,} rows"
    return [f"{table.name} is large, so this uses an even sample: {sizes}"]


def _target_position(
    reading: Reading, target: str | None, like: Sequence[Column] | None, labelled: bool
) -> int | None:
    """Any fault in the flags is found here, before the long pass."""
    if like is None:
        name = reading.choices(target, labelled).target
        return None if name is None else reading.names.index(name)
    positions, columns = reading.match(like, labelled)
    return next((positions[column.name] for column in columns if column.is_target), None)
