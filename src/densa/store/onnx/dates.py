"""The parts of a date, from its days since 1970, as in `encoding/calendar.py`."""

import numpy as np

from densa.encoding.calendar import YEAR
from densa.store.onnx.graph import Graph

# A period in days, and a phase in turns. Some runtimes have no cosine of doubles.
_WAVES = {
    "year_sin": (YEAR, 0.0),
    "year_cos": (YEAR, 0.25),
    "day_sin": (1.0, 0.0),
    "day_cos": (1.0, 0.25),
}
# floor(days * rate + shift) % period
_CYCLES = {"weekday": (1.0, 3.0, 7), "hour": (24.0, 1e-6, 24)}


def number_part(graph: Graph, days: str, part: str) -> str:
    if part == "days":
        return days
    period, phase = _WAVES[part]
    turns = graph.op("Add", graph.op("Div", days, period), phase)
    return graph.op("Sin", graph.op("Mul", turns, 2 * np.pi))


def code_part(graph: Graph, days: str, part: str) -> str:
    rate, shift, period = _CYCLES[part]
    steps = graph.op("Floor", graph.op("Add", graph.op("Mul", days, rate), shift))
    # Whole numbers, since the remainder of doubles is negative before 1970.
    return graph.op("Mod", graph.cast(steps, np.int64), period)
