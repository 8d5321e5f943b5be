"""Which number columns move together."""

import warnings
from collections.abc import Iterator

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from scipy.cluster.hierarchy import leaves_list, linkage
from scipy.spatial.distance import squareform

from densa.encoding.encoder import Encoder
from densa.errors import DensaWarning
from densa.report.pages.canvas import (
    HALF,
    WIDE,
    brief,
    name_cells,
    new_axes,
    plot,
    sampling_note,
    some_rows,
    write_cell,
)
from densa.report.pages.parts import Section

MOST_DRAWN, MOST_IN_HALF_A_PAGE, MOST_WITH_FIGURES = 30, 12, 6
MOST_COMPARED, MOST_ROWS, FEWEST_ROWS = 2_000, 2_000, 10


def correlation_sections(encoder: Encoder, frame: pl.DataFrame) -> Iterator[Section]:
    """None without two number columns that vary."""
    names, values = number_columns(encoder, frame[some_rows(frame.height, MOST_ROWS)])
    varying = np.flatnonzero(np.ptp(values, axis=0) > 0)
    if len(varying) < 2 or frame.height < FEWEST_ROWS:
        return
    compared = varying[:MOST_COMPARED]
    matrix = np.corrcoef(values[:, compared], rowvar=False)
    order = _most_related(matrix)
    note = "Pearson's r in the rows scored, with related columns side by side."
    if len(order) < len(varying):
        among = f"the first {len(compared):,}" if len(compared) < len(varying) else len(varying)
        note += f" Of {among} number columns, these {len(order)} are the most like another."
    svg = _heatmap(matrix[np.ix_(order, order)], [brief(names[k]) for k in compared[order]])
    note += sampling_note(frame.height, MOST_ROWS)
    yield Section("Feature correlation", note, svg, wide=len(order) > MOST_IN_HALF_A_PAGE)


def number_columns(encoder: Encoder, frame: pl.DataFrame) -> tuple[list[str], np.ndarray]:
    """Their names, and their values as the network gets them: scaled, and 0 where missing."""
    kinds = {column.name: column.kind for column in encoder.columns}
    places = [
        place
        for place, number in enumerate(encoder.number_inputs)
        if kinds[number.column] == "number"
    ]
    with warnings.catch_warnings(action="ignore", category=DensaWarning):  # given when scored
        values = encoder.encode(frame).numbers[:, places]
    return [encoder.number_inputs[place].column for place in places], values


def _most_related(matrix: np.ndarray) -> np.ndarray:
    likeness = np.abs(matrix) - np.eye(len(matrix))
    kept = np.argsort(-likeness.max(axis=1), kind="stable")[:MOST_DRAWN]
    distances = squareform(np.maximum(1 - likeness[np.ix_(kept, kept)], 0), checks=False)
    return kept[leaves_list(linkage(distances, "average"))]


@plot
def _heatmap(matrix: np.ndarray, names: list[str]) -> Axes:
    few = len(names) <= MOST_IN_HALF_A_PAGE
    axes = new_axes(size=(HALF, 3.4 + 0.1 * len(names)) if few else (WIDE, 2.4 + 0.17 * len(names)))
    image = axes.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1, aspect="auto", interpolation="none")
    axes.figure.colorbar(image, ticks=[-1, -0.5, 0, 0.5, 1], aspect=40, pad=0.02)
    name_cells(axes, names, names)
    if len(names) <= MOST_WITH_FIGURES:
        for (row, column), r in np.ndenumerate(matrix):
            write_cell(axes, row, column, f"{r:z.2f}", abs(r) > 0.6)
    return axes
