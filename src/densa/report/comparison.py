"""The network beside the classic models, for the terminal."""

import math
import statistics
from collections.abc import Iterator

from rich.console import RenderableType

from densa.report.text import Cells, grid, line, score
from densa.study.comparison import Comparison
from densa.wording import counted


def describe_comparison(comparison: Comparison) -> Iterator[RenderableType]:
    metric = "Accuracy" if comparison.metric == "accuracy" else "RMSE"
    again = f", cut {comparison.repeats} times" if comparison.repeats > 1 else ""
    yield ""
    yield line(f"{metric} on {comparison.folds} folds of {comparison.rows:,} rows{again}", "bold")
    yield grid(*contender_table(comparison), left=[0])
    yield line("p is for the gap to densa, by a corrected resampled t-test. Times are per fold.")
    for model in comparison.models:
        if model.skipped:
            yield line(f"Skipped {model.name}: {model.skipped.rstrip('.')}.")
    yield line(seed_spread(comparison))
    yield ""
    yield line(comparison.verdict, "bold")


def contender_table(comparison: Comparison) -> Cells:
    rows = [
        [
            model.name,
            *(score(v, comparison.metric) for v in (model.mean, model.sd, model.training_mean)),
            f"{model.seconds:,.3f}",
            f"{model.predict_seconds:,.4f}",
            _p_value(model.p_value),
        ]
        for model in comparison.models
        if not model.skipped
    ]
    return ["model", "test", "sd", "training", "fit (s)", "predict (s)", "p"], rows


def seed_spread(comparison: Comparison) -> str:
    scores = comparison.seed_scores
    low, high, sd = (score(f(scores), comparison.metric) for f in (min, max, statistics.stdev))
    return (
        f"With {counted(len(scores), 'seed')} on one fold, densa scores {low} to {high} (sd {sd})."
    )


def _p_value(p: float) -> str:
    return "" if math.isnan(p) else "<0.001" if p < 0.001 else f"{p:.3f}"
