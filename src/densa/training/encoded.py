"""A dataset as the members take it: encoded, and split for each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from densa.encoding.encoder import Encoder
from densa.engine.rows import Rows
from densa.model.head import Head
from densa.training.out_of_core import RowFile
from densa.training.splits import Split
from densa.training.target.trends import TimeReader
from densa.training.whitening import Whitening, learn_whitening

if TYPE_CHECKING:
    from densa.training.target.inputs import TargetEncoding


class TableShape(NamedTuple):
    """All that a recipe may know of a table, besides its head. `rows` are one member's."""

    rows: int
    numbers: int
    indicators: int
    rarest: float = 1.0  # the rarest class's share of the rows


@dataclass(frozen=True, eq=False)
class EncodedData:
    """Fits only read this. `rows` are the training rows, then any validation rows of the user's.

    Of a large table, `rows` are a sample, and `row_file` holds all that are to be trained on.
    """

    encoder: Encoder
    head: Head
    rows: Rows
    splits: list[Split]
    seeds: list[np.random.SeedSequence]
    seconds: float
    row_file: RowFile | None = None
    target_encoding: "TargetEncoding | None" = None
    time_reader: TimeReader | None = None  # if the head has a trend
    # Of the first numbers: 1 or -1 where the prediction may only rise or fall with one, else 0.
    directions: tuple[int, ...] = ()

    @cached_property
    def shape(self) -> TableShape:
        rows = self.rows_trained(self.splits[:1])
        assert self.rows.targets is not None
        rarest = self.head.rarest_share(self.rows.targets[:, 0])
        return TableShape(rows, self.rows.columns, self.encoder.indicators, rarest)

    def for_member(self, split: Split) -> "EncodedData":
        """With any inputs that are learned from the target learned without its validation rows."""
        if self.target_encoding is None:
            return self
        columns, rows = self.target_encoding.columns_for(split.train), self.rows
        numbers = self.target_encoding.rows.numbers.take(columns, axis=1)
        rows = Rows(numbers, rows.targets, rows.weights, codes=rows.codes)
        row_file = self.row_file and self.row_file.narrowed(rows, columns)
        return replace(self, rows=rows, row_file=row_file, target_encoding=None)

    @cached_property
    def whitening(self) -> Whitening:
        indices, has_classes = trained_indices(self.splits, self.rows.count), bool(self.head.labels)
        indicators = self.encoder.indicators
        return learn_whitening(self.rows, indices, has_classes, indicators, self.directions)

    def whitened(self, whitening: Whitening) -> "EncodedData":
        """Any `row_file` is as it was: its blocks are whitened as they are read."""
        directions = tuple(filter(None, self.directions))
        return replace(self, rows=whitening.rows(self.rows), directions=directions)

    def rows_trained(self, splits: Sequence[Split]) -> int:
        trained = trained_indices(splits, self.rows.count)
        return len(trained) if self.row_file is None else self.row_file.rows_anchored_to(trained)


@dataclass(frozen=True)
class MemberData:
    """One member's share of the data."""

    encoded: EncodedData
    split: Split
    seed: np.random.SeedSequence

    @cached_property
    def rows_per_epoch(self) -> int:
        return self.encoded.rows_trained([self.split])

    @cached_property
    def constant_outputs(self) -> np.ndarray:
        return self.encoded.head.constant_outputs(*self._targets_and_weights(self.split.train))

    def constant_loss(self, loss: str, indices: np.ndarray) -> float:
        """What the best constant for the training rows costs on these."""
        targets, weights = self._targets_and_weights(indices)
        losses = self.encoded.head.constant_losses(loss, self.constant_outputs, targets)
        return float(np.average(losses, weights=weights))

    def _targets_and_weights(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        rows = self.encoded.rows
        assert rows.targets is not None
        weights = np.ones(len(indices)) if rows.weights is None else rows.weights[indices]
        return rows.targets[indices, 0].astype(np.float64), weights.astype(np.float64)


def trained_indices(splits: Sequence[Split], count: int) -> np.ndarray:
    is_trained = np.zeros(count, bool)
    for split in splits:
        is_trained[split.train] = True
    return np.flatnonzero(is_trained)
