"""Weka's instances: read from any table, then shuffled and split into folds as Weka does."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from densa.encoding.categories import LevelMatcher
from densa.encoding.cells import MISSING_WORDS, as_array, unnamed
from densa.encoding.columns import Column, find_column, match_columns, unique_names
from densa.encoding.reader import ReadOptions
from densa.encoding.table import Table, load_table
from densa.errors import DensaError
from densa.findings import warn
from densa.io.raw_table import CellBlock, FileOptions, RawTable
from densa.io.reading import open_table
from densa.limits import MAX_CLASSES
from densa.wording import counted, listed

MILLISECONDS_A_DAY = 86_400_000

_MULTIPLIER, _INCREMENT, _MASK = 0x5DEECE66D, 0xB, 2**48 - 1


@dataclass(frozen=True)
class Attribute:
    """A nominal cell is the index of its label, and a date is milliseconds since 1970."""

    name: str
    labels: tuple[str, ...] | None = None
    is_date: bool = False

    def input_names(self, one_hot: bool) -> list[str]:
        """The inputs that it feeds. Of two labels, only the second gets one."""
        labels = self.labels
        if not labels or len(labels) == 1 or not one_hot:
            return [self.name]
        return [f"{self.name}={label}" for label in (labels if len(labels) > 2 else labels[-1:])]

    def inputs(self, cells: np.ndarray, one_hot: bool) -> np.ndarray:
        """(rows,) cells -> (rows, inputs), not yet scaled."""
        count, cells = len(self.input_names(one_hot)), cells[:, None]
        return cells if count == 1 else np.where(np.isnan(cells), np.nan, cells == np.arange(count))


@dataclass(frozen=True)
class Header:
    attributes: tuple[Attribute, ...]
    target_at: int

    @property
    def target(self) -> Attribute:
        return self.attributes[self.target_at]

    @property
    def classes(self) -> tuple[str, ...]:
        """Empty for a numeric target."""
        return self.target.labels or ()

    @property
    def features(self) -> list[tuple[int, Attribute]]:
        return [pair for pair in enumerate(self.attributes) if pair[0] != self.target_at]

    def input_names(self, one_hot: bool) -> list[str]:
        return [name for _, each in self.features for name in each.input_names(one_hot)]


@dataclass(frozen=True, eq=False)
class Instances:
    """Every cell is a float, and NaN where it is missing."""

    header: Header
    values: np.ndarray  # (rows, attributes)
    weights: np.ndarray

    def __len__(self) -> int:
        return len(self.values)

    @property
    def actual(self) -> np.ndarray:
        return self.values[:, self.header.target_at]

    @property
    def labelled(self) -> np.ndarray:
        """The indices of the rows whose target is known."""
        return np.flatnonzero(~np.isnan(self.actual))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows], weights=self.weights[rows])

    def inputs(self, one_hot: bool) -> np.ndarray:
        features = self.header.features
        return np.hstack([each.inputs(self.values[:, at], one_hot) for at, each in features])

    def prior(self) -> np.ndarray:
        """The baseline prediction: the mean, or the class frequencies with Laplace smoothing."""
        actual, weights = self.actual[self.labelled], self.weights[self.labelled]
        if not self.header.classes:
            return np.array([actual @ weights / weights.sum()])
        counts = 1 + np.bincount(actual.astype(int), weights, len(self.header.classes))
        return counts / counts.sum()


def read_training(source: str, target: str | None) -> tuple[Instances, list[Column]]:
    """Every column is used. The columns say how cells were spelled, to read a later file by."""
    table, weights = _read(source, None)
    frame, columns = table.frame, list(table.columns)
    target_at = find_target(target, frame.columns, table.name)
    header = Header(tuple(map(_attribute_of, frame)), target_at)
    _check_header(header, table.name)
    for at, attribute in enumerate(header.attributes):
        labels, is_target = attribute.labels or (), at == target_at
        columns[at] = replace(
            columns[at],
            kind="category" if labels else "date" if attribute.is_date else "number",
            left_out=None,
            is_target=is_target,
            real_words=tuple(sorted(MISSING_WORDS.intersection(labels))),
            labels=labels if is_target else (),
        )
    return _instances_of(header, table, weights), columns


def read_test(source: str, header: Header, columns: Sequence[Column]) -> Instances:
    """Columns and labels are matched by name. The target's column may be absent."""
    return _instances_of(header, *_read(source, columns))


def instances_for(table: Table, target: Attribute) -> Instances:
    """Of a table that one of densa's own models has read. The target's column may be absent."""
    attributes = {cells.name: _attribute_of(cells) for cells in table.frame} | {target.name: target}
    header = Header(tuple(attributes.values()), list(attributes).index(target.name))
    return _instances_of(header, table, None)


def find_target(target: str | None, names: Sequence[str], source: str) -> int:
    """As in Weka, a number is a position, even if some column has it for a name."""
    position = {None: str(len(names)), "last": str(len(names)), "first": "1"}.get(target, target)
    if position and position.isdecimal() and 1 <= int(position) <= len(names):
        return int(position) - 1
    return names.index(find_column(str(position), names, source))


def _attribute_of(cells: pl.Series) -> Attribute:
    """Labels come in the order declared, or else in the order in which they first appear."""
    if isinstance(cells.dtype, pl.Enum):
        return Attribute(cells.name, tuple(cells.dtype.categories))
    if cells.dtype.is_numeric() or cells.dtype.is_temporal() or not cells.count():
        return Attribute(cells.name, is_date=cells.dtype.is_temporal())
    labels = unnamed(cells).cast(pl.String).drop_nulls().unique(maintain_order=True)
    return Attribute(cells.name, tuple(labels))


def _instances_of(header: Header, table: Table, weights: np.ndarray | None) -> Instances:
    values = np.full((table.frame.height, len(header.attributes)), np.nan)
    given, source = table.frame.to_dict(), table.name
    for at, attribute in enumerate(header.attributes):
        if attribute.name in given and given[attribute.name].count():
            values[:, at] = _floats(unnamed(given[attribute.name]), attribute, source)
    for row, at in np.argwhere(np.isinf(values))[:1]:
        raise DensaError(
            f'"{header.attributes[at].name}" is infinity in row {row + 1} of {source}. '
            "Mend the cell, or write ? for a missing value."
        )
    return Instances(header, values, np.ones(len(values)) if weights is None else weights)


def _read(source: str, like: Sequence[Column] | None) -> tuple[Table, np.ndarray | None]:
    """With the rows' weights, which only an ARFF file has."""
    expected = None if like is None else tuple(column.name for column in like if column.named)
    try:
        raw = open_table(source, FileOptions(expected=expected))
        blocks = raw.blocks({})
        if (first := next(blocks, None)) and first.weights is not None:
            return _as_declared(raw, [first, *blocks], like)
        kept = () if like else tuple(unique_names(raw.header))
        return load_table(raw, ReadOptions(keep=kept), like=like), None
    except DensaError as error:
        if not re.search(r"\s--[a-z]", str(error)):  # The readers' advice may name a flag.
            raise
        raise DensaError(
            f"{error} But densa weka has no reading flags: mend the file, or save it as ARFF."
        ) from None


def _as_declared(
    raw: RawTable, blocks: list[CellBlock], like: Sequence[Column] | None
) -> tuple[Table, np.ndarray]:
    """An ARFF file is taken at its word."""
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
    if like:
        places = match_columns(frame.columns, like, raw.name)
        frame = pl.DataFrame({name: frame.to_series(at) for name, at in places.items()})
    table = Table(raw.name, frame, tuple(Column(name, "empty") for name in frame.columns))
    return table, np.concatenate([block.weights for block in blocks if block.weights is not None])


def _floats(cells: pl.Series, attribute: Attribute, source: str) -> np.ndarray:
    if attribute.labels is not None:
        return _label_indices(cells.cast(pl.String), attribute.name, attribute.labels, source)
    if attribute.is_date and cells.dtype.is_temporal():
        return np.rint(as_array(cells) * MILLISECONDS_A_DAY)
    if attribute.is_date or not cells.dtype.is_numeric():
        kind = "dates" if attribute.is_date else "numbers"
        raise DensaError(f'"{attribute.name}" held {kind} in training, but does not in {source}.')
    return cells.cast(pl.Float64).to_numpy()


def _label_indices(cells: pl.Series, name: str, labels: Sequence[str], source: str) -> np.ndarray:
    matcher, spellings = LevelMatcher(labels), cells.drop_nulls().unique(maintain_order=True)
    found = {spelling: matcher.find(spelling) for spelling in spellings}
    numbers = cells.replace_strict(found, return_dtype=pl.Float64)
    if unseen := [spelling for spelling, number in found.items() if number is None]:
        rows = counted(numbers.null_count() - cells.null_count(), "row")
        warn(
            "unseen_category",
            f'"{name}" has labels that training never had in {rows} of {source} '
            f"({listed(unseen, 3)}); they count as missing.",
            name,
            private=True,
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


class JavaRandom:
    """The generator that Java's documentation specifies for java.util.Random."""

    def __init__(self, seed: int) -> None:
        self._state = (seed ^ _MULTIPLIER) & _MASK

    def next_int(self, bound: int) -> int:
        draw = self._next_bits(31)
        if bound & (bound - 1) == 0:
            return bound * draw >> 31
        # The last, partial run of `bound` values would favour the low ones.
        while draw - draw % bound + bound > 2**31:
            draw = self._next_bits(31)
        return draw % bound

    def next_double(self) -> float:
        return ((self._next_bits(26) << 27) + self._next_bits(27)) / 2**53

    def shuffled(self, rows: np.ndarray) -> np.ndarray:
        """Fisher-Yates, from the last row down."""
        order = rows.tolist()
        for index in range(len(order) - 1, 0, -1):
            other = self.next_int(index + 1)
            order[index], order[other] = order[other], order[index]
        return np.array(order, np.int64)

    def _next_bits(self, count: int) -> int:
        self._state = (self._state * _MULTIPLIER + _INCREMENT) & _MASK
        return self._state >> (48 - count)


class Fold(NamedTuple):
    train: np.ndarray
    test: np.ndarray


def percentage_split(rows: int, percent: float, seed: int | None) -> Fold:
    """With no seed, the rows keep their order."""
    order = np.arange(rows) if seed is None else JavaRandom(seed).shuffled(np.arange(rows))
    cut = math.floor(rows * percent / 100 + 0.5)
    if not 0 < cut < rows:
        raise DensaError(
            f"-split-percentage {percent:g} of {rows} rows leaves none to "
            f"{'test' if cut else 'train'} on. Move it towards 50."
        )
    return Fold(order[:cut], order[cut:])


def cross_validation(data: Instances, count: int, seed: int) -> list[Fold]:
    if count > len(data):
        raise DensaError(
            f"{count} folds need as many rows, and there are {len(data)}. Lower -x, or use -no-cv."
        )
    random = JavaRandom(seed)
    order = random.shuffled(np.arange(len(data)))
    if data.header.classes:
        order = _grouped_by_class(order, np.nan_to_num(data.actual, nan=-1).tolist())
        order = np.concatenate([order[offset::count] for offset in range(count)])
    blocks = np.array_split(order, count)
    return [
        Fold(random.shuffled(np.concatenate(blocks[:k] + blocks[k + 1 :])), block)
        for k, block in enumerate(blocks)
    ]


def _grouped_by_class(rows: np.ndarray, class_of: list[float]) -> np.ndarray:
    """Group the rows by class. The swaps disturb the rows still to come, so no sort gives this."""
    order, done = rows.tolist(), 0
    while done < len(order):
        current = class_of[order[done]]
        for index in range(done, len(order)):
            if class_of[order[index]] == current:
                order[done], order[index] = order[index], order[done]
                done += 1
    return np.array(order, np.int64)
