"""A table as the user has asked for it to be read, and how that went, column by column."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal

import numpy as np
import polars as pl
from pydantic import ConfigDict, with_config
from python_calamine import CalamineError, CalamineWorkbook

from densa.analysis.inspection import inspect_table
from densa.app.files import File
from densa.encoding.cells import as_array, commonest, unnamed
from densa.encoding.columns import Column, target_of, unique_names
from densa.encoding.numbers import DURATION
from densa.encoding.reader import ReadOptions
from densa.encoding.spelling import Spelling
from densa.encoding.table import Table, open_raw, sample_table
from densa.errors import DensaError
from densa.findings import muted, warn
from densa.training.building import dataset_of_table
from densa.training.calendars import find_calendar, times_of
from densa.training.dataset import Roles
from densa.wording import as_flags, shown

_BARS, _USUAL_HORIZON = 16, 4
OF_THE_FILE = ("encoding", "sheet", "separator", "header", "decimal", "date_order", "missing")


@with_config(ConfigDict(extra="forbid", coerce_numbers_to_str=True))
@dataclass(frozen=True, kw_only=True)
class Reading(ReadOptions):
    """A file, and the commands' flags that the page may set. None of them names a path."""

    known: ClassVar[tuple[Column, ...]] = ()  # type: ignore[misc]
    file: str
    target: str | None = None
    task: Literal["classification", "regression"] | None = None
    time: str | None = None
    series: tuple[str, ...] = ()
    group: str | None = None
    split: Literal["auto", "random"] | None = None
    horizon: str | None = None
    weight: str | None = None
    exposure: str | None = None
    loss: str | None = None
    recipe: str | None = None
    class_weight: Literal["balanced"] | None = None
    positive: str | None = None
    min_recall: str | None = None
    miss_cost: str | None = None
    test_size: str | None = None
    metric: str | None = None
    folds: str | None = None
    repeats: str | None = None

    def __post_init__(self) -> None:
        """Being the target, or being dropped, overrides what else was chosen for a column."""
        super().__post_init__()
        for role in ("drop", "keep", "text"):
            taken = (self.target,) if role == "drop" else (self.target, *self.drop)
            object.__setattr__(self, role, tuple(n for n in getattr(self, role) if n not in taken))

    def given(self, names: Collection[str] | None = None) -> dict[str, Any]:
        """The settings that are not at their default, of those in `names` or else of all."""
        ordered = sorted(fields(self), key=lambda own: own.name not in ("target", "task"))
        changed = (own.name for own in ordered if getattr(self, own.name) != own.default)
        return {n: getattr(self, n) for n in changed if n != "file" and (not names or n in names)}

    def flags(self, names: Collection[str]) -> list[str]:
        return [word for own in self.given(names).items() for word in as_flags(*own)]


def read(file: File, reading: Reading, labelled: bool) -> Table:
    """Only the sample of a large table can be used afterwards."""
    with file.on_disk() as source:
        return sample_table(source, reading, target=reading.target, labelled=labelled)


def describe(file: File, reading: Reading) -> dict[str, Any]:
    with file.on_disk() as source:
        table = sample_table(source, reading, target=reading.target)
        inspection, structure = inspect_table(table), {}
    try:
        if table.target:
            with muted():
                has_blanks = table.frame[table.target].has_nulls()
                known = read(file, reading, labelled=True) if has_blanks else table
            structure = _structure(known, reading, table.frame)
    except DensaError as error:  # The columns still show, and another target can be chosen.
        warn("unusable", str(error), private=True)
    columns = [
        {key: getattr(own, key) for key in ("name", "kind", "missing", "left_out")}
        | _distribution(table.frame[own.name], own)
        for own in inspection.columns
    ]
    return {"rows": table.rows, "columns": columns, "target": table.target, "structure": structure}


def _structure(table: Table, reading: Reading, with_blanks: pl.DataFrame) -> dict[str, Any]:
    """As training will find it, with the same findings; and the calendar, if it can be forecast."""
    typed = reading.group, reading.time, reading.weight, reading.exposure
    roles = Roles(*(name and table.find(name) for name in typed))
    dataset = dataset_of_table(
        table, task=reading.task, loss=reading.loss, roles=roles, split=reading.split or "auto"
    )
    found = {"time": dataset.structure.time, "group": " and ".join(dataset.structure.entity)}
    share = table.frame.height / table.rows
    calendar = find_calendar(table.frame, table.columns, roles.time, share)
    if calendar is None or not table.frame[dataset.target].dtype.is_numeric():
        return found
    time, step, series = calendar
    # The table's own future; or a turn of the shortest cycle, but at most a quarter of the past.
    horizon = max(min([*step.seasons, _USUAL_HORIZON][0], table.frame[time].n_unique() // 4), 1)
    times = times_of(with_blanks[time])
    future = step.since(np.nanmax(times_of(table.frame[time])), times[np.isfinite(times)])
    horizon = len(np.unique(future[future > 0])) or horizon
    ahead = {"time": time, "step": step.name, "series": series, "horizon": horizon}
    return found | {"calendar": ahead}


def row_numbers(table: Table) -> np.ndarray:
    """As its user counts them: a sheet's own numbers, and otherwise from 1, below any header."""
    if table.lines is not None and (table.unit == "row" or table.is_large):
        return table.lines
    return np.arange(1, table.frame.height + 1)


def place_of(table: Table, position: int) -> str | None:
    """Where a row is in its file, if its number does not say."""
    is_plain = table.lines is None or table.lines[position] == row_numbers(table)[position]
    return None if is_plain else f"{table.place(position)} of the file"


def match(
    file: File, reading: Reading, like: Reading | None, columns: Sequence[Column]
) -> dict[str, Any]:
    """The way of reading a file that finds most of a model's `columns`, and what it then holds.

    Of equally good ways, the one `like` that of the training table is taken.
    """
    wanted = {own.name.casefold() for own in columns if own.is_feature and own.named}
    target = str(target_of(columns))
    with muted(), file.on_disk() as source:
        found = []
        for way in _ways(file, reading, like, sheet_names(source)):
            with suppress(DensaError):
                header = open_raw(source, way, columns).header
                found.append((way, {name.casefold(): name for name in unique_names(header)}))
        way, names = max(found, key=lambda own: len(wanted & {*own[1]}), default=(reading, {}))
        blanks, rows = 0, 0
        if name := names.get(target.casefold()):
            with suppress(DensaError):  # Predicting will say what is wrong.
                cells = sample_table(source, way, target=name).frame[name]
                blanks, rows = cells.null_count(), len(cells)
    return {
        "options": way.given(),
        "has_columns": not found or 2 * len(wanted & {*names}) >= len(wanted),
        "has_answers": blanks < rows,
        "has_blanks": blanks > 0 or not rows,
    }


def _ways(file: File, reading: Reading, like: Reading | None, sheets: list[str]) -> list[Reading]:
    # The model knows how its columns were spelled. UTF-8 is never another encoding by chance.
    ways: list[dict[str, Any]] = [{}, *({"sheet": name} for name in sheets)]
    if like and like.sheet in sheets:
        ways.insert(0, {"sheet": like.sheet})
    if like and not sheets:
        is_utf8 = file.content.decode(errors="ignore").encode() == file.content
        encoding = {} if is_utf8 else like.given(["encoding"])
        ways.insert(1 if is_utf8 else 0, like.given(["separator", "header"]) | encoding)
        ways.insert(1, encoding)
    given = reading.given(OF_THE_FILE)
    return list(dict.fromkeys(Reading(file=file.id, **way | given) for way in ways))


def as_written(value: Any, column: Column) -> str:
    if value is None:
        return "missing"
    if column.unit == DURATION:
        return Spelling(is_duration=True)(value).removeprefix("0:")
    return f"{value:,.10g}" if isinstance(value, float) else str(value)


def sheet_names(path: str) -> list[str]:
    try:
        with CalamineWorkbook.from_path(path) as book:
            return book.sheet_names
    except (CalamineError, OSError):  # If it is meant as a workbook, reading it says what is wrong.
        return []


def _distribution(cells: pl.Series, column: Column) -> dict[str, Any]:
    """A histogram with its two ends, or the counts of the commonest values with those values."""
    present = unnamed(cells).drop_nulls()
    distinct = present.n_unique()
    if (cells.dtype.is_numeric() or cells.dtype.is_temporal()) and distinct > 2:
        values = as_array(present)
        # A few evenly spaced values get a bar each: shared bars would hold one or two by turns.
        count = distinct if distinct <= 2 * _BARS else _BARS
        bars = np.histogram(values[np.isfinite(values)], count)[0]
        ends = [as_written(end, column) for end in present.sort()[[0, -1]]]
        return {"bars": bars, "summary": " to ".join(ends)}
    counts = commonest(cells, _BARS)
    more = f" and {distinct - 3:,} more" if distinct > 3 else ""
    examples = " · ".join(map(shown, [*counts][:3]))
    return {"bars": list(counts.values()), "summary": examples + more}
