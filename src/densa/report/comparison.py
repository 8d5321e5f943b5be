"""The document of `compare`: the network beside the classic models."""

import math
import statistics
from collections.abc import Iterator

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
    verdict = Section(above=[Bold(comparison.verdict)], only="terminal")
    return Document(
        [Plots(lambda: _plots(comparison)), models, verdict],
        f'Comparing models of "{comparison.target}"',
        comparison.verdict,
        [f"Every model had the same {folds}.", _seed_spread(comparison), *skipped],
    )


def _plots(comparison: Comparison) -> Iterator[Section]:
    from densa.report.study_plots import comparison_sections

    return comparison_sections(comparison)


def _model_table(comparison: Comparison) -> TextTable:
    rows = [
        [
            model.name,
            *(
                figure(v, comparison.metric, True)
                for v in (model.mean, model.sd, model.training_mean)
            ),
            f"{model.seconds:,.3f}",
            f"{model.predict_seconds:,.4f}",
            _p_value(model.p_value),
        ]
        for model in comparison.models
        if not model.skipped
    ]
    return TextTable(["model", "test", "sd", "training", "fit (s)", "predict (s)", "p"], rows)


def _seed_spread(comparison: Comparison) -> str:
    scores = comparison.seed_scores
    low, high, sd = (
        figure(f(scores), comparison.metric, True) for f in (min, max, statistics.stdev)
    )
    return (
        f"With {counted(len(scores), 'seed')} on one fold, densa scores {low} to {high} (sd {sd})."
    )


def _p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
