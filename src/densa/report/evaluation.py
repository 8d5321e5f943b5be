"""The document of `evaluate`: scores beside the best guess's. `train` and `search` reuse it."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from rich.cells import cell_len

from densa import report
from densa.analysis.evaluation import Evaluation
from densa.model.classification import Classification
from densa.model.metrics import METRICS, ClassificationScores, Metric, RegressionScores, measures_of
from densa.model.model import Model
from densa.model.uncertainty import wilson_interval
from densa.report.conclusion import conclusion, from_to, is_plain_success
from densa.report.document import Bold, Document, FitToWidth, Part, Plots, Section, TextTable
from densa.wording import amount, by_face, counted, figure, shown

MOST_CONFUSIONS = 10
# Calibration has a sampling error too, so a smaller shortfall is not remarked on.
_COVERAGE_MARGIN = 0.03


def build_document(evaluation: Evaluation) -> Document:
    model = evaluation.scored_rows.model
    is_told = any(own.code == "threshold" for own in evaluation.findings)
    notes = [] if is_told else [f"Note: {note}." for note in threshold_notes(model)]
    return Document(
        [*score_parts(evaluation, "labelled"), evaluation_plots(evaluation)],
        f'Evaluating a model of "{model.head.name}"',
        conclusion(evaluation, "labelled"),
        [*commonest_mistake(evaluation), *notes],
    )


def score_parts(evaluation: Evaluation, scored_on: str) -> Iterator[Part]:
    """`scored_on` says which rows were scored: "test", "validation" or "labelled"."""
    scores, classes = evaluation.scores, evaluation.classes
    rows = counted(scores.rows, f"{scored_on} row")
    weights = " Rows count by their weights." * evaluation.is_weighted
    yield Section(
        "Scores",
        f"A model is worth using only if it beats the best guess that needs no model.{weights}",
        table=_headline_table(evaluation),
        above=[Bold(f"On {rows}{', by their weights' * evaluation.is_weighted}")],
    )
    if lines := list(interval_lines(evaluation)):
        yield Section("Ranges", lines=lines, above=lines)
    if isinstance(scores, ClassificationScores):
        note = "Precision is the share of claims that are right; recall, of rows found."
        yield Section("By class", note, table=_per_class_table(scores, classes))
        yield FitToWidth(lambda width: _confusion(scores.confusion, classes, width))
    if not is_plain_success(evaluation):
        yield Section(above=[conclusion(evaluation, scored_on)])


def evaluation_plots(evaluation: Evaluation) -> Plots:
    return Plots(lambda: report.prediction_plots.prediction_sections(evaluation))


def interval_lines(evaluation: Evaluation) -> Iterator[str]:
    if evaluation.interval is None:
        return
    level, coverage, width = evaluation.interval
    yield (
        f"The {level:.0%} ranges hold {coverage:.1%} of the true values, "
        f"and are typically {amount(width)} wide."
    )
    if wilson_interval(coverage, evaluation.scores.rows)[1] < level - _COVERAGE_MARGIN:
        yield "They are too narrow for these rows, which may be unlike the training rows."


def commonest_mistake(evaluation: Evaluation) -> Iterator[str]:
    if isinstance(evaluation.scores, RegressionScores):
        return
    mistakes = evaluation.scores.confusion.copy()
    np.fill_diagonal(mistakes, 0)
    if mistakes.any():
        cell = np.unravel_index(mistakes.argmax(), mistakes.shape)
        actual, predicted = (shown(str(evaluation.classes[k])) for k in cell)
        rows = counted(int(mistakes.max()), "row")
        yield f'The commonest mistake is "{actual}" taken for "{predicted}", in {rows}.'


def threshold_notes(model: Model) -> Iterator[str]:
    """Without this note, a prediction that is not the likeliest class looks like a bug."""
    if isinstance(head := model.head, Classification) and head.threshold is not None:
        positive = shown(str(head.labels[head.threshold.positive]))
        yield (
            f'the model predicts "{positive}" from a probability of {head.threshold.cut:.3g}, '
            "a threshold set in training, rather than the likeliest class"
        )


def _headline_table(evaluation: Evaluation) -> TextTable:
    model, guess = evaluation.scored_rows.model, evaluation.guess_name
    if evaluation.guess_is_constant:
        guess = f"always {guess}"
    if evaluation.guess_is_constant and not evaluation.classes:
        unit = model.encoder.number_inputs[0].spread if model.head.exposure else 1
        guess += f", {amount(evaluation.guess / unit)}"
    names, both = measures_of(model.head), (evaluation.scores, evaluation.baseline)
    names[1:1] = [own for own in ("kappa", "median_percentage_error") if own in vars(both[0])]
    rows = [
        (
            Metric(name).title if name in METRICS else name.replace("_", " "),
            *(figure(getattr(own, name), name, precise=True) for own in both),
            from_to(evaluation.intervals.get(name), name),
        )
        for name in names
    ]
    return TextTable(["", "model", guess, "model's 95% interval"], rows)


def _per_class_table(scores: ClassificationScores, classes: Sequence[Any]) -> TextTable:
    fraction = partial(figure, measure="f1", precise=True)
    rows = [
        (label, *map(fraction, [c.precision, c.recall, c.f1]), f"{c.rows:,}")
        if c.rows
        else (label, "", "", "", 0)
        for label, c in zip(classes, scores.per_class, strict=True)
    ]
    weighted = [scores.precision_weighted, scores.recall_weighted, scores.f1_weighted]
    rows.append(("weighted", *map(fraction, weighted), f"{scores.rows:,}"))
    return TextTable(["class", "precision", "recall", "F1", "rows"], rows)


def _confusion(counts: np.ndarray, classes: Sequence[Any], width: int) -> Section:
    """The confusion matrix if it fits the terminal, and else its largest mistakes."""
    corner = "actual \\ predicted"
    label_widths = [cell_len(str(label)) for label in classes]
    column_widths = np.maximum(label_widths, [len(str(most)) for most in counts.max(axis=0)])
    if max(len(corner), *label_widths) + np.sum(column_widths + 2) <= width:
        rows = [(label, *row) for label, row in zip(classes, counts, strict=True)]
        return Section(table=TextTable([corner, *classes], rows))
    mistakes = [(a, p) for a, p in zip(*np.nonzero(counts), strict=True) if a != p]
    mistakes.sort(key=lambda cell: -counts[cell])
    worst = [(classes[a], classes[p], counts[a, p]) for a, p in mistakes[:MOST_CONFUSIONS]]
    return Section(
        table=TextTable(["actual", "predicted", "rows"], worst, left=[0, 1]),
        above=["The commonest mistakes" + by_face(" (--json has them all)", "")],
    )
