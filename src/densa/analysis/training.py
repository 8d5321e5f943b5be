"""Fit a model to a dataset, and score it on rows that it has not seen."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from densa.analysis.evaluation import Evaluation, Repeats, evaluate_rows
from densa.analysis.guesses import Labelled
from densa.analysis.result import Result, as_json
from densa.findings import Finding, carries_findings, muted, without_cells
from densa.io.checkpoints import Checkpoint
from densa.io.scratch import Spool
from densa.model.metrics import Metric, metric_in_use
from densa.model.model import Model
from densa.model.recipe import Recipe
from densa.model.thresholds import Tradeoff
from densa.training.dataset import Dataset, Examples, as_times, as_weights
from densa.training.ensemble import OnProgress
from densa.training.fit import FitOptions, fit
from densa.training.out_of_core import needed_columns
from densa.training.portfolio import Portfolio
from densa.training.repeats import repeated_rows


@dataclass(frozen=True)
class Training(Result):
    """`scored_on` is "test" or, with no test rows, "validation"."""

    model: Model
    rows: int
    rows_trained: int
    seconds: float
    interrupted: bool
    scored_on: str
    evaluation: Evaluation
    tradeoff: Tradeoff | None
    # What an estimator needs besides the recipe, to fit this model again.
    settings: dict[str, Any] | None = None
    source: str = ""
    notes: tuple[str, ...] = ()
    portfolio: Portfolio | None = None

    def with_findings(self, findings: tuple[Finding, ...]) -> Self:
        model = replace(self.model, findings=without_cells(findings))
        return replace(self, findings=findings, model=model)

    def figures(self) -> dict[str, Any]:
        return {
            "task": self.model.head.task,
            "target": self.model.head.name,
            "recipe": asdict(self.model.recipe),
            "rows": self.rows,
            "parameters": self.model.parameters,
            "epochs": self.model.epochs,
            "seconds": self.seconds,
            "interrupted": self.interrupted,
            "threshold": self.tradeoff.to_dict() if self.tradeoff else None,
            "test": None,
            self.scored_on: self.evaluation.figures(),
        } | ({"portfolio": as_json(self.portfolio.to_dict())} if self.portfolio else {})


@carries_findings
def train_and_test(
    dataset: Dataset,
    recipe: Recipe,
    options: FitOptions,
    on_progress: OnProgress | None = None,
    checkpoint: Checkpoint | None = None,
    metric: Metric | None = None,
) -> Training:
    """A `metric` changes only the evaluation's headline."""
    rows = dataset.training
    with Spool() as test_rows:
        result = fit(dataset, recipe, options, on_progress, checkpoint, test_rows)
        # `n_jobs` is left out, so that the model file does not depend on it.
        settings = {
            "class_weight": dataset.weight_by_label,
            "time_limit": options.time_limit,
            "random_state": dataset.seed,
        }
        if options.goal and result.tradeoff:
            settings |= asdict(options.goal) | {"positive": result.tradeoff.positive}
        metric = metric_in_use(result.model.head, settings, metric)
        if dataset.test is None:
            held_out = Labelled(*rows.take(result.validation_indices), soft=result.out_of_fold)
            evaluation = evaluate_rows(result.model, [held_out], metric, Labelled(*rows))
        else:
            blocks = (_labelled(dataset, own) for own in _test_blocks(dataset, test_rows))
            past = _labelled(dataset, rows)
            evaluation = evaluate_rows(result.model, blocks, metric, past)
    evaluation = replace(evaluation, repeats=_repeats(dataset, result.model, metric))
    return Training(
        result.model,
        result.rows,
        result.rows_trained,
        result.seconds,
        result.interrupted,
        "validation" if dataset.test is None else "test",
        evaluation,
        result.tradeoff,
        settings,
        dataset.source,
        tuple(dataset.notes),
        portfolio=result.portfolio,
    )


def _labelled(dataset: Dataset, rows: Examples) -> Labelled:
    time = dataset.roles.time
    return Labelled(*rows, times=as_times(rows.frame[time]) if time in rows.frame else None)


def _examples(dataset: Dataset, frame: pl.DataFrame) -> Examples:
    """Of a file of test rows, or a large table's block."""
    group, _, weight, _ = (
        frame[name] if name and name in frame else None for name in dataset.roles
    )
    weights = None if weight is None else as_weights(weight)
    groups = None if group is None else group.hash().to_numpy()
    return Examples(frame, frame[dataset.target].to_numpy(), weights, groups)


def _repeats(dataset: Dataset, model: Model, metric: Metric) -> Repeats | None:
    if dataset.test is None or dataset.table or dataset.test_table:
        return None
    rows, test = dataset.training, dataset.test.frame
    if (is_repeat := repeated_rows(rows.frame, test, model.encoder.columns)) is None:
        return None
    others = _labelled(dataset, dataset.test).take(np.flatnonzero(~is_repeat))
    with muted():  # They were given for all the test rows.
        without = evaluate_rows(model, [others], metric, Labelled(*rows)) if len(others.y) else None
    return Repeats(test.height - len(others.y), without)


def _test_blocks(dataset: Dataset, set_aside: Spool) -> Iterator[Examples]:
    assert dataset.test is not None
    if dataset.test_table is not None:
        yield from (_examples(dataset, frame) for frame in dataset.test_table.blocks())
    elif dataset.table is not None and dataset.test_size:
        yield _examples(dataset, dataset.test.frame[needed_columns(dataset)])
        yield from (_examples(dataset, frame) for frame in set_aside)
    else:
        yield dataset.test if dataset.test_size else _examples(dataset, dataset.test.frame)
