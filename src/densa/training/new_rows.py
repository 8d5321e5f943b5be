"""Further fits, which show how a model does on later rows and on those of unseen entities."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densa.errors import DensaError
from densa.findings import muted
from densa.io.checkpoints import Checkpoint
from densa.io.scratch import Spool
from densa.model.metrics import Metric, measures_of
from densa.model.recipe import Recipe, positive_number
from densa.model.uncertainty import Outcomes, interval
from densa.training.dataset import Dataset
from densa.training.ensemble import OnProgress, within
from densa.training.fit import Fit, FitOptions, fit
from densa.training.holdouts import USUAL_TEST_SIZE, splits_in_time, splits_of_entities
from densa.training.recipes import RECIPES
from densa.training.splits import FEWEST_ROWS_TO_SPLIT, Split
from densa.training.structure import numbered
from densa.training.widening import FittedPart, Kind, widened

# The wait for a table counts against a time limit, but leaves this share of it.
_NOTABLE_SECONDS, _LEAST_SHARE_OF_TIME = 1.0, 0.5


@dataclass
class Fits:
    """The `count` fits of one job, which share its time limit, progress and checkpoint.

    The model that is kept gets half of the time. A recipe's own limit is for that model alone.
    """

    count: int
    recipe: Recipe
    options: FitOptions
    on_progress: OnProgress | None = None
    checkpoint: Checkpoint | None = None
    done: int = 0
    seconds: float = 0.0

    def run(self, dataset: Dataset, is_kept: bool, test_rows: Spool | None = None) -> Fit:
        """Only the fit that `is_kept` tells of its findings."""
        done, self.done = self.done, self.done + 1
        progress = within(self.on_progress, done / self.count, self.done / self.count)
        if self.checkpoint is not None:
            self.checkpoint.prefix = f"fit-{done + 1}-" if done else ""
        options = self.options._replace(time_limit=self._time_limit(is_kept))
        with nullcontext() if is_kept else muted():
            result = fit(dataset, self.recipe, options, progress, self.checkpoint, test_rows)
        self.seconds += result.seconds
        return result

    def probe(self, datasets: Mapping[Kind, Sequence[Dataset]]) -> dict[Kind, list[FittedPart]]:
        """Fit each that can be: its rows may be of one class, say. Ctrl-C is raised again."""
        parts: dict[Kind, list[FittedPart]] = {}
        for kind, own in datasets.items():
            for dataset in own:
                with suppress(DensaError):
                    if (result := self.run(dataset, is_kept=False)).interrupted:
                        raise KeyboardInterrupt
                    parts.setdefault(kind, []).append((result.model, dataset))
        return parts

    def _time_limit(self, is_kept: bool) -> float | None:
        given = positive_number("the time limit", self.options.time_limit)
        if given and (spent := self.options.seconds_spent) > _NOTABLE_SECONDS:
            given = max(given - spent, _LEAST_SHARE_OF_TIME * given)
        half = given / 2 if given else RECIPES[self.recipe.name].time_limit
        if self.count == 1 or half is None:
            return given
        return half if is_kept else half / (self.count - 1)


def new_row_datasets(dataset: Dataset) -> dict[Kind, list[Dataset]]:
    """For each kind of new rows that the dataset's own test is not of, the parts to fit and test.

    Of a large table they are parts of its sample.
    """
    expected, whole = dataset.new_rows, replace(dataset.with_every_row(), table=None)
    splits: dict[Kind, list[Split]] = {}
    if len(whole.training.y) < FEWEST_ROWS_TO_SPLIT or dataset.validation is not None:
        return {}
    if expected.may_be_later or (expected.are_later and not dataset.test_size):
        splits["later"] = splits_in_time(whole, USUAL_TEST_SIZE)
    if expected.may_be_unseen and (keys := whole.structure.keys(whole.training.frame)) is not None:
        splits["unseen"] = splits_of_entities(whole, numbered(keys))
    whole = replace(whole, test_table=None, test_size=USUAL_TEST_SIZE)
    with suppress(DensaError):  # The rows that are left may all weigh nothing.
        return {kind: list(map(whole.part, own)) for kind, own in splits.items()}
    return {}


def fit_for_new_rows(
    dataset: Dataset, recipe: Recipe, options: FitOptions, on_progress: OnProgress | None
) -> Fit:
    """As `fit`, with ranges that also hold for later rows and unseen entities."""
    datasets = {} if dataset.head.labels else new_row_datasets(dataset)
    fits = Fits(1 + sum(map(len, datasets.values())), recipe, options, on_progress)
    result = fits.run(dataset, is_kept=True)
    result = replace(result, model=replace(result.model, scores=_held_out_scores(dataset, result)))
    if result.interrupted:
        return result
    try:
        return replace(result, model=widened(result.model, dataset, fits.probe(datasets)))
    except KeyboardInterrupt:
        return replace(result, interrupted=True)


def _held_out_scores(dataset: Dataset, result: Fit) -> dict[str, Any] | None:
    """Named as a test's are. None where rows held out at random would flatter the model."""
    if dataset.structure.columns or len(dataset.training.y) < FEWEST_ROWS_TO_SPLIT:
        return None
    rows = dataset.validation or dataset.training.take(result.validation_indices)
    head, estimates = result.model.head, result.out_of_fold
    weights = np.ones(len(estimates)) if rows.weights is None else rows.weights
    units = () if rows.groups is None else (numbered(rows.groups),)
    actual, predicted = head.values(rows.y), head.decide(estimates)
    outcomes = Outcomes(actual, predicted, weights, estimates, head.labels, units)
    scores: dict[str, Any] = {"rows": len(estimates), "weighted": bool(np.ptp(weights))}
    for name in measures_of(head):
        estimate = Metric(name).estimate(outcomes)
        value, *ends = (
            x if math.isfinite(x) else None for x in (estimate.value, *interval(estimate))
        )
        scores |= {name: value, f"{name}_interval": ends}
    return scores
