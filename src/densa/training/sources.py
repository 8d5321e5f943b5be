"""Where an epoch's rows come from."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from densa.engine.rows import Rows
from densa.network.activations import Array


class Block(NamedTuple):
    rows: Rows
    # Which of them to train on, in order, as int64.
    order: Array
    last: bool


class Source(Protocol):
    @property
    def like(self) -> Rows:
        """Any rows with the columns and dtype of all the blocks."""

    def blocks(self, order: Array) -> Iterable[Block]:
        """One epoch, in the state's order. A batch may run on from one block to the next."""


class InMemory(NamedTuple):
    """One block. The order picks the training rows, so a split or a fold copies nothing."""

    like: Rows

    def blocks(self, order: Array) -> Iterable[Block]:
        return (Block(self.like, order, last=True),)
