"""The document of `compare`: the network beside the classic models."""

import math
import statistics
from functools import partial

from densa import report
from densa.analysis.comparison import Comparison
from densa.report.document import Bold, Document, Plots, Section, TextTable
from densa.wording import counted, figure


def build_document(comparison: Comparison) -> Document:
    metric = comparison.title[0].upper() + comparison.title[1:]
    again = f", cut {comparison.repeats} times" if comparison.repeats > 1 else ""
    folds = f"{comparison.folds} folds of {comparison.rows:,} rows{again}"
    note = "p is for the gap to densa, by a corrected resampled t-test. Times are per fold."
    skipped = [
        f"Skipped {m.name}: {m.skipped.rstrip('.')}." for m in comparison.models if m.skipped
    ]
    models = Section(
        "Models",
        note,
        table=_model_table(comparison),
        wide=True,
        above=[Bold(f"{metric} on {folds}")],
        below=[note, *skipped, _seed_spread(comparison)],
    )
    plots = Plots(lambda: report.study_plots.comparison_sections(comparison))
    return Document(
        [plots, models, Section(above=[Bold(comparison.verdict)])],
        f'Comparing models of "{comparison.target}"',
        comparison.verdict,
        [f"Every model had the same {folds}.", _seed_spread(comparison), *skipped],
    )


def _model_table(comparison: Comparison) -> TextTable:
    score = partial(figure, measure=comparison.metric, precise=True)
    rows = [
        [
            model.name,
            *map(score, [model.mean, model.sd, model.training_mean]),
            f"{model.seconds:,.3f}",
            f"{model.predict_seconds:,.4f}",
            _p_value(model.p_value),
        ]
        for model in comparison.models
        if not model.skipped
    ]
    return TextTable(["model", "test", "sd", "training", "fit (s)", "predict (s)", "p"], rows)


def _seed_spread(comparison: Comparison) -> str:
    scores, seeds = comparison.seed_scores, counted(len(comparison.seed_scores), "seed")
    spread = min(scores), max(scores), statistics.stdev(scores)
    low, high, sd = (figure(own, comparison.metric, precise=True) for own in spread)
    return f"With {seeds} on one fold, densa scores {low} to {high} (sd {sd})."


def _p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
