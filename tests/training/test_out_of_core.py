from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from densa.engine.rows import Rows
from densa.io.scratch import Scratch
from densa.training import out_of_core
from densa.training.out_of_core import NO_ANCHOR, OnDisk, RowFile

SAMPLE = Rows(np.zeros((3, 1), np.float32), np.zeros(3), codes=np.zeros((3, 1), np.int32))


def epochs(anchors, train_indices, batch_size, count=1):
    """Each epoch's blocks, as the numbers of their rows."""
    numbers = np.arange(len(anchors))
    with Scratch() as scratch, pytest.MonkeyPatch.context() as patch:
        patch.setattr(out_of_core, "BLOCK_BYTES", 3 * 16 * 512)
        file = RowFile(scratch, SAMPLE, has_weights=False)
        for at in np.array_split(numbers, 3):
            inputs = np.float32(at[:, None]), np.int32(-at[:, None])
            file.add(*inputs, np.ones(len(at)), 2 * at, anchors[at])
        source = OnDisk(file, train_indices, batch_size)
        state = SimpleNamespace(random=np.random.default_rng(0))
        for _ in range(count):
            blocks = []
            for rows, order, _ in source.blocks(source.shuffled(state)):
                assert (rows.targets == 2 * rows.numbers).all()
                assert (rows.codes == -rows.numbers).all()
                blocks.append(rows.numbers[order, 0].astype(int))
            assert sum(map(len, blocks)) == file.rows_anchored_to(train_indices)
            yield blocks


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.integers(1, 6000), st.integers(1, 2000))
def test_an_epoch_has_each_of_a_members_rows_once_in_whole_batches(rows, batch_size):
    anchors = np.random.default_rng(rows).integers(NO_ANCHOR, 3, rows)
    [blocks] = epochs(anchors, np.array([0, 2]), batch_size)
    assert sorted(np.concatenate(blocks)) == np.flatnonzero(anchors != 1).tolist()
    assert all(len(block) % batch_size == 0 for block in blocks[:-1])


def test_every_block_is_a_fair_mix_and_new_in_each_epoch():
    first, second = epochs(np.full(30_000, NO_ANCHOR), np.array([0]), 1, count=2)
    assert len(first) == 20
    for block in first:
        assert np.mean(block < 9000) == pytest.approx(0.3, abs=0.005)
        assert abs(np.corrcoef(block, np.arange(len(block)))[0, 1]) < 0.1
    assert len(set(first[0]) & set(second[0])) < len(first[0]) / 5
