"""The inputs of a network, as plain data, and how each is learned from a column."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
import polars as pl

from densa.encoding import calendar
from densa.encoding.categories import LevelMatcher, find_levels
from densa.encoding.cells import MISSING_WORDS, factorize, strip
from densa.encoding.columns import Column

Scaling = Literal["standard", "robust"]

MAX_LEVELS = 1_000
_FEW_LEVELS = 32  # up to here, even a level with one row keeps its own input
_RARE_REMEMBERED = 100_000
_ROWS_FOR_QUARTILES = 100_000
_STRETCH = 1 << 14


@dataclass(frozen=True)
class NumberInput:
    """(value - centre) / spread, and 0 where the value is missing."""

    column: str
    part: str  # "value", or one of calendar.NUMBER_PARTS
    centre: float
    spread: float
    low: float  # the range in training
    high: float

    @property
    def name(self) -> str:
        return self.column if self.part == "value" else f"{self.column}: {self.part}"


@dataclass(frozen=True)
class CodeInput:
    """A group of indicators of which at most one is lit: the levels, then other, then missing."""

    column: str
    part: str  # "level", "gap" for a number's missing flag, or one of calendar.CODE_PARTS
    levels: tuple[str, ...] = ()
    rare: tuple[str, ...] = ()  # these share the "other" indicator, as unseen levels then do
    has_missing: bool = False

    @property
    def names(self) -> list[str]:
        prefix = f"{self.column}: {self.part}" if self.part in calendar.CODE_PARTS else self.column
        extras = ["(other)"] * bool(self.rare) + ["(missing)"] * self.has_missing
        return [f"{prefix}={level}" for level in (*self.levels, *extras)]

    @property
    def size(self) -> int:
        return len(self.levels) + bool(self.rare) + self.has_missing

    def of_values(self, values: np.ndarray) -> np.ndarray:
        """Each row's indicator within the group, or -1, from numbers or days."""
        if self.part == "gap":
            return np.where(np.isnan(values), 0, -1)
        return np.nan_to_num(calendar.CODE_PARTS[self.part](values), nan=-1)

    def of_cells(self, cells: pl.Series, column: Column) -> tuple[np.ndarray, dict[str, int]]:
        """The same from categories, and how many rows have each level that training lacked."""
        spellings, rows = factorize(cells)
        missing = self.size - 1 if self.has_missing else -1
        other = len(self.levels) if self.rare else -1
        codes, unseen = [], {}
        for i, cell in enumerate(spellings):
            is_missing = strip(cell) in MISSING_WORDS and strip(cell) not in column.real_words
            if is_missing or strip(cell) in column.missing_codes:
                codes.append(missing)
            elif (found := self._matcher.find(cell)) is None:
                codes.append(other)
                unseen[cell] = i
            else:
                codes.append(min(found, len(self.levels)))
        if unseen:
            counts = np.bincount(rows + 1)
            unseen = {cell: int(counts[i + 1]) for cell, i in unseen.items()}
        lookup = np.array([*codes, missing], dtype=np.int32)
        return lookup.take(rows), unseen

    @cached_property
    def _matcher(self) -> LevelMatcher:
        return LevelMatcher(self.levels + self.rare)


def learn_levels(cells: pl.Series, column: Column) -> CodeInput:
    levels = find_levels(cells, column.missing_codes, column.real_words)
    counts = np.bincount(levels.rows + 1, minlength=len(levels.names) + 1)
    has_missing, counts = bool(counts[0]), counts[1:]
    # By frequency, not by name, so that the spelling of a level cannot change the model.
    names = [levels.names[i] for i in np.argsort(-counts, kind="stable")]
    kept = len(names)
    if kept > _FEW_LEVELS:
        kept = min(MAX_LEVELS, max(_FEW_LEVELS, int(np.count_nonzero(counts > 1))))
    rare = names[kept : kept + _RARE_REMEMBERED]
    return CodeInput(column.name, "level", tuple(names[:kept]), tuple(rare), has_missing)


def learn_values(
    values: np.ndarray, column: Column, scaling: Scaling
) -> tuple[list[NumberInput], list[CodeInput]]:
    """From a column of numbers, or of days, with NaN where it is missing."""
    gaps = np.isnan(values)
    flags = [CodeInput(column.name, "gap", has_missing=True)] if gaps.any() else []
    present = values[~gaps] if flags else values
    if column.kind == "number":
        return [_scaled(column.name, "value", present, scaling)], flags
    number_parts, code_parts = calendar.useful_parts(present, column.is_clock)
    numbers = [_scaled(column.name, "days", present, scaling)]
    numbers += [NumberInput(column.name, part, 0, 0.5**0.5, -1, 1) for part in number_parts[1:]]
    codes = [CodeInput(column.name, part, calendar.CODE_LEVELS[part]) for part in code_parts]
    return numbers, codes + flags


def _scaled(name: str, part: str, values: np.ndarray, scaling: Scaling) -> NumberInput:
    low, high = (float(values.min()), float(values.max())) if len(values) else (0.0, 0.0)
    if low == high:
        return NumberInput(name, part, low, 1.0, low, high)
    half_range = high / 2 - low / 2
    if scaling == "robust":
        lower, centre, upper = _quartiles(values)
        spread = upper - lower
    else:
        # Squares of very large or very small values would leave the range of a float.
        size = max(abs(low), abs(high))
        unit = 1.0 if 1e-100 < size < 1e100 else size
        shrunk = values if unit == 1 else values / unit
        mean = shrunk.mean()
        centre, spread = mean * unit, _deviation(shrunk, mean) * unit
    spread = spread if 0 < spread < np.inf else half_range or 1.0
    return NumberInput(name, part, float(centre), float(spread), low, high)


def _deviation(values: np.ndarray, mean: float) -> float:
    """In stretches that stay in the cache, where `std` copies the whole column."""
    stretches = (values[at : at + _STRETCH] for at in range(0, len(values), _STRETCH))
    return math.sqrt(sum(np.square(part - mean).sum() for part in stretches) / len(values))


def _quartiles(values: np.ndarray) -> np.ndarray:
    if len(values) > _ROWS_FOR_QUARTILES:
        values = values[np.random.default_rng(0).integers(len(values), size=_ROWS_FOR_QUARTILES)]
    positions = np.array([0.25, 0.5, 0.75]) * (len(values) - 1)
    return np.interp(positions, np.arange(len(values)), np.sort(values))
