"""Fit a model to a dataset, and score it on rows that it has not seen."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import polars as pl

from densa.analysis.evaluation import Evaluation, NewRowsTest, PartToScore, Repeats, evaluate_parts
from densa.analysis.guesses import labelled
from densa.analysis.result import Result, as_json
from densa.encoding.table import Table
from densa.findings import Finding, carries_findings, muted, note, warn, without_cells
from densa.io.checkpoints import Checkpoint
from densa.io.scratch import Spool, batched
from densa.model.classification import Classification
from densa.model.metrics import Metric, metric_in_use
from densa.model.model import Model
from densa.model.recipe import Recipe
from densa.model.thresholds import Tradeoff
from densa.training.candidates import Portfolio
from densa.training.dataset import Dataset, Examples, as_weights
from densa.training.ensemble import OnProgress
from densa.training.fit import Fit, FitOptions
from densa.training.new_rows import Fits, new_row_datasets
from densa.training.out_of_core import BLOCK_BYTES, needed_columns
from densa.training.repeats import repeated_rows, row_keys
from densa.training.structure import Structure
from densa.training.widening import FittedPart, Kind, widened

# New rows score clearly worse if their mean squared error is higher by this share, and by so many
# standard errors. `is_clearly_larger`, which is made for alarms, would miss more of such rows.
_WORSE, _CLEAR = 0.2, 1.65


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
        evaluation = _score_test(parts, tested, metric, test_rows, dataset.table)
    evaluation = replace(evaluation, new_rows=tuple(_worse_rows(evaluation, probed, metric)))
    if dataset.test_size and dataset.new_rows.are_later:
        probed["later"] = parts
    model = widened(kept.model, dataset.with_every_row() if refit else parts[-1][1], probed)
    scored_on = "validation" if dataset.test is None else "test"
    test_size = dataset.test_size or (None if dataset.test else 0.0)
    assert model.training is not None
    provenance = replace(model.training, scored_on=scored_on, test_size=test_size)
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


def _score_test(
    parts: Sequence[FittedPart], last: Fit, metric: Metric, set_aside: Spool, table: Table | None
) -> Evaluation:
    """With no test rows, the `last` fit's validation rows. A large `table` has more `set_aside`."""
    model, dataset = parts[0]
    if dataset.test is None:
        rows = labelled(dataset, dataset.training)
        held_out = rows.take(last.validation_indices)._replace(estimates=last.out_of_fold)
        # A guess by key would have seen these very rows.
        part = PartToScore(model, [held_out._replace(keys=None)], rows._replace(keys=None))
        return evaluate_parts([part], metric)
    scored = [_to_score(model, dataset, set_aside)]
    if len(parts) > 1:
        scored = _pooled(parts, "later" if dataset.new_rows.are_later else None)
    # With groups, the table's latest rows would show a guess the very groups that are held out.
    if table and dataset.tests_later and dataset.structure.step and not dataset.roles.group:
        scored = _with_latest_rows(scored, dataset, table)
    evaluation = evaluate_parts(scored, metric)
    return replace(evaluation, repeats=None if parts[1:] else _repeats(model, dataset, metric))


def _worse_rows(
    usual: Evaluation, probed: Mapping[Kind, Sequence[FittedPart]], metric: Metric
) -> Iterator[NewRowsTest]:
    """Later rows are also told of if the model carries a trend for them, as a trend may end."""
    for kind, parts in probed.items():
        with muted():
            new = evaluate_parts(_pooled(parts, kind), metric)
        model, dataset = parts[-1]
        (before, after), errors = zip(*map(_mean_squared_error, (usual, new)), strict=True)
        is_worse = after - before > max(_WORSE * before, _CLEAR * np.hypot(*errors))
        if kind == "unseen" and is_worse:
            yield NewRowsTest(kind, dataset.structure.entity, new)
        elif kind == "later" and (is_worse or getattr(model.head, "trend", None)):
            yield NewRowsTest(kind, (str(dataset.structure.time),), new)


def _pooled(parts: Sequence[FittedPart], kind: Kind | None) -> list[PartToScore]:
    """Each part's ranges are widened by the others' errors, as the final model's are by all."""
    scored = []
    for model, dataset in parts:
        others = [own for own in parts if own[1] is not dataset]
        scored.append(_to_score(widened(model, dataset, {kind: others} if kind else {}), dataset))
    return scored


def _with_latest_rows(
    parts: list[PartToScore], dataset: Dataset, table: Table
) -> list[PartToScore]:
    """A sample lacks most series' last values, so each past gains the table's last season."""
    pasts, most = [part.past for part in parts if part.past], table.frame.height
    latest = [own.frame.clear() for own in pasts]
    with muted():  # The table was read before.
        for frame in table.other_blocks():
            times = labelled(dataset, _examples(dataset, frame), is_later=True).times
            for n, past in enumerate(pasts):
                assert times is not None and past.times is not None
                age = past.times.max() - times
                some = frame.filter((age >= 0) & (age < max(past.seasons, default=1)))
                latest[n] = pl.concat([latest[n], some], how="diagonal_relaxed")
                if latest[n].height > 2 * most:
                    latest[n] = latest[n][np.argsort(dataset.structure.times(latest[n]))[-most:]]
    for n, (past, frame) in enumerate(zip(pasts, latest, strict=True)):
        rows = _examples(dataset, pl.concat([past.frame, frame], how="diagonal_relaxed"))
        # They weigh next to nothing, so that means are still those of an even sample.
        weights = np.where(np.arange(len(rows.y)) < len(past.y), 1, 1e-9)
        rows = rows._replace(weights=weights if rows.weights is None else weights * rows.weights)
        parts[n] = parts[n]._replace(past=labelled(dataset, rows, is_later=True))
    return parts


def _to_score(
    model: Model, dataset: Dataset, set_aside: Iterable[pl.DataFrame] = ()
) -> PartToScore:
    is_later = dataset.tests_later
    blocks = (labelled(dataset, own, is_later) for own in _test_blocks(dataset, set_aside))
    past = labelled(dataset, dataset.training, is_later)
    assert dataset.test is not None
    if dataset.structure.keys(dataset.test.frame[:0]) is None:  # A test file may lack an id.
        past = past._replace(keys=None)
    return PartToScore(model, blocks, past)


def _test_blocks(dataset: Dataset, set_aside: Iterable[pl.DataFrame]) -> Iterator[Examples]:
    assert dataset.test is not None
    if dataset.test_table is not None:
        yield from (_examples(dataset, frame) for frame in dataset.test_table.blocks())
    elif dataset.table is not None and dataset.test_size:
        yield _examples(dataset, dataset.test.frame[needed_columns(dataset)])
        yield from (_examples(dataset, frame) for frame in batched(set_aside, BLOCK_BYTES))
    else:
        yield dataset.test if dataset.test_size else _examples(dataset, dataset.test.frame)


def _examples(dataset: Dataset, frame: pl.DataFrame) -> Examples:
    """Of a file of test rows, or a large table's block."""
    group, _, weight, _ = (name if name in frame.columns else None for name in dataset.roles)
    names = [group] if group else []
    if dataset.structure.copies:
        names = [own.name for own in dataset.columns or () if own.is_needed]
    weights = None if weight is None else as_weights(frame[weight])
    groups = row_keys(frame, names) if names else None
    return Examples(frame, frame[dataset.target].to_numpy(), weights, groups)


def _mean_squared_error(evaluation: Evaluation) -> tuple[float, float]:
    """Of the amounts, or of the probability of each row's own class; and its standard error."""
    rows = evaluation.scored_rows
    actual, outputs, count = rows.actual, rows.outputs, len(rows.actual)
    gaps = 1 - outputs[np.arange(count), actual] if evaluation.classes else actual - outputs
    weights = np.ones(count) if rows.weights is None else rows.weights
    shares = weights / (weights.sum() or 1)
    mean = float(shares @ gaps**2)
    return mean, float(np.linalg.norm(shares * (gaps**2 - mean)))


def _repeats(model: Model, dataset: Dataset, metric: Metric) -> Repeats | None:
    """Of a large table only the sample's rows are compared, which gives a lower bound."""
    assert dataset.test is not None
    rows, test = dataset.training, dataset.test
    if (is_repeat := repeated_rows(rows.frame, test.frame, model.encoder.columns)) is None:
        return None
    if dataset.table or dataset.test_table:
        warn(
            "repeated_rows",
            f"at least {is_repeat.mean():.0%} of the test rows repeat training rows, which may "
            "flatter the scores.",
        )
        return None
    count = f"{is_repeat.sum():,} of the {len(is_repeat):,} test rows"
    note("repeated_rows", f"{count} repeat training rows, which may flatter the scores")
    others = replace(dataset, test=test.take(np.flatnonzero(~is_repeat)))
    with muted():  # They were given for all the test rows.
        without = None if is_repeat.all() else evaluate_parts([_to_score(model, others)], metric)
    return Repeats(int(is_repeat.sum()), without)
