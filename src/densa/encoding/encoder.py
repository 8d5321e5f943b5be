"""Turn the columns of a table into the numbers and codes that a network takes."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from densa.encoding.categories import CodeInput
from densa.encoding.cells import Cells, ReadState, as_array, infinite_value, unnamed
from densa.encoding.columns import Column, check_usable, has_names, match_columns
from densa.encoding.dates import cycle_steps
from densa.encoding.kinds import NUMBER_PARTS, describe_frame, kind_of, read_as
from densa.encoding.learned import Learned, LevelModel, learned_values
from densa.encoding.numbers import NumberInput, Scaling
from densa.errors import DensaError
from densa.findings import muted, warn
from densa.wording import amount, counted, first_few, listed

LARGEST_INPUT = 1e6
_CELLS_AT_A_TIME = 1 << 18
_LEVELS_REMEMBERED, _LEVELS_TALLIED = 100_000, 20
_USUAL_PERCENTAGE, _ROWS_TO_SHOW_FRACTIONS = 2, 10


class Encoded(NamedTuple):
    """A network's input is `numbers` followed by the one-hot form of `codes`."""

    numbers: np.ndarray  # (rows, Encoder.numbers) float32
    codes: np.ndarray  # (rows, groups) int32, each below Encoder.indicators, or -1 for none


class Features(NamedTuple):
    """By its training name, each feature's cells, with numbers and dates read from any text."""

    cells: dict[str, Cells]
    rows: int


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]  # all of the training table's, features or not
    number_inputs: tuple[NumberInput, ...]
    code_inputs: tuple[CodeInput, ...]
    # They give the last of the number inputs.
    learned: tuple[Learned, ...] = field(default=(), kw_only=True)

    @property
    def numbers(self) -> int:
        return len(self.number_inputs)

    @cached_property
    def ordinary_inputs(self) -> tuple[NumberInput, ...]:
        """The number inputs that were not learned from the target."""
        return self.number_inputs[: self.numbers - sum(model.width for model in self.learned)]

    @cached_property
    def indicators(self) -> int:
        return sum(group.size for group in self.code_inputs)

    @property
    def input_names(self) -> list[str]:
        indicators = [name for group in self.code_inputs for name in group.names]
        return [number.name for number in self.number_inputs] + indicators

    @property
    def input_columns(self) -> list[str]:
        indicators = [group.column for group in self.code_inputs for _ in range(group.size)]
        return [number.column for number in self.number_inputs] + indicators

    @property
    def feature_names(self) -> list[str]:
        return [column.name for column in self.columns if column.is_feature]

    @property
    def owners(self) -> np.ndarray:
        """For each number input, and then each group of codes, its place in `feature_names`.

        The score of any `joint_levels` has the place after the last.
        """
        places = {name: place for place, name in enumerate(self.feature_names)}
        names = [own.column for own in self.number_inputs] + [x.column for x in self.code_inputs]
        owners = np.array([places[name] for name in names], int)
        if self.joint_levels:
            owners[self.numbers - self.joint_levels.units : self.numbers] = len(places)
        return owners

    @cached_property
    def joint_levels(self) -> LevelModel | None:
        """The model that gives the last number inputs, if they are of several columns together."""
        last = self.learned[-1] if self.learned else None
        return last if isinstance(last, LevelModel) and len(last.groups) > 1 else None

    @cached_property
    def centres(self) -> np.ndarray:
        return np.array([number.centre for number in self.number_inputs], dtype=np.float64)

    @cached_property
    def spreads(self) -> np.ndarray:
        return np.array([number.spread for number in self.number_inputs], dtype=np.float64)

    def encode(self, frame: pl.DataFrame, quietly: bool = False) -> Encoded:
        return self.encode_features(self.read(frame, quietly))

    def read(self, frame: pl.DataFrame, quietly: bool = False) -> Features:
        with muted() if quietly else nullcontext():
            return Features({**_features(frame, self.columns)}, frame.height)

    def read_row(self, row: dict[str, Any]) -> Features | None:
        """`read` for a `plain_row`, without Polars. None if a value would have to be parsed."""
        if not (row.keys() >= self._used.keys() and has_names(list(row))):
            values = list(row.values())
            positions = match_columns(list(row), self.columns, "the table")
            row = {name: values[position] for name, position in positions.items()}
        cells: dict[str, Cells] = {}
        for name, column in self._used.items():
            if name not in row:
                return None
            value = row[name]
            if column.holds == "numbers":
                if isinstance(value, str) or column.missing_codes:
                    return None
            elif column.holds not in ("levels", "words"):
                return None
            elif isinstance(value, (int, float)):
                if isinstance(value, float) and not (value.is_integer() and abs(value) < 1e7):
                    return None
                value = str(value).lower().removesuffix(".0")  # as Polars spells them
            cells[name] = [value]
        return Features(cells, 1)

    def encode_features(self, features: Features, check: "RangeCheck | None" = None) -> Encoded:
        """`check` counts the rows that are unlike the training rows."""
        numbers = np.empty((features.rows, self.numbers), dtype=np.float32)
        for start, values in self._unscaled(*features):
            if check:
                check.count_far(values)
            with np.errstate(over="ignore"):
                values -= self.centres[:, None]
                values /= self.spreads[:, None]
            low, high = values.min(initial=0), values.max(initial=0)
            # NaN fails this comparison too, so ordinary rows need no more passes.
            if not -LARGEST_INPUT <= low <= high <= LARGEST_INPUT:
                np.clip(values, -LARGEST_INPUT, LARGEST_INPUT, out=values)
                values[np.isnan(values)] = 0
            numbers[start : start + values.shape[1]] = values.T
        codes = np.empty((features.rows, len(self.code_inputs)), dtype=np.int32)
        for position, group in enumerate(self.code_inputs):
            cells = features.cells[group.column]
            if group.part == "level":
                index, unseen = group.of_cells(cells, self.by_name[group.column])
                if check:
                    check.count_unseen(group.column, unseen)
            elif group.part == "gap":
                index = np.where(np.isnan(as_array(cells)), 0, -1)
            else:
                index = np.nan_to_num(cycle_steps(as_array(cells), group.part), nan=-1)
            codes[:, position] = index
        np.add(codes, self.offsets, out=codes, where=codes >= 0)
        return Encoded(numbers, codes)

    def features(self, frame: pl.DataFrame) -> pl.DataFrame:
        """The columns that are used, under their training names, and read as their kinds."""
        given, check = _features(frame, self.columns), RangeCheck(self)
        self.encode_features(Features({**given}, frame.height), check)
        check.warn()
        return pl.DataFrame(
            {n: read_as(unnamed(given[n]), self.by_name[n], ReadState()) for n in given}
        )

    def learned_values(self, cells: dict[str, Cells], rows: int) -> np.ndarray:
        """(rows, inputs), unscaled."""
        zeros = np.zeros(rows, int)
        return learned_values(self.learned, cells, self.by_name, zeros[None], zeros)[0]

    def outside(self, numbers: np.ndarray, margin: float) -> np.ndarray:
        """Which encoded rows leave a training range by more than this share of its width."""
        low, high = (self._ranges - self.centres) / self.spreads
        tolerance = margin * (high - low)
        return ((numbers < low - tolerance) | (numbers > high + tolerance)).any(axis=1)

    def tally(
        self, column: str, cuts: Sequence[float], features: Features, codes: np.ndarray
    ) -> list[int]:
        """How many rows there are, are empty, and have each common level or are above each cut."""
        cells = features.cells[column]
        if column not in self.level_groups:
            values = as_array(cells)
            counted_rows = [np.isnan(values), *(values > cut for cut in cuts)]
            return [features.rows, *map(int, map(np.count_nonzero, counted_rows))]
        position, group = self.level_groups[column]
        indicators = np.maximum(codes[:, position] - self.offsets[position], -1)
        counts = np.bincount(indicators + 1, minlength=group.size + 1)[1:].tolist()
        nulls = cells.count(None) if isinstance(cells, list) else cells.null_count()
        empty = counts[-1] if group.has_missing else nulls
        return [features.rows, empty, *counts[: min(len(group.levels), _LEVELS_TALLIED)]]

    @cached_property
    def level_groups(self) -> dict[str, tuple[int, CodeInput]]:
        """By the name of a category, its place among the groups of codes, and its group."""
        return {x.column: (n, x) for n, x in enumerate(self.code_inputs) if x.part == "level"}

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def unused_names(self) -> frozenset[str]:
        return frozenset(c.name for c in self.columns if c.named and not c.is_feature)

    @cached_property
    def _used(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns if column.is_feature}

    @cached_property
    def _percentages(self) -> dict[int, int]:
        """The inputs that may be percentages, and the rows it takes to show fractions there."""
        return {
            position: 1 if is_marked else _ROWS_TO_SHOW_FRACTIONS
            for position, number in enumerate(self.number_inputs)
            if (is_marked := self.by_name[number.column].unit == "%") or number.high <= 100
            if number.part == "value" and number.centre > _USUAL_PERCENTAGE
        }

    @cached_property
    def offsets(self) -> np.ndarray:
        """Each group's first indicator."""
        return np.cumsum([0, *(group.size for group in self.code_inputs)], dtype=np.int32)[:-1]

    @cached_property
    def _ranges(self) -> np.ndarray:
        """(2, numbers): the lowest and the highest value in training."""
        ends = [(number.low, number.high) for number in self.ordinary_inputs]
        ends += [(-np.inf, np.inf)] * (self.numbers - len(ends))  # They are no user's values.
        return np.array(ends).reshape(-1, 2).T

    @cached_property
    def _far_ends(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = self._ranges[:, :, None]
        with np.errstate(over="ignore"):
            width = np.where(high > low, high - low, 1)
            return low - width, high + width

    def _unscaled(self, features: dict[str, Cells], rows: int) -> Iterator[tuple[int, np.ndarray]]:
        """The first row and the (inputs, rows) float64 values of one chunk after another.

        Each chunk overwrites the last.
        """
        step = max(2048, _CELLS_AT_A_TIME // max(1, self.numbers))
        buffer = np.empty((self.numbers, min(step, rows)))
        for start in range(0, rows, step):
            values = buffer[:, : rows - start]
            if self.learned:
                chunk = {name: cells[start : start + step] for name, cells in features.items()}
                values[len(self.ordinary_inputs) :] = self.learned_values(chunk, values.shape[1]).T
            for position, number in enumerate(self.ordinary_inputs):
                cells = features[number.column]
                if isinstance(cells, list) and rows == 1:  # Quicker than through an array.
                    values[position, 0] = np.nan if cells[0] is None else cells[0]
                else:
                    values[position] = as_array(
                        cells if rows <= step else cells[start : start + step]
                    )
                if number.part != "value":
                    values[position] = NUMBER_PARTS[number.part](values[position])
            if np.isinf(values).any():
                position, row = np.argwhere(np.isinf(values))[0]
                raise infinite_value(self.number_inputs[position].column, f"row {start + row + 1}")
            yield start, values


class RangeCheck:
    """Counts the rows with a level that training lacked, or a number far outside its range.

    Far is more than the width of the training range beyond either end of it.
    """

    def __init__(self, encoder: Encoder) -> None:
        self._encoder = encoder
        self._unseen_rows = Counter[str]()
        self._unseen_levels: dict[str, dict[str, int]] = defaultdict(dict)
        self._far_rows = np.zeros(encoder.numbers, dtype=int)
        self._has_only_fractions: dict[int, bool] = {}

    def add(self, frame: pl.DataFrame) -> Self:
        self._encoder.encode_features(self._encoder.read(frame, quietly=True), self)
        return self

    def count_unseen(self, column: str, rows_by_level: dict[str, int]) -> None:
        if rows_by_level:
            self._unseen_rows[column] += sum(rows_by_level.values())
            if len(self._unseen_levels[column]) < _LEVELS_REMEMBERED:
                self._unseen_levels[column] |= rows_by_level

    def count_far(self, values: np.ndarray) -> None:
        """`values` are (inputs, rows), and unscaled."""
        low, high = self._encoder._far_ends
        if np.count_nonzero(is_far := (values < low) | (values > high)):
            self._far_rows += is_far.sum(axis=1)
        for position, fewest_rows in self._encoder._percentages.items():
            if values.shape[1] >= fewest_rows and self._has_only_fractions.get(position, True):
                sizes = np.abs(values[position])
                self._has_only_fractions[position] = not (sizes > 1).any() and bool(
                    np.count_nonzero(sizes % 1 > 0) > fewest_rows // 2
                )

    def counts(self) -> dict[tuple[str, str], int]:
        """By the code of their finding, and their column."""
        far = zip(self._encoder.number_inputs, self._far_rows.tolist(), strict=True)
        counts = {("out_of_range", number.column): count for number, count in far if count}
        return counts | {("unseen_category", name): n for name, n in self._unseen_rows.items()}

    def warn(self) -> None:
        if not (self._unseen_rows or self._has_only_fractions or np.count_nonzero(self._far_rows)):
            return
        for position in filter(self._has_only_fractions.get, self._has_only_fractions):
            number = self._encoder.number_inputs[position]
            warn(
                "fractions",
                f'"{number.column}" has only fractions, but was {number.low:g} to {number.high:g} '
                "in training. If these are percentages, multiply them by 100: 10% is read as 10.",
                number.column,
            )
        unseen = [
            f'"{name}" in {counted(count, "row")} ({listed(list(self._unseen_levels[name]), 3)})'
            for name in self._encoder.by_name
            if (count := self._unseen_rows.get(name))
        ]
        if unseen:
            warn(
                "unseen_category",
                f"unseen categories, which training never had: {first_few(unseen)}.",
                *(name for name, count in self._unseen_rows.items() if count),
                private=True,
            )
        far = {
            number.column: f'"{number.column}" in {counted(count, "row")}'
            + f" (trained on {amount(number.low, 6)} to {amount(number.high, 6)})"
            * (number.part == "value")
            for number, count in zip(self._encoder.number_inputs, self._far_rows, strict=True)
            if count
        }
        if far:
            warn(
                "out_of_range",
                f"values far outside the training range: {first_few(list(far.values()))}.",
                *far,
            )


def learn_encoder(
    frame: pl.DataFrame, *, scaling: Scaling, columns: Sequence[Column] | None = None
) -> Encoder:
    """Learn from these rows alone. Without `columns`, their kinds are inferred here too."""
    if frame.is_empty():
        raise DensaError(f"there is nothing to learn from in a table of shape {frame.shape}.")
    if columns is None:
        frame, columns = describe_frame(frame)
    check_usable(columns, "the table")
    features = _features(frame, columns)
    inputs = [kind_of(c).learn(features[c.name], c, scaling) for c in columns if c.is_feature]
    numbers = tuple(number for own, _ in inputs for number in own)
    codes = tuple(group for _, own in inputs for group in own if group.size)
    return Encoder(tuple(columns), numbers, codes)


def _features(frame: pl.DataFrame, columns: Sequence[Column]) -> dict[str, pl.Series]:
    positions, given = match_columns(frame.columns, columns, "the table"), frame.get_columns()
    state, features = ReadState(), {}
    for column in (own for own in columns if own.is_feature):
        if column.name not in positions:
            warn(
                "absent_column",
                f'the table lacks the text column "{column.name}", so it counts as empty. '
                "Add it for better predictions.",
                column.name,
            )
            cells = pl.Series(dtype=pl.String).clear(frame.height)
        elif kind_of(column).needs_reading(cells := given[positions[column.name]], column):
            cells = read_as(unnamed(cells), column, state)
        elif column.holds != "numbers":  # Those only become arrays, by any name.
            cells = unnamed(cells)
        features[column.name] = cells
    return features
