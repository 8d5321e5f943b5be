"""Two columns as the axes of a plot, and a grid of rows over them."""

from typing import Any

import numpy as np
import polars as pl

from densa.encoding.cells import as_text, commonest, unnamed

_MOST_LEVELS, _MARGIN = 12, 0.06


class Axis:
    """Places from 0 to 1. Numbers and dates span it; the commonest categories get a band each."""

    def __init__(self, cells: pl.Series) -> None:
        self.name, self._dtype, cells = cells.name, cells.dtype, unnamed(cells)
        self._levels: list[str] = []
        if cells.dtype.is_numeric() or cells.dtype.is_temporal():
            values = cells.to_physical().cast(pl.Float64).to_numpy()
            low, high = np.nanmin(values), np.nanmax(values)
            margin = _MARGIN * (high - low) or 1
            self._low, self._span = low - margin, high - low + 2 * margin
            self.places = self.place(values)
        else:
            self._levels = sorted(commonest(cells, _MOST_LEVELS))
            bands = {level: number for number, level in enumerate(self._levels)}
            jitter = np.random.default_rng(list(self.name.encode())).uniform(0.15, 0.85, len(cells))
            numbers = np.array([bands.get(cell, np.nan) for cell in as_text(cells)])
            self.places = (numbers + jitter) / len(bands)

    def place(self, values: np.ndarray) -> np.ndarray:
        return (values - self._low) / self._span

    def cells_at(self, places: np.ndarray) -> pl.Series:
        if self._levels:
            return pl.Series(self._levels).gather((places * len(self._levels)).astype(int))
        cells = pl.Series(self._low + places * self._span)
        if self._dtype == pl.Time:
            cells = cells.clip(0, 86_399e9)
        return cells.cast(pl.Int64).cast(self._dtype) if self._dtype.is_temporal() else cells

    def to_dict(self) -> dict[str, Any]:
        if self._levels:
            at, labels = (np.arange(len(self._levels)) + 0.5) / len(self._levels), self._levels
        elif self._dtype.is_temporal():
            at = np.array([0.15, 0.5, 0.85])
            labels = [str(cell)[:10] for cell in self.cells_at(at)]
        else:
            steps = 10 ** np.floor(np.log10(self._span / 6)) * np.array([1, 2, 5, 10])
            step = steps[self._span / steps <= 6][0]
            values = np.arange(np.ceil(self._low / step), (self._low + self._span) / step) * step
            at, labels = self.place(values), [f"{value:z,.9g}" for value in values]
        ticks = list(zip(at.tolist(), labels, strict=True))
        return {"name": self.name, "places": self.places.round(4), "ticks": ticks}


def best_axes(frame: pl.DataFrame) -> list[str]:
    """Its columns, from those that spread the rows over a plot to those that would hide most."""

    def bands(name: str) -> int:
        cells = unnamed(frame[name]).drop_nulls()
        distinct = cells.n_unique()
        if cells.dtype.is_numeric() or cells.dtype.is_temporal():
            return min(distinct, _MOST_LEVELS + 1)
        return distinct if distinct <= _MOST_LEVELS else 0

    return sorted(frame.columns, key=bands, reverse=True)


def typical(cells: pl.Series) -> Any:
    """The median of numbers or dates, and the commonest of anything else."""
    if cells.dtype.is_numeric() or cells.dtype.is_temporal():
        present = unnamed(cells).drop_nulls().sort()
        return present[len(present) // 2] if len(present) else None
    return next(iter(commonest(cells, 1)), None)


def grid(frame: pl.DataFrame, x: Axis, y: Axis, side: int) -> pl.DataFrame:
    """Rows from the top left, as an image's pixels go. The other columns are typical."""
    centres = (np.arange(side) + 0.5) / side
    columns = {
        cells.name: pl.Series([typical(cells)]).new_from_index(0, side**2) for cells in frame
    }
    columns[y.name] = y.cells_at(np.repeat(centres[::-1], side))
    columns[x.name] = x.cells_at(np.tile(centres, side))
    return pl.DataFrame(columns)
