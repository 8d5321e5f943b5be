"""Plots of a model's predictions on the rows that it was scored on."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple, cast

import numpy as np
import polars as pl
from matplotlib import colormaps
from matplotlib.colors import Normalize, to_rgba_array

from densa.analysis.evaluation import Evaluation, ScoredRows
from densa.encoding.columns import match_columns
from densa.encoding.encoder import Encoder
from densa.model.classification import Classification
from densa.model.intervals import USUAL_LEVEL
from densa.model.metrics import ClassificationScores
from densa.model.thresholds import every_cut
from densa.model.uncertainty import wilson_interval
from densa.report.document import Section, plot_label
from densa.report.plotting import BLUE, COLOURS, GREY, HALF, HEIGHT, ORANGE, WIDE, Plot
from densa.report.table_plots import MOST_ROWS, correlation_sections, sample_rows, sampling_note

MOST_CLASSES, MOST_CLASSES_IN_HALF_A_PAGE = 30, 8
MOST_NAMED, WORST_NAMED = 6, 4  # curves in a legend
CALIBRATION_BINS, MESH_STEPS, MOST_RANGES, MOST_POINTS = 10, 160, 80, 1_000


def prediction_sections(evaluation: Evaluation) -> Iterator[Section]:
    scored, scores, classes = evaluation.scored_rows, evaluation.scores, evaluation.classes
    if isinstance(scores, ClassificationScores):
        yield _confusion_section(scores.confusion, classes)
        sections = list(_probability_sections(scored, classes, scores.confusion))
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
        top, few = _most_confused(counts, most), most == MOST_CLASSES_IN_HALF_A_PAGE
        shares = (counts[top] / np.maximum(counts[top].sum(axis=1, keepdims=True), 1))[:, top]
        width, lines = (20, 1) if len(top) > 4 else (14, 3)
        names = [plot_label(classes[k], width, lines) for k in top]
        size = (HALF, HEIGHT + 0.1 * len(top)) if few else (WIDE, 2 + 0.22 * len(top))
        plot = Plot("predicted class", "actual class", size)
        plot.heatmap(shares, names, names, cmap="Blues", vmin=0, vmax=1)
        for (row, column), count in np.ndenumerate(counts[np.ix_(top, top)]):
            if count or few:
                plot.write_in_cell(row, column, str(count), shares[row, column] > 0.55)
        return plot.svg()

    wide = matrix(MOST_CLASSES) if len(classes) > MOST_CLASSES_IN_HALF_A_PAGE else None
    return Section("Confusion matrix", note, matrix(MOST_CLASSES_IN_HALF_A_PAGE), wide_svg=wide)


def _most_confused(counts: np.ndarray, most: int = MOST_CLASSES) -> np.ndarray:
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    return np.sort(np.argsort(-mistakes, kind="stable")[:most])


class _Curve(NamedTuple):
    name: str
    area: float
    x: np.ndarray
    y: np.ndarray


def _probability_sections(
    scored: ScoredRows, classes: Sequence[Any], counts: np.ndarray
) -> Iterator[Section]:
    """ROC, precision-recall and calibration curves, unless the rows are all of one class."""
    if np.count_nonzero(sizes := counts.sum(axis=1)) < 2:
        return
    if len(classes) == 2:
        drawn = [cast(Classification, scored.model.head).positive]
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
    roc = _curves(_square("false alarm rate", "recall"), [_roc(*own) for own in cuts], "AUC")
    yield Section("ROC curve", f"{which} The dotted line is guessing.", roc)
    prevalence = [np.average(cases[0][1], weights=weights)] * 2 if len(cases) == 1 else []
    plot = _square("recall", "precision", prevalence)
    svg = _curves(plot, [_precision_recall(*own) for own in cuts], "AP")
    note = f"{which} What each gain in recall costs in precision; AP is the average precision."
    yield Section("Precision and recall", note, svg)

    if len(classes) == 2:
        name, outcomes, chances = cases[0]
        plot = _square(f'probability of\n"{name}"', "share that are")
    else:
        outcomes, chances = scored.outputs.argmax(axis=1) == scored.actual, scored.outputs.max(1)
        plot = _square("probability of the likeliest class", "share that is right")
    bins = np.minimum(chances * CALIBRATION_BINS, CALIBRATION_BINS - 1).astype(int)
    _, bins, rows = np.unique(bins, return_inverse=True, return_counts=True)
    means, shares = np.bincount(bins, chances) / rows, np.bincount(bins, outcomes) / rows
    plot.vlines(means, *zip(*map(wilson_interval, shares, rows), strict=True), alpha=0.35)
    plot.scatter(means, shares, s=12 + 70 * rows / rows.max(), zorder=3, clip_on=False)
    note = "Where a bar, a 95% interval, misses the dotted line, the probabilities are off."
    yield Section("Calibration", note, plot.svg())


def _roc(name: str, caught: np.ndarray, false_alarms: np.ndarray) -> _Curve:
    rate, recall = (np.append(0, own / own[-1]) for own in (false_alarms, caught))
    return _Curve(name, float(np.trapezoid(recall, rate)), rate, recall)


def _precision_recall(name: str, caught: np.ndarray, false_alarms: np.ndarray) -> _Curve:
    recall, precision = np.append(0, caught / caught[-1]), caught / (caught + false_alarms)
    return _Curve(name, float(np.diff(recall) @ precision), recall, np.append(1, precision))


def _square(x: str, y: str, guide: Sequence[Any] = (0, 1)) -> Plot:
    """Both axes run from 0 to 1. `guide` has the heights of a dotted line's ends."""
    plot = Plot(x, y)
    plot.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    plot.locator_params(nbins=6, prune="both")
    plot.guide(range(len(guide)), guide)
    return plot


def _curves(plot: Plot, curves: list[_Curve], area: str) -> str:
    if len(curves) > MOST_NAMED:
        curves.sort(key=lambda curve: curve.area)
        for curve in curves[WORST_NAMED:]:
            plot.plot(curve.x, curve.y, color=GREY, linewidth=0.6, alpha=0.6)
        del curves[WORST_NAMED:]
    lines = [plot.plot(curve.x, curve.y)[0] for curve in curves]
    plot.add_legend(lines, [f"{curve.name} ({area} {curve.area:.3f})" for curve in curves])
    return plot.svg()


def _residual_sections(scored: ScoredRows) -> Iterator[Section]:
    count, target = len(scored.actual), plot_label(scored.model.head.name)
    rows, sampled = sample_rows(count, MOST_POINTS), sampling_note(count, MOST_POINTS)
    actual, predicted = scored.actual[rows], scored.outputs[rows]
    plot = Plot(f"predicted {target}", f"actual {target}")
    ends = min(actual.min(), predicted.min()), max(actual.max(), predicted.max())
    plot.guide(ends, ends)
    plot.dots(predicted, actual)
    note = f"A perfect model's rows would lie on the dotted line.{sampled}"
    yield Section("Predicted against actual", note, plot.svg())

    plot = Plot(f"predicted {target}", "actual minus predicted")
    plot.axhline(0, linestyle=":", color=GREY)
    plot.dots(predicted, actual - predicted)
    note = f"A curve or a funnel here is a pattern that the model has missed.{sampled}"
    yield Section("Residuals", note, plot.svg())

    if scored.model.intervals is not None:
        rows = sample_rows(count, MOST_RANGES)
        rows = rows[np.argsort(scored.outputs[rows], kind="stable")]
        low, high = scored.model.bounds(scored.frame[rows], scored.outputs[rows], USUAL_LEVEL).T
        plot, actual = Plot("rows, from the lowest prediction up", target), scored.actual[rows]
        plot.vlines(range(len(rows)), low, high, alpha=0.35, linewidth=2.5)
        colours = np.where((low <= actual) & (actual <= high), BLUE, ORANGE)
        plot.dots(range(len(rows)), actual, colours, alpha=1)
        plot.set_xticks([])
        note = (
            f"Each prediction comes with a range, in which the true value should lie "
            f"{USUAL_LEVEL:.0%} of the time. A bar is a row's range, and its dot the true value: "
            f"orange if outside.{sampling_note(count, MOST_RANGES)}"
        )
        yield Section("Ranges, drawn", note, plot.svg())


def _boundary_sections(scored: ScoredRows, classes: Sequence[Any]) -> Iterator[Section]:
    """What the model predicts over the whole plane, if its features are two numbers."""
    model, encoder, count = scored.model, scored.model.encoder, len(scored.actual)
    held = [column.holds for column in encoder.columns if column.is_feature]
    if held != ["numbers", "numbers"] or encoder.numbers != 2 or len(classes) > MOST_CLASSES:
        return
    rows, sampled = sample_rows(count, MOST_POINTS), sampling_note(count, MOST_POINTS)
    names, scaled = _number_columns(encoder, scored.frame[rows])
    points, actual = scaled * encoder.spreads + encoder.centres, scored.actual[rows]
    margins = 0.08 * np.maximum(np.ptp(points, axis=0), encoder.spreads)
    x, y = np.linspace(points.min(axis=0) - margins, points.max(axis=0) + margins, MESH_STEPS).T
    # Laid out like the rows scored, whose columns may have been matched by position.
    indices = match_columns(scored.frame.columns, encoder.columns, "the table")
    mesh = scored.frame[np.zeros(MESH_STEPS**2, int)].with_columns(
        pl.Series(scored.frame.columns[indices[name]], values.ravel())
        for name, values in zip(names, np.meshgrid(x, y), strict=True)
    )
    outputs, few = model.predict_estimates(mesh), len(classes) <= len(COLOURS)
    plot = Plot(plot_label(names[0]), plot_label(names[1]), (HALF, 3.7 if few else 6))
    dots: dict[str, Any] = {"s": 18, "edgecolors": "white", "linewidths": 0.4}
    if isinstance(model.head, Classification):
        spectrum = colormaps["turbo"](np.linspace(0, 1, len(classes)))
        colours = to_rgba_array(COLOURS) if few else spectrum
        predicted = model.head.decide(outputs).reshape(MESH_STEPS, MESH_STEPS)
        for k in np.unique(predicted):
            plot.contourf(x, y, 1.0 * (predicted == k), [0.5, 1.5], colors=[colours[k]], alpha=0.2)
        handles = [
            plot.scatter(*points[actual == k].T, color=colours[k], marker="os^Dv"[k % 5], **dots)
            for k in range(len(classes))
        ]
        plot.add_legend(handles, [plot_label(label, 22) for label in classes])
        note = f"Each region has the colour of the class predicted there.{sampled}"
        yield Section("Decision boundary", note, plot.svg())
    else:
        scale, extent = Normalize(actual.min(), actual.max()), (x[0], x[-1], y[0], y[-1])
        plot.imshow(outputs.reshape(MESH_STEPS, -1), norm=scale, extent=extent, origin="lower")
        plot.scatter(points[:, 0], points[:, 1], c=actual, norm=scale, **dots)
        plot.add_colour_bar(label=plot_label(model.head.name))
        note = f"The ground is coloured by the prediction, and a row by its actual value.{sampled}"
        yield Section("Prediction surface", note, plot.svg())


def _number_columns(encoder: Encoder, frame: pl.DataFrame) -> tuple[list[str], np.ndarray]:
    """Their names, and their values as the network gets them: scaled, and 0 where missing."""
    indices = [at for at, number in enumerate(encoder.ordinary_inputs) if number.part == "value"]
    values = encoder.encode(frame).numbers[:, indices]
    return [encoder.number_inputs[at].column for at in indices], values
