"""The compiled shuffle is NumPy's."""

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.random import MT19937, PCG64, RandomState
from numpy.testing import assert_array_equal

from densa.engine.rows import shuffle


@pytest.mark.parametrize("kind", [MT19937, PCG64])
@given(count=st.integers(0, 3000), seed=st.integers(0, 1000))
@example(count=255, seed=0)
@example(count=256, seed=0)
@example(count=257, seed=0)
def test_the_order_and_the_generator_end_as_numpy_leaves_them(kind, count, seed):
    ours, theirs = RandomState(kind(seed)), RandomState(kind(seed))
    order, expected = np.arange(count), np.arange(count)
    for _ in range(2):
        shuffle(order, ours)
        theirs.shuffle(expected)
    assert_array_equal(order, expected)
    assert ours.randint(2**31) == theirs.randint(2**31)
