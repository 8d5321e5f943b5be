"""An even sample of a fixed size from rows that go by once."""

import numpy as np
import polars as pl

_BYTES = 1 << 26
MOST_ROWS, FEWEST_ROWS = 250_000, 10_000


def sample_size(row_bytes: float) -> int:
    return min(max(int(_BYTES / row_bytes), FEWEST_ROWS), MOST_ROWS)


class Reservoir:
    """Each row draws a ticket from 0 to 1, and the lowest tickets stay."""

    def __init__(self, size: int) -> None:
        self._size, self._highest, self._passed = size, np.inf, 0
        self._random = np.random.default_rng(0)
        self._parts: list[tuple[pl.DataFrame, np.ndarray, np.ndarray]] = []

    def add(self, frame: pl.DataFrame, handicap: np.ndarray | float = 0.0) -> None:
        """A row's `handicap` is added to its ticket: -1 puts it first, and 1 last."""
        tickets = self._random.random(frame.height) + handicap
        at = np.flatnonzero(tickets < self._highest)
        self._parts.append((own_copy(frame[at]), self._passed + at, tickets[at]))
        self._passed += frame.height
        if sum(len(part[1]) for part in self._parts) > 1.5 * self._size:
            self._thin()

    def sample(self) -> tuple[pl.DataFrame, np.ndarray]:
        """The rows in their first order, and their numbers from 0."""
        self._thin()
        return self._parts[0][:2]

    def _thin(self) -> None:
        frames, numbers, tickets = zip(*self._parts, strict=True)
        ticket = np.concatenate(tickets)
        at = np.sort(np.argsort(ticket)[: self._size])
        if len(at) == self._size:
            self._highest = ticket[at].max()
        frame = own_copy(pl.concat(frames, how="vertical_relaxed")[at])
        self._parts = [(frame, np.concatenate(numbers)[at], ticket[at])]


def own_copy(frame: pl.DataFrame) -> pl.DataFrame:
    """Text that is picked from a block would otherwise keep all the block's text in memory."""
    return frame.with_columns(pl.col(pl.String) + "")
