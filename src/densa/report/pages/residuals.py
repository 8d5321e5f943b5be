"""A regressor's plots: predicted against actual, and what is left over."""

from collections.abc import Iterator

import numpy as np
from matplotlib.axes import Axes

from densa.report.pages.canvas import GREY, brief, new_axes, plot, sampling_note, some_rows
from densa.report.pages.parts import Section
from densa.study.evaluation import Answers


def residual_sections(answers: Answers) -> Iterator[Section]:
    rows, sampled = some_rows(len(answers.actual)), sampling_note(len(answers.actual))
    given = answers.actual[rows], answers.outputs[rows], brief(answers.model.target.name)
    note = f"A perfect model's rows would lie on the dotted line.{sampled}"
    yield Section("Predicted against actual", note, _agreement(*given))
    note = f"A curve or a funnel here is a pattern that the model has missed.{sampled}"
    yield Section("Residuals", note, _residuals(*given))


@plot
def _agreement(actual: np.ndarray, predicted: np.ndarray, target: str) -> Axes:
    axes = new_axes(f"predicted {target}", f"actual {target}")
    ends = min(actual.min(), predicted.min()), max(actual.max(), predicted.max())
    axes.plot(ends, ends, ":", color=GREY)
    axes.scatter(predicted, actual, s=12, alpha=0.5, linewidths=0)
    return axes


@plot
def _residuals(actual: np.ndarray, predicted: np.ndarray, target: str) -> Axes:
    axes = new_axes(f"predicted {target}", "actual minus predicted")
    axes.axhline(0, linestyle=":", color=GREY)
    axes.scatter(predicted, actual - predicted, s=12, alpha=0.5, linewidths=0)
    return axes
