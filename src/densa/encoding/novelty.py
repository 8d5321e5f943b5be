"""Where rows are unlike any that a model was trained on."""

from collections import Counter
from dataclasses import dataclass, field

from densa.encoding.inputs import NumberInput
from densa.wording import counted, listed, warn

_LEVELS_REMEMBERED = 100_000


@dataclass
class Novelty:
    """Counts of rows, which add up over the blocks of a table."""

    unseen: Counter[str] = field(default_factory=Counter)
    levels: dict[str, dict[str, int]] = field(default_factory=dict)
    far: Counter[NumberInput] = field(default_factory=Counter)

    def add_unseen(self, column: str, rows_by_level: dict[str, int]) -> None:
        self.unseen[column] += sum(rows_by_level.values())
        if len(self.levels.setdefault(column, {})) < _LEVELS_REMEMBERED:
            self.levels[column] |= rows_by_level

    def warn(self) -> None:
        unseen = [
            f'"{column}" in {counted(count, "row")} ({listed(list(self.levels[column]), 3)})'
            for column, count in self.unseen.items()
            if count
        ]
        if unseen:
            warn(f"unseen categories, which training never had: {_first_few(unseen)}.")
        far = [
            f'"{number.column}" in {counted(count, "row")}'
            + (f" (trained on {number.low:g} to {number.high:g})" if number.part == "value" else "")
            for number, count in self.far.items()
            if count
        ]
        if far:
            warn(f"values far outside the training range: {_first_few(far)}.")


def _first_few(items: list[str]) -> str:
    more = f"; and {counted(len(items) - 5, 'more column')}" if len(items) > 5 else ""
    return "; ".join(items[:5]) + more
