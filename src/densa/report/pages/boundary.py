"""What a model of two number columns predicts everywhere, behind the rows scored."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba_array

from densa.encoding.names import match_columns
from densa.errors import DensaWarning
from densa.report.pages.canvas import (
    COLOURS,
    HALF,
    add_legend,
    brief,
    new_axes,
    plot,
    sampling_note,
    some_rows,
)
from densa.report.pages.correlation import number_columns
from densa.report.pages.parts import Section
from densa.study.evaluation import Answers

STEPS, MOST_CLASSES = 160, 30


class _Plane(NamedTuple):
    names: list[str]
    points: np.ndarray  # (rows, 2), in the columns' own units
    actual: np.ndarray
    x: np.ndarray  # (STEPS,)
    y: np.ndarray


def boundary_sections(answers: Answers, classes: Sequence[Any]) -> Iterator[Section]:
    """None unless the features are two numbers."""
    model = answers.model
    kinds = [column.kind for column in model.encoder.columns if column.is_feature]
    if kinds != ["number", "number"] or model.encoder.numbers != 2 or len(classes) > MOST_CLASSES:
        return
    plane, sampled = _plane(answers), sampling_note(len(answers.actual))
    with warnings.catch_warnings(action="ignore", category=DensaWarning):  # given when scored
        mesh = _mesh(answers, plane)
        outputs = model.probabilities(mesh) if classes else model.predict(mesh)
    if classes:
        note = f"Each region has the colour of the class predicted there.{sampled}"
        svg = _regions(plane, model.decide(outputs).reshape(STEPS, STEPS), classes)
        yield Section("Decision boundary", note, svg)
    else:
        note = f"The ground is coloured by the prediction, and a row by its actual value.{sampled}"
        svg = _surface(plane, outputs.reshape(STEPS, STEPS), brief(model.target.name))
        yield Section("Prediction surface", note, svg)


def _plane(answers: Answers) -> _Plane:
    encoder, rows = answers.model.encoder, some_rows(len(answers.actual))
    names, scaled = number_columns(encoder, answers.frame[rows])
    points = scaled * encoder.spreads + encoder.centres
    margins = 0.08 * np.maximum(np.ptp(points, axis=0), encoder.spreads)
    x, y = np.linspace(points.min(axis=0) - margins, points.max(axis=0) + margins, STEPS).T
    return _Plane(names, points, answers.actual[rows], x, y)


def _mesh(answers: Answers, plane: _Plane) -> pl.DataFrame:
    """Laid out like the rows scored, whose columns may have been matched by position."""
    given = answers.frame.columns
    places = match_columns(given, answers.model.encoder.columns, "the table")
    return answers.frame[np.zeros(STEPS**2, int)].with_columns(
        pl.Series(given[places[name]], values.ravel())
        for name, values in zip(plane.names, np.meshgrid(plane.x, plane.y), strict=True)
    )


@plot
def _regions(plane: _Plane, predicted: np.ndarray, classes: Sequence[Any]) -> Axes:
    few = len(classes) <= len(COLOURS)
    colours = to_rgba_array(COLOURS) if few else colormaps["turbo"](np.linspace(0, 1, len(classes)))
    axes = new_axes(brief(plane.names[0]), brief(plane.names[1]), size=(HALF, 4.2 if few else 6))
    for k in np.unique(predicted):
        inside = (predicted == k).astype(float)
        axes.contourf(plane.x, plane.y, inside, [0.5, 1.5], colors=[colours[k]], alpha=0.2)
    dots = [
        axes.scatter(
            plane.points[plane.actual == k, 0],
            plane.points[plane.actual == k, 1],
            color=colours[k],
            marker="os^Dv"[k % 5],
            s=18,
            edgecolors="white",
            linewidths=0.4,
        )
        for k in range(len(classes))
    ]
    add_legend(axes, dots, [brief(label, 14) for label in classes])
    return axes


@plot
def _surface(plane: _Plane, predicted: np.ndarray, target: str) -> Axes:
    axes = new_axes(brief(plane.names[0]), brief(plane.names[1]), size=(HALF, 4.2))
    extent = plane.x[0], plane.x[-1], plane.y[0], plane.y[-1]
    scale = Normalize(plane.actual.min(), plane.actual.max())
    image = axes.imshow(predicted, norm=scale, extent=extent, origin="lower", aspect="auto")
    x, y = plane.points.T
    axes.scatter(x, y, 18, plane.actual, norm=scale, edgecolors="white", linewidths=0.4)
    axes.figure.colorbar(image, label=target)
    return axes
