"""How a table's rows hang together: in time, as series, as repeated entities, or as copies."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.training.calendars import Step, times_of
from densa.training.repeats import row_keys
from densa.wording import listed


@dataclass(frozen=True)
class Structure:
    """Only what matters to the target, or was named. With a `step`, the table is a set of series.

    `series` and `entity` are the columns that together name one, and `count` is how many there are.
    """

    time: str | None = None
    step: Step | None = None
    series: tuple[str, ...] = ()
    entity: tuple[str, ...] = ()
    count: int = 0
    copies: bool = False

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*filter(None, [self.time]), *self.series, *self.entity]))

    @property
    def id(self) -> str | None:
        """The column that alone names a row's series or entity, if one does."""
        names = self.series or self.entity
        return names[0] if len(names) == 1 else None

    @property
    def has_long_series(self) -> bool:
        return self.step is not None and not self.entity

    def keys(self, frame: pl.DataFrame) -> np.ndarray | None:
        """A hash of each row's series or entity, if there are several and the frame shows it."""
        names = self.series or self.entity
        return row_keys(frame, names) if names and set(names) <= set(frame.columns) else None

    def times(self, frame: pl.DataFrame) -> np.ndarray:
        """Days since 1970 or plain numbers, with NaN where there is none."""
        return times_of(frame[str(self.time)])

    def describe(self) -> str:
        """One phrase, which is empty for a table of independent rows."""
        parts, time = [], listed([self.time or ""])
        if self.step:
            each = f" for each of {self.count:,} series ({listed(self.series)})" * bool(self.series)
            parts.append(f"a row every {self.step.name} in {time}{each}")
        elif self.time:
            parts.append(f"rows that change with the time in {time}")
        if self.entity and self.entity != self.series:
            values = "values" if len(self.entity) == 1 else "combinations"
            parts.append(
                f"several rows for each of {self.count:,} {values} of {listed(self.entity)}"
            )
        if self.copies:
            parts.append("many rows that are copies of others")
        return ", and ".join(parts)

    def to_dict(self) -> dict[str, Any]:
        return {
            "time": self.time,
            "step": self.step and self.step.name,
            "series": list(self.series),
            "entity": list(self.entity),
            "copies": self.copies,
        }


class NewRows(NamedTuple):
    """The rows that will be predicted. The test imitates what they are, and further tests are of
    what they may be. `horizon` is how far later they reach, if that is known."""

    are_later: bool = False
    are_unseen: bool = False
    may_be_later: bool = False
    may_be_unseen: bool = False
    horizon: float | None = None
    is_named: bool = False  # The user named the time.

    def describe(self, structure: Structure) -> str:
        kinds = ["later rows"] * (self.are_later or self.may_be_later)
        kinds += ["new ones"] * (self.are_unseen or self.may_be_unseen)
        also = "" if self.are_later or self.are_unseen else "also "
        if kinds:
            return f"densa {also}tests on {' and on '.join(kinds)}."
        if structure.copies:
            return "Copies stay on one side of every split, and a test row counts once."
        return "The rows to predict lie among the known ones, so densa tests at random."


def numbered(keys: np.ndarray) -> np.ndarray:
    """From 0 in order of appearance, so that nothing depends on the hashes."""
    _, firsts, numbers = np.unique(keys, return_index=True, return_inverse=True)
    return np.asarray(firsts.argsort().argsort()[numbers])
