"""Encoded rows on disk, and an epoch over them in shuffled blocks.

The file is cut into short chunks, and every block takes a random chunk from each stretch of the
file. So each block is a fair mix however the table was sorted, and an epoch reads the file once.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from densa.engine.rows import Rows
from densa.files.scratch import Scratch
from densa.training.sources import Block
from densa.training.state import State

BLOCK_BYTES = 1 << 24
_CHUNKS_IN_A_BLOCK = 512

# Some rows of a large table are in memory too, where the members' splits are made. A row on disk
# may have one of those as its leader, and is then trained on only by members that keep the leader.
NO_LEADER = -1


class Spill:
    """A row is stored as 4-byte fields: its numbers, its codes, its target and its leader."""

    def __init__(self, scratch: Scratch, like: Rows) -> None:
        assert like.codes is not None
        self.like, self.rows = like, 0
        self.class_weights: np.ndarray | None = None
        self._scratch, self._fields = scratch, like.columns + like.codes.shape[1] + 2
        self._followers = np.zeros(like.count + 1, np.int64)  # NO_LEADER's come last.
        self.row_bytes = 4 * self._fields
        self.chunk_rows = max(1, BLOCK_BYTES // _CHUNKS_IN_A_BLOCK // self.row_bytes)

    def add(
        self, numbers: np.ndarray, codes: np.ndarray, targets: np.ndarray, leaders: np.ndarray
    ) -> None:
        floats = numbers.view(np.int32), targets.astype(np.float32).view(np.int32)
        records = np.column_stack([floats[0], codes, floats[1], leaders.astype(np.int32)])
        self._scratch.append(records.reshape(-1).view(np.uint8).data)
        np.add.at(self._followers, leaders, 1)
        self.rows += len(records)

    def rows_following(self, kept: np.ndarray) -> int:
        return int(self._followers[kept].sum() + self._followers[NO_LEADER])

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
        floats, numbers, weights = records.view(np.float32), self.like.columns, self.class_weights
        by_row = None if weights is None else weights[floats[:, -2].astype(int)]
        return Rows(floats[:, :numbers], floats[:, -2], by_row, codes=records[:, numbers:-2])


@dataclass(frozen=True)
class OnDisk:
    """One member's source of rows. The state's order is one of chunks, a line for each block."""

    spill: Spill
    kept: np.ndarray
    batch_size: int

    @property
    def like(self) -> Rows:
        return self.spill.like

    def shuffled(self, state: State) -> np.ndarray:
        chunks = math.ceil(self.spill.rows / self.spill.chunk_rows)
        blocks = math.ceil(chunks / _CHUNKS_IN_A_BLOCK)
        stretches = np.arange(math.ceil(chunks / blocks) * blocks).reshape(-1, blocks)
        return state.random.permutation(state.random.permuted(stretches, axis=1)).T

    def blocks(self, order: np.ndarray) -> Iterator[Block]:
        is_kept, left_over = np.zeros(self.like.count + 1, bool), None
        is_kept[self.kept] = is_kept[NO_LEADER] = True
        for number, chunks in enumerate(order, 1):
            records, last = self.spill.read(chunks, left_over), number == len(order)
            # Seeded by the order, which is all that a resumed epoch has to go by.
            random = np.random.default_rng(chunks.tolist())
            mixed = random.permutation(np.flatnonzero(is_kept[records[:, -1]]))
            # Whole batches only, so that a checkpoint can be taken after any block.
            end = len(mixed) if last else len(mixed) - len(mixed) % self.batch_size
            left_over = records[mixed[end:]]
            yield Block(self.spill.as_rows(records), mixed[:end], last)
