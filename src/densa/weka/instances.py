"""A table as Weka sees it: every cell is a float, and NaN where it is missing."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np


@dataclass(frozen=True)
class Attribute:
    """A nominal cell is the index of its label, and a date is milliseconds since 1970."""

    name: str
    labels: tuple[str, ...] | None = None
    is_date: bool = False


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


@dataclass(frozen=True, eq=False)
class Instances:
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
        """The numbers of the rows whose target is known."""
        return np.flatnonzero(~np.isnan(self.actual))

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, values=self.values[rows], weights=self.weights[rows])

    def prior(self) -> np.ndarray:
        """The answer that ignores the inputs: the mean, or the classes' shares counted from 1."""
        actual, weights = self.actual[self.labelled], self.weights[self.labelled]
        if not self.header.classes:
            return np.array([actual @ weights / weights.sum()])
        counts = 1 + np.bincount(actual.astype(int), weights, len(self.header.classes))
        return counts / counts.sum()
