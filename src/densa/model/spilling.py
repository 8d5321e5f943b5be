"""Extend a fit that was prepared on a sample to all the rows of its table."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Protocol

import numpy as np
import polars as pl

from densa.files.scratch import Scratch, check_space
from densa.model.preparing import Prepared
from densa.model.spill import Spill
from densa.model.targets import Classes, Quantity
from densa.model.weights import class_weights


class OtherRows(Protocol):
    """The training rows that are not in the sample."""

    # About how many there are, and the scratch bytes that reading them takes besides.
    count: int
    scratch_needed: int

    def training_blocks(self) -> Iterable[tuple[pl.DataFrame, np.ndarray]]:
        """Frames that hold the target, and each row's leader in the sample."""


def spill_rows(
    prepared: Prepared, others: OtherRows, scratch: Scratch, class_weight: Any
) -> Prepared:
    rows, target, spill = prepared.rows, prepared.target, Spill(scratch, prepared.rows)
    assert rows.codes is not None and rows.targets is not None
    check_space((others.count + rows.count) * spill.row_bytes + others.scratch_needed)
    weighing = _Weighing(target, class_weight)

    def add(numbers: np.ndarray, codes: np.ndarray, y: np.ndarray, leaders: np.ndarray) -> None:
        counted = weighing.count(y)
        spill.add(numbers[counted], codes[counted], y[counted], leaders[counted])

    add(rows.numbers, rows.codes, rows.targets[:, 0], np.arange(rows.count))
    for frame, leaders in others.training_blocks():
        y = frame[target.name].to_numpy()
        add(*prepared.encoder.encode(frame), target.encode(y), leaders)
        if isinstance(target, Quantity) and target.low is not None and target.high is not None:
            low, high = min(target.low, float(y.min())), max(target.high, float(y.max()))
            target = replace(target, low=low, high=high)
    spill.class_weights = weighing.weights()
    return replace(prepared, target=target, spill=spill)


class _Weighing:
    """Class weights that go by all the rows, where those of the sample go by the sample."""

    def __init__(self, target: Classes | Quantity, given: Any) -> None:
        self._target, self._given = target, given
        self._totals = np.zeros(len(target.classes) if isinstance(target, Classes) else 0)

    def count(self, y: np.ndarray) -> np.ndarray | slice:
        """Add these rows to the totals, and say which have any weight."""
        if self._given is None:
            return slice(None)
        self._totals += np.bincount(y.astype(int), minlength=len(self._totals))
        return self._by_class()[y.astype(int)] > 0

    def weights(self) -> np.ndarray | None:
        if self._given is None:
            return None
        weights = self._by_class()
        return weights / np.average(weights, weights=self._totals * (weights > 0))

    def _by_class(self) -> np.ndarray:
        assert isinstance(self._target, Classes)
        numbers = np.arange(len(self._totals))
        return class_weights(self._given, self._target, numbers, self._totals)
