"""The document of `evaluate`: scores beside a constant guess's. `train` and `search` reuse it."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len

from densa.analysis.evaluation import Evaluation
from densa.model.classification import Classification
from densa.model.metrics import (
    ClassificationScores,
    CountScores,
    MedianScores,
    RegressionScores,
    wilson_interval,
)
from densa.model.model import Model
from densa.report.conclusion import conclusion, constant_name, is_plain_success
from densa.report.document import (
    Bold,
    Document,
    FitToWidth,
    Part,
    Plots,
    Section,
    TextTable,
    amount,
    fraction,
)
from densa.wording import counted, shown

MOST_CONFUSIONS = 10
# Calibration has a sampling error too, so a smaller shortfall is not remarked on.
_COVERAGE_MARGIN = 0.03


def build_document(evaluation: Evaluation) -> Document:
    model = evaluation.scored_rows.model
    return Document(
        [*score_parts(evaluation, "labelled"), Plots(lambda: evaluation_plots(evaluation))],
        f'Evaluating a model of "{model.head.name}"',
        conclusion(evaluation, "labelled"),
        [*commonest_mistake(evaluation), *(f"Note: {note}." for note in threshold_notes(model))],
    )


def score_parts(evaluation: Evaluation, scored_on: str) -> Iterator[Part]:
    """`scored_on` says which rows were scored: "test", "validation" or "labelled"."""
    scores, classes = evaluation.scores, evaluation.classes
    yield Section(
        "Scores",
        "A model is worth using only if it beats a constant guess.",
        table=_headline_table(evaluation),
        above=[Bold(f"On {counted(scores.rows, f'{scored_on} row')}")],
    )
    if lines := list(interval_lines(evaluation)):
        yield Section("Ranges", lines=lines, above=lines)
    if isinstance(scores, ClassificationScores):
        note = "Precision is the share of claims that are right; recall, of rows found."
        yield Section("By class", note, table=_per_class_table(scores, classes))
        yield FitToWidth(lambda width: _confusion(scores.confusion, classes, width))
    if not is_plain_success(evaluation):
        yield Section(above=[conclusion(evaluation, scored_on)], only="terminal")


def evaluation_plots(evaluation: Evaluation) -> Iterator[Section]:
    from densa.report.prediction_plots import prediction_sections

    return prediction_sections(evaluation)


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
            "a threshold set in training with --positive, rather than the likeliest class"
        )


def _headline_table(evaluation: Evaluation) -> TextTable:
    scores, baseline = evaluation.scores, evaluation.baseline
    if isinstance(scores, RegressionScores):
        assert isinstance(baseline, RegressionScores)
        return _amounts_table(evaluation, scores, baseline)
    assert isinstance(baseline, ClassificationScores)
    names = ["accuracy", "  95% interval", "kappa", "log-loss", "ROC AUC"]
    headline = zip(names, _headline(scores), _headline(baseline), strict=True)
    return TextTable(["", "model", f'always "{evaluation.guess}"'], list(headline))


def _amounts_table(
    evaluation: Evaluation, scores: RegressionScores, baseline: RegressionScores
) -> TextTable:
    model, guess = evaluation.scored_rows.model, evaluation.guess
    if model.head.exposure:
        guess /= model.encoder.number_inputs[0].spread
    pairs = zip(_errors(scores), _errors(baseline), strict=True)
    rows = [(name, amount(error), amount(constant)) for (name, error), (_, constant) in pairs]
    if not isinstance(scores, MedianScores):  # R² would judge a median as if it were a mean.
        rows.append(("R²", fraction(scores.r2), fraction(baseline.r2)))
    return TextTable(
        ["", "model", f"always the {constant_name(evaluation)}, {amount(guess)}"], rows
    )


def _errors(scores: RegressionScores) -> list[tuple[str, float]]:
    """The measure that the model was trained for comes first."""
    rmse, mae = ("RMSE", scores.rmse), ("MAE", scores.mae)
    if isinstance(scores, MedianScores):
        return [mae, ("median percentage error", scores.median_percentage_error), rmse]
    if isinstance(scores, CountScores):
        return [("Poisson deviance", scores.deviance), rmse, mae]
    return [rmse, mae]


def _headline(scores: ClassificationScores) -> list[str]:
    low, high = scores.accuracy_interval
    others = map(fraction, [scores.kappa, scores.log_loss, scores.roc_auc])
    return [f"{scores.accuracy:.2%}", f"{low:.1%} to {high:.1%}", *others]


def _per_class_table(scores: ClassificationScores, classes: Sequence[Any]) -> TextTable:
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
        above=["The commonest mistakes (the whole confusion matrix is in --json)"],
    )
