"""A dataset as the members take it: encoded, and split for each of them."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densa.encoding.encoder import Encoder
from densa.engine.rows import Rows
from densa.model.head import Head
from densa.training.out_of_core import RowFile
from densa.training.splits import Split
from densa.training.target.inputs import TargetEncoding
from densa.training.target.trends import TimeReader
from densa.training.whitening import MOST_NUMBERS, Whitening, learn_whitening


class Constant(NamedTuple):
    """The guess that does best on a fold's training rows without looking at one."""

    logits: np.ndarray
    training_loss: float
    validation_loss: float


@dataclass(frozen=True, eq=False)
class EncodedData:
    """Fits only read this. `rows` are the training rows, then any validation rows of the user's.

    Of a large table, `rows` are a sample, and `row_file` holds all that are to be trained on.
    A member's fold is its place in `splits` and `seeds`.
    """

    encoder: Encoder
    head: Head
    rows: Rows
    splits: list[Split]
    seeds: list[np.random.SeedSequence]
    seconds: float = 0.0
    row_file: RowFile | None = None
    target_encoding: TargetEncoding | None = None
    time_reader: TimeReader | None = None  # if the head has a trend
    # Of the first numbers: 1 or -1 where the prediction may only rise or fall with one, else 0.
    directions: tuple[int, ...] = ()
    _constants: dict[str, list[Constant]] = field(default_factory=dict, init=False)

    @cached_property
    def member_rows(self) -> int:
        """How many rows the first member trains on. The others have about as many."""
        return self.rows_trained(self.splits[:1])

    @property
    def codes(self) -> np.ndarray:
        assert self.rows.codes is not None
        return self.rows.codes

    @property
    def holds_out_rows(self) -> bool:
        """A tiny table has none to spare, and is validated on its training rows."""
        return not np.array_equal(*self.splits[0])

    def rows_trained(self, splits: Sequence[Split]) -> int:
        trained = splits[0].train if len(splits) == 1 else trained_indices(splits, self.rows.count)
        return len(trained) if self.row_file is None else self.row_file.rows_anchored_to(trained)

    def targets_at(self, indices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """These rows' targets, and their weights."""
        targets, weights = self.rows.targets, self.rows.weights
        assert targets is not None
        return targets[indices, 0], np.ones(len(indices)) if weights is None else weights[indices]

    def constants(self, loss: str) -> list[Constant]:
        """For each fold."""
        if loss not in self._constants:
            self._constants[loss] = [self._constant(split, loss) for split in self.splits]
        return self._constants[loss]

    def _constant(self, split: Split, loss: str) -> Constant:
        head, parts = self.head, [np.array(self.targets_at(own), np.float64) for own in split]
        outputs = head.constant_outputs(*parts[0])
        losses = ((head.constant_losses(loss, outputs, y) * w).sum() / w.sum() for y, w in parts)
        return Constant(head.constant_logits(outputs), *map(float, losses))

    def for_member(self, split: Split) -> "EncodedData":
        """With any inputs that are learned from the target learned without its validation rows."""
        if self.target_encoding is None:
            return self
        columns, rows = self.target_encoding.columns_for(split.train), self.rows
        numbers = self.target_encoding.rows.numbers.take(columns, axis=1)
        rows = Rows(numbers, rows.targets, rows.weights, codes=rows.codes)
        row_file = self.row_file and self.row_file.narrowed(rows, columns)
        return replace(self, rows=rows, row_file=row_file, target_encoding=None)

    @property
    def can_be_whitened(self) -> bool:
        return bool(0 < self.rows.columns <= MOST_NUMBERS)

    @cached_property
    def whitening(self) -> Whitening:
        indices, has_classes = trained_indices(self.splits, self.rows.count), bool(self.head.labels)
        indicators = self.encoder.indicators
        return learn_whitening(self.rows, indices, has_classes, indicators, self.directions)

    def for_partner(self, split: Split) -> "EncodedData":
        """The same, but whitened. The blocks of any `row_file` are whitened as they are read."""
        own = self.for_member(split)
        rows = self._whitened_rows if own is self else self.whitening.rows(own.rows)
        return replace(own, rows=rows, directions=tuple(filter(None, self.directions)))

    @cached_property
    def _whitened_rows(self) -> Rows:
        return self.whitening.rows(self.rows)


def trained_indices(splits: Sequence[Split], count: int) -> np.ndarray:
    is_trained = np.zeros(count, bool)
    for split in splits:
        is_trained[split.train] = True
    return np.flatnonzero(is_trained)
