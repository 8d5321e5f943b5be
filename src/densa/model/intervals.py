"""Prediction intervals: a scale for each row, times quantiles of the scaled out-of-fold errors."""

import math
from dataclasses import dataclass
from numbers import Real

import numpy as np

from densa.encoding.encoder import LARGEST_INPUT, Encoded
from densa.engine.rows import Rows
from densa.engine.workspace import outputs_of
from densa.errors import DensaError
from densa.findings import warn
from densa.model.head import require
from densa.model.widening import Widening
from densa.network.network import Network
from densa.wording import counted

USUAL_LEVEL, BOUNDS = 0.9, ("low", "high")
# A row's scale stays within this factor of the mean error, as a logarithm.
LARGEST_LOG_SCALE = 7.0
# Whole counts are calibrated with uniform noise from -0.5 to 0.5 added, which has this variance.
JITTER_VARIANCE = 1 / 12


@dataclass(frozen=True, eq=False)
class Intervals:
    """The `networks` give the logarithm of a row's scale. Their first input is the prediction, as
    (prediction - centre) / spread, and the others are the members' own, but for any offset.

    `errors` are evenly spaced quantiles of (target - prediction) / scale, from `rows` rows. Bounds
    stop at `floor` and `ceiling`, if the targets did. For `whole` counts, the scale is also
    multiplied by `count_deviations`, and the bounds are rounded.
    """

    networks: tuple[Network, ...]
    errors: np.ndarray
    rows: int
    centre: float
    spread: float
    floor: float | None = None
    ceiling: float | None = None
    whole: bool = False
    widening: Widening | None = None

    def row_margins(self, inputs: Encoded, predictions: np.ndarray, level: float) -> np.ndarray:
        """(rows, 2): from each prediction to its bounds, before any widening."""
        rows = scale_inputs(inputs, (predictions - self.centre) / self.spread)
        logs = np.array([outputs_of(own.layers, rows) for own in self.networks], np.float64)
        margins = scales_of(logs.mean(axis=0)) * self.margins(level)
        return margins * count_deviations(predictions[:, None]) if self.whole else margins

    def bounds(self, predictions: np.ndarray, margins: np.ndarray) -> np.ndarray:
        """(rows, 2)"""
        bounds = predictions[:, None] + margins
        if self.whole:
            low, high = np.round(bounds).T
            bounds = np.column_stack([np.minimum(low, predictions), np.maximum(high, predictions)])
            bounds += 0.0  # Rounding can give -0.
        if self.floor is not None:
            bounds[:, 0] = np.maximum(bounds[:, 0], np.minimum(self.floor, predictions))
        if self.ceiling is not None:
            bounds[:, 1] = np.minimum(bounds[:, 1], np.maximum(self.ceiling, predictions))
        return bounds

    def margins(self, level: float) -> np.ndarray:
        """The errors that have `level` of them between, with equal tails if those enclose 0.

        A new error is as likely to fall in any of the gaps that the sorted ones leave.
        """
        shares = np.arange(1, len(self.errors) + 1) / (len(self.errors) + 1)
        below_zero = np.interp(0, self.errors, shares)
        first = np.clip((1 - level) / 2, below_zero - level, below_zero)
        tails = np.array([first, 1 - first - level])
        margins = np.interp([first, first + level], shares, self.errors)
        # Past the largest errors that were seen, the tails fall off exponentially.
        beyond = np.log(np.maximum(shares[0] / np.maximum(tails, 1e-17), 1))
        margins += np.array([-1, 1]) * beyond * np.abs(self.errors).mean()
        return np.array([min(margins[0], 0), max(margins[1], 0)])

    def warn_if_unsupported(self, level: float) -> None:
        if self.rows + 1 < (needed := 2 / (1 - level) - 1e-6):
            warn(
                "few_rows_for_range",
                f"a {100 * level:g}% interval takes {math.ceil(needed) - 1:,} held-out rows to "
                f"calibrate, and this model had {counted(self.rows, 'row')}, so the bounds are "
                "extrapolated. Ask for a lower level, or train on more rows.",
            )

    def check(self) -> None:
        errors = self.errors
        require(len(self.networks) > 0 and self.spread > 0, "its intervals have no scale")
        outputs = {(own.layers[-1].fan_out, own.layers[-1].activation) for own in self.networks}
        require(outputs == {(1, "identity")}, "its intervals' outputs are not a scale")
        require(errors.ndim == 1 and errors.size and np.isfinite(errors).all(), "it has no errors")
        require((errors[1:] >= errors[:-1]).all(), "its errors are out of order")


def scale_inputs(inputs: Encoded, scaled_predictions: np.ndarray) -> Rows:
    first = np.clip(scaled_predictions, -LARGEST_INPUT, LARGEST_INPUT).astype(np.float32)
    return Rows(np.column_stack([first, inputs.numbers]), codes=inputs.codes)


def scales_of(logs: np.ndarray) -> np.ndarray:
    return np.exp(np.clip(logs, -LARGEST_LOG_SCALE, LARGEST_LOG_SCALE))


def count_deviations(predictions: np.ndarray) -> np.ndarray:
    """The standard deviation of a jittered Poisson count, which holds at any exposure."""
    return np.sqrt(predictions + JITTER_VARIANCE)


def checked_level(level: object, name: str) -> float:
    if not isinstance(level, Real) or not 0 < float(level) < 1:
        raise DensaError(f"{name} must be between 0 and 1, such as 0.9 for 90%, not {level!r}.")
    return float(level)
