"""Fit a model to a dataset, and score it on rows that it has not seen."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

from densa.analysis.evaluation import Evaluation
from densa.analysis.result import Result, as_json
from densa.analysis.testing import score_test, worse_rows
from densa.findings import Finding, carries_findings, without_cells
from densa.io.checkpoints import Checkpoint
from densa.io.scratch import Spool
from densa.model.classification import Classification
from densa.model.metrics import Metric, metric_in_use
from densa.model.model import Model
from densa.model.recipe import Recipe
from densa.model.thresholds import Tradeoff
from densa.training.dataset import Dataset
from densa.training.ensemble import OnProgress
from densa.training.fit import Fit, FitOptions
from densa.training.new_rows import Fits, Kind, new_row_datasets
from densa.training.portfolio import Portfolio
from densa.training.structure import Structure
from densa.training.widening import FittedPart, widened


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
    portfolio: Portfolio | None = None
    structure: Structure = Structure()  # noqa: RUF009
    # If the model was trained again after its test: the rows that the tested one learned from.
    rows_before_test: int | None = None
    # Whether a streamed table's test rows were never learned from.
    rows_left_out: bool = False

    def with_findings(self, findings: tuple[Finding, ...]) -> Self:
        model = replace(self.model, findings=without_cells(findings))
        return replace(self, findings=findings, model=model)

    def figures(self) -> dict[str, Any]:
        return {
            "task": self.model.head.task,
            "target": self.model.head.name,
            "recipe": asdict(self.model.recipe),
            "rows": self.rows,
            "structure": self.structure.to_dict(),
            "parameters": self.model.parameters,
            "epochs": self.model.epochs,
            "seconds": self.seconds,
            "interrupted": self.interrupted,
            "threshold": self.tradeoff and asdict(self.tradeoff),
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
    refit: bool = False,
) -> Training:
    """With `refit`, the model is then trained again, with any test rows that were set aside.

    A `metric` changes only the evaluation's headline. After Ctrl-C the model is the last to be
    tested, or the best so far of the first.
    """
    # A large table that is tested on its sample has yet to be trained on.
    refit = dataset.whole is not None and (refit or dataset.table is not None)
    tests, probes = dataset.test_parts(), new_row_datasets(dataset)
    count = len(tests) + sum(map(len, probes.values())) + refit
    fits = Fits(count, recipe, options, on_progress, checkpoint)
    parts: list[FittedPart] = []
    probed: dict[Kind, list[FittedPart]] = {}
    with Spool() as test_rows:
        try:
            for own in tests:
                tested = kept = fits.run(own, own is tests[-1] and not refit, test_rows)
                parts.append((tested.model, own))
                if tested.interrupted:
                    raise KeyboardInterrupt
            probed = fits.probe(probes)
            if refit and (kept := fits.run(dataset.with_every_row(), True, test_rows)).interrupted:
                raise KeyboardInterrupt
        except KeyboardInterrupt:
            if not parts:
                raise
            kept, refit = replace(tested, interrupted=True), False
        settings = _settings(dataset, options, kept)
        metric = metric_in_use(tested.model.head, settings, metric)
        evaluation = score_test(parts, tested, metric, test_rows, dataset.table)
    evaluation = replace(evaluation, new_rows=tuple(worse_rows(evaluation, probed, metric)))
    if dataset.test_size and dataset.new_rows.are_later:
        probed["later"] = parts
    model = widened(kept.model, dataset.with_every_row() if refit else parts[-1][1], probed)
    scored_on = "validation" if dataset.test is None else "test"
    test_size = dataset.test_size or (None if dataset.test else 0.0)
    provenance = model.training and replace(
        model.training, scored_on=scored_on, test_size=test_size
    )
    return Training(
        replace(model, scores=evaluation.figures(), training=provenance),
        kept.rows,
        kept.rows_trained,
        fits.seconds,
        kept.interrupted,
        scored_on,
        evaluation,
        kept.tradeoff,
        settings,
        dataset.source,
        kept.portfolio,
        dataset.structure,
        tested.rows if refit else None,
        bool(dataset.table and dataset.test_size and dataset.whole is None),
    )


def _settings(dataset: Dataset, options: FitOptions, result: Fit) -> dict[str, Any]:
    """`n_jobs` is left out, so that the model file does not depend on it."""
    settings = {
        "class_weight": dataset.weight_by_label,
        "time_limit": options.time_limit,
        "random_state": dataset.seed,
    }
    if options.goal and isinstance(head := result.model.head, Classification):
        settings |= asdict(options.goal) | {"positive": head.labels[head.positive]}
    return settings
