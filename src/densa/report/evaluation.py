"""Scores beside those of a constant guess, for the terminal and the pages."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from rich.cells import cell_len
from rich.console import RenderableType

from densa.model.model import Model
from densa.report.text import Cells, amount, fraction, grid, line
from densa.scoring.metrics import ClassificationScores, RegressionScores
from densa.study.evaluation import Evaluation
from densa.study.labels import classes_of
from densa.wording import counted, shown

MOST_CONFUSIONS = 10


def describe_evaluation(
    evaluation: Evaluation, rows_are: str, width: int
) -> Iterator[RenderableType]:
    """`rows_are` says which rows were scored, and `width` is the terminal's."""
    scores = evaluation.scores
    yield line(f"On {counted(scores.rows, f'{rows_are} row')}", "bold")
    yield grid(*headline_table(evaluation), left=[0])
    if isinstance(scores, ClassificationScores):
        yield ""
        yield grid(*per_class_table(scores, evaluation.classes), left=[0])
        yield ""
        yield from _confusion(scores.confusion, evaluation.classes, width)
    if not _beats_guess(evaluation):
        yield ""
        yield line(conclusion(evaluation, rows_are))


def conclusion(evaluation: Evaluation, rows_are: str) -> str:
    scores, baseline = evaluation.scores, evaluation.baseline
    rows = counted(scores.rows, f"{rows_are} row")
    if isinstance(scores, RegressionScores):
        assert isinstance(baseline, RegressionScores)
        doubt = "" if _beats_guess(evaluation) else " It is no better than that guess."
        return (
            f"On {rows} the model's error (RMSE) is {amount(scores.rmse)}, against "
            f"{amount(baseline.rmse)} for always guessing the mean.{doubt}"
        )
    assert isinstance(baseline, ClassificationScores)
    low, high = scores.accuracy_interval
    doubt = "" if _beats_guess(evaluation) else " Its accuracy is not clearly above that guess's."
    return (
        f"The model is right on {scores.accuracy:.1%} of {rows} (95% interval {low:.1%} to "
        f"{high:.1%}), against {baseline.accuracy:.1%} for always guessing "
        f'"{shown(str(evaluation.guess))}".{doubt}'
    )


def _beats_guess(evaluation: Evaluation) -> bool:
    scores, baseline = evaluation.scores, evaluation.baseline
    if isinstance(scores, RegressionScores):
        assert isinstance(baseline, RegressionScores)
        return scores.rmse < baseline.rmse
    assert isinstance(baseline, ClassificationScores)
    return scores.accuracy_interval[0] > baseline.accuracy


def threshold_notes(model: Model) -> Iterator[str]:
    """Unexplained, a prediction that is not the likeliest class looks like a fault."""
    if model.threshold is not None:
        positive = shown(str(classes_of(model)[model.threshold.positive]))
        yield (
            f'the model predicts "{positive}" from a probability of {model.threshold.cut:.3g}, '
            "a threshold set in training with --positive, rather than the likeliest class"
        )


def headline_table(evaluation: Evaluation) -> Cells:
    scores, baseline = evaluation.scores, evaluation.baseline
    if isinstance(scores, RegressionScores):
        assert isinstance(baseline, RegressionScores)
        header = ["", "model", f"always the mean, {amount(evaluation.guess)}"]
        figures = [(amount(s.rmse), amount(s.mae), fraction(s.r2)) for s in (scores, baseline)]
        return header, list(zip(["RMSE", "MAE", "R²"], *figures, strict=True))
    assert isinstance(baseline, ClassificationScores)
    names = ["accuracy", "  95% interval", "kappa", "log-loss", "ROC AUC"]
    headline = zip(names, _headline(scores), _headline(baseline), strict=True)
    return ["", "model", f'always "{evaluation.guess}"'], list(headline)


def _headline(scores: ClassificationScores) -> list[str]:
    low, high = scores.accuracy_interval
    others = map(fraction, [scores.kappa, scores.log_loss, scores.roc_auc])
    return [f"{scores.accuracy:.2%}", f"{low:.1%} to {high:.1%}", *others]


def per_class_table(scores: ClassificationScores, classes: Sequence[Any]) -> Cells:
    rows = [
        (label, *map(fraction, [own.precision, own.recall, own.f1]), f"{own.rows:,}")
        if own.rows
        else (label, "", "", "", 0)
        for label, own in zip(classes, scores.per_class, strict=True)
    ]
    weighted = [scores.precision_weighted, scores.recall_weighted, scores.f1_weighted]
    rows.append(("weighted", *map(fraction, weighted), f"{scores.rows:,}"))
    return ["class", "precision", "recall", "F1", "rows"], rows


def _confusion(counts: np.ndarray, classes: Sequence[Any], width: int) -> Iterator[RenderableType]:
    corner = "actual \\ predicted"
    labels = [cell_len(str(label)) for label in classes]
    cells = np.maximum(labels, [len(str(most)) for most in counts.max(axis=0)])
    if max(len(corner), *labels) + np.sum(cells + 2) <= width:
        rows = [(label, *row) for label, row in zip(classes, counts, strict=True)]
        yield grid([corner, *classes], rows, left=[0])
        return
    yield line("The commonest mistakes (the whole confusion matrix is in --json)")
    mistakes = [(a, p) for a, p in zip(*np.nonzero(counts), strict=True) if a != p]
    mistakes.sort(key=lambda cell: -counts[cell])
    worst = [(classes[a], classes[p], counts[a, p]) for a, p in mistakes[:MOST_CONFUSIONS]]
    yield grid(["actual", "predicted", "rows"], worst, left=[0, 1])
