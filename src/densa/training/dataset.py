"""What a fit learns from: rows with their target and structure, and any rows to test on."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.encoding.columns import Column, find_column, target_of
from densa.encoding.frames import rows_of
from densa.encoding.numbers import NumberInput
from densa.encoding.table import Table
from densa.errors import DensaError
from densa.model.classification import Classification, find_class
from densa.model.head import Head
from densa.training.calendars import times_of
from densa.training.splits import Split, folds, later_splits, unseen_later_split
from densa.training.structure import NewRows, Structure
from densa.wording import setting

ClassWeight = str | Mapping[Any, float] | None
SplitMode = Literal["auto", "random"]


class Examples(NamedTuple):
    """Rows and their targets. `frame` may hold the target too. No split divides a group."""

    frame: pl.DataFrame
    y: np.ndarray
    weights: np.ndarray | None = None
    groups: np.ndarray | None = None

    def take(self, rows: np.ndarray) -> "Examples":
        weights, groups = (
            None if own is None else own[rows] for own in (self.weights, self.groups)
        )
        return Examples(rows_of(self.frame, rows), self.y[rows], weights, groups)


class Roles(NamedTuple):
    """The names of the columns that group, order and weigh the rows, and give their exposure."""

    group: str | None = None
    time: str | None = None
    weight: str | None = None
    exposure: str | None = None

    def applied_to(self, columns: tuple[Column, ...]) -> tuple[Column, ...]:
        """A test row is of a new group, and a new row has no weight, so neither is a feature."""
        for role, name in self._asdict().items():
            if name is not None and name == target_of(columns):
                raise DensaError(f'"{name}" is the target, so {setting(role)} cannot name it too.')
        reasons = {self.group: "it names the groups", self.weight: "it weighs the rows"}
        reasons[self.exposure] = "it is the exposure"
        return tuple(
            replace(c, left_out=reasons[c.name]) if c.name in reasons else c for c in columns
        )


@dataclass(frozen=True, eq=False)
class Dataset:
    """Rows are in time order if `roles` name a time. `validation` rows are the user's own.

    Of a large table, `training` and `test` are a sample, and `table` or `test_table` gives the
    other rows.
    """

    training: Examples
    target: str
    head_type: type[Head]
    seed: int
    class_weight: ClassWeight = None
    columns: tuple[Column, ...] | None = None
    roles: Roles = Roles()  # noqa: RUF009
    validation: Examples | None = None
    test: Examples | None = None
    task_reason: str | None = None
    test_size: float = 0.0
    table: Table | None = None
    test_table: Table | None = None
    source: str = ""  # the table's name
    structure: Structure = Structure()  # noqa: RUF009
    new_rows: NewRows = NewRows()  # noqa: RUF009
    # If test rows were set aside, and may be learned from after the test: all the rows, and the
    # split of them for each fit that is tested.
    whole: Examples | None = None
    test_splits: tuple[Split, ...] = ()
    # What the user asked for, before any structure was found.
    given_roles: Roles = Roles()  # noqa: RUF009
    split: SplitMode = "auto"

    @cached_property
    def head(self) -> Head:
        """With its classes, but not yet scaled or calibrated."""
        y = self.training.y
        if len(y) < 2:
            raise DensaError(f"{len(y)} sample(s) is too few rows: at least 2 are needed.")
        if self.rare_level_rows is not None:
            y = np.concatenate([y, self.rare_level_rows[self.target]])
        return self.head_type.learn(self.target, y)

    @cached_property
    def values(self) -> np.ndarray:
        return self.head.values(self.training.y)

    @property
    def parts(self) -> list[Examples]:
        """The training rows, and then any validation rows, as a fit numbers them."""
        return [own for own in (self.training, self.validation) if own]

    @cached_property
    def exposure_input(self) -> NumberInput:
        """An exposure is scaled to a mean of 1."""
        name = str(self.roles.exposure)
        given = as_weights(self.training.frame[name], "exposure")
        return NumberInput(
            name, "value", 0.0, *(float(f(given)) for f in (np.mean, np.min, np.max))
        )

    def exposures(self, frame: pl.DataFrame) -> np.ndarray:
        """Scaled, or all 1 if no column has that role."""
        if (name := self.roles.exposure) is None:
            return np.ones(frame.height)
        cells = frame[find_column(name, frame.columns, "the table")]
        return as_weights(cells, "exposure") / self.exposure_input.spread

    def per_exposure(self, y: np.ndarray, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of the `parts`. With an exposure, counts become rates, and weigh as much as it does."""
        if self.roles.exposure is None:
            return y, weights
        exposures = np.concatenate([self.exposures(own.frame) for own in self.parts])
        return y / exposures, weights * exposures

    @property
    def copies_per_row(self) -> float:
        """Training rows for each distinct one, if many are copies."""
        groups = self.training.groups if self.structure.copies else None
        return 1 if groups is None else len(groups) / len(np.unique(groups))

    @property
    def tests_later(self) -> bool:
        """Whether the test rows come after the training rows."""
        if self.test is None or self.structure.time not in self.test.frame.columns:
            return False
        known, tested = (self.structure.times(own.frame) for own in (self.training, self.test))
        return bool(np.mean(tested > np.nanmax(known)) > 0.5)

    @property
    def rare_level_rows(self) -> pl.DataFrame | None:
        return None if self.table is None else self.table.rare_level_rows

    @cached_property
    def weight_by_label(self) -> ClassWeight:
        """`class_weight`, checked, and keyed by the labels themselves rather than as typed."""
        given, name = self.class_weight, setting("class_weight")
        if given is None:
            return None
        labels = self.classes_for("class_weight").labels
        if isinstance(given, str) and given == "balanced":
            return given
        if not isinstance(given, Mapping):
            raise DensaError(f'{name} must be "balanced" or a weight by label, not {given!r}.')
        for label, weight in given.items():
            if not (isinstance(weight, Real) and 0 <= float(weight) < np.inf):
                raise DensaError(
                    f"the class weight of {label!r} must be 0 or more, not {weight!r}."
                )
        return {labels[find_class(typed, labels, name)]: given[typed] for typed in given}

    def class_weights(self, totals: np.ndarray, labels: Sequence[Any] = ()) -> np.ndarray:
        """A weight per class, from what its rows weigh. "balanced" makes the products equal."""
        if isinstance(given := self.weight_by_label, Mapping):
            return np.array([given.get(own, 1.0) for own in labels or self.head.labels], np.float64)
        return totals.mean() / np.where(totals > 0, totals, np.inf)

    def scoring_weights(self, y: np.ndarray, weights: np.ndarray | None) -> np.ndarray | None:
        """How much some rows count in a study's scores, with a mean of 1; None if all the same."""
        if self.weight_by_label is not None:
            labels, class_of_row = np.unique(y, return_inverse=True)
            by_class = self.class_weights(np.bincount(class_of_row, weights), labels.tolist())
            weights = by_class[class_of_row] * (1 if weights is None else weights)
        return weights / weights.mean() if weights is not None and weights.any() else None

    def classes_for(self, name: str) -> Classification:
        """The head, for a setting that only classes can have."""
        if not isinstance(self.head, Classification):
            task = setting("task", Classification.task)
            raise DensaError(
                f'{setting(name)} needs classes, but "{self.target}" is taken as an amount.'
                + (f" Add {task} if it holds class codes." if self.task_reason else "")
            )
        return self.head

    def cross_validation_splits(self, count: int, repeats: int = 1) -> list[Split]:
        """`count` folds of the training rows, cut afresh for each repeat unless in time order."""
        y, groups, stratify = self.training.y, self.training.groups, self.head_type.stratified
        rows, random = np.arange(len(y)), np.random.default_rng(self.seed)
        if self.roles.time:
            # Each stretch of time is predicted from all that came before it.
            times = as_times(self.training.frame[self.roles.time])
            splits = later_splits(times, count / (count + 1), count)
            if groups is not None:
                splits = [unseen_later_split(split, groups, random) for split in splits]
        else:
            splits = [
                Split(np.delete(rows, fold), fold)
                for _ in range(repeats)
                for fold in folds(y, count, random, stratify=stratify, groups=groups)
            ]
        if len(splits) < count or not all(len(rows) for split in splits for rows in split):
            what = "rows" if groups is None else "groups"
            raise DensaError(
                f"there are too few {what} for {count} folds. Lower {setting('folds')}."
            )
        return splits

    def part(self, split: Split) -> Self:
        """A dataset that trains on some of the training rows, and tests on others."""
        training, test = map(self.training.take, split)
        if training.weights is not None and not training.weights.any():
            raise DensaError(
                "every row that is left to train on has a weight of 0. Give more rows a weight."
            )
        return replace(self, training=training, test=test, whole=None, test_splits=())

    def with_every_row(self) -> Self:
        """With any test rows that may be learned from among the training rows."""
        if self.whole is None:
            return self
        return replace(
            self, training=self.whole, test=None, test_size=0, whole=None, test_splits=()
        )

    def test_parts(self) -> list[Self]:
        """A dataset for each fit that the test is made of."""
        if self.whole is None or (len(self.test_splits) == 1 and self.table is None):
            return [self]
        whole = replace(self, training=self.whole, table=None)
        return list(map(whole.part, self.test_splits))


def checked_weights(given: Any, rows: int) -> np.ndarray:
    try:
        weights = np.asarray(given, np.float64)
    except (TypeError, ValueError):
        advice = f" Pass X[{given!r}], and X without it." if isinstance(given, str) else ""
        raise DensaError(f"sample_weight must hold a number for each row.{advice}") from None
    if weights.ndim == 0:
        weights = np.full(rows, weights)
    if weights.shape != (rows,):
        raise DensaError(f"sample_weight has shape {weights.shape}, but there are {rows} rows.")
    if not np.isfinite(weights).all() or weights.min() < 0:
        raise DensaError("sample_weight must be finite, and no weight may be negative.")
    if not weights.any():
        raise DensaError("sample_weight is all zero: at least one weight must be above zero.")
    return weights


def as_weights(cells: pl.Series, role: str = "weight") -> np.ndarray:
    """A table's column of row weights, or of exposures, which cannot be 0."""
    # A row counter is read as an identifier, which is text.
    numbers = unnamed(cells) if cells.dtype.is_numeric() else unnamed(cells).cast(pl.String)
    weights = numbers.cast(pl.Float64, strict=False).to_numpy()
    is_enough, least = (
        (weights >= 0, "of 0 or more") if role == "weight" else (weights > 0, "above 0")
    )
    if len(wrong := np.flatnonzero(~(np.isfinite(weights) & is_enough))):
        cell = cells[int(wrong[0])]
        raise DensaError(
            f'{setting(role)} needs a number {least} in every row, but "{cells.name}" '
            + ("has empty cells." if cell is None else f'holds "{cell}".')
        )
    return weights


def as_times(cells: pl.Series) -> np.ndarray:
    """Days or numbers. A row with no time counts as earlier than any, so it is never tested on."""
    return np.nan_to_num(times_of(cells), nan=-np.inf)
