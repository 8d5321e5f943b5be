"""Further fits, which show how a model does on later rows and on those of unseen entities."""

import math
from collections.abc import Mapping, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from typing import Literal

import numpy as np

from densa.errors import DensaError
from densa.findings import muted
from densa.io.checkpoints import Checkpoint
from densa.io.scratch import Spool
from densa.model.recipe import Recipe, positive_number
from densa.training.dataset import USUAL_TEST_SIZE, Dataset, splits_in_time
from densa.training.ensemble import OnProgress
from densa.training.fit import Fit, FitOptions, fit
from densa.training.recipes import RECIPES
from densa.training.splits import FEWEST_ROWS_TO_SPLIT, Split, folds
from densa.training.structure import numbered
from densa.training.widening import Part, widened

# Folds of entities are tested until they hold so many, while their fits see at most so many rows.
_FOLDS, _ENOUGH_ENTITIES, _MOST_ROWS = 5, 100, 15_000

Kind = Literal["later", "unseen"]


class Fits:
    """The `count` fits of one job, which share its time limit, progress and checkpoint.

    The model that is kept gets half of the time. A recipe's own limit is for that model alone.
    """

    def __init__(
        self,
        count: int,
        recipe: Recipe,
        options: FitOptions,
        on_progress: OnProgress | None = None,
        checkpoint: Checkpoint | None = None,
    ) -> None:
        self._count, self._recipe, self._options = count, recipe, options
        self._on_progress, self._checkpoint = on_progress, checkpoint
        self._done, self.seconds = 0, 0.0

    def run(self, dataset: Dataset, is_kept: bool, test_rows: Spool | None = None) -> Fit:
        """Only the fit that `is_kept` tells of its findings."""
        done, self._done = self._done, self._done + 1

        def progress(fraction: float, epoch: int, loss: float) -> None:
            if self._on_progress is not None:
                self._on_progress((done + fraction) / self._count, epoch, loss)

        if self._checkpoint is not None:
            self._checkpoint.prefix = f"fit-{done + 1}-" if done else ""
        options = self._options._replace(time_limit=self._time_limit(is_kept))
        with nullcontext() if is_kept else muted():
            result = fit(dataset, self._recipe, options, progress, self._checkpoint, test_rows)
        self.seconds += result.seconds
        return result

    def probe(self, datasets: Mapping[Kind, Sequence[Dataset]]) -> dict[Kind, list[Part]]:
        """Fit each that can be: its rows may be of one class, say. Ctrl-C is raised again."""
        parts: dict[Kind, list[Part]] = {}
        for kind, own in datasets.items():
            for dataset in own:
                with suppress(DensaError):
                    if (result := self.run(dataset, is_kept=False)).interrupted:
                        raise KeyboardInterrupt
                    parts.setdefault(kind, []).append((result.model, dataset))
        return parts

    def _time_limit(self, is_kept: bool) -> float | None:
        given = positive_number("the time limit", self._options.time_limit)
        half = given / 2 if given else RECIPES[self._recipe.name].time_limit
        if self._count == 1 or half is None:
            return given
        return half if is_kept else half / (self._count - 1)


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
    if expected.may_be_unseen:
        splits["unseen"] = _splits_of_entities(whole)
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
    if (result := fits.run(dataset, is_kept=True)).interrupted:
        return result
    try:
        return replace(result, model=widened(result.model, dataset, fits.probe(datasets)))
    except KeyboardInterrupt:
        return replace(result, interrupted=True)


def _splits_of_entities(dataset: Dataset) -> list[Split]:
    rows, keys = dataset.training, dataset.structure.keys(dataset.training.frame)
    assert keys is not None
    random, places = np.random.default_rng(dataset.seed), np.arange(len(keys))
    held_out = folds(rows.y, _FOLDS, random, stratify=False, groups=numbered(keys))
    splits = [Split(np.delete(places, fold), fold) for fold in held_out if len(fold)]
    if dataset.head.labels:  # The fits that are scored together must have the same classes.
        whole = [own for own in splits if len(set(rows.y[own.train])) == len(dataset.head.labels)]
        splits = whole or splits[:1]
    wanted = math.ceil(_FOLDS * _ENOUGH_ENTITIES / dataset.structure.count)
    return splits[: max(1, min(wanted, _MOST_ROWS // len(keys)))]
