"""Give every column of a table its kind."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl

from densa.encoding.cells import as_text
from densa.encoding.columns import Column
from densa.encoding.identifiers import Place
from densa.encoding.kinds import Typed, Wishes, decide, read_as
from densa.encoding.values import Context, Undecided
from densa.errors import DensaError
from densa.wording import listed

T = TypeVar("T")


@dataclass(frozen=True)
class Choices:
    """What the user, and the format, say about the columns."""

    target: str | None = None
    drop: Collection[str] = ()
    keep: Collection[str] = ()
    categorical: Collection[str] = ()
    declared: Collection[str] = ()
    measured: Collection[str] = ()  # numbers, unless their names say that they are codes
    unnamed: Collection[str] = ()
    missing_codes: tuple[str, ...] = ()
    rows: int = 0  # of the whole table, if the cells are only a sample


def decide_columns(
    cells: dict[str, pl.Series], choices: Choices, context: Context
) -> tuple[pl.DataFrame, list[Column]]:
    """Empties `cells` as it goes, so that a table is not held as both text and values."""
    first = next(iter(cells))
    has_header = len(choices.unnamed) < len(cells)
    # The only column that could be a feature is one, even if it counts 1, 2, 3.
    has_others = len(cells) - (choices.target is not None) > 1

    def decide_one(name: str) -> Typed:
        named = name not in choices.unnamed
        column = Column(
            name,
            "empty",
            is_target=name == choices.target,
            named=named,
            missing_codes=choices.missing_codes,
        )
        may_count = has_others and name not in choices.measured
        is_first = name == first and has_others
        place = Place(name if named else "", is_first, has_header, may_count, choices.rows)
        wishes = Wishes(name in choices.keep, name in choices.categorical, name in choices.declared)
        if name in choices.drop:
            return _decide_dropped(cells[name], column, place, context)
        return decide(cells[name], column, place, wishes, context)

    typed = _doubtful_last(cells, decide_one, context)
    frame = pl.DataFrame({name: result.cells for name, result in typed.items()})
    return frame, [result.column for result in typed.values()]


def read_columns(
    cells: dict[str, pl.Series], columns: Sequence[Column], context: Context, needs_target: bool
) -> pl.DataFrame:
    """Read each of `cells` as the stored column of that name."""
    stored = {column.name: column for column in columns}

    def read_one(name: str) -> pl.Series:
        if needs_target or not stored[name].is_target:
            return read_as(cells[name], stored[name], context)
        try:  # a target that is only there by the way must not stop a prediction
            return read_as(
                cells[name], stored[name], replace(context, is_quiet=True, settling=True)
            )
        except DensaError:
            return cells[name]

    return pl.DataFrame(_doubtful_last(cells, read_one, context))


def check_usable(columns: Sequence[Column], source: str) -> None:
    if any(column.is_feature for column in columns):
        return
    others = [column for column in columns if not column.is_target]
    if not others:
        raise DensaError(
            f"{source} has no column to learn from but the target. "
            "If its lines were not split into columns, use --separator."
        )
    raise DensaError(
        f"{source} has no usable column: {listed([column.name for column in others])} left out "
        f"(the first because {others[0].left_out}). --keep uses one anyway."
    )


def _doubtful_last(
    cells: dict[str, pl.Series], read: Callable[[str], T], context: Context
) -> dict[str, T]:
    """A column that could be read two ways waits until the others have shown their spelling."""
    names, results = list(cells), {}
    for context.settling in (False, True):
        for name in list(cells):
            try:
                results[name] = read(name)
                del cells[name]
            except Undecided:
                if context.settling:
                    raise
    return {name: results[name] for name in names}


def _decide_dropped(cells: pl.Series, column: Column, place: Place, context: Context) -> Typed:
    """Nothing that is wrong with a dropped column matters."""
    quiet = replace(context, notes=[], is_quiet=True, settling=True)
    try:
        cells, column = decide(cells, column, place, Wishes(), quiet)
    except DensaError:
        cells, column = as_text(cells), replace(column, kind="text")
    return Typed(cells, replace(column, left_out="it was dropped with --drop"))
