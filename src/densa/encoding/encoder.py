"""Turn the columns of a table into the numbers and codes that a network takes."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from densa.encoding import calendar
from densa.encoding.cells import as_array, unnamed
from densa.encoding.columns import Column
from densa.encoding.inputs import CodeInput, NumberInput, Scaling, learn_levels, learn_values
from densa.encoding.kinds import read_as
from densa.encoding.names import match_columns, positional_names
from densa.encoding.novelty import Novelty
from densa.encoding.tables import Choices, check_usable, decide_columns
from densa.encoding.values import Context, infinite_value
from densa.errors import DensaError

LARGEST_INPUT = 1e6
_CELLS_AT_A_TIME = 1 << 18


class Encoded(NamedTuple):
    """A network's input is `numbers` followed by the one-hot form of `codes`."""

    numbers: np.ndarray  # (rows, Encoder.numbers) float32
    codes: np.ndarray  # (rows, groups) int32, each below Encoder.indicators, or -1 for none


@dataclass(frozen=True)
class Encoder:
    columns: tuple[Column, ...]  # all of the training table's, features or not
    number_inputs: tuple[NumberInput, ...]
    code_inputs: tuple[CodeInput, ...]

    @property
    def numbers(self) -> int:
        return len(self.number_inputs)

    @property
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

    @cached_property
    def centres(self) -> np.ndarray:
        return np.array([number.centre for number in self.number_inputs], dtype=np.float64)

    @cached_property
    def spreads(self) -> np.ndarray:
        return np.array([number.spread for number in self.number_inputs], dtype=np.float64)

    def encode(self, frame: pl.DataFrame, quietly: bool = False) -> Encoded:
        features = _features(frame, self.columns, quietly)
        numbers = np.empty((frame.height, self.numbers), dtype=np.float32)
        for start, values in self._unscaled(features, frame.height):
            with np.errstate(over="ignore"):
                values -= self.centres[:, None]
                values /= self.spreads[:, None]
            # False for NaN too, so ordinary rows need no more passes.
            if (
                not -LARGEST_INPUT
                <= values.min(initial=0)
                <= values.max(initial=0)
                <= LARGEST_INPUT
            ):
                np.clip(values, -LARGEST_INPUT, LARGEST_INPUT, out=values)
                values[np.isnan(values)] = 0
            numbers[start : start + values.shape[1]] = values.T
        codes = np.empty((frame.height, len(self.code_inputs)), dtype=np.int32)
        offset = 0
        for position, group in enumerate(self.code_inputs):
            cells = features[group.column]
            if group.part == "level":
                lit = group.of_cells(cells, self._by_name[group.column])[0]
            else:
                lit = group.of_values(as_array(cells))
            codes[:, position] = np.where(lit < 0, -1, lit + offset)
            offset += group.size
        return Encoded(numbers, codes)

    def warn_of_novelty(self, frame: pl.DataFrame) -> None:
        """Say where the rows are unlike any that the model was trained on."""
        novelty = Novelty()
        self.count_novelty(frame, novelty)
        novelty.warn()

    def count_novelty(self, frame: pl.DataFrame, novelty: Novelty) -> None:
        features = _features(frame, self.columns, quietly=True)
        for group in self.code_inputs:
            if group.part == "level":
                unseen = group.of_cells(features[group.column], self._by_name[group.column])[1]
                novelty.add_unseen(group.column, unseen)
        novelty.far.update(dict(zip(self.number_inputs, self._count_far(features), strict=True)))

    def outside(self, numbers: np.ndarray, margin: float) -> np.ndarray:
        """Which encoded rows pass a training range by over this share of its width."""
        ends = np.array([(number.low, number.high) for number in self.number_inputs])
        low, high = (ends.reshape(-1, 2).T - self.centres) / self.spreads
        slack = margin * (high - low)
        return ((numbers < low - slack) | (numbers > high + slack)).any(axis=1)

    def to_dict(self) -> dict[str, Any]:
        return {
            "columns": [column.to_dict() for column in self.columns],
            "numbers": [asdict(number) for number in self.number_inputs],
            "codes": [
                {"column": group.column, "part": group.part, "has_missing": group.has_missing}
                | {"levels": list(group.levels), "rare": list(group.rare)}
                for group in self.code_inputs
            ],
        }

    @classmethod
    def from_dict(cls, stored: dict[str, Any]) -> "Encoder":
        groups = [
            CodeInput(
                g["column"], g["part"], tuple(g["levels"]), tuple(g["rare"]), g["has_missing"]
            )
            for g in stored["codes"]
        ]
        return cls(
            tuple(map(Column.from_dict, stored["columns"])),
            tuple(NumberInput(**number) for number in stored["numbers"]),
            tuple(groups),
        )

    @cached_property
    def _by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    def _unscaled(
        self, features: dict[str, pl.Series], rows: int
    ) -> Iterator[tuple[int, np.ndarray]]:
        """The first row and the (inputs, rows) float64 values of one stretch after another.

        Each stretch overwrites the last.
        """
        step = max(2048, _CELLS_AT_A_TIME // max(1, self.numbers))
        buffer = np.empty((self.numbers, min(step, rows)))
        for start in range(0, rows, step):
            values = buffer[:, : rows - start]
            for position, number in enumerate(self.number_inputs):
                cells = features[number.column]
                values[position] = as_array(cells if rows <= step else cells.slice(start, step))
                if number.part != "value":
                    values[position] = calendar.NUMBER_PARTS[number.part](values[position])
            if np.isinf(values).any():
                position, row = np.argwhere(np.isinf(values))[0]
                raise infinite_value(self.number_inputs[position].column, f"row {start + row + 1}")
            yield start, values

    def _count_far(self, features: dict[str, pl.Series]) -> list[int]:
        """Far is more than the width of the training range beyond either end of it."""
        low = np.array([[number.low] for number in self.number_inputs]).reshape(-1, 1)
        high = np.array([[number.high] for number in self.number_inputs]).reshape(-1, 1)
        counts = np.zeros(self.numbers, dtype=int)
        with np.errstate(over="ignore"):
            width = np.where(high > low, high - low, 1)
            for _, values in self._unscaled(features, len(next(iter(features.values())))):
                counts += ((values < low - width) | (values > high + width)).sum(axis=1)
        return counts.tolist()


def learn_encoder(
    frame: pl.DataFrame, *, scaling: Scaling, columns: Sequence[Column] | None = None
) -> Encoder:
    """Learn from these rows alone. Without `columns`, their kinds are decided here too."""
    if frame.is_empty():
        raise DensaError(f"there is nothing to learn from in a table of shape {frame.shape}.")
    if columns is None:
        frame, columns = describe_frame(frame)
    check_usable(columns, "the table")
    features = _features(frame, columns)
    numbers: list[NumberInput] = []
    codes: list[CodeInput] = []
    for column in columns:
        if column.is_feature and column.kind == "category":
            codes.append(learn_levels(features[column.name], column))
        elif column.is_feature:
            values = as_array(features[column.name])
            for row in np.flatnonzero(np.isinf(values))[:1]:
                raise infinite_value(column.name, f"row {row + 1}")
            more_numbers, more_codes = learn_values(values, column, scaling)
            numbers += more_numbers
            codes += more_codes
    return Encoder(tuple(columns), tuple(numbers), tuple(group for group in codes if group.size))


def describe_frame(frame: pl.DataFrame) -> tuple[pl.DataFrame, list[Column]]:
    """Decide the kinds of a Python user's columns, and type them."""
    cells = {column.name: unnamed(column) for column in frame}
    is_array = frame.columns == positional_names(frame.width)
    numeric = {name for name in cells if cells[name].dtype.is_numeric()}
    choices = Choices(
        # Whoever builds an array of numbers has chosen the features already.
        keep=numeric if is_array else (),
        measured=numeric,
        declared={name for name in cells if cells[name].dtype in (pl.Categorical, pl.Enum)},
        unnamed=set(cells) if is_array else (),
    )
    return decide_columns(cells, choices, Context())


def _features(
    frame: pl.DataFrame, columns: Sequence[Column], quietly: bool = False
) -> dict[str, pl.Series]:
    """Each feature's cells, with numbers and dates read from text where they come as that."""
    positions = match_columns(frame.columns, columns, "the table")
    given = frame.get_columns()
    context = Context(is_quiet=quietly)
    features = {}
    for column in columns:
        if column.is_feature:
            cells = unnamed(given[positions[column.name]])
            is_ready = column.kind == "category" or (
                column.kind == "number" and cells.dtype.is_numeric() and not column.missing_codes
            )
            features[column.name] = cells if is_ready else read_as(cells, column, context)
    return features
