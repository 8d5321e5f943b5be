"""Drift: columns whose values, taken together, have clearly moved since training."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from densa.encoding.encoder import Encoder, Features
from densa.wording import shown

# Fewer rows could show only a vast change, and are predicted where microseconds count.
FEWEST_ROWS = 50
# The chance that independent rows from the same source draw a warning is below this.
FALSE_ALARM = 1e-4
# However many rows show it, a share must move by this much, and by this much of Cohen's h.
_LEAST_GAP, _LEAST_EFFECT = 0.02, 0.15


@dataclass(frozen=True)
class Distribution:
    """Of a column in training: the `counts` of `Encoder.tally`, at a number's `cuts`.

    Rows came in groups of about `group_size`, whose members are not independent.
    """

    column: str
    cuts: tuple[float, ...]
    counts: tuple[int, ...]
    group_size: float = 1.0


@dataclass(frozen=True)
class Drift:
    """The share of rows in which a column is `what`, or else a mean of the predictions.

    `importance` is how far the column moves a prediction, on average.
    """

    column: str
    what: str
    was: float
    now: float
    importance: float | None = None
    kind: Literal["column", "prediction"] = "column"


class DriftCheck:
    """Adds up blocks of rows, and tests each of their shares against that in training."""

    def __init__(self, encoder: Encoder, distributions: Sequence[Distribution]) -> None:
        self._encoder, self._distributions = encoder, distributions
        self._trained = np.array([n for own in distributions for n in own.counts], np.int64)
        self._counts = np.zeros_like(self._trained)

    def add(self, features: Features, codes: np.ndarray) -> None:
        tally = self._encoder.tally
        counts = [n for x in self._distributions for n in tally(x.column, x.cuts, features, codes)]
        self._counts += np.array(counts, np.int64)

    def is_as_in_training(self) -> bool:
        """Whether every count is the same, which fresh rows all but never are."""
        return bool(self._trained.any() and (self._counts == self._trained).all())

    def moves(self) -> list[Drift]:
        """For each column that has moved, the share that moved most."""
        if not self._counts.any():
            return []
        sizes = [len(own.counts) for own in self._distributions]
        starts = np.cumsum([0, *sizes[:-1]])
        was, old_rows = _shares(self._trained, starts, sizes)
        now, new_rows = _shares(self._counts, starts, sizes)
        # Half the G statistic of the two shares. By chance it passes t at most about 2 exp(-t) of
        # the time, and every share gets an equal part of the false alarms.
        pooled = (was * old_rows + now * new_rows) / np.maximum(old_rows + new_rows, 1)
        evidence = old_rows * _divergence(was, pooled) + new_rows * _divergence(now, pooled)
        evidence /= np.repeat([own.group_size for own in self._distributions], sizes)
        effects = 2 * np.abs(np.arcsin(np.sqrt(now)) - np.arcsin(np.sqrt(was)))
        has_moved = (evidence > math.log(2 * len(was) / FALSE_ALARM)) & (effects > _LEAST_EFFECT)
        # As one level grows the others shrink, and the one that grew is the one to name.
        gaps = np.abs(now - was)
        gaps *= (has_moved & (gaps > _LEAST_GAP)) * (1 + (now > was))
        moves = []
        for column in np.flatnonzero(np.maximum.reduceat(gaps, starts)).tolist():
            own, start = self._distributions[column], starts[column]
            place = start + gaps[start : start + sizes[column]].argmax()
            what = self._describe(own, place - start)
            moves.append(Drift(own.column, what, float(was[place]), float(now[place])))
        return moves

    def _describe(self, distribution: Distribution, place: int) -> str:
        if place == 1:
            return "empty"
        if distribution.cuts:
            cut = distribution.cuts[place - 2]
            return f"above {cut:,.15g}" if abs(cut) >= 10_000 else f"above {cut:g}"
        levels = self._encoder.level_groups[distribution.column][1].plain_levels
        return f'"{shown(levels[place - 2])}"' if levels else "one hashed level"


def _shares(
    counts: np.ndarray, starts: np.ndarray, sizes: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Each count as a share, and of how many rows: all for the empty cells, and else the others."""
    rows = np.repeat(counts[starts] - counts[starts + 1], sizes)
    rows[starts] = rows[starts + 1] = counts[starts]
    return counts / np.maximum(rows, 1), rows


def _divergence(share: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Kullback and Leibler's, between two coins."""
    p, q = (np.clip(own, 1e-12, 1 - 1e-12) for own in (share, expected))
    return p * np.log(p / q) + (1 - p) * np.log((1 - p) / (1 - q))
