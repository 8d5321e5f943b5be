"""All of a fit that comes before its settings matter: targets, weights, splits and encoding."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl

from densa.encoding.columns import Column
from densa.encoding.encoder import Encoder, learn_encoder
from densa.encoding.frames import fork_guarded
from densa.engine.rows import Rows
from densa.errors import DensaError
from densa.model import plain, tuned
from densa.model.lessons import TableShape
from densa.model.recipe import Recipe
from densa.model.spill import Spill
from densa.model.targets import Classes, Quantity, finite_numbers, learn_classes, learn_quantity
from densa.model.validation import FEWEST_ROWS_TO_SPLIT, Split, member_splits
from densa.model.weights import class_weights, sample_weights

METHODS: dict[str, Any] = {"plain": plain, "tuned": tuned}


@dataclass(frozen=True, eq=False)
class Prepared:
    """Fits only read this. It serves any recipe with the same name and number of members.

    Of a large table, `rows` are a sample, and `spill` holds all that are to be trained on.
    """

    encoder: Encoder
    target: Classes | Quantity
    rows: Rows
    count: int  # of the rows that are not the user's own validation rows
    splits: list[Split]
    seeds: list[np.random.SeedSequence]
    seconds: float
    spill: Spill | None = None

    @property
    def shape(self) -> TableShape:
        classes = len(self.target.classes) if isinstance(self.target, Classes) else 0
        kinds = self.encoder.numbers, len(self.encoder.code_inputs), self.encoder.indicators
        return TableShape(self.rows_trained(self.splits[:1]), *kinds, classes)

    def rows_trained(self, splits: Sequence[Split]) -> int:
        kept = _rows_kept(splits, self.count)
        return len(kept) if self.spill is None else self.spill.rows_following(kept)


@fork_guarded
def prepare(
    frame: pl.DataFrame,
    y: Any,
    task: str,
    recipe: Recipe,
    *,
    columns: Sequence[Column] | None = None,
    target_name: str = "y",
    seed: int | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    validation: tuple[pl.DataFrame, Any] | None = None,
    groups: np.ndarray | None = None,
    in_time_order: bool = False,
    witnesses: pl.DataFrame | None = None,
) -> Prepared:
    """`witnesses` show the classes and categories of a table of which `frame` is a sample."""
    began, method, y = time.monotonic(), METHODS[recipe.name], _labels(y, frame)
    if task == "regression" and class_weight is not None:
        raise only_for_classes("a class weight", target_name)
    classes = None
    if task == "classification":
        labels = y if witnesses is None else np.concatenate([y, witnesses[target_name]])
        classes = learn_classes(labels, target_name)
    values = classes.encode(y) if classes else finite_numbers(y, target_name)
    weights = sample_weights(sample_weight, len(y))
    by_class = None
    if classes and class_weight is not None:
        by_class = class_weights(class_weight, classes, values, weights)
        weights = sample_weights(weights * by_class[values], len(y))

    usable = np.flatnonzero(weights)
    members = recipe.members or method.members_for(len(usable))
    split_seed, *seeds = np.random.SeedSequence(seed).spawn(1 + members)
    if classes and np.ptp(values[usable]) == 0:
        raise DensaError("the weights leave only one class, so there is nothing to tell apart.")
    if validation is None and len(usable) < FEWEST_ROWS_TO_SPLIT:
        splits = [Split(usable, usable)] * len(seeds)
    elif validation is None:
        splits = member_splits(
            values[usable],
            len(seeds),
            np.random.default_rng(split_seed),
            classes=classes is not None,
            groups=None if groups is None else np.asarray(groups)[usable],
            in_time_order=in_time_order,
        )
        splits = [Split(usable[kept], usable[held]) for kept, held in splits]
    else:
        splits = [Split(usable, len(y) + np.arange(len(validation[0])))] * len(seeds)

    trained = _rows_kept(splits, len(y))
    training_frame = frame
    if len(trained) < len(y):
        # A column at a time needs none of Polars' threads, which a forked process lacks.
        places = pl.Series(trained, dtype=pl.get_index_type())
        training_frame = pl.DataFrame([cells[places] for cells in frame])
    if witnesses is not None:
        training_frame = pl.concat([training_frame, witnesses])
    encoder = learn_encoder(training_frame, scaling=method.SCALING, columns=columns)
    target = classes or learn_quantity(values[trained], target_name, bounded=method.BOUNDED)
    rows = _rows(encoder, target, frame, values, weights, validation, by_class)
    return Prepared(encoder, target, rows, len(y), splits, seeds, time.monotonic() - began)


def only_for_classes(setting: str, target_name: str) -> DensaError:
    return DensaError(f'{setting} is for classes, but "{target_name}" is a quantity.')


def _labels(y: Any, frame: pl.DataFrame, least: int = 2) -> np.ndarray:
    labels = np.asarray(y)
    if labels.shape != (len(frame),):
        raise DensaError(f"there are {len(frame)} rows, but the targets have shape {labels.shape}.")
    if len(labels) < least:
        raise DensaError(f"{len(labels)} sample(s) is too few rows: at least {least} are needed.")
    return labels


def _rows_kept(splits: Sequence[Split], count: int) -> np.ndarray:
    trained = np.zeros(count, bool)
    for split in splits:
        trained[split.kept] = True
    return np.flatnonzero(trained)


def _rows(
    encoder: Encoder,
    target: Classes | Quantity,
    frame: pl.DataFrame,
    values: np.ndarray,
    weights: np.ndarray,
    validation: tuple[pl.DataFrame, Any] | None,
    by_class: np.ndarray | None,
) -> Rows:
    """The encoded table, followed by any validation rows of the user's own."""
    targets = values if isinstance(target, Classes) else target.encode(values)
    parts = [(*encoder.encode(frame), targets, weights)]
    if validation is not None:
        targets = target.encode(_labels(validation[1], validation[0], least=1))
        weights = np.ones(len(targets)) if by_class is None else by_class[targets]
        parts.append((*encoder.encode(validation[0]), targets, weights))
    numbers, codes, targets, weights = (
        arrays[0] if len(arrays) == 1 else np.concatenate(arrays)
        for arrays in zip(*parts, strict=True)
    )
    even = weights.min() == weights.max()
    return Rows(numbers, targets, None if even else weights / weights.mean(), codes=codes)
