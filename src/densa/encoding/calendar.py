"""The parts of a date that a network can use, each a function of the days since 1970."""

from collections.abc import Callable

import numpy as np
import polars as pl

YEAR = 365.2425

# Sine and cosine put December beside January, and 23:00 beside midnight.
NUMBER_PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "days": lambda days: days,
    "year_sin": lambda days: np.sin(2 * np.pi * days / YEAR),
    "year_cos": lambda days: np.cos(2 * np.pi * days / YEAR),
    "day_sin": lambda days: np.sin(2 * np.pi * (days % 1)),
    "day_cos": lambda days: np.cos(2 * np.pi * (days % 1)),
}
CODE_PARTS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "weekday": lambda days: (np.floor(days) + 3) % 7,  # 1970 began on a Thursday
    "hour": lambda days: np.floor(days * 24 + 1e-6) % 24,
}
CODE_LEVELS = {
    "weekday": ("Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"),
    "hour": tuple(map(str, range(24))),
}


def as_days(cells: pl.Series) -> np.ndarray:
    """NaN where missing. A time of day is a fraction of day 0."""
    ticks = cells.to_physical().cast(pl.Float64).to_numpy()
    if cells.dtype == pl.Date:
        return ticks
    return ticks / (86_400e9 if cells.dtype == pl.Time else 86_400e6)


def useful_parts(days: np.ndarray, is_clock: bool) -> tuple[list[str], list[str]]:
    """The number parts and the code parts whose cycles these dates, none missing, go round."""
    span = float(np.ptp(days)) if len(days) else 0.0
    numbers, codes = ["days"], []
    if span >= 300:
        numbers += ["year_sin", "year_cos"]
    # Yearly or monthly figures fall on any weekday, to no purpose.
    if span >= 7 and np.median(np.diff(np.unique(np.floor(days)))) < 7:
        codes.append("weekday")
    if (is_clock or span >= 1) and len(days) and np.ptp(CODE_PARTS["hour"](days)) > 0:
        numbers += ["day_sin", "day_cos"]
        codes += ["hour"] if len(days) >= 500 else []
    return numbers, codes
