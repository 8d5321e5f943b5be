"""The page of `evaluate`, whose parts `train` and `search` show too."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from densa.report.evaluation import conclusion, headline_table, per_class_table, threshold_notes
from densa.report.pages.boundary import boundary_sections
from densa.report.pages.classes import confusion_section, probability_sections
from densa.report.pages.correlation import correlation_sections
from densa.report.pages.parts import Grid, Page, Section
from densa.report.pages.residuals import residual_sections
from densa.scoring.metrics import ClassificationScores, RegressionScores
from densa.study.evaluation import Evaluation
from densa.wording import counted, shown


def evaluation_page(evaluation: Evaluation) -> Page:
    title = f'Evaluating a model of "{evaluation.answers.model.target.name}"'
    details = list(commonest_mistake(evaluation))
    details += [f"Note: {note}." for note in threshold_notes(evaluation.answers.model)]
    sections = [*score_sections(evaluation), *plot_sections(evaluation)]
    return Page(title, conclusion(evaluation, "labelled"), details, sections)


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


def score_sections(evaluation: Evaluation) -> Iterator[Section]:
    grid = Grid(*headline_table(evaluation))
    yield Section("Scores", "A model is worth using only if it beats a constant guess.", grid=grid)
    if isinstance(evaluation.scores, ClassificationScores):
        note = "Precision is the share of claims that are right; recall, of rows found."
        grid = Grid(*per_class_table(evaluation.scores, evaluation.classes))
        yield Section("By class", note, grid=grid)


def plot_sections(evaluation: Evaluation) -> Iterator[Section]:
    scores, kept = evaluation.scores, len(evaluation.answers.actual)
    if isinstance(scores, ClassificationScores):
        yield confusion_section(scores.confusion, evaluation.classes)
    sample = f" Of {scores.rows:,} rows scored, a sample of {kept:,} was kept for plots."
    for section in _plots_of_rows(evaluation):
        yield replace(section, note=section.note + sample) if kept < scores.rows else section


def _plots_of_rows(evaluation: Evaluation) -> Iterator[Section]:
    answers, scores, classes = evaluation.answers, evaluation.scores, evaluation.classes
    if isinstance(scores, ClassificationScores):
        yield from probability_sections(answers, scores.confusion, classes)
    else:
        yield from residual_sections(answers)
    yield from boundary_sections(answers, classes)
    yield from correlation_sections(answers.model.encoder, answers.frame)
