"""The rows of a large table beyond the sample on which its problem was posed.

The sample is split as any table is, and the other rows follow suit: with --group a row goes
where its group went, and with --time where the sampled row before it went.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import polars as pl

from densa.encoding.categories import level_key
from densa.encoding.cells import factorize, unnamed
from densa.files.scratch import Spool
from densa.model.spill import NO_LEADER
from densa.model.streams import Sample
from densa.scoring.splits import hold_out
from densa.study.problem import Problem, moments_of

# The leader of a row that is to be tested on.
_TEST = NO_LEADER - 1
_TYPED = ("number", "date", "category")


class Remainder:
    """A `share` of the rows is for testing. They wait in `spool` until there is a model."""

    def __init__(self, problem: Problem, sample: Sample, share: float, spool: Spool) -> None:
        self._problem, self._share, self._spool = problem, share, spool
        # Even if it is no feature, the column that splits the rows is read as in the sample.
        key = problem.split.group or problem.split.time
        columns = [
            replace(c, left_out=None) if c.name == key and c.kind in _TYPED else c
            for c in sample.others.columns
        ]
        self.stream = replace(sample.others, columns=columns)
        rows = sample.rows - sample.frame.height
        self.count = math.ceil(rows * (1 - share))
        self._needed = [c.name for c in problem.columns if c.is_feature or c.is_target]
        row_bytes = sample.frame[self._needed].estimated_size() / sample.frame.height
        self.scratch_needed = math.ceil(rows * share * row_bytes)
        self.rows_dealt = 0  # to training, so far

    def training_blocks(self) -> Iterator[tuple[pl.DataFrame, np.ndarray]]:
        split = self._problem.split
        lead = self._by_group() if split.group else self._by_time() if split.time else self._any()
        for frame in self.stream:
            leaders, frame = lead(frame), frame[self._needed]
            is_test = leaders == _TEST
            if is_test.any():
                self._spool.put(frame.filter(is_test))
            if not is_test.all():
                self.rows_dealt += int(np.count_nonzero(~is_test))
                yield frame.filter(~is_test), leaders[~is_test]

    def test_blocks(self) -> Iterator[pl.DataFrame]:
        if self._share:
            assert self._problem.test is not None
            yield self._problem.test[self._needed]
            yield from self._spool

    def _any(self) -> Callable[[pl.DataFrame], np.ndarray]:
        random = np.random.default_rng([self._problem.split.seed, 1])

        def lead(frame: pl.DataFrame) -> np.ndarray:
            leaders = np.full(frame.height, NO_LEADER)
            leaders[hold_out(leaders, self._share, random, stratify=False)[1]] = _TEST
            return leaders

        return lead

    def _by_time(self) -> Callable[[pl.DataFrame], np.ndarray]:
        problem, name = self._problem, str(self._problem.split.time)
        sampled, cut = moments_of(problem.training[name]), np.inf
        if self._share and problem.test is not None:
            cut = moments_of(problem.test[name]).min()

        def lead(frame: pl.DataFrame) -> np.ndarray:
            moments = moments_of(frame[name])
            before = np.maximum(sampled.searchsorted(moments, "right") - 1, 0)
            return np.where(moments >= cut, _TEST, before)

        return lead

    def _by_group(self) -> Callable[[pl.DataFrame], np.ndarray]:
        problem, name = self._problem, str(self._problem.split.group)
        keys, rows = _group_keys(problem.training[name])
        groups, first_rows = np.unique(rows, return_index=True)
        known = {
            keys[group]: row for group, row in zip(groups, first_rows, strict=True) if group >= 0
        }
        if self._share and problem.test is not None:
            known |= dict.fromkeys(_group_keys(problem.test[name])[0], _TEST)
        salt, alone = problem.split.seed.to_bytes(8), self._any()

        def leader_of(key: str) -> int:
            """A group that the sample lacks draws the same lot wherever it turns up."""
            if key in known:
                return known[key]
            lot = int.from_bytes(blake2b(key.encode(), digest_size=4, salt=salt).digest())
            return _TEST if lot < self._share * 2**32 else NO_LEADER

        def lead(frame: pl.DataFrame) -> np.ndarray:
            keys, rows = _group_keys(frame[name])
            leaders = np.array([*map(leader_of, keys), NO_LEADER])[rows]
            return np.where(rows < 0, alone(frame), leaders)

        return lead


def _group_keys(cells: pl.Series) -> tuple[list[str], np.ndarray]:
    """Each block spells a group its own commonest way, and these are alike for them all."""
    cells = unnamed(cells)
    spellings, rows = factorize(cells.cast(pl.Datetime) if cells.dtype == pl.Date else cells)
    return list(map(level_key, spellings)), rows
