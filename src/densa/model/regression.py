"""The heads that predict an amount: its mean, its median, or an expected count."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl

from densa.encoding.cells import unnamed
from densa.errors import DensaError
from densa.model.head import Head, require
from densa.model.metrics import Metric
from densa.network.losses import LOSS_FUNCTIONS
from densa.wording import quoted, setting

if TYPE_CHECKING:
    from densa.model.onnx.graph import Graph

# Shares of the target range's width: what counts as at its end, and as clearly past it.
_NEAR, _PAST = 0.02, 0.05
# Targets pile up at an end that is within so many deviations of their mean, as amounts do at 0.
_PILED_UP = 1.4
# Targets stop at an end of their range if this share of them, and three at least, lie on it.
_ON_A_LIMIT = 0.005
# A count's logit is held below this, so that no input can make it overflow.
_LARGEST_LOGIT = 60.0
# A falling trend takes a count no lower than this share of its mean in training.
_LEAST_FACTOR = 0.02


@dataclass(frozen=True)
class Trend:
    """A line with one bend. Time is scaled to run from -1 to 0 over the training rows."""

    column: str
    level: float  # at time 0
    slope: float  # from the knot on
    bend: float  # what the slope before the knot has besides
    knot: float
    floor: float | None = None  # of the predictions

    def at(self, times: np.ndarray) -> np.ndarray:
        times = times.astype(np.float64)
        return self.level + self.slope * times + self.bend * np.minimum(times - self.knot, 0)

    def onnx_at(self, graph: "Graph", times: str) -> str:
        before = graph.op("Min", graph.shift(times, -self.knot), 0.0)
        terms = graph.op("Mul", times, self.slope), graph.op("Mul", before, self.bend)
        return graph.op("Sum", *terms, self.level)


@dataclass(frozen=True)
class Regression(Head):
    """A network learns (y - trend - centre) / spread.

    Predictions stay within any `low` and `high`, which a head with a trend lacks.
    """

    name: str
    centre: float
    spread: float
    low: float | None = None
    high: float | None = None
    trend: Trend | None = None

    task, column_kind, stratified = "regression", "number", False
    losses, usual_loss = ("squared",), "rmse"
    wrong_loss = 'classes, but "{}" is a quantity'
    is_calibrated, has_intervals = False, True
    metric = "rmse"
    units, activation = 1, "identity"

    @property
    def is_bounded(self) -> bool:
        return self.low != self.high

    @property
    def offset(self) -> str | None:
        return self.trend.column if self.trend else self.exposure

    def for_loss(self, loss: str | None) -> "Regression":
        return HEAD_OF_LOSS[loss](**vars(self)) if loss in HEAD_OF_LOSS else self

    @classmethod
    def check_column(cls, target: pl.Series, where: str) -> None:
        if not target.dtype.is_numeric():
            labels = quoted(unnamed(target).unique(maintain_order=True).head(3).to_list())
            raise DensaError(
                f"{where} holds labels ({labels}), not numbers. Drop {setting('task', cls.task)}."
            )

    @classmethod
    def check_y(cls, y: np.ndarray) -> np.ndarray:
        try:
            return y.astype(np.float64)
        except (TypeError, ValueError) as error:
            raise DensaError(f"y must hold numbers ({error}). Use TabularClassifier.") from None

    @classmethod
    def learn(cls, name: str, y: np.ndarray) -> Self:
        return cls(name, 0.0, 1.0)

    def values(self, y: np.ndarray) -> np.ndarray:
        try:
            values = np.asarray(y, np.float64)
        except (TypeError, ValueError):
            message = f'"{self.name}" is not all numbers, so it needs classification.'
            raise DensaError(message) from None
        if not np.isfinite(values).all():
            row = np.flatnonzero(~np.isfinite(values))[0] + 1
            raise DensaError(f'"{self.name}" is NaN or infinite in row {row}. Leave such rows out.')
        return values

    def scaled_to(self, values: np.ndarray, post_processed: bool) -> Self:
        unit = np.abs(values).max() or 1.0  # Squares of extreme values would overflow.
        centre, spread = (own * unit for own in self._centre_and_spread(values / unit))
        scaled = replace(self, centre=float(centre), spread=float(spread or unit * 1e-9))
        # A count's bounds hold its rate, before any trend multiplies it.
        has_bounds = post_processed and (self.trend is None or isinstance(self, Count))
        low, high = (float(values.min()), float(values.max())) if has_bounds else (None, None)
        return replace(scaled, low=low, high=high)

    @staticmethod
    def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
        return values.mean(), values.std()

    def widened_to(self, values: np.ndarray) -> Self:
        if self.low is None or self.high is None:
            return self
        low, high = min(self.low, float(values.min())), max(self.high, float(values.max()))
        return replace(self, low=low, high=high)

    def targets(self, values: np.ndarray) -> np.ndarray:
        return (values - self.centre) / self.spread

    def detrended(
        self, values: np.ndarray, weights: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        return values - self.trend.at(times) if self.trend else values, weights

    def in_units(self, loss: str, value: float) -> tuple[str, float]:
        in_spreads = {"squared": math.sqrt(2 * abs(value)), "absolute": value, "poisson": 2 * value}
        return Metric(self.usual_loss).title, in_spreads[loss] * self.spread

    def with_offsets(self, mean_outputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        return mean_outputs + self.trend.at(offsets) / self.spread if self.trend else mean_outputs

    def estimates(self, mean_outputs: np.ndarray) -> np.ndarray:
        values = mean_outputs[:, 0] * self.spread + self.centre
        if self.trend and self.trend.floor is not None:
            return np.maximum(values, self.trend.floor)
        return values if self.low is None else np.clip(values, self.low, self.high)

    def limits(self, y: np.ndarray) -> tuple[float | None, float | None]:
        """What targets cannot pass: an end on which they pile up, or else 0 if none is negative."""
        low, high = _piled_up_ends(y)
        if self.trend and self.trend.slope < 0:  # It leaves the range at one end.
            return self.trend.floor, high
        return low, None if self.trend else high

    def are_counts(self, y: np.ndarray) -> bool:
        """Whether a range about a prediction has whole numbers for its ends."""
        return False

    def clipped_rows(self, mean_outputs: np.ndarray, is_outside: np.ndarray) -> np.ndarray:
        outputs, (low, high) = mean_outputs[:, 0], self.targets(np.array([self.low, self.high]))
        past = np.maximum(low - outputs, outputs - high) / (high - low)
        is_open_end = np.where(outputs < (low + high) / 2, -low, high) > _PILED_UP
        return (past > _PAST) | ((past > -_NEAR) & is_open_end & is_outside)

    def mean_losses(
        self, mean_outputs: np.ndarray, targets: np.ndarray, weights: np.ndarray
    ) -> np.ndarray:
        loss = self.losses[0]
        terms = LOSS_FUNCTIONS[loss].terms(self.activation, mean_outputs[..., 0], targets)
        means = terms @ (weights / weights.sum())
        return np.sqrt(2 * means) if loss == "squared" else means

    def check(self, units: int, activation: str) -> None:
        require((self.low is None) == (self.high is None), "its target has half a range")
        require((units, activation) == (self.units, self.activation), "its outputs miss its target")

    def onnx_with_offsets(self, graph: "Graph", mean_outputs: str, offsets: str) -> str:
        assert self.trend is not None
        trend = graph.op("Div", self.trend.onnx_at(graph, offsets), float(self.spread))
        return graph.op("Sum", mean_outputs, trend)

    def onnx_predictions(self, graph: "Graph", mean_outputs: str) -> None:
        scaled = graph.op("Mul", graph.flatten(mean_outputs), float(self.spread))
        values = graph.shift(scaled, self.centre)
        if self.low is not None:
            values = graph.op("Clip", values, np.float64(self.low), np.float64(self.high))
        if self.trend and self.trend.floor is not None:
            values = graph.op("Max", values, self.trend.floor)
        graph.output("prediction", values, np.float64)


class Median(Regression):
    """The absolute error is least at the median, which a long tail or a wild value hardly moves."""

    losses, usual_loss, metric = ("absolute",), "mae", "mae"

    @staticmethod
    def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
        centre = float(np.median(values))
        distances = np.abs(values - centre)
        return centre, float(np.quantile(distances, 0.75)) or distances.mean()

    def constant_outputs(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.quantile(targets, [0.5], weights=weights, method="inverted_cdf")


@dataclass(frozen=True)
class Count(Regression):
    """A network learns y / spread through an exponential, so no prediction is negative.

    With an `exposure` it learns the rate y / exposure, from rows that weigh as much as their
    exposure. That has the same gradient as adding log(exposure) to the logit. A trend is a factor
    of the same kind.
    """

    exposure: str | None = None

    losses, usual_loss, metric = ("poisson",), "deviance", "deviance"
    activation = "exp"
    is_bounded = False  # Only each member's rate is, in `outputs`.

    def with_exposure(self, exposure: str | None, y: np.ndarray) -> Self:
        self.values(y)  # to refuse negative counts
        return replace(self, exposure=exposure)

    def values(self, y: np.ndarray) -> np.ndarray:
        if (values := super().values(y)).min(initial=0) < 0:
            raise DensaError(
                f'{setting("loss", "poisson")} is for counts, but "{self.name}" holds '
                f"{values.min():g}. Correct it, or leave the loss out."
            )
        return values

    @staticmethod
    def _centre_and_spread(values: np.ndarray) -> tuple[float, float]:
        return 0.0, values.mean()

    def limits(self, y: np.ndarray) -> tuple[float | None, float | None]:
        low, high = _piled_up_ends(y)
        return low, None if self.offset else high  # A longer exposure passes any highest count.

    def are_counts(self, y: np.ndarray) -> bool:
        return bool((y == np.round(y)).all())

    def trend_factors(self, times: np.ndarray) -> np.ndarray:
        assert self.trend is not None
        return np.maximum(self.trend.at(times), _LEAST_FACTOR)

    def detrended(
        self, values: np.ndarray, weights: np.ndarray, times: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        factors = self.trend_factors(times) if self.trend else 1.0
        return values / factors, weights * factors

    def constant_outputs(self, targets: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.maximum(super().constant_outputs(targets, weights), 1e-6)  # All may be 0.

    def constant_logits(self, outputs: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(outputs, 1e-30))

    def outputs(self, logits: np.ndarray, activation: str) -> np.ndarray:
        return np.exp(np.minimum(logits, self._largest_logit))

    def with_offsets(self, mean_outputs: np.ndarray, offsets: np.ndarray) -> np.ndarray:
        if self.exposure is None:
            return mean_outputs * self.trend_factors(offsets) if self.trend else mean_outputs
        if not (offsets > 0).all():  # An empty cell is encoded as 0.
            raise DensaError(
                f'the exposure "{self.exposure}" needs a number above 0 in every row. '
                "Fill it in, with 1 for the count in one unit of exposure."
            )
        return mean_outputs * offsets

    def estimates(self, mean_outputs: np.ndarray) -> np.ndarray:
        return mean_outputs[:, 0] * self.spread

    def onnx_outputs(self, graph: "Graph", logits: str, units: int, activation: str) -> str:
        return graph.op("Exp", graph.op("Min", logits, self._largest_logit))

    def onnx_with_offsets(self, graph: "Graph", mean_outputs: str, offsets: str) -> str:
        if self.trend:
            offsets = graph.op("Max", self.trend.onnx_at(graph, offsets), _LEAST_FACTOR)
        return graph.op("Mul", mean_outputs, offsets)

    def onnx_predictions(self, graph: "Graph", mean_outputs: str) -> None:
        super(Count, replace(self, low=None, high=None)).onnx_predictions(graph, mean_outputs)

    @property
    def _largest_logit(self) -> float:
        return math.log(self.high / self.spread) if self.high else _LARGEST_LOGIT


def _piled_up_ends(y: np.ndarray) -> tuple[float | None, float | None]:
    enough = max(3, _ON_A_LIMIT * len(y))
    low, high = (float(end) if np.sum(y == end) >= enough else None for end in (y.min(), y.max()))
    return 0.0 if low is None and y.min() >= 0 else low, high


HEAD_OF_LOSS: dict[str, type[Regression]] = {"absolute": Median, "poisson": Count}
