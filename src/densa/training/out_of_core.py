"""Train on all the rows of a large table: split them, keep them on disk, and shuffle them.

The table's sample is split as any table is, and the other rows follow. Each may have a sampled row
as its anchor: the first of its group, or the last before it in time. It is then trained on only by
members that train on its anchor.
"""

import math
from collections.abc import Callable, Iterator
from copy import copy
from dataclasses import dataclass, replace
from hashlib import blake2b
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from densa.encoding.categories import level_key
from densa.encoding.cells import factorize, is_text, unnamed
from densa.encoding.encoder import Encoder
from densa.engine.rows import Rows
from densa.io.scratch import Scratch, Spool, check_space
from densa.model.head import Head
from densa.training.dataset import Dataset, as_times, as_weights
from densa.training.loop import Block, State
from densa.training.repeats import row_keys
from densa.training.target.trends import TimeReader

if TYPE_CHECKING:
    from densa.training.target.inputs import TargetEncoding

BLOCK_BYTES = 1 << 24
_CHUNKS_IN_A_BLOCK = 512
# In place of an anchor: every member trains on the row; it is a test row; it is neither.
NO_ANCHOR, _TEST, _UNUSED = -1, -2, -3
_TYPED = ("numbers", "dates", "levels")

Anchors = Callable[[pl.DataFrame], np.ndarray]


class RowFile:
    """Encoded rows on disk, as 4-byte fields: numbers, codes, any weight, target and anchor."""

    def __init__(self, scratch: Scratch, sample: Rows, has_weights: bool) -> None:
        assert sample.codes is not None
        self.sample, self.rows = sample, 0
        self.rows_read = 0  # beyond the sample, and not for testing; some may weigh nothing
        self.class_weights: np.ndarray | None = None
        self._scratch, self._has_weights = scratch, has_weights
        self._first_code = sample.columns
        self._numbers: slice | np.ndarray = slice(sample.columns)
        self._inputs = sample.columns + sample.codes.shape[1]
        self._fields = self._inputs + has_weights + 2
        self._anchored = np.zeros(sample.count + 1, np.int64)  # NO_ANCHOR's come last.
        self.row_bytes = 4 * self._fields
        self.chunk_rows = max(1, BLOCK_BYTES // _CHUNKS_IN_A_BLOCK // self.row_bytes)

    def add(
        self,
        numbers: np.ndarray,
        codes: np.ndarray,
        weights: np.ndarray,
        targets: np.ndarray,
        anchors: np.ndarray,
    ) -> None:
        floats = np.column_stack([weights, targets] if self._has_weights else [targets])
        fields = numbers.view(np.int32), codes, floats.astype(np.float32).view(np.int32)
        records = np.column_stack([*fields, anchors.astype(np.int32)])
        self._scratch.append(records.reshape(-1).view(np.uint8).data)
        np.add.at(self._anchored, anchors, 1)
        self.rows += len(records)

    def narrowed(self, sample: Rows, numbers: np.ndarray) -> "RowFile":
        """The same file, of which only the numbers at these places are read."""
        file = copy(self)
        file.sample, file._numbers = sample, numbers
        return file

    def rows_anchored_to(self, indices: np.ndarray) -> int:
        return int(self._anchored[indices].sum() + self._anchored[NO_ANCHOR])

    def read(self, chunks: np.ndarray, before: np.ndarray | None) -> np.ndarray:
        """The records of these chunks, after any that come `before`."""
        firsts = chunks * self.chunk_rows
        counts = np.clip(self.rows - firsts, 0, self.chunk_rows)
        at = 0 if before is None else len(before)
        records = np.empty((at + counts.sum(), self._fields), np.int32)
        records[:at] = 0 if before is None else before
        for first, count in zip(firsts.tolist(), counts.tolist(), strict=True):
            if count:
                self._scratch.read_into(records[at : at + count], first * self.row_bytes)
            at += count
        return records

    def as_rows(self, records: np.ndarray) -> Rows:
        floats, codes = records.view(np.float32), records[:, self._first_code : self._inputs]
        targets, weights = floats[:, -2], floats[:, -3] if self._has_weights else None
        if self.class_weights is not None:
            weights = self.class_weights[targets.astype(int)] * (1 if weights is None else weights)
        return Rows(floats[:, self._numbers], targets, weights, codes=codes)


@dataclass(frozen=True)
class OnDisk:
    """One member's source of rows. The state's order is of chunks, with a line for each block.

    Every block takes a random chunk from each stretch of the file. So each is a fair mix however
    the table was sorted, and an epoch reads the file once.
    """

    file: RowFile
    train_indices: np.ndarray
    batch_size: int

    @property
    def like(self) -> Rows:
        return self.file.sample

    def shuffled(self, state: State) -> np.ndarray:
        chunks = math.ceil(self.file.rows / self.file.chunk_rows)
        blocks = math.ceil(chunks / _CHUNKS_IN_A_BLOCK)
        stretches = np.arange(math.ceil(chunks / blocks) * blocks).reshape(-1, blocks)
        return state.random.permutation(state.random.permuted(stretches, axis=1)).T

    def blocks(self, order: np.ndarray) -> Iterator[Block]:
        is_trained, left_over = np.zeros(self.like.count + 1, bool), None
        is_trained[self.train_indices] = is_trained[NO_ANCHOR] = True
        for number, chunks in enumerate(order, 1):
            records, last = self.file.read(chunks, left_over), number == len(order)
            # Seeded by the order, which is all that a resumed epoch has to go by.
            random = np.random.default_rng(chunks.tolist())
            mixed = random.permutation(np.flatnonzero(is_trained[records[:, -1]]))
            # Whole batches only, so that a checkpoint can be taken after any block.
            end = len(mixed) if last else len(mixed) - len(mixed) % self.batch_size
            left_over = records[mixed[end:]]
            yield Block(self.file.as_rows(records), mixed[:end], last)


def write_rows(
    dataset: Dataset,
    encoder: Encoder,
    head: Head,
    time_reader: TimeReader | None,
    sample: Rows,
    scratch: Scratch,
    test_rows: Spool,
    fitted: "TargetEncoding | None",
) -> tuple[RowFile, Head]:
    """Write every training row to `scratch`, and the test rows beyond the sample to `test_rows`.

    The head that is returned has bounds that hold all the training rows.
    """
    table, roles, needed = dataset.table, dataset.roles, needed_columns(dataset)
    if fitted:
        sample = Rows(fitted.rows.numbers, sample.targets, codes=sample.codes)
    assert table is not None and sample.codes is not None and sample.targets is not None
    file = RowFile(scratch, sample, has_weights=bool(roles.weight or head.offset))
    others = table.rows - len(table.frame)
    raw_bytes = table.frame[needed].estimated_size() / len(table.frame)
    training_bytes = (others * (1 - dataset.test_size) + sample.count) * file.row_bytes
    check_space(math.ceil(training_bytes + others * dataset.test_size * raw_bytes))
    class_totals = np.zeros(len(head.labels))

    def add(
        inputs: tuple[np.ndarray, ...],
        frame: pl.DataFrame,
        targets: np.ndarray,
        anchors: np.ndarray,
    ) -> None:
        weights = np.ones(len(frame)) if roles.weight is None else as_weights(frame[roles.weight])
        weights, counts = weights * dataset.exposures(frame), weights > 0
        if time_reader:
            weights = head.detrended(targets, weights, time_reader.times(frame))[1]
        if dataset.class_weight is not None:
            class_totals[:] += np.bincount(targets.astype(int), weights, len(class_totals))
            counts &= dataset.class_weights(class_totals)[targets.astype(int)] > 0
        used = slice(None) if counts.all() else counts
        file.add(*(array[used] for array in (*inputs, weights, targets, anchors)))

    sampled = np.arange(sample.count)
    add((sample.numbers, sample.codes), dataset.training.frame, sample.targets[:, 0], sampled)
    # Even if it is no feature, a column with a role is read as it was in the sample.
    columns = [
        replace(c, left_out=None) if c.name in roles and c.holds in _TYPED else c
        for c in table.columns
    ]
    anchors_of = _anchors_for(dataset)
    for frame in table.other_blocks(columns):
        anchors = anchors_of(frame)
        if (is_test := anchors == _TEST).any():
            test_rows.put(frame[needed].filter(is_test))
        if (is_trained := anchors >= NO_ANCHOR).any():
            frame = frame.filter(is_trained)
            values = _target_values(head, frame[head.name])
            values = values / dataset.exposures(frame) if roles.exposure else values
            if time_reader:
                values = head.detrended(values, np.ones(len(values)), time_reader.times(frame))[0]
            anchors = anchors[is_trained]
            inputs = fitted.encode(frame, anchors) if fitted else encoder.encode(frame)
            add(inputs, frame, head.targets(values), anchors)
            counted = (
                values if roles.weight is None else values[as_weights(frame[roles.weight]) > 0]
            )
            head = head.widened_to(counted) if len(counted) else head
            file.rows_read += len(frame)
    if dataset.class_weight is not None:
        by_class = dataset.class_weights(class_totals)
        file.class_weights = by_class / np.average(by_class, weights=class_totals * (by_class > 0))
    return file, head


def _target_values(head: Head, cells: pl.Series) -> np.ndarray:
    """Each label is looked up once."""
    if not is_text(cells):
        return head.values(cells.to_numpy())
    labels, rows = factorize(cells)
    return head.values(np.array(labels, object))[rows]


def needed_columns(dataset: Dataset) -> list[str]:
    """Those that a test row is kept with."""
    columns, others = dataset.columns or (), (*dataset.roles, *dataset.structure.columns)
    return [c.name for c in columns if c.is_feature or c.is_target or c.name in others]


def _anchors_for(dataset: Dataset) -> Anchors:
    group, time = dataset.roles.group, dataset.roles.time
    if dataset.structure.copies:
        return _by_copies(dataset)
    if not (group and time):
        return (_by_group if group else _by_time if time else _at_random)(dataset)
    by_group, by_time = _by_group(dataset), _by_time(dataset)

    def anchors_of(frame: pl.DataFrame) -> np.ndarray:
        """A test row is both later and of an unseen group."""
        anchors = by_group(frame)
        return np.where((anchors == _TEST) == (by_time(frame) == _TEST), anchors, _UNUSED)

    return anchors_of


def _by_copies(dataset: Dataset) -> Anchors:
    features = [column.name for column in dataset.columns or () if column.is_feature]
    return _by_hash(dataset, lambda frame: row_keys(frame, features))


def _by_group(dataset: Dataset) -> Anchors:
    salt, random = dataset.seed.to_bytes(8), np.random.default_rng([dataset.seed, 1])

    def hashes_of(frame: pl.DataFrame) -> np.ndarray:
        """The same however a block spells a group. A row with none is a group of its own."""
        cells = unnamed(frame[str(dataset.roles.group)])
        spellings, rows = factorize(cells.cast(pl.Datetime) if cells.dtype == pl.Date else cells)
        keys = (level_key(spelling).encode() for spelling in spellings)
        digests = b"".join(blake2b(key, digest_size=8, salt=salt).digest() for key in keys)
        hashes = random.integers(2**64, size=len(rows), dtype=np.uint64)
        hashes[rows >= 0] = np.frombuffer(digests, ">u8")[rows[rows >= 0]]
        return hashes

    return _by_hash(dataset, hashes_of)


def _by_hash(dataset: Dataset, hashes_of: Callable[[pl.DataFrame], np.ndarray]) -> Anchors:
    """Rows that share a 64-bit hash stay together. If the sample lacks it, the hash decides."""
    hashes = hashes_of(dataset.training.frame)
    anchors = np.arange(len(hashes))
    if dataset.test_size and dataset.test is not None:
        hashes = np.append(hashes, hashes_of(dataset.test.frame))
        anchors = np.append(anchors, np.full(len(dataset.test.y), _TEST))
    known, firsts = np.unique(hashes, return_index=True)

    def anchors_of(frame: pl.DataFrame) -> np.ndarray:
        own = hashes_of(frame)
        places = known.searchsorted(own) % len(known)
        others = np.where(own / 2.0**64 < dataset.test_size, _TEST, NO_ANCHOR)
        return np.where(known[places] == own, anchors[firsts[places]], others)

    return anchors_of


def _at_random(dataset: Dataset) -> Anchors:
    random = np.random.default_rng([dataset.seed, 1])

    def anchors_of(frame: pl.DataFrame) -> np.ndarray:
        anchors = np.full(frame.height, NO_ANCHOR)
        count = round(dataset.test_size * frame.height)
        anchors[random.choice(frame.height, count, replace=False, shuffle=False)] = _TEST
        return anchors

    return anchors_of


def _by_time(dataset: Dataset) -> Anchors:
    name = str(dataset.roles.time)
    sampled, first_test_time = as_times(dataset.training.frame[name]), np.inf
    if dataset.test_size and dataset.test is not None:
        first_test_time = as_times(dataset.test.frame[name]).min()

    def anchors_of(frame: pl.DataFrame) -> np.ndarray:
        times = as_times(frame[name])
        before = np.maximum(sampled.searchsorted(times, "right") - 1, 0)
        return np.where(times >= first_test_time, _TEST, before)

    return anchors_of
