"""A classifier's plots: confusion matrix, ROC, precision-recall and calibration."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from sklearn import metrics

from densa.report.pages.canvas import (
    GREY,
    HALF,
    WIDE,
    add_legend,
    brief,
    name_cells,
    new_axes,
    plot,
    write_cell,
)
from densa.report.pages.parts import Section
from densa.scoring.metrics import wilson_interval
from densa.study.evaluation import Answers

MOST_CLASSES, MOST_IN_HALF_A_PAGE = 30, 8
MOST_NAMED, WORST_NAMED = 6, 4
BINS = 10


class _Curve(NamedTuple):
    name: str
    area: float
    x: np.ndarray
    y: np.ndarray


def confusion_section(counts: np.ndarray, classes: Sequence[Any]) -> Section:
    note = "Each cell counts rows; its shade is their share of the actual class."
    kept = _most_confused(counts)
    if len(kept) < len(classes):
        note += f" These are the {len(kept)} of {len(classes):,} classes with the most mistakes."
    shares = counts[kept] / np.maximum(counts[kept].sum(axis=1, keepdims=True), 1)
    names = [brief(classes[k], 20) for k in kept]
    svg = _confusion(counts[np.ix_(kept, kept)], shares[:, kept], names)
    return Section("Confusion matrix", note, svg, wide=len(kept) > MOST_IN_HALF_A_PAGE)


def _most_confused(counts: np.ndarray) -> np.ndarray:
    mistakes = counts.sum(axis=0) + counts.sum(axis=1) - 2 * counts.diagonal()
    return np.sort(np.argsort(-mistakes, kind="stable")[:MOST_CLASSES])


@plot
def _confusion(counts: np.ndarray, shares: np.ndarray, names: list[str]) -> Axes:
    few = len(names) <= MOST_IN_HALF_A_PAGE
    size = (HALF, 3.6) if few else (WIDE, 2 + 0.22 * len(names))
    axes = new_axes("predicted class", "actual class", size)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1, aspect="auto", interpolation="none")
    name_cells(axes, names, names)
    for (row, column), count in np.ndenumerate(counts):
        if count or few:
            write_cell(axes, row, column, str(count), bool(shares[row, column] > 0.55))
    return axes


def probability_sections(
    answers: Answers, counts: np.ndarray, classes: Sequence[Any]
) -> Iterator[Section]:
    """None where the rows are all of one class, for then there is nothing to rank."""
    sizes = counts.sum(axis=1)
    if np.count_nonzero(sizes) < 2:
        return
    if len(classes) == 2:
        threshold = answers.model.threshold
        drawn = [threshold.positive if threshold else int(sizes[1] <= sizes[0])]
        which = f'For "{brief(classes[drawn[0]])}".'
    else:
        drawn = [k for k in _most_confused(counts) if sizes[k]]
        which = "Each class against the rest."
        if len(classes) > MOST_CLASSES:
            which = "Each class of the confusion matrix against the rest."
        if len(drawn) > MOST_NAMED:
            which += f" The {WORST_NAMED} worst are named."
    cases = [(brief(classes[k]), answers.actual == k, answers.outputs[:, k]) for k in drawn]

    roc = _curves([_roc(*case) for case in cases], "false alarm rate", "recall", "AUC", (0, 1))
    yield Section("ROC curve", f"{which} The dotted line is guessing.", roc)
    chance = (cases[0][1].mean(),) * 2 if len(cases) == 1 else None
    curves = [_precision_recall(*case) for case in cases]
    note = f"{which} What each gain in recall costs in precision; AP is the average precision."
    yield Section(
        "Precision and recall", note, _curves(curves, "recall", "precision", "AP", chance)
    )

    if len(classes) == 2:
        name, happened, stated = cases[0]
        svg = _calibration(happened, stated, f'probability of "{name}"', f'share that is "{name}"')
    else:
        right, stated = (
            answers.outputs.argmax(axis=1) == answers.actual,
            answers.outputs.max(axis=1),
        )
        svg = _calibration(
            right, stated, "probability of the likeliest class", "share that is right"
        )
    note = "Where a bar, a 95% interval, misses the dotted line, the probabilities are off."
    yield Section("Calibration", note, svg)


def _roc(name: str, is_class: np.ndarray, chances: np.ndarray) -> _Curve:
    alarms, recall, _ = metrics.roc_curve(is_class, chances)
    return _Curve(name, metrics.auc(alarms, recall), alarms, recall)


def _precision_recall(name: str, is_class: np.ndarray, chances: np.ndarray) -> _Curve:
    precision, recall, _ = metrics.precision_recall_curve(is_class, chances)
    return _Curve(name, metrics.average_precision_score(is_class, chances), recall, precision)


@plot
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


@plot
def _calibration(happened: np.ndarray, stated: np.ndarray, x: str, y: str) -> Axes:
    axes = new_axes(x, y)
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    axes.plot((0, 1), (0, 1), ":", color=GREY)
    bins = np.minimum(stated * BINS, BINS - 1).astype(int)
    groups = [bins == number for number in np.unique(bins)]
    means, shares = ([values[rows].mean() for rows in groups] for values in (stated, happened))
    sizes = np.array([rows.sum() for rows in groups])
    axes.vlines(means, *zip(*map(wilson_interval, shares, sizes), strict=True), alpha=0.35)
    axes.scatter(means, shares, s=12 + 70 * sizes / sizes.max(), zorder=3, clip_on=False)
    return axes
