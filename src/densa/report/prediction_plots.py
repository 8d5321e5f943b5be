"""Plots of a model's predictions on the rows that it was scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import Normalize, to_rgba_array

from densa.analysis.evaluation import Evaluation, ScoredRows
from densa.encoding.columns import match_columns
from densa.encoding.encoder import Encoder
from densa.findings import muted
from densa.model.classification import Classification
from densa.model.intervals import USUAL_LEVEL
from densa.model.metrics import ClassificationScores
from densa.model.thresholds import every_cut
from densa.model.uncertainty import wilson_interval
from densa.report.document import Section
from densa.report.names import plot_label
from densa.report.overview import positive_class
from densa.report.plotting import (
    BLUE,
    COLOURS,
    GREY,
    HALF,
    HEIGHT,
    ORANGE,
    WIDE,
    add_legend,
    annotate_cell,
    as_svg,
    label_heatmap,
    new_axes,
    sample_rows,
    sampling_note,
)
from densa.report.table_plots import MOST_ROWS, correlation_sections

MOST_CLASSES, MOST_CLASSES_IN_HALF_A_PAGE = 30, 8
MOST_NAMED, WORST_NAMED = 6, 4  # curves in a legend
CALIBRATION_BINS, MESH_STEPS, MOST_RANGES = 10, 160, 80


def prediction_sections(evaluation: Evaluation) -> Iterator[Section]:
    scored, scores, classes = evaluation.scored_rows, evaluation.scores, evaluation.classes
    if isinstance(scores, ClassificationScores):
        yield _confusion_section(scores.confusion, classes)
        sections = list(_probability_sections(evaluation, scores.confusion))
    else:
        sections = list(_residual_sections(scored))
    sections += _boundary_sections(scored, classes)
    some = scored.frame[sample_rows(scored.frame.height, MOST_ROWS)]
    numbers = _number_columns(scored.model.encoder, some)
    sections += correlation_sections(*numbers, scored.frame.height)
    # Unlike the confusion matrix, these are drawn from rows, which a large table only samples.
    size = len(scored.actual)
    sample = f" Of {scores.rows:,} rows scored, a sample of {size:,} was kept for plots."
    for section in sections:
        yield replace(section, note=section.note + sample) if size < scores.rows else section


def _confusion_section(counts: np.ndarray, classes: Sequence[Any]) -> Section:
    note = "Each cell counts rows; its shade is their share of the actual class."
    if len(classes) > MOST_CLASSES:
        note += f" These are the {MOST_CLASSES} of {len(classes):,} classes with the most mistakes."

    def matrix(most: int) -> str:
        top = _most_confused(counts, most)
        shares = counts[top] / np.maximum(counts[top].sum(axis=1, keepdims=True), 1)
        width, lines = (20, 1) if len(top) > 4 else (14, 3)
        names = [plot_label(classes[k], width, lines) for k in top]
        return _confusion(counts[np.ix_(top, top)], shares[:, top], names)

    wide = len(classes) > MOST_CLASSES_IN_HALF_A_PAGE
    narrow = matrix(MOST_CLASSES_IN_HALF_A_PAGE) if wide else None
    return Section("Confusion matrix", note, matrix(MOST_CLASSES), wide=wide, narrow_svg=narrow)


def _most_confused(counts: np.ndarray, most: int = MOST_CLASSES) -> np.ndarray:
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    return np.sort(np.argsort(-mistakes, kind="stable")[:most])


@as_svg
def _confusion(counts: np.ndarray, shares: np.ndarray, names: list[str]) -> Axes:
    few = len(names) <= MOST_CLASSES_IN_HALF_A_PAGE
    size = (HALF, HEIGHT + 0.1 * len(names)) if few else (WIDE, 2 + 0.22 * len(names))
    axes = new_axes("predicted class", "actual class", size)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    label_heatmap(axes, names, names)
    for (row, column), count in np.ndenumerate(counts):
        if count or few:
            annotate_cell(axes, row, column, str(count), bool(shares[row, column] > 0.55))
    return axes


class _Curve(NamedTuple):
    name: str
    area: float
    x: np.ndarray
    y: np.ndarray


def _probability_sections(evaluation: Evaluation, counts: np.ndarray) -> Iterator[Section]:
    """ROC, precision-recall and calibration curves, unless the rows are all of one class."""
    scored, classes, sizes = evaluation.scored_rows, evaluation.classes, counts.sum(axis=1)
    if np.count_nonzero(sizes) < 2:
        return
    if len(classes) == 2:
        drawn = [positive_class(evaluation)]
        which = f'For "{classes[drawn[0]]}".'
    else:
        drawn = [k for k in _most_confused(counts) if sizes[k]]
        which = "Each class against the rest."
        if len(classes) > MOST_CLASSES:
            which = "Each class of the confusion matrix against the rest."
        if len(drawn) > MOST_NAMED:
            which += f" The {WORST_NAMED} worst are named."
    cases = [(plot_label(classes[k]), scored.actual == k, scored.outputs[:, k]) for k in drawn]

    weights = np.ones(len(scored.actual)) if scored.weights is None else scored.weights
    weights = np.maximum(weights, 1e-12 * weights.max())  # A class may have no other rows.
    cuts = [(name, *every_cut(is_class, p, weights)[1:]) for name, is_class, p in cases]
    roc = _curves([_roc(*own) for own in cuts], "false alarm rate", "recall", "AUC", (0, 1))
    yield Section("ROC curve", f"{which} The dotted line is guessing.", roc)
    prevalence = (np.average(cases[0][1], weights=weights),) * 2 if len(cases) == 1 else None
    curves = [_precision_recall(*own) for own in cuts]
    note = f"{which} What each gain in recall costs in precision; AP is the average precision."
    yield Section(
        "Precision and recall", note, _curves(curves, "recall", "precision", "AP", prevalence)
    )

    if len(classes) == 2:
        name, outcomes, probabilities = cases[0]
        svg = _calibration(outcomes, probabilities, f'probability of\n"{name}"', "share that are")
    else:
        right = scored.outputs.argmax(axis=1) == scored.actual
        labels = "probability of the likeliest class", "share that is right"
        svg = _calibration(right, scored.outputs.max(axis=1), *labels)
    note = "Where a bar, a 95% interval, misses the dotted line, the probabilities are off."
    yield Section("Calibration", note, svg)


def _roc(name: str, caught: np.ndarray, false_alarms: np.ndarray) -> _Curve:
    rate, recall = (np.append(0, own / own[-1]) for own in (false_alarms, caught))
    return _Curve(name, float(np.trapezoid(recall, rate)), rate, recall)


def _precision_recall(name: str, caught: np.ndarray, false_alarms: np.ndarray) -> _Curve:
    recall, precision = np.append(0, caught / caught[-1]), caught / (caught + false_alarms)
    return _Curve(name, float(np.diff(recall) @ precision), recall, np.append(1, precision))


@as_svg
def _curves(
    curves: list[_Curve], x: str, y: str, area: str, guessing: tuple[float, float] | None
) -> Axes:
    axes = new_axes(x, y)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    if guessing:
        axes.plot((0, 1), guessing, ":", color=GREY)
    named = curves
    if len(curves) > MOST_NAMED:
        ranked = sorted(curves, key=lambda curve: curve.area)
        named = ranked[:WORST_NAMED]
        for curve in ranked[WORST_NAMED:]:
            axes.plot(curve.x, curve.y, color=GREY, linewidth=0.6, alpha=0.6)
    lines = [axes.plot(curve.x, curve.y)[0] for curve in named]
    add_legend(axes, lines, [f"{curve.name} ({area} {curve.area:.3f})" for curve in named])
    return axes


@as_svg
def _calibration(outcomes: np.ndarray, probabilities: np.ndarray, x: str, y: str) -> Axes:
    axes = new_axes(x, y)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.plot((0, 1), (0, 1), ":", color=GREY)
    bins = np.minimum(probabilities * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    groups = [bins == number for number in np.unique(bins)]
    means, shares = (
        [values[rows].mean() for rows in groups] for values in (probabilities, outcomes)
    )
    sizes = np.array([rows.sum() for rows in groups])
    axes.vlines(means, *zip(*map(wilson_interval, shares, sizes), strict=True), alpha=0.35)
    axes.scatter(means, shares, s=12 + 70 * sizes / sizes.max(), zorder=3, clip_on=False)
    return axes


def _residual_sections(scored: ScoredRows) -> Iterator[Section]:
    rows, sampled = sample_rows(len(scored.actual)), sampling_note(len(scored.actual))
    given = scored.actual[rows], scored.outputs[rows], plot_label(scored.model.head.name)
    note = f"A perfect model's rows would lie on the dotted line.{sampled}"
    yield Section("Predicted against actual", note, _predicted_against_actual(*given))
    note = f"A curve or a funnel here is a pattern that the model has missed.{sampled}"
    yield Section("Residuals", note, _residuals(*given))
    if scored.model.intervals is not None:
        rows = sample_rows(len(scored.actual), MOST_RANGES)
        rows = rows[np.argsort(scored.outputs[rows], kind="stable")]
        with muted():  # scoring has warned
            bounds = scored.model.bounds(scored.frame[rows], scored.outputs[rows], USUAL_LEVEL)
        note = (
            f"Each prediction comes with a range, in which the true value should lie "
            f"{USUAL_LEVEL:.0%} of the time. A bar is a row's range, and its dot the true value: "
            f"orange if outside.{sampling_note(len(scored.actual), MOST_RANGES)}"
        )
        yield Section("Ranges, drawn", note, _ranges(scored.actual[rows], bounds, given[2]))


@as_svg
def _ranges(actual: np.ndarray, bounds: np.ndarray, target: str) -> Axes:
    axes, places = new_axes("rows, from the lowest prediction up", target), range(len(actual))
    axes.vlines(places, bounds[:, 0], bounds[:, 1], alpha=0.35, linewidth=2.5)
    is_inside = (bounds[:, 0] <= actual) & (actual <= bounds[:, 1])
    axes.scatter(places, actual, 12, np.where(is_inside, BLUE, ORANGE), linewidths=0, zorder=3)
    axes.set_xticks([])
    return axes


@as_svg
def _predicted_against_actual(actual: np.ndarray, predicted: np.ndarray, target: str) -> Axes:
    axes = new_axes(f"predicted {target}", f"actual {target}")
    ends = min(actual.min(), predicted.min()), max(actual.max(), predicted.max())
    axes.plot(ends, ends, ":", color=GREY)
    axes.scatter(predicted, actual, s=12, alpha=0.5, linewidths=0)
    return axes


@as_svg
def _residuals(actual: np.ndarray, predicted: np.ndarray, target: str) -> Axes:
    axes = new_axes(f"predicted {target}", "actual minus predicted")
    axes.axhline(0, linestyle=":", color=GREY)
    axes.scatter(predicted, actual - predicted, s=12, alpha=0.5, linewidths=0)
    return axes


class _Plane(NamedTuple):
    names: list[str]
    points: np.ndarray  # (rows, 2), in the columns' own units
    actual: np.ndarray
    x: np.ndarray  # (MESH_STEPS,)
    y: np.ndarray


def _boundary_sections(scored: ScoredRows, classes: Sequence[Any]) -> Iterator[Section]:
    """What the model predicts over the whole plane, if its features are two numbers."""
    model = scored.model
    held = [column.holds for column in model.encoder.columns if column.is_feature]
    if held != ["numbers", "numbers"] or model.encoder.numbers != 2 or len(classes) > MOST_CLASSES:
        return
    plane, sampled = _plane(scored), sampling_note(len(scored.actual))
    with muted():  # scoring has warned
        mesh = _mesh(scored, plane)
        outputs = model.predict_estimates(mesh)
    if classes:
        note = f"Each region has the colour of the class predicted there.{sampled}"
        svg = _regions(
            plane,
            cast(Classification, model.head).decide(outputs).reshape(MESH_STEPS, MESH_STEPS),
            classes,
        )
        yield Section("Decision boundary", note, svg)
    else:
        note = f"The ground is coloured by the prediction, and a row by its actual value.{sampled}"
        svg = _surface(plane, outputs.reshape(MESH_STEPS, MESH_STEPS), plot_label(model.head.name))
        yield Section("Prediction surface", note, svg)


def _plane(scored: ScoredRows) -> _Plane:
    encoder, rows = scored.model.encoder, sample_rows(len(scored.actual))
    names, scaled = _number_columns(encoder, scored.frame[rows])
    points = scaled * encoder.spreads + encoder.centres
    margins = 0.08 * np.maximum(np.ptp(points, axis=0), encoder.spreads)
    x, y = np.linspace(points.min(axis=0) - margins, points.max(axis=0) + margins, MESH_STEPS).T
    return _Plane(names, points, scored.actual[rows], x, y)


def _mesh(scored: ScoredRows, plane: _Plane) -> pl.DataFrame:
    """Laid out like the rows scored, whose columns may have been matched by position."""
    given = scored.frame.columns
    indices = match_columns(given, scored.model.encoder.columns, "the table")
    return scored.frame[np.zeros(MESH_STEPS**2, int)].with_columns(
        pl.Series(given[indices[name]], values.ravel())
        for name, values in zip(plane.names, np.meshgrid(plane.x, plane.y), strict=True)
    )


@as_svg
def _regions(plane: _Plane, predicted: np.ndarray, classes: Sequence[Any]) -> Axes:
    few = len(classes) <= len(COLOURS)
    colours = to_rgba_array(COLOURS) if few else colormaps["turbo"](np.linspace(0, 1, len(classes)))
    axes = new_axes(
        plot_label(plane.names[0]), plot_label(plane.names[1]), size=(HALF, 3.7 if few else 6)
    )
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
    add_legend(axes, dots, [plot_label(label, 22) for label in classes])
    return axes


@as_svg
def _surface(plane: _Plane, predicted: np.ndarray, target: str) -> Axes:
    axes = new_axes(plot_label(plane.names[0]), plot_label(plane.names[1]), size=(HALF, 3.7))
    extent = plane.x[0], plane.x[-1], plane.y[0], plane.y[-1]
    scale = Normalize(plane.actual.min(), plane.actual.max())
    image = axes.imshow(predicted, norm=scale, extent=extent, origin="lower", aspect="auto")
    x, y = plane.points.T
    axes.scatter(x, y, 18, plane.actual, norm=scale, edgecolors="white", linewidths=0.4)
    axes.figure.colorbar(image, label=target)
    return axes


def _number_columns(encoder: Encoder, frame: pl.DataFrame) -> tuple[list[str], np.ndarray]:
    """Their names, and their values as the network gets them: scaled, and 0 where missing."""
    indices = [
        index for index, number in enumerate(encoder.ordinary_inputs) if number.part == "value"
    ]
    with muted():  # scoring has warned
        values = encoder.encode(frame).numbers[:, indices]
    return [encoder.number_inputs[index].column for index in indices], values
