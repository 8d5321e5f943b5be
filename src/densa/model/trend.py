"""A trend in time, which a head applies to the networks' output as an offset."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:
    from densa.model.onnx.graph import Graph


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
