"""Say when a tuned regression is held back by the range of its training targets."""

import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from densa.engine.rows import Rows
from densa.model.model import Model
from densa.model.targets import Quantity
from densa.wording import warn

_SAMPLE, _NOTABLE_SHARE = 256, 0.02
# Shares of a range's width: what counts as at its end, and as clearly past it.
_NEAR, _PAST = 0.02, 0.05
# Targets pile up at an end that is within so many deviations of their mean, as amounts do at 0.
_PILED_UP = 1.4


@dataclass
class Capping:
    """Counts of rows, estimated from a sample, which add up over the blocks of a table."""

    model: Model
    rows: int = 0
    capped: float = 0

    def add(self, frame: pl.DataFrame) -> "Capping":
        target, encoder = self.model.target, self.model.encoder
        if not isinstance(target, Quantity) or target.low is None or target.high is None:
            return self
        if frame.is_empty() or target.low == target.high:
            return self
        sample = frame.gather_every(math.ceil(len(frame) / _SAMPLE))
        numbers, codes = encoder.encode(sample, quietly=True)
        answers = self.model.mean_answer(Rows(numbers, codes=codes))[:, 0]
        low, high = target.encode(np.array([target.low, target.high]))
        past = np.maximum(low - answers, answers - high) / (high - low)
        is_open = np.where(answers < (low + high) / 2, -low, high) > _PILED_UP
        extrapolated = (past > -_NEAR) & is_open & encoder.outside(numbers, _PAST)
        self.capped += len(frame) * np.mean(extrapolated | (past > _PAST))
        self.rows += len(frame)
        return self

    def warn(self) -> None:
        target = self.model.target
        if isinstance(target, Quantity) and self.capped > _NOTABLE_SHARE * self.rows:
            warn(
                f"{self.capped / self.rows:.0%} of the predictions are held at an end of the "
                f"training targets' range, {target.low:g} to {target.high:g}, which the tuned "
                'recipe never leaves. To extrapolate, train with --recipe plain (recipe="plain").'
            )
